"""Calls as a training loop makes them."""

from functools import partial

import torch
import torchmetrics

import streammetrics as sm
from streammetrics.integrations.torchmetrics import TorchMetric

from .batches import run_streammetrics, run_torch_peer
from .harness import Benchmark
from .ranking import evaluate_scores
from .torcheval_compat import metrics as torcheval

CALL_COUNT = 100


def create_forward_workload(metric, batches):
    return lambda: [float(metric(*batch)) for batch in batches]


def generate_update_cases():
    """Small batches, and large ones while torch's worker threads are still spin-waiting."""
    matrix = torch.randn(256, 256)
    f1 = partial(torcheval.MulticlassF1Score, num_classes=10, average="macro")
    for batch_size, batch_count, target in ((200, 1000, 4), (10**6, 1, 2)):
        suffix = ", just after a torch operation" * (batch_count == 1)
        setup = partial(torch.mm, matrix, matrix) if suffix else tuple
        for name, factory, peer, columns in (
            ("MSE", sm.MSE, torcheval.MeanSquaredError, torch.randn(2, batch_count, batch_size)),
            (
                "Macro F1 from logits",
                partial(sm.F1, "macro"),
                f1,
                (
                    torch.randint(10, (batch_count, batch_size)),
                    torch.randn(batch_count, batch_size, 10),
                ),
            ),
        ):
            batches = list(zip(*columns))
            peers = {"torcheval": partial(run_torch_peer, peer, [batch[::-1] for batch in batches])}
            workload = partial(run_streammetrics, factory, batches)
            yield Benchmark(
                f"{name}, {batch_size:,} rows{suffix}",
                workload,
                peers,
                target,
                batch_count,
                1e-3,
                setup,
            )
    scores, y_true = torch.randn(1000, 50_000), torch.randint(50_000, (1000, 10))
    workload, peers = (
        partial(evaluate_scores, sm.NDCG(10), y_true, scores),
        {"torch.topk": partial(scores.topk, 10)},
    )
    name = "NDCG@10 of 1,000 x 50,000 scores"
    yield Benchmark(name, workload, peers, 2, 1, None)
    yield Benchmark(name + suffix, workload, peers, 2, 1, None, setup)


def generate_cases():
    torch.manual_seed(0)
    yield from generate_update_cases()
    for batch_size in (32, 256):
        batches = [
            (torch.randn(batch_size, 10), torch.randint(10, (batch_size,)))
            for _ in range(CALL_COUNT)
        ]
        for name, cls, average in (
            ("accuracy", torchmetrics.Accuracy, "micro"),
            ("f1_macro", torchmetrics.F1Score, "macro"),
        ):
            peer = {
                "torchmetrics": create_forward_workload(
                    cls(task="multiclass", num_classes=10, average=average), batches
                )
            }
            unwrapped_workload = create_forward_workload(
                sm.GroupBy(name).metric, [batch[::-1] for batch in batches]
            )
            yield Benchmark(
                f"m(y, logits), {name}, {batch_size} rows",
                unwrapped_workload,
                peer,
                4,
                CALL_COUNT,
                1e-6,
            )
            yield Benchmark(
                f"TorchMetric forward, {name}, {batch_size} rows",
                create_forward_workload(TorchMetric(name), batches),
                peer,
                3,
                CALL_COUNT,
                1e-6,
            )
