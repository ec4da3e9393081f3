"""The mean of the pending units' values, updated incrementally between reads."""

from __future__ import annotations

import numpy as np

from ...kernels.decorators import Array, GilKernel, inline
from ...kernels.intrinsics import call, get_address, scratch, view_floats
from ...kernels.structs import Floats, Struct
from ...state.leaf import Leaf
from ...state.slots import grow_array
from ...state.sums.sums_view import SumsView
from ...state.sums.term_sums import Sums
from ...state.sums.weighted_counts import round_weight
from ...state.view import StaleViewError, get_private_guard
from .block_abi import make_block
from .sums_updater import SumsUpdater

# The limb range of typical values and weights, so that a read rarely has to restart.
_PREALLOCATED_LIMBS = -4, 2


class UnitAverage(Struct):
    """A private sum of all units' values, with the contribution of each pending unit."""

    updater: SumsUpdater
    view: SumsView
    leaf: Leaf
    is_weighted: bool
    values: Floats
    weights: Floats

    def __init__(self, sums: Sums, leaf: Leaf, values: Array, weights: Array | None) -> None:
        capacity = len(leaf.skipped_counts)
        self.leaf, self.is_weighted = leaf, weights is not None
        self.values = grow_array(values.copy(), capacity, np.nan)
        self.weights = grow_array(np.ones(0) if weights is None else weights.copy(), capacity, 1.0)
        sums.sum_table.widen_window(*_PREALLOCATED_LIMBS)
        if self.is_weighted:
            sums.valid_counts.ensure_weight_offset().widen_window(*_PREALLOCATED_LIMBS)
        self.updater = SumsUpdater(sums)
        self.view = SumsView(sums, get_private_guard())


@inline
def _accumulate_value(average: UnitAverage, group_id: int, sign: int) -> None:
    updater, row = average.updater, view_floats(get_address(scratch()), 2)
    row[0], row[1] = average.weights[group_id], average.values[group_id]
    if row[1] - row[1] == 0.0:
        block = make_block(get_address(row), 1, 1)._replace(
            sign=sign, is_weighted=average.is_weighted
        )
        if not call(updater.update_fn, updater, block._replace(is_dry_run=True)):
            raise StaleViewError
        call(updater.update_fn, updater, block)


@GilKernel
def replace_value(average: UnitAverage, group_id: int, value: float) -> None:
    """Replace the contribution of `group_id` with `value`. Non-finite values are ignored."""
    _accumulate_value(average, group_id, -1)
    average.values[group_id] = value
    if average.is_weighted:
        average.weights[group_id] = round_weight(average.leaf.valid_counts, group_id, 0)
    _accumulate_value(average, group_id, 1)
