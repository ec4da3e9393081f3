"""Metrics, wrappers and input generators for the tests of the block kernels."""

import numpy as np

import streammetrics as sm


def generate_reals(rng, row_count):
    y_true = rng.lognormal(size=row_count) * rng.choice([-1, 1], row_count)
    return y_true, np.where(rng.random(row_count) < 0.1, y_true, rng.normal(size=row_count))


def generate_multioutput(rng, row_count):
    return rng.normal(size=(2, row_count, 3)) * 10.0 ** rng.integers(-25, 25, (row_count, 1))


def generate_labels(rng, row_count):
    return rng.zipf(1.5, (2, row_count)) % 40


def generate_binary_scores(rng, row_count):
    return rng.integers(0, 2, row_count), rng.random(row_count).round(3)


def generate_tied_scores(rng, row_count):
    """Half of the scores are rounded, which creates ties, including 0.0 with -0.0."""
    scores = rng.normal(size=row_count)
    return rng.integers(0, 2, row_count), np.where(
        rng.random(row_count) < 0.5, scores.round(1), scores
    )


def generate_class_scores(rng, row_count):
    return rng.integers(0, 5, row_count), rng.dirichlet(np.ones(5), row_count)


INNER_METRICS = {
    "mean error": (sm.MeanError(), generate_reals),
    "errors": (sm.Metrics(["rmse", "r2", "pearson", "max_error"]), generate_reals),
    "outputs": (sm.Metrics(["mae", "explained_variance"]), generate_multioutput),
    "labels": (sm.Metrics(["accuracy", "f1_macro", "mcc"]), generate_labels),
    "padded labels": (sm.F1("weighted", ignore_index=1), generate_labels),
    "mixed ignore_index": (
        sm.Metrics({"a": sm.Accuracy(ignore_index=1), "b": sm.Accuracy()}),
        generate_labels,
    ),
    "binary": (sm.Metrics([sm.F1(threshold=0.4), "log_loss", "roc_auc"]), generate_binary_scores),
    "curves": (sm.Metrics(["average_precision", sm.ROCAUC(max_bins=3000)]), generate_tied_scores),
    "calibration": (sm.CalibrationError(), generate_binary_scores),
    "classes": (
        sm.Metrics(["accuracy", "log_loss", "brier_score"], ignore_index=2),
        generate_class_scores,
    ),
    "class curves": (sm.Metrics(["roc_auc", "calibration_error"]), generate_class_scores),
}
# name: (wrapper, keywords that it requires)
WRAPPERS = {
    "unwrapped": (lambda metric: metric.clone(), ()),
    "groups": (sm.GroupBy, ("by",)),
    "units": (sm.PerUnit, ("unit",)),
    "weighted units": (lambda metric: sm.PerUnit(metric, "rows"), ("unit",)),
    "rolling": (lambda metric: sm.Rolling(metric, 600), ()),
    "rolling groups": (lambda metric: sm.Rolling(sm.GroupBy(metric), 40), ("by",)),
    "rolling units": (lambda metric: sm.Rolling(sm.PerUnit(metric), 40), ("unit",)),
    "window": (lambda metric: sm.TimeWindow(metric, 20, 2), ("t",)),
    "window of groups": (lambda metric: sm.TimeWindow(sm.GroupBy(metric), 8, 2), ("t", "by")),
    "groups of units": (lambda metric: sm.GroupBy(sm.PerUnit(metric)), ("by", "unit")),
}
