"""Kernels for exact fixed-point numbers.

A number is a row of int64 limbs, where limb k counts units of 2**(32 * (low_limb + k)). An
addition adds less than 2**32 to each limb, so carry propagation can be deferred for about
2**30 additions.
"""

from __future__ import annotations

import numpy as np

from ...kernels import thresholds
from ...kernels.decorators import Array, Kernel, inline, subroutine
from ...kernels.floats import (
    INFINITY_BITS,
    MAGNITUDE_BITS,
    MANTISSA_BITS,
    Integer,
    from_bits,
    to_bits,
)
from ...kernels.intrinsics import prefetch
from ..slots import PREFETCH_DISTANCE

# The limb window that covers every float64.
LOWEST_LIMB = -34
FULL_LIMB_COUNT = 68
# The highest limb that a sum may occupy.
HIGHEST_LIMB = 40
LIMBS_PER_FLOAT = 3
TERM_BLOCK_SIZE = thresholds.TERM_BLOCK_ROWS.default

DIGIT_MASK = (1 << 32) - 1
NEAR_OVERFLOW_BITS = 2030 << 52
_GRID_STEP_BITS = 51
# Grids and their remainders reach this many limbs beyond the terms.
GRID_MARGIN = 2


@inline
def _add_scaled_integer(
    limbs: Array, row: int, low_limb: int, integer: Integer, exponent: Integer
) -> None:
    k, shift, unsigned_row = (exponent >> 5) - low_limb, exponent & 31, np.uint64(row)
    upper = integer >> (32 - shift)
    limbs[unsigned_row, np.uint64(k)] += (integer & (DIGIT_MASK >> shift)) << shift
    limbs[unsigned_row, np.uint64(k + 1)] += upper & DIGIT_MASK
    limbs[unsigned_row, np.uint64(k + 2)] += upper >> 32


@inline
def accumulate_float(limbs: Array, row: int, low_limb: int, x: float) -> None:
    """Add `x` to the number in `row`. Branch-free: a zero adds 0 to the lowest limbs."""
    bits = to_bits(x)
    biased_exponent, sign = (bits >> 52) & 0x7FF, bits >> 63
    mantissa = (bits & MANTISSA_BITS) | (int(biased_exponent != 0) << 52)
    exponent = biased_exponent + (biased_exponent == 0) - 1075 - 32 * low_limb
    _add_scaled_integer(limbs, row, 0, (mantissa ^ sign) - sign, exponent & ~(exponent >> 63))


@inline
def update_max_bits(max_bits: int, x: float) -> int:
    """Return the larger of `max_bits` and the bits of `abs(x)`.

    Magnitudes order like their bit patterns, and an integer maximum vectorizes.
    """
    bits = to_bits(x) & MAGNITUDE_BITS
    return bits if bits > max_bits else max_bits


@inline
def choose_grid(max_bits: int) -> int:
    """Return the grid exponent for terms whose magnitude bits are at most `max_bits`."""
    exponent = (max_bits >> 52) + 2
    return exponent if exponent > _GRID_STEP_BITS + 1 else _GRID_STEP_BITS + 1


@inline
def _get_anchor(grid: Integer) -> float:
    return from_bits((grid << 52) | (1 << 51))


@inline
def split_term(term: float, grid: Integer) -> tuple[np.uint64, np.uint64, float, int]:
    """Split `term` onto a coarse and a fine fixed-point grid.

    Adding the anchor 1.5 * 2**e rounds a term onto a grid where its bit pattern can be summed
    as an integer. The remainder is exact, and is rounded onto a grid `_GRID_STEP_BITS` lower.

    Return both bit patterns, the value that they represent, and an integer whose top 12 bits
    are nonzero only if `term` is too large for the grid.
    """
    anchor = _get_anchor(grid)
    on_coarse = term + anchor
    offset = on_coarse - (anchor + _get_anchor(grid - _GRID_STEP_BITS))
    on_fine = term - offset
    overflow_bits = to_bits(on_coarse) ^ to_bits(anchor)
    return (
        np.uint64(to_bits(on_coarse)),
        np.uint64(to_bits(on_fine)),
        offset + on_fine,
        overflow_bits,
    )


@inline
def add_split_sums(
    limbs: Array, row: int, grid: Integer, term_count: int, upper: np.uint64, lower: np.uint64
) -> None:
    """Add the summed bit patterns of `term_count` terms. Wraparound in those sums cancels."""
    for exponent, patterns in ((grid, upper), (grid - _GRID_STEP_BITS, lower)):
        units = np.uint64(patterns) - np.uint64(term_count) * np.uint64(
            to_bits(_get_anchor(exponent))
        )
        _add_scaled_integer(limbs, row, LOWEST_LIMB, np.int64(units), exponent - 1075)


@subroutine
def add_term_block(terms: Array, max_bits: int, limbs: Array, row: int) -> None:
    """Add up to `TERM_BLOCK_SIZE` finite terms to `row`, overwriting `terms`.

    `max_bits` is the bit pattern of their largest magnitude.
    """
    if max_bits >= NEAR_OVERFLOW_BITS:
        for i in range(len(terms)):
            accumulate_float(limbs, row, LOWEST_LIMB, terms[i])
        return
    while max_bits:
        grid, max_bits = choose_grid(max_bits), 0
        upper = lower = np.uint64(0)
        for i in range(len(terms)):
            coarse_bits, fine_bits, represented, _ = split_term(terms[i], grid)
            upper, lower, terms[i] = upper + coarse_bits, lower + fine_bits, terms[i] - represented
            max_bits = update_max_bits(max_bits, terms[i])
        add_split_sums(limbs, row, grid, len(terms), upper, lower)


@inline
def get_first_limb[Bits: (int, Array)](bits: Bits) -> Bits:
    """Return the lowest limb that the float with these `bits` occupies."""
    return (((bits >> 52) & 0x7FF) - 1075) >> 5


@inline
def find_limb_span(values: Array) -> tuple[int, int, bool]:
    """Return (first limb, last limb, all finite) of `values`. All zeros give the span (1, 0)."""
    max_bits, min_bits = 0, MAGNITUDE_BITS
    for i in range(len(values)):
        max_bits = update_max_bits(max_bits, values[i])
        # Subtracting 1 wraps a zero around to the largest magnitude.
        decremented = ((to_bits(values[i]) & MAGNITUDE_BITS) - 1) & MAGNITUDE_BITS
        min_bits = decremented if decremented < min_bits else min_bits
    if not max_bits:
        return 1, 0, True
    return (
        get_first_limb(min_bits + 1),
        get_first_limb(max_bits) + LIMBS_PER_FLOAT - 1,
        max_bits < INFINITY_BITS,
    )


scan_limb_span = Kernel(find_limb_span)


@inline
def accumulate_floats(
    limbs: Array, low_limb: int, values: Array, slots: Array, stride: int, offset: int, sign: int
) -> None:
    """Add `sign` times each value to the row `slot * stride + offset`, unless its slot is -1.

    If `slots` is empty, each slot is 0.
    """
    is_large = len(slots) > PREFETCH_DISTANCE and thresholds.CACHE_WORDS.is_exceeded_by(limbs.size)
    prefetch_stop = len(values) - PREFETCH_DISTANCE if is_large else 0
    for i in range(len(values)):
        if i < prefetch_stop:
            prefetch_index = (
                slots[np.uint64(i + PREFETCH_DISTANCE)] * stride + offset
            ) * limbs.shape[1]
            prefetch(limbs, prefetch_index + 1)
            prefetch(limbs, prefetch_index + limbs.shape[1] - 1)
        slot = slots[i] if len(slots) else 0
        if slot >= 0:
            accumulate_float(limbs, slot * stride + offset, low_limb, sign * values[i])


@Kernel
def scatter_floats(
    limbs: Array, low_limb: int, values: Array, slots: Array, stride: int, offset: int
) -> None:
    accumulate_floats(limbs, low_limb, values, slots, stride, offset, 1)


@Kernel
def sum_by_slot(
    limbs: Array, low_limb: int, values: Array, slots: Array, units: Array, sums: Array
) -> None:
    """Like `scatter_floats`, for few slots and a window with `GRID_MARGIN` extra limbs per
    end.

    Each block is split on one pair of grids, so a term costs two additions and no shifts.
    """
    block_size = units.shape[1]
    for offset in range(0, len(values), block_size):
        terms, block_slots, max_bits, remainder_bits = (
            values[offset : offset + block_size],
            slots[offset : offset + block_size],
            0,
            0,
        )
        for i in range(len(terms)):
            max_bits = update_max_bits(max_bits, terms[i])
        if max_bits >= NEAR_OVERFLOW_BITS or not max_bits:
            for i in range(len(terms) if max_bits else 0):
                accumulate_float(limbs, block_slots[i], low_limb, terms[i])
            continue
        grid, (coarse, fine, remainders) = choose_grid(max_bits), (units[0], units[1], units[2])
        for i in range(len(terms)):
            coarse_bits, fine_bits, represented, _ = split_term(terms[i], grid)
            coarse[i] = np.int64(coarse_bits) - to_bits(_get_anchor(grid))
            fine[i] = np.int64(fine_bits) - to_bits(_get_anchor(grid - _GRID_STEP_BITS))
            remainders[i] = to_bits(terms[i] - represented)
            remainder_bits |= remainders[i]
        for i in range(len(terms)):
            sums[np.uint32(block_slots[i]), 0] += coarse[i]
            sums[np.uint32(block_slots[i]), 1] += fine[i]
        for slot in range(len(sums)):
            _add_scaled_integer(limbs, slot, low_limb, sums[slot, 0], grid - 1075)
            _add_scaled_integer(limbs, slot, low_limb, sums[slot, 1], grid - _GRID_STEP_BITS - 1075)
            sums[slot, 0] = sums[slot, 1] = 0
        for i in range(len(terms) if remainder_bits & MAGNITUDE_BITS else 0):
            if remainders[i] & MAGNITUDE_BITS:
                accumulate_float(limbs, block_slots[i], low_limb, from_bits(remainders[i]))


@Kernel
def find_used_limbs(limbs: Array) -> tuple[int, int]:
    """Return the first and last column needed after carrying, or (1, 0) if all limbs are zero."""
    first_column, last_column = limbs.shape[1], -1
    for row in range(limbs.shape[0]):
        for k in range(limbs.shape[1]):
            if limbs[row, k]:
                top_column = k + (limbs[row, k] > DIGIT_MASK or limbs[row, k] < -DIGIT_MASK)
                first_column, last_column = (
                    k if k < first_column else first_column,
                    top_column if top_column > last_column else last_column,
                )
    return (first_column, last_column) if last_column >= 0 else (1, 0)


@Kernel
def add_limb_rows(
    limbs: Array,
    shift: int,
    source: Array,
    first_column: int,
    last_column: int,
    slots: Array,
    sign: int,
) -> None:
    """Add group i of `source` to group `slots[i]`, carrying each limb's high bits one limb up."""
    width = source.shape[0] // len(slots)
    for i in range(len(slots)):
        for j in range(width if slots[i] >= 0 else 0):
            row, pending_carry = slots[i] * width + j, 0
            for k in range(first_column, last_column + 1):
                value = sign * source[i * width + j, k] if k < source.shape[1] else 0
                limbs[row, k + shift] += pending_carry + (
                    value & DIGIT_MASK if k < last_column else value
                )
                pending_carry = value >> 32


@Kernel
def propagate_carries(limbs: Array) -> None:
    """Propagate carries, leaving signed digits.

    Unsigned digits would sign-extend a negative sum to the last limb.
    """
    for row in range(limbs.shape[0]):
        for k in range(limbs.shape[1] - 1):
            carry_out = (limbs[row, k] + (1 << 31)) >> 32
            limbs[row, k + 1] += carry_out
            limbs[row, k] -= carry_out << 32
