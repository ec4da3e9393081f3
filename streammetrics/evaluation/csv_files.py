"""Streams the requested columns of a CSV file as text. Only the separator is inferred."""

from __future__ import annotations

import contextlib
import csv
import functools
import io
from collections.abc import Collection, Iterator, Sequence
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ..errors import DataSourceError
from ..inputs.adapters.arrow_adapter import ArrowColumn
from ..kernels import thresholds
from .csv_quotes import count_line_breaks, has_merged_rows
from .named_columns import Name, filter_present_names, find_columns
from .options import FileOptions

_SEPARATORS = ",;\t|"
_HEAD_BYTES, _MAX_TITLE_ROWS = 1 << 18, 50
_BOM = "\N{ZERO WIDTH NO-BREAK SPACE}"
_HINT = (
    " Set separator (--separator), skip_rows (--skip-rows), quote (--quote; empty if quotes are "
    "plain text), or for a file with no header, names (--names)."
)
ENCODING_HINT = "Set encoding (--encoding), such as cp1252 or utf-16."


def _create_stray_quote_error(line: int) -> DataSourceError:
    return DataSourceError(
        f"a quote in line {line} opens a cell that contains the following rows. Fix it, or if "
        'quotes are plain text, set quote="" (--quote ""). Only if those lines are text and not '
        "rows, set trust_quotes (--trust-quotes)."
    )


class _Header(NamedTuple):
    separator: str
    cells: list[str]
    line_count: int  # The number of lines before the first data row.


class _ChainedStream(io.RawIOBase):
    """The concatenation of several streams."""

    def __init__(self, *streams: IO[bytes]) -> None:
        self._streams = list(streams)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data = b""
        while self._streams and len(data) < size:
            if chunk := self._streams[0].read(size - len(data)):
                data += chunk
            else:
                self._streams.pop(0)
        return data


class CsvFile:
    def __init__(
        self, stream: pa.NativeFile, required_names: Sequence[Name], options: FileOptions
    ) -> None:
        self._options, self._required_names = options, required_names
        self._stream = pa.transcoding_input_stream(stream, options.encoding, "utf-8")
        head = self._stream.read(_HEAD_BYTES).removeprefix(_BOM.encode())
        lines = head.splitlines(keepends=True)
        self._header = self._find_header([line.decode(errors="replace") for line in lines[:9999]])
        self._prefetched_data = b"".join(lines[self._header.line_count :])
        self._invalid_row: arrow_csv.InvalidRow | None = None
        # Arrow numbers records from 1, including those that `_handle_invalid_row` skips.
        self._skipped_records: list[int] = []
        self._record_count = self._line_break_count = 0

    def _iter_header_candidates(self, lines: list[str], separator: str) -> Iterator[_Header]:
        skip_count, quote = self._options.skip_rows or 0, self._options.quote
        dialect = {"quotechar": quote} if quote else {"quoting": csv.QUOTE_NONE}
        rows = csv.reader(lines[skip_count:], delimiter=separator, skipinitialspace=True, **dialect)
        with contextlib.suppress(csv.Error):
            for _, cells in zip(range(_MAX_TITLE_ROWS), rows):
                yield _Header(separator, cells, skip_count + rows.line_num)

    def _find_header(self, lines: list[str]) -> _Header:
        """The first line with all requested columns, using the separator that gives most cells."""
        options = self._options
        default_separators = [character for character in _SEPARATORS if character != options.quote]
        separators = options.separator or sorted(default_separators, key=options.decimal.__eq__)
        headers = [
            header
            for character in separators
            for header in self._iter_header_candidates(lines, character)
        ]
        headers.sort(key=lambda header: (header.line_count, -len(header.cells)))
        if options.names:
            matching_separators = (
                header.separator for header in headers if len(header.cells) == len(options.names)
            )
            return _Header(
                next(matching_separators, separators[0]),
                list(options.names),
                options.skip_rows or 0,
            )
        for header in headers:
            with contextlib.suppress(DataSourceError):
                find_columns(self._required_names, header.cells)
                return header
        if any(character in line for line in lines[:_MAX_TITLE_ROWS] for character in "\0\ufffd"):
            raise DataSourceError(f"the file is not {options.encoding} text. {ENCODING_HINT}")
        if not any(header.cells for header in headers):
            raise DataSourceError("the file is empty.")
        return max(headers, key=lambda header: len(header.cells))

    def _handle_invalid_row(self, row: arrow_csv.InvalidRow) -> str:
        if not row.text.replace(self._header.separator, "").strip():
            self._skipped_records.append(row.number)
            return "skip"
        self._invalid_row = row
        return "error"

    def _iter_batches(self) -> Iterator[pa.RecordBatch]:
        """Appends a sentinel row of NULs, whose absence indicates an unclosed quote."""
        header, column_names = self._header, [str(i) for i in range(len(self._header.cells))]
        sentinel = ("\n" + header.separator.join("\0" * len(column_names)) + "\n").encode()
        block_size = thresholds.CSV_BLOCK_BYTES.value
        try:
            yield from arrow_csv.open_csv(
                _ChainedStream(
                    io.BytesIO(self._prefetched_data), self._stream, io.BytesIO(sentinel)
                ),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=block_size, column_names=column_names
                ),
                arrow_csv.ParseOptions(
                    delimiter=header.separator,
                    quote_char=self._options.quote or False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=self._handle_invalid_row,
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(column_names, pa.binary())),
            )
        except pa.ArrowInvalid as error:
            if (row := self._invalid_row) is None:
                if "straddl" not in str(error):
                    raise DataSourceError(str(error)) from None
                raise DataSourceError(
                    f"the row at line {self._get_line_number(0)} is longer than {block_size} "
                    f"bytes. A quote may be unclosed.{_HINT}"
                ) from None
            line = header.line_count + self._line_break_count + row.number
            raise DataSourceError(
                f"line {line} has {row.actual_columns} fields, and the "
                f"header {row.expected_columns}: {row.text!r:.200}. Fix it.{_HINT}"
            ) from None

    def _filter_data_rows(self, batch: pa.RecordBatch, key_index: int) -> pa.RecordBatch:
        """Drop repeated headers, and rows that are empty in every column."""
        key_column = batch.column(key_index)
        spellings = [
            pa.array([text.encode() for text in (cell, _BOM + cell, " " + cell, f'{_BOM}"{cell}"')])
            for cell in self._header.cells
        ]
        is_candidate = pc.or_(
            pc.is_in(key_column, spellings[key_index]),
            pc.less_equal(pc.binary_length(key_column), 0),
        )
        has_leading_space = (
            batch.num_columns == 1 and pc.any(pc.starts_with(key_column, " ")).as_py()
        )
        if not (pc.any(is_candidate).as_py() or has_leading_space):
            return batch
        is_header = functools.reduce(pc.and_, map(pc.is_in, batch.columns, spellings))
        is_blank = [pc.match_substring_regex(column, r"^\s*$") for column in batch.columns]
        return batch.filter(pc.invert(pc.or_(is_header, functools.reduce(pc.and_, is_blank))))

    def iter_columns(self, partition_names: Sequence[Name]) -> Iterator[dict[Name, ArrowColumn]]:
        requested_names = [
            *self._required_names,
            *filter_present_names(partition_names, self._header.cells),
        ]
        column_indices = find_columns(requested_names, self._header.cells, _HINT)
        header = self._header
        if not self._options.trust_quotes and has_merged_rows(header.cells, header.separator, ()):
            break_count = "".join(header.cells).removesuffix("\n").count("\n")
            raise _create_stray_quote_error(header.line_count - break_count)
        has_ended, last_line = False, self._header.line_count
        for batch in self._iter_batches():
            if not len(batch):
                continue
            last_line = self._advance_lines(batch, column_indices.values())
            if has_ended := batch.column(-1)[-1].as_py() == b"\0":
                # After a final line break, the one before the sentinel row adds an empty row.
                is_empty = len(batch) > 1 and not any(
                    column[-2].as_py() for column in batch.columns
                )
                batch = batch.slice(0, len(batch) - 1 - is_empty)
            batch = self._filter_data_rows(batch, min(column_indices.values(), default=0))
            yield {
                name: self._decode_column(batch.column(i), name)
                for name, i in column_indices.items()
            }
        if not has_ended:
            raise DataSourceError(f"a quote in line {last_line} is never closed. Fix it.{_HINT}")

    def _get_line_number(self, row_index: int, line_break_count: int = 0) -> int:
        """The first line of a row of the current batch, after `line_break_count` in its cells."""
        number = self._record_count + row_index + 1
        for skipped_number in self._skipped_records:
            number += skipped_number <= number
        return self._header.line_count + self._line_break_count + line_break_count + number

    def _advance_lines(self, batch: pa.RecordBatch, used_indices: Collection[int]) -> int:
        """Checks and counts the batch's lines. Returns the first line of its last row."""
        break_counts, candidates = count_line_breaks(batch, self._header.separator)
        if len(candidates) and not self._options.trust_quotes:
            records = zip(*(column.to_pylist() for column in batch.take(candidates).columns))
            for index, record in zip(candidates.tolist(), records):
                cells = [cell.decode(errors="replace") for cell in record]
                if has_merged_rows(cells, self._header.separator, used_indices):
                    line = self._get_line_number(index, int(break_counts[:index].sum()))
                    raise _create_stray_quote_error(line)
        last_line = self._get_line_number(len(batch) - 1, int(break_counts[:-1].sum()))
        self._record_count += len(batch)
        self._line_break_count += int(break_counts.sum())
        return last_line

    def _decode_column(self, column: ArrowColumn, name: Name) -> ArrowColumn:
        try:
            return column.cast(pa.string())
        except pa.ArrowInvalid:
            message = f"column {name!r} is not {self._options.encoding} text. {ENCODING_HINT}"
            raise DataSourceError(message) from None
