"""One adapter for each data library. A library is used only if the caller has imported it."""

from __future__ import annotations

import functools
from collections.abc import Callable

from .adapter import LibraryAdapter
from .arrow_adapter import ArrowAdapter
from .pandas_adapter import PandasAdapter
from .polars_adapter import PolarsAdapter
from .torch_adapter import TorchAdapter

_ADAPTERS = TorchAdapter(), PandasAdapter(), PolarsAdapter(), ArrowAdapter()
_DEFAULT_ADAPTER = LibraryAdapter()


def _find_adapter(value_type: type) -> LibraryAdapter:
    """Return the adapter of the library that defines `value_type` or one of its bases."""
    root_packages = {base.__module__.partition(".")[0] for base in value_type.__mro__}
    return next(
        (adapter for adapter in _ADAPTERS if adapter.library_name in root_packages),
        _DEFAULT_ADAPTER,
    )


get_adapter: Callable[[type], LibraryAdapter] = functools.lru_cache(maxsize=256)(_find_adapter)
