"""Tables of exact sums."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ...kernels import thresholds
from ...kernels.decorators import Array, GilKernel, subroutine
from ...kernels.intrinsics import get_address, offset_pointer, scratch
from ...kernels.structs import Counter, Floats, Ints, IntTable, Slots, Struct, create_counter
from ..slots import EMPTY_SLOTS, NO_SLOT, SLOT, grow_array, make_slot_range
from ..transaction import AUTOCOMMIT, Transaction
from . import limbs as kernels
from .exact_number import (
    UNITS_LIMB,
    add_integer,
    add_table_sum,
    round_limbs,
    to_float,
)
from .limb_spans import (
    Spans,
    find_inlier_span,
    get_float_spans,
    get_limb_spans,
    get_max_outliers,
    is_outside_span,
    may_have_outliers,
)
from .limbs import (
    GRID_MARGIN,
    HIGHEST_LIMB,
    LOWEST_LIMB,
)

_OUTLIER_LIMB_COUNT = HIGHEST_LIMB + 2 - LOWEST_LIMB
_NO_OUTLIER_ROWS = np.zeros((0, _OUTLIER_LIMB_COUNT), np.int64)


class ExactSumTable(Struct):
    """`width` exact sums per group, over one shared limb window that widens as needed.

    In a large table, an outlier does not widen the window. It is added to a row of
    `outlier_limbs`, which is part of the same sum.
    """

    limbs: IntTable
    low_limb: int
    width: int
    addition_count: Counter  # No limb exceeds addition_count * 2**32.
    # The first and last limb that a kernel lacked. The batch path allocates them.
    required_limbs: Ints
    # Each sum's row in `outlier_limbs`, whose row 0 is all zeros. May be empty.
    outlier_indices: Slots
    outlier_limbs: IntTable
    # Staged steps rely on the window of limbs, so it must not narrow until they are committed.
    has_staged_steps: bool

    def __init__(self, group_count: int = 0, width: int = 1) -> None:
        self._init_fields(np.empty((group_count * width, 0), np.int64), 0, width, 0)

    def _init_fields(self, limbs: Array, low: int, width: int, load: int) -> None:
        self.limbs, self.low_limb, self.width, self.addition_count = (
            limbs,
            low,
            width,
            create_counter(load),
        )
        self.outlier_indices, self.outlier_limbs, self.required_limbs = (
            EMPTY_SLOTS,
            _NO_OUTLIER_ROWS,
            np.array((1, 0)),
        )
        self.has_staged_steps = False

    @staticmethod
    def from_limbs(
        limbs: Array, low: int, width: int = 1, load: int | None = None
    ) -> ExactSumTable:
        """Wrap `limbs` in a table. If `load` is None, they may hold any unpropagated carries."""
        sum_table = object.__new__(ExactSumTable)
        load = thresholds.UNCARRIED_ADDITIONS.value if load is None else load
        sum_table._init_fields(limbs, low, width, load)
        return sum_table

    def grow_groups(self, group_count: int) -> None:
        sum_count, required_rows = len(self.limbs), group_count * self.width
        if required_rows <= sum_count:
            return
        table = self
        if may_have_outliers(required_rows, self.limbs.shape[1]) and not self.has_staged_steps:
            table = ExactSumTable(max(required_rows, sum_count * 3 // 2))
            table._add_table_rows(self, make_slot_range(sum_count), sum_count, 1, AUTOCOMMIT)
        limbs, outlier_indices = grow_array(table.limbs, required_rows), table.outlier_indices
        outlier_indices = (
            grow_array(outlier_indices, len(limbs)) if len(outlier_indices) else outlier_indices
        )
        self.limbs, self.low_limb, self.outlier_indices, self.outlier_limbs = (
            limbs,
            table.low_limb,
            outlier_indices,
            table.outlier_limbs,
        )

    def widen_window(self, min_limb: int, max_limb: int) -> None:
        """Widen the window to include limbs `min_limb` to `max_limb`. No sum changes."""
        sum_count, limb_count = self.limbs.shape
        if min_limb > max_limb or (
            limb_count and min_limb >= self.low_limb and max_limb < self.low_limb + limb_count
        ):
            return
        if limb_count:
            min_limb, max_limb = (
                min(min_limb, self.low_limb),
                max(max_limb, self.low_limb + limb_count - 1),
            )
        widened = np.zeros((sum_count, max_limb - min_limb + 1), np.int64)
        if limb_count:
            widened[:, self.low_limb - min_limb : self.low_limb - min_limb + limb_count] = (
                self.limbs
            )
        self.limbs, self.low_limb = widened, min_limb

    def _widen_for_inliers(
        self, min_limb: int, max_limb: int, get_spans: Callable[[], Spans], transaction: Transaction
    ) -> Array | None:
        """Widen the window for new numbers. Return a mask of those outside it, or None."""
        (sum_count, limb_count), can_narrow = self.limbs.shape, not self.has_staged_steps
        self.has_staged_steps = True
        transaction.stage_setattr(self, "has_staged_steps", False)
        if limb_count:
            min_limb, max_limb = (
                min(min_limb, self.low_limb),
                max(max_limb, self.low_limb + limb_count - 1),
            )
        if max_limb - min_limb < limb_count or not may_have_outliers(
            sum_count, max_limb - min_limb + 1
        ):
            self.widen_window(min_limb, max_limb)
            return None
        min_limbs, max_limbs = get_spans()
        min_limb, max_limb = find_inlier_span(
            min_limbs, max_limbs, get_max_outliers(sum_count) - len(self.outlier_limbs), True
        )
        if min_limb <= max_limb and can_narrow:
            self._rebuild_if_sparse()
        self.widen_window(min_limb, max_limb)
        return is_outside_span(
            min_limbs, max_limbs, self.low_limb, self.low_limb + self.limbs.shape[1] - 1
        )

    def _rebuild_if_sparse(self) -> None:
        """If few sums are nonzero, rebuild the table, since they may be the outliers."""
        sum_count = len(self.limbs)
        if (
            0
            < np.count_nonzero(self.limbs.any(axis=1))
            <= get_max_outliers(sum_count) // 2 - len(self.outlier_limbs)
        ):
            table = ExactSumTable(sum_count)
            table._add_table_rows(self, make_slot_range(sum_count), sum_count, 1, AUTOCOMMIT)
            self.limbs, self.low_limb, self.outlier_indices, self.outlier_limbs = (
                table.limbs,
                table.low_limb,
                table.outlier_indices,
                table.outlier_limbs,
            )

    def _allocate_outlier_rows(self, rows: Array) -> Array:
        outlier_indices = (
            self.outlier_indices if len(self.outlier_indices) else np.zeros(len(self.limbs), SLOT)
        )
        new_rows, used_count = (
            np.unique(rows[outlier_indices[rows] == 0]),
            max(len(self.outlier_limbs), 1),
        )
        outlier_limbs = np.zeros((used_count + len(new_rows), _OUTLIER_LIMB_COUNT), np.int64)
        outlier_limbs[: len(self.outlier_limbs)] = self.outlier_limbs
        self.outlier_limbs, self.outlier_indices, outlier_indices[new_rows] = (
            outlier_limbs,
            outlier_indices,
            used_count + np.arange(len(new_rows)),
        )
        return outlier_indices[rows]

    def _reserve_additions(self, addition_count: int) -> None:
        if not thresholds.DENSE_TABLE_SUMS.is_exceeded_by(len(self.limbs)):
            self.widen_window(*self.required_limbs.tolist())
        if thresholds.UNCARRIED_ADDITIONS.is_exceeded_by(
            self.addition_count.item() + addition_count
        ):
            kernels.propagate_carries(self.outlier_limbs)
            while self.limbs.size:
                kernels.propagate_carries(self.limbs)
                if kernels.find_used_limbs(self.limbs)[1] < self.limbs.shape[1]:
                    break
                self.widen_window(self.low_limb, self.low_limb + self.limbs.shape[1])
            self.addition_count[0] = 1
        self.addition_count[0] += addition_count

    def scatter_values(
        self, values: Array, slots: Array, stride: int = 1, offset: int = 0,
        transaction: Transaction = AUTOCOMMIT,
    ) -> None:  # fmt: skip
        """Add each finite value to the sum at `slot * stride + offset`."""
        if thresholds.UNCARRIED_ADDITIONS.is_exceeded_by(len(values)):
            table = ExactSumTable(len(self.limbs))
            for chunk in thresholds.UNCARRIED_ADDITIONS.split_range(0, len(values)):
                table.scatter_values(values[chunk], slots[chunk], stride, offset)
            self._add_table_rows(
                table, make_slot_range(len(table.limbs)), len(table.limbs), 1, transaction
            )
            return
        min_limb, max_limb, _ = kernels.scan_limb_span.run(values)
        if min_limb > max_limb:
            return
        slot_count = len(self.limbs) // stride
        is_large = thresholds.SCATTERED_SUM_ROWS.is_exceeded_by(len(values))
        if is_large and not thresholds.GRID_SUM_SLOTS.is_exceeded_by(slot_count):
            rows = make_slot_range(slot_count) * SLOT(stride) + SLOT(offset)
            self.add_limbs(
                *_compute_slot_sums(values, slots, slot_count, min_limb, max_limb),
                rows,
                1,
                transaction,
            )
            return
        outlier_mask = self._widen_for_inliers(
            min_limb, max_limb, lambda: get_float_spans(values), transaction
        )
        self._reserve_additions(len(values))
        if outlier_mask is not None and outlier_mask.any():
            outlier_values, rows = (
                values[outlier_mask],
                self._allocate_outlier_rows(slots[outlier_mask] * stride + offset),
            )
            transaction.stage_kernel(
                kernels.scatter_floats,
                lambda: (self.outlier_limbs, LOWEST_LIMB, outlier_values, rows, 1, 0),
            )
            # Zeros are excluded too, since the window may have no limbs for them.
            is_inside = ~outlier_mask & (values != 0)
            values, slots = values[is_inside], slots[is_inside]
        transaction.stage_kernel(
            kernels.scatter_floats,
            lambda: (self.limbs, self.low_limb, values, slots, stride, offset),
        )

    def add_table(
        self,
        other: ExactSumTable,
        slots: Array,
        sign: int = 1,
        transaction: Transaction = AUTOCOMMIT,
    ) -> None:
        """Add group i of `other` to group `slots[i]`, unless that is -1."""
        limb_count = other.limbs.shape[1]
        is_narrow = 0 < limb_count <= 2 * thresholds.DENSE_TABLE_LIMBS.default
        if is_narrow and not thresholds.DENSE_TABLE_SUMS.is_exceeded_by(len(self.limbs)):
            # Cover the whole window of `other`, so that a kernel can subtract it later.
            self.widen_window(other.low_limb, other.low_limb + limb_count - 1)
        self._add_table_rows(other, slots, len(slots) * self.width, sign, transaction)

    def _add_table_rows(
        self,
        other: ExactSumTable,
        slots: Array,
        sum_count: int,
        sign: int,
        transaction: Transaction,
    ) -> None:
        self.add_limbs(other.limbs[:sum_count], other.low_limb, slots, sign, transaction)
        if len(other.outlier_indices) and len(
            rows := np.flatnonzero(other.outlier_indices[:sum_count])
        ):
            source = other.outlier_limbs[other.outlier_indices[rows]]
            self.add_limbs(
                source, LOWEST_LIMB, _expand_slots(slots, sum_count)[rows], sign, transaction
            )

    def add_limbs(
        self, source: Array, low: int, slots: Array, sign: int, transaction: Transaction
    ) -> None:
        """Like `add_table`, for a matrix of limbs whose first column is limb `low`."""
        min_limb, max_limb = kernels.find_used_limbs.run(source) if source.size else (1, 0)
        if min_limb > max_limb:
            return
        outlier_mask = self._widen_for_inliers(
            low + min_limb, low + max_limb, lambda: get_limb_spans(source, low), transaction
        )
        self._reserve_additions(2 * len(slots))
        if outlier_mask is not None:
            slots = _expand_slots(slots, len(source))
            is_selected = outlier_mask & (slots >= 0)
            outlier_arguments = (
                source[is_selected],
                min_limb,
                max_limb,
                self._allocate_outlier_rows(slots[is_selected]),
                sign,
            )
            transaction.stage_kernel(
                kernels.add_limb_rows,
                lambda: (self.outlier_limbs, low - LOWEST_LIMB, *outlier_arguments),
            )
            source, slots = source[~outlier_mask], slots[~outlier_mask]
            min_limb, max_limb = kernels.find_used_limbs(source)
        if min_limb <= max_limb:
            inlier_arguments = source, min_limb, max_limb, slots, sign
            transaction.stage_kernel(
                kernels.add_limb_rows, lambda: (self.limbs, low - self.low_limb, *inlier_arguments)
            )

    def add_integers(
        self, integers: Array, sign: int = 1, transaction: Transaction = AUTOCOMMIT
    ) -> None:
        """Add one int64 to each group. Requires `width == 1`."""
        self.add_limbs(
            integers.reshape(-1, 1), 0, make_slot_range(len(integers)), sign, transaction
        )

    def take_groups(self, group_ids: Array) -> ExactSumTable:
        """Return a copy of the groups `group_ids`."""
        rows = (
            group_ids if self.width == 1 else _expand_slots(group_ids, len(group_ids) * self.width)
        )
        result = ExactSumTable.from_limbs(
            self.limbs.take(rows, 0), self.low_limb, self.width, self.addition_count.item()
        )
        if len(self.outlier_indices) and (outlier_indices := self.outlier_indices[rows]).any():
            used_rows, outlier_indices = np.unique(np.r_[0, outlier_indices], return_inverse=True)
            result.outlier_limbs, result.outlier_indices = (
                self.outlier_limbs[used_rows],
                outlier_indices[1:].astype(SLOT),
            )
        return result

    def to_floats(self, group_count: int, scale: int = 0) -> Array:
        """Return each sum times 2**scale, correctly rounded."""
        out = np.empty(group_count * self.width)
        _round_sums.run(self, scale, out)
        return out


def _compute_slot_sums(
    values: Array, slots: Array, slot_count: int, min_limb: int, max_limb: int
) -> tuple[Array, int]:
    """Sum `values`, which span limbs `min_limb` to `max_limb`, by slot.

    Return the limbs and the index of the lowest one.
    """
    block_size = thresholds.GRID_BLOCK_TERMS.clamp(len(values))
    low, units = min_limb - GRID_MARGIN, np.empty((3, block_size), np.int64)
    limbs = np.zeros((slot_count, max_limb + GRID_MARGIN - low + 1), np.int64)
    kernels.sum_by_slot(limbs, low, values, slots, units, np.zeros((slot_count, 2), np.int64))
    return limbs, low


def _expand_slots(slots: Array, row_count: int) -> Array:
    """Expand the slot of each group to the slots of its sums, `row_count` in total."""
    width = row_count // max(len(slots), 1)
    rows = slots[:, None] * SLOT(width) + make_slot_range(width)
    return np.where(slots[:, None] < 0, NO_SLOT, rows).ravel().astype(SLOT, copy=False)


@subroutine
def round_sum(sum_table: ExactSumTable, row: int, scale: int, integer: int) -> float:
    """Return (the sum in `row` + `integer`) * 2**scale, correctly rounded."""
    limb_count, low = sum_table.limbs.shape[1], sum_table.low_limb
    is_narrow = not (len(sum_table.outlier_indices) and sum_table.outlier_indices[row])
    if is_narrow and (not integer or (integer < 1 << 61 and low <= 0 < low + limb_count)):
        return round_limbs(
            offset_pointer(get_address(sum_table.limbs), 8 * limb_count * row),
            limb_count,
            integer,
            -low,
            32 * low + scale,
        )
    number = scratch()
    low, high = add_table_sum(number, 0, 0, sum_table, row, 1)
    low, high = add_integer(number, low, high, integer, UNITS_LIMB)
    return to_float(number, low, high, scale)


@GilKernel
def _round_sums(sum_table: ExactSumTable, scale: int, out: Floats) -> None:
    for row in range(len(out)):
        out[row] = round_sum(sum_table, row, scale, 0)


def sum_by_group(values: Array, group_ids: Array, group_count: int) -> Array:
    if group_count == 1 and not thresholds.FSUM_VALUES.is_exceeded_by(len(values)):
        return np.array([math.fsum(values.tolist())])
    sum_table = ExactSumTable(group_count)
    sum_table.scatter_values(np.ascontiguousarray(values, np.float64), group_ids)
    return sum_table.to_floats(group_count)
