"""Selects how kernels read Python objects. Importing this module does not import Numba."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .object_reader import ObjectReader

# A higher layer adds a function that returns a faster reader, or None if that is unsafe.
reader_factories: list[Callable[[], ObjectReader | None]] = []


@functools.cache
def get_object_reader() -> ObjectReader:
    """Return the reader that all kernels of this process are compiled with."""
    from .object_reader import ObjectReader

    return next(filter(None, (create() for create in reader_factories)), None) or ObjectReader()
