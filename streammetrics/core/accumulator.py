"""The mutable part of a metric. Each call is applied atomically.

One caller at a time acquires the state. A reader keeps its access without holding the lock. A
concurrent caller (a thread or a signal handler) continues on a copy instead of blocking.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator

import numpy as np

from ..device.call_queue import DeviceQueue, has_device_tensor
from ..errors import StreamMetricsError
from ..fastpath.buffer.call_buffer import BUFFER_JIT_THRESHOLD, Arguments, Buffer
from ..fastpath.buffer.columns import LIMIT, WRITE_CURSOR
from ..fastpath.buffer.flush import FLUSH_JIT_THRESHOLD, CompiledFlusher
from ..fastpath.jit.policy import JitThreshold
from ..inputs.labels import get_bool_parts
from ..inputs.rows import Batch
from ..inputs.validator import Call
from ..serialization.validation import Stored
from ..state.containers.state_set import ContainerState
from ..state.slots import FIRST_GROUP
from ..state.sums.terms import NonFiniteTermError
from ..state.transaction import AUTOCOMMIT, Transaction
from ..state.view import ReadGuard, View
from .buffered_state import FREE, READER, WRITER, BufferedState, is_superseded
from .execution_plan import ExecutionPlan
from .joint_transaction import JOINT_LOCK, JointTransaction
from .metadata import NO_METADATA, StateMetadata
from .warmup import warm_up_kernels

_UNINITIALIZED = BufferedState(None, None)  # type: ignore[arg-type]
_initialized_accumulators: weakref.WeakSet[Accumulator] = weakref.WeakSet()
_locked_for_fork: list[Accumulator] = []


class Accumulator:
    __slots__ = (
        "__weakref__",
        "batch_windows",
        "buffered_state",
        "cached_value",
        "device_queue",
        "execution_plan",
        "initial_slice",
        "lock",
        "metadata",
    )

    def __init__(
        self,
        execution_plan: ExecutionPlan,
        initial_slice: object = None,
        cached_value: object = None,
    ) -> None:
        """A snapshot starts from `initial_slice`, one group whose result may be
        `cached_value`.
        """
        self.execution_plan, self.initial_slice, self.cached_value = (
            execution_plan,
            initial_slice,
            cached_value,
        )
        self.buffered_state, self.lock, self.metadata = (
            _UNINITIALIZED,
            threading.RLock(),
            NO_METADATA,
        )
        self.device_queue: DeviceQueue | None = None
        # For `compute_batch_value`: maps a batch's row count to a window over the last batch.
        self.batch_windows: dict[int, Stored] = {}

    @property
    def is_uninitialized(self) -> bool:
        return self.buffered_state is _UNINITIALIZED and self.initial_slice is None

    def initialize_state(self, state: ContainerState, next_row_id: int) -> None:
        """Set the state of a new metric that no other caller references yet."""
        _initialized_accumulators.add(self)
        self.buffered_state = BufferedState(self.execution_plan, state, next_row_id)

    def _acquire_state(self, access_mode: int) -> BufferedState:
        """Acquire the state for `access_mode`. The caller must hold `self.lock`."""
        buffered_state = self.buffered_state
        if buffered_state is _UNINITIALIZED:
            _initialized_accumulators.add(self)
            buffered_state = BufferedState(self.execution_plan, self.execution_plan.create_state())
            if self.initial_slice is not None:
                buffered_state.state.stage_merge(self.initial_slice, FIRST_GROUP, 1, AUTOCOMMIT)
            # A signal handler replaced the state first.
            if self.buffered_state is not _UNINITIALIZED:
                return self._acquire_state(access_mode)
            self.buffered_state, self.initial_slice, self.cached_value = buffered_state, None, None
        elif buffered_state.access_mode == WRITER and access_mode == READER:
            # Read a private copy: replacing the state would make the interrupted writer
            # retry.
            buffered_state.pause_flusher()
            buffered_state = buffered_state.copy()
        elif buffered_state.access_mode != FREE:
            buffered_state.pause_flusher()
            buffered_state.buffer.close()
            previous_state, buffered_state = buffered_state, buffered_state.copy()
            transaction = previous_state.create_guarded_transaction()
            transaction.stage_call(previous_state.version_guard.clear)
            transaction.stage_setattr(self, "buffered_state", buffered_state)
            with contextlib.suppress(KeyError):  # A signal handler replaced the state first.
                transaction.commit()
        buffered_state.access_mode = access_mode
        if buffered_state is not self.buffered_state and not (
            access_mode == READER and self.buffered_state.access_mode == WRITER
        ):
            return self._acquire_state(access_mode)
        buffered_state.pause_flusher()
        return buffered_state

    def _release_state(self, buffered_state: BufferedState) -> None:
        with self.lock:
            if buffered_state is self.buffered_state:
                buffered_state.resume_flusher()
            buffered_state.access_mode = FREE

    def _run_with_write_access[T](self, operation: Callable[[BufferedState], T]) -> T:
        """Run `operation`, and retry it if a guard fails. It must commit only guarded
        transactions.
        """
        with self.lock:
            while True:
                buffered_state = None
                try:
                    return operation(buffered_state := self._acquire_state(WRITER))
                except KeyError as error:
                    if not is_superseded(error):
                        raise
                finally:
                    if buffered_state is not None:
                        self._release_state(buffered_state)

    def run_transaction[T](
        self,
        stage: Callable[[BufferedState, Transaction], T],
        on_commit: Callable[[BufferedState, T], None] | None = None,
    ) -> None:
        """Flush all buffered calls, then commit the operations that `stage` adds."""

        def operation(buffered_state: BufferedState) -> None:
            transaction = buffered_state.create_guarded_transaction()
            stage_result = _flush_and_stage(buffered_state, stage, transaction)
            transaction.commit()
            # The call is committed, so a failure here must neither propagate nor cause a
            # retry.
            with contextlib.suppress(MemoryError, KeyError):
                buffered_state.compact_state()
                if on_commit is not None:
                    on_commit(buffered_state, stage_result)

        self._flush_device_queue()
        self._run_with_write_access(operation)

    def _join_transaction(self, transaction: JointTransaction) -> BufferedState:
        transaction.acquire_lock(self.lock)
        buffered_state = self._acquire_state(WRITER)
        transaction.cleanups.callback(self._release_state, buffered_state)
        transaction.guards.extend(buffered_state.create_guarded_transaction())
        return buffered_state

    def stage_jointly(
        self, stage: Callable[[BufferedState, Transaction], object], transaction: JointTransaction
    ) -> None:
        """Like `run_transaction`, as part of a `transaction` over several metrics."""
        self._flush_device_queue()
        _flush_and_stage(self._join_transaction(transaction), stage, transaction.operations)

    def _flush_device_queue(self, should_raise: bool = False) -> None:
        """Apply the calls queued on a device. With `should_raise`, raise their error, once."""
        if (queue := self.device_queue) is None:
            return
        with self.lock:
            if queue.calls and not queue.is_flushing:
                queue.flush_calls(lambda arguments: self._add_from_host("update", arguments))
            if should_raise and (error := queue.error) is not None:
                queue.error = None
                raise error

    def _add_from_device(self, arguments: Arguments) -> None:
        def validate_arguments(dummy_arguments: Arguments) -> None:
            placeholder = BufferedState(self.execution_plan, self.execution_plan.create_state())
            placeholder.stage_call(
                self.execution_plan.build_call("update", dummy_arguments), None, Transaction()
            )

        with self.lock:
            queue = self.device_queue = self.device_queue or DeviceQueue()
            # Close the buffer, so that later host updates are not applied before this queued
            # call.
            if not queue.calls:
                self.run_transaction(lambda buffered_state, transaction: None)
            queue.enqueue_call(arguments, self.execution_plan.state_plan, validate_arguments)
            if queue.is_full:
                self._flush_device_queue()
                self.run_transaction(lambda buffered_state, transaction: None)

    @contextlib.contextmanager
    def acquire_for_reading(self) -> Iterator[BufferedState]:
        """Yield the state with all earlier calls applied."""
        buffered_state = None
        self._flush_device_queue(should_raise=True)
        try:
            with self.lock:
                buffered_state = self._acquire_state(READER)
                buffered_state.flush_buffer(is_for_reading=True)
                buffered_state.state.prepare_read()
            yield buffered_state
        finally:
            if buffered_state is not None:
                self._release_state(buffered_state)

    def refresh_view(
        self, create_view: Callable[[ContainerState, ReadGuard], View | None]
    ) -> View | None:
        """Return a lock-free view if few rows are buffered between reads, else None."""
        buffered_state = self.buffered_state
        buffered_row_count = buffered_state.buffer.buffered_row_count
        if not (
            buffered_row_count or (buffered_state.view and not buffered_state.access_mode)
        ) or not buffered_state.is_small_flush(buffered_row_count):
            return None
        if not FLUSH_JIT_THRESHOLD.should_compile():
            return None
        with self.acquire_for_reading() as buffered_state:
            with self.lock:
                flusher = (
                    buffered_state.prepare_flusher()
                    if buffered_state is self.buffered_state
                    else None
                )
            with np.errstate(all="ignore"):
                view = buffered_state.view = (
                    None if flusher is None else create_view(buffered_state.state, flusher)
                )
            return view

    def add_call(self, method: str, arguments: Arguments) -> None:
        """Apply or buffer a call that the buffer rejected in its original form."""
        buffer = self.buffered_state.buffer
        if buffer.method == method and buffer.try_convert_and_append(arguments):
            return
        if "torch" in sys.modules and method == "update" and has_device_tensor(arguments):
            self._add_from_device(arguments)
        else:
            self._flush_device_queue()
            self._add_from_host(method, arguments)

    def _add_from_host(self, method: str, arguments: Arguments) -> None:
        call_schema = self.buffered_state.call_schema
        if (
            call_schema is not None
            and call_schema.method == method
            and self._try_buffer_call(method, arguments)
        ):
            return
        self.apply_call(self.execution_plan.build_call(method, arguments), arguments)

    def _try_buffer_call(self, method: str, arguments: Arguments) -> bool:
        if not BUFFER_JIT_THRESHOLD.should_compile():
            return False
        return self._run_with_write_access(
            lambda buffered_state: (
                buffered_state.call_schema is not None
                and buffered_state.call_schema.method == method
                and buffered_state.try_buffer_call(arguments)
            )
        )

    def apply_call(self, call: Call, arguments: Arguments | None = None) -> None:
        """The batch path: validate `call`, then update the state."""
        call, metadata = (
            self.metadata.normalize_key_names(call) if call.keys else (call, NO_METADATA)
        )
        try:
            batch = self.execution_plan.state_plan.validate_call(call, validate_finite=False)
        except NonFiniteTermError:
            batch = self.execution_plan.state_plan.validate_call(call, validate_finite=True)

        def on_commit(buffered_state: BufferedState, batch: Batch) -> None:
            if arguments is not None:
                buffered_state.update_call_schema(call, batch)
                if batch.size == 1:
                    warm_up_kernels(buffered_state, call, arguments)

        def stage(buffered_state: BufferedState, transaction: Transaction) -> Batch:
            staged_batch = buffered_state.stage_call(call, batch, transaction)
            bool_parts = get_bool_parts(staged_batch.keys.get("by")) if call.sign > 0 else None
            self.stage_metadata(
                metadata._replace(bool_key_indices=bool_parts) if bool_parts else metadata,
                transaction,
            )
            return staged_batch

        self.run_transaction(stage, on_commit)
        JitThreshold.record_return_time()

    def stage_metadata(self, metadata: StateMetadata, transaction: Transaction) -> None:
        if metadata != NO_METADATA:
            transaction.stage_setattr(self, "metadata", self.metadata.merge_with(metadata))

    def revert(self, arguments: Arguments) -> None:
        with self.lock:
            if (
                self.buffered_state.flusher is None
                or self.buffered_state.flusher.revert_buffer is None
            ):
                self._run_with_write_access(_prepare_revert)
            if _try_fast_revert(self.buffered_state.flusher, arguments):
                return
        self.apply_call(self.execution_plan.build_call("update", arguments, sign=-1))

    def _stage_replacement(
        self,
        buffered_state: BufferedState,
        new_state: BufferedState,
        metadata: StateMetadata,
        transaction: Transaction,
    ) -> None:
        buffered_state.buffer.close()
        transaction.stage_setattr(self, "buffered_state", new_state)
        transaction.stage_setattr(self, "metadata", metadata)
        transaction.stage_setattr(self, "device_queue", None)

    def replace_state(
        self, state: ContainerState, next_row_id: int, metadata: StateMetadata = NO_METADATA,
        transaction: JointTransaction | None = None,
    ) -> None:  # fmt: skip
        """Replace the state, immediately or as part of a `transaction` over several metrics."""

        def operation(buffered_state: BufferedState) -> None:
            self._stage_replacement(
                buffered_state,
                new_state,
                metadata,
                replacement := buffered_state.create_guarded_transaction(),
            )
            replacement.commit()

        self._flush_device_queue(should_raise=True)
        new_state = BufferedState(self.execution_plan, state, next_row_id)
        if transaction is None:
            self._run_with_write_access(operation)
        else:
            buffered_state = self._join_transaction(transaction)
            self._stage_replacement(buffered_state, new_state, metadata, transaction.operations)


def _flush_and_stage[T](
    buffered_state: BufferedState,
    stage: Callable[[BufferedState, Transaction], T],
    transaction: Transaction,
) -> T:
    buffered_state.buffer.close()
    buffered_state.flush_buffer(is_for_reading=False)
    buffered_state.discard_flusher()
    try:
        stage_result = stage(buffered_state, transaction)
    except StreamMetricsError:
        buffered_state.compact_state()
        raise
    transaction.stage_setattr(buffered_state, "call_schema", None)
    return stage_result


def _try_fast_revert(flusher: CompiledFlusher | None, arguments: Arguments) -> bool:
    if flusher is None or (revert_buffer := flusher.revert_buffer) is None:
        return False
    revert_buffer.cursors[WRITE_CURSOR] = 0
    is_appended = not revert_buffer.try_append(
        revert_buffer, arguments
    ) or revert_buffer.try_convert_and_append(arguments)
    return is_appended and flusher.revert_row(revert_buffer)


def _prepare_revert(buffered_state: BufferedState) -> None:
    """Allocate a revert buffer after single-row updates: river's `Rolling` reverts single
    rows.
    """
    is_update = (
        buffered_state.call_schema is not None and buffered_state.call_schema.method == "update"
    )
    if (
        is_update
        and buffered_state.call_schema
        and buffered_state.call_row_count == 1
        and buffered_state.state.is_revertible
    ):
        buffered_state.open_buffer()
        buffered_state.flush_buffer(is_for_reading=True)
        if (flusher := buffered_state.prepare_flusher()) is not None:
            flusher.revert_buffer = Buffer(
                buffered_state.call_schema,
                buffered_state.execution_plan,
                buffered_state.state.vocabulary,
                0,
            )
            flusher.revert_buffer.cursors[LIMIT] = 1


def _acquire_all_locks() -> None:
    """Acquire all locks before a fork, so that no child starts inside another thread's
    transaction.
    """
    JOINT_LOCK.acquire()
    for accumulator in list(_initialized_accumulators):
        accumulator.lock.acquire()
        _locked_for_fork.append(accumulator)


def _release_all_locks() -> None:
    while _locked_for_fork:
        _locked_for_fork.pop().lock.release()
    JOINT_LOCK.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all_locks,
        after_in_parent=_release_all_locks,
        after_in_child=_release_all_locks,
    )
