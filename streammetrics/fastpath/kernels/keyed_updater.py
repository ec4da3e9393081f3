"""The block kernels of `KeyedState`, which map each row's key to a group of the inner state."""

from __future__ import annotations

import numpy as np

from ...kernels import thresholds
from ...kernels.decorators import (
    NULL,
    CFunction,
    inline,
)
from ...kernels.intrinsics import (
    call,
    view_ints,
)
from ...kernels.structs import Counter, Ints, create_counter
from ...state.containers.group_by_state import GroupByState
from ...state.containers.keyed import KeyedState
from ...state.index import find_slot, find_slots
from ...state.slots import grow_array
from .block_abi import (
    MAX_BLOCK_ROWS,
    Block,
    assign_groups,
    get_int_column,
    skip_columns,
)
from .block_updater import (
    BlockUpdater,
    UpdaterOptions,
    create_updater,
    register_updater,
)


class KeyedUpdater(BlockUpdater):
    state: KeyedState
    inner: BlockUpdater
    max_key_count: int  # The number of inner groups that are allocated.
    block_slots: Ints  # The inner group id of each row of a block.
    same_slot_count: Counter  # The number of leading `block_slots` that are equal.

    def __init__(self, state: KeyedState, inner: BlockUpdater, update: CFunction) -> None:
        super().__init__(
            inner.leaf_offsets + 1, update, _subtract_group if inner.subtract_fn else None
        )
        self.state, self.inner, self.max_key_count = state, inner, _get_max_key_count(state)
        self.block_slots = np.empty(MAX_BLOCK_ROWS, np.int64)
        self.same_slot_count = create_counter()
        state.versions = grow_array(state.versions, self.max_key_count)


def _get_max_key_count(state: KeyedState) -> int:
    key_count = state.index.key_count
    reserved_count = max(key_count // 8, thresholds.INDEX_RESERVED_KEYS.value)
    return min(len(state.index.keys), key_count + reserved_count)


def create_inner_updater(state: KeyedState, options: UpdaterOptions) -> BlockUpdater | None:
    """Reserve keys and inner groups, and return the updater of `state.inner`."""
    state.index.reserve_free_keys()
    state.inner.resize_groups(_get_max_key_count(state))
    state.inner.resize_groups(state.index.key_count)
    return create_updater(state.inner, options._replace(is_keyed=True))


@register_updater(GroupByState)
def _create_updater(state: GroupByState, options: UpdaterOptions) -> KeyedUpdater | None:
    inner = create_inner_updater(state, options)
    return None if inner is None else KeyedUpdater(state, inner, update_keyed_block)


@inline
def _find_groups(updater: KeyedUpdater, block: Block) -> int:
    """Look up the inner group of each key. Return the number of leading rows resolved."""
    keys, are_all_equal = get_int_column(block, 0), not block.group_ids
    for i in range(len(keys)):
        are_all_equal &= keys[i] == keys[0]
    updater.same_slot_count[0] = len(keys) if are_all_equal else 1
    resolved_count = find_slots(
        updater.state.index,
        block.group_id,
        view_ints(block.group_ids, block.row_count if block.group_ids else 0),
        keys[: 1 if are_all_equal else len(keys)],
        keys[:0],
        updater.max_key_count if block.sign > 0 else 0,
        updater.block_slots,
    )
    return resolved_count * updater.same_slot_count[0]


# A batch hashes each distinct key once; this loop would make it 1.5 times slower.
@CFunction
def update_keyed_block(updater: KeyedUpdater, block: Block) -> int:
    inner, slots, versions = updater.inner, updater.block_slots, updater.state.versions
    row_count = _find_groups(updater, block) if block.is_dry_run else block.row_count
    is_single_group = row_count <= updater.same_slot_count[0]
    for i in range(0 if block.is_dry_run else 1 if is_single_group else row_count):
        versions[np.uint64(slots[i])] += 1
    inner_block = skip_columns(block, 1)._replace(row_count=row_count)
    if is_single_group:
        inner_block = inner_block._replace(group_id=slots[0], group_ids=NULL)
    else:
        inner_block = assign_groups(inner_block, slots)
    return row_count and call(inner.update_fn, inner, inner_block)


@CFunction
def _subtract_group(
    updater: KeyedUpdater, group_id: int, source: KeyedState, source_group: int, is_dry_run: bool
) -> int:
    state, inner = updater.state, updater.inner
    source_slot = source.index.chain_heads[source_group] - 1
    while source_slot >= 0:
        slot = find_slot(state.index, group_id, source.index.keys[source_slot, 1], 0, False)
        if slot >= 0 and not call(
            inner.subtract_fn, inner, slot, source.inner, source_slot, is_dry_run
        ):
            return False
        state.versions[slot if slot > 0 else 0] += 1
        source_slot = source.index.chain_links[source_slot] - 1
    return True
