"""States that partition rows by a key. Groups, time steps and buckets share this table."""

from __future__ import annotations

import copy
from typing import NamedTuple, Self

import numpy as np

from ...inputs.labels import Labels
from ...inputs.rows import Batch
from ...kernels import thresholds
from ...kernels.decorators import Array
from ...kernels.structs import Ints
from ...serialization.validation import (
    Stored,
    require_valid,
    validate_stored_group_ids,
    validate_stored_labels,
)
from ..index import Index
from ..slots import NO_SLOT, SLOT, make_slot_range
from ..transaction import AUTOCOMMIT, Transaction
from ..vocabulary import Vocabulary
from .state_set import ContainerState, StateSet

_UNALLOCATED = np.zeros(0, np.int64)


class KeyedSlice[Extra](NamedTuple):
    """The parent group id (-1 if the group is empty) and the key of each inner group."""

    parents: Array
    keys: Labels
    inner: object  # The slice of the inner state.
    # Additional data that is specific to a subclass of `KeyedState`.
    extra: Extra | None = None


class SortedGroups(NamedTuple):
    """The non-empty inner groups, sorted by parent id and key."""

    group_ids: Array
    parents: Array
    keys: Labels


class KeyedState[Extra](ContainerState[KeyedSlice[Extra]]):
    """Maps each (group id, key) pair to an inner group. Empty inner groups are hidden."""

    axis = "by"
    inner: ContainerState
    index: Index
    # Per inner group, a counter that kernels increment when they modify the group.
    versions: Ints
    # The cached result of `get_sorted_groups`, keyed by the index and the live mask.
    cached_order: tuple[Index, bytes, SortedGroups] | None

    def __init__(self, inner: ContainerState) -> None:
        super().__init__(inner.vocabulary)
        self.inner, self.index, self.versions = inner, Index(), _UNALLOCATED
        self.cached_order = None

    @property
    def is_revertible(self) -> bool:
        return self.inner.is_revertible

    def create_empty(self, vocabulary: Vocabulary) -> Self:
        return type(self)(self.inner.create_empty(vocabulary))

    def resize_groups(self, group_count: int) -> None:
        self.index.reserve_groups(group_count)
        self.group_count = group_count

    def get_state_set(self) -> StateSet:
        return self.inner.get_state_set()

    def list_layers(self) -> list[ContainerState]:
        return [self, *self.inner.list_layers()]

    def get_finalized_copy(self) -> Self:
        if (inner := self.inner.get_finalized_copy()) is self.inner:
            return self
        result = copy.copy(self)
        result.inner = inner
        return result

    def sync_after_kernels(self) -> bool:
        if self.inner.group_count != (size := self.index.key_count):
            self.inner.resize_groups(size)
        return self.inner.sync_after_kernels()

    def get_parent_ids(self) -> Array:
        """Return, for each inner group, the id of its parent group in this state."""
        return self.index.get_group_ids()

    def get_keys(self, group_ids: Array | None = None) -> Labels:
        return self.vocabulary.decode(self.index.get_codes(group_ids))

    def get_key(self, group_id: int) -> object:
        return self.vocabulary.decode_name(self.index.get_code(group_id))

    def get_live_mask(self) -> Array:
        """Return a mask of the visible inner groups."""
        return self._get_live_mask_for_slots(None)

    def _get_live_mask_for_slots(self, slots: Array | None) -> Array:
        return self.inner.get_occupied_mask(slots)

    def find_group(self, key: object) -> Array | None:
        """Return the inner group id of `key` in group 0, with shape (1,); None if not live."""
        code = self.vocabulary.find_code(key)
        if code is None or (slot := self.index.find_key(0, code)) < 0:
            return None
        group_ids = np.array((slot,), SLOT)
        return group_ids if self.inner.get_occupied_mask(group_ids)[0] else None

    def _insert_groups(self, group_ids: Array | None, keys: Labels) -> Array:
        if group_ids is None and keys.names is not None and 2 * len(keys.names) < len(keys):
            keys = keys.drop_unused_names()
            distinct_keys = Labels(np.arange(len(keys.names or ())), keys.names)
            return self._insert_groups(None, distinct_keys).take(keys.codes)
        slots = self.index.insert_keys(group_ids, self.vocabulary.encode(keys))
        self.inner.resize_groups(self.index.key_count)
        return slots

    def _get_batch_keys(self, batch: Batch) -> Labels:
        return batch.keys[self.axis]

    def stage_update(self, rows: Batch, group_ids: Array | None, transaction: Transaction) -> None:
        group_ids = None if self.group_count == 1 else group_ids
        keys = self._get_batch_keys(rows)
        if (
            group_ids is None
            and (single_key_slice := self._build_single_key_slice(rows, keys)) is not None
        ):
            self.inner.stage_merge(
                single_key_slice, self._insert_groups(None, keys[:1]), 1, transaction
            )
        else:
            self.inner.stage_update(rows, self._insert_groups(group_ids, keys), transaction)

    def _build_single_key_slice(self, rows: Batch, keys: Labels) -> object | None:
        """Aggregate `rows` into an inner state slice, if a large batch has one broadcast key."""
        if keys.codes.strides[0] or not thresholds.REPEATED_KEY_ROWS.is_exceeded_by(rows.size):
            return None
        single_key_state = self.inner.create_empty(self.vocabulary)
        single_key_state.resize_groups(1)
        single_key_state.stage_update(rows, None, AUTOCOMMIT)
        return single_key_state.take_groups()

    def take_groups(self, group_ids: Array | None = None) -> KeyedSlice[Extra]:
        if group_ids is None:
            parents = np.where(self.get_live_mask(), self.get_parent_ids(), NO_SLOT)
            return KeyedSlice(parents, self.get_keys(), self.inner.take_groups())
        slots, parent_indices = self.index.find_group_slots(group_ids)
        live_mask = self._get_live_mask_for_slots(slots)
        return KeyedSlice(
            parent_indices[live_mask],
            self.get_keys(slots[live_mask]),
            self.inner.take_groups(slots[live_mask]),
        )

    def stage_merge(
        self, keyed_slice: KeyedSlice[Extra], group_map: Array, sign: int, transaction: Transaction
    ) -> None:
        inner_map = np.append(group_map, NO_SLOT)[keyed_slice.parents]
        if len(selected := np.flatnonzero(inner_map >= 0)):
            inner_map[selected] = self._insert_groups(
                inner_map[selected], keyed_slice.keys[selected]
            )
            self.inner.stage_merge(keyed_slice.inner, inner_map, sign, transaction)

    def collapse_keys(self, selected: Array | None = None) -> ContainerState:
        """Return the inner state merged over all keys; only the `selected` groups, if given."""
        parents = self.get_parent_ids()
        group_map = parents if selected is None else np.where(selected, parents, NO_SLOT)
        return self.inner.regroup(group_map, self.group_count)

    def get_occupied_mask(self, group_ids: Array | None = None) -> Array:
        if group_ids is None:
            return (
                np.bincount(self.get_parent_ids()[self.get_live_mask()], minlength=self.group_count)
                > 0
            )
        slots, parent_indices = self.index.find_group_slots(group_ids)
        return (
            np.bincount(
                parent_indices[self._get_live_mask_for_slots(slots)], minlength=len(group_ids)
            )
            > 0
        )

    def get_sorted_groups(self) -> SortedGroups:
        live_mask = self.get_live_mask()
        if thresholds.CACHED_ORDER_GROUPS.is_exceeded_by(len(live_mask)):
            return self._sort_groups(live_mask)
        if self.cached_order is None or self.cached_order[:2] != (self.index, live_mask.tobytes()):
            self.cached_order = self.index, live_mask.tobytes(), self._sort_groups(live_mask)
        return self.cached_order[2]

    def _sort_groups(self, live_mask: Array) -> SortedGroups:
        live_ids = np.flatnonzero(live_mask).astype(SLOT)
        parents, keys = self.index.get_group_ids(live_ids), self.get_keys(live_ids).to_canonical()
        if self.group_count > 1:
            order = np.lexsort((keys.codes, parents))
        elif (keys.codes[1:] > keys.codes[:-1]).all():
            return SortedGroups(live_ids, parents, keys)
        else:
            order = np.argsort(keys.codes)
        return SortedGroups(live_ids[order], parents[order], keys[order])

    def reorder_inner(self, group_ids: Array) -> ContainerState:
        """Return the inner state with only `group_ids`, in that order. It may return `inner`."""
        if len(group_ids) == self.inner.group_count and (group_ids[1:] > group_ids[:-1]).all():
            return self.inner
        group_map = np.full(self.index.key_count, NO_SLOT)
        group_map[group_ids] = make_slot_range(len(group_ids))
        return self.inner.regroup(group_map, len(group_ids))

    def dump_state(self) -> Stored:
        group_ids, parents, keys = self.get_sorted_groups()
        return {
            "parents": parents,
            "keys": keys,
            "inner": self.reorder_inner(group_ids).dump_state(),
        }

    def restore_state(self, data: Stored, group_count: int) -> None:
        self.resize_groups(group_count)
        parents = validate_stored_group_ids(data["parents"], None, group_count)
        keys = self.validate_stored_keys(
            validate_stored_labels(data["keys"], parents.shape), are_group_keys=True
        )
        # Stored key i belongs to inner group i, so it must be inserted at slot i.
        self.index.insert_in_order(parents, self.vocabulary.encode(keys))
        require_valid(self.index.key_count == len(parents), "keys contains a duplicate")
        self.inner.restore_state(data["inner"], len(parents))

    def validate_stored_keys(self, keys: Labels, are_group_keys: bool) -> Labels:
        """Validate deserialized keys: one per group if `are_group_keys`, otherwise one per row."""
        return keys

    def count_entries(self) -> int:
        return self.index.key_count + self.inner.count_entries()

    def count_live_entries(self) -> int:
        return int(np.count_nonzero(self.get_live_mask())) + self.inner.count_live_entries()
