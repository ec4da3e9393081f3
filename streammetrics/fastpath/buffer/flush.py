"""Applies the buffered rows to the state in one kernel, so that frequent reads are cheap."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from ...inputs.encodings import CopyEncoding
from ...inputs.times import to_microseconds
from ...kernels import thresholds
from ...kernels.decorators import CFunction, GilKernel, Pointer, inline, subroutine
from ...kernels.intrinsics import call, cast, get_address, get_length, get_list_item
from ...kernels.structs import Counter, IntTable, create_counter
from ...state.containers.state_set import ContainerState
from ...state.view import ReadGuard
from ..encoders import Encoder, create_encoder
from ..jit.policy import JitThreshold
from ..kernels.block_abi import (
    BLOCK_STRIDE,
    Block,
    get_float_column,
    get_int_column,
    make_block,
    skip_columns,
    slice_rows,
)
from ..kernels.block_updater import BlockUpdater, UpdaterOptions, apply_block, create_updater
from .call_buffer import Buffer
from .columns import (
    ABSENT,
    READ_CURSOR,
    WRITE_CURSOR,
    BufferStruct,
    get_buffer_column,
    get_first_buffered_row,
)

_KEY_COLUMN, _KEY_STEP = range(2)


class CompiledFlusher(ReadGuard):
    buffer: BufferStruct
    updater: BlockUpdater
    encoders: list[Encoder]
    key_columns: IntTable  # For each keyed layer: its column index and its validator's `step`.
    weight_column: int
    block: IntTable  # Its last column is nonzero for rows that are valid in any leaf.
    max_flush_rows: int
    revert_buffer: Buffer | None  # Holds the row to revert.
    block_count: Counter
    is_valid: Counter  # Cleared when a row requires the batch path.

    @staticmethod
    def from_buffer(
        buffer: Buffer, state: ContainerState, is_read: bool = True
    ) -> CompiledFlusher | None:
        """Return a flusher, or None unless every layer of `state` supports block updates."""
        call_schema, execution_plan = buffer.call_schema, buffer.execution_plan
        custom_term_ranges = dict(zip(execution_plan.custom_term_specs, call_schema.term_ranges))
        encodings = [
            CopyEncoding(((len(call_schema.arguments) - 1, custom_term_ranges[spec]),))
            if spec in custom_term_ranges
            else spec.describe_encoding(call_schema)
            for spec in execution_plan.state_plan.specs
            if spec.is_leaf
        ]
        updater = create_updater(state, UpdaterOptions(is_read=is_read)) if all(encodings) else None
        if updater is None:
            return None
        flusher, validators = CompiledFlusher(), execution_plan.key_validators.items()
        flusher.is_open, flusher.flush_fn, flusher.block_count = (
            create_counter(),
            _flush_pending.address,
            create_counter(),
        )
        flusher.is_valid, flusher.revert_buffer = create_counter(1), None
        flusher.buffer, flusher.updater = buffer, updater
        flusher.encoders = [
            create_encoder(encoding, call_schema, buffer.vocabulary)
            for encoding in filter(None, encodings)
        ]
        keys = [
            (call_schema.get_argument_index(name), validator.step) for name, validator in validators
        ]
        flusher.key_columns = np.array(keys, np.int64).reshape(-1, 2)
        flusher.weight_column = call_schema.get_argument_index("w")
        width, flusher.max_flush_rows = updater.leaf_offsets[-1] + 1, execution_plan.max_flush_rows
        flusher.block = np.empty(
            (width, min(BLOCK_STRIDE, thresholds.FLUSH_BLOCK_WORDS.value // width + 1)), np.int64
        )
        return flusher

    def flush_rows(self) -> bool:
        """Apply the buffered rows, ignoring `max_flush_rows`. Returns whether all were
        applied.
        """
        return _run_flush.run(self, True) >= 0

    def create_version_getter(self) -> Callable[[], int]:
        return functools.partial(_run_flush.run, self, False)

    def revert_row(self, revert_buffer: Buffer) -> bool:
        """Try to remove the single row in `revert_buffer`, a private buffer of the same
        schema.
        """
        return _revert_row.run(self, revert_buffer)


@inline
def _copy_keys(flusher: CompiledFlusher, buffer_address: Pointer, block: Block) -> None:
    for i in range(len(flusher.key_columns)):
        column, step = (
            get_buffer_column(buffer_address, flusher.key_columns[i, _KEY_COLUMN]),
            flusher.key_columns[i, _KEY_STEP],
        )
        keys, start = (
            get_int_column(block, i),
            get_first_buffered_row(buffer_address),
        )
        codes, seconds = column.codes[start:], column.numbers[start:]
        for j in range(0 if step else len(keys)):
            keys[j] = codes[j]
        for j in range(len(keys) if step else 0):
            is_new = j == 0 or seconds[j] != seconds[j - 1]
            keys[j] = to_microseconds(seconds[j]) // step if is_new else keys[j - 1]


@inline
def _encode_block(flusher: CompiledFlusher, buffer_address: Pointer, block: Block) -> Block:
    """Fill `block`. Return it, truncated to the rows that all encoders read."""
    weight_column = get_buffer_column(buffer_address, flusher.weight_column)
    has_weights = weight_column.layout != ABSENT
    source = weight_column.numbers[get_first_buffered_row(buffer_address) :]
    total_weights = get_float_column(block, len(flusher.block) - 1)
    for i in range(get_length(flusher.encoders)):
        encoder = cast(get_list_item(flusher.encoders, i), Encoder)
        leaf_block = skip_columns(block, flusher.updater.leaf_offsets[i])
        weights = get_float_column(leaf_block, 0)
        for j in range(len(weights)):
            weights[j] = source[j] if has_weights else 1.0
        block = block._replace(row_count=call(encoder.routine, encoder, buffer_address, leaf_block))
        for j in range(len(weights)):
            total_weights[j] = weights[j] + total_weights[j] if i else weights[j]
    _copy_keys(flusher, buffer_address, block)
    return block


@subroutine
def _flush_block(
    flusher: CompiledFlusher, buffer_address: Pointer, row_count: int, is_revert: bool
) -> tuple[int, bool]:
    """Apply up to `row_count` buffered rows. Return (applied count, whether to continue)."""
    block = make_block(get_address(flusher.block), row_count, flusher.block.shape[1])
    block = block._replace(sign=-1 if is_revert else 1, verifies_removal=is_revert)
    block = _encode_block(flusher, buffer_address, block)
    total_weights, start, has_gaps = get_float_column(block, len(flusher.block) - 1), 0, False
    for i in range(block.row_count):
        has_gaps |= total_weights[i] == 0.0
    while start < block.row_count:
        stop = start if has_gaps else block.row_count
        while stop < block.row_count and total_weights[stop]:
            stop += 1
        applied_count, can_continue = apply_block(
            flusher.updater, slice_rows(block, start, stop - start)
        )
        if not can_continue:
            return start + applied_count, False
        start = stop + 1
    return block.row_count, block.row_count > 0


@CFunction
def _flush_pending(flusher: CompiledFlusher, ignore_row_limit: bool) -> int:
    cursors, max_block_rows = flusher.buffer.cursors, flusher.block.shape[1]
    if not flusher.is_open[0] or (
        cursors[WRITE_CURSOR] - cursors[READ_CURSOR] > flusher.max_flush_rows
        and not ignore_row_limit
    ):
        return False
    while cursors[READ_CURSOR] < cursors[WRITE_CURSOR]:
        row_count = thresholds.FLUSH_BLOCK_ROWS.clamp(cursors[WRITE_CURSOR] - cursors[READ_CURSOR])
        applied_count, can_continue = _flush_block(
            flusher,
            get_address(flusher.buffer),
            row_count if row_count < max_block_rows else max_block_rows,
            False,
        )
        cursors[READ_CURSOR] += applied_count
        flusher.block_count[0] += 1
        if not can_continue:
            flusher.is_open[0] = flusher.is_valid[0] = False
            return False
    return True


@GilKernel
def _run_flush(flusher: CompiledFlusher, ignore_row_limit: bool) -> int:
    return flusher.block_count[0] if call(flusher.flush_fn, flusher, ignore_row_limit) else -1


@GilKernel
def _revert_row(flusher: CompiledFlusher, revert_buffer: BufferStruct) -> bool:
    if not (revert_buffer.cursors[WRITE_CURSOR] == 1 and call(flusher.flush_fn, flusher, False)):
        return False
    flusher.block_count[0] += 1
    return _flush_block(flusher, get_address(revert_buffer), 1, True)[1]


FLUSH_JIT_THRESHOLD = JitThreshold(_flush_pending)
