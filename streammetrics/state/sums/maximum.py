"""The running maximum of the absolute error."""

from __future__ import annotations

import numpy as np

from ...errors import RevertError
from ...inputs.rows import Columns, InferredSchema, Rows
from ...inputs.validator import InputValidator
from ...kernels.decorators import Array, Kernel, Values, inline
from ...kernels.intrinsics import cast
from ...kernels.structs import FloatTable
from ...serialization.validation import Stored, require_valid, validate_stored_floats
from ..leaf import Leaf
from ..protocol import Spec
from ..slots import FIRST_GROUP, grow_array
from ..transaction import Transaction
from ..view import QueryKernel, View
from ..vocabulary import Vocabulary
from .terms import ABSOLUTE_ERROR


class MaximumSpec(Spec):
    def create_state(self, validator: InputValidator, vocabulary: Vocabulary) -> Maximum:
        return Maximum(self, vocabulary)


class Maximum(Leaf[Array]):
    maxima: FloatTable  # shape (groups, outputs)

    is_revertible = False

    def __init__(self, spec: Spec, vocabulary: Vocabulary) -> None:
        super().__init__(spec, vocabulary)
        self._init_layout({})

    def _init_layout(self, inferred_schema: InferredSchema) -> None:
        self.maxima = np.zeros((len(self.skipped_counts), int(inferred_schema.get("columns") or 1)))

    def _grow_groups(self, group_count: int) -> None:
        self.maxima = grow_array(self.maxima, group_count)

    def _infer_schema(self, rows: Rows) -> InferredSchema:
        return {"columns": rows.columns[0].shape[1]}

    def _stage_rows(self, rows: Rows, group_ids: Array | None, transaction: Transaction) -> None:
        values = ABSOLUTE_ERROR.compute_values(rows, weighted=False)
        values = values.max(axis=1)[None] if group_ids is None else np.ascontiguousarray(values.T)
        self._stage_merge_data(
            values, FIRST_GROUP if group_ids is None else group_ids, None, transaction
        )

    def _take_data(self, group_ids: Array | None) -> Array:
        return self.maxima if group_ids is None else self.maxima[group_ids]

    def _stage_merge_data(
        self, data: Array, group_map: Array, emptied_mask: Array | None, transaction: Transaction
    ) -> None:
        if emptied_mask is not None:
            raise RevertError(
                "a maximum cannot be reverted: the state stores only the largest error. "
                "Use Rolling."
            )
        transaction.stage_kernel(_update_maxima, lambda: (self.maxima, data, group_map))

    def _dump_data(self) -> Stored:
        return self.maxima[: self.group_count]

    def _restore_data(self, data: Stored) -> None:
        self.maxima = validate_stored_floats(data, (self.group_count, None))
        require_valid(
            data.shape[1] > 0 and (data >= 0).all(),
            "the maxima have no columns, or a negative value",
        )
        self.inferred_schema = {"columns": data.shape[1]}

    def validate_columns(self, columns: Columns) -> Columns:
        y_true, y_pred = columns
        require_valid(
            validate_stored_floats(
                y_pred, validate_stored_floats(y_true, (None, None)).shape
            ).shape[1],
            "the rows have no columns",
        )
        return columns


@inline
def update_maximum(maxima: Array, group_id: int, output_index: int, value: float) -> None:
    if value > maxima[group_id, output_index]:
        maxima[group_id, output_index] = value


@Kernel
def _update_maxima(maxima: Array, values: Array, group_ids: Array) -> None:
    for i in range(len(group_ids)):
        for j in range(maxima.shape[1] if group_ids[i] >= 0 else 0):
            update_maximum(maxima, group_ids[i], j, values[i, j])


@inline
def _query_maximum(view: View, group_id: int, output_index: int, _: int, __: int) -> tuple[float]:
    return (cast(view.state, Maximum).maxima[group_id, output_index],)


_MAXIMUM_QUERY = QueryKernel(_query_maximum, 1)


class MaximumView(View):
    state: Maximum

    def get_maximum(self) -> Values:
        return _MAXIMUM_QUERY.bind_view(self, self.state.maxima.shape[1])(self, 0, 0)
