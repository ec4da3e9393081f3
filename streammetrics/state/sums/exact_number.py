"""Arithmetic on one exact number inside a kernel.

The number is a `scratch` array of which only the limbs in `range(low, high)` are valid. Limb
k counts units of 2**(32 * (k + LOWEST_LIMB)). If `low == high`, the number is zero.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...kernels.decorators import Array, Pointer, inline, subroutine
from ...kernels.floats import MANTISSA_BITS, from_bits, to_bits
from ...kernels.intrinsics import get_address, offset_pointer, view_ints
from .limbs import DIGIT_MASK, LOWEST_LIMB

if TYPE_CHECKING:
    from .exact_sums import ExactSumTable

Span = tuple[int, int]
UNITS_LIMB = -LOWEST_LIMB  # The index of the limb that counts units of 1.


@inline
def _widen_span(number: Array, low: int, high: int, start: int, stop: int) -> Span:
    if low == high:
        low = high = start
    while low > start:
        low -= 1
        number[np.uint64(low)] = 0
    while high < stop:
        number[np.uint64(high)] = 0
        high += 1
    return low, high


@inline
def add_integer(number: Array, low: int, high: int, value: int, limb_index: int) -> Span:
    if value:
        low, high = _widen_span(number, low, high, limb_index, limb_index + 2)
        number[np.uint64(limb_index)] += value & DIGIT_MASK
        number[np.uint64(limb_index + 1)] += value >> 32
    return low, high


@inline
def add_float(number: Array, low: int, high: int, value: float) -> Span:
    bits = to_bits(value)
    biased_exponent, sign = (bits >> 52) & 0x7FF, -1 if bits < 0 else 1
    mantissa = (bits & MANTISSA_BITS) | (int(biased_exponent != 0) << 52)
    exponent = biased_exponent + (biased_exponent == 0) - 1075
    limb_index, shift = (exponent >> 5) + UNITS_LIMB, exponent & 31
    if mantissa:
        if limb_index < low or limb_index + 3 > high:
            low, high = _widen_span(number, low, high, limb_index, limb_index + 3)
        upper = mantissa >> (32 - shift)
        number[np.uint64(limb_index)] += sign * ((mantissa & (DIGIT_MASK >> shift)) << shift)
        number[np.uint64(limb_index + 1)] += sign * (upper & DIGIT_MASK)
        number[np.uint64(limb_index + 2)] += sign * (upper >> 32)
    return low, high


@subroutine
def add_table_sum(
    number: Array, low: int, high: int, sum_table: ExactSumTable, row: int, sign: int
) -> Span:
    """Add `sign` times the sum in `row` of an `ExactSumTable`."""
    limbs, start = sum_table.limbs, sum_table.low_limb + UNITS_LIMB
    if limbs.shape[1]:
        low, high = _widen_span(number, low, high, start, start + limbs.shape[1] + 1)
        carry = 0
        for k in range(limbs.shape[1]):
            carry += number[np.uint64(start + k)] + sign * limbs[np.uint64(row), k]
            number[np.uint64(start + k)], carry = carry & DIGIT_MASK, carry >> 32
        number[start + limbs.shape[1]] += carry
    if len(sum_table.outlier_indices) and sum_table.outlier_indices[row]:
        for k in range(sum_table.outlier_limbs.shape[1]):
            low, high = add_integer(
                number,
                low,
                high,
                sign * sum_table.outlier_limbs[sum_table.outlier_indices[row], k],
                k,
            )
    return low, high


@subroutine
def normalize_magnitude(number: Array, low: int, high: int) -> tuple[int, int, int]:
    """Replace `number` with the digits of its absolute value. Return (sign, low, high)."""
    carry = 0
    for k in range(low, high):
        carry = (carry + number[np.uint64(k)]) >> 32
    sign, carry = -1 if carry < 0 else 1, 0
    for k in range(low, high):
        carry += sign * number[np.uint64(k)]
        number[np.uint64(k)] = carry & DIGIT_MASK
        carry >>= 32
    number[high], high = carry, high + 1
    while high > low and not number[np.uint64(high - 1)]:
        high -= 1
    while low < high and not number[np.uint64(low)]:
        low += 1
    return sign, low, high


@subroutine
def round_limbs(
    limbs_address: Pointer, limb_count: int, integer: int, integer_limb: int, exponent: int
) -> float:
    """Round the number at `limbs_address`, times 2**exponent, to a float.

    `integer` is added to limb `integer_limb` first.
    """
    sign = 1
    while True:
        # The top three digits, whether any lower digit is nonzero, and the top digit's index.
        top = middle = bottom = sticky = top_index = 0
        carry = previous = second_previous = lower_digits = 0
        for k in range(limb_count + 1):
            carry += sign * (
                (view_ints(limbs_address, limb_count)[np.uint64(k)] if k < limb_count else 0)
                + integer * (k == integer_limb)
            )
            digit, carry = carry & DIGIT_MASK, carry >> 32
            if digit:
                top, middle, bottom, sticky, top_index = (
                    digit,
                    previous,
                    second_previous,
                    lower_digits,
                    k,
                )
            lower_digits, second_previous, previous = (
                lower_digits | second_previous,
                previous,
                digit,
            )
        if carry >= 0:
            break
        sign = -1
    if not top:
        return 0.0
    # Keep 62 bits, and OR all lower bits into the last one (the sticky bit) to break ties.
    top_bit_count = (to_bits(float(top)) >> 52) - 1022
    lower = (middle << 30) | (bottom >> 2)
    sticky |= (bottom & 3) | (lower & ((1 << top_bit_count) - 1))
    value = float(sign * ((top << (62 - top_bit_count)) | (lower >> top_bit_count) | (sticky != 0)))
    exponent += 32 * top_index + top_bit_count - 62
    while exponent:
        step = 1000 if exponent > 1000 else -1000 if exponent < -1000 else exponent
        value *= from_bits((step + 1023) << 52)
        exponent -= step
    return value


@inline
def to_float(number: Array, low: int, high: int, scale: int) -> float:
    """Return `number` times 2**scale, correctly rounded."""
    return round_limbs(
        offset_pointer(get_address(number), 8 * low),
        high - low,
        0,
        0,
        32 * (low - UNITS_LIMB) + scale,
    )


@subroutine
def add_product(
    number: Array, low: int, high: int, a: Array, a_span: Span, b: Array, b_span: Span, sign: int
) -> Span:
    """Add `sign * a * b` to `number`, shifted up by `UNITS_LIMB` limbs."""
    a_sign, a_low, a_high = normalize_magnitude(a, a_span[0], a_span[1])
    b_sign, b_low, b_high = normalize_magnitude(b, b_span[0], b_span[1])
    if a_low == a_high or b_low == b_high:
        return low, high
    sign *= a_sign * b_sign
    low, high = _widen_span(number, low, high, a_low + b_low, a_high + b_high)
    for i in range(a_low, a_high):
        for j in range(b_low, b_high):
            product = np.uint64(a[np.uint64(i)]) * np.uint64(b[np.uint64(j)])
            number[np.uint64(i + j)] += sign * np.int64(product & np.uint64(DIGIT_MASK))
            number[np.uint64(i + j + 1)] += sign * np.int64(product >> np.uint64(32))
    return low, high
