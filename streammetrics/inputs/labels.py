"""Arrays of labels, ids and group keys."""

from __future__ import annotations

import datetime as dt
import itertools
import numbers
import operator
import re
import struct
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import InputError, InputTypeError
from ..kernels import thresholds
from ..kernels.decorators import Array, Kernel
from .adapters import get_adapter
from .arrays import ArrayLike, as_array, get_shape, is_missing, unwrap_scalar
from .python_lists import try_pack_list
from .strings import factorize_strings

# A label, id or key.
type Label = Hashable
# The types of keys that need no conversion.
BUILTIN_KEY_TYPES = {int, str, bool, type(None), dt.date}

# An integer from `MIN_IDENTITY_CODE` to `MAX_IDENTITY_CODE` is its own code. The 2**32 codes
# below that range are reserved for other labels.
MIN_CODE = -(1 << 63)
MIN_IDENTITY_CODE = MIN_CODE + (1 << 32)
MAX_IDENTITY_CODE = (1 << 63) - 1
_MAX_ID_BITS = 8192
_DATETIME_SHIFT, _BOOL_SHIFT = 33, 43
BOOL_KEY_BIT = 1 << _BOOL_SHIFT
_INTEGER_PATTERN = re.compile(r"0|-?[1-9][0-9]{0,39}")


class _NoPrediction:
    """A predicted label that matches no target and is not a class."""

    def __repr__(self) -> str:
        return "NO_PREDICTION"

    def __reduce__(self) -> str:
        return "NO_PREDICTION"


NO_PREDICTION = _NoPrediction()


class InvalidLabel(NamedTuple):
    """Placeholder for an invalid label. It raises an error only if its row is counted."""

    value_repr: str


class Labels:
    """An array of labels: indices into `names`, or integer labels if `names` is None."""

    __slots__ = ("codes", "names")

    def __init__(self, codes: Array, names: list[Label] | None = None) -> None:
        self.codes, self.names = codes, names

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: ArrayLike) -> Labels:
        return Labels(self.codes[index], self.names)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def reshape(self, *shape: int) -> Labels:
        return Labels(self.codes.reshape(shape), self.names)

    def copy(self) -> Labels:
        return Labels(self.codes.copy(), self.names)

    def tolist(self) -> list[Label]:
        codes = self.codes.ravel().tolist()
        return codes if self.names is None else list(map(self.names.__getitem__, codes))

    def drop_unused_names(self, copy: bool = False) -> Labels:
        """Drop the names that no row uses. Pass `copy=True` if `names` can grow later."""
        if self.names is None:
            return self
        if thresholds.UNUSED_LABEL_NAMES.is_exceeded_by(len(self.names) - 4 * self.codes.size):
            used_codes, codes = np.unique(self.codes, return_inverse=True)
        else:
            is_used = np.zeros(len(self.names), bool)
            is_used[self.codes if any(self.codes.strides) else self.codes.flat[:1]] = True
            if is_used.all():
                return Labels(self.codes, self.names[: len(is_used)]) if copy else self
            used_codes, codes = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[self.codes]
        return Labels(codes.reshape(self.shape), [self.names[i] for i in used_codes.tolist()])

    def simplify_encoding(self) -> Labels:
        """Drop unused names, and drop the dictionary encoding if only integers remain."""
        trimmed = self.drop_unused_names()
        return self if trimmed.names is None else _create_labels(trimmed.codes, trimmed.names)

    def to_canonical(self) -> Labels:
        """Return the canonical encoding, in which codes have the sort order of the labels."""
        if self.names is None:
            return self
        trimmed = self.drop_unused_names()
        names = trimmed.names or []
        sorted_names = sort_keys(set(names))
        rank = dict(zip(sorted_names, itertools.count()))
        codes = np.fromiter(map(rank.__getitem__, names), np.int64, len(names))[trimmed.codes]
        return _create_labels(codes, sorted_names)

    def match_names(self, predicate: Callable[[Label], bool]) -> Array:
        """Return a mask of the rows whose name satisfies `predicate`."""
        assert self.names is not None
        return np.fromiter(map(predicate, self.names), bool, len(self.names))[self.codes]

    def match_label(self, label: Label) -> Array:
        if self.names is not None:
            return self.match_names(lambda name: name == label)
        if type(label) is int and MIN_IDENTITY_CODE <= label <= MAX_IDENTITY_CODE:
            return self.codes == label
        return np.zeros(self.shape, bool)

    def infer_label_type(self, name: str) -> str | None:
        """Return "strings", "integers", or None if neither occurs. Raise if both occur."""
        if self.names is None:
            return "integers" if self.codes.size else None
        value_types = set(map(type, self.names))
        if str in value_types and int in value_types:
            value_types = set(map(type, self.drop_unused_names().names or ()))
        if str in value_types and int in value_types:
            raise InputTypeError(name, "mixes strings and integers. Convert them to one type.")
        return "strings" if str in value_types else "integers" if int in value_types else None

    @staticmethod
    def from_values(values: Sequence[Label]) -> Labels:
        """Create labels from `values` that are already normalized."""
        return _create_labels(*factorize(values))

    @staticmethod
    def concatenate(chunks: Sequence[Labels]) -> Labels:
        if all(chunk.names is None for chunk in chunks):
            return Labels(np.concatenate([chunk.codes for chunk in chunks], dtype=np.int64))
        flat = Labels.from_values([label for chunk in chunks for label in chunk.tolist()])
        return flat.reshape(sum(map(len, chunks)), *chunks[0].shape[1:])


class GroupKeys(Labels):
    """Normalized keys, with the indices of the key parts that were passed as bools."""

    __slots__ = ("bool_parts",)

    def __init__(self, keys: Labels, bool_parts: frozenset[int]) -> None:
        super().__init__(keys.codes, keys.names)
        self.bool_parts = bool_parts


def get_bool_parts(keys: Labels | None) -> frozenset[int]:
    return keys.bool_parts if type(keys) is GroupKeys else frozenset()


def factorize(values: Sequence[Label]) -> tuple[Array, list[Label]]:
    """Return each value's code, and the distinct values in order of first appearance."""
    index: dict[Label, int] = defaultdict(itertools.count().__next__)
    codes = np.empty(len(values), np.int64)
    for block in thresholds.FACTORIZE_BLOCK_VALUES.split_range(0, len(values)):
        chunk = values[block]
        chunk_codes = operator.itemgetter(*chunk, chunk[0])(index)  # twice as fast as map
        struct.pack_into(f"{len(chunk)}q", codes.data, 8 * block.start, *chunk_codes[:-1])
    return codes, list(index)


def _create_labels(codes: Array, names: list[Label]) -> Labels:
    if not names or type(names[0]) is int:
        integers = try_pack_list(names, "q")
        if integers is not None and integers.min(initial=0) >= MIN_IDENTITY_CODE:
            return Labels(integers[codes])
    return Labels(codes, names)


def as_label(value: Label) -> Label:
    """Normalize a label to an int, a str, None (if missing) or `InvalidLabel`."""
    if isinstance(value, str):
        return str.__str__(value)
    if is_missing(value):
        return None
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, (int, np.integer, np.bool_)) and not isinstance(value, np.timedelta64):
        return (
            int(value)
            if int(value).bit_length() <= _MAX_ID_BITS
            else InvalidLabel("a huge integer")
        )
    if isinstance(value, (float, np.floating)):
        if float(value).is_integer() and abs(float(value)) <= 2**53:
            return int(value)
        return InvalidLabel(repr(float(value)))
    if isinstance(value, numbers.Number) and hasattr(value, "is_finite"):  # a Decimal
        return as_label(int(value) if value.is_finite() and value == int(value) else float(value))  # type: ignore[call-overload, arg-type]
    if (scalar := unwrap_scalar(value)) is not value:
        return as_label(scalar)
    return value if value is NO_PREDICTION else InvalidLabel(f"{value!r:.60}")


def as_key(value: Label) -> Label:
    """Like `as_label`, but a group key may also be a float, time, UUID or tuple."""
    if isinstance(value, tuple):
        parts = tuple(
            InvalidLabel("a nested tuple") if type(element) is tuple else as_key(element)
            for element in value
        )
        invalid_parts = (part for part in parts if type(part) is InvalidLabel)
        return next(invalid_parts, parts[0] if len(parts) == 1 else parts)
    if is_missing(value):
        return None
    if isinstance(value, np.datetime64):
        has_day_resolution = np.datetime_data(value.dtype)[0] in ("Y", "M", "W", "D")
        rounded: np.datetime64 = value.astype("M8[D]" if has_day_resolution else "M8[us]")
        is_lossless = rounded == value and isinstance(rounded.item(), dt.date)
        return rounded.item() if is_lossless else InvalidLabel(repr(value))
    if isinstance(value, dt.datetime):
        if getattr(value, "nanosecond", 0):
            return InvalidLabel(repr(value))
        builtin_value = dt.datetime.combine(value.date(), value.timetz())
        return builtin_value if builtin_value.tzinfo is None else builtin_value.astimezone(dt.UTC)
    if isinstance(value, (dt.timedelta, np.timedelta64)):
        return _as_duration(value)
    if (text := get_adapter(type(value)).format_key(value)) is not None:
        return text
    if isinstance(value, (float, np.floating)) and type(as_label(value)) is InvalidLabel:
        return float(value)
    if isinstance(value, (dt.date, uuid.UUID)):
        return value
    if type(label := as_label(value)) is not InvalidLabel:
        return label
    if isinstance(value, numbers.Number) and hasattr(value, "is_finite"):  # a Decimal
        is_exact = type(value)(repr(number := float(value))) == value  # type: ignore[arg-type, call-arg]
        return number if is_exact else label
    return label if (scalar := unwrap_scalar(value)) is value else as_key(scalar)


def _as_duration(value: dt.timedelta | np.timedelta64) -> Label:
    if isinstance(value, np.timedelta64):
        rounded = value.astype("m8[us]")
        return rounded.item() if rounded == value else InvalidLabel(repr(value))
    builtin_value = dt.timedelta(value.days, value.seconds, value.microseconds)
    return builtin_value if builtin_value == value else InvalidLabel(repr(value))


def as_integer(name: Label) -> Label:
    """Parse `name` if it is a canonical decimal integer string, else return it unchanged."""
    return int(name) if type(name) is str and _INTEGER_PATTERN.fullmatch(name) else name


def parse_integer_ids(ids: Labels) -> Labels:
    """Parse integer strings, so that the id "7" from a CSV file equals the id 7."""
    return ids if ids.names is None else _create_labels(ids.codes, list(map(as_integer, ids.names)))


class KeyTypeMask(NamedTuple):
    """Two bit masks of key types. They overlap if two keys may represent the same value.

    Bit 0 describes a whole key, and bit i its i-th part. It is set in `strings` for a string,
    and in `integers` for any other value except None. The bits from `_DATETIME_SHIFT`
    likewise distinguish aware from naive datetimes. The bits from `BOOL_KEY_BIT` are set by
    `encode_bool_parts`.
    """

    integers: int = 0
    strings: int = 0

    def merge_masks(self, other: KeyTypeMask) -> KeyTypeMask:
        return KeyTypeMask(self.integers | other.integers, self.strings | other.strings)


def get_key_type_mask(keys: Labels) -> KeyTypeMask:
    if keys.names is None:
        return KeyTypeMask(integers=int(keys.codes.size > 0))
    names = keys.drop_unused_names().names or []
    columns: list[Sequence[Label]] = [names]
    integers = strings = 0
    for i, column in enumerate(columns):
        value_types, bit = set(map(type, column)), 1 << i % _DATETIME_SHIFT
        if tuple in value_types and not i:
            columns += itertools.zip_longest(*(name for name in names if type(name) is tuple))
        strings |= bit * (str in value_types)
        integers |= bit * bool(value_types - {str, tuple, type(None)})
        if dt.datetime in value_types:
            timezones = {value.tzinfo for value in column if type(value) is dt.datetime}
            bit = 1 << _DATETIME_SHIFT + i % (_BOOL_SHIFT - _DATETIME_SHIFT)
            integers, strings = integers | bit * (None in timezones), strings | bit * any(timezones)
    return KeyTypeMask(integers, strings)


def encode_bool_parts(bool_parts: Iterable[int]) -> KeyTypeMask:
    """Return the mask that lets the buffer accept bools at the key indices `bool_parts`."""
    return KeyTypeMask(sum({BOOL_KEY_BIT << i % (63 - _BOOL_SHIFT) for i in bool_parts}))


def get_sort_key(key: Label) -> tuple[Label, ...]:
    """Return a sort key that defines a total order over all key types."""
    if type(key) is int or type(key) is float:
        return (1, key)
    if type(key) is str:
        return (2, key)
    if type(key) is tuple:
        return (4, *map(get_sort_key, key))
    if isinstance(key, dt.date):
        return (3, key.isoformat())
    if type(key) in (dt.timedelta, uuid.UUID):
        return (6, type(key).__name__, key)
    return (0,) if key is None else (5,)


def sort_keys(keys: Collection[Label]) -> list[Label]:
    is_comparable = set(map(type, keys)) in ({str}, {int})
    return sorted(keys, key=None if is_comparable else get_sort_key)  # type: ignore[type-var, arg-type]


def read_labels(
    value: ArrayLike, name: str, normalize: Callable[[Label], Label] = as_label
) -> Labels:
    """Convert `value` to `Labels` of the same shape.

    The name of a missing label is None, and that of an invalid label is an `InvalidLabel`.
    """
    if isinstance(value, Labels):
        return value
    if type(value) in (list, tuple) and value:
        if type(value[0]) in (int, bool) and (array := try_pack_list(value, "q")) is not None:
            return _from_integers(array)
        if type(value[0]) is str:
            return _from_objects(value, name, normalize)
    adapter = get_adapter(type(value))
    if (strings := adapter.try_list_strings(value)) is not None:
        return _from_objects(strings, name, normalize)
    if (
        adapter.can_factorize(value)
        and len(get_shape(value)) == 1
        and (encoded := adapter.try_factorize(value))
    ):
        return _create_labels(encoded[0], _normalize_names(encoded[1], normalize))
    array, null_mask = as_array(value, name)
    if array.dtype.kind in "biu":
        labels = _from_integers(array)
    elif array.dtype.kind == "f" and (integers := _try_cast_to_integers(array)) is not None:
        labels = Labels(integers)
    elif array.dtype.kind == "U" and array.itemsize and _is_long_column(array.size):
        labels = Labels(*factorize_strings(array))
    elif array.dtype.kind in "fmM":
        distinct, codes = np.unique(array, return_inverse=True)
        labels = Labels(codes.reshape(array.shape), list(map(normalize, distinct)))
    else:
        labels = _from_objects(array.ravel().tolist(), name, normalize).reshape(*array.shape)
    if null_mask is None or not null_mask.any():
        return labels
    codes, names = factorize(labels.tolist())
    return Labels(np.where(null_mask, len(names), codes.reshape(null_mask.shape)), [*names, None])


def _from_integers(array: Array) -> Labels:
    if array.dtype == bool:
        byte_values = array.view(np.uint8)  # Any nonzero byte is true.
        return Labels(
            byte_values if byte_values.max(initial=0) <= 1 else (byte_values != 0).view(np.uint8)
        )
    if array.dtype == np.uint64:
        if array.max(initial=0) <= MAX_IDENTITY_CODE:
            return Labels(array.view(np.int64))
        return Labels.from_values(array.ravel().tolist()).reshape(*array.shape)
    return Labels(array if array.dtype.isnative else array.astype(np.int64))


def _try_cast_to_integers(array: Array) -> Array | None:
    flat = np.ascontiguousarray(array, np.float32 if array.itemsize <= 4 else np.float64).ravel()
    integers = np.empty(array.shape, np.int64)
    return integers if _truncate_floats(flat, integers.ravel()) else None


@Kernel
def _truncate_floats(values: Array, out: Array) -> bool:
    are_integers = True
    for i in range(len(values)):
        out[i] = np.int64(values[i] if abs(values[i]) <= 2.0**53 else 0.0)
        are_integers &= out[i] == values[i]
    return are_integers


def _from_objects(
    values: Sequence[Label], name: str, normalize: Callable[[Label], Label]
) -> Labels:
    try:
        codes, names = factorize(values)
    except TypeError:
        row = next(i for i, value in enumerate(values) if type(value).__hash__ is None)
        raise InputError(name, f"is {values[row]!r:.60}, not a single label.", row) from None
    if any(map(_has_non_utc_timezone, names if normalize is as_key else ())):
        codes, names = factorize(list(map(normalize, values)))
        return _create_labels(codes, names)
    return _create_labels(codes, _normalize_names(names, normalize))


def _has_non_utc_timezone(key: Label) -> bool:
    """Return whether `key` contains a datetime in a time zone other than UTC.

    Python compares both occurrences of a repeated hour as equal, although they are different
    instants.
    """
    if type(key) is tuple:
        return any(map(_has_non_utc_timezone, key))
    return isinstance(key, dt.datetime) and key.tzinfo not in (None, dt.UTC)


def _normalize_names(names: list[Label], normalize: Callable[[Label], Label]) -> list[Label]:
    return names if set(map(type, names)) == {str} else list(map(normalize, names))


def _is_long_column(row_count: int) -> bool:
    return thresholds.PYTHON_STRING_ROWS.is_exceeded_by(row_count)


def validate_labels(values: Iterable[Label], name: str) -> tuple[Label, ...]:
    """Validate and normalize the labels of the constructor parameter `name`."""
    if not isinstance(values, Iterable):
        raise InputError(name, f"must be a list of labels, such as range(3); got {values!r:.60}.")
    labels = tuple(map(as_label, values))
    if not {type(label) for label in labels} <= {int, str}:
        raise InputError(name, f"must contain only integers, bools or strings; got {labels!r:.60}.")
    return labels
