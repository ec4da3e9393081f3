"""Reads Polars series and data frames."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...kernels import thresholds
from ...kernels.decorators import Array
from ...kernels.parallel import map_ranges_parallel
from .adapter import (
    ArrayLike,
    Conversion,
    Factorization,
    FlattenedLists,
    LibraryAdapter,
    MaskedValues,
    RowConverter,
    is_missing,
    is_too_large,
    simplify_array,
)

if TYPE_CHECKING:
    from polars import DataFrame, DataType, Series

_NUMERIC_DTYPES = frozenset(("Float64", "Float32", "Int64", "Int32"))
# Up to these lengths, creating a list is faster than creating an array.
_LIST_THRESHOLDS = {"String": thresholds.CALL_VALUES, "Boolean": thresholds.POLARS_LIST_BOOLS}


def _has_128_bit_integers(dtype: DataType) -> bool:
    """Return whether the element type is a 128-bit integer, which NumPy lacks."""
    while (inner := getattr(dtype, "inner", None)) is not None:
        dtype = inner
    return type(dtype).__name__ in ("Int128", "UInt128")


def _factorize_strings(column: Series) -> Factorization:
    """The first rows usually have every string, which saves a pass."""
    enum_class, codes = sys.modules["polars"].Enum, np.empty(len(column), np.int64)

    def encode_range(start: int, stop: int) -> int:
        chunk_codes = column[start:stop].cast(enum_dtype, strict=False).to_physical()
        codes[start:stop] = chunk_codes.cast(int).fill_null(len(distinct)).to_numpy()
        return chunk_codes.null_count()

    sample_rows = thresholds.POLARS_SAMPLE_ROWS
    sample = column[: sample_rows.clamp(len(column))].drop_nulls().unique()
    for candidates in (sample, None) if 4 * len(sample) < sample_rows.value else (None,):
        distinct: Series = column.drop_nulls().unique() if candidates is None else candidates
        enum_dtype = enum_class(distinct)
        if sum(map_ranges_parallel(encode_range, len(column), 10.0)) == column.null_count():
            break
    return codes, distinct.to_list() + [None] * bool(column.null_count())


class PolarsAdapter(LibraryAdapter):
    library_name = "polars"

    def convert_column(self, column: Series, name: str, convert_rows: RowConverter) -> MaskedValues:
        polars = sys.modules["polars"]
        if _has_128_bit_integers(column.dtype):
            return convert_rows(column.to_list()), None
        if column.dtype.is_float() or (column.dtype == polars.Array and not column.null_count()):
            return column.to_numpy(), None
        if not (column.dtype.is_integer() or column.dtype == polars.Boolean):
            return convert_rows(column.to_list()), None
        if not column.null_count():
            return column.to_numpy(), None
        return column.fill_null(strategy="zero").to_numpy(), column.is_null().to_numpy()

    def has_uniform_dtype(self, table: DataFrame) -> bool:
        return len(dtypes := set(table.dtypes)) == 1 and dtypes.pop().is_float()

    def list_columns(self, table: DataFrame) -> Sequence[Series]:
        return table.get_columns()

    def list_elements(self, column: Series) -> list[ArrayLike]:
        return column.to_list()

    def try_flatten_lists(self, value: Series) -> FlattenedLists | None:
        dtype: ArrayLike = getattr(value, "dtype", None)
        if type(dtype).__name__ not in ("List", "Array"):
            return None
        column = value.cast(sys.modules["polars"].List(dtype.inner))
        lengths = column.list.len().fill_null(0)
        values = column.filter(lengths > 0).explode()
        return FlattenedLists(values, lengths, column.is_null(), dtype.inner.is_signed_integer())

    def iter_leading_rows(self, column: Series) -> Iterable[ArrayLike]:
        # The iterator of a series converts thousands of rows at once.
        if not hasattr(column, "columns") and len(column) and not is_missing(row := column[0]):
            return (row,)
        return column

    def get_declared_shape(self, column: Series) -> tuple[int, ...] | None:
        shape = super().get_declared_shape(column)
        is_flat = shape is not None and len(shape) == 1
        return None if is_flat and (column.dtype.is_nested() or column.dtype.is_object()) else shape

    def try_list_strings(self, column: Series) -> list[Hashable] | None:
        is_string = type(getattr(column, "dtype", None)).__name__ == "String"
        is_short = is_string and not thresholds.PYTHON_STRING_ROWS.is_exceeded_by(len(column))
        return column.to_list() if is_short else None

    def can_factorize(self, value: Series) -> bool:
        return type(getattr(value, "dtype", None)).__name__ in ("String", "Categorical", "Enum")

    def try_factorize(self, column: Series) -> Factorization:
        return _factorize_strings(column.cast(sys.modules["polars"].String))

    def create_conversion(self, value_type: type, fallback: Conversion) -> Conversion | None:
        def convert_series(column: Series) -> ArrayLike:
            dtype: ArrayLike = column.dtype
            dtype_name = dtype.__class__.__name__
            # Nulls become NaN, which means missing and is never a label.
            if dtype_name in _NUMERIC_DTYPES or (
                dtype_name == "Array" and dtype.inner.__class__.__name__ in _NUMERIC_DTYPES
            ):
                return column.to_numpy()
            length, list_threshold = len(column), _LIST_THRESHOLDS.get(dtype_name)
            if list_threshold is not None and not list_threshold.is_exceeded_by(length):
                return column.to_list()
            if is_too_large(length) or column.has_nulls() or dtype_name in ("List", "Struct"):
                return fallback(column)
            if _has_128_bit_integers(dtype):
                return fallback(column)
            return simplify_array(column.to_numpy())

        is_series = hasattr(value_type, "null_count") and not hasattr(value_type, "columns")
        return convert_series if is_series else None

    def try_convert_small_table(self, table: DataFrame) -> Array | None:
        return None if any(map(_has_128_bit_integers, table.dtypes)) else table.to_numpy()
