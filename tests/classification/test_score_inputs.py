"""Input formats and validation of score metrics."""

import numpy as np
import pytest
from helpers import approx_equal, assert_raises_unchanged, update_metric

import streammetrics as sm


def test_probability_dicts_are_accepted():
    assert update_metric(sm.LogLoss(), True, {False: 0.2, True: 0.8}).get() == approx_equal(
        -np.log(0.8)
    )
    assert update_metric(sm.LogLoss(), "new", {"a": 0.5, "b": 0.5}).get() == approx_equal(
        52 * np.log(2)
    )
    assert update_metric(sm.BrierScore(labels=list("abc")), "a", {"a": 0.5, "c": 0.5}).get() == 0.5
    assert (
        update_metric(
            sm.ROCAUC(pos_label="b"), ["a", "b"], [{"a": 1.0}, {"a": 0.5, "b": 0.5}]
        ).get()
        == 1
    )


@pytest.mark.parametrize(
    ("metric", "y", "p", "message"),
    [
        (sm.LogLoss(), [0, 1], [0.5, 1.5], "y_pred at row 1.*from_logits=True"),
        (sm.LogLoss(), [0, 1], [[0.5, 0.5], [0.5, 0.4]], "y_pred at row 1.*from_logits=True"),
        (sm.ROCAUC(), [0, 1], [[2.0, -1.0], [0.5, 0.5]], "y_pred at row 0.*from_logits=True"),
        (sm.LogLoss(), 0, {0: 0.5, 2: 0.1}, "from_logits=True"),
        (sm.BrierScore(), [0, 1], [0.5, np.nan], "y_pred at row 1.*nan_policy"),
        (sm.ROCAUC(), [0, 2], [0.5, 0.1], "y_true at row 1.*pos_label"),
        (sm.ROCAUC(), "a", {"a": 0.5, "b": 0.5}, "labels="),
        (sm.LogLoss(), np.eye(2), np.eye(2), "one-hot"),
    ],
)
def test_invalid_score_input_raises(metric, y, p, message):
    with assert_raises_unchanged(metric, message):
        metric.update(y, p)


def test_buffered_score_batches_are_validated():
    y, p = np.array([0, 1]), np.full((2, 3), 1 / 3)
    metric = update_metric(update_metric(sm.LogLoss(), y, p), y, p)
    for invalid_y, invalid_p, message in [(y + 2, p, "y_true at row 1"), (y, p * 0.9, "sum to 1")]:
        with pytest.raises(ValueError, match=message):
            metric.update(invalid_y, invalid_p)
        metric.update(y, p)
    assert metric.n == 8


@pytest.mark.parametrize("from_logits", [False, True])
def test_padding_rows_in_wide_score_matrices_are_ignored(from_logits, rng):
    y, p = rng.integers(0, 80, 50), rng.dirichlet(np.ones(80), 50)
    y[::5], p[::10] = -100, np.nan
    classes = (sm.LogLoss, sm.BrierScore, sm.CalibrationError, sm.TopKAccuracy, sm.ROCAUC)
    metric = sm.Metrics([cls(ignore_index=-100, from_logits=from_logits) for cls in classes])
    assert update_metric(metric.clone(), y, p) == update_metric(metric, y[y >= 0], p[y >= 0])
