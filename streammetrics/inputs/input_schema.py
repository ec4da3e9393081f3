"""The declaration of a metric's update methods and their arguments.

File readers, wrappers, the command line and the adapters read it, so that they depend on no
metric family.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

from ..errors import UsageError
from .arrays import ArrayLike
from .labels import Label


class ColumnType(enum.StrEnum):
    """The type of an argument's values, which decides how a text file's cells are parsed."""

    SCORE = "score"  # A probability, a logit or another score of a class.
    NUMBER = "number"
    INDICATOR = "indicator"  # 0 or 1 for each of several labels.
    LABEL = "label"  # A class. In a text file, `1`, `1.0` and `true` are the same label.
    ID = "id"
    TEXT = "text"  # A string, which is never parsed, stripped or normalized.
    LIST = "list"  # A collection of ids in each row.


# The members of a collection may mix these types. The column is read as the first that occurs.
_COMPATIBLE_TYPES = ColumnType.SCORE, ColumnType.NUMBER, ColumnType.INDICATOR, ColumnType.LABEL


@dataclass(frozen=True)
class InputArgument:
    """An argument that has one value, or one vector, for each row."""

    name: str
    column_type: ColumnType
    # For `SchemaValidator`: takes a value that is valid for `column_type`. To reject it, returns
    # the end of the error message, such as "expected at least one word."
    validate: Callable[[ArrayLike], str | None] | None = None
    description: str = ""  # The help of its command-line flag.
    is_required: bool = True

    # How `evaluate` binds table columns to it.
    allows_multiple_columns: bool = True
    multi_column_type: ColumnType | None = None  # Replaces `column_type` for several columns.
    allows_constant: bool = False
    is_sparse: bool = False  # Whether records may omit it under any `nan_policy`.
    convert_column: Callable[[ArrayLike, str], ArrayLike] | None = None

    # What the metric's parameters imply about its values.
    has_string_labels: bool = False
    example_label: Label = 1  # A label that is neither rejected nor ignored.
    is_thresholded: bool = False  # Whether scores are only compared with a threshold.
    scores_per_row: int = 0  # 0 if the data decides.
    values_per_target: int = 0  # The length of an additional last axis, or 0 without one.

    def get_column_type(self, column_count: int) -> ColumnType:
        return (column_count > 1 and self.multi_column_type) or self.column_type


@dataclass(frozen=True)
class UpdateMethod:
    """A method that adds rows. `arguments` omits `w`, and is empty unless a table can supply it."""

    name: str
    arguments: tuple[InputArgument, ...] = ()
    takes_weights: bool = True
    # The argument that holds the model's output.
    prediction_argument: str = "y_pred"
    # Pairs that must not share a column, since any model would then get a perfect score.
    distinct_arguments: tuple[tuple[str, str], ...] = (("y_true", "y_pred"),)
    # If set, rows are stored by this argument, the first, and are pending until `finish`.
    unit_argument: str | None = None


@dataclass(frozen=True)
class InputSchema:
    """The arguments of `update`, other than `w` and the wrappers' keys, and any other methods."""

    arguments: tuple[InputArgument, ...]
    extra_methods: tuple[UpdateMethod, ...] = ()
    is_elementwise: bool = False  # Whether each element of a sample is a row.
    allows_ragged_samples: bool = False
    class_axis: int | None = None

    @cached_property
    def methods(self) -> dict[str, UpdateMethod]:
        """All update methods by name, starting with `update`."""
        methods = UpdateMethod("update", self.arguments), *self.extra_methods
        return {method.name: method for method in methods}

    @cached_property
    def column_types(self) -> dict[str, ColumnType]:
        """The type of each argument of `update`, by name."""
        return {argument.name: argument.column_type for argument in self.arguments}

    @cached_property
    def requires_prediction(self) -> bool:
        return "y_pred" in self.column_types

    @cached_property
    def unit_arguments(self) -> dict[str, str]:
        """The `unit_argument` of each method that has one, by method name."""
        return {
            method.name: method.unit_argument
            for method in self.extra_methods
            if method.unit_argument
        }

    def format_signature(self) -> str:
        arguments = (f"{name}: {column_type}" for name, column_type in self.column_types.items())
        return f"update({', '.join(arguments)})"


def merge_input_schemas(schemas: Iterable[InputSchema]) -> InputSchema:
    """Return the schema of metrics that receive the same calls. Raise if no call suits all."""
    return reduce(_merge_schema_pair, schemas)


def _merge_schema_pair(first: InputSchema, second: InputSchema) -> InputSchema:
    if first is second or first == second:
        return first
    if (
        list(first.column_types) != list(second.column_types)
        or first.extra_methods != second.extra_methods
        or not all(
            left == right or (left in _COMPATIBLE_TYPES and right in _COMPATIBLE_TYPES)
            for left, right in zip(first.column_types.values(), second.column_types.values())
        )
    ):
        raise UsageError(
            f"the metrics take different arguments: {first.format_signature()} and "
            f"{second.format_signature()}. Put them in separate collections."
        )
    return replace(
        first,
        arguments=tuple(map(_merge_arguments, first.arguments, second.arguments)),
        is_elementwise=first.is_elementwise or second.is_elementwise,
        allows_ragged_samples=first.allows_ragged_samples and second.allows_ragged_samples,
    )


def _merge_arguments(first: InputArgument, second: InputArgument) -> InputArgument:
    if first == second:
        return first

    def merge_types(column_count: int) -> ColumnType:
        left, right = first.get_column_type(column_count), second.get_column_type(column_count)
        return left if left == right else min(left, right, key=_COMPATIBLE_TYPES.index)

    return replace(
        first,
        column_type=merge_types(1),
        multi_column_type=merge_types(2),
        has_string_labels=first.has_string_labels or second.has_string_labels,
        is_thresholded=first.is_thresholded and second.is_thresholded,
        scores_per_row=first.scores_per_row or second.scores_per_row,
        values_per_target=first.values_per_target or second.values_per_target,
    )
