"""Buffered calls against the batch path of a loaded metric."""

import datetime as dt
import math
import os
import uuid

import numpy as np
import pytest
from helpers import select_rows
from metric_cases import METRIC_CASES, ROW_COUNT, create_arguments

import streammetrics as sm
from streammetrics.testing import same_bits

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")

EDGE_VALUES = [
    None, math.nan, math.inf, -math.inf, -1, 0, 1, 2, 7, -0.0, 0.5, 1.5, -1.0, 1e-200, 1e200,
    2**53 + 1, 2**70, -(2**63), True, "cat", "1", "", np.float32(0.25), np.int64(1), np.str_("dog"),
    (), (1,), ("a", 2), [], [0.5, 0.5], [1, 2, 3], {}, {0: 0.5, 1: 0.5}, {"cat": 1.0}, {1, 2},
    dt.date(2020, 1, 2), dt.datetime(1970, 1, 1, 0, 3), np.ones(4) / 4, uuid.UUID(int=5),
]  # fmt: skip


def generate_edge_call(rng, columns, keywords):
    """A row or a small batch, with one edge value in 70% of calls."""
    is_flat = all(isinstance(c, list) or c.ndim == 1 for c in columns)
    is_single = is_flat and rng.random() < 0.5
    rows = (
        int(rng.integers(ROW_COUNT))
        if is_single
        else rng.integers(0, ROW_COUNT, rng.integers(1, 4)).tolist()
    )
    arguments, keys = select_rows(columns, keywords, rows)
    if rng.random() < 0.7:
        locations = [(arguments, i) for i in range(len(arguments))] + [
            (keys, name) for name in {*keys, "w"}
        ]
        container, index = sorted(locations, key=lambda location: str(location[1]))[
            rng.integers(len(locations))
        ]
        if (
            not is_single
            and index in (range(len(arguments)) if container is arguments else keys)
            and rng.random() < 0.8
        ):
            container[index] = (
                container[index].tolist()
                if isinstance(container[index], np.ndarray)
                else container[index]
            )
            container, index = container[index], 0
            if isinstance(container[0], list) and container[0] and rng.random() < 0.7:
                container[0] = list(container[0])
                container = container[0]
        container[index] = EDGE_VALUES[rng.integers(len(EDGE_VALUES))]
    return arguments, keys


def try_update(metric, arguments, keys):
    try:
        metric.update(*arguments, **keys)
    except sm.StreamMetricsError:
        return False
    return True


@pytest.mark.parametrize("name", METRIC_CASES)
def test_a_call_is_buffered_only_if_the_batch_path_accepts_it(name, rng):
    columns, keywords = create_arguments(name, weighted=len(name) % 2)
    if "by" in keywords:
        keywords["by"] = [("NL", None, ("a", 2))[i] for i in rng.integers(0, 3, ROW_COUNT)]
    streamed, unbuffered, accepted_count = (
        METRIC_CASES[name][0].clone(),
        METRIC_CASES[name][0].clone(),
        0,
    )
    for step in range(int(os.environ.get("STREAMMETRICS_CALLS", 50))):
        arguments, keys = generate_edge_call(rng, columns, keywords)
        unbuffered = sm.from_bytes(unbuffered.to_bytes())  # It has no buffer yet.
        is_accepted = try_update(streamed, arguments, keys)
        assert is_accepted == try_update(unbuffered, arguments, keys), (arguments, keys)
        accepted_count += is_accepted
        if step % 7 > 4:
            try:
                assert same_bits(streamed.get(), unbuffered.get()), (arguments, keys)
            except sm.StreamMetricsError:
                assert "catalog" in name or "rankings" in name
    assert streamed == unbuffered
    assert accepted_count >= 5


@pytest.mark.parametrize("name", METRIC_CASES)
def test_small_calls_are_buffered(name):
    columns, keywords = create_arguments(name)
    keywords |= {"by": ["a"] * ROW_COUNT} if "by" in keywords else {}
    metric, max_buffered_count = METRIC_CASES[name][0].clone(), 0
    for start_index in range(0, ROW_COUNT, 2):
        arguments, keys = select_rows(columns, keywords, [start_index, start_index + 1])
        metric.update(*arguments, **keys)
        max_buffered_count = max(
            max_buffered_count, metric._core.buffered_state.buffer.buffered_row_count
        )
    assert max_buffered_count or np.ndim(columns[-1]) > 2
