"""A memory pool for large temporary arrays.

The allocator returns large freed blocks to the operating system, and the page faults of a new
block cost several times as much as the arithmetic that fills it. Without the pool, `MSE.update`
of two lists of 1,000,000 floats takes 50% longer (10.9 ms instead of 7.2, with glibc).
"""

from __future__ import annotations

import contextlib
import math
import sys
from collections import deque

import numpy as np

from . import thresholds
from .decorators import Array

_pooled_blocks: deque[Array] = deque()


def _count_references(block: Array) -> int:
    return sys.getrefcount(block)


def _measure_unused_refcount() -> int:
    block = np.empty(1, np.uint8)
    return _count_references(block)


_UNUSED_REFCOUNT = _measure_unused_refcount()


def _pop_unused_block(byte_count: int) -> Array | None:
    """Pop a pooled block of suitable size that no array references, or return None.

    Every view holds a reference to its block. Other threads cannot take a popped block.
    """
    with contextlib.suppress(IndexError):
        for _ in range(len(_pooled_blocks)):
            block = _pooled_blocks.popleft()
            if (
                byte_count <= len(block) < 2 * byte_count
                and _count_references(block) == _UNUSED_REFCOUNT
            ):
                return block
            _pooled_blocks.append(block)
    return None


def allocate_pooled(
    shape: int | tuple[int, ...], dtype: type | np.dtype[np.generic] = np.float64
) -> Array:
    """Like `np.empty`, but large arrays reuse pooled memory."""
    element_count = math.prod(shape) if isinstance(shape, tuple) else shape
    byte_count = element_count * np.dtype(dtype).itemsize
    is_large = thresholds.UNPOOLED_BYTES.is_exceeded_by(byte_count)
    if not is_large or thresholds.POOLED_BYTES.is_exceeded_by(byte_count):
        return np.empty(shape, dtype)
    if (block := _pop_unused_block(byte_count)) is None:
        block = np.empty(byte_count, np.uint8)
        with contextlib.suppress(IndexError):
            capacity = thresholds.POOL_CAPACITY_BYTES
            while capacity.is_exceeded_by(byte_count + sum(map(len, _pooled_blocks.copy()))):
                _pooled_blocks.popleft()
    array: Array = np.ndarray(shape, dtype, block)
    _pooled_blocks.append(block)
    return array
