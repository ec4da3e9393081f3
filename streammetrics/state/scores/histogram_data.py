"""A histogram's immutable data: sorted runs, and pending chunks that are not yet sorted."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...inputs.rows import Rows
from ...kernels import thresholds
from ...kernels.decorators import Array
from ..slots import SLOT
from ..sums.weighted_counts import find_common_weight
from . import sorted_runs as kernels
from .sorted_runs import CountType, Run

# The y_true value that excludes one class of a multi-label row.
IGNORED_TARGET = 2
_CHUNK_OVERHEAD, _CLASSES_PER_THRESHOLD = 32, 128


class ClassScores(NamedTuple):
    """The one-vs-rest scores of a class. `shifts` has one entry per group; empty means all 0."""

    runs: tuple[Run, ...] = ()
    shifts: Array = np.zeros(0, np.int64)

    def get_shifts(self, group_count: int) -> Array:
        shifts = np.zeros(group_count, np.int64)
        shifts[: len(self.shifts)] = self.shifts[:group_count]
        return shifts

    def take_groups(self, group_ids: Array, group_count: int) -> ClassScores:
        shifts = self.get_shifts(group_count)[group_ids] if len(self.shifts) else self.shifts
        return ClassScores(tuple(run.take_groups(group_ids) for run in self.runs), shifts)


class NewRows(NamedTuple):
    rows: Rows
    group_ids: Array | None
    weight: float | None = None  # The common weight of all rows, if known.


class MergedGroups(NamedTuple):
    classes: tuple[ClassScores, ...]
    group_map: Array


class _Pending(NamedTuple):
    chunk: NewRows | MergedGroups
    previous: _Pending | None


class HistogramData(NamedTuple):
    classes: tuple[ClassScores, ...] = ()
    pending: _Pending | None = None
    pending_count: int = 0
    entry_count: int = 0

    def append_chunk(self, chunk: NewRows | MergedGroups, score_count: int) -> HistogramData:
        # Each chunk's Python overhead counts as extra scores, which bounds the number of
        # chunks.
        pending_count = self.pending_count + score_count + _CHUNK_OVERHEAD
        return HistogramData(
            self.classes, _Pending(chunk, self.pending), pending_count, self.entry_count
        )

    def should_sort(self) -> bool:
        """Chunks stay pending until they outnumber the entries, so that sorting is O(n log n)."""
        scaled_count = self.pending_count // max(len(self.classes) // _CLASSES_PER_THRESHOLD, 1)
        is_large = thresholds.UNSORTED_SCORES.is_exceeded_by(scaled_count)
        return is_large and self.pending_count >= 6 * self.entry_count

    def is_sorted(self) -> bool:
        return self.pending is None and all(
            len(class_scores.runs) == 1 for class_scores in self.classes
        )

    def sort_pending(
        self, group_count: int, row_count: int, max_bins: int | None, single_run: bool
    ) -> HistogramData:
        """Return the data with all pending chunks sorted in.

        Unless `single_run` is set, a few recent scores may stay in a second run.
        """
        chunks, node = [], self.pending
        while node is not None:
            chunks.append(node.chunk)
            node = node.previous
        new_rows = _concatenate_chunks([chunk for chunk in chunks if isinstance(chunk, NewRows)])
        new_rows = new_rows and new_rows._replace(weight=find_common_weight(new_rows.rows.w))
        merged_chunks = [chunk for chunk in chunks if isinstance(chunk, MergedGroups)]
        scores = None if new_rows is None else np.ascontiguousarray(new_rows.rows.columns[1].T)
        classes = []
        for column, class_scores in enumerate(self.classes):
            sorter = _Sorter(
                class_scores, group_count, kernels.get_count_dtype(row_count), max_bins
            )
            for chunk in merged_chunks:
                sorter.add_groups(chunk.classes[column], chunk.group_map)
            if new_rows is not None and scores is not None:
                sorter.add_rows(new_rows, scores[column], column if len(scores) > 1 else 1)
            classes.append(sorter.build_class_scores(single_run))
        return HistogramData(
            tuple(classes),
            None,
            0,
            sum(len(run.scores) for class_result in classes for run in class_result.runs),
        )


def _concatenate_chunks(chunks: list[NewRows]) -> NewRows | None:
    if len(chunks) < 2:
        return chunks[0] if chunks else None
    group_ids = None
    if any(chunk_group_ids is not None for _, chunk_group_ids, _ in chunks):
        group_ids = np.concatenate(
            [
                np.zeros(len(chunk_rows), SLOT) if ids is None else ids
                for chunk_rows, ids, _ in chunks
            ]
        )
    return NewRows(Rows.concatenate([rows for rows, *_ in chunks]), group_ids)


class _Sorter:
    """Collects the runs of one class, and merges them."""

    def __init__(
        self, previous: ClassScores, group_count: int, count_dtype: CountType, max_bins: int | None
    ) -> None:
        self._runs, self._shifts = list(previous.runs), previous.get_shifts(group_count)
        self._count_dtype, self._max_bins = count_dtype, max_bins
        self._has_main_run = bool(previous.runs)
        # Whether each run's entries are distinct, sorted, and coarsened by `_shifts`.
        self._is_normalized = True

    def add_groups(self, other: ClassScores, group_map: Array) -> None:
        is_mapped, other_shifts = group_map >= 0, other.get_shifts(len(group_map))
        is_single_group = len(self._shifts) == len(group_map) == 1 and bool(is_mapped[0])
        self._is_normalized &= is_single_group and other_shifts[0] == self._shifts[0]
        if len(other.shifts):
            np.maximum.at(self._shifts, group_map[is_mapped], other_shifts[is_mapped])
        for run in other.runs:
            run = (
                run._replace(group_ids=kernels.make_zero_group_ids(len(run.scores)))
                if is_single_group
                else run._replace(group_ids=group_map[run.group_ids])
            )
            self._runs.append(
                run if is_mapped.all() else run.take_entries(np.flatnonzero(run.group_ids >= 0))
            )

    def add_rows(self, new_rows: NewRows, scores: Array, positive_label: int) -> None:
        y_true, w, group_ids = new_rows.rows.columns[0], new_rows.rows.w, new_rows.group_ids
        if y_true.ndim == 2:  # multi-label
            y_true, positive_label = y_true[:, positive_label if y_true.shape[1] > 1 else 0], 1
            if len(valid_rows := np.flatnonzero(y_true != IGNORED_TARGET)) < len(y_true):
                scores, y_true = scores[valid_rows], y_true[valid_rows]
                w, group_ids = (
                    None if column is None else column[valid_rows] for column in (w, group_ids)
                )
        is_positive, shifts, count_dtype = y_true == positive_label, self._shifts, self._count_dtype
        if (w is not None and new_rows.weight is None) or len(shifts) > 1:
            group_ids = np.zeros(len(scores), SLOT) if group_ids is None else group_ids
            self._runs.append(
                kernels.build_run_from_rows(scores, is_positive, w, group_ids, shifts, count_dtype)
            )
            return
        sides = kernels.sort_sides(scores, is_positive)
        if self._max_bins and not shifts[0]:
            # The shift that one side needs is a lower bound for all rows.
            shifts[0] = kernels.find_min_shift(max(sides, key=len)[:-1], self._max_bins)
            self._is_normalized &= not (self._runs and shifts[0])
        if shifts[0]:
            runs = [
                kernels.build_binned_run(sides[i], i == 1, shifts[0], count_dtype) for i in (0, 1)
            ]
        else:
            runs = [kernels.build_exact_run(*sides, count_dtype)]
        self._runs += (run.apply_weight(new_rows.weight) for run in runs)

    def _merge_runs(self, runs: list[Run]) -> Run:
        if len(runs) == 1 and self._is_normalized:
            return runs[0]
        return kernels.merge_runs(
            runs, self._shifts, self._count_dtype, is_normalized=self._is_normalized
        )

    def build_class_scores(self, single_run: bool) -> ClassScores:
        main, *recent = self._runs or [kernels.create_empty_run()]
        has_few_recent = sum(len(run.scores) for run in recent) ** 2 < 16 * len(main.scores)
        if recent and has_few_recent and self._has_main_run and not (single_run or self._max_bins):
            return ClassScores((main, self._merge_runs(recent)))
        run = self._merge_runs([main, *recent])
        if (
            self._max_bins
            and len(run.scores) > self._max_bins
            and self._fit_shifts(run, self._max_bins)
        ):
            run = kernels.merge_runs([run], self._shifts, self._count_dtype)
        return ClassScores((run,), self._shifts) if self._shifts.any() else ClassScores((run,))

    def _fit_shifts(self, run: Run, max_bins: int) -> bool:
        """Increase the shift of each group with over `max_bins` entries. Return whether any has."""
        sizes = np.bincount(run.group_ids)
        ends, oversized_groups = np.cumsum(sizes), np.flatnonzero(sizes > max_bins)
        for group_id in oversized_groups:
            required_shift = kernels.find_min_shift(
                run.scores[ends[group_id] - sizes[group_id] : ends[group_id]], max_bins
            )
            self._shifts[group_id] = max(self._shifts[group_id], required_shift)
        return len(oversized_groups) > 0
