"""Files, ranks and shards."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn import metrics as sk

import streammetrics as sm

from .harness import Benchmark, compare_times, create_memory_limit, create_scaling_limit

ROW_COUNT = 10_000_000


@dataclass
class SyncBenchmark:
    directory: Path
    name = "sync and get of 20 metrics, 2 ranks"

    def run(self):
        env = {
            **os.environ,
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "OMP_NUM_THREADS": "1",
        }
        command = [sys.executable, "-m", "benchmarks.sync_ranks", self.directory / "rendezvous"]
        ranks = [
            subprocess.Popen([*command, rank], env=env, stdout=subprocess.PIPE) for rank in "01"
        ]
        times, _ = (json.loads(rank.communicate(timeout=300)[0]) for rank in ranks)
        return compare_times(
            self.name, times["streammetrics"], "torchmetrics", times["torchmetrics"], 3
        )


def run_streammetrics(path):
    return [
        sm.evaluate("rmse", path, y_true="y", y_pred="p").get(),
        sm.evaluate("f1_macro", path, y_true="label", y_pred="y_hat").get(),
    ]


def run_sklearn(read_table, path):
    table = read_table(path)
    return [
        sk.root_mean_squared_error(table.y, table.p),
        sk.f1_score(table.label, table.y_hat, average="macro"),
    ]


def create_merge_workload(name, rng, shard_count):
    shards = []
    for i in range(shard_count):
        shard, (y, p) = (
            sm.GroupBy("rmse") if name == "GroupBy" else sm.ROCAUC(),
            rng.random((2, 50)),
        )
        shard.update(y < p, p, **({"by": np.arange(50) + 50 * i} if name == "GroupBy" else {}))
        shards.append(shard.to_bytes())
    return lambda: sm.merge(map(sm.from_bytes, shards)).get()


def generate_cases():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.normal(size=ROW_COUNT), "p": rng.normal(size=ROW_COUNT)})
    table["label"], table["y_hat"] = rng.integers(0, 10, (2, ROW_COUNT))
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        yield SyncBenchmark(directory)
        table.to_parquet(directory / "10M.parquet")
        table[: ROW_COUNT // 10].to_csv(directory / "1M.csv", index=False)
        table[: ROW_COUNT // 10].to_json(directory / "1M.jsonl", orient="records", lines=True)
        for file, read_table in (
            ("10M.parquet", pd.read_parquet),
            ("1M.csv", pd.read_csv),
            ("1M.jsonl", partial(pd.read_json, lines=True, precise_float=True)),
        ):
            peers = {"pandas and scikit-learn": partial(run_sklearn, read_table, directory / file)}
            yield Benchmark(
                f"RMSE and macro F1 from {file}",
                partial(run_streammetrics, directory / file),
                peers,
            )
        arrow_table = pa.Table.from_pandas(table)
        with pq.ParquetWriter(directory / "100M.parquet", arrow_table.schema) as writer:
            for _ in range(10):
                writer.write_table(arrow_table)
        for file in ("10M.parquet", "100M.parquet"):
            path = str(directory / file)
            workload = f"sm.evaluate('rmse', {path!r}, y_true='y', y_pred='p').get()\n"
            workload += f"sm.evaluate('f1_macro', {path!r}, y_true='label', y_pred='y_hat').get()"
            yield create_memory_limit(
                f"Whole process, RMSE and macro F1 from {file}", "", workload, 500, growth=False
            )
    for name in ("GroupBy", "ROCAUC"):
        yield create_scaling_limit(
            f"Merging 1,000 stored shards of {name}",
            partial(create_merge_workload, name, rng),
            1000,
        )
