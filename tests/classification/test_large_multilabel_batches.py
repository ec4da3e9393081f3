"""Multilabel batches above the default size thresholds, against NumPy."""

import numpy as np
from helpers import approx_equal

import streammetrics as sm


def test_multilabel_counts_can_exceed_the_outlier_threshold_in_one_call(rng):
    y_true, y_pred = rng.random((2, 400, 9000)) < 0.3
    weights = rng.random(400)
    weights[0] = 1e-80
    metric = sm.F1("samples", multilabel=True)
    metric.update(y_true, y_pred, weights)
    row_scores = 2 * (y_true & y_pred).sum(1) / (y_true.sum(1) + y_pred.sum(1))
    assert metric.get() == approx_equal(np.average(row_scores, weights=weights))
    assert metric == sm.from_bytes(metric.to_bytes())
