"""The number of times that each item was recommended."""

from __future__ import annotations

from ...inputs.ragged_array import RaggedArray
from ...inputs.rows import Columns, InferredSchema, Rows
from ...kernels.decorators import Array
from ...serialization.validation import (
    Stored,
    require_valid,
    validate_stored_labels,
)
from ...state.counts.pairs import Entries, PairCounts
from ...state.transaction import Transaction


def _get_item_lists(rows: Rows) -> RaggedArray:
    (column,) = rows.columns
    return column if isinstance(column, RaggedArray) else RaggedArray.from_labels(column)


class ItemCounts(PairCounts):
    """Item counts. The input has one column: each user's list of items."""

    def _infer_schema(self, rows: Rows) -> InferredSchema:
        return {
            "columns": 1,
            "items": _get_item_lists(rows).items.drop_unused_names().infer_label_type("y_pred"),
        }

    def _stage_rows(self, rows: Rows, group_ids: Array | None, transaction: Transaction) -> None:
        lists = _get_item_lists(rows)
        item_group_ids = None if group_ids is None else group_ids[lists.get_row_indices()]
        self._stage_pairs(lists.items, lists.items, None, item_group_ids, transaction)

    def _dump_data(self) -> Stored:
        return {**super()._dump_data(), "columns": None}

    def _validate_entries(self, entries: Entries, columns: Stored) -> InferredSchema:
        label_type = super()._validate_entries(entries, columns).get("labels")
        return {"columns": 1} if label_type is None else {"columns": 1, "items": label_type}

    def validate_columns(self, columns: Columns) -> Columns:
        (column,) = columns
        lists = RaggedArray.from_labels(validate_stored_labels(column, (None,)))
        require_valid(
            set(map(type, lists.items.drop_unused_names().names or ())) <= {str, int},
            "an item id is not an integer or a string",
        )
        return (lists,)
