"""Exact sums of per-row terms."""

from __future__ import annotations

import re
from collections.abc import Hashable

import numpy as np

from ...errors import RevertError
from ...inputs.rows import Columns, InferredSchema, Rows
from ...inputs.validator import InputValidator
from ...kernels import thresholds
from ...kernels.decorators import Array
from ...kernels.parallel import map_ranges_parallel
from ...kernels.structs import Floats, Ints, IntTable
from ...serialization.validation import (
    Stored,
    require_valid,
    validate_stored_floats,
    validate_stored_integers,
)
from ..leaf import Leaf
from ..protocol import Spec
from ..slots import FIRST_GROUP, SLOT, make_slot_range
from ..transaction import AUTOCOMMIT, Transaction
from ..vocabulary import Vocabulary
from .exact_sums import (
    ExactSumTable,
)
from .sum_storage import dump_sums, restore_sums
from .terms import Term
from .weighted_counts import NEVER_ADDED_MESSAGE

# Each output costs one kernel call per block, so more outputs than this do not shorten the
# blocks further.
_MAX_COUNTED_OUTPUTS = 64


class SumsSpec(Spec):
    """Sums of `term` over rows with 2-D columns: (y_true, y_pred), or only (values,).

    If `bins` is nonzero, a third column holds each row's bin index, and each bin has its own
    sums.
    """

    has_constant_time_removal = True

    def __init__(
        self,
        validator: InputValidator,
        term: Term,
        *identity: Hashable,
        bins: int = 0,
        column_count: int = 2,
    ) -> None:
        super().__init__(validator, term.key, bins, *identity)
        self.term, self.bins, self.column_count = term, bins, column_count
        quantity = re.sub("^_?(compute|get)_", "", term.function.__name__)
        self.description = f"the sums of {quantity.replace('_', ' ')}"

    def create_state(self, validator: InputValidator, vocabulary: Vocabulary) -> Sums:
        return Sums(self, vocabulary)


class Sums(Leaf[ExactSumTable]):
    """The term's exact sums per group and output (a column and quantile, or a bin)."""

    spec: SumsSpec
    sum_table: ExactSumTable
    column_count: int
    output_count: int
    # Copies of the spec's attributes that kernels read.
    sum_count: int
    has_bins: bool
    parameters: Floats
    central_moments: IntTable
    nonnegative_slots: Ints

    def __init__(self, spec: SumsSpec, vocabulary: Vocabulary) -> None:
        super().__init__(spec, vocabulary)
        self.sum_count, self.has_bins = spec.term.sum_count, bool(spec.bins)
        self.parameters, self.central_moments = spec.term.parameters, spec.term.central_moments
        self.nonnegative_slots = spec.term.nonnegative_slots
        self._init_layout({})

    def _init_layout(self, inferred_schema: InferredSchema) -> None:
        column_count = int(inferred_schema.get("columns") or 1)
        output_count = self.spec.bins or column_count * len(self.parameters)
        sum_table = ExactSumTable(len(self.skipped_counts), output_count * self.sum_count)
        self.sum_table, self.column_count, self.output_count = sum_table, column_count, output_count

    def _grow_groups(self, group_count: int) -> None:
        self.sum_table.grow_groups(group_count)

    def _infer_schema(self, rows: Rows) -> InferredSchema:
        return {"columns": rows.columns[0].shape[1]}

    def _stage_rows(self, rows: Rows, group_ids: Array | None, transaction: Transaction) -> None:
        term, bins, group_count = self.spec.term, self.spec.bins, self.group_count
        if group_ids is None and not bins:
            self.sum_table.add_table(term.compute_sums(rows), FIRST_GROUP, 1, transaction)
            return
        width, slots = self.sum_table.width, term.get_component_slots(rows.w is not None)

        def scatter_terms(
            table: ExactSumTable, chunk: slice, terms: Array, transaction: Transaction
        ) -> None:
            row_slots = FIRST_GROUP if group_ids is None else group_ids[chunk]
            if bins:
                row_slots = (row_slots * bins + rows.columns[2][chunk]).astype(SLOT, copy=False)
            for i, values in enumerate(terms):
                output_index, j = divmod(i, len(slots))
                stride = term.sum_count if bins else width
                table.scatter_values(
                    values, row_slots, stride, output_index * term.sum_count + slots[j], transaction
                )

        def sum_range(start: int, stop: int) -> ExactSumTable:
            """With more rows than groups, a temporary table is smaller than all their terms."""
            table = ExactSumTable(group_count, width)
            counted_outputs = 1 if bins else min(self.output_count, _MAX_COUNTED_OUTPUTS)
            for chunk in thresholds.TERM_SCATTER_VALUES.split_range(start, stop, counted_outputs):
                scatter_terms(
                    table, chunk, term.compute_values(rows, chunk, threads=False), AUTOCOMMIT
                )
            return table

        if len(rows) < 2 * group_count * (bins or 1):
            scatter_terms(self.sum_table, slice(None), term.compute_values(rows), transaction)
            return
        ns_per_row = (
            2.0 * len(slots) * (not thresholds.CACHE_WORDS.is_exceeded_by(group_count * width))
        )
        for table in map_ranges_parallel(
            sum_range, len(rows), ns_per_row, one_range_per_thread=True
        ):
            self.sum_table.add_table(table, make_slot_range(group_count), 1, transaction)

    def _take_data(self, group_ids: Array | None) -> ExactSumTable:
        return self.sum_table if group_ids is None else self.sum_table.take_groups(group_ids)

    def _stage_merge_data(
        self,
        data: ExactSumTable,
        group_map: Array,
        emptied_mask: Array | None,
        transaction: Transaction,
    ) -> None:
        if emptied_mask is not None and transaction.is_revert:
            self._check_revert(data, group_map, emptied_mask)
        self.sum_table.add_table(data, group_map, 1 if emptied_mask is None else -1, transaction)

    def _check_revert(self, data: ExactSumTable, group_map: Array, emptied_mask: Array) -> None:
        source = np.flatnonzero(group_map >= 0)
        remainder = self.sum_table.take_groups(group_map[source])
        remainder.add_table(data.take_groups(source), make_slot_range(len(source)), -1)
        sums = remainder.to_floats(len(source)).reshape(
            len(source), self.output_count, self.sum_count
        )
        if sums[emptied_mask].any():
            raise RevertError(NEVER_ADDED_MESSAGE)
        if (min_sum := sums[:, :, self.nonnegative_slots].min(initial=0.0)) < 0:
            raise RevertError(
                "these rows, with these weights, are not all in the metric: a sum of non-negative "
                f"terms would be {min_sum:.6g}. Revert only rows that update has added."
            )

    def _dump_data(self) -> Stored:
        return {"columns": self.column_count, "sums": dump_sums(self.sum_table, self.group_count)}

    def _restore_data(self, data: Stored) -> None:
        column_count = data["columns"]
        require_valid(
            type(column_count) is int and column_count > 0, "`columns` is not a positive integer"
        )
        output_count = self.spec.bins or column_count * len(self.parameters)
        sum_table = restore_sums(data["sums"], self.group_count, output_count * self.sum_count)
        self.inferred_schema = {"columns": column_count}
        self._init_layout(self.inferred_schema)
        self.sum_table = sum_table

    def validate_columns(self, columns: Columns) -> Columns:
        row_count, width = validate_stored_floats(columns[0], (None, None)).shape
        require_valid(
            width > 0 and (width == 1 or not self.spec.bins),
            "the rows have no columns, or several columns with bins",
        )
        require_valid(
            len(columns) == self.spec.column_count + self.has_bins,
            "the rows have the wrong number of arrays",
        )
        if self.spec.bins:
            validate_stored_integers(columns[2], (row_count,), 0, self.spec.bins - 1)
        validate_stored_floats(
            columns[self.spec.column_count - 1], (row_count, width * len(self.parameters))
        )
        return columns
