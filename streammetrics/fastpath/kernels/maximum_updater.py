"""The block kernel of `Maximum`."""

from __future__ import annotations

import numpy as np

from ...kernels.decorators import (
    CFunction,
)
from ...state.sums.maximum import Maximum, update_maximum
from ...state.sums.terms import compute_absolute_error
from .block_abi import (
    Block,
    get_float_column,
    get_group_id,
)
from .block_counts import (
    can_count_block,
    count_block,
)
from .block_updater import (
    BlockUpdater,
    UpdaterOptions,
    make_leaf_offsets,
    register_updater,
)


class MaximumUpdater(BlockUpdater):
    state: Maximum

    def __init__(self, state: Maximum) -> None:
        super().__init__(make_leaf_offsets(2 * state.maxima.shape[1]), _update_block)
        self.state = state


@register_updater(Maximum)
def _create_updater(state: Maximum, options: UpdaterOptions) -> MaximumUpdater:
    return MaximumUpdater(state)


@CFunction
def _update_block(updater: MaximumUpdater, block: Block) -> int:
    """Apply a block. A window can remove only rows whose error is below the maximum."""
    state, row_count = updater.state, block.row_count
    maxima, output_count = state.maxima, state.maxima.shape[1]
    if block.is_dry_run and (block.verifies_removal or not can_count_block(state, block)):
        return 0
    for j in range(output_count):
        y_true = get_float_column(block, 1 + j)
        y_pred = get_float_column(block, 1 + output_count + j)
        for i in range(row_count):
            error = compute_absolute_error(y_true[i], y_pred[i], 0.0)[0]
            group_id = get_group_id(block, i)
            if not block.is_dry_run:
                update_maximum(maxima, group_id, j, error)
            elif not error < (maxima[group_id, j] if block.sign < 0 else np.inf):
                row_count = i
                break
    if not block.is_dry_run:
        count_block(state, block)
    return row_count
