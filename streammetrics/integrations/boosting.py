"""The base class of the XGBoost and LightGBM adapters."""

from __future__ import annotations

from ..core.metric import Metric
from ..core.names import as_metric
from ..core.stateful_metric import require_stateful
from ..errors import UsageError
from ..inputs.arrays import ArrayLike


class RoundScorer:
    """Scores a clone each round, for the library's native or scikit-learn interface."""

    def __init__(self, metric: Metric | str) -> None:
        self.metric = require_stateful(as_metric(metric), "a booster")._create_empty()
        self.__name__ = self.metric.name.replace("@", "_at_")
        if self.metric.bigger_is_better is None or not isinstance(self.metric.get(), float):
            raise UsageError(
                f"{self.metric.name} is not a scalar metric with a direction (bigger_is_better)."
            )

    def compute_score(self, first_input: ArrayLike, second_input: ArrayLike, w: ArrayLike) -> float:
        """The inputs are (y_true, y_pred), or (y_pred, the library's dataset)."""
        if hasattr(second_input, "get_label"):
            first_input, second_input, w = (
                second_input.get_label(),
                first_input,
                second_input.get_weight(),
            )
            first_input = (
                first_input.reshape(second_input.shape)
                if first_input.size == second_input.size
                else first_input
            )
        return self.metric._create_empty()(
            first_input, second_input, w=w if w is not None and len(w) else None
        )
