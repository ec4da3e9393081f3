"""The block kernel of `TimeWindowState`, which also maintains the window's running total."""

from __future__ import annotations

from ...kernels.decorators import (
    CFunction,
    subroutine,
)
from ...kernels.intrinsics import (
    call,
    cast,
    is_none,
)
from ...state.containers.time_buckets import TimeWindowState
from ...state.index import find_slot
from .block_abi import (
    Block,
    get_int_column,
    skip_columns,
)
from .block_updater import (
    BlockUpdater,
    UpdaterOptions,
    create_updater,
    register_updater,
)
from .keyed_updater import KeyedUpdater, create_inner_updater


class TimeWindowUpdater(KeyedUpdater):
    state: TimeWindowState
    total: BlockUpdater | None

    def __init__(
        self, state: TimeWindowState, inner: BlockUpdater, total: BlockUpdater | None
    ) -> None:
        super().__init__(state, inner, _update_block)
        self.total = total


@register_updater(TimeWindowState)
def _create_updater(state: TimeWindowState, options: UpdaterOptions) -> TimeWindowUpdater | None:
    inner = create_inner_updater(state, options._replace(is_subtraction_source=options.is_read))
    if inner is None:
        return None
    if not options.is_read:
        state.total = None
        return TimeWindowUpdater(state, inner, None)
    total = create_updater(state.get_current_state(), options._replace(subtracts_groups=True))
    return None if total is None else TimeWindowUpdater(state, inner, total)


@subroutine
def _evict_expired_steps(window: TimeWindowState, total: BlockUpdater) -> bool:
    """Subtract the expired steps from `window.total`. Return False if a kernel cannot do so."""
    first_step = window.newest_step[0] - window.step_count + 1
    if first_step - window.oldest_step[0] >= window.step_count:
        return False
    while window.oldest_step[0] < first_step:
        slot = find_slot(window.index, 0, window.oldest_step[0], 0, False)
        if slot >= 0:
            if not (
                total.subtract_fn and call(total.subtract_fn, total, 0, window.inner, slot, True)
            ):
                return False
            call(total.subtract_fn, total, 0, window.inner, slot, False)
        window.oldest_step[0] += 1
    return True


# A batch cannot use this kernel: it evicts steps as it goes, and a batch commits all at once.
@CFunction
def _update_block(updater: TimeWindowUpdater, block: Block) -> int:
    """Process the leading rows that belong to one time step."""
    window, inner, total = updater.state, updater.inner, cast(updater.total, BlockUpdater)
    keys, inner_block = get_int_column(block, 0), skip_columns(block, 1)
    step, is_late = keys[0], keys[0] <= window.newest_step[0] - window.step_count
    if block.is_dry_run:
        row_count = 1
        while row_count < len(keys) and keys[row_count] == step:
            row_count += 1
        if is_late:
            return 0 if block.sign < 0 else row_count
        may_insert = block.sign > 0 and window.index.key_counter[0] < updater.max_key_count
        slot = updater.block_slots[0] = find_slot(window.index, 0, step, 0, may_insert)
        if slot < 0:
            return 0
        if not is_none(total):
            row_count = call(total.update_fn, total, inner_block._replace(row_count=row_count))
        inner_block = inner_block._replace(row_count=row_count, group_id=slot)
        return row_count and call(inner.update_fn, inner, inner_block)
    if is_late:
        if step > window.last_evicted_step[0]:
            window.last_evicted_step[0] = step
        window.late_count[0] += block.row_count
        return True
    call(inner.update_fn, inner, inner_block._replace(group_id=updater.block_slots[0]))
    if not is_none(total):
        call(total.update_fn, total, inner_block)
    if step <= window.newest_step[0]:
        return True
    window.newest_step[0] = step
    return is_none(total) or _evict_expired_steps(window, total)
