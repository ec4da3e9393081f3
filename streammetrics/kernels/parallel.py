"""Python threads for kernels that release the GIL. Unlike Numba's threads, they are fork-safe."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from queue import SimpleQueue

from . import thresholds

_MAX_THREADS = 8
# In units of `THREAD_NANOSECONDS`: a thread's wake-up latency, and a long task's duration.
_WAKE_TIME, _LONG_TASK_TIME = 0.4, 5
_MAX_TASKS_PER_THREAD = 8


@functools.cache
def _get_thread_count() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit():
        return max(1, min(int(limit), _MAX_THREADS))
    return min(os.process_cpu_count() or 1, _MAX_THREADS)


def _run_worker(tasks: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        tasks.get()()


@functools.cache
def _get_task_queue() -> SimpleQueue[Callable[[], None]]:
    """Start the worker threads and return their queue.

    A `ThreadPoolExecutor` has twice the dispatch latency.
    """
    tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
    for _ in range(_get_thread_count() - 1):
        threading.Thread(
            target=_run_worker, args=(tasks,), name="streammetrics", daemon=True
        ).start()
    return tasks


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_task_queue.cache_clear)


class _RangeTask[T]:
    """Runs once, on the first thread to call it, so the caller never waits for it to be started."""

    __slots__ = ("_bounds", "_error", "_function", "_lock", "_result")

    def __init__(self, function: Callable[[int, int], T], start: int, stop: int) -> None:
        self._function: Callable[[int, int], T] | None = function
        self._bounds, self._lock = (start, stop), threading.Lock()
        self._result: list[T] = []
        self._error: BaseException | None = None

    def __call__(self) -> None:
        with self._lock:
            function, self._function = self._function, None
            try:
                if function is not None:
                    self._result.append(function(*self._bounds))
            except BaseException as error:
                self._error = error

    def wait(self) -> None:
        self()
        if self._error is not None:
            raise self._error

    def get_result(self) -> T:
        self.wait()
        return self._result.pop()


def _claim_tasks[T](range_tasks: deque[_RangeTask[T]]) -> Iterator[_RangeTask[T]]:
    with contextlib.suppress(IndexError):
        while True:
            yield range_tasks.popleft()


def _run_unclaimed[T](range_tasks: deque[_RangeTask[T]]) -> None:
    for task in _claim_tasks(range_tasks):
        task()


def map_ranges_parallel[T](
    function: Callable[[int, int], T],
    item_count: int,
    ns_per_item: float,
    one_range_per_thread: bool = False,
) -> list[T]:
    """Return `function(start, stop)` for consecutive ranges that cover `range(item_count)`.

    `ns_per_item` is the estimated cost of one item. Long jobs have several ranges per thread,
    so a thread that shares its core (with torch's spinning threads, for example) does less.
    Set `one_range_per_thread` if each range allocates and fills a table.
    """
    total_ns, min_task_ns = int(item_count * ns_per_item), thresholds.THREAD_NANOSECONDS
    if (
        not min_task_ns.is_exceeded_by(total_ns // 2)
        or (thread_count := min(total_ns // min_task_ns.value, _get_thread_count(), item_count)) < 2
    ):
        return [function(0, item_count)]
    long_task_count = total_ns // thread_count // (_LONG_TASK_TIME * min_task_ns.value)
    tasks_per_thread = (
        1 if one_range_per_thread else min(max(long_task_count, 1), _MAX_TASKS_PER_THREAD)
    )
    task_count = min(thread_count * tasks_per_thread, item_count)
    # The caller's first range is larger by the items it processes while the workers wake up.
    extra_items = int(_WAKE_TIME * min_task_ns.value / ns_per_item)
    boundaries = [
        0,
        *(
            extra_items + (item_count - extra_items) * i // task_count
            for i in range(1, task_count + 1)
        ),
    ]
    range_tasks = [
        _RangeTask(function, start, stop) for start, stop in itertools.pairwise(boundaries[1:])
    ]
    unclaimed = deque(range_tasks)
    for _ in range(thread_count - 1):
        _get_task_queue().put(functools.partial(_run_unclaimed, unclaimed))
    try:
        first_result = function(0, boundaries[1])
        for task in _claim_tasks(unclaimed):
            task.wait()
    finally:
        unclaimed.clear()
    return [first_result, *(task.get_result() for task in range_tasks)]
