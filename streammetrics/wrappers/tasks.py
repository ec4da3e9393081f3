"""A named set of independent metrics."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..core.joint_transaction import JointTransaction, commit_jointly
from ..core.metric import Metric, Result
from ..core.overrides import find_overrides, raise_if_overridden
from ..core.stateful_metric import require_stateful
from ..core.tabulation import Role, RoleColumns, stack_columns
from ..errors import UsageError
from ..inputs.arrays import ArrayLike
from ..inputs.input_schema import InputSchema
from ..serialization.validation import Stored, require_valid
from .collection import as_collection
from .composite import NestingLevel

_BYPASSED_METHODS = (
    "merge", "clone", "copy", "to_bytes", "save", "state_dict", "load_state_dict", "n", "n_skipped",
)  # fmt: skip


class Tasks(Metric):
    """Metrics of any type, each with separate rows, that merge, serialize and tabulate together.

    Args:
        tasks: A dict of metrics, names or lists of those. Members are held by reference, not
            copied.

    >>> tasks = Tasks({"click": ["accuracy", "f1"], "watch": "mae"})
    >>> tasks["click"].update([1, 0], [1, 0])
    >>> tasks["watch"].update(30, 25)
    >>> tasks.get()
    {'click': {'accuracy': 1.0, 'f1': 1.0}, 'watch': 5.0}
    """

    _nesting_level = NestingLevel.TASKS
    bigger_is_better = None

    def __init__(self, tasks: Mapping[str, Metric | str | Sequence[Metric | str]]) -> None:
        if not isinstance(tasks, Mapping) or set(map(type, tasks)) != {str}:
            raise UsageError(
                f"tasks must be a dict of metrics by name, with at least one; got {tasks!r:.80}."
            )
        self.tasks: dict[str, Metric] = {}
        for name, metric in zip(tasks, map(as_collection, tasks.values())):
            if isinstance(metric, Tasks):
                raise UsageError(
                    f"Tasks cannot hold Tasks, but task {name!r} is one. Pass all tasks in one "
                    "dict."
                )
            raise_if_overridden(metric, "Tasks", _BYPASSED_METHODS)
            is_repeated = any(metric is other for other in self.tasks.values())
            self.tasks[name] = metric.copy() if is_repeated else metric

    @property
    def input_schema(self) -> InputSchema:
        """A schema without arguments, since each task has its own."""
        return InputSchema(())

    def get(self) -> dict[str, Result]:
        """Return each task's result, by name."""
        return {name: metric.get() for name, metric in self.tasks.items()}

    def _count_rows(self) -> tuple[int, int]:
        valid_counts, skipped_counts = zip(
            *(metric._count_rows() for metric in self.tasks.values())
        )
        return min(valid_counts), max(skipped_counts)

    def _create_empty(self) -> Tasks:
        return Tasks({name: metric._create_empty() for name, metric in self.tasks.items()})

    def _stage_merge(self, other: Tasks, transaction: JointTransaction) -> None:
        for name, metric in self.tasks.items():
            metric._stage_merge(other.tasks[name], transaction)

    def reset(self) -> None:
        """Reset all tasks in one transaction, after calling any overridden `reset` methods."""
        names_with_override = [
            name for name, task in self.tasks.items() if "reset" in find_overrides(task)
        ]
        for name in names_with_override:
            self.tasks[name].reset()

        def stage_resets(transaction: JointTransaction) -> None:
            for name, metric in self.tasks.items():
                if name not in names_with_override:
                    metric._stage_reset(transaction)

        commit_jointly(stage_resets)

    def _stage_state_copy(self, other: Tasks, transaction: JointTransaction) -> None:
        for name, metric in self.tasks.items():
            metric._stage_state_copy(other.tasks[name], transaction)

    def _serialize_state(self) -> bytes:
        return b"".join(self.tasks[name]._serialize_state() for name in sorted(self.tasks))

    def _dump_fields(self) -> dict[str, Stored]:
        return {"tasks": [metric._dump_fields() for metric in self.tasks.values()]}

    def _restore_fields(self, data: Stored) -> None:
        require_valid(
            len(data["tasks"]) == len(self.tasks), "tasks does not have one entry per task"
        )
        for metric, task_data in zip(self.tasks.values(), data["tasks"]):
            metric._restore_fields(task_data)

    def _build_columns(self, series: bool = False) -> RoleColumns:
        tables = [metric._build_columns(series) for metric in self.tasks.values()]
        row_counts = [len(table[Role.COUNT, "n"]) for table in tables]
        names = np.repeat(np.array(list(self.tasks), object), row_counts)
        return {(Role.INDEX, "task"): names, **stack_columns(tables)}

    def derive(self, metric: Metric | str | Sequence[Metric | str]) -> Tasks:
        """Derive `metric` from every task; or, given `Tasks` with the same names, one from each."""
        if not isinstance(metric, Tasks):
            return Tasks({name: _derive_task(task, metric) for name, task in self.tasks.items()})
        if metric.tasks.keys() != self.tasks.keys():
            raise UsageError(f"cannot derive the tasks {metric.keys()} from {self.keys()}.")
        return Tasks(
            {name: _derive_task(self.tasks[name], task) for name, task in metric.tasks.items()}
        )

    def regroup(self, *by: ArrayLike) -> Tasks:
        """Regroup every task by coarser keys."""
        for name, task in self.tasks.items():
            if not hasattr(task, "regroup"):
                raise UsageError(
                    f"regroup requires a GroupBy in every task; {name!r} is a "
                    f"{type(task).__name__}."
                )
        return Tasks({name: task.regroup(*by) for name, task in self.tasks.items()})  # type: ignore[attr-defined]

    def __getitem__(self, name: str) -> Metric:
        """Return the metric of the task `name` itself, not a snapshot."""
        return self.tasks[name]

    def keys(self) -> list[str]:
        """Return the names of the tasks."""
        return list(self.tasks)

    def items(self) -> list[tuple[str, Metric]]:
        """Return a (name, metric) pair for each task. The metrics are not snapshots."""
        return list(self.tasks.items())

    def __iter__(self) -> Iterator[str]:
        return iter(self.tasks)

    def __len__(self) -> int:
        return len(self.tasks)


def _derive_task(task: Metric, metric: Metric | str | Sequence[Metric | str]) -> Metric:
    return require_stateful(task, "derive").derive(metric)
