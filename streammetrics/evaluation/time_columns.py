"""Converts the `t` column of any source, and detects dates that are written as numbers."""

from __future__ import annotations

import contextlib
import datetime as dt
import functools
import numbers
import re
from collections.abc import Iterator

from ..errors import DataSourceError, InputError
from ..inputs.arrays import ArrayLike, as_array, is_missing, list_elements
from .named_columns import Name
from .text_times import parse_timestamp

# The `time_format` of seconds since the epoch, as in date(1).
SECONDS_FORMAT = "%s"
_SECONDS = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_YEAR, _MONTH, _DAY = r"(19|20)\d\d", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_CLOCK = r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\d{3})?)?)?"
_COMPACT_DATE = re.compile(
    rf"{_YEAR}{_MONTH}({_DAY}({_CLOCK})?)?|({_DAY}{_MONTH}|{_MONTH}{_DAY}){_YEAR}"
)
# A spreadsheet's day numbers for 2010 to 2034. A wider range would reject more relative times.
_FIRST_SERIAL_DATE, _LAST_SERIAL_DATE = 40179, 49309
_TWO_DIGIT_TIME = dt.datetime(2000, 12, 12, 12, 12, 12)


@functools.lru_cache(1 << 12)
def _may_be_date(number: float, is_text: bool) -> bool:
    """A spreadsheet exports text. In other data, the same numbers are likelier times of day."""
    if is_text and _FIRST_SERIAL_DATE <= number < _LAST_SERIAL_DATE + 1:
        return True
    if not 0 < number < 1e17 or number != int(number):
        return False
    digits = str(int(number))
    return bool(_COMPACT_DATE.fullmatch(digits.zfill(8) if len(digits) == 7 else digits))


class TimeColumn:
    """Converts the batches of one column.

    A number is always seconds, unless `time_format` is set. If every number in the column is also
    a date such as 20240301, `raise_if_ambiguous` raises: no value depends on the other rows.
    """

    def __init__(self, name: Name, time_format: str | None) -> None:
        self._name, self._time_format = name, time_format
        self._reads_seconds = time_format in (None, SECONDS_FORMAT)
        self._may_be_dates = time_format is None
        self._example: float | None = None
        self._parse_text = functools.lru_cache(1 << 12)(self._parse_uncached)

    def convert_batch(self, column: ArrayLike, is_text: bool = False) -> ArrayLike:
        values = column
        if type(column) is not list:
            dtype = getattr(column, "dtype", getattr(column, "type", ""))
            if str(dtype).lower().startswith(("date", "timestamp")):
                return column
            array, nulls = as_array(column, "t")
            if array.ndim != 1 or array.dtype.kind not in "iufOUT":
                return column
            if array.dtype.kind in "iuf" and self._reads_seconds:
                self._observe_numbers(array if nulls is None else array[~nulls], is_text)
                return column
            values = list_elements(column)
        if self._reads_seconds and not any(
            issubclass(value_type, str) for value_type in set(map(type, values))
        ):
            self._observe_numbers(values)
            return column
        return list(map(self.convert_value, values))

    def convert_value(self, value: ArrayLike) -> object:
        if isinstance(value, str):
            return self._parse_text(value.strip())
        if self._reads_seconds:
            self._observe_numbers([value])
        elif isinstance(value, numbers.Real) and not is_missing(value):
            return self._parse_text(str(value))
        return value

    def _parse_uncached(self, text: str) -> object:
        if not text:
            return None
        if not _SECONDS.fullmatch(text):
            return parse_timestamp(text, self._name, self._time_format)
        if self._reads_seconds:
            self._observe_numbers([float(text)], is_text=True)
            return float(text)
        time_format = str(self._time_format)
        # pandas writes an integer column that has missing values as floats.
        digits = text if "." in time_format else text.removesuffix(".0")
        # An integer has no leading zero, and strptime would read 1122024 as day 11 of month 2.
        is_unpadded = len(digits) + 1 == len(_TWO_DIGIT_TIME.strftime(time_format))
        if is_unpadded and digits.isdigit() and not time_format.startswith("%Y"):
            digits = "0" + digits
        return parse_timestamp(digits, self._name, time_format)

    def _observe_numbers(self, values: ArrayLike, is_text: bool = False) -> None:
        if not self._may_be_dates:
            return
        previous = None
        for value in values:  # In a column of seconds, the first rows end this loop.
            if not isinstance(value, numbers.Real) or value == previous or value != value:
                continue
            if not _may_be_date(previous := float(value), is_text):
                self._may_be_dates = False
                return
            self._example = self._example or previous

    def raise_if_ambiguous(self) -> None:
        if self._may_be_dates and self._example is not None:
            hint = (
                "If they are a spreadsheet's day numbers, export the column as dates."
                if self._example < _LAST_SERIAL_DATE + 1
                else 'For dates, set it to their format, such as "%Y%m%d" or "%Y%m%d%H%M%S".'
            )
            raise DataSourceError(
                f"column {self._name!r} holds only numbers such as {self._example:.15g}, which may "
                f'be dates or seconds. For seconds, set time_format (--time-format) to "%s". {hint}'
            ) from None


class TimeColumns(dict[Name, TimeColumn]):
    """The time columns of one evaluation, by name."""

    def __init__(self, time_format: str | None) -> None:
        self._time_format = time_format

    def __missing__(self, name: Name) -> TimeColumn:
        return self.setdefault(name, TimeColumn(name, self._time_format))

    @contextlib.contextmanager
    def validate_on_exit(self) -> Iterator[None]:
        """Also replaces the range error that a number such as 20240301121500 causes as seconds."""
        try:
            yield
        except InputError as error:
            if re.search(r"(^|: )t \(column ", error.argument):
                self._validate_columns()
            raise
        self._validate_columns()

    def _validate_columns(self) -> None:
        for column in self.values():
            column.raise_if_ambiguous()
