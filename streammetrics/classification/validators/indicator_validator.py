"""Validates multilabel rows: a 0 or 1 per label, with predictions of the same shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...inputs.arrays import ArrayLike, as_numbers, create_shape_error, find_column_names, get_shape
from ...inputs.domains import (
    EXTENDED_REAL,
    REAL,
    CallSchema,
    NumericDomain,
    create_numeric_argument,
    create_weight_argument,
)
from ...inputs.labels import Label, Labels, read_labels
from ...inputs.rows import InferredSchema, RowFilter, Rows
from ...inputs.validator import Call
from ...kernels.decorators import Array
from ...state.counts.indicators import IGNORED, MAX_INDICATORS
from ...state.scores.histogram_data import IGNORED_TARGET
from ..schema import create_class_schema
from .class_validator import ClassValidator, get_class_columns
from .label_validator import LabelParams, apply_threshold
from .score_validator import (
    BINARY_PROBABILITIES,
    FINITE_LOSS,
    PROBABILITY_DOMAIN,
    ScoreParams,
    Scores,
    are_all_within,
    check_binary_logits,
)

_INDICATOR_DOMAIN = NumericDomain(0.0, 1.0, requires_integers=True)


class _MultilabelTargets(NamedTuple):
    indicators: Array
    ignored_mask: Array | None
    row_filter: RowFilter
    y_pred: ArrayLike
    # Reshapes an array of the arguments' shape to (rows, selected labels).
    as_rows: Callable[[Array], Array]


def _validate_indicators(
    labels: Labels, name: str, ignored_mask: Array | None, row_filter: RowFilter
) -> Array:
    indicators = labels.match_label(1)
    if labels.names is None and np.count_nonzero(labels.codes) == np.count_nonzero(indicators):
        return indicators.view(np.uint8)
    is_invalid = ~(indicators | labels.match_label(0))
    if ignored_mask is not None:
        is_invalid &= ~ignored_mask
    row_filter.handle_missing(is_invalid & labels.match_label(None), name)
    hint = " For scores, set threshold=." * (name == "y_pred")
    row_filter.reject_rows(is_invalid, name, f"contains a value other than 0 and 1.{hint}")
    return indicators.view(np.uint8)


class _MultilabelValidator[Validated](ClassValidator[Validated]):
    matches_columns_by_name = True  # The column names of y_true may order the columns of y_pred.
    classes: tuple[Label, ...] | None = None

    def _get_label_axis(self, shape: tuple[int, ...]) -> int:
        if len(shape) != 2 and (len(shape) < 2 or self.class_axis is None):
            raise InputError(
                "y_true",
                f"has shape {shape}. multilabel expects (rows, labels); "
                "for more axes, set class_axis.",
            )
        axis = -1 if self.class_axis is None else self.class_axis
        if not -len(shape) <= axis < len(shape) or not 0 < shape[axis] <= MAX_INDICATORS:
            raise InputError(
                "y_true",
                f"has shape {shape}. Its class axis must have 1 to {MAX_INDICATORS:,} labels.",
            )
        if self.labels and len(self.labels) != shape[axis]:
            raise InputError(
                "y_true", f"has {shape[axis]} columns, but labels has {len(self.labels)} entries."
            )
        return axis

    def _read_targets(self, call: Call) -> _MultilabelTargets | None:
        """Return None if both arguments are empty lists."""
        y_true, y_pred, w = call.args
        y_pred = self.reorder_columns(y_pred, self.labels or find_column_names(y_true))
        targets, shape = read_labels(self.reorder_columns(y_true), "y_true"), get_shape(y_pred)
        if targets.shape == shape == (0,):
            return None
        if shape != targets.shape:
            raise create_shape_error("y_pred", shape, f"y_true has shape {targets.shape}")
        axis = self._get_label_axis(shape)
        selected_columns = get_class_columns(self.classes, self.labels, shape[axis]) or slice(None)

        def as_rows(array: Array) -> Array:
            rows = np.moveaxis(array, axis, -1).reshape(-1, shape[axis])
            return np.ascontiguousarray(rows[:, selected_columns])

        row_filter = RowFilter(
            np.moveaxis(targets.codes, axis, -1).shape[:-1], w, self.omits_missing
        )
        targets = Labels(as_rows(targets.codes), targets.names)
        ignored_mask = None if self.ignore_index is None else targets.match_label(self.ignore_index)
        if ignored_mask is not None:
            row_filter.mask_rows(np.asarray(ignored_mask.all(axis=1)))
        return _MultilabelTargets(
            _validate_indicators(targets, "y_true", ignored_mask, row_filter),
            ignored_mask,
            row_filter,
            y_pred,
            as_rows,
        )

    def _create_call_schema(
        self, call: Call, prediction_domain: NumericDomain
    ) -> CallSchema | None:
        shape = get_shape(call.args[0])
        if len(shape) != 2 or self.class_axis not in (None, -1, 1) or shape[1] < 2:
            return None
        target_argument = create_numeric_argument(
            _INDICATOR_DOMAIN, shape[1:], allows_unbatched=False
        )
        return CallSchema(
            "update",
            (
                target_argument,
                target_argument._replace(numbers=prediction_domain),
                create_weight_argument(call.args[2]),
            ),
        )


class IndicatorValidator(_MultilabelValidator[Rows]):
    """Returns one matrix of outcome codes, `2 * y_true + y_pred`."""

    def __init__(self, metric: LabelParams) -> None:
        self.threshold = metric.threshold
        self.classes = metric.classes
        super().__init__(metric, set(), self.threshold, self.classes)
        self.input_schema = create_class_schema(
            metric, is_thresholded=self.threshold is not None, is_multilabel=True
        )

    def _threshold_scores(
        self, targets: _MultilabelTargets, threshold: float | tuple[float, ...]
    ) -> Array:
        score_array = as_numbers(targets.y_pred, "y_pred")
        scores = targets.as_rows(score_array)
        if targets.ignored_mask is not None:
            scores = np.where(targets.ignored_mask, 0, scores)
        if not isinstance(threshold, tuple):
            return apply_threshold(scores, threshold, targets.row_filter)
        width = score_array.shape[self._get_label_axis(score_array.shape)]
        if len(threshold) != width:
            raise InputError(
                "y_pred", f"has {width} labels, but threshold has {len(threshold)} values."
            )
        columns = get_class_columns(self.classes, self.labels, width) or slice(None)
        return apply_threshold(scores, np.array(threshold)[columns], targets.row_filter)

    def validate_call(self, call: Call, validate_finite: bool) -> Rows:
        if (targets := self._read_targets(call)) is None:
            return Rows((np.zeros((0, 1), np.uint8),))
        outcomes = targets.indicators * np.uint8(2)
        if self.threshold is None:
            predicted = read_labels(targets.y_pred, "y_pred")
            predicted = Labels(targets.as_rows(predicted.codes), predicted.names)
            outcomes += _validate_indicators(
                predicted, "y_pred", targets.ignored_mask, targets.row_filter
            )
        else:
            outcomes += self._threshold_scores(targets, self.threshold)
        if targets.ignored_mask is not None:
            outcomes[targets.ignored_mask] = IGNORED
        return targets.row_filter.select_valid_rows(outcomes)

    def infer_call_schema(self, call: Call, inferred_schema: InferredSchema) -> CallSchema | None:
        return self._create_call_schema(call, _INDICATOR_DOMAIN if self.threshold is None else REAL)


class MultilabelScoreValidator(_MultilabelValidator[Scores]):
    """Returns a target and a score for each row and label."""

    def __init__(self, metric: ScoreParams, requirements: set[str]) -> None:
        self.from_logits = metric.from_logits
        applicable_requirements = {FINITE_LOSS if self.from_logits else BINARY_PROBABILITIES}
        super().__init__(metric, requirements & applicable_requirements, self.from_logits)
        self.input_schema = create_class_schema(metric, requires_scores=True, is_multilabel=True)

    @property
    def _score_domain(self) -> NumericDomain:
        return (
            EXTENDED_REAL if self.from_logits else PROBABILITY_DOMAIN if self.requirements else REAL
        )

    def validate_call(self, call: Call, validate_finite: bool) -> Scores:
        if (targets := self._read_targets(call)) is None:
            return Scores(Rows(()), np.zeros((0, 1), np.uint8), np.zeros((0, 1)), None)
        indicators, scores = (
            targets.indicators,
            targets.as_rows(as_numbers(targets.y_pred, "y_pred")),
        )
        if targets.ignored_mask is not None:
            indicators, scores = (
                np.where(targets.ignored_mask, np.uint8(IGNORED_TARGET), indicators),
                np.where(targets.ignored_mask, 0, scores),
            )
        domain = self._score_domain
        is_in_range = are_all_within(
            scores.ravel(), max(domain.low, -1e308), min(domain.high, 1e308)
        )
        if not is_in_range:
            scores = targets.row_filter.validate_numbers(scores, domain, "y_pred")
        rows = targets.row_filter.select_valid_rows(indicators, scores)
        if not is_in_range and FINITE_LOSS in self.requirements:
            check_binary_logits(rows.columns[0], rows.columns[1], rows)
        return Scores(rows, rows.columns[0], rows.columns[1], None)

    def infer_call_schema(self, call: Call, inferred_schema: InferredSchema) -> CallSchema | None:
        return self._create_call_schema(call, self._score_domain)
