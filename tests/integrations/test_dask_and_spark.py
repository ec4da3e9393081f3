"""Evaluation on local Dask and Spark clusters that listen on loopback."""

import os
import signal
import sys
from pathlib import Path

import pytest
from evaluation_fixtures import EVALUATIONS, create_ratings, run_evaluation, update_in_one_pass
from helpers import approx_equal, update_metric

import streammetrics as sm

TABLE = create_ratings()
TESTS_DIRECTORY = str(Path(__file__).parents[1])


@pytest.fixture(scope="module")
def dask_client():
    distributed = pytest.importorskip("distributed")
    addresses = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.Client(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", **addresses
    ) as dask_client:
        yield dask_client


@pytest.fixture(scope="module")
def dask_frame(dask_client):
    """A persisted frame whose first partitions are empty."""
    frame = pytest.importorskip("dask.dataframe").from_pandas(
        create_ratings(3000).reindex(range(-900, 3000)), npartitions=13
    )
    frame = frame.map_partitions(lambda chunk: TABLE.loc[chunk.index[chunk.index >= 0]], meta=TABLE)
    return frame.persist()


@pytest.fixture(scope="module")
def spark_frame():
    sql = pytest.importorskip("pyspark.sql")
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    params = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "4",
        "spark.executorEnv.PYTHONPATH": TESTS_DIRECTORY,
    }
    with sql.SparkSession.builder.master("local[2]").config(map=params).getOrCreate() as spark:
        # Five countries leave some of the nine partitions empty.
        yield spark.createDataFrame(TABLE).repartition(9, "country").persist()


@pytest.fixture(params=["dask_frame", "spark_frame"])
def frame(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("name", EVALUATIONS)
def test_distributed_evaluation_is_bit_identical_to_one_pass(frame, name):
    assert run_evaluation(name, frame) == update_in_one_pass(name, TABLE)


def test_finish_finalizes_users_across_partitions(frame):
    for _ in range(2):
        assert run_evaluation("ranking", frame, finish=True) == update_in_one_pass(
            "ranking", TABLE, finish=True
        )


def test_tasks_and_units_match_local_evaluation(frame):
    tasks = sm.Tasks({"each": sm.PerUnit("mae"), "all": sm.GroupBy("rmse")})
    columns = {"y_true": "rating", "y_pred": "prediction", "unit": "user", "by": "country"}
    for finish in (False, True):
        expected = sm.evaluate(tasks, TABLE, finish=finish, **columns)
        assert sm.evaluate(tasks, frame, finish=finish, **columns) == expected


def test_spark_ml_vectors_are_read_as_class_scores(spark_frame, tmp_path):
    from pyspark.ml.linalg import Vectors

    rows = [(1, Vectors.dense([0.25, 0.75])), (0, Vectors.sparse(2, [0], [1.0]))]
    frame = spark_frame.sparkSession.createDataFrame(rows, ["y", "probability"])
    frame.write.parquet(str(tmp_path / "out"))
    expected = update_metric(sm.LogLoss(), [1, 0], [[0.25, 0.75], [1.0, 0.0]])
    for data in (frame, frame.toPandas(), tmp_path / "out"):
        assert sm.evaluate("log_loss", data, y_true="y", y_pred="probability") == expected


def test_invalid_distributed_evaluation_raises(frame):
    with pytest.raises(ValueError, match="order of rows"):
        sm.evaluate(sm.Rolling("mae", 5), frame, y_true="rating", y_pred="guess")
    with pytest.raises(ValueError, match="no column is named 'stars'"):
        sm.evaluate("mae", frame, y_true="stars", y_pred="guess")
    with pytest.raises(ValueError, match=r"column 'rating'.*average"):
        sm.evaluate("f1", frame, y_true="rating", y_pred="guess")


def kill_worker_once(partition, marker):
    if 1500 in partition.index and not marker.exists():
        marker.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)
    return partition


def test_evaluation_survives_a_killed_dask_worker(dask_client, tmp_path):
    frame = pytest.importorskip("dask.dataframe").from_pandas(TABLE, npartitions=20)
    frame = frame.map_partitions(kill_worker_once, tmp_path / "died", meta=TABLE)
    assert run_evaluation("regression", frame) == update_in_one_pass("regression", TABLE)
    assert int((tmp_path / "died").read_text()) != os.getpid()


def test_dask_shows_progress_on_a_terminal(dask_frame, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert run_evaluation("auc", dask_frame) == update_in_one_pass("auc", TABLE)
    captured = capsys.readouterr()
    assert ("Completed" in captured.err, captured.out) == (True, "")


def test_documented_parameters_reproduce_spark_ranking_metrics(spark_frame, rng):
    """This checks a table in docs/ranking.md."""
    from pyspark.mllib.evaluation import RankingMetrics

    lists = [rng.permutation(12)[: rng.integers(1, 9)].tolist() for _ in range(30)]
    targets = [rng.permutation(12)[: rng.integers(0, 8)].tolist() for _ in range(30)]
    baseline = RankingMetrics(
        spark_frame.sparkSession.sparkContext.parallelize(list(zip(lists, targets)), 2)
    )
    for metric, expected in [
        (sm.PrecisionAtK(5, empty="zero"), baseline.precisionAt(5)),
        (sm.RecallAtK(5, empty="zero"), baseline.recallAt(5)),
        (sm.NDCG(5, empty="zero"), baseline.ndcgAt(5)),
        (sm.MAP(5, empty="zero", denominator="min"), baseline.meanAveragePrecisionAt(5)),
        (sm.MAP(99, empty="zero"), baseline.meanAveragePrecision),
    ]:
        assert update_metric(metric, targets, lists).get() == approx_equal(expected)
