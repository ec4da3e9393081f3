"""Metrics that maximize a value over all thresholds. They share the state of `ROCAUC`."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ..core.metric import Result
from ..core.parameters import Param, validate_float
from ..kernels.decorators import Array, Compiled, inline
from ..state.scores.sorted_runs import Run
from .curves import AveragePrecision, CurveMetric
from .views.areas import find_best_points

# Each function takes (tp, fp, total positives, total negatives, target), and returns 0 if the
# operating point does not meet `target`.


@inline
def compute_recall_at_precision(
    tp: float, fp: float, positives: float, _: float, target: float
) -> float:
    return tp / positives if tp / (tp + fp) >= target else 0.0


@inline
def compute_precision_at_recall(
    tp: float, fp: float, positives: float, _: float, target: float
) -> float:
    return tp / (tp + fp) if tp / positives >= target else 0.0


@inline
def compute_recall_at_fpr(
    tp: float, fp: float, positives: float, negatives: float, target: float
) -> float:
    return tp / positives if fp / negatives <= target else 0.0


@inline
def compute_f1(tp: float, fp: float, positives: float, _: float, __: float) -> float:
    return 2 * tp / (tp + fp + positives)


@inline
def compute_ks_distance(
    tp: float, fp: float, positives: float, negatives: float, _: float
) -> float:
    return abs(tp * negatives - fp * positives) / (positives * negatives)


class OperatingPointMetric(CurveMetric):
    """The maximum value over all thresholds. Ties resolve to the highest threshold."""

    _requirements = AveragePrecision._requirements
    _point_function: ClassVar[Compiled]
    _needs_negatives = _supports_group_view = False
    _build_curve = AveragePrecision._build_curve

    @property
    def _target(self) -> float:
        return 0.0

    def _find_best_points(self, run: Run, shifts: Array) -> Array:
        return find_best_points(
            type(self)._point_function, run, shifts, self._target, self._needs_negatives
        )

    def _compute_class_bounds(self, run: Run, shifts: Array) -> Array:
        value, upper_bound, _ = self._find_best_points(run, shifts)
        return np.array([value, value, upper_bound])

    def operating_threshold(self) -> Result:
        """Return the optimal threshold, for `threshold=`; `inf` if none meets the target.

        Ties resolve to the highest threshold. For several classes, return a dict by label.
        """
        with self._read_state() as state, np.errstate(all="ignore"):
            runs = self._pool_runs(self._get_class_runs(self._get_leaf(state)))
            thresholds = {
                label: self._find_best_points(*run_and_shifts)[2].item()
                for label, run_and_shifts in runs.items()
            }
        return thresholds if len(thresholds) > 1 else next(iter(thresholds.values()), np.inf)


class RecallAtPrecision(OperatingPointMetric):
    """The maximum recall over thresholds with at least the given `precision`, or 0 if none.

    Args:
        precision: The minimum precision.

    >>> m = RecallAtPrecision(0.9)
    >>> m([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), m.operating_threshold()
    (0.5, 0.8)
    """

    _point_function = compute_recall_at_precision

    def __init__(self, precision: float, **params: Param) -> None:
        super().__init__(**params)
        self.precision = validate_float("precision", precision, 0, 1)

    @property
    def _target(self) -> float:
        return self.precision

    @property
    def name(self) -> str:
        return f"{super().name}@{self.precision!r}"


class PrecisionAtRecall(OperatingPointMetric):
    """The maximum precision over thresholds with at least the given `recall`.

    Args:
        recall: The minimum recall.

    >>> PrecisionAtRecall(1.0)([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.6666666666666666
    """

    _point_function = compute_precision_at_recall

    def __init__(self, recall: float, **params: Param) -> None:
        super().__init__(**params)
        self.recall = validate_float("recall", recall, 0, 1)

    @property
    def _target(self) -> float:
        return self.recall

    @property
    def name(self) -> str:
        return f"{super().name}@{self.recall!r}"


class RecallAtFPR(OperatingPointMetric):
    """The maximum recall over thresholds with a false positive rate of at most `fpr`.

    Args:
        fpr: The maximum false positive rate.

    >>> RecallAtFPR(0.5)([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    1.0
    """

    _point_function, _needs_negatives = compute_recall_at_fpr, True

    def __init__(self, fpr: float, **params: Param) -> None:
        super().__init__(**params)
        self.fpr = validate_float("fpr", fpr, 0, 1)

    @property
    def _target(self) -> float:
        return self.fpr

    @property
    def name(self) -> str:
        return f"{super().name}@{self.fpr!r}"


class BestF1(OperatingPointMetric):
    """The maximum F1 over all thresholds.

    >>> BestF1()([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.8
    """

    _point_function = compute_f1


class KS(OperatingPointMetric):
    """The Kolmogorov-Smirnov statistic: the maximum of |recall - false positive rate|.

    >>> KS()([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.5
    """

    _point_function, _needs_negatives = compute_ks_distance, True
