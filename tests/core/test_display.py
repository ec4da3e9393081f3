"""The text, HTML and flattened representations of a metric."""

import numpy as np
from helpers import update_metric

import streammetrics as sm


def test_flatten_returns_floats_under_unique_sanitized_names():
    collection = update_metric(sm.Metrics(["mae", "quantile_loss@0.9"]), 1, 0)
    assert sm.flatten(collection, prefix="val/") == {"val/mae": 1, "val/quantile_loss_at_0.9": 0.9}
    matrix = update_metric(sm.ConfusionMatrix(), ["a", "b"], ["b", "b"])
    assert sm.flatten(matrix)["confusion_matrix/a/b"] == 1
    groups = update_metric(
        sm.GroupBy(sm.Interval("mean")), [1, 2, 3, 4], by=["a_b", 1, "a&b", ("x", None)]
    )
    values = {name: value for name, value in sm.flatten(groups).items() if "value" in name}
    assert values == {
        "mean/1/value": 2,
        "mean/a_b/value": 3,
        "mean/a_b/value_2": 1,
        "mean/x_None/value": 4,
    }
    assert {type(value) for value in sm.flatten(matrix).values()} == {float}


def test_html_escapes_labels():
    label = "<script>&"
    for metric in (
        update_metric(sm.ConfusionMatrix(), label, label),
        update_metric(sm.GroupBy("mae"), 1, 2, by=label),
        update_metric(sm.Metrics({label: "mae"}), 1, 2),
    ):
        assert "&lt;script&gt;&amp;" in metric._repr_html_()
        assert "<script" not in metric._repr_html_()
    assert sm.MAE()._repr_html_() is None


def test_repr_truncates_long_results():
    groups = update_metric(sm.GroupBy("mean"), np.ones(1000), by=np.arange(1000))
    assert len(repr(groups).splitlines()) < 70
    assert repr(groups).endswith("...")
