"""Loads the kernels that a long stream of single rows needs, so that no later row stalls."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable

import numpy as np

from ..errors import StreamMetricsError
from ..fastpath.buffer.call_buffer import BUFFER_JIT_THRESHOLD, Arguments
from ..fastpath.buffer.flush import FLUSH_JIT_THRESHOLD
from ..inputs.arrays import get_library_name
from ..inputs.validator import Call
from ..kernels import thresholds
from ..state.sums.exact_sums import ExactSumTable
from ..state.transaction import Transaction
from ..state.view import StaleViewError
from .buffered_state import BufferedState

_warmed_up_keys: set[Hashable] = set()
# A row count that reaches the kernels used only by large batches.
_LARGE_BATCH_ROWS = thresholds.SCORE_FLUSH_ROWS.default + 1


def warm_up_kernels(buffered_state: BufferedState, call: Call, arguments: Arguments) -> None:
    """Run the first row through a placeholder state, which loads the kernels.

    Tensors are skipped: they come from training loops, where the latency is negligible.
    """
    if buffered_state.call_schema is None or get_library_name(arguments[0]) == "torch":
        return
    BUFFER_JIT_THRESHOLD.is_reached = FLUSH_JIT_THRESHOLD.is_reached = True
    execution_plan, layouts = (
        buffered_state.execution_plan,
        tuple(argument.layout for argument in buffered_state.call_schema.arguments),
    )
    cache_key = (
        tuple(map(type, buffered_state.state.list_layers())),
        tuple(execution_plan.state_plan.index_by_key),
        layouts,
    )
    if cache_key in _warmed_up_keys or execution_plan.custom_term_specs:
        return
    _warmed_up_keys.add(cache_key)
    placeholder = BufferedState(execution_plan, execution_plan.create_state())
    placeholder.stage_call(call, None, transaction := Transaction())
    transaction.commit()
    placeholder.call_schema, placeholder.call_row_count = (
        buffered_state.call_schema,
        _LARGE_BATCH_ROWS,
    )
    if placeholder.try_buffer_call(arguments):
        _warm_up_read(placeholder, arguments)
        _warm_up_batch_flush(placeholder, arguments)


def _warm_up_read(placeholder: BufferedState, arguments: Arguments) -> None:
    placeholder.flush_buffer(is_for_reading=True)
    metric, flusher = placeholder.execution_plan.metric, placeholder.prepare_flusher()
    # Without key validators, the first read loads the remaining kernels.
    if flusher is None or not placeholder.execution_plan.key_validators:
        return
    with np.errstate(all="ignore"), contextlib.suppress(StaleViewError, StreamMetricsError):
        if (view := metric._create_group_view(placeholder.state, flusher)) is not None:
            placeholder.try_buffer_call(arguments)
            placeholder.resume_flusher()
            metric._compute_value(view)


def _warm_up_batch_flush(placeholder: BufferedState, arguments: Arguments) -> None:
    placeholder.discard_flusher()
    buffer = placeholder.open_buffer()
    converted_arguments = buffer.convert_arguments(arguments)
    buffer.compile_kernels(converted_arguments)
    ExactSumTable(1).add_integers(np.ones(1, np.int64))  # The terms of the row may all be 0.
    for _ in range(min(_LARGE_BATCH_ROWS, buffer.capacity)):
        buffer.try_append(buffer, converted_arguments)
    placeholder.flush_buffer(is_for_reading=False)
