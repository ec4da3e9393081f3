"""Compares `object_layouts` with real objects, without compiling a kernel."""

from __future__ import annotations

import ctypes
import datetime as dt
import os
import struct
from collections.abc import Callable, Iterator

import numpy as np

from ...kernels.decorators import Array
from . import object_layouts as layouts

# Yields, for each property of some sample objects, whether their memory has the expected value.
type LayoutCheck = Callable[[], Iterator[bool]]


def _read_bytes(address: int, byte_count: int) -> bytes:
    """Copy memory through a pipe, so that an invalid `address` raises `OSError`, not a signal."""
    read_end, write_end = os.pipe()
    try:
        written_count = os.write(write_end, (ctypes.c_char * byte_count).from_address(address))
        return os.read(read_end, written_count)
    finally:
        os.close(read_end)
        os.close(write_end)


def _read_integer(address: int, type_code: str = "q") -> int:
    return struct.unpack(type_code, _read_bytes(address, struct.calcsize(type_code)))[0]


def _holds_bytes(address: int, expected: bytes) -> bool:
    return _read_bytes(address, len(expected)) == expected


def _points_to_integers(pointer_address: int, expected: tuple[int, ...]) -> bool:
    return _holds_bytes(_read_integer(pointer_address), struct.pack(f"{len(expected)}q", *expected))


def _check_type_pointers() -> Iterator[bool]:
    yield struct.calcsize("P") == layouts.POINTER_BYTES
    for value in (7, 0.5, True, "a", (1,), [1], {1: 1}, None, np.zeros(1), np.int32(1)):
        yield _read_integer(id(value) + layouts.TYPE_OFFSET) == id(type(value))


def _check_floats() -> Iterator[bool]:
    for value in (0.1, -3e200, np.float64(0.7)):
        yield _holds_bytes(id(value) + layouts.FLOAT_VALUE_OFFSET, struct.pack("d", value))


def _check_integers() -> Iterator[bool]:
    digit_bits = layouts.INT_DIGIT_BITS
    for value in (False, True, 0, 1, -1, 1000, 1 - 2**30, 2**30, 3**37, -(3**37), 3**60):
        tag = _read_integer(id(value) + layouts.INT_TAG_OFFSET)
        sign, digit_count = 1 - (tag & layouts.INT_SIGN_MASK), tag >> layouts.INT_SIZE_SHIFT
        yield sign == (value > 0) - (value < 0)
        yield digit_count == -(-value.bit_length() // digit_bits)
        for i in range(digit_count):
            digit = _read_integer(id(value) + layouts.INT_DIGITS_OFFSET + 4 * i, "I")
            yield digit == (abs(value) >> digit_bits * i) % 2**digit_bits


def _check_sequences() -> Iterator[bool]:
    for length in (1, 5):
        items = [object() for _ in range(length)]
        item_tuple, addresses = tuple(items), tuple(map(id, items))
        for sequence in (items, item_tuple):
            yield _read_integer(id(sequence) + layouts.LENGTH_OFFSET) == length
        yield _points_to_integers(id(items) + layouts.LIST_ITEMS_OFFSET, addresses)
        yield _holds_bytes(
            id(item_tuple) + layouts.TUPLE_ITEMS_OFFSET, struct.pack(f"{length}q", *addresses)
        )


def _check_slots() -> Iterator[bool]:
    base = type("Base", (), {"__slots__": ("second", "first")})
    instance = type("Derived", (base,), {"__slots__": ("added",)})()
    for slot_name in ("first", "second"):
        setattr(instance, slot_name, value := object())
        yield _read_integer(id(instance) + layouts.find_slot_offset(base, slot_name)) == id(value)


def _check_arrays() -> Iterator[bool]:
    matrix = np.zeros((3, 5), np.int32)
    for array in (matrix, matrix.T, matrix[1:, ::2], np.zeros(7)):
        address = id(array)
        yield _read_integer(address + layouts.ARRAY_DATA_OFFSET) == array.ctypes.data
        yield _read_integer(address + layouts.ARRAY_RANK_OFFSET, "i") == array.ndim
        yield _points_to_integers(address + layouts.ARRAY_SHAPE_OFFSET, array.shape)
        yield _points_to_integers(address + layouts.ARRAY_STRIDES_OFFSET, array.strides)
        yield _read_integer(address + layouts.ARRAY_DTYPE_OFFSET) == id(array.dtype)
        flags = _read_integer(address + layouts.ARRAY_FLAGS_OFFSET, "i")
        yield bool(flags & layouts.ARRAY_CONTIGUOUS_FLAG) == array.flags.c_contiguous


def _check_dtypes() -> Iterator[bool]:
    for dtype in (*map(np.dtype, ("d", "i", "?", "U3")), np.dtype("f").newbyteorder()):
        yield _holds_bytes(id(dtype) + layouts.DTYPE_CHAR_OFFSET, dtype.char.encode())
        yield _holds_bytes(id(dtype) + layouts.DTYPE_BYTE_ORDER_OFFSET, dtype.byteorder.encode())
        yield _read_integer(id(dtype) + layouts.DTYPE_NUMBER_OFFSET, "i") == dtype.num


def _check_numpy_scalars() -> Iterator[bool]:
    for scalar in (np.float32(0.1), np.int64(-(3**37)), np.int32(3**19), np.True_, np.False_):
        yield _holds_bytes(id(scalar) + layouts.NUMPY_SCALAR_OFFSET, scalar.tobytes())


def _check_datetimes() -> Iterator[bool]:
    naive = dt.datetime(2021, 11, 23, 14, 35, 46, 987_654)
    aware = naive.replace(tzinfo=dt.UTC)
    fields = struct.pack(">H5B", *naive.timetuple()[:6]) + naive.microsecond.to_bytes(3)
    for timestamp in (naive, aware):
        has_tzinfo = _read_integer(id(timestamp) + layouts.DATETIME_HAS_TZINFO_OFFSET, "B")
        yield has_tzinfo == (timestamp is aware)
        yield _holds_bytes(id(timestamp) + layouts.DATETIME_FIELDS_OFFSET, fields)
    yield _read_integer(id(aware) + layouts.DATETIME_TZINFO_OFFSET) == id(dt.UTC)


_LAYOUT_CHECKS: dict[str, LayoutCheck] = {
    "type pointer": _check_type_pointers,
    "float": _check_floats,
    "int and bool": _check_integers,
    "tuple and list": _check_sequences,
    "slots": _check_slots,
    "NumPy array": _check_arrays,
    "NumPy dtype": _check_dtypes,
    "NumPy scalar": _check_numpy_scalars,
    "datetime": _check_datetimes,
}


def _passes_check(check: LayoutCheck) -> bool:
    try:
        return all(check())
    except OSError, OverflowError, ValueError, struct.error:  # An address is invalid.
        return False


def find_layout_mismatches() -> list[str]:
    """Return the kinds of object whose layout differs from `object_layouts`."""
    return [name for name, check in _LAYOUT_CHECKS.items() if not _passes_check(check)]


def matches_dl_tensor(address: int, array: Array) -> bool:
    """Return whether the `DLTensor` at `address` describes the float32 `array`."""

    def check_fields() -> Iterator[bool]:
        start = _read_integer(address + layouts.DLPACK_START_OFFSET)
        yield _read_integer(address + layouts.DLPACK_DATA_OFFSET) + start == array.ctypes.data
        yield (
            _read_integer(address + layouts.DLPACK_DEVICE_OFFSET, "i") == layouts.DLPACK_CPU_DEVICE
        )
        yield _read_integer(address + layouts.DLPACK_RANK_OFFSET, "i") == array.ndim
        yield _read_integer(address + layouts.DLPACK_TYPE_CODE_OFFSET, "B") == 2  # kDLFloat
        yield _read_integer(address + layouts.DLPACK_BITS_OFFSET, "B") == 8 * array.itemsize
        yield _points_to_integers(address + layouts.DLPACK_SHAPE_OFFSET, array.shape)
        strides = tuple(stride // array.itemsize for stride in array.strides)
        yield _points_to_integers(address + layouts.DLPACK_STRIDES_OFFSET, strides)

    return _passes_check(check_fields)
