"""Run by `io_and_sync.py` on each of two ranks: times a synced result of 20 metrics."""

import json
import sys
import time

import torch
import torch.distributed as dist
import torchmetrics as tm
import torchmetrics.classification as tc

import streammetrics as sm
from streammetrics.integrations.torch import sync

PER_CLASS_METRICS = {
    "precision": tc.MulticlassPrecision,
    "recall": tc.MulticlassRecall,
    "f1": tc.MulticlassF1Score,
}
PER_CLASS_METRICS |= {"specificity": tc.MulticlassSpecificity, "jaccard": tc.MulticlassJaccardIndex}


def main(rendezvous_path, rank):
    dist.init_process_group("gloo", f"file://{rendezvous_path}", rank=rank, world_size=2)
    members = {
        f"{name}_{average}": cls(10, average=average)
        for name, cls in PER_CLASS_METRICS.items()
        for average in ("macro", "micro", "weighted")
    }
    members |= {
        "mcc": tc.MulticlassMatthewsCorrCoef(10),
        "cohen_kappa": tc.MulticlassCohenKappa(10),
    }
    members |= {
        f"top_k_accuracy@{k}": tc.MulticlassAccuracy(10, top_k=k, average="micro")
        for k in (1, 3, 5)
    }
    metrics, baseline = sm.Metrics(list(members)), tm.MetricCollection(members)
    torch.manual_seed(rank)
    min_seconds, values = {}, {}
    for _ in range(30):
        y, p = torch.randint(10, (256,)), torch.randn(256, 10)
        metrics.update(y, p)
        baseline.update(p, y)
        for name, workload in (
            ("streammetrics", lambda: sync(metrics).get()),
            ("torchmetrics", baseline.compute),
        ):
            dist.barrier()
            start = time.perf_counter()
            values[name] = workload()
            min_seconds[name] = min(min_seconds.get(name, 1e9), time.perf_counter() - start)
    assert all(
        abs(values["streammetrics"][name] - values["torchmetrics"][name]) < 1e-5 for name in members
    )
    print(json.dumps(min_seconds))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
