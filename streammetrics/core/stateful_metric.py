"""The base class of the metrics that own a state, and so can be updated."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from ..errors import UsageError
from ..fastpath.jit.policy import JitThreshold
from ..inputs.arrays import ArrayLike
from ..inputs.input_schema import InputSchema
from ..inputs.validator import Call
from ..serialization import codec
from ..serialization.validation import MAX_ROWS, Stored, require_valid
from ..state.containers.state_plan import StatePlan
from ..state.containers.state_set import ContainerState, StateSet
from ..state.protocol import Spec
from ..state.slots import FIRST_GROUP
from ..state.transaction import AUTOCOMMIT, Transaction
from ..state.view import ReadGuard, StaleViewError, View, get_private_guard
from ..state.vocabulary import Vocabulary
from . import display
from .accumulator import Accumulator
from .batch_values import compute_batch_value
from .buffered_state import BufferedState
from .derivation import derive_metric
from .dynamo import disable_dynamo
from .execution_plan import ExecutionPlan, KeyValidator
from .joint_transaction import JointTransaction
from .metadata import StateMetadata
from .metric import Metric, Result, merge
from .parameters import Param
from .river_protocol import RiverProtocol
from .tabulation import (
    GroupRows,
    Path,
    ResultArrays,
    RoleColumns,
    build_columns,
    format_column_name,
    to_result_arrays,
)
from .value_range import ANY_VALUE, ValueRange


class StatefulMetric(RiverProtocol, Metric):
    """A metric that owns a state: parameters, a state and a formula.

    It adds `update`, and `revert`, which is its exact inverse. Every metric, collection and
    wrapper is one, except for `Tasks` and `Delayed`.

    >>> import streammetrics as sm
    >>> m = sm.MAE()
    >>> m.update([1, 2, 9], [2, 5, 0])
    >>> m.revert(9, 0)
    >>> m.get()
    2.0
    """

    __slots__ = ("_core",)  # Every call reads it, and a slot is the fastest lookup.
    _core: Accumulator
    _takes_keys = False
    _value_range = ANY_VALUE

    def __new__(cls, *args: Param, **params: Param) -> Self:
        metric = object.__new__(cls)
        _set_core(metric, None)
        return metric

    def _post_init(self) -> None:
        super()._post_init()
        _set_core(self, Accumulator(ExecutionPlan(self)))
        self._register_with_river()
        disable_dynamo(type(self))

    # What a subclass implements.

    @abc.abstractmethod
    def _get_state_specs(self) -> list[Spec]:
        """Return the specs of the states that the formula reads."""

    @abc.abstractmethod
    def _compute_results(self, state: ContainerState) -> list[Result]:
        """Return the result of `get` for each group of `state`."""

    # What a subclass may override.

    def _create_state(
        self, state_plan: StatePlan, vocabulary: Vocabulary, units: bool = False
    ) -> ContainerState:
        return StateSet(state_plan, vocabulary, units)

    def _get_key_validators(self) -> dict[str, KeyValidator]:
        return {}

    def _create_group_view(
        self, state: ContainerState, guard: ReadGuard, group_id: int = 0
    ) -> View | None:
        """Return a scalar view of `group_id` for `_compute_value`, or None if unsupported."""
        return None

    def _compute_value(self, view: Result) -> Result:
        """Return the result for a view from `_create_group_view`."""
        raise NotImplementedError

    def _compute_result_arrays(self, state: ContainerState) -> ResultArrays:
        """Return the results as one array over the groups for each result path."""
        return to_result_arrays(self._compute_results(state))

    def _get_value_range(self, path: Path) -> ValueRange:
        return self._value_range

    def _compute_counted_fractions(self, state: ContainerState) -> ResultArrays:
        """For a proportion whose denominator counts only some rows, return their fraction."""
        return {}

    def _build_group_rows(self, state: ContainerState) -> GroupRows:
        result_arrays = self._compute_result_arrays(state)
        columns = dict(
            zip(
                display.deduplicate_names(map(self._format_column_name, result_arrays)),
                result_arrays.values(),
            )
        )
        return GroupRows(
            np.arange(state.group_count), None, *state.get_state_set().get_row_counts(), columns
        )

    def _get_forwarded_methods(self) -> Mapping[str, Callable[..., Result]]:
        """Return the additional methods, by name, that a container calls with itself as `self`."""
        return {}

    def _check_member_overrides(self) -> None:
        """Raise if this container would bypass a method that one of its members overrides."""

    def _get_innermost(self) -> StatefulMetric:
        return self

    def _get_members(self) -> Mapping[Path, StatefulMetric]:
        return {(): self}

    # What subclasses and the other packages use in place of the accumulator.

    @property
    def _execution_plan(self) -> ExecutionPlan:
        """The data derived from the parameters: validators and state specs."""
        return self._core.execution_plan

    @property
    def _metadata(self) -> StateMetadata:
        return self._core.metadata

    @property
    def _is_unused(self) -> bool:
        """Whether the state has never been created, so that it cannot have rows."""
        return self._core.is_uninitialized

    def _merge_metadata(self, metadata: StateMetadata) -> None:
        """Add `metadata` to a metric that no other thread is using."""
        self._core.metadata = self._core.metadata.merge_with(metadata)

    @contextlib.contextmanager
    def _read_state(self) -> Iterator[ContainerState]:
        """Yield the state, with all earlier calls applied. It does not change meanwhile."""
        with self._core.acquire_for_reading() as buffered_state:
            yield buffered_state.state

    def _add_call(self, method: str, arguments: tuple[ArrayLike, ...]) -> None:
        """Buffer or apply a call of an update method."""
        buffer = self._core.buffered_state.buffer
        try_append = buffer.try_append
        if try_append(buffer, arguments):
            self._core.add_call(method, arguments)

    def _apply_call(self, call: Call) -> None:
        """Apply `call` on the batch path."""
        self._core.apply_call(call)

    def _finalize_rows(self, stage_finish: Callable[[ContainerState, Transaction], int]) -> None:
        """Commit what `stage_finish` stages. It returns the number of entries that it frees."""

        def stage(buffered_state: BufferedState, transaction: Transaction) -> None:
            freed_count = stage_finish(buffered_state.state, transaction)
            buffered_state.removed_count += freed_count
            self._core.stage_metadata(StateMetadata(has_finished=freed_count > 0), transaction)

        self._core.run_transaction(stage)

    def _initialize_state(self, state: ContainerState) -> None:
        """Set the state of a new metric that no other caller references yet."""
        self._core.initialize_state(state, 0)

    def _transform_state[M: StatefulMetric](
        self, transform: Callable[[ContainerState], tuple[M, object, StateMetadata]]
    ) -> M:
        """Return the new metric from `transform`, filled with the slice and metadata from it."""
        with self._core.acquire_for_reading() as buffered_state:
            result, state_slice, metadata = transform(buffered_state.state)
            state = result._core.execution_plan.create_state()
            state.stage_merge(state_slice, FIRST_GROUP, 1, AUTOCOMMIT)
            result._core.replace_state(state, buffered_state.next_row_id.item(), metadata)
        return result

    def _create_snapshot(self, state: ContainerState, group_ids: ArrayLike = FIRST_GROUP) -> Self:
        """Return a metric with the same parameters and a copy of one group of `state`."""
        is_finalized = not state.get_state_set().has_pending_rows()
        view = (
            self._create_group_view(state, get_private_guard(), group_ids.item())
            if is_finalized
            else None
        )
        return self._create_empty(state.take_groups(group_ids), self._try_compute_value(view))

    # Public methods.

    @property
    def input_schema(self) -> InputSchema:
        return self._core.execution_plan.input_schema

    def update(self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike = None) -> None:
        """Add one row or a batch. `w` is a weight for each row, or one for all."""
        buffer = self._core.buffered_state.buffer
        try_append = buffer.try_append
        if try_append(buffer, (y_true, y_pred, w)):
            self._core.add_call("update", (y_true, y_pred, w))

    def __call__(self, *arguments: ArrayLike, **keys: ArrayLike) -> Result:
        """Add a batch, as `update` does, and return the value of this batch alone.

        `sample_weight=` is another name for `w=`.
        """
        if "sample_weight" in keys:
            keys["w"] = keys.pop("sample_weight")
        return compute_batch_value(self, arguments, keys)

    def revert(self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike = None) -> None:
        """Remove rows that `update` added. The result is exact."""
        self._core.revert((y_true, y_pred, w))

    def get(self) -> Result:
        """Return the current value, or NaN before any data. The state is unchanged."""
        if (view := self._core.buffered_state.view) is not None:
            try:
                return self._compute_value(view)
            except StaleViewError:
                pass
        return self._compute_current_value()

    def derive(self, metric: Metric | str | Sequence[Metric | str]) -> StatefulMetric:
        """Return `metric` (a metric, a name or a list) in the same wrappers, with these rows.

        The result is bit-identical to a new pass over the data. Raises if the state lacks the
        data that `metric` needs.
        """
        if isinstance(metric, (str, Metric)) or not isinstance(metric, Iterable):
            return derive_metric(self, _as_target(metric))
        return derive_metric(self, list(map(_as_target, metric)))

    def clone(
        self, new_params: dict[str, Param] | None = None, include_attributes: bool = False
    ) -> Self:
        return super().clone(new_params, include_attributes)._adapt_for_caller(depth=2)

    def reset(self) -> None:
        self._core.replace_state(self._core.execution_plan.create_state(), 0)

    # The implementation of `Metric`.

    def _compute_current_value(self) -> Result:
        accumulator = self._core
        if (cached_value := accumulator.cached_value) is not None:
            return cached_value if cached_value.__class__ is float else dict(cached_value)  # type: ignore[call-overload]
        if (
            value := self._try_compute_value(accumulator.refresh_view(self._create_group_view))
        ) is not None:
            return value
        with accumulator.acquire_for_reading() as buffered_state:
            value = self._compute_state_value(buffered_state.state)
        JitThreshold.record_return_time()
        return value

    def _try_compute_value(self, view: View | None) -> Result:
        try:
            return None if view is None else self._compute_value(view)
        except StaleViewError:
            return None

    def _compute_state_value(self, state: ContainerState) -> Result:
        """Compute the result of a `state` with one group."""
        state = state.get_finalized_copy()
        if (
            value := self._try_compute_value(self._create_group_view(state, get_private_guard()))
        ) is not None:
            return value
        with np.errstate(all="ignore"):
            return self._compute_results(state)[0]

    def _count_rows(self) -> tuple[int, int]:
        with self._core.acquire_for_reading() as buffered_state:
            leaves = (
                buffered_state.state.get_current_state()
                .get_finalized_copy()
                .get_state_set()
                .list_leaves()
            )
            valid_counts, skipped_counts = zip(
                *((int(counts.sum()) for counts in leaf.get_row_counts()) for leaf in leaves)
            )
        return min(valid_counts), max(skipped_counts)

    def _create_empty(self, initial_slice: object = None, cached_value: Result = None) -> Self:
        """Return a metric with the same parameters. A snapshot passes its `initial_slice`."""
        metric, execution_plan = object.__new__(type(self)), self._core.execution_plan
        vars(metric).update(vars(execution_plan.metric))
        _set_core(metric, Accumulator(execution_plan, initial_slice, cached_value))
        return metric

    def _merge_in_place(self, other: Self) -> None:
        self._check_same_params(other, "merge")
        with other._core.acquire_for_reading() as other_state:
            self._core.run_transaction(self._prepare_merge(other, other_state))

    def _stage_merge(self, other: Self, transaction: JointTransaction) -> None:
        other_state = transaction.cleanups.enter_context(other._core.acquire_for_reading())
        self._core.stage_jointly(self._prepare_merge(other, other_state), transaction)

    def _prepare_merge(
        self, other: Self, other_state: BufferedState
    ) -> Callable[[BufferedState, Transaction], None]:
        state_slice = other_state.state.take_groups()

        def stage(self_state: BufferedState, transaction: Transaction) -> None:
            self._core.stage_metadata(other._core.metadata, transaction)
            self_state.state.stage_merge(state_slice, FIRST_GROUP, 1, transaction)
            transaction.stage_setitem(
                self_state.next_row_id,
                0,
                min(self_state.next_row_id.item() + other_state.next_row_id.item(), MAX_ROWS),
            )

        return stage

    def _describe_difference(self, other: Metric) -> str | None:
        other_core = getattr(other, "_core", None)
        if other_core is not None and other_core.execution_plan is self._core.execution_plan:
            return None
        return super()._describe_difference(other)

    def _stage_state_copy(self, other: Self, transaction: JointTransaction) -> None:
        accumulator = merge(self._create_empty(), other)._core
        self._core.replace_state(
            accumulator.buffered_state.state,
            accumulator.buffered_state.next_row_id.item(),
            accumulator.metadata,
            transaction,
        )

    def _stage_reset(self, transaction: JointTransaction) -> None:
        self._core.replace_state(
            self._core.execution_plan.create_state(), 0, transaction=transaction
        )

    def _serialize_state(self) -> bytes:
        with self._core.acquire_for_reading() as buffered_state:
            return codec.encode_value(
                [buffered_state.state.dump_state(), buffered_state.next_row_id.item()]
            )

    def _dump_fields(self) -> dict[str, Stored]:
        with self._core.acquire_for_reading() as buffered_state:
            return {
                "state": codec.detach_value(buffered_state.state.dump_state()),
                "serial": buffered_state.next_row_id.item(),
                "traits": buffered_state.state.dump_inferred_schemas(),
                "notes": self._core.metadata.to_stored(),
            }

    def _restore_fields(self, data: Stored) -> None:
        state, next_row_id = self._core.execution_plan.create_state(), data["serial"]
        require_valid(
            type(next_row_id) is int and 0 <= next_row_id <= MAX_ROWS,
            f"field 'serial' is out of range: got {next_row_id!r:.40}, expected 0 to {MAX_ROWS}",
        )
        state.restore_state(data["state"], 1)
        state.restore_inferred_schemas(data["traits"])
        self._core.initialize_state(state, next_row_id)
        self._core.metadata = StateMetadata.from_stored(data["notes"])

    def _format_column_name(self, path: Path) -> str:
        is_collection = () not in self._get_innermost()._get_members()
        return format_column_name("" if is_collection else self.name, path)

    def _build_columns(self, series: bool = False) -> RoleColumns:
        if series:
            raise UsageError(f"series=True requires a TimeWindow, got {type(self).__name__}.")
        with self._core.acquire_for_reading() as buffered_state, np.errstate(all="ignore"):
            return build_columns(
                self._build_group_rows(
                    buffered_state.state.get_current_state().get_finalized_copy()
                ),
                self._core.metadata,
            )


_set_core = vars(StatefulMetric)["_core"].__set__


def require_stateful(metric: object, consumer: str) -> StatefulMetric:
    """Return `metric`, or raise if it cannot be updated. `consumer` is for the message."""
    if not isinstance(metric, Metric):
        raise UsageError(f"{consumer} expected a metric, such as MAE(); got {metric!r:.80}.")
    if not isinstance(metric, StatefulMetric):
        raise UsageError(
            f"{consumer} needs a metric that has update(), but {type(metric).__name__} has none. "
            "Pass one task of a Tasks, or total() of a Delayed."
        )
    return metric


def _as_target(metric: Metric | str) -> StatefulMetric | str:
    return metric if isinstance(metric, str) else require_stateful(metric, "derive")
