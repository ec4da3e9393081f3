"""The state of `PerUnit`: a group per pending unit, and sums of the finalized units' values."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...inputs.labels import Labels
from ...inputs.rows import Batch, RowFilter
from ...kernels.decorators import Array
from ...kernels.structs import Struct
from ...serialization.validation import Stored
from ..index import Index
from ..slots import NO_SLOT, SLOT, make_slot_range
from ..transaction import AUTOCOMMIT, Transaction
from ..vocabulary import Vocabulary
from .hash_buckets import DEFAULT_BUCKET_COUNT, hash_units
from .keyed import KeyedSlice, KeyedState
from .state_set import ContainerState, StateSet, StateSetSlice

# Returns, for each member of the inner metric, the value and the weight of each group. The
# weights are None if they are all equal.
UnitScorer = Callable[[ContainerState], "list[tuple[Array, Array | None]]"]
_COMPACTED_FIELDS = "inner", "index", "slots_by_code", "tombstone_count", "tombstone_row_count"


class _SlotsByCode(Struct):
    """Finds the slots of a code in all groups of an index. Each lookup indexes new slots first."""

    codes: Index
    slots: Index  # Group i lists the slots of code i of `codes`.
    indexed_count: int

    def __init__(self) -> None:
        self.codes, self.slots, self.indexed_count = Index(), Index(), 0

    def find_slots(self, index: Index, codes: Array) -> Array:
        if len(new_slots := np.arange(self.indexed_count, index.key_count)):
            code_ids = self.codes.insert_keys(None, index.get_codes(new_slots))
            self.slots.reserve_groups(self.codes.key_count)
            self.slots.insert_keys(code_ids, new_slots)
            self.indexed_count = index.key_count
        code_ids = self.codes.find_keys(np.zeros(len(codes), SLOT), codes)
        return self.slots.get_codes(self.slots.find_group_slots(code_ids[code_ids >= 0])[0]).astype(
            SLOT
        )


class PerUnitState(KeyedState[StateSetSlice]):
    """A finalized unit's group is a tombstone, until tombstones are half of the groups or rows."""

    axis = "unit"
    finalized: StateSet
    score_units: UnitScorer
    slots_by_code: _SlotsByCode | None
    tombstone_count: int
    tombstone_row_count: int

    def __init__(self, inner: ContainerState, finalized: StateSet, score_units: UnitScorer) -> None:
        super().__init__(inner)
        self.finalized, self.score_units = finalized, score_units
        self.slots_by_code, self.tombstone_count, self.tombstone_row_count = None, 0, 0

    def create_empty(self, vocabulary: Vocabulary) -> PerUnitState:
        return PerUnitState(
            self.inner.create_empty(vocabulary),
            self.finalized.create_empty(vocabulary),
            self.score_units,
        )

    def resize_groups(self, group_count: int) -> None:
        super().resize_groups(group_count)
        self.finalized.resize_groups(group_count)

    def _get_live_mask_for_slots(self, slots: Array | None) -> Array:
        occupied = self.inner.get_occupied_mask(slots)
        return (
            occupied & (self.index.get_group_ids(slots) >= 0) if self.tombstone_count else occupied
        )

    def _stage_values(
        self,
        finalized: StateSet,
        selected: Array,
        transaction: Transaction,
        extracted: ContainerState | None = None,
    ) -> None:
        """Add the values of the `selected` inner groups. `extracted` holds only those groups."""
        if not len(selected):
            return
        with np.errstate(all="ignore"):
            member_scores = self.score_units(self.inner if extracted is None else extracted)
        rows, group_ids = [], selected if extracted is None else make_slot_range(len(selected))
        for values, weights in member_scores:
            row_filter = RowFilter(
                selected.shape,
                None if weights is None else weights[group_ids] + (weights[group_ids] == 0),
                True,
            )
            row_filter.skip_rows(~np.isfinite(values[group_ids]))
            rows.append(row_filter.select_valid_rows(values[group_ids, None]))
        keys = {"unit": hash_units(self.get_keys(selected))} if finalized.has_units else None
        finalized.stage_update(
            Batch(list(rows), keys), self.index.get_group_ids(selected), transaction
        )

    def get_finalized_copy(self) -> StateSet:  # type: ignore[override]
        result = self.finalized.regroup(make_slot_range(self.group_count), self.group_count)
        self._stage_values(result, np.flatnonzero(self.get_live_mask()).astype(SLOT), AUTOCOMMIT)
        return result

    def _find_pending_slots(self, units: Labels) -> Array:
        codes = np.unique(self.vocabulary.encode(units))
        # One probe per group is cheaper than a second index.
        if self.group_count <= DEFAULT_BUCKET_COUNT:
            group_ids = np.repeat(make_slot_range(self.group_count), len(codes))
            slots = self.index.find_keys(group_ids, np.tile(codes, self.group_count))
        else:
            self.slots_by_code = self.slots_by_code or _SlotsByCode()
            slots = self.slots_by_code.find_slots(self.index, codes)
        slots = np.sort(slots[slots >= 0])
        return slots[self._get_live_mask_for_slots(slots)]

    def stage_finish(self, units: Labels | None, transaction: Transaction) -> int:
        """Stage the finalization of `units` (all if None), and return the number finalized."""
        if units is None:
            selected = np.flatnonzero(self.get_live_mask()).astype(SLOT)
            self._stage_values(self.finalized, selected, transaction)
            self._stage_compaction(None, transaction)
            return len(selected)
        if not (unit_count := len(selected := self._find_pending_slots(units))):
            return 0
        extracted = self.inner.create_from_slice(
            self.inner.take_groups(selected), make_slot_range(unit_count), unit_count
        )
        self._stage_values(self.finalized, selected, transaction, extracted)
        tombstone_count = self.tombstone_count + unit_count
        row_count = self.tombstone_row_count + _count_rows(extracted)
        if 2 * tombstone_count >= self.index.key_count or 2 * row_count > _count_rows(self.inner):
            remaining = KeyedState.take_groups(self)
            remaining.parents[selected] = NO_SLOT
            self._stage_compaction(remaining, transaction)
        else:
            self.index.stage_key_removal(selected, transaction)
            transaction.stage_setattr(self, "tombstone_count", tombstone_count)
            transaction.stage_setattr(self, "tombstone_row_count", row_count)
        return unit_count

    def _stage_compaction(
        self, remaining: KeyedSlice[StateSetSlice] | None, transaction: Transaction
    ) -> None:
        compacted = self.create_empty(self.vocabulary)
        compacted.resize_groups(self.group_count)
        if remaining is not None:
            KeyedState.stage_merge(
                compacted, remaining, make_slot_range(self.group_count), 1, AUTOCOMMIT
            )
        for field in _COMPACTED_FIELDS:
            transaction.stage_setattr(self, field, getattr(compacted, field))

    def take_groups(self, group_ids: Array | None = None) -> KeyedSlice[StateSetSlice]:
        return super().take_groups(group_ids)._replace(extra=self.finalized.take_groups(group_ids))

    def stage_merge(
        self,
        keyed_slice: KeyedSlice[StateSetSlice],
        group_map: Array,
        sign: int,
        transaction: Transaction,
    ) -> None:
        super().stage_merge(keyed_slice, group_map, sign, transaction)
        if keyed_slice.extra is not None:
            self.finalized.stage_merge(keyed_slice.extra, group_map, sign, transaction)

    def get_occupied_mask(self, group_ids: Array | None = None) -> Array:
        return super().get_occupied_mask(group_ids) | self.finalized.get_occupied_mask(group_ids)

    def dump_state(self) -> Stored:
        return {**super().dump_state(), "done": self.finalized.dump_state()}

    def restore_state(self, data: Stored, group_count: int) -> None:
        super().restore_state(data, group_count)
        self.finalized.restore_state(data["done"], group_count)


def _count_rows(state: ContainerState) -> int:
    return sum(leaf.row_count for leaf in state.get_state_set().list_leaves())
