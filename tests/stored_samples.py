"""One metric for each state type. Their stored bytes must load in every later release.

Run this file to add the samples that stored_samples.json lacks. It never rewrites one.
"""

import datetime as dt
import json
from pathlib import Path

from helpers import update_metric, update_with_rows

import streammetrics as sm

SAMPLES_FILE = Path(__file__).with_suffix(".json")


def create_sample_metrics():
    y_true, y_pred, w = [0, 1, 1, 0, 1], [0.1, 0.9, 0.35, 0.4, 1.0], [1, 0.1, 3e20, 2, 1e-20]
    keys = ["NL", 7, None, (dt.date(2020, 1, 2), 2**70), dt.datetime(2020, 1, 2, 3)]
    delayed = sm.Delayed(sm.GroupBy("log_loss"), 60, default=0)
    delayed.predicted(list("abcde"), y_pred, t=[0, 1, 2, 70, 80], w=w, by={"country": y_true})
    delayed.observed(list("adx"), 1, t=[5, 75, 76])
    units = update_metric(sm.PerUnit("mae", "rows"), y_true, y_pred, w, unit=list("aabbc"))
    units.finish("a")
    return {
        "delayed": delayed,
        "units": units,
        "tasks": sm.Tasks(
            {
                "a": update_metric(sm.Spearman(), y_true, y_pred),
                "b": update_metric(sm.Quantile(0.3), y_pred),
            }
        ),
        "rows without ids": update_with_rows(sm.NDCG(2), [1, 1, 1, 2, 2], None, y_pred, y_true),
        "sums": update_metric(
            sm.Metrics(["rmse", "pearson", "quantile_loss@0.9"]), y_true, y_pred, w
        ),
        "binned sums": update_metric(sm.CalibrationError(), y_true, y_pred),
        "maximum": update_metric(sm.MaxError(), y_true, y_pred),
        "counts": update_metric(sm.ConfusionMatrix(), list("abbab"), list("abaac"), w),
        "indicator counts": update_metric(
            sm.F1("samples", multilabel=True), [y_true, y_true[::-1]], [y_true, y_true]
        ),
        "item counts": update_metric(sm.CatalogCoverage(2, 9), [1, 2], [[3, 1], [3, 4]]),
        "histogram": update_metric(sm.ROCAUC(), y_true, y_pred, w),
        "coarse histogram": update_metric(sm.AveragePrecision(max_bins=4), y_true, y_pred),
        "buffers": update_with_rows(sm.NDCG(2), [1, 1, 1, 2, 2], list("abcab"), y_pred, y_true),
        "groups": update_metric(sm.GroupBy("mae"), y_true, y_pred, by=keys),
        "buckets": update_metric(sm.Interval("mae"), y_true, y_pred, unit=keys[:2] + ["a", 1, 2]),
        "steps": update_metric(
            sm.TimeWindow("mae", 120, 60), y_true, y_pred, t=[0, 60, 61, 120, 121]
        ),
        "window": update_metric(
            sm.Rolling(sm.GroupBy(sm.Interval("log_loss")), 3), y_true, y_pred, w, by=y_true
        ),
    }


if __name__ == "__main__":
    samples = {
        name: {"state": metric.to_bytes().hex(), "result": sm.flatten(metric)}
        for name, metric in create_sample_metrics().items()
    }
    samples.update(json.loads(SAMPLES_FILE.read_text()) if SAMPLES_FILE.exists() else {})
    SAMPLES_FILE.write_text(json.dumps(samples, indent=1) + "\n")
