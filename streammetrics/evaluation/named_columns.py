"""Finds columns, and fields within them, by name."""

from __future__ import annotations

import functools
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..errors import DataSourceError
from ..inputs.arrays import ArrayLike, get_column_names, get_library_name, is_missing, list_elements

Name = Hashable


class Location(NamedTuple):
    column_index: int
    # The path of nested field names within that column.
    fields: tuple[str, ...] = ()


def is_table(data: object) -> bool:
    return isinstance(data, Mapping) or hasattr(type(data), "columns")


def _normalize_name(name: Name) -> str:
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def find_matches(name: Name, available_names: Sequence[Name]) -> list[int]:
    """The indices that match `name` exactly or, if there are none, case-insensitively."""
    exact_matches = [i for i, candidate in enumerate(available_names) if candidate == name]
    return exact_matches or [
        i
        for i, candidate in enumerate(available_names)
        if _normalize_name(candidate) == _normalize_name(name)
    ]


def filter_present_names(names: Iterable[Name], available_names: Sequence[Name]) -> list[Name]:
    return [name for name in names if find_matches(name, available_names)]


def find_columns(
    requested_names: Iterable[Name], available_names: Sequence[Name], hint: str = ""
) -> dict[Name, int]:
    indices = {}
    for name in requested_names:
        if len(matches := find_matches(name, available_names)) != 1:
            problem = "more than one column is" if matches else "no column is"
            names_text = ", ".join(map(repr, available_names[:30])) + ", ..." * (
                len(available_names) > 30
            )
            raise DataSourceError(
                f"{problem} named {name!r}; the columns are {names_text:.600}.{hint}"
            )
        indices[name] = matches[0]
    reject_aliases(indices)
    return indices


def reject_aliases(locations: Mapping[Name, Hashable]) -> None:
    """Case-insensitive matching could otherwise bind one column to `y_true` and `y_pred`."""
    names: dict[Hashable, Name] = {}
    for name, location in locations.items():
        if (other_name := names.setdefault(location, name)) != name:
            raise DataSourceError(
                f"the names {other_name!r} and {name!r} match the same column, expected different "
                "columns or identical names."
            )


def locate_column(name: Name, available_names: Sequence[Name]) -> Location:
    """`a.b` is a field of the column `a`, unless a column has exactly that name."""
    parts = str(name).split(".")
    for prefix_length in (
        range(len(parts) - 1, 0, -1) if not find_matches(name, available_names) else ()
    ):
        if len(matches := find_matches(".".join(parts[:prefix_length]), available_names)) == 1:
            return Location(matches[0], tuple(parts[prefix_length:]))
    return Location(find_columns([name], available_names)[name])


def find_top_level_columns(
    requested_names: Iterable[Name], available_names: Sequence[Name]
) -> list[Name]:
    """The top-level columns that contain `requested_names`."""
    return list(
        dict.fromkeys(
            available_names[locate_column(name, available_names).column_index]
            for name in requested_names
        )
    )


def extract_field(column: ArrayLike, field: str) -> ArrayLike:
    library = get_library_name(column)
    if library == "pyarrow" and str(column.type).startswith("struct"):
        return column.flatten()[
            find_columns([field], [struct_field.name for struct_field in column.type])[field]
        ]
    if library == "polars" and hasattr(column.dtype, "fields"):
        fields = column.struct.fields
        return column.struct.field(fields[find_columns([field], fields)[field]])
    rows = list_elements(column)
    if not all(isinstance(row, Mapping) or is_missing(row) for row in rows):
        raise DataSourceError(f"no column holds a field named {field!r}.")
    return [row.get(field) if isinstance(row, Mapping) else None for row in rows]


def select_columns(table: ArrayLike, requested_names: Iterable[Name]) -> dict[Name, ArrayLike]:
    available_names = get_column_names(table)
    locations = {name: locate_column(name, available_names) for name in requested_names}
    reject_aliases(locations)
    return {
        name: functools.reduce(extract_field, fields, table[available_names[column_index]])
        for name, (column_index, fields) in locations.items()
    }


class Records:
    """Converts row dicts to columns. An absent key is a missing value."""

    def __init__(self, requested_names: Sequence[Name], optional_names: Sequence[Name]) -> None:
        """`optional_names` need not occur in the first chunk."""
        self._requested_names, self._optional_names = requested_names, optional_names
        self._keys: dict[Name, None] = {}
        self._key_paths: dict[Name, tuple[Name, tuple[str, ...]]] = {}

    def _resolve_keys(
        self, rows: Sequence[Mapping[Name, object]], optional_names: Sequence[Name]
    ) -> None:
        self._keys.update(dict.fromkeys(key for row in rows for key in row))
        keys = list(self._keys)
        for name in self._requested_names:
            try:
                column_index, fields = locate_column(name, keys)
            except DataSourceError:
                if name not in optional_names:
                    raise
            else:
                self._key_paths.setdefault(name, (keys[column_index], fields))
        reject_aliases(self._key_paths)

    def iter_columns(
        self, chunks: Iterable[Sequence[ArrayLike]]
    ) -> Iterator[dict[Name, ArrayLike]]:
        for rows in filter(None, chunks):
            if len(self._key_paths) < len(self._requested_names):
                self._resolve_keys(rows, self._optional_names)
            key_paths = {
                name: self._key_paths.get(name, (name, ())) for name in self._requested_names
            }
            yield {
                name: functools.reduce(extract_field, fields, [row.get(key) for row in rows])
                for name, (key, fields) in key_paths.items()
            }
        if self._keys:
            self._resolve_keys([], ())
