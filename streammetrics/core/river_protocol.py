"""Implements river's metric protocol. Only this module refers to river, and never imports it."""

from __future__ import annotations

import copy
import functools
import sys
from typing import Any

from ..errors import UsageError
from ..inputs.arrays import ArrayLike
from ..inputs.input_schema import ColumnType, InputSchema
from ..inputs.labels import NO_PREDICTION
from .accumulator import Accumulator

_registered_classes: set[type] = set()
_CLASS_TYPES = ColumnType.LABEL, ColumnType.SCORE


def _get_model_base_names(schema: InputSchema) -> tuple[str, ...]:
    """Return the river classes whose predictions fit `schema`."""
    if not schema.requires_prediction:
        return ()
    y_true, y_pred = schema.arguments
    if y_true.column_type is y_pred.column_type is ColumnType.NUMBER:
        return ("Regressor",)
    if y_true.column_type not in _CLASS_TYPES:
        return ()
    is_discrete = y_pred.column_type is ColumnType.LABEL or y_pred.is_thresholded
    return "Classifier", "AnomalyFilter" if is_discrete else "AnomalyDetector"


class RiverProtocol:
    _core: Accumulator
    _fmt = ",.6f"  # The format spec that river's wrappers use.

    @property
    def requires_labels(self) -> bool:
        """Whether predictions must be labels, and need not be probabilities."""
        return (
            self._core.execution_plan.input_schema.column_types.get("y_pred")
            is not ColumnType.SCORE
        )

    @property
    def works_with_weights(self) -> bool:
        return True

    def works_with(self, model: Any) -> bool:
        """Whether this metric can score a river model's predictions."""
        if "river.base" not in sys.modules:
            return False
        self._register_with_river()
        while type(model).__name__ == "Pipeline":
            model = list(model.steps.values())[-1]
        base_module = sys.modules["river.base"]
        return all(
            any(
                isinstance(model, getattr(base_module, base_name, ()))
                for base_name in _get_model_base_names(validator.input_schema)
            )
            for validator in self._core.execution_plan.state_plan.validators.values()
        )

    def _register_with_river(self) -> None:
        """Register the class: river's bandits and forests use `isinstance`, and fail silently."""
        base_module = sys.modules.get("river.metrics.base")
        if (
            base_module is not None
            and type(self) not in _registered_classes
            and hasattr(base_module, "RegressionMetric")
        ):
            base_name = getattr(self, "_river_base", "Metric")
            getattr(base_module, base_name).register(type(self))
            _registered_classes.add(type(self))

    def _adapt_for_caller(self, depth: int) -> Any:
        """Return this new clone, wrapped in `RiverAdapter` if the caller at `depth` is river."""
        if "river.metrics.base" not in sys.modules:
            return self
        self._register_with_river()
        caller_module = sys._getframe(depth).f_globals.get("__name__", "")
        return adapt_for_river(self) if caller_module.startswith("river.") else self


class RiverAdapter:
    """Adapter for a clone that one of river's model selectors or ensembles created.

    They use the value of an empty metric as a vote or a reward, where NaN would propagate,
    and pass on the None or {} that an untrained model predicts. The adapter follows river's
    conventions: an undefined value is 0.0, and a missing prediction counts as incorrect.
    """

    def __init__(self, metric: Any) -> None:
        self.metric = metric
        if (base_module := sys.modules.get("river.metrics.base")) is not None:
            getattr(base_module, getattr(metric, "_river_base", "Metric")).register(type(self))

    def _fill_missing_prediction(self, y_true: ArrayLike, y_pred: ArrayLike) -> Any:
        if y_pred is not None and y_pred != {}:
            return y_pred
        if self.metric.input_schema.column_types.get("y_pred") is ColumnType.NUMBER:
            return y_pred
        return NO_PREDICTION if self.metric.requires_labels else {y_true: 0.0}

    def update(self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike = None) -> None:
        self.metric.update(y_true, self._fill_missing_prediction(y_true, y_pred), w)

    def revert(self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike = None) -> None:
        self.metric.revert(y_true, self._fill_missing_prediction(y_true, y_pred), w)

    def get(self) -> float:
        value = self.metric.get()
        if not isinstance(value, float):
            raise UsageError(
                f"river needs one number to rank models by, but {self.metric.name} returns a "
                f"{type(value).__name__}."
            )
        return value if value == value else 0.0

    def is_better_than(self, other: Any) -> bool:
        self_value, other_value = self.get(), other.get()
        return bool(
            self_value > other_value if self.metric.bigger_is_better else self_value < other_value
        )

    __gt__ = is_better_than

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> RiverAdapter:
        return adapt_for_river(self.metric.clone(new_params, include_attributes))

    def __reduce__(self) -> tuple[Any, ...]:
        return adapt_for_river, (copy.copy(self.metric),)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "metric":
            raise AttributeError(name)
        return getattr(self.metric, name)

    def __repr__(self) -> str:
        return repr(self.metric)


@functools.cache
def _get_adapter_class(name: str, base_name: str) -> type[RiverAdapter]:
    """Create a subclass: river reports a metric by class name, and classifies it by base class."""
    return type(name, (RiverAdapter,), {})


def adapt_for_river(metric: Any) -> RiverAdapter:
    return _get_adapter_class(type(metric).__name__, getattr(metric, "_river_base", ""))(metric)
