"""Bounds on the memory that states and buffers retain."""

import gc
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from helpers import update_metric

import streammetrics as sm

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


def measure_memory(build_metric):
    """Returns (retained bytes, peak bytes) of a second call of `build_metric`."""
    build_metric()
    gc.collect()
    tracemalloc.start()
    try:
        result = build_metric()
        gc.collect()
        return (*tracemalloc.get_traced_memory(), result)[:2]
    finally:
        tracemalloc.stop()


def test_buffered_lists_are_bounded_in_bytes():
    items = list(range(10_000))

    def build_metric():
        metric = sm.NDCG(10)
        for _ in range(300):
            metric.update({3}, items)
        return metric

    assert measure_memory(build_metric)[0] < 5e6


@pytest.mark.parametrize("outcome", ["failed", "zero weight", "reverted"])
@pytest.mark.parametrize("size", [500, 100_000])
def test_keys_without_rows_are_freed(outcome, size):
    names, y = [f"key {i}" for i in range(100_000)], np.ones(size)

    def build_metric():
        groups = update_metric(sm.GroupBy("mae"), 1, 2, by="first")
        for start_index in range(0, len(names), size):
            by = names[start_index : start_index + size]
            if outcome == "failed":
                with pytest.raises(ValueError, match="missing"):
                    groups.update(y, y * np.nan, by=by)
            else:
                groups.update(y, y, w=float(outcome == "reverted"), by=by)
        for start_index in range(0, len(names) * (outcome == "reverted"), size):
            groups.revert(y, y, by=names[start_index : start_index + size])
        assert groups.get() == {"first": 1}
        return groups

    assert measure_memory(build_metric)[0] < 3e6


def test_coverage_memory_scales_with_the_lists_and_not_the_catalog():
    lists = np.arange(8000).reshape(-1, 2)
    assert (
        measure_memory(lambda: update_metric(sm.CatalogCoverage(10**6, 10**6), lists[:, 0], lists))[
            1
        ]
        < 5e6
    )


@pytest.mark.parametrize("outlier_order", ["first", "last", "merged"])
def test_one_outlier_does_not_widen_every_group(outlier_order, rng):
    row_count, outliers = 100_000, [1e-300, 1e300, -1e300]
    values = rng.normal(size=row_count)

    def build_metric():
        groups, outlier_groups = (
            sm.GroupBy("mean"),
            update_metric(sm.GroupBy("mean"), outliers, by=[7, 8, 8]),
        )
        if outlier_order == "first":
            groups.merge(outlier_groups)
        groups.update(values, by=np.arange(row_count))
        if outlier_order == "last":
            groups.update(outliers, by=[7, 8, 8])
        return groups.merge(outlier_groups) if outlier_order == "merged" else groups

    assert measure_memory(build_metric)[0] < 150 * row_count
    groups = build_metric()
    assert len(groups.to_bytes()) < 50 * row_count
    assert (
        groups
        == sm.from_bytes(groups.to_bytes())
        == update_metric(sm.GroupBy("mean"), np.r_[values, outliers], by=np.r_[:row_count, 7, 8, 8])
    )
    assert groups[8].get() == groups.get()[8] == values[8] / 3
    groups.revert(values[7], by=7)
    assert groups[7].get() == 1e-300
    assert groups.overall() == float(sum(map(Fraction, [*np.delete(values, 7), 1e-300]))) / (
        row_count + 2
    )
