"""Calling a metric updates it and returns the value of the batch."""

import pytest
from helpers import update_metric

import streammetrics as sm


@pytest.mark.parametrize(
    "metric",
    [sm.F1("macro"), sm.Accuracy(ignore_index=0), sm.Metrics(["mcc", "accuracy"])],
    ids=str,
)
def test_a_call_gives_the_value_of_its_batch(metric, rng):
    accumulated = metric.clone()
    for size in [8] * 30 + [3, 8]:
        y, logits = rng.integers(0, 4, size), rng.random((size, 4))
        assert metric(y, logits) == update_metric(metric.clone(), y, logits).get()
        accumulated.update(y, logits)
    assert metric == accumulated
    assert sm.MAE()([0, 0], [1, 4], sample_weight=[2, 1]) == 2
