"""Parses text columns according to their role. No type is inferred from a sample."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable
from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DataSourceError
from ..inputs.adapters.arrow_adapter import ArrowColumn
from ..inputs.arrays import ArrayLike
from ..inputs.input_schema import ColumnType
from ..inputs.labels import Labels, as_integer
from .job import ColumnBinding, Job
from .named_columns import Name
from .options import FileOptions
from .time_columns import SECONDS_FORMAT, TimeColumns


class Role(Enum):
    NUMBER, KEY, TIME, LABEL, ID, TEXT = range(6)


_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"]
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
_INTEGER = re.compile(r"\+?(0|-?[1-9][0-9]*|-0)(\.0*)?")
_FRACTION = re.compile(r"[+-]?([0-9]*\.[0-9]+([eE][+-]?[0-9]+)?|[0-9]+\.?[eE][+-][0-9]+)")
_FLOAT_ID = re.compile(
    r"(?P<integer>0|-?[1-9][0-9]*)\.0+|-?[1-9](\.[0-9]+[eE]\+?|[eE]\+)[0-9]{1,2}"
)
_MAX_EXACT_INTEGER = 2**53
_ROLES_BY_KEYWORD = {"w": Role.NUMBER, "by": Role.KEY, "unit": Role.KEY, "t": Role.TIME}
_ROLES_BY_TYPE = {
    ColumnType.SCORE: Role.NUMBER,
    ColumnType.NUMBER: Role.NUMBER,
    ColumnType.INDICATOR: Role.LABEL,
    ColumnType.LABEL: Role.LABEL,
    ColumnType.LIST: Role.LABEL,
    ColumnType.ID: Role.ID,
    ColumnType.TEXT: Role.TEXT,
}
# The case-mismatch warning tracks at most this many labels or keys.
_MAX_SPELLINGS = 100_000


def get_role(job: Job, argument: str) -> Role:
    column_type = job.get_column_type(argument)
    return _ROLES_BY_TYPE[column_type] if column_type else _ROLES_BY_KEYWORD[argument]


def normalize_unicode(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _try_cast(column: ArrowColumn, data_type: pa.DataType) -> ArrowColumn | None:
    try:
        return column.cast(data_type)
    except pa.ArrowInvalid:
        return None


def _map_distinct_values(column: ArrowColumn, parse: Callable[[str], object]) -> Labels:
    encoded = column.fill_null("").dictionary_encode()
    return Labels(encoded.indices.to_numpy(), list(map(parse, encoded.dictionary.to_pylist())))


def as_integers(labels: Labels, role: Role) -> Labels | None:
    """None unless each label is missing or a canonical integer: 7, but not 007."""
    if labels.names is None:
        return labels
    missing = _MISSING if role is Role.LABEL else ()  # In text, "NA" is a valid label.
    names = [None if str(name).lower() in missing else as_integer(name) for name in labels.names]
    return None if str in map(type, names) else Labels(labels.codes, names).simplify_encoding()


def as_text(labels: Labels) -> Labels:
    if labels.names is not None:
        return labels
    distinct, codes = np.unique(labels.codes, return_inverse=True)
    return Labels(codes, list(map(str, distinct.tolist())))


class TextColumns:
    """Parses the cells of one job's text files, each independently of the others."""

    def __init__(
        self, options: FileOptions, has_text_labels: bool, time_columns: TimeColumns
    ) -> None:
        self._time_columns = time_columns
        self._options, self._has_text_labels = options, has_text_labels
        self._spellings: dict[Name, dict[str, str]] = defaultdict(dict)
        self._warned_scopes: set[Name] = set()
        # By argument: whether any label is numeric, and the first non-numeric label.
        self._has_numbers: dict[str, bool] = defaultdict(bool)
        self._first_text_label: dict[str, str] = {}

    def parse_column(
        self, column: ArrowColumn, binding: ColumnBinding, role: Role, first_row: int
    ) -> ArrayLike:
        if role is Role.TEXT:
            return column
        if role is Role.NUMBER:
            return self._parse_numbers(column, binding.name, first_row)
        if role is Role.TIME:
            return self._parse_times(column, binding.name)
        integers = None if role is Role.KEY else _try_cast(column, pa.int64())
        if integers is not None and integers.cast(column.type).equals(column):
            self._has_numbers[binding.argument] |= len(column) > 0
            return Labels(integers.to_numpy())
        if role is Role.LABEL or binding.argument == "by":
            labels = _map_distinct_values(
                column, self._parse_label if role is Role.LABEL else self._parse_text
            )
        else:
            labels = _map_distinct_values(column, lambda cell: self._parse_id(cell, binding.name))
        if role is Role.LABEL and not self._has_text_labels:
            self._record_label_types(labels, binding, first_row)
        if role is Role.LABEL or binding.argument == "by":
            self._warn_if_case_differs(labels, Role.LABEL if role is Role.LABEL else binding.name)
        return labels

    def _parse_text(self, cell: str) -> str | None:
        text, quote = cell.strip(), self._options.quote
        if cell[:1] == " " and len(text) > 1 and text[0] == text[-1] == quote:  # As in `a, "b"`.
            text = text[1:-1].replace(quote * 2, quote)
        return (text if text.isascii() else normalize_unicode(text)) or None

    def _parse_label(self, cell: str) -> str | None:
        """Normalizes a label: `1.0` and `true` become `1`."""
        if (text := self._parse_text(cell)) is None or self._has_text_labels:
            return text
        if integer_match := _INTEGER.fullmatch(self._normalize_decimal_mark(text)):
            return integer_match[1].replace("-0", "0")
        if (
            _FRACTION.fullmatch(self._normalize_decimal_mark(text))
            and float(self._normalize_decimal_mark(text)).is_integer()
        ):
            return str(int(float(self._normalize_decimal_mark(text))))
        return {"true": "1", "false": "0"}.get(text.lower(), text)

    def _parse_id(self, cell: str, name: Name) -> str | None:
        """`7.0` and `1e+05` are integers, as pandas and R write those in a column of floats."""
        text = self._parse_text(cell)
        if text is None or not (match := _FLOAT_ID.fullmatch(self._normalize_decimal_mark(text))):
            return text
        if not (number := float(match[0])).is_integer():
            return text
        if abs(number) < _MAX_EXACT_INTEGER:
            return str(int(number))
        if match["integer"]:
            return match["integer"]
        raise DataSourceError(
            f"column {name!r} holds the id {text}, a float that is too large to keep all digits. "
            "Write the ids as integers or as text."
        )

    def _normalize_decimal_mark(self, text: str) -> str:
        decimal_mark = self._options.decimal
        return (
            text
            if decimal_mark == "."
            else text.replace(".", "\N{MIDDLE DOT}").replace(decimal_mark, ".")
        )

    def _record_label_types(self, labels: Labels, binding: ColumnBinding, first_row: int) -> None:
        names = [name for name in map(str, labels.names or ()) if name.lower() not in _MISSING]
        fractions = [name for name in names if _FRACTION.fullmatch(name.replace(",", "."))]
        non_numeric = [name for name in names if not _is_number(name)]
        self._has_numbers[binding.argument] |= len(non_numeric) < len(names)
        if non_numeric:
            self._first_text_label.setdefault(binding.argument, non_numeric[0])
        if fractions and (
            binding.argument not in self._first_text_label or len(fractions) > len(non_numeric)
        ):
            row = first_row + int(labels.match_label(fractions[0]).argmax())
            raise DataSourceError(
                f"column {binding.name!r} holds {fractions[0]} at row {row}, which is not a label. "
                "For scores, set threshold (--threshold), such as 0.5, or 0 for logits."
            )

    def check_label_types(self) -> None:
        """Raises if one of `y_true` and `y_pred` has only numeric labels and the other none."""
        for numeric_argument, text_argument in (("y_true", "y_pred"), ("y_pred", "y_true")):
            only_numbers = (
                self._has_numbers[numeric_argument]
                and numeric_argument not in self._first_text_label
            )
            if (
                only_numbers
                and text_argument in self._first_text_label
                and not self._has_numbers[text_argument]
            ):
                raise DataSourceError(
                    f"{numeric_argument} holds only numbers, and {text_argument} only text such as "
                    f"{self._first_text_label[text_argument]!r}. "
                    "Use the same labels in both columns."
                )

    def _warn_if_case_differs(self, labels: Labels, scope: Name) -> None:
        spellings = self._spellings[scope]
        if scope in self._warned_scopes or len(spellings) > _MAX_SPELLINGS:
            return
        for name in map(str, filter(None, labels.names or ())):
            if (
                other_name := spellings.setdefault(name.casefold().removesuffix(".0"), name)
            ) != name:
                self._warned_scopes.add(scope)
                difference = "letter case" if other_name.casefold() == name.casefold() else '".0"'
                message = (
                    f"{other_name!r} and {name!r} differ only in {difference}, "
                    "and are counted separately."
                )
                return warnings.warn(message, stacklevel=2)

    def _normalize_numeric_text(self, column: ArrowColumn) -> ArrowColumn:
        column = pc.utf8_trim(column, " \t\r\n\N{NO-BREAK SPACE}" + self._options.quote)
        column = pc.if_else(pc.is_in(pc.utf8_lower(column), pa.array(_MISSING)), None, column)
        if (decimal_mark := self._options.decimal) == ".":
            return column
        # "." is not the decimal mark here. Replace it, so that 1.234 fails to parse.
        return pc.replace_substring(
            pc.replace_substring(column, ".", "\N{MIDDLE DOT}"), decimal_mark, "."
        )

    def _parse_numbers(self, column: ArrowColumn, name: Name, first_row: int) -> ArrowColumn:
        decimal = self._options.decimal
        if decimal == "." and (numbers := _try_cast(column, pa.float64())) is not None:
            return numbers
        cleaned = self._normalize_numeric_text(column)
        for literal, digit in (("true", "1"), ("false", "0")):
            cleaned = pc.if_else(pc.equal(pc.utf8_lower(cleaned), literal), digit, cleaned)
        if (numbers := _try_cast(cleaned, pa.float64())) is not None:
            return numbers
        row = max(pc.index(pc.match_substring_regex(cleaned, _NUMBER), False).as_py(), 0)
        raise DataSourceError(
            f"column {name!r} holds {column[row].as_py()!r:.60} at row {first_row + row}, which is "
            f"not a number with the decimal mark {decimal!r}. Fix it, or set decimal (--decimal)."
        )

    def _parse_times(self, column: ArrowColumn, name: Name) -> ArrayLike:
        time_format = self._options.time_format
        may_be_seconds = time_format in (None, SECONDS_FORMAT)
        if may_be_seconds and (seconds := _try_cast(column, pa.float64())) is not None:
            return self._time_columns[name].convert_batch(seconds, is_text=True)
        if time_format is None and (timestamps := _cast_iso_times(column)) is not None:
            return timestamps
        times = _map_distinct_values(column, lambda cell: self.parse_time(cell, name))
        return np.array(times.names, object)[times.codes]

    def parse_time(self, cell: str, name: Name) -> object:
        if (text := self._parse_text(cell)) is None or text.lower() in _MISSING:
            return None
        is_number = re.match(_NUMBER, self._normalize_decimal_mark(text))
        return self._time_columns[name].convert_value(
            self._normalize_decimal_mark(text) if is_number else text
        )


def _cast_iso_times(column: ArrowColumn) -> ArrowColumn | None:
    if (timestamps := _try_cast(column, pa.timestamp("us"))) is not None:
        return timestamps
    # Arrow reads the minutes of T12-15 as an offset. Such text is shorter than 20 bytes.
    is_short = (pc.min(pc.binary_length(column)).as_py() or 0) < 20
    if is_short and pc.any(pc.match_substring_regex(column, r"[T ]\d\d-")).as_py():
        return None
    return _try_cast(column, pa.timestamp("us", "UTC"))


def _is_number(text: str) -> bool:
    return re.match(_NUMBER, text.replace(",", ".")) is not None
