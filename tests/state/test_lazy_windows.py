"""Windows that are rarely read defer their updates, and skip rows that expire while deferred."""

import numpy as np
import pytest
from helpers import assert_raises_unchanged, select_rows, update_metric

import streammetrics as sm
from streammetrics.errors import MergeError, RevertError
from streammetrics.state.containers.state_set import StateSet
from streammetrics.testing import same_bits

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")

STREAM_ROWS = 300_000


class HalfError(sm.MeanMetric):
    def term(self, y_true, y_pred):
        return (y_true - y_pred) / 2


INNER_METRICS = {
    "collection": sm.Metrics(["mae", "r2", "max_error", "median_ae"]),
    "custom term": HalfError(),
    "omitting": sm.MAE(nan_policy="omit"),
    "padded": sm.F1("macro", ignore_index=2),
    "groups": sm.GroupBy("accuracy"),
    "numbered rows": sm.Interval("mae"),
}
WINDOWS = {
    "small rolling": lambda inner: sm.Rolling(inner, 700),
    "large rolling": lambda inner: sm.Rolling(inner, 100_000),
    "one step": lambda inner: sm.TimeWindow(inner, 5, 5),
    "steps": lambda inner: sm.TimeWindow(inner, 12, 1),
}


@pytest.mark.parametrize("anomaly", ["none", "weights of 0 at the end", "late rows", "early row"])
@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("inner", INNER_METRICS)
def test_small_calls_give_the_same_state_as_one_batch(inner, window, anomaly, rng):
    y_true, y_pred = rng.integers(0, 4, (2, STREAM_ROWS)) * 1.0
    keys = {"by": rng.integers(0, 5, STREAM_ROWS)} if inner == "groups" else {}
    y_true[rng.integers(600, STREAM_ROWS, 50 * (inner == "omitting"))] = np.nan
    y_true[-20_000:] = 2 if inner == "padded" else y_true[-20_000:]
    t = np.arange(STREAM_ROWS) / 1000 + rng.random(STREAM_ROWS) / 2
    if anomaly == "weights of 0 at the end":
        keys["w"] = np.where(np.arange(STREAM_ROWS) < STREAM_ROWS - 30_000, 0.5, 0)
    t -= 40.0 * (rng.random(STREAM_ROWS) < 1e-4 * (anomaly == "late rows"))
    t[70_000] += 100 * (anomaly == "early row")
    keys |= {"t": t} if "step" in window else {}
    streamed = WINDOWS[window](INNER_METRICS[inner])
    for start in range(0, STREAM_ROWS, 600):
        rows = slice(start, start + 600)
        streamed.update(
            y_true[rows], y_pred[rows], **{name: column[rows] for name, column in keys.items()}
        )
    batch = update_metric(streamed.clone(), y_true, y_pred, **keys)
    assert same_bits(streamed.get(), batch.get())
    assert streamed.to_bytes() == batch.to_bytes()
    assert getattr(streamed, "n_late", 0) == getattr(batch, "n_late", 0)


@pytest.mark.parametrize("window", ["small rolling", "steps"])
def test_rows_that_expire_while_buffered_never_reach_the_state(window, monkeypatch):
    staged_sizes, stage = [], StateSet.stage_update
    monkeypatch.setattr(
        StateSet, "stage_update", lambda *args: staged_sizes.append(args[1].size) or stage(*args)
    )
    streamed, rows = WINDOWS[window]("mae"), np.ones(500)
    for second in range(2000):
        streamed.update(rows, 3 * rows, **({"t": second} if window == "steps" else {}))
    assert streamed.get() == 2
    assert sum(staged_sizes) < 10_000


def test_revert_raises_after_rows_expired_while_buffered():
    window, rows = sm.TimeWindow("mae", 3, 1), np.ones(500)
    window.update(rows, rows, t=100)
    window.revert(rows, rows, t=100)
    for second in [*range(20), 100]:
        window.update(rows, rows, t=second)
    with pytest.raises(RevertError, match="expired"):
        window.revert(rows, rows, t=100)


def test_a_call_is_validated_against_deferred_rows():
    window, rows = sm.Rolling(sm.GroupBy("mae"), 100_000), np.ones(1000)
    for call_index in range(300):
        window.update(rows, rows, by=7 if call_index == 250 else 0)
    with pytest.raises(MergeError, match="both the key 7 and the key '7'"):
        window.update(1, 1, by="7")


@pytest.mark.parametrize(
    "inner",
    [sm.Metrics(["rmse", "r2"]), sm.GroupBy("f1_macro"), sm.MaxError(), sm.MedianAE()],
    ids=repr,
)
def test_alternating_batch_sizes_from_reused_arrays_equal_one_batch(inner, rng):
    sizes = [20_000, 17_000, 5, 30_000, 30_000, 30_000, 1, 1, 300, 90_000, 16_384, 2, 40_000]
    columns = rng.integers(0, 300, (3, sum(sizes)))
    streamed, reused = sm.Rolling(inner, 50_000), np.empty((3, max(sizes)), np.int64)

    def apply_rows(metric, y_true, y_pred, key):
        return update_metric(
            metric, y_true, y_pred, **({"by": key % 3} if isinstance(inner, sm.GroupBy) else {})
        )

    for call_index, stop in enumerate(np.cumsum(sizes)):
        reused[:, : sizes[call_index]] = columns[:, stop - sizes[call_index] : stop]
        apply_rows(streamed, *reused[:, : sizes[call_index]])
        reused[:] = 0
        expected = apply_rows(inner.clone(), *columns[:, max(stop - 50_000, 0) : stop])
        if call_index % 3:
            assert same_bits(streamed.get(), expected.get()), call_index
        if call_index % 5 == 4:
            assert sm.from_bytes(streamed.to_bytes()).total() == expected
    assert streamed.total() == expected


def test_large_batches_of_ranked_lists_equal_one_batch(rng):
    metric, rankings = sm.Metrics([sm.CatalogCoverage(2, 10**6), "mrr@2"]), []
    window = sm.Rolling(metric, 25_000)
    for _ in range(3):
        rankings.append(rng.integers(0, 10**6, (20_000, 3)))
        window.update(rankings[-1][:, 1], rankings[-1])
    window_rankings = np.concatenate(rankings)[-25_000:]
    assert window.get() == metric(window_rankings[:, 1], window_rankings)


def test_a_rejected_large_batch_leaves_the_window_unchanged():
    window = update_metric(sm.Rolling("mae", 50_000), np.ones(30_000), np.zeros(30_000))
    with assert_raises_unchanged(window, "row 29999"):
        window.update(np.ones(30_000), np.r_[np.zeros(29_999), np.nan])


@pytest.mark.parametrize("late_rows", [slice(0), slice(20_480, 21_504), slice(9_001, 9_002)])
def test_ascending_times_expire_in_blocks_and_late_rows_are_counted(late_rows):
    t, window = np.arange(STREAM_ROWS) / 1000 + 50, sm.TimeWindow("mae", 12, 1)
    errors = np.arange(STREAM_ROWS) % 7 * 1.0
    t[late_rows] -= 40
    for start in range(0, STREAM_ROWS, 512):
        rows = slice(start, start + 512)
        window.update(errors[rows], 0 * errors[rows], t=t[rows])
    assert window.get() == errors[-12_000:].mean()
    assert window.n_late == len(t[late_rows])
    assert window == update_metric(window.clone(), errors, 0 * errors, t=t)


@pytest.mark.parametrize("inner", ["mae", "f1_macro", "roc_auc", "max_error", "groups"])
def test_a_time_window_read_after_each_row_equals_a_batch(inner, rng):
    inner = sm.GroupBy(sm.Metrics(["accuracy", "mae"])) if inner == "groups" else inner
    window, row_count = sm.TimeWindow(inner, period=40, step=2), 3000
    y_true, y_pred = rng.integers(0, 2, (2, row_count))
    times = np.cumsum(
        rng.choice([0, 0.5, 3, 70], row_count, p=[0.3, 0.6, 0.098, 0.002])
    ) - rng.exponential(8, row_count)
    keywords = {"t": times, "w": rng.choice([1, 0.3], row_count)}
    keywords |= {} if isinstance(inner, str) else {"by": rng.integers(0, 5, row_count)}
    for i in range(row_count):
        arguments, keys = select_rows((y_true, y_pred), keywords, i)
        window.update(*arguments, **keys)
        value = window.get()
        if i % 97 == 0 or i == row_count - 1:
            arguments, keys = select_rows((y_true, y_pred), keywords, np.arange(i + 1))
            batch = update_metric(window.clone(), *arguments, **keys)
            assert same_bits(value, batch.get()), i
    assert window == batch
