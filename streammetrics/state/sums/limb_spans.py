"""Chooses the window of limbs that a table's sums share, and the outliers that it excludes."""

from __future__ import annotations

import numpy as np

from ...kernels import thresholds
from ...kernels.decorators import Array
from .limbs import (
    LIMBS_PER_FLOAT,
    get_first_limb,
)

# The first and the last limb of each number.
type Spans = tuple[Array, Array]


def may_have_outliers(sum_count: int, limb_count: int) -> bool:
    is_large = thresholds.DENSE_TABLE_SUMS.is_exceeded_by(sum_count)
    return is_large and thresholds.DENSE_TABLE_LIMBS.is_exceeded_by(limb_count)


def get_max_outliers(sum_count: int) -> int:
    """If more sums than this need a limb, the shared window is widened to include it."""
    return sum_count // thresholds.SUMS_PER_OUTLIER.value


def get_float_spans(values: Array) -> Spans:
    min_limbs = get_first_limb(values.view(np.int64)).astype(np.int8)
    return min_limbs, min_limbs + np.where(values == 0, np.int8(-1), np.int8(LIMBS_PER_FLOAT - 1))


def get_limb_spans(limbs: Array, low: int) -> Spans:
    is_nonzero = limbs != 0
    min_limbs = low + is_nonzero.argmax(axis=1)
    carry_limbs = (
        low + limbs.shape[1] - is_nonzero[:, ::-1].argmax(axis=1)
    )  # A limb may hold a carry.
    return min_limbs, np.where(is_nonzero.any(axis=1), carry_limbs, min_limbs - 1)


def find_inlier_span(
    min_limbs: Array, max_limbs: Array, max_outliers: int, allow_empty: bool
) -> tuple[int, int]:
    """Return the limb span of all but `max_outliers` numbers. A zero has an empty span."""
    min_limbs, max_limbs, trim_count = (
        min_limbs[min_limbs <= max_limbs],
        max_limbs[min_limbs <= max_limbs],
        max(max_outliers, 0) // 2,
    )
    if not len(min_limbs) or (allow_empty and len(min_limbs) <= 2 * trim_count):
        return 1, 0
    if not (trim_count := min(trim_count, (len(min_limbs) - 1) // 2)):
        return int(min_limbs.min()), int(max_limbs.max())
    return int(np.partition(min_limbs, trim_count)[trim_count]), int(
        np.partition(max_limbs, -1 - trim_count)[-1 - trim_count]
    )


def is_outside_span(min_limbs: Array, max_limbs: Array, min_limb: int, max_limb: int) -> Array:
    return (min_limbs <= max_limbs) & ((min_limbs < min_limb) | (max_limbs > max_limb))
