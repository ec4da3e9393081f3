"""Computes one group's area from a histogram's sorted run and its log of newer rows.

It traverses both in descending order of score. The result is bit-identical to that of merging
the logged rows into the run first.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from ...kernels.decorators import Compiled, GilKernel, inline, subroutine
from ...kernels.floats import divide_or_default, from_bits
from ...kernels.intrinsics import move_memory, scratch
from ...kernels.structs import Counter, Floats, FloatTable, Ints, Slots, create_counter
from ...state.scores.histogram import SCORE_COLUMN, TARGET_COLUMN, WEIGHT_COLUMN, Histogram
from ...state.sums.exact_number import add_float, to_float
from ...state.sums.weighted_counts import WeightedCounts, add_weight
from ...state.view import ReadGuard, StaleViewError, flush_pending
from .areas import AREA, NEGATIVES, POSITIVES, CurveView

# Within these bounds all products are normal floats, so scaling would not change the result.
_MIN_WEIGHT, _MAX_WEIGHT = 2.0**-200, 2.0**200


class RecentScores(CurveView):
    scores: Floats
    group_starts: Ints  # The index of each group's first entry in the run.
    weights: FloatTable  # The rounded (negative, positive) weight of each entry.
    negatives: WeightedCounts
    positives: WeightedCounts
    compaction_count: int
    max_logged_rows: int
    # The indices of the logged rows, sorted by group and score.
    order: Slots
    sorted_row_count: Counter

    @staticmethod
    def from_histogram(state: Histogram, guard: ReadGuard, group_id: int) -> RecentScores | None:
        """Return None unless the scores are binary and uncoarsened, with weights in range."""
        if len(runs := state.get_runs()) != 1 or runs[0][1].any():
            return None
        view, run = RecentScores(state, guard, group_id), runs[0][0]
        entry_count, class_counts = len(run.scores), (run.negatives, run.positives)
        view.weights = np.stack(
            [counts.compute_weights(entry_count) for counts in class_counts], axis=1
        )
        nonzero_weights = view.weights[view.weights > 0]
        if not (
            nonzero_weights.min(initial=1) > _MIN_WEIGHT
            and nonzero_weights.max(initial=1) < _MAX_WEIGHT
        ):
            return None
        view.negatives, view.positives = (counts.as_int64(entry_count) for counts in class_counts)
        view.scores = run.scores
        view.group_starts = run.group_ids.searchsorted(
            np.arange(len(state.skipped_counts) + 1, dtype=np.int32)
        )
        view.compaction_count, view.max_logged_rows = (
            state.log_flush_count.item(),
            (state.spec.max_bins or 2**62) - entry_count,
        )
        view.order, view.sorted_row_count = np.empty(len(state.row_log), np.int32), create_counter()
        return view


@subroutine
def _find_insertion_index(view: RecentScores, group_id: int, score: float) -> int:
    """Return the number of sorted rows that precede (`group_id`, `score`)."""
    log, order, low, size = view.state.row_log, view.order, 0, view.sorted_row_count[0]
    while size:
        half = (size + 1) >> 1
        row = log[order[low + half - 1]]
        is_before = (row[-1] < group_id) | (
            (row[-1] == group_id) & (from_bits(row[SCORE_COLUMN]) < score)
        )
        low, size = low + half * is_before, size >> 1
    return low


@inline
def _sort_new_rows(view: RecentScores) -> None:
    state, order = view.state, view.order
    if (
        state.log_flush_count[0] != view.compaction_count
        or state.logged_count[0] > view.max_logged_rows
    ):
        raise StaleViewError
    for row_index in range(view.sorted_row_count[0], state.logged_count[0]):
        if not _MIN_WEIGHT < from_bits(state.row_log[row_index, WEIGHT_COLUMN]) < _MAX_WEIGHT:
            raise StaleViewError
        insertion_index = _find_insertion_index(
            view, state.row_log[row_index, -1], from_bits(state.row_log[row_index, SCORE_COLUMN])
        )
        move_memory(order[insertion_index:row_index], order[insertion_index + 1 : row_index + 1])
        order[insertion_index], view.sorted_row_count[0] = row_index, row_index + 1


@subroutine
def _sum_tied_weights(
    view: RecentScores, target: int, entry: int, log_start: int, stop: int
) -> float:
    """Sum the weights of class `target` in `entry` (-1: none) and `order[log_start:stop]`."""
    accumulator, low, high = scratch(), 0, 0
    if entry >= 0:
        low, high = add_weight(
            accumulator, 0, 0, view.positives if target else view.negatives, entry, 1
        )
    for i in range(log_start, stop):
        row = view.state.row_log[view.order[i]]
        if row[TARGET_COLUMN] == target:
            low, high = add_float(accumulator, low, high, from_bits(row[WEIGHT_COLUMN]))
    return to_float(accumulator, low, high, 0)


@functools.cache
def create_area_kernel(step_function: Compiled, normalizer_function: Compiled) -> Compiled:
    def compute_recent_area(view: RecentScores) -> float:
        flush_pending(view)
        _sort_new_rows(view)
        log, order, scores, weights = view.state.row_log, view.order, view.scores, view.weights
        start, i, sums = (
            view.group_starts[view.group_id],
            view.group_starts[view.group_id + 1],
            (0.0, 0.0, 0.0, 0.0, 0.0),
        )
        log_start, j = (
            _find_insertion_index(view, view.group_id, -math.inf),
            _find_insertion_index(view, view.group_id, math.inf),
        )
        while True:
            row = log[np.uint64(order[np.uint64(j - 1)] if j > log_start else 0)]
            score = from_bits(row[SCORE_COLUMN]) if j > log_start else -math.inf
            while i > start and scores[np.uint64(i - 1)] > score:
                i -= 1
                sums = step_function(
                    sums, weights[np.uint64(i), 0], weights[np.uint64(i), 1], False
                )
            if j == log_start:
                break
            stop, j = j, j - 1
            while j > log_start and from_bits(log[order[j - 1], SCORE_COLUMN]) == score:
                j -= 1
            entry = i - 1 if i > start and scores[np.uint64(i - 1)] == score else -1
            positive_weight = from_bits(row[WEIGHT_COLUMN]) * row[TARGET_COLUMN]
            negative_weight = from_bits(row[WEIGHT_COLUMN]) - positive_weight
            if entry >= 0 or stop > j + 1:
                negative_weight, i = _sum_tied_weights(view, 0, entry, j, stop), i - (entry >= 0)
                positive_weight = _sum_tied_weights(view, 1, entry, j, stop)
            sums = step_function(sums, negative_weight, positive_weight, False)
        area = divide_or_default(
            sums[AREA], normalizer_function(sums[POSITIVES], sums[NEGATIVES]), math.nan
        )
        return 1.0 if area > 1.0 else area

    return GilKernel(compute_recent_area).run
