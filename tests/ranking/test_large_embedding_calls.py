"""`update_embeddings` above the default size thresholds, against NumPy."""

import numpy as np
import pytest
from helpers import approx_equal

import streammetrics as sm


@pytest.mark.parametrize("item_count", [100, 1000])
def test_embeddings_rank_one_relevant_item_per_query(item_count, rng):
    queries, vectors = rng.normal(size=(50, 8)), rng.normal(size=(item_count, 8))
    ranks = rng.integers(0, 20, 50)
    targets = np.argsort(-queries @ vectors.T, axis=1)[np.arange(50), ranks]
    metric = sm.MRR(10)
    metric.update_embeddings(targets, queries, vectors)
    assert metric.get() == approx_equal(np.mean((ranks < 10) / (ranks + 1)))
