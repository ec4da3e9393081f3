"""Groups, intervals and time windows."""

from functools import partial

import numpy as np
import pandas as pd
import torch
import torchmetrics as tm

import streammetrics as sm

from .harness import Benchmark


def run_group_by(table):
    groups = sm.GroupBy(sm.RMSE())
    groups.update(table.y, table.p, by=table.key)
    return groups.get()


def run_pandas(table):
    return np.sqrt(((table.y - table.p) ** 2).groupby(table.key).mean())


def run_interval(name, y, p):
    metric = sm.Interval(name)
    metric.update(y, p)
    return metric.get().value


def run_bootstrap(factory, y, p):
    metric = tm.BootStrapper(factory(), 64, quantile=torch.tensor([0.025, 0.975]))
    metric.update(p, y)
    return metric.compute()["mean"]


def run_time_window(table):
    window = sm.TimeWindow(sm.RMSE(), period=3600, step=60)
    window.update(table.y, table.p, t=table.key)
    return window.series()


class LazyResultArray:
    """Defers the conversion of a result dict to an array until after the timed run."""

    def __init__(self, workload):
        self.result = workload()

    def __array__(self, dtype=None, copy=None):
        return np.array(list(self.result.values()))


def generate_cases():
    rng, row_count = np.random.default_rng(0), 10_000_000
    table = pd.DataFrame({"y": rng.normal(size=row_count), "p": rng.normal(size=row_count)})
    for name, generate_keys in (
        ("100 integer keys", lambda: rng.integers(0, 100, row_count)),
        ("1M integer keys", lambda: rng.integers(0, 1_000_000, row_count)),
        (
            "1M scattered 64-bit keys",
            lambda: rng.integers(0, 2**62, 1_000_000)[rng.integers(0, 1_000_000, row_count)],
        ),
        (
            "1,000 string keys",
            lambda: pd.Series([f"key {i}" for i in range(1000)]).array[
                rng.integers(0, 1000, row_count)
            ],
        ),
    ):
        table["key"] = generate_keys()
        yield Benchmark(
            f"GroupBy(RMSE), 10M rows, {name}",
            partial(LazyResultArray, partial(run_group_by, table)),
            {"pandas": partial(run_pandas, table)},
        )
    table["key"] = np.sort(rng.integers(0, 3600, row_count))
    peers = {"pandas": lambda: run_pandas(table.assign(key=table.key // 60))}
    yield Benchmark(
        "TimeWindow(RMSE).series, 10M rows",
        partial(LazyResultArray, partial(run_time_window, table)),
        peers,
    )

    y, p = torch.rand(2, 1_000_000)
    for name, factory, columns in (
        ("mse", tm.MeanSquaredError, (y, p)),
        (
            "f1",
            partial(tm.classification.BinaryF1Score, validate_args=False),
            ((y > 0.5).long(), (y > p).long()),
        ),
    ):
        peers = {"torchmetrics BootStrapper": partial(run_bootstrap, factory, *columns)}
        yield Benchmark(
            f"Interval({name}), 1M rows", partial(run_interval, name, *columns), peers, 10, 1, 1e-3
        )
