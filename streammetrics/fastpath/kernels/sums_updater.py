"""The block kernels of `Sums`."""

from __future__ import annotations

import functools

import numpy as np

from ...kernels import thresholds
from ...kernels.decorators import (
    CFunction,
    FunctionPointer,
    subroutine,
)
from ...kernels.intrinsics import (
    call,
    get_address,
    scratch,
    view_floats,
)
from ...kernels.structs import FloatTable, Ints
from ...state.sums.exact_number import add_float, add_table_sum, normalize_magnitude
from ...state.sums.term_sums import Sums
from ...state.sums.terms import TermFunction, build_term_writer
from .block_abi import (
    BLOCK_STRIDE,
    Block,
    assign_groups,
    get_float_column,
    get_group_id,
    get_int_column,
)
from .block_counts import (
    can_count_block,
    can_subtract_row_counts,
    count_block,
    subtract_row_counts,
)
from .block_sums import add_block_values, can_add_values, can_subtract_sums, subtract_sum
from .block_updater import (
    BlockUpdater,
    UpdaterOptions,
    make_leaf_offsets,
    register_updater,
)

_BIN_COLUMN = 3


class SumsUpdater(BlockUpdater):
    state: Sums
    fill_fn: FunctionPointer  # A C function of (updater, block) that fills `terms`.
    terms: FloatTable  # One row for each output and component.
    component_slots: Ints  # The index of each component's sum within an output.
    unweighted_component_count: int
    prediction_offset: int  # The number of columns from the first `y_true` to the first `y_pred`.

    def __init__(self, state: Sums, subtracts_groups: bool = False) -> None:
        term, output_count = state.spec.term, state.column_count * len(state.parameters)
        self.state, self.unweighted_component_count = state, len(term.slots)
        self.prediction_offset = state.column_count if state.spec.column_count > 1 else 0
        self.component_slots = np.array(term.get_component_slots(weighted=True), np.int64)
        self.terms = np.empty((_count_terms(state), BLOCK_STRIDE))
        self.fill_fn = _build_fill_function(
            term.function, len(term.slots), term.exact_weights
        ).address
        super().__init__(
            make_leaf_offsets(self.prediction_offset + output_count + state.has_bins),
            _update_block,
            _subtract_group if subtracts_groups else None,
        )


def _count_terms(state: Sums) -> int:
    component_count = len(state.spec.term.get_component_slots(weighted=True))
    return state.column_count * len(state.parameters) * component_count


@register_updater(Sums)
def _create_updater(state: Sums, options: UpdaterOptions) -> SumsUpdater | None:
    if thresholds.FLUSH_TERMS.is_exceeded_by(_count_terms(state)):
        return None
    return SumsUpdater(state, options.subtracts_groups)


@functools.cache
def _build_fill_function(term: TermFunction, term_count: int, exact_weights: bool) -> CFunction:
    write_terms = build_term_writer(term, term_count, True)

    def fill_terms(updater: SumsUpdater, block: Block) -> int:
        state, weights, output_index = updater.state, get_float_column(block, 0), 0
        terms = view_floats(get_address(updater.terms), updater.terms.size)
        for column in range(state.column_count):
            for parameter in state.parameters:
                y_true = get_float_column(block, 1 + column)
                y_pred = get_float_column(block, 1 + updater.prediction_offset + output_index)
                out = terms[output_index * len(updater.component_slots) * BLOCK_STRIDE :]
                write_terms(
                    y_true, y_pred, weights, len(weights), parameter, False, out, BLOCK_STRIDE
                )
                if exact_weights and block.is_weighted:
                    out = out[term_count * BLOCK_STRIDE :]
                    write_terms(
                        y_true, y_pred, weights, len(weights), parameter, True, out, BLOCK_STRIDE
                    )
                output_index += 1
        return output_index

    return CFunction(fill_terms)


@subroutine
def _is_remainder_nonnegative(
    updater: SumsUpdater, block: Block, output_index: int, component_count: int
) -> bool:
    """Whether an output's non-negative sums stay so after removing the block's single row."""
    state, number, slots = updater.state, scratch(), updater.component_slots
    target_output = get_int_column(block, _BIN_COLUMN)[0] if state.has_bins else output_index
    first_row = get_group_id(block, 0) * state.sum_table.width + target_output * state.sum_count
    for slot in state.nonnegative_slots:
        low, high = add_table_sum(number, 0, 0, state.sum_table, first_row + slot, 1)
        for component in range(component_count):
            if slots[component] == slot:
                term = updater.terms[output_index * len(slots) + component, 0]
                low, high = add_float(number, low, high, -term)
        if normalize_magnitude(number, low, high)[0] < 0:
            return False
    return True


# A batch fuses terms and sums in `Term.compute_sums`; this loop would make it 4 times slower.
@CFunction
def _update_block(updater: SumsUpdater, block: Block) -> int:
    state, slots, row_count = updater.state, updater.component_slots, block.row_count
    sum_table, output_count = state.sum_table, state.column_count * len(state.parameters)
    component_count = len(slots) if block.is_weighted else updater.unweighted_component_count
    if block.is_dry_run:
        call(updater.fill_fn, updater, block)
        can_apply = can_count_block(state, block)
        for output_index in range(output_count):
            for component in range(component_count):
                values = updater.terms[output_index * len(slots) + component][:row_count]
                can_apply &= can_add_values(sum_table, values)
        for output_index in range(output_count if can_apply and block.verifies_removal else 0):
            can_apply &= _is_remainder_nonnegative(updater, block, output_index, component_count)
        return row_count * can_apply
    count_block(state, block)
    stride, bin_slots = sum_table.width, scratch()
    if state.has_bins:
        bins = get_int_column(block, _BIN_COLUMN)
        for i in range(row_count):
            bin_slots[i] = get_group_id(block, i) * state.output_count + bins[i]
        block, stride = assign_groups(block, bin_slots), state.sum_count
    for output_index in range(output_count):
        for component in range(component_count):
            values = updater.terms[output_index * len(slots) + component][:row_count]
            offset = output_index * state.sum_count + slots[component]
            add_block_values(sum_table, block, values, stride, offset)
    return True


@CFunction
def _subtract_group(
    updater: SumsUpdater, group_id: int, source: Sums, source_group: int, is_dry_run: bool
) -> int:
    state = updater.state
    sum_table, width = state.sum_table, state.sum_table.width
    if not (
        can_subtract_row_counts(state, source) and can_subtract_sums(sum_table, source.sum_table)
    ):
        return False
    if not is_dry_run:
        for j in range(width if source.valid_counts.count[source_group] else 0):
            subtract_sum(
                sum_table, group_id * width + j, source.sum_table, source_group * width + j
            )
        subtract_row_counts(state, group_id, source, source_group)
    return True
