"""The default validator, which is assembled from the arguments of an `InputSchema`."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..errors import InputError, InputTypeError, UsageError
from ..kernels.decorators import Array
from .arrays import (
    ArrayLike,
    as_numbers,
    create_shape_error,
    get_shape,
    is_missing,
    list_elements,
    normalize_shape,
)
from .input_schema import ColumnType, InputArgument, InputSchema
from .labels import Labels, read_labels
from .rows import RowFilter, Rows
from .validator import Call, InputValidator

# The signatures of `update` that `Metric` and the wrappers implement.
_SIGNATURES = ["y_true", "y_pred"], ["value"]


def _read_texts(value: ArrayLike, name: str) -> Array:
    """Use an object array: NumPy's fixed-width strings drop trailing NULs."""
    if len(shape := get_shape(value)) > 1:
        raise create_shape_error(name, shape, "it must be one string for each row")
    return np.fromiter(list_elements(value) if shape else [value], object)


def _check_texts(texts: Array, name: str, row_filter: RowFilter) -> None:
    is_invalid = np.fromiter((not isinstance(text, str) for text in texts), bool, len(texts))
    if is_invalid.any():
        row_filter.handle_missing(np.fromiter(map(is_missing, texts), bool, len(texts)), name)
        if (row := row_filter.find_first_valid(is_invalid)) is not None:
            raise InputTypeError(name, f"is {texts[row]!r:.60}, expected a string.", row)


def _read_floats(value: ArrayLike, name: str) -> Array:
    return as_numbers(value, name).astype(np.float64)


def _check_floats(values: Array, name: str, row_filter: RowFilter) -> None:
    row_filter.check_finite(values, name)


def _check_labels(labels: Labels, name: str, row_filter: RowFilter) -> None:
    row_filter.validate_labels(labels, name, "expected an integer, a bool or a string.")


def _check_values(column: Array | Labels, argument: InputArgument, row_filter: RowFilter) -> None:
    """Pass only the valid rows, so that `argument.validate` never sees a missing value."""
    assert argument.validate is not None
    rows = row_filter.select_valid_rows(column)
    for index, value in enumerate(rows.columns[0].tolist()):
        if problem := argument.validate(value):
            message = f"is {value!r:.60}, {problem}"
            raise InputError(argument.name, message, rows.get_call_index(index))


class _TypeValidator[Values](NamedTuple):
    read: Callable[[ArrayLike, str], Values]
    check: Callable[[Values, str, RowFilter], None]


_TYPE_VALIDATORS: dict[ColumnType, _TypeValidator] = {
    ColumnType.TEXT: _TypeValidator(_read_texts, _check_texts),
    ColumnType.NUMBER: _TypeValidator(_read_floats, _check_floats),
    ColumnType.SCORE: _TypeValidator(_read_floats, _check_floats),
    ColumnType.LABEL: _TypeValidator(read_labels, _check_labels),
}


class SchemaValidator(InputValidator[Rows]):
    """Validates one value per row for each argument, and applies weights and `nan_policy`.

    It returns `Rows` with a 1-D column for each argument: an object array of strings, a float64
    array, or `Labels`.
    """

    def __init__(self, input_schema: InputSchema, nan_policy: str = "raise") -> None:
        column_types = input_schema.column_types
        if list(column_types) not in _SIGNATURES or {*column_types.values()} - {*_TYPE_VALIDATORS}:
            raise UsageError(
                f"input_schema declares {input_schema.format_signature()}, expected y_true and "
                f"y_pred, or value, with types among {', '.join(_TYPE_VALIDATORS)}."
            )
        super().__init__(nan_policy, input_schema)
        self.input_schema = input_schema

    def validate_call(self, call: Call, validate_finite: bool) -> Rows:
        arguments, columns = self.input_schema.arguments, list[Array | Labels]()
        for argument, value in zip(arguments, call.args):
            column = _TYPE_VALIDATORS[argument.column_type].read(value, argument.name)
            if len(shape := normalize_shape(column.shape)) > 1:
                raise create_shape_error(argument.name, shape, "it must be one value for each row")
            if columns and shape != columns[0].shape:
                expected = f"{arguments[0].name} has shape {columns[0].shape}"
                raise create_shape_error(argument.name, shape, expected)
            columns.append(column.reshape(-1))
        row_filter = RowFilter(columns[0].shape, call.args[-1], self.omits_missing)
        for argument, column in zip(arguments, columns):
            _TYPE_VALIDATORS[argument.column_type].check(column, argument.name, row_filter)
        for argument, column in zip(arguments, columns):
            if argument.validate:
                _check_values(column, argument, row_filter)
        return row_filter.select_valid_rows(*columns)
