"""Negative relevance counts as judged for `Judged` and as unjudged for `Bpref`."""

import numpy as np
import pytest
from helpers import approx_equal, update_metric

import streammetrics as sm


def test_an_item_with_negative_relevance_is_judged():
    assert sm.Judged(2)({"a": 1, "spam": -2}, ["spam", "a"]) == 1


def test_every_update_method_agrees_with_ir_measures(rng):
    ir_measures = pytest.importorskip("ir_measures")
    items, scores = [f"d{i}" for i in range(12)], rng.random((30, 12))
    targets = [
        dict(zip(rng.permutation(items).tolist(), [1, *rng.integers(-2, 3, 7).tolist()]))
        for _ in scores
    ]
    qrels = {str(user): relevance for user, relevance in enumerate(targets)}
    run = {str(user): dict(zip(items, row)) for user, row in enumerate(scores.tolist())}
    measures = {
        "judged@5": ir_measures.Judged @ 5,
        "bpref": ir_measures.Bpref,
        "ndcg@5": ir_measures.nDCG @ 5,
        "r_precision": ir_measures.Rprec,
    }
    values = ir_measures.calc_aggregate(measures.values(), qrels, run)
    expected = approx_equal({name: values[measure] for name, measure in measures.items()})
    by_user, by_scores, by_vectors, by_log, by_batch = (
        sm.Metrics(list(measures)) for _ in range(5)
    )
    rankings = [[items[i] for i in np.argsort(-row)] for row in scores]
    for user, (relevance, ranking) in enumerate(zip(targets, rankings)):
        by_user.update(relevance, ranking)
        by_log.update_rows(user, items, score=scores[user])
        by_log.update_rows(user, list(relevance), relevance=np.float32(list(relevance.values())))
    by_scores.update_scores(targets, scores, items=items)
    by_vectors.update_embeddings(targets, scores, np.eye(12), items=items)
    loaded = sm.from_bytes(by_log.to_bytes())
    for metric in (
        by_user,
        by_scores,
        by_vectors,
        loaded,
        update_metric(by_batch, targets, rankings),
    ):
        assert metric.get() == expected
    assert sm.evaluate(list(measures), run, qrels=qrels).get() == expected
