"""`Metrics` and `Tasks`."""

import pandas as pd
import pytest
from helpers import update_metric

import streammetrics as sm


def test_metric_names_round_trip():
    names = [
        "recall_at_precision@0.9",
        "precision_at_recall@0.5",
        "recall_at_fpr@0.1",
        "best_f1",
        "ks",
        "roc_auc@0.1",
        "normalized_entropy",
        "calibration_ratio",
        "cohen_kappa_linear",
        "npv",
        "tweedie_deviance@1.5",
        "error_quantile@0.9",
        "median_ae",
        "crps",
        "interval_score@0.1",
    ]
    assert list(sm.Metrics(names)) == names


def test_tasks_evaluate_merge_and_report_per_task(tmp_path):
    pytest.importorskip("pyarrow")
    data = pd.DataFrame(
        {"c": [0, 1], "p": [0.2, 0.9], "s": [3, 5], "q": [4, 5], "loss": [1, 2], "g": ["=a", "b"]}
    )
    data.to_csv(path := tmp_path / "a.csv", index=False)
    tasks = sm.Tasks({"click": ["roc_auc"], "watch": sm.GroupBy("mae"), "loss": sm.Mean()})
    for source in (data, path):
        filled = sm.evaluate(
            tasks,
            source,
            y_true={"click": "c", "watch": "s"},
            y_pred={"click": "p", "watch": "q"},
            value="loss",
            by="g",
        )
        assert filled.get() == {
            "click": {"roc_auc": 1.0},
            "watch": {"=a": 1.0, "b": 0.0},
            "loss": 1.5,
        }
    tasks.load_state_dict(filled.state_dict())
    assert (
        tasks == filled == sm.from_bytes(filled.to_bytes())
        and sm.merge(tasks, filled)["loss"].n == 4
    )
    assert list(sm.table(tasks)["task"]) == ["click", "watch", "watch", "loss"]
    assert sm.flatten(tasks)["click/roc_auc"] == 1.0


def test_a_collection_applies_weights_and_reflects_later_updates():
    metric = update_metric(
        sm.Metrics({"p": sm.Precision(), "r": sm.Recall()}), [1, 0, 1], [1, 1, 0], w=[1, 4, 2]
    )
    assert metric.get() == {"p": 1 / 5, "r": 1 / 3}
    assert update_metric(metric, 1, 1, w=3).get() == {"p": 1 / 2, "r": 2 / 3}
