"""Metric names, constructor parameters, clones and lifetime."""

import gc
import inspect
import weakref

import pytest
from helpers import update_metric
from metric_cases import METRIC_CASES

import streammetrics as sm
from streammetrics.core.names import from_name

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


def test_names_from_other_libraries_are_aliases():
    names = ["auroc", "pr_auc", "iou_macro", "dice", "ece", "mean_absolute_error", "r2_score"]
    classes = [
        sm.ROCAUC,
        sm.AveragePrecision,
        sm.Jaccard,
        sm.F1,
        sm.CalibrationError,
        sm.MAE,
        sm.R2,
    ]
    assert [type(sm.GroupBy(name).metric) for name in names] == classes


def test_metric_names_round_trip():
    names = ["mae", "r2", "quantile_loss@0.9", "f1", "f1_macro", "fbeta_micro@2", "roc_auc", "mcc"]
    names += [
        "top_k_accuracy@3",
        "hit_rate@10",
        "precision",
        "precision@10",
        "recall_micro@5",
        "ndcg@10",
    ]
    assert [from_name(name).name for name in names] == names
    for metric, *_ in METRIC_CASES.values():
        if type(metric).__module__.split(".")[1:2] not in ([], ["wrappers"]):
            assert type(from_name(metric.name, n_items=5, popularity=[1], vectors=[[1]])) is type(
                metric
            )


@pytest.mark.parametrize(
    ("create_metric", "message"),
    [
        (lambda: sm.Metrics(["rmsee"]), "Did you mean 'rmse'"),
        (lambda: sm.Metrics(["mae@3"]), "mae@3"),
        (lambda: sm.Metrics(["mae", sm.MAE()]), "two members are named 'mae'"),
        (lambda: sm.Metrics(["mae", "ndcg@3"]), "different arguments"),
        (lambda: sm.Metrics([sm.MAE]), "expected a metric"),
        (lambda: sm.MAE(nan_policy="ignore"), "nan_policy"),
        (lambda: sm.QuantileLoss(90), "quantile"),
        (lambda: sm.NDCG(0), "k must be an integer"),
        (lambda: sm.F1(average="samples"), "average"),
        (lambda: sm.F1(multilabel=True), "average"),
        (lambda: sm.F1(average="macro", pos_label=2), "pos_label"),
        (lambda: sm.Accuracy(labels=[1, True]), "distinct"),
        (lambda: sm.merge([]), "at least one"),
        (
            lambda: sm.GroupBy(sm.Rolling("mae", 3)),
            "Rolling or TimeWindow, GroupBy, Interval",
        ),
        (lambda: sm.Interval(sm.GroupBy("mae")), "order"),
        (lambda: sm.Metrics([sm.Interval("mae")]), "order"),
        (lambda: sm.Interval(sm.Metrics(["max_error"])), "MaxError"),
        (lambda: sm.TimeWindow("mae", period=90, step=60), "whole number of steps"),
    ],
)
def test_invalid_parameters_are_rejected(create_metric, message):
    with pytest.raises(ValueError, match=message):
        create_metric()


def test_metrics_can_be_cloned_copied_and_compared():
    first, second = update_metric(sm.MAE(), 0, 1), update_metric(sm.MAE(), 0, 2)
    assert first > second
    assert second > sm.MAE()
    assert not sm.MAE() > first
    assert update_metric(sm.R2(), [0, 1], [0, 1]) > update_metric(sm.R2(), [0, 1], [1, 0])
    assert first.clone(include_attributes=True) == first.copy() == first != first.clone()
    assert sm.NDCG(3).clone({"k": 4}) == sm.NDCG(4)


def test_a_metric_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        for name in ("mae", "own", "ndcg", "rolling groups"):
            reference = weakref.ref(METRIC_CASES[name][0].clone()._core)
            assert reference() is None
    finally:
        gc.enable()


class RatioOfMeans(sm.MeanMetric):
    def term(self, y_true, y_pred):
        return abs(y_true - y_pred), y_true

    def formula(self, *means):
        return means[0] / means[-1]


def test_a_custom_formula_can_take_variadic_means():
    metric = update_metric(RatioOfMeans(), [10, 10], [11, 13])
    assert metric.get() == sm.from_bytes(metric.to_bytes()).get() == 0.2


def test_parameters_are_read_only_and_appear_in_the_signature():
    for metric, name in ((sm.F1(threshold=0.5), "threshold"), (sm.Rolling("mae", 3), "size")):
        with pytest.raises(AttributeError, match="read-only"):
            setattr(metric, name, 0.9)
    assert {"average", "threshold", "nan_policy"} < set(inspect.signature(sm.F1).parameters)
    with pytest.raises(TypeError, match=r"F1 has no parameter 'treshold'.*threshold"):
        sm.F1(treshold=0.5)
