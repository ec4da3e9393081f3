"""A sliding window over the last `size` rows."""

from __future__ import annotations

from ..core.metric import Metric
from ..core.parameters import validate_integer
from ..core.stateful_metric import StatefulMetric
from ..state.containers.rolling_state import RollingState
from ..state.containers.state_plan import StatePlan
from ..state.vocabulary import Vocabulary
from .composite import WindowWrapper


class Rolling(WindowWrapper):
    """The metric of the last `size` rows, regardless of how they were batched.

    Args:
        size: The number of rows in the window. Skipped and zero-weight rows do not count
            towards it.

    >>> import streammetrics as sm
    >>> r = Rolling(sm.MAE(), size=2)
    >>> r.update([0, 0, 0], [1e18, 1, 2])
    >>> r.get()
    1.5
    """

    def __init__(self, metric: Metric | str, size: int) -> None:
        super().__init__(metric)
        self.size = validate_integer("size", size)

    def _create_state(
        self, state_plan: StatePlan, vocabulary: Vocabulary, units: bool = False
    ) -> RollingState:
        return RollingState(self.metric._create_state(state_plan, vocabulary), self.size)

    def _count_rows(self) -> tuple[int, int]:
        with self._read_state() as state:
            assert isinstance(state, RollingState)
            return state.row_count, state.skipped_count

    def total(self) -> StatefulMetric:
        """Return a snapshot of the window, as the unwrapped metric."""
        with self._read_state() as state:
            return self._create_total_snapshot(state.get_current_state())
