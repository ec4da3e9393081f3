"""One row at a time, against river (time per row)."""

from functools import partial

import numpy as np
from river import metrics as rm
from river import utils

import streammetrics as sm

from .harness import Benchmark

ROW_COUNT = 200_000
GEOMETRIC_MEANS = {", update": 1.8, ", update and get": 1}


def run_updates(factory, rows, scale=1):
    metric = factory()
    for y, p in rows:
        metric.update(y, p)
    return metric.get() * scale


def run_updates_with_get(factory, rows, scale=1):
    metric = factory()
    for y, p in rows:
        metric.update(y, p)
        value = metric.get()
    return value * scale


def generate_cases():
    rng = np.random.default_rng(0)

    def to_rows(y, p):
        return list(zip(y.tolist(), p.tolist()))

    reals, scores = to_rows(*rng.lognormal(size=(2, ROW_COUNT))), rng.random(ROW_COUNT)
    y_true, labels = rng.random(ROW_COUNT) < scores, rng.integers(0, 10, (2, ROW_COUNT))
    binary, classes, probabilities = (
        to_rows(y_true, scores > 0.5),
        to_rows(*labels),
        to_rows(y_true, scores),
    )
    string_labels = to_rows(*np.char.add("class ", labels.astype(str)))
    dicts = [
        (y, dict(enumerate(p)))
        for y, p in to_rows(labels[0], rng.dirichlet(np.ones(10), ROW_COUNT))
    ]
    macro = {"average": "macro"}
    metric_specs = [
        *(
            (name, getattr(sm, name), getattr(rm, name), reals)
            for name in ("MSE", "RMSE", "MAE", "RMSLE", "MAPE", "SMAPE", "R2")
        ),
        *(
            (name, getattr(sm, name), getattr(rm, name), binary)
            for name in ("Precision", "Recall", "F1", "Jaccard", "MCC")
        ),
        *(
            (name, getattr(sm, name), getattr(rm, name), classes)
            for name in ("Accuracy", "BalancedAccuracy", "CohenKappa")
        ),
        ("Macro F1", partial(sm.F1, **macro), rm.MacroF1, classes),
        ("Accuracy of strings", sm.Accuracy, rm.Accuracy, string_labels),
        ("LogLoss", sm.LogLoss, rm.LogLoss, probabilities),
        ("LogLoss of dicts", sm.LogLoss, rm.CrossEntropy, dicts),
        ("ROCAUC", sm.ROCAUC, rm.ROCAUC, probabilities),
    ]
    for suffix, run, row_count, target in (
        (", update", run_updates, ROW_COUNT, 1),
        (", update and get", run_updates_with_get, ROW_COUNT // 20, 0.5),
    ):
        for name, factory, peer_factory, rows in metric_specs:
            peer_scale = 0.01 if "MAPE" in name else 1
            peers = {"river": partial(run, peer_factory, rows[:row_count], peer_scale)}
            yield Benchmark(
                name + suffix, partial(run, factory, rows[:row_count]), peers, target, row_count
            )
    for name, rows in (("MAE", reals), ("F1", binary)):
        for window_size in (100, 20_000):
            factory = partial(sm.Rolling, getattr(sm, name)(), window_size)
            peer_factory = partial(utils.Rolling, getattr(rm, name), window_size=window_size)
            for label, run, target in (
                ("", run_updates, 2),
                (" with get", run_updates_with_get, 1),
            ):
                peers = {"river": partial(run, peer_factory, rows[: ROW_COUNT // 4])}
                yield Benchmark(
                    f"Rolling {name} of {window_size:,}{label}",
                    partial(run, factory, rows[: ROW_COUNT // 4]),
                    peers,
                    target,
                    ROW_COUNT // 4,
                )
