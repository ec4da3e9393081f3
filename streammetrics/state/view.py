"""Views, which formulas read: arrays for all groups, or Python floats for one group."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from ..kernels.decorators import (
    Array,
    CFunction,
    Compiled,
    FunctionPointer,
    GilKernel,
    Values,
    inline,
)
from ..kernels.intrinsics import call, unbox_integer
from ..kernels.structs import Counter, FloatTable, Struct
from .leaf import Leaf

QueryFunction = Callable[..., tuple[float, ...]]
BoundQuery = Callable[["View", int, int], Values]


class StaleViewError(Exception):
    """A single-group view cannot be evaluated now. An all-groups view still can."""


class ReadGuard(Struct):
    """While the guard is open, kernels may use a state without the lock."""

    is_open: Counter
    # A C function of (guard, ignore_row_limit) that flushes the buffer, and returns whether it
    # applied all rows.
    flush_fn: FunctionPointer

    def create_version_getter(self) -> Callable[[], int]:
        """Return a function that flushes the buffer and returns a row version.

        The version changes whenever a row is accepted under this guard.
        """
        return int


@CFunction
def _flush_nothing(guard: ReadGuard, ignore_row_limit: bool) -> int:
    return 1


@functools.cache
def get_private_guard() -> ReadGuard:
    """Return the guard for a state that only the caller uses."""
    guard = ReadGuard()
    guard.flush_fn = _flush_nothing.address
    return guard


class View(Struct):
    state: Leaf
    guard: ReadGuard | None
    group_id: int
    is_single_group: bool

    def __init__(self, state: Leaf, guard: ReadGuard | None = None, group_id: int = 0) -> None:
        self.state, self.guard, self.group_id, self.is_single_group = (
            state,
            guard,
            group_id,
            guard is not None,
        )


@inline
def flush_pending(view: View) -> None:
    """Flush buffered rows, or raise `StaleViewError`. Every single-group query starts with this."""
    guard = view.guard
    is_current = call(guard.flush_fn, guard, False)  # type: ignore[union-attr]
    if not is_current or not view.state.valid_counts.count[view.group_id]:
        raise StaleViewError


class QueryKernel:
    """Wraps an `inline` function of (view, group_id, output_index, a, b).

    The function returns a tuple of `result_count` floats.
    """

    def __init__(self, query: QueryFunction, result_count: int) -> None:
        self._query, self._result_count = query, result_count

    @functools.cached_property
    def _single_group_kernel(self) -> Compiled:
        """The kernel of (view, a, b) for one group. A single result is a float, not a tuple."""
        query, is_single = self._query, self._result_count == 1

        def query_one_group(view: View, a_object: object, b_object: object) -> object:
            flush_pending(view)
            # faster than Numba's unboxing
            a, b = unbox_integer(a_object), unbox_integer(b_object)
            if is_single:
                return query(view, view.group_id, 0, a, b)[0]
            return query(view, view.group_id, 0, a, b)

        return GilKernel(query_one_group).run

    @functools.cached_property
    def _all_groups_kernel(self) -> Compiled:
        query = self._query

        def query_all_groups(
            view: View, a: int, b: int, output_count: int, out: FloatTable
        ) -> None:
            for flat_index in range(out.shape[1]):
                values = query(view, flat_index // output_count, flat_index % output_count, a, b)
                for i in range(len(values)):
                    out[i, flat_index] = values[i]

        return GilKernel(query_all_groups).run

    def bind_view(self, view: View, output_count: int = 1) -> BoundQuery:
        """Return the query function for `view`.

        For an all-groups view, each result has shape (group_count, output_count).
        """
        if view.is_single_group:
            return self._single_group_kernel

        def run_query(view: View, a: int, b: int) -> Array:
            out = np.empty((self._result_count, view.state.group_count * output_count))
            self._all_groups_kernel(view, a, b, output_count, out)
            return out.reshape(
                (-1, output_count)
                if self._result_count == 1
                else (self._result_count, -1, output_count)
            )

        return run_query
