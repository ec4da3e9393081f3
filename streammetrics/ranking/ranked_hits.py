"""The common representation of all three input forms: the ranks of relevant items."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..inputs.ragged_array import compute_offsets
from ..kernels.decorators import Array, Kernel, inline, subroutine
from ..state.index import HASH_SEED
from ..state.vocabulary import Vocabulary
from .states.user_items import (
    UserItems,
    allocate_item_table,
    clear_table,
    deduplicate_items,
    find_item,
    replace_heap_min,
)

# The sentinel relevance that keeps a judged, nonrelevant item in the ranking.
JUDGED_RELEVANCE = 1e-305
# The sentinel for a negative relevance, which `Judged` counts and `Bpref` does not.
JUDGED_NEGATIVE_RELEVANCE = JUDGED_RELEVANCE / 2


def mark_judged_relevance(relevance: Array) -> Array:
    """Return a float64 copy with values <= 0 replaced by positive sentinels.

    Ranking keeps only items with positive relevance.
    """
    sentinels = np.where(relevance == 0, JUDGED_RELEVANCE, JUDGED_NEGATIVE_RELEVANCE)
    return np.where(relevance <= 0, sentinels, relevance)


class RankedHits(NamedTuple):
    """Flat arrays ordered by user. A hit is a relevant item in or tied with the top k.

    Ranks are zero-based. A hit's tie group starts at `hit_tie_start` and has `hit_tie_size`
    items. `hit_rank` is its rank if the larger id wins ties.
    """

    hit_counts: Array
    hit_relevance: Array
    hit_tie_start: Array
    hit_tie_size: Array
    hit_rank: Array
    relevant_counts: Array
    ideal_relevance: Array
    top_counts: Array
    top_item_codes: Array

    def drop_nonrelevant(self) -> RankedHits:
        """Drop the items that are judged but not relevant."""
        if self.ideal_relevance.min(initial=1) > JUDGED_RELEVANCE:
            return self
        hit_mask, ideal_mask = (
            self.hit_relevance > JUDGED_RELEVANCE,
            self.ideal_relevance > JUDGED_RELEVANCE,
        )
        return RankedHits._make((
            _count_per_user(hit_mask, self.hit_counts), *(column[hit_mask] for column in self[1:5]),
            _count_per_user(ideal_mask, self.relevant_counts), self.ideal_relevance[ideal_mask],
            *self[7:],
        ))  # fmt: skip

    @staticmethod
    def concatenate(chunks: Sequence[RankedHits]) -> RankedHits:
        return chunks[0] if len(chunks) == 1 else RankedHits(*map(np.concatenate, zip(*chunks)))


class Hits(NamedTuple):
    """The hits in rank order, for one tie-breaking rule and relevance threshold."""

    starts: Array
    tie_start: Array
    tie_size: Array
    relevance: Array
    relevant_counts: Array


def select_hits(ranked: RankedHits, breaks_ties_by_id: bool, min_grade: float | None) -> Hits:
    hit_counts, relevance, tie_start, tie_size = ranked[:4]
    relevant_counts, selection = ranked.relevant_counts, None
    if breaks_ties_by_id:
        tie_start, tie_size = ranked.hit_rank, np.ones_like(tie_size)
    elif tie_size.max(initial=1) > 1 and relevance.min() < relevance.max():
        # Sort each tie group, so that the sum of its gains is bitwise reproducible.
        selection = np.lexsort(
            (relevance, tie_start, np.repeat(np.arange(len(hit_counts)), hit_counts))
        )
    if min_grade is not None:
        selection = np.flatnonzero(relevance >= min_grade)
        hit_counts = _count_per_user(relevance >= min_grade, hit_counts)
        relevant_counts = _count_per_user(ranked.ideal_relevance >= min_grade, relevant_counts)
    if selection is not None:
        tie_start, tie_size, relevance = (
            tie_start[selection],
            tie_size[selection],
            relevance[selection],
        )
    return Hits(compute_offsets(hit_counts), tie_start, tie_size, relevance, relevant_counts)


def _count_per_user(mask: Array, lengths: Array) -> Array:
    return np.diff(compute_offsets(mask)[compute_offsets(lengths)])


@inline
def _is_ranked_below(scores: Array, order: Array, i: int, j: int) -> bool:
    a, b = np.uint64(i), np.uint64(j)
    return (scores[a] < scores[b]) | ((scores[a] == scores[b]) & (order[a] < order[b]))


@inline
def _sift_down(top: Array, size: int, index: int, entry: int, scores: Array, order: Array) -> None:
    """Sift `entry` down from `index`, in a heap whose root is the lowest-ranked entry."""
    child = 2 * index + 1
    while child < size:
        if child + 1 < size:
            child += _is_ranked_below(scores, order, top[child + 1], top[child])
        if not _is_ranked_below(scores, order, top[child], entry):
            break
        top[index] = top[child]
        index, child = child, 2 * child + 1
    top[index] = entry


@inline
def _select_top(
    top: Array, top_count: int, start: int, stop: int, scores: Array, order: Array
) -> None:
    """Fill `top` with the indices of the best `top_count` entries, best first."""
    for index in range(top_count - 1, -1, -1):
        _sift_down(top, top_count, index, stop - 1 - index, scores, order)
    for entry in range(stop - top_count - 1, start - 1, -1):
        if _is_ranked_below(scores, order, top[0], entry):
            _sift_down(top, top_count, 0, entry, scores, order)
    for size in range(top_count - 1, 0, -1):
        entry, top[size] = top[size], top[0]
        _sift_down(top, size, 0, entry, scores, order)


@inline
def _sort_descending(values: Array, value_count: int, out: Array) -> None:
    are_equal = True
    for i in range(value_count):
        are_equal &= values[i] == values[0]
        out[i] = values[0]
    if not are_equal:
        for i in range(value_count):
            out[i] = 0.0
        for i in range(value_count):
            replace_heap_min(out, value_count, values[i])
        for size in range(value_count - 1, 0, -1):
            last, out[size] = out[size], out[0]
            replace_heap_min(out, size, last)


@subroutine
def rank_users(
    recommended: tuple[Array, ...], order: Array, relevant: tuple[Array, ...], depth: int,
    scratch: tuple[Array, ...], seed: int, out: tuple[Array, ...],
) -> tuple[int, int, int]:  # fmt: skip
    """Fill `out` with the fields of `RankedHits`; return the hit, ideal and top sizes.

    If `scores` is empty, the recommended items are already in rank order.
    """
    starts, items, scores = recommended
    target_starts, target_items, target_relevance = relevant
    table, user_items, user_relevance, top = scratch
    (
        hit_counts,
        hit_relevance,
        hit_tie_start,
        hit_tie_size,
        hit_rank,
        relevant_counts,
        ideal,
        top_counts,
        top_item_codes,
    ) = out
    hit_index = ideal_offset = top_offset = 0
    for user in range(len(starts) - 1):
        target_start, target_stop = target_starts[user], target_starts[user + 1]
        mask = clear_table(table, target_stop - target_start)
        relevant_count = deduplicate_items(
            target_items,
            target_relevance,
            target_start,
            target_stop,
            5e-324,
            user_items,
            user_relevance,
            0,
            table,
            mask,
            seed,
        )
        _sort_descending(
            user_relevance, relevant_count, ideal[ideal_offset : ideal_offset + relevant_count]
        )
        relevant_counts[user] = relevant_count
        ideal_offset += relevant_count

        start, stop, first_hit = starts[user], starts[user + 1], hit_index
        top_count = top_counts[user] = depth if stop - start > depth else stop - start
        if len(scores):
            _select_top(top, top_count, start, stop, scores, order)
        # At `rank == top_count`, the loop scans for entries tied with the last top entry.
        tie_start = tie_stop = rank = 0
        scan_index = start
        while rank < top_count or (tie_stop > top_count and scan_index < stop):
            entry = start + rank
            if rank == top_count:
                entry, scan_index = scan_index, scan_index + 1
                if scores[entry] != scores[top[top_count - 1]]:
                    continue
            elif not len(scores):
                tie_start, tie_stop = rank, rank + 1
            else:
                entry = top[rank]
                if rank == tie_stop:
                    tie_start, tie_stop = rank, rank + 1
                    while tie_stop < top_count and scores[top[tie_stop]] == scores[entry]:
                        tie_stop += 1
                    if tie_stop == top_count and stop - start > top_count:
                        tie_stop = tie_start
                        for i in range(start, stop):
                            tie_stop += scores[np.uint64(i)] == scores[entry]
            item = items[np.uint64(entry)]
            target_index = table[np.uint64(find_item(table, mask, user_items, 0, item, seed))]
            if target_index >= 0 and user_relevance[target_index] > 0.0:
                hit_relevance[hit_index], hit_tie_start[hit_index], hit_tie_size[hit_index] = (
                    user_relevance[target_index],
                    tie_start,
                    tie_stop - tie_start,
                )
                hit_rank[hit_index], user_relevance[target_index] = (
                    rank,
                    0.0,
                )  # Count each item only once.
                hit_index += 1
            if rank < top_count:
                if len(top_item_codes):
                    top_item_codes[top_offset] = item
                    top_offset += 1
                rank += 1
        hit_counts[user] = hit_index - first_hit
    return hit_index, ideal_offset, top_offset


_rank_users_kernel = Kernel(rank_users)


class Ranker(NamedTuple):
    """The ranking options that serve all metrics of a collection in one pass."""

    depth: int
    breaks_ties_by_id: bool
    keeps_top_items: bool
    keeps_judged: bool = False

    def rank_items(
        self, recommended: UserItems, relevant: UserItems, vocabulary: Vocabulary
    ) -> RankedHits:
        user_count, target_count, max_length = (
            len(recommended.starts) - 1,
            len(relevant.items),
            relevant.get_max_length(),
        )
        order = recommended.items
        if self.breaks_ties_by_id and vocabulary.names and len(recommended.values):
            order = np.ascontiguousarray(vocabulary.decode(order).to_canonical().codes, np.int64)
        top = np.empty(min(self.depth, len(recommended.values)), np.int64)
        scratch = (
            allocate_item_table(max_length),
            np.empty(max_length, np.int64),
            np.empty(max_length),
            top,
        )
        top_capacity = min(user_count * self.depth, len(order)) if self.keeps_top_items else 0
        sizes = (
            user_count,
            target_count,
            target_count,
            target_count,
            target_count,
            user_count,
            target_count,
            user_count,
            top_capacity,
        )
        out = tuple(
            np.empty(size, np.float64 if i in (1, 6) else np.int64) for i, size in enumerate(sizes)
        )
        hit_count, ideal_count, top_count = _rank_users_kernel(
            tuple(recommended), order, tuple(relevant), self.depth, scratch, HASH_SEED, out
        )
        used_sizes = (
            user_count,
            hit_count,
            hit_count,
            hit_count,
            hit_count,
            user_count,
            ideal_count,
            user_count,
            top_count,
        )
        return RankedHits(*(array[:size] for array, size in zip(out, used_sizes)))
