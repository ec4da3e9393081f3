"""User-defined subclasses of `MeanMetric`."""

from typing import TYPE_CHECKING

import numpy as np
from helpers import assert_raises_unchanged, update_metric
from metric_cases import Huber

import streammetrics as sm
from streammetrics.testing import check_metric

if TYPE_CHECKING:
    from numpy.typing import NDArray


class ErrorRatio(sm.MeanMetric):
    def term(self, y_true, y_pred):
        return np.abs(y_true - y_pred), y_true

    def formula(self, error, size):
        return error / size


def test_custom_metrics_compute_merge_and_pass_check_metric():
    assert update_metric(ErrorRatio(), [2, 6], [1, 5]).get() == 0.25
    assert update_metric(
        ErrorRatio(multioutput="raw_values"), [[2, 4]], [[1, 5]]
    ).get().tolist() == [
        0.5,
        0.25,
    ]
    check_metric(ErrorRatio())
    check_metric(sm.Rolling(sm.Metrics({"a": Huber(1), "b": Huber(0.1), "c": "mae"}), 9))
    with assert_raises_unchanged(Huber(1), "delta differs: 1 and 2") as metric:
        metric.merge(Huber(2))
    assert update_metric(sm.Metrics({"a": Huber(1), "b": Huber(4)}), 0, 4).get() == {
        "a": 3.5,
        "b": 8,
    }


class Annotated(sm.MeanMetric):
    def __init__(self, scale: NDArray | float = 2.0, **params):
        super().__init__(**params)
        self.scale = scale

    def term(self, y_true: NDArray, y_pred: NDArray):
        return abs(y_true - y_pred), y_true

    def formula(self, error: NDArray, target: NDArray):
        return self.scale * error / target


def test_annotations_may_be_unresolvable_at_runtime():
    metric = Annotated(3.0)
    assert metric([1, 3], [2, 2]) == 1.5
    assert metric.clone().scale == 3
