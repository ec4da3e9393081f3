"""Sorted runs of distinct scores with their negative and positive weights, and coarsening.

A score s is coarsened by clearing its `shift` low bits. Between 0.5 and 1 the bits are
cleared in 1 - s, which is exact there and keeps saturated scores distinct. Exactly 0 and
exactly 1 each have a separate bin.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ...kernels import thresholds
from ...kernels.decorators import Array, Kernel, inline
from ...kernels.floats import MAGNITUDE_BITS, from_bits, to_bits
from ...kernels.parallel import map_ranges_parallel
from ..slots import SLOT, count_slots
from ..sums.weighted_counts import WeightedCounts

MAX_SHIFT = 52
_ONE_BITS = 0x3FF << 52
_ZERO_GROUP_ID = np.zeros(1, SLOT)


_VECTOR_WIDTH = 4
CountType = type[np.signedinteger]
SortKind = Literal["stable", "quicksort"]


class Run(NamedTuple):
    """Immutable distinct entries, sorted by group and then by score."""

    scores: Array
    group_ids: Array
    negatives: WeightedCounts
    positives: WeightedCounts

    def take_entries(self, entries: Array) -> Run:
        side_counts = self.negatives.take_slots(entries), self.positives.take_slots(entries)
        is_single_group = not self.group_ids.strides[0] and not self.group_ids[:1].any()
        group_ids = (
            make_zero_group_ids(len(entries)) if is_single_group else self.group_ids[entries]
        )
        return Run(self.scores[entries], group_ids, *side_counts)

    def apply_weight(self, weight: float | None) -> Run:
        sides = self.negatives.apply_weight(weight), self.positives.apply_weight(weight)
        return Run(self.scores, self.group_ids, *sides)

    def take_groups(self, group_ids: Array) -> Run:
        """Return the entries of these groups, renumbered by their index in `group_ids`."""
        if not self.group_ids.strides[0]:
            starts, lengths = (
                np.zeros(len(group_ids), np.int64),
                (group_ids == 0) * len(self.scores),
            )
        else:
            starts = self.group_ids.searchsorted(group_ids)
            lengths = self.group_ids.searchsorted(group_ids, "right") - starts
        new_group_ids = np.repeat(np.arange(len(group_ids), dtype=SLOT), lengths)
        entries = (
            np.arange(len(new_group_ids)) + (starts + lengths - lengths.cumsum())[new_group_ids]
        )
        return self.take_entries(entries)._replace(group_ids=new_group_ids)


def make_zero_group_ids(entry_count: int) -> Array:
    """Return `entry_count` group ids of 0, as a zero-stride array."""
    return np.ndarray(entry_count, SLOT, _ZERO_GROUP_ID, strides=(0,))


def get_count_dtype(row_count: int) -> CountType:
    """Return the dtype for counts. With int32, an unweighted single-group entry takes 16 bytes."""
    return np.int32 if row_count < 2**31 else np.int64


def create_empty_run(size: int = 0, count_dtype: CountType = np.int32) -> Run:
    side_counts = (
        WeightedCounts(np.zeros(size, count_dtype)),
        WeightedCounts(np.zeros(size, count_dtype)),
    )
    return Run(np.empty(size), make_zero_group_ids(size), *side_counts)


@inline
def _coarsen_score(score: float, shift: int) -> float:
    is_mirrored = (score > 0.5) & (score < 1.0)
    bits = to_bits(1.0 - score if is_mirrored else score + 0.0)
    truncated_bits = bits & (-1 << shift)
    truncated_bits |= (truncated_bits != bits) & (
        (truncated_bits & MAGNITUDE_BITS == 0) | (truncated_bits == _ONE_BITS)
    )
    return 1.0 - from_bits(truncated_bits) if is_mirrored else from_bits(truncated_bits)


def compute_bin_edges(bins: Array, shifts: Array) -> Array:
    """Return the minimum and maximum score that each bin can hold."""
    is_mirrored = (bins >= 0.5) & (bins < 1.0)
    near_edges = np.where(is_mirrored, 1.0 - bins, bins)
    far_edges = (near_edges.view(np.int64) | ((1 << shifts) - 1)).view(np.float64)
    far_edges = np.where(
        (bins == 0) | (bins == 1),
        near_edges,
        np.where(is_mirrored & (bins > 0.5), 1.0 - far_edges, far_edges),
    )
    return np.array([np.minimum(bins, far_edges), np.maximum(bins, far_edges)])


@inline
def _get_score_region(score: float) -> int:
    return (
        int(score >= 0.0)
        + int(score > 0.0)
        + int(score > 0.5)
        + int(score >= 1.0)
        + int(score > 1.0)
    )


@inline
def _find_merging_shift(a: float, b: float) -> int:
    """Return the smallest shift at which `a` and `b` share a bin, or MAX_SHIFT + 1 if none."""
    is_mirrored = _get_score_region(a) == 3
    differing_bits = to_bits(1.0 - a if is_mirrored else a + 0.0) ^ to_bits(
        1.0 - b if is_mirrored else b + 0.0
    )
    if _get_score_region(a) != _get_score_region(b) or differing_bits >> MAX_SHIFT:
        return MAX_SHIFT + 1
    return (to_bits(float(differing_bits)) >> 52) - 1022 if differing_bits else 0


@Kernel
def _count_gaps(scores: Array, gap_counts: Array) -> None:
    for i in range(1, len(scores)):
        gap_counts[
            i & 3, _find_merging_shift(np.float64(scores[i - 1]), np.float64(scores[i]))
        ] += 1


def find_min_shift(scores: Array, max_bins: int) -> int:
    """Return the smallest shift that maps the ascending `scores` to at most `max_bins` bins."""
    if len(scores) <= max_bins:
        return 0
    gap_counts = np.zeros((4, MAX_SHIFT + 2), np.int64)
    _count_gaps(scores, gap_counts)
    bins = len(scores) - np.cumsum(gap_counts.sum(axis=0))
    return min(int(np.argmax(bins <= max_bins)), MAX_SHIFT)


@Kernel
def _merge_sides(
    negatives: Array,
    positives: Array,
    scores: Array,
    negative_counts: Array,
    positive_counts: Array,
) -> int:
    """Merge two sorted arrays that end in infinity, and count each distinct score."""
    i = j = np.uint64(0)
    size, previous_score = 0, np.nan
    negative_count = positive_count = 0
    for _ in range(len(negatives) + len(positives) - 2):
        a, b = negatives[i], positives[j]
        from_positives = b < a
        score = np.float64(b if from_positives else a) + 0.0
        i, j = i + np.uint64(not from_positives), j + np.uint64(from_positives)
        is_new = score != previous_score
        size += is_new
        negative_count = (0 if is_new else negative_count) + (not from_positives)
        positive_count = (0 if is_new else positive_count) + from_positives
        target_index = np.uint64(size - 1)
        scores[target_index], negative_counts[target_index], positive_counts[target_index] = (
            score,
            negative_count,
            positive_count,
        )
        previous_score = score
    return size


@Kernel
def _split_sides(scores: Array, is_positive: Array, negatives: Array, positives: Array) -> None:
    i = j = np.uint64(0)
    for row in range(len(scores)):
        negatives[i] = positives[j] = scores[row]
        i, j = i + np.uint64(not is_positive[row]), j + np.uint64(is_positive[row])
    negatives[i] = positives[j] = np.inf


@Kernel
def _fill_bins(scores: Array, shift: int, bins: Array, counts: Array) -> int:
    size = start = 0
    while start < len(scores):
        bins[size] = _coarsen_score(np.float64(scores[start]), shift)
        stop, step = start + 1, 1
        while step:  # Exponential search for the end of the bin.
            probe = stop + step - 1
            if (
                probe < len(scores)
                and _coarsen_score(np.float64(scores[probe]), shift) == bins[size]
            ):
                stop, step = probe + 1, step * 2
            else:
                step //= 2
        counts[size] = stop - start
        size, start = size + 1, stop
    return size


def sort_sides(scores: Array, is_positive: Array) -> tuple[Array, Array]:
    """Return the scores of the negatives and of the positives, sorted, with a final infinity."""
    positive_count = int(np.count_nonzero(is_positive))
    sides = [
        np.empty(side_size + 1, scores.dtype)
        for side_size in (len(scores) - positive_count, positive_count)
    ]
    _split_sides(scores, is_positive, *sides)
    for side in sides:
        side.sort()
    return sides[0], sides[1]


def build_exact_run(negatives: Array, positives: Array, count_dtype: CountType) -> Run:
    """Build the run of one group's unweighted rows from the output of `sort_sides`."""
    row_count = len(negatives) + len(positives) - 2
    scores, negative_counts, positive_counts = arrays = (
        np.empty(row_count),
        np.empty(row_count, count_dtype),
        np.empty(row_count, count_dtype),
    )
    size = _merge_sides(negatives, positives, *arrays)
    for array in arrays:
        array.resize(size, refcheck=False)
    return Run(
        scores,
        make_zero_group_ids(size),
        WeightedCounts(negative_counts),
        WeightedCounts(positive_counts),
    )


def build_binned_run(side: Array, is_positive: bool, shift: int, count_dtype: CountType) -> Run:
    """Build a coarsened run from one of the arrays that `sort_sides` returns."""
    bins, sizes = np.empty(len(side) - 1), np.empty(len(side) - 1, count_dtype)
    run = create_empty_run(size := _fill_bins(side[:-1], shift, bins, sizes), count_dtype)
    run.scores[:], (run.positives if is_positive else run.negatives).count[:] = (
        bins[:size],
        sizes[:size],
    )
    return run


@Kernel
def _coarsen_scores(scores: Array, group_ids: Array, shifts: Array) -> None:
    for i in range(len(scores)):
        scores[i] = _coarsen_score(scores[i], shifts[group_ids[i]])


@Kernel
def _partition_by_group(
    scores: Array, group_ids: Array, ends: Array, order: Array, grouped_scores: Array
) -> None:
    for i in range(len(scores)):
        target_index = np.uint64(ends[np.uint32(group_ids[i])])
        order[target_index], grouped_scores[target_index] = i, scores[i]
        ends[np.uint32(group_ids[i])] += 1


@Kernel
def _sort_small_groups(
    ends: Array,
    first_row: int,
    order: Array,
    scores: Array,
    score_buffer: Array,
    index_buffers: Array,
) -> None:
    """Sort each small group without branches, by counting the scores below each score."""
    start, row_buffer, tie_counts = first_row, index_buffers[0], index_buffers[1]
    for stop in ends:
        entry_count = (
            0 if thresholds.COUNTING_SORT_SCORES.is_exceeded_by(stop - start) else stop - start
        )
        rows, values = order[start:stop], scores[start:stop]
        for i in range(entry_count):
            score_buffer[i], row_buffer[i], tie_counts[i] = values[i], rows[i], 0
        # Padding to the vector width avoids a scalar remainder loop.
        padded_size = (entry_count + _VECTOR_WIDTH - 1) & -_VECTOR_WIDTH
        for i in range(entry_count, padded_size):
            score_buffer[i] = np.inf
        for i in range(entry_count):
            score, rank = score_buffer[i], np.uint64(0)
            for j in range(padded_size):
                rank += np.uint64(score_buffer[np.uint64(j)] < score)
            target_index = rank + np.uint64(tie_counts[rank])
            values[target_index], rows[target_index] = score, row_buffer[i]
            tie_counts[rank] += 1
        start = stop


def _sort_by_group_and_score(
    scores: Array, group_ids: Array, group_count: int, sort_kind: SortKind
) -> tuple[Array, ...]:
    """Sort by group and score. Return the permutation, the sorted scores and the group ends."""
    if group_count == 1:
        order = np.argsort(scores, kind=sort_kind)
        return order, scores[order], np.array([len(order)])
    sizes = np.zeros(group_count, np.int64)
    count_slots(sizes, group_ids)
    ends, order, grouped_scores = (
        sizes.cumsum() - sizes,
        np.empty(len(scores), np.int64),
        np.empty_like(scores),
    )
    _partition_by_group(scores, group_ids, ends, order, grouped_scores)

    max_small_size = thresholds.COUNTING_SORT_SCORES.value

    def sort_small_groups(start_group: int, stop_group: int) -> None:
        scratch = np.empty(max_small_size + _VECTOR_WIDTH), np.empty((2, max_small_size), np.int64)
        _sort_small_groups(
            ends[start_group:stop_group],
            int(ends[start_group] - sizes[start_group]),
            order,
            grouped_scores,
            *scratch,
        )

    map_ranges_parallel(sort_small_groups, group_count, 10 * len(scores) / group_count)
    for stop, size in zip(
        ends[sizes > max_small_size].tolist(), sizes[sizes > max_small_size].tolist()
    ):
        group_slice = slice(stop - size, stop)
        group_order = grouped_scores[group_slice].argsort(kind=sort_kind)
        order[group_slice], grouped_scores[group_slice] = (
            order[group_slice][group_order],
            grouped_scores[group_slice][group_order],
        )
    return order, grouped_scores, ends


@Kernel
def _assign_entry_slots(
    order: Array, scores: Array, ends: Array, slots: Array, group_ids: Array
) -> int:
    """Move the distinct entries to the front of `scores`, and write each row's slot to `slots`."""
    size = start = 0
    for group_id in range(len(ends)):
        previous_score = np.nan
        for i in range(start, ends[group_id]):
            score = scores[np.uint64(i)] + 0.0
            size += score != previous_score
            target_index = np.uint64(size - 1)
            scores[target_index], group_ids[target_index], slots[np.uint64(order[np.uint64(i)])] = (
                score,
                group_id,
                target_index,
            )
            previous_score = score
        start = ends[group_id]
    return size


def _deduplicate_entries(
    scores: Array, group_ids: Array, shifts: Array, sort_kind: SortKind, count_dtype: CountType
) -> tuple[Run, Array]:
    """Return a zero-count run of the distinct entries, and each input's slot in it.

    Overwrites `scores`.
    """
    if shifts.any():
        _coarsen_scores(scores, group_ids, shifts)
    order, scores, ends = _sort_by_group_and_score(scores, group_ids, len(shifts), sort_kind)
    slots, group_ids = np.empty(len(order), SLOT), np.empty(len(order), SLOT)
    run = create_empty_run(
        size := _assign_entry_slots(order, scores, ends, slots, group_ids), count_dtype
    )
    for array in (scores, group_ids):
        array.resize(size, refcheck=False)
    return run._replace(
        scores=scores, group_ids=run.group_ids if len(shifts) == 1 else group_ids
    ), slots


@Kernel
def _count_sides(slots: Array, is_positive: Array, negatives: Array, positives: Array) -> None:
    for i in range(len(slots)):
        negatives[np.uint32(slots[i])] += not is_positive[i]
        positives[np.uint32(slots[i])] += is_positive[i]


def build_run_from_rows(
    scores: Array,
    is_positive: Array,
    w: Array | None,
    group_ids: Array,
    shifts: Array,
    count_dtype: CountType,
) -> Run:
    run, slots = _deduplicate_entries(
        scores.astype(np.float64), group_ids, shifts, "quicksort", count_dtype
    )
    if w is None:
        _count_sides(slots, is_positive, run.negatives.count, run.positives.count)
        return run
    for weighted_counts, mask in ((run.negatives, ~is_positive), (run.positives, is_positive)):
        rows = np.flatnonzero(mask)
        weighted_counts.add_rows(len(rows), w[rows], slots[rows])
    return run


@Kernel
def _merge_sorted_pair(a: Array, b: Array, slots: Array, out: Array) -> int:
    """Merge two strictly ascending arrays, and write each element's index in `out` to `slots`."""
    i = j = size = np.uint64(0)
    one, a_length, b_length = np.uint64(1), np.uint64(len(a)), np.uint64(len(b))
    while i < a_length and j < b_length:
        x, y = a[i], b[j]
        out[size], slots[i], slots[a_length + j] = x if x < y else y, size, size
        i, j, size = i + np.uint64(x <= y), j + np.uint64(y <= x), size + one
    while i < a_length:
        out[size], slots[i], i, size = a[i], size, i + one, size + one
    while j < b_length:
        out[size], slots[a_length + j], j, size = b[j], size, j + one, size + one
    return size  # type: ignore[return-value]


def merge_runs(
    runs: Sequence[Run],
    shifts: Array,
    count_dtype: CountType,
    subtracted_run: Run | None = None,
    is_normalized: bool = False,
) -> Run:
    """Merge `runs`, minus `subtracted_run`, coarsening each group by its shift.

    `is_normalized` states that each run is already sorted, distinct and coarsened.
    """
    signed_runs = [(run, 1) for run in runs] + (
        [] if subtracted_run is None else [(subtracted_run, -1)]
    )
    if is_normalized and len(signed_runs) == 3 and len(shifts) == 1:
        merged_tail = merge_runs(runs[1:], shifts, count_dtype, is_normalized=True)
        return merge_runs([runs[0], merged_tail], shifts, count_dtype, is_normalized=True)
    if is_normalized and len(signed_runs) == 2 and len(shifts) == 1:
        a, b = (run.scores for run, _ in signed_runs)
        slots, scores = np.empty(len(a) + len(b), SLOT), np.empty(len(a) + len(b))
        size = _merge_sorted_pair(a, b, slots, scores)
        scores.resize(size, refcheck=False)
        result = create_empty_run(size, count_dtype)._replace(scores=scores)
    else:
        scores = np.concatenate([run.scores for run, _ in signed_runs])
        group_ids = np.concatenate([run.group_ids for run, _ in signed_runs])
        result, slots = _deduplicate_entries(scores, group_ids, shifts, "stable", count_dtype)
    offset = 0
    for run, sign in signed_runs:
        run_slots = slots[offset : offset + len(run.scores)]
        result.negatives.add_counts(run.negatives, run_slots, sign)
        result.positives.add_counts(run.positives, run_slots, sign)
        offset += len(run_slots)
    return result
