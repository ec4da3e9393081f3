"""Reduces a (rows, classes) score matrix to per-row statistics, on the device that holds it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...inputs import arrays
from ...inputs.arrays import ArrayLike, as_numbers
from ...kernels import thresholds
from ...kernels.decorators import Array
from ...kernels.floats import compute_logs
from ...kernels.memory import allocate_pooled
from ...kernels.parallel import map_ranges_parallel
from . import score_kernels as kernels
from .score_kernels import INVALID_PROBABILITIES, NOT_FINITE, SUM_TOLERANCE

NO_FINITE_MAXIMUM_MESSAGE = "contains NaN or +inf, or only -inf."
# Replaces an infinite score where only the order matters.
MAX_FLOAT = float(np.finfo(np.float64).max)


class ScoreMatrix:
    """Scores in host memory, as float32 or float64. Only `compute_probabilities` copies them."""

    def __init__(self, scores: ArrayLike) -> None:
        self.scores = scores
        self.width: int = scores.shape[1]

    def _map_rows(self, kernel: Callable[..., None], dtype: type, *columns: Array) -> Array:
        out: Array = allocate_pooled(len(self.scores), dtype)
        arguments = (self.scores, *columns, out)
        map_ranges_parallel(
            lambda start, stop: kernel(*(array[start:stop] for array in arguments)),
            len(out),
            2 + self.width / 4,
        )
        return out

    def __getitem__(self, rows: Array) -> ArrayLike:
        if 2 * len(rows) > len(self.scores) and thresholds.COPIED_SCORE_COLUMNS.is_exceeded_by(
            self.width
        ):
            return _RowSubset(self, rows)
        subset = ScoreMatrix(self.scores[rows])
        if "best" in vars(self):
            subset.best = self.best[rows]
        return subset

    @cached_property
    def best(self) -> Array:
        """The first argmax of each row, or -1 if the maximum is not finite."""
        return self._map_rows(kernels.find_row_argmax, np.int64)

    def is_finite(self) -> bool:
        flat_scores = self.scores.ravel()
        return all(
            map_ranges_parallel(
                lambda start, stop: kernels.are_all_finite(flat_scores[start:stop]),
                len(flat_scores),
                0.1,
            )
        )

    def check_probabilities(self) -> Array:
        """Return VALID_PROBABILITIES, NOT_FINITE or INVALID_PROBABILITIES for each row."""
        return self._map_rows(kernels.check_probabilities, np.int8)

    def gather_scores(self, columns: Array) -> Array:
        return self.scores.ravel()[np.arange(len(columns)) * self.width + columns].astype(
            np.float64
        )

    def get_column(self, column: int) -> Array:
        return self.gather_scores(np.full(len(self.scores), column))

    def compute_one_vs_rest_logits(self, column: int) -> Array:
        """Return the log-odds of class `column`, from logits. They may be infinite."""
        other_classes = ScoreMatrix(np.delete(as_numbers(self.scores, "y_pred"), column, axis=1))
        best_columns = np.maximum(other_classes.best, 0)
        with np.errstate(all="ignore"):
            log_odds = (
                self.get_column(column)
                - other_classes.gather_scores(best_columns)
                - other_classes.compute_cross_entropies(best_columns)
            )
        return np.where(other_classes.best < 0, np.inf, log_odds)

    def compute_ranks(self, columns: Array) -> Array:
        """Return the 0-based rank of each row's entry in `columns`. Ties favor lower indices."""
        return self._map_rows(kernels.rank_columns, np.int64, columns)

    def _sum_exponentials(self, out: Array) -> Array:
        max_scores, totals = self.gather_scores(self.best), np.empty(len(self.scores))

        def process_range(start: int, stop: int) -> None:
            kernels.sum_exponentials(
                self.scores[start:stop],
                max_scores[start:stop],
                totals[start:stop],
                out[start:stop],
                np.empty(kernels.SOFTMAX_BLOCK_SIZE),
            )

        map_ranges_parallel(process_range, len(totals), self.width)
        return totals

    @cached_property
    def softmax_totals(self) -> Array:
        """The reciprocal of each row's maximum softmax probability."""
        return self._sum_exponentials(np.empty((0, 0)))

    def compute_cross_entropies(self, columns: Array) -> Array:
        log_totals = compute_logs(self.softmax_totals)
        with np.errstate(over="ignore"):
            return log_totals + (self.gather_scores(self.best) - self.gather_scores(columns))

    def compute_probabilities(self, from_logits: bool) -> Array:
        if not from_logits:
            return self.scores
        terms = np.empty(self.scores.shape)
        terms /= self._sum_exponentials(terms)[:, None]
        return terms

    def compute_squared_distances(self, columns: Array, from_logits: bool) -> Array:
        """Compare each row's probabilities with the one-hot vector of its `columns` entry."""
        matrix = ScoreMatrix(self.compute_probabilities(from_logits))
        return matrix._map_rows(kernels.compute_squared_distances, np.float64, columns)


class _RowSubset:
    """A lazy selection of most rows of a wide matrix, such as all but the padding.

    Computing on all rows and indexing the result is faster than copying the selected rows.
    """

    def __init__(self, matrix: ScoreMatrix, rows: Array) -> None:
        self._matrix, self._rows, self.width = matrix, rows, matrix.width

    def __getattr__(self, name: str) -> ArrayLike:
        member = getattr(self._matrix, name)
        if not callable(member):
            return member[self._rows]

        def call_on_all_rows(*arguments: ArrayLike) -> Array:
            with np.errstate(all="ignore"):
                return member(*map(self._expand_argument, arguments))[self._rows]

        return call_on_all_rows

    def _expand_argument(self, argument: ArrayLike) -> ArrayLike:
        if not isinstance(argument, np.ndarray):
            return argument
        columns = np.zeros(len(self._matrix.scores), np.int64)
        columns[self._rows] = argument
        return columns


class DeviceScoreMatrix(ScoreMatrix):
    """A tensor on an accelerator. Only its per-row statistics are copied to the host."""

    def _to_index_tensor(self, columns: Array) -> ArrayLike:
        return self.scores.new_tensor(columns, dtype=self.scores.new_zeros(0).long().dtype)

    def _promote_scores(self) -> ArrayLike:
        return self.scores if self.scores.element_size() >= 4 else self.scores.float()

    def __getitem__(self, rows: Array) -> DeviceScoreMatrix:
        return DeviceScoreMatrix(self.scores[self._to_index_tensor(rows)])

    @cached_property
    def best(self) -> Array:
        is_finite = self.scores.amax(1).isfinite()
        return self.scores.argmax(1).masked_fill(~is_finite, -1).numpy(force=True)

    def is_finite(self) -> bool:
        return bool(self.scores.isfinite().all())

    @property
    def promoted_dtype(self) -> ArrayLike:
        return (
            self._promote_scores().dtype
            if self.scores.element_size() > 4
            else self.scores[:0].float().dtype
        )

    def compute_statistic(self, name: str, index: ArrayLike = None) -> ArrayLike:
        """Return the per-row statistic `name` as a tensor. `index` holds the target columns."""
        if name == "fault":
            scores = self._promote_scores()
            is_in_range = (scores.amin(1) >= 0) & (scores.amax(1) <= 1)
            is_valid = is_in_range & ((scores.sum(1) - 1).abs() <= SUM_TOLERANCE)
            return (~is_valid * INVALID_PROBABILITIES).masked_fill(
                ~(scores < np.inf).all(1), NOT_FINITE
            )
        if name == "total":
            scores = self._promote_scores()
            return (scores - scores.amax(1, keepdim=True)).exp_().sum(1)
        target_scores = self.scores.gather(1, index)
        if name == "own":
            return target_scores[:, 0]
        columns = sys.modules["torch"].arange(self.width, device=index.device)
        if name == "rank":
            return (
                (self.scores > target_scores) | ((self.scores == target_scores) & (columns < index))
            ).sum(1)
        differences = (
            self._compute_probability_tensor(name == "distance of logits")
            - (columns == index) * 1.0
        )
        return differences.square().sum(1)

    def check_probabilities(self) -> Array:
        return self.compute_statistic("fault").numpy(force=True)

    def gather_scores(self, columns: Array) -> Array:
        return _copy_to_host(self.compute_statistic("own", self._to_index_tensor(columns)[:, None]))

    def compute_ranks(self, columns: Array) -> Array:
        return self.compute_statistic("rank", self._to_index_tensor(columns)[:, None]).numpy(
            force=True
        )

    @cached_property
    def softmax_totals(self) -> Array:
        return _copy_to_host(self.compute_statistic("total"))

    def _compute_probability_tensor(self, from_logits: bool) -> ArrayLike:
        return self._promote_scores().softmax(1) if from_logits else self._promote_scores()

    def compute_probabilities(self, from_logits: bool) -> Array:
        return as_numbers(self._compute_probability_tensor(from_logits), "y_pred")

    def compute_squared_distances(self, columns: Array, from_logits: bool) -> Array:
        name = "distance of logits" if from_logits else "distance"
        return _copy_to_host(self.compute_statistic(name, self._to_index_tensor(columns)[:, None]))


def _copy_to_host(tensor: ArrayLike) -> Array:
    return as_numbers(tensor, "y_pred").astype(np.float64)


def read_score_matrix(value: ArrayLike, class_axis: int) -> ScoreMatrix:
    """Return `value` with shape (rows, classes), flattening all other axes into rows."""
    if isinstance(value, ScoreMatrix):
        return value
    if arrays.is_on_device(value):
        scores = value.detach().movedim(class_axis, -1)
        return DeviceScoreMatrix(scores.reshape(-1, scores.shape[-1]))
    scores = as_numbers(value, "y_pred")
    if class_axis % scores.ndim != scores.ndim - 1:
        scores = np.moveaxis(scores, class_axis, -1)
    return ScoreMatrix(np.ascontiguousarray(scores).reshape(-1, scores.shape[-1]))
