"""Helpers for metrics whose terms are Python functions, such as custom terms."""

from __future__ import annotations

import numpy as np

from ..errors import InputError, UsageError
from ..inputs.arrays import ArrayLike
from ..inputs.rows import Rows
from ..kernels.decorators import Array
from ..serialization import codec
from .parameters import get_params


def copy_without_state[T](metric: T) -> T:
    """Return a copy for a spec to reference. `metric` itself would form a reference cycle."""
    duplicate = type(metric).__new__(type(metric))
    vars(duplicate).update(vars(metric))
    return duplicate


def get_identity_key(metric: object) -> tuple[object, ...]:
    """Return a key that is equal only for one class with bit-identical parameters."""
    try:
        return type(metric), codec.encode_value(get_params(metric))
    except UsageError:  # A parameter that cannot be serialized is compared by identity.
        return type(metric), tuple(map(id, get_params(metric).values()))


def to_term_matrix(terms: ArrayLike, row_count: int) -> Array:
    """Convert the result of a custom term to an array of shape (row_count, value_count)."""
    values = np.asarray(np.stack(terms, axis=-1) if isinstance(terms, tuple) else terms, np.float64)
    if values.shape[:1] != (row_count,) or not values.size:
        raise UsageError(
            f"term must return a value for each of {row_count} rows, got shape {values.shape}."
        )
    return values.reshape(row_count, -1)


def check_finite_terms(values: Array, rows: Rows) -> None:
    if not (is_finite := np.isfinite(values)).all():
        row = rows.get_call_index(int(is_finite.all(axis=1).argmin()))
        raise InputError(
            "y_pred",
            "gives a term that is NaN or infinite; expected a finite term. Check its range.",
            row,
        )
