"""`compare`: p-values, type I error rate and power in seeded simulations."""

import numpy as np
import pytest
from helpers import approx_equal, update_metric
from scipy import stats
from simulations import simulate_model_pair

import streammetrics as sm
from streammetrics.wrappers.t_distribution import compute_two_sided_tail


def measure_rejection_rate(rng, trial_count, effect, run_test):
    def draw_samples(shift, shape):
        return rng.normal(shift, size=shape)

    return np.mean(
        [
            run_test(
                lambda shape: draw_samples(effect, shape), lambda shape: draw_samples(0, shape)
            )
            for _ in range(trial_count)
        ]
    )


def run_unpaired_test(draw_new, draw_old):
    return (
        sm.compare(
            update_metric(sm.Interval("mean"), draw_new(500)),
            update_metric(sm.Interval("mean"), draw_old(700)),
            paired=False,
        ).p_value
        < 0.05
    )


def run_grouped_test(draw_new, draw_old):
    sides = (
        update_metric(sm.GroupBy(sm.Interval("mean")), draw(5000), by=np.arange(5000) % 50)
        for draw in (draw_new, draw_old)
    )
    return any(each.p_value < 0.05 for each in sm.compare(*sides).values())


def run_sequential_test(draw_new, draw_old):
    a, b = sm.Interval("mean"), sm.Interval("mean")
    return any(
        sm.compare(
            update_metric(a, draw_new(50)), update_metric(b, draw_old(50)), sequential=True
        ).p_value
        < 0.05
        for _ in range(100)
    )


@pytest.mark.parametrize("row_count", [7, 20_000])
def test_without_buckets_compare_is_the_paired_t_test(row_count, rng):
    a, b = rng.random((2, row_count))
    result = sm.compare(
        *(
            update_metric(sm.Interval(sm.Mean(), buckets=None), x, unit=np.arange(row_count) * 64)
            for x in (a, b)
        )
    )
    expected = stats.ttest_rel(a, b)
    assert result[1:] == approx_equal((*expected.confidence_interval(), expected.pvalue), 1e-8)
    assert compute_two_sided_tail(4.0, row_count) == approx_equal(
        2 * stats.t.sf(4.0, row_count), 1e-8
    )


@pytest.mark.parametrize(
    ("run_test", "trial_count"),
    [(run_unpaired_test, 400), (run_grouped_test, 40), (run_sequential_test, 25)],
)
@pytest.mark.slow
def test_type_i_error_rate_and_power_are_within_bounds(run_test, trial_count, rng):
    assert (
        measure_rejection_rate(rng, trial_count, 0.0, run_test)
        <= stats.binom.ppf(0.95, trial_count, 0.05) / trial_count
    )
    assert measure_rejection_rate(rng, 10, 0.3, run_test) >= 0.9


def test_compare_rejects_at_its_level_and_finds_a_real_difference(rng):
    p_values = []
    for _ in range(400):
        unit, both = simulate_model_pair("mean", rng, 200, 3)
        a, b = (update_metric(sm.Interval("mean"), *columns, unit=unit) for columns in both)
        p_values.append(sm.compare(a, b).p_value)
    assert 0.03 <= np.mean(np.array(p_values) < 0.05) <= 0.07
    better = sm.compare(
        update_metric(a.clone(), both[1][0] + rng.normal(0.01, 0.01, 600), unit=unit), b
    )
    assert 0 < better.low < 0.01 < better.high
    with pytest.raises(ValueError, match="same rows and units"):
        sm.compare(a, update_metric(a.clone(), *both[0], unit=unit + 1))
