"""Small programs for the algorithms that `METRIC_CASES` does not reach.

Each yields results and metrics, which must be the same for any values of the thresholds.
"""

import datetime as dt
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from metric_cases import Huber

import streammetrics as sm
from streammetrics.fastpath.buffer.call_buffer import BUFFER_JIT_THRESHOLD

WORKLOADS = {}


def register_workload(function):
    WORKLOADS[function.__name__.removeprefix("run_")] = function
    return function


def iter_batches(rng, row_count, max_size):
    start = 0
    while start < row_count:
        yield slice(start, start := start + int(rng.integers(1, max_size + 1)))


def create_ranking_metrics():
    return sm.Metrics(["ndcg@2", "map@5", "mrr@3", "recall@1"])


@register_workload
def run_score_matrices(rng):
    for width, dtype in ((6, np.float64), (20, np.float16), (300, np.float32)):
        scores = rng.normal(size=(12, width)).round(1).astype(dtype)
        is_relevant, is_excluded = rng.random((2, 12, width)) < 0.3
        for metric in (create_ranking_metrics(), sm.NDCG(2)):
            metric.update_scores(is_relevant, scores, exclude=is_excluded)
            metric.update_scores(is_relevant[:1], scores[:1])
            metric.update_scores(rng.integers(0, width, 12), scores)
            yield metric


@register_workload
def run_embeddings(rng):
    for query_count, item_count in ((1, 4), (1, 30), (14, 11), (14, 90)):
        queries, vectors = rng.normal(size=(query_count, 3)), rng.normal(size=(item_count, 3))
        targets, excluded = rng.random((2, query_count, item_count)) < 0.3
        for metric in (create_ranking_metrics(), sm.NDCG(1)):
            metric.update_embeddings(targets, queries, vectors.round(1), exclude=excluded)
            yield metric
    for item_count in (8, 90):
        metric = sm.MRR(1)
        metric.update_embeddings(rng.integers(0, 3, 14), queries, vectors[:item_count])
        yield metric


@register_workload
def run_log_rows(rng):
    users, items, relevance = rng.integers(0, [[40], [25], [3]], (3, 900))
    scores = rng.normal(size=900).round(1)
    for metric in (create_ranking_metrics(), sm.Interval(sm.NDCG(2))):
        for call_index, rows in enumerate(iter_batches(rng, 900, 12)):
            metric.update_rows(users[rows], items[rows], scores[rows], relevance[rows])
            if call_index % 3 == 0:
                metric.finish([int(rng.integers(40))])
            if call_index % 40 == 0:
                yield metric
        yield metric


@register_workload
def run_class_scores(rng):
    for width in (2, 3, 20, 1100):
        y_true, logits = rng.integers(-1, width, 12), rng.normal(size=(12, width)).round(1)
        y_true[0], probabilities = -1, rng.dirichlet(np.ones(width), 12)
        for scores, from_logits in ((logits, True), (probabilities, False)):
            names = ["accuracy", "log_loss", "brier_score", "top_k_accuracy@2"]
            metric = sm.Metrics(names, from_logits=from_logits, ignore_index=-1)
            metric.update(y_true, scores)
            yield metric


@register_workload
def run_time_windows(rng):
    y_true, y_pred = rng.integers(0, 2, 600), rng.random(600).round(2)
    seconds = np.arange(600) / 2 - 30 * (rng.random(600) < 0.02)
    for inner in ("mae", "roc_auc", sm.GroupBy(sm.Metrics(["rmse", "log_loss"]))):
        for period, max_size, read_interval in ((4, 2, 1), (20, 12, 1), (4, 3, 1000)):
            window = sm.TimeWindow(inner, period, step=2)
            for call_index, rows in enumerate(iter_batches(rng, 600, max_size)):
                keys = {"by": seconds[rows].astype(int) // 3} if not isinstance(inner, str) else {}
                window.update(y_true[rows], y_pred[rows], t=seconds[rows], **keys)
                if call_index % read_interval == 0:
                    yield window.get()
            yield from (window, window.n_late)
    window = sm.TimeWindow("mae", 60)
    for rows in iter_batches(rng, 60, 8):
        times = [dt.datetime.fromtimestamp(second, dt.UTC) for second in range(60)[rows]]
        window.update(y_true[:60][rows], y_pred[:60][rows], t=times)
    yield window


@register_workload
def run_rolling_windows(rng):
    y_true, y_pred = rng.integers(0, 2, 400), rng.random(400).round(2)
    for inner in ("mae", "roc_auc", sm.F1(threshold=0.5)):
        for size, max_size, read_interval in ((2, 3, 1), (50, 2, 1), (30, 20, 3), (9, 3, 1000)):
            window = sm.Rolling(inner, size)
            for call_index, rows in enumerate(iter_batches(rng, 400, max_size)):
                window.update(y_true[rows], y_pred[rows])
                if call_index % read_interval == 0:
                    yield window.get()
            yield window


@register_workload
def run_sums_with_outliers(rng):
    """Signed terms and weights, about 1% of which are scaled by 1e50 or 1e-50."""
    values, weights = rng.normal(size=1500), rng.random(1500)
    values[::97] *= 1e50
    weights[::89] *= 1e-50
    keys = rng.integers(0, 1 + np.arange(1500) // 20)
    metric = sm.GroupBy(sm.Mean())
    for call_index, rows in enumerate(iter_batches(rng, 1500, 90)):
        metric.update(values[rows], w=weights[rows], by=keys[rows])
        metric.update(values[rows], w=0.3, by=3)
        if call_index % 4 == 0:
            metric = sm.merge(metric.clone(), metric)
    yield metric


@register_workload
def run_reads_of_changed_groups(rng):
    for metric, keyword in ((sm.GroupBy("mae"), "by"), (sm.PerUnit("mae"), "unit")):
        metric.update(np.zeros(12), np.ones(12), **{keyword: np.arange(12)})
        for size in (1, 1, 1, 1, 2, 6, 1, 11, 1, 1):
            keys = rng.permutation(12)[:size]
            metric.update(np.zeros(size), rng.integers(1, 9, size), **{keyword: keys})
            yield metric.get()


@register_workload
def run_batch_values(rng):
    metric = sm.Metrics(["mae", "r2"])
    for size in (2, 3, 4, 9, 2, 3, 4):
        yield metric(*rng.normal(size=(2, size)))
    yield metric


@register_workload
def run_python_lists(rng):
    for metric in (Huber(), sm.MAE()):
        for size in (2, 2, 9, 9, 2, 40):
            metric.update(*rng.normal(size=(2, size)).tolist())
        yield metric


@register_workload
def run_before_kernels_are_compiled(rng):
    with mock.patch.multiple(BUFFER_JIT_THRESHOLD, is_reached=False, _call_count=0):
        metric = sm.MAE()
        for _ in range(8):
            metric.update(*rng.normal(size=(2, 3)))
    yield metric


@register_workload
def run_data_frame_columns(rng):
    pandas, polars, arrow = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    for create_column in (pandas.Series, polars.Series, arrow.array):
        metric = sm.GroupBy("accuracy")
        for size in (6, 2, 2, 6, 6, 3, 90):
            y_true, y_pred = rng.random((2, size)) < 0.5
            keys = [f"k{key}" for key in np.sort(rng.integers(0, 4, size))]
            metric.update(create_column(y_true), create_column(y_pred), by=create_column(keys))
        yield metric


@register_workload
def run_device_tensors(rng):
    """Labels only: a reduction on a device rounds probabilities differently."""
    torch = pytest.importorskip("torch")

    class DeviceTensor(torch.Tensor):
        is_cpu = False

    for width in (3, 9):
        metric = sm.Metrics(["accuracy", "top_k_accuracy@2"])
        for size in (1, 1, 1, 1, 2, 70, 1):
            columns = rng.integers(0, width, size), rng.normal(size=(size, width))
            metric.update(*(torch.tensor(column).as_subclass(DeviceTensor) for column in columns))
        yield metric


@register_workload
def run_delayed_labels(rng):
    for default in (None, 0):
        metric = sm.Delayed(sm.GroupBy("mae"), wait=5, default=default)
        for step in range(30):
            ids = [f"{step}-{i}" for i in range(rng.choice([1, 1, 30]))]
            metric.predicted(ids, rng.random(len(ids)), t=10 * step, by=f"k{step % 7}")
            metric.observed(ids[::2], rng.random(len(ids[::2])), t=10 * step + 1)
        yield metric


@register_workload
def run_files(rng):
    pandas, _ = map(pytest.importorskip, ("pandas", "pyarrow"))
    # The labels look like integers until the last row, so all earlier blocks are spooled.
    y_true, y_pred = ([*map(str, rng.integers(0, 3, 199)), "other"] for _ in range(2))
    keys = [f"k{key}" for key in rng.integers(0, 9, 200)]
    table = pandas.DataFrame({"y": y_true, "p": y_pred, "key": keys, "w": rng.integers(1, 5, 200)})
    columns = {"y_true": "y", "y_pred": "p", "by": "key", "w": "w"}
    with tempfile.TemporaryDirectory() as directory:
        csv_path, json_path, parquet_path, run_path, qrels_path = (
            Path(directory, name) for name in ("a.csv", "a.jsonl", "a.parquet", "run", "qrels")
        )
        table.to_csv(csv_path, index=False)
        table.to_json(json_path, orient="records", lines=True)
        table.to_parquet(parquet_path)
        records = table.to_dict("records")
        for data in (table, table[:3], records, csv_path, json_path, parquet_path):
            yield sm.evaluate(sm.GroupBy("f1_macro"), data, **columns)
        pairs = [(query, document) for query in range(9) for document in range(12)]
        run_path.write_text("".join(f"{q} Q0 d{d} 0 {rng.random():.1f} run\n" for q, d in pairs))
        qrels_path.write_text("".join(f"{q} 0 d{d} {rng.integers(3)}\n" for q, d in pairs[::2]))
        yield sm.evaluate(create_ranking_metrics(), run_path, qrels=qrels_path)
