"""Finds the index of the first maximum of a row, inside a kernel."""

from __future__ import annotations

import numpy as np

from . import thresholds
from .decorators import Array, inline
from .floats import MAGNITUDE_BITS, to_bits


@inline
def scan_argmax(row: Array, start: int, stop: int, best_column: int) -> int:
    max_score = row[np.uint64(best_column)]
    for i in range(start, stop):
        value = row[np.uint64(i)]
        best_column = i if value > max_score else best_column
        max_score = value if value > max_score else max_score
    return best_column


@inline
def _to_sortable_int(score: float) -> int:
    """Map `score` to an integer with the same order. Only an integer maximum vectorises."""
    bits = to_bits(np.float64(score) + 0.0)
    return bits ^ (bits >> 63 & MAGNITUDE_BITS)


@inline
def find_argmax(row: Array) -> int:
    if thresholds.SCALAR_ARGMAX_COLUMNS.is_exceeded_by(len(row)):
        return find_argmax_vectorized(row)
    return scan_argmax(row, 1, len(row), 0)


@inline
def find_argmax_vectorized(row: Array) -> int:
    max_score, best_column = _to_sortable_int(row[0]), len(row) - 1
    for i in range(len(row)):
        max_score = _to_sortable_int(row[i]) if _to_sortable_int(row[i]) > max_score else max_score
    for i in range(len(row)):
        candidate = i if _to_sortable_int(row[i]) == max_score else len(row)
        best_column = candidate if candidate < best_column else best_column
    return best_column
