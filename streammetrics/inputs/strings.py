"""Factorizes a NumPy string array without creating a Python object per row."""

from __future__ import annotations

import os

import numpy as np

from ..kernels.decorators import Array, Kernel
from .adapters.adapter import Factorization


@Kernel
def _factorize_rows(
    code_points: Array, hash_factors: Array, table: Array, first_indices: Array, codes: Array
) -> int:
    distinct_count, mask = 0, len(table) - 1
    for i in range(len(codes)):
        hash_value = np.uint64(0)
        for k in range(len(hash_factors)):
            hash_value += code_points[i, k] * hash_factors[k]
        slot = np.int64(hash_value >> np.uint64(32)) & mask
        while table[slot]:
            first_index, differs = first_indices[table[slot] - 1], 0
            for k in range(len(hash_factors)):
                differs |= code_points[i, k] != code_points[first_index, k]
            if not differs:
                break
            slot = (slot + 1) & mask
        if not table[slot]:
            first_indices[distinct_count], table[slot], distinct_count = (
                i,
                distinct_count + 1,
                distinct_count + 1,
            )
        codes[i] = table[slot] - 1
    return distinct_count


def factorize_strings(array: Array) -> Factorization:
    """Return each string's code, and the distinct strings in order of first appearance."""
    flat = np.ascontiguousarray(array).ravel()
    code_points = flat.view(np.uint32).reshape(len(flat), -1)
    # Random factors prevent a fixed set of strings from always colliding. They do not affect
    # the result.
    hash_factors = np.frombuffer(os.urandom(8 * code_points.shape[1]), np.uint64)
    table = np.zeros(2 << len(flat).bit_length(), np.uint32)
    first_indices, codes = np.empty(len(flat), np.int64), np.empty(array.shape, np.int64)
    distinct_count = _factorize_rows(code_points, hash_factors, table, first_indices, codes.ravel())
    return codes, flat[first_indices[:distinct_count]].tolist()
