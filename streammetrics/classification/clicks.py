"""Metrics of click models: binary probabilities against the observed rate."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ..core.value_range import NON_NEGATIVE
from ..errors import InputError
from ..inputs.domains import REAL, CallSchema
from ..inputs.encodings import Encoding
from ..inputs.rows import Rows
from ..inputs.validator import Call
from ..kernels.decorators import Compiled, Values, inline
from ..kernels.floats import compute_logs, divide_or_default
from ..state.protocol import Spec
from ..state.sums.sums_view import SumsView
from ..state.sums.term_sums import SumsSpec
from ..state.sums.terms import Term
from .from_scores import PROBABILITY_REQUIREMENTS, ScoreMetric
from .score_terms import compute_log_loss, compute_logit_log_loss, compute_sigmoid
from .validators.score_validator import FINITE_LOSS, Scores


@inline
def compute_loss_and_outcome(y: float, p: float, _: float) -> tuple[float, float]:
    return y * compute_log_loss(1.0, p, 0.0)[0] + (1.0 - y) * compute_log_loss(0.0, p, 0.0)[0], y


@inline
def compute_logit_loss_and_outcome(y: float, logit: float, _: float) -> tuple[float, float]:
    return compute_logit_log_loss(logit, logit, 0.0)[0] + abs(logit) * (
        1.0 - y if logit > 0.0 else y
    ), y


@inline
def get_probability_and_outcome(y: float, p: float, _: float) -> tuple[float, float]:
    return p, y


@inline
def compute_sigmoid_and_outcome(y: float, logit: float, _: float) -> tuple[float, float]:
    return compute_sigmoid(logit), y


class _OutcomeSpec(SumsSpec):
    def extract_rows(self, validated: Scores, call: Call) -> Rows:
        if validated.matrix is not None:
            raise InputError(
                "y_pred",
                f"has a score for each class ({validated.matrix.width} columns); expected one "
                "score per row. Set pos_label to select a column.",
            )
        outcomes = validated.targets if validated.soft_targets is None else validated.soft_targets
        return validated.rows.with_columns(
            outcomes.astype(np.float64)[:, None], validated.values[:, None]
        )

    def describe_encoding(self, call_schema: CallSchema) -> Encoding | None:
        return None


class _ClickMetric(ScoreMetric):
    _requirements, _value_range = PROBABILITY_REQUIREMENTS, NON_NEGATIVE
    _supports_group_view = False
    # The term functions for probabilities and for logits, indexed by `from_logits`.
    _term_functions: ClassVar[tuple[Compiled, Compiled]]

    def _create_spec(self) -> Spec:
        term = Term(self._term_functions[self.from_logits], REAL, REAL, sums=("value", "outcome"))
        return _OutcomeSpec(self._create_validator(), term)


class NormalizedEntropy(_ClickMetric):
    """The binary log loss divided by the log loss of always predicting the observed rate.

    It is NaN if `y_true` has only one class.

    >>> NormalizedEntropy()([1, 0], [0.5, 0.5])
    1.0
    """

    bigger_is_better = False
    _requirements = PROBABILITY_REQUIREMENTS | {FINITE_LOSS}
    _term_functions = compute_loss_and_outcome, compute_logit_loss_and_outcome

    def _compute_value(self, view: SumsView) -> Values:
        rate = view.compute_mean(1)
        return divide_or_default(
            view.compute_mean(0), -rate * compute_logs(rate) - (1 - rate) * compute_logs(1 - rate)
        )


class CalibrationRatio(_ClickMetric):
    """The sum of the probabilities divided by the sum of the outcomes. The optimum is 1.

    >>> CalibrationRatio()([1, 0], [0.75, 0.5])
    1.25
    """

    bigger_is_better = None
    _term_functions = get_probability_and_outcome, compute_sigmoid_and_outcome

    def _compute_value(self, view: SumsView) -> Values:
        return view.compute_mean(0, denominator_slot=1)
