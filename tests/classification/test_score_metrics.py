"""Metrics of probabilities and logits, compared with scikit-learn and their definitions."""

import numpy as np
import pytest
from helpers import approx_equal, assert_raises_unchanged, update_metric
from scipy import special, stats
from sklearn import metrics as sk

import streammetrics as sm

ROW_COUNT = 2000


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def w(request, rng):
    return rng.lognormal(size=ROW_COUNT) if request.param else None


def compute_calibration_error(confidence, hits, w):
    bins, w = np.minimum((confidence * 15).astype(int), 14), np.ones(ROW_COUNT) if w is None else w
    return sum(abs((w * (confidence - hits))[bins == b].sum()) for b in range(15)) / w.sum()


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def integer_weights(request, rng):
    return rng.integers(1, 5, 300) * 1.0 if request.param else None


@pytest.mark.parametrize("from_logits", [False, True])
def test_binary_scores_match_scikit_learn(from_logits, w, rng):
    logits = rng.normal(size=ROW_COUNT).round(2) * 3
    p = special.expit(logits)
    y = rng.random(ROW_COUNT) < p
    for cls, expected in {
        sm.ROCAUC: sk.roc_auc_score(y, p, sample_weight=w),
        sm.AveragePrecision: sk.average_precision_score(y, p, sample_weight=w),
        sm.LogLoss: sk.log_loss(y, p, sample_weight=w),
        sm.Perplexity: np.exp(sk.log_loss(y, p, sample_weight=w)),
        sm.BrierScore: sk.brier_score_loss(y, p, sample_weight=w),
        sm.CalibrationError: compute_calibration_error(p, y, w),
    }.items():
        scores = logits if from_logits else p
        assert update_metric(cls(from_logits=from_logits), y, scores, w).get() == approx_equal(
            expected
        ), cls
        named = cls(from_logits=from_logits, pos_label="yes")
        assert update_metric(named, np.where(y, "yes", "no"), scores, w).get() == approx_equal(
            expected
        ), cls
    assert update_metric(sm.TopKAccuracy(1), y, p, w).get() == approx_equal(
        sk.top_k_accuracy_score(y, p, k=1, sample_weight=w)
    )


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("width", [3, 70])
def test_multiclass_scores_match_scikit_learn(from_logits, width, w, rng):
    y = rng.integers(0, width, ROW_COUNT)
    logits = rng.normal(size=(ROW_COUNT, width)) + 2 * np.eye(width)[y]
    p = special.softmax(logits, axis=1)
    for metric, expected in [
        (sm.ROCAUC(), sk.roc_auc_score(y, p, multi_class="ovr", sample_weight=w)),
        (
            sm.ROCAUC("weighted"),
            sk.roc_auc_score(y, p, multi_class="ovr", average="weighted", sample_weight=w),
        ),
        (sm.AveragePrecision(), sk.average_precision_score(y, p, sample_weight=w)),
        (
            sm.AveragePrecision(None),
            dict(enumerate(sk.average_precision_score(y, p, average=None, sample_weight=w))),
        ),
        (sm.LogLoss(), sk.log_loss(y, p, sample_weight=w)),
        (sm.BrierScore(), sk.brier_score_loss(y, p, sample_weight=w)),
        (sm.TopKAccuracy(2), sk.top_k_accuracy_score(y, p, k=2, sample_weight=w)),
        (sm.CalibrationError(), compute_calibration_error(p.max(axis=1), p.argmax(axis=1) == y, w)),
    ]:
        metric = metric.clone({"from_logits": from_logits})
        assert update_metric(metric, y, logits if from_logits else p, w).get() == approx_equal(
            expected
        ), metric.name


def test_two_columns_give_scikit_learns_brier_score(rng):
    y, p = rng.integers(0, 2, ROW_COUNT), rng.dirichlet([1, 1], ROW_COUNT)
    assert update_metric(sm.BrierScore(), y, p).get() == approx_equal(sk.brier_score_loss(y, p))


def test_perplexity_of_sequences_ignores_padding(rng):
    y, logits = rng.integers(0, 2500, (3, 9)), rng.normal(size=(3, 9, 2500)).astype(np.float32) * 30
    y[:, -2:], logits[:, -1] = -100, np.nan
    log_probabilities = special.log_softmax(logits[:, :-2].astype(np.float64), axis=-1)
    expected = np.exp(-np.take_along_axis(log_probabilities, y[:, :-2, None], -1).mean())
    metric = update_metric(
        sm.Perplexity(from_logits=True, class_axis=-1, ignore_index=-100), y, logits
    )
    assert (metric.get(), metric.n) == (approx_equal(expected), 21)


def test_extreme_logits_do_not_overflow():
    assert update_metric(sm.LogLoss(from_logits=True), [1, 0], [-1000.0, -1e300]).get() == 500
    assert update_metric(sm.LogLoss(from_logits=True), [0], [[0.0, 1e6, -1e300]]).get() == 1e6


def test_top_1_equals_accuracy_under_ties(rng):
    y, scores = rng.integers(0, 4, ROW_COUNT), rng.integers(0, 3, (ROW_COUNT, 4))
    assert (
        update_metric(sm.TopKAccuracy(1), y, scores).get()
        == update_metric(sm.Accuracy(), y, scores).get()
    )


def test_classes_without_positives_are_excluded_from_the_average():
    p = [[0.7, 0.2, 0.1], [0.5, 0.4, 0.1], [0.6, 0.3, 0.1]]
    assert update_metric(sm.ROCAUC(), [0, 1, 0], p).get() == 1.0


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_multilabel_scores_match_scikit_learn(average, integer_weights, rng):
    y, p = rng.integers(0, 2, (300, 4)), rng.random((300, 4)).round(2)
    for cls, oracle in (
        (sm.ROCAUC, sk.roc_auc_score),
        (sm.AveragePrecision, sk.average_precision_score),
    ):
        assert cls(average, multilabel=True)(y, p, integer_weights) == approx_equal(
            oracle(y, p, average=average, sample_weight=integer_weights)
        )
    for cls, oracle in ((sm.LogLoss, sk.log_loss), (sm.BrierScore, sk.brier_score_loss)):
        assert cls(multilabel=True)(y, p, integer_weights) == approx_equal(
            np.mean([oracle(*c, sample_weight=integer_weights) for c in zip(y.T, p.T)])
        )


def test_normalized_entropy_and_calibration_ratio_match_their_definitions(integer_weights, rng):
    y, p = rng.integers(0, 2, 300), rng.random(300)
    rate = np.average(y, weights=integer_weights)
    expected = sk.log_loss(y, p, sample_weight=integer_weights) / stats.entropy([rate, 1 - rate])
    assert sm.NormalizedEntropy()(y, p, integer_weights) == approx_equal(expected)
    assert sm.NormalizedEntropy(from_logits=True)(
        y, special.logit(p), integer_weights
    ) == approx_equal(expected)
    assert sm.CalibrationRatio()(y, p, integer_weights) == approx_equal(
        np.average(p, weights=integer_weights) / rate
    )


def test_soft_labels_match_their_definitions(integer_weights, rng):
    soft, logits = rng.dirichlet([1] * 4, 300), rng.normal(size=(300, 4))
    p = special.softmax(logits, 1)
    expected = np.average(-(soft * np.log(p)).sum(1), weights=integer_weights)
    assert sm.LogLoss(soft_labels=True, from_logits=True)(
        soft, logits, integer_weights
    ) == approx_equal(expected)
    assert sm.LogLoss(soft_labels=True)(soft, p, integer_weights) == approx_equal(expected)
    assert sm.BrierScore(soft_labels=True)(soft, p, integer_weights) == approx_equal(
        np.average(((soft - p) ** 2).sum(1), weights=integer_weights)
    )
    assert sm.Accuracy(soft_labels=True)(soft, p, integer_weights) == sm.Accuracy()(
        soft.argmax(1), p, integer_weights
    )
    assert sm.LogLoss(soft_labels=True)([0.25], [0.5]) == approx_equal(np.log(2))
    with assert_raises_unchanged(metric := sm.LogLoss(soft_labels=True), "row 0.*summing to 1"):
        metric.update(soft * 2, p)
