"""ROC, precision-recall and calibration curves, and the error bounds of `max_bins`."""

import warnings

import numpy as np
import pytest
from helpers import approx_equal, assert_raises_unchanged, update_metric
from scipy import special
from sklearn import metrics as sk

import streammetrics as sm

ROW_COUNT = 2000


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def w(request, rng):
    return rng.lognormal(size=ROW_COUNT) if request.param else None


def generate_skewed_scores(distribution, rng, row_count):
    y = rng.random(row_count) < (0.002 if distribution == "rare clicks" else 0.4)
    logit = rng.normal(size=row_count) + 1.5 * y
    return y, {
        "overconfident": lambda: special.expit(7 * (logit - 0.7)),
        "saturated": lambda: special.expit(20 * logit),
        "rare clicks": lambda: special.expit(logit - 7),
        "narrow": lambda: 0.5 + 1e-7 * logit,
        "logits": lambda: 5 * logit,
    }[distribution]()


def test_curves_match_scikit_learn(w, rng):
    y, p = rng.random(ROW_COUNT) < 0.4, rng.normal(size=ROW_COUNT).round(1)
    expected = sk.roc_curve(y, p, sample_weight=w, drop_intermediate=False)
    expected += sk.precision_recall_curve(y, p, sample_weight=w)
    actual = (
        update_metric(sm.ROCAUC(), y, p, w).curve()
        + update_metric(sm.AveragePrecision(), y, p, w).curve()
    )
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert actual_array == approx_equal(expected_array)


def test_calibration_curve_has_weighted_bin_means():
    metric = update_metric(
        sm.CalibrationError(n_bins=2), [0, 1, 1, 1], [0.1, 0.3, 0.5, 1.0], [1, 1, 3, 3]
    )
    assert np.array(metric.curve()) == approx_equal(np.array([[0.2, 0.75], [0.5, 1], [0.25, 0.75]]))


@pytest.mark.parametrize(
    "distribution", ["overconfident", "saturated", "rare clicks", "narrow", "logits"]
)
def test_auc_with_max_bins_approximates_the_exact_value(distribution, rng):
    y, scores = generate_skewed_scores(distribution, rng, 1_000_000)
    exact, capped = (
        update_metric(
            sm.Metrics([sm.ROCAUC(max_bins=b), sm.AveragePrecision(max_bins=b)]), y, scores
        )
        for b in (None, 65536)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert capped["roc_auc"].get() == pytest.approx(exact["roc_auc"].get(), abs=1e-6)
    for name in capped:
        low, high = capped[name].bounds()
        assert low <= exact[name].get() <= high
    assert len(capped.to_bytes()) < 2e6
    chunks = np.array_split(rng.permutation(len(y)), 7)
    assert (
        sm.merge(update_metric(capped.clone(), y[chunk], scores[chunk]) for chunk in chunks)
        == capped
    )


@pytest.mark.parametrize("cls", [sm.ROCAUC, sm.AveragePrecision])
def test_bounds_contain_the_exact_value_for_any_max_bins(cls, rng):
    for _ in range(40):
        y, w = rng.random(60) < 0.5, rng.lognormal(size=60)
        scores = rng.choice(
            [0.0, -0.0, 1.0, 0.5, 5e-324, 1 + 2**-52, *rng.normal(0.6, 0.5, 30)], 60
        )
        low, high = update_metric(cls(max_bins=int(rng.integers(2, 25))), y, scores, w).bounds()
        assert low <= update_metric(cls(), y, scores, w).get() <= high


def test_a_coarse_histogram_warns_and_cannot_revert(rng):
    y, scores = generate_skewed_scores("logits", rng, 5000)
    metric = update_metric(sm.ROCAUC(max_bins=30), y, scores)
    with pytest.warns(UserWarning, match="max_bins=30"):
        metric.get()
    with assert_raises_unchanged(metric, "coarsened"):
        metric.revert(y[:1], scores[:1])
    fine = update_metric(sm.ROCAUC(max_bins=30), y[:30], scores[:30])
    assert fine.bounds() == (approx_equal(sk.roc_auc_score(y[:30], scores[:30])),) * 2


@pytest.mark.filterwarnings("ignore:No (positive|negative)")
@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("cls", [sm.ROCAUC, sm.AveragePrecision, sm.BestF1])
def test_single_class_curves_match_scikit_learn(cls, label):
    y_true, scores = [label] * 3, [0.1, 0.7, 0.2]
    oracle = sk.roc_curve if cls is sm.ROCAUC else sk.precision_recall_curve
    expected = oracle(y_true, scores, drop_intermediate=False)
    np.testing.assert_equal(tuple(update_metric(cls(), y_true, scores).curve()), expected)
