"""`Rolling`: the metric of the last `size` rows."""

import numpy as np
import pytest
from helpers import assert_raises_unchanged, update_metric

import streammetrics as sm


@pytest.mark.parametrize("size", [1, 50, 5000])
@pytest.mark.parametrize("inner", ["mse", "max_error", "r2"])
def test_a_window_equals_a_new_metric_of_its_rows(size, inner, rng):
    y, p = rng.normal(size=(2, 16_000))
    p[100] = 1e12
    window, start_index = sm.Rolling(inner, size), 0
    while start_index < len(y):
        stop = min(
            start_index + int(rng.choice([1, 3, 40, 700, 6000], p=[0.4, 0.2, 0.2, 0.17, 0.03])),
            len(y),
        )
        if rng.random() < 0.5:
            window.update(y[start_index:stop], p[start_index:stop])
        else:
            for row in zip(y[start_index:stop].tolist(), p[start_index:stop].tolist()):
                window.update(*row)
        start_index, rows = stop, slice(max(stop - size, 0), stop)
        expected = update_metric(window.metric.clone(), y[rows], p[rows])
        np.testing.assert_equal(window.get(), expected.get())
    assert window.total() == expected


@pytest.mark.parametrize("inner", ["f1_macro", "roc_auc", "mae"])
def test_reads_after_each_row_equal_batch_results(inner, rng):
    y, p = rng.integers(0, 2, 9000).tolist(), rng.integers(0, 9, 9000).tolist()
    window, cumulative = sm.Rolling(inner, 300), sm.Metrics([inner])
    for i, row in enumerate(zip(y, p), 1):
        values = update_metric(window, *row).get(), update_metric(cumulative, *row).get()
        if i % 700 == 0:
            assert (
                values[0]
                == update_metric(window.metric.clone(), y[i - 300 : i], p[i - 300 : i]).get()
            )
            assert values[1] == update_metric(cumulative.clone(), y[:i], p[:i]).get()


def test_a_window_counts_valid_rows_and_evicts_old_groups():
    window = update_metric(
        sm.Rolling(sm.Mean(nan_policy="omit"), 2), [1, 2, np.nan, 50, 4], [1, 1, 1, 0, 1]
    )
    assert (window.get(), window.n, window.n_skipped) == (3, 2, 1)
    window = sm.Rolling(sm.GroupBy("mean"), 10)
    for start in range(0, 30_000, 5):
        window.update(np.ones(5), by=np.arange(start, start + 5))
    assert window._core.buffered_state.state.count_entries() < 10_000
    assert list(window.get()) == list(range(29_990, 30_000))


def test_a_window_validates_rows_that_it_evicts_immediately():
    with assert_raises_unchanged(sm.Rolling("mse", 1), "row 1") as window:
        window.update([0, np.nan, 0], [0, 0, 0], w=[0, 1, 1])


def test_a_window_copies_its_input():
    p = np.array([1.0, 3.0])
    metric = update_metric(sm.Rolling(sm.MAE(), size=2), [0, 0], p)
    p[:] = 50
    assert update_metric(metric, 0, 5).get() == 4.0


def test_an_evicted_outlier_leaves_no_rounding_error():
    metric = sm.Rolling(sm.MAE(), size=2)
    for error in (1e18, 1, 2):
        metric.update(0, error)
    assert metric.get() == 1.5


def test_a_window_counts_rows_and_resets():
    metric = update_metric(update_metric(sm.Rolling(sm.Mean(), size=3), [1, 2, 3, 4, 5]), 9)
    assert metric.get() == 6.0
    metric.reset()
    assert update_metric(metric, 7).get() == 7.0
