"""`TorchMetric` and `MetricCheckpoint` in a Lightning trainer."""

import warnings

import pytest
from helpers import approx_equal

pl = pytest.importorskip("lightning")
import torchmetrics  # noqa: E402
from lightning_fixtures import Classifier, create_dataset  # noqa: E402
from torch.utils.data import DataLoader  # noqa: E402

from streammetrics.integrations.lightning import MetricCheckpoint  # noqa: E402
from streammetrics.integrations.torchmetrics import TorchMetric  # noqa: E402


def create_torchmetrics_metric(name):
    cls = torchmetrics.F1Score if name == "f1_macro" else torchmetrics.Accuracy
    return cls(task="multiclass", num_classes=3, average="macro" if name == "f1_macro" else "micro")


def test_torch_metric_is_a_drop_in_replacement_in_lightning(tmp_path):
    def fit_model(create_metric):
        best = pl.pytorch.callbacks.ModelCheckpoint(
            tmp_path / create_metric.__name__, monitor="val_f1", mode="max"
        )
        stop = pl.pytorch.callbacks.EarlyStopping("val_f1", 0.1, 1, mode="max")
        trainer = pl.Trainer(
            max_epochs=9, logger=False, enable_progress_bar=False, callbacks=[best, stop]
        )
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            trainer.fit(
                Classifier(create_metric),
                DataLoader(create_dataset(), 32),
                DataLoader(create_dataset(), 64),
            )
        logs = {k: float(v) for k, v in trainer.callback_metrics.items()}
        return logs | {"epoch": trainer.current_epoch, "best": float(best.best_model_score)}, {
            str(w.message) for w in caught
        }

    (expected, baseline_messages), (logs, messages) = (
        fit_model(create_torchmetrics_metric),
        fit_model(TorchMetric),
    )
    assert logs == approx_equal(expected, 1e-6) and messages <= baseline_messages


def test_a_mid_epoch_checkpoint_restores_the_metric_state(tmp_path):
    saver = pl.pytorch.callbacks.ModelCheckpoint(tmp_path, "a", every_n_train_steps=3)
    options = {"logger": False, "enable_progress_bar": False}
    pl.Trainer(max_steps=3, callbacks=[MetricCheckpoint(), saver], **options).fit(
        Classifier(TorchMetric), DataLoader(create_dataset(), 32)
    )
    model, seen = Classifier(TorchMetric), []
    spy = pl.pytorch.callbacks.LambdaCallback(
        on_train_batch_start=lambda *_: seen.append(model.accuracy.metric.n)
    )
    trainer = pl.Trainer(
        max_steps=4, callbacks=[MetricCheckpoint(), spy], enable_checkpointing=False, **options
    )
    trainer.fit(model, DataLoader(create_dataset(), 32), ckpt_path=tmp_path / "a.ckpt")
    assert seen == [96]
