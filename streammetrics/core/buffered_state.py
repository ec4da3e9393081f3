"""A state and its buffered calls. Only the caller that has acquired it may use it."""

from __future__ import annotations

import operator

from ..fastpath.buffer.append import APPENDED, FULL
from ..fastpath.buffer.call_buffer import NO_BUFFER, Arguments, Buffer, get_max_call_rows
from ..fastpath.buffer.columns import LIMIT, READ_CURSOR, WRITE_CURSOR
from ..fastpath.buffer.conversions import is_zero_copy_tensor
from ..fastpath.buffer.flush import FLUSH_JIT_THRESHOLD, CompiledFlusher
from ..fastpath.jit.switch import is_fast_path_enabled
from ..inputs.adapters.adapter import is_too_large
from ..inputs.arrays import get_shape
from ..inputs.domains import CallSchema
from ..inputs.rows import VALID, Batch
from ..inputs.validator import Call
from ..kernels import thresholds
from ..kernels.structs import create_counter
from ..state.containers.state_set import ContainerState
from ..state.slots import FIRST_GROUP
from ..state.sums.terms import NonFiniteTermError
from ..state.transaction import AUTOCOMMIT, Transaction
from ..state.view import View
from .execution_plan import ExecutionPlan, RowIdAllocator

FREE, READER, WRITER = range(3)
SUPERSEDED = "a signal handler has changed the metric meanwhile"
# A state is rebuilt once its entries exceed `_MAX_UNUSED_RATIO` times those in use.
_MAX_UNUSED_RATIO = 4


class BufferedState:
    __slots__ = (
        "_last_checked_size",
        "access_mode",
        "buffer",
        "call_row_count",
        "call_schema",
        "execution_plan",
        "flusher",
        "has_been_read",
        "next_row_id",
        "removed_count",
        "state",
        "version_guard",
        "view",
    )  # fmt: skip

    def __init__(
        self, execution_plan: ExecutionPlan, state: ContainerState, next_row_id: int = 0
    ) -> None:
        self.execution_plan, self.state, self.next_row_id = (
            execution_plan,
            state,
            create_counter(next_row_id),
        )
        self.call_schema: CallSchema | None = None
        self.buffer, self.call_row_count = NO_BUFFER, 1
        self.flusher: CompiledFlusher | None = None
        # The metric's formula reads this view without the lock, guarded by `flusher`.
        self.view: View | None = None
        self.has_been_read = False
        self.access_mode, self.version_guard = FREE, {SUPERSEDED: False}
        self._last_checked_size = 0
        self.removed_count = 0  # Rows or users removed since the last compaction check.

    def copy(self) -> BufferedState:
        duplicate = BufferedState(
            self.execution_plan, self.state.deep_copy(), self.next_row_id.item()
        )
        duplicate.call_schema, duplicate.call_row_count = self.call_schema, self.call_row_count
        duplicate.has_been_read = self.has_been_read
        if self.buffer is not NO_BUFFER:
            duplicate.buffer = self.buffer.deep_copy()
            duplicate.buffer.close()
        return duplicate

    def create_guarded_transaction(self) -> Transaction:
        """Return a transaction that raises `KeyError(SUPERSEDED)` if a copy replaces this
        state.
        """
        transaction = Transaction()
        transaction.stage_call(operator.getitem, self.version_guard, SUPERSEDED)
        return transaction

    def pause_flusher(self) -> None:
        if self.flusher is not None:
            self.flusher.is_open[0] = False

    def resume_flusher(self) -> None:
        if self.flusher is not None:
            self.flusher.is_open[0] = self.flusher.is_valid[0]

    def discard_flusher(self) -> None:
        self.pause_flusher()
        self.flusher = self.view = None

    def _sync_after_kernels(self) -> None:
        flusher, view, self.flusher, self.view = self.flusher, self.view, None, None
        if not self.state.sync_after_kernels() and flusher is not None and flusher.is_valid[0]:
            self.flusher, self.view = flusher, view

    def prepare_flusher(self) -> CompiledFlusher | None:
        if self.flusher is None or not self.flusher.is_valid[0]:
            self._sync_after_kernels()
            if self.buffer is not NO_BUFFER and self.buffer.call_schema == self.call_schema:
                self.flusher = CompiledFlusher.from_buffer(self.buffer, self.state)
        return self.flusher

    def _try_compiled_flush(self) -> bool:
        if (flusher := self.prepare_flusher()) is None:
            return False
        try:
            self.resume_flusher()
            return flusher.flush_rows()
        finally:
            self.pause_flusher()

    def _drop_expired_rows(self) -> None:
        if self.state.is_window and thresholds.EXPIRY_SCAN_ROWS.is_exceeded_by(
            self.buffer.buffered_row_count
        ):
            self.buffer.drop_expired_rows(self.state)

    def is_small_flush(self, row_count: int) -> bool:
        """Whether to use the compiled flush. Building it for a single read would be slower."""
        if self.has_been_read or self.flusher is not None:
            return self.execution_plan.is_small_flush(row_count)
        return not thresholds.FIRST_FLUSH_ROWS.is_exceeded_by(row_count)

    def flush_buffer(self, is_for_reading: bool) -> None:
        """Apply all buffered rows to the state."""
        self._drop_expired_rows()
        while row_count := self.buffer.buffered_row_count:
            has_dicts = row_count > 1 and self.buffer.has_dicts
            can_use_flusher = self.flusher is not None or (
                is_for_reading and FLUSH_JIT_THRESHOLD.is_reached
            )
            if (
                has_dicts or (can_use_flusher and self.is_small_flush(row_count))
            ) and self._try_compiled_flush():
                break
            # The batch path is slow for dicts, so flush only enough rows to allocate capacity
            # for the compiled flusher.
            is_partial = has_dicts and self.flusher is not None
            self._flush_as_batch(
                thresholds.DICT_FLUSH_ROWS.clamp(row_count) if is_partial else None
            )
        self._sync_after_kernels()
        self.has_been_read |= is_for_reading

    def _flush_full_buffer(self) -> None:
        """Flush the buffer. A flusher built for this is not kept, since no read may follow."""
        is_small = self.execution_plan.is_small_flush(self.buffer.buffered_row_count)
        if self.flusher is None and is_small and FLUSH_JIT_THRESHOLD.should_compile():
            self._sync_after_kernels()
            if (
                flusher := CompiledFlusher.from_buffer(self.buffer, self.state, is_read=False)
            ) is not None:
                flusher.is_open[0] = True
                flusher.flush_rows()
        self.flush_buffer(is_for_reading=False)

    def _flush_as_batch(self, max_rows: int | None) -> None:
        """Flush up to `max_rows` rows by the batch path. One commit adds and dequeues them."""
        buffer = self.buffer
        buffer.close()
        self.discard_flusher()
        self.state.sync_after_kernels()
        start, stop = buffer.cursors.item(READ_CURSOR), buffer.cursors.item(WRITE_CURSOR)
        if start < (stop := stop if max_rows is None else min(stop, start + max_rows)):
            transaction = Transaction()
            self.stage_call(buffer.build_call(start, stop), None, transaction)
            transaction.stage_setitem(buffer.cursors, READ_CURSOR, stop)
            transaction.commit()
        if not buffer.buffered_row_count:
            self.compact_state()

    def stage_call(self, call: Call, batch: Batch | None, transaction: Transaction) -> Batch:
        """Stage the rows of `call`, validating it first if `batch` is None."""
        state_plan, trial_transaction = self.execution_plan.state_plan, Transaction()
        try:
            batch = self._stage_batch(
                call,
                batch or state_plan.validate_call(call, validate_finite=False),
                trial_transaction,
            )
        except NonFiniteTermError:
            trial_transaction = Transaction()
            batch = None
        # The finiteness check reports or omits the missing value, if that was the cause.
        batch = batch or self._stage_batch(
            call, state_plan.validate_call(call, validate_finite=True), trial_transaction
        )
        transaction.extend(trial_transaction)
        return batch

    def _stage_batch(self, call: Call, batch: Batch, transaction: Transaction) -> Batch:
        for name, validator in self.execution_plan.key_validators.items():
            batch.keys[name] = validator.read_keys(
                call, batch, RowIdAllocator(self.next_row_id, transaction)
            )
        if call.sign > 0:
            self.state.stage_update(batch, None, transaction)
            return batch
        batch_state = self.execution_plan.create_state()
        batch_state.stage_update(batch, None, AUTOCOMMIT)
        self.removed_count += batch.size
        transaction.is_revert = True
        self.state.stage_merge(batch_state.take_groups(), FIRST_GROUP, -1, transaction)
        return batch

    def update_call_schema(self, call: Call, batch: Batch) -> None:
        """Record the schema of the calls that may be buffered, now that `call` is committed."""
        if not is_fast_path_enabled():  # Without a schema, no buffer or flusher is created.
            return
        valid_mask = batch.get_status_mask(VALID)
        is_small = len(batch.shape) == 1 and batch.size > 0 and not is_too_large(batch.size)
        if is_small and (valid_mask is None or valid_mask.any()):
            keys = {name: batch.keys[name] for name in call.keys}
            call_schema = self.execution_plan.infer_call_schema(
                call._replace(keys=keys), self.state
            )
            if call_schema is not None and batch.size <= get_max_call_rows(call_schema):
                argument_values = *call.args, *call.keys.values()
                call_schema = call_schema._replace(
                    has_tensors=any(map(is_zero_copy_tensor, argument_values))
                )
                self.call_schema, self.call_row_count = (
                    call_schema.extend_schema(self.buffer.call_schema),
                    batch.size,
                )

    def open_buffer(self) -> Buffer:
        """Return the buffer, opened for appends. `call_schema` must not be None."""
        assert self.call_schema is not None
        if self.buffer.call_schema != self.call_schema:
            self.discard_flusher()
            capacity = max(self.buffer.capacity, 8 * self.call_row_count)
            self.buffer = Buffer(
                self.call_schema, self.execution_plan, self.state.vocabulary, capacity
            )
        transaction = self.create_guarded_transaction()
        transaction.stage_setitem(self.buffer.cursors, LIMIT, self.buffer.capacity)
        transaction.commit()
        return self.buffer

    def try_buffer_call(self, arguments: Arguments) -> bool:
        """Return whether the call was buffered. Resizes, flushes or compiles as needed."""
        buffer = self.open_buffer()
        converted_arguments = buffer.convert_arguments(arguments)
        status = buffer.try_append_converted(buffer, converted_arguments)
        if status not in (APPENDED, FULL) and buffer.compile_kernels(converted_arguments):
            status = buffer.try_append_converted(buffer, converted_arguments)
        while status == FULL:
            buffer.close()
            call_row_count = max(self.call_row_count, *get_shape(arguments[0])[:1], 1)
            self._drop_expired_rows()
            capacity, buffered_row_count = (
                buffer.compute_next_capacity(call_row_count),
                buffer.buffered_row_count,
            )
            if capacity > buffer.capacity or 0 < 5 * buffered_row_count < 4 * (
                buffer.capacity - call_row_count
            ):
                buffer.reallocate_columns(max(capacity, buffer.capacity))
            elif buffer.buffered_row_count:
                self._flush_full_buffer()
            else:
                break
            buffer = self.open_buffer()
            status = buffer.try_append_converted(buffer, buffer.convert_arguments(arguments))
        return status == APPENDED

    def compact_state(self) -> None:
        """Free the keys and names of rows that failed, had zero weight, or were removed.

        The buffer must be closed and empty, since it shares the state's vocabulary.
        """
        entry_count = self.state.count_entries() + len(self.state.vocabulary.names)
        if not thresholds.UNUSED_ENTRIES.is_exceeded_by(
            entry_count + 8 * self.removed_count - 2 * self._last_checked_size
        ):
            return
        self.state.sync_after_kernels()
        if thresholds.UNUSED_ENTRIES.is_exceeded_by(
            entry_count - _MAX_UNUSED_RATIO * self.state.count_live_entries()
        ):
            self.discard_flusher()
            self.state, self.buffer = self.state.rebuild_state(), NO_BUFFER
            entry_count = self.state.count_entries() + len(self.state.vocabulary.names)
        self._last_checked_size, self.removed_count = entry_count, 0


def is_superseded(error: KeyError) -> bool:
    return error.args == (SUPERSEDED,)
