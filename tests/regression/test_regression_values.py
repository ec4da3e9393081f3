"""Regression metrics compared with scikit-learn, SciPy and exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from helpers import approx_equal, assert_raises_unchanged, update_metric
from regression_oracles import ORACLES
from scipy import stats
from sklearn import metrics as sk

import streammetrics as sm


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def w(request, rng):
    return rng.random(3000) * (rng.random(3000) < 0.9) if request.param else None


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def integer_weights(request, rng):
    return rng.integers(1, 5, 300) * 1.0 if request.param else None


@pytest.mark.parametrize("cls", ORACLES)
@pytest.mark.parametrize("shape", [(3000,), (3000, 4)])
@pytest.mark.parametrize("multioutput", ["uniform_average", "raw_values"])
def test_regression_metrics_match_scikit_learn(cls, shape, multioutput, w, rng):
    y, p = rng.lognormal(size=(2, *shape)) - 0.9
    expected = ORACLES[cls](y, p, sample_weight=w, multioutput=multioutput)
    assert update_metric(cls(multioutput=multioutput), y, p, w).get() == approx_equal(expected)


def test_regression_metrics_match_their_definitions(w, rng):
    y, p = rng.normal(size=(2, 3000))
    y[:5] = p[:5] = 0
    weights, error = np.ones(3000) if w is None else w, np.abs(y - p)
    covariance = np.cov(y, p, aweights=w)
    for metric, expected in [
        (sm.MeanError(), np.average(p - y, weights=w)),
        (sm.MaxError(), sk.max_error(y[weights > 0], p[weights > 0])),
        (sm.SMAPE(), np.average(2 * error / np.maximum(abs(y) + abs(p), 1e-300), weights=w)),
        (sm.WAPE(), weights @ error / (weights @ abs(y))),
        (sm.Pearson(), covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])),
        (sm.QuantileCoverage(0.8), np.average(y <= p, weights=w)),
        (
            sm.WeightedQuantileLoss(0.8),
            2
            * sk.mean_pinball_loss(y, p, alpha=0.8, sample_weight=w)
            / np.average(abs(y), weights=w),
        ),
    ]:
        assert update_metric(metric, y, p, w).get() == approx_equal(expected), metric.name
    assert update_metric(sm.Pearson(), y, p).get() == approx_equal(stats.pearsonr(y, p).statistic)


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1.0), (0.0, 1e-9), (1e15, 4.0), (1.0, 1e-9)])
def test_moments_match_exact_fractions(offset, scale, w, rng):
    y = offset + scale * rng.normal(size=3000)
    p = y + scale * rng.normal(size=3000)
    ys, ps, ws = ([Fraction(v) for v in side] for side in (y, p, np.ones(3000) if w is None else w))

    def compute_covariance(a, b):
        weighted = [sum(map(math.prod, zip(ws, *sides))) for sides in ((a, b), (a,), (b,))]
        return weighted[0] - weighted[1] * weighted[2] / sum(ws)

    errors = [a - b for a, b in zip(ys, ps)]
    squares = sum(weight * error**2 for weight, error in zip(ws, errors))
    r2, explained = (
        float(1 - chunk / compute_covariance(ys, ys))
        for chunk in (squares, compute_covariance(errors, errors))
    )
    pearson = math.sqrt(
        compute_covariance(ys, ps) ** 2 / (compute_covariance(ys, ys) * compute_covariance(ps, ps))
    )
    actual = update_metric(sm.Metrics(["r2", "explained_variance", "pearson"]), y, p, w).get()
    assert list(actual.values()) == approx_equal([r2, explained, pearson], 1e-14)


def test_rmsle_is_accurate_for_nearly_equal_values():
    assert update_metric(sm.RMSLE(), [1e6], [1e6 + 2**-20]).get() == pytest.approx(
        2**-20 / (1e6 + 1), rel=1e-11, abs=0
    )


@pytest.mark.parametrize("power", [-1, 0, 1, 1.5, 2, 3])
def test_tweedie_deviance_matches_scikit_learn(power, integer_weights, rng):
    y, p = rng.poisson(2, 300) + (power >= 2) - (power < 0), rng.gamma(2, size=300)
    metric = sm.TweedieDeviance(power)
    assert metric(y, p, integer_weights) == approx_equal(
        sk.mean_tweedie_deviance(y, p, power=power, sample_weight=integer_weights)
    )
    for invalid in ([(1, 0), (1, -1)] if power else []) + [(-1, 1)] * (power > 0):
        with assert_raises_unchanged(metric, "no deviance"):
            metric.update(*invalid)


def test_spearman_treats_weights_as_repeat_counts(integer_weights, rng):
    y, p = rng.normal(size=(2, 300)).round(1)
    a, b = (
        np.repeat(side, 1 if integer_weights is None else integer_weights.astype(int))
        for side in (y, p)
    )
    assert sm.Spearman()(y, p, integer_weights) == approx_equal(stats.spearmanr(a, b).statistic)
