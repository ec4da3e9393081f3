"""Results as columns, with a row for each group of a state."""

from __future__ import annotations

import datetime as dt
import enum
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple, cast

import numpy as np

from ..inputs.labels import Label, Labels
from ..kernels.decorators import Array
from .display import Displayable, deduplicate_names, format_key_text, iter_leaves
from .metadata import StateMetadata

# The key path to one number within a result.
Path = tuple[Hashable, ...]
ResultArrays = dict[Path, Array]
Table = dict[str, Array]


class GroupRows(NamedTuple):
    """A table row for each group of a state, or for each of its subgroups."""

    group_ids: Array
    keys: Labels | None
    row_counts: Array
    skipped_counts: Array
    columns: Table


def to_result_arrays(results: Sequence[Displayable]) -> ResultArrays:
    """Return an array for each result path, with NaN where a result lacks the path."""
    result_arrays: ResultArrays = defaultdict(lambda: np.full(len(results), np.nan))
    for i, result in enumerate(results):
        for path, value in iter_leaves(result):
            result_arrays[path][i] = value
    return dict(result_arrays)


def format_column_name(name: str, path: Path) -> str:
    return "/".join(filter(None, [name, *map(format_key_text, path)]))


class Role(enum.IntEnum):
    """The role of a column. The values give the column order."""

    INDEX = 0  # `task` and `time`
    KEY = 1
    COUNT = 2
    VALUE = 3


# A table whose names need only be distinct within each role.
type RoleColumns = dict[tuple[Role, str], Array]


@Sequence.register
class _ObjectColumn(np.ndarray):
    """Polars infers the type of a sequence, but reads a plain object array as opaque objects."""


def _convert_keys(values: list[Label]) -> Array:
    """Convert keys to one dtype, as a data frame requires. Distinct keys stay distinct."""
    value_types, has_missing = set(map(type, values)) - {type(None)}, None in values
    if value_types == {dt.datetime}:
        time_zones = {value.tzinfo for value in values if isinstance(value, dt.datetime)}
        if time_zones == {None}:
            return np.array(values, "M8[us]")
        if None not in time_zones:
            return np.array(values, object)
    if value_types == {dt.date} or value_types == {dt.timedelta}:
        return np.array(values, "M8[D]" if dt.date in value_types else "m8[us]")
    is_numeric = value_types <= {int, float} and float in value_types
    if is_numeric and all(abs(value) <= 2**53 for value in values if type(value) is int):
        return np.array(values, np.float64)
    is_integral = value_types in ({int}, {bool}) and not has_missing
    if is_integral and max(map(abs, cast("list[int]", values))) < 2**63:
        return np.array(values, np.int64 if int in value_types else bool)
    if value_types not in ({int}, {bool}, {str}):
        present = set(values) - {None}
        format_key = (
            format_key_text if len(set(map(format_key_text, present))) == len(present) else repr
        )
        values = [value if value is None else format_key(value) for value in values]
    return np.array(values, object)


def _restore_bools(values: list[Label]) -> list[Label]:
    if not {0, 1, None}.issuperset(values):
        return values
    return [value if value is None else bool(value) for value in values]


def _build_key_columns(keys: Labels, metadata: StateMetadata) -> Table:
    names, extra_columns = metadata.key_names, {}
    if keys.names is None:
        is_bool = 0 in metadata.bool_key_indices and bool(np.isin(keys.codes, (0, 1)).all())
        width = len(names) if not len(keys) and names else 1
        key_columns = [keys.codes.astype(bool if is_bool else np.int64)] * width
    else:
        rows = [key if type(key) is tuple else (key,) for key in keys.names]
        lengths = list(map(len, rows))
        width, key_columns = max(lengths, default=len(names) or 1), []
        for i in range(width):
            column = [row[i] if i < len(row) else None for row in rows]
            column = _restore_bools(column) if i in metadata.bool_key_indices else column
            key_columns.append(_convert_keys(column)[keys.codes])
        is_ragged = min(lengths, default=width) < width
        if is_ragged and len({row + (None,) * (width - len(row)) for row in rows}) < len(rows):
            extra_columns["key_length"] = np.array(lengths)[keys.codes]
    if len(names) != len(key_columns):
        names = (
            ("key",)
            if len(key_columns) == 1
            else tuple(f"key_{i}" for i in range(len(key_columns)))
        )
    return dict(
        zip(deduplicate_names([*names, *extra_columns]), [*key_columns, *extra_columns.values()])
    )


def build_columns(rows: GroupRows, metadata: StateMetadata) -> RoleColumns:
    tables = {
        Role.KEY: {} if rows.keys is None else _build_key_columns(rows.keys, metadata),
        Role.COUNT: {"n": np.array(rows.row_counts), "n_skipped": np.array(rows.skipped_counts)},
        Role.VALUE: rows.columns,
    }
    return {
        (role, name): values for role, table in tables.items() for name, values in table.items()
    }


def name_columns(columns: RoleColumns) -> Table:
    """Make names unique. On a collision, a key gets a numeric suffix before a value does."""
    precedence = [Role.INDEX, Role.COUNT, Role.VALUE, Role.KEY]
    ranked = sorted(columns, key=lambda column: precedence.index(column[0]))
    names = dict(zip(ranked, deduplicate_names(name for _, name in ranked)))
    return {
        names[column]: values.view(_ObjectColumn) if values.dtype == object else values
        for column, values in sorted(columns.items(), key=lambda item: item[0][0])
    }


def get_key_column_names(table: Table) -> list[str]:
    """Return the names of the columns that identify a row: those before `n`."""
    names = list(table)
    return names[: names.index("n")]


def stack_columns(tables: Sequence[RoleColumns]) -> RoleColumns:
    """Concatenate `tables` vertically. A column absent from a table gets missing values."""
    row_counts, result = [len(table[Role.COUNT, "n"]) for table in tables], {}
    for column in dict.fromkeys(column for table in tables for column in table):
        chunks = [table.get(column) for table in tables]
        dtypes = {"missing" if chunk is None else chunk.dtype.str for chunk in chunks}
        if column[0] is Role.KEY and (len(dtypes) > 1 or "|O" in dtypes):
            key_lists = (
                [None] * row_count if array is None else array.tolist()
                for array, row_count in zip(chunks, row_counts)
            )
            result[column] = _convert_keys(
                [key if key == key else None for values in key_lists for key in values]
            )
        else:
            filled = [
                np.full(row_count, np.nan) if array is None else array
                for array, row_count in zip(chunks, row_counts)
            ]
            result[column] = np.concatenate(filled)
    return result
