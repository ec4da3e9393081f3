"""Forecast metrics compared with scoringrules and utilsforecast."""

import numpy as np
import pytest
from helpers import approx_equal

import streammetrics as sm


def test_crps_and_interval_score_match_scoringrules(rng):
    rules = pytest.importorskip("scoringrules")
    y, samples = rng.normal(size=50), rng.normal(size=(50, 9))
    assert sm.CRPS()(y, samples) == approx_equal(
        rules.crps_ensemble(y, samples, estimator="nrg", backend="numpy").mean()
    )
    ends = np.sort(samples[:, :2])
    assert sm.IntervalScore(0.2)(y, ends) == approx_equal(
        rules.interval_score(y, *ends.T, 0.2, backend="numpy").mean()
    )
    assert sm.IntervalCoverage()(y, ends) == np.mean((ends[:, 0] <= y) & (y <= ends[:, 1]))


def test_mase_is_a_per_unit_scaled_mae(rng):
    losses, pd = pytest.importorskip("utilsforecast.losses"), pytest.importorskip("pandas")
    history, horizon = (
        pd.DataFrame(
            {
                "unique_id": np.arange(40) // 10,
                "ds": np.arange(40) % 10 + t,
                "y": rng.random(40),
                "m": 0.5,
            }
        )
        for t in (0, 10)
    )
    scale = horizon.unique_id.map(
        history.groupby("unique_id").y.agg(lambda y: y.diff().abs().mean())
    )
    value = sm.PerUnit("mae")(horizon.y / scale, horizon.m / scale, unit=horizon.unique_id)
    assert value == approx_equal(losses.mase(horizon, ["m"], 1, history).m.mean())
    with pytest.raises(ValueError, match="PerUnit"):
        sm.Metrics(["mase"])
