"""Validates predictions and labels separately, so that a row cannot fail after the join."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.metadata import NO_METADATA, StateMetadata
from ..core.stateful_metric import StatefulMetric
from ..errors import InputError, InputTypeError, UsageError
from ..inputs.arrays import (
    ArrayLike,
    as_numbers,
    broadcast_to_rows,
    create_shape_error,
    find_column_names,
    get_first_non_missing,
    get_shape,
)
from ..inputs.input_schema import ColumnType
from ..inputs.labels import (
    KeyTypeMask,
    Label,
    Labels,
    get_bool_parts,
    get_key_type_mask,
    read_labels,
)
from ..inputs.rows import Batch, InferredSchema, Rows
from ..inputs.validator import Call
from ..kernels.decorators import Array
from ..state.containers.group_by_state import GroupByState, raise_if_keys_collide
from ..state.containers.state_set import StateSet
from ..state.inferred_schema import merge_schemas
from ..state.transaction import Transaction
from ..state.vocabulary import Vocabulary
from ..wrappers.keys import read_keys, read_units
from .join_table import LABEL, PREDICTION

# A column of a `JoinInput`: labels, or a float array of shape (row_count, width).
Column = Labels | np.ndarray
ARGUMENT_NAMES = "y_pred", "y_true"
_TARGET_TYPES = ColumnType.NUMBER, ColumnType.LABEL, ColumnType.INDICATOR
_MAX_INFERRED_CLASS_COUNT = 4096


class JoinInput(NamedTuple):
    """A batch of one side of the join: predictions or labels. `times` is in microseconds."""

    ids: Labels
    times: Array
    values: Column
    # For predictions: the `w`, `by` and `unit` columns that were passed.
    extras: dict[str, Column]


def as_argument(column: Column) -> ArrayLike:
    return column if isinstance(column, Labels) or column.shape[1] > 1 else column[:, 0]


class JoinInputValidator:
    """Validates one side with a placeholder for the other, and tracks the rows' common schema."""

    def __init__(self, metric: StatefulMetric) -> None:
        self._metric, self._execution_plan = metric, metric._execution_plan
        schema = metric.input_schema
        if (
            schema.is_elementwise
            or list(schema.column_types) != ["y_true", "y_pred"]
            or schema.column_types["y_true"] not in _TARGET_TYPES
            or schema.column_types["y_pred"] not in (*_TARGET_TYPES, ColumnType.SCORE)
        ):
            raise UsageError(
                "Delayed requires a metric with one y_true (a number or a label) and one y_pred "
                f"for each row; got {metric.name}, which takes {schema.format_signature()}"
                f"{' for each element' * schema.is_elementwise}."
            )
        self._y_true, self._y_pred = schema.arguments
        self._has_labels = self._y_true.column_type is ColumnType.LABEL
        self._predicts_labels = self._has_labels and self._y_pred.column_type is ColumnType.LABEL
        self.widths: list[int | None] = [None, None]  # Per side; 0 means labels.
        self.metadata, self.keys = NO_METADATA, set[Label]()
        self._key_types = KeyTypeMask()
        self._inferred_schemas: list[InferredSchema] = [
            {} for _ in self._execution_plan.state_plan.specs
        ]

    def init_from_metric(self, metric: StatefulMetric) -> None:
        """Require later rows to match the schema and keys of the rows in `metric`."""
        with metric._read_state() as state:
            self._inferred_schemas = [
                dict(leaf.inferred_schema) for leaf in state.get_state_set().list_leaves()
            ]
            for layer in state.list_layers():
                if isinstance(layer, GroupByState):
                    self.keys = set(layer.get_keys().tolist())
                    self._key_types = get_key_type_mask(layer.get_keys())
        self.metadata = metric._metadata

    def read_values(
        self, value: ArrayLike, side: int, row_count: int, is_single_row: bool
    ) -> Column:
        name, shape = ARGUMENT_NAMES[side], get_shape(value)
        if isinstance(get_first_non_missing(value) if shape else value, dict):
            raise InputTypeError(name, "is a dict. Pass the positive label's score, or a vector.")
        shape = (1, *shape) if is_single_row and (shape != (1,)) else shape
        if not shape and side == LABEL:
            value, shape = [value] * row_count, (row_count,)
        if shape[:1] != (row_count,) or len(shape) > 2:
            raise create_shape_error(name, shape, f"there are {row_count} ids")
        are_labels = self._has_labels if side == LABEL else self._predicts_labels
        if are_labels and math.prod(shape) == row_count:
            return read_labels(value, name).reshape(-1)
        if find_column_names(value):
            return self._read_table(value, name)
        return np.array(as_numbers(value, name), np.float64).reshape(row_count, -1)

    def _read_table(self, table: ArrayLike, name: str) -> Array:
        """Match the columns by name now, since pending rows are stored without the names."""
        first, *others = (
            np.array(as_numbers(validator.reorder_columns(table), name), np.float64)
            for validator in self._execution_plan.state_plan.validators.values()
        )
        if not all(np.array_equal(first, other, equal_nan=True) for other in others):
            raise InputError(
                name, "has columns that the members order differently. Give all the same labels."
            )
        return first

    def read_extras(
        self, row_count: int, w: ArrayLike, keys: dict[str, ArrayLike]
    ) -> tuple[dict[str, Column], StateMetadata]:
        call, metadata = self.metadata.normalize_key_names(
            self._execution_plan.build_call(
                "update", self._execution_plan.append_keys((None,) * 3, keys)
            )
        )
        batch, extras = Batch([Rows((np.empty(row_count),))]), dict[str, Column]()
        if w is not None:
            extras["w"] = broadcast_to_rows(as_numbers(w, "w"), (row_count,), "w").astype(
                np.float64
            )[:, None]
        if "by" in call.keys:
            extras["by"] = group_keys = read_keys(call.keys["by"], "by", batch)
            metadata = metadata._replace(bool_key_indices=get_bool_parts(group_keys))
        if "unit" in call.keys:
            extras["unit"] = read_units(call.keys["unit"], batch)
        return extras, metadata

    def _create_placeholder(self, values: Column, side: int) -> ArrayLike:
        row_count, width = len(values), self.widths[PREDICTION]
        if not self._has_labels:
            quantile_count = self._y_pred.values_per_target
            value_width = 1 if isinstance(values, Labels) else values.shape[1]
            if side == PREDICTION:
                return np.ones(
                    (row_count, self.widths[LABEL] or (1 if quantile_count else value_width))
                )
            return np.ones((row_count, width or quantile_count or value_width))
        if isinstance(values, Labels) and (
            side == PREDICTION or (self._predicts_labels and not width)
        ):
            return values
        if side == PREDICTION:
            return Labels.from_values([self._y_true.example_label])[np.zeros(row_count, int)]
        # Before the first prediction, infer the width from the parameters or labels.
        if width is None:
            codes = values.codes if isinstance(values, Labels) and values.names is None else [0]
            max_label = int(np.max(codes))
            width = self._y_pred.scores_per_row or min(
                max_label + (max_label > 1), _MAX_INFERRED_CLASS_COUNT
            )
        return np.full((row_count, width), 1 / width) if width > 1 else np.full(row_count, 0.5)

    def validate_input(
        self, join_input: JoinInput, side: int, metadata: StateMetadata = NO_METADATA
    ) -> Callable[[], None]:
        """Raise if the inner metric would reject `join_input`.

        Return a callback that records its schema, to be called once the rows are added.
        """
        values, name = join_input.values, ARGUMENT_NAMES[side]
        width = 0 if isinstance(values, Labels) else values.shape[1]
        if self.widths[side] not in (None, width):
            raise InputError(
                name,
                f"has width {width}, expected {self.widths[side]} as in earlier calls (width 0 "
                "means labels).",
            )
        argument, placeholder = as_argument(values), self._create_placeholder(values, side)
        extras = {key: as_argument(column) for key, column in join_input.extras.items()}
        w, execution_plan = extras.pop("w", None), self._execution_plan
        call = Call(
            "update",
            (argument, placeholder, w) if side == LABEL else (placeholder, argument, w),
            {},
        )
        state_set, transaction = StateSet(execution_plan.state_plan, Vocabulary()), Transaction()
        state_set.resize_groups(1)
        state_set.stage_update(
            execution_plan.state_plan.validate_call(call, validate_finite=True), None, transaction
        )
        new_schemas = [
            dict(transaction.get_staged_value(state, "inferred_schema"))
            for state in state_set.states
        ]
        if side == LABEL and self.widths[PREDICTION] is None:
            new_schemas = [
                {
                    field_name: field_value
                    for field_name, field_value in schema.items()
                    if field_name != "columns"
                }
                for schema in new_schemas
            ]
        inferred_schemas = list(map(merge_schemas, self._inferred_schemas, new_schemas))
        if side == PREDICTION:
            for required_key in (
                ("by", "unit") if getattr(self._metric, "_finish_fn", None) else ("by",)
            ):
                if required_key in execution_plan.key_validators and required_key not in extras:
                    raise InputError(required_key, "is required with each prediction.")
        keys = extras.get("by")
        new_keys = (
            set()
            if keys is None
            else set(
                np.unique(keys.codes).tolist()
                if keys.names is None
                else keys.drop_unused_names().names
            )
            - self.keys
        )
        key_types = self._key_types
        if new_keys:
            key_types = key_types.merge_masks(get_key_type_mask(Labels.from_values(list(new_keys))))
        if new_keys and key_types.integers & key_types.strings:
            raise_if_keys_collide(new_keys, new_keys | self.keys)
        metadata = self.metadata.merge_with(metadata)

        def commit_schema() -> None:
            self.widths[side], self._inferred_schemas, self.metadata = (
                width,
                inferred_schemas,
                metadata,
            )
            self.keys |= new_keys
            self._key_types = key_types

        return commit_schema
