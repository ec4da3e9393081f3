"""One table and several evaluations of it, which every engine and file format must reproduce."""

import numpy as np
import pandas as pd
from metric_cases import Huber

import streammetrics as sm


def create_ratings(row_count=3000):
    rng = np.random.default_rng(5)
    return pd.DataFrame({
        "rating": rng.integers(1, 6, row_count),
        "prediction": rng.normal(3, 1, row_count) * 10.0 ** rng.integers(-9, 9, row_count),
        "guess": rng.integers(1, 6, row_count),
        "liked": rng.random(row_count) < 0.3,
        "p.liked": rng.random(row_count).round(2),
        "weight": rng.random(row_count),
        "country": rng.choice(["NA", "NL", "007", "7", "a,b"], row_count),
        "language": rng.choice(["NA", "nl", "007"], row_count),
        "user": 2**60 + rng.integers(0, 80, row_count),
        "item": rng.integers(0, 200, row_count),
        "when": rng.uniform(0, 1000, row_count),
    })  # fmt: skip


REGRESSION_COLUMNS = {"y_true": "rating", "y_pred": "prediction"}
RANKING_COLUMNS = {"user": "user", "item": "item", "score": "p.liked", "relevance": "liked"}
EVALUATIONS = {
    "regression": (sm.Metrics(["rmse", "r2", Huber()]), {**REGRESSION_COLUMNS, "w": "weight"}),
    "classification": (sm.ConfusionMatrix(), {"y_true": "rating", "y_pred": "guess"}),
    "string labels": (sm.F1(average="macro"), {"y_true": "country", "y_pred": "language"}),
    "auc": (
        sm.Metrics([sm.ROCAUC(), sm.F1(threshold=0.5)]),
        {"y_true": "liked", "y_pred": "p.liked"},
    ),
    "ranking": (sm.Metrics([sm.NDCG(5), sm.MAP(5, ties="id")]), RANKING_COLUMNS),
    "groups": (sm.GroupBy(sm.RMSE()), {**REGRESSION_COLUMNS, "by": ["country", "language"]}),
    "wrappers": (
        sm.TimeWindow(sm.Interval("mae"), 600, 60),
        {**REGRESSION_COLUMNS, "t": "when", "unit": "user"},
    ),
}


def update_in_one_pass(name, table, finish=False):
    metric, columns = EVALUATIONS[name]
    metric = metric.clone()
    arguments = {
        argument: table[column]
        if isinstance(column, str)
        else [table[column_name] for column_name in column]
        for argument, column in columns.items()
    }
    (metric.update_rows if "user" in columns else metric.update)(**arguments)
    if finish:
        metric.finish()
    return metric


def run_evaluation(name, data, **options):
    metric, columns = EVALUATIONS[name]
    return sm.evaluate(metric, data, **columns, **options)
