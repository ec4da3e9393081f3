"""Adds a block to row counts and their exact weights, which every leaf has."""

from __future__ import annotations

from ...kernels.decorators import (
    inline,
    subroutine,
)
from ...kernels.intrinsics import (
    is_none,
    scratch,
    view_ints,
)
from ...kernels.structs import Floats
from ...state.leaf import Leaf
from ...state.slots import add_to_slots
from ...state.sums.exact_number import add_float, normalize_magnitude
from ...state.sums.weighted_counts import WeightedCounts, add_weight
from .block_abi import (
    Block,
    get_float_column,
    get_group_id,
)
from .block_sums import (
    add_block_values,
    can_add_values,
    can_subtract_sums,
    has_limb_capacity,
    subtract_sum,
)

# Kernels test for None with `is_none`, which mypy cannot narrow.
# mypy: disable-error-code="arg-type, union-attr"

_FIRST_LIMB_OF_ONE = -2  # The lowest limb that the float 1.0 occupies.


@inline
def can_add_weights(weighted_counts: WeightedCounts, block: Block) -> bool:
    """Whether `weight_offset` has the limbs for a block's weights and for the weight 1."""
    if not block.is_weighted:
        return True
    weight_offset = weighted_counts.weight_offset
    return (
        not is_none(weight_offset)
        and can_add_values(weight_offset, get_float_column(block, 0))
        and has_limb_capacity(weight_offset, _FIRST_LIMB_OF_ONE, 0)
    )


@subroutine
def add_weight_offsets(weighted_counts: WeightedCounts, block: Block, weights: Floats) -> None:
    """Add each row's weight minus 1 to the offset of its group, unless the group is -1."""
    add_block_values(weighted_counts.weight_offset, block, weights, 1, 0)
    limbs, units_limb = weighted_counts.weight_offset.limbs, -weighted_counts.weight_offset.low_limb
    if not block.group_ids:
        limbs[block.group_id, units_limb] -= block.sign * block.row_count
        return
    for group_id in view_ints(block.group_ids, block.row_count):
        if group_id >= 0:
            limbs[group_id, units_limb] -= block.sign


@subroutine
def can_remove_row(weighted_counts: WeightedCounts, slot: int, weight: float) -> bool:
    """Whether `slot` would remain consistent after removing one row of this `weight`."""
    if weighted_counts.count[slot] < 1 or (
        is_none(weighted_counts.weight_offset) and weight == 1.0
    ):
        return weighted_counts.count[slot] >= 1
    number = scratch()
    low, high = add_weight(number, 0, 0, weighted_counts, slot, 1)
    low, high = add_float(number, low, high, -weight)
    sign, low, high = normalize_magnitude(number, low, high)
    return sign > 0 and (low < high) == (weighted_counts.count[slot] > 1)


@subroutine
def can_subtract_counts(weighted_counts: WeightedCounts, source: WeightedCounts) -> bool:
    if is_none(source.weight_offset) or not source.weight_offset.limbs.shape[1]:
        return True
    return not is_none(weighted_counts.weight_offset) and can_subtract_sums(
        weighted_counts.weight_offset, source.weight_offset
    )


@subroutine
def subtract_slot(
    weighted_counts: WeightedCounts, slot: int, source: WeightedCounts, source_slot: int
) -> None:
    """Subtract `source_slot` of `source`, whose rows must all be included in `slot`."""
    weighted_counts.count[slot] -= source.count[source_slot]
    if not (is_none(source.weight_offset) or is_none(weighted_counts.weight_offset)):
        subtract_sum(weighted_counts.weight_offset, slot, source.weight_offset, source_slot)


@inline
def can_count_block(leaf: Leaf, block: Block) -> bool:
    """Whether a kernel can count the block's rows.

    Reverting a group's last row needs the batch path, which verifies that nothing remains.
    """
    group_id = get_group_id(block, 0)
    if block.verifies_removal and not (
        leaf.valid_counts.count[group_id] > 1
        and can_remove_row(leaf.valid_counts, group_id, get_float_column(block, 0)[0])
    ):
        return False
    return can_add_weights(leaf.valid_counts, block)


@inline
def count_block(leaf: Leaf, block: Block) -> None:
    counts = leaf.valid_counts.count
    if block.group_ids:
        add_to_slots(counts, view_ints(block.group_ids, block.row_count), block.sign)
    else:
        counts[block.group_id] += block.sign * block.row_count
    if block.is_weighted:
        add_weight_offsets(leaf.valid_counts, block, get_float_column(block, 0))
    leaf.row_counter[0] += block.sign * block.row_count


@inline
def can_subtract_row_counts(leaf: Leaf, source: Leaf) -> bool:
    return can_subtract_counts(leaf.valid_counts, source.valid_counts)


@inline
def subtract_row_counts(leaf: Leaf, group_id: int, source: Leaf, source_group: int) -> None:
    subtract_slot(leaf.valid_counts, group_id, source.valid_counts, source_group)
    leaf.skipped_counts[group_id] -= source.skipped_counts[source_group]
    leaf.row_counter[0] -= source.valid_counts.count[source_group]
