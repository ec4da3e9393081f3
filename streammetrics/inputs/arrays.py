"""Converts lists, and the arrays, columns and tables of any library, to NumPy arrays."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView

import numpy as np

from ..errors import InputError, InputTypeError
from ..kernels.decorators import Array
from .adapters import get_adapter
from .adapters.adapter import ArrayLike, MaskedValues, is_missing
from .python_lists import try_convert_float_matrix, try_pack_list
from .spark_vectors import get_vector_values, is_vector

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# `np.timedelta64` is a subclass of `np.integer`.
_NON_REAL_TYPES = (complex, np.complexfloating, np.timedelta64)


def get_library_name(value: object) -> str:
    """Return "torch", "pandas", "polars", "pyarrow" or "" for an instance or a class."""
    return get_adapter(value if isinstance(value, type) else type(value)).library_name


def is_on_device(value: ArrayLike) -> bool:
    """Return whether `value` is a torch tensor on a device other than the CPU."""
    return get_adapter(type(value)).is_on_device(value)


def unwrap_scalar(value: ArrayLike) -> ArrayLike:
    """Return the element of a 0-d array or Arrow scalar, or else `value` unchanged."""
    if (scalar := get_adapter(type(value)).unwrap_scalar(value)) is not value:
        return scalar
    if isinstance(value, np.generic) or not hasattr(value, "__array__") or get_shape(value):
        return value
    array = np.asanyarray(value)
    if array.ndim or is_missing(element := array[()]):
        return value if array.ndim else None
    return element if array.dtype.kind in "mM" else array.item()


def as_array(value: ArrayLike, name: str) -> MaskedValues:
    """Return `value` as an array (often a view), and its null mask or None.

    Python lists become object arrays, so that no label is coerced to a float or a string.
    """
    if type(value) is np.ndarray:
        return value, None
    if (adapter := get_adapter(type(value))).library_name:
        if hasattr(value, "columns"):
            return _convert_table(value, name)
        if adapter.is_column(value):
            return _convert_column(value, name)
        value = adapter.unwrap_scalar(value)
    if isinstance(value, np.ma.MaskedArray):
        return np.asarray(value.data), np.ma.getmaskarray(value) if np.ma.is_masked(value) else None
    if is_vector(value):
        return np.array(get_vector_values(value)), None
    if isinstance(value, (Mapping, Set, Iterator)):
        raise InputTypeError(name, f"is a {type(value).__name__}. Pass a list or an array.")
    if hasattr(value, "tocsr"):
        return value.toarray(), None
    if hasattr(value, "__array__"):
        return np.asarray(value), None
    return _convert_python(value, name), None


def _convert_python(value: ArrayLike, name: str) -> Array:
    if is_sequence(value):
        value = value if type(value) is list else list(value)
        first_element = next((element for element in value if not is_missing(element)), None)
        if hasattr(first_element, "__array__") or is_vector(first_element):
            value = [_to_python(element, name) for element in value]
        if shape := get_shape(first_element):  # Expand a missing row to a row of missing values.
            missing_row = np.full(shape, None).tolist()
            value = [missing_row if is_missing(element) else element for element in value]
    try:
        return np.array(value, dtype=object)
    except (ValueError, RuntimeError, TypeError) as error:
        raise InputError(name, f"is not a rectangular array ({error}).") from None


def _to_python(element: ArrayLike, name: str) -> ArrayLike:
    if is_vector(element):
        return get_vector_values(element)
    if isinstance(element, np.generic) or not hasattr(element, "__array__"):
        return element
    array, null_mask = as_array(element, name)
    return (array if null_mask is None else np.where(null_mask, None, array)).tolist()  # type: ignore[call-overload]


def _convert_column(column: ArrayLike, name: str) -> MaskedValues:
    array, null_mask = get_adapter(type(column)).convert_column(
        column, name, lambda rows: _convert_python(rows, name)
    )
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind == "O" and len(get_shape(column)) > 1:
        return _convert_python(array.tolist(), name), None
    return array, null_mask


def get_column_names(table: ArrayLike) -> list[ArrayLike]:
    if isinstance(table, Mapping):
        return list(table)
    return list(table.column_names if hasattr(type(table), "column_names") else table.columns)


def find_column_names(value: ArrayLike) -> list[ArrayLike] | None:
    """Return a table's column names; None for a non-table or a pandas `RangeIndex`."""
    if type(value) is NamedColumns:
        return value.names
    if not hasattr(type(value), "columns") or type(value.columns).__name__ == "RangeIndex":
        return None
    return get_column_names(value)


class NamedColumns(np.ma.MaskedArray):
    """A 2-D masked array that stores its column names."""

    names: list[ArrayLike] | None = None


def raise_if_lazy(table: ArrayLike, name: str) -> None:
    if hasattr(type(table), "collect_batches"):
        raise InputTypeError(
            name, "is a LazyFrame, expected rows in memory. Call collect(), or use evaluate."
        )


def _convert_table(table: ArrayLike, name: str) -> MaskedValues:
    raise_if_lazy(table, name)
    adapter = get_adapter(type(table))
    if adapter.has_uniform_dtype(table):
        return table.to_numpy(), None
    columns = adapter.list_columns(table)
    if not columns:
        raise InputError(name, "is a table without columns; expected at least one.")
    return as_array(stack_columns(columns, name), name)


def stack_columns(columns: Sequence[ArrayLike], name: str) -> Array:
    """Stack `columns` into one array with nulls masked, without rounding any integer."""
    arrays, masks = zip(*(as_array(column, name) for column in columns))
    dtype_kinds = {array.dtype.kind for array in arrays}
    is_exact = dtype_kinds <= set("bif") and all(
        column_array.dtype.kind != "i" or abs(column_array).max(initial=0) < 2**53
        for column_array in arrays
    )
    common_dtype = None if len(dtype_kinds) == 1 or is_exact else object
    stacked = np.stack(arrays, axis=1, dtype=common_dtype)
    if all(mask is None for mask in masks):
        return stacked
    null_masks = [np.zeros(len(stacked), bool) if mask is None else mask for mask in masks]
    return np.ma.array(stacked, mask=np.stack(null_masks, axis=1))


def as_numbers(value: ArrayLike, name: str) -> Array:
    """Convert `value` to float32 or float64, with NaN for missing values."""
    if type(value) is np.ndarray and (value.dtype is FLOAT64 or value.dtype is FLOAT32):
        return value
    if (
        type(value) in (list, tuple)
        and value
        and (converted := _try_convert_numbers(value)) is not None
    ):
        return converted
    array, null_mask = as_array(value, name)
    if array.dtype == object:
        array = _convert_objects(array, name)
    elif array.dtype.kind not in "biuf" and "float" not in array.dtype.name and array.size:
        raise InputTypeError(name, f"has dtype {array.dtype}; expected real numbers.", 0)
    elif array.dtype != FLOAT32:
        with np.errstate(over="ignore"):
            array = array.astype(np.float32 if array.itemsize <= 2 else np.float64, copy=False)
    return array if null_mask is None else np.where(null_mask, np.nan, array)


def _try_convert_numbers(values: Sequence[ArrayLike]) -> Array | None:
    if isinstance(values[0], (float, int)):
        return try_pack_list(values, "d")
    if (table := try_convert_float_matrix(values)) is not None:
        return table
    if type(values[0]) in (list, tuple, np.ndarray):
        try:
            array = np.array(values)
        except ValueError, RuntimeError, TypeError:
            return None
        return array.astype(np.float64, copy=False) if array.dtype.kind in "biuf" else None
    return None


def _convert_objects(array: Array, name: str) -> Array:
    result: ArrayLike = np.empty(array.size)
    for i, element in enumerate(array.flat):
        row = i * len(array) // array.size if array.ndim else 0
        if is_missing(element):
            result[i] = np.nan
        elif isinstance(element, (numbers.Number, np.bool_)) and not isinstance(
            element, _NON_REAL_TYPES
        ):
            try:
                result[i] = element
            except OverflowError:
                raise InputError(
                    name, "is too large for float64. Rescale the values.", row
                ) from None
        elif isinstance(element, (list, tuple, np.ndarray)):
            raise InputError(name, "has rows of different lengths; expected equal lengths.", row)
        else:
            raise InputTypeError(name, f"is {element!r:.60}, not a number. Convert it first.", row)
    return result.reshape(array.shape)


def is_sequence(value: object) -> bool:
    if type(value) in (list, tuple):
        return True
    return isinstance(value, (Sequence, ValuesView)) and not isinstance(value, (str, bytes))


def list_elements(value: ArrayLike) -> list[ArrayLike]:
    """Return the rows of a sequence, column or array as a list."""
    return get_adapter(type(value)).list_elements(value)


def get_first_non_missing(value: ArrayLike) -> ArrayLike:
    """Return the first non-missing row of a sequence or column, or None."""
    rows = get_adapter(type(value)).iter_leading_rows(value)
    return next((row for row in rows if not is_missing(row)), None)


def get_shape(value: ArrayLike) -> tuple[int, ...]:
    """Infer the array shape of `value` from its first elements, without copying."""
    if is_vector(value):
        return (len(get_vector_values(value)),)
    adapter = get_adapter(type(value))
    if (shape := adapter.get_declared_shape(value)) is not None:
        return shape
    if not (is_sequence(value) or adapter.is_column(value)):
        return ()
    return (len(value), *get_shape(get_first_non_missing(value)))


def broadcast_to_rows(values: Array, shape: tuple[int, ...], name: str) -> Array:
    """Broadcast a scalar, per-sample or per-row `values` to one flat value per row."""
    if not values.ndim:
        return np.full(math.prod(shape), values)
    if normalize_shape(values.shape) == normalize_shape(shape):
        return values.reshape(-1)
    if len(shape) > 1 and values.shape[0] == shape[0]:
        if all(length == 1 for length in values.shape[1:]):
            return np.repeat(values.reshape(-1), math.prod(shape[1:]))
        if [length for length in values.shape if length != 1] == [
            length for length in shape if length != 1
        ]:
            return values.reshape(-1)
    raise create_shape_error(name, values.shape, f"the rows have shape {shape}")


def normalize_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Normalize the shape (n, 1) to (n,), and the scalar shape () to (1,)."""
    return shape[:1] if len(shape) == 2 and shape[1] == 1 else shape or (1,)


def create_shape_error(name: str, actual_shape: Sequence[int], expected: str) -> InputError:
    return InputError(
        name, f"has shape {tuple(actual_shape)}, but {expected}. Nothing is broadcast."
    )
