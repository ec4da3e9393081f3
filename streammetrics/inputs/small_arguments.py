"""Converts the arguments of small calls to lists and NumPy arrays, which can be buffered.

A conversion preserves the value's meaning. If that is not guaranteed, it returns the value
unchanged, and the call takes the batch path.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..errors import InputError
from ..kernels.decorators import Array
from .adapters import get_adapter
from .adapters.adapter import ArrayLike, Conversion, is_too_large, simplify_array
from .arrays import as_array, is_on_device


def _return_unchanged(value: ArrayLike) -> ArrayLike:
    return value


def _convert_numpy(array: Array) -> ArrayLike:
    is_column_of_strings = array.dtype.char == "U" and array.ndim == 1 and len(array) > 1
    is_kernel_readable = is_column_of_strings and array.flags.c_contiguous and array.dtype.isnative
    return array if is_kernel_readable else simplify_array(array)


def _convert_array_like(value: ArrayLike) -> ArrayLike:
    if (shape := getattr(value, "shape", None)) is None:
        shape = (len(value) if hasattr(value, "__len__") else 1,)
    if is_on_device(value) or is_too_large(math.prod(shape)):
        return value
    try:
        array, nulls = as_array(value, "")
    except InputError:  # The batch path raises it with the argument's name.
        return value
    return simplify_array(array) if nulls is None else value


def _convert_table(table: ArrayLike) -> ArrayLike:
    """Convert a data frame. Its rows are buffered as floats, so integers may be rounded."""
    row_count, column_count = table.shape
    if is_too_large(row_count * column_count):
        return table
    array = get_adapter(type(table)).try_convert_small_table(table)
    return array if array is not None and array.dtype.kind in "biuf" else table


def select_column_conversion(value_type: type) -> Conversion:
    if value_type is np.ndarray:
        return _convert_numpy
    if (adapter := get_adapter(value_type)).library_name:
        return adapter.create_conversion(value_type, _convert_array_like) or _return_unchanged
    if value_type is np.str_:
        return str
    if hasattr(value_type, "__array__") and not issubclass(value_type, np.generic):
        return _convert_array_like
    return _return_unchanged


def select_table_conversion(value_type: type) -> Conversion | None:
    """Return the conversion of a data frame whose column names are ignored; None for others."""
    is_table = get_adapter(value_type).library_name and value_type.__name__ == "DataFrame"
    return _convert_table if is_table else None


class Conversions(dict[type, Conversion]):
    """A cache of the conversion for each argument type."""

    def __init__(self, select_conversion: Callable[[type], Conversion]) -> None:
        self._select_conversion = select_conversion

    def __missing__(self, value_type: type) -> Conversion:
        if len(self) > 256:
            self.clear()
        return self.setdefault(value_type, self._select_conversion(value_type))


_COLUMN_CONVERSIONS = Conversions(select_column_conversion)


def convert_small_argument(value: ArrayLike) -> ArrayLike:
    return _COLUMN_CONVERSIONS[value.__class__](value)
