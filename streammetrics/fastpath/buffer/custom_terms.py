"""Evaluates custom terms on a small call, so that their values are buffered with its rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...inputs.arrays import FLOAT64, ArrayLike
from ...inputs.python_lists import try_convert_float_list
from ...kernels import thresholds
from ...kernels.decorators import Array
from ...state.protocol import Spec
from .columns import DISPATCH_TABLE

# Maps `y_true` and `y_pred` of a valid call to the term values to buffer.
TermEvaluator = Callable[[ArrayLike, ArrayLike], ArrayLike]


def _as_floats(value: ArrayLike) -> Array:
    """Return a float64 copy of `value`, which a term may modify."""
    value_type = value.__class__
    if value_type is np.ndarray:
        return value.astype(FLOAT64)
    is_long_list = value_type is list and thresholds.TERM_LIST_VALUES.is_exceeded_by(len(value))
    if is_long_list and (float_values := try_convert_float_list(value)) is not None:
        return float_values
    return np.array(
        value.numpy(force=True) if value_type is DISPATCH_TABLE.tensor_type else value, FLOAT64
    )


def build_term_evaluator(specs: list[Spec], width: int) -> TermEvaluator:
    """Return the evaluator of the terms in `specs`, for rows with `width` outputs."""
    shape, functions = (
        (-1, width) if width > 1 else -1,
        [spec.evaluate_custom_terms for spec in specs],
    )

    def stack_terms(targets: Array, predictions: Array) -> Array:
        return np.column_stack(
            [term_function(targets.copy(), predictions.copy()) for term_function in functions]
        )

    compute_terms = functions[0] if len(functions) == 1 else stack_terms

    def evaluate_terms(y_true: ArrayLike, y_pred: ArrayLike) -> ArrayLike:
        targets, predictions = _as_floats(y_true), _as_floats(y_pred)
        if width == 1 == targets.ndim == predictions.ndim:
            return compute_terms(targets, predictions)
        table = compute_terms(targets.reshape(shape), predictions.reshape(shape))
        return table if targets.ndim else table.item() if table.size == 1 else table[0]

    return evaluate_terms
