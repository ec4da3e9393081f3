"""Numerical and memory edge cases of regression metrics."""

import gc
import math
import tracemalloc

import numpy as np
from helpers import approx_equal, assert_raises_unchanged, update_metric

import streammetrics as sm


def test_a_large_offset_causes_no_cancellation_error():
    y, p = 1e9 + np.array([0, 1, 2, 5]), 1e9 + np.array([1, 1, 3, 3])
    assert update_metric(sm.R2(), y, p).get() == 4 / 7
    assert update_metric(sm.Pearson(), y, p).get() == approx_equal(6 / math.sqrt(56))


def test_a_constant_target_gives_the_conventional_r2_and_pearson():
    assert update_metric(sm.R2(), [2.5] * 3, [2.5, 2.0, 4.0]).get() == 0.0
    assert update_metric(sm.R2(), [2.5] * 3, [2.5] * 3).get() == 1.0
    assert math.isnan(update_metric(sm.Pearson(), [2.5] * 3, [1, 2, 3]).get())


def test_mape_rejects_or_omits_a_zero_target():
    with assert_raises_unchanged(sm.MAPE(), "y_true at row 1") as metric:
        metric.update([4, 0, 10], [5, 1, 5])
    metric = update_metric(sm.MAPE(nan_policy="omit"), [4, 0, 10], [5, 1, 5])
    assert (metric.get(), metric.n, metric.n_skipped) == (3 / 8, 2, 1)


def test_merged_moments_equal_one_pass():
    a, b = (
        update_metric(sm.Pearson(), [1, 2], [2, 1]),
        update_metric(update_metric(sm.Pearson(), 10, 7), 11, 14),
    )
    metric = sm.merge([sm.Pearson(), a, b])
    assert metric.get() == metric.get() == approx_equal(84 / math.sqrt(8692))
    assert metric.get() == update_metric(sm.Pearson(), [1, 2, 10, 11], [2, 1, 7, 14]).get()
    assert a.get() == -1


def test_memory_does_not_grow_with_the_row_count():
    metric, allocated_bytes = sm.Pearson(), []
    for _ in range(2000):  # compiles
        metric.update([1, 2, 3], [1, 3, 2])
    tracemalloc.start()
    for _ in range(2):
        for _ in range(49_000):
            metric.update([1, 2, 3], [1, 3, 2])
        gc.collect()
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert (metric.get(), metric.n) == (1 / 2, 300_000)
    assert allocated_bytes[1] - allocated_bytes[0] < 10_000
    assert (
        len(metric.to_bytes())
        < len(update_metric(metric.clone(), [1, 2, 3], [1, 3, 2]).to_bytes()) + 50
    )
