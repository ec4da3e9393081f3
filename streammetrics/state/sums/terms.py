"""Evaluates a metric's term over rows, into exact sums or into an array."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...inputs.domains import REAL, NumericDomain
from ...inputs.rows import Rows
from ...kernels import intrinsics, thresholds
from ...kernels.decorators import Array, Compiled, Kernel, inline
from ...kernels.floats import INFINITY_BITS, MAGNITUDE_BITS, to_bits, two_product
from ...kernels.intrinsics import scratch as on_stack
from ...kernels.memory import allocate_pooled
from ...kernels.parallel import map_ranges_parallel
from ..slots import FIRST_GROUP
from ..transaction import AUTOCOMMIT, Transaction
from .exact_sums import ExactSumTable
from .limbs import (
    FULL_LIMB_COUNT,
    LOWEST_LIMB,
    NEAR_OVERFLOW_BITS,
    TERM_BLOCK_SIZE,
    add_split_sums,
    add_term_block,
    choose_grid,
    split_term,
    update_max_bits,
)

TermFunction = Callable[[float, float, float], tuple[float, ...]]

_GRID_HEADROOM_BITS, _BLOCKS_BEFORE_RETRY = 6, 4
_NO_WEIGHTS = np.empty(0)
_NO_LIMBS = np.empty((0, 0), np.int64)
_NO_VALUES = np.empty((0, 0))


class NonFiniteTermError(InputError):
    """A term is infinite or NaN. Regression detects missing values by it, with no extra pass."""


@functools.cache
def build_term_writer(term: TermFunction, term_count: int, weighted: bool) -> Compiled:
    """Return an inline function that writes term j of row i to `out[j * stride + i]`."""

    @inline
    def write_terms(
        y_true: Array, y_pred: Array, w: Array, row_count: int, parameter: float,
        is_error_pass: bool, out: Array, stride: int,
    ) -> None:  # fmt: skip
        for i in range(row_count):
            terms = term(np.float64(y_true[i]), np.float64(y_pred[i]), parameter)
            weight = w[i] if weighted else 1.0
            for j in range(term_count):
                out[j * stride + i] = (
                    multiply_by_weight(terms[j], weight, is_error_pass) if weighted else terms[j]
                )

    return write_terms


@functools.cache
def _build_term_kernel(
    term: TermFunction, slots: tuple[int, ...], exact_weights: bool, weighted: bool
) -> Kernel:
    term_count, sum_count = len(slots), max(slots) + 1
    assert 2 * term_count <= intrinsics.SCRATCH_WORDS
    # A second pass over each output adds the rounding errors of the weighted terms.
    pass_count = 2 if weighted and exact_weights else 1
    write_terms = build_term_writer(term, term_count, weighted)

    def run_term(
        y_true: Array, y_pred: Array, w: Array, parameters: Array, offset: int,
        scratch: Array, limbs: Array, out: Array,
    ) -> bool:  # fmt: skip
        is_finite, grids, patterns = True, on_stack(), on_stack()
        block_size = thresholds.TERM_BLOCK_ROWS.clamp(y_pred.shape[1] + 1)
        for pass_index in range(y_pred.shape[0] * pass_count):
            output_index, is_error_pass = pass_index // pass_count, pass_index % pass_count == 1
            parameter, blocks_to_store = parameters[output_index % len(parameters)], 1
            for block_start in range(0, y_pred.shape[1], block_size):
                row_count = (
                    block_size
                    if y_pred.shape[1] - block_start > block_size
                    else y_pred.shape[1] - block_start
                )
                true_chunk, pred_chunk = (
                    y_true[output_index // len(parameters)][block_start:],
                    y_pred[output_index][block_start:],
                )
                # A `w` of at most one block is reused for every block.
                weight_chunk = w[block_start if len(w) > block_size else 0 :]
                # The previous block's grids nearly always fit this block too.
                if not blocks_to_store:
                    overflow_bits = remainder_bits = 0
                    for j in range(2 * term_count):
                        patterns[j] = 0
                    for i in range(row_count):
                        terms = term(
                            np.float64(true_chunk[i]), np.float64(pred_chunk[i]), parameter
                        )
                        for j in range(term_count):
                            value = (
                                multiply_by_weight(terms[j], weight_chunk[i], is_error_pass)
                                if weighted
                                else terms[j]
                            )
                            coarse_bits, fine_bits, represented, term_overflow = split_term(
                                value, np.int64(grids[j])
                            )
                            patterns[2 * j] += coarse_bits
                            patterns[2 * j + 1] += fine_bits
                            overflow_bits |= term_overflow
                            remainder_bits |= to_bits(represented) ^ to_bits(value)
                    if not (overflow_bits >> 52 or remainder_bits & MAGNITUDE_BITS):
                        for j in range(term_count):
                            row, grid = output_index * sum_count + slots[j], np.int64(grids[j])
                            add_split_sums(
                                limbs, row, grid, row_count, patterns[2 * j], patterns[2 * j + 1]
                            )
                        continue
                    blocks_to_store = _BLOCKS_BEFORE_RETRY
                write_terms(
                    true_chunk,
                    pred_chunk,
                    weight_chunk,
                    row_count,
                    parameter,
                    is_error_pass,
                    scratch,
                    TERM_BLOCK_SIZE,
                )
                has_grids = not out.shape[0]
                for j in range(term_count):
                    block, max_bits = (
                        scratch[j * TERM_BLOCK_SIZE : j * TERM_BLOCK_SIZE + row_count],
                        0,
                    )
                    for i in range(row_count):
                        max_bits = update_max_bits(max_bits, block[i])
                    is_finite &= max_bits < INFINITY_BITS
                    has_grids &= max_bits < NEAR_OVERFLOW_BITS
                    grids[j] = choose_grid(max_bits) + _GRID_HEADROOM_BITS
                    if out.shape[0]:
                        target = out[pass_index * term_count + j][offset + block_start :]
                        for i in range(row_count):
                            target[i] = block[i]
                    elif is_finite:
                        add_term_block(block, max_bits, limbs, output_index * sum_count + slots[j])
                blocks_to_store -= has_grids
        return is_finite

    return Kernel(run_term)


@inline
def multiply_by_weight(term: float, weight: float, rounding_error: bool) -> float:
    product, error = two_product(term, weight)
    return error if rounding_error else product


class CentralMoment(NamedTuple):
    """Total weight times the sum `products`, minus the product of the two sums `factors`."""

    products: str
    factors: tuple[str, ...] = ()


class Term:
    """A function of one (y_true, y_pred, parameter) that returns a tuple of floats.

    Outside `true_domain` and `pred_domain` it must return NaN or infinity. `sums` names the
    sum that each returned value is added to. With several `parameters`, each target has one
    prediction per parameter. With `central_moments`, which suffer cancellation, weight times
    value is accumulated unrounded. `signed` names the sums that may be negative; `revert`
    raises if any other sum would become negative.
    """

    def __init__(
        self,
        function: TermFunction,
        true_domain: NumericDomain,
        pred_domain: NumericDomain,
        sums: tuple[str, ...] = ("value",),
        parameters: tuple[float, ...] = (0.0,),
        central_moments: tuple[CentralMoment, ...] = (),
        signed: tuple[str, ...] = (),
    ) -> None:
        self.function, self.true_domain, self.pred_domain = function, true_domain, pred_domain
        names = list(dict.fromkeys(sums))
        self.slots, self.sum_count = tuple(map(names.index, sums)), len(names)
        self.nonnegative_slots = np.flatnonzero([name not in signed for name in names])
        self.exact_weights = bool(central_moments)
        self.central_moments = np.full((len(central_moments), 3), -1, np.int64)
        for row, (products, factors) in zip(self.central_moments, central_moments):
            row[: 1 + len(factors)] = list(map(names.index, (products, *factors)))
        self.parameters = np.array(parameters, np.float64)
        self.key = function, parameters

    def get_component_slots(self, weighted: bool) -> tuple[int, ...]:
        return self.slots * 2 if weighted and self.exact_weights else self.slots

    def _run_kernel(
        self, y_true: Array, y_pred: Array, w: Array | None, out: Array, threads: bool = True
    ) -> list[Array] | None:
        """Return the limbs of each parallel range, or None if a term is not finite."""
        run = _build_term_kernel(self.function, self.slots, self.exact_weights, w is not None).run
        (row_count, output_count), block_size = y_pred.shape, thresholds.TERM_BLOCK_ROWS.value
        is_broadcast = w is not None and row_count > 0 and not w.strides[0]
        weights = _NO_WEIGHTS if w is None else np.full(block_size, w[0]) if is_broadcast else w
        component_count = len(self.get_component_slots(w is not None))
        is_contiguous = (
            y_true.flags.f_contiguous and y_pred.flags.f_contiguous and output_count == 1
        )
        copied_rows = (
            row_count + 1
            if is_contiguous
            else thresholds.TERM_COPY_VALUES.clamp(row_count * output_count) // output_count
        )
        step = max(copied_rows, 4 * block_size)

        def sum_range(start: int, stop: int) -> Array | None:
            limbs = (
                _NO_LIMBS
                if len(out)
                else np.zeros((output_count * self.sum_count, FULL_LIMB_COUNT), np.int64)
            )
            scratch, finite = np.empty(len(self.slots) * TERM_BLOCK_SIZE), True
            for block_start in range(start, stop, step):
                chunk = slice(block_start, min(block_start + step, stop))
                true_chunk = np.ascontiguousarray(y_true[chunk].T)
                pred_chunk = (
                    true_chunk if y_pred is y_true else np.ascontiguousarray(y_pred[chunk].T)
                )
                weight_chunk = weights if is_broadcast else weights[chunk]
                finite &= run(
                    true_chunk,
                    pred_chunk,
                    weight_chunk,
                    self.parameters,
                    block_start,
                    scratch,
                    limbs,
                    out,
                )
            return limbs if finite else None

        range_limbs = map_ranges_parallel(
            sum_range, row_count, 0.15 * output_count * component_count * threads
        )
        finite = [limbs for limbs in range_limbs if limbs is not None]
        return finite if len(finite) == len(range_limbs) else None

    def compute_values(
        self, rows: Rows, chunk: slice = slice(None), weighted: bool = True, threads: bool = True
    ) -> Array:
        """Return the terms of `rows[chunk]`, with shape (outputs * components, rows)."""
        y_true, y_pred = rows.columns[0][chunk], rows.columns[min(1, len(rows.columns) - 1)][chunk]
        w = rows.w[chunk] if weighted and rows.w is not None else None
        out = allocate_pooled(
            (y_pred.shape[1] * len(self.get_component_slots(w is not None)), len(y_pred))
        )
        if self._run_kernel(y_true, y_pred, w, out, threads) is None:
            row = rows.get_call_index(
                (chunk.start or 0) + int(np.isfinite(out).all(axis=0).argmin())
            )
            message = "gives a term that overflows float64. Rescale the values or the weights."
            raise NonFiniteTermError(
                "y_pred" if len(rows.columns) > 1 else "the input", message, row
            )
        return out

    def compute_sums(self, rows: Rows) -> ExactSumTable:
        """Return the exact sums over all rows, as a table with one group."""
        y_true, y_pred = rows.columns[0], rows.columns[-1]
        range_limbs = self._run_kernel(y_true, y_pred, rows.w, _NO_VALUES)
        if range_limbs is None:
            self.compute_values(rows)  # Raises an error that names the row.
        assert range_limbs is not None
        return ExactSumTable.from_limbs(
            sum(range_limbs[1:], range_limbs[0]), LOWEST_LIMB, len(range_limbs[0])
        )


@inline
def _get_value(value: float, _: float, __: float) -> tuple[float]:
    return (value,)


@inline
def _get_value_pair(first: float, second: float, _: float) -> tuple[float, float]:
    return first, second


@inline
def compute_absolute_error(y_true: float, y_pred: float, _: float) -> tuple[float]:
    return (abs(y_true - y_pred),)


ABSOLUTE_ERROR = Term(compute_absolute_error, REAL, REAL)
VALUE = Term(_get_value, REAL, REAL, signed=("value",))
NONNEGATIVE_VALUE = Term(_get_value, REAL, REAL)
TWO_VALUES = Term(_get_value_pair, REAL, REAL, sums=("top", "bottom"))


def add_values(
    sum_table: ExactSumTable,
    values: Array,
    slots: Array | None,
    transaction: Transaction = AUTOCOMMIT,
) -> None:
    """Add finite `values` to `slots` of a table of width 1, or to slot 0 if `slots` is None."""
    if slots is None:
        sum_table.add_table(
            VALUE.compute_sums(Rows((values.reshape(-1, 1),))), FIRST_GROUP, 1, transaction
        )
    else:
        sum_table.scatter_values(values, slots, transaction=transaction)
