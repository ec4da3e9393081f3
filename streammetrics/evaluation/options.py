"""Options for reading files."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from dataclasses import dataclass, fields

from ..core.parameters import validate_choice, validate_integer
from ..errors import UsageError

_FORMAT_NAMES = {
    "parquet": "parquet",
    "csv": "csv",
    "tsv": "csv",
    "jsonl": "jsonl",
    "json": "jsonl",
}


@dataclass
class FileOptions:
    separator: str | None = None
    decimal: str = "."
    skip_rows: int | None = None
    quote: str = '"'
    encoding: str = "utf-8"
    time_format: str | None = None
    names: Sequence[str] | None = None
    format: str | None = None
    trust_quotes: bool = False

    def __post_init__(self) -> None:
        self.separator = "\t" if self.separator == "\\t" else self.separator
        for name in ("separator", "decimal", "quote"):
            value = getattr(self, name)
            if (value or name == "decimal") and (len(value) != 1 or not value.isascii()):
                raise UsageError(
                    f'{name} is {value!r}, expected one character (ASCII), such as ",".'
                )
        if self.skip_rows is not None:
            self.skip_rows = validate_integer("skip_rows", self.skip_rows, 0)
        if self.separator in ("\n", "\r", self.quote or "\n") or self.quote in ("\n", "\r"):
            raise UsageError(
                f"separator={self.separator!r} and quote={self.quote!r} must differ, and neither "
                "may be a line break."
            )
        if isinstance(self.names, str):
            raise UsageError(
                f"names is {self.names!r}, expected a list with a name for each column."
            )
        if self.format is not None:
            self.format = _FORMAT_NAMES[validate_choice("format", self.format, *_FORMAT_NAMES)]
        try:
            "".encode(self.encoding)  # Rejects codecs that are not for text, such as hex.
            self.encoding = codecs.lookup(self.encoding).name.removesuffix("-sig")
        except LookupError, UnicodeError:
            raise UsageError(f"there is no encoding named {self.encoding!r}.") from None

    def reject_unused(self, source: str, *used_names: str) -> None:
        for field in fields(self):
            if field.name not in used_names and getattr(self, field.name) != field.default:
                raise UsageError(
                    f"{field.name}={getattr(self, field.name)!r} does not apply to {source}."
                )
