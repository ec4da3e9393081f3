"""Row counts with their exact total weights."""

from __future__ import annotations

import math

import numpy as np

from ...errors import RevertError
from ...inputs.domains import SAFE_MAGNITUDE
from ...kernels.decorators import Array, GilKernel, inline
from ...kernels.floats import two_product
from ...kernels.intrinsics import is_none
from ...kernels.structs import Floats, Ints, Struct
from ...serialization.validation import Stored, require_valid, validate_stored_counts
from ..slots import add_counts, count_slots, grow_array, make_slot_range
from ..transaction import AUTOCOMMIT, Transaction
from .exact_number import (
    UNITS_LIMB,
    Span,
    add_integer,
    add_table_sum,
)
from .exact_sums import (
    ExactSumTable,
    round_sum,
)
from .sum_storage import dump_sums, restore_sums
from .terms import add_values

NEVER_ADDED_MESSAGE = (
    "these rows, with these weights, are not all in the metric: a count would go below zero."
)


class WeightedCounts(Struct):
    """A row count and an exact total weight per slot.

    The weight is stored as `weight_offset` (weight minus count), so unweighted rows need no
    limbs.
    """

    count: Ints  # May be int32 if no kernel reads this object as a struct.
    weight_offset: ExactSumTable | None

    def __init__(self, count: Array | int = 0) -> None:
        self.count = np.zeros(count, np.int64) if isinstance(count, int) else count
        self.weight_offset = None

    def grow_slots(self, slot_count: int) -> None:
        if slot_count > len(self.count):
            count = grow_array(self.count, slot_count)
            if self.weight_offset is not None:
                self.weight_offset.grow_groups(len(count))
            self.count = count

    def ensure_weight_offset(self) -> ExactSumTable:
        """Return `weight_offset`, allocating it if it is None."""
        if self.weight_offset is None:
            self.weight_offset = ExactSumTable(len(self.count))
        return self.weight_offset

    def add_rows(
        self,
        row_count: int,
        w: Array | None,
        slots: Array | None,
        transaction: Transaction = AUTOCOMMIT,
    ) -> None:
        """Count `row_count` rows in their `slots`, or in slot 0 if `slots` is None."""
        counts = None
        if slots is None:
            counts = np.array([row_count])
        elif w is not None and row_count > 2 * len(self.count):
            count_slots(counts := np.zeros(len(self.count), np.int64), slots)
        if counts is None:
            transaction.stage_kernel(count_slots, lambda: (self.count, slots))
        else:
            transaction.stage_kernel(
                add_counts, lambda: (self.count, counts, make_slot_range(len(counts)), 1)
            )
        if w is None:
            return
        weight_offset = self.ensure_weight_offset()
        if counts is not None and not w.strides[0] and (weight := find_common_weight(w)):
            added = WeightedCounts(counts).apply_weight(weight).ensure_weight_offset()
            weight_offset.add_table(added, make_slot_range(len(counts)), 1, transaction)
            return
        add_values(weight_offset, np.ascontiguousarray(w), slots, transaction)
        if counts is None:
            weight_offset.scatter_values(np.full(row_count, -1.0), slots, transaction=transaction)
        else:
            weight_offset.add_integers(counts, -1, transaction)

    def apply_weight(self, weight: float | None) -> WeightedCounts:
        """Return these unweighted counts with `weight`, from `find_common_weight`, for every
        row.
        """
        result = WeightedCounts(self.count)
        if weight is not None:
            slots, weight_offset = make_slot_range(len(self.count)), result.ensure_weight_offset()
            for component in two_product(self.count.astype(np.float64), weight):  # type: ignore[arg-type]
                weight_offset.scatter_values(np.asarray(component), slots)
            weight_offset.add_integers(self.count.astype(np.int64), -1)
        return result

    def add_counts(
        self,
        other: WeightedCounts,
        slots: Array,
        sign: int = 1,
        transaction: Transaction = AUTOCOMMIT,
    ) -> None:
        """Add slot i of `other` to `slots[i]`, unless that is -1."""
        transaction.stage_kernel(add_counts, lambda: (self.count, other.count, slots, sign))
        if other.weight_offset is not None:
            self.ensure_weight_offset().add_table(other.weight_offset, slots, sign, transaction)

    def take_slots(self, slots: Array) -> WeightedCounts:
        result = WeightedCounts(self.count.take(slots))
        if self.weight_offset is not None:
            result.weight_offset = self.weight_offset.take_groups(slots)
        return result

    def regroup_slots(self, slots: Array, slot_count: int) -> WeightedCounts:
        result = WeightedCounts(slot_count)
        result.add_counts(self, slots)
        return result

    def compute_weights(self, slot_count: int, scale: int = 0) -> Array:
        """Return the weights of the first `slot_count` slots times 2**scale, correctly rounded."""
        if self.weight_offset is None:
            return self.count[:slot_count] * 2.0**scale
        _round_weights.run(self.as_int64(slot_count), scale, out := np.empty(slot_count))
        return out

    def as_int64(self, slot_count: int) -> WeightedCounts:
        """Return the first `slot_count` slots with int64 counts, as kernels require."""
        result = WeightedCounts(np.ascontiguousarray(self.count[:slot_count], np.int64))
        result.weight_offset = self.weight_offset
        return result

    def get_unweighted_mask(self, slot_count: int) -> Array:
        """Return a mask of the slots whose weight equals their count."""
        return (
            np.ones(slot_count, bool)
            if self.weight_offset is None
            else self.weight_offset.to_floats(slot_count) == 0
        )

    def is_consistent(self, slot_count: int) -> bool:
        """Whether rows of positive weight could have produced these counts and weights."""
        count = self.count[:slot_count]
        if (count < 0).any():
            return False
        return self.weight_offset is None or bool(
            (np.sign(self.compute_weights(slot_count)) == np.sign(count)).all()
        )

    def compute_remainder(self, other: WeightedCounts, slots: Array) -> WeightedCounts:
        """Return `slots` minus `other`. Raise `RevertError` if `other` cannot have been added."""
        mapped_indices = np.flatnonzero(slots >= 0)
        remainder = self.take_slots(slots[mapped_indices])
        remainder.add_counts(
            other.take_slots(mapped_indices), make_slot_range(len(mapped_indices)), -1
        )
        if not remainder.is_consistent(len(mapped_indices)):
            raise RevertError(NEVER_ADDED_MESSAGE)
        return remainder

    def dump_counts(self, slot_count: int) -> Stored:
        weight_offset = (
            None if self.weight_offset is None else dump_sums(self.weight_offset, slot_count)
        )
        return {
            "count": self.count[:slot_count],
            "excess": weight_offset if weight_offset and weight_offset["digits"].size else None,
        }

    @staticmethod
    def restore_counts(data: Stored, slot_count: int) -> WeightedCounts:
        weighted_counts = WeightedCounts(validate_stored_counts(data["count"], slot_count))
        if data["excess"] is not None:
            weighted_counts.weight_offset = restore_sums(data["excess"], slot_count)
            require_valid(
                weighted_counts.is_consistent(slot_count),
                "a total weight is inconsistent with its row count",
            )
        return weighted_counts


def find_common_weight(w: Array | None) -> float | None:
    """Return the weight that all rows share, if its product with a count splits exactly."""
    if w is None or not len(w) or w[0] != w[-1] or not 1 / SAFE_MAGNITUDE < w[0] < SAFE_MAGNITUDE:
        return None
    return float(w[0]) if not w.strides[0] or (w == w[0]).all() else None


# Kernel functions. They test for None with `is_none`, which mypy cannot narrow.
# mypy: disable-error-code="arg-type"


@inline
def add_weight(
    number: Array, low: int, high: int, weighted_counts: WeightedCounts, slot: int, sign: int
) -> Span:
    """Add a slot's weight to an exact number."""
    low, high = add_integer(number, low, high, sign * weighted_counts.count[slot], UNITS_LIMB)
    if is_none(weighted_counts.weight_offset):
        return low, high
    return add_table_sum(number, low, high, weighted_counts.weight_offset, slot, sign)


@inline
def round_weight(weighted_counts: WeightedCounts, slot: int, scale: int) -> float:
    if is_none(weighted_counts.weight_offset):
        return (
            math.ldexp(float(weighted_counts.count[slot]), scale)
            if scale
            else float(weighted_counts.count[slot])
        )
    return round_sum(weighted_counts.weight_offset, slot, scale, weighted_counts.count[slot])


@GilKernel
def _round_weights(weighted_counts: WeightedCounts, scale: int, out: Floats) -> None:
    for slot in range(len(out)):
        out[slot] = round_weight(weighted_counts, slot, scale)
