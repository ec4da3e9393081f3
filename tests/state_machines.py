"""Hypothesis state machines that compare a metric with a model that keeps every row."""

import pickle

import numpy as np
import pytest
from helpers import update_metric, update_with_rows
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from metric_cases import METRIC_CASES, ROW_COUNT, create_arguments

import streammetrics as sm
from streammetrics.errors import RevertError
from streammetrics.testing import same_bits

row_lists = st.lists(st.integers(0, ROW_COUNT - 1), min_size=1, max_size=8)


def reload_through_tasks(metric):
    tasks = sm.from_bytes(sm.Tasks({"other": "mae", "task": metric}).to_bytes())
    return sm.merge(tasks.clone(), tasks)["task"]


def reload_state_dict(metric):
    (loaded := metric.clone()).load_state_dict(metric.state_dict())
    return loaded


round_trips = st.sampled_from([
    sm.Metric.copy, reload_through_tasks, reload_state_dict,
    lambda metric: sm.from_bytes(metric.to_bytes()),
    lambda metric: pickle.loads(pickle.dumps(metric)),
])  # fmt: skip


class MetricStateMachine(RuleBasedStateMachine):
    @initialize(
        name=st.sampled_from(
            [case_name for case_name in METRIC_CASES if case_name != "interval without units"]
        ),
        weighted=st.booleans(),
    )
    def create_metric(self, name, weighted):
        self.metric, self.rows = METRIC_CASES[name][0].clone(), []
        self.columns, self.keywords = create_arguments(name, weighted=weighted)
        self.is_flat = all(isinstance(c, list) or c.ndim == 1 for c in self.columns)

    def call_with_rows(self, method, rows, **overrides):
        def select_column(column):
            is_single_row = isinstance(rows, int)
            return (
                column[rows]
                if is_single_row or not isinstance(column, list)
                else [column[i] for i in rows]
            )

        return method(
            *map(select_column, self.columns),
            **{**{k: select_column(v) for k, v in self.keywords.items()}, **overrides},
        )

    def build_expected(self, rows):
        metric = self.metric.clone()
        if rows:
            self.call_with_rows(metric.update, rows)
        return metric

    @rule(rows=row_lists)
    def update(self, rows):
        self.call_with_rows(self.metric.update, rows)
        self.rows += rows

    @rule(rows=row_lists)
    def update_row_by_row(self, rows):
        for row in rows:
            self.call_with_rows(self.metric.update, row if self.is_flat else [row])
        self.rows += rows

    @rule(rows=row_lists)
    def read_after_each(self, rows):
        for row in rows:
            self.call_with_rows(self.metric.update, [row])
            self.rows.append(row)
            value = self.metric.get()
        assert same_bits(value, self.build_expected(self.rows).get())

    @rule(rows=row_lists)
    def call_for_the_batch_value(self, rows):
        assert same_bits(self.call_with_rows(self.metric, rows), self.build_expected(rows).get())
        self.rows += rows

    @precondition(lambda self: not isinstance(self.metric, sm.Rolling))
    @rule()
    def derive_same_metric(self):
        self.metric = self.metric.derive(self.metric._get_innermost())

    @rule(rows=row_lists)
    def reject_invalid_call(self, rows):
        with pytest.raises(ValueError, match="not negative"):
            self.call_with_rows(self.metric.update, rows, w=-np.ones(len(rows)))

    @precondition(lambda self: self.rows)
    @rule(data=st.data())
    def revert(self, data):
        index = data.draw(st.integers(0, len(self.rows) - 1))
        try:
            self.call_with_rows(
                self.metric.revert,
                self.rows[index] if self.is_flat else self.rows[index : index + 1],
            )
        except RevertError:
            assert not self.metric._core.buffered_state.state.is_revertible or "t" in self.keywords
        else:
            del self.rows[index]

    @rule(rows=row_lists)
    def merge(self, rows):
        self.metric.merge(self.build_expected(rows))
        self.rows += rows

    @rule(round_trip=round_trips)
    def reload_metric(self, round_trip):
        previous, self.metric = self.metric, round_trip(self.metric)
        previous.reset()

    @rule()
    def reset(self):
        self.metric.reset()
        self.rows = []

    @rule()
    def get(self):
        assert same_bits(self.metric.get(), self.build_expected(self.rows).get())

    def teardown(self):
        if hasattr(self, "metric"):
            self.get()
            assert self.metric == self.build_expected(self.rows)


class PerUnitStateMachine(RuleBasedStateMachine):
    """Units and users, some finalized. The model assigns a new id to rows after `finish`."""

    @initialize(
        metric=st.sampled_from([
            sm.PerUnit("mae"), sm.PerUnit(sm.Metrics(["rmse", "median_ae"]), "rows"),
            sm.GroupBy(sm.PerUnit("r2")), sm.NDCG(2), sm.GroupBy(sm.Metrics(["map", "bpref"])),
        ])
    )  # fmt: skip
    def create_metric(self, metric):
        self.metric, self.rows, self.generations = metric.clone(), [], [0] * 4

    def apply_rows(self, metric, unit, target, prediction, group):
        keys = {"by": group} if isinstance(metric, sm.GroupBy) else {}
        if hasattr(metric, "update_rows"):
            return update_with_rows(
                metric, unit, target, score=prediction, relevance=target % 3, **keys
            )
        return update_metric(metric, target, prediction, unit=unit, **keys)

    @rule(row=st.tuples(*[st.integers(0, 3)] * 3, st.booleans()), is_merged=st.booleans())
    def add_row(self, row, is_merged):
        if is_merged:
            self.metric.merge(self.apply_rows(self.metric.clone(), *row))
        else:
            self.apply_rows(self.metric, *row)
        self.rows.append((row[0] + 4 * self.generations[row[0]], *row[1:]))

    @rule(units=st.none() | st.sets(st.integers(0, 3)))
    def finish(self, units):
        self.metric.finish(units)
        self.generations = [
            generation + (units is None or unit in units)
            for unit, generation in enumerate(self.generations)
        ]

    @rule(round_trip=round_trips)
    def reload_metric(self, round_trip):
        self.metric = round_trip(self.metric)

    @invariant()
    def check_equals_one_batch(self):
        expected = self.metric.clone()
        if self.rows:
            self.apply_rows(expected, *np.array(self.rows).T)
        assert same_bits(self.metric.get(), expected.get())


class DelayedStateMachine(RuleBasedStateMachine):
    """Two replicas that partition the ids, against a brute-force join."""

    WAIT = 5

    @initialize(
        inner=st.sampled_from([sm.GroupBy("mae"), sm.GroupBy(sm.Metrics(["median_ae", "r2"]))]),
        default=st.sampled_from([None, 0]),
    )
    def create_metric(self, inner, default):
        self.replicas = [sm.Delayed(inner, self.WAIT, default) for _ in range(2)]
        self.inner, self.default = inner, default
        self.now, self.predictions, self.labels = 0, {}, []

    @rule(name=st.integers(0, 25), value=st.integers(0, 3), is_batch=st.booleans())
    def add_prediction(self, name, value, is_batch):
        if name not in self.predictions:
            self.predictions[name] = self.now, value
            row = ([name], [value]) if is_batch else (name, value)
            self.replicas[name % 2].predicted(*row, t=self.now, by=name % 3)

    @rule(name=st.integers(0, 25), value=st.integers(0, 3), is_batch=st.booleans())
    def add_label(self, name, value, is_batch):
        self.now += 1  # Distinct timestamps make the earliest label unique.
        self.labels.append((name, self.now, value))
        row = ([name], [value]) if is_batch else (name, value)
        self.replicas[name % 2].observed(*row, t=self.now)

    @rule()
    def reject_invalid_call(self):
        with pytest.raises(ValueError, match="missing"):
            self.replicas[0].predicted([98, 100], [1, None], t=self.now, by=0)

    @rule(seconds=st.integers(1, 4), should_advance=st.booleans())
    def advance_clock(self, seconds, should_advance):
        self.now += seconds
        if should_advance:
            self.replicas[seconds % 2].advance(self.now)

    @rule(round_trip=round_trips, replica_index=st.integers(0, 1))
    def reload_metric(self, round_trip, replica_index):
        self.replicas[replica_index] = round_trip(self.replicas[replica_index])

    @rule()
    def get(self):
        expected = self.inner.clone()
        for name, (time, value) in self.predictions.items():
            matching_labels = (
                y
                for label_id, t, y in self.labels
                if label_id == name and abs(t - time) <= self.WAIT
            )
            if (y_true := next(matching_labels, self.default)) is not None:
                expected.update([y_true], [value], by=name % 3)
        assert same_bits(sm.merge(self.replicas).get(now=self.now + 99), expected.get())

    def teardown(self):
        if hasattr(self, "replicas"):
            self.get()
