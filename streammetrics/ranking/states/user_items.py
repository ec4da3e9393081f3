"""Per-user lists of (item, value) as flat arrays, and helpers shared by their kernels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...inputs.ragged_array import compute_offsets
from ...kernels import thresholds
from ...kernels.decorators import Array, Kernel, inline
from ...state.index import HASH_SEED
from ...state.slots import SLOT, count_slots


class UserItems(NamedTuple):
    """The entries of user u are at `starts[u] : starts[u + 1]`."""

    starts: Array
    items: Array
    values: Array

    def get_user_indices(self) -> Array:
        """Return the user index of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1, dtype=SLOT), np.diff(self.starts))

    def slice_users(self, start: int, stop: int) -> UserItems:
        """Return a view of the users in `range(start, stop)`."""
        starts = self.starts[start : stop + 1]
        entries = slice(starts[0], starts[-1])
        return UserItems(starts - starts[0], self.items[entries], self.values[entries])

    def take_users(self, users: Array) -> UserItems:
        """Return a copy of the entries of `users`. An index past the last user has none."""
        user_count = len(self.starts) - 1
        source_starts = self.starts[np.minimum(users, user_count)]
        lengths = self.starts[np.minimum(users + 1, user_count)] - source_starts
        starts = compute_offsets(lengths)
        entries = np.arange(starts[-1]) + np.repeat(source_starts - starts[:-1], lengths)
        return UserItems(starts, self.items[entries], self.values[entries])

    def get_max_length(self) -> int:
        return int(np.diff(self.starts).max(initial=0))


def allocate_item_table(max_length: int) -> Array:
    """Allocate scratch space for `clear_table`, for up to `max_length` items."""
    return np.empty(8 * max_length + 16, SLOT)


@inline
def clear_table(table: Array, item_count: int) -> int:
    """Initialize a hash table of indices for one user's items. Return its bit mask."""
    size = 16
    while size < 4 * item_count:
        size *= 2
    for i in range(size):
        table[i] = -1
    return size - 1


@inline
def find_item(table: Array, mask: int, items: Array, base: int, item: int, seed: int) -> int:
    """Return the slot of `item` in `table`, or the empty slot for inserting it.

    `table` stores indices into `items`, relative to `base`.
    """
    hash_value = np.uint64(item ^ seed) * np.uint64(0x9E3779B97F4A7C15)
    hash_value = (hash_value ^ (hash_value >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    slot = np.int64(hash_value >> np.uint64(33)) & mask
    while table[np.uint64(slot)] >= 0 and items[np.uint64(base + table[np.uint64(slot)])] != item:
        slot = (slot + 1) & mask
    return slot  # type: ignore[return-value]


@inline
def deduplicate_items(
    items: Array, values: Array, start: int, stop: int, cutoff: float,
    out_items: Array, out_values: Array, out_index: int, table: Array, mask: int, seed: int,
) -> int:  # fmt: skip
    """Copy each item with a value >= `cutoff` once, with its maximum value.

    Writes from `out_index` on, and returns the index after the last entry written.
    """
    base = out_index
    for i in range(start, stop):
        item, value = items[i], values[i]
        if value >= cutoff:
            slot = find_item(table, mask, out_items, base, item, seed)
            if table[slot] < 0:
                table[slot], out_items[out_index], out_values[out_index] = (
                    out_index - base,
                    item,
                    value,
                )
                out_index += 1
            elif value > out_values[base + table[slot]]:
                out_values[base + table[slot]] = value
    return out_index


@inline
def replace_heap_min(heap: Array, size: int, value: float) -> None:
    """Replace the root of a min-heap with `value`, which must be at least the root.

    A short heap is kept fully sorted, which avoids unpredictable branches.
    """
    if not thresholds.SORTED_HEAP_ITEMS.is_exceeded_by(len(heap)):
        for i in range(size - 1):
            lower_bound = heap[i] if heap[i] > value else value
            heap[i] = heap[i + 1] if heap[i + 1] < lower_bound else lower_bound
        heap[size - 1] = heap[size - 1] if heap[size - 1] > value else value
        return
    index, child = 0, 1
    while child < size:
        if child + 1 < size:
            child += heap[np.uint64(child + 1)] < heap[np.uint64(child)]
        if heap[np.uint64(child)] >= value:
            break
        heap[np.uint64(index)] = heap[np.uint64(child)]
        index, child = child, 2 * child + 1
    heap[np.uint64(index)] = value


@inline
def _find_kth_largest(values: Array, entry_count: int, heap: Array) -> float:
    for i in range(len(heap)):
        heap[i] = -np.inf
    for i in range(entry_count):
        if values[i] > heap[0]:
            replace_heap_min(heap, len(heap), values[i])
    return heap[0]


@Kernel
def _trim_entries(
    starts: Array, items: Array, values: Array, new_counts: Array, cutoffs: Array,
    scratch: tuple[Array, ...], seed: int,
) -> None:  # fmt: skip
    """Deduplicate items in place. If `heap` has length k > 0, drop those below the top k."""
    heap, table, user_items, user_values = scratch
    out_index = stop = 0
    for user in range(len(starts) - 1):
        start, stop = stop, starts[user + 1]
        source_items, source_values, entry_count, cutoff = (
            items[start:],
            values[start:],
            stop - start,
            -np.inf,
        )
        if new_counts[user]:
            # Duplicates are rare, so compute `cutoff` as if there were none. Retry without it
            # if fewer than k distinct items remain.
            if 0 < len(heap) <= entry_count:
                cutoff = _find_kth_largest(source_values, entry_count, heap)
            while True:
                entry_count = 0
                for i in range(stop - start):
                    user_items[np.uint64(entry_count)], user_values[np.uint64(entry_count)] = (
                        source_items[i],
                        source_values[i],
                    )
                    entry_count += source_values[i] >= cutoff
                mask = clear_table(table, entry_count)
                entry_count = deduplicate_items(
                    user_items,
                    user_values,
                    0,
                    entry_count,
                    cutoff,
                    user_items,
                    user_values,
                    0,
                    table,
                    mask,
                    seed,
                )
                if entry_count >= len(heap) or cutoff == -np.inf:
                    break
                cutoff = -np.inf
            if cutoff == -np.inf and 0 < len(heap) <= entry_count:
                cutoff = _find_kth_largest(user_values, entry_count, heap)
            cutoffs[user] = cutoff if cutoff > cutoffs[user] else cutoffs[user]
            source_items, source_values = user_items, user_values
        for i in range(entry_count):
            value = source_values[i]
            items[np.uint64(out_index)], values[np.uint64(out_index)] = source_items[i], value
            out_index += value >= cutoff
        starts[user + 1] = out_index


@Kernel
def _filter_candidates(
    users: Array, items: Array, values: Array, cutoffs: Array, min_value: float,
    out_users: Array, out_items: Array, out_values: Array,
) -> int:  # fmt: skip
    entry_count = np.uint64(0)
    for i in range(len(users)):
        out_users[entry_count], out_items[entry_count], out_values[entry_count] = (
            users[i],
            items[i],
            values[i] + 0.0,
        )
        user = np.uint32(users[i])
        entry_count += np.uint64(values[i] >= (cutoffs[user] if user < len(cutoffs) else min_value))
    return entry_count  # type: ignore[return-value]


@Kernel
def _scatter_log_entries(
    users: Array, items: Array, values: Array, ends: Array, out_items: Array, out_values: Array
) -> None:
    for i in range(len(users)):
        user = np.uint32(users[i])
        index = np.uint64(ends[user])
        out_items[index], out_values[index] = items[i], values[i]
        ends[user] += 1


@Kernel
def _scatter_sorted_entries(
    starts: Array, items: Array, values: Array, ends: Array, out_items: Array, out_values: Array
) -> None:
    for user in range(len(starts) - 1):
        for i in range(starts[user], starts[user + 1]):
            out_items[ends[user]], out_values[ends[user]] = items[i], values[i]
            ends[user] += 1


class LogEntries(NamedTuple):
    users: Array
    items: Array
    values: Array


_EMPTY_USER_ITEMS = UserItems(np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0))


class GrowingUserItems(NamedTuple):
    """Each user's items with values >= `min_value`; only the top `depth` if it is set.

    New entries are appended to `log`, which is merged into `compacted` once both have similar
    sizes. Instances are immutable: methods return new ones.
    """

    min_value: float
    depth: int = 0
    compacted: UserItems = _EMPTY_USER_ITEMS
    cutoffs: Array = np.zeros(0)  # The minimum value of a new entry, per compacted user.
    log: tuple[LogEntries, ...] = ()
    log_entry_count: int = 0

    def get_log_capacity(self) -> int:
        """Return the number of entries that can be appended before the log is compacted."""
        compacted_size = len(self.compacted.items) + len(self.compacted.starts)
        if not thresholds.USER_LOG_ENTRIES.is_exceeded_by(2 * compacted_size):
            return thresholds.USER_LOG_ENTRIES.value - self.log_entry_count
        return (
            max(thresholds.DOUBLING_LOG_ENTRIES.clamp(2 * compacted_size), compacted_size // 2)
            - self.log_entry_count
        )

    def filter_candidates(self, users: Array, items: Array, values: Array) -> LogEntries:
        """Return copies of the entries that reach their user's cutoff."""
        out = np.empty(len(users), SLOT), np.empty(len(users), np.int64), np.empty(len(users))
        entry_count = _filter_candidates(users, items, values, self.cutoffs, self.min_value, *out)
        return LogEntries(
            *(out if entry_count == len(users) else (column[:entry_count].copy() for column in out))
        )

    def append_entries(self, entries: LogEntries) -> GrowingUserItems:
        if not len(entries.users):
            return self
        log = self.log
        while thresholds.USER_LOG_CHUNKS.is_exceeded_by(len(log)) and len(log[-1].users) <= 2 * len(
            entries.users
        ):
            log, entries = log[:-1], LogEntries(*map(np.concatenate, zip(log[-1], entries)))
        log = (*log, entries)
        return self._replace(log=log, log_entry_count=sum(len(chunk.users) for chunk in log))

    def take_users(self, users: Array, user_count: int) -> GrowingUserItems:
        """Select the distinct `users`, renumbered by their index in that array."""
        selected = self._replace(
            compacted=self.compacted.take_users(users), cutoffs=np.zeros(0), log=()
        )
        order = np.argsort(users).astype(SLOT)
        for chunk in self.log if len(users) else ():
            user_indices = order[np.searchsorted(users, chunk.users, sorter=order) % len(users)]
            matches = np.flatnonzero(users[user_indices] == chunk.users)
            selected = selected.append_entries(
                LogEntries(user_indices[matches], chunk.items[matches], chunk.values[matches])
            )
        return selected.compact_log(len(users))

    def compact_log(self, user_count: int) -> GrowingUserItems:
        compacted = self.compacted
        if not self.log and len(compacted.starts) == user_count + 1:
            return self
        new_counts = np.zeros(user_count, np.int64)
        for entries in self.log:
            count_slots(new_counts, entries.users)
        lengths = new_counts.copy()
        lengths[: len(compacted.starts) - 1] += np.diff(compacted.starts)
        starts = compute_offsets(lengths)
        items, values = np.empty(starts[-1], np.int64), np.empty(starts[-1])
        ends = starts[:-1].copy()
        _scatter_sorted_entries(*compacted, ends, items, values)
        for entries in self.log:
            _scatter_log_entries(*entries, ends, items, values)
        max_length = int(lengths.max(initial=0))
        heap = np.empty(self.depth if self.depth <= max_length else 0)
        cutoffs = np.append(self.cutoffs, np.full(user_count - len(self.cutoffs), self.min_value))
        scratch = (
            heap,
            allocate_item_table(max_length),
            np.empty(max_length, np.int64),
            np.empty(max_length),
        )
        _trim_entries(starts, items, values, new_counts, cutoffs, scratch, HASH_SEED)
        items.resize(starts[-1], refcheck=False)
        values.resize(starts[-1], refcheck=False)
        return GrowingUserItems(
            self.min_value, self.depth, UserItems(starts, items, values), cutoffs
        )
