"""`sync` and `ShardSampler`, in processes that communicate over loopback."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from helpers import approx_equal, create_loopback_environment, update_metric
from metric_cases import create_filled_metric

import streammetrics as sm

torch = pytest.importorskip("torch")
import distributed_worker  # noqa: E402

from streammetrics.integrations.torch import ShardSampler, sync  # noqa: E402


def run_ranks(scenario, world_size, output_directory):
    env = {**create_loopback_environment(), "WORLD_SIZE": str(world_size), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, distributed_worker.__file__, scenario, output_directory]
    processes = [
        subprocess.Popen(command, env={**env, "RANK": str(r), "LOCAL_RANK": str(r)})
        for r in range(world_size)
    ]
    try:
        assert [process.wait(300) for process in processes] == [0] * world_size
    finally:
        for process in processes:
            process.kill()
    return [
        pickle.loads((output_directory / f"rank{rank}").read_bytes()) for rank in range(world_size)
    ]


def test_sync_merges_three_gloo_ranks_with_one_idle(tmp_path):
    results = run_ranks("gloo", 3, tmp_path)
    for name in distributed_worker.SYNCED_CASES:
        assert [result[name] for result in results] == [
            create_filled_metric(name, weighted=True)
        ] * 3
    assert [result["mae"] for result in results[:2]] == [(2, 4, 2), (2, 4, 1)]
    assert [result["max_error"][:2] for result in results[:2]] == [(3, 8)] * 2
    assert [(result["mean"].get(), result["mean"].n) for result in results[:2]] == [(4, 5)] * 2


def test_lightning_logs_and_resumes(tmp_path):
    pytest.importorskip("lightning")
    for seen, logs in run_ranks("lightning", 2, tmp_path):
        assert seen == update_metric(sm.Mean(), np.tile(np.arange(8) ** 2, 3))
        assert logs == approx_equal({"val/mae": 13, "val/quantile_loss_at_0.9": 11.7}, 1e-6)
    assert "val/mae" in next(tmp_path.rglob("metrics.csv")).read_text()


def test_a_torchmetrics_module_syncs_on_two_ranks(tmp_path):
    pytest.importorskip("lightning")
    from lightning_fixtures import Classifier, create_dataset

    from streammetrics.integrations.torchmetrics import TorchMetric

    x, y = create_dataset().tensors
    expected = update_metric(sm.F1("macro"), y, Classifier(TorchMetric).layer(x))
    for value, seen, message in run_ranks("torchmetrics", 2, tmp_path):
        assert (value, seen, seen.n) == (expected.get(), expected, 397)
        assert "rank 1" in message and "call 1" in message


def test_sync_and_sampler_work_without_a_process_group():
    metric = update_metric(sm.MAE(), 0, 1)
    assert sync(metric) == metric
    assert sync(metric) is not metric
    assert list(ShardSampler(range(3))) == [0, 1, 2]


def test_the_sampler_assigns_each_row_to_one_rank():
    samplers = [ShardSampler(range(10), 4, rank, shuffle=True) for rank in range(4)]
    first = [list(sampler) for sampler in samplers]
    assert sorted(row for shard in first for row in shard) == list(range(10))
    assert list(map(len, samplers)) == list(map(len, first))
    samplers[0].set_epoch(1)
    assert list(samplers[0]) != first[0]
