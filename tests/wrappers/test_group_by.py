"""`GroupBy`: keys and per-group values."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from helpers import approx_equal, assert_raises_unchanged, update_metric

import streammetrics as sm


def test_named_keys_are_matched_by_name():
    groups = sm.GroupBy("mae")
    for _ in range(20):
        groups.update(0, 1, by={"a": 1, "b": "x"})
        groups.update(0, 3, by={"b": "x", "a": 1})
    assert groups.get() == {(1, "x"): 2.0}
    assert list(sm.table(update_metric(sm.GroupBy("mae"), 0, 1, by=(2, "y")).merge(groups)))[
        :2
    ] == ["a", "b"]
    with assert_raises_unchanged(groups, "different names"):
        groups.update(0, 1, by={"c": 1, "b": "x"})


def test_many_groups_match_a_pandas_group_by(rng):
    y, p, by = rng.normal(size=200_000), rng.normal(size=200_000), rng.integers(0, 5000, 200_000)
    expected = pd.Series((y - p) ** 2).groupby(by).mean()
    for keys in (by, by * 2**40, by.astype(str)):
        groups = update_metric(sm.GroupBy(sm.MSE()), y, p, by=keys)
        assert sorted(groups.get().values()) == approx_equal(sorted(expected))
        assert groups[keys[0].item()] == update_metric(sm.MSE(), y[by == by[0]], p[by == by[0]])
        assert (groups.overall(), len(groups)) == (update_metric(sm.MSE(), y, p).get(), 5000)


def test_group_keys_accept_columns_tuples_and_scalars():
    groups, day = sm.GroupBy("mean"), dt.date(2024, 1, 2)
    groups.update([1, 2], by=[pd.Series(["NL", None]), np.array([day, day], "M8[D]")])
    groups.update([3, 4], by=[("NL", day), ("BR", day)])
    groups.update(5, by=["BR", day])
    groups.update([6, 7], by=pd.DataFrame({"a": ["BR", "BR"], "b": [day, day]}))
    groups.update([8, 9, 10], by=[np.nan, True, 1.0])
    groups.update([1, 2], by="all")
    groups.update([1, 2], [0, 1], by=[0.5, "all"])
    expected = {None: 8, 1: 9.5, "all": 5 / 3, (None, day): 2, ("BR", day): 5.5, ("NL", day): 2}
    assert groups.get() == sm.from_bytes(groups.to_bytes()).get() == expected
    assert ("NL", day) in groups
    with pytest.raises(KeyError):
        groups["FR"]
    for keys, message in [
        ({"by": [1, 2j]}, "by at row 1"),
        ({"by": [1, 2, 3]}, "by has shape"),
        ({}, "by is required"),
        ({"by": 1, "t": 0}, "t="),
    ]:
        with assert_raises_unchanged(groups, message):
            groups.update([1, 2], **keys)
