"""Validation shared by labels and scores: `y_true`, the class axis and binary labels."""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Protocol, Self

import numpy as np

from ...core.parameters import validate_integer
from ...errors import InputError, InputTypeError, UsageError
from ...inputs.arrays import (
    ArrayLike,
    as_array,
    as_numbers,
    create_shape_error,
    find_column_names,
    get_first_non_missing,
    get_library_name,
    get_shape,
    is_on_device,
    is_sequence,
    list_elements,
    normalize_shape,
)
from ...inputs.domains import (
    INTEGERS,
    Argument,
    CallSchema,
    LabelDomain,
    Layout,
    NumericDomain,
    create_label_domain,
    create_numeric_argument,
    create_weight_argument,
    get_label_domain,
    round_up_capacity,
)
from ...inputs.labels import NO_PREDICTION, InvalidLabel, Label, Labels, as_label, validate_labels
from ...inputs.ragged_array import RaggedArray
from ...inputs.rows import InferredSchema, RowFilter, Rows
from ...inputs.spark_vectors import is_vector
from ...inputs.validator import Call, InputValidator, Reduction, Shape
from ...kernels.decorators import Array, Kernel
from .label_spelling import LabelParameters, SpellingValidator, normalize_label
from .reduced_scores import reduce_on_device
from .score_kernels import SUM_TOLERANCE, VALID_PROBABILITIES
from .score_matrix import read_score_matrix

_INVALID_LABEL_MESSAGE = (
    "which is not a valid label. Labels are integers, bools or strings; for probabilities, set "
    "soft_labels=True."
)
_INVALID_SOFT_LABEL_MESSAGE = (
    "which soft_labels requires: values in [0, 1], summing to 1 if there are several classes."
)
BINARY = "binary"
WITHIN_LABELS = "no label that labels lacks"


class ClassParams(Protocol):
    nan_policy: str
    pos_label: Label
    _labels: tuple[Label, ...] | None
    class_axis: int | None
    ignore_index: Label
    elementwise: bool
    soft_labels: bool


def get_label_type(label: Label) -> str:
    return "strings" if isinstance(label, str) else "integers"


def validate_label_param(name: str, value: Label) -> Label:
    return None if value is None else validate_labels([value], name)[0]


def validate_labels_param(
    labels: Sequence[Label] | None, name: str = "labels"
) -> tuple[Label, ...] | None:
    if labels is None:
        return None
    if isinstance(labels, (str, set, frozenset)):
        raise UsageError(
            f"{name} must be an ordered list of labels; got a {type(labels).__name__}."
        )
    validated = validate_labels(labels, name)
    if len(set(validated)) != len(validated) or len(set(map(type, validated))) != 1:
        raise UsageError(
            f"{name} must be distinct, with at least one label, and all strings or all "
            f"integers; got {validated!r:.200}."
        )
    return validated


def get_class_columns(
    classes: Sequence[Label] | None, labels: Sequence[Label] | None, width: int
) -> list[int] | None:
    """Return the column index of each label in `classes`, or None without `classes`."""
    if classes is None:
        return None
    column_indices = {label: i for i, label in enumerate(labels or range(width))}
    if unknown_labels := [label for label in classes if label not in column_indices]:
        message = (
            f"has no column for {unknown_labels[0]!r} in classes. Name the columns with labels=."
        )
        raise InputError("y_pred", message)
    return [column_indices[label] for label in classes]


def validate_class_axis(class_axis: int | None) -> int | None:
    return None if class_axis is None else validate_integer("class_axis", class_axis, -32, 32)


def as_dicts(y_pred: ArrayLike) -> Sequence[Mapping[Label, float]] | None:
    """Return one `{label: score}` dict, or a sequence of them, as a list; otherwise None."""
    if isinstance(y_pred, Mapping):
        return None if is_vector(y_pred) else [y_pred]
    if isinstance(y_pred, RaggedArray):
        return y_pred.as_dicts()
    is_column = get_library_name(y_pred) not in ("", "torch") and len(get_shape(y_pred)) == 1
    if (is_sequence(y_pred) or is_column) and isinstance(
        first_element := get_first_non_missing(y_pred), Mapping
    ):
        rows = [] if is_vector(first_element) else list_elements(y_pred)
        return [row if isinstance(row, Mapping) else {} for row in rows] or None
    return None


def _get_label_parameters(metric: ClassParams) -> LabelParameters:
    has_threshold = getattr(metric, "threshold", None) is not None
    pos_label = 1 if metric.pos_label is None and has_threshold else metric.pos_label
    return LabelParameters(
        pos_label=() if pos_label is None else (pos_label,),
        ignore_index=() if metric.ignore_index is None else (metric.ignore_index,),
        classes=getattr(metric, "classes", None) or (),
        labels=metric._labels or (),
    )


def _check_column_spelling(names: list[str], labels: list[str]) -> None:
    """Raise if `names` are a permutation of `labels` that differs in case or whitespace.

    Matching the columns by position would then contradict their names.
    """
    normalized_names, normalized_labels = (
        list(map(normalize_label, values)) for values in (names, labels)
    )
    if normalized_names != normalized_labels and sorted(normalized_names) == sorted(
        normalized_labels
    ):
        message = (
            f"has the columns {names!r:.200}, which are the labels {labels!r:.200} in another "
            "order and spelling. Use one spelling."
        )
        raise InputError("the table", message)


class ClassValidator[Validated](InputValidator[Validated]):
    """Checks the input `requirements` of a metric, or of all metrics that share it."""

    pos_label: Label = None

    def __init__(self, metric: ClassParams, requirements: set[str], *key_parts: Hashable) -> None:
        self.labels, self.class_axis = metric._labels, metric.class_axis
        self.ignore_index, self.requirements = metric.ignore_index, frozenset(requirements)
        super().__init__(
            metric.nan_policy,
            self.labels,
            self.class_axis,
            self.ignore_index,
            metric.elementwise,
            metric.soft_labels,
            *key_parts,
        )
        self.is_elementwise, self.soft_labels = metric.elementwise, metric.soft_labels
        self.matches_columns_by_name |= bool(self.labels)
        self._label_to_column = {label: i for i, label in enumerate(self.labels or ())}
        self._spelling_validator = SpellingValidator([_get_label_parameters(metric)])

    def merge_validator(self, other: Self) -> Self:
        parameter_sets = (
            self._spelling_validator.parameter_sets + other._spelling_validator.parameter_sets
        )
        if other.requirements <= self.requirements and not parameter_sets:
            return self
        merged = copy.copy(self)
        merged._spelling_validator = SpellingValidator(parameter_sets)
        merged.requirements = self.requirements | other.requirements
        return merged

    @property
    def can_mask_rows(self) -> bool:
        return self.ignore_index is not None

    @property
    def needs_full_rows(self) -> bool:
        """Whether the true label cannot be used directly as the index of its score column."""
        return bool(self.labels or self.soft_labels) or self.pos_label is not None

    def reduce_on_device(
        self, y_true: ArrayLike, y_pred: ArrayLike, statistics: set[str]
    ) -> Reduction | None:
        if not is_on_device(y_pred) or not y_pred.is_floating_point():
            return None
        axis = self._find_class_axis(get_shape(y_true), get_shape(y_pred))
        return None if axis is None else reduce_on_device(y_true, y_pred, axis, statistics)

    def reorder_columns(self, table: ArrayLike, labels: Sequence[Label] | None = None) -> ArrayLike:
        """If the column names of `table` are the labels, reorder its columns to match them."""
        labels = labels or self.labels
        if not labels or (names := find_column_names(table)) is None:
            return table
        column_indices = {str(as_label(name)): i for i, name in enumerate(names)}
        expected_names = [str(as_label(label)) for label in labels]
        if sorted(expected_names) != sorted(column_indices) or len(column_indices) < len(names):
            _check_column_spelling(list(column_indices), expected_names)
            return table
        array, nulls = as_array(table, "y_pred")
        array = array if nulls is None else np.ma.array(array, mask=nulls)
        return array[:, [column_indices[label] for label in expected_names]]

    def _find_class_axis(self, target_shape: Shape, score_shape: Shape) -> int | None:
        """Return the class axis of `score_shape`, or None if there is one value per row."""
        row_shape = normalize_shape(target_shape)
        if (
            score_shape == target_shape
            or normalize_shape(score_shape) == row_shape
            or not (math.prod(target_shape) or math.prod(score_shape))
        ):
            return None
        if not target_shape and len(score_shape) == 1 and score_shape[0]:
            return 0
        if len(score_shape) > 2 and self.class_axis is None:
            raise InputError(
                "y_pred",
                f"has shape {score_shape}. Set class_axis: -1 for (batch, seq, C), "
                "1 for (batch, C, H, W).",
            )
        axis = -1 if self.class_axis is None else self.class_axis
        if (
            len(score_shape) > 1
            and -len(score_shape) <= axis < len(score_shape)
            and score_shape[axis]
        ):
            axis %= len(score_shape)
            keeps_axis = len(score_shape) > 2 and target_shape == (
                *score_shape[:axis],
                1,
                *score_shape[axis + 1 :],
            )
            if (
                keeps_axis
                or normalize_shape(score_shape[:axis] + score_shape[axis + 1 :]) == row_shape
            ):
                return axis if score_shape[axis] > 1 or len(score_shape) > 2 else None
        raise create_shape_error("y_pred", score_shape, f"y_true has shape {target_shape}")

    def _read_soft_labels(self, y_true: ArrayLike, y_pred: ArrayLike) -> tuple[Labels, Array]:
        """Return each row's argmax as its label, and the rows of probabilities."""
        soft_targets, shape = as_numbers(self.reorder_columns(y_true), "y_true"), get_shape(y_pred)
        if normalize_shape(soft_targets.shape) != normalize_shape(shape):
            raise create_shape_error(
                "y_true", soft_targets.shape, f"soft_labels requires the shape of y_pred, {shape}"
            )
        if is_binary := self.is_elementwise or len(normalize_shape(shape)) == 1:
            rows, best_columns, is_valid = (
                soft_targets.reshape(-1),
                soft_targets.reshape(-1) > 0.5,
                abs(soft_targets.reshape(-1) - 0.5) <= 0.5,
            )
            names, row_shape = (
                [0, 1 if self.pos_label is None else self.pos_label],
                soft_targets.shape,
            )
            names[0] = "not " + names[1] if isinstance(names[1], str) else int(names[1] == 0)
        else:
            matrix = read_score_matrix(
                soft_targets, axis := -1 if self.class_axis is None else self.class_axis
            )
            rows, best_columns, is_valid = (
                matrix.scores,
                matrix.best,
                matrix.check_probabilities() == VALID_PROBABILITIES,
            )
            names, row_shape = (
                list(self.labels or range(matrix.width)),
                np.moveaxis(soft_targets, axis, -1).shape[:-1],
            )
        if not is_valid.all():
            is_missing = np.isnan(rows) if is_binary else np.isnan(rows).any(axis=1)
            best_columns = np.where(is_valid, best_columns, len(names) + ~is_missing)
        names += [None, InvalidLabel("not made of probabilities")]
        return Labels(
            best_columns.astype(np.int64, copy=False).reshape(row_shape), names
        ).simplify_encoding(), rows

    def _infer_soft_label_schema(
        self, call: Call, score_domain: NumericDomain
    ) -> CallSchema | None:
        shape = normalize_shape(get_shape(call.args[0]))
        if len(shape) != 2 or self.is_elementwise or self.class_axis not in (None, -1, 1):
            return None
        target_domain = NumericDomain(0.0, 1.0, sum_tolerance=SUM_TOLERANCE)
        arguments = (
            create_numeric_argument(domain, shape[1:], allows_unbatched=False)
            for domain in (target_domain, score_domain)
        )
        return CallSchema("update", (*arguments, create_weight_argument(call.args[2])))

    def _filter_targets(self, targets: Labels, w: ArrayLike) -> tuple[Labels, RowFilter]:
        row_filter = RowFilter(targets.shape or (1,), w, self.omits_missing)
        targets = targets if len(targets.shape) == 1 else targets.reshape(-1)
        if self.ignore_index is not None:
            row_filter.mask_rows(targets.match_label(self.ignore_index))
        row_filter.validate_labels(
            targets,
            "y_true",
            _INVALID_SOFT_LABEL_MESSAGE if self.soft_labels else _INVALID_LABEL_MESSAGE,
        )
        self._spelling_validator.check_labels(targets, "y_true", row_filter)
        return targets, row_filter

    def _get_target_columns(self, targets: Labels, width: int, rows: Rows) -> Array:
        """Return the score column index of each valid true label."""
        if self.labels and len(self.labels) != width:
            raise InputError(
                "y_pred", f"has {width} columns, but labels has {len(self.labels)} entries."
            )
        if self._label_to_column:
            distinct_labels = targets.names
            codes = targets.codes
            if distinct_labels is None:
                values, codes = np.unique(codes, return_inverse=True)
                distinct_labels = values.tolist()
            columns = np.array(
                [self._label_to_column.get(label, -1) for label in distinct_labels], np.int64
            )[codes]
        elif targets.names is None:
            columns = np.ascontiguousarray(targets.codes, np.int64)
        else:
            columns = np.array(
                [
                    label if type(label) is int and 0 <= label < width else -1
                    for label in targets.names
                ]
            )[targets.codes]
        if len(columns) and columns.view(np.uint64).max() >= width:
            row = int((columns.view(np.uint64) >= width).argmax())
            hint = "Add it to labels" if self.labels else "Name the columns with labels="
            message = (
                f"is {targets[row : row + 1].tolist()[0]!r}, which names none of the "
                f"{width} columns of y_pred. {hint}, or mask it with ignore_index=."
            )
            raise InputError("y_true", message, rows.get_call_index(row))
        return columns

    def _check_binary_labels(self, rows: Rows, hint: str, **labels_by_argument: Labels) -> None:
        """Require labels in {0, 1} or in {-1, 1}. Record which in `rows.inferred_schema`."""
        for name, labels in labels_by_argument.items():
            codes = labels.codes
            if labels.names is not None:
                binary_codes = {0: 0, -1: -1, 1: 1, NO_PREDICTION: 1}
                codes = np.array([binary_codes.get(label, 2) for label in labels.names], np.int64)[
                    codes
                ]
            if self.ignore_index not in (None, 0, -1, 1):  # Allowed as a wrong prediction.
                codes = np.where(labels.match_label(self.ignore_index), 1, codes)
            zero_count, minus_one_count, one_count = _count_binary_labels(
                np.ascontiguousarray(codes)
            )
            if "negative" not in rows.inferred_schema and (zero_count or minus_one_count):
                rows.inferred_schema["negative"] = (
                    0 if not minus_one_count else int(codes[(codes != 1).argmax()] == 0) - 1
                )
            negative = rows.inferred_schema.get("negative", 0)
            if one_count + (minus_one_count if negative else zero_count) < len(codes):
                row = int(((codes != 1) & (codes != negative)).argmax())
                label = labels[row : row + 1].tolist()[0]
                message = f"is {label!r}, but binary labels lie in {{0, 1}} or in {{-1, 1}}. {hint}"
                raise InputError(name, message, rows.get_call_index(row))

    def _get_positive_column(self, pos_label: Label, width: int) -> int:
        column = self._label_to_column.get(pos_label) if self.labels else pos_label
        if type(column) is not int or not 0 <= column < width:
            raise InputError(
                "y_pred",
                f"has no column for pos_label={pos_label!r}. Name the columns with labels=.",
            )
        return column

    def _check_within_labels(self, rows: Rows, **labels_by_argument: Labels) -> None:
        allowed_labels = {*self._label_to_column, self.ignore_index, NO_PREDICTION}
        for name, labels in labels_by_argument.items():
            if labels.names is None:
                is_unknown = ~np.isin(
                    labels.codes,
                    [known_label for known_label in allowed_labels if type(known_label) is int],
                )
            else:
                is_unknown = labels.match_names(lambda label: label not in allowed_labels)
            if is_unknown.any():
                row = int(is_unknown.argmax())
                message = (
                    f"is {labels[row : row + 1].tolist()[0]!r}, which is not in labels. This "
                    "metric uses all classes, so add it to labels, or set labels=None."
                )
                raise InputError(name, message, rows.get_call_index(row))

    @staticmethod
    def _check_label_type(targets: Labels, expected_type: str) -> None:
        actual_type = targets.infer_label_type("y_true")
        if actual_type not in (None, expected_type):
            message = (
                f"contains {actual_type}, but pos_label, labels or classes has {expected_type}. "
                "Use one type."
            )
            raise InputTypeError("y_true", message)

    def _get_positive_mask(self, targets: Labels, pos_label: Label, rows: Rows, hint: str) -> Array:
        if pos_label is None:
            self._check_binary_labels(rows, hint, y_true=targets)
        else:
            self._check_label_type(targets, get_label_type(pos_label))
        return targets.match_label(1 if pos_label is None else pos_label)

    def _create_target_argument(self, domain: LabelDomain) -> Argument:
        return Argument(Layout.ONE, labels=domain._replace(ignored_label=self.ignore_index))

    @staticmethod
    def _get_binary_label_domain(pos_label: Label, inferred_schema: InferredSchema) -> LabelDomain:
        """The first negative label must take the batch path, which records it in the schema."""
        if pos_label is not None:
            return get_label_domain(get_label_type(pos_label))
        return (
            create_label_domain(1)
            if inferred_schema.get("negative") is None
            else create_label_domain(inferred_schema["negative"], 1)
        )

    def _get_column_label_domain(self, width: int) -> LabelDomain:
        """Return the domain of the true labels that have a score column."""
        return (
            create_label_domain(*self.labels)
            if self.labels
            else INTEGERS._replace(low=0, high=width - 1)
        )

    def _get_buffered_width(self, target_shape: Shape, score_shape: Shape) -> int | None:
        """Return the number of scores per row, or None if these shapes cannot be buffered."""
        axis = self._find_class_axis(target_shape, score_shape)
        if len(normalize_shape(target_shape)) > 1 or len(score_shape) > 2:
            return None
        if axis is None:
            return 1
        return (
            score_shape[axis]
            if self.class_axis in (None, -1, 1) and score_shape[axis] > 1
            else None
        )

    @staticmethod
    def _create_dict_argument(
        dicts: Sequence[Mapping[Label, float]], key_domain: LabelDomain, score_domain: NumericDomain
    ) -> Argument:
        return Argument(
            Layout.DICT, score_domain, key_domain, round_up_capacity(max(map(len, dicts)))
        )


@Kernel
def _count_binary_labels(codes: Array) -> tuple[int, int, int]:
    zero_count = minus_one_count = one_count = 0
    for i in range(len(codes)):
        zero_count += codes[i] == 0
        minus_one_count += codes[i] == -1
        one_count += codes[i] == 1
    return zero_count, minus_one_count, one_count
