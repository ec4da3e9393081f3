"""Pending predictions and labels in flat arrays, with an `Index` from each id to its rows."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from ..kernels import thresholds
from ..kernels.decorators import Array, GilKernel, inline
from ..kernels.structs import Ints, IntTable, Slots
from ..state.index import Index, find_slot
from ..state.slots import EMPTY_SLOTS, SLOT

type Heads = Annotated[Array, "int32", 2]
type Sides = Annotated[Array, "int8", 1]

PREDICTION, LABEL = 0, 1
# The columns of `words`: the id, the time, and the values from column `VALUES` on.
ID, TIME, VALUES = range(3)
# Indices into `counters`. A row has expired if its time + `wait` is below the watermark.
ROW_COUNT, PAIR_COUNT, WATERMARK, WAIT, HOLDS_PAIRS, NEWEST_TIME = range(6)
NO_TIME = -(2**62)
_INDEX_FULL = -2


@inline
def _is_before(words: Array, row: int, other_row: int) -> bool:
    if words[row, TIME] != words[other_row, TIME]:
        return words[row, TIME] < words[other_row, TIME]
    return words[row, VALUES] < words[other_row, VALUES]


@inline
def _is_pending(words: Array, counters: Array, row: int) -> bool:
    return words[row, TIME] + counters[WAIT] >= counters[WATERMARK]


@inline
def _find_pending_prediction(
    words: Array, partners: Array, previous: Array, counters: Array, row: int
) -> int:
    """Search the chain of predictions that starts at `row`."""
    while row >= 0:
        if _is_pending(words, counters, row) and (counters[HOLDS_PAIRS] or partners[row] < 0):
            return row
        row = previous[row]
    return -1


@inline
def _find_earliest_label(
    words: Array, partners: Array, previous: Array, counters: Array, row: int, new_row: int
) -> int:
    """Search the chain of labels that starts at `row` for the partner of `new_row`."""
    earliest = -1
    while row >= 0:
        is_within_wait = abs(words[row, TIME] - words[new_row, TIME]) <= counters[WAIT]
        is_unpaired = _is_pending(words, counters, row) and partners[row] < 0
        if is_within_wait and is_unpaired and (earliest < 0 or _is_before(words, row, earliest)):
            earliest = row
        row = previous[row]
    return earliest


@GilKernel
def _link_rows(
    words: IntTable,
    partners: Slots,
    sides: Sides,
    counters: Ints,
    index: Index,
    heads: Heads,
    previous: Slots,
    side: int,
    row_count: int,
    advances_watermark: bool,
) -> int:
    start_row, pair_count, watermark, newest_time = (
        counters[ROW_COUNT],
        counters[PAIR_COUNT],
        counters[WATERMARK],
        counters[NEWEST_TIME + side],
    )
    if not len(heads):
        return _INDEX_FULL
    # Only the index changes until every id has a slot. `previous` holds the slots meanwhile.
    for new_row in range(start_row, start_row + row_count):
        previous[new_row] = find_slot(index, 0, words[new_row, ID], 0, True)
        if not 0 <= previous[new_row] < len(heads):
            return _INDEX_FULL
    for new_row in range(start_row, start_row + row_count):
        slot = previous[new_row]
        partner = _find_pending_prediction(
            words, partners, previous, counters, heads[slot, PREDICTION]
        )
        if side == PREDICTION and partner >= 0:
            for row in range(new_row - 1, start_row - 1, -1):
                heads[find_slot(index, 0, words[row, ID], 0, True), side] = previous[row]
                if partners[row] >= 0:
                    partners[partners[row]] = -1
            counters[PAIR_COUNT], counters[WATERMARK], counters[NEWEST_TIME + side] = (
                pair_count,
                watermark,
                newest_time,
            )
            return new_row - start_row
        if side == PREDICTION:
            partner = _find_earliest_label(
                words, partners, previous, counters, heads[slot, LABEL], new_row
            )
        elif partner >= 0 and abs(words[partner, TIME] - words[new_row, TIME]) > counters[WAIT]:
            partner = -1
        elif partner >= 0 and partners[partner] >= 0:
            if _is_before(words, new_row, partners[partner]):
                partners[partners[partner]] = -1
            else:
                partner = -1
        previous[new_row], partners[new_row], sides[new_row] = (
            heads[slot, side],
            partner,
            side,
        )
        heads[slot, side] = new_row
        if partner >= 0:
            partners[partner] = new_row
            counters[PAIR_COUNT] += 1
        if advances_watermark and words[new_row, TIME] > counters[NEWEST_TIME + side]:
            counters[NEWEST_TIME + side] = words[new_row, TIME]
        min_newest_time = (
            counters[NEWEST_TIME]
            if counters[NEWEST_TIME] < counters[NEWEST_TIME + 1]
            else counters[NEWEST_TIME + 1]
        )
        if advances_watermark and min_newest_time > counters[WATERMARK]:
            counters[WATERMARK] = min_newest_time
    counters[ROW_COUNT] = start_row + row_count
    return -1


@GilKernel
def _fill_chains(slots: Slots, sides: Sides, heads: Heads, previous: Slots) -> None:
    for slot in range(len(heads)):
        heads[slot, PREDICTION] = heads[slot, LABEL] = -1 - slot
    for row in range(len(slots)):
        slot, side = slots[row], sides[row]
        previous[row], heads[slot, side] = heads[slot, side], row


@GilKernel
def _find_row_slots(previous: Slots, slots: Slots) -> None:
    for row in range(len(slots)):
        slots[row] = slots[previous[row]] if previous[row] >= 0 else -1 - previous[row]


class _RowChains(NamedTuple):
    """The rows of each id and side, newest first.

    A chain ends in `-1 - slot`, so that compaction finds each row's slot without hashing.
    """

    id_index: Index
    heads: Heads  # By slot and side.
    previous: Slots  # By row.


_NO_CHAINS = _RowChains(Index(), np.empty((0, 2), SLOT), EMPTY_SLOTS)


def _compute_capacity(row_count: int, extra_row_count: int) -> int:
    return row_count + max(extra_row_count, row_count // 3, thresholds.JOIN_RESERVED_ROWS.value)


class JoinTable:
    """Paired and expired rows stay in the table until `compact_rows` drops them."""

    def __init__(
        self, wait: int, holds_pairs: bool, width: int = VALUES + 1, capacity: int = 0
    ) -> None:
        """If `holds_pairs`, a pair stays pending until its prediction expires."""
        self.counters = np.array([0, 0, NO_TIME, wait, holds_pairs, NO_TIME, NO_TIME], np.int64)
        self.words, self.sides = np.zeros((capacity, width), np.int64), np.empty(capacity, np.int8)
        self.partners = np.empty(capacity, SLOT)  # The paired row, or -1.
        self.floats = self.words.view(np.float64)
        self._chains = _NO_CHAINS

    def link_rows(self, side: int, row_count: int, advances_watermark: bool) -> int:
        """Link the next `row_count` rows of `words` into the table, and return -1.

        On a duplicate prediction id, roll back all of them and return its index in the batch.
        """
        while True:
            index, heads, previous = self._chains
            result = _link_rows.run(
                self.words, self.partners, self.sides, self.counters, index, heads, previous,
                side, row_count, advances_watermark,
            )  # fmt: skip
            if result != _INDEX_FULL:
                return result
            self.rebuild_index(row_count)

    def rebuild_index(self, extra_row_count: int = 0) -> None:
        """Replace the index by one without the ids of removed or rolled-back rows."""
        index = Index()
        index.reserve_keys(_compute_capacity(self.row_count, extra_row_count))
        ids = self.words[: self.row_count, ID].copy()
        self._build_chains(index, index.insert_in_order(EMPTY_SLOTS, ids))

    def _build_chains(self, index: Index, slots: Array) -> None:
        capacity = len(self.words)
        heads = np.empty((min(len(index.keys), capacity), 2), SLOT)
        previous = np.empty(capacity, SLOT)
        _fill_chains.run(slots, self.sides, heads, previous)
        self._chains = _RowChains(index, heads, previous)  # One assignment is atomic.

    @property
    def row_count(self) -> int:
        return self.counters.item(ROW_COUNT)

    def find_due_rows(self, watermark: int) -> tuple[Array, Array, Array]:
        """Return the prediction rows due at `watermark`, their label rows, and a removal mask.

        The label row is -1 for a prediction without a label.
        """
        row_count, holds_pairs = self.row_count, self.counters[HOLDS_PAIRS]
        partners, is_prediction = (
            self.partners[:row_count],
            self.sides[:row_count] == PREDICTION,
        )
        has_expired = self.words[:row_count, TIME] + self.counters[WAIT] < watermark
        prediction_rows = np.flatnonzero(
            is_prediction & (has_expired if holds_pairs else partners >= 0)
        )
        label_rows = partners[prediction_rows]
        if holds_pairs:
            order = np.argsort(self.words[prediction_rows, TIME], kind="stable")
        else:
            order = np.argsort(np.maximum(prediction_rows, label_rows), kind="stable")
        removed = has_expired & (partners < 0)
        removed[prediction_rows] = removed[label_rows[label_rows >= 0]] = True
        return prediction_rows[order], label_rows[order], removed

    def compact_rows(self, retained: Array, extra_row_count: int, width: int) -> JoinTable:
        """Return a table of the `retained` rows, with capacity for `extra_row_count` more."""
        rows = np.flatnonzero(retained)
        row_count, width = len(rows), max(width, self.words.shape[1])
        result = JoinTable(0, False, width, _compute_capacity(row_count, 2 * extra_row_count))
        result.counters[:] = self.counters
        result.counters[ROW_COUNT], result.counters[PAIR_COUNT] = row_count, 0
        result.words[:row_count, : self.words.shape[1]], result.sides[:row_count] = (
            self.words.take(rows, 0),
            self.sides[rows],
        )
        partners = self.partners[rows]
        result.partners[:row_count] = np.where(
            partners < 0, -1, (np.cumsum(retained) - 1)[partners]
        )
        # The tables can share the index, since it only grows. Otherwise `link_rows` builds one.
        index, heads, previous = self._chains
        free_slot_count = min(len(heads), len(result.words)) - index.key_count
        if row_count and free_slot_count > extra_row_count:
            slots = np.empty(self.row_count, SLOT)
            _find_row_slots.run(previous, slots)
            result._build_chains(index, slots[rows])
        return result
