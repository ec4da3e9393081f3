"""Areas under curves that are read after each call equal those of one batch."""

import numpy as np
import pytest
from block_cases import generate_tied_scores
from helpers import approx_equal, update_metric

import streammetrics as sm
from streammetrics.testing import same_bits

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*max_bins")]


@pytest.mark.parametrize("weights", [[0.1, 3.0], [1e-90, 1.0], [5e-324, 1e50]], ids=str)
@pytest.mark.parametrize("metric", [sm.ROCAUC(), sm.AveragePrecision()], ids=repr)
def test_a_weighted_area_read_after_each_row_equals_one_batch(metric, weights, rng):
    (y_true, scores), w, streamed = (
        generate_tied_scores(rng, 5000),
        rng.choice(weights, 5000),
        metric.clone(),
    )
    for i, row in enumerate(zip(y_true.tolist(), scores.tolist(), w.tolist()), 1):
        value = update_metric(streamed, *row).get()
        if i < 30 or i % 313 == 0:
            assert streamed.n == i  # Reading `n` merges the unsorted rows into the histogram.
            assert same_bits(streamed.get(), value)
            assert same_bits(
                value, update_metric(metric.clone(), y_true[:i], scores[:i], w[:i]).get()
            )
    assert (streamed._core.buffered_state.view is not None) == (weights[0] == 0.1)


@pytest.mark.parametrize("rows_per_step", [1, 7, 900])
@pytest.mark.parametrize("names", [["roc_auc"], ["average_precision", "roc_auc"]])
def test_a_time_window_of_scores_evicts_whole_steps(names, rows_per_step, rng):
    metrics = pytest.importorskip("sklearn.metrics")
    row_count, size = 12_000, 1 + rows_per_step // 300
    (y_true, y_pred), t = (
        generate_tied_scores(rng, row_count),
        np.arange(row_count) // rows_per_step - (rng.random(row_count) < 0.1) * 3,
    )
    window = sm.TimeWindow(sm.Metrics(names), 10, 1)
    for stop in range(size, row_count + 1, size):
        rows = slice(stop - size, stop)
        value = update_metric(window, y_true[rows], y_pred[rows], t=t[rows]).get()
        window_rows = np.flatnonzero(t[:stop] > t[:stop].max() - 10) if rng.random() < 0.01 else []
        if len(set(y_true[window_rows])) == 2:
            assert value["roc_auc"] == approx_equal(
                metrics.roc_auc_score(y_true[window_rows], y_pred[window_rows])
            )
            assert same_bits(
                value,
                update_metric(sm.Metrics(names), y_true[window_rows], y_pred[window_rows]).get(),
            )
        if rng.random() < 0.002:
            assert window == update_metric(window.clone(), y_true[:stop], y_pred[:stop], t=t[:stop])
