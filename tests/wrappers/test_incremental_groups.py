"""Incremental reads of GroupBy and PerUnit, and isolation of their cached results."""

import pytest
from helpers import update_metric

import streammetrics as sm

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


@pytest.mark.parametrize("wrap", [sm.GroupBy, sm.PerUnit])
def test_groups_and_units_are_read_without_a_full_scan(wrap, monkeypatch):
    metric, keyword = wrap(sm.Metrics(["mae", "rmse"])), "by" if wrap is sm.GroupBy else "unit"
    for i in range(9):
        update_metric(metric, 1.0, 3.0, **{keyword: f"k{i % 3}"}).get()
    monkeypatch.setattr(sm.Metrics, "_compute_results", None)
    monkeypatch.setattr(sm.Metrics, "_compute_result_arrays", None)
    value = update_metric(metric, 1.0, 7.0, **{keyword: "a"}).get()
    if wrap is sm.GroupBy:
        assert [(key, result["mae"]) for key, result in value.items()] == [
            ("a", 6), ("k0", 2), ("k1", 2), ("k2", 2),
        ]  # fmt: skip
    else:
        assert value == {"mae": 3, "rmse": 3}


@pytest.mark.parametrize("inner", [sm.MAE(), sm.Metrics(["mae"])], ids=["metric", "collection"])
def test_mutating_a_result_does_not_affect_later_reads(inner):
    groups = sm.GroupBy(inner)
    for i in range(20):
        result = update_metric(groups, 1.0, 2.0, by=i % 2).get()
        assert list(result.values()) == [update_metric(inner.clone(), 1, 2).get()] * min(i + 1, 2)
        for value in [*result.values(), result]:
            if isinstance(value, dict):
                value.clear()


def test_an_interrupted_read_leaves_no_stale_group_value():
    class InterruptibleMAE(sm.MAE):
        should_interrupt = False

        def _compute_value(self, view):
            if InterruptibleMAE.should_interrupt:
                InterruptibleMAE.should_interrupt = False
                raise KeyboardInterrupt
            return super()._compute_value(view)

    groups = sm.GroupBy(InterruptibleMAE())
    for i in range(6):
        update_metric(groups, 0.0, 1.0, by=i % 2).get()
    InterruptibleMAE.should_interrupt = True
    with pytest.raises(KeyboardInterrupt):
        update_metric(groups, 0.0, 5.0, by=1).get()
    assert groups.get() == {0: 1.0, 1: 2.0}


@pytest.mark.parametrize("keys", [[5, 3, 4], ["b", "a", "c"], [(1, 2), (0, 1), (3, 3)]], ids=repr)
def test_mutating_a_table_does_not_affect_later_reads(keys):
    groups = update_metric(sm.GroupBy("mae"), [1, 2, 3], [0, 0, 0], by=keys)
    before = groups.get()
    for column in sm.table(groups).values():
        column[:] = column[0]
    groups.keys().clear()
    assert groups.get() == before
