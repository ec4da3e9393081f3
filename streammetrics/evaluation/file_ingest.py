"""Converts the text columns of a file for one job, and updates its metric."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Iterator
from typing import IO, NamedTuple

import pyarrow as pa

from ..errors import DataSourceError, InputError, MergeError
from ..inputs.arrays import ArrayLike
from ..inputs.labels import Labels
from .csv_files import ENCODING_HINT
from .job import ColumnBinding, Columns, Job
from .named_columns import Name
from .options import FileOptions
from .text_columns import Role, TextColumns, as_integers, as_text, get_role, normalize_unicode
from .time_columns import TimeColumns


class FileChunk(NamedTuple):
    """Consecutive rows of a file, starting at `first_row`."""

    path: str
    first_row: int
    columns: dict[Name, ArrayLike]
    # The columns that hold unparsed text.
    text_names: set[Name]


@contextlib.contextmanager
def prefix_errors_with_path(path: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error.argument}", error.problem, error.row) from None
    except UnicodeError as error:
        raise DataSourceError(f"{path}: {error}. {ENCODING_HINT}") from None
    except (DataSourceError, MergeError, pa.ArrowException, OSError) as error:
        raise DataSourceError(f"{path}: {' '.join(str(error).split()):.900}") from None


def _normalize_strings(values: list[ArrayLike]) -> list[ArrayLike]:
    if str not in set(map(type, values)):
        return values
    return [
        normalize_unicode(value) if type(value) is str and not value.isascii() else value
        for value in values
    ]


class FileIngestor:
    """Parses text labels and ids as integers if all of them are integers.

    Until that is known, chunks are spooled, so that a later non-integer value does not require
    reading the file again.
    """

    def __init__(
        self,
        job: Job,
        options: FileOptions,
        spool: IO[bytes],
        has_text_columns: bool,
        time_columns: TimeColumns,
    ) -> None:
        self._time_columns = time_columns
        self._job, self._spool, self.metric = job, spool, job.metric._create_empty()
        self._roles = {binding: get_role(job, binding.argument) for binding in job.bindings}
        # All labels share one type, and so do all keys. Each id argument has a separate one.
        self._scopes = {
            binding: binding.argument if role is Role.ID else role
            for binding, role in self._roles.items()
        }
        has_string_labels = any(argument.has_string_labels for argument in job.method.arguments)
        self._text_scopes: set[Role | str] = (
            {Role.KEY, Role.LABEL} if has_string_labels else {Role.KEY}
        )
        self.text_columns = TextColumns(options, has_string_labels, time_columns)
        # If `y_pred` holds scores, `y_true` is text only if the parameters have string labels.
        self._undecided_scopes = {
            self._scopes[binding]
            for binding, role in self._roles.items()
            if has_text_columns and role in (Role.LABEL, Role.ID) and binding.argument != "y_true"
        }

    def _convert_column(self, chunk: FileChunk, binding: ColumnBinding) -> ArrayLike:
        column, role = chunk.columns[binding.name], self._roles[binding]
        if binding.name in chunk.text_names:
            return self.text_columns.parse_column(column, binding, role, chunk.first_row)
        if type(column) is list and role is not Role.TEXT:
            column = _normalize_strings(column)
        if role is not Role.TIME:
            return column
        if type(column) is list:
            column = [
                self.text_columns.parse_time(value, binding.name) if type(value) is str else value
                for value in column
            ]
        return self._time_columns[binding.name].convert_batch(column)

    def _update_metric(self, path: str, first_row: int, columns: Columns) -> None:
        columns = dict(columns)
        for binding, column in columns.items():
            if type(column) is Labels and self._scopes[binding] in self._text_scopes:
                columns[binding] = as_text(column)
            elif type(column) is Labels:
                columns[binding] = as_integers(column, self._roles[binding]) or column
        with prefix_errors_with_path(path):
            self._job.update_metric(self.metric, columns, first_row)

    def add_chunk(self, chunk: FileChunk) -> None:
        with prefix_errors_with_path(chunk.path):
            columns = {binding: self._convert_column(chunk, binding) for binding in self._roles}
        new_text_scopes = {
            scope
            for binding, scope in self._scopes.items()
            if scope in self._undecided_scopes - self._text_scopes
            and type(columns[binding]) is Labels
            if as_integers(columns[binding], self._roles[binding]) is None
        }
        if new_text_scopes:
            self._text_scopes |= new_text_scopes
            self.metric, end_offset = self.metric._create_empty(), self._spool.tell()
            self._spool.seek(0)
            while self._spool.tell() < end_offset:
                self._update_metric(*pickle.load(self._spool))
        if self._undecided_scopes - self._text_scopes:
            pickle.dump(
                (chunk.path, chunk.first_row, columns), self._spool, pickle.HIGHEST_PROTOCOL
            )
        self._update_metric(chunk.path, chunk.first_row, columns)
