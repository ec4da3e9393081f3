"""The interface of every state, and the specs by which a metric declares its states."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import cached_property
from typing import Self

from ..inputs.domains import CallSchema
from ..inputs.encodings import Encoding
from ..inputs.rows import InferredSchema, Rows
from ..inputs.validator import Call, InputValidator
from ..kernels import thresholds
from ..kernels.decorators import Array
from ..kernels.structs import Struct
from ..serialization.validation import Stored
from .transaction import AUTOCOMMIT, Transaction
from .vocabulary import Vocabulary


class State[Input, Slice](Struct):
    """Accumulated data with a leading group axis. An unwrapped metric has one group.

    `Input` is the state's part of one call. `Slice` holds selected groups, in a format that only
    the same class reads.

    The `stage_*` methods may raise and allocate, but have no visible effect: they add steps
    to a `Transaction`. The state is consistent between any two of their lines.
    """

    group_count: int
    inferred_schema: InferredSchema
    vocabulary: Vocabulary

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.group_count, self.vocabulary, self.inferred_schema = 0, vocabulary, {}

    @property
    def is_revertible(self) -> bool:
        return True

    @abstractmethod
    def create_empty(self, vocabulary: Vocabulary) -> Self:
        """Return a state of the same type with no groups."""

    def resize_groups(self, group_count: int) -> None:
        """Set `group_count`. Groups beyond it are empty, and stay allocated."""
        self.group_count = group_count

    @abstractmethod
    def stage_update(self, rows: Input, group_ids: Array | None, transaction: Transaction) -> None:
        """Add each row to its group in `group_ids`, or to group 0 if that is None."""

    @abstractmethod
    def take_groups(self, group_ids: Array | None = None) -> Slice:
        """Copy the groups `group_ids` in time proportional to their size. None gives a view
        of all.
        """

    @abstractmethod
    def stage_merge(
        self, state_slice: Slice, group_map: Array, sign: int, transaction: Transaction
    ) -> None:
        """Add group i of `state_slice` to group `group_map[i]`, unless that is -1.

        `sign=-1` subtracts.
        """

    @abstractmethod
    def get_occupied_mask(self, group_ids: Array | None = None) -> Array:
        """Return a mask of the non-empty groups among `group_ids` (default: all groups)."""

    @abstractmethod
    def dump_state(self) -> Stored:
        """Return serializable data, which is equal for any two states that saw the same rows."""

    @abstractmethod
    def restore_state(self, data: Stored, group_count: int) -> None:
        """Fill an empty state from untrusted `dump_state` output."""

    def can_substitute_for(self, other: State) -> bool:
        """Whether this state retains all the data that `other`, with the same spec key, would."""
        return True

    def sync_after_kernels(self) -> bool:
        """Reconcile Python state after kernels ran. Return whether a component was replaced."""
        return False

    @classmethod
    def get_update_class(cls) -> type[State]:
        """Return the class whose block kernels, if it has any, may replace `stage_update`.

        A subclass that does not change how rows are added may return its base class.
        """
        return cls

    def count_entries(self) -> int:
        """Return the number of allocated keys and pairs."""
        return 0

    def count_live_entries(self) -> int:
        return 0

    def regroup(self, group_map: Array, group_count: int) -> Self:
        """Return a new state whose groups are moved, merged or dropped by `group_map`."""
        return self.create_from_slice(self.take_groups(), group_map, group_count)

    def create_from_slice(self, state_slice: Slice, group_map: Array, group_count: int) -> Self:
        result = self.create_empty(self.vocabulary)
        result.resize_groups(group_count)
        result.stage_merge(state_slice, group_map, 1, AUTOCOMMIT)
        return result


class Spec[Validated](ABC):
    """Describes one state that a metric needs. Specs with equal keys share it."""

    description = "its own state"
    has_custom_terms = False
    has_constant_time_removal = False
    # The features that the state needs of each row of class scores; None for all scores.
    required_row_features: frozenset[str] | None = None
    is_leaf = True  # Whether its state counts the metric's rows.
    # For more buffered rows than this, the batch path is faster than the compiled flush.
    flush_threshold = thresholds.FLUSH_ROWS

    def __init__(self, validator: InputValidator, *identity: Hashable) -> None:
        """`identity` holds what affects the state, other than attributes that are scalars."""
        self.validator, self._identity = validator, identity

    def __init_subclass__(cls) -> None:
        """An inherited encoding would bypass a new `extract_rows`."""
        super().__init_subclass__()
        if "extract_rows" in vars(cls) and "describe_encoding" not in vars(cls):
            cls.describe_encoding = lambda self, call_schema: None  # type: ignore[method-assign]

    @cached_property
    def key(self) -> Hashable:
        scalars = tuple(
            attribute
            for attribute in vars(self).items()
            if isinstance(attribute[1], (int, float, str))
        )
        return type(self), self._identity, scalars, self.validator.key

    @abstractmethod
    def create_state(self, validator: InputValidator, vocabulary: Vocabulary) -> State:
        """Return an empty state. All members of a collection share `validator`."""

    def extract_rows(self, validated: Validated, call: Call) -> Rows | None:
        """Return this state's rows, given the validator's output."""
        assert isinstance(validated, Rows)
        return validated

    def evaluate_custom_terms(self, y_true: Array, y_pred: Array) -> Array:
        """Evaluate the custom terms of valid rows, if `has_custom_terms`.

        They are evaluated during the update call, and the results are buffered.
        """
        raise NotImplementedError

    def describe_encoding(self, call_schema: CallSchema) -> Encoding | None:
        """Return the equivalent of `extract_rows` for rows buffered with `call_schema`, if any."""
        return self.validator.describe_encoding(call_schema)
