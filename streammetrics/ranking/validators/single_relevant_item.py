"""Ranks users with exactly one relevant item by counting the scores above it.

This is the leave-one-out protocol. Counting vectorises, whereas top-k selection does not.
"""

from __future__ import annotations

import numpy as np

from ...kernels.decorators import Array, Kernel, inline
from ..ranked_hits import RankedHits

_HIGHER, _TIED, _TIED_AND_LATER, _FINITE, _COUNT_ROWS = range(5)


@inline
def count_relative_scores(row: Array, column: int) -> tuple[int, int, int, int]:
    """Count scores above `row[column]`, equal to it, equal and after it, and finite."""
    target_score, higher_count, tied_count, later_tied_count, finite_count = (
        row[column],
        np.int32(0),
        np.int32(0),
        0,
        np.int32(0),
    )
    for i in range(len(row)):
        higher_count, tied_count = (
            np.int32(higher_count + (row[i] > target_score)),
            np.int32(tied_count + (row[i] == target_score)),
        )
        finite_count = np.int32(finite_count + (row[i] - row[i] == 0))
    for i in range(column + 1, len(row) if tied_count > 1 else 0):
        later_tied_count += row[i] == target_score
    return int(higher_count), int(tied_count), later_tied_count, int(finite_count)


@Kernel
def _count_relative_scores(scores: Array, columns: Array, out: Array) -> None:
    for user in range(len(scores)):
        higher_count, tied_count, later_tied_count, finite_count = count_relative_scores(
            scores[user], columns[user]
        )
        out[_HIGHER, user], out[_TIED, user] = higher_count, tied_count
        out[_TIED_AND_LATER, user], out[_FINITE, user] = later_tied_count, finite_count


def rank_by_counting(
    scores: Array, columns: Array, relevance: Array, depth: int
) -> RankedHits | None:
    """Rank the item in `columns` for each user. Return None if any score is not finite."""
    counts = np.empty((_COUNT_ROWS, len(scores)), np.int64)
    _count_relative_scores(scores, columns, counts)
    if counts[_FINITE].min() < scores.shape[1]:
        return None
    is_hit, ones = counts[_HIGHER] < depth, np.ones(len(scores), np.int64)
    tie_start, tie_size, later_tied_count = counts[: _TIED_AND_LATER + 1].compress(is_hit, axis=1)
    return RankedHits(
        hit_counts=is_hit * ones,
        hit_relevance=relevance[is_hit],
        hit_tie_start=tie_start,
        hit_tie_size=tie_size,
        hit_rank=tie_start + later_tied_count,
        relevant_counts=ones,
        ideal_relevance=relevance,
        top_counts=min(depth, scores.shape[1]) * ones,
        top_item_codes=columns[:0],
    )
