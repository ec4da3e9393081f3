"""Per-row terms of the score metrics."""

from __future__ import annotations

import numpy as np

from ..kernels.argmax import find_argmax
from ..kernels.decorators import Array, inline
from ..kernels.floats import EPSILON, exp, log, log1p
from .validators.score_kernels import (
    compute_column_rank,
    compute_softmax_denominator,
    compute_squared_distance,
)

# In a binary term, `y` is 1 for a positive row, and 0 or -1 for a negative row.


@inline
def compute_sigmoid(logit: float) -> float:
    exponential = exp(-abs(logit))
    return (1.0 if logit >= 0.0 else exponential) / (1.0 + exponential)


@inline
def compute_log_loss(y: float, p: float, _: float) -> tuple[float]:
    p = p if y > 0.0 else 1.0 - p
    return (-log(EPSILON if p < EPSILON else 1.0 - EPSILON if p > 1.0 - EPSILON else p),)


@inline
def compute_logit_log_loss(y: float, logit: float, _: float) -> tuple[float]:
    negative_margin = -logit if y > 0.0 else logit
    return ((negative_margin if negative_margin > 0.0 else 0.0) + log1p(exp(-abs(logit))),)


@inline
def compute_brier_loss(y: float, p: float, _: float) -> tuple[float]:
    error = 1.0 - p if y > 0.0 else p
    return (error * error,)


@inline
def compute_logit_brier_loss(y: float, logit: float, _: float) -> tuple[float]:
    error = compute_sigmoid(-logit if y > 0.0 else logit)
    return (error * error,)


@inline
def compute_binary_top_k(y: float, p: float, k: float) -> tuple[float]:
    return (1.0 if (k > 1.0) | ((p > 0.5) == (y > 0.0)) else 0.0,)


@inline
def compute_logit_top_k(y: float, logit: float, k: float) -> tuple[float]:
    return (1.0 if (k > 1.0) | ((logit > 0.0) == (y > 0.0)) else 0.0,)


@inline
def convert_logit_to_probability(_: float, logit: float, __: float) -> tuple[float]:
    return (compute_sigmoid(logit),)


@inline
def get_confidence_and_weight(confidence: float, _: float, __: float) -> tuple[float, float]:
    return confidence, 1.0


@inline
def compute_bin_index(confidence: float, outcome: int, bin_count: int) -> int:
    """Return `2 * bin_index + outcome`: each bin has one output per outcome, 0 and 1."""
    bin_index = np.int32(confidence * bin_count)
    return 2 * (bin_index if bin_index < bin_count else bin_count - 1) + outcome  # type: ignore[return-value]


@inline
def compute_row_log_loss(row: Array, column: int, _: float) -> float:
    return compute_log_loss(1.0, row[column], 0.0)[0]


@inline
def compute_row_cross_entropy(row: Array, column: int, _: float) -> float:
    max_score = row[find_argmax(row)]
    return log(compute_softmax_denominator(row, max_score)) + (max_score - row[column])


@inline
def compute_row_brier_loss(row: Array, column: int, _: float) -> float:
    return compute_squared_distance(row, column) / (2 if len(row) == 2 else 1)


@inline
def compute_row_top_k(row: Array, column: int, k: float) -> float:
    return 1.0 if compute_column_rank(row, column) < k else 0.0
