"""Parses timestamps from text. Only formats with a single interpretation are accepted."""

from __future__ import annotations

import contextlib
import datetime as dt
import re

from ..errors import DataSourceError
from ..inputs.times import parse_iso_time
from .named_columns import Name

_MONTH_NAMES = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
)  # fmt: skip
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_YEAR, _DAY = r"(?P<year>\d{4})", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH_NAME = r"(?P<month>[a-z]{3,9})\.?"
_CLOCK = (
    r"(?P<hour>\d\d?)(?=:| ?[ap]\.?m)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r"(?: ?(?P<meridiem>[ap])\.?m\.?)?"
)
# A zone name such as CST is ambiguous, so it is accepted only as a comment on a numeric offset.
_ZONE = (
    r"(?: ?(?:z|utc?|gmt))?"
    r"(?: ?(?P<sign>[+-])(?P<offset_hours>\d\d?)(?::?(?P<offset_minutes>[0-5]\d))?"
    r"(?: [a-z]{3,5}| ?\([^()]*\)| ?\[[^][]*\])?|\[utc\])?"
)
_TIME = rf"(?:(?:[t_:]|,? (?:at |- )?){_CLOCK}{_ZONE})?"
_DATES = (
    rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.]{_DAY}",
    rf"{_YEAR}[-/. ]{_MONTH_NAME}[-/. ]{_DAY}",
    rf"{_DAY}\.?(?: of)?[-/ ]?{_MONTH_NAME},?[-/ ]?{_YEAR}",
    rf"{_MONTH_NAME}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
)
_FORMATS = (
    *(_WEEKDAY + date + _TIME for date in _DATES),
    *(rf"{_CLOCK}{_ZONE},? {_WEEKDAY}{date}" for date in _DATES),
    rf"{_WEEKDAY}{_MONTH_NAME} {_DAY} {_CLOCK}{_ZONE} {_YEAR}",
    rf"{_MONTH_NAME},?[-/ ]{_YEAR}",
)


def _build_datetime(fields: dict[str, str]) -> dt.datetime:
    def get_number(name: str, default: int = 0) -> int:
        return int(fields.get(name) or default)

    hour = get_number("hour")
    if meridiem := fields.get("meridiem"):
        if hour > 12:
            raise ValueError(hour)
        hour = hour % 12 + 12 * (meridiem == "p")
    offset = dt.timedelta(hours=get_number("offset_hours"), minutes=get_number("offset_minutes"))
    return dt.datetime(
        get_number("year"), _MONTH_NUMBERS.get(fields["month"]) or get_number("month"),
        get_number("day", 1), hour, get_number("minute"), get_number("second"),
        int((fields.get("fraction") or "").ljust(6, "0")[:6]),
        dt.timezone(-offset if fields.get("sign") == "-" else offset),
    )  # fmt: skip


def _parse_known_format(text: str) -> dt.datetime:
    with contextlib.suppress(ValueError):
        return parse_iso_time(text)
    normalized = " ".join(text.lower().replace("\N{MINUS SIGN}", "-").split())
    for pattern in _FORMATS:
        if match := re.fullmatch(pattern, normalized):
            return _build_datetime(match.groupdict())
    raise ValueError(text)


def _parse_explicit_format(text: str, time_format: str) -> dt.datetime:
    timestamp = dt.datetime.strptime(text, time_format)
    # For %Z, strptime accepts the local zone's name but does not apply its offset.
    if "%Z" in time_format and timestamp.tzinfo is None and not re.search("(?i)utc|gmt", text):
        raise ValueError(text)
    return timestamp


def parse_timestamp(text: str, name: Name, time_format: str | None) -> dt.datetime:
    with contextlib.suppress(ValueError, re.PatternError):
        if time_format is None:
            return _parse_known_format(text)
        return _parse_explicit_format(text, time_format)
    raise DataSourceError(
        f"column {name!r} holds {text!r:.60}, which is neither seconds nor an unambiguous "
        'timestamp. Set time_format (--time-format), such as "%d/%m/%Y %H:%M".'
        if time_format is None
        else f"column {name!r} holds {text!r:.60}, which does not fit time_format {time_format!r}."
    )
