"""Parses files of runs and qrels: TREC, BEIR, MS MARCO and ranx's JSON."""

from __future__ import annotations

import codecs
import contextlib
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ..errors import DataSourceError
from ..inputs.arrays import ArrayLike
from ..kernels.decorators import Array, Kernel
from ..ranking.states.user_items import replace_heap_min
from .files import open_input_stream

_TAB, _NEWLINE, _RETURN, _SPACE, _HASH = 9, 10, 13, 32, 35
_BEIR_HEADER = "query-id corpus-id score"
_FIRST_DATA_LINE = re.compile(rb"(?:^|(?<=[\r\n]))[ \t]*([^#\s][^\r\n]*)")

_FIELD, _NUMBER = rb"[ \t]+\S+", rb"[-+.\d][-+.\deE]*"
# Patterns of run lines whose extra fields indicate that the first six are misaligned.
_MISALIGNED_LINES = {
    "holds a second record. Add the missing line break": re.compile(
        rb"(?m)^[ \t]*[^#\s]\S*[ \t]+(\S+)(?:%b){4}[ \t]+\1(?:%b){4}" % (_FIELD, _FIELD)
    ),
    "has a number as its tag, and text after it. Remove any spaces from its ids": re.compile(
        rb"(?m)^[ \t]*[^#\s]\S*(?:%b){4}(?:[ \t]+%b)+[ \t]+[^-+.#\d\s]" % (_FIELD, _NUMBER)
    ),
}


class _Layout(NamedTuple):
    fields: tuple[str, ...]
    value_field: str
    allows_extra_fields: bool = False
    # Ids may then contain spaces, and be quoted.
    is_tsv: bool = False
    allows_comments: bool = True


_RUN = _Layout(("query", "Q0", "document", "rank", "score", "tag"), "score", True)
_QRELS = _Layout(("query", "iteration", "document", "relevance"), "relevance")
_MS_MARCO_RUN = _Layout(("query", "document", "rank"), "rank")
_BEIR = _Layout(("query", "document", "score"), "score", allows_comments=False)


@Kernel
def _normalize_separators(
    text: Array, expected_fields: int, allows_extra_fields: bool, is_tsv: bool,
    allows_comments: bool, out: Array,
) -> tuple[int, int, bool, bool]:  # fmt: skip
    """Copy lines with one tab between fields, without comments or extra fields.

    Returns the output size, the line count, whether all lines have `expected_fields` fields,
    and whether any has extra fields.
    """
    size = line_count = field_count = previous_byte = 0
    is_in_field = is_skipping = has_extra_fields = False
    for byte in text:
        if byte > _SPACE:
            if not is_in_field:
                if allows_extra_fields and field_count == expected_fields:
                    is_skipping = has_extra_fields = True
                is_skipping |= allows_comments and field_count == 0 and byte == _HASH
                if is_skipping:
                    previous_byte = 0
                    continue
                out[size] = _TAB
                size, field_count, is_in_field = size + (field_count > 0), field_count + 1, True
                previous_byte = 0
            out[np.uint64(size)], size = byte, size + 1
        elif is_tsv and is_in_field and byte == _SPACE:
            out[size], size = byte, size + 1
        else:
            if byte == _RETURN or (byte == _NEWLINE and previous_byte != _RETURN):
                if field_count and field_count != expected_fields:
                    return size, line_count, False, has_extra_fields
                out[size] = _NEWLINE
                size, line_count, field_count, is_skipping = (
                    size + (field_count > 0),
                    line_count + 1,
                    0,
                    False,
                )
            is_in_field, previous_byte = False, byte
    return size, line_count, True, has_extra_fields


def _find_invalid_line(text: bytes, layout: _Layout) -> int:
    for line_index, line in enumerate(text.splitlines()):
        fields = re.split(rb"\t+", line.strip()) if layout.is_tsv else line.split()
        if not line.strip() or (layout.allows_comments and fields[0].startswith(b"#")):
            continue
        try:
            b" ".join(fields[: len(layout.fields)]).decode()
            if not float(fields[layout.fields.index(layout.value_field)]) < np.inf:
                return line_index
        except ValueError:
            return line_index
    return 0


def _detect_layout(first_line: bytes, is_run: bool) -> tuple[_Layout, bool]:
    """The layout, and whether `first_line` is a header."""
    fields = first_line.lower().split()
    if fields == _BEIR_HEADER.encode().split():
        return _BEIR._replace(is_tsv=b"\t" in first_line), True
    if not is_run:
        return _QRELS, False
    return _MS_MARCO_RUN if len(fields) == len(_MS_MARCO_RUN.fields) else _RUN, False


def _parse_block(text: bytes, layout: _Layout, first_line: int) -> tuple[pa.Table | None, int]:
    """The columns query, document and `layout.value`, and the line count."""
    out = np.empty(len(text) + 1, np.uint8)
    size, line_count, is_valid, has_extra_fields = _normalize_separators(
        np.frombuffer(text, np.uint8), len(layout.fields), layout.allows_extra_fields,
        layout.is_tsv, layout.allows_comments, out,
    )  # fmt: skip
    if not is_valid:
        raise DataSourceError(
            f"line {first_line + line_count} must have the fields {' '.join(layout.fields)}."
            + f" Qrels with three fields need the header {_BEIR_HEADER!r}." * (layout is _QRELS)
        )
    for problem, pattern in _MISALIGNED_LINES.items() if has_extra_fields else ():
        if match := pattern.search(text):
            line = first_line + text.count(b"\n", 0, match.start())
            raise DataSourceError(f"line {line} {problem}.")
    if not size:
        return None, line_count
    types = {"query": pa.string(), "document": pa.string(), layout.value_field: pa.float64()}
    with contextlib.suppress(pa.ArrowInvalid):
        table = arrow_csv.read_csv(
            pa.py_buffer(out[:size]),
            arrow_csv.ReadOptions(column_names=layout.fields),
            arrow_csv.ParseOptions(delimiter="\t", quote_char=False),
            arrow_csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[]
            ),
        )
        if (table[layout.value_field].to_numpy() < np.inf).all():
            return _unquote_ids(table) if layout.is_tsv and b'"' in text else table, line_count
    raise DataSourceError(
        f"line {first_line + _find_invalid_line(text, layout)} is not UTF-8, or its "
        f"{layout.value_field} is not a number."
    )


def _unquote_ids(table: pa.Table) -> pa.Table:
    for index, name in enumerate(("query", "document")):
        ids = table[name]
        unquoted = pc.replace_substring(pc.utf8_slice_codeunits(ids, 1, -1), '""', '"')
        is_quoted = pc.match_substring_regex(ids, '^".*"$')
        table = table.set_column(index, name, pc.if_else(is_quoted, unquoted, ids))
    return table


def _create_unique_dict(pairs: list[tuple[str, ArrayLike]]) -> dict[str, ArrayLike]:
    if len(result := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is repeated")
    return result


def _parse_json(text: bytes) -> ArrayLike:
    try:
        return json.loads(text, object_pairs_hook=_create_unique_dict)
    except (ValueError, RecursionError) as error:
        raise DataSourceError(
            f"expected one JSON object of the form {{query: {{document: value}}}}: {error}."
        ) from None


def read_blocks(path: str, is_run: bool, encoding: str, block_bytes: int) -> Iterator[ArrayLike]:
    """One dict for a JSON file; otherwise tables of query, document, and a value or `rank`."""
    with io.BufferedReader(
        pa.transcoding_input_stream(open_input_stream(path), encoding, "utf-8")
    ) as stream:
        blocks = iter(lambda: stream.read(block_bytes) + stream.readline(), b"")
        head = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
        while not (match := _FIRST_DATA_LINE.search(head)):
            if not (block := next(blocks, b"")):
                return
            head += block
        if match[1].startswith(b"{"):
            yield _parse_json(head + stream.read())
            return
        layout, has_header = _detect_layout(match[1], is_run)
        if has_header:
            head = re.sub(rb"[^\r\n]", b"", head[: match.end(1)]) + head[match.end(1) :]
        first_line = 1
        for text in itertools.chain([head], blocks):
            text = text if text.endswith(b"\n") else text + b"\n"
            table, line_count = _parse_block(text, layout, first_line)
            first_line += line_count
            if table is not None:
                yield table


class RankValidator:
    """Distinguishes ranks from scores, which would reverse the order if read as ranks."""

    def __init__(self) -> None:
        self._summaries: list[pa.Table] = []

    def convert_to_scores(self, table: pa.Table) -> pa.Table:
        ranks = table["rank"].to_numpy()
        if (is_invalid := (ranks < 0) | (ranks != np.floor(ranks))).any():
            index = int(is_invalid.argmax())
            raise self._create_error(table["query"][index].as_py(), f"the rank {ranks[index]:g}")
        statistics = [("rank", name) for name in ("min", "max", "count", "sum")]
        self._summaries.append(table.group_by("query").aggregate(statistics))
        return table.set_column(2, "score", pa.array(-ranks))

    def validate_ranks(self) -> None:
        if not self._summaries:
            return
        statistics = [
            ("rank_min", "min"), ("rank_max", "max"), ("rank_count", "sum"), ("rank_sum", "sum")
        ]  # fmt: skip
        summary = pa.concat_tables(self._summaries).group_by("query").aggregate(statistics)
        low, high, count, total = (
            summary[f"{column}_{function}"].to_numpy() for column, function in statistics
        )
        is_invalid = (low > 1) | (high - low + 1 != count) | (2 * total != (low + high) * count)
        if is_invalid.any():
            index = int(is_invalid.argmax())
            ranks = f"{count[index]} rank(s) from {low[index]:g} to {high[index]:g}"
            raise self._create_error(summary["query"][index].as_py(), ranks)

    @staticmethod
    def _create_error(query: str, ranks: str) -> DataSourceError:
        return DataSourceError(
            f"query {query!r} of the run has {ranks}, expected consecutive integers from 0 or 1. "
            f"If the third field is a score, add the header line {_BEIR_HEADER!r}."
        )


@Kernel
def _mark_top_rows(queries: Array, scores: Array, heaps: Array, out: Array) -> None:
    for i in range(len(scores)):
        if scores[i] > heaps[queries[i], 0]:
            replace_heap_min(heaps[queries[i]], heaps.shape[1], scores[i])
    for i in range(len(scores)):
        out[i] = scores[i] >= heaps[queries[i], 0]


def select_top_rows(table: ArrayLike, depth: int) -> ArrayLike:
    """Keep each query's top `depth` rows, so that fewer ids become Python strings."""
    queries = table["query"].combine_chunks().dictionary_encode()
    if 2 * depth * len(queries.dictionary) > len(table):
        return table
    heaps, is_selected = (
        np.full((len(queries.dictionary), depth), -np.inf),
        np.empty(len(table), bool),
    )
    _mark_top_rows(queries.indices.to_numpy(), table["score"].to_numpy(), heaps, is_selected)
    top_rows = table.filter(is_selected)
    has_duplicates = len(top_rows.group_by(["query", "document"]).aggregate([])) < len(top_rows)
    return table if has_duplicates else top_rows


def select_queries(table: pa.Table, predicate: Callable[[str], bool]) -> pa.Table:
    """Calls `predicate` once for each distinct query."""
    excluded = [query for query in table["query"].unique().to_pylist() if not predicate(query)]
    if not excluded:
        return table
    return table.filter(pc.invert(pc.is_in(table["query"], pa.array(excluded))))
