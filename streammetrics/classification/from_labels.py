"""Metrics of the confusion matrix that are one number, or one for each class."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..core.metric import Result
from ..core.parameters import Param, validate_choice, validate_float
from ..core.value_range import CORRELATION
from ..errors import UsageError
from ..inputs.labels import Label
from ..kernels.decorators import Array, Values, inline
from ..kernels.floats import clip, divide_or_default, sqrt
from ..state.slots import SLOT
from ..state.sums.exact_sums import sum_by_group
from .averaging import MICRO
from .class_metric import CountMetric, LabelMetric
from .views.class_table import Classes, ClassView, PerClassFunction, average_over_classes
from .views.confusion_view import ClassSelection, ConfusionView, SparseMatrix

Fraction = tuple[Values, Values]


@inline
def compute_precision(tp: Values, fp: Values, fn: Values, tn: Values, _: float) -> Fraction:
    return tp, tp + fp


@inline
def compute_recall(tp: Values, fp: Values, fn: Values, tn: Values, _: float) -> Fraction:
    return tp, tp + fn


@inline
def compute_f_beta(tp: Values, fp: Values, fn: Values, tn: Values, beta_squared: float) -> Fraction:
    numerator = (1.0 + beta_squared) * tp
    return numerator, numerator + beta_squared * fn + fp


@inline
def compute_specificity(tp: Values, fp: Values, fn: Values, tn: Values, _: float) -> Fraction:
    return tn, tn + fp


@inline
def compute_jaccard(tp: Values, fp: Values, fn: Values, tn: Values, _: float) -> Fraction:
    return tp, tp + fp + fn


@inline
def compute_false_positive_rate(
    tp: Values, fp: Values, fn: Values, tn: Values, _: float
) -> Fraction:
    return fp, tn + fp


@inline
def compute_npv(tp: Values, fp: Values, fn: Values, tn: Values, _: float) -> Fraction:
    return tn, tn + fn


@inline
def compute_selection_rate(tp: Values, fp: Values, fn: Values, tn: Values, _: float) -> Fraction:
    return tp + fp, tp + fp + fn + tn


@inline
def compute_false_negative_rate(
    tp: Values, fp: Values, fn: Values, tn: Values, _: float
) -> Fraction:
    return fn, tp + fn


@inline
def compute_error_rate(tp: Values, fp: Values, fn: Values, tn: Values, _: float) -> Fraction:
    return fp + fn, tp + fp + fn + tn


class Accuracy(LabelMetric):
    """The fraction of correct predictions; with `multilabel`, of rows with all labels correct.

    >>> m = Accuracy()
    >>> m.update(["cat", "dog", "dog", "fox"], ["cat", "dog", "cat", "fox"])
    >>> m
    accuracy: 0.75
    """

    def _compute_value(self, view: ClassView) -> Values:
        return view.compute_accuracy()


class Precision(CountMetric):
    """The fraction of the predicted positives that are correct: tp / (tp + fp).

    >>> Precision()([1, 0, 1], [1, 1, 0])
    0.5
    """

    _fraction = PerClassFunction(compute_precision)


class Recall(CountMetric):
    """The fraction of the actual positives that are predicted positive: tp / (tp + fn).

    >>> m = Recall(average=None, labels=["cat", "dog"])
    >>> m(["cat", "dog", "dog"], [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]])
    {'cat': 1.0, 'dog': 0.5}
    """

    _fraction = PerClassFunction(compute_recall)


class F1(CountMetric):
    """The harmonic mean of precision and recall.

    >>> m = F1(average=None)
    >>> m.update(["cat", "dog", "dog"], ["cat", "dog", "cat"])
    >>> m.get()
    {'cat': 0.6666666666666666, 'dog': 0.6666666666666666}
    """

    _fraction = PerClassFunction(compute_f_beta, 1.0)


class FBeta(CountMetric):
    """The weighted harmonic mean of precision and recall.

    Args:
        beta: The weight of recall relative to precision.

    >>> FBeta(2)([1, 0, 0, 0, 0, 0], [1, 1, 1, 1, 1, 1])
    0.5
    """

    def __init__(self, beta: float = 1.0, average: str | None = "binary", **params: Param) -> None:
        super().__init__(average, **params)
        self.beta = validate_float("beta", beta, 0, 1e50)
        self._fraction = PerClassFunction(compute_f_beta, self.beta * self.beta)

    @property
    def name(self) -> str:
        return f"{super().name.replace('f_beta', 'fbeta')}@{self.beta:.15g}"


class Specificity(CountMetric):
    """The fraction of the negatives that are predicted negative: tn / (tn + fp).

    >>> Specificity()([0, 0, 1], [1, 0, 1])
    0.5
    """

    _fraction = PerClassFunction(compute_specificity)


class Jaccard(CountMetric):
    """Intersection over union: tp / (tp + fp + fn).

    >>> Jaccard("macro")([0, 0, 1], [0, 1, 1])
    0.5
    """

    _fraction = PerClassFunction(compute_jaccard)


class FalsePositiveRate(CountMetric):
    """The fraction of the negatives that are predicted positive: fp / (fp + tn).

    >>> FalsePositiveRate()([0, 0, 1], [1, 0, 1])
    0.5
    """

    bigger_is_better, _fraction = False, PerClassFunction(compute_false_positive_rate)


class NPV(CountMetric):
    """The negative predictive value, tn / (tn + fn).

    >>> NPV()([0, 1, 1], [0, 0, 1])
    0.5
    """

    _fraction = PerClassFunction(compute_npv)


class SelectionRate(CountMetric):
    """The fraction of rows that are predicted positive. `bigger_is_better` is None.

    >>> SelectionRate()([0, 0, 1, 1], [0, 0, 0, 1])
    0.25
    """

    bigger_is_better, _fraction = None, PerClassFunction(compute_selection_rate)


_compute_label_error_rate, _compute_indicator_error_rate = (
    MICRO.bind_fraction(PerClassFunction(function), math.nan)
    for function in (compute_false_negative_rate, compute_error_rate)
)


class HammingLoss(LabelMetric):
    """The fraction of incorrect predictions; with `multilabel`, of incorrect entries.

    >>> HammingLoss(multilabel=True)([[1, 0], [0, 0]], [[1, 1], [0, 0]])
    0.25
    """

    bigger_is_better = False

    def _compute_value(self, view: ClassView) -> Values:
        if self.multilabel:
            return _compute_indicator_error_rate(view)
        return _compute_label_error_rate(view)


# MCC and kappa are written as sums over classes, which do not cancel when one class dominates.


@inline
def compute_mcc_terms(
    tp: Values, fp: Values, fn: Values, tn: Values, _: float
) -> tuple[Values, Values, Values]:
    return tp * tn - fp * fn, (tp + fn) * (tn + fp), (tp + fp) * (tn + fn)


@inline
def compute_kappa_terms(tp: Values, fp: Values, fn: Values, tn: Values, _: float) -> Fraction:
    return tp * tn - fp * fn, (tp + fn) * (tn + fn)


_MCC_TERMS, _KAPPA_TERMS = (
    PerClassFunction(compute_mcc_terms),
    PerClassFunction(compute_kappa_terms),
)


def _compute_mcc(classes: Classes) -> Values:
    covariance, true_variance, predicted_variance = classes.sum_over_classes(_MCC_TERMS)
    return clip(
        divide_or_default(covariance, sqrt(true_variance * predicted_variance), 0.0), -1.0, 1.0
    )


def _compute_kappa(classes: Classes) -> Values:
    totals = classes.sum_over_classes(_KAPPA_TERMS)
    return divide_or_default(totals[0], totals[1])


def _sum_prefix_distances(proportions: Array, power: int) -> Array:
    """For each i, the sum of `proportions[j] * (i - j) ** power` over j < i. `power` is 1 or 2."""
    prefix_sums = np.r_[0.0, np.cumsum(proportions[:-1])]
    linear = np.cumsum(prefix_sums)
    # d ** 2 is the sum of the first d odd numbers.
    return linear if power == 1 else np.cumsum(2 * linear - prefix_sums)


def _compute_weighted_kappa(matrix: SparseMatrix, power: int) -> float:
    """The expected cost depends only on the marginals, so no dense matrix is built."""
    rows, columns, values, labels = matrix
    if not len(values):
        return math.nan
    proportions = values / math.fsum(values.tolist())
    true_marginal, predicted_marginal = (
        sum_by_group(proportions, i.astype(SLOT), len(labels)) for i in (rows, columns)
    )
    observed = math.fsum((proportions * np.abs(rows - columns) ** power).tolist())
    expected_costs = true_marginal * _sum_prefix_distances(predicted_marginal, power)
    expected_costs += predicted_marginal * _sum_prefix_distances(true_marginal, power)
    expected = math.fsum(expected_costs.tolist())
    return 1 - observed / expected if expected else math.nan


def _compute_mean_recall(classes: Classes) -> Values:
    return average_over_classes(classes, Recall._fraction, math.nan)


class BalancedAccuracy(LabelMetric):
    """The mean recall of the classes that occur in `y_true`.

    With `multilabel`, it is the mean over the labels.

    >>> BalancedAccuracy()([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """

    def __init__(self, *, classes: Sequence[Label] | None = None, **params: Param) -> None:
        super().__init__(**params)
        self._init_classes(classes)

    def _compute_value(self, view: ClassView) -> Values:
        return view.compute_agreement(_compute_mean_recall)


class MCC(LabelMetric):
    """Matthews' correlation coefficient. It is 0 if `y_true` or `y_pred` has only one class.

    With `multilabel`, it is the mean over the labels.

    >>> MCC()([0, 0, 1, 1], [1, 1, 0, 0])
    -1.0
    """

    _value_range = CORRELATION

    def _compute_value(self, view: ClassView) -> Values:
        return view.compute_agreement(_compute_mcc)


class CohenKappa(LabelMetric):
    """Agreement beyond chance. With a single class it is NaN.

    With `multilabel`, it is the mean over the labels.

    Args:
        weights: With `"linear"` or `"quadratic"`, a misclassification is weighted by the distance
            between the two labels in `labels`, or else in the sorted observed labels.

    >>> CohenKappa(weights="linear")([0, 1, 2, 2], [0, 2, 2, 2])
    0.7142857142857143
    """

    _value_range = CORRELATION

    def __init__(self, *, weights: str | None = None, **params: Param) -> None:
        super().__init__(**params)
        self.weights = validate_choice("weights", weights, None, "linear", "quadratic")
        self._supports_group_view = not weights
        if weights and self.multilabel:
            raise UsageError(
                f"weights={weights!r} requires ordered classes; it cannot be combined with "
                "multilabel=True."
            )

    @property
    def name(self) -> str:
        return super().name + (f"_{self.weights}" if self.weights else "")

    def _compute_value(self, view: Result) -> Values:
        if not self.weights:
            return view.compute_agreement(_compute_kappa)
        label_order = None if self.threshold is not None else self._labels
        ordered_view = ConfusionView(
            view.state, None, 0, ClassSelection(label_order, with_unseen=bool(label_order))
        )
        power = 1 if self.weights == "linear" else 2
        return np.array(
            [
                _compute_weighted_kappa(matrix, power)
                for matrix in ordered_view.get_sparse_matrices()
            ]
        )
