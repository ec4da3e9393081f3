"""The sums behind the areas under the ROC and precision-recall curves."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from ...kernels.decorators import Array, Compiled, GilKernel, Kernel, Values, inline
from ...kernels.floats import divide_or_default
from ...kernels.intrinsics import is_none
from ...state.scores.histogram import Histogram
from ...state.scores.incremental_auc import IncrementalAuc, get_class_totals, merge_levels
from ...state.scores.sorted_runs import Run, compute_bin_edges
from ...state.view import StaleViewError, View, flush_pending

# Kernels iterate over the scores in descending order, and accumulate these sums per group.
POSITIVES, NEGATIVES, AREA, ERROR_BELOW, ERROR_ABOVE = range(5)
AreaSums = tuple[float, float, float, float, float]


@inline
def accumulate_roc_area(
    sums: AreaSums, negative_weight: float, positive_weight: float, is_bin: bool
) -> AreaSums:
    higher_positives, negatives, area, _, error_above = sums
    area += negative_weight * (higher_positives + higher_positives + positive_weight)
    tie_error = error_above + negative_weight * positive_weight * is_bin
    return (
        higher_positives + positive_weight,
        negatives + negative_weight,
        area,
        tie_error,
        tie_error,
    )


@inline
def accumulate_precision_area(
    sums: AreaSums, negative_weight: float, positive_weight: float, is_bin: bool
) -> AreaSums:
    tp_before, fp_before, area, error_below, error_above = sums
    tp, fp = tp_before + positive_weight, fp_before + negative_weight
    precision = tp / (tp + fp) if tp else 0.0
    if is_bin and positive_weight:
        # Within a bin, at best all positives come first, and at worst all negatives.
        error_above += positive_weight * (tp / (tp + fp_before) - precision)
        error_below += positive_weight * (precision - tp_before / (tp_before + fp)) if fp else 0.0
    return tp, fp, area + positive_weight * precision, error_below, error_above


# The denominators of the summed areas. With only one class they are 0, and the result is NaN.


@inline
def compute_roc_normalizer(positives: Values, negatives: Values) -> Values:
    return 2 * (positives * negatives)


@inline
def compute_precision_normalizer(positives: Values, negatives: Values) -> Values:
    return positives * (negatives > 0)


def _create_sums_kernel(step_function: Compiled) -> Kernel:
    def accumulate_sums(
        scores: Array,
        group_ids: Array,
        negatives: Array,
        positives: Array,
        shifts: Array,
        out: Array,
    ) -> None:
        i = len(scores) - 1
        while i >= 0:
            group_id, group_sums = group_ids[i], out[group_ids[i]]
            sums, is_coarsened = (
                (group_sums[0], group_sums[1], group_sums[2], group_sums[3], group_sums[4]),
                shifts[group_id] > 0,
            )
            while i >= 0 and group_ids[np.uint64(i)] == group_id:
                index = np.uint64(i)
                is_bin = is_coarsened and scores[index] != 0 and scores[index] != 1
                sums = step_function(
                    sums, np.float64(negatives[index]), np.float64(positives[index]), is_bin
                )
                i -= 1
            group_sums[0], group_sums[1], group_sums[2], group_sums[3], group_sums[4] = sums

    return Kernel(accumulate_sums)


compute_roc_sums, compute_precision_sums = (
    _create_sums_kernel(accumulate_roc_area),
    _create_sums_kernel(accumulate_precision_area),
)


def compute_scaled_weights(run: Run, group_count: int) -> tuple[Array, Array]:
    """Return (negative, positive) weights, scaled so that their products stay in range.

    The scale is a power of two per group.
    """
    entry_count, class_counts = len(run.scores), (run.negatives, run.positives)
    if class_counts[0].weight_offset is None and class_counts[1].weight_offset is None:
        return class_counts[0].count[:entry_count], class_counts[1].count[:entry_count]
    negatives, positives = (counts.compute_weights(entry_count) for counts in class_counts)
    if np.isinf(negatives).any() or np.isinf(positives).any():
        negatives, positives = (
            counts.compute_weights(entry_count, -128) for counts in class_counts
        )
    max_weights = np.zeros(group_count)
    np.maximum.at(max_weights, run.group_ids, np.maximum(negatives, positives))
    exponents = -np.frexp(max_weights)[1][run.group_ids]
    return np.ldexp(negatives, exponents), np.ldexp(positives, exponents)


def _compute_group_weights(run: Run, group_count: int) -> tuple[Array, Array, Array]:
    """Return (negative weights, positive weights, end index of each group's entries)."""
    group_ends = (
        np.array([len(run.group_ids)])
        if group_count == 1
        else np.bincount(run.group_ids, minlength=group_count).cumsum()
    )
    return (*compute_scaled_weights(run, group_count), group_ends)


@inline
def _sum_in_reverse(weights: Array, start: int, stop: int) -> float:
    total = 0.0
    for i in range(stop - 1, start - 1, -1):
        total += weights[np.uint64(i)]
    return total


@functools.cache
def _create_best_point_kernel(point_function: Compiled) -> Kernel:
    def find_best_point(
        scores: Array,
        weights: tuple[Array, ...],
        shifts: Array,
        target: float,
        needs_negatives: bool,
        out: Array,
    ) -> None:
        (negatives, positives, group_ends), start = weights, 0
        for group_id in range(len(group_ends)):
            negative_total, positive_total = (
                _sum_in_reverse(negatives, start, group_ends[group_id]),
                _sum_in_reverse(positives, start, group_ends[group_id]),
            )
            tp = fp = best_value = upper_bound = 0.0
            threshold = np.inf
            for i in range(group_ends[group_id] - 1, start - 1, -1):
                next_tp, next_fp = tp + positives[np.uint64(i)], fp + negatives[np.uint64(i)]
                value = point_function(next_tp, next_fp, positive_total, negative_total, target)
                if value > best_value:
                    best_value, threshold = value, scores[i]
                if shifts[group_id]:  # Within a bin, either class may come first.
                    for candidate in (
                        point_function(next_tp, fp, positive_total, negative_total, target),
                        point_function(tp, next_fp, positive_total, negative_total, target),
                    ):
                        upper_bound = candidate if candidate > upper_bound else upper_bound
                tp, fp = next_tp, next_fp
            if positive_total > 0 and (negative_total > 0 or not needs_negatives):
                out[0, group_id], out[1, group_id] = (
                    best_value,
                    upper_bound if upper_bound > best_value else best_value,
                )
            out[2, group_id], start = threshold, group_ends[group_id]

    return Kernel(find_best_point)


def find_best_points(
    point_function: Compiled, run: Run, shifts: Array, target: float, needs_negatives: bool
) -> Array:
    """Return (best value, its upper bound without `max_bins`, its threshold) x groups."""
    out, weights = np.full((3, len(shifts)), np.nan), _compute_group_weights(run, len(shifts))
    _create_best_point_kernel(point_function)(
        run.scores, weights, shifts, target, needs_negatives, out
    )
    is_binned = np.isfinite(out[2]) & (shifts > 0)
    out[2, is_binned] = compute_bin_edges(out[2, is_binned], shifts[is_binned])[0]
    return out


@Kernel
def _compute_partial_areas(
    weights: tuple[Array, ...], shifts: Array, max_fpr: float, out: Array
) -> None:
    (negatives, positives, group_ends), start = weights, 0
    for group_id in range(len(group_ends)):
        negative_total, positive_total = (
            _sum_in_reverse(negatives, start, group_ends[group_id]),
            _sum_in_reverse(positives, start, group_ends[group_id]),
        )
        tp, remaining_width, area, low, high = 0.0, max_fpr * negative_total, 0.0, 0.0, 0.0
        for i in range(group_ends[group_id] - 1, start - 1, -1):
            negative_weight, positive_weight = np.float64(negatives[i]), np.float64(positives[i])
            width = negative_weight if negative_weight < remaining_width else remaining_width
            if width > 0:
                area += width * (tp + positive_weight * width / negative_weight / 2)
                low, high = low + width * tp, high + width * (tp + positive_weight)
            tp, remaining_width = tp + positive_weight, remaining_width - width
        out[0, group_id] = area / (negative_total * positive_total)
        out[1, group_id], out[2, group_id] = (
            (low / (negative_total * positive_total), high / (negative_total * positive_total))
            if shifts[group_id]
            else (out[0, group_id], out[0, group_id])
        )
        start = group_ends[group_id]


def compute_partial_roc_areas(run: Run, shifts: Array, max_fpr: float) -> Array:
    """Return (value, low, high) x groups, standardised as in McClish (1989)."""
    areas, chance_area = np.empty((3, len(shifts))), max_fpr * max_fpr / 2
    _compute_partial_areas(_compute_group_weights(run, len(shifts)), shifts, max_fpr, areas)
    return 0.5 * (1 + (areas - chance_area) / (max_fpr - chance_area))


class CurveView(View):
    """For a single group, `area_kernel` computes the area from this view."""

    state: Histogram
    area_kernel: Callable[[CurveView], float]


@inline
def _get_incremental_auc(view: CurveView) -> IncrementalAuc:
    flush_pending(view)
    if is_none(view.state.incremental_auc):
        raise StaleViewError
    return view.state.incremental_auc  # type: ignore[return-value]


@GilKernel
def compute_incremental_roc_area(view: CurveView) -> float:
    incremental_auc = _get_incremental_auc(view)
    negatives, positives = get_class_totals(incremental_auc)
    return divide_or_default(
        float(incremental_auc.doubled_area[0]),
        compute_roc_normalizer(float(positives), float(negatives)),
        math.nan,
    )


@GilKernel
def compute_incremental_precision_area(view: CurveView) -> float:
    incremental_auc, sums = _get_incremental_auc(view), (0.0, 0.0, 0.0, 0.0, 0.0)
    merge_levels(incremental_auc)
    negatives, positives = incremental_auc.main.negatives, incremental_auc.main.positives
    for i in range(incremental_auc.main.size[0], 0, -1):
        upper, lower = np.uint64(i), np.uint64(i - 1)
        negative_weight, positive_weight = (
            negatives[upper] - negatives[lower],
            positives[upper] - positives[lower],
        )
        sums = accumulate_precision_area(
            sums, np.float64(negative_weight), np.float64(positive_weight), False
        )
    return divide_or_default(
        sums[AREA], compute_precision_normalizer(sums[POSITIVES], sums[NEGATIVES]), math.nan
    )
