"""`update_embeddings`, and item sets that are scored in chunks."""

import numpy as np
import pytest
from helpers import assert_raises_unchanged, update_with_scores

import streammetrics as sm


def create_retrieval_metrics():
    return sm.Metrics(["ndcg@10", "recall@3", sm.MRR(5, ties="id")])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("named", [False, True])
def test_embeddings_are_bit_identical_to_the_float64_score_matrix(dtype, named, rng):
    queries, vectors = (
        rng.normal(size=(40, 9)).astype(dtype),
        (rng.normal(size=(2500, 9)) * rng.lognormal(0, 0.5, (2500, 1))).astype(dtype),
    )
    vectors[:300], vectors[300:600], vectors[600], queries[0] = (
        vectors[700:1000],
        np.nextafter(vectors[700:1000], dtype(9)),
        0,
        0,
    )
    vectors[2000:2300], queries[1] = vectors[1] * 9, vectors[1]
    matrix = np.zeros((40, 2500))
    for q, v in zip(queries.T.astype(float), vectors.T.astype(float)):
        matrix += q[:, None] * v
    ids = np.array([f"d{i}" for i in range(2500)]) if named else np.arange(2500)
    best = ids[np.argsort(-matrix)[:, :30]]
    targets, excluded = (
        [set(row[::4].tolist()) for row in best],
        [row[1::3].tolist() for row in best],
    )
    expected, unsplit, chunked = (
        update_with_scores(create_retrieval_metrics(), targets, matrix, ids, excluded),
        create_retrieval_metrics(),
        [],
    )
    unsplit.update_embeddings(targets, queries, vectors, ids if named else None, excluded)
    assert unsplit == expected
    for chunk in np.split(rng.permutation(2500), [50, 1300]):
        chunked += create_retrieval_metrics(), create_retrieval_metrics()
        chunked[-1].update_embeddings(
            targets, queries, vectors[chunk], ids[chunk], excluded, range(40)
        )
        chunked[-2].update_scores(targets, matrix[:, chunk], ids[chunk], excluded, users=range(40))
    for merged in (sm.merge(chunked[::2]), sm.merge(chunked[1::2])):
        assert len(merged.per_user()) == 40
        merged.finish()
        assert merged == expected
    vectors[5, 0] = np.nan
    with assert_raises_unchanged(unsplit, "vectors at row 5"):
        unsplit.update_embeddings(targets, queries, vectors, ids)


def test_item_chunks_merge_by_user_and_warn_without_users():
    groups = sm.GroupBy("hit_rate@1")
    for items, scores in (([0, 1], [[1, 2], [3, 0]]), ([2], [[0], [9]])):
        groups.update_scores(
            [{1}, {0}], np.array(scores, float), items, users=[7, 8], by=["a", "b"]
        )
    assert groups.get() == {"a": 1.0, "b": 0.0}
    metric = sm.NDCG()
    with pytest.warns(UserWarning, match="users=") as caught:
        update_with_scores(
            update_with_scores(metric, [{5}], np.ones((1, 2)), [0, 1]),
            [{5}],
            np.ones((1, 2)),
            [0, 1],
        )
    assert len(caught) == 1
