"""Infinite logits are predictions, not missing values."""

from math import inf, nan

import numpy as np
import pytest
from helpers import approx_equal, assert_raises_unchanged, update_metric, update_row_by_row
from scipy.special import expit
from sklearn import metrics as sk

import streammetrics as sm

pytestmark = pytest.mark.parametrize("nan_policy", ["raise", "omit"])

Y_TRUE, LOGITS = np.array([1, 0, 1, 0, 1, 0]), np.array([2, -1, inf, -inf, -inf, inf])


@pytest.mark.parametrize("cls", [sm.LogLoss, sm.Perplexity, sm.NormalizedEntropy])
@pytest.mark.parametrize(("label", "logit"), [(1, -inf), (0, inf)])
def test_an_infinite_loss_raises(cls, label, logit, nan_policy):
    metric = cls(from_logits=True, nan_policy=nan_policy)
    with assert_raises_unchanged(metric, "row 1 .*loss is infinite"):
        metric.update([1, label], [2, logit])
    with pytest.raises(sm.StreamMetricsError, match="loss is infinite"):
        update_row_by_row(metric, [1, 0], [2.0, 1.0]).update(label, logit)
    assert update_metric(metric, [1, label], [2, logit], w=[1, 0]).n == 11
    soft = cls(from_logits=True, soft_labels=True, nan_policy=nan_policy)
    with assert_raises_unchanged(soft, "row 1 .*loss is infinite"):
        soft.update([0.5, 0.7 - 0.4 * label], [2, logit])
    with assert_raises_unchanged(
        cls(from_logits=True, pos_label=1, nan_policy=nan_policy), "infinite"
    ) as metric:
        metric.update([label], [[0, -inf] if label else [-inf, 0]])


def test_multilabel_loss_raises_only_if_infinite(nan_policy):
    metric = sm.LogLoss(from_logits=True, multilabel=True, ignore_index=-1, nan_policy=nan_policy)
    assert metric([[1, 0, -1], [1, 0, -1]], [[inf, -inf, inf], [0, 0, nan]]) == approx_equal(
        np.log(2) / 2
    )
    with assert_raises_unchanged(metric, "row 1 .*loss is infinite"):
        metric.update([[1, 0, 0], [1, 0, 0]], [[0, 0, 0], [0, 0, inf]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "row_count", "oracle"),
    [
        ("log_loss", 4, sk.log_loss),
        ("brier_score", 6, sk.brier_score_loss),
        ("roc_auc", 6, sk.roc_auc_score),
        ("average_precision", 6, sk.average_precision_score),
        ("calibration_ratio", 6, lambda y, p: p.sum() / y.sum()),
        ("calibration_error", 6, lambda y, p: (abs(y - p)[:2].sum() + 2) / 6),
        ("top_k_accuracy@1", 6, lambda y, p: sk.accuracy_score(y, p > 0.5)),
    ],
)
def test_an_infinite_logit_is_a_probability_of_0_or_1(name, row_count, oracle, dtype, nan_policy):
    y_true, logits = Y_TRUE[:row_count], LOGITS[:row_count].astype(dtype)
    expected = approx_equal({name: oracle(y_true, expit(LOGITS[:row_count]))})
    metric = sm.Metrics([name], from_logits=True, nan_policy=nan_policy)
    assert update_row_by_row(metric.clone(), y_true, logits).get() == expected
    assert sm.from_bytes(update_metric(metric, y_true, logits).to_bytes()).get() == expected


def test_infinite_scores_are_compared_with_a_threshold(nan_policy):
    metric = sm.Accuracy(threshold=0, nan_policy=nan_policy)
    assert (
        update_row_by_row(metric, Y_TRUE, LOGITS).get()
        == metric(Y_TRUE, LOGITS)
        == approx_equal(4 / 6)
    )
    assert sm.SelectionRate(threshold=inf, nan_policy=nan_policy)(Y_TRUE, LOGITS) == 0
    for threshold in (0, [0, 0]):
        metric = sm.HammingLoss(threshold=threshold, multilabel=True, nan_policy=nan_policy)
        assert metric(Y_TRUE.reshape(3, 2), LOGITS.reshape(3, 2)) == approx_equal(2 / 6)
