"""The jobs of one pass over the data: one for a metric, or one for each task."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from ..core.metric import Metric
from ..errors import UsageError
from ..inputs.arrays import ArrayLike
from ..storage import deserialize_like
from ..wrappers.tasks import Tasks
from .job import Job, get_column_arguments, select_update_method
from .named_columns import Name, is_table, select_columns
from .time_columns import TimeColumns


def _split_columns_by_task(
    tasks: Tasks, columns: dict[str, ArrayLike]
) -> dict[str, dict[str, ArrayLike]]:
    """A dict maps tasks to columns; any other value applies to all tasks that accept it."""
    task_columns: dict[str, dict[str, ArrayLike]] = {task: {} for task in tasks}
    for argument, names in columns.items():
        if isinstance(names, Mapping):
            if unknown_tasks := names.keys() - task_columns.keys():
                raise UsageError(
                    f"{argument}= names the task {min(unknown_tasks)!r}, "
                    f"expected one of {list(task_columns)}."
                )
            for task, name in names.items():
                task_columns[task][argument] = name
    shared_columns = {
        argument: name
        for argument, name in columns.items()
        if name is not None and not isinstance(name, Mapping)
    }
    unused_arguments = set(shared_columns)
    for task, metric in tasks.items():
        method = select_update_method(metric.input_schema, {*shared_columns, *task_columns[task]})
        accepted_arguments = (
            set.union(*get_column_arguments(metric, method)) & shared_columns.keys()
        )
        task_columns[task] |= {
            argument: shared_columns[argument] for argument in accepted_arguments
        }
        unused_arguments -= accepted_arguments
    if unused_arguments:
        raise UsageError(f"no task takes a column for {min(unused_arguments)}.")
    return task_columns


class EvaluationPlan:
    def __init__(self, metric: Metric, columns: dict[str, ArrayLike], finish: bool) -> None:
        self.metric = metric._create_empty()
        if isinstance(metric, Tasks):
            columns_by_task = _split_columns_by_task(metric, columns).items()
            self.jobs = [
                Job(metric[task], task_columns, finish) for task, task_columns in columns_by_task
            ]
        else:
            self.jobs = [Job(metric, columns, finish)]
        self.column_names = list(
            dict.fromkeys(name for job in self.jobs for name in job.column_names)
        )
        required_names = {
            name for job in self.jobs for name in job.column_names if name not in job.optional_names
        }
        self.optional_names = [name for name in self.column_names if name not in required_names]

    def get_unit_columns(self) -> list[Name]:
        """The columns by which an engine must shuffle rows to finalize users or units."""
        distinct_units = {tuple(job.unit_columns) for job in self.jobs if job.unit_columns}
        if len(distinct_units) > 1:
            raise UsageError("finish=True needs one unit for all tasks. Finish the result instead.")
        return list(next(iter(distinct_units), ()))

    def build_result(self, job_metrics: list[Metric]) -> Metric:
        """Combine `job_metrics`, one for each job, and finalize them if requested."""
        for job, metric in zip(self.jobs, job_metrics):
            if job.unit_columns:
                metric.finish()  # type: ignore[attr-defined]
        return (
            Tasks(dict(zip(self.metric, job_metrics)))
            if isinstance(self.metric, Tasks)
            else job_metrics[0]
        )

    def evaluate_tables(
        self,
        tables: Iterable[ArrayLike],
        report_progress: Callable[[int], object] = int,
        time_columns: TimeColumns | None = None,
    ) -> Metric:
        """A new metric with the rows of `tables`. Calls `report_progress` with each row count."""
        metrics, first_row = [job.metric._create_empty() for job in self.jobs], 0
        for table in tables:
            if not is_table(table):
                raise UsageError(
                    f"cannot evaluate a {type(table).__name__}. Pass a table, tables, or a path."
                )
            columns = select_columns(table, self.column_names)
            for job, metric in zip(self.jobs, metrics):
                arguments = job.bind_columns(columns)
                for binding in job.bindings:
                    if time_columns is not None and binding.argument == "t":
                        arguments[binding] = time_columns[binding.name].convert_batch(
                            arguments[binding]
                        )
                row_count = job.update_metric(metric, arguments, first_row)
            first_row += row_count
            report_progress(row_count)
        return self.build_result(metrics)

    # Engines transfer only serialized states between processes.

    def evaluate_partition(self, tables: Iterable[ArrayLike]) -> bytes:
        return self.evaluate_tables(tables).to_bytes()

    def merge_states(self, states: Iterable[bytes]) -> Metric:
        return self.metric._create_empty().merge(
            deserialize_like(self.metric, state) for state in states
        )

    def merge_to_bytes(self, states: Iterable[bytes]) -> bytes:
        return self.merge_states(states).to_bytes()
