"""Metrics that select a threshold on the ROC or precision-recall curve."""

import numpy as np
import pytest
from helpers import approx_equal, update_metric
from sklearn import metrics as sk

import streammetrics as sm


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def integer_weights(request, rng):
    return rng.integers(1, 5, 300) * 1.0 if request.param else None


def test_operating_points_match_scikit_learn_curves(integer_weights, rng):
    y = rng.integers(0, 2, 300)
    p = (rng.random(300) + y / 3).round(1)
    precision, recall, _ = (
        side[:-1] for side in sk.precision_recall_curve(y, p, sample_weight=integer_weights)
    )
    fpr, tpr, _ = sk.roc_curve(y, p, sample_weight=integer_weights, drop_intermediate=False)
    expected = [
        (sm.RecallAtPrecision(0.7), recall[precision >= 0.7].max(), sm.Recall),
        (sm.PrecisionAtRecall(0.7), precision[recall >= 0.7].max(), sm.Precision),
        (sm.RecallAtFPR(0.2), tpr[fpr <= 0.2].max(), sm.Recall),
        (sm.BestF1(), (2 * precision * recall / (precision + recall)).max(), sm.F1),
    ]
    for metric, value, threshold_metric_cls in expected:
        assert (
            metric(y, p, integer_weights)
            == approx_equal(value)
            == threshold_metric_cls(threshold=metric.operating_threshold())(y, p, integer_weights)
        )
        low, high = update_metric(metric.clone({"max_bins": 4}), y, p, integer_weights).bounds()
        assert low - 1e-12 <= value <= high + 1e-12
    assert sm.KS()(y, p, integer_weights) == approx_equal((tpr - fpr).max())
    assert sm.ROCAUC(max_fpr=0.23)(y, p, integer_weights) == approx_equal(
        sk.roc_auc_score(y, p, max_fpr=0.23, sample_weight=integer_weights)
    )


def test_an_unreachable_target_gives_an_infinite_threshold():
    metric = update_metric(sm.RecallAtPrecision(0.9), [1, 0], [0.1, 0.9])
    assert (metric.get(), metric.operating_threshold()) == (0, np.inf)
    assert sm.Recall(threshold=np.inf)([1, 0], [0.1, 0.9]) == 0
    assert np.isnan(sm.KS()([1, 1], [0.1, 0.9]))
