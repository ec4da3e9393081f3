"""Input formats and validation of ranking metrics."""

import importlib
import math
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_raises_unchanged, update_metric, update_with_rows, update_with_scores
from ranking_fixtures import as_dicts, create_multi_cutoff_metrics, create_ranking_metrics
from scipy import sparse

import streammetrics as sm


@pytest.mark.parametrize("ties", ["expected", "id"])
def test_every_score_matrix_format_gives_the_same_state(ties, score_matrix, rng):
    relevance, scores, excluded = score_matrix
    metric, lists = (
        create_multi_cutoff_metrics(ties),
        [np.flatnonzero(row).tolist() for row in excluded],
    )
    expected = update_with_scores(metric.clone(), as_dicts(relevance), scores, exclude=lists)
    order = rng.permutation(700)
    user_items = np.array([rng.permutation(700) for _ in scores])
    padded = np.array([row + [-1] * (150 - len(row)) for row in lists])
    for targets, values, options in [
        (relevance, scores, {"exclude": excluded}),
        (
            sparse.csr_matrix(relevance),
            np.asfortranarray(scores),
            {"exclude": sparse.coo_array(excluded)},
        ),
        (relevance.tolist(), np.where(excluded, -np.inf, scores).astype(np.float32), {}),
        (relevance, (scores * 10).round().astype(np.int16), {"exclude": padded}),
        (as_dicts(relevance), scores[:, order], {"items": order, "exclude": lists}),
        (
            relevance[:, order],
            scores[:, order],
            {"items": order, "exclude": excluded[:, order] * 1.0},
        ),
        (
            as_dicts(relevance),
            np.take_along_axis(scores, user_items, 1),
            {"items": user_items, "exclude": lists},
        ),
    ]:
        assert update_with_scores(metric.clone(), targets, values, **options) == expected
    for name, member in expected.items():
        assert update_with_scores(member.clone(), relevance, scores, exclude=excluded) == member, (
            name
        )


def test_lists_arrays_and_series_give_the_same_state(rng):
    top_items, targets = rng.integers(0, 30, (50, 8)), rng.integers(0, 30, (50, 3))
    expected = update_metric(
        create_ranking_metrics(5), [set(row) for row in targets.tolist()], top_items.tolist()
    )
    assert update_metric(create_ranking_metrics(5), targets, top_items) == expected
    assert (
        update_metric(
            create_ranking_metrics(5), pd.Series(map(set, targets)), pd.Series(list(top_items))
        )
        == expected
    )
    assert (
        update_metric(create_ranking_metrics(5), list(targets.astype(str)), top_items.astype(str))
        == expected
    )
    assert update_metric(sm.HitRate(5), targets[:, 0], top_items) == update_metric(
        sm.HitRate(5), targets[:, :1], top_items
    )
    assert update_metric(sm.HitRate(1), [1, 2], [[1], [3]]).get() == 0.5
    assert update_metric(sm.HitRate(1), [], []).n == 0
    assert update_metric(sm.HitRate(1), {"a"}, []).get() == 0
    assert update_metric(sm.HitRate(1), 2**60 + 1, [2**60]).get() == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_scores_are_not_copied(dtype):
    scores, metric = np.zeros((400, 50_000), dtype), sm.NDCG(10)
    metric.update_scores([{0}], scores[:1])
    tracemalloc.start()
    metric.update_scores([{0}] * 400, scores)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < scores.nbytes / 2


@pytest.mark.parametrize(
    ("method", "args", "message"),
    [
        ("update", ([{1}], [[0.3, 0.9]]), "y_pred at row 0.*update_scores"),
        ("update", ([{1}], [{1, 2}]), "no ranks"),
        ("update", ([{1}], [[1], [2]]), "y_true has 1 users"),
        ("update", ([{1}, {1}], [[1], [None]]), "y_pred at row 1.*missing"),
        ("update", ([{1: np.nan}], [[1]]), "y_true at row 0.*grade"),
        ("update", (np.eye(2, dtype=bool), [[0], [1]]), "update_scores"),
        ("update_scores", (np.eye(3, dtype=int), np.eye(3)), "ids or grades"),
        ("update_scores", ([[0, 1, 0]], np.ones((1, 3))), "ids or grades"),
        ("update_scores", ([{0}, {3}], np.ones((2, 3))), "truths at row 1.*items="),
        ("update_scores", ([{0}], np.ones((1, 3)), None, [{-5}]), "exclude at row 0"),
        ("update_scores", ([{"a"}], np.ones((1, 2)), [1, 2]), "string and integer"),
        ("update_scores", ([{0}], [[1, np.inf]]), "scores at row 0"),
        ("update_rows", (1, 1), "score=, relevance="),
        ("update_rows", ([1, 2], [1, 2, 3], 1.0), "user has shape"),
        ("update_rows", ([1, None], [1, 2], 1.0), "user at row 1"),
        ("update_rows", (1, 0.5, 1.0), "item at row 0"),
        ("update_rows", (1, 1, None, 2000), "relevance at row 0.*overflow"),
    ],
)
def test_invalid_ranking_input_raises(method, args, message):
    with assert_raises_unchanged(sm.NDCG(2, gain="exponential"), message) as metric:
        getattr(metric, method)(*args)


def test_ids_keep_their_type_across_calls():
    metric = update_with_rows(sm.NDCG(2), 1, 7, score=1.0)
    for user, item in ((1, "7"), ("1", 7)):
        with assert_raises_unchanged(metric, "one type"):
            metric.update_rows(user, item, relevance=1)


def test_buffered_users_and_rows_are_validated_and_copied(rng):
    metric, target, top_items = sm.Metrics(["ndcg@2", sm.CatalogCoverage(2, 99)]), {1: 2.0}, [1, 2]
    for _ in range(3):
        metric.update(target, top_items)
    target[1], top_items[0] = 0, 3
    assert metric == update_metric(metric.clone(), [{1: 2}] * 3, [[1, 2]] * 3)
    for row in (({"a"}, ["a"]), ({1: math.nan}, [1]), ({1}, [1, None]), ({1}, [2**9000])):
        metric.update(target, top_items)
        with pytest.raises((ValueError, TypeError)):
            metric.update(*row)
    columns = *rng.integers(0, 99, (2, 9000)).tolist(), rng.random(9000).tolist()
    metric.reset()
    for user, item, score in zip(*columns):
        metric.update_rows(user, item, score=score)
        metric.update_rows(user, item, relevance=score > 0.9)
    for row in ((1, "a", 0.5), (1, 1, math.nan), (1, 1, None, math.inf), (1, 1)):
        metric.update_rows(columns[0][0], columns[1][0], columns[2][0])
        with pytest.raises((ValueError, TypeError)):
            metric.update_rows(*row)
    assert metric == update_with_rows(metric.clone(), *columns, np.array(columns[2]) > 0.9)


def test_lists_scores_and_log_rows_agree_on_movielens(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    movielens = importlib.import_module("movielens")
    data = movielens.compute_predictions(movielens.load_ratings())
    relevance, scores, seen = data.late_relevance, data.early_scores, data.seen_early
    metric = create_ranking_metrics(10, ties="id")
    expected = update_with_scores(metric.clone(), relevance, scores, exclude=seen)
    lists = np.argsort(np.where(seen, -np.inf, scores), kind="stable")[:, :-11:-1]
    assert update_metric(metric.clone(), as_dicts(relevance), lists) == expected
    metric.update_rows(*np.nonzero(~seen), score=scores[~seen])
    metric.update_rows(*np.nonzero(relevance), relevance=relevance[relevance != 0])
    assert metric.get() == expected.get()
    assert 0.1 < expected.get()["ndcg"] < 0.2


def test_mixed_id_types_and_nan_scores_raise():
    with assert_raises_unchanged(sm.MAP(2), "string and integer ids") as metric:
        metric.update({7, 8}, ["7", "8"])
    with assert_raises_unchanged(sm.MAP(2), "scores at row 1") as metric:
        metric.update_scores([{0}, {1}], np.array([[0.6, 0.1], [np.nan, 0.2]]))
