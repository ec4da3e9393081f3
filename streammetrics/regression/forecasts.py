"""Metrics of forecasts that are samples or intervals, on the last axis of `y_pred`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..core.custom_metrics import check_finite_terms
from ..core.parameters import Param, validate_float
from ..core.value_range import NON_NEGATIVE, PROPORTION
from ..inputs.domains import EXTENDED_REAL, CallSchema, NumericDomain
from ..inputs.encodings import Encoding
from ..inputs.rows import Rows
from ..inputs.validator import Call
from ..kernels import thresholds
from ..kernels.decorators import Array, Kernel
from ..kernels.parallel import map_ranges_parallel
from ..state.protocol import Spec
from ..state.sums.term_sums import SumsSpec
from ..state.sums.terms import NONNEGATIVE_VALUE
from .number_validator import ANY_LENGTH, RegressionValidator
from .regression_metric import RegressionMetric

_INTERVAL_DOMAIN = NumericDomain(
    range_message="has its low end above its high end. IntervalScore expects low <= high.",
    are_pairs=True,
    infinite_message="has an infinite end, so its score is infinite. IntervalScore expects finite "
    "ends; IntervalCoverage also takes infinite ones.",
)
# Takes (targets, predictions, parameter, out), and writes one value per target to `out`.
ScoreFunction = Callable[[Array, Array, float, Array], None]


class _ForecastSpec(SumsSpec):
    def __init__(
        self, validator: RegressionValidator, score_function: ScoreFunction, parameter: float = 0.0
    ) -> None:
        super().__init__(validator, NONNEGATIVE_VALUE, score_function, parameter, column_count=1)
        self._score_function, self._parameter = score_function, parameter

    def extract_rows(self, validated: Rows, call: Call) -> Rows:
        y, p = validated.columns
        values = np.empty(y.shape)
        if y.size:
            y, p, out = y.reshape(-1), p.reshape(y.size, -1), values.reshape(-1)
            map_ranges_parallel(
                lambda start, stop: self._score_function(
                    y[start:stop], p[start:stop], self._parameter, out[start:stop]
                ),
                len(y),
                p.shape[1],
            )
            if not np.isfinite(values.sum()):
                check_finite_terms(values, validated)
        return validated.with_columns(values)

    def describe_encoding(self, call_schema: CallSchema) -> Encoding | None:
        return None


@Kernel
def _compute_sorted_crps(y: Array, samples: Array, out: Array) -> None:
    sample_count = samples.shape[1]
    for row in range(len(y)):
        total = 0.0
        for i in range(sample_count):
            difference = np.float64(samples[row, i]) - y[row]
            total += difference * ((sample_count if difference > 0 else 0) - i - 0.5)
        out[row] = 2 * total / (sample_count * sample_count)


def _compute_crps(y: Array, samples: Array, _: float, out: Array) -> None:
    for rows in thresholds.CRPS_BLOCK_VALUES.split_range(0, len(y), samples.shape[1]):
        _compute_sorted_crps(y[rows], np.sort(samples[rows], axis=1), out[rows])


@Kernel
def _compute_coverage(y: Array, intervals: Array, _: float, out: Array) -> None:
    for i in range(len(y)):
        out[i] = (intervals[i, 0] <= y[i]) & (y[i] <= intervals[i, 1])


@Kernel
def _compute_interval_scores(y: Array, intervals: Array, alpha: float, out: Array) -> None:
    for i in range(len(y)):
        low, high = np.float64(intervals[i, 0]), np.float64(intervals[i, 1])
        below, above = low - y[i], y[i] - high
        out[i] = (
            high - low + 2 / alpha * ((below if below > 0 else 0.0) + (above if above > 0 else 0.0))
        )


class CRPS(RegressionMetric):
    """The continuous ranked probability score of samples, which lie on the last axis of `y_pred`.

    It scores the empirical distribution of the samples, so it is not the "fair" estimator.

    >>> CRPS()([0.0], [[-1.0, 1.0]])
    0.5
    """

    _value_range = NON_NEGATIVE

    def _create_spec(self) -> Spec:
        return _ForecastSpec(
            RegressionValidator(self, quantile_count=ANY_LENGTH, defers_validation=False),
            _compute_crps,
        )


class IntervalCoverage(RegressionMetric):
    """The fraction of targets that are inside their closed prediction interval.

    The (low, high) ends are on the last axis of `y_pred`. The optimum is the intervals' nominal
    level. An end may be infinite, and an interval with low > high is empty.

    >>> IntervalCoverage()([1, 5], [[0, 2], [0, 2]])
    0.5
    """

    bigger_is_better, _value_range = None, PROPORTION

    def _create_spec(self) -> Spec:
        return _ForecastSpec(
            RegressionValidator(
                self, prediction_domain=EXTENDED_REAL, quantile_count=2, defers_validation=False
            ),
            _compute_coverage,
        )


class IntervalScore(RegressionMetric):
    """The width of an interval, plus `2 / alpha` times the target's distance from it.

    The low and the high end are on the last axis of `y_pred`. An infinite end, or a low end above
    the high end, raises under any `nan_policy`.

    Args:
        alpha: The intervals are central intervals with the nominal level `1 - alpha`.

    >>> IntervalScore(0.5)([1, 5], [[0, 2], [0, 2]])
    8.0
    """

    def __init__(self, alpha: float, **params: Param) -> None:
        super().__init__(**params)
        self.alpha = validate_float("alpha", alpha, 1e-100, 1)

    _value_range = NON_NEGATIVE

    @property
    def name(self) -> str:
        return f"{super().name}@{self.alpha!r}"

    def _create_spec(self) -> Spec:
        validator = RegressionValidator(
            self, prediction_domain=_INTERVAL_DOMAIN, quantile_count=2, defers_validation=False
        )
        return _ForecastSpec(validator, _compute_interval_scores, self.alpha)
