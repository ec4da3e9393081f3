"""Quantiles of errors and of values, computed from the histogram state of the AUC metrics."""

from __future__ import annotations

import numpy as np

from ..core.custom_metrics import check_finite_terms
from ..core.metric import Result
from ..core.parameters import Param, validate_float, validate_integer
from ..core.value_range import ANY_VALUE, NON_NEGATIVE
from ..inputs.domains import CallSchema
from ..inputs.encodings import Encoding
from ..inputs.rows import Rows
from ..inputs.validator import Call
from ..kernels.decorators import Array, Kernel, inline
from ..kernels.floats import EPSILON
from ..state.leaf import Leaf
from ..state.protocol import Spec
from ..state.scores.histogram import Histogram, HistogramSpec
from ..state.scores.sorted_runs import Run, compute_bin_edges
from ..state.view import ReadGuard, View
from .mean_errors import ValueMetric
from .number_validator import RegressionValidator, ValueValidator
from .regression_metric import RegressionMetric

# A relative tolerance, so that rounding in scaled weights does not break a tie between sums.
_TOLERANCE = 8 * EPSILON


class _ValuesSpec(HistogramSpec):
    """Stores each value as a negative-class score in the histogram of its output."""

    description = "every distinct value"

    def extract_rows(self, validated: Rows, call: Call) -> Rows:
        values = validated.columns[0]
        if len(validated.columns) > 1:
            with np.errstate(over="ignore"):
                values = np.subtract(*validated.columns, dtype=np.float64)
            if np.abs(values, out=values).max(initial=0) == np.inf:
                check_finite_terms(values, validated)
        return validated.with_columns(np.zeros(values.shape, np.uint8), values)

    def describe_encoding(self, call_schema: CallSchema) -> Encoding | None:
        return None


@Kernel
def _locate_quantile(
    group_ids: Array, counts: Array, quantile: float, entry_indices: Array, fractions: Array
) -> None:
    """Per group, find the entry at or below `quantile`, and the interpolation fraction."""
    start = 0
    while start < len(group_ids):
        stop, total = start, 0
        while stop < len(group_ids) and group_ids[np.uint64(stop)] == group_ids[start]:
            total, stop = total + counts[np.uint64(stop)], stop + 1
        position, index, cumulative_count = quantile * (total - 1), start, np.int64(counts[start])
        while cumulative_count <= position and index + 1 < stop:
            index += 1
            cumulative_count += counts[np.uint64(index)]
        fraction = position - (cumulative_count - 1)
        entry_indices[group_ids[start]], fractions[group_ids[start]] = (
            index,
            fraction if fraction > 0 and index + 1 < stop else 0.0,
        )
        start = stop


@inline
def _add_compensated(total: float, error: float, weight: float) -> tuple[float, float]:
    """Kahan's summation, whose error does not grow with the number of weights."""
    corrected = weight - error
    new_total = total + corrected
    return new_total, (new_total - total) - corrected


@Kernel
def _locate_weighted_quantile(
    group_ids: Array,
    counts: Array,
    weights: Array,
    quantile: float,
    entry_indices: Array,
    fractions: Array,
) -> None:
    """Overwrite the unweighted result with the averaged inverted CDF if weights are unequal."""
    start = 0
    while start < len(group_ids):
        stop, total, error, are_equal = start, 0.0, 0.0, True
        row_weight = weights[start] / counts[start]
        while stop < len(group_ids) and group_ids[stop] == group_ids[start]:
            total, error = _add_compensated(total, error, weights[stop])
            are_equal &= abs(weights[stop] / counts[stop] - row_weight) <= _TOLERANCE * row_weight
            stop += 1
        if not are_equal:
            target, index, cumulative, error = quantile * total, start, weights[start], 0.0
            while index + 1 < stop and (cumulative < target * (1 - _TOLERANCE) or quantile == 1):
                index += 1
                cumulative, error = _add_compensated(cumulative, error, weights[index])
            is_tied = index + 1 < stop and cumulative <= target * (1 + _TOLERANCE)
            entry_indices[group_ids[start]], fractions[group_ids[start]] = (
                index,
                0.5 if is_tied else 0.0,
            )
        start = stop


def _get_summable_weights(run: Run) -> Array:
    """The weight of each entry, scaled down in groups whose total could overflow."""
    weights = run.negatives.compute_weights(len(run.scores))
    if (may_overflow := weights > 2.0**900).any():
        scaled = run.negatives.compute_weights(len(weights), -128)
        return np.where(np.isin(run.group_ids, run.group_ids[may_overflow]), scaled, weights)
    return weights


def _compute_quantile_bounds(run: Run, shifts: Array, quantile: float) -> Array:
    """Return (value, low, high), with shape (3, groups)."""
    counts = run.negatives.count
    entry_indices, fractions = np.zeros(len(shifts), np.int64), np.full(len(shifts), np.nan)
    _locate_quantile(run.group_ids, counts, quantile, entry_indices, fractions)
    if run.negatives.weight_offset is not None:
        _locate_weighted_quantile(
            run.group_ids, counts, _get_summable_weights(run), quantile, entry_indices, fractions
        )
    lower, upper = run.scores[entry_indices], run.scores[entry_indices + (fractions > 0)]
    if is_coarse := shifts.any():
        lower, upper = compute_bin_edges(lower, shifts), compute_bin_edges(upper, shifts)
    difference = upper - lower
    interpolated = np.where(
        fractions < 0.5, lower + difference * fractions, upper - difference * (1 - fractions)
    )
    low, high = interpolated if is_coarse else (interpolated, interpolated)
    return np.array([low + (high - low) / 2, low, high])


class _QuantileOfRowsMetric(RegressionMetric):
    """A quantile of one value for each row.

    Args:
        max_bins: The maximum number of distinct values to store, at 16 bytes each. Above it, the
            result is the midpoint of `bounds()`. None stores all values, and is exact.
    """

    quantile: float
    _supports_group_view = False

    def __init__(self, *, max_bins: int | None = None, **params: Param) -> None:
        super().__init__(**params)
        self.max_bins = None if max_bins is None else validate_integer("max_bins", max_bins, 2)

    def _create_spec(self) -> Spec:
        return _ValuesSpec(
            RegressionValidator(self, defers_validation=False), self.max_bins, multilabel=True
        )

    def _create_view(
        self, leaf: Leaf, guard: ReadGuard | None = None, group_id: int = 0
    ) -> View | None:
        return View(leaf)

    def _compute_bounds(self, leaf: Leaf) -> Array:
        assert isinstance(leaf, Histogram)
        outputs = [
            _compute_quantile_bounds(run, shifts, self.quantile) for run, shifts in leaf.get_runs()
        ]
        return np.stack(outputs or [np.full((3, leaf.group_count), np.nan)], axis=-1)

    def _compute_value(self, view: View) -> Array:
        return self._compute_bounds(view.state)[0]

    def bounds(self) -> tuple[Result, Result]:
        """Return (low, high) around the exact value. They differ once values are binned."""
        with self._read_state() as state, np.errstate(all="ignore"):
            _, low, high = self._compute_bounds(self._get_leaf(state))[:, 0]
        return (float(low.mean()), float(high.mean())) if self._is_scalar else (low, high)


class ErrorQuantile(_QuantileOfRowsMetric):
    """A quantile of the absolute error.

    With equal weights it interpolates as NumPy does by default. With unequal ones it is
    scikit-learn's averaged inverted CDF, so scaling the weights changes nothing. Weights count as
    equal if every distinct value has the same mean weight.

    Args:
        quantile: A number from 0 to 1.

    >>> ErrorQuantile(0.75)([0, 0, 0], [1, -2, 10])
    6.0
    """

    _value_range = NON_NEGATIVE

    def __init__(self, quantile: float, **params: Param) -> None:
        super().__init__(**params)
        self.quantile = validate_float("quantile", quantile, 0, 1)

    @property
    def name(self) -> str:
        return f"{super().name}@{self.quantile!r}"


class MedianAE(_QuantileOfRowsMetric):
    """The median absolute error, which is `ErrorQuantile(0.5)`.

    >>> MedianAE()([0, 0, 0], [1, -2, 10])
    2.0
    >>> MedianAE()([0, 0, 0], [1, -2, 10], w=[0.1, 0.1, 0.3])
    10.0
    """

    quantile, _value_range = 0.5, NON_NEGATIVE


class Quantile(ValueMetric, ErrorQuantile):
    """A quantile of any value, such as a latency. It takes `update(value, w=None)`.

    It interpolates and applies weights as `ErrorQuantile` does.

    >>> Quantile(0.5)([1, 2, 4, 9])
    3.0
    """

    _value_range = ANY_VALUE

    def _create_spec(self) -> Spec:
        return _ValuesSpec(
            ValueValidator(self, defers_validation=False), self.max_bins, multilabel=True
        )
