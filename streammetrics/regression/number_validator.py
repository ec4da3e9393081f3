"""Validates targets and predictions, and reshapes them to (rows, outputs)."""

from __future__ import annotations

import math
from typing import Protocol

from ..errors import InputError
from ..inputs.arrays import as_numbers, create_shape_error, get_shape, normalize_shape
from ..inputs.domains import (
    ABSENT,
    REAL,
    CallSchema,
    NumericDomain,
    create_numeric_argument,
    create_weight_argument,
)
from ..inputs.encodings import CopyEncoding
from ..inputs.rows import InferredSchema, RowFilter, Rows
from ..inputs.validator import Call, InputValidator, Shape
from .schema import create_regression_schema, create_value_schema

# A value of `quantile_count`: the last axis may have any length.
ANY_LENGTH = -1


class NumberParams(Protocol):
    nan_policy: str
    elementwise: bool


def _check_axes(name: str, shape: Shape) -> None:
    if len(shape) > 2 or 0 in shape[1:]:
        raise InputError(
            name, f"has shape {shape}. Pass (rows,) or (rows, outputs); or set elementwise=True."
        )


class RegressionValidator(InputValidator[Rows]):
    """If `quantile_count` > 0, predictions have an additional last axis of that length."""

    has_custom_terms = False

    def __init__(
        self, metric: NumberParams, target_domain: NumericDomain = REAL,
        prediction_domain: NumericDomain = REAL, quantile_count: int = 0,
        defers_validation: bool = True,
    ) -> None:  # fmt: skip
        """With `defers_validation`, out-of-domain values are detected by non-finite terms."""
        super().__init__(
            metric.nan_policy,
            target_domain,
            prediction_domain,
            quantile_count,
            defers_validation,
            metric.elementwise,
        )
        self.is_elementwise = metric.elementwise
        self.input_schema = create_regression_schema(metric.elementwise, max(quantile_count, 0))
        self._target_domain, self._prediction_domain = target_domain, prediction_domain
        self._quantiles, self._defers_validation = quantile_count, defers_validation

    @staticmethod
    def _count_predictions_per_target(target_shape: Shape, prediction_shape: Shape) -> int:
        """Return the number of predictions per target, or 0 if the shapes are equal."""
        has_same_shape = normalize_shape(target_shape) == normalize_shape(prediction_shape)
        return 0 if has_same_shape or not prediction_shape else prediction_shape[-1]

    def validate_call(self, call: Call, validate_finite: bool) -> Rows:
        args = call.args
        y, p = as_numbers(args[0], "y_true"), as_numbers(args[1], "y_pred")
        if not self.is_elementwise:
            _check_axes("y_true", y.shape)
        shape, quantile_count = normalize_shape(y.shape), self._quantiles
        if quantile_count == ANY_LENGTH:
            quantile_count = self._count_predictions_per_target(y.shape, p.shape)
        if quantile_count and not (
            y.size == p.size == 0 or (quantile_count == 1 and p.shape == y.shape)
        ):
            if p.shape[-1:] != (quantile_count,) or normalize_shape(p.shape[:-1]) != shape:
                expected = (
                    f"{quantile_count} quantile(s) for y_true of shape {y.shape} need "
                    f"{(*y.shape, quantile_count)}"
                )
                raise create_shape_error("y_pred", p.shape, expected)
        elif p.shape != y.shape and normalize_shape(p.shape) != shape and (y.size or p.size):
            raise create_shape_error("y_pred", p.shape, f"y_true has shape {y.shape}")
        row_shape, output_count = (
            (shape, 1) if self.is_elementwise else (shape[:1], math.prod(shape[1:]))
        )
        row_filter = RowFilter(row_shape, args[2], self.omits_missing)
        y, p = (
            y.reshape(row_filter.size, output_count),
            p.reshape(row_filter.size, output_count * (quantile_count or 1)),
        )
        if validate_finite or self.omits_missing or not self._defers_validation:
            row_filter.validate_numbers(y, self._target_domain, "y_true")
            p = row_filter.validate_numbers(p, self._prediction_domain, "y_pred")
        return row_filter.select_valid_rows(y, p)

    def infer_call_schema(self, call: Call, inferred_schema: InferredSchema) -> CallSchema | None:
        output_shape, quantile_count = (
            normalize_shape(get_shape(call.args[0]))[1:],
            self._quantiles,
        )
        if quantile_count == ANY_LENGTH:
            quantile_count = self._count_predictions_per_target(
                get_shape(call.args[0]), get_shape(call.args[1])
            )
            if quantile_count and self.has_custom_terms:
                return None
        if output_shape and (quantile_count > 1 or self.is_elementwise):
            return None
        may_omit = self.omits_missing and self._defers_validation
        options = {"allows_unbatched": not output_shape, "allows_missing": may_omit}
        targets = create_numeric_argument(self._target_domain, output_shape, **options)
        predictions = create_numeric_argument(
            self._prediction_domain, output_shape or (quantile_count or 1,), **options
        )
        weights = create_weight_argument(call.args[2], allows_zero=self._defers_validation)
        return CallSchema("update", (targets, predictions, weights))

    def describe_encoding(self, call_schema: CallSchema) -> CopyEncoding:
        return CopyEncoding(tuple((i, range(call_schema.arguments[i].width)) for i in (0, 1)))


class ValueValidator(InputValidator[Rows]):
    def __init__(self, metric: NumberParams, defers_validation: bool = True) -> None:
        super().__init__(metric.nan_policy, defers_validation, metric.elementwise)
        self._defers_validation, self.is_elementwise = defers_validation, metric.elementwise
        self.input_schema = create_value_schema(metric.elementwise)

    def validate_call(self, call: Call, validate_finite: bool) -> Rows:
        values = as_numbers(call.args[0], "value")
        if not self.is_elementwise:
            _check_axes("value", values.shape)
        shape = values.shape or (1,)
        row_filter = RowFilter(
            shape if self.is_elementwise else shape[:1], call.args[2], self.omits_missing
        )
        values = values.reshape(row_filter.size, 1 if self.is_elementwise else math.prod(shape[1:]))
        if validate_finite or self.omits_missing or not self._defers_validation:
            row_filter.validate_numbers(values, REAL, "value")
        return row_filter.select_valid_rows(values)

    def infer_call_schema(self, call: Call, inferred_schema: InferredSchema) -> CallSchema | None:
        output_shape = normalize_shape(get_shape(call.args[0]))[1:]
        if output_shape and self.is_elementwise:
            return None
        values = create_numeric_argument(
            REAL, output_shape, allows_unbatched=not output_shape, allows_missing=self.omits_missing
        )
        return CallSchema("update", (values, ABSENT, create_weight_argument(call.args[2])))

    def describe_encoding(self, call_schema: CallSchema) -> CopyEncoding:
        return CopyEncoding(((0, range(call_schema.arguments[0].width)),))
