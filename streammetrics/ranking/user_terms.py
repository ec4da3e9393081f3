"""Per-user values as expectations over all orders of tied items.

The method is that of McSherry and Najork (2008). A term takes a `UserHits` and k. It returns
(value, 1), or (numerator, denominator) for a micro average.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..inputs.ragged_array import compute_offsets
from ..kernels import thresholds
from ..kernels.decorators import Array, Kernel, inline
from ..kernels.floats import divide_or_default, exp2_minus_one, log2
from .ranked_hits import Hits, RankedHits


class UserHits(NamedTuple):
    """One user's hits in rank order: the start and size of each tie group, and the gain.

    An item without ties has a tie group of size 1.
    """

    tie_start: Array
    tie_size: Array
    gain: Array
    ideal_gains: Array  # The gains of all relevant items, in descending order.
    relevant_count: int
    top_count: int
    discounts: Array


RatioParts = tuple[float, float]
UserTerm = Callable[[UserHits, int], RatioParts]


@inline
def _find_tie_stop(tie_start: Array, i: int) -> int:
    tie_stop = i + 1
    while tie_stop < len(tie_start) and tie_start[tie_stop] == tie_start[i]:
        tie_stop += 1
    return tie_stop


@inline
def _count_top_ranks(tie_start: Array, tie_size: Array, i: int, k: int) -> int:
    return tie_size[i] if tie_start[i] + tie_size[i] <= k else k - tie_start[i]


@inline
def _compute_expected_hits(user: UserHits, k: int) -> float:
    tie_start, tie_size, total, i = user.tie_start, user.tie_size, 0.0, 0
    while i < len(tie_start) and tie_start[i] < k:
        tie_stop = _find_tie_stop(tie_start, i)
        total += (tie_stop - i) * _count_top_ranks(tie_start, tie_size, i, k) / tie_size[i]
        i = tie_stop
    return total


@inline
def _clamp_to_positive(count: int) -> int:
    return count if count > 1 else 1


@inline
def compute_precision(user: UserHits, k: int) -> RatioParts:
    return _compute_expected_hits(user, k) / k, 1.0


@inline
def compute_pooled_precision(user: UserHits, k: int) -> RatioParts:
    return _compute_expected_hits(user, k), float(user.top_count if user.top_count < k else k)


@inline
def compute_list_precision(user: UserHits, k: int) -> RatioParts:
    """Divide by the number of recommended items, even if it is less than `k`."""
    hit_count, recommended_count = compute_pooled_precision(user, k)
    return divide_or_default(hit_count, recommended_count, 0.0), 1.0


@inline
def compute_recall(user: UserHits, k: int) -> RatioParts:
    return _compute_expected_hits(user, k) / _clamp_to_positive(user.relevant_count), 1.0


@inline
def compute_pooled_recall(user: UserHits, k: int) -> RatioParts:
    return _compute_expected_hits(user, k), float(user.relevant_count)


@inline
def _score_first_hit(tie_start: Array, tie_size: Array, k: int, is_reciprocal: bool) -> float:
    if not len(tie_start) or tie_start[0] >= k:
        return 0.0
    relevant_count, rank_count = (
        _find_tie_stop(tie_start, 0),
        _count_top_ranks(tie_start, tie_size, 0, k),
    )
    if not is_reciprocal and rank_count > tie_size[0] - relevant_count:
        return 1.0
    total, miss_probability = 0.0, 1.0
    for j in range(rank_count):
        first_hit_probability = miss_probability * relevant_count / (tie_size[0] - j)
        total += (
            first_hit_probability / (tie_start[0] + j + 1)
            if is_reciprocal
            else first_hit_probability
        )
        miss_probability *= (tie_size[0] - j - relevant_count) / (tie_size[0] - j)
    return total if total < 1.0 else 1.0


@inline
def compute_hit_probability(user: UserHits, k: int) -> RatioParts:
    return _score_first_hit(user.tie_start, user.tie_size, k, False), 1.0


@inline
def compute_reciprocal_rank(user: UserHits, k: int) -> RatioParts:
    return _score_first_hit(user.tie_start, user.tie_size, k, True), 1.0


@inline
def _sum_precisions(tie_start: Array, tie_size: Array, k: int) -> float:
    total, i = 0.0, 0
    while i < len(tie_start) and tie_start[i] < k:
        tie_stop = _find_tie_stop(tie_start, i)
        # The probability of a hit at another rank of the tie group, given a hit at one rank.
        other_hit_probability = (tie_stop - i - 1) / (tie_size[i] - 1) if tie_size[i] > 1 else 0.0
        for j in range(_count_top_ranks(tie_start, tie_size, i, k)):
            total += (
                (tie_stop - i)
                / tie_size[i]
                * (i + 1 + j * other_hit_probability)
                / (tie_start[i] + j + 1)
            )
        i = tie_stop
    return total


@inline
def compute_average_precision(user: UserHits, k: int) -> RatioParts:
    return _sum_precisions(user.tie_start, user.tie_size, k) / _clamp_to_positive(
        user.relevant_count
    ), 1.0


@inline
def compute_capped_average_precision(user: UserHits, k: int) -> RatioParts:
    """Divide by the smaller of `k` and the number of relevant items."""
    denominator = user.relevant_count if user.relevant_count < k else k
    return _sum_precisions(user.tie_start, user.tie_size, k) / _clamp_to_positive(denominator), 1.0


@inline
def compute_dcg(user: UserHits, k: int) -> RatioParts:
    tie_start, tie_size, total, i = user.tie_start, user.tie_size, 0.0, 0
    while i < len(tie_start) and tie_start[i] < k:
        tie_stop, gain_sum, discount_sum = _find_tie_stop(tie_start, i), 0.0, 0.0
        for j in range(i, tie_stop):
            gain_sum += user.gain[j]
        for j in range(_count_top_ranks(tie_start, tie_size, i, k)):
            discount_sum += user.discounts[tie_start[i] + j]
        total += gain_sum / tie_size[i] * discount_sum
        i = tie_stop
    return total, 1.0


@inline
def compute_ndcg(user: UserHits, k: int) -> RatioParts:
    ideal_dcg = 0.0
    for i in range(len(user.ideal_gains) if len(user.ideal_gains) < k else k):
        ideal_dcg += user.ideal_gains[i] * user.discounts[i]
    normalized = divide_or_default(compute_dcg(user, k)[0], ideal_dcg, 0.0)
    return normalized if normalized < 1.0 else 1.0, 1.0


@functools.cache
def _build_term_kernel(term: UserTerm) -> Kernel:
    def compute_values(
        hits: tuple[Array, ...], ideal_starts: Array, ideal: Array, top_counts: Array, k: int,
        discounts: Array, out: Array,
    ) -> None:  # fmt: skip
        starts, tie_start, tie_size, gain, relevant_counts = hits
        for i in range(len(top_counts)):
            hit_slice, ideal_gains = (
                slice(starts[i], starts[i + 1]),
                ideal[ideal_starts[i] : ideal_starts[i + 1]],
            )
            user = UserHits(
                tie_start[hit_slice],
                tie_size[hit_slice],
                gain[hit_slice],
                ideal_gains,
                relevant_counts[i],
                top_counts[i],
                discounts,
            )
            out[0, i], out[1, i] = term(user, k)

    return Kernel(compute_values)


@Kernel
def _fill_discounts(out: Array) -> None:
    for i in range(len(out)):
        out[i] = 1.0 / log2(i + 2.0)


@functools.lru_cache(maxsize=8)
def _compute_discounts(log2_size: int) -> Array:
    discounts = np.empty(1 << log2_size)
    _fill_discounts(discounts)
    return discounts


def get_discounts(rank_count: int) -> Array:
    return _compute_discounts(rank_count.bit_length())


@inline
def compute_exponential_gain(relevance: float) -> float:
    return exp2_minus_one(relevance if relevance < 1000.0 else 1000.0)


@Kernel
def _fill_exponential_gains(relevance: Array, out: Array) -> None:
    for i in range(len(relevance)):
        out[i] = compute_exponential_gain(relevance[i])


def _compute_exponential_gains(relevance: Array) -> Array:
    _fill_exponential_gains(relevance, gains := np.empty(len(relevance)))
    return gains


def compute_user_values(
    term: UserTerm, hits: Hits, ranked: RankedHits, k: int, is_exponential: bool = False
) -> Array:
    """Return the two outputs of `term` for all users, with shape (2, user count)."""
    ideal, out, rank_count = ranked.ideal_relevance, np.empty((2, len(ranked.top_counts))), k
    if is_exponential:
        hits, ideal = (
            hits._replace(relevance=_compute_exponential_gains(hits.relevance)),
            _compute_exponential_gains(ideal),
        )
    if thresholds.PRECOMPUTED_DISCOUNTS.is_exceeded_by(k):
        max_tie_stop = int((hits.tie_start + hits.tie_size).max(initial=0))
        rank_count = min(k, max(max_tie_stop, int(ranked.relevant_counts.max(initial=0))))
    ideal_starts, discounts = compute_offsets(ranked.relevant_counts), get_discounts(rank_count)
    _build_term_kernel(term)(tuple(hits), ideal_starts, ideal, ranked.top_counts, k, discounts, out)
    return out
