"""One rank of test_torch_distributed.py.

Usage, with RANK set: python distributed_worker.py SCENARIO OUTPUT_DIRECTORY
"""

import os
import pickle
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from metric_cases import METRIC_CASES, ROW_COUNT, create_arguments
from torch.utils.data import DataLoader, TensorDataset

import streammetrics as sm
from streammetrics.integrations.torch import ShardSampler, sync

RANK = int(os.environ.get("RANK", 0))
SYNCED_CASES = ["mse", "own", "matrix", "auc", "collection of rankings", "groups", "rolling"]


def run_gloo_scenario(output_directory):
    dist.init_process_group(
        "gloo", f"file://{output_directory}/rendezvous", rank=RANK, world_size=3
    )
    results = {}
    for name in SYNCED_CASES:
        metric, (columns, keywords) = (
            METRIC_CASES[name][0].clone(),
            create_arguments(name, weighted=True),
        )
        row_slice = [slice(0, 31), None, slice(31, ROW_COUNT)][RANK]
        if row_slice:
            metric.update(
                *(c[row_slice] for c in columns), **{k: v[row_slice] for k, v in keywords.items()}
            )
        results[name] = sync(metric)
    pair = dist.new_group([0, 1])
    if RANK < 2:
        for metric in (sm.MAE(), sm.MaxError()):
            if RANK == 0:
                metric.update([0, 0], [1, 3])
            first = sync(metric, pair).get()
            if RANK == 1:
                metric.update(0, 8)
            results[metric.name] = first, sync(metric, pair).get(), metric.n
        data, metric = [10, 1, 2, 3, 4], sm.Mean()
        for batch in DataLoader(data, 2, sampler=ShardSampler(data, 2, RANK)):
            metric.update(batch)
        results["mean"] = sync(metric, pair)
    dist.destroy_process_group()
    return results


def run_lightning_scenario(output_directory):
    import lightning as pl

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)
            self.seen, self.validation = sm.Mean(), sm.Metrics(["mae", "quantile_loss@0.9"])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.001)

        def training_step(self, batch):
            self.seen.update(batch[0])
            return self.layer(batch[0]).square().mean()

        def validation_step(self, batch):
            self.validation.update(batch[0], torch.zeros_like(batch[0]))

        def on_validation_epoch_end(self):
            self.log_dict(sm.flatten(sync(self.validation), prefix="val/"))
            self.validation.reset()

        def on_save_checkpoint(self, checkpoint):
            checkpoint["seen"] = sync(self.seen).state_dict()

        def on_load_checkpoint(self, checkpoint):
            if self.trainer.is_global_zero:
                self.seen.load_state_dict(checkpoint["seen"])

    def fit_model(epochs, checkpoint):
        model, logger = Model(), pl.pytorch.loggers.CSVLogger(output_directory, version=epochs)
        trainer = pl.Trainer(
            accelerator="cpu", devices=2, strategy="ddp", max_epochs=epochs, logger=logger,
            enable_progress_bar=False, enable_checkpointing=False, num_sanity_val_steps=0,
        )  # fmt: skip
        train, validation = (
            TensorDataset(torch.arange(row_count * 1.0)[:, None] ** 2) for row_count in (8, 7)
        )
        loaders = (
            DataLoader(train, 2),
            DataLoader(validation, 2, sampler=ShardSampler(validation, 2, RANK)),
        )
        trainer.fit(model, *loaders, ckpt_path=checkpoint)
        trainer.save_checkpoint(output_directory / f"{epochs}.ckpt")
        return sync(model.seen), {k: float(v) for k, v in trainer.callback_metrics.items()}

    # By default, Lightning opens a TCP store, which listens on every interface.
    dist.init_process_group(
        "gloo", f"file://{output_directory}/rendezvous", rank=RANK, world_size=2
    )
    fit_model(1, None)
    return fit_model(3, output_directory / "1.ckpt")


def run_torchmetrics_scenario(output_directory):
    """A module written for torchmetrics, on two ranks with an odd number of rows."""
    import lightning as pl
    from lightning_fixtures import Classifier, create_dataset

    from streammetrics.integrations.torchmetrics import TorchMetric

    loader = DataLoader(create_dataset(), 32, sampler=ShardSampler(create_dataset()))
    dist.init_process_group(
        "gloo", f"file://{output_directory}/rendezvous", rank=RANK, world_size=2
    )
    model = Classifier(lambda name: TorchMetric(name))
    model.seen = sm.F1("macro")
    trainer = pl.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", logger=False, enable_progress_bar=False
    )
    trainer.validate(model, loader, verbose=False)
    deferred = sm.MAE()
    deferred.update(
        torch.zeros(1), torch.tensor([float("nan") if RANK else 1.0]).as_subclass(FakeDeviceTensor)
    )
    try:
        sync(deferred)
    except ValueError as error:
        return trainer.callback_metrics["val_f1"].item(), sync(model.seen), str(error)


class FakeDeviceTensor(torch.Tensor):
    """Behaves as a tensor on a device, and counts the reads."""

    is_cpu, read_count = False, 0

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        reads = ("numpy", "cpu", "item", "tolist", "__bool__", "__int__", "__float__", "__array__")
        FakeDeviceTensor.read_count += getattr(function, "__name__", "") in reads
        return super().__torch_function__(function, types, args, kwargs or {})


if __name__ == "__main__":
    output_directory = Path(sys.argv[2])
    result = {
        "gloo": run_gloo_scenario,
        "lightning": run_lightning_scenario,
        "torchmetrics": run_torchmetrics_scenario,
    }[sys.argv[1]](output_directory)
    (output_directory / f"rank{RANK}").write_bytes(pickle.dumps(result))
