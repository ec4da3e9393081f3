"""A sparse table of counts, keyed by a group and two labels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...errors import InputTypeError
from ...inputs.labels import Labels
from ...inputs.rows import Columns, InferredSchema, Rows
from ...kernels import thresholds
from ...kernels.decorators import Array, Kernel
from ...kernels.parallel import map_ranges_parallel
from ...serialization.validation import (
    Stored,
    require_valid,
    validate_stored_group_ids,
    validate_stored_labels,
)
from ..index import Index
from ..leaf import Leaf
from ..protocol import Spec
from ..slots import SLOT, make_slot_range
from ..sums.weighted_counts import WeightedCounts, find_common_weight
from ..transaction import AUTOCOMMIT, Transaction
from ..vocabulary import Vocabulary


class Entries(NamedTuple):
    """The keys and weighted counts of table entries."""

    group_ids: Array
    first: Labels
    second: Labels
    weighted_counts: WeightedCounts


class _EncodedEntries(NamedTuple):
    """`Entries` whose keys are still encoded as in the index."""

    group_ids: Array
    keys: Array
    weighted_counts: WeightedCounts
    vocabulary: Vocabulary

    def decode_keys(self) -> Entries:
        first, second = (self.vocabulary.decode(self.keys[:, side].copy()) for side in (1, 2))
        return Entries(self.group_ids, first, second, self.weighted_counts)


class PairCounts(Leaf[_EncodedEntries]):
    """Counts rows of (first label, second label). Only observed pairs use memory."""

    index: Index
    weighted_counts: WeightedCounts

    def __init__(self, spec: Spec, vocabulary: Vocabulary) -> None:
        super().__init__(spec, vocabulary)
        self.index, self.weighted_counts = Index(2), WeightedCounts()

    def _grow_groups(self, group_count: int) -> None:
        self.index.reserve_groups(group_count)

    def sync_after_kernels(self) -> bool:
        self.weighted_counts.grow_slots(self.index.key_count)
        return False

    def _insert_pairs(self, group_ids: Array | None, first: Labels, second: Labels) -> Array:
        encode = self.vocabulary.encode
        slots = self.index.insert_keys(group_ids, encode(first), encode(second))
        self.weighted_counts.grow_slots(self.index.key_count)
        return slots

    def _infer_schema(self, rows: Rows) -> InferredSchema:
        return {"labels": get_common_label_type(*rows.columns)}

    def _stage_rows(self, rows: Rows, group_ids: Array | None, transaction: Transaction) -> None:
        self._stage_pairs(rows.columns[0], rows.columns[1], rows.w, group_ids, transaction)

    def _stage_pairs(
        self,
        first: Labels,
        second: Labels,
        w: Array | None,
        group_ids: Array | None,
        transaction: Transaction,
    ) -> None:
        weight = find_common_weight(w)
        is_uniform_weight = w is None or weight is not None
        table = (
            _count_dense_pairs(first.codes, second.codes)
            if group_ids is None and is_uniform_weight
            else None
        )
        if table is not None:
            first_codes, second_codes = np.divmod(np.flatnonzero(table != 0), len(table))
            slots = self._insert_pairs(
                None, Labels(first_codes, first.names), Labels(second_codes, second.names)
            )
            self._stage_entries(
                slots,
                WeightedCounts(table[first_codes, second_codes]).apply_weight(weight),
                1,
                transaction,
            )
            return
        slots = self._insert_pairs(group_ids, first, second)
        if len(slots) > self.index.key_count:
            added = WeightedCounts(self.index.key_count)
            added.add_rows(len(slots), w, slots)
            slots = np.flatnonzero(added.count).astype(SLOT)
            added = added.take_slots(slots)
        else:
            added = WeightedCounts(len(slots))
            added.add_rows(len(slots), w, make_slot_range(len(slots)))
        self._stage_entries(slots, added, 1, transaction)

    def _stage_entries(
        self, slots: Array, added: WeightedCounts, sign: int, transaction: Transaction
    ) -> None:
        self.weighted_counts.add_counts(added, slots, sign, transaction)

    def _take_data(self, group_ids: Array | None) -> _EncodedEntries:
        index = self.index
        if group_ids is None:
            slots = np.flatnonzero(self.weighted_counts.count[: index.key_count])
            slice_group_ids = index.get_group_ids(slots)
        else:
            slots, slice_group_ids = index.find_group_slots(group_ids)
        return _EncodedEntries(
            slice_group_ids,
            index.keys.take(slots, 0),
            self.weighted_counts.take_slots(slots),
            self.vocabulary,
        )

    def make_slice_data(
        self, group_ids: Array, first: Array, second: Array, weighted_counts: WeightedCounts
    ) -> _EncodedEntries:
        """Return the data of a state slice that holds these pairs of integers."""
        return _EncodedEntries(
            group_ids,
            np.stack([group_ids, first, second], axis=1),
            weighted_counts,
            self.vocabulary,
        )

    def get_entries(self) -> Entries:
        """Return the entries with a nonzero count."""
        return self._take_data(None).decode_keys()

    def _stage_merge_data(
        self,
        data: _EncodedEntries,
        group_map: Array,
        emptied_mask: Array | None,
        transaction: Transaction,
    ) -> None:
        group_ids = group_map[data.group_ids]
        if len(
            mapped_indices := np.flatnonzero((group_ids >= 0) & (data.weighted_counts.count > 0))
        ) < len(group_ids):
            group_ids = group_ids[mapped_indices]
            data = _EncodedEntries(
                group_ids,
                data.keys[mapped_indices],
                data.weighted_counts.take_slots(mapped_indices),
                data.vocabulary,
            )
        slots = self._insert_pairs(group_ids, *data.decode_keys()[1:3])
        if emptied_mask is not None:
            self.weighted_counts.compute_remainder(data.weighted_counts, slots)
        self._stage_entries(
            slots, data.weighted_counts, 1 if emptied_mask is None else -1, transaction
        )

    def count_entries(self) -> int:
        return self.index.key_count

    def count_live_entries(self) -> int:
        return int(np.count_nonzero(self.weighted_counts.count))

    def _dump_data(self) -> Stored:
        group_ids, first, second, weighted_counts = self.get_entries()
        first, second = first.to_canonical(), second.to_canonical()
        order = np.lexsort((second.codes, first.codes, group_ids))
        return {
            "columns": self.inferred_schema.get("columns"),
            "cells": group_ids[order],
            "first": first[order],
            "second": second[order],
            "tally": weighted_counts.take_slots(order).dump_counts(len(order)),
        }

    def _restore_data(self, data: Stored) -> None:
        group_ids = validate_stored_group_ids(data["cells"], None, self.group_count)
        first, second = (
            validate_stored_labels(data[side], group_ids.shape) for side in ("first", "second")
        )
        weighted_counts = WeightedCounts.restore_counts(data["tally"], len(group_ids))
        require_valid(
            weighted_counts.count.all() and self.valid_counts.count[group_ids].all(),
            "an entry or its group has a row count of 0",
        )
        self.inferred_schema = self._validate_entries(
            Entries(group_ids, first, second, weighted_counts), data["columns"]
        )
        self._stage_entries(
            self._insert_pairs(group_ids, first, second), weighted_counts, 1, AUTOCOMMIT
        )

    def _validate_entries(self, entries: Entries, columns: Stored) -> InferredSchema:
        """Validate deserialized entries, and return their inferred schema."""
        label_type = get_common_label_type(entries.first, entries.second)
        return {} if label_type is None else {"labels": label_type}

    def validate_columns(self, columns: Columns) -> Columns:
        first, second = columns
        validate_stored_labels(second, validate_stored_labels(first, (None,)).shape)
        return columns


def get_common_label_type(y_true: Labels, y_pred: Labels) -> str | None:
    """Return the common label type, "strings" or "integers". Raise if the types differ."""
    true_type, pred_type = y_true.infer_label_type("y_true"), y_pred.infer_label_type("y_pred")
    if true_type and pred_type and true_type != pred_type:
        message = f"holds {pred_type}, but y_true holds {true_type}. Convert them to one type."
        raise InputTypeError("y_pred", message)
    return true_type or pred_type


def _count_dense_pairs(first: Array, second: Array) -> Array | None:
    """Return a square table of counts, or None if the codes are negative or too sparse."""
    first, second = np.ascontiguousarray(first), np.ascontiguousarray(second)
    bits = thresholds.FIRST_DENSE_PAIR_BITS.value
    while True:
        # Replicating a small table avoids store-to-load dependencies between equal rows.
        copy_count = 1 if thresholds.REPLICATED_PAIR_BITS.is_exceeded_by(bits) else 4

        def count_range(
            start: int, stop: int, bits: int = bits, copy_count: int = copy_count
        ) -> tuple[np.int64, Array]:
            table = np.zeros(copy_count << 2 * bits, np.int64)
            scratch = np.empty(thresholds.PAIR_BLOCK_ROWS.clamp(stop - start + 1), SLOT)
            chunk = slice(start, stop)
            return _count_pairs(
                first[chunk], second[chunk], bits, copy_count - 1, scratch, table
            ), table

        code_bits, tables = zip(
            *map_ranges_parallel(count_range, len(first), 0.5, one_range_per_thread=bits > 6)
        )
        if min(code_bits) >= 0 and max(code_bits) < 1 << bits:
            return sum(tables[1:], tables[0]).reshape(copy_count, 1 << bits, 1 << bits).sum(axis=0)
        bits = int(max(code_bits)).bit_length()
        is_sparse = thresholds.DENSE_PAIR_BITS.is_exceeded_by(bits) or 1 << 2 * bits > 4 * len(
            first
        )
        if min(code_bits) < 0 or is_sparse:
            return None


@Kernel
def _count_pairs(
    first: Array, second: Array, bits: int, copy_mask: int, scratch: Array, table: Array
) -> np.int64:
    """Count pairs. Return the bitwise OR of the codes, stopping once it exceeds `bits` bits."""
    code_bits = np.int64(0)
    for offset in range(0, len(first), len(scratch)):
        first_codes, second_codes = (
            first[offset : offset + len(scratch)],
            second[offset : offset + len(scratch)],
        )
        for i in range(len(first_codes)):
            first_code, second_code = np.int64(first_codes[i]), np.int64(second_codes[i])
            code_bits |= first_code | second_code
            scratch[i] = ((((i & copy_mask) << bits) | first_code) << bits) | second_code
        if code_bits >> bits:
            break
        for i in range(len(first_codes)):
            table[np.uint32(scratch[i])] += 1
    return code_bits
