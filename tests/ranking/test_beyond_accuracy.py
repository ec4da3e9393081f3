"""Catalog coverage, novelty, diversity and the Gini coefficient."""

import numpy as np
import pytest
from helpers import approx_equal, update_metric
from scipy import spatial

import streammetrics as sm


def test_catalog_coverage_counts_distinct_items():
    metric = update_metric(
        sm.CatalogCoverage(2, n_items=5), [set(), {"a"}], [["a", "b", "c"], ["b", "d"]]
    )
    assert metric.get() == 3 / 5
    with pytest.raises(ValueError, match="n_items is 5"):
        update_metric(metric, [set(), set()], [["x", "y"], ["z"]]).get()


def test_novelty_diversity_and_gini_match_their_definitions(rng):
    lists, popularity, vectors = (
        np.array([rng.permutation(20)[:6] for _ in range(30)]),
        rng.random(20),
        rng.normal(size=(20, 3)),
    )
    top, targets = lists[:, :4], [set()] * 30
    assert sm.Novelty(4, popularity)(targets, lists) == approx_equal(
        -np.log2(popularity[top]).mean()
    )
    assert sm.Diversity(4, dict(enumerate(vectors)))(targets, lists) == approx_equal(
        np.mean([spatial.distance.pdist(vectors[row], "cosine") for row in top])
    )
    counts = np.bincount(top.ravel(), minlength=25)
    assert sm.Gini(4, 25)(targets, lists) == approx_equal(
        np.abs(counts[:, None] - counts).mean() / counts.mean() / 2
    )
