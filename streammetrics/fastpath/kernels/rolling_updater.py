"""The block kernel of `RollingState`, which adds rows and removes those that they evict."""

from __future__ import annotations

from ...kernels.decorators import (
    CFunction,
)
from ...kernels.intrinsics import (
    call,
    get_address,
)
from ...state.containers.rolling_state import RollingState
from ...state.containers.row_queue import reclaim_capacity
from .block_abi import (
    Block,
    get_int_column,
    make_block,
    slice_rows,
)
from .block_updater import (
    BlockUpdater,
    UpdaterOptions,
    apply_block,
    create_updater,
    register_updater,
)


class RollingUpdater(BlockUpdater):
    state: RollingState
    inner: BlockUpdater

    def __init__(self, state: RollingState, inner: BlockUpdater) -> None:
        super().__init__(inner.leaf_offsets, _update_block)
        self.state, self.inner = state, inner


@register_updater(RollingState)
def _create_updater(state: RollingState, options: UpdaterOptions) -> RollingUpdater | None:
    """Use kernels only if the result is read; otherwise deferring the rows is cheaper."""
    row_queue = state.row_queue
    if not (options.is_read and len(row_queue)):
        return None
    if (inner := create_updater(state.get_current_state(), options)) is None:
        return None
    row_queue.pack_batches()
    row_queue.reserve_capacity()
    return RollingUpdater(state, inner) if len(row_queue.table) == inner.leaf_offsets[-1] else None


# A batch skips the rows that it evicts itself; this loop would make it 6 times slower.
@CFunction
def _update_block(updater: RollingUpdater, block: Block) -> int:
    inner, row_queue, row_count = updater.inner, updater.state.row_queue, block.row_count
    table, start, stop = row_queue.table, row_queue.start, row_queue.stop
    if block.is_dry_run:
        capacity = 0 if block.sign < 0 else reclaim_capacity(row_queue, 1)
        block = block._replace(row_count=row_count if row_count < capacity else capacity)
        return capacity and call(inner.update_fn, inner, block)
    call(inner.update_fn, inner, block)
    for column in range(len(table)):
        source, target = get_int_column(block, column), table[column][stop[0] :]
        for i in range(row_count):
            target[i] = source[i]
    stop[0] += row_count
    evicted_count = stop[0] - start[0] - updater.state.size
    queued = make_block(get_address(table), stop[0], table.shape[1])._replace(sign=-1)
    evicted = slice_rows(queued, start[0], evicted_count if evicted_count > 0 else 0)
    removed_count, can_continue = apply_block(inner, evicted)
    start[0] += removed_count
    return can_continue
