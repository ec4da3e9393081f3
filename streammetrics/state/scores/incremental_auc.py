"""One group's unweighted binary scores, with a ROC area that is updated row by row.

Each level holds sorted distinct scores with cumulative counts of negatives and positives.
Recent rows go to a small second level, so that an insertion moves little memory.
"""

from __future__ import annotations

import math

import numpy as np

from ...kernels import thresholds
from ...kernels.decorators import GilKernel, inline, subroutine
from ...kernels.intrinsics import move_memory
from ...kernels.structs import Counter, Floats, Slots, Struct, create_counter
from ..sums.weighted_counts import WeightedCounts
from .sorted_runs import Run, make_zero_group_ids


class CumulativeCounts(Struct):
    scores: Floats
    # Element i counts the rows with a score below `scores[i]`.
    negatives: Slots
    positives: Slots
    size: Counter

    def __init__(self, capacity: int) -> None:
        self.scores, self.size = np.empty(capacity), create_counter()
        self.negatives, self.positives = (np.zeros(capacity + 1, np.int32) for _ in range(2))


class IncrementalAuc(Struct):
    main: CumulativeCounts
    recent: CumulativeCounts
    doubled_area: Counter

    def __init__(self, run: Run) -> None:
        score_count, negatives, positives = (
            len(run.scores),
            run.negatives.count,
            run.positives.count,
        )
        level_size = thresholds.SINGLE_LEVEL_SCORES.value
        recent_capacity = 4 * math.isqrt(max(score_count, 16 * level_size))
        self.main, self.recent = (
            CumulativeCounts(score_count + score_count // 2 + 32 * level_size + recent_capacity),
            CumulativeCounts(recent_capacity),
        )
        self.main.scores[:score_count], self.main.size[0] = run.scores, score_count
        np.cumsum(negatives, out=self.main.negatives[1 : score_count + 1])
        np.cumsum(positives, out=self.main.positives[1 : score_count + 1])
        self.doubled_area = create_counter(
            positives @ (2 * self.main.negatives[:score_count] + negatives).astype(int)
        )

    def is_full(self) -> bool:
        return self.main.size.item() + 2 * len(self.recent.scores) > len(self.main.scores)

    def to_run(self) -> Run:
        """Return a copy of the scores as a run. Call `compact_levels` first."""
        main, score_count = self.main, self.main.size.item()
        side_counts = (
            WeightedCounts(np.diff(cumulative[: score_count + 1]))
            for cumulative in (main.negatives, main.positives)
        )
        return Run(main.scores[:score_count].copy(), make_zero_group_ids(score_count), *side_counts)

    def compact_levels(self) -> None:
        _run_level_merge.run(self)


@inline
def _find_score_range(level: CumulativeCounts, score: float) -> tuple[int, int]:
    """Return the number of entries below `score`, and the number at or below it."""
    scores, low, size = level.scores, 0, level.size[0]
    while size:
        half = (size + 1) >> 1
        low += half * int(scores[np.uint64(low + half - 1)] < score)
        size >>= 1
    return low, low + int(low < level.size[0] and scores[low] == score)


@subroutine
def _update_level(
    level: CumulativeCounts, start: int, stop: int, score: float, is_positive: bool, sign: int
) -> None:
    scores, negatives, positives, score_count = (
        level.scores,
        level.negatives,
        level.positives,
        level.size[0],
    )
    if start == stop:
        move_memory(scores[start:score_count], scores[start + 1 : score_count + 1])
        move_memory(negatives[start : score_count + 1], negatives[start + 1 : score_count + 2])
        move_memory(positives[start : score_count + 1], positives[start + 1 : score_count + 2])
        scores[start], score_count = score, score_count + 1
    side_counts = (positives if is_positive else negatives)[start + 1 : score_count + 1]
    for i in range(len(side_counts)):
        side_counts[i] += sign
    if negatives[start] == negatives[start + 1] and positives[start] == positives[start + 1]:
        move_memory(scores[start + 1 : score_count], scores[start : score_count - 1])
        move_memory(negatives[start + 1 : score_count + 1], negatives[start:score_count])
        move_memory(positives[start + 1 : score_count + 1], positives[start:score_count])
        score_count -= 1
    level.size[0] = score_count


@subroutine
def merge_levels(auc: IncrementalAuc) -> None:
    """Merge the recent level into the main one, from the highest score down. Drop empty entries."""
    main, recent = auc.main, auc.recent
    scores, negatives, positives = main.scores, main.negatives, main.positives
    i, j = main.size[0], recent.size[0]
    merged_size = i + j
    has_gaps = False
    while j:
        score, recent_negatives, recent_positives = (
            recent.scores[j - 1],
            recent.negatives[j],
            recent.positives[j],
        )
        has_gaps |= (
            recent_negatives < recent.negatives[j - 1] or recent_positives < recent.positives[j - 1]
        )
        while i and scores[np.uint64(i - 1)] > score:
            source, target = np.uint64(i), np.uint64(i + j)
            scores[np.uint64(i + j - 1)] = scores[np.uint64(i - 1)]
            negatives[target], positives[target] = (
                negatives[source] + recent_negatives,
                positives[source] + recent_positives,
            )
            i -= 1
        has_gaps |= i > 0 and scores[i - 1] == score
        scores[i + j - 1] = score
        negatives[i + j], positives[i + j] = (
            negatives[i] + recent_negatives,
            positives[i] + recent_positives,
        )
        j -= 1
    size = 0 if has_gaps else merged_size
    for k in range(size, merged_size):
        is_repeated = k + 1 < merged_size and scores[k + 1] == scores[k]
        is_empty = negatives[k + 1] == negatives[size] and positives[k + 1] == positives[size]
        if not (is_repeated or is_empty):
            scores[size] = scores[k]
            negatives[size + 1], positives[size + 1] = negatives[k + 1], positives[k + 1]
            size += 1
    main.size[0], recent.size[0] = size, 0


@GilKernel
def _run_level_merge(auc: IncrementalAuc) -> None:
    merge_levels(auc)


@inline
def get_class_totals(auc: IncrementalAuc) -> tuple[int, int]:
    """Return the total numbers of negatives and of positives."""
    main, recent = auc.main, auc.recent
    i, j = main.size[0], recent.size[0]
    return main.negatives[i] + recent.negatives[j], main.positives[i] + recent.positives[j]


@inline
def has_score_capacity(auc: IncrementalAuc, row_count: int) -> bool:
    return auc.main.size[0] + len(auc.recent.scores) + row_count < len(auc.main.scores)


@subroutine
def has_scored_row(auc: IncrementalAuc, score: float, is_positive: bool) -> bool:
    count = 0
    for level in (auc.main, auc.recent):
        start, stop = _find_score_range(level, score)
        side_counts = level.positives if is_positive else level.negatives
        count += side_counts[stop] - side_counts[start]
    return count > 0


@inline
def update_score(auc: IncrementalAuc, score: float, is_positive: bool, sign: int) -> None:
    """Add one row, which must fit the capacity, or with `sign=-1` remove one that is present."""
    main, recent = auc.main, auc.recent
    if recent.size[0] == len(recent.scores):
        merge_levels(auc)
    (main_start, main_stop), (recent_start, recent_stop) = (
        _find_score_range(main, score),
        _find_score_range(recent, score),
    )
    opposite_counts = main.negatives if is_positive else main.positives
    recent_opposite_counts = recent.negatives if is_positive else recent.positives
    doubled_below = (
        opposite_counts[main_start]
        + opposite_counts[main_stop]
        + recent_opposite_counts[recent_start]
        + recent_opposite_counts[recent_stop]
    )
    doubled_pairs = doubled_below if is_positive else 2 * get_class_totals(auc)[1] - doubled_below
    auc.doubled_area[0] += sign * doubled_pairs
    if not (recent.size[0] or thresholds.SINGLE_LEVEL_SCORES.is_exceeded_by(main.size[0] + 1)):
        _update_level(main, main_start, main_stop, score, is_positive, sign)
    else:
        _update_level(recent, recent_start, recent_stop, score, is_positive, sign)
