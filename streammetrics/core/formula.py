"""The base class of unwrapped metrics: one state, and one formula over it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..errors import UsageError
from ..kernels.decorators import Array
from ..state.containers.state_set import ContainerState
from ..state.leaf import Leaf
from ..state.protocol import Spec
from ..state.sums.sums_view import SumsView, sum_outputs
from ..state.sums.term_sums import Sums
from ..state.view import ReadGuard, View
from .metric import Result
from .stateful_metric import StatefulMetric
from .tabulation import ResultArrays


class FormulaMetric(StatefulMetric):
    """`_compute_value` receives a view of the state, and handles both floats and arrays.

    For a view of all groups it returns shape (group_count,) or (group_count, output_count).
    """

    # Whether the result is a scalar.
    _is_scalar = True
    # Whether the formula also accepts the Python floats of a single group.
    _supports_group_view = True

    def _create_spec(self) -> Spec:
        raise NotImplementedError

    def _create_view(
        self, leaf: Leaf, guard: ReadGuard | None = None, group_id: int = 0
    ) -> View | None:
        """Return a view of all groups or, with `guard`, of `group_id` (None if unsupported)."""
        if not isinstance(leaf, Sums):
            raise UsageError(
                f"{type(self).__name__} must define _create_view, since its state is a "
                f"{type(leaf).__name__}. The default view reads Sums."
            )
        return SumsView(leaf, guard, group_id) if guard is None or leaf.output_count == 1 else None

    @property
    def _spec(self) -> Spec:
        """The spec, created once by the stateless copy in the execution plan."""
        return (self if self._core is None else self._core.execution_plan.metric)._cached_spec  # type: ignore[attr-defined]

    @cached_property
    def _cached_spec(self) -> Spec:
        return self._create_spec()

    def _get_state_specs(self) -> list[Spec]:
        return [self._spec]

    def _get_leaf(self, state: ContainerState) -> Leaf:
        return state.get_state_set().get_leaf(self._spec)

    def _create_group_view(
        self, state: ContainerState, guard: ReadGuard, group_id: int = 0
    ) -> View | None:
        is_readable = self._is_scalar and self._supports_group_view
        return self._create_view(self._get_leaf(state), guard, group_id) if is_readable else None

    def _compute_results(self, state: ContainerState) -> list[Result]:
        leaf = self._get_leaf(state)
        return self._compute_group_results(self._create_view(leaf), leaf.get_row_counts()[0])

    def _compute_result_arrays(self, state: ContainerState) -> ResultArrays:
        if not self._is_scalar:
            return super()._compute_result_arrays(state)
        leaf = self._get_leaf(state)
        return {(): self._compute_group_values(self._create_view(leaf), leaf.get_row_counts()[0])}

    def _compute_group_results(self, view: Result, row_counts: Array) -> list[Result]:
        return self._compute_group_values(view, row_counts).tolist()

    def _compute_group_values(self, view: Result, row_counts: Array) -> Array:
        """Return the value of each group, for a metric with a scalar result."""
        values = self._compute_value(view)
        if values.ndim == 2:
            values = sum_outputs(values) / values.shape[1]
        return np.where(row_counts > 0, values, np.nan)
