"""A metric as a `torchmetrics.Metric`, for Lightning's `self.log` and `MetricCollection`."""

from __future__ import annotations

import torch
import torchmetrics

from ..core.dynamo import disable_dynamo
from ..core.metric import Metric, Result
from ..core.stateful_metric import require_stateful
from ..inputs.arrays import ArrayLike
from ..report.flattening import add_metric_name, flatten
from ..wrappers.collection import as_collection
from .torch import sync


class TorchMetric(torchmetrics.Metric):
    """A drop-in `torchmetrics.Metric` that wraps a metric, and takes `(preds, target)`.

    Other keywords are passed to the metric's `update`. `compute()` syncs the ranks, and returns a
    float64 tensor, or a flat dict of them. `state_dict()` never communicates.

    Args:
        metric: A metric, a name, or a list of those. It is copied.

    >>> f1 = TorchMetric("f1_macro")
    >>> f1(torch.tensor([0, 2, 2, 2]), torch.tensor([0, 1, 2, 2]))
    tensor(0.6000, dtype=torch.float64)
    """

    is_differentiable = full_state_update = False

    def __init__(self, metric: Metric | str | list[Metric | str]) -> None:
        # Declare no torchmetrics state: MetricCollection would put different metrics in one
        # compute group.
        super().__init__(sync_on_compute=False)
        self.metric = require_stateful(as_collection(metric), "TorchMetric").copy()
        self._takes_value = not self.metric.input_schema.requires_prediction
        self.__dict__["higher_is_better"] = self.metric.bigger_is_better

    def _convert_arguments(
        self, preds: ArrayLike, target: ArrayLike, keys: dict[str, ArrayLike]
    ) -> tuple[ArrayLike, ...]:
        """The positional arguments of `update`. For `Mean`, they are (value, weight)."""
        if "weight" in keys:
            keys["w"] = keys.pop("weight")
        if target is None:
            return (preds,)
        return (preds, target) if self._takes_value else (target, preds)

    def _to_tensors(self, result: Result) -> Result:
        device = "cpu" if self.device.type == "mps" else self.device  # MPS has no float64.
        if isinstance(result, float):
            return torch.scalar_tensor(result, dtype=torch.float64, device=device)
        return {
            name: self._to_tensors(value)
            for name, value in flatten(add_metric_name(self.metric, result)).items()
        }

    def update(self, preds: ArrayLike, target: ArrayLike = None, **keys: ArrayLike) -> None:
        self.metric.update(*self._convert_arguments(preds, target, keys), **keys)

    def forward(self, preds: ArrayLike, target: ArrayLike = None, **keys: ArrayLike) -> Result:
        """Add the batch, and return the value of that batch alone."""
        value = self._to_tensors(self.metric(*self._convert_arguments(preds, target, keys), **keys))
        self.__dict__.update(
            _forward_cache=value, _computed=None, _update_count=self._update_count + 1
        )
        return value

    def compute(self) -> Result:
        return self._to_tensors(sync(self.metric).get())

    def reset(self) -> None:
        super().reset()
        self.metric.reset()


disable_dynamo(TorchMetric, inherited=False)
