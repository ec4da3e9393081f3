"""One-vs-rest counts per class, as formulas read them from a state.

A formula passes term functions of (tp, fp, fn, tn), which receive arrays or floats.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ...inputs.labels import Label, Labels
from ...kernels.decorators import Array, Values, inline
from ...kernels.floats import divide_or_default, has_nan, where
from ...state.counts.indicators import (
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    IGNORED,
    MAX_INDICATORS,
    PACKED_COUNT_BITS,
    TRUE_POSITIVE,
    IndicatorCounts,
)
from ...state.slots import NO_SLOT, SLOT, make_slot_range
from ...state.sums.exact_sums import sum_by_group
from ...state.sums.weighted_counts import WeightedCounts

Terms = tuple[Values, ...]


class PerClassFunction(NamedTuple):
    """An `inline` function of (tp, fp, fn, tn, parameter) that returns two or three values."""

    function: Callable[..., Terms]
    parameter: float = 0.0


# The term that is summed over classes: a function of (those values, support, zero_division).
Summand = Callable[[Terms, Values, float], Terms]


@inline
def get_identity_summand(values: Terms, support: Values, zero_division: float) -> Terms:
    return values


@inline
def evaluate_fraction(fraction: Terms, zero_division: float) -> Values:
    return divide_or_default(fraction[0], fraction[1], zero_division)


@inline
def compute_weighted_summand(fraction: Terms, weight: Values, zero_division: float) -> Terms:
    """Return (score * weight, weight), or zeros for a NaN score, which is thus excluded."""
    value = evaluate_fraction(fraction, zero_division)
    return where(value == value, value * weight, 0.0), where(value == value, weight, 0.0)


@inline
def compute_unweighted_summand(fraction: Terms, support: Values, zero_division: float) -> Terms:
    return compute_weighted_summand(fraction, 1.0, zero_division)


class Classes(Protocol):
    def sum_over_classes(
        self,
        terms: PerClassFunction,
        summand: Summand = get_identity_summand,
        zero_division: float = 0.0,
    ) -> Terms:
        """Each sum is correctly rounded, so the order of the classes does not matter."""


class ClassView(Classes, Protocol):
    def get_class_outcomes(self) -> Outcomes: ...

    def compute_accuracy(self) -> Values: ...

    def compute_positive_score(
        self, fraction: PerClassFunction, zero_division: float
    ) -> Values: ...

    def average_over_rows(self, fraction: PerClassFunction, zero_division: float) -> Values: ...

    def compute_agreement(self, formula: Callable[[Classes], Values]) -> Values: ...


def average_over_classes(
    classes: Classes, fraction: PerClassFunction, zero_division: float, by_support: bool = False
) -> Values:
    """Average `fraction` over classes. If all included supports are 0, weights are equal."""
    sums = classes.sum_over_classes(
        fraction,
        compute_weighted_summand if by_support else compute_unweighted_summand,
        zero_division,
    )
    value = divide_or_default(sums[0], sums[1])
    if by_support and has_nan(value):
        return where(value == value, value, average_over_classes(classes, fraction, zero_division))
    return value


class Outcomes(NamedTuple):
    """(tp, fp, fn, tn) for the classes of each group, scaled by a power of two per group."""

    group_count: int
    group_ids: Array
    counts: Terms
    labels: Labels
    supports: Array
    is_ordered: bool = False
    # The base-2 exponent by which each class's counts are scaled.
    scales: Array | int = 0

    def sum_over_classes(
        self,
        terms: PerClassFunction,
        summand: Summand = get_identity_summand,
        zero_division: float = 0.0,
    ) -> Terms:
        tp, _, fn, _ = self.counts
        summands = summand(terms.function(*self.counts, terms.parameter), tp + fn, zero_division)
        return tuple(sum_by_group(values, self.group_ids, self.group_count) for values in summands)

    def get_unscaled_counts(self) -> Terms:
        """Return `counts` without the scaling."""
        return tuple(np.ldexp(count, -self.scales) for count in self.counts)

    def compute_scores(self, fraction: PerClassFunction, zero_division: float) -> Array:
        return evaluate_fraction(fraction.function(*self.counts, fraction.parameter), zero_division)

    def index_by_path(self, values: Array) -> dict[tuple[Label, ...], Array]:
        """Map each `(label,)`, in sorted or selected order, to its value per group."""
        ranked = self.labels.to_canonical()
        codes, first_indices, rows = np.unique(ranked.codes, return_index=True, return_inverse=True)
        table = np.full((len(codes), self.group_count), np.nan)
        table[rows, self.group_ids] = values
        order = np.argsort(first_indices) if self.is_ordered else np.arange(len(codes))
        return {
            (label,): table[i] for label, i in zip(ranked[first_indices[order]].tolist(), order)
        }

    def index_by_label(self, values: list[Values]) -> list[dict[Label, Values]]:
        """Return a `{label: value}` dict per group, in sorted or selected order."""
        order = np.arange(len(values))
        if not self.is_ordered:
            order = np.argsort(self.labels.to_canonical().codes, kind="stable")
        results: list[dict[Label, Values]] = [{} for _ in range(self.group_count)]
        for i, group_id, label in zip(
            order.tolist(), self.group_ids[order].tolist(), self.labels[order].tolist()
        ):
            results[group_id][label] = values[i]
        return results


class IndicatorTable:
    """Multilabel counts, scaled by a power of two per group so that products stay in range."""

    def __init__(self, state: IndicatorCounts, names: tuple[Label, ...] | None) -> None:
        self.group_count, self.entries, self._valid_counts = (
            state.group_count,
            state.get_entries(),
            state.valid_counts,
        )
        self._scale, self._exponents = 0, np.zeros(self.group_count, np.int32)
        if self._valid_counts.weight_offset is not None:
            self._scale = (
                -128 if np.isinf(self._valid_counts.compute_weights(self.group_count)).any() else 0
            )
            self._exponents = np.frexp(
                self._valid_counts.compute_weights(self.group_count, self._scale)
            )[1]
        self.total_weight = self._scale_weights(
            self._valid_counts, make_slot_range(self.group_count)
        )
        self.width = width = int(state.inferred_schema.get("columns") or 0)
        self._is_row_entry = self.entries.first.codes < 0
        group_ids = np.repeat(make_slot_range(self.group_count), width)
        self.outcome_counts = self._count_outcomes(group_ids)
        counts = tuple(
            self._scale_weights(weighted_counts, group_ids)
            for weighted_counts in self.outcome_counts
        )
        label_names = list(names) if names and len(names) == width else None
        labels = Labels(np.tile(np.arange(width), self.group_count), label_names)
        supports = np.ldexp(counts[0] + counts[2], self._exponents[group_ids] - self._scale)
        self._class_outcomes = Outcomes(
            self.group_count,
            group_ids,
            counts,
            labels,
            supports,
            True,
            self._scale - self._exponents[group_ids],
        )

    def _count_outcomes(self, class_group_ids: Array) -> list[WeightedCounts]:
        group_ids, first, second, weighted_counts = self.entries
        slots, slot_count = (
            (group_ids * self.width + first.codes).astype(SLOT),
            len(class_group_ids),
        )
        stored_counts = [
            weighted_counts.regroup_slots(
                np.where(~self._is_row_entry & (second.codes == outcome), slots, NO_SLOT),
                slot_count,
            )
            for outcome in (TRUE_POSITIVE, FALSE_POSITIVE, FALSE_NEGATIVE, IGNORED)
        ]
        true_negatives = self._valid_counts.take_slots(class_group_ids)
        for counts in stored_counts:
            true_negatives.add_counts(counts, make_slot_range(slot_count), -1)
        return [*stored_counts[:3], true_negatives]

    def _scale_weights(self, weighted_counts: WeightedCounts, group_ids: Array) -> Array:
        weights = weighted_counts.compute_weights(len(group_ids), self._scale)
        return (
            weights
            if self._valid_counts.weight_offset is None
            else np.ldexp(weights, -self._exponents[group_ids])
        )

    def get_class_outcomes(self) -> Outcomes:
        return self._class_outcomes

    def sum_over_classes(
        self,
        terms: PerClassFunction,
        summand: Summand = get_identity_summand,
        zero_division: float = 0.0,
    ) -> Terms:
        return self._class_outcomes.sum_over_classes(terms, summand, zero_division)

    def compute_accuracy(self) -> Array:
        """Return the fraction of rows in which every label is correct."""
        errors = self.entries.second.codes & ((1 << 2 * PACKED_COUNT_BITS) - 1)
        group_ids = np.where(self._is_row_entry & (errors == 0), self.entries.group_ids, NO_SLOT)
        correct_counts = self.entries.weighted_counts.regroup_slots(group_ids, self.group_count)
        return (
            self._scale_weights(correct_counts, make_slot_range(self.group_count))
            / self.total_weight
        )

    def average_over_rows(self, fraction: PerClassFunction, zero_division: float) -> Array:
        rows = np.flatnonzero(self._is_row_entry)
        group_ids, packed = self.entries.group_ids[rows], self.entries.second.codes[rows]
        tp = -1.0 - self.entries.first.codes[rows]
        fp, fn, ignored = (
            (packed >> i * PACKED_COUNT_BITS & MAX_INDICATORS) * 1.0 for i in range(3)
        )
        counts = tp, fp, fn, self.width - tp - fp - fn - ignored
        weights = self._scale_weights(self.entries.weighted_counts.take_slots(rows), group_ids)
        summands = compute_weighted_summand(
            fraction.function(*counts, fraction.parameter), weights, zero_division
        )
        return divide_or_default(
            *(sum_by_group(summand, group_ids, self.group_count) for summand in summands)
        )

    def compute_agreement(self, formula: Callable[[Classes], Array]) -> Array:
        """Apply `formula` to each label as a two-class problem. Returns (groups, labels)."""
        counts, problem_ids = (
            self._class_outcomes.counts,
            make_slot_range(self.group_count * self.width),
        )
        two_class_counts = tuple(np.concatenate(pair) for pair in zip(counts, counts[::-1]))
        group_ids = np.concatenate([problem_ids, problem_ids])
        values = formula(
            Outcomes(
                len(problem_ids),
                group_ids,
                two_class_counts,
                Labels(group_ids),
                two_class_counts[0],
            )
        )
        return values.reshape(self.group_count, self.width) if self.width else self.total_weight
