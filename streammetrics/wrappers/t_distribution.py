"""Student's t for integer degrees of freedom, in basic arithmetic that is equal on all CPUs."""

from __future__ import annotations

import functools
import math

from ..kernels import thresholds


def compute_two_sided_tail(t: float, degrees: int) -> float:
    """P(|T| >= t): the incomplete beta function I_x(degrees / 2, 1 / 2), by its series."""
    if not math.isfinite(t * t):
        return 0.0 if t == t else math.nan
    if thresholds.T_SERIES_DEGREES.is_exceeded_by(degrees):
        # Hill's transform to the normal (1970); the series is too slow.
        z = math.sqrt((degrees - 0.5) * math.log1p(t * t / degrees))
        return math.erfc(z * (1 + (z * z + 3) / (48 * degrees * degrees)) / math.sqrt(2))
    x, complement = degrees / (degrees + t * t), t * t / (degrees + t * t)
    # x**a * sqrt(1 - x) / B(a, 1/2), built up from a = 1/2 or a = 1.
    a, prefactor = (0.5, math.sqrt(x) / math.pi) if degrees % 2 else (1.0, x / 2)
    while 2 * a < degrees:
        prefactor *= x * (a + 0.5) / a
        a += 1
    prefactor *= math.sqrt(complement)
    if x < 0.9:
        return prefactor * _sum_beta_series(a, 0.5, x)
    return 1 - prefactor * _sum_beta_series(0.5, a, complement)


def _sum_beta_series(a: float, b: float, x: float) -> float:
    total, term, n = 0.0, 1 / a, 0
    while total + term != total:
        total += term
        term *= x * (a + b + n) / (a + 1 + n)
        n += 1
    return total


@functools.lru_cache(maxsize=1024)
def compute_critical_value(level: float, degrees: int) -> float:
    """Return the t for which P(|T| < t) = `level`, by bisection."""
    low, high = 0.0, 1.0
    while compute_two_sided_tail(high, degrees) > 1 - level:
        low, high = high, 2 * high
    while low < (middle := (low + high) / 2) < high:
        low, high = (
            (middle, high) if compute_two_sided_tail(middle, degrees) > 1 - level else (low, middle)
        )
    return high
