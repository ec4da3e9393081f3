"""Input validation of regression metrics."""

import numpy as np
import pytest
from helpers import assert_raises_unchanged, update_metric
from metric_cases import Huber
from regression_oracles import ORACLES

import streammetrics as sm

METRICS = [*ORACLES, sm.MaxError, sm.MeanError, sm.SMAPE, sm.WAPE, sm.Pearson, Huber]
METRICS += [sm.QuantileLoss, sm.WeightedQuantileLoss, sm.QuantileCoverage]


@pytest.mark.parametrize(
    ("cls", "invalid", "argument_name"),
    [
        (cls, invalid, argument_name)
        for cls in METRICS
        for invalid in (np.nan, np.inf, -np.inf)
        for argument_name in ("y_true", "y_pred")
        if not (cls is sm.QuantileCoverage and argument_name == "y_pred" and np.isinf(invalid))
    ],
)
def test_every_term_detects_a_missing_value(cls, invalid, argument_name):
    arguments = {"y_true": np.ones(40), "y_pred": np.ones(40)}
    metric = update_metric(update_metric(cls(), **arguments), 1.0, 1.0)
    with assert_raises_unchanged(metric, f"{argument_name} at row 0"):
        metric.update(**{"y_true": 1.0, "y_pred": 1.0, argument_name: invalid})
    metric.update(**arguments)
    arguments[argument_name][17] = invalid
    with assert_raises_unchanged(metric, f"{argument_name} at row 17.*nan_policy"):
        metric.update(**arguments)
    assert update_metric(cls(nan_policy="omit"), **arguments).n_skipped == 1
    assert update_metric(cls(), **arguments, w=np.arange(40) != 17).n == 39


def test_overflow_and_out_of_domain_values_raise():
    with assert_raises_unchanged(update_metric(sm.MSE(), 1.0, 2.0), "row 2.*overflows") as metric:
        metric.update([0, np.nan, 1e200], [0, 0, 0], w=[1, 0, 1])
    for row in ((1e200, 0.0), (10**400, 0.0), (1e10, 0.0, 1e300)):
        with assert_raises_unchanged(
            update_metric(metric, row[0] and type(row[0])(1), 2.0), "overflows|too large"
        ):
            metric.update(*row)
    with assert_raises_unchanged(
        update_metric(sm.RMSLE(), 1.0, 2.0), "y_pred at row 0.*-1"
    ) as metric:
        metric.update(1.0, -1.0)
    with assert_raises_unchanged(
        update_metric(sm.MAPE(), 1.0, 2.0), "y_true at row 0 is 0"
    ) as metric:
        metric.update(0.0, 1.0)


def test_the_output_count_cannot_change():
    metric = update_metric(sm.MSE(), np.ones((2, 3)), np.ones((2, 3)))
    for y in (np.ones((2, 2)), np.ones(3), 1.0):
        with assert_raises_unchanged(metric, "expected 3 as"):
            metric.update(y, y)
    with assert_raises_unchanged(update_metric(sm.MSE(), 1.0, 2.0), "expected 1 as") as single:
        single.merge(metric)
    metric.revert(np.ones((2, 3)), np.ones((2, 3)))
    assert update_metric(metric, 1.0, 3.0).get() == 4


@pytest.mark.parametrize(
    ("metric", "valid", "invalid", "message"),
    [
        (sm.IntervalScore(0.1), (0.0, [1.0, 2.0]), (0.0, [2.0, 1.0]), "low end"),
        (
            sm.IntervalScore(0.1),
            (np.zeros(3), np.ones((3, 2))),
            (np.zeros(3), np.eye(3, 2)),
            "low end",
        ),
        (sm.TweedieDeviance(2), (1.0, 2.0), (1e9, 1e-300), "overflow|large"),
        (sm.TweedieDeviance(9), (1.0, 2.0), (1.0, 1e-40), "overflow|large"),
    ],
)
def test_an_invalid_row_among_buffered_calls_raises_immediately(metric, valid, invalid, message):
    for _ in range(20):
        metric.update(*valid)
    with pytest.raises(ValueError, match=message):
        metric.update(*invalid)
    assert metric.n == 20 * np.size(valid[0])
