"""The kernel that selects each user's top items from a row of scores."""

from __future__ import annotations

import numpy as np

from ...kernels import thresholds
from ...kernels.decorators import Array, Kernel, inline
from ..states.user_items import clear_table, find_item, replace_heap_min
from .id_lists import PADDING

_BLOCK_SIZE, _CHUNK_SIZE = thresholds.SKIPPED_BLOCK_COLUMNS.default, 16


@inline
def _has_candidate(scores: Array, start: int, length: int, cutoff: float) -> bool:
    """Return whether any score is NaN or >= `cutoff`. A constant `length` vectorises."""
    are_all_below = True
    for i in range(length):
        are_all_below &= scores[np.uint64(start + i)] < cutoff
    return not are_all_below


@Kernel
def select_top_items(
    scores: Array, first_row: int, items: Array, has_padding: bool, exclusion_mask: Array,
    excluded: tuple[Array, ...], min_score: float, scratch: tuple[Array, ...], seed: int,
    out: tuple[Array, ...], has_invalid_score: Array,
) -> int:  # fmt: skip
    """Write each row's entries with at least its k-th best score, until `out` is full.

    Returns the number of rows processed.
    """
    excluded_starts, excluded_items = excluded
    heap, table = scratch
    starts, out_items, out_scores = out
    width, entry_count = scores.shape[1], 0
    has_blocks = thresholds.SKIPPED_BLOCK_COLUMNS.is_exceeded_by(width)
    for row_index in range(first_row, len(scores)):
        if entry_count + width > len(out_items):
            return row_index - first_row
        row, start, base = scores[row_index], entry_count, excluded_starts[row_index]
        mask = clear_table(table, excluded_starts[row_index + 1] - base)
        for i in range(base, excluded_starts[row_index + 1]):
            table[find_item(table, mask, excluded_items, base, excluded_items[i], seed)] = i - base
        for i in range(len(heap)):
            heap[i] = min_score
        cutoff = heap[0]
        for block_start in range(0, width, _BLOCK_SIZE):
            if (
                has_blocks
                and block_start + _BLOCK_SIZE <= width
                and not _has_candidate(row, block_start, _BLOCK_SIZE, cutoff)
            ):
                continue
            for chunk_start in range(
                block_start,
                block_start + _BLOCK_SIZE if block_start + _BLOCK_SIZE < width else width,
                _CHUNK_SIZE,
            ):
                if chunk_start + _CHUNK_SIZE <= width and not _has_candidate(
                    row, chunk_start, _CHUNK_SIZE, cutoff
                ):
                    continue
                for column in range(
                    chunk_start,
                    chunk_start + _CHUNK_SIZE if chunk_start + _CHUNK_SIZE < width else width,
                ):
                    score = row[np.uint64(column)]
                    if score < cutoff:
                        continue
                    item = (
                        items[row_index if len(items) > 1 else 0, column] if len(items) else column
                    )
                    if has_padding and item == PADDING:
                        continue
                    if not score < np.inf:
                        has_invalid_score[row_index] = True
                    elif table[
                        find_item(table, mask, excluded_items, base, item, seed)
                    ] < 0 and not (len(exclusion_mask) and exclusion_mask[row_index, column]):
                        out_items[entry_count], out_scores[entry_count] = item, score
                        entry_count += 1
                        if score > cutoff:
                            replace_heap_min(heap, len(heap), score)
                            cutoff = heap[0]
        stop, entry_count = entry_count, start
        for i in range(start, stop):
            out_items[entry_count], out_scores[entry_count] = out_items[i], out_scores[i]
            entry_count += out_scores[i] >= cutoff
        starts[row_index + 1 - first_row] = entry_count
    return len(scores) - first_row
