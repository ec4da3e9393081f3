"""The laws and the state machines with the size thresholds lowered to a few rows."""

import functools

import numpy as np
import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test
from lowered_thresholds import lower_thresholds
from metric_cases import METRIC_CASES, create_arguments, create_filled_metric
from scipy import stats
from state_machines import DelayedStateMachine, MetricStateMachine, PerUnitStateMachine
from threshold_workloads import WORKLOADS

import streammetrics as sm
from streammetrics.kernels.thresholds import SEEN_ABOVE, SEEN_BELOW, SIZES, Threshold
from streammetrics.testing import check_metric, same_bits
from streammetrics.wrappers.t_distribution import compute_two_sided_tail

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


def take_snapshots(results):
    """(value, bytes or None) of each result or metric."""
    return [
        (result.get(), result.to_bytes()) if isinstance(result, sm.Metric) else (result, None)
        for result in results
    ]


def load_snapshots(snapshots):
    return take_snapshots(sm.from_bytes(data) if data else value for value, data in snapshots)


def assert_same_snapshots(actual, expected):
    assert len(actual) == len(expected) > 0
    for (value, data), (expected_value, expected_data) in zip(actual, expected):
        assert same_bits(value, expected_value)
        assert data == expected_data


def compare_with_defaults(run, names=SIZES):
    """The values are the same under both sets of thresholds, and each loads the other's bytes."""
    expected = take_snapshots(run())
    with lower_thresholds(names) as seen_sides:
        lowered = take_snapshots(run())
        assert_same_snapshots(load_snapshots(expected), lowered)
    assert_same_snapshots(load_snapshots(lowered), expected)
    return seen_sides


# Each `check_` function returns the sides that it has reached. The last test needs them all.


@functools.cache
def check_laws(name, weighted):
    columns, keywords = create_arguments(name, seed=2, weighted=weighted)
    with lower_thresholds() as seen_sides:
        check_metric(METRIC_CASES[name][0], *columns, **keywords)
    return seen_sides | compare_with_defaults(lambda: [create_filled_metric(name, weighted)])


@functools.cache
def check_workload(name):
    return compare_with_defaults(lambda: WORKLOADS[name](np.random.default_rng(0)))


@functools.cache
def check_t_distribution():
    with lower_thresholds() as seen_sides:
        for degrees, tolerance in ((70, 1e-11), (71, 1e-3)):
            expected = 2 * stats.t.sf(2.0, degrees)
            assert compute_two_sided_tail(2.0, degrees) == pytest.approx(expected, rel=tolerance)
    return seen_sides


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("name", METRIC_CASES)
def test_laws_hold_with_lowered_thresholds(name, weighted):
    assert check_laws(name, weighted)


@pytest.mark.slow
@pytest.mark.parametrize("name", WORKLOADS)
def test_results_do_not_depend_on_thresholds(name):
    assert check_workload(name)


def draw_names(seed):
    """One lowered threshold can hide the code behind another, so runs lower random subsets too."""
    rng = np.random.default_rng(seed)
    # A buffered call must fit the buffer.
    return [name for name in SIZES if name == "CALL_VALUES" or rng.random() < 0.5]


@pytest.mark.slow
@pytest.mark.parametrize("name", WORKLOADS)
def test_results_do_not_depend_on_which_thresholds_are_lowered(name):
    for seed in range(3):
        compare_with_defaults(
            lambda s=seed: WORKLOADS[name](np.random.default_rng(s)), draw_names(seed)
        )


@pytest.mark.slow
@pytest.mark.parametrize("subset_seed", [None, 0, 1], ids=["all", "subset 0", "subset 1"])
@pytest.mark.parametrize(
    ("machine", "example_count"),
    [(MetricStateMachine, 250), (PerUnitStateMachine, 40), (DelayedStateMachine, 40)],
)
def test_state_machines_with_lowered_thresholds(machine, example_count, subset_seed):
    with lower_thresholds(SIZES if subset_seed is None else draw_names(subset_seed)):
        run_state_machine_as_test(
            machine, settings=settings(max_examples=example_count, stateful_step_count=30)
        )


@pytest.mark.slow
def test_every_threshold_is_crossed():
    seen_sides = set().union(
        check_t_distribution(),
        *map(check_workload, WORKLOADS),
        *(check_laws(name, weighted) for name in METRIC_CASES for weighted in (False, True)),
    )
    missing_sides = [
        (name, description)
        for name, size in SIZES.items()
        for side, description in ((SEEN_BELOW, "never below"), (SEEN_ABOVE, "never above"))
        if isinstance(size, Threshold) and (name, side) not in seen_sides
    ]
    assert not missing_sides, "\n".join(map(": ".join, missing_sides))
