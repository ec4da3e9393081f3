"""Ranking metrics for test collections, whose items are relevant, nonrelevant or unjudged."""

from __future__ import annotations

import numpy as np

from ..core.parameters import Param
from ..kernels.decorators import Array
from . import user_terms as terms
from .ranked_hits import JUDGED_RELEVANCE, Hits, select_hits
from .top_k import BinaryMetric, RankingMetric
from .validators.ranking_validator import RankedUsers


def _get_hit_users(hits: Hits) -> Array:
    return np.repeat(np.arange(len(hits.relevant_counts)), np.diff(hits.starts))


class _WholeListMetric(BinaryMetric):
    def __init__(
        self,
        *,
        min_grade: float | None = None,
        ties: str = "expected",
        empty: str = "skip",
        nan_policy: str = "raise",
    ) -> None:
        super().__init__(None, min_grade=min_grade, ties=ties, empty=empty, nan_policy=nan_policy)


class RPrecision(_WholeListMetric):
    """The precision at R, the user's number of relevant items.

    >>> RPrecision()({"a", "b"}, ["a", "c", "b"])
    0.5
    """

    def _compute_user_values(self, hits: Hits, users: RankedUsers) -> Array:
        hit_users = _get_hit_users(hits)
        hit_probabilities = np.clip(
            (hits.relevant_counts[hit_users] - hits.tie_start) / hits.tie_size, 0, 1
        )
        return np.bincount(hit_users, hit_probabilities, len(hits.relevant_counts)) / np.maximum(
            hits.relevant_counts, 1
        )


class Bpref(_WholeListMetric):
    """Binary preference: how rarely an item with grade 0 ranks above a relevant one.

    The larger id wins ties. An item with a negative grade counts as unjudged, as in
    trec_eval.

    >>> Bpref()({"a": 1, "b": 1, "c": 0}, ["a", "x", "c", "b"])
    0.5
    """

    _keeps_judged = _ranks_by_id = True

    def _compute_user_values(self, hits: Hits, users: RankedUsers) -> Array:
        judged = select_hits(users.judged, True, JUDGED_RELEVANCE)
        hit_users, is_relevant = (
            _get_hit_users(judged),
            judged.relevance >= (self.min_grade or 1e-300),
        )
        nonrelevant_offsets = np.r_[0, np.cumsum(~is_relevant)]
        relevant_count, nonrelevant_above = (
            hits.relevant_counts[hit_users],
            nonrelevant_offsets[:-1] - nonrelevant_offsets[judged.starts[hit_users]],
        )
        denominator = np.maximum(
            np.minimum(relevant_count, judged.relevant_counts[hit_users] - relevant_count), 1
        )
        contributions = is_relevant * (
            1 - np.minimum(nonrelevant_above, relevant_count) / denominator
        )
        return np.bincount(hit_users, contributions, len(hits.relevant_counts)) / np.maximum(
            hits.relevant_counts, 1
        )


class Judged(RankingMetric):
    """The fraction of the top k that has a judgment, including grades of 0 or below.

    >>> Judged(2)({"a": 1, "c": 0}, ["c", "x", "a"])
    0.5
    """

    _keeps_judged = True

    def __init__(self, k: int | None = 10, *, empty: str = "zero", **params: Param) -> None:
        super().__init__(k, empty=empty, **params)

    def _compute_user_values(self, hits: Hits, users: RankedUsers) -> Array:
        judged = select_hits(users.judged, self.ties == "id", None)
        return terms.compute_user_values(
            terms.compute_list_precision, judged, users.judged, self._depth
        )[0]
