"""Detects a pair of stray quotes that turns the CSV rows between them into one multi-line cell."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..inputs.adapters.arrow_adapter import ArrowColumn
from ..kernels.decorators import Array

_LINE_BREAK = r"\r\n|\r|\n"
_NUMBER = re.compile(r"\s*[+-]?[.,]?\d[\d.,eE+-]*\s*")
_MISSING = re.compile(r"(?i)[\s\"']*(#?n/?a|nan|null|none|<na>|[+-]?inf)?[\s\"']*")


def _may_have_line_breaks(column: ArrowColumn) -> bool:
    data = column.buffers()[2]
    return bool(data and np.frombuffer(data, np.uint8).min() <= ord("\r"))


def count_line_breaks(batch: pa.RecordBatch, separator: str) -> tuple[Array, Array]:
    """The line breaks in each row's cells, and the rows with enough separators for a second row."""
    if not (columns := list(filter(_may_have_line_breaks, batch.columns))):
        return np.zeros(0, int), np.zeros(0, int)
    break_counts = np.sum(
        [pc.count_substring_regex(column, _LINE_BREAK) for column in columns], axis=0
    )
    separator_counts = np.sum([pc.count_substring(column, separator) for column in columns], axis=0)
    is_candidate = (break_counts > 0) & (separator_counts >= batch.num_columns - 1)
    return break_counts, np.flatnonzero(is_candidate)


def _is_similar_field(field: str, reference: str) -> bool:
    if _MISSING.fullmatch(field):
        return True
    if _NUMBER.fullmatch(reference):
        return bool(_NUMBER.fullmatch(field.strip("\"'")))
    return reference.startswith(" ") or not field.startswith(" ")  # Prose has ", ".


def has_merged_rows(cells: Sequence[str], separator: str, used_indices: Collection[int]) -> bool:
    """Whether over 2/3 of a record's lines are rows by themselves when its quotes are ignored.

    Such a line has at least the record's field count, and similar fields at `used_indices`.
    """
    multiline_indices = [i for i, cell in enumerate(cells) if "\n" in cell or "\r" in cell]
    if not multiline_indices:
        return False
    text = separator.join(
        cell if i in multiline_indices else cell.replace(separator, "")
        for i, cell in enumerate(cells)
    )
    lines = [line.split(separator) for line in re.split(_LINE_BREAK, text) if line.strip()]
    if len(lines) < 2:
        return False
    # A cell whose closing quote is missing may itself contain separators.
    start_index = multiline_indices[0]
    del lines[0][start_index : start_index + max(len(lines[0]) - len(cells), 0)]
    compared_indices = set(used_indices) - set(multiline_indices)
    row_count = sum(
        len(fields) >= len(cells)
        and all(_is_similar_field(fields[i], cells[i]) for i in compared_indices)
        for fields in lines
    )
    return 3 * row_count > 2 * len(lines)
