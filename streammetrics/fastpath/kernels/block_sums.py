"""Adds a block's values to a table of exact sums, within the limbs that it already has."""

from __future__ import annotations

from ...kernels import thresholds
from ...kernels.decorators import (
    inline,
    subroutine,
)
from ...kernels.intrinsics import (
    SCRATCH_WORDS,
    get_address,
    scratch,
    view_floats,
    view_ints,
)
from ...kernels.structs import Floats
from ...state.sums.exact_sums import ExactSumTable
from ...state.sums.limbs import (
    FULL_LIMB_COUNT,
    HIGHEST_LIMB,
    LIMBS_PER_FLOAT,
    LOWEST_LIMB,
    accumulate_floats,
    add_term_block,
    find_limb_span,
    get_first_limb,
    update_max_bits,
)
from .block_abi import (
    Block,
)


@inline
def has_limb_capacity(sum_table: ExactSumTable, min_limb: int, max_limb: int) -> bool:
    """Whether a kernel can add to this limb range without widening or carrying."""
    is_inside = (
        sum_table.low_limb <= min_limb and max_limb < sum_table.low_limb + sum_table.limbs.shape[1]
    )
    if not is_inside and max_limb <= HIGHEST_LIMB:
        sum_table.required_limbs[0], sum_table.required_limbs[1] = min_limb, max_limb
    return is_inside and sum_table.addition_count[0] < 2 * thresholds.UNCARRIED_ADDITIONS.value


@subroutine
def can_add_values(sum_table: ExactSumTable, values: Floats) -> bool:
    min_limb, max_limb, are_finite = find_limb_span(values)
    return min_limb > max_limb or (are_finite and has_limb_capacity(sum_table, min_limb, max_limb))


@inline
def _add_block_sum(sum_table: ExactSumTable, row: int, values: Floats, sign: int) -> None:
    """Sum `values` with vector instructions, and add the result to `row`.

    The sum has no digit below the lowest digit of its terms.
    """
    number, terms = scratch(), view_floats(get_address(scratch()), len(values))
    max_bits, min_limb = 0, sum_table.low_limb - LOWEST_LIMB
    for k in range(FULL_LIMB_COUNT):
        number[k] = 0
    for i in range(len(values)):
        terms[i], max_bits = sign * values[i], update_max_bits(max_bits, values[i])
    add_term_block(terms, max_bits, number.reshape(1, SCRATCH_WORDS), 0)
    max_limb = get_first_limb(max_bits) + LIMBS_PER_FLOAT - 1 - LOWEST_LIMB
    for k in range(FULL_LIMB_COUNT - 1, max_limb, -1):  # Higher limbs hold the carry or the sign.
        number[k - 1] += number[k] << 32
    for k in range(min_limb, max_limb + 1 if max_bits else 0):
        sum_table.limbs[row, k - min_limb] += number[k]


@subroutine
def add_block_values(
    sum_table: ExactSumTable, block: Block, values: Floats, stride: int, offset: int
) -> None:
    """Add each row's value to the sum at `group_id * stride + offset`, unless its group is -1."""
    offset += block.group_id * stride
    sum_table.addition_count[0] += len(values)
    if not block.group_ids and thresholds.SCALAR_SUM_ROWS.is_exceeded_by(len(values)):
        _add_block_sum(sum_table, offset, values, block.sign)
    elif sum_table.limbs.shape[1] >= LIMBS_PER_FLOAT:
        group_ids = view_ints(block.group_ids, len(values) if block.group_ids else 0)
        accumulate_floats(
            sum_table.limbs, sum_table.low_limb, values, group_ids, stride, offset, block.sign
        )


@inline
def can_subtract_sums(sum_table: ExactSumTable, source: ExactSumTable) -> bool:
    limb_count = source.limbs.shape[1]
    if (
        len(source.outlier_indices)
        or sum_table.addition_count[0] + source.addition_count[0]
        >= 2 * thresholds.UNCARRIED_ADDITIONS.value
    ):
        return False
    return not limb_count or has_limb_capacity(
        sum_table, source.low_limb, source.low_limb + limb_count - 1
    )


@inline
def subtract_sum(
    sum_table: ExactSumTable, row: int, source: ExactSumTable, source_row: int
) -> None:
    """Subtract a sum whose terms are all included in `row`, so that no limb grows."""
    for k in range(source.limbs.shape[1]):
        sum_table.limbs[row, source.low_limb - sum_table.low_limb + k] -= source.limbs[
            source_row, k
        ]
    sum_table.addition_count[0] += 1
