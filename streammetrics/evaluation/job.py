"""A metric and its column bindings, applied to each table, file or partition."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..core.metric import Metric
from ..core.registry import collect_arguments
from ..core.stateful_metric import require_stateful
from ..errors import InputError, UsageError
from ..inputs.arrays import ArrayLike, NamedColumns, is_sequence, stack_columns
from ..inputs.domains import WRAPPER_KEYWORDS
from ..inputs.input_schema import ColumnType, InputSchema, UpdateMethod
from ..inputs.labels import Labels
from ..kernels import thresholds
from .named_columns import Name


class ColumnBinding(NamedTuple):
    """Binds a column to an argument. A CSV column may be parsed differently for each."""

    argument: str
    name: Name


Columns = dict[ColumnBinding, ArrayLike]


def _as_sliceable(column: ArrayLike) -> ArrayLike:
    if is_sequence(column) and type(column) is not list:
        return list(column)
    return getattr(column, "iloc", column)


def _as_column(column: ArrayLike) -> ArrayLike:
    if type(column) is not Labels:
        return column
    return column.codes if column.names is None else column.tolist()


def list_column_arguments(extra_schemas: Iterable[InputSchema] = ()) -> list[str]:
    """Every argument that a column can be bound to, for a registered family or `extra_schemas`."""
    names = "y_true", "y_pred", "w", *WRAPPER_KEYWORDS, *collect_arguments(extra_schemas)
    return list(dict.fromkeys(names))


def select_update_method(schema: InputSchema, argument_names: Collection[str]) -> UpdateMethod:
    """The method that takes one of `argument_names` that `update` lacks, or else `update`."""
    for method in schema.extra_methods:
        names = {argument.name for argument in method.arguments} - schema.column_types.keys()
        if not names.isdisjoint(argument_names):
            return method
    return schema.methods["update"]


def get_column_arguments(metric: Any, method: UpdateMethod) -> tuple[set[str], set[str]]:
    """The required and the optional column arguments of `method`, including the wrappers' keys."""
    keys = require_stateful(metric, "evaluate")._execution_plan.key_validators.keys()
    required = {argument.name for argument in method.arguments if argument.is_required}
    optional = {argument.name for argument in method.arguments if not argument.is_required}
    if method.takes_weights:
        optional.add("w")
    if method.unit_argument:
        metric._check_supports_log_rows()
    else:
        optional |= keys
    return required | (keys - {"unit"}), optional


class Job:
    def __init__(self, metric: Metric, columns: dict[str, Any], finish: bool) -> None:
        metric = require_stateful(metric, "evaluate")
        self.metric: Any = metric._create_empty()
        columns = {argument: name for argument, name in columns.items() if name is not None}
        self.method = select_update_method(metric.input_schema, columns)
        self.arguments = {argument.name: argument for argument in self.method.arguments}
        self._check_arguments(set(columns))
        constant_names = (name for name, entry in self.arguments.items() if entry.allows_constant)
        self.constants = {
            argument: columns.pop(argument)
            for argument in ("w", *constant_names)
            if isinstance(columns.get(argument), numbers.Real)
        }
        self.columns = {
            argument: list(column_spec) if isinstance(column_spec, (list, tuple)) else [column_spec]
            for argument, column_spec in columns.items()
        }
        self.column_names = list(
            dict.fromkeys(name for names in self.columns.values() for name in names)
        )
        self.bindings = [
            ColumnBinding(argument, name)
            for argument, names in self.columns.items()
            for name in names
        ]
        omits_missing = metric._execution_plan.state_plan.validator.omits_missing
        sparse_arguments = {name for name, entry in self.arguments.items() if entry.is_sparse}
        # Records may omit these columns, so they need not occur in the first chunk.
        self.optional_names = [
            binding.name
            for binding in self.bindings
            if omits_missing or binding.argument in (*sparse_arguments, "by")
        ]
        self._check_column_bindings()
        # The columns that identify the users or units to finalize at the end.
        has_units = getattr(metric, "_finish_fn", None) is not None
        unit_argument = "unit" if has_units else self.method.unit_argument
        self.unit_columns = self.columns.get(unit_argument, []) if finish and unit_argument else []

    def get_column_type(self, argument: str) -> ColumnType | None:
        """The type of the columns bound to `argument`; None for `w` and the wrappers' keys."""
        if (declared := self.arguments.get(argument)) is None:
            return None
        return declared.get_column_type(len(self.columns.get(argument, ())))

    @property
    def reads_lists(self) -> bool:
        return ColumnType.LIST in map(self.get_column_type, self.arguments)

    def _check_arguments(self, arguments: set[str]) -> None:
        required, optional = get_column_arguments(self.metric, self.method)
        missing, unused = sorted(required - arguments), sorted(arguments - required - optional)
        problems = [f"needs a column for {' and '.join(missing)}"] * bool(missing)
        problems += [f"takes no column for {' or '.join(unused)}"] * bool(unused)
        if problems:
            raise UsageError(f"{self.metric.name} {', and '.join(problems)}.")

    def _check_column_bindings(self) -> None:
        for first_argument, second_argument in self.method.distinct_arguments:
            for name in self.columns.get(first_argument, ()):
                if name in self.columns.get(second_argument, ()):
                    raise UsageError(
                        f"{first_argument} and {second_argument} both name the column {name!r}, "
                        "expected different columns."
                    )
        single_column_arguments = (
            name for name, entry in self.arguments.items() if not entry.allows_multiple_columns
        )
        for argument in ("t", *single_column_arguments):
            if len(names := self.columns.get(argument, ())) > 1:
                raise UsageError(f"{argument} names the columns {names}, expected one column.")
        targets, predictions = (self.columns.get(name, ()) for name in ("y_true", "y_pred"))
        # Several outputs may share a prediction, but classes or ranks may not.
        if len(set(predictions)) < len(predictions) and len(set(targets)) != len(predictions):
            raise UsageError(f"y_pred names the columns {predictions}, expected each only once.")

    def bind_columns(self, columns: dict[Name, ArrayLike]) -> Columns:
        return {binding: columns[binding.name] for binding in self.bindings}

    def _build_argument(self, argument: str, argument_columns: list[ArrayLike]) -> ArrayLike:
        if argument == "by":
            return dict(zip(map(str, self.columns["by"]), argument_columns))
        if argument == "unit":
            return argument_columns if len(argument_columns) > 1 else argument_columns[0]
        value: ArrayLike = argument_columns[0]
        if len(argument_columns) > 1:
            arrays = [_as_column(column) for column in argument_columns]
            value = NamedColumns(stack_columns(arrays, argument))
            value.names = self.columns[argument]
        if (declared := self.arguments.get(argument)) and declared.convert_column:
            value = (
                np.ma.filled(value)
                if len(argument_columns) > 1 and not np.ma.is_masked(value)
                else value
            )
            return declared.convert_column(value, argument)
        return value

    def update_metric(self, metric: Any, columns: Columns, first_row: int) -> int:
        """Update `metric` from `columns`. Returns the row count."""
        row_count = max(map(len, columns.values()))
        sliceable = {binding: _as_sliceable(column) for binding, column in columns.items()}
        for row_slice in thresholds.TABLE_BLOCK_ROWS.split_range(0, row_count):
            arguments: dict[str, ArrayLike] = dict.fromkeys(self.arguments)
            arguments |= self.constants
            try:
                for argument, names in self.columns.items():
                    argument_columns = [
                        sliceable[ColumnBinding(argument, name)][row_slice] for name in names
                    ]
                    arguments[argument] = self._build_argument(argument, argument_columns)
                getattr(metric, self.method.name)(**arguments)
            except InputError as error:
                names = self.columns.get(error.argument, [])
                column_suffix = f" (column {', '.join(map(repr, names))})" if names else ""
                row = None if error.row is None else first_row + row_slice.start + error.row
                raise type(error)(error.argument + column_suffix, error.problem, row) from None
        return row_count
