"""Start-up, memory and growth."""

import os
import subprocess
import tempfile
import time
from functools import partial

import numpy as np

import streammetrics as sm

from .batches import run_streammetrics
from .harness import Benchmark, Limit, create_memory_limit, create_scaling_limit, run_python

FIRST_RUN_SCRIPT = """
import numpy as np, streammetrics as sm
for metric, dtype in (sm.MSE(), float), (sm.F1(average="macro"), int):
    y, p = np.ones((2, 2000), dtype)
    for _ in range(3):
        metric.update(y, p)
    metric.get()
"""
FIRST_FIT_SCRIPT = """
import time, torch, lightning as pl, streammetrics as sm
from streammetrics.integrations.torchmetrics import TorchMetric

class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.accuracy = torch.nn.Linear(8, 10), TorchMetric("accuracy")
        names = ["accuracy", "f1_macro", "log_loss"]
        self.metrics = TorchMetric(sm.Metrics(names, from_logits=True))

    def training_step(self, batch):
        self.accuracy(logits := self.layer(batch[0]), batch[1])
        self.log("accuracy", self.accuracy)
        return torch.nn.functional.cross_entropy(logits, batch[1])

    def validation_step(self, batch):
        self.metrics.update(self.layer(batch[0]), batch[1])

    def on_validation_epoch_end(self):
        self.log_dict(self.metrics.compute())
        self.metrics.reset()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

data = torch.utils.data.DataLoader([(torch.randn(8), i % 10) for i in range(3200)], 32)
options = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer = pl.Trainer(max_epochs=3, enable_model_summary=False, **options)
start = time.perf_counter()
trainer.fit(Model(), data, data)
print(time.perf_counter() - start)
"""
RANKING_SETUP_SCRIPT = """
def add_users(metric, first, count):
    users = np.arange(first, first + count)
    scored = np.repeat(users, 100)
    metric.update_rows(scored, np.tile(np.arange(100), count), score=rng.random(len(scored)))
    metric.update_rows(np.repeat(users, 5), np.tile(np.arange(0, 200, 40), count), relevance=1)
m = sm.NDCG(10); add_users(m, 0, 10_000); m.get(); m.reset()
"""


def run_in_new_process(module, arguments):
    return float(
        run_python(f"import {module} as lib; m = lib.MAE(); m.update({arguments}); print(m.get())")
    )


def measure_first_run():
    with tempfile.TemporaryDirectory() as cache_directory:
        start = time.perf_counter()
        run_python(FIRST_RUN_SCRIPT, env={**os.environ, "NUMBA_CACHE_DIR": cache_directory})
        assert os.listdir(cache_directory), "the batches were too small to compile anything"
        return time.perf_counter() - start


def measure_fit_compile_time():
    with tempfile.TemporaryDirectory() as cache_directory:
        options = {
            "env": {**os.environ, "NUMBA_CACHE_DIR": cache_directory},
            "stderr": subprocess.DEVNULL,
        }
        cold, warm = (float(run_python(FIRST_FIT_SCRIPT, **options)) for _ in range(2))
        return cold - warm


def create_auc_workload(row_count):
    y, p = np.random.default_rng(0).random((2, row_count // 256, 256))
    return partial(run_streammetrics, sm.ROCAUC, list(zip(y < p, p)))


def generate_cases():
    peers = {"river": partial(run_in_new_process, "river.metrics", "1.0, 3.0")}
    for description, arguments in (
        ("one row", "1.0, 3.0"),
        ("a batch of 256", "[1.0] * 256, [3.0] * 256"),
        ("a batch of 10,000", "[1.0] * 10_000, [3.0] * 10_000"),
    ):
        workload = partial(run_in_new_process, "streammetrics", arguments)
        yield Benchmark(f"A new process: import, {description}, get", workload, peers, 1)
    yield Limit("First run with nothing compiled: MSE and macro F1", measure_first_run, 5, " s")
    yield Limit(
        "Compiling in a first Lightning fit of 600 batches", measure_fit_compile_time, 5.5, " s"
    )
    yield create_scaling_limit(
        "Exact ROCAUC of 1M rows in batches of 256", create_auc_workload, 1_000_000
    )
    yield create_memory_limit(
        "Memory growth over 100M regression rows",
        "m = sm.Metrics(['rmse', 'mae', 'r2']); y, p = rng.random((2, 100_000))\n"
        "m.update(y, p); m.get()",
        "for _ in range(1000): m.update(y, p)\nassert m.n > 10**8",
        5,
    )
    yield create_memory_limit(
        "Memory for macro F1 of 50,000 classes, 1M rows, 30% wrong",
        "y, other = rng.integers(0, 50_000, (2, 10**6))\n"
        "p = np.where(rng.random(10**6) < 0.7, y, other)\n"
        "m = sm.F1(average='macro'); m.update(y[:9], p[:9]); m.get(); m.reset()",
        "m.update(y, p); m.get()",
        100,
    )
    yield create_memory_limit(
        "Memory for GroupBy(RMSE) of 1M groups, 10M rows",
        "y, p = rng.normal(size=(2, 10**7)); by = rng.integers(0, 10**6, 10**7)\n"
        "m = sm.GroupBy('rmse'); m.update(y[:9], p[:9], by=by[:9]); m.overall(); m.reset()",
        "m.update(y, p, by=by); m.overall()",
        200,
    )
    yield create_memory_limit(
        "Whole process, 1M open users with 105 rows each",
        RANKING_SETUP_SCRIPT,
        "for first in range(0, 10**6, 10_000): add_users(m, first, 10_000)\nassert m.n == 10**6",
        1000,
        growth=False,
    )
    yield create_memory_limit(
        "Memory growth over 105M log rows, with finish after each 1M",
        RANKING_SETUP_SCRIPT,
        "for first in range(0, 10**6, 10_000): add_users(m, first, 10_000); m.finish()\n"
        "assert m.n == 10**6",
        100,
    )
