"""Base classes of the classification metrics, with their shared parameters."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..core.formula import FormulaMetric
from ..core.metric import Result
from ..core.parameters import (
    Param,
    validate_bool,
    validate_float,
    validate_nan_policy,
)
from ..core.tabulation import ResultArrays
from ..core.value_range import ANY_VALUE, PROPORTION
from ..errors import UsageError
from ..inputs.labels import NO_PREDICTION, Label
from ..kernels.decorators import Array, Values
from ..kernels.floats import divide_or_default
from ..state.containers.state_set import ContainerState
from ..state.counts.confusion import Confusion
from ..state.counts.indicators import IndicatorCounts
from ..state.leaf import Leaf
from ..state.protocol import Spec
from ..state.view import ReadGuard
from . import averaging
from .validators.class_validator import (
    BINARY,
    WITHIN_LABELS,
    get_label_type,
    validate_class_axis,
    validate_label_param,
    validate_labels_param,
)
from .validators.indicator_validator import IndicatorValidator
from .validators.label_validator import LabelValidator
from .views.class_table import (
    ClassView,
    IndicatorTable,
    Outcomes,
    PerClassFunction,
    Terms,
)
from .views.confusion_view import ClassSelection, ConfusionView
from .views.specs import ConfusionSpec, IndicatorSpec


class ClassificationMetric(FormulaMetric):
    """A metric of true labels.

    Args:
        pos_label: The label that is scored against the rest. Without it, binary labels must be in
            {0, 1} or in {-1, 1}, and 1 is positive. A label that differs from it only in case,
            whitespace or type raises, unless `labels` lists both. The same check applies to the
            values of `labels`, `classes` and `ignore_index`.
        labels: The labels of the class score columns; by default 0 to C - 1. Without `classes`,
            it also selects and orders the classes, but a label that never occurs is excluded from
            averages. A metric without per-class values raises on a label that is not listed.
        class_axis: For scores with three or more axes: -1 for `(batch, seq, C)`, and 1 for `(batch,
            C, H, W)`.
        ignore_index: Rows with this true label are masked, as by a weight of 0. It is not a
            class, so predicting it counts as a misclassification.
        elementwise: Whether two arrays with several axes, or ragged lists, are scored element by
            element.
        soft_labels: Whether `y_true` has the scores' shape, and holds probabilities or is one-hot.
            Losses use them, and other metrics take the first maximum.
        nan_policy: `"raise"` rejects a call with a missing or infinite value. `"omit"` skips that
            row, and counts it in `n_skipped`.
    """

    _river_base = "ClassificationMetric"
    # ConfusionMatrix.labels returns the observed labels, so the parameter is stored as _labels.
    _setting_attributes = (("labels", "_labels"),)
    bigger_is_better: bool | None = True

    def __init__(
        self,
        *,
        pos_label: Label = None,
        labels: Sequence[Label] | None = None,
        class_axis: int | None = None,
        ignore_index: Label = None,
        elementwise: bool = False,
        soft_labels: bool = False,
        nan_policy: str = "raise",
    ) -> None:
        self.pos_label = validate_label_param("pos_label", pos_label)
        self._labels = validate_labels_param(labels)
        self.class_axis = validate_class_axis(class_axis)
        self.ignore_index = validate_label_param("ignore_index", ignore_index)
        self.elementwise = validate_bool("elementwise", elementwise)
        self.soft_labels = validate_bool("soft_labels", soft_labels)
        self.nan_policy = validate_nan_policy(nan_policy)

    def _validate_multilabel(self, multilabel: bool) -> bool:
        has_conflicting_param = self.elementwise or self.soft_labels or self.pos_label is not None
        if validate_bool("multilabel", multilabel) and has_conflicting_param:
            raise UsageError(
                "multilabel=True cannot be combined with elementwise, soft_labels or pos_label; "
                f"got elementwise={self.elementwise}, soft_labels={self.soft_labels}, "
                f"pos_label={self.pos_label!r}."
            )
        return bool(multilabel)

    @property
    def labels(self) -> Sequence[Label] | None:
        """The `labels` parameter: the labels of the score columns."""
        return self._labels


def _validate_threshold(value: Param, multilabel: bool) -> float | tuple[float, ...]:
    """Validate `threshold`. `inf` is allowed, and predicts no row as positive."""
    if multilabel and (isinstance(value, Mapping) or np.ndim(value) == 1):
        values = value.values() if isinstance(value, Mapping) else value
        return tuple(float(_validate_threshold(element, False)) for element in values)  # type: ignore[arg-type]
    return (
        math.inf
        if isinstance(value, float) and value == math.inf
        else validate_float("threshold", value)
    )


class LabelMetric(ClassificationMetric):
    """A metric of the confusion matrix.

    Args:
        threshold: Treats `y_pred` as binary scores, which are positive when `score >= threshold`.
            For logits it is a logit: 0 corresponds to the probability 0.5. Scores may be
            infinite. With `multilabel`, it may be a list with one threshold per label.
        multilabel: Whether both arguments are `(rows, labels)` indicators. `ignore_index` then
            masks individual entries.
        classes: Selects and orders the classes, as scikit-learn's `labels` does. All rows are
            still counted, and a class that never occurs scores `zero_division`.
    """

    # Only a subclass with a value for each class takes `classes`, and calls `_init_classes`.
    classes: tuple[Label, ...] | None = None
    _has_class_values = False
    _value_range = PROPORTION

    def __init__(
        self,
        *,
        threshold: float | Sequence[float] | None = None,
        multilabel: bool = False,
        **params: Param,
    ) -> None:
        super().__init__(**params)
        self.multilabel = self._validate_multilabel(multilabel)
        self.threshold = None if threshold is None else _validate_threshold(threshold, multilabel)

    def _init_classes(self, classes: Sequence[Label] | None) -> None:
        self.classes, self._has_class_values = validate_labels_param(classes, "classes"), True
        if self.threshold is not None and not self.multilabel and set(self.classes or ()) - {0, 1}:
            raise UsageError(
                f"with a threshold the classes are 0 and 1; got classes={self.classes!r}."
            )

    def _post_init(self) -> None:
        self._get_requirements()
        super()._post_init()

    def _get_requirements(self) -> set[str]:
        if self.pos_label is not None and self.threshold is None:
            raise UsageError(
                'pos_label needs a threshold, or average="binary"; '
                f"got pos_label={self.pos_label!r} and threshold=None."
            )
        if not (listed_labels := self._get_class_selection().listed_labels):
            return {WITHIN_LABELS} if self._labels else set()
        if self.multilabel or self.threshold is not None:
            return set()
        return {get_label_type(listed_labels[0])}

    def _create_spec(self) -> Spec:
        if self.multilabel:
            return IndicatorSpec(IndicatorValidator(self))
        spec = ConfusionSpec(validator := LabelValidator(self, self._get_requirements()))
        spec.required_row_features = None if validator.needs_full_rows else frozenset()
        return spec

    def _get_class_selection(self) -> ClassSelection:
        if not self._has_class_values:
            return ClassSelection()
        if self.threshold is not None:  # The classes are 0 and 1, regardless of `labels`.
            return ClassSelection(self.classes, with_unseen=self.classes is not None)
        excluded_label = NO_PREDICTION if self.ignore_index is None else self.ignore_index
        return ClassSelection(
            self.classes or self._labels, self.classes is not None, excluded_label
        )

    def _create_view(self, leaf: Leaf, guard: ReadGuard | None = None, group_id: int = 0) -> Result:
        if isinstance(leaf, Confusion):
            return ConfusionView(leaf, guard, group_id, self._get_class_selection())
        assert isinstance(leaf, IndicatorCounts)
        return IndicatorTable(leaf, self.classes or self._labels) if guard is None else None


def validate_zero_division(value: float) -> float:
    return math.nan if value != value else validate_float("zero_division", value, 0, 1)


class CountMetric(LabelMetric):
    """Base class for a one-vs-rest `formula` of (tp, fp, fn, tn). It provides every average.

    Args:
        average: `"binary"` scores the positive label. `"macro"`, `"weighted"` and `"micro"`
            average over the labels observed in `y_true` or `y_pred`, and None returns a dict by
            label. `multilabel` adds `"samples"`, the mean over rows.
        zero_division: The score of 0/0. NaN excludes that class from the average.

    >>> class Cost(CountMetric):
    ...     bigger_is_better = False
    ...
    ...     def formula(self, tp, fp, fn, tn):
    ...         return (fp + 5 * fn) / (tp + fp + fn + tn)
    >>> Cost()([1, 1, 0, 0], [0, 1, 1, 0])
    1.5
    """

    # The formula of a built-in metric, compiled for a fast `get()` after each row.
    _fraction: PerClassFunction | None = None

    def __init__(
        self,
        average: str | None = "binary",
        *,
        zero_division: float = 0.0,
        classes: Sequence[Label] | None = None,
        **params: Param,
    ) -> None:
        super().__init__(**params)
        self._init_classes(classes)
        self._averaging = averaging.select_averaging(
            average,
            averaging.SAMPLES if self.multilabel else averaging.BINARY,
            averaging.MACRO,
            averaging.MICRO,
            averaging.WEIGHTED,
            averaging.PER_CLASS,
        )
        self.average, self._is_scalar = self._averaging.name, self._averaging.is_scalar
        if self._averaging is averaging.BINARY and self.classes:
            raise UsageError(
                'classes needs an average over classes, such as "macro", or None; '
                'got average="binary".'
            )
        self.zero_division = validate_zero_division(zero_division)

    def _post_init(self) -> None:
        if (fraction := self._get_compiled_fraction()) is None:
            self._value_range, self._supports_group_view = ANY_VALUE, False
        else:  # Binding once saves `get()` the dispatch on `average`.
            vars(self)["_compute_value"] = self._averaging.bind_fraction(
                fraction, self.zero_division
            )
        super()._post_init()

    @property
    def name(self) -> str:
        return super().name + self._averaging.format_suffix("binary")

    def _get_compiled_fraction(self) -> PerClassFunction | None:
        """Return `_fraction`, or None if a subclass defines `formula`."""
        return self._fraction if type(self).formula is CountMetric.formula else None

    def _get_requirements(self) -> set[str]:
        if self._averaging is not averaging.BINARY:
            return super()._get_requirements()
        requirements = {WITHIN_LABELS} if self._labels else set()
        if self.threshold is None:
            requirements.add(BINARY if self.pos_label is None else get_label_type(self.pos_label))
        return requirements

    def _get_class_selection(self) -> ClassSelection:
        if self._averaging is not averaging.BINARY:
            return super()._get_class_selection()
        label = 1 if self.pos_label is None or self.threshold is not None else self.pos_label
        return ClassSelection((label,), with_unseen=True, positive_label=label)

    def formula(self, tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
        """Compute the value elementwise from summed weights. NaN becomes `zero_division`."""
        if self._fraction is None:
            raise NotImplementedError
        return divide_or_default(*self._fraction.function(tp, fp, fn, tn, self._fraction.parameter))

    def _apply_formula(self, *counts: Array) -> Array:
        values = np.asarray(self.formula(*counts), np.float64)
        return np.where(values == values, values, self.zero_division)

    def _compute_value(self, view: ClassView) -> Values:
        return self._averaging.average_formula(view, self._apply_formula, self.zero_division)

    def _compute_class_scores(self, classes: Outcomes) -> Array:
        if (fraction := self._get_compiled_fraction()) is None:
            return self._apply_formula(*classes.get_unscaled_counts())
        return classes.compute_scores(fraction, self.zero_division)

    def _compute_result_arrays(self, state: ContainerState) -> ResultArrays:
        if self._is_scalar:
            return super()._compute_result_arrays(state)
        classes = self._create_view(self._get_leaf(state)).get_class_outcomes()
        return classes.index_by_path(self._compute_class_scores(classes))

    def _compute_group_results(self, view: ClassView, row_counts: Array) -> list[Result]:
        if self._is_scalar:
            return super()._compute_group_results(view, row_counts)
        results = (classes := view.get_class_outcomes()).index_by_label(
            self._compute_class_scores(classes).tolist()
        )
        return [
            result if row_count else {} for result, row_count in zip(results, row_counts.tolist())
        ]

    def _compute_counted_fractions(self, state: ContainerState) -> ResultArrays:
        fraction = self._get_compiled_fraction()
        if fraction is None or self._averaging not in (averaging.BINARY, averaging.PER_CLASS):
            return {}
        view = self._create_view(self._get_leaf(state))
        if self._is_scalar:
            return {(): _compute_denominator_share(fraction, view.get_positive_counts()).ravel()}
        classes = view.get_class_outcomes()
        return classes.index_by_path(_compute_denominator_share(fraction, classes.counts))


def _compute_denominator_share(fraction: PerClassFunction, counts: Terms) -> Array:
    """Return the share of the total weight that the denominator of `fraction` counts."""
    is_in_denominator = fraction.function(*np.eye(4), fraction.parameter)[1] > 0
    return np.sum(list(itertools.compress(counts, is_in_denominator)), 0) / np.sum(counts, 0)
