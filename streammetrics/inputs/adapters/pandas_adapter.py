"""Reads pandas series, indexes, extension arrays and data frames."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable, Sequence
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
from .arrow_adapter import ArrowAdapter, ArrowColumn

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_ARROW_ADAPTER = ArrowAdapter()


def _get_nested_arrow_column(column: Series) -> ArrowColumn | None:
    """Return the Arrow array that backs a list, map or struct column, or None."""
    if (arrow_type := getattr(getattr(column, "dtype", None), "pyarrow_dtype", None)) is None:
        return None
    arrow = sys.modules["pyarrow"]
    return arrow.array(column) if arrow.types.is_nested(arrow_type) else None


class PandasAdapter(LibraryAdapter):
    library_name = "pandas"

    def format_key(self, value: object) -> str | None:
        return str(value) if type(value).__name__ in ("Interval", "Period") else None

    def convert_column(self, column: Series, name: str, convert_rows: RowConverter) -> MaskedValues:
        if isinstance(column.dtype, np.dtype):
            return column.to_numpy(), None
        if (arrow_column := _get_nested_arrow_column(column)) is not None:
            return _ARROW_ADAPTER.convert_column(arrow_column, name, convert_rows)
        null_mask = np.asarray(column.isna())
        numpy_dtype = getattr(column.dtype, "numpy_dtype", None)
        if numpy_dtype is not None and numpy_dtype.kind in "biuf":
            array = column.to_numpy(dtype=numpy_dtype, na_value=numpy_dtype.type(0).item())
        else:
            array = convert_rows(column.tolist())
        return array, null_mask if null_mask.any() and array.ndim == 1 else None

    def convert_time_column(self, column: Series) -> Array:
        return column.to_numpy(dtype="M8[us]")

    def has_uniform_dtype(self, table: DataFrame) -> bool:
        dtypes = list(set(table.dtypes))
        return len(dtypes) == 1 and isinstance(dtypes[0], np.dtype) and dtypes[0].kind in "biuf"

    def list_columns(self, table: DataFrame) -> Sequence[Series]:
        return [column for _, column in table.items()]

    def list_elements(self, column: Series) -> list[ArrayLike]:
        arrow_column = _get_nested_arrow_column(column)
        return list(column) if arrow_column is None else _ARROW_ADAPTER.list_elements(arrow_column)

    def try_flatten_lists(self, value: Series) -> FlattenedLists | None:
        arrow_column = _get_nested_arrow_column(value)
        return None if arrow_column is None else _ARROW_ADAPTER.try_flatten_lists(arrow_column)

    def iter_leading_rows(self, column: Series) -> Iterable[ArrayLike]:
        if (arrow_column := _get_nested_arrow_column(column)) is not None:
            return _ARROW_ADAPTER.iter_leading_rows(arrow_column)
        return column if type(column).__name__ == "MultiIndex" else getattr(column, "array", column)

    def get_declared_shape(self, column: Series) -> tuple[int, ...] | None:
        shape = super().get_declared_shape(column)
        return None if shape and len(shape) == 1 and column.dtype.kind == "O" else shape

    def try_list_strings(self, column: Series) -> list[Hashable] | None:
        is_string = type(getattr(column, "dtype", None)).__name__ == "StringDtype"
        is_short = is_string and not thresholds.PYTHON_STRING_ROWS.is_exceeded_by(len(column))
        return column.tolist() if is_short else None

    def can_factorize(self, value: Series) -> bool:
        if not hasattr(value, "factorize") or isinstance(value.dtype, np.dtype):
            return False
        return value.dtype.kind not in "biuf"

    def try_factorize(self, column: Series) -> Factorization | None:
        if "_view" in str(getattr(column.dtype, "pyarrow_dtype", "")):  # Nulls would become "".
            views = sys.modules["pyarrow"].array(column)
            return (
                _ARROW_ADAPTER.try_factorize(views) if _ARROW_ADAPTER.can_factorize(views) else None
            )
        try:
            codes, distinct = column.factorize(use_na_sentinel=False)
        except NotImplementedError:  # Arrow has no hash kernel for some types.
            return None
        return codes, distinct.tolist()

    def create_conversion(self, value_type: type, fallback: Conversion) -> Conversion | None:
        def convert_series(column: Series) -> ArrayLike:
            dtype = column.dtype
            if isinstance(dtype, np.dtype):
                array = column.to_numpy()
                return array if dtype.char in "dfli?" else simplify_array(array)
            if dtype.name != "str" or is_too_large(len(strings := column.array)):
                return fallback(column)
            is_arrow = dtype.storage == "pyarrow"
            return (strings.__arrow_array__() if is_arrow else strings).to_numpy().tolist()

        return convert_series if value_type.__name__ == "Series" else None

    def try_convert_small_table(self, table: DataFrame) -> Array | None:
        return table.to_numpy()
