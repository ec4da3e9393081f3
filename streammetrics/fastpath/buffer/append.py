"""Kernels that validate a call against the buffer's domains and append it.

They read Python numbers, strings, lists and dicts; `array_copy` reads arrays. No thread or
signal can interrupt a kernel call, so an append is atomic without a lock.
"""

from __future__ import annotations

import math

import numpy as np

from ...inputs.encoded_key import EncodedKey
from ...inputs.labels import MIN_CODE, MIN_IDENTITY_CODE
from ...inputs.times import MAX_EXACT_SECONDS
from ...kernels.decorators import Array, CFunction, GilKernel, inline, subroutine
from ...kernels.floats import PROPORTION_ERROR, sum_proportions
from ...kernels.intrinsics import (
    Py_DecRef,
    PyDict_Next,
    PyDict_Size,
    PyErr_Clear,
    PyFloat_AsDouble,
    PySet_Contains,
    PyUnicode_FromObject,
    call,
    cast,
    get_address,
    get_length,
    get_list_item,
    get_tuple_item,
    get_type_address,
    is_none,
    scratch,
    unbox_float,
    unbox_integer,
)
from ...kernels.structs import Ints, Struct
from ...state.vocabulary import NO_CODE, intern_name
from ..jit.object_layouts import get_tzinfo_address, read_numpy_scalar, to_epoch_microseconds
from .columns import (
    ABSENT,
    COLLECTION,
    DICT,
    DISPATCH_TABLE,
    HIGHEST,
    IGNORED,
    LIMIT,
    LIST,
    LOWEST,
    READ_CURSOR,
    SCALAR,
    VECTOR,
    WRITE_CURSOR,
    BufferStruct,
    Column,
    DispatchTable,
)

# Status codes of `try_append_call`. `UNSUPPORTED + i` means that the first `i` arguments were
# valid.
APPENDED, FULL, UNSUPPORTED = range(3)
NO_ROWS, OVER_CAPACITY = -1, -2
EXACT_INTEGER_LIMIT = 2.0**53


@inline
def _has_type(value: object, expected_type: type | None) -> bool:
    return get_type_address(value) == get_address(expected_type)


@inline
def _is_array(buffer: BufferStruct, value: object) -> bool:
    return _has_type(value, buffer.dispatch_table.array_type) or _has_type(
        value, buffer.tensor_type
    )


@inline
def is_in_domain(
    x: float, low: float, high: float, min_magnitude: float, may_be_missing: bool
) -> bool:
    return ((x >= low) & (x <= high) & (abs(x) >= min_magnitude)) | (may_be_missing & (x != x))


@subroutine
def _read_number(dispatch_table: DispatchTable, value: object) -> float:
    """Convert `value` to a float. An unsupported type gives infinity, which is in no domain."""
    if _has_type(value, dispatch_table.int_type) or _has_type(value, dispatch_table.bool_type):
        integer = unbox_integer(value)
        return float(integer) if integer != MIN_CODE else math.inf
    if _has_type(value, dispatch_table.float_type) or _has_type(value, dispatch_table.float64_type):
        return unbox_float(value)
    if _has_type(value, dispatch_table.float32_type):
        return np.float64(read_numpy_scalar(value, np.float32(0)))
    if _has_type(value, dispatch_table.int64_type):
        return np.float64(read_numpy_scalar(value, np.int64(0)))
    if _has_type(value, dispatch_table.int32_type):
        return np.float64(read_numpy_scalar(value, np.int32(0)))
    if _has_type(value, dispatch_table.numpy_bool_type):
        return np.float64(read_numpy_scalar(value, np.uint8(0)))
    if PySet_Contains(dispatch_table.numpy_scalars, get_type_address(value)) > 0:
        return PyFloat_AsDouble(value)
    return math.inf


@inline
def _put_number(dispatch_table: DispatchTable, column: Column, value: object, index: int) -> bool:
    x = (
        unbox_float(value)
        if _has_type(value, dispatch_table.float_type)
        else _read_number(dispatch_table, value)
    )
    column.numbers[np.uint64(index)] = x
    return is_in_domain(x, column.low, column.high, column.min_magnitude, column.may_be_missing)


@inline
def is_label_allowed(column: Column, code: int, is_string: bool) -> bool:
    if column.has_ignored and code == column.bounds[IGNORED]:
        return True
    if is_string:
        is_valid = column.string_mask & 1 != 0
        if get_length(column.string_sets):
            is_valid &= _is_in_string_sets(column, code)
    else:
        is_valid = (
            column.integer_mask & 1 != 0 and column.bounds[LOWEST] <= code <= column.bounds[HIGHEST]
        )
    return is_valid and (not column.has_allowed_codes or _contains_code(column.allowed_codes, code))


@subroutine
def _is_in_string_sets(column: Column, code: int) -> bool:
    name, is_valid = get_address(get_list_item(column.vocabulary.names, code - MIN_CODE)), True
    for i in range(get_length(column.string_sets)):
        is_valid &= PySet_Contains(get_tuple_item(column.string_sets, i), name) > 0
    return is_valid


@subroutine
def _contains_code(sorted_codes: Ints, code: int) -> bool:
    low, size = 0, len(sorted_codes)
    while size > 1:
        low += (size >> 1) * int(sorted_codes[low + (size >> 1)] <= code)
        size -= size >> 1
    return size > 0 and sorted_codes[low] == code


@subroutine
def _encode_numpy_str(buffer: BufferStruct, value: object) -> int:
    """Return the code of a `np.str_`. The vocabulary stores only built-in strings."""
    text = PyUnicode_FromObject(value)
    code = intern_name(buffer.vocabulary, text) if get_address(text) else NO_CODE
    Py_DecRef(text)
    PyErr_Clear()
    return code


@inline
def _put_label(buffer: BufferStruct, column: Column, value: object, index: int) -> bool:
    dispatch_table, is_string = (
        buffer.dispatch_table,
        _has_type(value, buffer.dispatch_table.str_type),
    )
    if is_string:
        code = intern_name(buffer.vocabulary, value)
    elif _has_type(value, dispatch_table.int_type):
        code = unbox_integer(value)
    elif column.rejects_bools and (
        _has_type(value, dispatch_table.bool_type)
        or _has_type(value, dispatch_table.numpy_bool_type)
    ):
        return False
    elif _has_type(value, dispatch_table.bool_type):
        code = unbox_integer(value)
    elif _has_type(value, dispatch_table.numpy_str_type):
        code, is_string = _encode_numpy_str(buffer, value), True
    else:
        x = _read_number(dispatch_table, value)
        if not (abs(x) < EXACT_INTEGER_LIMIT and x == np.floor(x)):
            if not (column.are_keys and dispatch_table.put_key):
                return False
            return (
                call(dispatch_table.put_key, buffer, get_address(column), get_address(value), index)
                != 0
            )
        code = int(x)
    column.codes[np.uint64(index)] = code
    return (code < MIN_IDENTITY_CODE) == is_string and is_label_allowed(column, code, is_string)


@CFunction
def _put_key(buffer: BufferStruct, column_address: int, key_address: int, index: int) -> int:
    """Write a key: None, a date, a tuple of built-in keys, or an `EncodedKey`."""
    dispatch_table, column, key = (
        buffer.dispatch_table,
        cast(column_address, Column),
        cast(key_address, Struct),
    )
    integer_mask = string_mask = 0
    if _has_type(key, dispatch_table.encoded_key_type):
        encoded_key = cast(key, EncodedKey)
        if get_address(encoded_key.vocabulary) != get_address(buffer.vocabulary):
            return False
        code, integer_mask, string_mask = (
            encoded_key.code[0],
            encoded_key.integer_mask,
            encoded_key.string_mask,
        )
    else:
        if _has_type(key, dispatch_table.tuple_type) and 1 < get_length(key) < 32:
            for i in range(get_length(key)):
                component = get_tuple_item(key, i)
                if _has_type(component, dispatch_table.str_type):
                    string_mask |= 2 << i
                elif (
                    _has_type(component, dispatch_table.int_type)
                    and unbox_integer(component) != MIN_CODE
                ) or _has_type(component, dispatch_table.date_type):
                    integer_mask |= 2 << i
                elif not is_none(component):
                    return False
        elif _has_type(key, dispatch_table.date_type):
            integer_mask = 1
        elif not (is_none(key) and column.may_be_missing):
            return False
        code = intern_name(buffer.vocabulary, key)
    column.codes[index] = code
    has_invalid_type = integer_mask & ~column.integer_mask or string_mask & ~column.string_mask
    return code != NO_CODE and not has_invalid_type


@CFunction
def _put_time(buffer: BufferStruct, column_address: int, timestamp_address: int, index: int) -> int:
    """Write a datetime that is naive or in UTC, as seconds since the epoch."""
    column, timestamp = cast(column_address, Column), cast(timestamp_address, Struct)
    seconds = column.numbers[index] = to_epoch_microseconds(timestamp) / 1e6
    is_in_utc = not get_tzinfo_address(timestamp) or get_tzinfo_address(timestamp) == get_address(
        buffer.dispatch_table.utc
    )
    return is_in_utc and abs(seconds) < MAX_EXACT_SECONDS and column.low <= seconds <= column.high


@inline
def _put_value(buffer: BufferStruct, column: Column, value: object, row: int) -> bool:
    """Write one row of one argument. Returns whether `value` is valid."""
    dispatch_table, layout = buffer.dispatch_table, column.layout
    if layout == ABSENT:
        return is_none(value) or get_address(value) == get_address(dispatch_table.not_given)
    if layout != SCALAR:
        return (
            dispatch_table.put_row != 0
            and call(dispatch_table.put_row, buffer, get_address(column), get_address(value), row)
            != 0
        )
    if _has_type(value, buffer.tensor_type) and dispatch_table.put_array:
        return (
            call(
                dispatch_table.put_array, buffer, get_address(column), get_address(value), -1 - row
            )
            == 1
        )
    if column.has_labels:
        return _put_label(buffer, column, value, row)
    if (
        column.are_times
        and _has_type(value, dispatch_table.datetime_type)
        and dispatch_table.put_time
    ):
        return (
            call(dispatch_table.put_time, buffer, get_address(column), get_address(value), row) != 0
        )
    if column.has_default and is_none(value):
        column.numbers[np.uint64(row)] = column.default
        return True
    return _put_number(dispatch_table, column, value, row)


@GilKernel
def try_append_call(buffer: BufferStruct, arguments: tuple[object, ...]) -> int:
    cursors, column_count = buffer.cursors, get_length(buffer.columns)
    if cursors[READ_CURSOR] == cursors[WRITE_CURSOR]:
        cursors[READ_CURSOR] = cursors[WRITE_CURSOR] = 0
    if get_length(arguments) != column_count:
        return UNSUPPORTED
    if cursors[WRITE_CURSOR] >= cursors[LIMIT]:
        return FULL
    for i in range(column_count):
        column = cast(get_list_item(buffer.columns, i), Column)
        if not (
            column.allows_single_row
            and _put_value(buffer, column, get_tuple_item(arguments, i), cursors[WRITE_CURSOR])
        ):
            put_batch = buffer.dispatch_table.put_batch
            status = (
                call(put_batch, buffer, get_address(arguments), 0, 0) if put_batch else UNSUPPORTED
            )
            return UNSUPPORTED + i if status == UNSUPPORTED else status
    cursors[WRITE_CURSOR] += 1
    return APPENDED


@subroutine
def are_rows_valid(column: Column, start: int, row_count: int, row_length: int) -> bool:
    """Check the constraints on whole rows: integer values, ordered pairs and a sum of 1."""
    numbers, is_valid = column.numbers[start * column.width :], True
    for i in range(row_count * row_length if column.are_integers else 0):
        is_valid &= numbers[i] == np.floor(numbers[i])
    for i in range(row_count * row_length // 2 if column.are_pairs else 0):
        is_valid &= not numbers[2 * i] > numbers[2 * i + 1]
    for row in range(row_count if column.sum_tolerance < math.inf else 0):
        total = sum_proportions(numbers[row * row_length : (row + 1) * row_length])
        # The domain check decides whether NaN is allowed.
        has_nan = not 0.0 <= total <= row_length
        is_valid &= (
            has_nan or abs(total - 1.0) <= column.sum_tolerance - row_length * PROPORTION_ERROR
        )
    return is_valid


@CFunction
def _put_row(buffer: BufferStruct, column_address: int, value_address: int, row: int) -> int:
    """Write one row that has several values."""
    dispatch_table, column, value = (
        buffer.dispatch_table,
        cast(column_address, Column),
        cast(value_address, Struct),
    )
    layout, index, is_list = (
        column.layout,
        row * column.width,
        _has_type(value, dispatch_table.list_type),
    )
    is_sequence, is_dict = (
        is_list or _has_type(value, dispatch_table.tuple_type),
        _has_type(value, dispatch_table.dict_type),
    )
    item_count = get_length(value) if is_sequence else PyDict_Size(value) if is_dict else 1
    if layout == VECTOR and _is_array(buffer, value):
        return (
            dispatch_table.put_array != 0
            and call(dispatch_table.put_array, buffer, column_address, value_address, -1 - row) == 1
        )
    if item_count > column.width or (
        item_count < column.width if layout == VECTOR else not item_count and layout != COLLECTION
    ):
        return False
    if layout != COLLECTION and not (is_dict if layout == DICT else is_sequence):
        return False
    cursor = scratch()
    cursor[0], cursor_address = 0, get_address(cursor)
    for i in range(item_count):
        if is_dict:
            PyDict_Next(value, cursor_address, get_address(cursor[1:]), get_address(cursor[2:]))
            item = cast(cursor[1], Struct)
        else:
            item = (
                get_list_item(value, i)
                if is_list
                else get_tuple_item(value, i)
                if is_sequence
                else value
            )
        if layout != VECTOR and not _put_label(buffer, column, item, index + i):
            return False
        if layout == VECTOR or is_dict:
            if not _put_number(
                dispatch_table, column, cast(cursor[2], Struct) if is_dict else item, index + i
            ):
                return False
        elif layout != LIST:
            column.numbers[index + i] = 1.0
    if layout != VECTOR:
        column.lengths[row] = item_count
    return are_rows_valid(column, row, 1, item_count)


@inline
def _put_float_list(
    dispatch_table: DispatchTable, column: Column, values: object, start: int
) -> int:
    """Fast path for a list of floats. Returns the count of rows written: all or 0."""
    row_count = get_length(values) if column.layout == SCALAR and not column.has_labels else 0
    numbers, float_type_address, is_valid = (
        column.numbers[start:],
        get_address(dispatch_table.float_type),
        True,
    )
    low, high, min_magnitude, may_be_missing = (
        column.low,
        column.high,
        column.min_magnitude,
        column.may_be_missing,
    )
    for i in range(row_count):
        if get_type_address(get_list_item(values, i)) != float_type_address:
            return 0
        numbers[i] = unbox_float(get_list_item(values, i))
    for i in range(row_count):
        is_valid &= is_in_domain(numbers[i], low, high, min_magnitude, may_be_missing)
    return row_count * is_valid


@subroutine
def _put_rows(buffer: BufferStruct, column: Column, value: object, start: int) -> int:
    """Write a list or an array. Returns the row count, `NO_ROWS` or `OVER_CAPACITY`."""
    dispatch_table = buffer.dispatch_table
    if _is_array(buffer, value) and dispatch_table.put_array:
        return call(
            dispatch_table.put_array, buffer, get_address(column), get_address(value), start
        )
    is_list = _has_type(value, dispatch_table.list_type)
    if not (is_list or (_has_type(value, dispatch_table.tuple_type) and not column.are_keys)):
        return NO_ROWS
    row_count = get_length(value)
    if not 0 < row_count <= buffer.max_call_rows:
        return NO_ROWS
    if start + row_count > buffer.cursors[LIMIT]:
        return OVER_CAPACITY
    for i in range(
        _put_float_list(dispatch_table, column, value, start) if is_list else 0, row_count
    ):
        item = get_list_item(value, i) if is_list else get_tuple_item(value, i)
        is_unsupported = (is_none(item) and not column.are_keys) or _has_type(
            item, buffer.tensor_type
        )
        if is_unsupported or not _put_value(buffer, column, item, start + i):
            return NO_ROWS
    return row_count


@inline
def _is_tuple(dispatch_table: DispatchTable, value: object) -> bool:
    return (
        cast(value, EncodedKey).is_tuple
        if _has_type(value, dispatch_table.encoded_key_type)
        else _has_type(value, dispatch_table.tuple_type)
    )


@inline
def _broadcast_first(values: Array) -> None:
    first_value = values[0] if len(values) else 0
    for i in range(len(values)):
        values[i] = first_value


@CFunction
def _put_batch(buffer: BufferStruct, arguments_address: int, _: int, __: int) -> int:
    start, batch_size = buffer.cursors[WRITE_CURSOR], 0
    for is_shared in (False, True):  # Non-shared columns determine the row count.
        for i in range(get_length(buffer.columns)):
            column = cast(get_list_item(buffer.columns, i), Column)
            value = get_tuple_item(cast(arguments_address, Struct), i)
            if (column.allows_broadcast or column.layout == ABSENT) != is_shared:
                continue
            row_count = (
                NO_ROWS if column.layout == ABSENT else _put_rows(buffer, column, value, start)
            )
            if row_count == OVER_CAPACITY:
                return FULL
            may_repeat = (
                is_shared
                and column.layout <= SCALAR
                and not _is_tuple(buffer.dispatch_table, value)
            )
            if row_count == NO_ROWS and may_repeat and _put_value(buffer, column, value, start):
                row_count = batch_size
                _broadcast_first(column.numbers[start : start + batch_size])
                _broadcast_first(column.codes[start : start + batch_size])
            if row_count < 1 or (batch_size and row_count != batch_size):
                return UNSUPPORTED + i if batch_size else UNSUPPORTED
            batch_size = row_count
    buffer.cursors[WRITE_CURSOR] = start + batch_size
    return APPENDED


def get_required_kernels(column: Column, value: object) -> dict[str, CFunction]:
    """Return the kernels that `value` needs, by `DispatchTable` field, except those for
    arrays.
    """
    required_kernels = {"put_row": _put_row} if column.layout > SCALAR else {}
    if column.are_times:
        required_kernels["put_time"] = _put_time
    if column.are_keys:
        required_kernels["put_key"] = _put_key
    is_batch = (
        isinstance(value, (list, tuple, np.ndarray)) or type(value) is DISPATCH_TABLE.tensor_type
    )
    if is_batch and column.layout != ABSENT:
        required_kernels["put_batch"] = _put_batch
    return required_kernels
