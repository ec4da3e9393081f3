"""Decides, once for each process, whether the fast path is used."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING

from ...kernels.reader_selection import reader_factories
from .layout_check import find_layout_mismatches

if TYPE_CHECKING:
    from ...kernels.object_reader import ObjectReader


@functools.cache
def is_fast_path_enabled() -> bool:
    """If False, no call is buffered, and kernels read objects only through public C APIs."""
    return os.environ.get("STREAMMETRICS_FAST_PATH") != "0" and not find_layout_mismatches()


def _create_memory_reader() -> ObjectReader | None:
    from .memory_reader import MemoryReader

    return MemoryReader() if is_fast_path_enabled() else None


reader_factories.append(_create_memory_reader)
