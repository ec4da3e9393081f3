"""Metrics of predicted labels, compared with scikit-learn."""

import functools
import math

import numpy as np
import pytest
from helpers import approx_equal, update_metric
from sklearn import metrics as sk

import streammetrics as sm

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROW_COUNT = 600
PER_CLASS_ORACLES = {
    sm.Precision: sk.precision_score,
    sm.Recall: sk.recall_score,
    sm.F1: sk.f1_score,
    functools.partial(sm.FBeta, 0.5): functools.partial(sk.fbeta_score, beta=0.5),
    sm.Jaccard: sk.jaccard_score,
}
OVERALL_ORACLES = {
    sm.Accuracy: sk.accuracy_score,
    sm.BalancedAccuracy: sk.balanced_accuracy_score,
    sm.MCC: sk.matthews_corrcoef,
    sm.CohenKappa: sk.cohen_kappa_score,
    sm.ConfusionMatrix: sk.confusion_matrix,
}


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def w(request, rng):
    return rng.lognormal(size=ROW_COUNT) if request.param else None


@pytest.fixture(params=[np.arange(7), np.arange(7) * 70 - 9, np.array(list("abcdefg"))], ids=str)
def labels(request, rng):
    """One class is never predicted, and one is never true."""
    y = rng.integers(0, 6, ROW_COUNT)
    return request.param[y], request.param[
        np.where((rng.random(ROW_COUNT) < 0.5) & (y > 0), y, rng.integers(1, 7, ROW_COUNT))
    ]


@pytest.mark.parametrize("cls", PER_CLASS_ORACLES)
@pytest.mark.parametrize("average", ["macro", "micro", "weighted", None])
def test_averages_match_scikit_learn(cls, average, labels, w):
    for zero_division in (0.0, 1.0) if cls is sm.Jaccard else (0.0, 1.0, np.nan):
        actual = update_metric(cls(average=average, zero_division=zero_division), *labels, w).get()
        expected = PER_CLASS_ORACLES[cls](
            *labels, average=average, zero_division=zero_division, sample_weight=w
        )
        assert actual == approx_equal(
            expected if average else dict(zip(np.unique(labels).tolist(), expected)),
            nan_ok=average is None and np.isnan(zero_division),
        )


@pytest.mark.parametrize("cls", PER_CLASS_ORACLES)
def test_binary_metrics_match_scikit_learn(cls, w, rng):
    y, scores = rng.random(ROW_COUNT) < 0.3, rng.random(ROW_COUNT)
    expected = approx_equal(PER_CLASS_ORACLES[cls](y, scores >= 0.4, sample_weight=w))
    names = np.array(["ham", "spam"])
    assert update_metric(cls(), y, scores >= 0.4, w).get() == expected
    assert update_metric(cls(), y * 2 - 1, (scores >= 0.4) * 2.0 - 1, w).get() == expected
    assert update_metric(cls(threshold=0.4), y, scores, w).get() == expected
    assert (
        update_metric(cls(threshold=0.4, pos_label="spam"), names[y * 1], scores, w).get()
        == expected
    )
    assert (
        update_metric(
            cls(pos_label=7), np.where(y, 7, rng.integers(0, 5, ROW_COUNT)), (scores >= 0.4) * 7, w
        ).get()
        == expected
    )


@pytest.mark.parametrize("cls", OVERALL_ORACLES)
def test_confusion_matrix_metrics_match_scikit_learn(cls, labels, w):
    assert np.asarray(update_metric(cls(), *labels, w).get()) == approx_equal(
        OVERALL_ORACLES[cls](*labels, sample_weight=w)
    )


def test_specificity_matches_its_definition(labels, w):
    tn, fp = sk.multilabel_confusion_matrix(*labels, sample_weight=w)[:, 0].T
    assert update_metric(sm.Specificity(average="macro"), *labels, w).get() == approx_equal(
        (tn / (tn + fp)).mean()
    )
    assert update_metric(sm.Specificity(average="micro"), *labels, w).get() == approx_equal(
        tn.sum() / (tn + fp).sum()
    )


def test_report_matches_scikit_learn(labels, w):
    report = update_metric(sm.ClassificationReport(), *labels, w).get()
    expected = sk.classification_report(*labels, sample_weight=w, output_dict=True)
    assert sm.flatten(report) == approx_equal(sm.flatten(expected))
    assert report[labels[0][0].item()] is report[str(labels[0][0])]
    assert str(report).splitlines()[0].split() == ["precision", "recall", "f1-score", "support"]


def test_a_label_named_like_a_summary_keeps_its_row():
    report = update_metric(
        sm.ClassificationReport(), ["accuracy", "b"], ["accuracy", "accuracy"]
    ).get()
    assert (report["accuracy"], report["'accuracy'"]["recall"]) == (0.5, 1.0)


def test_multilabel_metrics_match_scikit_learn(w, rng):
    y, scores = rng.random((ROW_COUNT, 4)) < 0.3, rng.random((ROW_COUNT, 4))
    p = scores >= 0.6
    for cls, oracle in PER_CLASS_ORACLES.items():
        for average in ("macro", "micro", "weighted", "samples"):
            expected = approx_equal(oracle(y, p, average=average, sample_weight=w))
            assert update_metric(cls(average=average, multilabel=True), y, p, w).get() == expected
            assert (
                update_metric(
                    cls(average=average, multilabel=True, threshold=0.6), y, scores, w
                ).get()
                == expected
            )
    assert update_metric(sm.Accuracy(multilabel=True), y, p, w).get() == approx_equal(
        sk.accuracy_score(y, p, sample_weight=w)
    )
    matrices = update_metric(sm.ConfusionMatrix(multilabel=True), y, p, w).get()
    assert np.asarray(matrices) == approx_equal(
        sk.multilabel_confusion_matrix(y, p, sample_weight=w)
    )
    for cls in (sm.MCC, sm.CohenKappa, sm.BalancedAccuracy):
        expected = np.mean([OVERALL_ORACLES[cls](a, b, sample_weight=w) for a, b in zip(y.T, p.T)])
        assert update_metric(cls(multilabel=True), y, p, w).get() == approx_equal(expected)
    report = update_metric(
        sm.ClassificationReport(multilabel=True, labels=list("wxyz")), y, p, w
    ).get()
    expected = sk.classification_report(
        y, p, sample_weight=w, output_dict=True, target_names=list("wxyz")
    )
    assert sm.flatten(report) == approx_equal(sm.flatten(expected))


def test_multilabel_ignores_single_entries():
    metric = update_metric(
        sm.ConfusionMatrix(multilabel=True, ignore_index=-1),
        [[1, -1], [-1, -1], [0, 0]],
        [[1, 1]] * 3,
    )
    assert (metric.get().tolist(), metric.n) == ([[[0, 1], [0, 1]], [[0, 1], [0, 0]]], 2)


def test_many_classes_support_f1_but_not_a_dense_matrix(rng):
    y = rng.integers(0, 50_000, 100_000)
    p = np.where(rng.random(len(y)) < 0.6, y, rng.permutation(y))
    metric = update_metric(sm.Metrics([sm.F1(average="macro"), sm.ConfusionMatrix()]), y, p)
    assert metric["f1_macro"].get() == approx_equal(sk.f1_score(y, p, average="macro"))
    with pytest.raises(ValueError, match="too many for a dense matrix"):
        metric.get()


def test_undefined_values_follow_the_documented_conventions():
    assert math.isnan(sm.F1().get())
    assert math.isnan(update_metric(sm.CohenKappa(), [1], [1]).get())
    assert update_metric(sm.MCC(), [1, 0], [1, 1]).get() == 0
    assert update_metric(sm.F1(zero_division=1), [0], [0]).get() == 1
    assert (sm.Recall(average=None).get(), sm.ConfusionMatrix().get().shape) == ({}, (0, 0))
