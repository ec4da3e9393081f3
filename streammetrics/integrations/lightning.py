"""Resuming a Lightning run in mid-epoch."""

from __future__ import annotations

from lightning.pytorch import Callback, LightningModule, Trainer

from ..serialization.validation import Stored
from .torch import sync
from .torchmetrics import TorchMetric

_CHECKPOINT_KEY = "streammetrics"


def _find_metrics(module: LightningModule) -> dict[str, TorchMetric]:
    return {
        name: metric for name, metric in module.named_modules() if isinstance(metric, TorchMetric)
    }


class MetricCheckpoint(Callback):
    """A callback for resuming in mid-epoch, which takes no arguments.

    It stores the synced state of every `TorchMetric` in checkpoints, and rank 0 restores it.

    >>> trainer = Trainer(logger=False, callbacks=[MetricCheckpoint()])
    """

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: Stored
    ) -> None:
        metrics = _find_metrics(pl_module).items()
        checkpoint[_CHECKPOINT_KEY] = {
            name: sync(metric.metric).state_dict() for name, metric in metrics
        }

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: Stored
    ) -> None:
        if trainer.state.fn != "fit":  # A validation run must start with empty metrics.
            return
        for name, metric in _find_metrics(pl_module).items():
            metric.reset()
            if trainer.is_global_zero and name in checkpoint.get(_CHECKPOINT_KEY, ()):
                metric.metric.load_state_dict(checkpoint[_CHECKPOINT_KEY][name])
