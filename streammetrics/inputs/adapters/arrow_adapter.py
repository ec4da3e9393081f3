"""Reads Arrow arrays, tables and scalars, including encoded and nested types."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...kernels import thresholds
from ...kernels.decorators import Array
from .adapter import (
    ArrayLike,
    Conversion,
    Factorization,
    FlattenedLists,
    LibraryAdapter,
    MaskedValues,
    RowConverter,
    is_too_large,
    simplify_array,
)

if TYPE_CHECKING:
    import pyarrow as pa

type ArrowColumn = pa.Array | pa.ChunkedArray


def _is_list_type(arrow_type: pa.DataType) -> bool:
    return hasattr(arrow_type, "value_field") and not sys.modules["pyarrow"].types.is_map(
        arrow_type
    )


def _is_float_matrix_type(arrow_type: pa.DataType) -> bool:
    """Return whether `arrow_type` is a fixed-size list of floats."""
    types = sys.modules["pyarrow"].types
    return types.is_fixed_size_list(arrow_type) and types.is_floating(arrow_type.value_type)


def _to_float_matrix(column: pa.FixedSizeListArray) -> Array:
    """Convert an unchunked fixed-size float list array without null rows to a 2-D array."""
    row_count, width = len(column), column.type.list_size
    values = column.values.to_numpy(zero_copy_only=False)
    return values[column.offset * width : (column.offset + row_count) * width].reshape(
        row_count, width
    )


def _cast_string_views(column: ArrowColumn) -> ArrowColumn:
    """Cast string and binary views, which most Arrow kernels reject, to offset types."""
    arrow, arrow_type = sys.modules["pyarrow"], column.type
    is_dictionary = arrow.types.is_dictionary(arrow_type)
    type_name = str(arrow_type.value_type if is_dictionary else arrow_type)
    if type_name not in ("string_view", "binary_view"):
        return column
    target_type = arrow.large_string() if type_name == "string_view" else arrow.large_binary()
    return column.cast(
        arrow.dictionary(arrow_type.index_type, target_type) if is_dictionary else target_type
    )


def _decode_column(column: ArrowColumn) -> pa.Array:
    """Return `column` as a single Arrow array with any encoding removed."""
    arrow = sys.modules["pyarrow"]
    if hasattr(column, "chunks"):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    arrow_type = column.type
    if arrow.types.is_dictionary(arrow_type):
        return _decode_column(_cast_string_views(column).dictionary_decode())
    if arrow.types.is_run_end_encoded(arrow_type):
        return _decode_column(importlib.import_module("pyarrow.compute").run_end_decode(column))
    if arrow.types.is_date64(arrow_type):  # NumPy would convert date64 to datetimes.
        return column.cast(arrow.date32(), safe=False)
    if isinstance(arrow_type, arrow.FixedShapeTensorType) and len(arrow_type.shape) == 1:
        return column.storage
    return column


def _to_python_rows(column: ArrowColumn) -> list[object]:
    """Convert each row to a Python value. A map becomes a dict."""
    rows = column.to_pylist()
    if sys.modules["pyarrow"].types.is_map(column.type):
        return [row if row is None else dict(row) for row in rows]
    return rows


def _get_type_ids() -> tuple[frozenset[int], frozenset[int]]:
    """Return the ids of the numeric types, and of all types that kernels read from a list."""
    arrow = sys.modules["pyarrow"]
    numeric_types = {
        type_factory().id
        for type_factory in (arrow.float64, arrow.float32, arrow.int64, arrow.int32)
    }
    other_types = {
        type_factory().id for type_factory in (arrow.bool_, arrow.string, arrow.large_string)
    }
    return frozenset(numeric_types), frozenset(numeric_types | other_types)


class ArrowAdapter(LibraryAdapter):
    library_name = "pyarrow"

    def unwrap_scalar(self, value: pa.Scalar | ArrowColumn) -> ArrayLike:
        return value.as_py() if hasattr(value, "as_py") else value

    def convert_column(
        self, column: ArrowColumn, name: str, convert_rows: RowConverter
    ) -> MaskedValues:
        arrow = sys.modules["pyarrow"]
        column = _decode_column(column)
        types, arrow_type = arrow.types, column.type
        if isinstance(arrow_type, arrow.FixedShapeTensorType):
            return column.to_numpy_ndarray(), None
        if types.is_fixed_size_list(arrow_type) and column.null_count:
            missing_row = [None] * arrow_type.list_size
            return convert_rows(
                [missing_row if row is None else row for row in column.to_pylist()]
            ), None
        if len(column) and _is_float_matrix_type(arrow_type):
            return _to_float_matrix(column), None
        if _is_list_type(arrow_type) and len(column) and not column.null_count:
            lengths = (
                importlib.import_module("pyarrow.compute").list_value_length(column).to_numpy()
            )
            if (lengths == lengths[0]).all():
                flat, null_mask = self.convert_column(column.flatten(), name, convert_rows)
                shape = (len(column), lengths[0], *flat.shape[1:])
                return flat.reshape(shape), None if null_mask is None else null_mask.reshape(shape)
        if types.is_floating(arrow_type) or (
            types.is_temporal(arrow_type) and not getattr(arrow_type, "tz", None)
        ):
            return column.to_numpy(zero_copy_only=False), None
        if not (types.is_integer(arrow_type) or types.is_boolean(arrow_type)):
            return convert_rows(_to_python_rows(column)), None
        if types.is_boolean(arrow_type) and len(column) and not column.null_count:
            bits = np.frombuffer(column.buffers()[1], np.uint8)[column.offset // 8 :]
            bit_offset = column.offset % 8  # `np.unpackbits` is ten times as fast as Arrow.
            return np.unpackbits(bits, count=bit_offset + len(column), bitorder="little")[
                bit_offset:
            ].view(bool), None
        if not column.null_count:
            return column.to_numpy(zero_copy_only=False), None
        filled = column.fill_null(arrow.scalar(False).cast(arrow_type))
        return filled.to_numpy(zero_copy_only=False), np.asarray(column.is_null())

    def list_columns(self, table: pa.Table | pa.RecordBatch) -> Sequence[ArrowColumn]:
        return table.columns

    def list_elements(self, column: ArrowColumn) -> list[ArrayLike]:
        return _to_python_rows(_decode_column(column))

    def try_flatten_lists(self, value: ArrowColumn) -> FlattenedLists | None:
        if not hasattr(value, "type") or not _is_list_type((column := _decode_column(value)).type):
            return None
        values = column.flatten()
        lengths = importlib.import_module("pyarrow.compute").list_value_length(column).fill_null(0)
        is_signed = sys.modules["pyarrow"].types.is_signed_integer(values.type)
        return FlattenedLists(values, lengths, column.is_null(), is_signed)

    def iter_leading_rows(self, column: ArrowColumn) -> Iterable[ArrayLike]:
        if hasattr(column, "column_names"):  # Like a data frame, a table iterates over its names.
            return column.column_names
        start = max(column.is_valid().index(True).as_py(), 0) if column.null_count else 0
        return _to_python_rows(column.slice(start, 1))

    def get_declared_shape(self, column: ArrowColumn) -> tuple[int, ...] | None:
        if hasattr(column, "shape") or not self.is_column(column):
            return super().get_declared_shape(column)
        arrow_type = column.type
        if hasattr(arrow_type, "permutation"):  # A fixed-shape tensor type.
            return (len(column), *arrow_type.shape)
        is_matrix = hasattr(arrow_type, "list_size") and (
            _is_float_matrix_type(arrow_type) or column.null_count == len(column)
        )
        return (len(column), arrow_type.list_size) if is_matrix else None

    def can_factorize(self, value: ArrowColumn) -> bool:
        type_name = str(value.type).partition("<")[0] if hasattr(value, "dictionary_encode") else ""
        return "string" in type_name or "dictionary" in type_name

    def try_factorize(self, column: ArrowColumn) -> Factorization:
        column = _cast_string_views(column).dictionary_encode()
        column = column.combine_chunks() if hasattr(column, "chunks") else column
        names = column.dictionary.to_pylist() + [None] * bool(column.null_count)
        return column.indices.cast("int64").fill_null(len(names) - 1).to_numpy(), names

    def create_conversion(self, value_type: type, fallback: Conversion) -> Conversion | None:
        numeric_types, list_readable_types = _get_type_ids()

        def convert_array(column: ArrowColumn) -> ArrayLike:
            length, arrow_type = len(column), column.type
            if is_too_large(length) or column.null_count:
                return fallback(column)
            is_list_readable = arrow_type.id in list_readable_types
            if is_list_readable and not thresholds.ARROW_LIST_VALUES.is_exceeded_by(length):
                return column.to_pylist()
            if arrow_type.id in numeric_types:
                return column.to_numpy()
            if not arrow_type.num_fields:
                return simplify_array(_cast_string_views(column).to_numpy(zero_copy_only=False))
            is_matrix = hasattr(column, "offset") and _is_float_matrix_type(arrow_type)
            if is_matrix and not is_too_large(length * arrow_type.list_size):
                return _to_float_matrix(column)
            return fallback(column)

        is_array = hasattr(value_type, "null_count") and not hasattr(value_type, "columns")
        return convert_array if is_array else None
