"""CPU tensors, checkpoints, data loaders and `torch.compile`."""

import io
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_raises_unchanged, update_metric, update_with_scores

import streammetrics as sm

torch = pytest.importorskip("torch")

TORCH_COMPILE_SCRIPT = """
import torch, streammetrics as sm
m = sm.F1("macro")

@torch.compile(backend="eager")
def step(x, y):
    m.update(y, x * 2)
    return x.sum() + m(y, x)

for _ in range(9):
    step(torch.eye(3), torch.arange(3))
assert (m.get(), m.n) == (1, 54)

import lightning as pl
from lightning_fixtures import Classifier, create_dataset
from streammetrics.integrations.torchmetrics import TorchMetric
loader = torch.utils.data.DataLoader(create_dataset(), 200)
module = torch.compile(Classifier(TorchMetric), backend="eager")
assert pl.Trainer(logger=False).validate(module, loader)[0]["val_f1"] > 0
"""


def test_the_first_update_may_run_under_torch_compile():
    pytest.importorskip("lightning")
    subprocess.run(
        [sys.executable, "-c", TORCH_COMPILE_SCRIPT], cwd=Path(__file__).parents[1], check=True
    )


def test_a_checkpoint_loads_with_weights_only():
    metric, file = update_metric(sm.Rolling(sm.MAE(), size=3), [0, 0, 0], [9, 1, 2]), io.BytesIO()
    torch.save(metric.state_dict(), file)
    restored = metric.clone()
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert (restored.get(), update_metric(restored, 0, 6).get(), metric.get()) == (4, 3, 4)


@pytest.mark.parametrize("metric", [sm.MAE(), sm.Rolling("mae", 9), sm.ROCAUC()], ids=str)
def test_no_tensor_outlives_the_call(metric):
    for _ in range(3):
        p = torch.ones(2, requires_grad=True) * 3
        references = weakref.ref(p), weakref.ref(p.untyped_storage())
        metric.update([0, 1], p)
        del p
        assert [reference() for reference in references] == [None, None]
    assert metric.n == 6


def test_small_tensors_of_every_layout_equal_lists():
    base = torch.arange(12.0).reshape(6, 2)
    layouts = [
        base[:, 0].clone(),
        base[:, 1],
        base.ravel()[3:9],
        base[:1, 1].expand(6),
        torch._neg_view(base[:, 0].clone()),
    ]
    metric, expected = sm.MeanError(), sm.MeanError()
    for layout in layouts * 2:
        metric.update(torch.zeros(6), layout)
        expected.update([0] * 6, layout.tolist())
    assert metric == expected
    with assert_raises_unchanged(update_metric(metric, torch.zeros(6), layouts[0]), "y_pred"):
        metric.update(torch.zeros(6), layouts[0].to_sparse())


def create_metric_from_batch(rows):
    return update_metric(sm.MAE(), rows, np.zeros(len(rows)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_metrics_from_forked_data_loader_workers_merge():
    assert create_metric_from_batch([1.0] * 2_000_000).n
    loader = torch.utils.data.DataLoader(
        range(100),
        7,
        num_workers=2,
        collate_fn=create_metric_from_batch,
        multiprocessing_context="fork",
    )
    assert sm.merge(loader) == create_metric_from_batch(list(range(100)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_cpu_score_tensors_equal_lists(dtype, rng):
    scores, targets = (
        torch.tensor(rng.normal(size=(300, 20)), requires_grad=True).to(dtype).T,
        torch.arange(20),
    )
    assert update_with_scores(sm.NDCG(50), targets, scores) == update_with_scores(
        sm.NDCG(50), targets.tolist(), scores.tolist()
    )
