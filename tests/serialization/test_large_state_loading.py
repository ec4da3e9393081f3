"""A state loads as it was saved, on both sides of the index's size threshold."""

import pickle

import numpy as np
import pytest

import streammetrics as sm


@pytest.mark.parametrize("key_count", [34, 35, 400])
@pytest.mark.parametrize("key_type", [int, str])
def test_groups_in_a_time_window_keep_their_rows(key_count, key_type):
    step, key = np.divmod(np.arange(60 * key_count), key_count)
    window = sm.TimeWindow(sm.GroupBy("mae"), 3600, 60)
    window.update(np.zeros(len(key)), key, by=key.astype(key_type), t=60 * step)
    for loaded in (sm.from_bytes(window.to_bytes()), pickle.loads(pickle.dumps(window))):
        assert loaded.get() == {key_type(k): k for k in range(key_count)}
        assert loaded == window


@pytest.mark.parametrize("inner", [sm.PerUnit("mae"), sm.Interval("mae")], ids=["units", "buckets"])
def test_units_in_groups_keep_their_rows(inner):
    key, unit = np.divmod(np.arange(100 * 300), 300)
    groups = sm.GroupBy(inner)
    groups.update(np.zeros(len(key)), key, by=key, unit=unit)
    loaded = sm.from_bytes(groups.to_bytes())
    assert sm.table(loaded)["mae"].tolist() == list(range(100))
    assert loaded == groups
