"""The block kernels of `Histogram`."""

from __future__ import annotations

import numpy as np

from ...kernels import thresholds
from ...kernels.decorators import (
    CFunction,
    inline,
)
from ...kernels.floats import from_bits
from ...kernels.intrinsics import (
    cast,
    is_none,
)
from ...state.scores.histogram import SCORE_COLUMN, TARGET_COLUMN, CsrRun, Histogram
from ...state.scores.histogram_data import ClassScores, HistogramData
from ...state.scores.incremental_auc import (
    IncrementalAuc,
    has_score_capacity,
    has_scored_row,
    update_score,
)
from .block_abi import (
    Block,
    get_float_column,
    get_group_id,
    get_int_column,
)
from .block_counts import (
    can_count_block,
    can_subtract_row_counts,
    count_block,
    subtract_row_counts,
)
from .block_updater import (
    BlockUpdater,
    UpdaterOptions,
    make_leaf_offsets,
    register_updater,
)


class HistogramUpdater(BlockUpdater):
    state: Histogram

    def __init__(self, state: Histogram, subtracts_groups: bool) -> None:
        leaf_offsets = make_leaf_offsets(1 + len(state.histogram_data.classes))
        super().__init__(leaf_offsets, _update_block, _subtract_group if subtracts_groups else None)
        self.state = state


@register_updater(Histogram)
def _create_updater(state: Histogram, options: UpdaterOptions) -> HistogramUpdater | None:
    if state.spec.multilabel:
        return None
    class_count = len(state.histogram_data.classes)
    supports_incremental = (
        not thresholds.INCREMENTAL_AUC_ROWS.is_exceeded_by(state.row_count + 1)
        and class_count == 1
        and state.is_revertible
        and state.valid_counts.weight_offset is None
    )
    # The CSR run is rebuilt whenever the log is full, which is too slow for a large window.
    needs_csr_run = supports_incremental and options.is_subtraction_source and state.row_count > 0
    if needs_csr_run and not thresholds.SUBTRACTED_SCORE_ROWS.is_exceeded_by(state.row_count):
        state.csr_run = CsrRun(state.get_runs()[0][0], state.group_count)
    if supports_incremental and not options.is_keyed:
        if state.incremental_auc is None or state.incremental_auc.is_full():
            state.incremental_auc, state.histogram_data = (
                IncrementalAuc(state.get_runs()[0][0]),
                HistogramData((ClassScores(),)),
            )
        return HistogramUpdater(state, options.subtracts_groups)
    if state.row_log.shape[1] != (row_words := SCORE_COLUMN + class_count + 1):
        row_capacity = thresholds.SCORE_LOG_WORDS.value // row_words + 1
        state.row_log = np.empty((row_capacity, row_words), np.int64)
    return HistogramUpdater(state, subtracts_groups=False)


@inline
def _update_incremental_auc(auc: IncrementalAuc, block: Block) -> int:
    y_true, scores = get_int_column(block, TARGET_COLUMN), get_float_column(block, SCORE_COLUMN)
    if block.is_dry_run:
        if block.verifies_removal and not has_scored_row(auc, scores[0] + 0.0, y_true[0] == 1):
            return 0
        return len(scores) if not block.is_weighted and has_score_capacity(auc, len(scores)) else 0
    for i in range(len(scores)):
        update_score(auc, scores[i] + 0.0, y_true[i] == 1, block.sign)
    return True


@inline
def _append_to_log(state: Histogram, block: Block) -> int:
    log, row_count = state.row_log[state.logged_count[0] :], block.row_count
    if block.is_dry_run:
        return 0 if block.sign < 0 else row_count if row_count < len(log) else len(log)
    for i in range(row_count):
        for column in range(log.shape[1] - 1):
            log[i, column] = get_int_column(block, column)[i]
        log[i, -1] = get_group_id(block, i)
    state.logged_count[0] += row_count
    return True


# A batch sorts its scores; inserting them one by one would make it 10 times slower.
@CFunction
def _update_block(updater: HistogramUpdater, block: Block) -> int:
    state = updater.state
    is_incremental = not is_none(state.incremental_auc)
    if not block.is_dry_run:
        count_block(state, block)
    elif not can_count_block(state, block) or (
        is_incremental
        and thresholds.INCREMENTAL_AUC_ROWS.is_exceeded_by(state.row_counter[0] + block.row_count)
    ):
        return 0
    if is_incremental:
        return _update_incremental_auc(cast(state.incremental_auc, IncrementalAuc), block)
    return _append_to_log(state, block)


@CFunction
def _subtract_group(
    updater: HistogramUpdater, group_id: int, source: Histogram, source_group: int, is_dry_run: bool
) -> int:
    state, log = updater.state, source.row_log
    if is_none(state.incremental_auc) or is_none(source.csr_run):
        return False
    auc, csr_run = cast(state.incremental_auc, IncrementalAuc), cast(source.csr_run, CsrRun)
    if is_dry_run:
        return can_subtract_row_counts(state, source) and has_score_capacity(
            auc, len(auc.recent.scores)
        )
    subtract_row_counts(state, group_id, source, source_group)
    if source_group + 1 < len(csr_run.starts):
        for i in range(csr_run.starts[source_group], csr_run.starts[source_group + 1]):
            for row in range(csr_run.negatives[i] + csr_run.positives[i]):
                update_score(auc, csr_run.scores[i], row < csr_run.positives[i], -1)
    for i in range(source.logged_count[0]):
        if log[i, -1] == source_group:
            update_score(auc, from_bits(log[i, SCORE_COLUMN]) + 0.0, log[i, TARGET_COLUMN] == 1, -1)
    return True
