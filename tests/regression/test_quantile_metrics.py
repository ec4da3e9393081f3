"""Quantile loss, and quantiles: NumPy's for equal weights, else the averaged inverted CDF."""

import numpy as np
import pytest
from helpers import approx_equal, update_metric
from sklearn import metrics as sk

import streammetrics as sm


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def w(request, rng):
    return rng.random(3000) * (rng.random(3000) < 0.9) if request.param else None


QUANTILES = (0, 0.013, 0.25, 0.5, 0.75, 0.987, 1)
SCALES = (1, 0.1, 1 / 3, 10, 1e-200, 3e307)


def test_quantile_loss_supports_multiple_quantiles_and_outputs(w, rng):
    levels, y, p = [0.1, 0.5, 0.9], rng.normal(size=(3000, 2)), rng.normal(size=(3000, 2, 3))
    expected = np.transpose([
        sk.mean_pinball_loss(y, p[..., i], alpha=q, sample_weight=w, multioutput="raw_values")
        for i, q in enumerate(levels)
    ])  # fmt: skip
    assert update_metric(
        sm.QuantileLoss(levels, multioutput="raw_values"), y, p, w
    ).get() == approx_equal(expected)
    assert update_metric(sm.QuantileLoss(levels), y, p, w).get() == approx_equal(expected.mean())
    assert update_metric(sm.QuantileLoss(levels), y[:, 0], p[:, 0], w).get() == approx_equal(
        expected[0].mean()
    )
    assert update_metric(sm.QuantileLoss([0.1, 0.9]), 1.0, [0.0, 3.0]).get() == approx_equal(
        (0.1 + 0.2) / 2
    )


@pytest.mark.parametrize("scale", SCALES)
def test_the_weighted_median_does_not_depend_on_the_scale(scale):
    assert sm.MedianAE()([0] * 4, [1, 2, 10, 20], w=np.array([1.4, 1.3, 1.2, 1.1]) * scale) == 2
    assert sm.MedianAE()([0] * 3, [1, 2, 10], w=np.array([1, 2, 3]) * scale) == 6


@pytest.mark.parametrize("scale", SCALES)
def test_equal_weights_give_the_unweighted_value(scale, rng):
    values = rng.normal(size=300).round(1)
    for quantile in QUANTILES:
        unweighted = sm.Quantile(quantile)(values)
        assert sm.Quantile(quantile)(values, scale) == unweighted
        assert unweighted == approx_equal(np.quantile(values, quantile))


@pytest.mark.parametrize("row_count", [4, 9, 20_000])
def test_unequal_weights_give_the_averaged_inverted_cdf(row_count, rng):
    for _ in range(2 if row_count > 100 else 10):
        errors, weights = rng.random(row_count), np.r_[1, 2, rng.integers(1, 5, row_count - 2)]
        for quantile in QUANTILES:
            expected = np.quantile(errors.repeat(weights), quantile, method="averaged_inverted_cdf")
            for scale in SCALES:
                actual = sm.ErrorQuantile(quantile)(0 * errors, errors, weights * scale)
                assert actual == approx_equal(expected)


def test_groups_and_splits_agree_with_scikit_learn(rng):
    y_true, y_pred = rng.normal(size=(2, 200, 2)).round(1)
    groups = rng.integers(0, 4, 200)
    weights = np.where(groups == 0, 0.3, rng.random(200))
    whole, by_rows = sm.GroupBy("median_ae"), sm.GroupBy("median_ae")
    whole.update(y_true, y_pred, weights, by=groups)
    for rows in np.split(rng.permutation(200), 100):
        by_rows.update(y_true[rows], y_pred[rows], weights[rows], by=groups[rows])
    assert by_rows.get() == whole.get()
    for group, actual in whole.get().items():
        rows = groups == group
        sample_weight = weights[rows] if group else None
        expected = sk.median_absolute_error(y_true[rows], y_pred[rows], sample_weight=sample_weight)
        assert actual == approx_equal(expected)


def test_extreme_quantiles_include_rows_of_tiny_weight():
    assert [sm.Quantile(q)([1, 2, 3], [1e-30, 1, 1e-30]) for q in (0, 1)] == [1, 3]


def test_bounds_contain_the_weighted_quantile(rng):
    values, weights = rng.lognormal(size=5000), rng.random(5000)
    low, high = update_metric(sm.Quantile(0.9, max_bins=64), values, weights).bounds()
    assert low <= np.quantile(values, 0.9, weights=weights, method="inverted_cdf") <= high


def test_quantiles_with_max_bins_are_bounded_and_mergeable(rng):
    values = rng.lognormal(size=400_000)
    for q in (0.01, 0.4, 0.99):
        metric = update_metric(sm.Quantile(q, max_bins=65536), values)
        low, high = metric.bounds()
        assert low <= np.quantile(values, q) <= high and metric.get() == approx_equal(
            np.quantile(values, q), 1e-3
        )
    assert len(metric.to_bytes()) < 2e6 and metric == sm.merge(
        update_metric(metric.clone(), chunk) for chunk in np.split(values[::-1], 8)
    )
