"""Containers and `derive` raise rather than ignore a wrapper, parameter or override."""

import numpy as np
import pytest
from helpers import assert_raises_unchanged, update_metric

import streammetrics as sm

CONTAINERS = [
    lambda metric: sm.Metrics([metric]),
    sm.GroupBy,
    sm.Interval,
    sm.PerUnit,
    lambda metric: sm.Rolling(metric, 3),
    lambda metric: sm.TimeWindow(metric, 60),
    lambda metric: sm.Delayed(metric, 60),
]


class ClippedMAE(sm.MAE):
    def update(self, y_true, y_pred, w=None):
        super().update(y_true, np.minimum(y_pred, 2), w)


@pytest.mark.parametrize(
    "target",
    [
        sm.TimeWindow(sm.GroupBy("mae"), 10, 10),
        sm.TimeWindow("mae", 100, 10),
        sm.Rolling(sm.GroupBy("mae"), 1),
        sm.Interval("mae"),
        sm.PerUnit("mae"),
        sm.Delayed("mae", 5),
        sm.Tasks({"a": "mae"}),
        ClippedMAE(),
    ],
    ids=lambda target: type(target).__name__,
)
def test_derive_rejects_a_target_that_cannot_take_effect(target):
    source = update_metric(
        sm.TimeWindow(sm.GroupBy("mae"), 100, 10), [0, 0], [9, 1], by="a", t=[5, 95]
    )
    with assert_raises_unchanged(source, "derive"):
        source.derive(target)


def test_derive_accepts_the_wrappers_of_the_state():
    source = update_metric(sm.Rolling(sm.GroupBy("mse"), 5), [0, 0], [3, 3], by="a")
    for target in (sm.GroupBy("rmse"), sm.Rolling(sm.GroupBy("rmse"), 5)):
        assert source.derive(target).get() == {"a": 3.0}
    tasks = sm.Tasks({"x": source}).derive(sm.Tasks({"x": "rmse"}))
    assert tasks.get() == {"x": {"a": 3.0}}


@pytest.mark.parametrize("wrap", CONTAINERS)
@pytest.mark.parametrize("method", ["update", "revert", "get", "merge", "reset", "__call__"])
def test_containers_reject_overrides_that_they_would_bypass(wrap, method):
    mixin = type("Mixin", (), {method: lambda self, *args: None})
    with pytest.raises(sm.StreamMetricsError, match=f"overrides {method}"):
        wrap(type("Overriding", (mixin, sm.MAE), {})())


def test_a_stored_container_of_an_overriding_member_loads_and_rejects_updates():
    class Later(sm.MAE):
        pass

    data = update_metric(sm.GroupBy(sm.Metrics([Later()])), 0, 5, by="a").to_bytes()
    Later.update = ClippedMAE.update
    loaded = sm.from_bytes(data)
    assert sm.merge(loaded, loaded).get() == {"a": {"later": 5.0}}
    with assert_raises_unchanged(loaded, "overrides update"):
        loaded.update(0, 9, by="a")


def test_overrides_take_effect_outside_containers():
    assert ClippedMAE()(np.zeros(1), np.array([990.0])) == 2
    tasks = sm.Tasks({"a": ClippedMAE()})
    tasks["a"].update(0, 990)
    assert tasks.get() == {"a": 2}
    with pytest.raises(sm.StreamMetricsError, match="overrides get"):
        sm.table(type("Constant", (sm.MAE,), {"get": lambda self: 1.0})())
