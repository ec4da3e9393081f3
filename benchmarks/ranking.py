"""Ranking."""

from collections import defaultdict
from functools import partial

import numpy as np
import pytrec_eval
import ranx
import torch
from scipy import sparse

import streammetrics as sm

from .harness import Benchmark, create_scaling_limit

METRIC_NAMES = ("hit_rate", "precision", "recall", "ndcg", "map", "mrr")


def evaluate_scores(metric, y_true, scores, **options):
    metric.reset()
    metric.update_scores(y_true, scores, **options)
    return metric.get()


def evaluate_rows(columns, batch_size=None):
    metric, (user, item, score, relevance) = sm.NDCG(10), columns
    if batch_size is None:
        metric.update_rows(*columns)
    else:
        for start in range(0, len(user), batch_size):
            rows = slice(start, start + batch_size)
            metric.update_rows(user[rows], item[rows], score[rows], relevance[rows])
    return metric.get()


def evaluate_lists(y_true, lists):
    metric = sm.NDCG(10)
    metric.update(y_true, lists)
    return metric.get()


def as_dicts(user, item, score, relevance):
    qrels, run = defaultdict(dict), defaultdict(dict)
    for u, i, s, r in zip(
        map(str, user.tolist()), map(str, item.tolist()), score.tolist(), relevance.tolist()
    ):
        if s == s:
            run[u][i] = s
        if r:
            qrels[u][i] = int(r)
    return dict(qrels), dict(run)


def run_pytrec_eval(qrels, run):
    values = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut.10"}).evaluate(run)
    return sum(value["ndcg_cut_10"] for value in values.values()) / len(values)


def generate_distinct_items(rng, user_count, items_per_user):
    return rng.integers(1, 500, (user_count, items_per_user)).cumsum(axis=1)


def generate_matrix_cases(rng):
    scores = torch.from_numpy(rng.normal(size=(1000, 50_000)).astype(np.float32))
    top_items = scores.topk(200).indices.numpy()
    y_true = [{*row[3:60:20].tolist(), *rng.integers(0, 50_000, 7).tolist()} for row in top_items]
    seen = [[*row[::10].tolist(), *rng.integers(0, 50_000, 80).tolist()] for row in top_items]
    single_metric_workload = partial(evaluate_scores, sm.NDCG(10), y_true, scores)
    yield Benchmark(
        "NDCG@10 of 1,000 x 50,000 scores",
        single_metric_workload,
        {"torch.topk alone": partial(scores.topk, 10)},
        3,
        1,
        None,
    )
    collection = sm.Metrics([f"{name}@{k}" for name in METRIC_NAMES for k in (5, 10, 20)])
    users = np.repeat(np.arange(1000), 100)
    matrix = sparse.csr_array((np.ones(len(users)), (users, np.ravel(seen))), scores.shape)
    for container, exclude in (("sparse", matrix), ("Python lists", seen)):
        workload = partial(evaluate_scores, collection, y_true, scores, exclude=exclude)
        name = f"The same with 6 metrics, 3 cut-offs, 100 exclusions a user ({container})"
        yield Benchmark(name, workload, {"our single metric": single_metric_workload}, 0.7, 1, None)


def generate_log_cases(rng):
    row_count = 1_000_000
    user, item = (
        np.repeat(np.arange(row_count // 100), 100),
        generate_distinct_items(rng, row_count // 100, 100).ravel(),
    )
    # pytrec_eval rounds scores to float32, so they must be distinct in float32.
    score = rng.permutation(row_count) / 2**20
    grouped = (
        user,
        item,
        score,
        (rng.random(row_count) < 0.1 * score) * rng.integers(1, 4, row_count) * 1.0,
    )
    order = rng.permutation(row_count)
    shuffled = tuple(column[order] for column in grouped)
    peers = {"pytrec_eval": partial(run_pytrec_eval, *as_dicts(*grouped))}
    for name, columns in (("grouped", grouped), ("shuffled", shuffled)):
        yield Benchmark(f"1M log rows, {name}", partial(evaluate_rows, columns), peers, 8)
        yield Benchmark(
            f"1M log rows, {name}, in batches of 200",
            partial(evaluate_rows, columns, 200),
            peers,
            4,
        )
        string_columns = (
            *([f"id{i}" for i in column.tolist()] for column in columns[:2]),
            *columns[2:],
        )
        yield Benchmark(
            f"1M log rows, {name}, string ids", partial(evaluate_rows, string_columns), peers, 1.5
        )


def generate_list_cases(rng):
    user_count = 100_000
    items = rng.permuted(generate_distinct_items(rng, user_count, 30), axis=1)
    top_items, y_true = items[:, :10].copy(), rng.permuted(items, axis=1)[:, :5].copy()
    qrels = {str(u): dict.fromkeys(map(str, row), 1) for u, row in enumerate(y_true.tolist())}
    run = {
        str(u): {str(item): 10.0 - i for i, item in enumerate(row)}
        for u, row in enumerate(top_items.tolist())
    }
    peers = {
        "pytrec_eval": partial(run_pytrec_eval, qrels, run),
        "ranx": partial(
            ranx.evaluate, ranx.Qrels(qrels), ranx.Run(run), "ndcg@10", save_results_in_run=False
        ),
    }
    yield Benchmark(
        "100,000 top-10 lists, arrays", partial(evaluate_lists, y_true, top_items), peers, 5
    )
    yield Benchmark(
        "100,000 top-10 lists, Python lists and sets",
        partial(evaluate_lists, list(map(set, y_true.tolist())), top_items.tolist()),
        peers,
        2,
    )


def generate_scaling_cases(rng):
    def create_workload(scenario, row_count):
        rows = np.arange(row_count)
        score = {"equal scores": np.ones(row_count), "ascending scores": rows * 1.0}.get(
            scenario, rng.random(row_count)
        )
        user = np.zeros(row_count, int) if scenario == "one user" else rows % (row_count // 100)
        return partial(evaluate_rows, (user, rows, score, (rows % 21 == 0) * 1.0), 50_000)

    for scenario in ("random scores", "equal scores", "ascending scores", "one user"):
        yield create_scaling_limit(
            f"1M log rows, {scenario}", partial(create_workload, scenario), 1_000_000
        )


def generate_cases():
    for generate in (
        generate_matrix_cases,
        generate_log_cases,
        generate_list_cases,
        generate_scaling_cases,
    ):
        yield from generate(np.random.default_rng(0))
