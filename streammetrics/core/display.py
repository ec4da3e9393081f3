"""Formats results as text and HTML tables, and traverses nested results."""

from __future__ import annotations

import html
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

# A result, or one of its keys or numbers.
type Displayable = Any

MAX_DISPLAY_ROWS = 60


def _get_children(value: Displayable) -> Iterable[tuple[Displayable, Displayable]] | None:
    if isinstance(value, Mapping):
        return value.items()
    if hasattr(value, "_fields"):
        return zip(value._fields, value)
    if isinstance(value, np.ndarray):
        return zip(getattr(value, "labels", None) or itertools.count(), _iter_array_rows(value))
    return None


def _iter_array_rows(array: Displayable) -> Iterable[Displayable]:
    labels = getattr(array, "labels", None)
    if labels and array.ndim == 2:
        return (dict(zip(labels, row.tolist())) for row in np.asarray(array))
    return array.tolist() if array.ndim == 1 else np.asarray(array)


def iter_leaves(
    value: Displayable, path: tuple[Displayable, ...] = ()
) -> Iterator[tuple[tuple[Displayable, ...], Displayable]]:
    """Yield (key path, number) for every number in the result `value`."""
    children = _get_children(value)
    if children is None:
        yield path, value
    else:
        for key, child in children:
            yield from iter_leaves(child, (*path, key))


def rebuild_result(
    template: Displayable,
    get_leaf: Callable[[tuple[Displayable, ...]], Displayable],
    tuple_type: type,
    path: tuple[Displayable, ...] = (),
) -> Displayable:
    """Copy the structure of `template`, with the named tuple `get_leaf(path)` for each
    number.

    An array becomes one `tuple_type` of arrays.
    """
    if isinstance(template, Mapping):
        return {
            key: rebuild_result(child, get_leaf, tuple_type, (*path, key))
            for key, child in template.items()
        }
    if not isinstance(template, np.ndarray):
        return get_leaf(path)
    leaf_values = np.array([get_leaf(leaf_path) for leaf_path, _ in iter_leaves(template, path)])
    field_count = len(tuple_type._fields)  # type: ignore[attr-defined]
    return tuple_type(*np.moveaxis(leaf_values.reshape(*template.shape, field_count), -1, 0))


def format_key_text(key: Displayable, separator: str = ", ") -> str:
    return separator.join(map(format_key_text, key)) if type(key) is tuple else str(key)


def _format_number(value: Displayable) -> str:
    return str(value) if isinstance(value, int) else f"{value:.6g}"


def deduplicate_names(names: Iterable[str]) -> Iterator[str]:
    """Append a numeric suffix to repeated names. Distinct keys, such as 1 and "1", can
    collide.
    """
    names = list(names)
    reserved, counts = set(names), dict[str, int]()
    for name in names:
        unique_name = name
        if name in counts:
            while unique_name in reserved:
                counts[name] += 1
                unique_name = f"{name}_{counts[name]}"
            reserved.add(unique_name)
        counts.setdefault(name, 1)
        yield unique_name


def _build_table_cells(value: Displayable, limit: int | None) -> list[list[str]]:
    """Return a header and rows. The last key of each path is the column, as for intervals."""
    rows: dict[tuple[Displayable, ...], dict[Displayable, Displayable]] = {}
    is_truncated = False
    for path, number in iter_leaves(value):
        row, column = (path[:-1], path[-1]) if len(path) > 1 else (path, "")
        if is_truncated := len(rows) == limit and row not in rows:
            break
        rows.setdefault(row, {})[column] = number
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    if len(rows) == 1 and len(columns) > 8:
        ((path, only_row),) = rows.items()
        return _build_table_cells(
            {
                " / ".join(map(format_key_text, (*path, column_key))): entry
                for column_key, entry in only_row.items()
            },
            limit,
        )
    visible_columns = columns[:limit]
    ellipsis = ["..."] * (len(visible_columns) < len(columns))
    body = [
        [
            " / ".join(map(format_key_text, row)),
            *(
                _format_number(entry[column_key]) if column_key in entry else ""
                for column_key in visible_columns
            ),
            *ellipsis,
        ]
        for row, entry in rows.items()
    ]
    header = ["", *map(format_key_text, visible_columns), *ellipsis]
    return [header, *body] + [["..."] * len(header)] * is_truncated


def format_text_table(rows: Sequence[Sequence[str]]) -> str:
    rows = [
        [repr(cell) if not cell.isprintable() else cell for cell in row] for row in rows if any(row)
    ]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = (
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    )
    return "\n".join(lines)


def as_table(value: Displayable, limit: int | None = MAX_DISPLAY_ROWS) -> str:
    return format_text_table(_build_table_cells(value, limit))


def as_text(name: str, value: Displayable) -> str:
    if _get_children(value) is None:
        return f"{name}: {_format_number(value)}"
    return f"{name}:\n{as_table(value)}".rstrip()


def as_html(name: str, value: Displayable) -> str | None:
    if _get_children(value) is None:
        return None
    return format_html_table(name, _build_table_cells(value, MAX_DISPLAY_ROWS))


def format_table_cells(
    table: Mapping[str, Displayable], limit: int | None = MAX_DISPLAY_ROWS
) -> list[list[str]]:
    """Format a mapping of columns as a header and at most `limit` rows of strings."""
    names = list(table)[:limit]
    columns = (table[name][:limit].tolist() for name in names)
    body = [
        [_format_number(value) if type(value) is float else str(value) for value in row]
        for row in zip(*columns)
    ]
    return [names, *body] + [["..."] * len(names)] * (len(body) < len(table["n"]))


def format_html_table(name: str, rows: Sequence[Sequence[str]]) -> str:
    header, *body = ([html.escape(cell) for cell in row] for row in rows)
    lines = ["<tr>" + "".join(f"<th>{cell}</th>" for cell in header) + "</tr>"] * any(header)
    lines += [
        f"<tr><th>{cells[0]}</th>" + "".join(f"<td>{text}</td>" for text in cells[1:]) + "</tr>"
        for cells in body
    ]
    return f"<table><caption>{html.escape(name)}</caption>{''.join(lines)}</table>"
