"""Infinite interval bounds and quantiles are predictions, not missing values."""

from math import inf

import pytest
from helpers import assert_raises_unchanged, update_row_by_row

import streammetrics as sm

pytestmark = pytest.mark.parametrize("nan_policy", ["raise", "omit"])


@pytest.mark.parametrize(
    ("cls", "y_true", "y_pred", "expected"),
    [
        (sm.IntervalCoverage, [1, 7, 5, 4], [[0, 2], [-inf, inf], [0, 2], [3, inf]], 0.75),
        (sm.IntervalCoverage, [1, 1, 5, 0], [[0, 2], [1.2, 0.9], [4, 6], [inf, -inf]], 0.5),
        (sm.QuantileCoverage, [1, 7, 5, 4], [2, inf, -inf, inf], 0.75),
    ],
)
def test_coverage_counts_infinite_and_crossed_bounds(cls, y_true, y_pred, expected, nan_policy):
    metric = cls(nan_policy=nan_policy)
    assert metric.clone()(y_true, y_pred) == expected
    assert update_row_by_row(metric.clone(), y_true, y_pred).get() == expected
    window = update_row_by_row(sm.Rolling(metric, 4), y_true, y_pred)
    assert sm.from_bytes(window.to_bytes()).get() == expected


def test_an_infinite_interval_score_raises(nan_policy):
    with assert_raises_unchanged(
        sm.IntervalScore(0.1, nan_policy=nan_policy), "row 1 .*score is infinite"
    ) as metric:
        metric.update([1, 7], [[0, 2], [-inf, inf]])
