"""Late labels into a window of groups."""

import collections
import datetime as dt
import threading
import time
import tracemalloc

import numpy as np
import pandas as pd
from river import metrics, utils
from sklearn import metrics as sk

import streammetrics as sm

from .harness import Benchmark, Limit

LABEL_LAG_ROWS = 500


def create_monitor():
    return sm.Delayed(sm.TimeWindow(sm.GroupBy(sm.Metrics(["mae", "rmse", "r2"])), 3600), wait=600)


def run_single_rows(rows, delayed=None, times=None):
    delayed = delayed or create_monitor()
    for i, (p, _, group) in enumerate(rows):
        start = times is not None and time.perf_counter()
        delayed.predicted(i, p, t=i / 10, by=group)
        if i >= LABEL_LAG_ROWS:
            delayed.observed(i - LABEL_LAG_ROWS, rows[i - LABEL_LAG_ROWS][1], t=i / 10)
        if times is not None:
            times.append(time.perf_counter() - start)
    return delayed.get()


def run_river(rows, timestamps):
    metric_classes, pending = (metrics.MAE, metrics.RMSE, metrics.R2), {}
    groups = collections.defaultdict(
        lambda: [utils.TimeRolling(cls, period=dt.timedelta(hours=1)) for cls in metric_classes]
    )
    for i, (p, _, group) in enumerate(rows):
        pending[i] = p, timestamps[i], group
        if i >= LABEL_LAG_ROWS:
            p, t, group = pending.pop(i - LABEL_LAG_ROWS)
            for metric in groups[group]:
                metric.update(rows[i - LABEL_LAG_ROWS][1], p, t=t)
    return {
        group: [metric.get() for metric in group_metrics] for group, group_metrics in groups.items()
    }


def run_batches(frames):
    delayed = create_monitor()
    for frame in frames:
        delayed.predicted(frame.id, frame.p, t=frame.t, by=frame.g)
        delayed.observed(frame.id, frame.y, t=frame.t)
        delayed.get()


def run_pandas(frames):
    for frame in frames:
        for _, group_rows in frame[["id", "p", "g"]].merge(frame[["id", "y"]]).groupby("g"):
            for score in (sk.mean_absolute_error, sk.root_mean_squared_error, sk.r2_score):
                score(group_rows.y, group_rows.p)


def measure_tail_latency(rows):
    delayed, times, stop_event = create_monitor(), [], threading.Event()

    def poll_metric():
        while not stop_event.wait(0.1):
            delayed.get()

    (reader := threading.Thread(target=poll_metric)).start()
    run_single_rows(rows * 5, delayed, times)
    stop_event.set()
    reader.join()
    return 1e3 * np.quantile(times, 0.999)


def measure_pending_row_bytes(batch_count, lag):
    delayed, ids = sm.Delayed("mae", wait=lag * 10_000), np.arange(10_000)
    delayed.predicted(-1, 1.0, t=0)
    tracemalloc.start()
    for start in range(0, batch_count * len(ids), len(ids)):
        delayed.predicted(ids + start, ids * 0.5, t=ids + start)
        delayed.observed(-2 - start, 1.0, t=start)
    allocated_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return allocated_bytes / delayed.n_pending


def generate_cases():
    rng, row_count = np.random.default_rng(0), 50_000
    rows = list(
        zip(
            rng.random(row_count).tolist(),
            rng.random(row_count).tolist(),
            rng.integers(0, 10, row_count).tolist(),
        )
    )
    timestamps = [dt.datetime(2024, 1, 1) + dt.timedelta(seconds=i / 10) for i in range(row_count)]
    yield Benchmark(
        "A prediction and its label, one row",
        lambda: run_single_rows(rows),
        {"river": lambda: run_river(rows, timestamps)},
        call_count=row_count,
        tolerance=None,
    )
    frame = pd.DataFrame(rows * 2, columns=["p", "y", "g"]).assign(
        id=range(2 * row_count), t=np.arange(2 * row_count) / 99
    )
    frames = [frame[start : start + 10_000] for start in range(0, 2 * row_count, 10_000)]
    yield Benchmark(
        "Batches of 10,000",
        lambda: run_batches(frames),
        {"pandas": lambda: run_pandas(frames)},
        call_count=len(frames),
        tolerance=None,
    )
    yield Limit(
        "99.9th percentile of one row, while read", lambda: measure_tail_latency(rows), 10, " ms"
    )
    yield Limit(
        "Memory of a waiting row, after 1M events",
        lambda: measure_pending_row_bytes(100, 20),
        100,
        " bytes",
    )
    yield Limit(
        "Memory of a waiting row, after 50M events",
        lambda: measure_pending_row_bytes(5000, 20),
        100,
        " bytes",
    )
