"""Reads Spark ML vectors, and the structs that represent them in Arrow."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from .adapters.adapter import ArrayLike

_VECTOR_FIELDS = {"type", "size", "indices", "values"}


def is_vector(value: object) -> bool:
    """Return whether `value` is a Spark ML vector or its struct representation."""
    if type(value) is dict:
        return len(value) == 4 and value.keys() == _VECTOR_FIELDS
    return hasattr(type(value), "toArray")


def get_vector_values(vector: ArrayLike) -> list[float]:
    if not isinstance(vector, Mapping):
        return vector.toArray().tolist()
    if vector["indices"] is None:
        return list(vector["values"])
    dense = np.zeros(int(vector["size"]))
    dense[np.asarray(vector["indices"], np.int64)] = vector["values"]
    return dense.tolist()
