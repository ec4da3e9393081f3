"""The base class for custom regression metrics."""

from __future__ import annotations

import inspect

import numpy as np

from ..core.custom_metrics import (
    check_finite_terms,
    copy_without_state,
    get_identity_key,
    to_term_matrix,
)
from ..core.parameters import get_signature
from ..errors import UsageError
from ..inputs.arrays import FLOAT64, create_shape_error
from ..inputs.rows import Rows
from ..inputs.validator import Call
from ..kernels.decorators import Array, Values
from ..state.protocol import Spec
from ..state.sums.sums_view import SumsView
from ..state.sums.term_sums import SumsSpec
from ..state.sums.terms import VALUE
from .number_validator import ANY_LENGTH, RegressionValidator
from .regression_metric import RegressionMetric

_FORMULA_ARITY_MESSAGE = "formula must take one argument for each value that term returns."


class _CustomTermValidator(RegressionValidator):
    has_custom_terms = True


class _CustomTermSpec(SumsSpec):
    has_custom_terms = True

    def __init__(self, metric: MeanMetric) -> None:
        validator = _CustomTermValidator(metric, quantile_count=ANY_LENGTH, defers_validation=False)
        super().__init__(validator, VALUE, get_identity_key(metric), column_count=1)
        # Suppress floating-point warnings: non-finite values are checked afterwards.
        self._term_function = np.errstate(all="ignore")(copy_without_state(metric).term)

    def evaluate_custom_terms(self, y_true: Array, y_pred: Array) -> Array:
        terms = self._term_function(y_true, y_pred)
        is_float64_vector = (
            terms.__class__ is np.ndarray and terms.dtype is FLOAT64 and terms.ndim == 1
        )
        return (
            terms
            if is_float64_vector and len(terms) == len(y_true)
            else to_term_matrix(terms, len(y_true))
        )

    def extract_rows(self, validated: Rows, call: Call) -> Rows:
        if call.terms is not None:
            return validated.with_columns(call.terms[self.key])
        if not len(validated):
            return validated.with_columns(np.zeros((0, 1)))
        y, p = (
            np.array(column[:, 0] if column.shape[1] == 1 else column, np.float64)
            for column in validated.columns
        )
        if has_prediction_axis := p.size > y.size:
            p = p.reshape(*y.shape, -1)
        try:
            terms = self._term_function(y, p)
        except ValueError as error:
            if not has_prediction_axis:
                raise
            raise create_shape_error(
                "y_pred", p.shape, f"term failed for y_true of shape {y.shape}"
            ) from error
        if (
            has_prediction_axis
            and np.ndim(terms[0] if isinstance(terms, tuple) else terms) > y.ndim
        ):
            raise create_shape_error(
                "y_pred", p.shape, f"term must return one value per element of y_true, {y.shape}"
            )
        check_finite_terms(values := to_term_matrix(terms, len(y)), validated)
        rows = validated.with_columns(values)
        rows.inferred_schema = {"terms": len(terms) if isinstance(terms, tuple) else 1}
        return rows


class MeanMetric(RegressionMetric):
    """Base class for a custom `term`. It provides merging, storage, collections and wrappers.

    >>> class Huber(MeanMetric):
    ...     def __init__(self, delta=1.0, **params):
    ...         super().__init__(**params)
    ...         self.delta = delta
    ...
    ...     def term(self, y_true, y_pred):
    ...         error = np.abs(y_true - y_pred)
    ...         clipped = np.minimum(error, self.delta)
    ...         return clipped * (error - clipped / 2)
    >>> m = Huber()
    >>> m.update([0, 0], [1, 3])
    >>> m
    huber: 1.5
    """

    def term(self, y_true: Array, y_pred: Array) -> Values:
        """Compute each row's value, or a tuple of values, from float64 arrays of valid rows.

        Multiple predictions per target are on the last axis of `y_pred`.
        """
        raise NotImplementedError

    def formula(self, *means: Array) -> Values:
        """Compute the result from the weighted mean of each term, elementwise on arrays."""
        if len(means) != 1:
            raise UsageError(_FORMULA_ARITY_MESSAGE)
        return means[0]

    def _create_spec(self) -> Spec:
        return _CustomTermSpec(self)

    @property
    def _supports_group_view(self) -> bool:  # type: ignore[override]
        return type(self).formula is MeanMetric.formula

    def _compute_value(self, view: SumsView) -> Values:
        means = view.compute_mean()
        if view.is_single_group or not view.state.row_count:
            return means
        term_count = int(view.state.inferred_schema.get("terms") or self._count_terms())
        try:
            get_signature(self.formula).bind(*range(term_count))
        except TypeError:
            raise UsageError(_FORMULA_ARITY_MESSAGE) from None
        return np.asarray(
            self.formula(*(means[:, i::term_count] for i in range(term_count))), np.float64
        )

    def _count_terms(self) -> int:
        """Infer the term count from `formula` or `term`, for a state that does not record it."""
        code = self.formula.__code__
        if not code.co_flags & inspect.CO_VARARGS or type(self).formula is MeanMetric.formula:
            return max(code.co_argcount - 1, 1)
        terms = self.term(np.ones(1), np.ones(1))
        return len(terms) if isinstance(terms, tuple) else 1
