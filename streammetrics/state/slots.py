"""Slots: the int32 indices of the groups and entries in a state's tables."""

from __future__ import annotations

import numpy as np

from ..kernels.decorators import Array, Kernel, inline

SLOT = np.int32
NO_SLOT = SLOT(-1)
FIRST_GROUP, EMPTY_SLOTS = np.zeros(1, SLOT), np.zeros(0, SLOT)
# Prefetch distance, in rows, of loops over large tables.
PREFETCH_DISTANCE = 32


def make_slot_range(length: int) -> Array:
    return np.arange(length, dtype=SLOT)


def grow_array(array: Array, length: int, fill_value: float = 0) -> Array:
    """Return `array` if it has `length` rows, or else a copy at least 1.5 times as long.

    Geometric growth keeps the total cost linear.
    """
    if length <= len(array):
        return array
    grown = np.zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    if fill_value:
        grown[len(array) :] = fill_value
    return grown


@inline
def add_to_slots(counts: Array, slots: Array, increment: int) -> None:
    for i in range(len(slots)):
        counts[np.uint32(slots[i])] += increment


@Kernel
def count_slots(counts: Array, slots: Array) -> None:
    add_to_slots(counts, slots, 1)


@Kernel
def add_counts(counts: Array, source: Array, slots: Array, sign: int) -> None:
    """Add `source[i]` to `counts[slots[i]]`, unless that slot is -1."""
    for i in range(len(slots)):
        if slots[i] >= 0:
            counts[np.uint32(slots[i])] += sign * source[i]
