"""Delayed with batches above the default size thresholds."""

import numpy as np
from helpers import approx_equal

import streammetrics as sm


def test_delayed_labels_join_across_batches_of_new_string_ids():
    metric = sm.Delayed("mae", wait=60)
    for step in range(40):
        ids = [f"{step}-{index}" for index in range(2500)]
        metric.predicted(ids, np.ones(2500), t=100 * step)
        metric.observed(ids, np.full(2500, step), t=100 * step + 1)
    assert (metric.get(), metric.n) == (approx_equal(np.abs(np.arange(40) - 1).mean()), 100_000)
