"""Buffers small calls, to amortize the fixed cost of an update.

After the batch path accepts a call, the validators infer the schema of calls that are
guaranteed to be valid too. Only those are buffered. Any other call takes the batch path
immediately, so an error is always raised by the call that caused it.
"""

from __future__ import annotations

import datetime as dt
import sys
import threading
from collections.abc import Callable, Hashable

import numpy as np

from ...inputs.arrays import ArrayLike
from ...inputs.domains import WRAPPER_KEYWORDS, CallSchema, Layout
from ...inputs.validator import UNSET, Call
from ...kernels import thresholds
from ...state.containers.state_set import ContainerState, PendingRowsInfo
from ...state.transaction import Transaction
from ...state.vocabulary import Vocabulary
from ..jit.policy import JitThreshold
from . import append
from .append import FULL, UNSUPPORTED
from .array_copy import compile_copiers
from .buffer_plan import BufferPlan
from .columns import DISPATCH_TABLE, LIMIT, READ_CURSOR, WRITE_CURSOR, BufferStruct, create_column
from .conversions import Conversions
from .custom_terms import TermEvaluator, build_term_evaluator

Arguments = tuple[ArrayLike, ...]
AppendFunction = Callable[["Buffer", Arguments], int]

# The capacity starts small, and grows by this factor each time the buffer fills.
_GROWTH_FACTOR = 64
_SCALAR_TYPES = frozenset((type(None), type(UNSET), float, int, bool))
BUFFER_JIT_THRESHOLD = JitThreshold(append.try_append_call)
_free_threading_lock = threading.Lock()


def _append_with_lock(buffer: Buffer, arguments: Arguments) -> int:
    with _free_threading_lock:
        return append.try_append_call.run(buffer, arguments)


def _wrap_with_negative_bit_check(
    try_append: AppendFunction, tensor_type: ArrayLike
) -> AppendFunction:
    """Return `UNSUPPORTED` if `tensor.is_neg()`, since DLPack omits torch's negative bit."""
    is_negated = tensor_type.is_neg

    def append_tensors(buffer: Buffer, arguments: Arguments) -> int:
        for value in arguments:
            if type(value) is tensor_type and is_negated(value):
                return UNSUPPORTED
        return try_append(buffer, arguments)

    return append_tensors


def _is_builtin_scalar(value: ArrayLike) -> bool:
    return value.__class__ in _SCALAR_TYPES or (
        value.__class__ is dt.datetime and value.tzinfo is None
    )


def _wrap_with_conversions(buffer: Buffer, sample_arguments: Arguments) -> AppendFunction:
    """Return an append function for calls with the types of `sample_arguments`."""
    try_append, argument_count = buffer.try_append_converted, len(sample_arguments)
    steps = [
        (i, sample_arguments[i].__class__, conversions[sample_arguments[i].__class__])
        for i, conversions in buffer.conversions
        if not _is_builtin_scalar(sample_arguments[i])
    ]

    def convert_and_append(buffer: Buffer, arguments: Arguments) -> int:
        if len(values := [*arguments]) != argument_count:
            return UNSUPPORTED
        for i, value_type, convert in steps:
            if (value := values[i]).__class__ is not value_type:
                buffer.try_append = try_append
                return try_append(buffer, arguments)
            values[i] = convert(value)
        return try_append(buffer, tuple(values))

    return convert_and_append


def _wrap_with_custom_terms(
    try_append: AppendFunction, evaluate_terms: TermEvaluator, argument_count: int
) -> AppendFunction:
    """Custom terms must see only valid rows, so a dry run without terms validates first."""
    missing_terms_status = UNSUPPORTED + argument_count

    def append_with_terms(buffer: Buffer, arguments: Arguments) -> int:
        status = try_append(buffer, (*arguments, None))
        if status != missing_terms_status:
            return status
        return try_append(buffer, (*arguments, evaluate_terms(arguments[0], arguments[1])))

    return append_with_terms


def count_row_values(call_schema: CallSchema) -> int:
    return sum(
        argument.width * (bool(argument.numbers) + bool(argument.labels))
        for argument in call_schema.arguments
    )


def get_max_call_rows(call_schema: CallSchema) -> int:
    """Return the maximum row count of a bufferable call with this `call_schema`."""
    return thresholds.CALL_VALUES.value // count_row_values(call_schema)


def _clamp_capacity(call_schema: CallSchema, row_count: int) -> int:
    row_values = count_row_values(call_schema)
    return thresholds.BUFFER_VALUES.clamp(row_count * row_values) // row_values


class Buffer(BufferStruct):
    """The buffer of one call schema. It starts closed: `cursors[LIMIT]` is 0."""

    try_append_converted: AppendFunction  # Takes converted arguments, and evaluates custom terms.
    try_append: AppendFunction  # The same, preceded by the conversions of recent calls.
    call_schema: CallSchema
    method: str
    capacity: int
    execution_plan: BufferPlan
    # (index, conversions) for each argument that is present.
    conversions: list[tuple[int, Conversions]]

    def __init__(
        self,
        call_schema: CallSchema,
        execution_plan: BufferPlan,
        vocabulary: Vocabulary,
        row_count: int,
    ) -> None:
        """`row_count` is the requested capacity, which is clamped to the buffer's limits."""
        self.call_schema, self.execution_plan, self.vocabulary, self.dispatch_table = (
            call_schema,
            execution_plan,
            vocabulary,
            DISPATCH_TABLE,
        )
        self.capacity = _clamp_capacity(
            call_schema, max(row_count, thresholds.FIRST_BUFFER_ROWS.value)
        )
        self.max_call_rows, self.cursors = get_max_call_rows(call_schema), np.zeros(3, np.int64)
        self.columns = [
            create_column(argument, self.capacity, vocabulary) for argument in call_schema.arguments
        ]
        indexed_conversions = zip(
            call_schema.arguments,
            enumerate(execution_plan.get_conversions(call_schema, vocabulary)),
        )
        self.conversions = [
            entry for argument, entry in indexed_conversions if argument.layout != Layout.ABSENT
        ]
        self.method = call_schema.method
        try_append = append.try_append_call.run if sys._is_gil_enabled() else _append_with_lock
        self.tensor_type = DISPATCH_TABLE.tensor_type if call_schema.has_tensors else None
        if call_schema.term_ranges:
            evaluate_terms = build_term_evaluator(
                execution_plan.custom_term_specs, call_schema.arguments[0].width
            )
            try_append = _wrap_with_custom_terms(
                try_append, evaluate_terms, len(call_schema.arguments) - 1
            )
        if call_schema.has_tensors:
            try_append = _wrap_with_negative_bit_check(try_append, self.tensor_type)
        self.try_append = self.try_append_converted = try_append

    @property
    def buffered_row_count(self) -> int:
        return self.cursors.item(WRITE_CURSOR) - self.cursors.item(READ_CURSOR)

    @property
    def has_dicts(self) -> bool:
        return any(argument.layout == Layout.DICT for argument in self.call_schema.arguments)

    def compute_next_capacity(self, call_row_count: int) -> int:
        """Return the capacity after the buffer has filled with calls of `call_row_count` rows."""
        call_count = thresholds.BUFFER_CALLS.clamp(
            _GROWTH_FACTOR * max(self.capacity // call_row_count, 4)
        )
        return _clamp_capacity(self.call_schema, call_count * call_row_count)

    def reallocate_columns(self, capacity: int) -> None:
        """Move the buffered rows to new arrays of `capacity` rows. The buffer must be closed."""
        transaction, start, stop = (
            Transaction(),
            self.cursors.item(READ_CURSOR),
            self.cursors.item(WRITE_CURSOR),
        )
        for column in self.columns:
            column.stage_reallocation(start, stop, capacity, transaction)
        transaction.stage_setitem(self.cursors, READ_CURSOR, 0)
        transaction.stage_setitem(self.cursors, WRITE_CURSOR, stop - start)
        transaction.stage_setattr(self, "capacity", capacity)
        transaction.commit()

    def drop_expired_rows(self, state: ContainerState) -> None:
        """Drop the buffered rows that later rows have already evicted from a window."""
        validators, key_validators = (
            self.execution_plan.state_plan.validators.values(),
            self.execution_plan.key_validators,
        )
        row_slice = slice(self.cursors.item(READ_CURSOR), self.cursors.item(WRITE_CURSOR))
        weights, times, units = (
            self.columns[self.call_schema.get_argument_index(name)] for name in ("w", "t", "unit")
        )
        uses_row_ids = "unit" in key_validators and units.layout == Layout.ABSENT
        if uses_row_ids or any(validator.can_mask_rows for validator in validators):
            return
        may_skip, step = (
            any(validator.can_skip_rows for validator in validators),
            key_validators["t"].step if "t" in key_validators else 0,
        )
        pending_rows = PendingRowsInfo(
            row_slice.stop - row_slice.start, may_skip, times.numbers[row_slice], step
        )
        if (expired_count := state.count_expired_rows(pending_rows)) and weights.numbers[
            row_slice
        ].all():
            self.cursors[READ_CURSOR] = row_slice.start + expired_count

    def convert_arguments(self, arguments: Arguments) -> Arguments:
        values = [*arguments]
        for i, conversions in self.conversions:
            if (value_type := values[i].__class__) not in _SCALAR_TYPES:
                values[i] = conversions[value_type](values[i])
        return tuple(values)

    def try_convert_and_append(self, arguments: Arguments) -> bool:
        """Return whether the call was buffered. If so, cache the conversions for its types."""
        if self.try_append_converted(
            self, converted_arguments := self.convert_arguments(arguments)
        ):
            return False
        if converted_arguments[0] is not arguments[0] or converted_arguments[1] is not arguments[1]:
            self.try_append = _wrap_with_conversions(self, arguments)
        return True

    def compile_kernels(self, arguments: Arguments) -> bool:
        return compile_copiers(self.columns, (*arguments, np.zeros(0)))

    def build_call(self, start: int, stop: int) -> Call:
        """Return the buffered rows from `start` to `stop` as one `Call`."""
        values = [column.extract_rows(start, stop, self.vocabulary) for column in self.columns]
        terms: dict[Hashable, ArrayLike] | None = None
        if self.execution_plan.custom_term_specs:
            terms, table = {}, values.pop().reshape(stop - start, -1)
            for spec, term_range in zip(
                self.execution_plan.custom_term_specs, self.call_schema.term_ranges
            ):
                terms[spec.key] = table[:, term_range.start : term_range.stop]
        keys = {}
        if self.execution_plan.takes_keys:
            values, key_values = values[: -len(WRAPPER_KEYWORDS)], values[-len(WRAPPER_KEYWORDS) :]
            keys = {
                name: value
                for name, value in zip(WRAPPER_KEYWORDS, key_values)
                if value is not None
            }
        return Call(self.call_schema.method, tuple(values), keys, is_prevalidated=True, terms=terms)

    def close(self) -> None:
        self.cursors[LIMIT] = 0


def _create_closed_buffer() -> Buffer:
    buffer = object.__new__(Buffer)
    buffer.try_append, buffer.cursors = lambda *_: FULL, np.zeros(3, np.int64)
    buffer.call_schema, buffer.capacity, buffer.conversions = CallSchema("", ()), 0, []
    buffer.method = ""
    return buffer


NO_BUFFER = _create_closed_buffer()
