"""Float arithmetic that is bit-identical on every CPU, in Python and in kernels.

The `log` and `exp` of libm and NumPy differ in the last bit between CPUs, so these versions
use only `+ - * /` and bit operations. Each returns NaN outside its domain.
"""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from .decorators import Array, GilKernel, Kernel, Values, compiled_as, inline, intrinsic

# Kernels use `np.int64(x)` to fix the width and signedness of an integer.
type Integer = int | np.int64

EPSILON = 2.0**-52
MAGNITUDE_BITS = (1 << 63) - 1
MANTISSA_BITS = (1 << 52) - 1
INFINITY_BITS = 0x7FF << 52

MAX_PROPORTION_COUNT, PROPORTION_ERROR = 1 << 22, 2.0**-40

LN2 = 0.6931471805599453
# ln 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_SMALLEST_NORMAL = 2.0**-1022
_ROUNDING_CONSTANT = 1.5 * 2.0**52


@inline
def to_bits(x: float) -> int:
    return np.float64(x).view(np.int64)  # type: ignore[return-value]


@inline
def from_bits(bits: Integer) -> float:
    return np.int64(bits).view(np.float64)


@inline
def _split_near_one(x: float) -> tuple[float, float]:
    """(m, e) with x = m * 2**e and sqrt(1/2) <= m < sqrt(2), for a positive normal x."""
    exponent = (to_bits(x) - _SQRT_HALF_BITS) >> 52
    return from_bits(to_bits(x) - (exponent << 52)), np.float64(np.int32(exponent))


@inline
def _compute_atanh_tail(s: float) -> float:
    """2 atanh(s) = 2 s + s * tail, for |s| <= 0.2."""
    z = s * s
    q = z * z
    even = 2 / 3 + q * (2 / 7 + q * (2 / 11 + q * (2 / 15 + q * (2 / 19))))
    odd = 2 / 5 + q * (2 / 9 + q * (2 / 13 + q * (2 / 17 + q * (2 / 21))))
    return z * (even + z * odd)


@inline
def _compute_log_near_one(m: float) -> float:
    # log(m) = 2 atanh(s), arranged so that the leading term f is exact.
    f = m - 1.0
    s = f / (2.0 + f)
    return f - s * (f - _compute_atanh_tail(s))


@inline
def log_ratio(high: float, low: float, difference: float) -> float:
    """log(high / low) with one division. `difference` is high - low before they were rounded."""
    exponent_difference = (to_bits(high) - to_bits(low) + (1 << 51)) >> 52
    scaled_high = from_bits(to_bits(high) - (exponent_difference << 52))
    s = (scaled_high - low if exponent_difference else difference) / (scaled_high + low)
    value = np.float64(np.int32(exponent_difference)) * LN2 + s * (2.0 + _compute_atanh_tail(s))
    return value if (low > 0.0) & (high > 0.0) & (difference - difference == 0.0) else math.nan


@inline
def _split_float(x: float) -> tuple[float, float]:
    """Like `_split_near_one`. At 0, infinity and outside the domain, e is the value of log(x)."""
    is_subnormal = x < _SMALLEST_NORMAL
    m, exponent = _split_near_one(x * 2.0**54 if is_subnormal else x)
    special_value = -math.inf if x == 0.0 else x if x > 0.0 else math.nan
    is_regular = (x > 0.0) & (x < math.inf)
    return m if is_regular else 1.0, exponent - 54.0 * is_subnormal if is_regular else special_value


@inline
def log(x: float) -> float:
    m, exponent = _split_float(x)
    return exponent * _LN2_HIGH + (_compute_log_near_one(m) + exponent * _LN2_LOW)


@inline
def log2(x: float) -> float:
    m, exponent = _split_float(x)
    return exponent + _compute_log_near_one(m) / LN2


@inline
def log1p(x: float) -> float:
    """log(1 + x). The second term corrects the rounding error of 1 + x."""
    u = 1.0 + x
    return log(u) + ((x - (u - 1.0)) / u if (u > 0.0) & (u < math.inf) else 0.0)


@inline
def _compute_exp_near_zero(r: float) -> float:
    q = r * r
    even = 1 / 720 + q * (1 / 40320 + q * (1 / 3628800 + q * (1 / 479001600)))
    odd = 1 / 5040 + q * (1 / 362880 + q * (1 / 39916800 + q * (1 / 6227020800)))
    return 1.0 + (
        r + q * ((1 / 2 + q * (1 / 24 + q * even)) + r * (1 / 6 + q * (1 / 120 + q * odd)))
    )


@inline
def exp(x: float) -> float:
    """e**x. Below -708, where it would be subnormal, it is 0, and above 709 it is infinite."""
    shifted = x * (1 / LN2) + _ROUNDING_CONSTANT
    n = shifted - _ROUNDING_CONSTANT
    value = _compute_exp_near_zero((x - n * _LN2_HIGH) - n * _LN2_LOW)
    value = from_bits(to_bits(value) + ((to_bits(shifted) & 0xFFF) << 52))
    return 0.0 if x <= -708.0 else value if x <= 709.0 else x * math.inf


@inline
def exp2_minus_one(x: float) -> float:
    """2**x - 1 for 0 <= x <= 1023, exact for integer x. NaN outside that range."""
    if not 0.0 <= x <= 1023.0:
        return math.nan
    if x < 1e-4:
        r = x * LN2
        return r + r * r * (1 / 2 + r * (1 / 6 + r / 24))
    n = (x + _ROUNDING_CONSTANT) - _ROUNDING_CONSTANT
    return _compute_exp_near_zero((x - n) * LN2) * from_bits((int(n) + 1023) << 52) - 1.0


@inline
def sum_proportions(proportions: Array) -> float:
    """Sum up to `MAX_PROPORTION_COUNT` numbers in [0, 1] on a fixed-point grid.

    Each is rounded by less than `PROPORTION_ERROR`. They then add as integers, in any order,
    so the loop vectorizes.
    """
    total = 0
    for i in range(len(proportions)):
        total += to_bits(4096.0 + proportions[i]) - to_bits(4096.0)
    return total * PROPORTION_ERROR


@intrinsic
def fused_multiply_add(a: float, b: float, c: float) -> float:
    """a * b + c, rounded once: IEEE 754 defines it, so it is the same on every CPU."""
    return float(Fraction(a) * Fraction(b) + Fraction(c))


def _two_product_fused(a: float, b: float) -> tuple[float, float]:
    return a * b, fused_multiply_add(a, b, -(a * b))


@compiled_as(_two_product_fused)
def two_product(a: float, b: float) -> tuple[float, float]:
    """Return the rounded product and its rounding error. Python uses Dekker's method."""
    product = a * b
    scaled_a, scaled_b = 134217729.0 * a, 134217729.0 * b
    a1, b1 = scaled_a - (scaled_a - a), scaled_b - (scaled_b - b)
    a2, b2 = a - a1, b - b1
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


# Formulas run on one Python float or on an array of all groups. These functions accept both.


def sqrt(x: Values) -> Values:
    if x.__class__ is float:
        return math.sqrt(x) if x >= 0.0 else math.nan
    return np.sqrt(x)


def _divide_scalars(numerator: float, denominator: float, default: float) -> float:
    return numerator / denominator if denominator else default


@compiled_as(_divide_scalars)
def divide_or_default(numerator: Values, denominator: Values, default: Values = math.nan) -> Values:
    if denominator.__class__ is float:
        return numerator / denominator if denominator else default
    return np.where(denominator != 0, numerator / denominator, default)


def _select_scalar(condition: bool, if_true: float, if_false: float) -> float:
    return if_true if condition else if_false


@compiled_as(_select_scalar)
def where(condition: Values, if_true: Values, if_false: Values) -> Values:
    if condition.__class__ is bool:
        return if_true if condition else if_false
    return np.where(condition, if_true, if_false)


def has_nan(x: Values) -> bool:
    return x != x if x.__class__ is float else bool(np.isnan(x).any())


def clip(x: Values, low: float, high: float) -> Values:
    if x.__class__ is float:
        return low if x < low else high if x > high else x
    return np.clip(x, low, high)


@Kernel
def _apply_exp(values: Array) -> None:
    for i in range(len(values)):
        values[i] = exp(values[i])


@GilKernel
def _compute_scalar_exp(x: float) -> float:
    return exp(x)


def compute_exp(x: Values) -> Values:
    if x.__class__ is float:
        return _compute_scalar_exp.run(x)
    result = np.array(x, np.float64, order="C")
    _apply_exp(result.ravel())
    return result


@Kernel
def _apply_log(values: Array, out: Array) -> None:
    for i in range(len(values)):
        out[i] = log(values[i])


def compute_logs(values: Array) -> Array:
    """Elementwise `log`, bit-identical on every CPU."""
    _apply_log(np.ravel(values), (out := np.empty(values.shape)).ravel())
    return out
