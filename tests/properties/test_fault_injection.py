"""A fault at any line leaves each call applied completely or not at all."""

import contextlib
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import select_rows
from metric_cases import METRIC_CASES, create_arguments

import streammetrics as sm

PACKAGE = str(Path(sm.__file__).parent)


def run_with_fault(operation, line_index, fault):
    """Call `fault` before the package's `line_index`-th executed line. Returns whether it ran."""
    executed_count = 0

    def trace_line(frame, event, _):
        nonlocal executed_count
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        if event == "line" and (executed_count := executed_count + 1) == line_index:
            fault()
        return trace_line

    sys.settrace(trace_line)
    try:
        with contextlib.suppress(MemoryError, KeyboardInterrupt):
            operation()
    finally:
        sys.settrace(None)
    return executed_count >= line_index


def create_fault(error):
    def raise_error():
        raise error

    return raise_error


@pytest.mark.parametrize("action", ["update", "row", "merge", "read"])
@pytest.mark.parametrize(
    "name", ["collection of errors", "f1 macro", "rolling auc", "time window", "groups", "ndcg"]
)
@pytest.mark.slow
def test_a_call_is_atomic_under_a_fault_at_every_line(name, action):
    columns, keywords = create_arguments(
        name, weighted=name in ("f1 macro", "collection of errors")
    )
    keywords.pop("by", None)
    keywords |= {"by": ["a", "b", "c"] * 30} if name == "groups" else {}

    def apply_rows(metric, *calls):
        for rows in calls:
            arguments, keys = select_rows(columns, keywords, rows)
            metric.update(*arguments, **keys)
        return metric

    def create_buffered_metric():
        return apply_rows(METRIC_CASES[name][0].clone(), list(range(20)), 20, 21, 22)

    other = apply_rows(METRIC_CASES[name][0].clone(), list(range(30, 60)))
    operation = {
        "update": lambda target: target._core.apply_call(prepare_call(target, list(range(30, 60)))),
        "row": lambda target: (apply_rows(target, 30), target.get()),
        "merge": lambda target: target.merge(other),
        "read": lambda target: target.get(),
    }[action]

    def prepare_call(metric, rows):
        arguments, keys = select_rows(columns, keywords, rows)
        execution_plan, w = metric._core.execution_plan, keys.pop("w", None)
        return execution_plan.build_call(
            "update", execution_plan.append_keys((*arguments, w), keys)
        )

    operation(completed := create_buffered_metric())
    states = [apply_rows(metric, 70).to_bytes() for metric in (create_buffered_metric(), completed)]
    counts, line_index, outcomes = (
        {create_buffered_metric().n, completed.n, completed.n - 1},
        0,
        set(),
    )
    while True:
        line_index, metric, observed_counts = line_index + 1, create_buffered_metric(), []
        faults = [
            create_fault(MemoryError),
            create_fault(KeyboardInterrupt),
            lambda target=metric, counts_read=observed_counts: counts_read.append(target.n),
        ]
        if not run_with_fault(
            lambda target=metric: operation(target), line_index, faults[line_index % 3]
        ):
            break
        state = apply_rows(metric, 70).to_bytes()
        assert state in (states[1:] if observed_counts else states), line_index
        assert name.startswith(("time", "ndcg")) or set(observed_counts) <= counts
        outcomes.add(state)
    assert line_index > 50
    assert outcomes == set(states)


def test_a_handler_that_writes_at_every_line_loses_no_row():
    line_index = 0
    while True:
        line_index, metric = line_index + 1, sm.MAE()
        for _ in range(3):
            metric.update(0.0, 1.0)

        def update_with_objects(metric=metric):
            metric.update(np.zeros((1, 1), object), [[3.0]])

        if not run_with_fault(
            update_with_objects,
            line_index,
            lambda target=metric: target.update(np.zeros(70_000), np.ones(70_000)),
        ):
            break
        assert (metric.n, metric.get()) == (70_004, 70_006 / 70_004), line_index
    assert line_index > 50


def test_a_memory_error_while_adding_limbs_changes_nothing(monkeypatch):
    from streammetrics.state.sums.exact_sums import ExactSumTable

    groups = sm.GroupBy(sm.Metrics(["mae", "r2"]))
    groups.update([1.0, 2.0], [2.0, 4.0], by=[1, 2])
    before, cover = groups.to_bytes(), ExactSumTable.widen_window

    def cover_or_raise(sum_table, first, last):
        if sum_table.width > 1 and first < -20:
            raise MemoryError
        cover(sum_table, first, last)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(ExactSumTable, "widen_window", cover_or_raise)
        groups.update(np.full(70_000, 1e-150), np.ones(70_000), by=1)
    assert groups.to_bytes() == before
