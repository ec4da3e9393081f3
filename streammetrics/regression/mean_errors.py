"""Averages of errors.

Each term is a function of (target, prediction, parameter). It must return inf or NaN for an
input that is missing or outside its domain, because that is how invalid rows are detected.
"""

from __future__ import annotations

import math

from ..core.update_signatures import SingleValueUpdate
from ..core.value_range import NON_NEGATIVE, PROPORTION, ValueRange
from ..inputs.domains import EXTENDED_REAL, REAL, NumericDomain
from ..kernels.decorators import Values, inline
from ..kernels.floats import log_ratio, sqrt
from ..state.leaf import Leaf
from ..state.protocol import Spec
from ..state.sums.maximum import Maximum, MaximumSpec, MaximumView
from ..state.sums.sums_view import SumsView
from ..state.sums.term_sums import SumsSpec
from ..state.sums.terms import ABSOLUTE_ERROR, VALUE, Term
from ..state.view import ReadGuard, View
from .number_validator import RegressionValidator, ValueValidator
from .regression_metric import QuantileMetric, RegressionMetric

_NONZERO_DOMAIN = NumericDomain(zero_message="is 0, so its percentage error is undefined.")
_LOG1P_DOMAIN = NumericDomain(
    math.nextafter(-1, 0), range_message="is -1 or less, so log(1 + x) is undefined. Clip it."
)


@inline
def compute_squared_error(y: float, p: float, _: float) -> tuple[float]:
    return ((y - p) * (y - p),)


@inline
def compute_signed_error(y: float, p: float, _: float) -> tuple[float]:
    return (p - y,)


@inline
def compute_squared_log_error(y: float, p: float, _: float) -> tuple[float]:
    # The log of a ratio avoids the cancellation in a difference of logs. 0.25 prevents overflow.
    lower, higher, difference = y if y < p else p, p if y < p else y, abs(y - p)
    error = log_ratio(0.25 * (1.0 + higher), 0.25 * (1.0 + lower), 0.25 * difference)
    return (error * error,)


@inline
def compute_percentage_error(y: float, p: float, _: float) -> tuple[float]:
    return (abs(y - p) / abs(y),)


@inline
def compute_symmetric_percentage_error(y: float, p: float, _: float) -> tuple[float]:
    magnitude = abs(y) + abs(p)
    return (
        2.0 * (abs(y - p) / (magnitude if magnitude != 0.0 else 1.0)) + (magnitude - magnitude),
    )


@inline
def compute_error_and_magnitude(y: float, p: float, _: float) -> tuple[float, float]:
    return abs(y - p), abs(y)


@inline
def compute_pinball_loss(y: float, p: float, quantile: float) -> tuple[float]:
    error = y - p
    return (error * (quantile if error > 0.0 else quantile - 1.0),)


@inline
def compute_pinball_loss_and_magnitude(y: float, p: float, quantile: float) -> tuple[float, float]:
    return compute_pinball_loss(y, p, quantile)[0], abs(y)


@inline
def compute_quantile_coverage(y: float, p: float, _: float) -> tuple[float]:
    return ((1.0 if y <= p else 0.0) + ((y - y) + (p - p)),)


class MSE(RegressionMetric):
    """The mean squared error.

    >>> m = MSE()
    >>> m.update([3, -0.5, 2, 7], [2.5, 0, 2, 8])
    >>> m
    mse: 0.375
    """

    _value_range = NON_NEGATIVE
    _term = Term(compute_squared_error, REAL, REAL)


class RMSE(RegressionMetric):
    """The root of the mean squared error. With several outputs, it is the mean of their roots.

    >>> RMSE()([0, 0], [1, 7])
    5.0
    """

    _value_range = NON_NEGATIVE
    _term = Term(compute_squared_error, REAL, REAL)

    def _compute_value(self, view: SumsView) -> Values:
        return sqrt(view.compute_mean())


class MAE(RegressionMetric):
    """The mean absolute error.

    >>> MAE()([3, 5], [2, 8])
    2.0
    """

    _value_range = NON_NEGATIVE
    _term = ABSOLUTE_ERROR


class MeanError(RegressionMetric):
    """The mean of `y_pred - y_true`: the bias. The optimum is 0, so `>` does not rank it.

    >>> MeanError()([3, 5], [2, 8])
    1.0
    """

    _term = Term(compute_signed_error, REAL, REAL, signed=("value",))


class MaxError(RegressionMetric):
    """The largest absolute error. Weights matter only where they are 0, and it has no `revert`.

    >>> MaxError()([3, 5], [2, 8])
    3.0
    """

    _value_range = NON_NEGATIVE

    def _create_spec(self) -> Spec:
        return MaximumSpec(RegressionValidator(self))

    def _create_view(
        self, leaf: Leaf, guard: ReadGuard | None = None, group_id: int = 0
    ) -> View | None:
        assert isinstance(leaf, Maximum)
        has_one_output = leaf.inferred_schema.get("columns") == 1
        return MaximumView(leaf, guard, group_id) if guard is None or has_one_output else None

    def _compute_value(self, view: MaximumView) -> Values:  # type: ignore[override]
        return view.get_maximum()


class RMSLE(RegressionMetric):
    """The root of the mean squared error of log(1 + x). Values must be above -1.

    >>> round(RMSLE()([9], [99]), 4)
    2.3026
    """

    _value_range = NON_NEGATIVE
    _term = Term(compute_squared_log_error, _LOG1P_DOMAIN, _LOG1P_DOMAIN)

    def _compute_value(self, view: SumsView) -> Values:
        return sqrt(view.compute_mean())


class MAPE(RegressionMetric):
    """The mean of |error| / |y_true|, as a fraction.

    A target of 0 is treated as a missing value, whereas scikit-learn divides by epsilon.

    >>> MAPE()([4, 10], [3, 10])
    0.125
    """

    _value_range = NON_NEGATIVE
    _term = Term(compute_percentage_error, _NONZERO_DOMAIN, REAL)


class SMAPE(RegressionMetric):
    """The mean of 2 |error| / (|y_true| + |y_pred|), as a fraction, with 0/0 as 0.

    >>> SMAPE()([1, 0], [3, 0])
    0.5
    """

    _value_range = ValueRange(0.0, 2.0)
    _term = Term(compute_symmetric_percentage_error, REAL, REAL)


class WAPE(RegressionMetric):
    """The summed |error| divided by the summed |y_true|. It is NaN if all targets are 0.

    >>> WAPE()([2, 8], [3, 7])
    0.2
    """

    _value_range = NON_NEGATIVE
    _term = Term(compute_error_and_magnitude, REAL, REAL, sums=("error", "size"))

    def _compute_value(self, view: SumsView) -> Values:
        return view.compute_mean(0, denominator_slot=1)


class QuantileLoss(QuantileMetric):
    """The mean pinball loss. At 0.9, predicting too low costs nine times as much as too high.

    >>> QuantileLoss(0.9)(10, 8)
    1.8
    >>> m = QuantileLoss([0.25, 0.75], multioutput="raw_values")
    >>> m([10, 20], [[8, 11], [18, 25]]).tolist()
    [[0.5, 0.75]]
    """

    _value_range = NON_NEGATIVE
    _term_function = compute_pinball_loss


class WeightedQuantileLoss(QuantileMetric):
    """Twice the summed pinball loss divided by the summed |y_true|.

    >>> WeightedQuantileLoss(0.75)([10], [8])
    0.3
    """

    _value_range = NON_NEGATIVE

    _term_function, _sum_names = compute_pinball_loss_and_magnitude, ("loss", "size")

    def _compute_value(self, view: SumsView) -> Values:
        return 2.0 * view.compute_mean(0, denominator_slot=1)


class QuantileCoverage(QuantileMetric):
    """The fraction of rows with y_true <= y_pred.

    The optimum is `quantile`, so `>` does not rank it. `y_pred` may be infinite, as a one-sided
    conformal bound is.

    >>> QuantileCoverage(0.9)([1, 2, 3, 4], [3, 3, 3, 3])
    0.75
    """

    _value_range = PROPORTION
    _term_function = compute_quantile_coverage
    _prediction_domain = EXTENDED_REAL


class ValueMetric(SingleValueUpdate, RegressionMetric):
    """A metric of one value per row, without a prediction."""

    _river_base = "Metric"


class Mean(ValueMetric):
    """The weighted mean of any value, such as a running loss. It takes `update(value, w=None)`.

    >>> m = Mean()
    >>> m.update(2.0, w=32)
    >>> m.update(5.0, w=16)
    >>> m.get()
    3.0
    """

    def _create_spec(self) -> Spec:
        return SumsSpec(ValueValidator(self), VALUE, column_count=1)
