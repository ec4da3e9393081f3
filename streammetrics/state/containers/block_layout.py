"""Packs a batch into a table of 64-bit words, in the block layout of `block_abi`."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...inputs.labels import Labels
from ...inputs.ragged_array import RaggedArray
from ...inputs.rows import MASKED, SKIPPED, VALID, Batch, Column, Rows
from ...kernels.decorators import Array
from ...kernels.memory import allocate_pooled
from ..vocabulary import Vocabulary

# Sentinel weights of the rows that a leaf does not count.
MASKED_WEIGHT, SKIPPED_WEIGHT = 0.0, -1.0


class _Field(NamedTuple):
    type_code: str  # "labels", "f" (float64) or "i" (int64)
    shape: tuple[int, ...]


def _infer_field(column: Column) -> _Field:
    if isinstance(column, (Labels, RaggedArray)):
        return _Field("labels", ())
    return _Field("f" if column.dtype.kind == "f" else "i", column.shape[1:])


class BlockLayout(NamedTuple):
    axes: tuple[str, ...]
    # The fields of each state: empty until it has a valid row, None if it receives no rows.
    state_fields: tuple[tuple[_Field, ...] | None, ...]
    width: int

    @staticmethod
    def from_batch(
        batch: Batch, axes: list[str], previous_layout: BlockLayout | None
    ) -> BlockLayout:
        previous_fields = (
            previous_layout.state_fields if previous_layout else [()] * len(batch.rows)
        )
        state_fields = tuple(
            None
            if rows is None
            else tuple(map(_infer_field, rows.columns))
            if len(rows)
            else previous
            for rows, previous in zip(batch.rows, previous_fields)
        )
        state_widths = (
            1 + sum(math.prod(field.shape) for field in fields)
            for fields in state_fields
            if fields is not None
        )
        return BlockLayout(tuple(axes), state_fields, len(axes) + sum(state_widths))

    def pack_batch(self, batch: Batch, table: Array, vocabulary: Vocabulary) -> None:
        for offset, axis in enumerate(self.axes):
            table[offset] = vocabulary.encode(batch.keys[axis])
        offset, float_table = len(self.axes), table.view(np.float64)
        for rows, fields in zip(batch.rows, self.state_fields):
            if rows is None or fields is None:
                continue
            valid: Array | slice = slice(None)
            if rows.status is not None:
                float_table[offset] = np.where(
                    rows.status == SKIPPED, SKIPPED_WEIGHT, MASKED_WEIGHT
                )
                valid = rows.status == VALID
            float_table[offset, valid], offset = 1.0 if rows.w is None else rows.w, offset + 1
            for i, field in enumerate(fields):
                field_slice = slice(offset, offset := offset + math.prod(field.shape))
                if len(rows):
                    values = _as_numbers(rows.columns[i], vocabulary).reshape(len(rows), -1)
                    (float_table if field.type_code == "f" else table)[field_slice, valid] = (
                        values.T
                    )

    def unpack_batch(self, table: Array, vocabulary: Vocabulary) -> Batch:
        keys = {axis: vocabulary.decode(table[i].copy()) for i, axis in enumerate(self.axes)}
        offset, float_table = len(self.axes), table.view(np.float64)
        state_rows: list[Rows | None] = []
        for fields in self.state_fields:
            if fields is None:
                state_rows.append(None)
                continue
            w, status, columns, offset = float_table[offset], None, [], offset + 1
            valid: Array | slice = slice(None)
            if (w <= 0).any():
                valid = w > 0
                status = np.where(valid, VALID, np.where(w < 0, SKIPPED, MASKED)).astype(np.int8)
            w = w[valid]
            for type_code, shape in fields:
                field_slice = slice(offset, offset := offset + math.prod(shape))
                stored = (float_table if type_code == "f" else table)[field_slice, valid].T
                values = allocate_pooled((len(w), *shape), stored.dtype)
                values.reshape(stored.shape)[:] = stored
                columns.append(vocabulary.decode(values) if type_code == "labels" else values)
            weights = None if (w == 1).all() else w.copy()
            state_rows.append(Rows(tuple(columns) or (w,), weights, status))
        batch = Batch(state_rows, keys)
        batch.is_stored = True
        return batch


def _as_numbers(column: Column, vocabulary: Vocabulary) -> Array:
    column = column.as_labels() if isinstance(column, RaggedArray) else column
    return vocabulary.encode(column) if isinstance(column, Labels) else column
