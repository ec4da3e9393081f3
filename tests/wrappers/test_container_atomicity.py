"""Operations on Tasks change all members or none."""

import pytest
from helpers import assert_raises_unchanged, update_metric

import streammetrics as sm


def build_tasks():
    tasks = sm.Tasks({"a": "mae", "b": sm.GroupBy("mae"), "c": sm.Delayed(sm.GroupBy("mae"), 60)})
    tasks["a"].update(0, 1)
    tasks["b"].update(0, 1, by=1)
    return tasks


def test_tasks_merge_changes_nothing_if_the_last_task_raises():
    tasks, other = build_tasks(), build_tasks()
    tasks["c"].predicted("x", 1.0, t=0, by=1)
    other["c"].predicted("y", 1.0, t=0, by="1")
    with assert_raises_unchanged(tasks, "both the key"):
        tasks.merge(other)
    assert other.merge(build_tasks()).get() == {"a": 1, "b": {1: 1}, "c": {}}
    assert other["a"].n == other["b"].n == 2


@pytest.mark.parametrize("method", ["merge", "reset", "load_state_dict"])
def test_interrupted_tasks_call_changes_nothing(method, monkeypatch):
    def raise_interrupt(self):
        raise KeyboardInterrupt

    tasks = build_tasks()
    other = tasks.copy().merge(tasks)
    loaded, before = sm.from_bytes(other.to_bytes()), tasks.to_bytes()
    calls = {
        "merge": lambda: tasks.merge(other),
        "reset": tasks.reset,
        "load_state_dict": lambda: tasks._copy_state_from(loaded),
    }
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sm.Delayed, "_create_join", raise_interrupt)
        calls[method]()
    assert tasks.to_bytes() == before


def test_tasks_that_share_members_merge_their_earlier_states():
    first, second = update_metric(sm.Mean(), 1), update_metric(sm.Mean(), [4, 4])
    tasks = sm.Tasks({"a": first, "b": second})
    assert tasks.merge(sm.Tasks({"a": second, "b": first})).get() == {"a": 3, "b": 3}
    assert tasks.merge(tasks).n == 6
