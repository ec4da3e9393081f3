"""Checks the invariants of a metric. Use it to test custom metrics."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from .core.display import iter_leaves
from .core.metric import Metric, merge
from .core.parameters import collect_classes
from .core.stateful_metric import StatefulMetric, require_stateful
from .errors import RevertError
from .storage import from_bytes
from .wrappers.groups import GroupBy
from .wrappers.rolling import Rolling


def same_bits(a: Any, b: Any) -> bool:
    """Return whether two results of `get` have the same keys and bits. NaN equals NaN.

    Args:
        a: A number, an array, or a dict of those.
        b: The result to compare with `a`.

    >>> same_bits({"mae": 0.1 + 0.2}, {"mae": 0.3})
    False
    """
    first, second = (
        [(path, float(value).hex()) for path, value in iter_leaves(result)] for result in (a, b)
    )
    return first == second


class _PropertyChecker:
    def __init__(
        self, metric: StatefulMetric, columns: Sequence[Any], keywords: dict[str, Any], seed: int
    ):
        self.metric: Any = metric
        self.columns, self.keywords, self.rng = columns, keywords, np.random.default_rng(seed)
        self.row_indices = np.arange(len(columns[0]))
        self.reference_metric = self.build_metric(self.row_indices)
        # Rolling, and Interval without units, depend on the order of rows by design.
        self.is_order_dependent = isinstance(metric, Rolling)
        self.uses_row_ids = (
            "unit" in metric._execution_plan.key_validators and "unit" not in keywords
        )

    def call_with_rows(self, method: Any, rows: Any) -> None:
        def select_rows(column: Any) -> Any:
            if isinstance(column, np.ndarray):
                return column[rows]
            return [column[row] for row in rows] if np.ndim(rows) else column[rows]

        method(
            *map(select_rows, self.columns),
            **{name: select_rows(values) for name, values in self.keywords.items()},
        )

    def build_metric(self, *batches: Any) -> Any:
        metric = self.metric.clone()
        for rows in batches:
            self.call_with_rows(metric.update, rows)
        return metric

    def assert_equal(self, actual: Any, expected: Any, property_name: str) -> None:
        if not same_bits(actual.get(), expected.get()):
            raise AssertionError(
                f"{property_name}: got {actual.get()!r}, expected {expected.get()!r}"
            )
        if actual != expected or (actual.n, actual.n_skipped) != (expected.n, expected.n_skipped):
            raise AssertionError(f"{property_name}: the values are equal, but the states differ")

    def draw_shards(self, should_shuffle: bool) -> list[Any]:
        rows = self.rng.permutation(self.row_indices) if should_shuffle else self.row_indices
        return np.split(rows, np.sort(self.rng.integers(0, len(rows) + 1, self.rng.integers(1, 9))))

    def check_batching(self) -> None:
        self.assert_equal(
            self.build_metric(*self.draw_shards(False)), self.reference_metric, "any batch size"
        )
        if not (self.is_order_dependent or self.uses_row_ids):
            self.assert_equal(
                self.build_metric(*self.draw_shards(True)), self.reference_metric, "any order"
            )

    def check_single_rows(self) -> None:
        is_flat = all(isinstance(column, list) or column.ndim == 1 for column in self.columns)
        row_metric = self.metric.clone()
        for row in self.row_indices.tolist():
            self.call_with_rows(row_metric.update, row if is_flat else [row])
            if row < 12 or row % 16 == 0:
                property_name = "one row at a time, with get in between"
                if not same_bits(
                    row_metric.get(), self.build_metric(self.row_indices[: row + 1]).get()
                ):
                    raise AssertionError(f"{property_name}: row {row} differs from a batch")
        self.assert_equal(row_metric, self.reference_metric, "one row at a time")

    def check_merge(self) -> None:
        self.assert_equal(
            merge(self.metric.clone(), self.reference_metric, self.metric.clone()),
            self.reference_metric,
            "identity",
        )
        doubled = self.reference_metric.copy()
        self.assert_equal(
            doubled.merge(doubled),
            merge(self.reference_metric, self.reference_metric.copy()),
            "merging with itself",
        )
        if self.uses_row_ids:
            return
        shard_rows = self.draw_shards(not self.is_order_dependent)
        shards = [self.build_metric(rows) for rows in shard_rows]
        tree = [
            from_bytes(shard.to_bytes()) if i % 2 else shard.copy()
            for i, shard in enumerate(shards)
        ]
        while len(tree) > 1:
            index = int(self.rng.integers(len(tree) - 1))
            tree[index].merge(tree.pop(index + 1))
        self.assert_equal(tree[0], self.reference_metric, "any merge tree")
        self.call_with_rows(merge(shards).update, self.row_indices)
        for shard, rows in zip(shards, shard_rows):
            self.assert_equal(shard, self.build_metric(rows), "merge does not modify its arguments")

    def check_revert(self) -> None:
        retained_rows, reverted_rows = np.array_split(self.rng.permutation(self.row_indices), 2)
        metric = self.build_metric(retained_rows, reverted_rows)
        try:
            self.call_with_rows(metric.revert, reverted_rows)
        except RevertError:
            if (
                metric._execution_plan.create_state().is_revertible
                and not self.uses_row_ids
                and "t" not in self.keywords
            ):
                raise
            self.assert_equal(
                metric,
                self.build_metric(retained_rows, reverted_rows),
                "a rejected revert changes nothing",
            )
        else:
            self.assert_equal(metric, self.build_metric(retained_rows), "revert")

    def check_serialization(self) -> None:
        first, second = np.array_split(self.row_indices, 2)
        for metric in (self.metric.clone(), self.build_metric(first)):
            resumed = self.metric.clone()
            resumed.load_state_dict(metric.state_dict())
            copies = [from_bytes(metric.to_bytes()), resumed]
            if not any("<locals>" in name for name in collect_classes(metric)):
                copies.append(pickle.loads(pickle.dumps(metric)))
            for restored in copies:
                self.assert_equal(restored, metric, "serialization round trip")
        self.call_with_rows(resumed.update, second)
        self.assert_equal(resumed, self.reference_metric, "resuming from a checkpoint")
        resumed.reset()
        self.assert_equal(resumed, self.metric.clone(), "reset")

    def check_grouping(self) -> None:
        if not hasattr(self.metric, "metric"):
            groups = self.row_indices % 3
            checker = _PropertyChecker(
                GroupBy(self.metric), self.columns, {**self.keywords, "by": groups}, 0
            )
            values = checker.reference_metric.get()
            for key, snapshot in checker.reference_metric.items():
                self.assert_equal(
                    snapshot, self.build_metric(self.row_indices[groups == key]), "a group"
                )
                if not same_bits(values[key], snapshot.get()):
                    raise AssertionError(
                        f"a group: GroupBy gives {values[key]!r}, expected {snapshot.get()!r}"
                    )
            if not same_bits(checker.reference_metric.overall(), self.reference_metric.get()):
                raise AssertionError(
                    f"GroupBy.overall() gives {checker.reference_metric.overall()!r}, "
                    f"expected {self.reference_metric.get()!r}"
                )


def check_metric(metric: Metric, *columns: Any, seed: int = 0, **keywords: Any) -> None:
    """Assert bit-identical results for any batching, order, merge, revert and serialization.

    Args:
        metric: The metric, whose parameters are used.
        columns: The arguments of one `update`, as NumPy arrays or lists with an element for each
            row. Without them it uses random positive numbers.
        seed: The seed of the random splits and orders.
        keywords: `w`, `by`, `t` and `unit`, in the same form as `columns`.

    >>> import streammetrics as sm
    >>> check_metric(sm.F1(), [1, 0, 1, 1], [1, 1, 0, 1], w=[1, 2, 3, 4])
    """
    metric = require_stateful(metric, "check_metric")
    if not columns:
        rng = np.random.default_rng(seed)
        columns = tuple(rng.lognormal(size=(1 + metric.input_schema.requires_prediction, 100)))
        keywords.setdefault("w", 10.0 ** rng.uniform(-20, 20, 100))
    checker = _PropertyChecker(
        metric,
        [column if isinstance(column, list) else np.asarray(column) for column in columns],
        keywords,
        seed,
    )
    for check_property in (
        checker.check_batching,
        checker.check_single_rows,
        checker.check_merge,
        checker.check_revert,
        checker.check_serialization,
        checker.check_grouping,
    ):
        check_property()
