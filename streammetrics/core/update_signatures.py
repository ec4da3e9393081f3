"""The signatures of `update` other than (y_true, y_pred, w).

Each appends to the buffer inline, because one more Python call would add a third to its time.
"""

from __future__ import annotations

from ..errors import UsageError
from ..inputs.arrays import ArrayLike, get_shape
from ..inputs.labels import BUILTIN_KEY_TYPES
from ..inputs.validator import UNSET
from .stateful_metric import StatefulMetric

_SCALAR_TYPES = {float, int, str, bool}


class SingleValueUpdate(StatefulMetric):
    def update(self, value: ArrayLike, w: ArrayLike = None) -> None:  # type: ignore[override]
        """Add one value or a batch. `w` is one weight per value, or a scalar for all."""
        buffer = self._core.buffered_state.buffer
        if buffer.try_append(buffer, (value, None, w)):
            self._core.add_call("update", (value, None, w))

    def revert(self, value: ArrayLike, w: ArrayLike = None) -> None:  # type: ignore[override]
        """Exactly remove values that `update` added."""
        self._core.revert((value, None, w))


class KeyedUpdate(StatefulMetric):
    _takes_keys = True

    def _normalize_arguments(
        self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike, value: ArrayLike
    ) -> tuple[ArrayLike, ...]:
        """For `Mean`, the arguments are (value, w)."""
        if not self._core.execution_plan.input_schema.requires_prediction:
            if y_pred is not UNSET and w is not None:
                raise UsageError(
                    "Mean takes one value and a weight, as update(value, w); got three arguments."
                )
            y_true = y_true if value is UNSET else value
            y_pred, w = None, w if y_pred is UNSET else y_pred
        elif value is not UNSET:
            raise UsageError("value= is accepted only by Mean. Pass y_true and y_pred.")
        if y_true is UNSET or y_pred is UNSET:
            raise UsageError("an argument is missing: pass y_true and y_pred, or for Mean a value.")
        return y_true, y_pred, w

    def update(
        self, y_true: ArrayLike = UNSET, y_pred: ArrayLike = UNSET, w: ArrayLike = None,
        by: ArrayLike = UNSET, t: ArrayLike = UNSET, unit: ArrayLike = UNSET,
        value: ArrayLike = UNSET,
    ) -> None:  # fmt: skip
        """Add one row or a batch, with `by=`, `t=` and `unit=` for the wrappers that take them."""
        if by.__class__ is dict:
            by = strip_key_names(by, self._core.metadata.key_names, y_true)
        buffer = self._core.buffered_state.buffer
        try_append = buffer.try_append
        if value is not UNSET or try_append(buffer, (y_true, y_pred, w, by, t, unit)):
            self._core.add_call(
                "update", (*self._normalize_arguments(y_true, y_pred, w, value), by, t, unit)
            )

    def revert(
        self, y_true: ArrayLike = UNSET, y_pred: ArrayLike = UNSET, w: ArrayLike = None,
        by: ArrayLike = UNSET, t: ArrayLike = UNSET, unit: ArrayLike = UNSET,
        value: ArrayLike = UNSET,
    ) -> None:  # fmt: skip
        """Subtract rows that `update` added, exactly."""
        self._core.revert((*self._normalize_arguments(y_true, y_pred, w, value), by, t, unit))


def strip_key_names(
    by: dict[str, ArrayLike], key_names: tuple[str, ...], y_true: ArrayLike
) -> ArrayLike:
    """Return the values of `by` if its names equal `key_names`, so the call can be buffered."""
    if tuple(by) != key_names:
        return by
    parts = tuple(by.values())
    if len(parts) == 1 and type(parts[0]) is not tuple:
        return parts[0] if y_true.__class__ in _SCALAR_TYPES or type(parts[0]) is not list else by
    if y_true.__class__ in _SCALAR_TYPES and BUILTIN_KEY_TYPES.issuperset(map(type, parts)):
        return parts
    return (
        list(parts) if all(hasattr(part, "__array__") and get_shape(part) for part in parts) else by
    )
