"""What the buffer and its flush need to know about a metric. `core.ExecutionPlan` provides it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from ...inputs.domains import CallSchema
from ...state.containers.state_plan import StatePlan
from ...state.protocol import Spec
from ...state.vocabulary import Vocabulary
from .conversions import Conversions


class KeyColumn(Protocol):
    # Microseconds per time step if the keys are buffered as seconds, else 0.
    step: int


class BufferPlan(Protocol):
    takes_keys: bool

    @property
    def state_plan(self) -> StatePlan: ...

    @property
    def key_validators(self) -> Mapping[str, KeyColumn]: ...

    @property
    def custom_term_specs(self) -> list[Spec]: ...

    @property
    def max_flush_rows(self) -> int: ...

    def get_conversions(
        self, call_schema: CallSchema, vocabulary: Vocabulary
    ) -> tuple[Conversions, ...]: ...
