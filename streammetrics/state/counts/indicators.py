"""Counts of multi-label outcomes, where one row contributes to several entries."""

from __future__ import annotations

import numpy as np

from ...inputs.labels import Labels
from ...inputs.rows import Columns, InferredSchema, Rows
from ...kernels.decorators import Array, Kernel
from ...kernels.parallel import map_ranges_parallel
from ...serialization.validation import Stored, require_valid, validate_stored_integers
from ..sums.weighted_counts import WeightedCounts
from ..transaction import Transaction
from .pairs import Entries, PairCounts

TRUE_NEGATIVE, FALSE_POSITIVE, FALSE_NEGATIVE, TRUE_POSITIVE, IGNORED = range(5)
PACKED_COUNT_BITS = 20
MAX_INDICATORS = (1 << PACKED_COUNT_BITS) - 1


def _select_rows(values: Array | None, rows: Array) -> Array | None:
    return None if values is None else values[rows]


class IndicatorCounts(PairCounts):
    """Accumulates one input column: a matrix of the outcome of each row and label.

    The entry (label, outcome) counts that outcome, except for true negatives. The entry (-1 -
    true positive count, the other counts bit-packed) counts the rows with those counts.
    """

    def _infer_schema(self, rows: Rows) -> InferredSchema:
        return {"columns": rows.columns[0].shape[1]}

    def _stage_rows(self, rows: Rows, group_ids: Array | None, transaction: Transaction) -> None:
        outcomes = np.ascontiguousarray(rows.columns[0], np.uint8)
        row_count, label_count = outcomes.shape
        true_positive_keys, packed_counts = (
            np.empty(row_count, np.int64),
            np.empty(row_count, np.int64),
        )

        def count_range(start: int, stop: int) -> Array:
            table, chunk = np.zeros((label_count, 8), np.int64), slice(start, stop)
            _count_outcomes(outcomes[chunk], table, true_positive_keys[chunk], packed_counts[chunk])
            return table

        table = np.sum(map_ranges_parallel(count_range, row_count, label_count + 2), axis=0)
        self._stage_pairs(
            Labels(true_positive_keys), Labels(packed_counts), rows.w, group_ids, transaction
        )
        if group_ids is None and rows.w is None:
            table[:, TRUE_NEGATIVE] = 0
            label, outcome = np.nonzero(table)
            slots = self._insert_pairs(None, Labels(label), Labels(outcome))
            self._stage_entries(slots, WeightedCounts(table[label, outcome]), 1, transaction)
            return
        row, label = np.nonzero(outcomes)
        pairs = Labels(label), Labels(outcomes[row, label])
        self._stage_pairs(
            *pairs, _select_rows(rows.w, row), _select_rows(group_ids, row), transaction
        )

    def _validate_entries(self, entries: Entries, columns: Stored) -> InferredSchema:
        require_valid(
            type(columns) is int and 0 < columns <= MAX_INDICATORS,
            "the label count is out of range",
        )
        require_valid(
            entries.first.names is None and entries.second.names is None,
            "a multi-label key is not an integer",
        )
        first = validate_stored_integers(entries.first.codes, (None,), -1 - columns, columns - 1)
        validate_stored_integers(entries.second.codes[first >= 0], (None,), FALSE_POSITIVE, IGNORED)
        validate_stored_integers(entries.second.codes, (None,))
        return {"columns": columns}

    def validate_columns(self, columns: Columns) -> Columns:
        (outcomes,) = columns
        label_count = validate_stored_integers(outcomes, (None, None), 0, IGNORED).shape[1]
        require_valid(0 < label_count <= MAX_INDICATORS, "the label count is out of range")
        return columns


@Kernel
def _count_outcomes(
    outcomes: Array, table: Array, true_positive_keys: Array, packed_counts: Array
) -> None:
    for row in range(outcomes.shape[0]):
        true_positives = packed = 0
        for label in range(outcomes.shape[1]):
            outcome = outcomes[row, label]
            table[label, outcome] += 1
            true_positives += outcome == TRUE_POSITIVE
            packed += (
                int(outcome == FALSE_POSITIVE)
                | int(outcome == FALSE_NEGATIVE) << PACKED_COUNT_BITS
                | int(outcome == IGNORED) << 2 * PACKED_COUNT_BITS
            )
        true_positive_keys[row], packed_counts[row] = -1 - true_positives, packed
