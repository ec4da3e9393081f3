"""Updates a metric from Parquet, CSV and JSON files, reading each file once."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from tempfile import SpooledTemporaryFile

import pyarrow as pa
import pyarrow.parquet as pq

from ..core.metric import Metric
from ..errors import DataSourceError
from ..inputs.arrays import ArrayLike
from ..kernels import thresholds
from .csv_files import CsvFile
from .evaluation_plan import EvaluationPlan
from .file_discovery import FORMATS, STANDARD_INPUT, Source, detect_compression, detect_format
from .file_ingest import FileChunk, FileIngestor, prefix_errors_with_path
from .json_files import read_json_columns
from .named_columns import (
    Name,
    filter_present_names,
    find_matches,
    find_top_level_columns,
    select_columns,
)
from .options import FileOptions
from .time_columns import TimeColumns


def open_input_stream(path: str) -> pa.NativeFile:
    if path == STANDARD_INPUT:
        return pa.PythonFile(sys.stdin.buffer, "r")
    source = path if os.path.isfile(path) else open(path, "rb")  # noqa: SIM115  A pipe.
    return pa.input_stream(source, detect_compression(path))


def _read_parquet_columns(
    path: str, required_names: list[Name], partition_names: list[Name]
) -> Iterator[dict[Name, ArrayLike]]:
    source = pa.BufferReader(sys.stdin.buffer.read()) if path == STANDARD_INPUT else path
    options = {"pre_buffer": False, "buffer_size": 1 << 20, "page_checksum_verification": True}
    with pq.ParquetFile(source, **options) as file:
        required_names = required_names + filter_present_names(
            partition_names, file.schema_arrow.names
        )
        top_level_names = find_top_level_columns(required_names, file.schema_arrow.names)
        for batch in file.iter_batches(
            thresholds.PARQUET_BLOCK_ROWS.value, columns=top_level_names
        ):
            yield select_columns(batch, required_names)


def _read_file_columns(
    path: str,
    file_format: str | None,
    partition_names: list[Name],
    plan: EvaluationPlan,
    options: FileOptions,
) -> Iterator[dict[Name, ArrayLike]]:
    """Columns in `partition_names` are read only if the file has them."""
    required_names = [name for name in plan.column_names if name not in partition_names]
    if file_format is None:
        extensions = ", ".join(FORMATS)
        raise DataSourceError(
            f"the name must end in one of {extensions}; or set format (--format)."
        )
    if file_format == "csv" and any(job.reads_lists for job in plan.jobs):
        raise DataSourceError(
            "CSV holds no lists. Pass log rows (user, item), or use Parquet or JSON Lines."
        )
    if file_format == "parquet":
        yield from _read_parquet_columns(path, required_names, partition_names)
        return
    with open_input_stream(path) as stream:
        if file_format == "csv":
            yield from CsvFile(stream, required_names, options).iter_columns(partition_names)
        else:
            yield from read_json_columns(
                stream, required_names, options, plan.optional_names, partition_names
            )


def _read_chunks(source: Source, plan: EvaluationPlan, options: FileOptions) -> Iterator[FileChunk]:
    file_format, partition_keys = (
        options.format or detect_format(source.path),
        list(source.partition),
    )
    partition_values = {
        name: source.partition[partition_keys[matches[-1]]]
        for name in plan.column_names
        if (matches := find_matches(name, partition_keys))
    }
    first_row = 0
    with prefix_errors_with_path(source.path):
        for columns in _read_file_columns(
            source.path, file_format, list(partition_values), plan, options
        ):
            row_count = max(map(len, columns.values()), default=0)
            partition_columns = {
                name: pa.repeat(partition_values[name], row_count)
                for name in partition_values.keys() - columns.keys()
            }
            columns |= partition_columns
            yield FileChunk(
                source.path,
                first_row,
                columns,
                set(columns if file_format == "csv" else partition_columns),
            )
            first_row += row_count


def _prefetch_chunks(chunks: Iterator[FileChunk]) -> Iterator[FileChunk]:
    """Reads the next chunk in a thread while the caller processes the current one."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(next, chunks, None)
        while (chunk := future.result()) is not None:
            future = pool.submit(next, chunks, None)
            yield chunk


def evaluate_files(
    plan: EvaluationPlan,
    sources: list[Source],
    options: FileOptions,
    report_progress: Callable[[int], object],
) -> Metric:
    has_text_columns = any(
        (options.format or detect_format(source.path)) == "csv" or source.partition
        for source in sources
    )
    chunks = (chunk for source in sources for chunk in _read_chunks(source, plan, options))
    time_columns = TimeColumns(options.time_format)
    with time_columns.validate_on_exit(), contextlib.ExitStack() as stack:
        memory_bytes = thresholds.SPOOL_MEMORY_BYTES.value
        spools = (stack.enter_context(SpooledTemporaryFile(memory_bytes)) for _ in plan.jobs)
        ingestors = [
            FileIngestor(job, options, spool, has_text_columns, time_columns)
            for job, spool in zip(plan.jobs, spools)
        ]
        for chunk in stack.enter_context(contextlib.closing(_prefetch_chunks(chunks))):  # type: ignore[type-var]
            for ingestor in ingestors:
                ingestor.add_chunk(chunk)
            report_progress(max(map(len, chunk.columns.values())))
    for ingestor in ingestors:
        ingestor.text_columns.check_label_types()
    return plan.build_result([ingestor.metric for ingestor in ingestors])
