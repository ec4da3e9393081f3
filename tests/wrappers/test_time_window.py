"""`TimeWindow`: timestamps, late rows, merging and `revert`."""

import datetime as dt
import time
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from helpers import assert_raises_unchanged, update_metric

import streammetrics as sm

UTC = dt.UTC


def test_a_timestamp_beyond_max_ahead_is_rejected():
    now = time.time()
    window = update_metric(sm.TimeWindow("mae", 3600), 0, 1, t=now + 60)
    with assert_raises_unchanged(window, "past the clock"):
        window.update(0, 50, t=now + 7200)
    window.update(0, 50, t=now - 7200)
    assert (window.get(now=now - 1), window.n_late) == (1, 1)
    assert update_metric(sm.TimeWindow("mae", 3600, max_ahead=9000), 0, 50, t=now + 7200).n == 1


def test_time_windows_merge_shards_with_late_rows(rng):
    y, p, t = rng.normal(size=5000), rng.normal(size=5000), rng.uniform(0, 3000, 5000)
    p[t.argmin()] = 1e12
    window = sm.TimeWindow(sm.RMSE(), period=600, step=60)
    merged = sm.merge(
        update_metric(window.clone(), y[s], p[s], t=t[s])
        for s in np.array_split(np.argsort(t + 500 * y), 9)
    )
    assert merged.total() == update_metric(sm.RMSE(), y[t >= 2400], p[t >= 2400])
    assert merged == update_metric(window.clone(), y[t >= 2400], p[t >= 2400], t=t[t >= 2400])
    assert merged.get(now=3200) == update_metric(sm.RMSE(), y[t >= 2640], p[t >= 2640]).get()
    assert merged.total(now=9999).n == 0
    assert merged.series() == {
        dt.datetime.fromtimestamp(60 * step, UTC): update_metric(
            sm.RMSE(), y[t // 60 == step], p[t // 60 == step]
        ).get()
        for step in range(40, 50)
    }
    with pytest.raises(ValueError, match="now is before the newest step"):
        merged.get(now=2800)


def test_every_timestamp_type_selects_the_same_step():
    noon = dt.datetime(2024, 3, 1, 12, 0, 30)
    aware = noon.replace(tzinfo=UTC).astimezone(dt.timezone(dt.timedelta(hours=5, minutes=45)))
    timestamps = [
        noon,
        aware,
        np.datetime64(noon, "ns"),
        pd.Timestamp(noon),
        aware.timestamp(),
        int(aware.timestamp()),
    ]
    timestamps += [
        [noon],
        np.array([noon], "M8[s]"),
        pd.Series([noon]),
        pd.Series([aware]),
        pd.DatetimeIndex([aware]),
    ]
    for t in timestamps:
        window = update_metric(sm.TimeWindow("mean", dt.timedelta(hours=1)), 1.0, t=t)
        assert window.series() == {dt.datetime(2024, 3, 1, 12, tzinfo=UTC): 1.0}, t


def test_single_rows_may_mix_timestamp_and_key_types():
    window = sm.TimeWindow(sm.GroupBy("mean"), 3600)
    times = [60.0, dt.datetime(1970, 1, 1, 0, 1), 61, pd.Timestamp(62, unit="s"), np.int64(63)]
    for t, key in zip(times, [1, None, ("a", 1), "a", np.int64(1)]):
        window.update(2.0, t=t, by=key)
    assert (window.n, list(*window.series().values())) == (5, [None, 1, "a", ("a", 1)])


def test_invalid_timestamps_raise():
    window = update_metric(sm.TimeWindow("mean", 60), 1.0, t=time.time())
    for t, message in [
        (time.time() * 1000, "milliseconds"),
        (np.nan, "missing"),
        (pd.NaT, "missing"),
        ("noon", "datetime"),
        (None, "required"),
    ]:
        with assert_raises_unchanged(window, message):
            window.update(1.0, t=t)
    assert update_metric(window, [1, 5], [1, 0], t=[time.time(), 1e15]).get() == 1


def test_a_time_window_reverts_only_what_it_can_restore():
    window = update_metric(sm.TimeWindow("mean", 120, 60), 1, t=0)
    before = window.copy()
    update_metric(window, 2, t=60).revert(2, t=60)
    assert window == before
    with assert_raises_unchanged(update_metric(window, 2, t=600), "expired"):
        window.revert(2, t=600)


def test_equal_and_late_timestamps_count_until_they_expire():
    metric = sm.TimeWindow(sm.MAE(), period=timedelta(minutes=2), step=timedelta(minutes=1))
    for error, t in (1, 130), (3, 130), (8, 70), (100, 10):
        metric.update(0, error, t=t)
    assert metric.get() == 4.0
