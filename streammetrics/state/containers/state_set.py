"""The set of states of one metric or collection."""

from __future__ import annotations

from abc import abstractmethod
from typing import NamedTuple, Self

import numpy as np

from ...inputs.rows import MASKED, VALID, Batch, InferredSchema, Rows
from ...inputs.validator import InputValidator
from ...kernels.decorators import Array
from ...serialization.validation import Stored, require_valid
from ..inferred_schema import PERSISTENT_FIELDS, SHARED_FIELDS, get_persistent_fields, merge_schemas
from ..leaf import Leaf
from ..protocol import Spec, State
from ..slots import FIRST_GROUP
from ..sums.term_sums import Sums, SumsSpec
from ..sums.terms import VALUE
from ..transaction import AUTOCOMMIT, Transaction
from ..vocabulary import Vocabulary
from .state_plan import StatePlan

_UNIT_HASH_SPEC = SumsSpec(InputValidator("raise"), VALUE, column_count=1)


class PendingRowsInfo(NamedTuple):
    """Describes the buffered rows to a window. None of them is masked."""

    row_count: int
    may_be_skipped: bool
    # If the rows have timestamps: each one in seconds, and the step length in microseconds.
    seconds: Array
    step: int


class ContainerState[Slice](State[Batch, Slice]):
    """A `StateSet`, or a layer that wraps one."""

    is_window = False

    @abstractmethod
    def get_state_set(self) -> StateSet: ...

    def get_finalized_copy(self) -> Self:
        """Return this state with all pending users or units finalized."""
        return self

    def get_current_state(self) -> ContainerState:
        """Return the state that results are computed from: for a window, that of its rows."""
        return self

    def dump_inferred_schemas(self) -> Stored:
        """Return the schemas that later rows must match.

        `dump_state` may omit them, and equality ignores them.
        """
        return self.get_state_set().get_persistent_schemas()

    def restore_inferred_schemas(self, data: Stored | None) -> None:
        """Restore the inferred schemas or, if `data` is None, infer them from the state."""
        leaves = self.get_state_set().list_leaves()
        if data is None:
            data = [
                get_persistent_fields({"negative": leaf.infer_negative_label()}) for leaf in leaves
            ]
        are_fields_valid = all(
            PERSISTENT_FIELDS[name](value) for schema in data for name, value in schema.items()
        )
        require_valid(
            len(data) == len(leaves) and are_fields_valid,
            "the inferred schemas have an invalid field, or there is not one per leaf",
        )
        self.get_state_set().stage_inferred_schemas(data, AUTOCOMMIT)

    def prepare_read(self) -> None:
        """Do the preparation for a read that takes more than one atomic step."""

    def count_expired_rows(self, buffered_rows: PendingRowsInfo) -> int:
        """Return the number of leading buffered rows that later ones evict without any effect."""
        return 0

    def rebuild_state(self) -> Self:
        """Return a copy of a single-group state without its unused keys and names."""
        result = self.create_empty(Vocabulary())
        result.resize_groups(1)
        result.stage_merge(self.take_groups(), FIRST_GROUP, 1, AUTOCOMMIT)
        return result

    def list_layers(self) -> list[ContainerState]:
        """Return this state and the inner layers that a row passes through, outermost first."""
        return [self]


class StateSetSlice(NamedTuple):
    state_plan: StatePlan
    state_slices: list[object]  # The slice of each state.


class StateSet(ContainerState[StateSetSlice]):
    """If `has_units`, it also counts the rows valid in any state, and sums their unit hashes."""

    state_plan: StatePlan
    states: list[State]
    has_units: bool

    def __init__(
        self, state_plan: StatePlan, vocabulary: Vocabulary, has_units: bool = False
    ) -> None:
        super().__init__(vocabulary)
        self.state_plan, self.has_units = state_plan, has_units
        self.states = [
            spec.create_state(state_plan.validators[spec.validator.key], vocabulary)
            for spec in state_plan.specs
        ]
        if has_units:
            self.states.append(Sums(_UNIT_HASH_SPEC, vocabulary))

    @property
    def is_revertible(self) -> bool:
        return all(state.is_revertible for state in self.states)

    @property
    def unit_sums(self) -> Sums:
        assert isinstance(self.states[-1], Sums)
        return self.states[-1]

    def list_leaves(self) -> list[Leaf]:
        """Return the states that count the metrics' rows."""
        return [
            state for state in self.states[: len(self.state_plan.specs)] if isinstance(state, Leaf)
        ]

    def get_state_set(self) -> StateSet:
        return self

    def create_empty(self, vocabulary: Vocabulary) -> Self:
        return type(self)(self.state_plan, vocabulary, self.has_units)

    def resize_groups(self, group_count: int) -> None:
        for state in self.states:
            state.resize_groups(group_count)
        self.group_count = group_count

    def has_pending_rows(self) -> bool:
        """Return whether `get_finalized_copy` has any rows to finalize."""
        return False

    def get_leaf(self, spec: Spec) -> Leaf:
        leaf = self.states[self.state_plan.index_by_key[spec.key]]
        assert isinstance(leaf, Leaf)
        return leaf

    def stage_update(self, rows: Batch, group_ids: Array | None, transaction: Transaction) -> None:
        states_with_rows = [
            (state, state_rows)
            for state, state_rows in zip(self.states, rows.rows)
            if state_rows is not None
        ]
        for state, state_rows in states_with_rows:
            state.stage_update(state_rows, group_ids, transaction)
        if self.has_units and isinstance(states_with_rows[0][0], Leaf):
            hashes, valid, status = rows.keys["unit"].codes, rows.get_status_mask(VALID), None
            if valid is not None:
                hashes, status = hashes[valid], np.where(valid, np.int8(VALID), np.int8(MASKED))
            self.unit_sums.stage_update(
                Rows((hashes[:, None] * 1.0,), None, status), group_ids, transaction
            )
        self._check_common_schema(transaction)

    def _check_common_schema(self, transaction: Transaction) -> None:
        common_schema: InferredSchema = {}
        for state in self.states if len(self.states) > 1 else ():
            schema = transaction.get_staged_value(state, "inferred_schema")
            common_schema = merge_schemas(
                common_schema, {name: schema.get(name) for name in SHARED_FIELDS}
            )

    def take_groups(self, group_ids: Array | None = None) -> StateSetSlice:
        return StateSetSlice(
            self.state_plan, [state.take_groups(group_ids) for state in self.states]
        )

    def stage_merge(
        self, state_slice: StateSetSlice, group_map: Array, sign: int, transaction: Transaction
    ) -> None:
        """`state_slice` may have extra states, as when a member is taken from a collection."""
        source_indices = [
            state_slice.state_plan.index_by_key[spec.key] for spec in self.state_plan.specs
        ] + [-1]
        for state, source_index in zip(self.states, source_indices):
            state.stage_merge(state_slice.state_slices[source_index], group_map, sign, transaction)
        self._check_common_schema(transaction)

    def get_occupied_mask(self, group_ids: Array | None = None) -> Array:
        occupied = self.states[0].get_occupied_mask(group_ids)
        for state in self.states[1:]:
            occupied |= state.get_occupied_mask(group_ids)
        return occupied

    def dump_state(self) -> Stored:
        return [state.dump_state() for state in self.states]

    def restore_state(self, data: Stored, group_count: int) -> None:
        require_valid(
            type(data) is list and len(data) == len(self.states),
            "the states are not a list with one entry per state",
        )
        for state, state_data in zip(self.states, data):
            state.restore_state(state_data, group_count)
        self.group_count = group_count

    def get_row_counts(self) -> tuple[Array, Array]:
        """Return `n` (the minimum over leaves) and `n_skipped` (the maximum) for each group."""
        valid_counts, skipped_counts = zip(*(leaf.get_row_counts() for leaf in self.list_leaves()))
        return np.minimum.reduce(valid_counts), np.maximum.reduce(skipped_counts)

    def get_persistent_schemas(self, transaction: Transaction = AUTOCOMMIT) -> list[InferredSchema]:
        """Return the persistent schema fields of each leaf, as they are after `transaction`."""
        return [
            get_persistent_fields(transaction.get_staged_value(leaf, "inferred_schema"))
            for leaf in self.list_leaves()
        ]

    def stage_inferred_schemas(
        self, new_schemas: list[InferredSchema], transaction: Transaction
    ) -> None:
        for leaf, new_schema in zip(self.list_leaves(), new_schemas):
            if new_schema and (
                current_schema := transaction.get_staged_value(leaf, "inferred_schema")
            ):
                transaction.stage_setattr(
                    leaf, "inferred_schema", merge_schemas(current_schema, new_schema)
                )

    def sync_after_kernels(self) -> bool:
        return any([state.sync_after_kernels() for state in self.states])  # noqa: C419  All must run.

    def count_entries(self) -> int:
        return sum([state.count_entries() for state in self.states])

    def count_live_entries(self) -> int:
        return sum(state.count_live_entries() for state in self.states)
