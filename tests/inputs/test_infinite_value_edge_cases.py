"""NaN is a missing value in inputs that accept infinity."""

from math import inf, nan

import pytest
from helpers import assert_raises_unchanged, update_metric

import streammetrics as sm

pytestmark = pytest.mark.parametrize("nan_policy", ["raise", "omit"])


def test_nan_is_missing_beside_infinite_values(nan_policy):
    for metric, y_pred in [
        (sm.IntervalCoverage(nan_policy=nan_policy), [[0, inf], [nan, inf]]),
        (sm.BrierScore(from_logits=True, nan_policy=nan_policy), [inf, nan]),
        (sm.Accuracy(threshold=0, nan_policy=nan_policy), [inf, nan]),
    ]:
        if nan_policy == "omit":
            assert (update_metric(metric, [1, 1], y_pred).n, metric.n_skipped) == (1, 1)
        else:
            with assert_raises_unchanged(metric, "row 1 is missing"):
                metric.update([1, 1], y_pred)
