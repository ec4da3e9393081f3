"""Writes a table of results as CSV, Parquet or JSON Lines."""

from __future__ import annotations

import csv
import io
import json
import math
import os

from ..core.tabulation import Table
from ..errors import UsageError

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def _escape_cell(cell: object) -> object:
    """Prevents formula injection in spreadsheets, and writes NaN as an empty cell."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_PREFIXES):
        return "'" + cell
    return "" if cell != cell else cell


def _iter_rows(table: Table) -> zip[tuple[object, ...]]:
    return zip(*(column.tolist() for column in table.values()))


def _encode_csv(table: Table) -> bytes:
    csv.writer(text := io.StringIO()).writerows(
        map(_escape_cell, row) for row in (table, *_iter_rows(table))
    )
    return text.getvalue().encode()


def _encode_json_lines(table: Table) -> bytes:
    def replace_non_finite(cell: object) -> object:
        return None if isinstance(cell, float) and not math.isfinite(cell) else cell

    lines = (
        json.dumps(dict(zip(table, map(replace_non_finite, row))), default=str)
        for row in _iter_rows(table)
    )
    return "".join(line + "\n" for line in lines).encode()


def _encode_parquet(table: Table) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table(table), sink := io.BytesIO())
    return sink.getvalue()


_ENCODERS = {
    ".csv": _encode_csv,
    ".jsonl": _encode_json_lines,
    ".ndjson": _encode_json_lines,
    ".parquet": _encode_parquet,
}


def check_table_extension(path: str) -> None:
    if os.path.splitext(path.lower())[1] not in _ENCODERS:
        raise UsageError(f"{path}: the name must end in one of {', '.join(_ENCODERS)}.")


def encode_table(table: Table, path: str) -> bytes:
    """The table in the format that the extension of `path` names."""
    check_table_extension(path)
    try:
        return _ENCODERS[os.path.splitext(path.lower())[1]](table)
    except ModuleNotFoundError as error:
        raise UsageError(f"{path}: writing it needs {error.name}, from the files extra.") from None
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise UsageError(f"{path}: this format cannot represent the table: {error}.") from None
