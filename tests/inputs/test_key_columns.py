"""Group keys keep their type and identity."""

import datetime as dt
import uuid
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from helpers import compute_value, update_metric

import streammetrics as sm

UUID_A, UUID_B = uuid.UUID(int=1), uuid.UUID(int=2)


@pytest.mark.parametrize(
    "keys",
    [
        [UUID_A, UUID_B],
        [0.5, 2.0],
        [dt.timedelta(1), dt.timedelta(2)],
        [(UUID_A, 0.5), (UUID_B, 1)],
    ],
)
def test_keys_round_trip_unchanged(keys):
    batched, row_by_row = (
        update_metric(sm.GroupBy("mae"), [0, 0] * 9, [2, 3] * 9, by=pd.Series(keys * 9)),
        sm.GroupBy("mae"),
    )
    for error, key in zip([2, 3] * 9, keys * 9):
        row_by_row.update(0, error, by=key)
    assert batched == row_by_row and sm.from_bytes(batched.to_bytes()).get() == dict(
        zip(keys, [2, 3])
    )
    assert update_metric(sm.Interval("mae"), [0, 0], [2, 3], unit=pd.Series(keys)).n == 2


def test_intervals_ambiguous_datetimes_and_uuids_are_distinct_keys():
    intervals = pd.cut([20, 70, 25], [0, 30, 99])
    groups = update_metric(sm.GroupBy("mae"), [1, 2, 3], [2, 4, 3], by=intervals)
    assert list(groups.get().values()) == [0.5, 2.0] and groups[intervals[1]].get() == 2.0
    first = dt.datetime(2024, 10, 27, 2, tzinfo=ZoneInfo("Europe/Paris"))
    assert (
        len(compute_value(sm.GroupBy("mae"), [0, 0], [2, 3], by=[first, first.replace(fold=1)]))
        == 2
    )
    assert compute_value(sm.MRR(3), {UUID_B}, [UUID_A, UUID_B]) == 0.5


def test_a_polars_key_that_first_appears_in_the_last_row_is_read():
    keys = pytest.importorskip("polars").Series(["a", None] * 40_000 + ["b"])
    groups = update_metric(sm.GroupBy("mean"), np.ones(len(keys)), by=keys)
    assert {key: group.n for key, group in groups.items()} == {None: 40_000, "a": 40_000, "b": 1}
