"""The base class of ranking metrics, and the top-k metrics."""

from __future__ import annotations

import numpy as np

from ..core.custom_metrics import copy_without_state, get_identity_key, to_term_matrix
from ..core.formula import FormulaMetric
from ..core.overrides import is_builtin_class
from ..core.parameters import (
    Param,
    validate_choice,
    validate_float,
    validate_integer,
    validate_nan_policy,
)
from ..core.value_range import ANY_VALUE, NON_NEGATIVE, PROPORTION
from ..errors import UsageError
from ..inputs.domains import CallSchema
from ..inputs.encodings import Encoding
from ..inputs.ragged_array import compute_offsets
from ..inputs.rows import Rows
from ..inputs.validator import Call, InputValidator
from ..kernels.decorators import Array, Values
from ..kernels.floats import where
from ..state.leaf import Leaf
from ..state.protocol import Spec
from ..state.sums.sums_view import SumsView
from ..state.sums.term_sums import SumsSpec
from ..state.sums.terms import NONNEGATIVE_VALUE, TWO_VALUES, VALUE
from ..state.view import ReadGuard, View
from ..state.vocabulary import Vocabulary
from . import user_terms as terms
from .ranked_hits import Hits, Ranker
from .states.item_counts import ItemCounts
from .update_methods import RankingUpdateMixin
from .user_terms import UserTerm, compute_user_values
from .validators.ranking_validator import PendingUsersSpec, RankedUsers, RankingValidator
from .validators.user_encoding import ScoringParameters, describe_user_encoding

_UNLIMITED_DEPTH = 2**31 - 1


class _UserValuesSpec(SumsSpec):
    def __init__(self, validator: RankingValidator, metric: RankingMetric) -> None:
        is_signed = not is_builtin_class(type(metric))  # A custom term may be negative.
        term = TWO_VALUES if metric._is_pooled else VALUE if is_signed else NONNEGATIVE_VALUE
        super().__init__(validator, term, get_identity_key(metric), column_count=term.sum_count)
        self._metric = copy_without_state(metric)

    def extract_rows(self, validated: RankedUsers | Rows, call: Call) -> Rows | None:
        if not isinstance(validated, RankedUsers):
            return None
        metric = self._metric
        hits = validated.get_hits(metric.ties == "id", getattr(metric, "min_grade", None))
        with np.errstate(all="ignore"):
            values = metric._compute_user_values(hits, validated)
        columns = values if metric._is_pooled else (values,)
        return validated.select_valid_rows(
            hits.relevant_counts, metric.empty, *(column[:, None] for column in columns)
        )

    def describe_encoding(self, call_schema: CallSchema) -> Encoding | None:
        scoring = self._metric._get_scoring_parameters()
        return scoring and describe_user_encoding(scoring, call_schema)


def _to_padded_matrix(starts: Array, ranks: Array, values: Array, k: int) -> Array:
    matrix, users = (
        np.zeros((len(starts) - 1, k)),
        np.repeat(np.arange(len(starts) - 1), np.diff(starts)),
    )
    matrix[users[ranks < k], ranks[ranks < k]] = values[ranks < k]
    return matrix


class RankingMetric(RankingUpdateMixin, FormulaMetric):
    """The mean of a per-user top-k value. Subclass it and define `term` to customize it.

    Args:
        k: The number of top items to evaluate. None means the whole list.
        ties: `"expected"` gives the expected value over all orders of tied items. `"id"` puts the
            larger id first, as trec_eval does.
        empty: How to handle users without relevant items: `"skip"` counts them in `n_skipped`,
            and `"zero"` in the mean.
        nan_policy: `"raise"` rejects a call with a missing or infinite value. `"omit"` skips that
            user, and counts it in `n_skipped`.

    >>> class TopGrade(RankingMetric):
    ...     def term(self, grades, ideal):
    ...         return grades.max(axis=1) / ideal[:, 0]
    >>> TopGrade(k=2)({"a": 4, "b": 1}, ["b", "c", "a"])
    0.25
    """

    _value_range = PROPORTION
    bigger_is_better = True
    _is_pooled = _keeps_top_items = _keeps_judged = _ranks_by_id = False

    def __init__(
        self,
        k: int | None = 10,
        *,
        ties: str = "expected",
        empty: str = "skip",
        nan_policy: str = "raise",
    ) -> None:
        self.k = None if k is None else validate_integer("k", k)
        self._depth = self.k or _UNLIMITED_DEPTH
        self.ties = validate_choice("ties", ties, "expected", "id")
        # The expectation over ties cannot be computed from an opaque custom term.
        if self._has_term:
            self.ties, self._value_range = "id", ANY_VALUE
        self.ties = "id" if self._ranks_by_id else self.ties
        self.empty = validate_choice("empty", empty, "skip", "zero")
        self.nan_policy = validate_nan_policy(nan_policy)

    @property
    def name(self) -> str:
        suffix = "_micro" * self._is_pooled
        if self.k is None:
            return super().name + suffix
        return f"{super().name.removesuffix('_at_k')}{suffix}@{self.k}"

    def _compute_user_values(self, hits: Hits, users: RankedUsers) -> Values:
        """Return each user's value, or its numerator and denominator if `_is_pooled`."""
        if (scoring := self._get_scoring_parameters()) is None:
            return self._compute_custom_values(hits, users)
        values = compute_user_values(
            scoring.term, hits, users.ranked, self._depth, scoring.is_exponential
        )
        return values if self._is_pooled else values[0]

    def _get_user_term(self) -> UserTerm | None:
        """Return the per-user term, or None if the value depends on more than the hits."""
        return None

    def _get_scoring_parameters(self) -> ScoringParameters | None:
        if (term := self._get_user_term()) is None:
            return None
        return ScoringParameters(
            term, self._depth, breaks_ties_by_id=self.ties == "id",
            min_relevance=getattr(self, "min_grade", None),
            is_exponential=getattr(self, "gain", None) == "exponential",
            is_pooled=self._is_pooled, skips_empty=self.empty == "skip",
        )  # fmt: skip

    def _compute_custom_values(self, hits: Hits, users: RankedUsers) -> Array:
        user_count, ideal_starts = len(hits.relevant_counts), compute_offsets(hits.relevant_counts)
        width = self.k or int(
            max(users.ranked.top_counts.max(initial=1), hits.relevant_counts.max(initial=1))
        )
        relevance = _to_padded_matrix(hits.starts, hits.tie_start, hits.relevance, width)
        ranks = np.arange(ideal_starts[-1]) - np.repeat(ideal_starts[:-1], hits.relevant_counts)
        ideal = _to_padded_matrix(ideal_starts, ranks, users.ranked.ideal_relevance, width)
        values = (
            to_term_matrix(self.term(relevance, ideal), user_count)[:, 0]
            if user_count
            else np.zeros(0)
        )
        return np.where(hits.relevant_counts > 0, values, 0.0)

    def term(self, grades: Array, ideal: Array) -> Array:
        """Return each user's value from their top-k `grades` and k highest grades (`ideal`).

        Both arrays are users x k, padded with 0. The larger id wins ties.
        """
        raise NotImplementedError

    @property
    def _has_term(self) -> bool:
        return type(self).term is not RankingMetric.term

    def _create_validator(self, keeps_top_items: bool = False) -> RankingValidator:
        ranker = Ranker(
            self._depth,
            self.ties == "id",
            keeps_top_items or self._keeps_top_items,
            self._keeps_judged,
        )
        return RankingValidator(self.nan_policy, ranker, getattr(self, "gain", "linear"))

    def _create_spec(self) -> Spec:
        return _UserValuesSpec(self._create_validator(), self)

    def _get_state_specs(self) -> list[Spec]:
        return [self._spec, PendingUsersSpec(self._spec.validator)]

    def _compute_value(self, view: SumsView) -> Values:
        if not self._is_pooled:
            return view.compute_mean()
        return where((value := view.compute_mean(0, denominator_slot=1)) == value, value, 0.0)


class BinaryMetric(RankingMetric):
    """A ranking metric with binary relevance.

    Args:
        min_grade: The minimum relevant grade. By default, any grade above 0 is relevant.
    """

    def __init__(
        self, k: int | None = 10, *, min_grade: float | None = None, **params: Param
    ) -> None:
        super().__init__(k, **params)
        self.min_grade = (
            None if min_grade is None else validate_float("min_grade", min_grade, 1e-300)
        )


class _PoolableMetric(BinaryMetric):
    """A ratio of hits that supports macro and micro averaging.

    Args:
        average: `"macro"` is the mean of the per-user ratios. `"micro"` divides the total hits
            by the sum of the per-user denominators.
    """

    def __init__(self, k: int | None = 10, *, average: str = "macro", **params: Param) -> None:
        super().__init__(k, **params)
        self.average = validate_choice("average", average, "macro", "micro")
        self._is_pooled = average == "micro"


class _GradedMetric(RankingMetric):
    """A ranking metric with graded relevance.

    Args:
        gain: `"linear"` is the grade itself, and `"exponential"` is 2**grade - 1.
    """

    def __init__(self, k: int | None = 10, *, gain: str = "linear", **params: Param) -> None:
        super().__init__(k, **params)
        self.gain = validate_choice("gain", gain, "linear", "exponential")


class HitRate(BinaryMetric):
    """The fraction of users with a relevant item in their top k.

    >>> m = HitRate(2)
    >>> m.update(["a", "b"], [["c", "a"], ["c", "a"]])
    >>> m
    hit_rate@2: 0.5
    """

    def _get_user_term(self) -> UserTerm:
        return terms.compute_hit_probability


class PrecisionAtK(_PoolableMetric):
    """The hits in the top k divided by k. The micro average is over all recommended items.

    >>> PrecisionAtK(2)({"a", "b", "c"}, ["a", "x", "b"])
    0.5
    """

    def _get_user_term(self) -> UserTerm:
        if self._is_pooled:
            return terms.compute_pooled_precision
        return terms.compute_precision if self.k else terms.compute_list_precision


class RecallAtK(_PoolableMetric):
    """The hits in the top k divided by the user's number of relevant items.

    >>> RecallAtK(2)({"a", "b", "c", "d"}, ["a", "x", "b"])
    0.25
    """

    def _get_user_term(self) -> UserTerm:
        return terms.compute_pooled_recall if self._is_pooled else terms.compute_recall


class MRR(BinaryMetric):
    """Mean reciprocal rank: 1 / rank of the first hit, or 0 if the top k has no hit.

    >>> MRR(3)({"a"}, ["x", "a", "y"])
    0.5
    """

    def _get_user_term(self) -> UserTerm:
        return terms.compute_reciprocal_rank


class MAP(BinaryMetric):
    """Mean average precision: the normalized sum of the precision at each top-k hit.

    Args:
        denominator: `"relevant"` divides by the number of relevant items, and `"min"` by the
            smaller of that and k.

    >>> MAP(3)({"a", "b"}, ["x", "a", "y"])
    0.25
    """

    def __init__(
        self, k: int | None = 10, *, denominator: str = "relevant", **params: Param
    ) -> None:
        super().__init__(k, **params)
        self.denominator = validate_choice("denominator", denominator, "relevant", "min")

    def _get_user_term(self) -> UserTerm:
        return (
            terms.compute_capped_average_precision
            if self.denominator == "min"
            else terms.compute_average_precision
        )


class DCG(_GradedMetric):
    """The sum of gain / log2(rank + 1) over the top k.

    >>> DCG(3)({"a": 3, "b": 2}, ["a", "x", "b"])
    4.0
    """

    _value_range = NON_NEGATIVE

    def _get_user_term(self) -> UserTerm:
        return terms.compute_dcg


class NDCG(_GradedMetric):
    """DCG divided by the ideal DCG of the user's k highest grades, recommended or not.

    >>> m = NDCG(k=10)
    >>> m.update({"a": 3, "c": 1}, ["c", "b", "a"])
    >>> m
    ndcg@10: 0.688529
    """

    def _get_user_term(self) -> UserTerm:
        return terms.compute_ndcg


class _TopItemsSpec(Spec):
    def __init__(self, validator: RankingValidator, width: int, empty: str) -> None:
        super().__init__(validator, width, empty)
        self.width, self._empty = width, empty

    def create_state(self, validator: InputValidator, vocabulary: Vocabulary) -> ItemCounts:
        return ItemCounts(self, vocabulary)

    def extract_rows(self, validated: RankedUsers | Rows, call: Call) -> Rows | None:
        if not isinstance(validated, RankedUsers):
            return None
        return validated.select_valid_rows(
            validated.ranked.relevant_counts, self._empty, validated.get_top_items(self.width)
        )


class CatalogCoverage(RankingMetric):
    """The fraction of the catalogue in any user's top k. The larger id wins ties.

    Relevance is ignored, so users without relevant items count too. The state stores one
    count per item.

    Args:
        n_items: The size of the catalogue.

    >>> CatalogCoverage(2, n_items=4)([0, 0], [[0, 1], [1, 2]])
    0.75
    """

    _supports_group_view = False

    def __init__(
        self, k: int | None, n_items: int, *, empty: str = "zero", nan_policy: str = "raise"
    ) -> None:
        super().__init__(k, ties="id", empty=empty, nan_policy=nan_policy)
        self.n_items = validate_integer("n_items", n_items, high=2**62)

    def _create_spec(self) -> Spec:
        return _TopItemsSpec(
            self._create_validator(keeps_top_items=True), min(self._depth, self.n_items), self.empty
        )

    def _create_view(
        self, leaf: Leaf, guard: ReadGuard | None = None, group_id: int = 0
    ) -> View | None:
        return View(leaf)

    def _compute_value(self, view: View) -> Values:  # type: ignore[override]
        entries = view.state.get_entries()  # type: ignore[attr-defined]
        distinct_counts = np.bincount(entries.group_ids, minlength=view.state.group_count)
        if distinct_counts.max(initial=0) > self.n_items:
            raise UsageError(
                f"{distinct_counts.max():,} distinct items were recommended, "
                f"but n_items is {self.n_items:,}."
            )
        return distinct_counts / self.n_items
