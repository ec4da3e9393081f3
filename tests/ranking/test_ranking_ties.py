"""Tie handling in ranking metrics."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from helpers import approx_equal, update_with_rows, update_with_scores
from ranking_fixtures import create_ranking_metrics

import streammetrics as sm


def compute_expected_metrics(relevance, ranking, k):
    """Compute each metric of one user's ranking from its definition."""
    relevant = {item for item, gain in relevance.items() if gain > 0}
    hits = [item in relevant for item in ranking[:k]]
    precisions = sum(sum(hits[: i + 1]) / (i + 1) for i, hit in enumerate(hits) if hit)

    def compute_dcg(gains):
        return sum(gain / math.log2(i + 2) for i, gain in enumerate(gains[:k]))

    gains, best = (
        [max(relevance.get(item, 0), 0) for item in ranking],
        sorted((relevance[i] for i in relevant), reverse=True),
    )
    return {
        "hit": float(any(hits)),
        "precision": sum(hits) / k,
        "recall": sum(hits) / len(relevant),
        "mrr": 1 / (hits.index(True) + 1) if any(hits) else 0,
        "map": precisions / len(relevant),
        "map_min": precisions / min(k, len(relevant)),
        "dcg": compute_dcg(gains),
        "ndcg": compute_dcg(gains) / compute_dcg(best),
        "ndcg_exp": compute_dcg([2**g - 1 for g in gains]) / compute_dcg([2**g - 1 for g in best]),
    }


@pytest.mark.parametrize("seed", range(40))
def test_tied_scores_give_the_mean_over_all_orders(seed):
    rng = np.random.default_rng(seed)
    item_count, k = int(rng.integers(1, 7)), int(rng.integers(1, 7))
    scores, relevance = (
        rng.integers(0, 3, item_count) * 1.0,
        dict(enumerate(rng.choice([0, 0, 1, 2.5, 3], item_count).tolist())),
    )
    relevance[int(rng.integers(item_count))] = 2
    orders = [
        o
        for o in itertools.permutations(range(item_count))
        if (np.diff(scores[list(o)]) <= 0).all()
    ]
    expected = (
        pd.DataFrame([compute_expected_metrics(relevance, order, k) for order in orders])
        .mean()
        .to_dict()
    )
    metric = update_with_scores(create_ranking_metrics(k), [relevance], scores[None])
    assert metric.get() == approx_equal(expected)
    assert (
        update_with_rows(
            create_ranking_metrics(k), 0, list(relevance), scores, list(relevance.values())
        ).get()
        == metric.get()
    )
    assert update_with_scores(
        create_ranking_metrics(k, ties="id"), relevance, scores
    ).get() == approx_equal(compute_expected_metrics(relevance, max(orders), k))


@pytest.mark.parametrize("item", range(5))
def test_ties_do_not_inflate_a_constant_scorer(item):
    def compute_values(**params):
        return [
            update_with_scores(cls(2, **params), [{item}], np.zeros((1, 5))).get()
            for cls in (sm.HitRate, sm.MRR)
        ]

    assert compute_values() == approx_equal([2 / 5, 3 / 10])
    assert compute_values(ties="id") == {4: [1, 1], 3: [1, 0.5]}.get(item, [0, 0])
