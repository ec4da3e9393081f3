"""`Delayed` joins predictions with labels that arrive separately."""

import time

import numpy as np
import pandas as pd
import pytest
from helpers import assert_raises_unchanged, update_metric

import streammetrics as sm

WAIT, END_TIME = 50, 10_000


def generate_events(rng, row_count=900):
    """Ids are reused after they expire. Labels are early, late, duplicated or missing."""
    t = np.arange(row_count) * 3
    predictions = pd.DataFrame(
        {
            "id": np.arange(row_count) % 100,
            "t": t,
            "p": rng.random(row_count),
            "g": rng.integers(0, 3, row_count),
        }
    )
    labels = predictions.sample(row_count, replace=True, random_state=1)[["id", "t"]]
    labels["t"] += rng.choice([-WAIT - 1, -WAIT, -7, 0, 9, WAIT, WAIT + 1], row_count)
    labels = labels.drop_duplicates().assign(y=lambda frame: rng.integers(0, 2, len(frame)))
    return predictions, labels.sort_values("t")


def replay_batches(monitor, predictions, labels, period, format_id=int):
    for start in range(-300, 3000, period):
        prediction_batch, label_batch = (
            frame[frame.t.between(start, start + period - 1)] for frame in (predictions, labels)
        )
        if period > 1:
            monitor.predicted(
                prediction_batch.id.map(format_id),
                prediction_batch.p,
                t=prediction_batch.t,
                by=prediction_batch.g,
            )
            monitor.observed(label_batch.id.map(format_id), label_batch.y, t=label_batch.t)
        if start == 1500:
            monitor = sm.from_bytes(monitor.to_bytes())
    return monitor


def replay_rows(monitor, predictions, labels):
    for row in pd.concat([predictions, labels]).sort_values("t", kind="stable").itertuples():
        if np.isnan(row.y):
            monitor.predicted(row.id, row.p, t=row.t, by=int(row.g))
        else:
            monitor.observed(row.id, int(row.y), t=row.t)
    return monitor


@pytest.mark.parametrize("default", [None, 0])
def test_delayed_equals_a_join_followed_by_one_pass(default, rng):
    predictions, labels = generate_events(rng)
    pairs = predictions.merge(labels, on="id", suffixes=("", "_label"))
    pairs = (
        pairs[(pairs.t - pairs.t_label).abs() <= WAIT].sort_values("t_label").drop_duplicates("t")
    )
    rows = pairs if default is None else predictions.merge(pairs[["t", "y"]], "left").fillna(0)
    inner = sm.GroupBy(sm.Metrics(["log_loss", "roc_auc"]))
    expected, template = (
        update_metric(inner.clone(), rows.y, rows.p, by=rows.g),
        sm.Delayed(inner, WAIT, default),
    )
    shards = ((predictions[predictions.id % 3 == i], labels[labels.id % 3 == i]) for i in range(3))
    for monitor in (
        replay_rows(template.clone(), predictions, labels),
        replay_batches(template.clone(), predictions, labels, 30, "id {}".format),
        sm.merge(replay_batches(template.clone(), *shard, 60) for shard in shards),
    ):
        before = monitor.copy()
        assert monitor.get(now=END_TIME) == expected.get() and monitor == before
        monitor.advance(END_TIME)
        assert (monitor.total(), monitor.n_pending) == (expected, 0)
        assert monitor.n_unmatched == len(labels) + len(predictions) - len(pairs) - len(rows)


def test_predictions_and_labels_from_different_workers_join_on_merge():
    a, b = (sm.Delayed("accuracy", 9, default="no") for _ in range(2))
    a.predicted([1, 2], ["yes", "no"], t=5, w=[3, 1])
    b.observed([1, 1], ["no", "yes"], t=[8, 6])
    assert sm.merge(a, b) == sm.merge(b, a) and sm.merge(a, b).get(now=99) == 1.0


def test_a_stalled_label_stream_does_not_emit_default_labels():
    monitor = sm.Delayed(sm.TimeWindow("brier_score", 100), WAIT, default=0)
    monitor.predicted(range(5000), np.ones(5000), t=np.arange(5000))
    assert (monitor.n, monitor.n_pending) == (0, 5000)
    monitor.observed(range(5000), 1, t=np.arange(5000) + 1)
    assert (monitor.get(), monitor.n_unmatched) == (0, 0)


def test_an_invalid_row_raises_in_the_call_that_passes_it():
    monitor = sm.Delayed(sm.GroupBy("log_loss"), WAIT)
    for i, p in enumerate([0.2, 0.8, 0.5]):
        monitor.predicted(i, p, t=0, by=1)
    monitor.observed(7, 0, t=0)
    for call, message in [
        (lambda: monitor.predicted(5, 1.5, t=0, by=1), "y_pred"),
        (lambda: monitor.predicted(5, 0.5, t=0), "by"),
        (lambda: monitor.predicted(5, 0.5, t=0, by="1"), "both the key"),
        (lambda: monitor.predicted(1, 0.5, t=0, by=1), "waiting"),
        (lambda: monitor.predicted([7, 8, 8], [0.5] * 3, t=0, by=1), "row 2.*waiting"),
        (lambda: monitor.predicted(5, 0.5, t=time.time() + 3600, by=1), "clock"),
        (lambda: monitor.observed(1, 2, t=0), "y_true"),
        (lambda: monitor.observed(1, -1, t=0), "-1"),
        (lambda: monitor.observed(1, None, t=0), "missing"),
    ]:
        with assert_raises_unchanged(monitor, message):
            call()


def test_rejected_batches_of_new_ids_do_not_exhaust_the_index():
    monitor = sm.Delayed("mae", WAIT)
    monitor.predicted(0, 1.0, t=0)
    for start in range(1, 10_000, 500):
        with pytest.raises(sm.errors.InputError, match=r"row 500.*waiting"):
            monitor.predicted([*range(start, start + 500), 0], np.ones(501), t=0)
    monitor.predicted(range(1, 1000), np.ones(999), t=0)
    monitor.observed(range(1000), np.arange(1000.0), t=1)
    assert (monitor.get(), monitor.n_pending) == (np.abs(np.arange(1000) - 1).mean(), 0)


def test_a_label_without_a_prediction_stays_pending_after_most_rows_are_emitted():
    monitor = sm.Delayed("mae", WAIT)
    monitor.predicted(range(500), np.ones(500), t=0)
    monitor.observed(range(499), np.full(499, 3.0), t=0)
    assert monitor.n_pending == 1
    monitor.observed([499, 500], [3.0, 3.0], t=0)
    assert (monitor.get(), monitor.n, monitor.n_pending) == (2.0, 500, 1)


@pytest.mark.parametrize("factory", ["pandas.DataFrame", "polars.DataFrame", "pyarrow.table"])
def test_the_columns_of_a_table_of_scores_are_matched_by_name(factory):
    library, name = factory.split(".")
    scores = getattr(pytest.importorskip(library), name)({"b": [0.8, 0.7], "a": [0.2, 0.3]})
    delayed = sm.Delayed(sm.LogLoss(labels=["a", "b"]), wait=5)
    delayed.predicted([1, 2], scores, t=1)
    delayed.observed([2, 1], ["a", "b"], t=2)
    assert delayed.get() == pytest.approx(-(np.log(0.3) + np.log(0.8)) / 2)
    members = sm.Metrics([sm.LogLoss(labels=["a", "b"]), sm.BrierScore(labels=["b", "a"])])
    with pytest.raises(sm.StreamMetricsError, match="order differently"):
        sm.Delayed(members, wait=5).predicted([1, 2], scores, t=1)
