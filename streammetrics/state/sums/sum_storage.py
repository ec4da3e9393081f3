"""The stored form of a table of exact sums: canonical digits and a sign for each sum."""

from __future__ import annotations

import numpy as np

from ...kernels.decorators import Array, GilKernel
from ...kernels.intrinsics import scratch
from ...kernels.structs import Ints, IntTable, Slots
from ...serialization.validation import Stored, require_valid, validate_stored_integers
from ..slots import SLOT, make_slot_range
from ..transaction import AUTOCOMMIT
from .exact_number import (
    add_table_sum,
    normalize_magnitude,
)
from .exact_sums import ExactSumTable
from .limb_spans import (
    find_inlier_span,
    get_max_outliers,
    is_outside_span,
    may_have_outliers,
)
from .limbs import (
    HIGHEST_LIMB,
    LOWEST_LIMB,
)


def dump_sums(sum_table: ExactSumTable, group_count: int) -> Stored:
    """Serialize the digits over the span that the sums need.

    A large table stores its outliers separately.
    """
    sum_count = group_count * sum_table.width
    signs, min_limbs, max_limbs = np.empty((3, sum_count), np.int64)
    _scan_signs_and_spans.run(sum_table, signs, min_limbs, max_limbs)
    span = find_inlier_span(min_limbs, max_limbs, 0, True)
    if not may_have_outliers(sum_count, span[1] - span[0] + 1):
        return {"signs": signs, **_dump_digits(sum_table, make_slot_range(sum_count), *span)}
    inlier_span = find_inlier_span(min_limbs, max_limbs, get_max_outliers(sum_count), False)
    rows = np.flatnonzero(is_outside_span(min_limbs, max_limbs, *inlier_span)).astype(SLOT)
    data = {"signs": signs, **_dump_digits(sum_table, make_slot_range(sum_count), *inlier_span)}
    data["digits"][rows] = 0
    return {**data, "outliers": {"rows": rows, **_dump_digits(sum_table, rows, *span)}}


def _dump_digits(sum_table: ExactSumTable, rows: Array, min_limb: int, max_limb: int) -> Stored:
    digits = np.zeros((len(rows), max_limb - min_limb + 1), np.int64)
    _copy_digits.run(sum_table, rows, min_limb, digits)
    return {"low": min_limb if min_limb <= max_limb else 0, "digits": digits}


def restore_sums(data: Stored, group_count: int, width: int = 1) -> ExactSumTable:
    signs = validate_stored_integers(data["signs"], (group_count * width,), -1, 1)
    sum_table = ExactSumTable.from_limbs(*_restore_limbs(data, signs), width, load=1)
    if "outliers" in data:
        rows = validate_stored_integers(data["outliers"]["rows"], (None,), 0, len(signs) - 1)
        limbs, low = _restore_limbs(data["outliers"], signs[rows])
        sum_table.add_limbs(limbs, low, rows.astype(SLOT), 1, AUTOCOMMIT)
    return sum_table


def _restore_limbs(data: Stored, signs: Array) -> tuple[Array, int]:
    digits, low = (
        validate_stored_integers(data["digits"], (len(signs), None), 0, 2**32 - 1),
        data["low"],
    )
    require_valid(type(low) is int, "the limb index `low` of a sum is not an integer")
    require_valid(
        LOWEST_LIMB <= low <= HIGHEST_LIMB - digits.shape[1],
        "the limb index `low` of a sum is out of range",
    )
    return digits * signs[:, None], low


@GilKernel
def _scan_signs_and_spans(
    sum_table: ExactSumTable, signs: Ints, min_limbs: Ints, max_limbs: Ints
) -> None:
    number = scratch()
    for row in range(len(signs)):
        low, high = add_table_sum(number, 0, 0, sum_table, row, 1)
        signs[row], low, high = normalize_magnitude(number, low, high)
        min_limbs[row], max_limbs[row] = low + LOWEST_LIMB, high - 1 + LOWEST_LIMB


@GilKernel
def _copy_digits(sum_table: ExactSumTable, rows: Slots, min_limb: int, digits: IntTable) -> None:
    number, start = scratch(), min_limb - LOWEST_LIMB
    for i in range(len(rows)):
        low, high = add_table_sum(number, 0, 0, sum_table, rows[i] + 0, 1)
        _, low, high = normalize_magnitude(number, low, high)
        for k in range(low, high):
            if 0 <= k - start < digits.shape[1]:
                digits[i, k - start] = number[k]
