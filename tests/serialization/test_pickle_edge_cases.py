"""Pickling preserves string labels and shares no state."""

import pickle

from helpers import update_metric

import streammetrics as sm


def test_an_unpickled_metric_is_equal_and_independent():
    metric = update_metric(sm.Recall(average=None), ["1", "2", "2"], ["1", "2", "1"])
    restored = pickle.loads(pickle.dumps(metric))
    assert restored == metric
    assert (update_metric(restored, "1", "2").get(), metric.get()) == (
        {"1": 0.5, "2": 0.5},
        {"1": 1.0, "2": 0.5},
    )
