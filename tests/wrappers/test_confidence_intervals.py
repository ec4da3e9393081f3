"""`Interval`: bounds, and coverage in seeded simulations."""

import math

import numpy as np
import pytest
from helpers import approx_equal, update_metric
from scipy import stats
from simulations import simulate_model_pair

import streammetrics as sm
from streammetrics.wrappers import t_distribution

TRIAL_COUNT = 600


def simulate_predictions(name, true_value, shape, rng):
    y = rng.integers(0, 2, shape)
    if name == "roc_auc":
        return y, rng.normal(size=shape) + y * stats.norm.ppf(true_value) * 2**0.5
    p = np.where(rng.random(shape) < true_value, y, 1 - y)
    return (y[:, None], p[:, None]) if name == "hit_rate@1" else (y, p)


def group_by_run(columns, unit, run_count, metric):
    run, unit = np.divmod(unit, (unit.max() + 1) // run_count)
    return update_metric(sm.GroupBy(sm.Interval(metric)), *columns, by=run, unit=unit + 1000 * run)


@pytest.mark.parametrize("row_count", [10, 30, 300])
@pytest.mark.parametrize("name", ["accuracy", "precision", "recall", "f1", "roc_auc", "hit_rate@1"])
def test_proportion_intervals_have_nominal_coverage(name, row_count, rng):
    for true_value in (0.5, 0.8, 0.97):
        groups = update_metric(
            sm.GroupBy(sm.Interval(name)),
            *simulate_predictions(name, true_value, TRIAL_COUNT * row_count, rng),
            by=np.arange(TRIAL_COUNT * row_count) // row_count,
        )
        table = sm.table(groups)
        low, high = (
            table[name + draw_samples][~np.isnan(table[name])] for draw_samples in ("_low", "_high")
        )
        assert ((low >= 0) & (low < high) & (high <= 1)).all()
        covered = np.mean((low <= true_value) & (true_value <= high))
        assert 0.92 <= covered <= 0.98 if row_count == 300 else covered >= 0.9, (
            true_value,
            covered,
        )


def test_bounds_stay_in_the_value_range():
    assert update_metric(sm.Interval("mae"), [0] * 3, [0, 0, 9]).get().low == 0
    assert update_metric(sm.Interval("mcc"), [0, 1] * 9 + [1], [0, 1] * 9 + [0]).get().high == 1
    assert update_metric(sm.Interval("accuracy"), [1] * 10**5, [1] * 10**5).get().low > 0.9999


@pytest.mark.parametrize("degrees", [1, 2, 3, 10, 62, 63])
def test_t_distribution_matches_scipy(degrees):
    for t in (0, 0.1, 1, 2.5, 9, 1e3):
        assert t_distribution.compute_two_sided_tail(t, degrees) == pytest.approx(
            2 * stats.t.sf(t, degrees), rel=1e-10, abs=0
        )
    assert t_distribution.compute_critical_value(0.95, degrees) == approx_equal(
        stats.t.ppf(0.975, degrees), 1e-9
    )


def test_one_unit_per_bucket_gives_the_t_interval():
    values, units = np.array([1.0, 4, 2, 8, 5]), [0, 1, 2, 3, 4]
    estimate = update_metric(sm.Interval("mean", level=0.9), values, unit=units).get()
    assert estimate == approx_equal((4, *stats.t.interval(0.9, 4, 4, stats.sem(values))))
    assert math.isnan(update_metric(sm.Interval("mean"), values, unit="one").get().low)


@pytest.mark.parametrize("rows_per_unit", [1, 4])
@pytest.mark.parametrize("name", ["mean", "f1", "roc_auc", "ndcg@3"])
def test_intervals_of_correlated_rows_have_nominal_coverage(name, rows_per_unit, rng):
    run_count = 1000
    unit, (columns, _) = simulate_model_pair(name, rng, run_count * 300, rows_per_unit)
    groups = group_by_run(columns, unit, run_count, name)
    true_value = update_metric(groups.metric.metric.clone(), *columns).get()
    assert 0.93 <= np.mean([e.low <= true_value <= e.high for e in groups.get().values()]) <= 0.97


def test_structured_results_have_an_interval_per_value(rng):
    y, p = rng.integers(0, 3, (2, 500))
    inner = sm.Metrics(["accuracy", sm.Recall(average=None), sm.ConfusionMatrix()])
    result = update_metric(sm.Interval(inner), y, p).get()
    assert result["accuracy"] == update_metric(sm.Interval("accuracy"), y, p).get()
    assert result["recall"][1] == update_metric(sm.Interval(sm.Recall(pos_label=1)), y, p).get()
    assert (result["confusion_matrix"].low < result["confusion_matrix"].value).all()
