"""Operating points, multi-label scores, clicks, quantiles and forecasts."""

import numpy as np

import streammetrics as sm

from ..harness import Benchmark, Limit
from . import classification, forecasting, regression
from .workloads import create_stream_workload, split_batches

GEOMETRIC_MEANS = {" 256 rows a batch": 4, " 1,000,000 rows a batch": 2}


def generate_batch_cases(batch_size, call_count, rng):
    row_count = batch_size * call_count
    binary_labels, scores = rng.integers(0, 2, row_count), rng.random(row_count)
    y_true, y_pred = rng.gamma(2, size=row_count), rng.gamma(2, size=row_count)
    labels, predicted_labels = rng.integers(0, 5, row_count), rng.integers(0, 5, row_count)
    samples = np.sort(rng.normal(size=(row_count, 10)))
    # Metric name: (input columns, workloads by peer name).
    specs = {
        **classification.create_binary_specs(binary_labels, scores, call_count),
        **classification.create_multiclass_specs(labels, predicted_labels, call_count),
        **regression.create_specs(y_true, y_pred, call_count),
        **forecasting.create_specs(y_true, samples, call_count),
    }
    for name, (columns, peers) in specs.items():
        workload = create_stream_workload(
            sm.GroupBy(name).metric.clone,
            split_batches(call_count, *columns),
            lambda metric: metric.get(),
        )
        yield Benchmark(
            f"{name}, {batch_size:,} rows a batch", workload, peers, 1, call_count, None
        )


def generate_cases():
    rng = np.random.default_rng(0)
    yield from generate_batch_cases(256, 400, rng)
    yield from generate_batch_cases(1_000_000, 1, rng)
    yield classification.create_multilabel_benchmark(rng)
    yield Limit(
        "Stored size of a capped quantile of 100M values",
        regression.measure_capped_quantile_size,
        2,
        " MB",
    )
