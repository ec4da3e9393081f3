"""Data derived only from a metric's parameters. Its clones and snapshots share it."""

from __future__ import annotations

import itertools
import math
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple, Protocol

from ..errors import UsageError
from ..fastpath.buffer.buffer_plan import KeyColumn
from ..fastpath.buffer.conversions import (
    COLUMN_CONVERSIONS,
    ROW_CONVERSIONS,
    Conversions,
    make_constant_conversions,
)
from ..inputs.arrays import ArrayLike
from ..inputs.domains import (
    ABSENT,
    REAL,
    WRAPPER_KEYWORDS,
    Argument,
    CallSchema,
    create_numeric_argument,
)
from ..inputs.input_schema import InputSchema, merge_input_schemas
from ..inputs.labels import Labels
from ..inputs.ragged_samples import flatten_ragged_call
from ..inputs.rows import Batch
from ..inputs.validator import UNSET, Call
from ..kernels import thresholds
from ..kernels.structs import Counter
from ..state.containers.state_plan import StatePlan
from ..state.containers.state_set import ContainerState
from ..state.protocol import Spec
from ..state.transaction import Transaction
from ..state.view import ReadGuard, View
from ..state.vocabulary import Vocabulary
from .custom_metrics import copy_without_state

_OMITTED_KEYS = (UNSET,) * len(WRAPPER_KEYWORDS)


class RowIdAllocator(NamedTuple):
    """The id of the next row without `unit`, and the transaction that increments it."""

    next_row_id: Counter
    transaction: Transaction


class KeyValidator(KeyColumn, Protocol):
    """Validates the argument by which a wrapper groups rows: `by`, `t` or `unit`."""

    def read_keys(self, call: Call, batch: Batch, row_id_allocator: RowIdAllocator) -> Labels: ...

    def get_argument_schema(self, call: Call, layer: ContainerState) -> Argument | None:
        """Return the schema of bufferable keys. `call` holds the keys from `read_keys`."""

    def convert_keys(self, vocabulary: Vocabulary, value: ArrayLike) -> ArrayLike:
        """Convert `value` to a type that the buffer's kernels read, if possible."""


class MetricDefinition(Protocol):
    _takes_keys: bool

    def _get_state_specs(self) -> list[Spec]: ...

    def _check_member_overrides(self) -> None: ...

    def _get_key_validators(self) -> dict[str, KeyValidator]: ...

    def _create_state(
        self, state_plan: StatePlan, vocabulary: Vocabulary, units: bool = False
    ) -> ContainerState: ...

    def _create_group_view(
        self, state: ContainerState, guard: ReadGuard, group_id: int = 0
    ) -> View | None: ...

    def _compute_value(self, view: View) -> object: ...


class ExecutionPlan:
    def __init__(self, metric: MetricDefinition) -> None:
        self.metric = copy_without_state(metric)
        self.takes_keys = metric._takes_keys
        self._has_checked_overrides = False

    @cached_property
    def state_plan(self) -> StatePlan:
        return StatePlan(self.metric._get_state_specs())

    @cached_property
    def input_schema(self) -> InputSchema:
        return merge_input_schemas(spec.validator.input_schema for spec in self.state_plan.specs)

    @cached_property
    def key_validators(self) -> dict[str, KeyValidator]:
        return self.metric._get_key_validators()

    @cached_property
    def _flush_limit(self) -> tuple[thresholds.Threshold, int]:
        """A threshold and its factor. The compiled flush adds a time step's rows as one group."""
        candidates = (spec.flush_threshold for spec in self.state_plan.specs)
        return min(candidates, key=attrgetter("default")), 8 if "t" in self.key_validators else 1

    @property
    def max_flush_rows(self) -> int:
        threshold, factor = self._flush_limit
        return threshold.value * factor

    def is_small_flush(self, row_count: int) -> bool:
        threshold, factor = self._flush_limit
        return not threshold.is_exceeded_by(math.ceil(row_count / factor))

    @cached_property
    def custom_term_specs(self) -> list[Spec]:
        return [spec for spec in self.state_plan.specs if spec.has_custom_terms]

    def create_state(self) -> ContainerState:
        state = self.metric._create_state(self.state_plan, Vocabulary())
        state.resize_groups(1)
        return state

    def append_keys(
        self, arguments: tuple[ArrayLike, ...], keys: dict[str, ArrayLike]
    ) -> tuple[ArrayLike, ...]:
        for name in keys:
            if not (self.takes_keys and name in WRAPPER_KEYWORDS):
                raise UsageError(
                    f"unexpected argument: this metric has no wrapper that takes {name}=."
                )
        return (
            arguments + tuple(map(keys.get, WRAPPER_KEYWORDS, _OMITTED_KEYS))
            if self.takes_keys
            else arguments
        )

    def build_call(self, method: str, arguments: tuple[ArrayLike, ...], sign: int = 1) -> Call:
        """Build a `Call` from the method's arguments and, in a wrapper, `WRAPPER_KEYWORDS`."""
        if not self._has_checked_overrides:
            self.metric._check_member_overrides()
            self._has_checked_overrides = True
        call = self._split_arguments(method, arguments, sign)
        return (
            flatten_ragged_call(call, self.input_schema.class_axis)
            if self.input_schema.allows_ragged_samples
            else call
        )

    def _split_arguments(self, method: str, arguments: tuple[ArrayLike, ...], sign: int) -> Call:
        if not self.takes_keys:
            return Call(method, arguments, {}, sign)
        keys = {
            name: value
            for name, value in zip(WRAPPER_KEYWORDS, arguments[-len(WRAPPER_KEYWORDS) :])
            if value is not UNSET and (value is not None or name == "by" in self.key_validators)
        }
        if unsupported_keys := keys.keys() - self.key_validators.keys():
            raise UsageError(
                "unexpected argument: this metric has no wrapper that takes "
                f"{min(unsupported_keys)}=."
            )
        return Call(method, arguments[: -len(WRAPPER_KEYWORDS)], keys, sign)

    def infer_call_schema(self, call: Call, state: ContainerState) -> CallSchema | None:
        """Return the schema of the calls that may be buffered after the accepted `call`."""
        state_set = state.get_state_set()
        call_schema = self.state_plan.infer_call_schema(
            call, [member_state.inferred_schema for member_state in state_set.states]
        )
        if call_schema is None:
            return None
        call_schema = call_schema._replace(method_argument_count=len(call_schema.arguments))
        layers = {getattr(layer, "axis", ""): layer for layer in state.list_layers()}
        for name in WRAPPER_KEYWORDS if self.takes_keys else ():
            validator = self.key_validators.get(name)
            if (
                argument := validator.get_argument_schema(call, layers[name])
                if validator
                else ABSENT
            ) is None:
                return None
            call_schema = call_schema._replace(arguments=(*call_schema.arguments, argument))
        if not self.custom_term_specs:
            return call_schema
        widths = [
            int(state_set.get_leaf(spec).inferred_schema.get("columns") or 0)
            for spec in self.custom_term_specs
        ]
        if 0 in widths:
            return None
        offsets = list(itertools.accumulate(widths, initial=0))
        terms = create_numeric_argument(REAL, (offsets[-1],))._replace(allows_broadcast=True)
        term_ranges = tuple(itertools.starmap(range, itertools.pairwise(offsets)))
        return call_schema._replace(
            arguments=(*call_schema.arguments, terms), term_ranges=term_ranges
        )

    def get_conversions(
        self, call_schema: CallSchema, vocabulary: Vocabulary
    ) -> tuple[Conversions, ...]:
        default_conversions = (
            COLUMN_CONVERSIONS
            if any(
                validator.matches_columns_by_name
                for validator in self.state_plan.validators.values()
            )
            else ROW_CONVERSIONS
        )
        custom_conversions = (
            self.state_plan.validator.get_converter(call_schema, i)
            for i in range(call_schema.method_argument_count)
        )
        conversions = [
            make_constant_conversions(conversion) if conversion else default_conversions
            for conversion in custom_conversions
        ]
        for name in WRAPPER_KEYWORDS if self.takes_keys else ():
            validator = self.key_validators.get(name)
            conversions.append(
                make_constant_conversions(partial(validator.convert_keys, vocabulary))
                if validator
                else COLUMN_CONVERSIONS
            )
        return tuple(conversions)
