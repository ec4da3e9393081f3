"""The memory layouts that the fast path assumes, and the kernel functions that read by them.

`layout_check` verifies every public constant. Offsets are in bytes from the object's address.
Strings, dicts and sets are read through the C API, so only their type pointer matters.
"""

from __future__ import annotations

import ctypes
import functools
import sys

import numpy as np

from ...kernels.decorators import Values, inline, subroutine
from ...kernels.intrinsics import get_address, view_array

_HEADER_BYTES = object.__basicsize__
POINTER_BYTES = 8
TYPE_OFFSET = _HEADER_BYTES - 8
FLOAT_VALUE_OFFSET = NUMPY_SCALAR_OFFSET = _HEADER_BYTES
# An `int` or `bool` has a tag, and then 32-bit digits. The tag's low bits are 1 - sign, and its
# high bits are the digit count.
INT_TAG_OFFSET, INT_DIGITS_OFFSET = _HEADER_BYTES, _HEADER_BYTES + 8
INT_SIGN_MASK, INT_SIZE_SHIFT, INT_DIGIT_BITS = 3, 3, sys.int_info.bits_per_digit
# A tuple contains its items, and a list points to them.
LENGTH_OFFSET = _HEADER_BYTES
TUPLE_ITEMS_OFFSET, LIST_ITEMS_OFFSET = tuple.__basicsize__, _HEADER_BYTES + 8

# `PyArrayObject`
ARRAY_DATA_OFFSET, ARRAY_RANK_OFFSET = _HEADER_BYTES, _HEADER_BYTES + 8
ARRAY_SHAPE_OFFSET, ARRAY_STRIDES_OFFSET = _HEADER_BYTES + 16, _HEADER_BYTES + 24
ARRAY_DTYPE_OFFSET, ARRAY_FLAGS_OFFSET = _HEADER_BYTES + 40, _HEADER_BYTES + 48
ARRAY_CONTIGUOUS_FLAG = 1
# `PyArray_Descr`
DTYPE_CHAR_OFFSET, DTYPE_BYTE_ORDER_OFFSET = _HEADER_BYTES + 9, _HEADER_BYTES + 10
DTYPE_NUMBER_OFFSET = _HEADER_BYTES + 12
_BUILTIN_TYPE_COUNT = 24
_NATIVE, _ANY_ORDER = ord("="), ord("|")

# `PyDateTime_DateTime`. Its fields are big-endian: year (2 bytes), month, day, hour, minute,
# second and microsecond (3 bytes).
DATETIME_HAS_TZINFO_OFFSET, DATETIME_FIELDS_OFFSET = _HEADER_BYTES + 8, _HEADER_BYTES + 9
DATETIME_TZINFO_OFFSET = _HEADER_BYTES + 24
_YEAR, _MONTH, _DAY, _HOUR, _MINUTE, _SECOND, _MICROSECOND = 0, 2, 3, 4, 5, 6, 7
_DAYS_BEFORE_1970 = 719_469

# DLPack's `DLTensor`, which is not a Python object.
DLPACK_DATA_OFFSET, DLPACK_DEVICE_OFFSET, DLPACK_RANK_OFFSET = 0, 8, 16
DLPACK_TYPE_CODE_OFFSET, DLPACK_BITS_OFFSET = 20, 21
DLPACK_SHAPE_OFFSET, DLPACK_STRIDES_OFFSET, DLPACK_START_OFFSET = 24, 32, 40
DLPACK_CPU_DEVICE = 1


@functools.cache
def find_slot_offset(cls: type, slot_name: str) -> int:
    """Measure where an instance of `cls`, or of a subclass, stores the pointer in a slot."""
    # A subclass that bypasses the metaclass can be instantiated even if `cls` is abstract.
    probe_class: type = type.__new__(type(cls), "Probe", (cls,), {"__slots__": ()})
    probe: object = object.__new__(probe_class)
    sentinel = object()
    setattr(probe, slot_name, sentinel)
    word_bytes = ctypes.sizeof(ctypes.c_size_t)
    words = (ctypes.c_size_t * (cls.__basicsize__ // word_bytes)).from_address(id(probe))
    return word_bytes * list(words).index(id(sentinel))


@inline
def _load_int64(address: int) -> int:
    return view_array(address, 1, np.int64(0))[0]


@inline
def _load_int32(address: int) -> int:
    return int(np.int64(view_array(address, 1, np.int32(0))[0]))


@inline
def _load_byte(address: int) -> int:
    return int(np.int64(view_array(address, 1, np.uint8(0))[0]))


@inline
def read_array_header(array: object) -> tuple[int, int, int, int, int]:
    """Return (data address, type code, rank, shape address, strides address).

    The type code is 0 for a byte-swapped or user-defined dtype.
    """
    address = get_address(array)
    dtype = _load_int64(address + ARRAY_DTYPE_OFFSET)
    byte_order = _load_byte(dtype + DTYPE_BYTE_ORDER_OFFSET)
    is_native = (byte_order == _NATIVE) | (byte_order == _ANY_ORDER)
    is_builtin = 0 <= _load_int32(dtype + DTYPE_NUMBER_OFFSET) < _BUILTIN_TYPE_COUNT
    return (
        _load_int64(address + ARRAY_DATA_OFFSET),
        _load_byte(dtype + DTYPE_CHAR_OFFSET) * (is_native and is_builtin),
        _load_int32(address + ARRAY_RANK_OFFSET),
        _load_int64(address + ARRAY_SHAPE_OFFSET),
        _load_int64(address + ARRAY_STRIDES_OFFSET),
    )


@inline
def is_contiguous(array: object) -> bool:
    return _load_int32(get_address(array) + ARRAY_FLAGS_OFFSET) & ARRAY_CONTIGUOUS_FLAG != 0


@inline
def read_dl_tensor(address: int) -> tuple[int, int, int, int, int, int]:
    """Return (data address, DLPack type code, item size, rank, shape address, strides address).

    The data address is 0 unless the data is in host memory.
    """
    data = _load_int64(address + DLPACK_DATA_OFFSET)
    is_on_host = data != 0 and _load_int32(address + DLPACK_DEVICE_OFFSET) == DLPACK_CPU_DEVICE
    return (
        data + _load_int64(address + DLPACK_START_OFFSET) if is_on_host else 0,
        _load_byte(address + DLPACK_TYPE_CODE_OFFSET),
        _load_byte(address + DLPACK_BITS_OFFSET) >> 3,
        _load_int32(address + DLPACK_RANK_OFFSET),
        _load_int64(address + DLPACK_SHAPE_OFFSET),
        _load_int64(address + DLPACK_STRIDES_OFFSET),
    )


@inline
def read_numpy_scalar(scalar: object, dtype_sample: Values) -> Values:
    """Return the value of a NumPy `scalar` that has the type of `dtype_sample`."""
    return view_array(get_address(scalar) + NUMPY_SCALAR_OFFSET, 1, dtype_sample)[0]


@inline
def get_tzinfo_address(timestamp: object) -> int:
    """Return the address of the `tzinfo` of `timestamp`, or 0 if it is naive."""
    address = get_address(timestamp)
    has_tzinfo = _load_byte(address + DATETIME_HAS_TZINFO_OFFSET)
    return _load_int64(address + DATETIME_TZINFO_OFFSET) if has_tzinfo else 0


@subroutine
def to_epoch_microseconds(timestamp: object) -> int:
    """Return the microseconds from 1970-01-01 to `timestamp`, ignoring its `tzinfo`."""
    fields = get_address(timestamp) + DATETIME_FIELDS_OFFSET
    # Start the year in March, so that the leap day is its last day.
    month = (_load_byte(fields + _MONTH) + 9) % 12
    year = 256 * _load_byte(fields + _YEAR) + _load_byte(fields + _YEAR + 1) - month // 10
    total = 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5
    total += _load_byte(fields + _DAY) - _DAYS_BEFORE_1970
    total = (24 * total + _load_byte(fields + _HOUR)) * 60 + _load_byte(fields + _MINUTE)
    microseconds = 0
    for i in range(3):
        microseconds = 256 * microseconds + _load_byte(fields + _MICROSECOND + i)
    return (60 * total + _load_byte(fields + _SECOND)) * 1_000_000 + microseconds
