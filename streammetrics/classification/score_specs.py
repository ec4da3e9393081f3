"""Specs that convert a batch of scores to the rows that score metrics sum."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..core.custom_metrics import check_finite_terms
from ..inputs.arrays import as_numbers
from ..inputs.domains import REAL, CallSchema
from ..inputs.encodings import ClassOutput, Encoding
from ..inputs.rows import Rows
from ..inputs.validator import Call
from ..kernels.decorators import Array, Compiled, Kernel
from ..state.scores.histogram_data import IGNORED_TARGET
from ..state.sums.sums_view import sum_outputs
from ..state.sums.term_sums import SumsSpec
from ..state.sums.terms import NONNEGATIVE_VALUE, TWO_VALUES, Term, TermFunction
from .score_terms import (
    compute_bin_index,
    compute_log_loss,
    compute_logit_log_loss,
    convert_logit_to_probability,
)
from .validators.score_matrix import ScoreMatrix
from .validators.score_validator import Scores, ScoreValidator


def _evaluate_term(
    function: TermFunction, rows: Rows, targets: Array, values: Array, parameter: float = 0.0
) -> Array:
    term = Term(function, REAL, REAL, parameters=(parameter,))
    return term.compute_values(
        rows.with_columns(targets[:, None], values[:, None]), weighted=False
    )[0]


class RowValueSpec(SumsSpec):
    """The mean of `binary_term`, or of one value per row of class scores.

    `matrix_function` computes those values for a batch. The optional `row_function` computes the
    value of one row inside a kernel.
    """

    validator: ScoreValidator

    def __init__(
        self, validator: ScoreValidator, binary_term: TermFunction,
        matrix_function: Callable[[Scores, ScoreMatrix, RowValueSpec], Array],
        row_function: Compiled | None, parameter: float = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(validator, NONNEGATIVE_VALUE, binary_term, parameter, column_count=1)
        self.binary_term, self.parameter = binary_term, parameter
        self._matrix_function, self._row_function = matrix_function, row_function

    def extract_rows(self, validated: Scores, call: Call) -> Rows:
        if validated.matrix is None:
            values = _evaluate_term(
                self.binary_term,
                validated.rows,
                validated.targets,
                validated.values,
                self.parameter,
            )
        else:
            values = self._matrix_function(validated, validated.matrix, self)
        return validated.rows.with_columns(values[:, None])

    def describe_encoding(self, call_schema: CallSchema) -> Encoding | None:
        encoding = self.validator.describe_score_encoding(
            call_schema, ClassOutput.VALUE, self.parameter
        )
        if encoding is None:
            return None
        function = self.binary_term if encoding.is_binary else self._row_function
        return None if function is None else encoding._replace(function=function)


class MultilabelLossSpec(SumsSpec):
    """The sum of `binary_term` over a row's non-ignored labels, and their count."""

    def __init__(self, validator: ScoreValidator, binary_term: TermFunction) -> None:
        super().__init__(validator, TWO_VALUES, binary_term)
        self._binary_term = binary_term

    def extract_rows(self, validated: Scores, call: Call) -> Rows:
        targets, is_valid = validated.targets, validated.targets != IGNORED_TARGET
        terms = _evaluate_term(
            self._binary_term, Rows(()), targets.ravel(), validated.values.ravel()
        )
        sums = sum_outputs(terms.reshape(targets.shape) * is_valid)
        return validated.rows.with_columns(
            sums[:, None], is_valid.sum(axis=1, dtype=np.float64)[:, None]
        )


class SoftLabelLossSpec(SumsSpec):
    """A loss against target probabilities (`soft_labels=True`)."""

    validator: ScoreValidator

    def __init__(
        self, validator: ScoreValidator, loss: Callable[[Scores, Array, bool], Array]
    ) -> None:
        super().__init__(validator, NONNEGATIVE_VALUE, loss, column_count=1)
        self._loss = loss

    def extract_rows(self, validated: Scores, call: Call) -> Rows:
        assert validated.soft_targets is not None
        with np.errstate(all="ignore"):
            values = self._loss(
                validated, validated.soft_targets.astype(np.float64), self.validator.from_logits
            )[:, None]
        check_finite_terms(values, validated.rows)
        return validated.rows.with_columns(values)


def compute_soft_log_losses(scores: Scores, soft_targets: Array, from_logits: bool) -> Array:
    if (matrix := scores.matrix) is None:
        term = compute_logit_log_loss if from_logits else compute_log_loss
        negative, positive = (
            _evaluate_term(term, scores.rows, np.full(len(soft_targets), y), scores.values)
            for y in (0.0, 1.0)
        )
        return soft_targets * positive + (1 - soft_targets) * negative
    score_array = as_numbers(matrix.scores, "y_pred")
    if from_logits:
        losses = matrix.compute_cross_entropies(matrix.best)[:, None] + (
            matrix.gather_scores(matrix.best)[:, None] - score_array
        )
    else:
        losses = _evaluate_term(
            compute_log_loss, Rows(()), np.ones(score_array.size), score_array.ravel()
        ).reshape(score_array.shape)
    return sum_outputs(np.where(soft_targets > 0, soft_targets * losses, 0.0))


def compute_soft_squared_errors(scores: Scores, soft_targets: Array, from_logits: bool) -> Array:
    if (matrix := scores.matrix) is None:
        p = (
            _evaluate_term(convert_logit_to_probability, scores.rows, soft_targets, scores.values)
            if from_logits
            else scores.values
        )
        return (p - soft_targets) ** 2
    errors = matrix.compute_probabilities(from_logits) - soft_targets
    return sum_outputs(errors * errors) / (2 if matrix.width == 2 else 1)


def compute_multiclass_log_losses(scores: Scores, matrix: ScoreMatrix, spec: RowValueSpec) -> Array:
    if spec.validator.from_logits:
        return matrix.compute_cross_entropies(scores.targets)
    ones = np.ones(len(scores.targets), np.uint8)
    return _evaluate_term(compute_log_loss, scores.rows, ones, matrix.gather_scores(scores.targets))


def compute_multiclass_squared_errors(
    scores: Scores, matrix: ScoreMatrix, spec: RowValueSpec
) -> Array:
    distances = matrix.compute_squared_distances(scores.targets, spec.validator.from_logits)
    return distances / 2 if matrix.width == 2 else distances


def compute_multiclass_top_k(scores: Scores, matrix: ScoreMatrix, spec: RowValueSpec) -> Array:
    return (matrix.compute_ranks(scores.targets) < spec.parameter) * 1.0


@Kernel
def _assign_bins(confidence: Array, outcomes: Array, bin_count: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = compute_bin_index(np.float64(confidence[i]), outcomes[i], bin_count)


class CalibrationSpec(SumsSpec):
    validator: ScoreValidator

    def extract_rows(self, validated: Scores, call: Call) -> Rows:
        rows, outcomes, confidence, matrix, _ = validated
        if matrix is not None:
            outcomes = (matrix.best == outcomes).view(np.uint8)
            confidence = (
                1 / matrix.softmax_totals
                if self.validator.from_logits
                else matrix.gather_scores(matrix.best)
            )
        elif self.validator.from_logits:
            confidence = _evaluate_term(convert_logit_to_probability, rows, outcomes, confidence)
        bins = np.empty(len(outcomes), np.int32)
        _assign_bins(confidence, outcomes, self.bins // 2, bins)
        return rows.with_columns(confidence[:, None], confidence[:, None], bins)

    def describe_encoding(self, call_schema: CallSchema) -> Encoding | None:
        if self.validator.from_logits:
            return None
        encoding = self.validator.describe_score_encoding(
            call_schema, ClassOutput.CALIBRATION_BIN, float(self.bins // 2)
        )
        return encoding and encoding._replace(function=compute_bin_index)
