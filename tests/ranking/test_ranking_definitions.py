"""Ranking metrics on small inputs with closed-form expected values."""

import math

import numpy as np
from helpers import approx_equal, update_metric, update_with_scores

import streammetrics as sm

RANK_2_DISCOUNT = 1 / math.log2(3)


def test_micro_average_and_min_grade_follow_their_definitions():
    targets, lists = [{1: 3, 2: 1}, {3: 2, 4: 2, 5: 2}], [[1], [3, 9, 4]]
    assert update_metric(sm.PrecisionAtK(2, average="micro"), targets, lists).get() == 2 / 3
    assert update_metric(sm.RecallAtK(2, average="micro"), targets, lists).get() == 2 / 5
    metric = update_metric(sm.RecallAtK(2, min_grade=3), targets, lists)
    assert (metric.get(), metric.n_skipped) == (1, 1)


def test_a_repeated_item_counts_once():
    assert update_metric(sm.RecallAtK(3), {"a", "b"}, ["a", "a", "x", "b"]).get() == 1 / 2
    assert update_metric(sm.NDCG(3), {"a", "b"}, ["a", "a", "x", "b"]).get() == approx_equal(
        0.613147192765
    )


def test_padding_is_ignored_and_k_may_exceed_the_item_count():
    assert (
        update_metric(sm.HitRate(3), [{0}, {4}], np.array([[7, -1, -1], [2, 4, -1]])).get() == 1 / 2
    )
    assert (
        update_with_scores(sm.PrecisionAtK(5), [{0, 2}], np.array([[0.3, 0.9, 0.1]])).get() == 2 / 5
    )


def test_users_without_relevant_items_follow_the_empty_parameter():
    data = [set(), {"c": 0}, {"a"}], [["a", "b"], ["c", "a"], ["x", "a"]]
    metric, zero = update_metric(sm.NDCG(2), *data), update_metric(sm.NDCG(2, empty="zero"), *data)
    assert (metric.get(), metric.n, metric.n_skipped) == (approx_equal(RANK_2_DISCOUNT), 1, 2)
    assert (zero.get(), zero.n) == (approx_equal(RANK_2_DISCOUNT / 3), 3)


def test_the_ideal_ranking_uses_the_highest_relevance():
    metric = update_metric(sm.NDCG(2), {"a": 1, "b": 2, "c": 3, "d": 3}, ["b", "a", "c"])
    assert metric.get() == approx_equal((2 + RANK_2_DISCOUNT) / (3 + 3 * RANK_2_DISCOUNT))


def test_negative_scores_rank_and_negative_relevance_has_no_gain():
    metric = update_with_scores(sm.NDCG(2), [{0: -2, 1: 1, 2: 3}], np.array([[0.0, -1.0, -4.0]]))
    assert metric.get() == approx_equal(RANK_2_DISCOUNT / (3 + RANK_2_DISCOUNT))


def test_an_excluded_item_stays_in_the_denominator():
    scores = np.array([[9.0, 1.0, 5.0]])
    assert update_with_scores(sm.RecallAtK(3), [{0, 1}], scores, exclude=[{0}]).get() == 1 / 2
    assert scores.tolist() == [[9, 1, 5]]
