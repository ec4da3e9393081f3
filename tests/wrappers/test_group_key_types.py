"""Group keys keep their type in tables, and two spellings of one key are rejected."""

import datetime as dt
import uuid

import numpy as np
import pandas as pd
import pytest
from helpers import assert_raises_unchanged, update_metric

import streammetrics as sm

pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")

NAIVE = dt.datetime(2024, 3, 1)
AWARE = NAIVE.replace(tzinfo=dt.UTC)
UUID = uuid.UUID(int=7)
SPELLINGS = [
    (1, "1"),
    (NAIVE, AWARE),
    (NAIVE, str(NAIVE)),
    (AWARE, str(AWARE)),
    (NAIVE.date(), "2024-03-01"),
    (UUID, str(UUID)),
    (1.5, "1.5"),
    (True, "True"),
    (False, "false"),
    (("a", NAIVE), ("a", AWARE)),
    (("a", NAIVE.date()), ("a", "2024-03-01")),
]


def group_rows(*keys):
    metric = sm.GroupBy("mae")
    for key in keys:
        metric.update(0.0, 1.0, by=key)
    return metric


def get_typed_values(column):
    return [(type(value), value) for value in column.tolist()]


@pytest.mark.parametrize("pair", SPELLINGS + [pair[::-1] for pair in SPELLINGS], ids=str)
def test_two_spellings_of_a_key_are_rejected(pair):
    first, second = pair
    with assert_raises_unchanged(group_rows(first), "both the key") as metric:
        metric.merge(group_rows(second))
    with assert_raises_unchanged(sm.GroupBy("mae"), "both the key") as metric:
        metric.update([0, 0], [1, 1], by=[first, second])
    buffered = group_rows(*[first] * 5)
    with pytest.raises(ValueError, match="both the key"):
        buffered.update(0.0, 1.0, by=second)
    assert buffered == group_rows(*[first] * 5)
    delayed = sm.Delayed(sm.GroupBy("mae"), wait=60)
    delayed.predicted("a", 1.0, t=0, by=first)
    with assert_raises_unchanged(delayed, "both the key"):
        delayed.predicted("b", 1.0, t=0, by=second)


@pytest.mark.parametrize(
    "keys",
    [(2**53, 2**53 + 1, 0.5), ("a", ("a", None)), (NAIVE, AWARE + dt.timedelta(1)), (None, "None")],
    ids=str,
)
def test_distinct_keys_have_distinct_table_rows(keys):
    frame = pd.DataFrame(sm.table(group_rows(*keys)))
    assert len(frame.drop_duplicates()) == len(keys)


def test_aware_datetimes_stay_aware_in_every_data_frame():
    local = AWARE.astimezone(dt.timezone(dt.timedelta(hours=3)))
    window = update_metric(
        sm.TimeWindow(sm.GroupBy("mae"), 60), 0, 1, by={"day": local, "x": 1}, t=AWARE
    )
    for metric in (window, sm.from_bytes(window.to_bytes()), sm.Tasks({"a": window, "b": window})):
        table = sm.table(metric, series=True)
        assert table["time"][0].item() == AWARE.replace(tzinfo=None)
        assert table["day"][0] == pd.DataFrame(table)["day"][0] == AWARE
        assert pl.DataFrame(table).schema["day"] == pl.Datetime("us", "UTC")
        assert pa.table(table)["day"].type == pa.timestamp("us", "UTC")


@pytest.mark.parametrize(
    "convert",
    [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array, lambda v: pd.array(v)],
)
def test_bool_columns_stay_bools(convert):
    for wrap in (lambda inner: inner, lambda inner: sm.Rolling(inner, 9)):
        metric = wrap(sm.GroupBy("mae"))
        for _ in range(3):
            metric.update([0, 0], [1, 2], by=convert([True, False]))
        for variant in (metric, sm.from_bytes(metric.to_bytes()), metric.clone().merge(metric)):
            assert get_typed_values(sm.table(variant)["key"]) == [(bool, False), (bool, True)]


@pytest.mark.parametrize("true", [True, np.True_, np.array(True), np.array([True]), [True]])
def test_bool_keys_do_not_depend_on_the_call_order(true):
    late, early = group_rows(0, 0, 0, true, true), group_rows(true, true, 0, 0, 0)
    assert late.to_bytes() == early.to_bytes()
    assert sm.table(late)["key"].dtype == bool
    assert late == group_rows(0, 0, 0, 1, 1)
    assert sm.table(group_rows(0, 1))["key"].dtype == np.int64
    assert get_typed_values(sm.table(group_rows(true, 2))["key"]) == [(int, 1), (int, 2)]


def test_bool_parts_of_tuple_keys_stay_bools():
    metric = group_rows((1, 1), (1, 1), (1, 1), (1, True), (0, None))
    table = sm.table(sm.Tasks({"a": metric, "b": "mae"}))
    assert get_typed_values(table["key_0"][:2]) == [(int, 0), (int, 1)]
    assert pl.DataFrame(table)["key_1"].to_list() == [None, True, None]
    assert sm.table(metric.regroup(1))["key"].tolist()[1] is True
    assert sm.table(metric.regroup(0))["key"].dtype == np.int64
    assert sm.table(metric.regroup(lambda key: key[0] > 0))["key"].dtype == bool
    delayed = sm.Delayed(sm.GroupBy("mae"), wait=60)
    delayed.predicted("a", 1.0, t=0, by=True)
    delayed = sm.from_bytes(delayed.to_bytes())
    delayed.observed("a", 1.0, t=1)
    assert sm.table(delayed)["key"].dtype == bool
