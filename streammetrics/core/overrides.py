"""Finds the public methods that a user's subclass overrides, which a container would bypass."""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar

from ..errors import UsageError

# Containers read these from their members, so an override takes effect.
_DELEGATED_ATTRIBUTES = frozenset(("name", "bigger_is_better"))

# A stored container always loads. If it would bypass an override, it rejects new rows
# instead.
is_loading = ContextVar("is_loading", default=False)


def is_builtin_class(cls: type) -> bool:
    return cls.__module__.startswith("streammetrics.")


def find_overrides(metric: object) -> set[str]:
    """The inherited public attributes that a subclass, a mixin or the instance has replaced."""
    names = {name for name, value in vars(metric).items() if callable(value)}
    overrides: set[str] = set()
    for cls in type(metric).__mro__[:-1]:
        if is_builtin_class(cls):
            overrides.update(name for name in names if name in vars(cls))
        else:
            names.update(vars(cls))
    return {
        name for name in overrides - _DELEGATED_ATTRIBUTES if name[0] != "_" or name == "__call__"
    }


def raise_if_overridden(metric: object, consumer: str, bypassed: Iterable[str]) -> None:
    """Raise if `metric` overrides one of the `bypassed` methods. `consumer` is for the message."""
    overrides = set() if is_loading.get() else find_overrides(metric)
    if overrides and (ignored := overrides.intersection(bypassed)):
        raise UsageError(
            f"{type(metric).__name__} overrides {', '.join(sorted(ignored))}, which {consumer} "
            "would not call: it works on the state directly. Define the metric by term and "
            "formula alone, or transform the arguments and results outside it."
        )
