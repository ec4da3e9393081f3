"""Metrics that average a term of each row's scores."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..core.parameters import Param, validate_bool, validate_integer
from ..core.value_range import NON_NEGATIVE, PROPORTION, ValueRange
from ..inputs.domains import REAL
from ..kernels.decorators import Array, Compiled, Values
from ..kernels.floats import compute_exp
from ..state.protocol import Spec
from ..state.sums.sums_view import SumsView, sum_outputs
from ..state.sums.term_sums import Sums
from ..state.sums.terms import Term, TermFunction
from .class_metric import ClassificationMetric
from .score_specs import (
    CalibrationSpec,
    MultilabelLossSpec,
    RowValueSpec,
    SoftLabelLossSpec,
    compute_multiclass_log_losses,
    compute_multiclass_squared_errors,
    compute_multiclass_top_k,
    compute_soft_log_losses,
    compute_soft_squared_errors,
)
from .score_terms import (
    compute_binary_top_k,
    compute_brier_loss,
    compute_log_loss,
    compute_logit_brier_loss,
    compute_logit_log_loss,
    compute_logit_top_k,
    compute_row_brier_loss,
    compute_row_cross_entropy,
    compute_row_log_loss,
    compute_row_top_k,
    get_confidence_and_weight,
)
from .validators.indicator_validator import MultilabelScoreValidator
from .validators.score_matrix import ScoreMatrix
from .validators.score_validator import (
    BINARY_PROBABILITIES,
    CLASS_PROBABILITIES,
    FINITE_LOSS,
    FIXED_COLUMNS,
    OTHER_COLUMNS,
    Scores,
    ScoreValidator,
)

PROBABILITY_REQUIREMENTS = {BINARY_PROBABILITIES, CLASS_PROBABILITIES}


class ScoreMetric(ClassificationMetric):
    """A metric of true labels and scores.

    Args:
        from_logits: Whether the scores are logits, and not probabilities.
    """

    _requirements: ClassVar[set[str]]
    # The statistics required of each row of class scores, besides the maximum and the true
    # label's score. None means that the entire row is required.
    _row_statistics: tuple[str, ...] | None = None

    def __init__(self, *, from_logits: bool = False, **params: Param) -> None:
        super().__init__(**params)
        self.from_logits = validate_bool("from_logits", from_logits)

    def _create_validator(self) -> ScoreValidator:
        return ScoreValidator(self, self._requirements)

    @cached_property
    def _cached_spec(self) -> Spec:  # type: ignore[override]
        spec = self._create_spec()
        validator = spec.validator
        if (
            self._row_statistics is not None
            and type(validator) is ScoreValidator
            and not validator.needs_full_rows
        ):
            statistics = {"own", "total" if self.from_logits else "fault", *self._row_statistics}
            if "distance" in statistics and self.from_logits:
                statistics ^= {"distance", "distance of logits"}
            spec.required_row_features = frozenset(statistics)
        return spec

    def _compute_value(self, view: SumsView) -> Values:
        return view.compute_mean()


class MultilabelScoreMetric(ScoreMetric):
    """A metric of scores that may have several true labels in a row.

    Args:
        multilabel: Whether both arguments are `(rows, labels)`, with each column a separate
            binary problem.
    """

    def __init__(self, *, multilabel: bool = False, **params: Param) -> None:
        super().__init__(**params)
        self.multilabel = self._validate_multilabel(multilabel)

    def _create_validator(self) -> ScoreValidator:
        if not self.multilabel:
            return super()._create_validator()
        # Specs use only its output, which is `Scores` too.
        return MultilabelScoreValidator(self, self._requirements)  # type: ignore[return-value]


class _LossMetric(MultilabelScoreMetric):
    bigger_is_better = False

    def _create_loss_spec(
        self,
        binary_term: TermFunction,
        soft_loss: Callable[..., Array],
        matrix_function: Callable[[Scores, ScoreMatrix, RowValueSpec], Array],
        row_function: Compiled | None,
    ) -> Spec:
        if self.multilabel:
            return MultilabelLossSpec(self._create_validator(), binary_term)
        if self.soft_labels:
            return SoftLabelLossSpec(self._create_validator(), soft_loss)
        return RowValueSpec(self._create_validator(), binary_term, matrix_function, row_function)

    def _compute_value(self, view: SumsView) -> Values:
        return view.compute_mean(0, denominator_slot=1) if self.multilabel else view.compute_mean()


class LogLoss(_LossMetric):
    """The mean negative log of the true label's probability.

    Probabilities are clipped at float64's epsilon, regardless of their dtype. Logits are not
    clipped, and an infinite logit that gives the true label probability 0 raises under any
    `nan_policy`. With `multilabel`, it is the mean over all entries.

    >>> m = LogLoss()
    >>> m.update([1, 0], [0.9, 0.2])
    >>> m
    log_loss: 0.164252
    """

    _value_range = NON_NEGATIVE
    bigger_is_better = False
    _requirements, _row_statistics = PROBABILITY_REQUIREMENTS | {FINITE_LOSS}, ()

    def _create_spec(self) -> Spec:
        if self.from_logits:
            return self._create_loss_spec(
                compute_logit_log_loss,
                compute_soft_log_losses,
                compute_multiclass_log_losses,
                compute_row_cross_entropy,
            )
        return self._create_loss_spec(
            compute_log_loss,
            compute_soft_log_losses,
            compute_multiclass_log_losses,
            compute_row_log_loss,
        )


class Perplexity(LogLoss):
    """The exponential of the log loss.

    >>> import numpy as np
    >>> m = Perplexity(from_logits=True, class_axis=-1, ignore_index=-100)
    >>> round(m([[3, 0, -100]], np.zeros((1, 3, 50))), 6)
    50.0
    """

    _value_range = ValueRange(1.0)

    def _compute_value(self, view: SumsView) -> Values:
        return compute_exp(super()._compute_value(view))


class BrierScore(_LossMetric):
    """The mean squared difference between probabilities and outcomes.

    It is summed over three or more classes, and halved for two. With `multilabel`, it is the mean
    over all entries.

    >>> BrierScore()([1, 0], [0.5, 0.0])
    0.125
    """

    _value_range = ValueRange(0.0, 2.0)
    bigger_is_better = False
    _requirements, _row_statistics = (
        PROBABILITY_REQUIREMENTS | {FIXED_COLUMNS, OTHER_COLUMNS},
        ("distance",),
    )

    def _create_spec(self) -> Spec:
        if self.from_logits:
            return self._create_loss_spec(
                compute_logit_brier_loss,
                compute_soft_squared_errors,
                compute_multiclass_squared_errors,
                None,
            )
        return self._create_loss_spec(
            compute_brier_loss,
            compute_soft_squared_errors,
            compute_multiclass_squared_errors,
            compute_row_brier_loss,
        )


class TopKAccuracy(ScoreMetric):
    """The fraction of rows whose true label is among the top `k` of any finite class scores.

    Ties resolve to the lower column index; scikit-learn resolves them to the higher one.

    Args:
        k: The number of classes that count as predicted.

    >>> TopKAccuracy(2)([0, 2], [[0.3, 0.6, 0.1], [0.3, 0.6, 0.1]])
    0.5
    """

    _value_range = PROPORTION
    _requirements: ClassVar[set[str]] = {BINARY_PROBABILITIES, OTHER_COLUMNS}
    _row_statistics = ("rank",)

    def __init__(self, k: int = 5, **params: Param) -> None:
        super().__init__(**params)
        self.k = validate_integer("k", k)

    @property
    def name(self) -> str:
        return f"{super().name}@{self.k}"

    def _create_spec(self) -> Spec:
        binary_term = compute_logit_top_k if self.from_logits else compute_binary_top_k
        return RowValueSpec(
            self._create_validator(),
            binary_term,
            compute_multiclass_top_k,
            compute_row_top_k,
            float(self.k),
        )


class CalibrationError(ScoreMetric):
    """The mean absolute difference between confidence and frequency, over equal-width bins.

    The confidence is the positive label's probability if the scores are binary, else the maximum.

    Args:
        n_bins: The number of bins, up to 1,000.

    >>> CalibrationError(n_bins=2)([1, 0], [0.75, 0.75])
    0.25
    """

    _value_range = ValueRange(0.0, 1.0)
    bigger_is_better = False
    _requirements, _row_statistics = PROBABILITY_REQUIREMENTS | {FIXED_COLUMNS, OTHER_COLUMNS}, ()

    def __init__(self, n_bins: int = 15, **params: Param) -> None:
        super().__init__(**params)
        self.n_bins = validate_integer("n_bins", n_bins, high=1000)

    def _create_spec(self) -> Spec:
        term = Term(get_confidence_and_weight, REAL, REAL, sums=("confidence", "weight"))
        return CalibrationSpec(self._create_validator(), term, bins=2 * self.n_bins)

    @staticmethod
    def _compute_bin_totals(view: SumsView) -> tuple[Array, Array, Array]:
        """Return (confidence, positives, weight) per bin, as fractions of the total weight."""
        confidence, weight = view.compute_mean(0), view.compute_mean(1)
        positives = weight[:, 1::2]
        return confidence[:, ::2] + confidence[:, 1::2], positives, weight[:, ::2] + positives

    def _compute_value(self, view: SumsView) -> Values:
        confidence, positives, _ = self._compute_bin_totals(view)
        return sum_outputs(np.abs(confidence - positives))

    def curve(self) -> tuple[Array, Array, Array]:
        """Return the mean confidence, frequency and fraction of rows of each non-empty bin."""
        with self._read_state() as state, np.errstate(all="ignore"):
            leaf = self._get_leaf(state)
            assert isinstance(leaf, Sums)
            confidence, positives, weight_fraction = self._compute_bin_totals(SumsView(leaf))
        is_nonempty = weight_fraction > 0
        return (
            confidence[is_nonempty] / weight_fraction[is_nonempty],
            positives[is_nonempty] / weight_fraction[is_nonempty],
            weight_fraction[is_nonempty],
        )
