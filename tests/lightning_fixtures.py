"""A Lightning module and its dataset. Import only if Lightning is installed."""

import lightning as pl
import torch
import torchmetrics
from torch.utils.data import TensorDataset


def create_dataset():
    x = torch.randn(397, 4, generator=torch.Generator().manual_seed(0))
    return TensorDataset(x, x[:, :3].argmax(1))


class Classifier(pl.LightningModule):
    seen = None

    def __init__(self, create_metric):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.accuracy, self.f1 = (
            torch.nn.Linear(4, 3),
            create_metric("accuracy"),
            create_metric("f1_macro"),
        )
        self.both = torchmetrics.MetricCollection(
            {"a": create_metric("accuracy"), "f": create_metric("f1_macro")}
        )

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.05)

    def training_step(self, batch):
        self.accuracy(logits := self.layer(batch[0]), batch[1])
        self.log("accuracy", self.accuracy, on_step=True, on_epoch=True)
        return torch.nn.functional.cross_entropy(logits, batch[1])

    def validation_step(self, batch):
        self.f1(logits := self.layer(batch[0]), batch[1])
        self.both.update(logits, batch[1])
        self.log("val_f1", self.f1)
        self.log_dict(self.both)
        if self.seen is not None:
            self.seen.update(batch[1], logits)
