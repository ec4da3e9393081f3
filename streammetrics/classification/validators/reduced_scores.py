"""Reduces wide class scores to per-row statistics on their device, without synchronizing."""

from __future__ import annotations

import math
import sys

import numpy as np

from ...inputs.arrays import ArrayLike, is_on_device
from ...inputs.validator import Reduction
from ...kernels import thresholds
from ...kernels.decorators import Array
from .score_kernels import NOT_FINITE
from .score_matrix import DeviceScoreMatrix, ScoreMatrix


class ReducedScores(ScoreMatrix):
    """A `ScoreMatrix` backed by precomputed statistics of the argmax and target columns."""

    def __init__(
        self, statistic_names: tuple[str, ...], shape: tuple[int, ...], width: int, table: Array
    ) -> None:
        self._statistic_names, self.shape, self.width, self._table = (
            statistic_names,
            shape,
            width,
            table,
        )
        self._statistics = dict(zip(statistic_names, table.T))
        max_scores = self._statistics["peak"]
        self.best = np.where(np.isfinite(max_scores), self._statistics["best"], -1).astype(np.int64)
        if "total" in statistic_names:
            self.softmax_totals = np.ascontiguousarray(self._statistics["total"])

    def __getitem__(self, rows: Array) -> ReducedScores:
        return ReducedScores(self._statistic_names, self.shape, self.width, self._table[rows])

    def is_finite(self) -> bool:
        return False

    def check_probabilities(self) -> Array:
        return np.where(self.best < 0, NOT_FINITE, self._statistics["fault"])

    def gather_scores(self, columns: Array) -> Array:
        return np.where(columns == self.best, self._statistics["peak"], self._statistics["own"])

    def compute_ranks(self, columns: Array) -> Array:
        return self._statistics["rank"]

    def compute_squared_distances(self, columns: Array, from_logits: bool) -> Array:
        return self._statistics["distance of logits" if from_logits else "distance"].copy()


def reduce_on_device(
    y_true: ArrayLike, y_pred: ArrayLike, axis: int, statistics: set[str]
) -> Reduction | None:
    width = y_pred.shape[axis]
    is_wide = thresholds.TRANSFERRED_COLUMNS.is_exceeded_by(width)
    is_large = thresholds.TRANSFERRED_SCORES.is_exceeded_by(math.prod(y_pred.shape))
    if not (is_wide or is_large) or width < 2 or not is_on_device(y_true):
        return None
    matrix = DeviceScoreMatrix(y_pred.detach().movedim(axis, -1).reshape(-1, width))
    targets = y_true.reshape(-1, 1).long().clamp(0, width - 1)
    columns = dict(zip(("peak", "best"), matrix.scores.max(1)))
    columns |= {name: matrix.compute_statistic(name, targets) for name in sorted(statistics)}
    tensor = sys.modules["torch"].stack(
        [column.to(matrix.promoted_dtype) for column in columns.values()], 1
    )
    shape = tuple(y_pred.shape)
    return Reduction(
        tensor,
        shape,
        lambda table: ReducedScores(tuple(columns), shape, width, table.astype(np.float64)),
    )
