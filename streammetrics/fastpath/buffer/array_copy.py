"""The kernels that copy arrays and tensors into the buffer."""

from __future__ import annotations

import functools

import numpy as np

from ...inputs.arrays import ArrayLike, get_library_name
from ...inputs.labels import MIN_IDENTITY_CODE
from ...kernels.decorators import Array, CFunction, inline
from ...kernels.intrinsics import (
    SCRATCH_WORDS,
    Py_DecRef,
    PyErr_Clear,
    PyUnicode_FromKindAndData,
    call,
    cast,
    get_address,
    get_type_address,
    prefetch,
    scratch,
    view_array,
    view_ints,
)
from ...kernels.structs import Ints, Struct
from ...state.vocabulary import NO_CODE, intern_name
from ..jit.object_layouts import is_contiguous, read_array_header, read_dl_tensor
from .append import (
    EXACT_INTEGER_LIMIT,
    NO_ROWS,
    OVER_CAPACITY,
    are_rows_valid,
    get_required_kernels,
    is_in_domain,
    is_label_allowed,
)
from .columns import (
    DISPATCH_TABLE,
    HIGHEST,
    LIMIT,
    LOWEST,
    VECTOR,
    BufferStruct,
    Column,
    DispatchTable,
)

_BOOL_TYPE_CODE, _STRING_TYPE_CODE = ord("?"), ord("U")
_LABEL_COPIER_OFFSET = 128  # Index of the first label copier in `DispatchTable.copiers`.
_LOW_32_BITS = 2**32 - 1
# Word offsets of a copier's arguments.
_SOURCE, _LENGTH, _STRIDE, _TARGET = range(4)
# (data address, type code, item size, rank, shape address, strides address, stride unit)
MemoryLayout = tuple[int, int, int, int, int, int, int]
_UNREADABLE = (0, 0, 0, 0, 0, 0, 0)


@inline
def _read_array_layout(dispatch_table: DispatchTable, array: object) -> MemoryLayout:
    data_address, type_code, rank, shape_address, strides_address = read_array_header(array)
    item_size = dispatch_table.item_sizes[type_code]
    if type_code == _STRING_TYPE_CODE and not (
        rank == 1 and view_ints(shape_address, 1)[0] > 1 and is_contiguous(array)
    ):
        return _UNREADABLE  # The stride would not equal the item size.
    return (
        (data_address, type_code, item_size, rank, shape_address, strides_address, 1)
        if item_size
        else _UNREADABLE
    )


@inline
def _read_tensor_layout(
    dispatch_table: DispatchTable, tensor: object, dl_tensor: Ints
) -> MemoryLayout:
    if call(dispatch_table.describe_tensor, tensor, get_address(dl_tensor), 0, 0) & _LOW_32_BITS:
        PyErr_Clear()
        return _UNREADABLE
    data_address, dl_type_code, item_size, rank, shape_address, strides_address = read_dl_tensor(
        get_address(dl_tensor)
    )
    type_codes = dispatch_table.type_codes
    is_known_type = dl_type_code < type_codes.shape[0] and item_size < type_codes.shape[1]
    if not (data_address and (strides_address or not rank) and is_known_type):
        return _UNREADABLE
    type_code = type_codes[dl_type_code, item_size]
    return data_address, type_code, item_size, rank, shape_address, strides_address, item_size


@CFunction
def _put_array(buffer: BufferStruct, column_address: int, array_address: int, start: int) -> int:
    """Copy an array and return its row count. For a single row, `start` is `-1 - row`."""
    dispatch_table, column, value, copy_args = (
        buffer.dispatch_table,
        cast(column_address, Column),
        cast(array_address, Struct),
        scratch(),
    )
    if get_type_address(value) == get_address(dispatch_table.array_type):
        layout = _read_array_layout(dispatch_table, value)
    else:
        layout = _read_tensor_layout(dispatch_table, value, copy_args)
    source, type_code, item_size, rank, shape_address, strides_address, stride_unit = layout
    copier = dispatch_table.copiers[type_code + _LABEL_COPIER_OFFSET * column.has_labels]
    shape, strides = view_ints(shape_address, rank), view_ints(strides_address, rank)
    row_count = width = row_stride = stride = 0
    if rank == 2 and start >= 0:
        row_count, width, row_stride, stride = (
            shape[0],
            shape[1],
            stride_unit * strides[0],
            stride_unit * strides[1],
        )
    elif rank == 1 and start >= 0:
        row_count, width, row_stride = shape[0], 1, stride_unit * strides[0]
    elif rank == 1 and column.layout == VECTOR:
        row_count, width, stride, start = 1, shape[0], stride_unit * strides[0], -1 - start
    elif rank == 0 and start < 0:
        row_count, width, start = 1, 1, -1 - start
    if (
        not (copier and 0 < row_count <= buffer.max_call_rows and width == column.width)
        or column.layout > VECTOR
        or ((column.are_ids or column.rejects_bools) and type_code == _BOOL_TYPE_CODE)
    ):
        return NO_ROWS
    if start + row_count > buffer.cursors[LIMIT]:
        return OVER_CAPACITY
    is_flat = width == 1 or (stride == item_size and row_stride == width * item_size)
    copy_args[_LENGTH], copy_args[_STRIDE] = (
        row_count * width if is_flat else width,
        row_stride if width == 1 else stride,
    )
    for row in range(1 if is_flat else row_count):
        copy_args[_SOURCE], copy_args[_TARGET] = source + row * row_stride, (start + row) * width
        if not call(copier, column, get_address(copy_args), get_address(buffer), 0):
            return NO_ROWS
    return row_count if are_rows_valid(column, start, row_count, width) else NO_ROWS


@inline
def _read_value(value: float, is_bool: bool) -> float:
    """Normalize a bool: any nonzero byte of a bool array is true."""
    return (value != 0) if is_bool else value


@inline
def _as_code(value: float, is_float: bool) -> tuple[int, bool]:
    code = np.int64(value if not is_float or abs(value) < EXACT_INTEGER_LIMIT else 0)
    return code, not is_float or code == value  # type: ignore[return-value]


@functools.cache
def _build_copier(dtype: np.dtype[np.generic], is_for_labels: bool) -> CFunction:
    item_size, is_float, is_bool = dtype.itemsize, dtype.kind == "f", dtype.kind == "b"
    dtype_sample = np.uint8(0) if is_bool else dtype.type(0)

    def copy_numbers(column: Column, args_address: int, _: int, __: int) -> int:
        source, length, stride, offset = view_ints(args_address, 4)
        target, is_valid = column.numbers[offset : offset + length], True
        low, high, min_magnitude, may_be_missing = (
            column.low,
            column.high,
            column.min_magnitude,
            column.may_be_missing,
        )
        if stride == item_size:
            values = view_array(source, length, dtype_sample)
            for i in range(length):
                target[i] = x = np.float64(_read_value(values[i], is_bool))
                is_valid &= is_in_domain(x, low, high, min_magnitude, may_be_missing)
            return is_valid
        for i in range(length):
            value = view_array(source + i * stride, 1, dtype_sample)
            # Prefetch the column's next rows. This also prevents slow gather instructions.
            prefetch(value, 64 // item_size)
            target[i] = np.float64(_read_value(value[0], is_bool))
        for i in range(length):
            is_valid &= is_in_domain(target[i], low, high, min_magnitude, may_be_missing)
        return is_valid

    def copy_labels(column: Column, args_address: int, _: int, __: int) -> int:
        source, length, stride, offset = view_ints(args_address, 4)
        target, are_integers, is_in_range = (
            column.codes[offset : offset + length],
            True,
            column.integer_mask & 1 != 0,
        )
        values, low, high = (
            view_array(source, length, dtype_sample),
            column.bounds[LOWEST],
            column.bounds[HIGHEST],
        )
        if stride == item_size:
            for i in range(length):
                target[i], is_integer = _as_code(_read_value(values[i], is_bool), is_float)
                are_integers, is_in_range = (
                    are_integers & is_integer,
                    is_in_range & (target[i] >= low) & (target[i] <= high),
                )
        else:
            for i in range(length):
                value = _read_value(view_array(source + i * stride, 1, dtype_sample)[0], is_bool)
                target[i], is_integer = _as_code(value, is_float)
                are_integers, is_in_range = (
                    are_integers & is_integer,
                    is_in_range & (target[i] >= low) & (target[i] <= high),
                )
        for i in range(length if column.has_allowed_codes or not is_in_range else 0):
            if target[i] < MIN_IDENTITY_CODE or not is_label_allowed(column, target[i], False):
                return False
        return are_integers

    return CFunction(copy_labels if is_for_labels else copy_numbers)


@inline
def _encode_code_points(buffer: BufferStruct, code_points: Array) -> int:
    """Return the vocabulary code of a UCS-4 string, without NumPy's zero padding."""
    length = len(code_points)
    while length and not code_points[length - 1]:
        length -= 1
    text = PyUnicode_FromKindAndData(code_points.itemsize, get_address(code_points), length)
    code = intern_name(buffer.vocabulary, text) if get_address(text) else NO_CODE
    Py_DecRef(text)
    PyErr_Clear()
    return code


@CFunction
def _copy_strings(column: Column, args_address: int, buffer_address: int, _: int) -> int:
    """Encode strings. A hash table of recent rows avoids creating a `str` for repeats."""
    source, length, stride, offset = view_ints(args_address, 4)
    target, row_by_hash, width = column.codes[offset : offset + length], scratch(), stride // 4
    for index in range(SCRATCH_WORDS):
        row_by_hash[index] = 0
    for i in range(length):
        code_points, hash_value, differs = (
            view_array(source + i * stride, width, np.uint32(0)),
            0,
            0,
        )
        for k in range(width):
            hash_value += int(code_points[k]) * (22 * k + 1)
        earlier_row, row_by_hash[hash_value % SCRATCH_WORDS] = (
            row_by_hash[hash_value % SCRATCH_WORDS],
            i,
        )
        for k in range(width):
            differs |= (
                code_points[k] ^ view_array(source + earlier_row * stride, width, np.uint32(0))[k]
            )
        if i and not differs:
            target[i] = target[earlier_row]
            continue
        target[i] = _encode_code_points(cast(buffer_address, BufferStruct), code_points)
        if target[i] == NO_CODE or not is_label_allowed(column, target[i], True):
            return False
    return True


_SUPPORTED_DTYPES = {code: np.dtype(code) for code in "bBhHiIlqfd?"} | {"U": np.dtype("U1")}


def _get_type_code(value: ArrayLike) -> str | None:
    if get_library_name(value) == "torch":
        return _TENSOR_TYPE_CODES.get(str(getattr(value, "dtype", "")))
    return value.dtype.char if isinstance(value, np.ndarray) else None


_TENSOR_TYPE_CODES = {f"torch.{np.dtype(code).name}": code for code in "bhiqBHIfd?"}


def compile_copiers(columns: list[Column], arguments: tuple[object, ...]) -> bool:
    """Compile the kernels that `arguments` need. Returns whether any was new."""
    required_kernels, has_new_kernel = {}, False
    for column, value in zip(columns, arguments):
        required_kernels.update(get_required_kernels(column, value))
        if (type_code := _get_type_code(value)) in _SUPPORTED_DTYPES and (
            type_code != "U" or column.has_labels
        ):
            required_kernels["put_array"] = _put_array
            index, dtype = (
                ord(type_code) + _LABEL_COPIER_OFFSET * column.has_labels,
                _SUPPORTED_DTYPES[type_code],
            )
            if not DISPATCH_TABLE.copiers[index]:
                copier = (
                    _copy_strings if type_code == "U" else _build_copier(dtype, column.has_labels)
                )
                DISPATCH_TABLE.item_sizes[ord(type_code)] = dtype.itemsize
                DISPATCH_TABLE.copiers[index], has_new_kernel = copier.address, True
    for name, kernel in required_kernels.items():
        if not getattr(DISPATCH_TABLE, name):
            setattr(DISPATCH_TABLE, name, kernel.address)
            has_new_kernel = True
    return has_new_kernel
