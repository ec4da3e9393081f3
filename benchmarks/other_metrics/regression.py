"""Inputs and peers of the regression metrics and quantiles."""

import numpy as np
import torchmetrics as tm

import streammetrics as sm

from .workloads import create_torch_workload, split_batches


def create_specs(y_true, y_pred, call_count):
    def create_peers(factory):
        return {"torchmetrics": create_torch_workload(factory, call_count, y_pred, y_true)}

    columns, batches = (y_true, y_pred), split_batches(call_count, y_true, y_pred)
    return {
        "tweedie_deviance@1.5": (columns, create_peers(lambda: tm.TweedieDevianceScore(1.5))),
        "spearman": (columns, create_peers(tm.SpearmanCorrCoef)),
        "median_ae": (
            columns,
            {"NumPy": lambda: np.median(np.concatenate([abs(y - p) for y, p in batches]))},
        ),
    }


def measure_capped_quantile_size():
    metric, rng = sm.Quantile(0.99, max_bins=65536), np.random.default_rng(0)
    for _ in range(100):
        metric.update(rng.lognormal(size=10**6))
    low, high = metric.bounds()
    assert high - low < 2e-3 * low
    return len(metric.to_bytes()) / 1e6
