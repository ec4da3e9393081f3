"""Dtypes, shapes and missing values that metric libraries commonly mishandle."""

import numpy as np
import pandas as pd
from helpers import assert_raises_unchanged, update_metric

import streammetrics as sm


def test_small_integer_dtypes_do_not_overflow():
    y, p = np.uint8([3, 200]), np.uint8([250, 10])
    assert (update_metric(sm.MSE(), y, p).get(), update_metric(sm.MAE(), y, p).get()) == (
        48554.5,
        218.5,
    )
    metric = update_metric(
        sm.ConfusionMatrix(), np.uint8([200, 201, 201]), np.uint8([201, 201, 200])
    )
    assert (metric.get().tolist(), metric.labels) == ([[0, 1], [1, 1]], [200, 201])


def test_mismatched_shapes_are_not_broadcast():
    assert update_metric(sm.MAE(), [1, 2, 6], [[2], [2], [3]]).get() == 4 / 3
    with assert_raises_unchanged(sm.MAE(), "^y_pred") as metric:
        metric.update(np.zeros((3, 3)), np.ones(3))
    with assert_raises_unchanged(sm.MAE(), "^w ") as metric:
        metric.update([1, 2, 6], [2, 2, 3], w=[1, 2])


def test_dropping_nan_keeps_the_weights_aligned():
    metric = update_metric(sm.Mean(nan_policy="omit"), [2, np.nan, 8], w=[1, 5, 3])
    assert (metric.get(), metric.n, metric.n_skipped) == (6.5, 2, 1)


def test_none_is_a_missing_label():
    y, p = ["a", "b", "b"], ["a", None, "a"]
    with assert_raises_unchanged(sm.ConfusionMatrix(), "y_pred at row 1") as metric:
        metric.update(y, p)
    metric = update_metric(sm.ConfusionMatrix(nan_policy="omit"), y, p)
    assert (metric.get().tolist(), metric.labels) == ([[1, 0], [1, 0]], ["a", "b"])


def test_nullable_pandas_columns_are_accepted():
    y, p = (
        pd.Series([1, 0, 1, 1], dtype="Int64"),
        pd.Series([True, True, False, True], dtype="boolean"),
    )
    assert update_metric(sm.F1(), y, p).get() == 2 / 3
