"""The view through which formulas read the marginals of a confusion matrix."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...errors import UsageError
from ...inputs.labels import NO_PREDICTION, Label
from ...kernels.decorators import (
    NULL_FUNCTION,
    Array,
    CFunction,
    Compiled,
    FunctionPointer,
    GilKernel,
    Pointer,
    Values,
    inline,
    subroutine,
)
from ...kernels.floats import to_bits
from ...kernels.intrinsics import call, cast, get_address, scratch, view_floats
from ...kernels.structs import FloatTable, Ints, Slots
from ...state.counts.confusion import FN, FP, MARGINS_PER_CLASS, TP, Confusion
from ...state.index import find_slot
from ...state.slots import SLOT
from ...state.sums.exact_number import add_float, to_float
from ...state.sums.weighted_counts import add_weight, round_weight
from ...state.view import QueryKernel, ReadGuard, View, flush_pending
from .class_table import (
    Classes,
    Outcomes,
    PerClassFunction,
    Summand,
    Terms,
    evaluate_fraction,
    get_identity_summand,
)

MAX_MATRIX_LABELS = 1 << 15
Counts = tuple[float, float, float, float]
_NO_ROWS, _NO_CODES = np.zeros((0, 4)), np.zeros(0, np.int64)


class ClassSelection(NamedTuple):
    """The classes that a metric covers: `listed_labels`, or else all observed labels."""

    listed_labels: tuple[Label, ...] | None = None
    with_unseen: bool = False
    excluded_label: Label = NO_PREDICTION
    positive_label: Label = 1


class SparseMatrix(NamedTuple):
    """The non-zero entries of a confusion matrix. `rows` and `columns` are indices of `labels`."""

    rows: Array
    columns: Array
    values: Array
    labels: list[Label]

    def to_dense(self) -> Array:
        if (label_count := len(self.labels)) > MAX_MATRIX_LABELS:
            raise UsageError(
                f"{label_count:,} labels are too many for a dense matrix "
                f"({MAX_MATRIX_LABELS:,} at most). Use ClassificationReport."
            )
        matrix = np.zeros((label_count, label_count), self.values.dtype)
        matrix[self.rows, self.columns] = self.values
        return matrix


class ConfusionView(View):
    state: Confusion
    query: Compiled | None  # The cached query kernel of the metric's formula.
    listed_codes: Ints
    with_unseen: bool
    special_codes: Ints  # Codes of the positive label and of the two excluded labels.
    # Scratch arrays for the classes of one group.
    counts: FloatTable
    codes: Ints
    # The weighted functions; null for an unweighted state, to avoid compiling them.
    scale_function_address: FunctionPointer
    counts_function_address: FunctionPointer

    def __init__(
        self, state: Confusion, guard: ReadGuard | None, group_id: int, selection: ClassSelection
    ) -> None:
        super().__init__(state, guard, group_id)
        self.query, encode_label = None, state.vocabulary.encode_name
        self.listed_codes = (
            np.array(list(map(encode_label, selection.listed_labels)))
            if selection.listed_labels
            else _NO_CODES
        )
        self.with_unseen = selection.with_unseen
        special_labels = selection.positive_label, selection.excluded_label, NO_PREDICTION
        self.special_codes = np.array([encode_label(label) for label in special_labels])
        has_weights = state.valid_counts.weight_offset is not None
        self.scale_function_address = (
            _compute_weight_scale.address if has_weights else NULL_FUNCTION
        )
        self.counts_function_address = (
            _compute_weighted_counts.address if has_weights else NULL_FUNCTION
        )
        capacity = len(self.listed_codes) or len(state.classes.keys)
        self.counts, self.codes = np.empty((capacity, 4)), np.empty(capacity, np.int64)

    def compute_accuracy(self) -> Values:
        if (query := self.query) is None:
            query = self.query = (
                _WEIGHTED_ACCURACY_QUERY if self.scale_function_address else _ACCURACY_QUERY
            ).bind_view(self)
        return query(self, 0, 0)

    def compute_positive_score(self, fraction: PerClassFunction, zero_division: float) -> Values:
        if self.is_single_group:
            query = self.query = self.query or _create_score_kernel(fraction.function)
            return query(self, fraction.parameter, zero_division)
        return evaluate_fraction(
            fraction.function(*self.get_positive_counts(), fraction.parameter), zero_division
        )

    def get_positive_counts(self) -> Terms:
        return _POSITIVE_COUNTS_QUERY.bind_view(self)(self, 0, 0)

    def get_class_outcomes(self) -> Outcomes:
        group_count = self.state.group_count
        capacity = (
            len(self.listed_codes) * group_count
            if self.with_unseen
            else self.state.classes.key_count
        )
        counts, (codes, scales) = np.empty((capacity, 4)), np.empty((2, capacity), np.int64)
        group_ids = np.empty(capacity, SLOT)
        class_count = _list_all_classes.run(self, group_count, counts, codes, group_ids, scales)
        tp, fp, fn, tn = counts[:class_count].T
        labels, supports = (
            self.state.vocabulary.decode(codes[:class_count]),
            np.ldexp(tp + fn, -scales[:class_count]),
        )
        return Outcomes(
            group_count,
            group_ids[:class_count],
            (tp, fp, fn, tn),
            labels,
            supports,
            len(self.listed_codes) > 0,
            scales[:class_count],
        )

    def sum_over_classes(
        self,
        terms: PerClassFunction,
        summand: Summand = get_identity_summand,
        zero_division: float = 0.0,
    ) -> Terms:
        if self.is_single_group:
            return _create_totals_kernel(terms.function, summand)(
                self, terms.parameter, zero_division
            )
        return self.get_class_outcomes().sum_over_classes(terms, summand, zero_division)

    def get_sparse_matrices(self) -> list[SparseMatrix]:
        """Return the matrix of the selected classes for each group."""
        group_ids, targets, predictions, weighted_counts = self.state.get_entries()
        classes = self.get_class_outcomes()
        weights, is_unweighted = (
            weighted_counts.compute_weights(len(group_ids)),
            weighted_counts.get_unweighted_mask(len(group_ids)),
        )
        label_lists = targets.tolist(), predictions.tolist()
        order = np.argsort(group_ids, kind="stable")
        indices_by_group = np.split(
            order, np.searchsorted(group_ids[order], np.arange(1, classes.group_count))
        )
        results = []
        for labels, entry_indices in zip(
            classes.index_by_label([0.0] * len(classes.group_ids)), indices_by_group
        ):
            label_indices = {label: i for i, label in enumerate(labels)}
            rows, columns = (
                np.array(
                    [label_indices.get(label_list[i], -1) for i in entry_indices.tolist()], np.int64
                )
                for label_list in label_lists
            )
            is_selected = (rows >= 0) & (columns >= 0)
            values = (
                weighted_counts.count[entry_indices]
                if is_unweighted[entry_indices].all()
                else weights[entry_indices]
            )
            results.append(
                SparseMatrix(
                    rows[is_selected], columns[is_selected], values[is_selected], list(labels)
                )
            )
        return results

    def compute_agreement(self, formula: Callable[[Classes], Values]) -> Values:
        return formula(self)


@CFunction
def _compute_weight_scale(state: Confusion, group_id: int) -> int:
    weight = round_weight(state.valid_counts, group_id, 0)
    return 1023 - (to_bits(weight) >> 52) if weight < math.inf else -1024


@inline
def _get_scale(view: ConfusionView, group_id: int) -> int:
    """Return the base-2 exponent that keeps products of the group's weights in range."""
    return view.scale_function_address and call(view.scale_function_address, view.state, group_id)


@CFunction
def _compute_weighted_counts(
    state: Confusion, group_id: int, slot: int, scale: int, out: Pointer
) -> int:
    """Write (tp, fp, fn, tn) to `out`."""
    margins, first_index, accumulator = state.margins, MARGINS_PER_CLASS * slot, scratch()
    low, high = add_weight(accumulator, 0, 0, state.valid_counts, group_id, 1)
    counts = view_floats(out, MARGINS_PER_CLASS + 1)
    for j in range(MARGINS_PER_CLASS):
        counts[j] = 0.0
        if slot >= 0:
            low, high = add_weight(accumulator, low, high, margins, first_index + j, -1)
            counts[j] = round_weight(margins, first_index + j, scale)
    counts[MARGINS_PER_CLASS] = to_float(accumulator, low, high, scale)
    return True


@inline
def _get_class_counts(view: ConfusionView, group_id: int, slot: int, scale: int) -> Counts:
    """Return (tp, fp, fn, tn) of a class. `slot` is -1 if it has not been observed."""
    state, words = view.state, scratch()
    if view.counts_function_address:
        counts = view_floats(get_address(words), MARGINS_PER_CLASS + 1)
        call(view.counts_function_address, state, group_id, slot, scale, get_address(counts))
        return counts[TP], counts[FP], counts[FN], counts[MARGINS_PER_CLASS]
    margins, first_index, tp, fp, fn = state.margins.count, MARGINS_PER_CLASS * slot, 0, 0, 0
    if slot >= 0:
        tp, fp, fn = margins[first_index + TP], margins[first_index + FP], margins[first_index + FN]
    return float(tp), float(fp), float(fn), float(state.valid_counts.count[group_id] - tp - fp - fn)


@subroutine
def _list_classes(
    view: ConfusionView, group_id: int, counts: FloatTable, codes: Ints, row_index: int
) -> int:
    """Write a group's selected classes starting at `row_index`. Return the end index."""
    state, index, listed_codes, special_codes = (
        view.state,
        view.state.classes,
        view.listed_codes,
        view.special_codes,
    )
    scale, margin_counts, i = _get_scale(view, group_id), state.margins.count, 0
    slot = index.chain_heads[group_id] - 1
    while i < len(listed_codes) if len(listed_codes) else slot >= 0:
        code = listed_codes[i] if len(listed_codes) else index.keys[slot, 1]
        if len(listed_codes):
            slot = find_slot(index, group_id, code, 0, False)
        first_index = MARGINS_PER_CLASS * slot
        is_seen = (
            slot >= 0
            and (
                margin_counts[first_index + TP]
                | margin_counts[first_index + FP]
                | margin_counts[first_index + FN]
            )
            != 0
        )
        if (is_seen or view.with_unseen) and code != special_codes[1] and code != special_codes[2]:
            (
                counts[row_index, 0],
                counts[row_index, 1],
                counts[row_index, 2],
                counts[row_index, 3],
            ) = _get_class_counts(view, group_id, slot, scale)
            codes[row_index], row_index = code, row_index + 1
        slot, i = index.chain_links[slot] - 1 if slot >= 0 else -1, i + 1
    return row_index


@GilKernel
def _list_all_classes(
    view: ConfusionView,
    group_count: int,
    counts: FloatTable,
    codes: Ints,
    group_ids: Slots,
    scales: Ints,
) -> int:
    row_index = 0
    for group_id in range(group_count):
        first_index, row_index, scale = (
            row_index,
            _list_classes(view, group_id, counts, codes, row_index),
            _get_scale(view, group_id),
        )
        for i in range(first_index, row_index):
            group_ids[i], scales[i] = group_id, scale
    return row_index


@subroutine
def _sum_column(table: FloatTable, class_count: int, column: int) -> float:
    accumulator, low, high = scratch(), 0, 0
    for i in range(class_count):
        low, high = add_float(accumulator, low, high, table[i, column])
    return to_float(accumulator, low, high, 0)


@functools.cache
def _create_totals_kernel(terms: Compiled, summand: Summand) -> Compiled:
    def compute_class_totals(view: ConfusionView, parameter: float, zero_division: float) -> Terms:
        flush_pending(view)
        table, has_three_terms = view.counts, False
        class_count = _list_classes(view, view.group_id, table, view.codes, 0)
        for i in range(class_count):
            tp, fp, fn, tn = table[i, 0], table[i, 1], table[i, 2], table[i, 3]
            values = summand(terms(tp, fp, fn, tn, parameter), tp + fn, zero_division)
            table[i, 0], table[i, 1], table[i, 2] = values[0], values[1], values[-1]
            has_three_terms = len(values) == 3
        return (
            _sum_column(table, class_count, 0),
            _sum_column(table, class_count, 1),
            _sum_column(table, class_count * has_three_terms, 2),
        )

    return GilKernel(compute_class_totals).run


@inline
def _compute_accuracy(
    view: View, group_id: int, output_index: int, _: int, __: int
) -> tuple[float]:
    state = cast(view.state, Confusion)
    return (float(state.correct.count[group_id]) / float(state.valid_counts.count[group_id]),)


@inline
def _compute_weighted_accuracy(
    view: View, group_id: int, output_index: int, _: int, __: int
) -> tuple[float]:
    state, scale = cast(view.state, Confusion), _get_scale(cast(view, ConfusionView), group_id)
    return (
        round_weight(state.correct, group_id, scale)
        / round_weight(state.valid_counts, group_id, scale),
    )


@inline
def _get_positive_counts(view: View, group_id: int, output_index: int, _: int, __: int) -> Counts:
    confusion_view = cast(view, ConfusionView)
    slot = find_slot(
        confusion_view.state.classes, group_id, confusion_view.special_codes[0], 0, False
    )
    return _get_class_counts(confusion_view, group_id, slot, _get_scale(confusion_view, group_id))


@functools.cache
def _create_score_kernel(fraction: Compiled) -> Compiled:
    def compute_positive_score(
        view: ConfusionView, parameter: float, zero_division: float
    ) -> float:
        flush_pending(view)
        tp, fp, fn, tn = _get_positive_counts(view, view.group_id, 0, 0, 0)
        return evaluate_fraction(fraction(tp, fp, fn, tn, parameter), zero_division)

    return GilKernel(compute_positive_score).run


_ACCURACY_QUERY, _WEIGHTED_ACCURACY_QUERY = (
    QueryKernel(_compute_accuracy, 1),
    QueryKernel(_compute_weighted_accuracy, 1),
)
_POSITIVE_COUNTS_QUERY = QueryKernel(_get_positive_counts, 4)
