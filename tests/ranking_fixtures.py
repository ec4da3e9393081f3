"""Metrics and data that the ranking tests share."""

import numpy as np

import streammetrics as sm


def create_ranking_metrics(k, **params):
    return sm.Metrics({
        "hit": sm.HitRate(k, **params),
        "precision": sm.PrecisionAtK(k, **params),
        "recall": sm.RecallAtK(k, **params),
        "mrr": sm.MRR(k, **params),
        "map": sm.MAP(k, **params),
        "map_min": sm.MAP(k, denominator="min", **params),
        "dcg": sm.DCG(k, **params),
        "ndcg": sm.NDCG(k, **params),
        "ndcg_exp": sm.NDCG(k, gain="exponential", **params),
    })  # fmt: skip


def as_dicts(relevance, names=None):
    return [
        {i if names is None else names[i]: row[i] for i in np.flatnonzero(row).tolist()}
        for row in relevance
    ]


def create_multi_cutoff_metrics(ties):
    members = {
        f"{name}@{k}": member
        for k in (3, 20)
        for name, member in create_ranking_metrics(k, ties=ties).items()
    }
    members["micro"] = sm.PrecisionAtK(5, average="micro", min_grade=1, ties=ties)
    return sm.Metrics({**members, "coverage": sm.CatalogCoverage(4, 700)})
