"""Converts times to microseconds since the Unix epoch."""

from __future__ import annotations

import datetime as dt
import numbers
import re

import numpy as np

from ..errors import InputTypeError, UsageError
from ..kernels.decorators import Array, Kernel, inline
from ..kernels.parallel import map_ranges_parallel
from .adapters import get_adapter
from .arrays import ArrayLike, as_array, as_numbers, is_missing
from .python_lists import try_pack_list

EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_NAIVE_EPOCH = dt.datetime(1970, 1, 1)
MICROSECOND = dt.timedelta(microseconds=1)
MIN_TIMESTAMP, MAX_TIMESTAMP = -5 * 10**16, 25 * 10**16  # the years 385 and 9892
_MISSING_TIMESTAMP = np.iinfo(np.int64).min
_MAX_DURATION = dt.timedelta(days=36525)
# Up to this magnitude, float64 seconds resolve every microsecond, even after two roundings.
MAX_EXACT_SECONDS = 4e9


@inline
def to_microseconds(seconds: float) -> int:
    clamped = 9e12 if seconds > 9e12 else seconds if seconds > -9e12 else -9e12
    return np.int64(np.rint(clamped * 1e6))  # type: ignore[return-value]


@Kernel
def _convert_seconds(seconds: Array, out: Array) -> None:
    for i in range(len(seconds)):
        out[i] = to_microseconds(np.float64(seconds[i]))


def _subtract_epoch(timestamp: dt.datetime) -> dt.timedelta:
    return timestamp - (_NAIVE_EPOCH if timestamp.utcoffset() is None else EPOCH)


def _convert_time_object(value: ArrayLike, name: str) -> int:
    if is_missing(value):
        return _MISSING_TIMESTAMP
    if isinstance(value, str):
        value = _parse_time_text(value, name)
    if isinstance(value, dt.date):
        timestamp = (
            value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
        )
        return _subtract_epoch(timestamp) // MICROSECOND
    if isinstance(value, np.datetime64):
        return int(read_times(value, name))
    if isinstance(value, numbers.Number):
        return int(read_times(as_numbers(value, name), name))
    raise InputTypeError(name, f"is {value!r:.60}. {_TIME_FORMAT_HINT}")


_TIME_FORMAT_HINT = (
    "Expected a datetime, a datetime64, seconds, or ISO 8601 text such as 2024-03-01T12:00:00Z."
)


# `fromisoformat` accepts any separator, so it parses the offset of 2024-03-01+03:00 as a
# time. It also parses the minutes of T12-15 as an offset, and those of T12.15 as
# microseconds.
_ISO_PREFIX = re.compile(r"\d{4}-?(\d\d-?\d\d|W\d\d(-?\d)?)($|[Tt _]\d\d(?![-.,]|:?\d\d[.,]))")


def parse_iso_time(text: str) -> dt.datetime:
    if not _ISO_PREFIX.match(text):
        raise ValueError(text)
    return dt.datetime.fromisoformat(text.replace("Z", "+00:00"))


def _parse_time_text(text: str, name: str) -> dt.datetime:
    try:
        return parse_iso_time(text.strip())
    except ValueError:
        raise InputTypeError(name, f"is {str(text)!r:.60}. {_TIME_FORMAT_HINT}") from None


def read_times(value: ArrayLike, name: str) -> Array:
    """Return new timestamps shaped like `value`. Missing ones are below `MIN_TIMESTAMP`."""
    adapter = get_adapter(type(value))
    dtype = getattr(value, "dtype", getattr(value, "type", "")) if adapter.is_column(value) else ""
    if str(dtype).lower().startswith(("date", "timestamp")):
        value = adapter.convert_time_column(value)
    elif isinstance(value, list) and value and isinstance(value[0], (int, float)):
        seconds = try_pack_list(value, "d")
        value = value if seconds is None else seconds
    array, null_mask = as_array(value, name)
    if array.dtype.kind == "M":
        times = array.astype("M8[us]").view(np.int64)
    elif array.dtype.kind in "OU":
        times = np.array(
            [_convert_time_object(element, name) for element in array.flat], np.int64
        ).reshape(array.shape)
    else:
        source = np.ravel(array if array.dtype == np.int64 else as_numbers(array, name))
        times = np.empty(array.shape, np.int64)
        out = times.ravel()
        map_ranges_parallel(
            lambda start, stop: _convert_seconds(source[start:stop], out[start:stop]), len(out), 0.6
        )
    return times if null_mask is None else np.where(null_mask, _MISSING_TIMESTAMP, times)


def as_seconds(value: ArrayLike) -> ArrayLike:
    """Convert times to seconds if that is lossless, else return `value` unchanged."""
    if value.__class__ is dt.datetime:
        seconds = _subtract_epoch(value).total_seconds()
        return seconds if abs(seconds) < MAX_EXACT_SECONDS else value
    try:
        times = read_times(value, "t") / 1e6
    except ValueError:
        return value
    return (
        (times if times.ndim else float(times)) if (abs(times) < MAX_EXACT_SECONDS).all() else value
    )


def validate_duration(name: str, value: ArrayLike) -> dt.timedelta:
    if isinstance(value, np.timedelta64):
        value = value.astype("m8[us]").item()
    elif isinstance(value, numbers.Real) and 0 < float(value) <= _MAX_DURATION.total_seconds():
        value = dt.timedelta(seconds=float(value))
    if not isinstance(value, dt.timedelta) or not MICROSECOND <= value <= _MAX_DURATION:
        raise UsageError(
            f"{name} must be a timedelta or seconds, from 1 microsecond to 100 years; "
            f"got {value!r}."
        )
    return value // MICROSECOND * MICROSECOND
