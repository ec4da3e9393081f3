"""The arguments of regression metrics, and of metrics of one value."""

from __future__ import annotations

import functools

from ..inputs.input_schema import ColumnType, InputArgument, InputSchema


@functools.cache
def create_regression_schema(is_elementwise: bool, quantile_count: int) -> InputSchema:
    arguments = (
        InputArgument("y_true", ColumnType.NUMBER),
        InputArgument("y_pred", ColumnType.NUMBER, values_per_target=quantile_count),
    )
    return InputSchema(arguments, (), is_elementwise, allows_ragged_samples=is_elementwise)


@functools.cache
def create_value_schema(is_elementwise: bool) -> InputSchema:
    value = InputArgument("value", ColumnType.NUMBER, description="the value, for mean")
    return InputSchema((value,), (), is_elementwise, allows_ragged_samples=is_elementwise)
