"""Validates true and predicted labels. Predictions are labels, class scores or binary scores."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from ...core.parameters import Param
from ...errors import InputError
from ...inputs.arrays import ArrayLike, as_numbers, get_shape, normalize_shape
from ...inputs.domains import (
    EXTENDED_REAL,
    REAL,
    CallSchema,
    create_label_argument,
    create_label_domain,
    create_numeric_argument,
    create_weight_argument,
    get_label_domain,
)
from ...inputs.encodings import ClassEncoding, ClassOutput
from ...inputs.labels import Label, Labels, read_labels
from ...inputs.rows import InferredSchema, RowFilter, Rows
from ...inputs.validator import Call
from ...kernels.decorators import Array, Kernel
from ..schema import create_class_schema
from .class_validator import (
    BINARY,
    WITHIN_LABELS,
    ClassParams,
    ClassValidator,
    as_dicts,
    get_label_type,
)
from .score_matrix import MAX_FLOAT, NO_FINITE_MAXIMUM_MESSAGE, read_score_matrix

_INVALID_PREDICTION_MESSAGE = (
    "which is not a valid label. For 1-D scores, set threshold=, such as 0.5 for probabilities "
    "or 0 for logits."
)


@Kernel
def _compare_to_threshold(scores: Array, threshold: float, out: Array) -> bool:
    """Write `scores >= threshold` to `out`. Return whether all scores are finite."""
    are_finite = True
    for i in range(len(scores)):
        out[i] = scores[i] >= threshold
        are_finite &= scores[i] - scores[i] == 0
    return are_finite


def apply_threshold(scores: Array, threshold: float | Array, row_filter: RowFilter) -> Array:
    """Whether each score is at least `threshold`, which may have one value for each column."""
    if isinstance(threshold, float):
        out = np.empty(scores.shape, np.uint8)
        if _compare_to_threshold(scores.ravel(), threshold, out.ravel()):
            return out
    scores = row_filter.validate_numbers(scores, EXTENDED_REAL, "y_pred")
    return (scores >= np.asarray(threshold, np.float64)).view(np.uint8)


class LabelParams(ClassParams, Protocol):
    threshold: Param
    classes: tuple[Label, ...] | None


class LabelValidator(ClassValidator[Rows]):
    def __init__(self, metric: LabelParams, requirements: set[str]) -> None:
        self.threshold = metric.threshold
        self.pos_label = None if self.threshold is None else metric.pos_label
        self._positive_label = 1 if self.pos_label is None else self.pos_label
        super().__init__(metric, requirements, self.threshold, self.pos_label)
        self.input_schema = create_class_schema(
            metric, self.pos_label, is_thresholded=self.threshold is not None
        )

    def validate_call(self, call: Call, validate_finite: bool) -> Rows:
        args = call.args
        y_pred = self.reorder_columns(args[1])
        targets = (
            self._read_soft_labels(args[0], y_pred)[0]
            if self.soft_labels
            else read_labels(args[0], "y_true")
        )
        if (dicts := as_dicts(y_pred)) is not None:
            y_pred = [self._get_dict_prediction(scores) for scores in dicts]
        axis = self._find_class_axis(targets.shape, get_shape(y_pred))
        if axis is None and len(normalize_shape(targets.shape)) > 1 and not self.is_elementwise:
            raise InputError(
                "y_true",
                f"and y_pred both have shape {targets.shape}. Set elementwise=True to score each "
                "element, or multilabel=True for indicators; or pass labels, not one-hot rows.",
            )
        targets, row_filter = self._filter_targets(targets, args[2])
        if dicts is not None and axis is None:
            self._spelling_validator.check_keys(dicts, row_filter)
        if self.threshold is not None:
            if axis is not None:
                y_pred = self._get_positive_scores(y_pred, axis)
            return self._validate_thresholded(targets, y_pred, self.threshold, row_filter)
        if axis is None:
            predicted = read_labels(y_pred, "y_pred").reshape(-1)
            if len(predicted) != len(targets):
                raise InputError(
                    "y_pred",
                    "has rows of different lengths. Expected one label, or equally many "
                    "scores, per row.",
                )
            row_filter.validate_labels(predicted, "y_pred", _INVALID_PREDICTION_MESSAGE)
            self._spelling_validator.check_labels(predicted, "y_pred", row_filter)
            rows = row_filter.select_valid_rows(targets, predicted)
            rows.columns = rows.columns[0].simplify_encoding(), rows.columns[1].simplify_encoding()
        else:
            rows = self._validate_class_scores(targets, y_pred, axis, row_filter)
        if BINARY in self.requirements:
            hint = 'Set average (such as "macro"), or pos_label.'
            self._check_binary_labels(rows, hint, y_true=rows.columns[0], y_pred=rows.columns[1])
        if WITHIN_LABELS in self.requirements:
            self._check_within_labels(rows, y_true=rows.columns[0], y_pred=rows.columns[1])
        for label_type in self.requirements - {BINARY, WITHIN_LABELS}:
            self._check_label_type(rows.columns[0], label_type)
        return rows

    def _get_positive_scores(self, y_pred: ArrayLike, axis: int) -> Array:
        if self.pos_label is None:
            raise InputError(
                "y_pred", "has a score for each class. Remove threshold=, or set pos_label."
            )
        matrix = read_score_matrix(y_pred, axis)
        positive_scores = matrix.get_column(self._get_positive_column(self.pos_label, matrix.width))
        return np.where(matrix.best < 0, np.nan, np.maximum(positive_scores, -MAX_FLOAT))

    def _validate_thresholded(
        self, targets: Labels, y_pred: ArrayLike, threshold: float, row_filter: RowFilter
    ) -> Rows:
        predicted = apply_threshold(as_numbers(y_pred, "y_pred").ravel(), threshold, row_filter)
        rows = row_filter.select_valid_rows(targets, predicted)
        if WITHIN_LABELS in self.requirements:
            self._check_within_labels(rows, y_true=rows.columns[0])
        hint = "Set pos_label; or remove threshold, and set average."
        is_positive = self._get_positive_mask(
            rows.columns[0].simplify_encoding(), self.pos_label, rows, hint
        )
        return rows.with_columns(Labels(is_positive.view(np.uint8)), Labels(rows.columns[1]))

    def _validate_class_scores(
        self, targets: Labels, y_pred: ArrayLike, axis: int, row_filter: RowFilter
    ) -> Rows:
        matrix = read_score_matrix(y_pred, axis)
        if matrix.best.min(initial=0) < 0:
            row_filter.handle_missing(matrix.best < 0, "y_pred", NO_FINITE_MAXIMUM_MESSAGE)
        rows = row_filter.select_valid_rows(targets, matrix.best)
        targets, best_columns = rows.columns[0].simplify_encoding(), rows.columns[1]
        self._get_target_columns(targets, matrix.width, rows)
        return rows.with_columns(
            targets,
            Labels(best_columns, list(self.labels) if self.labels else None).simplify_encoding(),
        )

    def _get_dict_prediction(self, scores: Mapping[Label, float]) -> Label:
        """Return the top label, or with `threshold` the positive score; None if missing."""
        try:
            values = scores.values()
            if not scores or not math.isfinite(max(values)) or any(map(math.isnan, values)):
                return None
        except TypeError, OverflowError:
            return None
        if self.threshold is None:
            return max(scores, key=scores.__getitem__)
        return max(scores.get(self._positive_label, 0.0), -MAX_FLOAT)

    def infer_call_schema(self, call: Call, inferred_schema: InferredSchema) -> CallSchema | None:
        if self.soft_labels:
            return (
                None
                if self.requirements or self.threshold is not None
                else self._infer_soft_label_schema(call, REAL)
            )
        y_true, y_pred, w = call.args
        dicts = as_dicts(y_pred)
        width = 1 if dicts else self._get_buffered_width(get_shape(y_true), get_shape(y_pred))
        if width is None or not inferred_schema:
            return None
        label_domain = get_label_domain(inferred_schema["labels"])
        if self.threshold is not None or BINARY in self.requirements:
            label_domain = self._get_binary_label_domain(self.pos_label, inferred_schema)
        if WITHIN_LABELS in self.requirements and self.labels:
            if not label_domain.contains_domain(create_label_domain(*self.labels)):
                return None
            label_domain = create_label_domain(*self.labels)
        if width > 1 and self.threshold is not None:
            return None
        if dicts:
            key_domain = (
                label_domain
                if self.threshold is None
                else get_label_domain(get_label_type(self._positive_label))
            )
            predictions = self._create_dict_argument(dicts, key_domain, REAL)
        elif width == 1:
            predictions = (
                create_label_argument(label_domain)
                if self.threshold is None
                else create_numeric_argument(REAL)
            )
        else:
            column_domain, predictions = (
                self._get_column_label_domain(width),
                create_numeric_argument(REAL, (width,)),
            )
            if not label_domain.contains_domain(column_domain):  # Any column may be predicted.
                return None
            label_domain = column_domain
        call_schema = CallSchema(
            "update",
            (self._create_target_argument(label_domain), predictions, create_weight_argument(w)),
        )
        return self._spelling_validator.restrict_call_schema(call_schema)

    def describe_encoding(self, call_schema: CallSchema) -> ClassEncoding | None:
        if self.soft_labels:
            return None
        return ClassEncoding(
            ClassOutput.LABEL_PAIR,
            is_binary=self.threshold is not None,
            positive_label=self._positive_label,
            ignore_index=self.ignore_index,
            column_labels=self.labels or (),
            parameter=self.threshold or 0.0,
        )
