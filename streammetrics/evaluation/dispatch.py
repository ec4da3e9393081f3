"""`evaluate`, which dispatches on the type of `data` to a reader or an engine."""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..core.metric import Metric
from ..core.stateful_metric import require_stateful
from ..errors import UsageError
from ..inputs.arrays import get_shape
from ..inputs.input_schema import ColumnType
from ..kernels import thresholds
from ..wrappers.collection import as_collection
from ..wrappers.rolling import Rolling
from ..wrappers.tasks import Tasks
from .evaluation_plan import EvaluationPlan
from .file_discovery import expand_paths
from .job import list_column_arguments
from .named_columns import Records, find_top_level_columns, is_table
from .options import FileOptions
from .time_columns import TimeColumns
from .trec import evaluate_run


def evaluate(
    metric: Metric | str | Sequence[Metric | str],
    data: Any,
    *,
    qrels: Any = None,
    finish: bool = False,
    progress: bool = True,
    separator: str | None = None,
    decimal: str = ".",
    skip_rows: int | None = None,
    quote: str = '"',
    encoding: str = "utf-8",
    time_format: str | None = None,
    names: Sequence[str] | None = None,
    format: str | None = None,
    trust_quotes: bool = False,
    **columns: Any,
) -> Any:
    """Stream the rows of `data` into a new metric with the parameters of `metric`.

    Args:
        metric: A metric or a name. A list of those means `Metrics`.
        data: A pandas, Polars or Arrow table, a dict of columns, or an iterable of those; a list of
            row dicts; a Polars `LazyFrame`, an Arrow dataset or a DuckDB relation; a Dask or Spark
            data frame; or a path, directory or glob of Parquet, CSV or JSON Lines files, or a list
            of those. The path `-` is standard input.
        qrels: Relevance judgments. Both it and `data` are then `{query: {document: value}}` dicts,
            or TREC, BEIR, MS MARCO or ranx JSON files. Queries without judgments are excluded.
        finish: Whether to finalize users and units at the end, which frees their rows.
        progress: Whether to show a progress bar if standard error is a terminal.
        separator: The character between the cells of a CSV file. None detects it.
        decimal: The decimal mark.
        skip_rows: The number of lines above the header. None skips title lines.
        quote: The quotation mark. `""` disables quoting.
        encoding: The encoding of text files, such as `"cp1252"` or `"utf-16"`.
        time_format: As for `strptime`, for dates such as `01/03/2024` or `20240301`. `"%s"` is
            seconds.
        names: The names of the columns, for a file with no header.
        format: `"csv"`, `"jsonl"` or `"parquet"`, for standard input or to override the file
            extension.
        trust_quotes: Whether to accept a multi-line CSV cell whose lines look like rows.
        columns: The column, or list of columns, for each argument of `update` (`y_true`, `y_pred`,
            `value`, `w`, `by`, `t`, `unit`) or of `update_rows` (`user`, `item`, `score`,
            `relevance`). For `Tasks`, a dict names columns by task.

    >>> evaluate("mae", {"stars": [3, 4], "guess": [2.5, 5]}, y_true="stars", y_pred="guess")
    mae: 0.75
    """
    metric = as_collection(metric)
    tasks = [task for _, task in metric.items()] if isinstance(metric, Tasks) else [metric]
    known_arguments = list_column_arguments(task.input_schema for task in tasks)
    if unknown_arguments := columns.keys() - known_arguments:
        raise UsageError(
            f"evaluate takes no {min(unknown_arguments)}=. "
            f"The column arguments are {', '.join(known_arguments)}."
        )
    options = FileOptions(
        separator, decimal, skip_rows, quote, encoding, time_format, names, format, trust_quotes
    )
    if qrels is not None:
        if column_arguments := [name for name, value in columns.items() if value is not None]:
            raise UsageError(
                f"with qrels=, the files have no named columns. Remove {column_arguments[0]}=."
            )
        options.reject_unused("runs and qrels, whose format is detected", "encoding")
        if not (isinstance(data, Mapping) and isinstance(qrels, Mapping)):
            import_files_module()
        return evaluate_run(
            require_stateful(metric, "evaluate"),
            data,
            qrels,
            finish,
            options.encoding,
        )
    plan = EvaluationPlan(metric, columns, finish)
    progress = progress and sys.stderr is not None and sys.stderr.isatty()
    engine = type(data).__module__.partition(".")[0]
    if engine in ("dask", "dask_expr", "pyspark"):
        options.reject_unused("a Dask or Spark data frame")
        return _evaluate_on_engine(plan, data, engine, progress)
    paths = [data] if isinstance(data, (str, os.PathLike)) else data
    with _open_progress_bar(progress) as report_progress:
        if isinstance(paths, (list, tuple)) and paths and isinstance(paths[0], (str, os.PathLike)):
            sources = expand_paths(paths, any_name=format is not None)
            return import_files_module().evaluate_files(plan, sources, options, report_progress)
        options.reject_unused("a table in memory", "time_format")
        time_columns = TimeColumns(time_format)
        with time_columns.validate_on_exit():
            return plan.evaluate_tables(_iter_tables(plan, data), report_progress, time_columns)


def _evaluate_on_engine(plan: EvaluationPlan, frame: Any, engine: str, progress: bool) -> Any:
    if any(isinstance(job.metric, Rolling) for job in plan.jobs):
        raise UsageError(
            "Rolling depends on the order of rows, which engines do not preserve. Use TimeWindow."
        )
    if engine == "pyspark":
        from ..integrations.spark import evaluate_on_spark

        return evaluate_on_spark(plan, frame)
    from ..integrations.dask import evaluate_on_dask

    return evaluate_on_dask(plan, frame, progress)


def import_files_module() -> Any:
    try:
        from . import files
    except ModuleNotFoundError as error:
        raise UsageError(
            f"reading files needs {error.name}. Install the files extra of streammetrics."
        ) from None
    return files


def _iter_tables(plan: EvaluationPlan, data: Any) -> Iterable[Any]:
    if hasattr(type(data), "collect_batches"):  # a Polars LazyFrame
        available_names = data.collect_schema().names()
        required_columns = sorted(
            map(available_names.index, find_top_level_columns(plan.column_names, available_names))
        )
        return data.select(sys.modules["polars"].nth(required_columns)).collect_batches()
    if hasattr(type(data), "scanner"):  # an Arrow dataset
        return data.to_batches(columns=find_top_level_columns(plan.column_names, data.schema.names))
    if type(data).__name__ == "DuckDBPyRelation":
        required_columns = find_top_level_columns(plan.column_names, data.columns)
        relation = data.project(
            ", ".join(f"#{data.columns.index(name) + 1}" for name in required_columns)
        )
        return importlib.import_module("pyarrow").RecordBatchReader.from_stream(relation)
    if not isinstance(data, Iterable) or is_table(data):
        return [data]
    iterator = iter(data)
    head = list(itertools.islice(iterator, 1))
    tables = itertools.chain(head, iterator)
    if not (head and _is_record(plan, head[0])):
        return tables
    chunks = map(list, itertools.batched(tables, thresholds.RECORD_BLOCK_ROWS.value, strict=False))
    return Records(plan.column_names, plan.optional_names).iter_columns(chunks)


def _is_record(plan: EvaluationPlan, first_item: object) -> bool:
    """Whether `first_item` is a dict for one row, as opposed to a dict of columns."""
    if not isinstance(first_item, Mapping):
        return False
    if not all(map(get_shape, first_item.values())):
        return True
    # A flat list of ids is one row's prediction, not a column of predictions with one id each.
    list_names = (
        name
        for job in plan.jobs
        if job.get_column_type(job.method.prediction_argument) is ColumnType.LIST
        for name in job.columns[job.method.prediction_argument][:1]
    )
    return any(
        isinstance(first_item.get(name), list) and len(get_shape(first_item[name])) == 1
        for name in list_names
    )


@contextlib.contextmanager
def _open_progress_bar(is_enabled: bool) -> Iterator[Callable[[int], Any]]:
    if not is_enabled or importlib.util.find_spec("tqdm") is None:
        yield lambda row_count: None
        return
    from tqdm import tqdm

    with tqdm(unit=" rows", unit_scale=True, delay=1, leave=False) as progress_bar:
        yield progress_bar.update
