"""Evaluations that produce a table with counts."""

import os
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
from sklearn import metrics as sk

import streammetrics as sm

from .harness import Benchmark, create_memory_limit

GEOMETRIC_MEANS = {" keys": 1.5}


def create_group_benchmark(name, keys, rng):
    frame = pl.DataFrame({"k": keys, "y": rng.random(len(keys)), "p": rng.random(len(keys))})
    arrow_table = frame.to_arrow()
    query = "select k, count(*) as n, sqrt(avg((y - p) * (y - p))) as v from rows group by k"
    rmse = ((pl.col("y") - pl.col("p")) ** 2).mean().sqrt()
    return Benchmark(
        f"RMSE by group, 5M rows, {name} keys",
        lambda: sm.table(sm.evaluate(sm.GroupBy("rmse"), frame, y_true="y", y_pred="p", by="k"))[
            "rmse"
        ].mean(),
        {
            "DuckDB": lambda: (
                duckdb.from_arrow(arrow_table).query("rows", query).fetchnumpy()["v"].mean()
            ),
            "Polars": lambda: frame.group_by("k").agg(pl.len(), v=rmse)["v"].mean(),
        },
        target=1,
    )


def create_grouped_auc_benchmark(rng, row_count=1_000_000):
    frame = pl.DataFrame(
        {
            "u": rng.integers(0, 50_000, row_count),
            "y": rng.integers(0, 2, row_count),
            "p": rng.random(row_count),
        }
    )
    positive_count = pl.col("y").sum()
    auc = ((pl.col("p").rank() * pl.col("y")).sum() - positive_count * (positive_count + 1) / 2) / (
        positive_count * (pl.len() - positive_count)
    )
    return Benchmark(
        "Grouped AUC, 1M rows, 50,000 users",
        lambda: sm.table(
            sm.evaluate(sm.PerUnit("roc_auc"), frame, y_true="y", y_pred="p", unit="u")
        )["roc_auc"][0],
        {"Polars": lambda: frame.group_by("u").agg(v=auc)["v"].drop_nans().mean()},
    )


def generate_file_cases(directory, rng, row_count=2_000_000):
    y, p, (a, b) = rng.random(row_count), rng.random(row_count), rng.integers(0, 10, (2, row_count))
    frame = pd.DataFrame({"y": y, "p": p, "a": a, "b": b, "c": a % 2})
    frame.to_parquet(directory / "a.parquet")
    pl.DataFrame({"y": y, "p": p}).write_csv(directory / "a.csv")
    tasks = sm.Tasks({"r": "rmse", "f": "f1_macro", "a": "roc_auc"})
    columns = {"y_true": {"r": "y", "f": "a", "a": "c"}, "y_pred": {"r": "p", "f": "b", "a": "p"}}

    def run_sklearn():
        table = pd.read_parquet(directory / "a.parquet")
        return (
            sk.root_mean_squared_error(table.y, table.p),
            sk.f1_score(table.a, table.b, average="macro"),
            sk.roc_auc_score(table.c, table.p),
        )

    yield Benchmark(
        "Tasks of RMSE, macro F1 and AUC from Parquet, 2M rows",
        lambda: list(sm.evaluate(tasks, directory / "a.parquet", **columns).get().values()),
        {"pandas": run_sklearn},
        target=8,
    )
    yield Benchmark(
        "RMSE from CSV, 2M rows",
        lambda: sm.evaluate("rmse", directory / "a.csv", y_true="y", y_pred="p").get(),
        {"pandas": lambda: sk.root_mean_squared_error(*pd.read_csv(directory / "a.csv").values.T)},
        target=1,
    )


class SparkBenchmark:
    name = "Grouped MAE on Spark, 5M rows"

    def run(self):
        os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
        from pyspark.sql import SparkSession
        from pyspark.sql import functions as f

        loopback_config = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
        }
        ui_config = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
        with (
            SparkSession.builder.master("local[2]")
            .config(map=loopback_config | ui_config)
            .getOrCreate() as spark
        ):
            rows = (
                spark.range(5_000_000)
                .select(f.expr("id % 100 as k"), f.rand(1).alias("y"), f.rand(2).alias("p"))
                .persist()
            )
            return Benchmark(
                self.name,
                lambda: sm.table(
                    sm.evaluate(sm.GroupBy("mae"), rows, y_true="y", y_pred="p", by="k")
                )["mae"].mean(),
                {
                    "Spark": lambda: np.mean(
                        [
                            row[2]
                            for row in rows.groupBy("k")
                            .agg(f.count("*"), f.avg(f.abs(rows.y - rows.p)))
                            .collect()
                        ]
                    )
                },
                target=0.5,
            ).run()


def generate_cases():
    rng, row_count = np.random.default_rng(0), 5_000_000
    yield create_group_benchmark("100", rng.integers(0, 100, row_count), rng)
    yield create_group_benchmark("50,000", rng.integers(0, 50_000, row_count), rng)
    yield create_group_benchmark(
        "1M scattered", rng.integers(0, 2**60, 10**6)[rng.integers(0, 10**6, row_count)], rng
    )
    yield create_group_benchmark(
        "1,000 string", pl.Series(rng.integers(0, 1000, row_count)).cast(pl.String), rng
    )
    yield create_grouped_auc_benchmark(rng)
    with tempfile.TemporaryDirectory() as directory:
        yield from generate_file_cases(Path(directory), rng)
    yield SparkBenchmark()
    yield create_memory_limit(
        "Memory growth of grouped AUC over 100M rows, with finish",
        "m = sm.PerUnit('roc_auc'); p = rng.random(10**6); y = p > rng.random(10**6)\n"
        "u = np.arange(10**6) // 20; m.update(y, p, unit=u); m.finish()",
        "for i in range(100): m.update(y, p, unit=u + i * 10**6); m.finish()",
        100,
    )
