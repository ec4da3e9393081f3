"""Significance tests for the difference between two metrics, such as two models or two days."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..core.display import rebuild_result
from ..core.metric import Metric, Result
from ..core.tabulation import Path
from ..errors import MergeError, UsageError
from ..inputs.labels import Label
from .groups import GroupBy
from .intervals import Interval, Sample
from .jackknife import compute_standard_errors
from .t_distribution import compute_critical_value, compute_two_sided_tail

# The confidence sequence is tightest at about 8 times this many units.
_MIXTURE_UNITS = 100


class Comparison(NamedTuple):
    difference: Result
    low: Result
    high: Result
    p_value: Result


class _TestStatistics(NamedTuple):
    difference: float
    standard_error: float
    degrees_of_freedom: int
    unit_count: float


def _run_paired_test(a: Sample, b: Sample, path: Path) -> _TestStatistics:
    replicates_a, replicates_b = a.replicates, b.replicates
    difference = a.get_value(path) - b.get_value(path)
    differences = replicates_a.leave_one_out[path] - replicates_b.leave_one_out[path]
    standard_error = compute_standard_errors(
        np.array([difference]), differences, replicates_a.group_ids
    ).item()
    return _TestStatistics(
        difference, standard_error, len(replicates_a.group_ids) - 1, a.unit_count
    )


def _run_unpaired_test(a: Sample, b: Sample, path: Path) -> _TestStatistics:
    """Welch's test."""
    variances = np.array([a.get_standard_error(path), b.get_standard_error(path)]) ** 2
    sample_degrees = np.array([len(a.replicates.group_ids), len(b.replicates.group_ids)]) - 1
    degrees_of_freedom = (
        variances.sum() ** 2 / (variances * variances / sample_degrees).sum()
        if sample_degrees.min() > 0
        else 0
    )
    degrees_of_freedom = (
        degrees_of_freedom if degrees_of_freedom == degrees_of_freedom else sample_degrees.min()
    )
    difference = a.get_value(path) - b.get_value(path)
    return _TestStatistics(
        difference,
        math.sqrt(variances.sum()),
        int(degrees_of_freedom),
        min(a.unit_count, b.unit_count),
    )


def _compute_margin_and_p_value(
    test: _TestStatistics, level: float, sequential: bool
) -> tuple[float, float]:
    if test.degrees_of_freedom < 1 or math.isnan(test.standard_error + test.difference):
        return math.nan, math.nan
    t = (
        abs(test.difference) / test.standard_error
        if test.standard_error
        else math.inf
        if test.difference
        else 0.0
    )
    if not sequential:
        return test.standard_error * compute_critical_value(
            level, test.degrees_of_freedom
        ), compute_two_sided_tail(t, test.degrees_of_freedom)
    # The normal mixture of Waudby-Smith et al. (2024), in its form for an estimated variance.
    growth, power = 1 + test.unit_count / _MIXTURE_UNITS, (test.degrees_of_freedom + 1) / 2
    x = min(t * t / test.degrees_of_freedom, 1e300)
    p_value = min(1.0, math.sqrt(growth) * ((1 + x / growth) / (1 + x)) ** power)
    k = (math.sqrt(growth) / (1 - level)) ** (1 / power)
    if k >= growth:
        return math.inf, p_value
    return test.standard_error * math.sqrt(
        test.degrees_of_freedom * (k - 1) / (1 - k / growth)
    ), p_value


def _compare_intervals(
    a: Interval, b: Interval, paired: bool, sequential: bool
) -> dict[Path, Comparison]:
    sample_a, sample_b = a._build_sample(), b._build_sample()
    if paired and sample_a.fingerprint != sample_b.fingerprint:
        raise MergeError(
            f"cannot compare: a and b were not updated with the same rows and units (n is {a.n:,} "
            f"and {b.n:,}). For different rows, set paired=False."
        )
    results = {}
    for path in {**sample_a.replicates.values, **sample_b.replicates.values}:
        test = (_run_paired_test if paired else _run_unpaired_test)(sample_a, sample_b, path)
        margin, p_value = _compute_margin_and_p_value(test, a.level, sequential)
        range_a, range_b = a.metric._get_value_range(path), b.metric._get_value_range(path)
        low = np.maximum(test.difference - margin, range_a.low - range_b.high)
        high = np.minimum(test.difference + margin, range_a.high - range_b.low)
        results[path] = Comparison(test.difference, float(low), float(high), p_value)
    return results


def _build_result(a: Interval, b: Interval, comparisons: dict[Path, Comparison]) -> Result:
    """Arrange `comparisons` in the structure of the metrics' results."""
    value_a, value_b = a._compute_point_estimate(), b._compute_point_estimate()
    if isinstance(value_a, dict) != isinstance(value_b, dict):
        raise UsageError(
            f"cannot compare: the results of {a.name} and {b.name} have different structures; only "
            "one is a dict."
        )
    template = {**value_b, **value_a} if isinstance(value_a, dict) else value_a
    undefined = Comparison(*[math.nan] * 4)
    return rebuild_result(template, lambda path: comparisons.get(path, undefined), Comparison)


def _apply_holm_correction(groups: list[dict[Path, Comparison]]) -> None:
    """Adjust the p-values in place: for each path, over the groups where it has a p-value."""
    for path in {path for group in groups for path in group}:
        tested_groups = [
            comparisons
            for comparisons in groups
            if path in comparisons and not math.isnan(comparisons[path].p_value)
        ]
        adjusted = 0.0
        for rank, group in enumerate(
            sorted(tested_groups, key=lambda comparisons: comparisons[path].p_value)
        ):
            adjusted = min(1.0, max(adjusted, (len(tested_groups) - rank) * group[path].p_value))
            group[path] = group[path]._replace(p_value=adjusted)


def compare(a: Metric, b: Metric, *, paired: bool = True, sequential: bool = False) -> Result:
    """`a` minus `b`, as `(difference, low, high, p_value)`. The p-value is two-sided.

    Args:
        a: An `Interval`, whose `level` the result uses. A `GroupBy` of intervals gives a dict
            by key, with Holm's correction of the p-values.
        b: A metric of the same type as `a`.
        paired: Whether `a` and `b` were updated with the same rows and units. False gives
            Welch's test.
        sequential: Whether the result must stay valid when it is read repeatedly as rows
            arrive.

    >>> import streammetrics as sm
    >>> a, b = sm.Interval("mae"), sm.Interval("mae")
    >>> a.update([0] * 99, [1, 2, 3] * 33)
    >>> b.update([0] * 99, [2, 2, 4] * 33)
    >>> compare(a, b).high < 0
    True
    """
    are_grouped = isinstance(a, GroupBy) and isinstance(b, GroupBy)
    intervals = (
        (a.metric, b.metric) if isinstance(a, GroupBy) and isinstance(b, GroupBy) else (a, b)
    )
    if not all(isinstance(metric, Interval) for metric in intervals):
        raise UsageError(
            f"compare takes two Intervals, or two GroupBys of Intervals; got {type(a).__name__} "
            f"and {type(b).__name__}. Unwrap a window with total()."
        )
    groups_a, groups_b = (
        dict(metric.items()) if are_grouped else {None: metric}  # type: ignore[attr-defined]
        for metric in (a, b)
    )
    pairs: dict[Label, Result] = {
        group_key: (groups_a.get(group_key, intervals[0]), groups_b.get(group_key, intervals[1]))
        for group_key in {**groups_a, **groups_b}
    }
    with np.errstate(all="ignore"):
        comparisons = [
            _compare_intervals(interval_a, interval_b, paired, sequential)
            for interval_a, interval_b in pairs.values()
        ]
    _apply_holm_correction(comparisons)
    results = {
        key: _build_result(pair[0], pair[1], group_comparisons)
        for (key, pair), group_comparisons in zip(pairs.items(), comparisons)
    }
    return results if are_grouped else results[None]
