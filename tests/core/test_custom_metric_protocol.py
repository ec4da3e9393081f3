"""What a custom metric receives, and how its class reaches a worker."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from metric_cases import TopGrade

import streammetrics as sm


class BestOf(sm.MeanMetric):
    def term(self, y_true, y_pred):
        return np.abs(y_pred - y_true[:, None]).min(axis=1)


def test_custom_terms_receive_prediction_vectors_and_ranked_lists():
    assert BestOf()([0, 0], [[3, 1], [2, 5]]) == 1.5
    assert TopGrade(2)([{"a": 4, "b": 1}, {"a": 2}], [["b", "c", "a"], ["c", "a"]]) == 0.625


def test_a_class_from_main_is_rebuilt_by_cloudpickle():
    pytest.importorskip("cloudpickle")
    code = """
import sys, cloudpickle, streammetrics as sm
class Doubled(sm.MeanMetric):
    "Twice the error."
    def term(self, y_true, y_pred):
        return 2 * abs(y_true - y_pred)
sys.stdout.buffer.write(cloudpickle.dumps(sm.GroupBy(Doubled())))
"""
    metric = pickle.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert metric([1, 2], [2, 5], by="a") == {"a": 4.0}
    assert type(metric.metric).__doc__.startswith("Twice the error.")
