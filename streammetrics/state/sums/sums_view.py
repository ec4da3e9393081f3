"""The view through which formulas read exact sums."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ...kernels.decorators import Array, Values, inline, subroutine
from ...kernels.floats import from_bits
from ...kernels.intrinsics import cast, scratch
from ..view import BoundQuery, QueryKernel, ReadGuard, View
from .exact_number import UNITS_LIMB, add_product, add_table_sum, normalize_magnitude, to_float
from .exact_sums import round_sum
from .term_sums import Sums
from .weighted_counts import add_weight, round_weight

_WEIGHT_SLOT = -1
_OVERFLOW_RETRY_SCALE = -128
# The largest central moment is scaled to about 2**468, so that products of two are finite.
_MOMENT_SCALE = 468


@inline
def _compute_quotient(
    view: View, group_id: int, output_index: int, numerator_slot: int, denominator_slot: int
) -> tuple[float]:
    state = cast(view.state, Sums)
    first_row, numerator, denominator = (
        (group_id * state.output_count + output_index) * state.sum_count,
        0.0,
        0.0,
    )
    for scale in (0, _OVERFLOW_RETRY_SCALE):
        numerator = round_sum(state.sum_table, first_row + numerator_slot, scale, 0)
        if denominator_slot == _WEIGHT_SLOT:
            denominator = round_weight(state.valid_counts, group_id, scale)
        else:
            denominator = round_sum(state.sum_table, first_row + denominator_slot, scale, 0)
        if abs(numerator) < math.inf and abs(denominator) < math.inf:
            break
    return (numerator / denominator if denominator else math.nan,)


@subroutine
def _compute_moment(
    state: Sums, group_id: int, first_row: int, moment_index: int
) -> tuple[float, int]:
    """Return a `CentralMoment`, rounded once, as a float below 2**32 and a binary exponent."""
    number, a, b, sum_table, moment_slots = (
        scratch(),
        scratch(),
        scratch(),
        state.sum_table,
        state.central_moments,
    )
    a_span = add_weight(a, 0, 0, state.valid_counts, group_id, 1)
    b_span = add_table_sum(b, 0, 0, sum_table, first_row + moment_slots[moment_index, 0], 1)
    low, high = add_product(number, 0, 0, a, a_span, b, b_span, 1)
    if moment_slots[moment_index, 1] >= 0:
        a_span = add_table_sum(a, 0, 0, sum_table, first_row + moment_slots[moment_index, 1], 1)
        b_span = add_table_sum(b, 0, 0, sum_table, first_row + moment_slots[moment_index, 2], 1)
        low, high = add_product(number, low, high, a, a_span, b, b_span, -1)
    sign, low, high = normalize_magnitude(number, low, high)
    if low == high:
        return 0.0, 0
    return sign * to_float(number, low, high, 32 * (UNITS_LIMB + 1 - high)), 32 * high


@subroutine
def _scale_moment(value: float, exponent: int) -> float:
    """Return `value * 2**(exponent + _MOMENT_SCALE)`. A nonzero value never underflows to 0."""
    shift = exponent + _MOMENT_SCALE
    scaled = value * from_bits((shift + 1023) << 52) if shift > -1000 else math.ldexp(value, shift)
    return scaled if scaled or not value else 5e-324 if value > 0.0 else -5e-324


@subroutine
def _compute_moments(state: Sums, group_id: int, output_index: int) -> tuple[float, float, float]:
    first_row = (group_id * state.output_count + output_index) * state.sum_count
    (a, a_exponent), (b, b_exponent) = (
        _compute_moment(state, group_id, first_row, 0),
        _compute_moment(state, group_id, first_row, 1),
    )
    c, c_exponent = (
        _compute_moment(state, group_id, first_row, 2)
        if len(state.central_moments) > 2
        else (0.0, 0)
    )
    max_exponent = a_exponent if a_exponent > b_exponent else b_exponent
    max_exponent = max_exponent if max_exponent > c_exponent else c_exponent
    return (
        _scale_moment(a, a_exponent - max_exponent),
        _scale_moment(b, b_exponent - max_exponent),
        _scale_moment(c, c_exponent - max_exponent),
    )


def make_moment_query(formula: Callable[[int, float, float, float], float]) -> QueryKernel:
    """Wrap an `inline` formula of the row count and three central moments.

    The moments share an arbitrary scale factor, so only their ratios are meaningful.
    """

    @inline
    def query(view: View, group_id: int, output_index: int, _: int, __: int) -> tuple[float]:
        state = cast(view.state, Sums)
        a, b, c = _compute_moments(state, group_id, output_index)
        return (formula(state.valid_counts.count[group_id], a, b, c),)

    return QueryKernel(query, 1)


_QUOTIENT_QUERY = QueryKernel(_compute_quotient, 1)


class SumsView(View):
    """Methods return floats, or arrays of shape (group_count, output_count).

    A sum is identified by its slot in the term.
    """

    state: Sums
    bound_query: BoundQuery

    def __init__(
        self,
        state: Sums,
        guard: ReadGuard | None = None,
        group_id: int = 0,
        query: QueryKernel = _QUOTIENT_QUERY,
    ) -> None:
        super().__init__(state, guard, group_id)
        self.bound_query = query.bind_view(self, state.output_count)

    def compute_mean(self, numerator_slot: int = 0, denominator_slot: int = _WEIGHT_SLOT) -> Values:
        """Divide a sum by the total weight, or by the sum in `denominator_slot`; NaN if that
        is 0.
        """
        run_query = self.bound_query
        return run_query(self, numerator_slot, denominator_slot)

    def run_query(self) -> Values:
        """Evaluate the query that was passed to the constructor."""
        run_query = self.bound_query
        return run_query(self, 0, 0)


def sum_outputs(values: Array) -> Array:
    """Sum along the last axis in a fixed order, which `np.sum` does not guarantee."""
    return values[:, 0] if values.shape[1] == 1 else np.add.accumulate(values, axis=1)[:, -1]
