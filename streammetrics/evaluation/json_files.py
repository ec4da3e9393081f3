"""Streams the named fields of JSON Lines, or of one JSON array of records."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
from collections.abc import Iterator, Sequence

import msgspec
import pyarrow as pa

from ..errors import DataSourceError
from ..inputs.arrays import ArrayLike
from ..kernels import thresholds
from .named_columns import Name, Records, filter_present_names
from .options import FileOptions

_HINT = "JSON Lines has one complete object per line. A single array of objects also works."
_decode_object = msgspec.json.Decoder(dict).decode

Record = dict[str, object]


def _parse_json(text: str, first_line: int) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = first_line + min(getattr(error, "lineno", 1), text.rstrip().count("\n") + 1) - 1
        cause = getattr(error, "msg", error)
        raise DataSourceError(f"line {line} is not valid JSON: {cause}. {_HINT}") from None


def _require_record(value: object, location: str) -> Record:
    if type(value) is not dict:
        raise DataSourceError(f"{location} is not a JSON object. {_HINT}")
    return value


def _parse_records(lines: list[str], first_line: int) -> list[Record]:
    with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
        return list(map(_decode_object, lines))
    # The slow path skips empty lines, reports the number of an invalid line, and accepts the
    # NaN that Python's `json` writes.
    numbered_lines = (
        (line_number, line)
        for line_number, line in enumerate(lines, first_line)
        if not line.isspace()
    )
    return [
        _require_record(_parse_json(line, line_number), f"line {line_number}")
        for line_number, line in numbered_lines
    ]


def _read_record_chunks(text: io.TextIOWrapper) -> Iterator[list[Record]]:
    block_size = thresholds.JSON_BLOCK_LINES.value
    for first_line in itertools.count(1, block_size):
        if not (lines := list(itertools.islice(text, block_size))):
            return
        if first_line == 1 and "".join(lines[:9]).lstrip().startswith("["):
            array = _parse_json("".join(lines) + text.read(), 1)
            yield [_require_record(row, f"element {i}") for i, row in enumerate(array)]  # type: ignore[arg-type, var-annotated]
        else:
            yield _parse_records(lines, first_line)


def read_json_columns(
    stream: pa.NativeFile,
    required_names: Sequence[Name],
    options: FileOptions,
    optional_names: Sequence[Name],
    partition_names: Sequence[Name],
) -> Iterator[dict[Name, ArrayLike]]:
    encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
    with io.TextIOWrapper(stream, encoding=encoding) as text:
        first_chunk = next(chunks := filter(None, _read_record_chunks(text)), [])
        required_names = [
            *required_names,
            *filter_present_names(partition_names, list(first_chunk[0]) if first_chunk else []),
        ]
        yield from Records(required_names, optional_names).iter_columns(
            itertools.chain([first_chunk], chunks)
        )
