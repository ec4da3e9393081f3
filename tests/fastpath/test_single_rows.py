"""Updates of one row: the buffer, and the kernels that compute `get` after each."""

import math
from fractions import Fraction

import numpy as np
import pytest
from helpers import assert_raises_unchanged, update_metric

import streammetrics as sm
from streammetrics.testing import same_bits

LONG_STREAM_ROWS = 40_000  # The buffer grows twice, and fills.


def generate_reals(rng, row_count):
    return rng.lognormal(size=(2, row_count)).tolist()


def generate_offset_reals(rng, row_count):
    return (1e9 + rng.normal(size=(2, row_count))).tolist()


def generate_binary(rng, row_count):
    return (rng.random((2, row_count)) < 0.4).tolist()


def generate_sparse_labels(rng, row_count):
    return (rng.zipf(1.6, (2, row_count)) % 60 * 2**40 - 2**41).tolist()


def generate_strings(rng, row_count):
    return np.char.add("w", (rng.zipf(2, (2, row_count)) % 12).astype(str)).tolist()


def generate_scores(rng, row_count):
    return rng.choice([-1, 1], row_count).tolist(), rng.random(row_count).round(3).tolist()


def generate_scored_strings(rng, row_count):
    return generate_strings(rng, row_count)[0], generate_scores(rng, row_count)[1]


CASES = {
    "mse": (sm.MSE(), generate_reals),
    "rmsle": (sm.RMSLE(), generate_reals),
    "wape": (sm.WAPE(), generate_reals),
    "r2": (sm.R2(), generate_reals),
    "r2 at an offset": (sm.R2(), generate_offset_reals),
    "explained variance": (sm.ExplainedVariance(), generate_offset_reals),
    "pearson": (sm.Pearson(), generate_offset_reals),
    "collection": (sm.Metrics(["mae", "r2", "quantile_loss@0.9"]), generate_reals),
    "f1": (sm.F1(), generate_binary),
    "f1 at a threshold": (sm.F1(threshold=0.3, pos_label="w2"), generate_scored_strings),
    "accuracy": (sm.Accuracy(), generate_strings),
    "fbeta": (sm.FBeta(0.3, "weighted"), generate_sparse_labels),
    "specificity": (sm.Specificity("micro"), generate_sparse_labels),
    "precision": (sm.Precision("macro", zero_division=math.nan), generate_strings),
    "recall of one": (sm.Recall(pos_label="w5"), generate_strings),
    "mcc": (sm.MCC(), generate_sparse_labels),
    "kappa": (sm.CohenKappa(), generate_strings),
    "log loss": (sm.LogLoss(), generate_scores),
    "brier of one": (sm.BrierScore(pos_label="w1"), generate_scored_strings),
    "auc": (sm.ROCAUC(), generate_scores),
}


def is_on_fast_path(metric):
    return metric._core.buffered_state.flusher is not None


@pytest.mark.parametrize("window", [None, 3, 700])
@pytest.mark.parametrize("name", CASES)
def test_get_after_every_row_equals_a_batch(name, window, rng):
    metric, generate_columns = CASES[name]
    row_count = LONG_STREAM_ROWS // 4
    y_true, y_pred = generate_columns(rng, row_count)
    streamed = metric.clone() if window is None else sm.Rolling(metric, window)
    checked_indexes = {*range(6), *rng.integers(0, row_count, 8).tolist(), row_count - 1}
    for i in range(row_count):
        streamed.update(y_true[i], y_pred[i])
        value = streamed.get()
        if i in checked_indexes:
            rows = slice(max(i + 1 - (window or row_count), 0), i + 1)
            batch = update_metric(
                metric.clone(), np.array(y_true[rows])[:, None], np.array(y_pred[rows])[:, None]
            )
            assert same_bits(value, batch.get()), i
    assert is_on_fast_path(streamed)
    assert (streamed if window is None else streamed.total()) == batch


@pytest.mark.parametrize("name", CASES)
def test_reverting_row_by_row_equals_a_batch_of_the_remaining_rows(name, rng):
    metric, generate_columns = CASES[name]
    y_true, y_pred = generate_columns(rng, 1500)
    streamed = update_metric(metric.clone(), tuple(y_true[:300]), y_pred[:300])
    for i in range(300, 1500):
        streamed.update(y_true[i], y_pred[i])
        streamed.revert(y_true[i - 300], y_pred[i - 300])
    expected = update_metric(metric.clone(), tuple(y_true[1200:]), y_pred[1200:])
    assert same_bits(streamed.get(), expected.get())
    assert is_on_fast_path(streamed)
    assert streamed == expected


@pytest.mark.parametrize("weights", [[0, 1, 2, 7], [0.1, 1.0, 3e-30, 1e20]], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_weighted_rows_after_a_batch_equal_one_batch(name, weights, rng):
    metric, generate_columns = CASES[name]
    (y_true, y_pred), w = generate_columns(rng, 300), rng.choice(weights, 300).tolist()
    streamed = update_metric(metric.clone(), y_true[:50], y_pred[:50], w[:50])
    for i in range(50, 300):
        streamed.update(y_true[i], y_pred[i], w[i])
        value = streamed.get()
        if i % 60 == 59:
            assert same_bits(
                value,
                update_metric(metric.clone(), y_true[: i + 1], y_pred[: i + 1], w[: i + 1]).get(),
            )
    assert streamed == update_metric(metric.clone(), y_true, y_pred, w)


@pytest.mark.parametrize("name", CASES)
def test_a_long_stream_with_infrequent_reads_equals_one_batch(name, rng):
    metric, generate_columns = CASES[name]
    (y_true, y_pred), streamed = generate_columns(rng, 2 * LONG_STREAM_ROWS), metric.clone()
    read_indexes = {0, 1, 2, 30_000, 30_001, 30_002, 30_003, 35_000, 60_000}
    for i in range(2 * LONG_STREAM_ROWS):
        streamed.update(y_true[i], y_pred[i])
        if i in read_indexes:
            assert same_bits(
                streamed.get(),
                update_metric(metric.clone(), y_true[: i + 1], y_pred[: i + 1]).get(),
            )
    assert streamed == update_metric(metric.clone(), y_true, y_pred)


@pytest.mark.parametrize(
    ("metric", "valid_row", "invalid_row", "message"),
    [
        (sm.MSE(), (1.0, 2.0), (1.0, math.nan), "y_pred.*missing"),
        (sm.MSE(), (1, 2), (1, 10**400), "too large"),
        (sm.MSE(), (1.0, 2.0, 1.0), (1.0, 2.0, -1.0), "not negative"),
        (sm.MAPE(), (1.0, 2.0), (0.0, 2.0), "is 0"),
        (sm.F1(), (1, 0), (1, 2), "binary labels"),
        (sm.Accuracy(), (1.0, 0.0), (1.0, 0.5), "threshold"),
        (sm.Accuracy(), ("a", "b"), ("a", 1), "one type"),
        (sm.LogLoss(), (2, {0: 0.5, 2: 0.5}), (2, {0: 1.001, 1: 0.0, 2: 0.0}), "probabilities"),
    ],
)
def test_an_invalid_row_raises_in_the_call_that_passes_it(metric, valid_row, invalid_row, message):
    metric = metric.clone()
    for _ in range(2000):
        metric.update(*valid_row)
    with pytest.raises((ValueError, TypeError), match=message):
        metric.update(*invalid_row)
    with assert_raises_unchanged(metric, message):
        metric.update(*([first, second] for first, second in zip(valid_row, invalid_row)))
    assert metric.n == 2000


def test_labels_that_round_to_the_same_float_stay_distinct():
    metric = sm.Accuracy()
    for y_true, y_pred in [(1, 1), (1, 1), (2**53, 2**53 + 1), (-(2**53) - 1, -(2**53))] * 50:
        metric.update(y_true, y_pred)
        metric.get()
    assert metric.get() == 0.5


def test_a_row_that_was_never_added_is_not_reverted():
    for metric, absent in ((sm.Accuracy(), (1, 0)), (sm.ROCAUC(), (0, 1))):
        for row in [(0, 0), (1, 1)] * 5:
            metric.update(*row)
        with pytest.raises(ValueError, match="not all in the metric"):
            metric.revert(*absent)
        assert (metric.n, metric.get()) == (10, 1.0)


@pytest.mark.parametrize("last", [2.0**-200, -(2.0**-200), 0.0])
def test_the_smallest_addend_breaks_a_rounding_tie(last):
    metric, values = sm.Mean(), [1.0, 2.0**-53, last, 0.0]
    for value in values:
        metric.update(value)
    assert metric.get() == float(sum(map(Fraction, values))) / 4
