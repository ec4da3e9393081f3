"""Small calls, which kernels apply in blocks, give the same bits as one batch."""

import numpy as np
import pytest
from block_cases import INNER_METRICS, WRAPPERS
from helpers import update_metric

import streammetrics as sm
from streammetrics.testing import same_bits

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*max_bins")]

BATCH_SIZES = [1, 1, 2, 7, 47, 48, 255, 256, 257, 700, 3, 1, 1, 5000, 1, 30] * 3


@pytest.mark.parametrize("is_weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("inner", INNER_METRICS)
def test_a_read_after_each_call_equals_one_batch(inner, wrapper, is_weighted, rng):
    (metric, generate_columns), (wrap, names), row_count = (
        INNER_METRICS[inner],
        WRAPPERS[wrapper],
        sum(BATCH_SIZES),
    )
    strings = np.array([f"u{i}" if i % 50 else str(i) for i in range(90)])
    keys = {
        "by": strings[rng.zipf(1.7, row_count) % 90],
        "unit": strings[rng.zipf(2.5, row_count) % 90]
        if is_weighted
        else rng.zipf(1.7, row_count) % 90,
        "t": np.repeat(np.arange(len(BATCH_SIZES)), BATCH_SIZES)
        - 30.0 * (rng.random(row_count) < 0.01),
        "w": rng.choice([0, 1, 0.1, 3e9], row_count),
    }
    columns, streamed = generate_columns(rng, row_count), wrap(metric)

    def apply_rows(metric, rows):
        keywords = {name: keys[name][rows] for name in (*names, *["w"] * is_weighted)}
        return update_metric(metric, *(column[rows] for column in columns), **keywords)

    for call_index, stop in enumerate(np.cumsum(BATCH_SIZES)):
        value = apply_rows(streamed, slice(stop - BATCH_SIZES[call_index], stop)).get()
        if call_index % 5 == 1 or stop == row_count:
            assert same_bits(value, (batch := apply_rows(streamed.clone(), slice(stop))).get()), (
                call_index
            )
    assert streamed == batch


@pytest.mark.parametrize("wrapper", ["groups", "rolling", "window", "window of groups"])
@pytest.mark.parametrize("inner", ["errors", "labels", "binary", "classes"])
def test_a_long_stream_with_infrequent_reads_equals_one_batch(inner, wrapper, rng):
    (metric, generate_columns), (wrap, names), row_count = (
        INNER_METRICS[inner],
        WRAPPERS[wrapper],
        400_000,
    )
    columns, keys = (
        generate_columns(rng, row_count),
        {"by": rng.integers(0, 9, row_count), "t": np.arange(row_count) / 9000},
    )
    streamed = wrap(metric)
    for start in range(0, row_count, 2000):
        rows = slice(start, start + 2000)
        streamed.update(*(column[rows] for column in columns), **{k: keys[k][rows] for k in names})
        if start in (2000, 200_000, 202_000):
            streamed.get()
    batch = update_metric(wrap(metric), *columns, **{name: keys[name] for name in names})
    assert same_bits(streamed.get(), batch.get())
    assert streamed == batch


@pytest.mark.parametrize("width", [3, 31, 32, 100, 257, 700])
def test_argmax_is_the_first_maximum_among_ties_and_signed_zeros(width, rng):
    scores = rng.choice(
        [-2.0, -1.0, -0.0, 0.0, 1e-310], (200, width), p=[0.5, 0.48, 0.009, 0.01, 0.001]
    )
    targets, streamed = scores.argmax(axis=1), sm.Metrics(["accuracy", sm.TopKAccuracy(1)])
    for row in range(200):
        update_metric(streamed, targets[row : row + 1], scores[row : row + 1]).get()
    assert set(streamed.get().values()) == set(streamed.clone()(targets, scores).values()) == {1.0}


@pytest.mark.parametrize("width", [3, 16, 100, 1000])
@pytest.mark.parametrize("limit", [0.95, 1.05])
def test_probabilities_near_the_tolerance_are_summed_in_index_order(limit, width, rng):
    buffered = sm.LogLoss()
    for offset in [0.0, 1e-16, 1e-14, 1e-12, 1e-10, 1e-6]:
        for total in (limit - offset, limit + offset):
            row = rng.dirichlet(np.full(width, 5.0)) * total
            for _ in range(3):
                buffered.update([0], np.full((1, width), 1 / width))
            for metric in (buffered, sm.LogLoss()):
                if abs(np.cumsum(row)[-1] - 1.0) <= 0.05:
                    assert metric.n + 1 == update_metric(metric, [0], row[None]).n
                else:
                    with pytest.raises(ValueError, match="probabilit"):
                        metric.update([0], row[None])
