"""Small calls that combine features (time per call)."""

import datetime as dt
import timeit
from collections import defaultdict
from functools import partial

import numpy as np
import torch
import torchmetrics as tm
import torchmetrics.classification as tc
from river import datasets, evaluate, linear_model, preprocessing, utils
from river import metrics as rm

import streammetrics as sm

from .harness import Benchmark, Limit

ROW_COUNT = 20_000
START_TIME = dt.datetime(2024, 3, 1)


class Huber(sm.MeanMetric):
    def term(self, y_true, y_pred):
        error = np.abs(y_true - y_pred)
        clipped = np.minimum(error, 1.0)
        return clipped * (error - clipped / 2)


def run_updates(factory, rows, reads_each_call=False):
    metric = factory()
    for row in rows:
        metric.update(*row)
        if reads_each_call:
            metric.get()
    return metric.get()


def run_time_window(factory, rows):
    metric = factory()
    for y, p, t in rows:
        metric.update(y, p, t=t)
        value = metric.get()
    return value


def run_group_by(name, rows):
    groups = sm.GroupBy(name)
    for y, p, key in rows:
        groups.update(y, p, by=key)
    return groups[key].get()


def run_metric_dict(factory, rows):
    groups = defaultdict(factory)
    for y, p, key in rows:
        groups[key].update(y, p)
    return groups[key].get()


def run_interval(rows):
    metric = sm.Interval("mae")
    for y, p, unit in rows:
        metric.update(y, p, unit=unit)
    return metric.get().value


def generate_row_cases(rng):
    y, p, w = (column.tolist() for column in rng.lognormal(size=(3, ROW_COUNT)))
    score = rng.random(ROW_COUNT)
    y_true, predicted_labels = (rng.random(ROW_COUNT) < score).tolist(), (score > 0.5).tolist()
    classes = zip(
        rng.integers(0, 3, ROW_COUNT).tolist(), rng.dirichlet(np.ones(3), ROW_COUNT).tolist()
    )
    dict_rows = [(label, dict(enumerate(row))) for label, row in classes]

    def run_river_collection():
        loss, accuracy = rm.CrossEntropy(), rm.Accuracy()
        for label, scores in dict_rows:
            loss.update(label, scores)
            accuracy.update(label, max(scores, key=scores.get))
        return [loss.get(), accuracy.get()]

    def run_collection():
        return list(run_updates(partial(sm.Metrics, ["log_loss", "accuracy"]), dict_rows).values())

    yield Benchmark(
        "A dict of scores into log loss and accuracy",
        run_collection,
        {"river": run_river_collection},
        1,
        ROW_COUNT,
    )
    for name, metric_factory, peer_factory in (
        ("F1", sm.F1, rm.F1),
        ("macro F1", partial(sm.F1, "macro"), rm.MacroF1),
    ):
        rows = list(zip(y_true, predicted_labels, w))
        peers = {"river": partial(run_updates, peer_factory, rows, True)}
        yield Benchmark(
            f"A fractional weight into {name}, then get",
            partial(run_updates, metric_factory, rows, True),
            peers,
            0.5,
            ROW_COUNT,
        )
    times = [START_TIME + dt.timedelta(seconds=i) for i in range(ROW_COUNT - ROW_COUNT % 60)]
    for name, peer_factory, columns in (
        ("mae", rm.MAE, (y, p)),
        ("f1", rm.F1, (y_true, predicted_labels)),
    ):
        rows, hour = list(zip(*columns, times)), dt.timedelta(hours=1)
        peers = {
            "river": partial(
                run_time_window, partial(utils.TimeRolling, peer_factory, period=hour), rows
            )
        }
        workload = partial(run_time_window, partial(sm.TimeWindow, name, hour), rows)
        yield Benchmark(f"TimeWindow({name}), then get", workload, peers, 0.5, len(rows))
    rows = list(zip(y_true, score.tolist()))
    peers = {"river": partial(run_updates, partial(rm.RollingPRAUC, 1000), rows, True)}
    for cls in (sm.AveragePrecision, sm.ROCAUC):
        workload = partial(run_updates, partial(sm.Rolling, cls(), 1000), rows, True)
        yield Benchmark(
            f"Rolling({cls.__name__}, 1000), then get", workload, peers, 0.5, ROW_COUNT, None
        )
    key_ids = rng.integers(0, 100, (2, ROW_COUNT)).tolist()
    for key_type, keys in (
        ("integer", key_ids[0]),
        ("string", [f"key {i}" for i in key_ids[0]]),
        ("two-column", [(f"key {i % 10}", j % 10) for i, j in zip(*key_ids)]),
    ):
        rows = list(zip(y, p, keys))
        peers = {"a dict of river's": partial(run_metric_dict, rm.RMSE, rows)}
        yield Benchmark(
            f"GroupBy(rmse), {key_type} keys",
            partial(run_group_by, "rmse", rows),
            peers,
            0.5,
            ROW_COUNT,
        )
    peers = {"river's plain MAE": partial(run_updates, rm.MAE, list(zip(y, p)))}
    yield Benchmark(
        "Interval(mae) with units",
        partial(run_interval, list(zip(y, p, key_ids[0]))),
        peers,
        0.5,
        ROW_COUNT,
    )

    def run_progressive_validation(factory):
        model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        return evaluate.progressive_val_score(stream, model, factory())

    stream = list(datasets.Phishing()) * 4
    peers = {"river": partial(run_progressive_validation, lambda: rm.LogLoss() + rm.Accuracy())}
    workload = partial(run_progressive_validation, partial(sm.Metrics, ["log_loss", "accuracy"]))
    yield Benchmark(
        "Progressive validation, log loss and accuracy", workload, peers, 1, len(stream), None
    )


def generate_batch_cases(rng):
    batch_count = 1000
    reals = list(zip(*torch.rand(2, batch_count, 48)))
    labels, keys = (
        list(zip(*torch.randint(10, (2, batch_count, 48)))),
        rng.integers(0, 20, (batch_count, 48)),
    )

    def run_torchmetrics(factory, batches, reads_each_call=False):
        metric = factory()
        for y, p in batches:
            metric.update(p, y)
            if reads_each_call:
                metric.compute()
        return metric.compute()

    macro = partial(tc.MulticlassF1Score, 10, average="macro", validate_args=False)
    for name, metric_factory, peer, batches in (
        ("MAE", sm.MAE, tm.MeanAbsoluteError, reals),
        ("macro F1", partial(sm.F1, "macro"), macro, labels),
    ):
        peers = {"torchmetrics": partial(run_torchmetrics, peer, batches, True)}
        yield Benchmark(
            f"48 rows into {name}, then get",
            partial(run_updates, metric_factory, batches, True),
            peers,
            2,
            batch_count,
            1e-5,
        )

    def run_grouped(columns):
        groups = sm.GroupBy("mae")
        for (y, p), batch_keys in zip(reals, columns):
            groups.update(y, p, by=batch_keys)
        return groups.overall()

    peers = {"torchmetrics' plain MAE": partial(run_torchmetrics, tm.MeanAbsoluteError, reals)}
    for name, workload, target, tolerance in (
        (
            "a scalar weight",
            partial(run_updates, sm.MAE, [(*batch, 0.5) for batch in reals]),
            2,
            1e-5,
        ),
        ("group keys", partial(run_grouped, keys), 2, 1e-5),
        (
            "two columns of keys",
            partial(run_grouped, [[batch_keys, batch_keys % 3] for batch_keys in keys]),
            1,
            1e-5,
        ),
        ("a user's MeanMetric", partial(run_updates, Huber, reals), 1, None),
    ):
        yield Benchmark(f"48 rows with {name}", workload, peers, target, batch_count, tolerance)


def measure_microseconds(workload, call_count=2000):
    return min(timeit.repeat(workload, number=call_count, repeat=5)) / call_count * 1e6


def create_group_workload(rng, state_size, name="rmse"):
    groups, keys = sm.GroupBy(name), iter(rng.integers(0, state_size, 10**6).tolist())
    groups.update(
        *rng.integers(0, 2, (2, 4 * state_size)), by=np.arange(4 * state_size) % state_size
    )
    return lambda: (groups.update(1, 0, by=(key := next(keys))), groups[key].get())


def create_macro_f1_workload(rng, state_size):
    metric, batches = sm.F1("macro"), rng.integers(0, state_size // 100, (2, 48))
    metric.update(*rng.integers(0, state_size // 100, (2, state_size)))
    return lambda: (metric.update(*batches), metric.get())


def create_auc_workload(rng, state_size):
    metric, scores = sm.ROCAUC(), iter(rng.random(10**6).tolist())
    metric.update(rng.random(10 * state_size) < 0.5, rng.random(10 * state_size))
    return lambda: (metric.update(1, next(scores)), metric.get())


def create_window_workload(rng, state_size):
    window, times = sm.TimeWindow("mae", period=state_size, step=1), iter(range(state_size, 10**7))
    window.update(*rng.random((2, state_size)), t=np.arange(state_size))
    return lambda: (window.update(1.0, 0.5, t=next(times)), window.get())


def create_finish_workload(rng, state_size):
    metric, users = sm.NDCG(5), iter(range(10**6))
    metric.update_rows(
        np.arange(10 * state_size) // 10,
        np.arange(10 * state_size) % 10,
        rng.random(10 * state_size),
        1,
    )
    return lambda: (
        metric.update_rows(user := -1 - next(users), [1, 2], [0.5, 0.2], 1),
        metric.finish([user]),
    )


def generate_read_cases(rng):
    for name in ("rmse", "f1_macro"):
        workload = partial(
            lambda name: measure_microseconds(create_group_workload(rng, 1000, name)), name
        )
        yield Limit(f"A row into GroupBy({name}), then g[key].get()", workload, 20, " µs")
    for name, factory in (
        ("MAE()", sm.MAE),
        ('F1("macro")', partial(sm.F1, "macro")),
        ("clone()", sm.ROCAUC().clone),
    ):
        yield Limit(f"An empty metric: {name}", partial(measure_microseconds, factory), 10, " µs")
    for name, factory, call_count in (
        ("g[key]", create_group_workload, 2000),
        ("macro F1, a batch and get", create_macro_f1_workload, 2000),
        ("AUC, a row and get", create_auc_workload, 10_000),
        ("a time window, a row and get", create_window_workload, 2000),
        ("finish([user])", create_finish_workload, 100),
    ):

        def measure_growth(factory=factory, call_count=call_count):
            return measure_microseconds(factory(rng, 100_000), call_count) / measure_microseconds(
                factory(rng, 1000), call_count
            )

        yield Limit(f"Time in a state 100 times as large: {name}", measure_growth, 5, "x")


def generate_cases():
    for generate in (generate_row_cases, generate_batch_cases, generate_read_cases):
        yield from generate(np.random.default_rng(0))
