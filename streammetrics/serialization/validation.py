"""Validates deserialized data. No loaded value reaches a kernel without validation."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import StoredStateError
from ..inputs.labels import InvalidLabel, Labels, as_key
from ..kernels.decorators import Array

# A value in the serialization format. After loading, it may have any type.
type Stored = Any

# Upper bound on a metric's row count, so that every count fits in an int64.
MAX_ROWS = 2**63 - 2**48


def require_valid(condition: object, message: str) -> None:
    if not condition:
        raise StoredStateError(f"Invalid serialized state: {message}. The data is damaged.")


def _validate_stored_array(value: Stored, dtype: type, shape: tuple[int | None, ...]) -> Array:
    require_valid(
        type(value) is np.ndarray and value.dtype == dtype,
        f"array has type {type(getattr(value, 'dtype', value)).__name__}, "
        f"expected an ndarray of {dtype.__name__}",
    )
    has_expected_shape = value.ndim == len(shape) and all(
        expected in (None, actual) for expected, actual in zip(shape, value.shape)
    )
    require_valid(has_expected_shape, f"array has shape {value.shape}, expected {shape}")
    return value


def validate_stored_integers(
    value: Stored, shape: tuple[int | None, ...], low: int = 0, high: int = MAX_ROWS
) -> Array:
    array = _validate_stored_array(value, np.int64, shape)
    require_valid(
        not array.size or (low <= array.min() and array.max() <= high),
        f"array has a value out of range, expected {low} to {high}",
    )
    return array


def validate_stored_counts(value: Stored, length: int | None) -> Array:
    counts = validate_stored_integers(value, (length,))
    require_valid(
        counts.sum(dtype=np.float64) <= MAX_ROWS,
        f"the counts are too large, expected a sum of at most {MAX_ROWS}",
    )
    return counts


def validate_stored_floats(value: Stored, shape: tuple[int | None, ...]) -> Array:
    array = _validate_stored_array(value, np.float64, shape)
    require_valid(
        np.isfinite(array).all(), "array contains NaN or infinity, expected finite values"
    )
    return array


def validate_stored_group_ids(value: Stored, length: int | None, group_count: int) -> Array:
    return validate_stored_integers(value, (length,), 0, group_count - 1).astype(np.int32)


def validate_stored_labels(value: Stored, shape: tuple[int | None, ...]) -> Labels:
    require_valid(
        type(value) is Labels, f"labels have type {type(value).__name__}, expected Labels"
    )
    if value.names is None:
        _validate_stored_array(value.codes, np.int64, shape)
    else:
        require_valid(
            type(value.names) is list,
            f"label names have type {type(value.names).__name__}, expected list",
        )
        validate_stored_integers(value.codes, shape, 0, len(value.names) - 1)
        if not set(map(type, value.names)) <= {str}:
            value.names = list(map(as_key, value.names))
            require_valid(
                InvalidLabel not in map(type, value.names), "a label name has an unsupported type"
            )
    return value
