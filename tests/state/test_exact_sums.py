"""Exact sums, against fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from helpers import approx_equal, assert_raises_unchanged, update_metric
from hypothesis import given, settings
from hypothesis import strategies as st

import streammetrics as sm
from streammetrics.kernels import thresholds
from streammetrics.state.slots import FIRST_GROUP, SLOT, make_slot_range
from streammetrics.state.sums.exact_sums import ExactSumTable
from streammetrics.state.sums.sum_storage import dump_sums, restore_sums
from streammetrics.state.sums.terms import add_values

finite_floats = st.floats(allow_nan=False, allow_infinity=False)


def to_fractions(sum_table, slot_count=1):
    def to_fraction(stored, row):
        digits = enumerate(stored["digits"][row].tolist(), stored["low"])
        return sum(digit * Fraction(2) ** (32 * limb_index) for limb_index, digit in digits)

    data = dump_sums(sum_table, slot_count)
    sums = [to_fraction(data, row) for row in range(slot_count)]
    for i, row in enumerate(data["outliers"]["rows"] if "outliers" in data else ()):
        sums[row] += to_fraction(data["outliers"], i)
    return [sign * value for sign, value in zip(data["signs"].tolist(), sums)]


def round_to_float(fraction):
    try:
        return float(fraction)
    except OverflowError:
        return math.inf if fraction > 0 else -math.inf


@settings(max_examples=300)
@given(st.lists(finite_floats, min_size=1, max_size=40), st.integers(1, 60))
def test_sums_are_exact_and_correctly_rounded(values, copy_count):
    expected, array = sum(map(Fraction, values)) * copy_count, np.array(values * copy_count)
    for slots in (None, np.zeros(len(array), SLOT)):
        sum_table = ExactSumTable(1)
        add_values(sum_table, array, slots)
        assert to_fractions(sum_table) == [expected]
        assert sum_table.to_floats(1)[0] == round_to_float(expected)
        assert to_fractions(restore_sums(widen_digits(dump_sums(sum_table, 1)), 1)) == [expected]


def widen_digits(dump):
    return {**dump, "digits": dump["digits"].astype(np.int64)}


@pytest.mark.parametrize("tail", [0.0, 5e-324, -5e-324, 2.0**-200])
@pytest.mark.parametrize("head", [1.0, 1 + 2.0**-52, 2.0**31, -(2.0**33)])
def test_halfway_sums_round_to_even(head, tail):
    values = [head, math.copysign(math.ulp(head) / 2, head), tail]
    sum_table = ExactSumTable(1)
    add_values(sum_table, np.array(values), None)
    assert sum_table.to_floats(1)[0] == math.fsum(values)


def test_carries_extend_the_limb_range():
    sum_table, expected = ExactSumTable(1), Fraction(-0.1) + Fraction(3.0)
    add_values(sum_table, np.array([-0.1, 3.0]), None)
    for _ in range(200):
        sum_table.add_table(sum_table.take_groups(FIRST_GROUP), FIRST_GROUP)
        sum_table.addition_count[0] = 1 << 29
    assert to_fractions(sum_table) == [expected * 2**200]


def test_large_batches_over_threads_match_fractions(rng):
    values = rng.normal(size=1_000_003) * 10.0 ** rng.integers(-40, 40, 1_000_003)
    assert update_metric(sm.Mean(), values).get() == math.fsum(values) / len(values)


def test_a_mean_is_finite_when_its_sum_overflows():
    assert update_metric(sm.Mean(), [1.7e308] * 4).get() == 1.7e308
    assert update_metric(sm.Mean(), [0.5, 0.25], w=1.5e308).get() == 0.375
    assert update_metric(sm.MCC(), [0, 1, 1], [0, 1, 0], w=1.5e308).get() == pytest.approx(0.5)
    assert update_metric(
        sm.ROCAUC(), [0, 1, 0, 0], [0.1, 0.2, 0.3, 0.3], w=1.5e308
    ).get() == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "metric", [sm.MAE(), sm.ConfusionMatrix(), sm.ROCAUC(), sm.Pearson()], ids=str
)
def test_counts_past_2_to_the_53_stay_exact(metric):
    y_true, y_pred = [0, 1, 1], [0, 1, 0]
    small = update_metric(metric.clone(), y_true, y_pred)
    large = small.copy()
    for _ in range(60):
        large.merge(large)
    assert update_metric(large, 1, 1).n == 3 * 2**60 + 1
    large = sm.from_bytes(large.to_bytes())
    if metric.name == "confusion_matrix":
        assert large.get()[1, 1] == 2**60 + 1
    large.revert(1, 1)
    np.testing.assert_equal(
        large.get(), small.get() * (2**60 if metric.name == "confusion_matrix" else 1)
    )
    large.merge(large)
    with assert_raises_unchanged(large, "at most"):
        large.merge(large)


def test_sums_over_2_to_the_40_rows_stay_exact():
    metric = update_metric(sm.Mean(), [1e30, 0.1, -1e30], w=[3, 0.7, 3])
    for _ in range(45):
        metric.merge(metric)
    metric.update(1e-9)
    total, weight = Fraction(0.1 * 0.7) * 2**45 + Fraction(1e-9), (6 + Fraction(0.7)) * 2**45 + 1
    assert metric.get() == float(total) / float(weight)


@pytest.mark.parametrize("scale", [1.0, 1e-300, 1e300, 5e-324])
def test_sums_stay_exact_when_the_exponent_range_changes_between_blocks(scale, rng):
    values = rng.normal(size=40_000) * scale
    values[[3000, 9000, 20_000, 20_001]] *= [1e5, 1e-25, 64, -65]
    values[30_000:33_000] = 0
    sum_table = ExactSumTable(1)
    add_values(sum_table, values, None)
    assert to_fractions(sum_table) == [sum(map(Fraction, values.tolist()))]
    values[25_000] = np.nan
    with assert_raises_unchanged(sm.Mean(), "row 25000") as metric:
        metric.update(values)


@pytest.mark.parametrize("weighted", [False, True])
def test_sums_of_strided_columns_stay_exact_when_one_changes_its_exponent_range(weighted, rng):
    table = rng.normal(size=(70_000, 3))
    table[[3000, 9000, 50_000], 1] *= [1e5, 1e-25, -200]
    table[20_000:23_000, 0] = 0
    y_true, y_pred, w = table[:, 0], table[:, 1], abs(table[:, 2]) if weighted else None
    ungrouped, grouped = sm.Pearson(), sm.GroupBy(sm.Pearson())
    ungrouped.update(y_true, y_pred, w)
    grouped.update(
        y_true, y_pred, w, by=np.arange(len(y_true)) % 2
    )  # Groups add each term without a grid.
    assert ungrouped == sm.merge(grouped[0], grouped[1])


@pytest.mark.parametrize(
    "exponents",
    [(0, 1), (-30, 30), (-1074, -1000), (-1074, 1020), (950, 1020), (-80, -79)],
    ids=str,
)
@pytest.mark.parametrize("slot_count", [1, 7, 400])
def test_many_values_into_few_slots_match_fractions(slot_count, exponents, rng):
    value_count, sum_table, expected = 17_000, ExactSumTable(slot_count), [0] * slot_count
    for signs in ([1], [-1, 0, 1], [-1]):
        values = np.ldexp(
            rng.uniform(1, 2, value_count), rng.integers(*exponents, value_count)
        ) * rng.choice(signs, value_count)
        values[2048:4096], values[4096:6144] = 0.0, values[0]
        slots = np.where(
            rng.random(value_count) < 0.8, 0, rng.integers(0, slot_count, value_count)
        ).astype(SLOT)
        sum_table.scatter_values(values, slots)
        for slot, value in zip(slots.tolist(), values.tolist()):
            expected[slot] += Fraction(value)
        assert to_fractions(sum_table, slot_count) == expected


def test_negative_outliers_survive_carries_and_copies():
    size = thresholds.DENSE_TABLE_SUMS.default + 1
    table, expected = ExactSumTable(size), np.zeros(size)
    for step in range(6):
        slots = np.arange(0, size, 1 if step == 0 else 7, dtype=SLOT)
        values = np.where(slots == 7, -1e200, -3.0)
        table.addition_count[0] = thresholds.UNCARRIED_ADDITIONS.default  # as after that many rows
        table.scatter_values(values, slots)
        expected[slots] = [math.fsum(pair) for pair in zip(expected[slots], values)]
        copy = ExactSumTable(size)
        copy.add_table(table, make_slot_range(size))
        table = copy
    assert table.to_floats(size) == approx_equal(expected)
    assert table.limbs.shape[1] <= thresholds.DENSE_TABLE_LIMBS.default
