"""A hash table from keys (a group id and one or two int64 codes) to dense slots."""

from __future__ import annotations

import math
import os

import numpy as np

from ..kernels import thresholds
from ..kernels.decorators import Array, GilKernel, Kernel, inline, subroutine
from ..kernels.intrinsics import prefetch
from ..kernels.memory import allocate_pooled
from ..kernels.parallel import map_ranges_parallel
from ..kernels.structs import Counter, Ints, IntTable, Slots, Struct, create_counter
from .slots import EMPTY_SLOTS, PREFETCH_DISTANCE, SLOT, grow_array
from .transaction import Transaction

# Random per process, so that no fixed set of keys collides. Results never depend on it.
HASH_SEED = int.from_bytes(os.urandom(7), "little")

_NO_CODES, _NO_TABLE = np.empty(0, np.int64), np.zeros(1, SLOT)
_GROUP_COLUMN, _FIRST_COLUMN, _SECOND_COLUMN = range(3)


@inline
def hash_int64(x: int | np.integer) -> int:
    """Return a non-negative hash of an int64, with all bits mixed (the SplitMix64 finalizer)."""
    h = np.uint64(x)
    h = (h ^ (h >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    h = (h ^ (h >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((h ^ (h >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@inline
def _hash_key(group_id: int, first: int, second: int, seed: int) -> int:
    # Unsigned, since the compiler may assume that signed arithmetic does not overflow.
    remainder = np.uint64(second) + np.uint64(np.int64(group_id) << 32)
    return hash_int64(np.uint64(first ^ seed) + (remainder ^ np.uint64(seed)) * np.uint64(seed | 1))


@inline
def _find_bucket(
    table: Array, keys: Array, group_id: int, first: int, second: int, seed: int
) -> int:
    """Return the bucket of `table` that holds the key, or the empty bucket where it belongs."""
    mask = len(table) - 1
    bucket = _hash_key(group_id, first, second, seed) & mask
    while table[np.uint64(bucket)]:
        slot = np.uint64(table[np.uint64(bucket)] - 1)
        is_match = (keys[slot, _FIRST_COLUMN] == first) & (keys[slot, _GROUP_COLUMN] == group_id)
        if is_match and (keys.shape[1] == _SECOND_COLUMN or keys[slot, _SECOND_COLUMN] == second):
            break
        bucket = (bucket + 1) & mask
    return bucket


@inline
def _append_key(
    keys: Array,
    key_counter: Array,
    chain_heads: Array,
    chain_links: Array,
    group_id: int,
    first: int,
    second: int,
) -> int:
    slot = key_counter[0]
    keys[slot, _GROUP_COLUMN], keys[slot, _FIRST_COLUMN], key_counter[0] = group_id, first, slot + 1
    if keys.shape[1] > _SECOND_COLUMN:
        keys[slot, _SECOND_COLUMN] = second
    if len(chain_heads):
        chain_links[slot], chain_heads[group_id] = chain_heads[group_id], slot + 1
    return slot


@inline
def _get_key(group_ids: Array, first: Array, second: Array, i: int) -> tuple[int, int, int]:
    row = np.uint64(i)
    return (
        np.int64(group_ids[row] if len(group_ids) else 0),
        first[row],
        second[row] if len(second) else 0,
    )  # type: ignore[return-value]


@Kernel
def _insert_until_full(
    table: Array, keys: Array, key_counter: Array, chain_heads: Array, chain_links: Array,
    group_ids: Array, first: Array, second: Array, start: int, out: Array, seed: int,
) -> int:  # fmt: skip
    """Find or insert keys from `start` until `keys` is full. Return the first unprocessed index."""
    mask = len(table) - 1
    prefetch_stop = (
        len(first) - 2 * PREFETCH_DISTANCE
        if thresholds.CACHE_WORDS.is_exceeded_by(len(table))
        else 0
    )
    for i in range(start, len(first)):
        if i < prefetch_stop:
            group_id, first_code, second_code = _get_key(
                group_ids, first, second, i + 2 * PREFETCH_DISTANCE
            )
            prefetch(table, _hash_key(group_id, first_code, second_code, seed) & mask)
            group_id, first_code, second_code = _get_key(
                group_ids, first, second, i + PREFETCH_DISTANCE
            )
            bucket = _hash_key(group_id, first_code, second_code, seed) & mask
            for probe in range(2):
                prefetch(keys, (table[np.uint64((bucket + probe) & mask)] - 1) * keys.shape[1] + 1)
        group_id, first_code, second_code = _get_key(group_ids, first, second, i)
        bucket = _find_bucket(table, keys, group_id, first_code, second_code, seed)
        if not table[bucket]:
            if key_counter[0] == len(keys):
                return i
            table[bucket] = (
                _append_key(
                    keys, key_counter, chain_heads, chain_links, group_id, first_code, second_code
                )
                + 1
            )
        out[i] = table[bucket] - 1
    return len(first)


@Kernel
def _scan_min_max(codes: Array) -> tuple[int, int]:
    min_code = max_code = codes[0]
    for i in range(len(codes)):
        min_code, max_code = (
            codes[i] if codes[i] < min_code else min_code,
            codes[i] if codes[i] > max_code else max_code,
        )
    return min_code, max_code


def find_min_max(codes: Array) -> tuple[int, int]:
    flat_codes = codes.ravel() if any(codes.strides) else codes.flat[:1]
    min_codes, max_codes = zip(
        *map_ranges_parallel(
            lambda start, stop: _scan_min_max(flat_codes[start:stop]), len(flat_codes), 0.2
        )
    )
    return min(min_codes), max(max_codes)


@Kernel
def _extend_flat_indices(
    codes: Array, min_code: int, range_size: int, is_first: bool, indices: Array
) -> None:
    for i in range(len(codes)):
        indices[i] = (0 if is_first else indices[i] * range_size) + (codes[i] - min_code)


@Kernel
def _mark_present(indices: Array, is_present: Array) -> None:
    for i in range(len(indices)):
        is_present[np.uint32(indices[i])] = True


@Kernel
def _map_indices(slot_table: Array, indices: Array) -> None:
    prefetch_stop = (
        len(indices) - PREFETCH_DISTANCE
        if thresholds.CACHE_WORDS.is_exceeded_by(len(slot_table))
        else 0
    )
    for i in range(len(indices)):
        if i < prefetch_stop:
            prefetch(slot_table, indices[np.uint64(i + PREFETCH_DISTANCE)])
        indices[i] = slot_table[np.uint32(indices[i])]


@Kernel
def _invalidate_keys(keys: Array, slots: Array) -> None:
    for slot in slots:
        keys[slot, _GROUP_COLUMN] = -1 - slot


class Index(Struct):
    """Maps keys to dense slots. After `reserve_groups`, each group's keys form a linked list."""

    keys: IntTable
    table: Slots
    key_counter: Counter
    # The slot + 1 of each group's newest key, and of each key's predecessor; 0 for none.
    chain_heads: Slots
    chain_links: Slots
    seed: int

    def __init__(self, code_count: int = 1) -> None:
        self.keys, self.table = np.empty((0, 1 + code_count), np.int64), _NO_TABLE
        self.key_counter, self.chain_heads, self.chain_links, self.seed = (
            create_counter(),
            EMPTY_SLOTS,
            EMPTY_SLOTS,
            HASH_SEED,
        )

    @property
    def key_count(self) -> int:
        return self.key_counter.item()

    def get_group_ids(self, slots: Array | None = None) -> Array:
        return self.keys[slice(self.key_count) if slots is None else slots, _GROUP_COLUMN].astype(
            SLOT
        )

    def get_codes(self, slots: Array | None = None, code_index: int = 0) -> Array:
        return self.keys[
            slice(self.key_count) if slots is None else slots, _FIRST_COLUMN + code_index
        ].copy()

    def get_code(self, slot: int) -> int:
        return self.keys.item(slot, _FIRST_COLUMN)

    def reserve_groups(self, group_count: int) -> None:
        """Maintain key lists for `group_count` groups. Call it before the first key is inserted."""
        self.chain_heads = grow_array(self.chain_heads, group_count)

    def find_key(self, group_id: int, code: int) -> int:
        """Return the slot of a key, or -1."""
        return _find_key.run(self, group_id, code)

    def find_keys(self, group_ids: Array, codes: Array) -> Array:
        slots = np.empty(len(codes), SLOT)
        _find_keys.run(
            self, np.ascontiguousarray(group_ids, SLOT), np.ascontiguousarray(codes), slots
        )
        return slots

    def find_group_slots(self, group_ids: Array) -> tuple[Array, Array]:
        """Return the slots of the keys in these groups, and each key's index into `group_ids`."""
        group_ids = np.ascontiguousarray(group_ids, SLOT)
        key_count = _walk_chains.run(self, group_ids, EMPTY_SLOTS, EMPTY_SLOTS)
        slots, group_indices = np.empty(key_count, SLOT), np.empty(key_count, SLOT)
        _walk_chains.run(self, group_ids, slots, group_indices)
        return slots, group_indices

    def stage_key_removal(self, slots: Array, transaction: Transaction) -> None:
        """Make `slots` unreachable by lookup: each moves to a distinct negative group id."""
        transaction.stage_kernel(_invalidate_keys, lambda: (self.keys, slots))

    def insert_keys(
        self, group_ids: Array | None, first: Array, second: Array = _NO_CODES
    ) -> Array:
        """Return the slot of each key. New keys get new slots, in unspecified order.

        If `group_ids` is None, all keys are in group 0.
        """
        out = allocate_pooled(len(first), SLOT)
        is_large = thresholds.HASHED_KEYS.is_exceeded_by(len(first))
        if is_large and self._try_insert_dense(group_ids, first, second, out):
            return out
        return self._insert_hashed(group_ids, first, second, out)

    def insert_in_order(self, group_ids: Array, codes: Array) -> Array:
        """Like `insert_keys`, but new keys get consecutive slots in the order of `codes`."""
        return self._insert_hashed(group_ids, codes, _NO_CODES, np.empty(len(codes), SLOT))

    def _insert_hashed(
        self, group_ids: Array | None, first: Array, second: Array, out: Array
    ) -> Array:
        group_ids, inserted_count = EMPTY_SLOTS if group_ids is None else group_ids, 0
        while True:
            inserted_count = _insert_until_full.run(
                self.table, self.keys, self.key_counter, self.chain_heads, self.chain_links,
                group_ids, first, second, inserted_count, out, self.seed,
            )  # fmt: skip
            if inserted_count == len(first):
                return out
            self.reserve_keys(
                min(
                    len(first) - inserted_count,
                    max(3 * self.key_count, thresholds.INDEX_GROWTH_KEYS.value),
                )
            )

    def _try_insert_dense(
        self, group_ids: Array | None, first: Array, second: Array, out: Array
    ) -> bool:
        """Deduplicate keys by direct addressing, and hash each distinct key once.

        Return False if the key range is too large for the number of rows.
        """
        key_columns = [
            key_column
            for key_column in (first, second, group_ids)
            if key_column is not None and len(key_column)
        ]
        min_codes, range_sizes = [], []
        for min_code, max_code in map(find_min_max, key_columns):
            min_codes.append(min_code)
            range_sizes.append(max_code - min_code + 1)
            if math.prod(range_sizes) > min(2 * len(first), 2**31 - 1):
                return False

        def mark_range(start: int, stop: int) -> Array:
            present, indices = np.zeros(math.prod(range_sizes), bool), out[start:stop]
            for i, key_column in enumerate(key_columns):
                _extend_flat_indices(
                    key_column[start:stop], min_codes[i], range_sizes[i], i == 0, indices
                )
            _mark_present(indices, present)
            return present

        present = np.flatnonzero(
            np.logical_or.reduce(
                map_ranges_parallel(mark_range, len(out), 0.5, one_range_per_thread=True)
            )
        )
        distinct_keys = [
            offsets + min_code
            for offsets, min_code in zip(np.unravel_index(present, range_sizes), min_codes)
        ]
        if not self.key_count:
            self.reserve_keys(len(present))
        slot_table, slots = np.empty(math.prod(range_sizes), SLOT), np.empty(len(present), SLOT)
        slot_table[present] = self._insert_hashed(
            None if len(key_columns) == 1 + bool(len(second)) else distinct_keys.pop().astype(SLOT),
            distinct_keys[0], distinct_keys[1] if len(second) else second, slots,
        )  # fmt: skip
        map_ranges_parallel(
            lambda range_start, range_stop: _map_indices(slot_table, out[range_start:range_stop]),
            len(out),
            0.5,
        )
        return True

    def reserve_keys(self, extra_key_count: int) -> None:
        """Allocate capacity for `extra_key_count` more keys."""
        keys, table, chain_links = (
            grow_array(self.keys, self.key_count + max(extra_key_count, 8)),
            self.table,
            EMPTY_SLOTS,
        )
        if 2 * len(keys) > len(table):
            table = np.zeros(1 << (2 * len(keys) - 1).bit_length(), SLOT)
            if self.key_count:
                second = (
                    self.get_codes(code_index=1) if keys.shape[1] > _SECOND_COLUMN else _NO_CODES
                )
                existing_keys = (
                    self.get_group_ids(),
                    self.get_codes(),
                    second,
                    0,
                    np.empty(self.key_count, SLOT),
                )
                _insert_until_full.run(
                    table,
                    keys,
                    create_counter(),
                    EMPTY_SLOTS,
                    EMPTY_SLOTS,
                    *existing_keys,
                    self.seed,
                )
        if len(self.chain_heads):
            chain_links = grow_array(self.chain_links, len(keys))
        self.keys, self.table, self.chain_links = keys, table, chain_links

    def reserve_free_keys(self) -> None:
        """Reserve capacity for the keys that kernels insert one at a time."""
        reserved_count = thresholds.INDEX_RESERVED_KEYS.value
        if len(self.keys) - self.key_count < reserved_count // 4:
            self.reserve_keys(max(reserved_count, thresholds.CACHE_WORDS.clamp(3 * self.key_count)))


@subroutine
def find_slot(index: Index, group_id: int, first: int, second: int, can_add: bool) -> int:
    """Return the slot of one key; -1 if it is new and `can_add` is False or the index is full."""
    table, keys = index.table, index.keys
    bucket = _find_bucket(table, keys, group_id, first, second, index.seed)
    if not table[bucket] and can_add and index.key_counter[0] < len(keys):
        table[bucket] = (
            _append_key(
                keys,
                index.key_counter,
                index.chain_heads,
                index.chain_links,
                group_id,
                first,
                second,
            )
            + 1
        )
    return table[bucket] - 1


@inline
def find_slots(
    index: Index,
    group_id: int,
    group_ids: Ints,
    first: Ints,
    second: Ints,
    max_key_count: int,
    out: Ints,
) -> int:
    """Write the slot of each key to `out`, inserting keys until there are `max_key_count`.

    If `group_ids` is empty, all keys are in `group_id`. Return the number of leading keys that
    have a slot.
    """
    table, keys, seed = index.table, index.keys, index.seed
    for i in range(len(first)):
        key_group = group_ids[i] if len(group_ids) else group_id
        second_code = second[i] if len(second) else 0
        out[i] = (
            table[np.uint64(_find_bucket(table, keys, key_group, first[i], second_code, seed))] - 1
        )
        if out[i] < 0:
            can_add = index.key_counter[0] < max_key_count
            out[i] = find_slot(index, key_group, first[i], second_code, can_add)
            if out[i] < 0:
                return i
    return len(first)


@GilKernel
def _find_key(index: Index, group_id: int, code: int) -> int:
    return find_slot(index, group_id, code, 0, False)


@GilKernel
def _find_keys(index: Index, group_ids: Slots, codes: Ints, slots: Slots) -> None:
    for i in range(len(slots)):
        slots[i] = find_slot(index, group_ids[i] + 0, codes[i], 0, False)


@GilKernel
def _walk_chains(index: Index, group_ids: Slots, slots: Slots, group_indices: Slots) -> int:
    key_count = 0
    for group_index in range(len(group_ids)):
        slot = index.chain_heads[group_ids[group_index]] - 1
        while slot >= 0:
            if len(slots):
                slots[key_count], group_indices[key_count] = slot, group_index
            slot, key_count = index.chain_links[slot] - 1, key_count + 1
    return key_count
