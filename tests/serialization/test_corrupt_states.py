"""Corrupt or malformed serialized states raise StoredStateError."""

import copy
import os
import struct

import numpy as np
import pytest
from helpers import update_metric
from metric_cases import METRIC_CASES, create_filled_metric
from stored_samples import create_sample_metrics

import streammetrics as sm
from streammetrics.errors import StoredStateError
from streammetrics.serialization import codec

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


def test_every_truncation_and_bit_flip_is_rejected():
    data = update_metric(sm.F1(average="macro"), ["a", "b"], ["a", "a"], [0.5, 2]).to_bytes()
    for size in range(len(data)):
        with pytest.raises(StoredStateError, match="truncated"):
            sm.from_bytes(data[:size])
    for bit in range(8 * len(data)):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        with pytest.raises(StoredStateError, match="damaged"):
            sm.from_bytes(flipped)
    with pytest.raises(StoredStateError, match="damaged"):
        sm.from_bytes(data + b"\n")


INVALID_VALUES = [
    None,
    -1,
    0,
    3,
    2**62,
    2**70,
    0.5,
    "x",
    [],
    {},
    (),
    True,
    np.zeros(0, int),
    np.ones((2, 2)),
]


def corrupt_state(value, rng):
    """Replaces one randomly chosen element of the decoded `value`."""
    if isinstance(value, codec.MetricConfig) and value.params:
        return value._replace(params=corrupt_state(value.params, rng))
    if isinstance(value, codec.Labels):
        if value.names and rng.random() < 0.5:
            return codec.Labels(value.codes, corrupt_state(value.names, rng))
        return codec.Labels(corrupt_state(value.codes, rng), value.names)
    if isinstance(value, (dict, list)) and value and rng.random() < 0.97:
        keys = list(value) if isinstance(value, dict) else range(len(value))
        key = "state" if "state" in keys and rng.random() < 0.8 else keys[rng.integers(len(keys))]
        value[key] = corrupt_state(value[key], rng)
        return value
    if isinstance(value, np.ndarray) and value.size and rng.random() < 0.8:
        if rng.random() < 0.3:
            return value[:-1]
        value.flat[rng.integers(value.size)] = rng.choice([-1, 0, 1, 64, 2**31, 2**62, -(2**63)])
        return value
    return copy.deepcopy(INVALID_VALUES[rng.integers(len(INVALID_VALUES))])


def read_and_merge(metric):
    """A state that loads must be usable, or raise only StreamMetricsError."""
    try:
        metric.get()
        sm.merge(metric, metric).to_bytes()
    except sm.StreamMetricsError:
        return


@pytest.mark.parametrize("name", [*METRIC_CASES, "buffers"])
def test_corrupt_data_with_a_valid_checksum_loads_or_is_rejected(name, rng):
    data = (
        create_sample_metrics()[name]
        if name == "buffers"
        else create_filled_metric(name, weighted=True)
    ).to_bytes()
    rejection_count = 0
    for _ in range(int(os.environ.get("STREAMMETRICS_CORRUPTIONS", 25))):
        try:
            metric = sm.from_bytes(codec.encode_value(corrupt_state(codec.decode_value(data), rng)))
        except StoredStateError:
            rejection_count += 1
        else:
            read_and_merge(metric)
    assert rejection_count


@pytest.mark.parametrize(
    "header",
    [
        b"[" * 100_000,
        b"[" * 50 + b"]" * 50,
        b'{"@array":["i8",1000000,1000000]}',
        b'{"@array":["O",0]}',
        b"9" * 5000,
        b"\xff",
        b'{"@eval":1}',
    ],
    ids=lambda header: repr(header[:20]),
)
def test_malformed_headers_are_rejected(header):
    with pytest.raises(StoredStateError):
        sm.from_bytes(codec.pack_frame(header, b""))


def test_oversized_declared_lengths_are_rejected_before_allocation():
    with pytest.raises(StoredStateError, match="truncated"):
        sm.from_bytes(struct.pack("<8sIQQI", codec.MAGIC, 1, 2**63, 2**63, 0))
