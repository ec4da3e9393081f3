"""Weighted kappa, Hamming loss, rates and custom formulas of confusion counts."""

import pytest
from helpers import approx_equal
from metric_cases import Cost
from sklearn import metrics as sk

import streammetrics as sm


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def integer_weights(request, rng):
    return rng.integers(1, 5, 300) * 1.0 if request.param else None


def test_kappa_hamming_loss_and_rates_match_scikit_learn(integer_weights, rng):
    y, p = rng.integers(0, 4, (2, 300))
    for weights in ("linear", "quadratic"):
        assert sm.CohenKappa(weights=weights)(y, p, integer_weights) == approx_equal(
            sk.cohen_kappa_score(y, p, weights=weights, sample_weight=integer_weights)
        )
    assert sm.HammingLoss()(y, p, integer_weights) == approx_equal(
        sk.hamming_loss(y, p, sample_weight=integer_weights)
    )
    (tn, fp), (fn, tp) = sk.confusion_matrix(y % 2, p % 2, sample_weight=integer_weights)
    values = [
        metric(y % 2, p % 2, integer_weights)
        for metric in (sm.FalsePositiveRate(), sm.NPV(), sm.SelectionRate(), Cost())
    ]
    assert values == approx_equal(
        [fp / (fp + tn), tn / (tn + fn), (tp + fp) / (tn + fp + fn + tp), fp + 5 * fn]
    )
    y, p = rng.integers(0, 2, (300, 2)), rng.random((300, 2))
    assert sm.HammingLoss(multilabel=True, threshold=[0.2, 0.7])(
        y, p, integer_weights
    ) == approx_equal(sk.hamming_loss(y, p >= [0.2, 0.7], sample_weight=integer_weights))


def test_a_custom_count_formula_is_averaged_over_samples(rng):
    class Overlap(sm.CountMetric):
        def formula(self, tp, fp, fn, tn):
            return tp / (tp + fp + fn)

    y, p, integer_weights = *(rng.random((2, 60, 4)) < 0.3), rng.random(60)
    expected = sk.jaccard_score(
        y, p, average="samples", sample_weight=integer_weights, zero_division=1
    )
    assert Overlap("samples", multilabel=True, zero_division=1)(
        y, p, integer_weights
    ) == approx_equal(expected)


@pytest.mark.parametrize("average", ["binary", "macro", "micro", "weighted", None])
def test_a_formula_that_overrides_a_built_in_one_takes_effect(average, integer_weights, rng):
    class Overlap(sm.F1):
        def formula(self, tp, fp, fn, tn):
            return tp / (tp + fp + fn)

    y, p = rng.integers(0, 2 if average == "binary" else 4, (2, 300))
    expected = sk.jaccard_score(y, p, average=average, sample_weight=integer_weights)
    assert Overlap(average)(y, p, integer_weights) == approx_equal(
        expected if average else dict(enumerate(expected))
    )
