"""Areas under the ROC and precision-recall curves."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from ..core.metric import Result
from ..core.parameters import Param, validate_float, validate_integer
from ..core.tabulation import ResultArrays
from ..core.value_range import PROPORTION
from ..errors import UsageError
from ..inputs.domains import CallSchema
from ..inputs.encodings import ClassOutput, Encoding
from ..inputs.labels import Label, sort_keys
from ..inputs.rows import Rows
from ..inputs.validator import Call
from ..kernels.decorators import Array, Compiled, GilKernel, Kernel
from ..kernels.floats import divide_or_default
from ..state.containers.state_set import ContainerState
from ..state.leaf import Leaf
from ..state.protocol import Spec
from ..state.scores.histogram import Histogram, HistogramSpec
from ..state.scores.sorted_runs import Run, merge_runs
from ..state.sums.sums_view import sum_outputs
from ..state.view import ReadGuard, View, get_private_guard
from .averaging import MACRO, MICRO, PER_CLASS, WEIGHTED, select_averaging
from .from_scores import MultilabelScoreMetric
from .validators.class_validator import validate_labels_param
from .validators.score_kernels import are_all_finite
from .validators.score_matrix import MAX_FLOAT
from .validators.score_validator import (
    CLASS_PROBABILITIES,
    FIXED_COLUMNS,
    OTHER_COLUMNS,
    Scores,
    ScoreValidator,
)
from .views.areas import (
    AREA,
    ERROR_ABOVE,
    ERROR_BELOW,
    NEGATIVES,
    POSITIVES,
    CurveView,
    accumulate_precision_area,
    accumulate_roc_area,
    compute_incremental_precision_area,
    compute_incremental_roc_area,
    compute_partial_roc_areas,
    compute_precision_normalizer,
    compute_precision_sums,
    compute_roc_normalizer,
    compute_roc_sums,
    compute_scaled_weights,
)
from .views.recent_scores import RecentScores, create_area_kernel

_MAX_BOUNDS_WIDTH = 1e-3
# Widens the bounds to cover rounding errors that depend on the summation order.
_ROUNDING_TOLERANCE = 1e-12


class _CurveSpec(HistogramSpec):
    validator: ScoreValidator

    def extract_rows(self, validated: Scores, call: Call) -> Rows:
        rows, targets, values, matrix, _ = validated
        if matrix is None:
            return rows.with_columns(targets, values if self.multilabel else values[:, None])
        scores = matrix.compute_probabilities(self.validator.from_logits)
        if not are_all_finite(scores.ravel()):  # A score of -inf ranks last.
            scores = np.maximum(scores, -MAX_FLOAT, dtype=np.float64)
        return rows.with_columns(targets, scores)

    def describe_encoding(self, call_schema: CallSchema) -> Encoding | None:
        if self.multilabel:
            return None
        encoding = self.validator.describe_score_encoding(call_schema, ClassOutput.CURVE_POINT)
        needs_softmax = encoding and not encoding.is_binary and self.validator.from_logits
        return None if needs_softmax else encoding


def _compute_supports(class_runs: list[tuple[Run, Array]], leaf: Histogram) -> Array | float:
    """Return the fraction of each group's weight in each class, with shape (groups, classes)."""
    if len(class_runs) <= 1:
        return 1.0
    group_count = leaf.group_count
    scale = -128 * int(np.isinf(leaf.valid_counts.compute_weights(group_count)).any())
    totals = leaf.valid_counts.compute_weights(group_count, scale)
    positives = (
        run.positives.regroup_slots(np.ascontiguousarray(run.group_ids), group_count)
        for run, _ in class_runs
    )
    return np.column_stack(
        [counts.compute_weights(group_count, scale) / totals for counts in positives]
    )


def _sum_over_classes(bounds: Array) -> Array:
    """Sum an array of shape (3, groups, classes) over its last axis, in a fixed order."""
    return np.array(list(map(sum_outputs, bounds))) if bounds.size else np.zeros(bounds.shape[:2])


class ROCCurve(NamedTuple):
    fpr: Array
    tpr: Array
    thresholds: Array


class PRCurve(NamedTuple):
    precision: Array
    recall: Array
    thresholds: Array


class CurveMetric(MultilabelScoreMetric):
    """A metric of the positives and negatives at each distinct score.

    Args:
        average: Each class is scored against the rest, and the classes with both positives and
            negatives are averaged: `"macro"`, `"weighted"`, or None for a dict by label.
            `multilabel` adds `"micro"`.
        classes: Selects and orders the classes that are scored.
        max_bins: The maximum number of distinct scores to store per class, at 16 bytes each.
            Above it, adjacent scores are merged into bins, and `bounds()` encloses the exact
            value. None stores all scores.
    """

    _value_range = PROPORTION
    _sums_kernel: Kernel
    _incremental_area_kernel: GilKernel
    _step_function: ClassVar[Compiled]
    _normalizer_function: ClassVar[Compiled]

    def __init__(
        self,
        average: str | None = "macro",
        *,
        classes: Sequence[Label] | None = None,
        max_bins: int | None = None,
        **params: Param,
    ) -> None:
        super().__init__(**params)
        self._averaging = select_averaging(
            average, MACRO, WEIGHTED, *[MICRO] * self.multilabel, PER_CLASS
        )
        self.average, self._is_scalar = self._averaging.name, self._averaging.is_scalar
        self.max_bins = None if max_bins is None else validate_integer("max_bins", max_bins, 2)
        self.classes = validate_labels_param(classes, "classes")

    @property
    def name(self) -> str:
        return super().name.replace("rocauc", "roc_auc") + self._averaging.format_suffix("macro")

    def _create_spec(self) -> Spec:
        return _CurveSpec(self._create_validator(), self.max_bins, multilabel=self.multilabel)

    def _get_leaf(self, state: ContainerState) -> Histogram:
        leaf = super()._get_leaf(state)
        assert isinstance(leaf, Histogram)
        return leaf

    def _create_view(
        self, leaf: Leaf, guard: ReadGuard | None = None, group_id: int = 0
    ) -> View | None:
        assert isinstance(leaf, Histogram)
        if guard is None:
            return CurveView(leaf)
        if self.classes or (leaf.incremental_auc is None and guard is get_private_guard()):
            return None
        if leaf.incremental_auc is not None:
            view = CurveView(leaf, guard, group_id)
            view.area_kernel = self._incremental_area_kernel.run
            return view
        if (recent_view := RecentScores.from_histogram(leaf, guard, group_id)) is not None:
            recent_view.area_kernel = create_area_kernel(
                type(self)._step_function, type(self)._normalizer_function
            )
        return recent_view

    def _compute_value(self, view: CurveView) -> float:  # type: ignore[override]
        area = view.area_kernel
        return area(view)

    def _build_curve(self, scores: Array, fp: Array, tp: Array) -> Result:
        raise NotImplementedError

    def _get_class_runs(self, histogram: Histogram) -> dict[Label, tuple[Run, Array]]:
        """Return (run, shifts) by label for the selected classes, excluding `ignore_index`."""
        runs = histogram.get_runs()
        if len(runs) == 1 and not self.multilabel:
            labels = [1 if self.pos_label is None else self.pos_label]
        else:
            labels = list(self._labels or range(len(runs)))
        if runs and (unknown_labels := set(self.classes or ()) - set(labels)):
            label = sort_keys(unknown_labels)[0]
            raise UsageError(f"classes contains {label!r}, for which y_pred had no scores.")
        runs_by_label = dict(zip(labels, runs))
        return {
            label: runs_by_label[label]
            for label in (self.classes or labels if runs else ())
            if label != self.ignore_index or len(runs) == 1 or self.multilabel
        }

    def _pool_runs(self, runs: dict[Label, tuple[Run, Array]]) -> dict[Label, tuple[Run, Array]]:
        """For `average="micro"`, merge the runs of all labels into one."""
        if not (self._averaging.pools_classes and runs):
            return runs
        class_runs, shifts = zip(*runs.values())
        max_shifts = np.maximum.reduce(shifts)
        return {"micro": (merge_runs(class_runs, max_shifts, np.int64), max_shifts)}

    def _compute_class_bounds(self, run: Run, shifts: Array) -> Array:
        """Return (value, low, high) for one class, with shape (3, groups)."""
        sums = np.zeros((len(shifts), 5))
        self._sums_kernel(
            run.scores, run.group_ids, *compute_scaled_weights(run, len(shifts)), shifts, sums
        )
        normalizer = type(self)._normalizer_function(sums[:, POSITIVES], sums[:, NEGATIVES])
        area, error_below, error_above = (
            divide_or_default(sums[:, i], normalizer) for i in (AREA, ERROR_BELOW, ERROR_ABOVE)
        )
        low = area - (shifts > 0) * (error_below + _ROUNDING_TOLERANCE)
        return np.clip([area, low, area + (shifts > 0) * (error_above + _ROUNDING_TOLERANCE)], 0, 1)

    def _compute_bounds(self, runs: dict[Label, tuple[Run, Array]], leaf: Histogram) -> Array:
        """Return (value, low, high) x groups; if `average` is None, x classes too."""
        class_runs = list(self._pool_runs(runs).values())
        bounds = np.empty((3, leaf.group_count, len(class_runs)))
        for column, (run, shifts) in enumerate(class_runs):
            bounds[:, :, column] = self._compute_class_bounds(run, shifts)
        return self._averaging.average_scores(
            bounds, lambda: _compute_supports(class_runs, leaf), _sum_over_classes
        )

    def _compute_group_values(self, view: CurveView, row_counts: Array) -> Array:
        runs = self._get_class_runs(view.state)
        values, low, high = self._compute_bounds(runs, view.state)
        if (high - low > _MAX_BOUNDS_WIDTH).any():
            warnings.warn(
                f"{self.name} is known only to within {np.nanmax(high - low):.2g}, since "
                f"max_bins={self.max_bins} merges many scores. Increase max_bins, or set "
                "it to None.",
                stacklevel=6,
            )
        return values

    def _compute_counted_fractions(self, state: ContainerState) -> ResultArrays:
        """The number of independent pairs is at most the row count of the smaller class."""
        runs, group_count = self._get_leaf(state).get_runs(), state.group_count
        if len(runs) != 1 or not self._is_scalar:
            return {}
        run = runs[0][0]
        class_counts = [
            np.bincount(run.group_ids, counts.count, group_count)
            for counts in (run.negatives, run.positives)
        ]
        return {(): np.minimum(*class_counts) / (class_counts[0] + class_counts[1])}

    def _compute_group_results(self, view: CurveView, row_counts: Array) -> list[Result]:
        values = self._compute_group_values(view, row_counts)
        if self._is_scalar:
            return values.tolist()
        runs = self._get_class_runs(view.state)
        return [
            dict(zip(runs, row)) if row_count else {}
            for row, row_count in zip(values.tolist(), row_counts)
        ]

    def bounds(self) -> Result:
        """Return (low, high) around the exact value. They differ once scores are binned.

        If `average` is None, return a dict of such pairs by label.
        """
        with self._read_state() as state, np.errstate(all="ignore"):
            runs = self._get_class_runs(self._get_leaf(state))
            _, low, high = self._compute_bounds(runs, self._get_leaf(state))[:, 0].tolist()
        return (low, high) if self._is_scalar else dict(zip(runs, zip(low, high)))

    def curve(self) -> Result:
        """Return the points in scikit-learn's order; for several classes, a dict by label.

        As in scikit-learn, a ROC curve's rate is NaN at every point if its class has no rows,
        and without positives a precision-recall curve has a recall of 1 at every threshold.
        """
        with self._read_state() as state, np.errstate(all="ignore"):
            runs = self._pool_runs(self._get_class_runs(self._get_leaf(state)))
            curves = [
                self._build_curve(
                    run.scores[::-1],
                    *(
                        np.cumsum(weights[::-1], dtype=float)
                        for weights in compute_scaled_weights(run, 1)
                    ),
                )
                for run, _ in runs.values()
            ] or [self._build_curve(*np.zeros((3, 0)))]
        return curves[0] if len(curves) == 1 else dict(zip(runs, curves))


class ROCAUC(CurveMetric):
    """The area under the ROC curve. With only one class it is NaN.

    Binary scores may be any real numbers. Class scores must be probabilities or logits.

    Args:
        max_fpr: If set, the result is the standardised area up to this false positive rate.

    >>> m = ROCAUC()
    >>> m.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> m
    roc_auc: 0.75
    """

    _requirements: ClassVar[set[str]] = {CLASS_PROBABILITIES, FIXED_COLUMNS, OTHER_COLUMNS}
    _sums_kernel, _step_function, _normalizer_function, _incremental_area_kernel = (
        compute_roc_sums,
        accumulate_roc_area,
        compute_roc_normalizer,
        compute_incremental_roc_area,
    )

    def __init__(
        self, average: str | None = "macro", *, max_fpr: float | None = None, **params: Param
    ) -> None:
        super().__init__(average, **params)
        self.max_fpr = None if max_fpr is None else validate_float("max_fpr", max_fpr, 1e-100, 1)
        self._supports_group_view = max_fpr is None

    @property
    def name(self) -> str:
        return super().name + ("" if self.max_fpr is None else f"@{self.max_fpr!r}")

    def _compute_class_bounds(self, run: Run, shifts: Array) -> Array:
        if self.max_fpr is None:
            return super()._compute_class_bounds(run, shifts)
        return np.clip(compute_partial_roc_areas(run, shifts, self.max_fpr), 0, 1)

    def _build_curve(self, scores: Array, fp: Array, tp: Array) -> ROCCurve:
        fpr, tpr = (
            np.r_[0.0, counts] / (counts[-1] if len(counts) else 1.0) for counts in (fp, tp)
        )
        return ROCCurve(fpr, tpr, np.r_[np.inf, scores])


class AveragePrecision(CurveMetric):
    """The precision at each threshold, weighted by the recall that it adds.

    Scores may be any real numbers. With only one class it is NaN.

    >>> round(AveragePrecision()([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 4)
    0.8333
    """

    _requirements: ClassVar[set[str]] = {FIXED_COLUMNS, OTHER_COLUMNS}
    _sums_kernel, _step_function, _normalizer_function = (
        compute_precision_sums,
        accumulate_precision_area,
        compute_precision_normalizer,
    )
    _incremental_area_kernel = compute_incremental_precision_area

    def _build_curve(self, scores: Array, fp: Array, tp: Array) -> PRCurve:
        return PRCurve(
            np.r_[(tp / (tp + fp))[::-1], 1.0],
            np.r_[(tp / tp[-1] if tp.any() else np.ones(len(tp)))[::-1], 0.0],
            scores[::-1].copy(),
        )
