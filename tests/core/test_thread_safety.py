"""Concurrent updates, reads and merges are atomic and lose no rows."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import update_metric

import streammetrics as sm

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


def test_threads_that_read_groups_see_no_partial_update():
    groups, torn_reads = sm.GroupBy(sm.Mean()), []

    def run_worker(seed):
        for value in np.random.default_rng(seed).random(4000).tolist():
            groups.update([value] * 3, by=[0, 1, 2])
            if len(set(groups.get().values())) > 1:
                torn_reads.append(value)

    threads = [threading.Thread(target=run_worker, args=(seed,)) for seed in range(3)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert (torn_reads, groups.n) == ([], 36_000)


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize(
    ("metric", "row", "keys"),
    [
        (sm.MAE(), (1.0, 3.0), {}),
        (sm.R2(), (1.0, 3.0), {}),
        (sm.ConfusionMatrix(), (0, 1), {}),
        (sm.Rolling(sm.MAE(), 10**6), (1.0, 3.0), {}),
        (sm.GroupBy(sm.Metrics(["roc_auc", "log_loss"])), (1, 0.25), {"by": "a"}),
    ],
    ids=str,
)
def test_threads_lose_no_row(metric, row, keys, frequent_thread_switches):
    batch, weighted = [np.full(5, value) for value in row], metric.clone()

    def run_worker(worker_index):
        for i in range(3000):
            metric.update(*row, **keys)
            if i % (37 + worker_index) == 0:
                metric.get()
            if i % 100 == worker_index:
                metric.update(*batch, **keys)
                metric.update(*row, 1.0, **keys)
                weighted.merge(metric.clone())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_worker, range(4)))
    assert metric == update_metric(
        metric.clone(), *(np.full(4 * 3180, value) for value in row), **keys
    )


@pytest.mark.parametrize("row", [(1, 0), ("a", "b")], ids=str)
def test_threads_lose_no_counted_row(row, frequent_thread_switches):
    metric = sm.Accuracy()

    def run_worker(worker_index):
        for i in range(40_000):
            metric.update(*row)
            if not worker_index and i % 3000 < 4:
                metric.get()
            if worker_index == 1 and i % 9000 == 0:
                metric.merge(metric.clone())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_worker, range(4)))
    assert metric == update_metric(metric.clone(), *([label] * 160_000 for label in row))


def test_members_of_a_collection_see_the_same_single_rows(frequent_thread_switches):
    collection = update_metric(sm.Metrics(["mean_error", "mae"]), 0.0, 0.0)

    def run_worker(worker_index):
        values = [(collection.update(0.0, float(i)), collection.get())[1] for i in range(10_000)]
        return all(value["mean_error"] == value["mae"] for value in values)

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(run_worker, range(3)))
    assert collection.get()["mae"] == 3 * sum(range(10_000)) / 30_001


def test_get_sees_no_partial_update(frequent_thread_switches):
    collection, results = update_metric(sm.Metrics(["mean_error", "mae"]), [0, 0], [-1, 1]), []

    def run_worker(is_reader):
        for _ in range(1000):
            results.append(collection.get()) if is_reader else collection.update(
                np.zeros(2), np.array([-1.0, 1.0])
            )

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run_worker, [False, False, True]))
    assert all(value == {"mean_error": 0, "mae": 1} for value in results)


def test_mutual_merges_do_not_deadlock(frequent_thread_switches):
    a, b = update_metric(sm.MAE(), 0, 1), update_metric(sm.MAE(), 0, 1)
    pool = ThreadPoolExecutor(2)
    merges = [
        pool.submit(lambda x=x, y=y: [x.merge(y) for _ in range(30)]) for x, y in ((a, b), (b, a))
    ]
    for future in merges:
        future.result(60)
    pool.shutdown()
    assert a.get() == b.get() == 1
    assert min(a.n, b.n) > 30


def test_a_slow_read_does_not_block_a_writer():
    class BlockingMetric(sm.MeanMetric):
        def term(self, y_true, y_pred):
            return y_pred

        def formula(self, mean):
            read_started.set()
            assert write_finished.wait(60)
            return mean

    read_started, write_finished, metric = (
        threading.Event(),
        threading.Event(),
        update_metric(BlockingMetric(), 0, 1.0),
    )
    with ThreadPoolExecutor(1) as pool:
        value = pool.submit(metric.get)
        assert read_started.wait(60)
        metric.update(np.zeros(99_999), np.full(99_999, 1.0 + 100_000))
        write_finished.set()
        assert value.result() == 1
    assert metric.get() == 100_000
