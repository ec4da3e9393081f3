"""Flattens variable-length samples, such as sentences, into one batch."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..errors import InputError
from ..kernels.decorators import Array
from .arrays import ArrayLike, as_array, get_shape, list_elements
from .validator import Call


def _get_ragged_samples(value: ArrayLike) -> list[ArrayLike] | None:
    """Return the samples of `value` if they are arrays of different shapes, else None."""
    if len(getattr(value, "shape", ())) > 1 or len(get_shape(value)) < 2:
        return None
    samples = list_elements(value)
    return samples if len(set(map(get_shape, samples))) > 1 else None


def _to_array_with_nulls(sample: ArrayLike, name: str) -> Array:
    array, null_mask = as_array(sample, name)
    return array if null_mask is None else np.where(null_mask, None, array)  # type: ignore[call-overload]


def _broadcast_to_elements(value: ArrayLike, name: str, sizes: list[int]) -> ArrayLike:
    """Expand a scalar, per-sample or ragged `value` to one value per element."""
    if not get_shape(value):
        return value
    samples = list_elements(value)
    if len(samples) != len(sizes):
        raise InputError(name, f"has {len(samples)} samples, but y_true has {len(sizes)}.")
    elements: list[ArrayLike] = []
    for i, (sample, size) in enumerate(zip(samples, sizes)):
        is_scalar = (type(sample) is tuple and name != "w") or not get_shape(sample)
        sample_values = (
            [sample] * size if is_scalar else _to_array_with_nulls(sample, name).ravel().tolist()
        )
        if len(sample_values) != size:
            raise InputError(name, f"has {len(sample_values)} elements, but y_true has {size}.", i)
        elements += sample_values
    return elements


def _flatten_predictions(
    y_pred: ArrayLike, targets: list[Array], class_axis: int | None
) -> ArrayLike:
    """Flatten `y_pred` to one value or one row of scores per element of `targets`."""
    if y_pred is None or isinstance(y_pred, Mapping):
        return y_pred
    samples, chunks = list_elements(y_pred), []
    if len(samples) != len(targets):
        raise InputError("y_pred", f"has {len(samples)} samples, but y_true has {len(targets)}.")
    axis = -1 if class_axis is None else class_axis - (class_axis > 0)
    for i, (sample, target) in enumerate(zip(samples, targets)):
        array = _to_array_with_nulls(sample, "y_pred")
        if not (array.size or target.size):
            continue
        if array.ndim == target.ndim + 1 and -array.ndim <= axis < array.ndim:
            array = np.moveaxis(array, axis, -1)
        if array.shape[: target.ndim] != target.shape:
            raise InputError(
                "y_pred", f"has shape {array.shape}, but y_true has shape {target.shape}.", i
            )
        chunks.append(array.reshape(target.size, *array.shape[target.ndim :]))
    if len({chunk.shape[1:] for chunk in chunks}) > 1:
        raise InputError("y_pred", "has rows of different lengths; expected equal lengths.")
    return np.concatenate(chunks) if chunks else []


def flatten_ragged_call(call: Call, class_axis: int | None) -> Call:
    """Return `call` with its samples concatenated, if their lengths differ."""
    if (samples := _get_ragged_samples(call.args[0])) is None:
        return call
    targets = [_to_array_with_nulls(sample, "y_true") for sample in samples]
    sizes = [target.size for target in targets]
    y_true = np.concatenate([target.ravel() for target in targets if target.size] or [np.zeros(0)])
    y_pred = _flatten_predictions(call.args[1], targets, class_axis)
    # Keep the classes on `class_axis`.
    if np.ndim(y_pred) == 2 and class_axis not in (None, -1, 1):
        unit_axes = (1,) * (targets[0].ndim)
        y_pred = np.moveaxis(np.reshape(y_pred, (len(y_true), *unit_axes, -1)), -1, class_axis)
        y_true = y_true.reshape(-1, *unit_axes)
    keys = {name: _broadcast_to_elements(value, name, sizes) for name, value in call.keys.items()}
    return call._replace(
        args=(y_true, y_pred, _broadcast_to_elements(call.args[2], "w", sizes)), keys=keys
    )
