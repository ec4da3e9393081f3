"""Validates true labels with scores: one score per row (binary), or one per class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ...errors import InputError
from ...inputs.arrays import ArrayLike, as_numbers, create_shape_error, get_shape, normalize_shape
from ...inputs.domains import (
    EXTENDED_REAL,
    REAL,
    Argument,
    CallSchema,
    LabelDomain,
    Layout,
    NumericDomain,
    create_label_domain,
    create_numeric_argument,
    create_weight_argument,
    get_label_domain,
)
from ...inputs.encodings import ClassEncoding, ClassOutput
from ...inputs.labels import Label, Labels, as_label, read_labels
from ...inputs.rows import VALID, InferredSchema, RowFilter, Rows
from ...inputs.validator import Call
from ...kernels.decorators import Array, Kernel
from ..schema import create_class_schema
from .class_validator import ClassParams, ClassValidator, as_dicts, get_label_type
from .score_kernels import INVALID_PROBABILITIES, NOT_FINITE, SOFTMAX_BLOCK_SIZE, SUM_TOLERANCE
from .score_matrix import MAX_FLOAT, NO_FINITE_MAXIMUM_MESSAGE, ScoreMatrix, read_score_matrix

# Requirements that a metric may have of its input.
BINARY_PROBABILITIES = "binary probabilities"
CLASS_PROBABILITIES = "class probabilities"
FIXED_COLUMNS = "the same columns in every row"
OTHER_COLUMNS = "more than the true label's score"
FINITE_LOSS = "a true label whose logit is above -inf"

_LOGITS_HINT = "For logits, set from_logits=True."
_BINARY_KEYS = frozenset((0, 1))
_ABSENT_LOGIT = -1e300
_NO_VALUES = np.zeros(0)
PROBABILITY_DOMAIN = NumericDomain(0.0, 1.0, f"is outside [0, 1]. {_LOGITS_HINT}")
DISTRIBUTION_DOMAIN = NumericDomain(
    0.0,
    1.0,
    f"is not a row of probabilities in [0, 1] that sum to 1. {_LOGITS_HINT}",
    sum_tolerance=SUM_TOLERANCE,
)


class ScoreParams(ClassParams, Protocol):
    from_logits: bool


class Scores(NamedTuple):
    """The valid rows of a call.

    For binary scores, `targets` is 0 or 1 and `values` holds the scores. For class scores,
    `targets` holds column indices of `matrix`.
    """

    rows: Rows
    targets: Array
    values: Array
    matrix: ScoreMatrix | None
    # With `soft_labels`, the target probabilities. `targets` is then their first argmax.
    soft_targets: Array | None = None


@Kernel
def are_all_within(values: Array, low: float, high: float) -> bool:
    is_in_range = True
    for i in range(len(values)):
        is_in_range &= (values[i] >= low) & (values[i] <= high)
    return is_in_range


def _raise_if_infinite_loss(has_infinite_loss: Array, rows: Rows) -> None:
    """Raises under any `nan_policy`: omitting the worst rows would bias the loss downward."""
    if has_infinite_loss.any():
        message = (
            "gives the true label a logit of -inf, so the loss is infinite. For padding, set "
            "ignore_index."
        )
        row = np.nonzero(has_infinite_loss)[0][0]
        raise InputError("y_pred", message, rows.get_call_index(int(row)))


def check_binary_logits(targets: Array, logits: Array, rows: Rows) -> None:
    """Raise if a clipped infinite logit gives probability 0 to a label with target weight."""
    _raise_if_infinite_loss(
        (logits == -MAX_FLOAT) & (targets > 0) | (logits == MAX_FLOAT) & (targets < 1), rows
    )


class ScoreValidator(ClassValidator[Scores]):
    def __init__(self, metric: ScoreParams, requirements: set[str]) -> None:
        self.from_logits, self.pos_label = metric.from_logits, metric.pos_label
        self.positive_label = 1 if self.pos_label is None else self.pos_label
        if self.from_logits:
            requirements = requirements - {BINARY_PROBABILITIES, CLASS_PROBABILITIES}
        super().__init__(metric, requirements, self.from_logits, self.pos_label)
        self.input_schema = create_class_schema(metric, self.pos_label, requires_scores=True)

    @property
    def _binary_score_domain(self) -> NumericDomain:
        if self.from_logits:
            return EXTENDED_REAL
        return PROBABILITY_DOMAIN if BINARY_PROBABILITIES in self.requirements else REAL

    @property
    def _needs_finite_loss(self) -> bool:
        return self.from_logits and FINITE_LOSS in self.requirements

    @property
    def _class_score_domain(self) -> NumericDomain:
        return DISTRIBUTION_DOMAIN if CLASS_PROBABILITIES in self.requirements else REAL

    def validate_call(self, call: Call, validate_finite: bool) -> Scores:
        y_true, y_pred, w = call.args[0], self.reorder_columns(call.args[1]), call.args[2]
        if not self.soft_labels:
            return self._validate_scores(read_labels(y_true, "y_true"), y_pred, w)
        targets, soft_targets = self._read_soft_labels(y_true, y_pred)
        scores = self._validate_scores(targets, y_pred, w)
        if scores.matrix is None and soft_targets.ndim > 1:
            soft_targets = soft_targets[
                :, self._get_positive_column(self.pos_label, soft_targets.shape[1])
            ]
        status = scores.rows.status
        soft_targets = soft_targets if status is None else soft_targets[status == VALID]
        if scores.matrix is None and self._needs_finite_loss:
            check_binary_logits(soft_targets, scores.values, scores.rows)
        return scores._replace(soft_targets=soft_targets)

    def _validate_scores(self, targets: Labels, y_pred: ArrayLike, w: ArrayLike) -> Scores:
        if (dicts := as_dicts(y_pred)) is not None:
            if normalize_shape(targets.shape) != (len(dicts),):
                raise create_shape_error(
                    "y_pred", (len(dicts),), f"y_true has shape {targets.shape}"
                )
            return self._validate_dicts(*self._filter_targets(targets, w), dicts)
        axis = self._find_class_axis(targets.shape, get_shape(y_pred))
        if axis is None and len(normalize_shape(targets.shape)) > 1 and not self.is_elementwise:
            message = (
                f"and y_pred both have shape {targets.shape}. For one-hot rows, set "
                "soft_labels=True. For multi-label data, set multilabel=True. To pool all "
                "elements as one binary problem, set elementwise=True."
            )
            raise InputError("y_true", message)
        targets, row_filter = self._filter_targets(targets, w)
        if axis is None:
            return self._validate_binary(
                targets, as_numbers(y_pred, "y_pred").ravel(), row_filter, self.pos_label
            )
        matrix = read_score_matrix(y_pred, axis)
        if matrix.width == 1:
            raise InputError(
                "y_pred", "has a class axis of length 1. For two classes, remove that axis."
            )
        return self._validate_multiclass(
            self._filter_rows(targets, matrix, row_filter), self.pos_label
        )

    def _validate_multiclass(self, rows: Rows, pos_label: Label) -> Scores:
        """Validate class scores. With `pos_label`, score that class against the rest."""
        matrix = rows.columns[1]
        columns = self._get_target_columns(rows.columns[0].simplify_encoding(), matrix.width, rows)
        if pos_label is None:
            if self._needs_finite_loss:
                _raise_if_infinite_loss(matrix.gather_scores(columns) == -np.inf, rows)
            return Scores(rows, columns, _NO_VALUES, matrix)
        positive_column = self._get_positive_column(pos_label, matrix.width)
        values = (
            matrix.compute_one_vs_rest_logits(positive_column)
            if self.from_logits
            else matrix.get_column(positive_column)
        )
        if BINARY_PROBABILITIES in self.requirements and not are_all_within(values, 0.0, 1.0):
            row = rows.get_call_index(int(((values < 0) | (values > 1)).argmax()))
            raise InputError("y_pred", PROBABILITY_DOMAIN.range_message, row)
        values = np.clip(values, -MAX_FLOAT, MAX_FLOAT)
        if self._needs_finite_loss:
            check_binary_logits(columns == positive_column, values, rows)
        return Scores(rows, (columns == positive_column).view(np.uint8), values, None)

    def _validate_binary(
        self, targets: Labels, values: Array, row_filter: RowFilter, pos_label: Label
    ) -> Scores:
        domain = self._binary_score_domain
        is_in_range = are_all_within(values, max(domain.low, -1e308), min(domain.high, 1e308))
        if not is_in_range:
            values = row_filter.validate_numbers(values, domain, "y_pred")
        rows = row_filter.select_valid_rows(targets, values)
        if self.labels:
            self._check_within_labels(rows, y_true=rows.columns[0])
        hint = "Set pos_label, or pass a score for each class."
        is_positive = self._get_positive_mask(
            rows.columns[0].simplify_encoding(), pos_label, rows, hint
        )
        if not is_in_range and self._needs_finite_loss:
            check_binary_logits(is_positive, rows.columns[1], rows)
        return Scores(rows, is_positive.view(np.uint8), rows.columns[1], None)

    def _filter_rows(
        self,
        targets: Labels,
        matrix: ScoreMatrix,
        row_filter: RowFilter,
        is_exempt: ArrayLike = False,
    ) -> Rows:
        if CLASS_PROBABILITIES not in self.requirements:
            # Logits need their maxima anyway, and computing those detects non-finite rows.
            if self.from_logits or not matrix.is_finite():
                row_filter.handle_missing(matrix.best < 0, "y_pred", NO_FINITE_MAXIMUM_MESSAGE)
        elif (row_status := matrix.check_probabilities()).any():
            row_filter.handle_missing(row_status == NOT_FINITE, "y_pred", NO_FINITE_MAXIMUM_MESSAGE)
            row_filter.reject_rows(
                (row_status == INVALID_PROBABILITIES) & ~np.asarray(is_exempt),
                "y_pred",
                DISTRIBUTION_DOMAIN.range_message,
            )
        return row_filter.select_valid_rows(targets, matrix)

    def _is_binary_dict(self, label: Label, scores: Mapping[Label, float]) -> bool:
        """Whether only the positive label's score is read from the dict `scores`."""
        if self.labels or self.from_logits:
            return False
        return self.pos_label is not None or (
            label in _BINARY_KEYS and _BINARY_KEYS.issuperset(scores)
        )

    def _validate_dicts(
        self, targets: Labels, row_filter: RowFilter, dicts: Sequence[Mapping[Label, float]]
    ) -> Scores:
        """A label absent from a dict has probability 0: an online model has not seen it yet."""
        row_filter.handle_missing(
            np.array([not scores for scores in dicts]), "y_pred", "is an empty dict."
        )
        self._spelling_validator.check_keys(dicts, row_filter)
        labels = targets.tolist()
        is_binary = np.array(list(map(self._is_binary_dict, labels, dicts)))
        if row_filter.find_first_valid(~is_binary) is None:
            values = as_numbers(
                [scores.get(self.positive_label, 0.0) for scores in dicts], "y_pred"
            )
            return self._validate_binary(targets, values, row_filter, self.positive_label)
        default_score, pos_label = _ABSENT_LOGIT if self.from_logits else 0.0, self.pos_label
        if self.labels:
            has_unknown_label = np.array(
                [
                    not self._label_to_column.keys() >= set(map(as_label, row_scores))
                    for row_scores in dicts
                ]
            )
            row_filter.reject_rows(
                has_unknown_label,
                "y_pred",
                "has a score for a label that is not in labels. Add it there.",
            )
            table = [
                [scores.get(label, default_score) for label in self.labels] for scores in dicts
            ]
        else:
            if FIXED_COLUMNS in self.requirements and pos_label is None:
                message = "has scores for labels other than 0 and 1. Set labels=, or pos_label."
                row_filter.reject_rows(~is_binary, "y_pred", message)
            if pos_label is not None:
                dicts = [{pos_label: default_score, **scores} for scores in dicts]
                pos_label = 0
            ragged_rows, columns = zip(*map(self._dict_to_row, labels, dicts, is_binary))
            width = max(map(len, ragged_rows)) + 1
            table = [row + [default_score] * (width - len(row)) for row in ragged_rows]
            targets = Labels(np.array(columns))
        if self.from_logits:
            lacks_true_label = np.array(
                [label not in scores for label, scores in zip(labels, dicts)]
            )
            row_filter.reject_rows(
                lacks_true_label, "y_pred", "has no logit for the true label. Add it."
            )
        scores = as_numbers(table, "y_pred")
        rows = self._filter_rows(
            targets, ScoreMatrix(scores), row_filter, is_exempt=~scores.any(axis=1)
        )
        return self._validate_multiclass(rows, pos_label)

    @staticmethod
    def _dict_to_row(
        label: Label, scores: Mapping[Label, float], is_binary: bool
    ) -> tuple[list[float], Label]:
        if is_binary and isinstance(p := scores.get(1, 0.0), (int, float, np.floating)):
            return [1.0 - float(p), p], label
        return list(scores.values()), list(scores).index(label) if label in scores else len(scores)

    def infer_call_schema(self, call: Call, inferred_schema: InferredSchema) -> CallSchema | None:
        if self.soft_labels:
            return (
                None
                if self.pos_label is not None
                else self._infer_soft_label_schema(call, self._class_score_domain)
            )
        y_true, y_pred, w = call.args
        width: int | None = 1
        if dicts := as_dicts(y_pred):
            label_domain, score_argument = self._infer_dict_schema(
                read_labels(y_true, "y_true").reshape(-1), dicts
            )
        elif (width := self._get_buffered_width(get_shape(y_true), get_shape(y_pred))) is None:
            return None
        elif width == 1:
            label_domain, score_argument = (
                self._get_binary_label_domain(self.pos_label, inferred_schema),
                create_numeric_argument(self._binary_score_domain),
            )
        else:
            label_domain, score_argument = (
                self._get_column_label_domain(width),
                create_numeric_argument(self._class_score_domain, (width,)),
            )
        if self.labels and not create_label_domain(*self.labels).contains_domain(label_domain):
            label_domain = (
                create_label_domain(*self.labels)
                if label_domain.contains_domain(create_label_domain(*self.labels))
                else create_label_domain()
            )
        is_one_vs_rest = self.pos_label is not None and (self.labels if dicts else width != 1)
        if not inferred_schema or score_argument is None or is_one_vs_rest:
            return None
        call_schema = CallSchema(
            "update",
            (self._create_target_argument(label_domain), score_argument, create_weight_argument(w)),
        )
        return self._spelling_validator.restrict_call_schema(call_schema)

    def describe_score_encoding(
        self, call_schema: CallSchema, output: ClassOutput, parameter: float = 0.0
    ) -> ClassEncoding | None:
        """Return the encoding of buffered scores as `output`, without its function."""
        scores = call_schema.arguments[1]
        if self.soft_labels or scores.width >= SOFTMAX_BLOCK_SIZE:
            return None
        is_binary = scores.layout == Layout.ONE or (
            scores.layout == Layout.DICT and self.has_binary_dicts(scores)
        )
        return ClassEncoding(
            output, is_binary, self.positive_label, self.ignore_index, self.labels or (), parameter
        )

    def has_binary_dicts(self, score_argument: Argument) -> bool:
        """Whether every dict that may be buffered is read as the positive label's score."""
        key_domain = score_argument.labels
        return not self.labels and (
            self.pos_label is not None
            or bool(key_domain and create_label_domain(0, 1).contains_domain(key_domain))
        )

    def _infer_dict_schema(
        self, targets: Labels, dicts: Sequence[Mapping[Label, float]]
    ) -> tuple[LabelDomain, Argument | None]:
        label_domain = get_label_domain(targets.drop_unused_names().infer_label_type("y_true"))
        if self.from_logits or (targets.names is not None and None in targets.names):
            return label_domain, None
        if all(map(self._is_binary_dict, targets.tolist(), dicts)):
            label_domain = (
                create_label_domain(0, 1)
                if self.pos_label is None
                else get_label_domain(get_label_type(self.pos_label))
            )
            return label_domain, self._create_dict_argument(
                dicts, label_domain, self._binary_score_domain
            )
        if self.labels:
            label_domain = create_label_domain(*self.labels)
        elif FIXED_COLUMNS in self.requirements or self.pos_label is not None:
            return label_domain, None
        # Any row may be binary, so the scores must be in both domains.
        return label_domain, self._create_dict_argument(
            dicts,
            label_domain,
            self._class_score_domain.intersect_domain(self._binary_score_domain),
        )
