"""`classes`, `labels`, `ignore_index` and `pos_label`; and that no parameter is ignored."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from helpers import approx_equal, assert_raises_unchanged, compute_value, update_metric
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics import errors
from streammetrics.core.parameters import get_init_parameters

INF = math.inf
PER_CLASS_ORACLES = {
    sm.Precision: sk.precision_score,
    sm.Recall: sk.recall_score,
    sm.F1: sk.f1_score,
    sm.Jaccard: sk.jaccard_score,
}


@pytest.mark.parametrize("average", ["macro", "micro", "weighted", None])
@pytest.mark.parametrize("cls", PER_CLASS_ORACLES)
def test_selected_classes_match_scikit_learn(cls, average, rng):
    y, p, w = rng.integers(0, 5, 200), rng.integers(0, 5, 200), rng.random(200)

    def assert_matches_oracle(metric, labels, rows=slice(None)):
        expected = PER_CLASS_ORACLES[cls](
            y[rows],
            p[rows],
            labels=labels,
            average=average,
            sample_weight=w[rows],
            zero_division=1.0,
        )
        value = compute_value(metric, y, p, w)
        assert average or list(value) == labels
        assert (value if average else list(value.values())) == approx_equal(
            expected if average else list(expected)
        )

    assert_matches_oracle(cls(average, classes=[3, 9, 1], zero_division=1.0), [3, 9, 1])
    assert_matches_oracle(cls(average, labels=[3, 9, 1]), [3, 1])
    assert_matches_oracle(cls(average, ignore_index=0), [1, 2, 3, 4], y != 0)


@pytest.mark.parametrize("average", ["macro", "micro", "weighted", "samples"])
def test_classes_selects_multilabel_columns(average, rng):
    y, p = rng.integers(0, 2, (2, 50, 4))
    expected = sk.f1_score(y, p, labels=[3, 1], average=average, zero_division=0)
    metric = sm.F1(average, multilabel=True, labels=list("abcd"), classes=["d", "b"])
    assert compute_value(metric, y, p) == approx_equal(expected)


def test_report_and_confusion_matrix_use_selected_classes(rng):
    y, p = rng.integers(0, 4, (2, 99))
    for classes in ([2, 0], [3, 2, 1, 0, 7]):
        expected = sk.classification_report(y, p, labels=classes, output_dict=True, zero_division=0)
        report = compute_value(sm.ClassificationReport(classes=classes), y, p)
        assert list(report) == list(expected)
        assert all(report[key] == approx_equal(row) for key, row in expected.items())
        matrix = compute_value(sm.ConfusionMatrix(classes=classes), y, p)
        assert matrix.tolist() == sk.confusion_matrix(y, p, labels=classes).tolist()
    matrix = compute_value(
        sm.ConfusionMatrix(labels=["lo", "mid", "hi"]), ["lo", "hi"], ["lo", "lo"]
    )
    assert matrix.tolist() == [[1, 0, 0], [0, 0, 0], [1, 0, 0]]


def test_ignore_index_is_excluded_from_the_classes():
    assert compute_value(sm.Jaccard("macro", ignore_index=0), [1, 1, 2, 2], [1, 0, 2, 2]) == 0.75
    assert compute_value(sm.Recall(ignore_index=255), [1, 1, 0], [1, 255, 0]) == 0.5
    scores = np.eye(3)[[1, 2, 0]]
    assert list(compute_value(sm.AveragePrecision(None, ignore_index=0), [1, 2, 2], scores)) == [
        1,
        2,
    ]


def test_metrics_without_a_class_average_reject_classes():
    for cls in (sm.Accuracy, sm.MCC, sm.LogLoss, sm.F1):
        with pytest.raises(errors.UsageError, match="classes"):
            cls(classes=[0, 1])
    metric = sm.Accuracy(labels=[1, 2])
    for _ in range(20):
        metric.update(1, 2)
    with assert_raises_unchanged(metric, "which is not in labels"):
        metric.update(0, 1)


@pytest.mark.parametrize(
    "cls", [sm.AveragePrecision, sm.ROCAUC, sm.LogLoss, sm.BrierScore, sm.CalibrationError]
)
def test_pos_label_scores_one_class_against_the_rest(cls, rng):
    y, p = rng.integers(0, 3, 40), rng.dirichlet([1, 1, 1], 40)
    expected = compute_value(cls(), y == 2, p[:, 2])
    assert compute_value(cls(pos_label=2), y, p) == expected
    assert compute_value(cls(pos_label=2, from_logits=True), y, np.log(p) + 3) == approx_equal(
        expected
    )
    dicts = [dict(enumerate(row)) for row in np.log(p).tolist()]
    assert compute_value(cls(pos_label=2, from_logits=True), y, dicts) == approx_equal(expected)
    single = cls(pos_label="c", labels=list("abc"))
    for label, row in zip(y, p.tolist()):
        single.update("abc"[label], row)
    assert single.get() == expected


def test_score_columns_are_matched_to_labels_by_name():
    table = pd.DataFrame({"spam": [0.1, 0.8], "ham": [0.9, 0.2]})
    metric = sm.Accuracy(labels=["ham", "spam"])
    for _ in range(20):
        metric.update(["ham", "spam"], table)
    assert metric.get() == 1.0
    table["y"] = ["ham", "spam"]
    assert sm.evaluate(metric, table, y_true="y", y_pred=["spam", "ham"]).get() == 1.0
    unnamed = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]])
    assert compute_value(sm.Accuracy(labels=[1, 0]), [1, 0], unnamed) == 1.0


def test_a_logit_of_minus_infinity_has_zero_probability():
    logits = [[2, 1, -INF], [0.5, -INF, 1.5]]
    assert compute_value(sm.Perplexity(from_logits=True), [0, 2], logits) == approx_equal(
        1 + math.exp(-1)
    )
    assert compute_value(sm.Accuracy(), [0, 1], logits) == 0.5
    assert compute_value(sm.TopKAccuracy(2), [1, 1], logits) == 0.5
    curve = update_metric(sm.AveragePrecision(None), [0, 1], logits)
    assert curve.get()[1] == 0.5 and sm.from_bytes(curve.to_bytes()) == curve
    assert update_metric(sm.Accuracy(nan_policy="omit"), [0], [[-INF, -INF]]).n_skipped == 1
    for policy in ("raise", "omit"):
        with assert_raises_unchanged(
            metric := sm.LogLoss(from_logits=True, nan_policy=policy), "ignore_index"
        ):
            metric.update([2, 2], logits)
    with assert_raises_unchanged(metric := sm.LogLoss(nan_policy="omit"), "from_logits"):
        metric.update([0, 2], logits)


def test_rounded_probabilities_are_accepted():
    rows = [[0.33, 0.33, 0.33], [0.2, 0.7, 0.1], [0.13, 0.26, 0.62]]
    assert compute_value(sm.ROCAUC(), [0, 1, 2], rows) == 1.0


def test_per_sample_weights_and_keys_are_broadcast(rng):
    y, scores, w = rng.integers(0, 3, (4, 5, 6)), rng.random((4, 3, 5, 6)), rng.random(4)
    keys = np.array([7, 8, 7, 9])

    def broadcast_samples(values):
        return np.broadcast_to(values[:, None, None], y.shape)

    expected = update_metric(
        sm.GroupBy(sm.Accuracy(class_axis=1)),
        y,
        scores,
        broadcast_samples(w),
        by=broadcast_samples(keys),
    )
    assert update_metric(expected.clone(), y[:, None], scores, w, by=keys) == expected
    assert (
        update_metric(expected.clone(), y, scores, w[:, None, None], by=keys.tolist()) == expected
    )


def test_ragged_samples_equal_their_concatenation(rng):
    y, p = [[1, 0, 1], [], [0]], [[0.9, 0.4, 0.3], [], [0.2]]
    for cls in (sm.MAE, sm.LogLoss, sm.ROCAUC):
        flat = compute_value(
            sm.GroupBy(cls()), [1, 0, 1, 0], [0.9, 0.4, 0.3, 0.2], [2, 2, 2, 3], by=list("aaac")
        )
        ragged = compute_value(sm.GroupBy(cls(elementwise=True)), y, p, [2, 9, 3], by=list("abc"))
        assert ragged["a"] == flat["a"] and list(ragged) == ["a", "c"]
    scores = [rng.random((len(row), 2)) for row in y]
    expected = compute_value(sm.Accuracy(), [1, 0, 1, 0], np.concatenate(scores))
    assert compute_value(sm.Accuracy(class_axis=-1), y, scores) == expected
    assert compute_value(sm.Accuracy(class_axis=2), y, scores) == expected
    assert compute_value(sm.Accuracy(class_axis=1), y, [s.T for s in scores]) == expected


# A non-default value for each parameter. It must change the result of each input format, or raise.
NON_DEFAULT_VALUES = {
    "pos_label": 0, "classes": [1], "ignore_index": 1, "threshold": 0.3, "average": "weighted",
    "labels": [1, 7], "from_logits": True, "multilabel": True, "k": 2, "n_bins": 2, "max_bins": 2,
    "beta": 3.0, "quantile": 0.9, "multioutput": "raw_values", "max_fpr": 0.3, "weights": "linear",
}  # fmt: skip

# These parameters describe the input layout, or affect only rows that other tests supply.
UNTESTED_PARAMS = {"class_axis", "elementwise", "nan_policy", "zero_division", "soft_labels"}
INPUT_FORMATS = {
    "labels": lambda y, p: (y % 2, p.argmax(1) % 2),
    "scores": lambda y, p: (y % 2, p[:, 1]),
    "class scores": lambda y, p: (y, p),
    "dicts": lambda y, p: (y, [dict(enumerate(row)) for row in p.tolist()]),
}

# By definition: binary scores have one class, and softmax preserves the argmax and the ranks.
NO_EFFECT_CASES = {
    ("CohenKappa", "weights", "labels"),
    ("ROCAUC", "average", "scores"), ("AveragePrecision", "average", "scores"),
    ("ROCAUC", "classes", "scores"), ("AveragePrecision", "classes", "scores"),
    ("ROCAUC", "from_logits", "scores"), ("AveragePrecision", "from_logits", "scores"),
    ("TopKAccuracy", "from_logits", "class scores"), ("TopKAccuracy", "from_logits", "dicts"),
}  # fmt: skip
CLASSIFIERS = [
    sm.Accuracy, sm.BalancedAccuracy, sm.Precision, sm.Recall, sm.F1, sm.FBeta, sm.Specificity,
    sm.Jaccard, sm.MCC, sm.CohenKappa, sm.ConfusionMatrix, sm.ClassificationReport, sm.LogLoss,
    sm.Perplexity, sm.BrierScore, sm.TopKAccuracy, sm.CalibrationError, sm.ROCAUC,
    sm.AveragePrecision,
]  # fmt: skip

# The only parameters whose non-default value may be rejected, with a pattern for the error message.
PARAM_ERROR_PATTERNS = {
    "labels": "labels", "multilabel": "multilabel|has shape", "pos_label": "pos_label",
    "threshold": "threshold",
}  # fmt: skip


def get_accepted_formats(cls):
    """The keys of `INPUT_FORMATS` that `cls` must accept with default parameters."""
    if cls not in CLASSIFIERS:
        return ["labels", "scores"]
    if cls().requires_labels:
        return ["labels", "class scores", "dicts"]
    needs_labels_for_dicts = (sm.BrierScore, sm.CalibrationError, sm.ROCAUC, sm.AveragePrecision)
    return ["scores", "class scores", *["dicts"] * (cls not in needs_labels_for_dicts)]


@pytest.mark.filterwarnings("ignore:.*known only to within")
@pytest.mark.parametrize("cls", [*CLASSIFIERS, sm.MAE, sm.QuantileLoss])
def test_every_parameter_has_an_effect_or_raises(cls, rng):
    p = rng.dirichlet([1, 2, 3], 300)
    y = np.array([rng.choice(3, p=row) for row in p[:, ::-1] * 0.5 + p * 0.5])
    base = {"k": 1} if cls is sm.TopKAccuracy else {}
    base |= {"average": "macro"} if "average" in get_init_parameters(cls) else {}

    def compute_result(input_format, **params):
        metric = update_metric(cls(**base | params), *INPUT_FORMATS[input_format](y, p))
        assert metric.n == (
            len(y) if "ignore_index" not in params else count_unignored(input_format)
        )
        return repr(metric.get())

    def count_unignored(input_format):
        return np.count_nonzero(
            INPUT_FORMATS[input_format](y, p)[0] != NON_DEFAULT_VALUES["ignore_index"]
        )

    ignored = set()
    for input_format in get_accepted_formats(cls):
        default_result = compute_result(input_format)
        for name in get_init_parameters(cls).keys() - UNTESTED_PARAMS:
            try:
                result = compute_result(input_format, **{name: NON_DEFAULT_VALUES[name]})
            except sm.StreamMetricsError as error:
                assert re.search(PARAM_ERROR_PATTERNS[name], str(error)), (name, input_format)
                continue
            # The labels 0 and 1 are on the same side of every threshold between them.
            if result == default_result and (name, input_format) != ("threshold", "labels"):
                ignored.add((cls.__name__, name, input_format))
    assert not ignored - NO_EFFECT_CASES
