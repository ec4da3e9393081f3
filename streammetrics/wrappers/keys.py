"""Reads the key of each row: a group or a sampling unit."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np

from ..errors import InputError
from ..inputs.arrays import (
    ArrayLike,
    broadcast_to_rows,
    get_column_names,
    get_first_non_missing,
    get_shape,
    is_sequence,
    unwrap_scalar,
)
from ..inputs.domains import Argument, LabelDomain, Layout
from ..inputs.encoded_key import EncodedKey
from ..inputs.labels import (
    BUILTIN_KEY_TYPES,
    GroupKeys,
    InvalidLabel,
    KeyTypeMask,
    Label,
    Labels,
    as_key,
    encode_bool_parts,
    get_key_type_mask,
    read_labels,
)
from ..inputs.rows import SKIPPED, Batch
from ..inputs.small_arguments import convert_small_argument
from ..kernels import thresholds
from ..kernels.decorators import Array
from ..state.index import Index
from ..state.vocabulary import Vocabulary


def raise_if_invalid_rows(invalid: Array, batch: Batch, name: str, message: str) -> None:
    """Raise `InputError` for the first row in `invalid` that is not masked by a zero weight."""
    unmasked = batch.get_status_mask(SKIPPED)
    invalid = invalid if unmasked is None else invalid & unmasked
    if invalid.any():
        raise InputError(name, message, int(invalid.argmax()))


def broadcast_key(single_key: Array, batch: Batch) -> Array:
    """Repeat `single_key` for each row. A large batch gets stride 0, which states detect."""
    if not thresholds.REPEATED_KEY_ROWS.is_exceeded_by(batch.size):
        return np.repeat(single_key, batch.size)
    return np.broadcast_to(single_key, (batch.size,))


def _split_key_columns(value: ArrayLike, batch: Batch) -> list[ArrayLike] | None:
    if isinstance(value, Mapping) or hasattr(type(value), "columns"):
        return [value[name] for name in get_column_names(value)]
    if not isinstance(value, (list, tuple)) or not value or len(value) > 32:
        return None
    if len(batch.shape) > 1 and get_shape(value) == batch.shape:
        return None
    if any(type(part) is not tuple and get_shape(part) for part in value):
        return list(value)
    return list(value) if batch.size == 1 and len(value) > 1 else None


def _read_key_column(value: ArrayLike, name: str, batch: Batch) -> Labels:
    if not get_shape(value):
        single_key = Labels.from_values([as_key(value)])
        return Labels(broadcast_key(single_key.codes, batch), single_key.names)
    holds_objects = is_sequence(value) or getattr(value, "dtype", None) is np.dtype(object)
    if holds_objects and isinstance(get_first_non_missing(value), tuple):
        value = np.fromiter(value, object, len(value))
    keys = read_labels(value, name, as_key)
    return Labels(broadcast_to_rows(keys.codes, batch.shape, name), keys.names)


def _is_bool(value: ArrayLike) -> bool:
    return isinstance(unwrap_scalar(value), (bool, np.bool_))


def find_bool_parts(key: Label) -> frozenset[int]:
    """Return the indices of the parts of `key` that are bools."""
    parts = key if isinstance(key, tuple) else (key,)
    return frozenset(i for i, part in enumerate(parts) if _is_bool(part))


def _find_bool_parts_of_column(value: ArrayLike) -> frozenset[int]:
    dtype = getattr(value, "dtype", None)
    if isinstance(value, Labels) or (isinstance(dtype, np.dtype) and dtype.kind != "O"):
        return frozenset([0] if dtype is np.dtype(bool) else [])
    if not get_shape(value):
        return find_bool_parts(value)
    first_value = get_first_non_missing(value)
    holds_objects = is_sequence(value) or isinstance(dtype, np.dtype)
    if not isinstance(first_value, tuple):
        if not holds_objects or get_shape(first_value):
            return _find_bool_parts_of_column(first_value)
        return frozenset([0] if _contains_bool(lambda: value) else [])

    def iterate_part(i: int) -> Iterable[Label]:
        return (row[i] for row in value if isinstance(row, tuple) and i < len(row))

    return frozenset(i for i in range(len(first_value)) if _contains_bool(partial(iterate_part, i)))


def _contains_bool(create_iterator: Callable[[], Iterable[Label]]) -> bool:
    """Return False early if one of the first 16 keys is not 0, 1, None or a bool."""
    for value in itertools.islice(create_iterator(), 16):
        if _is_bool(value):
            return True
        if as_key(value) not in (0, 1, None):
            return False
    return not {bool, np.bool_}.isdisjoint(map(type, create_iterator()))


def _as_tuples(columns: list[Labels]) -> Labels:
    slots: Array | None = None
    for column in columns:
        index = Index()
        slots = index.insert_keys(slots, Vocabulary().encode(column))
    assert slots is not None
    representative_rows = np.empty(index.key_count, np.int64)
    representative_rows[slots] = np.arange(len(slots))
    return Labels(
        slots, list(map(as_key, zip(*(column[representative_rows].tolist() for column in columns))))
    )


def read_keys(value: ArrayLike, name: str, batch: Batch) -> Labels:
    """Read each row's key from `value`: a scalar, a column, or a list of columns."""
    raw_columns = _split_key_columns(value, batch) or [value]
    columns = [_read_key_column(raw_column, name, batch) for raw_column in raw_columns]
    for column in columns:
        _validate_keys(column, name, batch)
    keys = columns[0] if len(columns) == 1 else _validate_keys(_as_tuples(columns), name, batch)
    bool_parts_by_column = map(_find_bool_parts_of_column, raw_columns if name == "by" else ())
    bool_parts = frozenset(
        i + part for i, parts in enumerate(bool_parts_by_column) for part in parts
    )
    return GroupKeys(keys, bool_parts) if bool_parts else keys


def read_units(value: ArrayLike, batch: Batch) -> Labels:
    units = read_keys(value, "unit", batch)
    if units.names is not None:
        raise_if_invalid_rows(
            units.match_label(None), batch, "unit", "is missing. Every row requires a unit."
        )
    return units


def _validate_keys(keys: Labels, name: str, batch: Batch) -> Labels:
    if InvalidLabel in map(type, keys.names or ()):
        message = (
            "is not a valid key. Expected a number, string, time, UUID, None, or a flat tuple of "
            "those."
        )
        raise_if_invalid_rows(
            keys.match_names(lambda key: type(key) is InvalidLabel), batch, name, message
        )
    return keys


_ANY_KEY_TYPE = KeyTypeMask(2**63 - 1, 2**63 - 1)


def create_key_schema(
    key_types: KeyTypeMask = _ANY_KEY_TYPE, may_be_missing: bool = False
) -> Argument:
    key_domain = LabelDomain(key_types, are_keys=True)
    return Argument(
        Layout.ONE, labels=key_domain, allows_broadcast=True, allows_missing=may_be_missing
    )


def convert_keys_for_buffer(vocabulary: Vocabulary, value: ArrayLike) -> ArrayLike:
    """Convert keys for the buffer's kernels. Several columns become a list of tuples."""
    value_type = value.__class__
    if value_type in BUILTIN_KEY_TYPES or value is ...:
        return value
    if (
        value_type is list
        and 1 < len(value) < 32
        and hasattr(value[0], "shape" if type(value[0]) is not list else "sort")
    ):
        columns = [
            raw_column.tolist()
            if raw_column.__class__ is np.ndarray
            and raw_column.ndim == 1
            and raw_column.dtype.kind in "iU"
            else raw_column
            for raw_column in map(convert_small_argument, value)
        ]
        are_lists = all(
            type(column) is list and len(column) == len(columns[0]) for column in columns
        )
        return list(zip(*columns)) if are_lists else value
    converted = convert_small_argument(value)
    if value_type is not tuple and (converted.__class__ is list or get_shape(converted)):
        return converted
    if (
        type(key := as_key(converted)) is InvalidLabel
        or key is None
        or (value_type is tuple and len(value) < 2)
    ):
        return value
    if type(key) in BUILTIN_KEY_TYPES:
        return bool(key) if type(key) is int and _is_bool(converted) else key
    key_types = get_key_type_mask(Labels(np.zeros(1, int), [key]))
    if type(key) is tuple and (0 in key or 1 in key):
        key_types = key_types.merge_masks(encode_bool_parts(find_bool_parts(converted)))
    return EncodedKey(vocabulary.encode_name(key), vocabulary, key_types, value_type is tuple)
