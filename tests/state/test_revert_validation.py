"""`revert` raises if it would make a sum of non-negative terms negative."""

import numpy as np
import pytest
from helpers import approx_equal, update_metric

import streammetrics as sm

NEGATIVE_SUM_CASES = [
    *[(name, (1.0, 2.0), (1.0, 100.0)) for name in ("mae", "rmse", "mape", "wape", "r2")],
    (sm.QuantileLoss(0.3), (1.0, 2.0), (1.0, 100.0)),
    (sm.TweedieDeviance(1), (1.0, 2.0), (1.0, 100.0)),
    (sm.CRPS(), ([1.0], [[1.0, 2.0]]), ([1.0], [[50.0, 60.0]])),
    ("log_loss", (1, 0.9), (1, 0.001)),
    (sm.CalibrationError(), (1, 0.9), (1, 0.1)),
    ("ndcg@2", ({"a": 1}, ["b", "c"]), ({"a": 1}, ["a", "c"])),
]


@pytest.mark.parametrize(
    ("member", "added", "reverted"), NEGATIVE_SUM_CASES, ids=lambda value: str(value)[:12]
)
def test_revert_rejects_a_negative_sum(member, added, reverted):
    metric, expected = sm.Metrics([member]), sm.Metrics([member])
    for _ in range(4):
        metric.update(*added)
    metric.revert(*added)
    with pytest.raises(sm.StreamMetricsError, match="non-negative"):
        metric.revert(*reverted)
    for _ in range(3):
        expected.update(*added)
    assert metric == expected


@pytest.mark.parametrize("is_batch", [False, True])
def test_revert_checks_each_group_and_step(is_batch):
    for metric, name, keys in (
        (sm.GroupBy("mae"), "by", "ab"),
        (sm.TimeWindow("mae", 100, 10), "t", (5, 15)),
    ):
        for _ in range(3):
            metric.update(0.0, 1.0, **{name: keys[0]})
            metric.update(0.0, 1000.0, **{name: keys[1]})
        row = ([0.0, 0.0], [50.0, 50.0]) if is_batch else (0.0, 100.0)
        with pytest.raises(sm.StreamMetricsError, match="non-negative"):
            metric.revert(*row, **{name: keys[0]})
        assert metric.n == 6


def test_signed_sums_may_become_negative():
    metric = sm.Metrics(["mean_error", "pearson", "explained_variance", "r2"])
    rows = [(-1.0, 2.0), (-4.0, -9.0), (2.0, -5.0), (50.0, 80.0)]
    for row in rows:
        metric.update(*row)
    metric.revert(*rows[-1])
    assert metric == update_metric(metric.clone(), *zip(*rows[:-1]))


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_rounding_of_a_deviance_rejects_no_valid_revert(power, rng):
    metric, y_true = sm.TweedieDeviance(power), rng.uniform(1, 1e6, 50)
    metric.update(y_true, y_pred := np.nextafter(y_true, 0))
    for row in zip(y_true[1:], y_pred[1:]):
        metric.revert(*row)
    assert metric.get() == approx_equal(0, 1e-6)
