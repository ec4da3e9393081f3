"""Small classification inputs that metric libraries commonly mishandle."""

import math

import numpy as np
from helpers import approx_equal, assert_raises_unchanged, update_metric

import streammetrics as sm


def test_float32_probabilities_are_clipped():
    assert update_metric(sm.LogLoss(), [0, 1], np.float32([1, 1])).get() == approx_equal(
        26 * math.log(2)
    )


def test_a_zero_weight_row_does_not_change_the_state():
    a = update_metric(sm.AveragePrecision(), [0, 1, 0, 1], [0.9, 0.8, 0.6, 0.3], w=[0, 1, 2, 1])
    b = update_metric(sm.AveragePrecision(), [1, 0, 1], [0.8, 0.6, 0.3], w=[1, 2, 1])
    assert (a.get(), a.n, a) == (3 / 4, 3, b)
    np.testing.assert_equal(tuple(a.curve()), tuple(b.curve()))


def test_macro_averages_use_the_observed_labels():
    assert update_metric(sm.F1(average="macro"), [0, 5, 5, 9], [0, 5, 0, 0]).get() == approx_equal(
        7 / 18
    )
    a = update_metric(sm.Recall(average="macro"), ["cat", "cat"], ["cat", "fox"])
    assert sm.merge([a, update_metric(a.clone(), "dog", "dog")]).get() == 1 / 2


def test_auc_is_nan_until_both_classes_occur():
    metric = update_metric(sm.ROCAUC(), [1, 1], [0.2, 0.7])
    assert math.isnan(metric.get())
    assert update_metric(metric, 0, 0.4).get() == 1 / 2


def test_from_logits_applies_to_scores_between_0_and_1():
    metric = update_metric(
        update_metric(sm.LogLoss(from_logits=True), [1, 0], [0.5, 0.25]), [0, 1], [-2.0, 3.0]
    )
    assert metric.get() == approx_equal(0.368882941669)
    assert metric.get() == update_metric(metric.clone(), [1, 0, 0, 1], [0.5, 0.25, -2.0, 3.0]).get()


def test_probabilities_need_a_threshold():
    with assert_raises_unchanged(sm.Accuracy(), "threshold") as metric:
        metric.update([1, 0, 0], [0.7, 0.2, 0.5])
    assert update_metric(sm.Accuracy(threshold=0.5), [1, 0, 0], [0.7, 0.2, 0.5]).get() == 2 / 3


def test_small_scores_remain_distinct():
    assert (
        update_metric(sm.ROCAUC(), [0, 0, 1, 0, 1], [1e-4, 2e-4, 3e-4, 4e-4, 5e-4]).get() == 5 / 6
    )
