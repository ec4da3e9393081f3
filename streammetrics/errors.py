"""The errors that streammetrics raises. Each is a ValueError or a TypeError."""

from __future__ import annotations


class StreamMetricsError(Exception):
    """The base class of the package's errors. Each is also a `ValueError` or a `TypeError`.

    >>> import streammetrics as sm
    >>> try:
    ...     sm.MAE().update([1, 2], [1, 2, 3])
    ... except StreamMetricsError as error:
    ...     print(error)
    y_pred has shape (3,), but y_true has shape (2,). Nothing is broadcast.
    """


class InputError(StreamMetricsError, ValueError):
    """An argument has an invalid value or shape."""

    def __init__(self, argument: str, problem: str, row: int | None = None) -> None:
        super().__init__(argument, problem, row)
        self.argument, self.problem, self.row = argument, problem, row

    def __str__(self) -> str:
        location = "" if self.row is None else f" at row {self.row}"
        return f"{self.argument}{location} {self.problem}"


class InputTypeError(InputError, TypeError):
    """An argument has an unsupported type."""


class UsageError(StreamMetricsError, ValueError, TypeError):
    """A parameter or a call that this metric does not support."""


class MergeError(StreamMetricsError, ValueError):
    """Two metrics, or a metric and new rows, cannot be combined."""


class RevertError(StreamMetricsError, ValueError):
    """The rows cannot be removed from the state."""


class StoredStateError(StreamMetricsError, ValueError):
    """Stored state is damaged, truncated, or from a newer version."""


class DataSourceError(StreamMetricsError, ValueError):
    """A file or a table cannot be read with the given options."""
