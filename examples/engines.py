"""The same evaluation on pandas and on an engine, with bit-identical results.

python examples/engines.py dask
python examples/engines.py spark
"""

import os
import sys

import numpy as np
import pandas as pd

import streammetrics as sm


def generate_clicks(row_count=50_000):
    rng = np.random.default_rng(0)
    user, score = rng.integers(0, 1000, row_count), rng.beta(1, 8, row_count)
    country = np.array(["BR", "NA", "NL"])[user % 3]
    columns = {
        "user": user,
        "item": rng.integers(0, 5000, row_count),
        "country": country,
        "score": score,
    }
    return pd.DataFrame({**columns, "clicked": (rng.random(row_count) < score) * 1})


def evaluate_clicks(data):
    by_country = sm.GroupBy(sm.Metrics(["log_loss", "roc_auc"]))
    return (
        sm.evaluate(by_country, data, y_true="clicked", y_pred="score", by="country"),
        sm.evaluate(
            "ndcg@10",
            data,
            user="user",
            item="item",
            score="score",
            relevance="clicked",
            finish=True,
        ),
    )


def evaluate_on_dask(table):
    import dask.dataframe as dd
    from distributed import Client

    loopback_config = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with Client(n_workers=2, threads_per_worker=1, processes=True, **loopback_config):
        return evaluate_clicks(dd.from_pandas(table, npartitions=10))


def evaluate_on_spark(table):
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    loopback_config = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    with SparkSession.builder.master("local[2]").config(map=loopback_config).getOrCreate() as spark:
        return evaluate_clicks(spark.createDataFrame(table).repartition(10))


if __name__ == "__main__":
    engines = {"dask": evaluate_on_dask, "spark": evaluate_on_spark}
    if len(sys.argv) != 2 or sys.argv[1] not in engines:
        raise SystemExit(__doc__)
    clicks = generate_clicks()
    results = engines[sys.argv[1]](clicks)
    print(*results, sep="\n")
    if results != evaluate_clicks(clicks):
        raise SystemExit("The engine's results differ from one pass.")
    print(f"{sys.argv[1]} agrees with one pass, to the bit.")
