"""The weight of negatives and positives at each distinct score, for each class."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ...errors import RevertError
from ...inputs.rows import Columns, InferredSchema, Rows
from ...inputs.validator import InputValidator
from ...kernels import thresholds
from ...kernels.decorators import Array
from ...kernels.structs import Counter, Floats, Ints, IntTable, Struct, create_counter
from ...serialization.validation import (
    Stored,
    require_valid,
    validate_stored_floats,
    validate_stored_group_ids,
    validate_stored_integers,
)
from ..leaf import Leaf
from ..protocol import Spec
from ..slots import SLOT, make_slot_range
from ..sums.weighted_counts import NEVER_ADDED_MESSAGE, WeightedCounts
from ..transaction import Transaction
from ..vocabulary import Vocabulary
from . import sorted_runs
from .histogram_data import IGNORED_TARGET, ClassScores, HistogramData, MergedGroups, NewRows
from .incremental_auc import IncrementalAuc
from .sorted_runs import MAX_SHIFT, Run

_NO_LOG = np.zeros((0, 0), np.int64)
# Word offsets in a logged row, which has one score per class and ends with its group id.
WEIGHT_COLUMN, TARGET_COLUMN, SCORE_COLUMN = range(3)


class HistogramSpec(Spec):
    """Accumulates rows of (true class index, scores). With one score column, y_true is 0 or
    1.

    With `multilabel`, y_true has the shape of the scores.
    """

    description = "every distinct score"
    flush_threshold = thresholds.SCORE_FLUSH_ROWS

    def __init__(
        self,
        validator: InputValidator,
        max_bins: int | None,
        *identity: Hashable,
        multilabel: bool = False,
    ) -> None:
        super().__init__(validator, max_bins, *identity)
        self.max_bins, self.multilabel = max_bins, multilabel

    def create_state(self, validator: InputValidator, vocabulary: Vocabulary) -> Histogram:
        return Histogram(self, vocabulary)


class CsrRun(Struct):
    """A run in CSR layout, for kernels. Group i has the entries `starts[i]:starts[i + 1]`."""

    starts: Ints
    scores: Floats
    negatives: Ints
    positives: Ints

    def __init__(self, run: Run, group_count: int) -> None:
        self.starts, self.scores = (
            run.group_ids.searchsorted(make_slot_range(group_count + 1)),
            run.scores,
        )
        self.negatives = run.negatives.count.astype(np.int64)
        self.positives = run.positives.count.astype(np.int64)


class HistogramSlice(NamedTuple):
    classes: tuple[ClassScores, ...]
    max_row_count: int


class Histogram(Leaf[HistogramSlice]):
    """The fast path updates `incremental_auc` if it is set, or else appends to `row_log`."""

    spec: HistogramSpec
    histogram_data: HistogramData
    incremental_auc: IncrementalAuc | None
    row_log: IntTable  # Rows in arrival order, each with its group id.
    logged_count: Counter
    log_flush_count: Counter  # How many times the log has been flushed.
    # All entries outside the log, for subtraction from a window's total.
    csr_run: CsrRun | None

    def __init__(self, spec: HistogramSpec, vocabulary: Vocabulary) -> None:
        super().__init__(spec, vocabulary)
        self.histogram_data, self.incremental_auc, self.row_log, self.logged_count = (
            HistogramData(),
            None,
            _NO_LOG,
            create_counter(),
        )
        self.log_flush_count, self.csr_run = create_counter(), None

    @property
    def is_revertible(self) -> bool:
        return self.spec.max_bins is None

    def _init_layout(self, inferred_schema: InferredSchema) -> None:
        self.histogram_data, self.incremental_auc = (
            HistogramData((ClassScores(),) * int(inferred_schema["columns"] or 1)),
            None,
        )

    def _infer_schema(self, rows: Rows) -> InferredSchema:
        return {"columns": rows.columns[1].shape[1]}

    def sync_after_kernels(self) -> bool:
        if self.incremental_auc is not None:
            self.incremental_auc.compact_levels()
        if row_count := self.logged_count.item():
            log = self.row_log[:row_count].copy()
            w, scores = log[:, WEIGHT_COLUMN].view(float), log[:, SCORE_COLUMN:-1].view(float)
            rows = Rows((log[:, TARGET_COLUMN], scores), None if (w == 1).all() else w)
            chunk = NewRows(rows, log[:, -1].astype(SLOT))
            self.log_flush_count[0] += 1
            self.csr_run = None
            self.histogram_data, self.logged_count[0] = self._add_chunk(chunk, scores.size, 0), 0
        return False

    def _get_current_data(self) -> HistogramData:
        if self.incremental_auc is None:
            return self.histogram_data
        return HistogramData(
            (ClassScores((self.incremental_auc.to_run(),)),),
            None,
            0,
            self.incremental_auc.main.size.item(),
        )

    def _add_chunk(
        self, chunk: NewRows | MergedGroups, score_count: int, row_count: int
    ) -> HistogramData:
        histogram_data = self._get_current_data().append_chunk(chunk, score_count)
        if histogram_data.should_sort():
            return histogram_data.sort_pending(
                self.group_count, self.row_count + row_count, self.spec.max_bins, True
            )
        if isinstance(chunk, NewRows):  # Copy, so that the caller's arrays are not retained.
            copy = NewRows(Rows.concatenate([chunk.rows]), chunk.group_ids)
            return self._get_current_data().append_chunk(copy, score_count)
        return histogram_data

    def _stage_data(self, histogram_data: HistogramData, transaction: Transaction) -> None:
        transaction.stage_setattr(self, "histogram_data", histogram_data)
        transaction.stage_setattr(self, "incremental_auc", None)
        transaction.stage_setattr(self, "csr_run", None)

    def _stage_rows(self, rows: Rows, group_ids: Array | None, transaction: Transaction) -> None:
        y_true, scores = rows.columns
        chunk = NewRows(Rows((y_true, _downcast_scores(scores)), rows.w), group_ids)
        self._stage_data(self._add_chunk(chunk, scores.size, len(rows)), transaction)

    def _sort_classes(self, single_run: bool = True) -> tuple[ClassScores, ...]:
        histogram_data = self._get_current_data()
        if histogram_data.pending is not None or (single_run and not histogram_data.is_sorted()):
            histogram_data = histogram_data.sort_pending(
                self.group_count, self.row_count, self.spec.max_bins, single_run
            )
            self.histogram_data = histogram_data
        return histogram_data.classes

    def get_runs(self) -> list[tuple[Run, Array]]:
        """Return each class's run and per-group shifts."""
        classes = self._sort_classes() if self.row_count else ()
        return [
            (class_scores.runs[0], class_scores.get_shifts(self.group_count))
            for class_scores in classes
        ]

    def _take_data(self, group_ids: Array | None) -> HistogramSlice:
        if group_ids is None:
            return HistogramSlice(self._sort_classes(), self.row_count)
        classes = tuple(
            class_scores.take_groups(group_ids, self.group_count)
            for class_scores in self._sort_classes(single_run=False)
        )
        return HistogramSlice(classes, int(self.valid_counts.count[group_ids].sum()))

    def _stage_merge_data(
        self, data: HistogramSlice, group_map: Array,
        emptied_mask: Array | None, transaction: Transaction,
    ) -> None:  # fmt: skip
        classes, row_count = data
        chunk = MergedGroups(classes, group_map.copy())
        if emptied_mask is not None:
            self._stage_data(self._subtract_chunk(chunk), transaction)
            return
        score_count = sum(
            len(run.scores) + 32 for class_scores in classes for run in class_scores.runs
        )
        self._stage_data(self._add_chunk(chunk, score_count, row_count), transaction)

    def _subtract_chunk(self, chunk: MergedGroups) -> HistogramData:
        chunk_data = HistogramData((ClassScores(),) * len(chunk.classes)).append_chunk(chunk, 0)
        removed, remainders = (
            chunk_data.sort_pending(self.group_count, self.row_count, None, True).classes,
            [],
        )
        for (run, shifts), removed_scores in zip(self.get_runs(), removed):
            if shifts[removed_scores.runs[0].group_ids].any() or len(removed_scores.shifts):
                raise RevertError(
                    "scores that max_bins has coarsened cannot be reverted. Use Rolling."
                )
            count_dtype = sorted_runs.get_count_dtype(self.row_count)
            remainder = sorted_runs.merge_runs(
                [run], shifts, count_dtype, removed_scores.runs[0], is_normalized=not shifts.any()
            )
            entry_count = len(remainder.scores)
            if not (
                remainder.negatives.is_consistent(entry_count)
                and remainder.positives.is_consistent(entry_count)
            ):
                raise RevertError(NEVER_ADDED_MESSAGE)
            remainder = remainder.take_entries(
                np.flatnonzero((remainder.negatives.count | remainder.positives.count) > 0)
            )
            remainders.append(
                ClassScores((remainder,), shifts) if shifts.any() else ClassScores((remainder,))
            )
        return HistogramData(
            tuple(remainders),
            None,
            0,
            sum(len(class_scores.runs[0].scores) for class_scores in remainders),
        )

    def _dump_data(self) -> Stored:
        return [
            {
                "shifts": shifts,
                "cells": run.group_ids if self.group_count > 1 else None,
                "scores": run.scores,
                "negatives": run.negatives.dump_counts(len(run.scores)),
                "positives": run.positives.dump_counts(len(run.scores)),
            }
            for run, shifts in self.get_runs()
        ]

    def _restore_data(self, data: Stored) -> None:
        require_valid(
            type(data) is list and data, "the histogram data is not a non-empty list of classes"
        )
        self.inferred_schema = {"columns": len(data)}
        self._init_layout(self.inferred_schema)
        chunk = MergedGroups(
            tuple(map(self._restore_class, data)), make_slot_range(self.group_count)
        )
        self.histogram_data = self.histogram_data.append_chunk(chunk, 0)

    def _restore_class(self, data: Stored) -> ClassScores:
        scores = validate_stored_floats(data["scores"], (None,))
        entry_count, group_ids = len(scores), np.zeros(len(scores), SLOT)
        if data["cells"] is not None:
            group_ids = validate_stored_group_ids(data["cells"], entry_count, self.group_count)
        negatives, positives = (
            WeightedCounts.restore_counts(data[side], entry_count)
            for side in ("negatives", "positives")
        )
        group_counts = negatives.regroup_slots(group_ids, self.group_count)
        group_counts.add_counts(positives, group_ids)
        is_consistent = (np.less_equal if self.spec.multilabel else np.equal)(
            group_counts.count, self.get_row_counts()[0]
        )
        require_valid(is_consistent.all(), "the score counts do not match the row counts")
        require_valid((negatives.count | positives.count).all(), "a score has a row count of 0")
        require_valid(
            self.group_count > 1 or (scores[1:] > scores[:-1]).all(),
            "the scores are not strictly ascending",
        )
        for weighted_counts in (negatives, positives):
            weighted_counts.count = weighted_counts.count.astype(
                sorted_runs.get_count_dtype(self.row_count), copy=False
            )
        max_shift = MAX_SHIFT if self.spec.max_bins else 0
        shifts = validate_stored_integers(data["shifts"], (self.group_count,), 0, max_shift)
        return ClassScores((Run(scores, group_ids, negatives, positives),), shifts)

    def validate_columns(self, columns: Columns) -> Columns:
        y_true, scores = columns
        row_count, class_count = validate_stored_floats(scores, (None, None)).shape
        require_valid(class_count > 0, "the rows have no score columns")
        if self.spec.multilabel:
            validate_stored_integers(y_true, (row_count, class_count), 0, IGNORED_TARGET)
        else:
            validate_stored_integers(y_true, (row_count,), 0, max(class_count - 1, 1))
        return columns


def _downcast_scores(scores: Array) -> Array:
    """Convert `scores` to float32 if that is lossless.

    Buffering widens float32 scores to float64, which sorts half as fast.
    """
    with np.errstate(over="ignore"):
        if (
            scores.dtype == np.float32
            or not thresholds.FLOAT64_SCORES.is_exceeded_by(scores.size)
            or np.float32(scores[0, 0]) != scores[0, 0]
        ):
            return scores
        float32_scores = scores.astype(np.float32)
    return float32_scores if (float32_scores == scores).all() else scores
