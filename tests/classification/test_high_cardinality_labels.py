"""Memory is proportional to the observed label pairs, not to the label count squared."""

import tracemalloc

import numpy as np
import pytest
from helpers import approx_equal, update_metric
from sklearn import metrics as sk

import streammetrics as sm

SCALAR_METRIC_NAMES = [
    "kappa_linear",
    "kappa_quadratic",
    "kappa",
    "mcc",
    "balanced_accuracy",
    "f1_macro",
]


@pytest.mark.parametrize("name", [*SCALAR_METRIC_NAMES, "classification_report"])
def test_memory_is_linear_in_the_labels(name):
    labels, metric = np.arange(40_000), sm.Metrics({name: name})
    metric.clone()(labels[:5000], labels[:5000])  # Compiles the kernels.
    tracemalloc.start()
    try:
        value = update_metric(metric, labels, labels).get()[name]
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (value if name in SCALAR_METRIC_NAMES else value["accuracy"]) == 1
    assert peak_bytes < 2000 * len(labels)


@pytest.mark.parametrize("weights", ["linear", "quadratic"])
@pytest.mark.parametrize("labels", [None, list(range(900, -5, -1))])
def test_weighted_kappa_matches_scikit_learn(weights, labels, rng):
    y_true, sample_weight = rng.integers(0, 800, 3000), rng.random(3000)
    y_pred = y_true + rng.integers(0, 100, 3000)
    expected = sk.cohen_kappa_score(
        y_true, y_pred, labels=labels, weights=weights, sample_weight=sample_weight
    )
    metric = sm.CohenKappa(weights=weights, labels=labels)
    assert metric(y_true, y_pred, sample_weight) == approx_equal(expected)
    assert metric.clone()(y_true[::-1], y_pred[::-1], sample_weight[::-1]) == metric.get()
