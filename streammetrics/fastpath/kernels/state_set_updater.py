"""The block kernels of `StateSet`, which pass each leaf its columns."""

from __future__ import annotations

import numpy as np

from ...kernels.decorators import (
    CFunction,
    inline,
)
from ...kernels.intrinsics import (
    call,
    cast,
    get_list_item,
    view_floats,
)
from ...kernels.structs import Floats, Ints
from ...state.containers.block_layout import MASKED_WEIGHT
from ...state.containers.state_set import StateSet
from .block_abi import (
    Block,
    skip_columns,
)
from .block_updater import (
    BlockUpdater,
    UpdaterOptions,
    create_updater,
    register_updater,
)


class StateSetUpdater(BlockUpdater):
    leaf_updaters: list[BlockUpdater]
    leaf_indices: Ints  # The index of each leaf in `StateSet.states`.

    def __init__(self, state: StateSet, leaf_updaters: list[BlockUpdater]) -> None:
        leaf_offsets = np.array([0] + [leaf.leaf_offsets[-1] for leaf in leaf_updaters]).cumsum()
        can_subtract = all(leaf.subtract_fn for leaf in leaf_updaters)
        super().__init__(leaf_offsets, _update_block, _subtract_group if can_subtract else None)
        self.leaf_updaters = leaf_updaters
        self.leaf_indices = np.array(list(map(state.states.index, state.list_leaves())))


@register_updater(StateSet)
def _create_updater(state: StateSet, options: UpdaterOptions) -> StateSetUpdater | None:
    if state.has_units or state.has_pending_rows():
        return None
    leaf_updaters = []
    for leaf in state.list_leaves():
        # A leaf has no layout until its first row.
        if not leaf.inferred_schema or (updater := create_updater(leaf, options)) is None:
            return None
        leaf_updaters.append(updater)
    return StateSetUpdater(state, leaf_updaters)


@inline
def _count_leading_same_status(weights: Floats) -> int:
    """Count the leading rows that are all valid or all masked.

    A skipped row ends the count, because it needs the batch path.
    """
    for i in range(len(weights)):
        if weights[i] < MASKED_WEIGHT or (weights[i] > 0.0) != (weights[0] > 0.0):
            return i
    return len(weights)


@CFunction
def _update_block(updater: StateSetUpdater, block: Block) -> int:
    offsets, row_count = updater.leaf_offsets, block.row_count
    for i in range(len(offsets) - 1):
        leaf, leaf_block = (
            cast(get_list_item(updater.leaf_updaters, i), BlockUpdater),
            skip_columns(block, offsets[i]),
        )
        weights = view_floats(leaf_block.address, row_count)
        is_weighted = has_excluded_rows = False
        for j in range(len(weights)):
            is_weighted |= weights[j] != 1.0
            has_excluded_rows |= weights[j] <= 0
        if has_excluded_rows:
            row_count = _count_leading_same_status(weights)
        if row_count and weights[0] > 0.0:
            leaf_block = leaf_block._replace(row_count=row_count, is_weighted=is_weighted)
            accepted_count = call(leaf.update_fn, leaf, leaf_block)
            row_count = accepted_count if block.is_dry_run else row_count
    return row_count


@CFunction
def _subtract_group(
    updater: StateSetUpdater, group_id: int, source: StateSet, source_group: int, is_dry_run: bool
) -> int:
    for i in range(len(updater.leaf_indices)):
        leaf = cast(get_list_item(updater.leaf_updaters, i), BlockUpdater)
        source_leaf = get_list_item(source.states, updater.leaf_indices[i])
        if not call(leaf.subtract_fn, leaf, group_id, source_leaf, source_group, is_dry_run):
            return False
    return True
