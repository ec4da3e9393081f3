"""The log rows of pending users, which are not finalized yet."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...errors import RevertError
from ...inputs.labels import Labels
from ...inputs.rows import VALID, InferredSchema, Rows
from ...kernels import thresholds
from ...kernels.decorators import Array
from ...serialization.validation import (
    Stored,
    require_valid,
    validate_stored_floats,
    validate_stored_group_ids,
    validate_stored_integers,
    validate_stored_labels,
)
from ...state.index import Index
from ...state.inferred_schema import merge_schemas
from ...state.protocol import Spec, State
from ...state.slots import SLOT, grow_array, make_slot_range
from ...state.transaction import AUTOCOMMIT, Transaction
from ...state.vocabulary import Vocabulary
from .synthetic_ids import NO_IDS, assign_canonical_ids, generate_ids, regenerate_ids
from .user_items import GrowingUserItems, UserItems

_SMALLEST_POSITIVE = 5e-324


class UserRows(NamedTuple):
    """A selection of pending users and their rows. Items are codes in `vocabulary`."""

    group_ids: Array
    ids: Labels
    scored: UserItems
    relevant: UserItems
    vocabulary: Vocabulary
    inferred_schema: InferredSchema

    def iter_blocks(self) -> Iterator[UserRows]:
        for block in thresholds.USER_BLOCK_USERS.split_range(0, len(self.group_ids)):
            start, stop = block.start, block.stop
            lists = self.scored.slice_users(start, stop), self.relevant.slice_users(start, stop)
            yield UserRows(self.group_ids[start:stop], self.ids[start:stop], *lists, *self[-2:])


class PendingUsers(State[Rows, UserRows | None]):
    """Per (group, user): the relevant items, and those with at least the k-th best score.

    The input columns are (users, items, scores or None, relevance or None). NaN marks an
    absent value.
    """

    spec: Spec
    max_relevance: float
    keeps_judged: bool
    index: Index
    # One flag per slot. A user's slot is allocated when a call is staged, before the commit.
    is_pending: Array
    pending_count: int
    item_lists: tuple[GrowingUserItems, GrowingUserItems]  # (scored, relevant)

    def __init__(
        self,
        spec: Spec,
        vocabulary: Vocabulary,
        depth: int,
        max_relevance: float,
        keeps_judged: bool,
    ) -> None:
        super().__init__(vocabulary)
        self.keeps_judged = keeps_judged
        self.spec, self.max_relevance, self.index = spec, max_relevance, Index()
        self.is_pending, self.pending_count = np.zeros(0, bool), 0
        self.item_lists = (
            GrowingUserItems(-sys.float_info.max, depth),
            GrowingUserItems(_SMALLEST_POSITIVE),
        )

    @property
    def depth(self) -> int:
        return self.item_lists[0].depth

    def create_empty(self, vocabulary: Vocabulary) -> PendingUsers:
        return PendingUsers(
            self.spec, vocabulary, self.depth, self.max_relevance, self.keeps_judged
        )

    def resize_groups(self, group_count: int) -> None:
        self.index.reserve_groups(group_count)
        self.group_count = group_count

    def can_substitute_for(self, other: State) -> bool:
        return not self.pending_count or (
            isinstance(other, PendingUsers)
            and self.depth >= other.depth
            and self.keeps_judged >= other.keeps_judged
        )

    def sync_after_kernels(self) -> bool:
        self.is_pending = grow_array(self.is_pending, self.index.key_count)
        return False

    def _get_pending_slots(self, group_ids: Array | None) -> tuple[Array, Array]:
        """Return the pending users' slots and group ids, or their indices in `group_ids`."""
        if group_ids is None:
            slots = np.flatnonzero(self.is_pending).astype(SLOT)
            return slots, self.index.get_group_ids(slots)
        slots, group_indices = self.index.find_group_slots(group_ids)
        return slots[self.is_pending[slots]], group_indices[self.is_pending[slots]]

    def get_occupied_mask(self, group_ids: Array | None = None) -> Array:
        group_count = self.group_count if group_ids is None else len(group_ids)
        return np.bincount(self._get_pending_slots(group_ids)[1], minlength=group_count) > 0

    def count_entries(self) -> int:
        return self.index.key_count

    def count_live_entries(self) -> int:
        """Return an upper bound that assumes a vocabulary name for each item."""
        item_count = sum(
            len(item_list.compacted.items) + item_list.log_entry_count
            for item_list in self.item_lists
        )
        return self.pending_count + min(item_count, len(self.vocabulary.names))

    def take_users(self, slots: Array, group_ids: Array) -> UserRows:
        slot_count = self.index.key_count
        # A search is linear in the log length; compaction is linear in the total entry count.
        if len(slots) > slot_count // 8 or any(
            thresholds.SEARCHED_LOG_ENTRIES.is_exceeded_by(
                item_list.log_entry_count - 8 * math.isqrt(len(item_list.compacted.items))
            )
            for item_list in self.item_lists
        ):
            self.item_lists = (
                self.item_lists[0].compact_log(slot_count),
                self.item_lists[1].compact_log(slot_count),
            )
        selects_all = len(slots) == slot_count and bool((slots[1:] > slots[:-1]).all())
        scored, relevant = (
            (item_list if selects_all else item_list.take_users(slots, slot_count)).compacted
            for item_list in self.item_lists
        )
        ids = self.vocabulary.decode(self.index.get_codes(slots))
        return UserRows(group_ids, ids, scored, relevant, self.vocabulary, self.inferred_schema)

    def take_groups(self, group_ids: Array | None = None) -> UserRows | None:
        return self.take_users(*self._get_pending_slots(group_ids)) if self.pending_count else None

    def find_user_slots(self, users: Labels | None) -> Array:
        """Return the slots of the pending `users` in any group, or of all if `users` is None."""
        if users is None:
            return self._get_pending_slots(None)[0]
        merge_schemas(self.inferred_schema, {"users": users.infer_label_type("users")})
        codes = np.unique(self.vocabulary.encode(users))
        if self.group_count * len(codes) > self.index.key_count:
            slots = self._get_pending_slots(None)[0]
            return slots[np.isin(self.index.get_codes(slots), codes)]
        slots = self.index.find_keys(
            make_slot_range(self.group_count).repeat(len(codes)), np.tile(codes, self.group_count)
        )
        return slots[slots >= 0][self.is_pending[slots[slots >= 0]]]

    def stage_remove_users(self, slots: Array, transaction: Transaction) -> None:
        """Stage the removal of the users in `slots`. Their later rows count as new users."""
        if len(slots) == self.pending_count:
            empty_state = self.create_empty(self.vocabulary)
            empty_state.resize_groups(self.group_count)
            for field in ("index", "is_pending", "pending_count", "item_lists", "inferred_schema"):
                transaction.stage_setattr(self, field, getattr(empty_state, field))
            return
        self.index.stage_key_removal(slots, transaction)
        transaction.stage_setitem(self.is_pending, slots, False)
        transaction.stage_setattr(self, "pending_count", self.pending_count - len(slots))

    def _stage_insert_users(
        self,
        group_ids: Array | None,
        users: Labels,
        inferred_schema: InferredSchema,
        transaction: Transaction,
    ) -> Array:
        transaction.stage_setattr(
            self, "inferred_schema", merge_schemas(self.inferred_schema, inferred_schema)
        )
        previous_size, slots = (
            self.index.key_count,
            self.index.insert_keys(group_ids, self.vocabulary.encode(users)),
        )
        self.sync_after_kernels()
        new_slots = make_slot_range(self.index.key_count - previous_size) + previous_size
        if (
            self.pending_count < previous_size
        ):  # Some slots belong to failed calls or finalized users.
            new_slots = np.unique(slots[~self.is_pending[slots]])
        transaction.stage_setitem(self.is_pending, new_slots, True)
        transaction.stage_setattr(self, "pending_count", self.pending_count + len(new_slots))
        return slots

    def _append_entries(
        self, lists: GrowingUserItems, users: Array, items: Labels, values: Array
    ) -> GrowingUserItems:
        offset = 0
        while offset < len(users):
            chunk = slice(
                offset, offset + max(lists.get_log_capacity(), thresholds.USER_LOG_BLOCK_ROWS.value)
            )
            codes = np.ascontiguousarray(items.codes[chunk], np.int64)
            candidates = lists.filter_candidates(
                users[chunk], codes, np.ascontiguousarray(values[chunk])
            )
            codes = self.vocabulary.encode(Labels(candidates.items, items.names))
            lists, offset = lists.append_entries(candidates._replace(items=codes)), chunk.stop
            if lists.get_log_capacity() <= 0:
                lists = lists.compact_log(self.index.key_count)
        return lists

    def stage_update(self, rows: Rows, group_ids: Array | None, transaction: Transaction) -> None:
        users, items, *values = rows.columns
        if not len(rows):
            return
        if group_ids is not None and rows.status is not None:
            group_ids = group_ids[rows.status == VALID]
        id_types: InferredSchema = {
            "users": users.infer_label_type("user"),
            "items": items.infer_label_type("item"),
        }
        if rows.inferred_schema.get("items") == NO_IDS:
            id_types["items"], items = NO_IDS, Labels(generate_ids(len(items)))
        slots = self._stage_insert_users(group_ids, users, id_types, transaction)
        lists = (
            item_list if column is None else self._append_entries(item_list, slots, items, column)
            for item_list, column in zip(self.item_lists, values)
        )
        transaction.stage_setattr(self, "item_lists", tuple(lists))

    def stage_merge(
        self, state_slice: UserRows | None, group_map: Array, sign: int, transaction: Transaction
    ) -> None:
        if state_slice is None or not len(
            selected := np.flatnonzero(group_map[state_slice.group_ids] >= 0)
        ):
            return
        if sign < 0:
            raise RevertError("the log rows of pending users cannot be reverted.")
        slots = np.full(len(state_slice.group_ids), -1, SLOT)
        slots[selected] = self._stage_insert_users(
            group_map[state_slice.group_ids[selected]],
            state_slice.ids[selected],
            state_slice.inferred_schema,
            transaction,
        )
        lists, source_lists = [], (state_slice.scored, state_slice.relevant)
        for item_list, other_list in zip(
            self.item_lists,
            regenerate_ids(*source_lists)
            if state_slice.inferred_schema.get("items") == NO_IDS
            else source_lists,
        ):
            users = slots[other_list.get_user_indices()]
            entries = slice(None) if len(selected) == len(slots) else np.flatnonzero(users >= 0)
            items = state_slice.vocabulary.decode(other_list.items[entries])
            lists.append(
                self._append_entries(item_list, users[entries], items, other_list.values[entries])
            )
        transaction.stage_setattr(self, "item_lists", tuple(lists))

    def dump_state(self) -> Stored:
        if (users := self.take_groups()) is None:
            return None
        ids = users.ids.to_canonical()
        order = np.lexsort((ids.codes, users.group_ids))
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))
        data: Stored = {"cells": users.group_ids[order], "users": ids[order]}
        source_lists = users.scored, users.relevant
        if self.inferred_schema.get("items") == NO_IDS:
            data["has_ids"], source_lists = False, assign_canonical_ids(*source_lists, rank)
        for name, lists in zip(("scored", "relevant"), source_lists):
            items = self.vocabulary.decode(lists.items).to_canonical()
            entries = np.lexsort((items.codes, rank[lists.get_user_indices()]))
            lengths = np.diff(lists.starts)[order]
            data[name] = {
                "lengths": lengths,
                "items": items[entries],
                "values": lists.values[entries],
            }
        return data

    def restore_state(self, data: Stored, group_count: int) -> None:
        self.resize_groups(group_count)
        if data is None:
            return
        group_ids = validate_stored_group_ids(data["cells"], None, group_count)
        users = validate_stored_labels(data["users"], group_ids.shape)
        require_valid(
            len(group_ids) and set(map(type, users.names or ())) <= {str, int},
            "users is empty or has an invalid id",
        )
        slots = self._stage_insert_users(
            group_ids, users, {"users": users.infer_label_type("user")}, AUTOCOMMIT
        )
        lists, id_offset = [], None
        if not data.get("has_ids", True):
            id_offset = generate_ids(
                1, sum(len(data[name]["values"]) for name in ("scored", "relevant"))
            )
        for item_list, name in zip(self.item_lists, ("scored", "relevant")):
            values = validate_stored_floats(data[name]["values"], (None,))
            items = validate_stored_labels(data[name]["items"], values.shape)
            lengths = validate_stored_integers(
                data[name]["lengths"], group_ids.shape, 0, len(values)
            )
            require_valid(
                lengths.sum() == len(values), "lengths does not sum to the number of values"
            )
            require_valid(
                name == "scored" or (values <= self.max_relevance).all(),
                "a relevance value is too large",
            )
            require_valid(
                set(map(type, items.names or ())) <= {str, int},
                "an item id is not an integer or a string",
            )
            items = (
                items
                if id_offset is None
                else Labels(
                    validate_stored_integers(items.codes, values.shape, 0, 2**40) + id_offset
                )
            )
            self.inferred_schema = merge_schemas(
                self.inferred_schema,
                {"items": items.infer_label_type("item") if id_offset is None else NO_IDS},
            )
            lists.append(self._append_entries(item_list, slots.repeat(lengths), items, values))
        self.item_lists = lists[0], lists[1]
