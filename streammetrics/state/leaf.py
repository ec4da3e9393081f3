"""The base class of the states that accumulate rows directly."""

from __future__ import annotations

from abc import abstractmethod
from typing import NamedTuple, Self

import numpy as np

from ..errors import MergeError, RevertError
from ..inputs.rows import SKIPPED, VALID, Columns, InferredSchema, Rows
from ..kernels.decorators import Array
from ..kernels.structs import Counter, Ints, create_counter
from ..serialization.validation import MAX_ROWS, Stored, require_valid, validate_stored_counts
from .inferred_schema import merge_schemas
from .protocol import Spec, State
from .slots import add_counts, count_slots, grow_array
from .sums.weighted_counts import (
    NEVER_ADDED_MESSAGE,
    WeightedCounts,
)
from .transaction import Transaction
from .vocabulary import Vocabulary

_NO_COUNTS = np.zeros(0, np.int64)


class LeafSlice[Data](NamedTuple):
    valid_counts: WeightedCounts
    skipped_counts: Array
    inferred_schema: InferredSchema
    data: Data | None  # None if the state has no rows.


class Leaf[Data](State[Rows, LeafSlice[Data]]):
    """A state that accumulates rows, counts them per group, and holds their inferred schema.

    `Data` is the part of a slice that is specific to the subclass.
    """

    spec: Spec
    valid_counts: WeightedCounts
    skipped_counts: Ints
    row_counter: Counter

    def __init__(self, spec: Spec, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self.spec, self.valid_counts, self.skipped_counts = (
            spec,
            WeightedCounts(_NO_COUNTS),
            _NO_COUNTS,
        )
        self.row_counter = create_counter()

    @property
    def row_count(self) -> int:
        return self.row_counter.item()

    def create_empty(self, vocabulary: Vocabulary) -> Self:
        return type(self)(self.spec, vocabulary)

    def resize_groups(self, group_count: int) -> None:
        if group_count > len(self.skipped_counts):
            capacity = max(group_count, len(self.skipped_counts) * 3 // 2)
            self.valid_counts.grow_slots(capacity)
            self._grow_groups(capacity)
            self.skipped_counts = grow_array(self.skipped_counts, capacity)
        self.group_count = group_count

    def get_row_counts(self) -> tuple[Array, Array]:
        return self.valid_counts.count[: self.group_count], self.skipped_counts[: self.group_count]

    def get_occupied_mask(self, group_ids: Array | None = None) -> Array:
        selection = slice(self.group_count) if group_ids is None else group_ids
        return (self.valid_counts.count[selection] | self.skipped_counts[selection]) > 0

    def stage_update(self, rows: Rows, group_ids: Array | None, transaction: Transaction) -> None:
        group_ids = None if self.group_count == 1 else group_ids
        row_count, status, valid_group_ids = len(rows), rows.status, group_ids
        if status is not None and group_ids is not None:
            valid_group_ids, skipped = group_ids[status == VALID], group_ids[status == SKIPPED]
            transaction.stage_kernel(count_slots, lambda: (self.skipped_counts, skipped))
        elif status is not None:
            transaction.stage_setitem(
                self.skipped_counts, 0, self.skipped_counts[0] + np.count_nonzero(status == SKIPPED)
            )
        if row_count:
            inferred_schema = merge_schemas(
                self.inferred_schema, {**rows.inferred_schema, **self._infer_schema(rows)}
            )
            self._stage_row_count(row_count, inferred_schema, transaction)
            self._stage_rows(rows, valid_group_ids, transaction)
            self.valid_counts.add_rows(row_count, rows.w, valid_group_ids, transaction)

    def _stage_row_count(
        self, row_count_delta: int, inferred_schema: InferredSchema, transaction: Transaction
    ) -> None:
        if not self.row_count:
            self._init_layout(inferred_schema)
        transaction.stage_setattr(
            self, "inferred_schema", inferred_schema if self.row_count + row_count_delta else {}
        )
        transaction.stage_setitem(self.row_counter, 0, self.row_count + row_count_delta)

    def take_groups(self, group_ids: Array | None = None) -> LeafSlice[Data]:
        data = self._take_data(group_ids) if self.row_count else None
        if group_ids is None:
            return LeafSlice(self.valid_counts, self.skipped_counts, self.inferred_schema, data)
        return LeafSlice(
            self.valid_counts.take_slots(group_ids),
            self.skipped_counts.take(group_ids),
            self.inferred_schema,
            data,
        )

    def stage_merge(
        self, state_slice: LeafSlice[Data], group_map: Array, sign: int, transaction: Transaction
    ) -> None:
        is_mapped = group_map >= 0
        row_count = int(state_slice.valid_counts.count[: len(is_mapped)][is_mapped].sum())
        skipped, emptied_mask = state_slice.skipped_counts[: len(is_mapped)][is_mapped], None
        inferred_schema = (
            merge_schemas(self.inferred_schema, state_slice.inferred_schema)
            if row_count
            else self.inferred_schema
        )
        if sign < 0:
            emptied_mask = (
                self.valid_counts.compute_remainder(state_slice.valid_counts, group_map).count == 0
            )
            if (self.skipped_counts[group_map[is_mapped]] < skipped).any():
                raise RevertError(NEVER_ADDED_MESSAGE)
        elif self.row_count + row_count > MAX_ROWS or (
            skipped.any() and int(self.skipped_counts.sum()) + int(skipped.sum()) > MAX_ROWS
        ):
            raise MergeError(
                f"the merged row count is too large: a metric holds at most {MAX_ROWS:,} rows."
            )
        transaction.stage_kernel(
            add_counts, lambda: (self.skipped_counts, state_slice.skipped_counts, group_map, sign)
        )
        if row_count:
            assert state_slice.data is not None
            self._stage_row_count(sign * row_count, inferred_schema, transaction)
            self._stage_merge_data(state_slice.data, group_map, emptied_mask, transaction)
            self.valid_counts.add_counts(state_slice.valid_counts, group_map, sign, transaction)

    def dump_state(self) -> Stored:
        return {
            "kept": self.valid_counts.dump_counts(self.group_count),
            "skipped": self.skipped_counts[: self.group_count],
            "data": self._dump_data() if self.row_count else None,
        }

    def restore_state(self, data: Stored, group_count: int) -> None:
        valid_counts, skipped = (
            WeightedCounts.restore_counts(data["kept"], group_count),
            validate_stored_counts(data["skipped"], group_count),
        )
        self.resize_groups(group_count)
        self.valid_counts, self.skipped_counts, self.row_counter[0] = (
            valid_counts,
            skipped,
            valid_counts.count.sum(),
        )
        require_valid(
            (data["data"] is None) == (not self.row_count),
            "`data` must be None if and only if the row count is 0",
        )
        if self.row_count:
            self._restore_data(data["data"])

    def infer_negative_label(self) -> int | None:
        """Infer the negative label from the data, if possible."""
        return None

    @abstractmethod
    def validate_columns(self, columns: Columns) -> Columns:
        """Return deserialized `columns`, or raise if `stage_update` cannot safely process them."""

    def _grow_groups(self, group_count: int) -> None:
        """Allocate capacity for `group_count` groups."""

    def _init_layout(self, inferred_schema: InferredSchema) -> None:
        """Initialize the layout of an empty state for rows with `inferred_schema`."""

    @abstractmethod
    def _infer_schema(self, rows: Rows) -> InferredSchema: ...

    @abstractmethod
    def _stage_rows(
        self, rows: Rows, group_ids: Array | None, transaction: Transaction
    ) -> None: ...

    @abstractmethod
    def _take_data(self, group_ids: Array | None) -> Data: ...

    @abstractmethod
    def _stage_merge_data(
        self,
        data: Data,
        group_map: Array,
        emptied_mask: Array | None,
        transaction: Transaction,
    ) -> None:
        """Add `data`, or subtract it if `emptied_mask` is not None.

        `emptied_mask` marks the mapped groups that the subtraction leaves without rows.
        """

    @abstractmethod
    def _dump_data(self) -> Stored: ...

    @abstractmethod
    def _restore_data(self, data: Stored) -> None: ...
