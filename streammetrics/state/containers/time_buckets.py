"""The state of `TimeWindow`: one group per time step, and the running total of the window."""

from __future__ import annotations

import numpy as np

from ...errors import RevertError
from ...inputs.labels import Labels
from ...inputs.rows import SKIPPED, Batch
from ...inputs.times import to_microseconds
from ...kernels import thresholds
from ...kernels.decorators import Array, Kernel, inline
from ...kernels.structs import Counter, create_counter
from ...serialization.validation import Stored, require_valid, validate_stored_integers
from ..index import find_min_max
from ..slots import FIRST_GROUP, NO_SLOT
from ..transaction import Transaction
from ..vocabulary import Vocabulary
from .keyed import KeyedSlice, KeyedState
from .state_set import ContainerState, PendingRowsInfo

# A step is at least one microsecond long, so every step index exceeds this value.
NO_STEP = -(2**59)
# Recomputing `total` costs as much per entry as adding this many rows to it.
_ENTRY_COST_IN_ROWS = 4


class TimeWindowState(KeyedState[int]):
    """Exposes the newest non-empty time step and the `step_count - 1` steps before it."""

    axis, is_window = "t", True
    step_count: int
    max_step: int
    newest_step: Counter
    # Rows of this step and of earlier steps may have been dropped.
    last_evicted_step: Counter
    late_count: Counter  # The number of rows that arrived after their step had expired.
    last_pruned_step: int
    # One group: the sum of the steps from `oldest_step` on.
    total: ContainerState | None
    oldest_step: Counter

    def __init__(self, inner: ContainerState, step_count: int, max_step: int) -> None:
        super().__init__(inner)
        self.step_count, self.max_step, self.last_pruned_step, self.total = (
            step_count,
            max_step,
            NO_STEP,
            None,
        )
        self.newest_step, self.last_evicted_step = (
            create_counter(NO_STEP),
            create_counter(2 * NO_STEP),
        )
        self.oldest_step, self.late_count = create_counter(NO_STEP), create_counter()

    def create_empty(self, vocabulary: Vocabulary) -> TimeWindowState:
        return TimeWindowState(self.inner.create_empty(vocabulary), self.step_count, self.max_step)

    def rebuild_state(self) -> TimeWindowState:
        result = super().rebuild_state()
        result.late_count[0] = self.late_count[0]
        return result

    def get_finalized_copy(self) -> TimeWindowState:
        """A unit's rows may span several steps, so only the window's total can be finalized."""
        return self

    def _get_first_step(self) -> int:
        return self.newest_step.item() - self.step_count + 1

    def get_live_mask(self) -> Array:
        return self.inner.get_occupied_mask() & (self.index.get_codes() >= self._get_first_step())

    def _find_last_evicted_step(self) -> int:
        steps = self.index.get_codes()[self.inner.get_occupied_mask()]
        return int(steps[steps < self._get_first_step()].max(initial=self.last_evicted_step.item()))

    def sync_after_kernels(self) -> bool:
        is_changed = super().sync_after_kernels()
        if self.total is not None and self.oldest_step.item() < self._get_first_step():
            self.total, is_changed = None, True
        if self.total is not None:
            is_changed |= self.total.sync_after_kernels()
        if self.newest_step.item() - self.last_pruned_step > self.step_count // 2 + 1:
            is_changed |= self._prune_expired_steps()
        return is_changed

    def _prune_expired_steps(self) -> bool:
        """Free the expired steps if over 1/4 of the index is dead, which amortizes the copy."""
        if should_prune := 4 * np.count_nonzero(self.get_live_mask()) < 3 * self.index.key_count:
            pruned = self.regroup(FIRST_GROUP, 1)
            self.inner, self.index, self.last_evicted_step = (
                pruned.inner,
                pruned.index,
                pruned.last_evicted_step,
            )
        self.last_pruned_step = self.newest_step.item()
        return bool(should_prune)

    def get_current_state(self) -> ContainerState:
        if self.total is None:
            self.oldest_step[0] = self._get_first_step()
            self.total = self.collapse_keys(self.get_live_mask())
        return self.total

    def stage_update(self, rows: Batch, group_ids: Array | None, transaction: Transaction) -> None:
        steps, unmasked = rows.keys[self.axis].codes, rows.get_status_mask(SKIPPED)
        if not len(steps := steps if unmasked is None else steps[unmasked]):
            return
        super().stage_update(rows, group_ids, transaction)
        (first_step, last_step), newest_step = find_min_max(steps), self.newest_step.item()
        transaction.stage_setitem(self.newest_step, 0, max(newest_step, last_step))
        if has_late_rows := first_step <= max(newest_step, last_step) - self.step_count:
            late_count = _count_late_rows(np.ascontiguousarray(steps), self.step_count, newest_step)
            transaction.stage_setitem(self.late_count, 0, self.late_count.item() + late_count)
            transaction.stage_setattr(self, "last_pruned_step", NO_STEP)
        extra_rows = rows.size - _ENTRY_COST_IN_ROWS * self.count_entries()
        is_small = not thresholds.INCREMENTAL_TOTAL_ROWS.is_exceeded_by(extra_rows)
        if self.total is not None and is_small and last_step <= newest_step and not has_late_rows:
            self.total.stage_update(rows, None, transaction)
        else:
            transaction.stage_setattr(self, "total", None)

    def count_expired_rows(self, buffered_rows: PendingRowsInfo) -> int:
        seconds, step = buffered_rows.seconds, buffered_rows.step
        first_step, last_step = (
            int(to_microseconds(timestamp)) // step for timestamp in (seconds[0], seconds.max())
        )
        newest_step = max(first_step, self.newest_step.item())
        return _count_expired_rows(
            seconds, step, self.step_count, newest_step, last_step - self.step_count + 1
        )

    def take_groups(self, group_ids: Array | None = None) -> KeyedSlice[int]:
        return super().take_groups()._replace(extra=self._find_last_evicted_step())

    def stage_merge(
        self, keyed_slice: KeyedSlice[int], group_map: Array, sign: int, transaction: Transaction
    ) -> None:
        transaction.stage_setattr(self, "total", None)
        if sign < 0:
            self._stage_removal(keyed_slice, transaction)
            return
        super().stage_merge(keyed_slice, group_map, sign, transaction)
        newest_step = keyed_slice.keys.codes[keyed_slice.parents >= 0].max(
            initial=self.newest_step.item()
        )
        transaction.stage_setitem(self.newest_step, 0, newest_step)
        assert keyed_slice.extra is not None
        transaction.stage_setitem(
            self.last_evicted_step, 0, max(self.last_evicted_step.item(), keyed_slice.extra)
        )

    def _stage_removal(self, keyed_slice: KeyedSlice[int], transaction: Transaction) -> None:
        remaining = self.regroup(FIRST_GROUP, 1)
        window_parents = np.where(
            keyed_slice.keys.codes >= self._get_first_step(), keyed_slice.parents, NO_SLOT
        )
        removal_transaction = Transaction()
        removal_transaction.is_revert = transaction.is_revert
        KeyedState.stage_merge(
            remaining,
            keyed_slice._replace(parents=window_parents),
            FIRST_GROUP,
            -1,
            removal_transaction,
        )
        removal_transaction.commit()
        remaining.newest_step[0] = remaining.index.get_codes()[
            remaining.inner.get_occupied_mask()
        ].max(initial=NO_STEP)
        if remaining.last_evicted_step.item() >= remaining._get_first_step():
            raise RevertError(
                "cannot revert: without these rows, the window would include steps that have "
                "expired."
            )
        for field in ("inner", "index", "newest_step", "last_evicted_step", "last_pruned_step"):
            transaction.stage_setattr(self, field, getattr(remaining, field))

    def restore_state(self, data: Stored, group_count: int) -> None:
        super().restore_state(data, group_count)
        if len(steps := self.index.get_codes()[self.inner.get_occupied_mask()]):
            self.newest_step[0], self.last_evicted_step[0] = (
                steps.max(),
                steps.max() - self.step_count,
            )

    def validate_stored_keys(self, keys: Labels, are_group_keys: bool) -> Labels:
        require_valid(keys.names is None, "time step keys are not integers")
        validate_stored_integers(keys.codes, (None,), -self.max_step // 4, self.max_step)
        return keys

    def count_entries(self) -> int:
        return super().count_entries() + (0 if self.total is None else self.total.count_entries())


@Kernel
def _count_late_rows(steps: Array, step_count: int, newest_step: int) -> int:
    late_count = 0
    for i in range(len(steps)):
        late_count += steps[i] <= newest_step - step_count
        newest_step = steps[i] if steps[i] > newest_step else newest_step
    return late_count


@inline
def _is_sorted_within(seconds: Array, start: int, stop: int) -> bool:
    """Return whether `seconds` is sorted and within [start, stop), given in microseconds."""
    is_sorted, next_seconds = True, seconds[1:]
    for i in range(len(next_seconds)):
        is_sorted &= seconds[i] <= next_seconds[i]
    return (
        is_sorted and start <= to_microseconds(seconds[0]) and to_microseconds(seconds[-1]) < stop
    )


@Kernel
def _count_expired_rows(
    seconds: Array, step: int, step_count: int, newest_step: int, first_visible_step: int
) -> int:
    """Return the number of leading rows that precede `first_visible_step` and can be dropped.

    The count stops at a late row, which `late_count` must include. It also excludes the last
    row of the newest expired step, so that the state updates `last_evicted_step`.
    """
    expired_count, block_size = 0, thresholds.EXPIRY_BLOCK_ROWS.clamp(len(seconds))
    for offset in range(0, len(seconds), block_size):
        block = seconds[offset : offset + block_size]
        if _is_sorted_within(block, newest_step * step, first_visible_step * step):
            expired_count, newest_step = offset + len(block) - 1, to_microseconds(block[-1]) // step
            continue
        for i in range(len(block)):
            timestamp = to_microseconds(block[i])
            if timestamp >= (newest_step + 1) * step:
                newest_step = timestamp // step
            if (
                newest_step >= first_visible_step
                or timestamp < (newest_step - step_count + 1) * step
            ):
                return expired_count
            expired_count = offset + i if timestamp >= newest_step * step else expired_count
    return expired_count
