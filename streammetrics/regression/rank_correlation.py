"""Spearman's correlation, from the count of each distinct pair."""

from __future__ import annotations

import numpy as np

from ..core.value_range import CORRELATION
from ..errors import InputError
from ..inputs.domains import CallSchema
from ..inputs.encodings import Encoding
from ..inputs.labels import Labels
from ..inputs.rows import Rows
from ..inputs.validator import Call, InputValidator
from ..kernels.decorators import Array, Kernel
from ..kernels.floats import MAGNITUDE_BITS, divide_or_default
from ..state.counts.pairs import Entries, PairCounts
from ..state.leaf import Leaf
from ..state.protocol import Spec
from ..state.slots import SLOT
from ..state.sums.exact_sums import sum_by_group
from ..state.view import ReadGuard, View
from ..state.vocabulary import Vocabulary
from .number_validator import RegressionValidator
from .regression_metric import RegressionMetric


def _to_sortable_labels(values: Array) -> Labels:
    """Map floats to integers with the same order."""
    bits = np.ascontiguousarray(values[:, 0], np.float64).view(np.int64)
    return Labels(np.where(bits < 0, -(bits & MAGNITUDE_BITS), bits))


class _PairsSpec(Spec):
    description = "every distinct pair"

    def create_state(self, validator: InputValidator, vocabulary: Vocabulary) -> PairCounts:
        return PairCounts(self, vocabulary)

    def extract_rows(self, validated: Rows, call: Call) -> Rows:
        if validated.columns[0].shape[1] > 1:
            raise InputError(
                "y_true",
                f"has {validated.columns[0].shape[1]} outputs, but Spearman expects one output. "
                "Use Tasks.",
            )
        return validated.with_columns(*map(_to_sortable_labels, validated.columns))

    def describe_encoding(self, call_schema: CallSchema) -> Encoding | None:
        return None


@Kernel
def _compute_centered_ranks(group_ids: Array, weights: Array, totals: Array, out: Array) -> None:
    """Write each distinct value's midrank minus the mean rank, divided by the group weight."""
    cumulative_weight = 0.0
    for i in range(len(group_ids)):
        cumulative_weight = cumulative_weight if i and group_ids[i] == group_ids[i - 1] else 0.0
        out[i] = (cumulative_weight + weights[i] / 2) / totals[group_ids[i]] - 0.5
        cumulative_weight += weights[i]


def _compute_ranks(entries: Entries, values: Array, totals: Array) -> Array:
    order = np.argsort(values) if len(totals) == 1 else np.lexsort((values, entries.group_ids))
    group_ids, values = entries.group_ids[order], values[order]
    is_new = np.r_[True, (values[1:] != values[:-1]) | (group_ids[1:] != group_ids[:-1])]
    slots, ranks = np.empty(len(order), SLOT), np.empty(int(is_new.sum()))
    slots[order] = is_new.cumsum() - 1
    weights = entries.weighted_counts.regroup_slots(slots, len(ranks)).compute_weights(len(ranks))
    _compute_centered_ranks(group_ids[is_new], weights, totals, ranks)
    return ranks[slots]


class Spearman(RegressionMetric):
    """The correlation of the ranks of targets and predictions, for one output.

    Ties share their mean rank, and a weight counts as repeats. The state keeps each distinct pair.

    >>> Spearman()([1, 2, 3], [1, 10, 100])
    1.0
    """

    bigger_is_better, _value_range = True, CORRELATION
    _supports_group_view = False

    def _create_spec(self) -> Spec:
        return _PairsSpec(RegressionValidator(self, defers_validation=False))

    def _create_view(
        self, leaf: Leaf, guard: ReadGuard | None = None, group_id: int = 0
    ) -> View | None:
        return View(leaf)

    def _compute_value(self, view: View) -> Array:
        leaf = view.state
        assert isinstance(leaf, PairCounts)
        entries, totals = leaf.get_entries(), leaf.valid_counts.compute_weights(leaf.group_count)
        if not len(entries.group_ids):
            return np.full((leaf.group_count, 1), np.nan)
        true_ranks, predicted_ranks = (
            _compute_ranks(entries, labels.codes, totals)
            for labels in (entries.first, entries.second)
        )
        weight_fractions = (
            entries.weighted_counts.compute_weights(len(true_ranks)) / totals[entries.group_ids]
        )
        covariance, true_variance, predicted_variance = (
            sum_by_group(weight_fractions * products, entries.group_ids, leaf.group_count)
            for products in (
                true_ranks * predicted_ranks,
                true_ranks * true_ranks,
                predicted_ranks * predicted_ranks,
            )
        )
        return np.clip(
            divide_or_default(covariance, np.sqrt(true_variance * predicted_variance)), -1, 1
        )[:, None]
