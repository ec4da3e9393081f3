"""Converts lists of built-in numbers to arrays, several times as fast as `np.array`."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from ..kernels import thresholds
from ..kernels.decorators import Array, GilKernel
from ..kernels.intrinsics import (
    get_address,
    get_length,
    get_list_item,
    get_type_address,
    unbox_float,
    unbox_integer,
)
from ..kernels.memory import allocate_pooled
from ..kernels.structs import FloatTable, Ints

_OVERFLOW_SENTINEL = -(1 << 63)


@GilKernel
def _read_floats(rows: object, list_type: object, float_type: object, out: FloatTable) -> bool:
    if get_length(rows) != len(out):
        return False
    for i in range(len(out)):
        row, out_row = get_list_item(rows, i), out[i]
        if get_type_address(row) != get_address(list_type) or get_length(row) != len(out_row):
            return False
        for j in range(len(out_row)):
            if get_type_address(get_list_item(row, j)) != get_address(float_type):
                return False
            out_row[j] = unbox_float(get_list_item(row, j))
    return True


@GilKernel
def _read_integers(values: object, int_type: object, bool_type: object, out: Ints) -> bool:
    if get_length(values) != len(out):
        return False
    for i in range(len(out)):
        item_type = get_type_address(get_list_item(values, i))
        if item_type != get_address(int_type) and item_type != get_address(bool_type):
            return False
        out[i] = unbox_integer(get_list_item(values, i))
        if out[i] == _OVERFLOW_SENTINEL:
            return False
    return True


def try_convert_float_matrix(rows: Sequence[object]) -> Array | None:
    """Convert a large list of equal-length float lists. Return None for other input."""
    if type(rows) is not list or type(rows[0]) is not list:
        return None
    if not thresholds.PYTHON_LIST_VALUES.is_exceeded_by(len(rows) * len(rows[0])):
        return None
    matrix = allocate_pooled((len(rows), len(rows[0])))
    return matrix if _read_floats.run(rows, list, float, matrix) else None


def try_convert_float_list(values: list[object]) -> Array | None:
    """Convert a list of floats of any length. Return None for other input."""
    matrix = np.empty((1, len(values)))
    return matrix[0] if _read_floats.run([values], list, float, matrix) else None


def try_pack_list(values: Sequence[object], type_code: str) -> Array | None:
    """Pack a flat list as float64 ("d") or int64 ("q"); None if an element does not fit."""
    array = allocate_pooled(len(values), np.dtype(type_code))
    if type(values) is list and thresholds.PYTHON_LIST_VALUES.is_exceeded_by(len(values)):
        if type_code == "q" and _read_integers.run(values, int, bool, array):
            return array
        if type_code == "d" and _read_floats.run([values], list, float, array[None]):
            return array
    try:
        for block in thresholds.LIST_BLOCK_VALUES.split_range(0, len(values)):
            chunk = values[block]
            struct.pack_into(f"{len(chunk)}{type_code}", array.data, block.start * 8, *chunk)
    except struct.error, TypeError, OverflowError:
        return None
    return array
