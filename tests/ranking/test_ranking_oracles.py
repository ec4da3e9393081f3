"""Ranking metrics compared with other implementations."""

from collections import defaultdict

import pytest
from helpers import approx_equal, update_with_scores
from sklearn import metrics as sk

import streammetrics as sm

TREC_METRIC_CLASSES = {
    "P": sm.PrecisionAtK,
    "recall": sm.RecallAtK,
    "ndcg_cut": sm.NDCG,
    "map_cut": sm.MAP,
    "success": sm.HitRate,
}


def create_trec_metrics(measures):
    members = {"recip_rank": sm.MRR(10**6, ties="id")}
    for measure in measures:
        family, _, k = measure.rpartition("_")
        if family in TREC_METRIC_CLASSES:
            members[measure] = TREC_METRIC_CLASSES[family](int(k), ties="id")
    return sm.Metrics(members)


def test_dcg_and_ndcg_match_scikit_learn(score_matrix, rng):
    relevance, scores, _ = score_matrix
    w = rng.random(70)
    for cls, oracle in ((sm.NDCG, sk.ndcg_score), (sm.DCG, sk.dcg_score)):
        expected = oracle(relevance, scores, k=10, sample_weight=w)
        assert update_with_scores(
            cls(10, empty="zero"), relevance, scores, w=w
        ).get() == approx_equal(expected)


def test_metrics_match_published_trec_eval_results(trec_directory):
    def read_fields(name):
        return [line.split() for line in (trec_directory / name).read_text().splitlines()]

    published = {
        measure: value for measure, query, value in read_fields("out.test.a") if query == "all"
    }
    metric = create_trec_metrics(published)
    query, _, document, _, score, _ = zip(*read_fields("results.test"))
    metric.update_rows(query, document, score=list(map(float, score)))
    query, _, document, relevance = zip(*read_fields("qrels.test"))
    metric.update_rows(query, document, relevance=list(map(int, relevance)))
    assert len(metric) == 4 * 9 + 3 + 1
    assert {name: f"{value:.4f}" for name, value in metric.get().items()} == {
        name: published[name] for name in metric
    }


def test_cutoff_metrics_match_pytrec_eval(rng):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    run, judged = defaultdict(dict), defaultdict(dict)
    for query in map(str, range(40)):
        for document in rng.choice(120, 60, replace=False):
            run[query][f"d{document}"] = float(rng.integers(0, 12))
        for document in rng.choice(120, 25, replace=False):
            judged[query][f"d{document}"] = int(rng.integers(0, 4))
    expected = pytrec_eval.RelevanceEvaluator(
        judged, {*TREC_METRIC_CLASSES, "recip_rank"}
    ).evaluate(run)
    metric = create_trec_metrics(expected["0"])
    for query in run:
        metric.update_rows(query, list(run[query]), score=list(run[query].values()))
        metric.update_rows(query, list(judged[query]), relevance=list(judged[query].values()))
    assert sm.flatten(metric.per_user()) == approx_equal(sm.flatten(expected))


def test_documented_parameters_reproduce_torchmetrics(rng):
    """This checks a table in docs/ranking.md. torchmetrics differs for MAP."""
    retrieval, torch = pytest.importorskip("torchmetrics.retrieval"), pytest.importorskip("torch")
    scores, relevance = (
        rng.random((40, 12)),
        rng.integers(0, 4, (40, 12)) * (rng.random((40, 12)) < 0.2),
    )
    users = torch.arange(40).repeat_interleave(12)
    for baseline_cls, cls in {
        retrieval.RetrievalHitRate: sm.HitRate,
        retrieval.RetrievalPrecision: sm.PrecisionAtK,
        retrieval.RetrievalRecall: sm.RecallAtK,
        retrieval.RetrievalMRR: sm.MRR,
        retrieval.RetrievalNormalizedDCG: sm.NDCG,
        retrieval.RetrievalMAP: sm.MAP,
    }.items():
        target = torch.tensor(relevance if cls is sm.NDCG else relevance > 0).ravel()
        value = float(baseline_cls(top_k=5)(torch.tensor(scores).ravel(), target, users))
        is_equal = update_with_scores(
            cls(5, empty="zero"), relevance * 1.0, scores
        ).get() == approx_equal(value, 1e-6)
        assert is_equal == (cls is not sm.MAP), cls


def test_full_list_metrics_match_pytrec_eval_and_ir_measures(rng):
    trec, measures = pytest.importorskip("pytrec_eval"), pytest.importorskip("ir_measures")
    run, qrels = (
        {
            f"q{q}": {
                f"d{d}": value_type(rng.integers(0, upper_bound)) for d in rng.choice(60, 30, False)
            }
            for q in range(20)
        }
        for value_type, upper_bound in ((float, 9), (int, 3))
    )
    names = ["map", "ndcg", "Rprec", "bpref"]
    expected = trec.RelevanceEvaluator(qrels, set(names)).evaluate(run)
    metric = sm.evaluate(sm.Metrics({name: name for name in names}, ties="id"), run, qrels=qrels)
    assert sm.flatten(metric.per_user()) == approx_equal(sm.flatten(expected))
    assert metric.get() == metric.clone()(list(qrels.values()), list(run.values()))
    run = {
        query: dict(zip(document_scores, rng.random(30).tolist()))
        for query, document_scores in run.items()
    }
    expected = measures.calc_aggregate([measures.Judged @ 7], qrels, run)[measures.Judged @ 7]
    assert sm.evaluate("judged@7", run, qrels=qrels).get() == approx_equal(expected)
