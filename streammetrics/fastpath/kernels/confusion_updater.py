"""The block kernels of `Confusion`."""

from __future__ import annotations

import numpy as np

from ...inputs.labels import MIN_CODE
from ...kernels import thresholds
from ...kernels.decorators import (
    CFunction,
    inline,
    subroutine,
)
from ...kernels.intrinsics import (
    get_address,
    scratch,
    view_floats,
    view_ints,
)
from ...kernels.structs import Ints, Slots
from ...state.counts.confusion import FN, FP, MARGINS_PER_CLASS, TP, Confusion
from ...state.index import Index, find_slot, find_slots
from ...state.slots import EMPTY_SLOTS, SLOT
from ...state.sums.weighted_counts import WeightedCounts
from .block_abi import (
    MAX_BLOCK_ROWS,
    Block,
    assign_groups,
    get_float_column,
    get_group_id,
    get_int_column,
    slice_rows,
)
from .block_counts import (
    add_weight_offsets,
    can_add_weights,
    can_count_block,
    can_remove_row,
    can_subtract_counts,
    can_subtract_row_counts,
    count_block,
    subtract_row_counts,
    subtract_slot,
)
from .block_updater import (
    BlockUpdater,
    UpdaterOptions,
    make_leaf_offsets,
    register_updater,
)

_TRUE_COLUMN, _PREDICTED_COLUMN = 1, 2


class ConfusionUpdater(BlockUpdater):
    state: Confusion
    # For each pair that a kernel has seen, its two slots in `state.margins`, plus 1.
    margin_slots: Slots
    block_pairs: Ints  # The pair slot of each row of the current block.
    # A square table of pair slots plus 1, for group 0 and label codes from `lowest_code` up.
    pair_table: Slots
    pair_table_bits: int
    lowest_code: int

    def __init__(self, state: Confusion, options: UpdaterOptions) -> None:
        super().__init__(
            make_leaf_offsets(2),
            _update_block,
            _subtract_group if options.subtracts_groups else None,
        )
        self.state, self.margin_slots = state, np.zeros(2 * len(state.index.keys), SLOT)
        self.block_pairs = np.empty(MAX_BLOCK_ROWS, np.int64)
        self.lowest_code = MIN_CODE if state.inferred_schema.get("labels") == "strings" else 0
        self.pair_table, self.pair_table_bits = EMPTY_SLOTS, 0
        if not options.is_keyed:
            max_code = int(state.classes.get_codes().max(initial=self.lowest_code))
            code_bits = (max_code - self.lowest_code).bit_length()
            self.pair_table_bits = thresholds.FLUSH_PAIR_BITS.clamp(code_bits)
            self.pair_table = np.zeros(1 << 2 * self.pair_table_bits, SLOT)


@register_updater(Confusion)
def _create_updater(state: Confusion, options: UpdaterOptions) -> ConfusionUpdater:
    state.index.reserve_free_keys()
    state.classes.reserve_free_keys()
    state.weighted_counts.grow_slots(len(state.index.keys))
    state.margins.grow_slots(MARGINS_PER_CLASS * len(state.classes.keys))
    return ConfusionUpdater(state, options)


@subroutine
def _find_margin_slots(updater: ConfusionUpdater, pair: int) -> bool:
    state, margin_slots = updater.state, updater.margin_slots
    group_id, y_true, y_pred = state.index.keys[pair]
    true_slot = MARGINS_PER_CLASS * find_slot(state.classes, group_id, y_true, 0, True)
    predicted_slot = MARGINS_PER_CLASS * find_slot(state.classes, group_id, y_pred, 0, True)
    if (true_slot | predicted_slot) < 0:
        return False
    margin_slots[2 * pair] = 1 + true_slot + (TP if true_slot == predicted_slot else FN)
    margin_slots[2 * pair + 1] = 0 if true_slot == predicted_slot else 1 + predicted_slot + FP
    return True


@subroutine
def _hash_pairs(updater: ConfusionUpdater, block: Block, pairs: Ints) -> int:
    """Find each row's pair and margin slots. Return the number of leading rows that have them."""
    index, margin_slots = updater.state.index, updater.margin_slots
    group_ids = view_ints(block.group_ids, block.row_count if block.group_ids else 0)
    y_true, y_pred = get_int_column(block, _TRUE_COLUMN), get_int_column(block, _PREDICTED_COLUMN)
    max_key_count = len(index.keys) if block.sign > 0 else 0
    row_count = find_slots(index, block.group_id, group_ids, y_true, y_pred, max_key_count, pairs)
    for i in range(row_count):
        if not (margin_slots[np.uint64(2 * pairs[i])] or _find_margin_slots(updater, pairs[i])):
            return i
    return row_count


@inline
def _find_pairs(updater: ConfusionUpdater, block: Block) -> int:
    """Like `_hash_pairs`, but small codes use `pair_table`, which is several times faster."""
    y_true, y_pred = get_int_column(block, _TRUE_COLUMN), get_int_column(block, _PREDICTED_COLUMN)
    pairs, pair_table = updater.block_pairs, updater.pair_table
    bits, lowest_code, code_bits = updater.pair_table_bits, updater.lowest_code, 0
    for i in range(len(y_true)):
        pairs[i] = (y_true[i] ^ lowest_code) << bits | (y_pred[i] ^ lowest_code)
        code_bits |= (y_true[i] ^ lowest_code) | (y_pred[i] ^ lowest_code)
    if code_bits >> bits or not len(pair_table):
        return _hash_pairs(updater, block, pairs)
    for i in range(len(y_true)):
        index = np.uint64(pairs[i])
        if not pair_table[index]:
            if not _hash_pairs(updater, slice_rows(block, i, 1), pairs[i:]):
                return i
            pair_table[index] = pairs[i] + 1
        pairs[i] = pair_table[index] - 1
    return len(y_true)


@inline
def _count_pairs(updater: ConfusionUpdater, block: Block) -> None:
    state, pairs, margin_slots = updater.state, updater.block_pairs, updater.margin_slots
    counts, margins, correct = state.weighted_counts.count, state.margins.count, state.correct.count
    sign, correct_count = block.sign, 0
    for i in range(block.row_count):
        pair = np.uint64(pairs[i])
        true_slot = margin_slots[pair + pair]
        predicted_slot = margin_slots[pair + pair + np.uint64(1)]
        correct_delta = sign * (predicted_slot == 0)
        counts[pair] += sign
        margins[np.uint64(true_slot - 1)] += sign
        margins[np.uint64(predicted_slot - 1 if predicted_slot else true_slot - 1)] += (
            sign - correct_delta
        )
        correct_count += correct_delta
        if block.group_ids:
            correct[np.uint64(get_group_id(block, i))] += correct_delta
    if not block.group_ids:
        correct[block.group_id] += correct_count


@subroutine
def _add_pair_weights(updater: ConfusionUpdater, block: Block) -> None:
    state, pairs, margin_slots = updater.state, updater.block_pairs, updater.margin_slots
    weights, slots = get_float_column(block, 0), scratch()
    add_weight_offsets(state.weighted_counts, assign_groups(block, pairs), weights)
    for side in range(2):
        for i in range(len(weights)):
            slots[i] = margin_slots[2 * pairs[i] + side] - 1
        add_weight_offsets(state.margins, assign_groups(block, slots), weights)
    correct_weights = view_floats(get_address(slots), len(weights))
    for i in range(len(weights)):  # A weight of 1 has an offset of 0.
        correct_weights[i] = 1.0 if margin_slots[2 * pairs[i] + 1] else weights[i]
    add_weight_offsets(state.correct, block, correct_weights)


# A batch updates the margins once per distinct pair; this loop would make it 1.8 times slower.
@CFunction
def _update_block(updater: ConfusionUpdater, block: Block) -> int:
    state = updater.state
    if block.is_dry_run:
        row_count, can_apply = _find_pairs(updater, block), can_count_block(state, block)
        for weighted_counts in (state.weighted_counts, state.margins, state.correct):
            can_apply &= can_add_weights(weighted_counts, block)
        if row_count and block.verifies_removal:
            weight = get_float_column(block, 0)[0]
            can_apply &= can_remove_row(state.weighted_counts, updater.block_pairs[0], weight)
        return row_count * can_apply
    _count_pairs(updater, block)
    if block.is_weighted:
        _add_pair_weights(updater, block)
    count_block(state, block)
    return True


@subroutine
def _subtract_chain(
    index: Index,
    weighted_counts: WeightedCounts,
    group_id: int,
    source: Index,
    source_counts: WeightedCounts,
    source_group: int,
    slots_per_key: int,
) -> None:
    """Subtract every key in `source_group` of `source` from the group `group_id`."""
    slot, keys = source.chain_heads[source_group] - 1, source.keys
    while slot >= 0:
        second_code = keys[slot, 2] if keys.shape[1] > 2 else 0
        target_slot = find_slot(index, group_id, keys[slot, 1], second_code, False)
        for j in range(slots_per_key if target_slot >= 0 else 0):
            subtract_slot(
                weighted_counts,
                slots_per_key * target_slot + j,
                source_counts,
                slots_per_key * slot + j,
            )
        slot = source.chain_links[slot] - 1


@CFunction
def _subtract_group(
    updater: ConfusionUpdater, group_id: int, source: Confusion, source_group: int, is_dry_run: bool
) -> int:
    state = updater.state
    if not (
        can_subtract_row_counts(state, source)
        and can_subtract_counts(state.weighted_counts, source.weighted_counts)
        and can_subtract_counts(state.margins, source.margins)
        and can_subtract_counts(state.correct, source.correct)
    ):
        return False
    if not is_dry_run:
        counts, source_counts = state.weighted_counts, source.weighted_counts
        _subtract_chain(state.index, counts, group_id, source.index, source_counts, source_group, 1)
        _subtract_chain(
            state.classes,
            state.margins,
            group_id,
            source.classes,
            source.margins,
            source_group,
            MARGINS_PER_CLASS,
        )
        subtract_slot(state.correct, group_id, source.correct, source_group)
        subtract_row_counts(state, group_id, source, source_group)
    return True
