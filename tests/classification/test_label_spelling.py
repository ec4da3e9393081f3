"""Labels that differ from `pos_label`, `classes` or `ignore_index` only in spelling raise."""

import numpy as np
import pytest
from helpers import approx_equal, assert_raises_unchanged, update_metric
from sklearn import metrics as sk

import streammetrics as sm

YES_NO = ["no", "Yes"]

# A metric, a valid row, and a misspelled row.
MISSPELLED_ROWS = {
    "case": (sm.F1(pos_label="Yes"), ("no", "Yes"), ("yes", "no")),
    "prediction": (sm.F1(pos_label="Yes"), ("no", "Yes"), ("no", "YES")),
    "spaces": (sm.Recall(pos_label="Yes"), ("no", "Yes"), (" Yes", "no")),
    "float text": (sm.Recall(pos_label="1"), ("0", "1"), ("1.0", "0")),
    "threshold": (sm.F1(pos_label="Yes", threshold=0.5), ("no", 0.1), ("yes", 0.9)),
    "loss": (sm.LogLoss(pos_label="Yes"), ("no", 0.1), ("yes", 0.9)),
    "curve": (sm.ROCAUC(pos_label="Yes"), ("no", 0.1), ("yes", 0.9)),
    "dict key": (sm.LogLoss(pos_label="Yes"), ("no", {"Yes": 0.1}), ("no", {"yes": 0.9})),
    "dict key type": (sm.F1(threshold=0.5), (1, {1: 0.9}), (1, {"1": 0.9})),
    "classes": (sm.F1("macro", classes=YES_NO), ("no", "maybe"), ("yes", "no")),
    "labels": (sm.F1("macro", labels=YES_NO), ("no", "maybe"), ("no", "yes")),
    "outside labels": (sm.F1(pos_label="yes", labels=YES_NO), ("no", "no"), ("Yes", "no")),
    "ignored case": (sm.Accuracy(ignore_index="Void"), ("a", "a"), ("void", "a")),
    "ignored integer": (sm.Accuracy(ignore_index=-100), ("a", "a"), ("-100", "a")),
    "ignored string": (sm.Accuracy(ignore_index="255"), (1, 1), (255, 1)),
    "ignored zero": (sm.Accuracy(ignore_index="0"), (1, 1), (0, 1)),
    "shared validator": (
        sm.Metrics(["accuracy", sm.F1(pos_label="Yes")]),
        ("no", "no"),
        ("yes", "no"),
    ),
    "two validators": (
        sm.Metrics([sm.Accuracy(ignore_index="Void"), sm.F1(pos_label="Yes")]),
        ("no", "no"),
        ("yes", "no"),
    ),
    "window": (sm.Rolling(sm.F1(pos_label="Yes"), 5), ("no", "Yes"), ("yes", "no")),
}


@pytest.mark.parametrize("name", MISSPELLED_ROWS)
def test_a_misspelled_label_raises_in_batches_and_among_small_calls(name):
    template, valid_row, misspelled_row = MISSPELLED_ROWS[name]
    metric, batch = template.clone(), list(map(list, zip(valid_row, misspelled_row)))
    with assert_raises_unchanged(metric, "at row 1 .* only in (spelling|type)"):
        metric.update(*batch)
    assert update_metric(metric, *batch, w=[1, 0]).n == 1
    arrays = [column if type(column[0]) is dict else np.array(column) for column in batch]
    for arguments in (misspelled_row, batch, arrays):
        for _ in range(20):
            metric.update(*valid_row)
        with pytest.raises(sm.StreamMetricsError, match=r"only in (spelling|type)"):
            metric.update(*arguments)


def test_labels_that_are_listed_together_are_distinct_classes(rng):
    labels = ["A", "a", "b"]
    y_true, y_pred = rng.choice(labels, (2, 60)).tolist()
    expected = sk.f1_score(y_true, y_pred, labels=["A"], average="macro")
    for metric in (
        sm.F1(pos_label="A", labels=labels),
        sm.F1("macro", classes=["A"], labels=labels),
    ):
        assert metric.clone()(y_true, y_pred) == approx_equal(expected)
        for row in zip(y_true, y_pred):
            metric.update(*row)
        assert metric.get() == approx_equal(expected)


def test_new_labels_among_small_calls_are_counted(rng):
    y_true, y_pred = rng.choice(["Yes", *(f"c{i}" for i in range(20))], (2, 500)).tolist()
    metric = sm.Recall(pos_label="Yes")
    for row in zip(y_true, y_pred):
        metric.update(*row)
    assert metric == update_metric(metric.clone(), y_true, y_pred)


def test_derive_rejects_a_misspelled_label():
    with pytest.raises(sm.StreamMetricsError, match="only in spelling"):
        update_metric(sm.Accuracy(), ["yes", "no"], ["yes", "no"]).derive(sm.F1(pos_label="Yes"))


def test_misspelled_columns_do_not_pair_by_position_in_another_order():
    scores = pytest.importorskip("pandas").DataFrame({"No": [0.1], "Yes": [0.9]})
    assert sm.Accuracy(labels=["no", "yes"])(["yes"], scores) == 1
    with assert_raises_unchanged(
        sm.Accuracy(labels=["yes", "no"]), "another order and spelling"
    ) as metric:
        metric.update(["yes"], scores)
