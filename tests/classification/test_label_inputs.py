"""Input formats and validation of label metrics."""

import functools

import numpy as np
import pytest
from helpers import approx_equal, assert_raises_unchanged, update_metric
from sklearn import metrics as sk

import streammetrics as sm

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROW_COUNT = 600


@pytest.mark.parametrize("width", [3, 64, 65, 1500])
def test_argmax_selects_the_first_maximum(width, rng):
    scores = rng.integers(0, width // 2 + 2, (ROW_COUNT, width)).astype(np.float32)
    assert update_metric(sm.Accuracy(), scores.argmax(axis=1), scores).get() == 1
    for row, invalid in ((0, np.nan), (ROW_COUNT // 2, np.nan), (ROW_COUNT - 1, np.inf)):
        corrupted = scores.copy()
        corrupted[row, -1] = invalid
        with assert_raises_unchanged(sm.Accuracy(), f"y_pred at row {row} ") as metric:
            metric.update(scores.argmax(axis=1), corrupted)


def test_one_row_accepts_scores_dicts_and_labels():
    metric = sm.ConfusionMatrix(labels=["z", "a"])
    metric.update("a", [0.1, 0.9])
    metric.update("z", {"z": 0.5, "a": 0.5})
    metric.update("z", "a")
    assert (metric.labels, metric.get().tolist()) == (["z", "a"], [[1, 1], [0, 1]])
    assert update_metric(sm.Recall(average=None), [True, 1, 1.0], [1.0, True, 1]).get() == {1: 1.0}


def test_sequences_and_images_are_flattened(rng):
    y, scores = rng.integers(0, 5, (4, 6, 7)), rng.normal(size=(4, 5, 6, 7))
    y[0] = -100
    is_valid, predicted_labels = y != -100, scores.argmax(axis=1)
    expected = approx_equal(sk.f1_score(y[is_valid], predicted_labels[is_valid], average="macro"))
    f1 = functools.partial(sm.F1, average="macro", ignore_index=-100)
    assert update_metric(f1(class_axis=1), y, scores).get() == expected
    assert update_metric(f1(class_axis=-1), y, np.moveaxis(scores, 1, -1)).get() == expected
    assert update_metric(f1(elementwise=True), y, predicted_labels).get() == expected
    assert (
        update_metric(
            sm.F1(average="macro", elementwise=True), y, predicted_labels, w=is_valid
        ).get()
        == expected
    )


def test_a_float32_score_is_widened_before_the_threshold():
    assert (
        update_metric(sm.Accuracy(threshold=0.7), [0], np.float32([0.7])).get() == 1
    )  # 0.699999988


def test_integer_labels_may_exceed_int64():
    labels = [2**70, -(2**63), 2**63, 5, -(2**63) + 1]
    metric = update_metric(sm.ConfusionMatrix(), labels, labels)
    metric.update(np.array([-(2**63), 5]), np.array([2**63, 5], np.uint64))
    assert sm.from_bytes(metric.to_bytes()).labels == sorted(labels)
    assert metric.get()[0].tolist() == [1, 0, 0, 1, 0]


@pytest.mark.parametrize(
    ("metric", "y", "p", "message"),
    [
        (sm.F1(), [0, 1, 2], [0, 1, 1], "y_true at row 2.*average"),
        (sm.F1(), [0, 1, 1], [0, -1, 1], "y_pred at row 1.*average"),
        (sm.F1(), ["a"], ["a"], "average"),
        (sm.F1(pos_label="a"), [1], [1], "pos_label"),
        (sm.Accuracy(), [1, 2], ["1", "2"], "strings.*integers"),
        (sm.Accuracy(), [1, "2"], [1, "2"], "mixes strings and integers"),
        (sm.Accuracy(), [0, 3], np.ones((2, 3)), "y_true at row 1.*labels="),
        (sm.Accuracy(labels=["a", "b"]), ["c"], [[0, 1]], "y_true at row 0.*labels"),
        (sm.Accuracy(labels=["a", "b"]), ["a"], [[0, 1, 0]], "3 columns"),
        (sm.Accuracy(), np.eye(3), np.eye(3), "elementwise.*multilabel"),
        (sm.Accuracy(), np.zeros((2, 3)), np.zeros((2, 3, 4)), "class_axis"),
        (sm.Accuracy(), [1, 2], [1, 2, 3], "y_pred has shape"),
        (sm.Accuracy(), [1, 2], [1, np.inf], "y_pred at row 1.*infinite"),
        (sm.Accuracy(), "a", {}, "y_pred at row 0 is missing"),
        (sm.Accuracy(threshold=0.5), [0, 1], np.eye(2), "threshold"),
        (sm.Accuracy(threshold=0.5), [0, 2], [0.1, 0.2], "pos_label"),
        (sm.Accuracy(multilabel=True), [[0, 2]], [[0, 1]], "y_true at row 0"),
        (sm.Accuracy(multilabel=True), [[0, 1]], [[0, 0.3]], "threshold"),
    ],
)
def test_invalid_label_input_raises(metric, y, p, message):
    with assert_raises_unchanged(metric, message):
        metric.update(y, p)


@pytest.mark.parametrize("as_batch", [lambda label: label, lambda label: np.array([label])])
def test_later_labels_must_be_compatible_with_earlier_labels(as_batch):
    for metric, first, second in [
        (sm.F1(), 0, -1),
        (sm.F1(), -1, 0),
        (sm.F1(), 1, 2),
        (sm.Accuracy(), 1, "1"),
        (sm.Accuracy(), "a", 1),
    ]:
        for _ in range(3):
            metric.update(as_batch(first), as_batch(first))
        with pytest.raises((ValueError, TypeError), match=r"average|one type"):
            metric.update(as_batch(second), as_batch(second))
        assert metric.n == 3


def test_buffered_string_batches_are_validated_and_copied():
    y, p, metric = ["a", "b"], ["a", "a"], sm.Recall(pos_label="a")
    for invalid in (["a", None], ["a", 1], ["a"]):
        for _ in range(3000):
            metric.update(y, p)
        with pytest.raises((ValueError, TypeError)):
            metric.update(y, invalid)
    metric.update(y, p)
    metric.update(y, p)
    p[0] = "b"
    assert (metric.get(), metric.n) == (1, 18_004)


@pytest.mark.parametrize("names", [range(3), range(90), [False, True], list("abc")], ids=str)
def test_single_row_updates_equal_one_batch(names, rng):
    y, p = ([names[i] for i in side] for side in rng.integers(0, len(names), (2, 70_000)))
    metric = sm.MCC()
    for i, row in enumerate(zip(y, p), 1):
        metric.update(*row)
        if i in (15_000, 15_001, 15_002):
            assert metric.get() == update_metric(metric.clone(), y[:i], p[:i]).get()
    for invalid in (None, 0.5, {}, 1 if isinstance(y[0], str) else "1"):
        with pytest.raises((ValueError, TypeError)):
            metric.update(y[0], invalid)
    assert metric == update_metric(metric.clone(), y, p)
