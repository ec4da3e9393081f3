"""`update_rows` and `finish`."""

import tracemalloc

import numpy as np
import pytest
from helpers import assert_raises_unchanged, update_with_rows, update_with_scores
from ranking_fixtures import as_dicts, create_multi_cutoff_metrics

import streammetrics as sm
from streammetrics import errors


@pytest.mark.parametrize("ties", ["expected", "id"])
@pytest.mark.parametrize(
    "name", [int, "id{:03}".format, lambda i: 2**62 * i - 2**63], ids=["int", "str", "huge"]
)
def test_log_rows_do_not_depend_on_order_or_sharding(ties, name, score_matrix, rng):
    relevance, scores, _ = score_matrix
    names = np.array([name(i) for i in range(700)], object)
    expected = update_with_scores(
        create_multi_cutoff_metrics(ties), as_dicts(relevance, names), scores, items=names
    )
    user, item = np.divmod(rng.permutation(scores.size), 700)
    shards = []
    for chunk in np.array_split(np.arange(len(user)), 5):
        u, i = user[chunk], item[chunk]
        shards.append(
            update_with_rows(
                expected.clone(), names[u].tolist(), names[i].tolist(), score=scores[u, i]
            )
        )
        shards.append(
            update_with_rows(expected.clone(), names[u], names[i], relevance=relevance[u, i])
        )
    merged = sm.merge(sm.from_bytes(shard.to_bytes()) for shard in shards + shards[:3])
    assert merged == update_with_rows(
        expected.clone(), names[user], names[item], scores[user, item], relevance[user, item]
    )
    assert (merged.get(), merged.n, merged.n_skipped) == (
        expected.get(),
        expected.n,
        expected.n_skipped,
    )
    assert merged["ndcg@3"].get() == expected["ndcg@3"].get()
    merged.finish(set(names[:30]))
    assert (merged.get(), len(merged.per_user())) == (expected.get(), 40)
    merged.finish()
    assert merged == expected


def test_repeated_rows_keep_the_maximum_score_and_relevance(rng):
    row_count = 400_000
    user, item, score = (
        rng.integers(0, 3000, row_count),
        rng.integers(0, 150, row_count),
        rng.random(row_count).round(2),
    )
    row_relevance = (rng.random(row_count) < 0.02) * rng.integers(1, 4, row_count)
    metric = sm.NDCG(5)
    for start_index in range(0, row_count, 200):
        metric.update_rows(
            *(
                column[start_index : start_index + 200]
                for column in (user, item, score, row_relevance)
            )
        )
    scores, relevance = np.full((3000, 150), -np.inf), np.zeros((3000, 150))
    np.maximum.at(scores, (user, item), score)
    np.maximum.at(relevance, (user, item), row_relevance)
    assert metric.get() == update_with_scores(metric.clone(), relevance, scores).get()


def test_outer_join_rows_count_unscored_relevant_items():
    rows = (["u"] * 3, [1, 2, 3], [0.9, 0.8, np.nan], [1, None, 1])
    assert update_with_rows(sm.RecallAtK(2, nan_policy="omit"), *rows).get() == 1 / 2
    with assert_raises_unchanged(sm.RecallAtK(2), "score at row 2") as metric:
        metric.update_rows(*rows)


def test_rows_after_finish_start_a_new_user():
    metric = update_with_rows(sm.HitRate(1), "u", "a", score=1.0, relevance=1)
    assert metric.per_user() == {"u": 1.0}
    metric.finish("u")
    metric.update_rows("u", "b", relevance=1)
    assert (metric.get(), metric.n, metric.per_user()) == (0.5, 2, {"u": 0.0})


def test_finish_releases_memory(rng):
    metric, allocated_bytes = sm.NDCG(10), []
    for batch in range(12):
        if batch == 2:
            tracemalloc.start()
        users = np.repeat(np.arange(500), 20) + 500 * batch
        metric.update_rows(users, [f"{batch}-{i}" for i in range(10_000)], rng.random(10_000), 1)
        metric.finish()
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert metric.n == 6000
    assert allocated_bytes[-1] < allocated_bytes[2] + 50_000


def test_rows_without_ids_are_a_multiset(rng):
    user, score, relevance = (
        rng.integers(0, 5, 200),
        rng.integers(0, 20, 200),
        rng.integers(0, 3, 200),
    )
    unsplit = update_with_rows(sm.NDCG(4), user, None, score, relevance)
    assert (
        unsplit.get() == update_with_rows(sm.NDCG(4), user, np.arange(200), score, relevance).get()
    )
    chunks = (
        update_with_rows(sm.NDCG(4), user[r], None, score[r], relevance[r])
        for r in np.split(rng.permutation(200), 4)
    )
    assert sm.merge(sm.from_bytes(chunk.to_bytes()) for chunk in chunks) == unsplit
    assert (
        sm.merge(unsplit, unsplit)
        == update_with_rows(unsplit.copy(), user, None, score, relevance)
        != unsplit
    )
    with assert_raises_unchanged(unsplit, "without ids"):
        unsplit.update_rows(1, 2, 0.5)
    with pytest.raises(errors.UsageError, match="ties"):
        sm.NDCG(ties="id").update_rows(1, None, 0.5)


def test_groups_accept_log_rows_and_windows_reject_them():
    groups = sm.GroupBy(sm.Interval(sm.HitRate(1)))
    groups.update_rows(
        ["u", "u", "u", "v"], [1, 2, 2, 1], score=[2, 1, 1, 1], by=["a", "a", "b", "b"]
    )
    groups.update_rows(["u", "u", "v"], [2, 2, 1], relevance=1, by=["a", "b", "b"])
    assert groups.per_user() == {("a", "u"): 0, ("b", "u"): 1, ("b", "v"): 1}
    assert (groups.overall().value, groups.n, groups["b"].per_user()) == (
        2 / 3,
        3,
        {"u": 1, "v": 1},
    )
    for window in (sm.Rolling("ndcg@2", 5), sm.TimeWindow("ndcg@2", 60)):
        with assert_raises_unchanged(window, "split a user"):
            window.update_rows(1, 1, score=1.0)
    assert update_with_scores(sm.Rolling("hit_rate@1", 1), [{0}, {1}], np.eye(2)[[1, 1]]).get() == 1
    assert (
        update_with_scores(
            sm.TimeWindow("hit_rate@1", 60), [{0}, {1}], np.eye(2)[[1, 1]], t=[0, 1]
        ).get()
        == 0.5
    )


def test_the_user_is_the_unit_of_log_rows(rng):
    scores, targets = rng.random((100, 9)), rng.random((100, 9)) < 0.3
    user, item = np.divmod(np.arange(900), 9)
    rows = update_with_rows(sm.Interval("ndcg@3"), user, item, scores.ravel(), targets.ravel())
    matrix = update_with_scores(rows.clone(), targets, scores, unit=np.arange(100))
    assert rows.merge(rows).get() == matrix.get()
    assert sm.compare(rows, matrix) == (0, 0, 0, 1)
