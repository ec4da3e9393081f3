"""Kernels that reduce each row of class scores."""

from __future__ import annotations

import numpy as np

from ...kernels import thresholds
from ...kernels.argmax import find_argmax_vectorized, scan_argmax
from ...kernels.decorators import Array, Kernel, inline
from ...kernels.floats import (
    MAX_PROPORTION_COUNT,
    PROPORTION_ERROR,
    exp,
    sum_proportions,
    to_bits,
)

# Covers the error in a sum of 1 from rounding to two decimals or to half precision.
SUM_TOLERANCE = 0.05
VALID_PROBABILITIES, NOT_FINITE, INVALID_PROBABILITIES = range(3)

SOFTMAX_BLOCK_SIZE = thresholds.SOFTMAX_BLOCK_COLUMNS.default
_ONE_BITS = 0x3FF << 52


@inline
def _is_finite(values: Array) -> bool:
    are_finite = True
    for i in range(len(values)):
        are_finite &= values[i] - values[i] == 0
    return are_finite


@Kernel
def find_row_argmax(scores: Array, out: Array) -> None:
    """Write each row's first argmax to `out`, or -1 if its maximum is not finite."""
    flat_scores, width = scores.reshape(scores.size), scores.shape[1]
    rows_per_block, head_width = (
        SOFTMAX_BLOCK_SIZE // width + 1,
        thresholds.ARGMAX_HEAD_COLUMNS.clamp(width),
    )
    is_wide = thresholds.SCALAR_ARGMAX_COLUMNS.is_exceeded_by(head_width)
    for first_row in range(0, len(scores), rows_per_block):
        stop = (
            first_row + rows_per_block if first_row + rows_per_block < len(scores) else len(scores)
        )
        for row_index in range(first_row, stop):
            row = scores[np.uint64(row_index)]
            best_column = (
                find_argmax_vectorized(row[:head_width])
                if is_wide
                else scan_argmax(row, 1, head_width, 0)
            )
            for column_offset in range(head_width, width, 64):
                block, max_score, has_greater = (
                    row[column_offset : column_offset + 64],
                    row[best_column],
                    False,
                )
                for i in range(len(block)):
                    has_greater |= block[i] > max_score
                if has_greater:
                    best_column = scan_argmax(
                        row, column_offset, column_offset + len(block), best_column
                    )
            out[np.uint64(row_index)] = best_column
        block_scores = flat_scores[first_row * width : stop * width]
        for i in range(0 if _is_finite(block_scores) else len(block_scores)):
            row_index = first_row + i // width
            if not block_scores[i] < np.inf or (
                out[row_index] >= 0 and scores[row_index, out[row_index]] == -np.inf
            ):
                out[row_index] = -1


@Kernel
def are_all_finite(values: Array) -> bool:
    return _is_finite(values)


@inline
def _has_unit_sum(row: Array, is_wide: bool) -> bool:
    """The result is that of the sequential sum. An approximate sum usually determines it."""
    margin = SUM_TOLERANCE - 2 * len(row) * PROPORTION_ERROR
    if is_wide and len(row) <= MAX_PROPORTION_COUNT and abs(sum_proportions(row) - 1.0) < margin:
        return True
    total = 0.0
    for i in range(len(row)):
        total += row[i]
    return abs(total - 1.0) <= SUM_TOLERANCE


@Kernel
def check_probabilities(scores: Array, out: Array) -> None:
    is_wide = thresholds.SCALAR_TOTAL_COLUMNS.is_exceeded_by(scores.shape[1])
    for row_index in range(len(scores)):
        row, is_in_range = scores[row_index], True
        for i in range(len(row)):
            is_in_range &= (row[i] >= 0) & (row[i] <= 1)
        out[row_index] = VALID_PROBABILITIES
        if not (is_in_range and _has_unit_sum(row, is_wide)):
            out[row_index] = INVALID_PROBABILITIES
            for i in range(len(row)):
                if not row[i] < np.inf:
                    out[row_index] = NOT_FINITE


@inline
def compute_column_rank(row: Array, column: int) -> int:
    """Return the 0-based rank of `column` by descending score. Ties favor the lower index."""
    column_score, rank, at_least_count = row[column], 0, 0
    for i in range(len(row)):
        rank, at_least_count = (
            rank + (row[i] > column_score),
            at_least_count + (row[i] >= column_score),
        )
    for i in range(column if at_least_count > rank + 1 else 0):
        rank += row[i] == column_score
    return rank


@Kernel
def rank_columns(scores: Array, columns: Array, out: Array) -> None:
    for row_index in range(len(scores)):
        out[row_index] = compute_column_rank(scores[row_index], columns[row_index])


@inline
def _to_fixed_point(term: float) -> int:
    """Round `term` to a multiple of 2**-52. Integer sums are associative, so they vectorise."""
    return to_bits(1.0 + term) - _ONE_BITS


@inline
def compute_softmax_denominator(row: Array, max_score: float) -> float:
    """Equals `sum_exponentials` for one row of at most `SOFTMAX_BLOCK_SIZE` scores."""
    total = 0
    for i in range(len(row)):
        total += _to_fixed_point(exp(row[i] - max_score))
    return total * 2.0**-52


@Kernel
def sum_exponentials(
    scores: Array, max_scores: Array, totals: Array, out: Array, scratch: Array
) -> None:
    """Write each row's sum of exp(score - maximum) to `totals`.

    If `out` is not empty, also write the individual terms to it.
    """
    row_count, width = scores.shape
    rows_per_block = (
        1 if thresholds.SOFTMAX_BLOCK_COLUMNS.is_exceeded_by(width) else SOFTMAX_BLOCK_SIZE // width
    )
    for first_row in range(0, row_count, rows_per_block):
        block_rows = (
            rows_per_block if row_count - first_row > rows_per_block else row_count - first_row
        )
        for column_offset in range(0, width, SOFTMAX_BLOCK_SIZE):
            block_width = (
                SOFTMAX_BLOCK_SIZE
                if width - column_offset > SOFTMAX_BLOCK_SIZE
                else width - column_offset
            )
            for row_index in range(block_rows):
                row, chunk, max_score = (
                    scores[first_row + row_index][column_offset:],
                    scratch[row_index * block_width :],
                    max_scores[first_row + row_index],
                )
                for i in range(block_width):
                    chunk[i] = np.float64(row[i]) - max_score
            for i in range(block_rows * block_width):
                scratch[i] = exp(scratch[i])
            for row_index in range(block_rows):
                chunk, total = scratch[row_index * block_width :], 0
                for i in range(block_width):
                    total += _to_fixed_point(chunk[i])
                totals[first_row + row_index] = (
                    totals[first_row + row_index] if column_offset else 0.0
                ) + total * 2.0**-52
                for i in range(block_width if len(out) else 0):
                    out[first_row + row_index, column_offset + i] = chunk[i]


@inline
def compute_squared_distance(row: Array, column: int) -> float:
    """Return the squared distance between `row` and the one-hot vector of `column`."""
    total = 0.0
    for i in range(len(row)):
        difference = np.float64(row[i]) - (i == column)
        total += difference * difference
    return total


@Kernel
def compute_squared_distances(scores: Array, columns: Array, out: Array) -> None:
    for row_index in range(len(scores)):
        out[row_index] = compute_squared_distance(scores[row_index], columns[row_index])
