"""Metrics and their input generators, which parametrize the law and serialization tests."""

import datetime as dt

import numpy as np

import streammetrics as sm

ROW_COUNT = 90
STRING_LABELS = np.array(["cat", "dog", "fox", "owl"])


class Huber(sm.MeanMetric):
    def __init__(self, delta=1.0, **params):
        super().__init__(**params)
        self.delta = delta

    def term(self, y_true, y_pred):
        error = np.abs(y_true - y_pred)
        clipped_error = np.minimum(error, self.delta)
        return clipped_error * (error - clipped_error / 2)


class Cost(sm.CountMetric):
    def formula(self, tp, fp, fn, tn):
        return fp + 5 * fn


class TopGrade(sm.RankingMetric):
    def term(self, grades, ideal):
        return grades.max(axis=1) / ideal[:, 0]


def generate_multilabel_scores(rng):
    return rng.integers(0, 2, (ROW_COUNT, 3)), rng.random((ROW_COUNT, 3)).round(1)


def generate_soft_labels(rng):
    return tuple(rng.dirichlet([1, 1, 1], (2, ROW_COUNT)))


def generate_positive_values(rng):
    return tuple(rng.gamma(2, size=(2, ROW_COUNT)).round(1) + 0.1)


def generate_forecasts(rng):
    return rng.normal(size=ROW_COUNT), np.sort(rng.normal(size=(ROW_COUNT, 2)))


def generate_reals(rng, shape=(ROW_COUNT,)):
    return rng.lognormal(size=shape).tolist(), rng.lognormal(size=shape).tolist()


def generate_wide_range(rng):
    """Errors from 1e-20 to 1e20, so that their squares span 80 orders of magnitude."""
    return tuple(rng.normal(size=(2, ROW_COUNT)) * 10.0 ** rng.uniform(-20, 20, ROW_COUNT))


def generate_nonfinite(rng):
    y_true, y_pred = rng.normal(size=(2, ROW_COUNT))
    y_true[::7], y_pred[::11], y_true[3] = np.nan, np.inf, 0
    return y_true, y_pred


def generate_multioutput(rng):
    return tuple(rng.lognormal(size=(2, ROW_COUNT, 3)))


def generate_quantiles(rng):
    return rng.normal(size=(ROW_COUNT, 2)), rng.normal(size=(ROW_COUNT, 2, 3))


def generate_values(rng):
    return generate_wide_range(rng)[:1]


def generate_binary(rng):
    return rng.integers(0, 2, ROW_COUNT).tolist(), (rng.random(ROW_COUNT) < 0.5).tolist()


def generate_classes(rng):
    return tuple(rng.choice([-3, 0, 1, 7, 2**40], (2, ROW_COUNT)))


def generate_strings(rng):
    return tuple(rng.choice(STRING_LABELS, (2, ROW_COUNT)).tolist())


def generate_nullable_strings(rng):
    y_true, y_pred = generate_strings(rng)
    return y_true, [None if i % 9 == 0 else label for i, label in enumerate(y_pred)]


def generate_probabilities(rng):
    return rng.integers(0, 2, ROW_COUNT).tolist(), rng.random(ROW_COUNT).round(2).tolist()


def generate_logits(rng):
    return rng.choice([-1, 1], ROW_COUNT), rng.normal(size=ROW_COUNT).astype(np.float32) * 9


def generate_class_probabilities(rng):
    return rng.integers(0, 4, ROW_COUNT), rng.dirichlet(np.ones(4), ROW_COUNT)


def generate_class_logits(rng):
    return rng.choice(STRING_LABELS, ROW_COUNT), rng.normal(size=(ROW_COUNT, 4)).round(1) * 3


def generate_dicts(rng):
    y_true, y_pred = generate_class_probabilities(rng)
    return STRING_LABELS[y_true].tolist(), [
        dict(zip(STRING_LABELS.tolist(), row)) for row in y_pred.tolist()
    ]


def generate_indicators(rng):
    return tuple(rng.integers(0, 2, (2, ROW_COUNT, 5)))


def generate_rankings(rng):
    targets = [
        {int(i): int(rng.integers(0, 4)) for i in rng.integers(0, 12, rng.integers(0, 5))}
        for _ in range(ROW_COUNT)
    ]
    return targets, [rng.integers(0, 12, rng.integers(1, 8)).tolist() for _ in range(ROW_COUNT)]


def generate_string_rankings(rng):
    targets, rankings = generate_rankings(rng)
    return [{f"i{item}" for item in target} for target in targets], [
        [f"i{item}" for item in row] for row in rankings
    ]


def generate_keys(rng, *names):
    columns = {
        "by": [
            ("NL", 1, None, dt.date(2020, 1, 2), ("a", 2))[i] for i in rng.integers(0, 5, ROW_COUNT)
        ],
        "t": rng.uniform(0, 400, ROW_COUNT).tolist(),
        "unit": rng.integers(0, 30, ROW_COUNT).tolist(),
    }
    return {name: columns[name] for name in names}


def create_classification_metrics():
    return sm.Metrics(["accuracy", "f1_macro", "mcc", "log_loss", "roc_auc", "calibration_error"])


def create_ranking_metrics():
    return sm.Metrics(["ndcg@3", "ndcg@5", "map@4", "recall_micro@2", sm.CatalogCoverage(2, 12)])


# name: (metric, input generator, *keywords that its wrappers require)
METRIC_CASES = {
    "mse": (sm.MSE(), generate_wide_range),
    "rmse": (sm.RMSE(), generate_reals),
    "rmse raw": (sm.RMSE(multioutput="raw_values"), generate_multioutput),
    "mae": (sm.MAE(), generate_wide_range),
    "mae omit": (sm.MAE(nan_policy="omit"), generate_nonfinite),
    "mean error": (sm.MeanError(), generate_wide_range),
    "max error": (sm.MaxError(), generate_reals),
    "max error outputs": (sm.MaxError(), generate_multioutput),
    "rmsle": (sm.RMSLE(), generate_reals),
    "mape": (sm.MAPE(nan_policy="omit"), generate_nonfinite),
    "smape": (sm.SMAPE(), generate_reals),
    "wape": (sm.WAPE(), generate_reals),
    "quantile": (sm.QuantileLoss(0.9), generate_reals),
    "quantiles": (sm.QuantileLoss([0.1, 0.5, 0.9], multioutput="raw_values"), generate_quantiles),
    "weighted quantile": (sm.WeightedQuantileLoss(0.3), generate_wide_range),
    "coverage": (sm.QuantileCoverage([0.1, 0.5, 0.9]), generate_quantiles),
    "mean": (sm.Mean(), generate_values),
    "r2": (sm.R2(), generate_reals),
    "r2 outputs": (sm.R2(), generate_multioutput),
    "explained variance": (sm.ExplainedVariance(), generate_reals),
    "pearson": (sm.Pearson(), generate_wide_range),
    "own": (Huber(0.5), generate_reals),
    "matrix": (sm.ConfusionMatrix(), generate_strings),
    "matrix omit": (sm.ConfusionMatrix(nan_policy="omit"), generate_nullable_strings),
    "matrix multilabel": (sm.ConfusionMatrix(multilabel=True), generate_indicators),
    "report": (sm.ClassificationReport(), generate_classes),
    "report multilabel": (sm.ClassificationReport(multilabel=True), generate_indicators),
    "accuracy": (sm.Accuracy(), generate_classes),
    "accuracy threshold": (sm.Accuracy(threshold=0.0), generate_logits),
    "accuracy dicts": (sm.Accuracy(), generate_dicts),
    "precision": (sm.Precision(), generate_binary),
    "recall by label": (sm.Recall(average=None), generate_strings),
    "recall of dogs": (sm.Recall(pos_label="dog"), generate_strings),
    "f1 macro": (sm.F1(average="macro"), generate_strings),
    "f1 of scores": (sm.F1(average="micro", ignore_index=2), generate_class_probabilities),
    "f1 samples": (sm.F1(average="samples", multilabel=True), generate_indicators),
    "fbeta": (sm.FBeta(2, average="weighted"), generate_classes),
    "specificity": (sm.Specificity(average="micro"), generate_classes),
    "jaccard": (sm.Jaccard(average="macro", zero_division=np.nan), generate_classes),
    "balanced accuracy": (sm.BalancedAccuracy(), generate_strings),
    "mcc": (sm.MCC(), generate_classes),
    "mcc multilabel": (sm.MCC(multilabel=True), generate_indicators),
    "kappa": (sm.CohenKappa(), generate_strings),
    "auc": (sm.ROCAUC(), generate_probabilities),
    "auc capped": (sm.ROCAUC(max_bins=24), generate_logits),
    "auc classes": (
        sm.ROCAUC("weighted", labels=STRING_LABELS, from_logits=True),
        generate_class_logits,
    ),
    "average precision": (sm.AveragePrecision(), generate_probabilities),
    "average precision by class": (
        sm.AveragePrecision(None, max_bins=40),
        generate_class_probabilities,
    ),
    "log loss": (sm.LogLoss(), generate_probabilities),
    "log loss of logits": (sm.LogLoss(from_logits=True), generate_logits),
    "log loss of dicts": (sm.LogLoss(), generate_dicts),
    "perplexity": (sm.Perplexity(labels=STRING_LABELS, from_logits=True), generate_class_logits),
    "perplexity binary": (sm.Perplexity(), generate_probabilities),
    "brier": (sm.BrierScore(), generate_probabilities),
    "brier of logits": (sm.BrierScore(from_logits=True), generate_logits),
    "brier classes": (sm.BrierScore(), generate_class_probabilities),
    "calibration": (sm.CalibrationError(), generate_probabilities),
    "calibration classes": (
        sm.CalibrationError(labels=STRING_LABELS, from_logits=True),
        generate_class_logits,
    ),
    "top k": (sm.TopKAccuracy(2), generate_class_probabilities),
    "hit rate": (sm.HitRate(3), generate_rankings),
    "precision at k": (sm.PrecisionAtK(3, average="micro"), generate_rankings),
    "recall at k": (sm.RecallAtK(3, min_grade=2), generate_rankings),
    "dcg": (sm.DCG(4, gain="exponential"), generate_rankings),
    "ndcg": (sm.NDCG(4, empty="zero"), generate_rankings),
    "map": (sm.MAP(4), generate_string_rankings),
    "mrr": (sm.MRR(4), generate_rankings),
    "catalog coverage": (sm.CatalogCoverage(1, 12), generate_string_rankings),
    "collection": (
        sm.Metrics([sm.MAE(nan_policy="omit"), sm.MAPE(nan_policy="omit")]),
        generate_nonfinite,
    ),
    "collection of errors": (sm.Metrics(["mae", "rmse", "r2"]), generate_reals),
    "collection of classes": (create_classification_metrics(), generate_class_probabilities),
    "collection of rankings": (create_ranking_metrics(), generate_rankings),
    "multilabel auc": (sm.ROCAUC("micro", multilabel=True), generate_multilabel_scores),
    "multilabel precision": (
        sm.AveragePrecision("weighted", multilabel=True),
        generate_multilabel_scores,
    ),
    "multilabel log loss": (sm.LogLoss(multilabel=True), generate_multilabel_scores),
    "thresholds": (
        sm.HammingLoss(multilabel=True, threshold=[0.2, 0.5, 0.8]),
        generate_multilabel_scores,
    ),
    "partial auc": (sm.ROCAUC(max_fpr=0.3), generate_probabilities),
    "recall at precision": (sm.RecallAtPrecision(0.5), generate_probabilities),
    "precision at recall": (sm.PrecisionAtRecall(0.5), generate_probabilities),
    "recall at fpr": (sm.RecallAtFPR(0.2), generate_probabilities),
    "best f1": (sm.BestF1(), generate_class_probabilities),
    "ks": (sm.KS(), generate_probabilities),
    "normalized entropy": (sm.NormalizedEntropy(), generate_probabilities),
    "calibration ratio": (sm.CalibrationRatio(from_logits=True), generate_logits),
    "soft log loss": (sm.LogLoss(soft_labels=True), generate_soft_labels),
    "soft accuracy": (sm.Accuracy(soft_labels=True), generate_soft_labels),
    "weighted kappa": (sm.CohenKappa(weights="quadratic"), generate_classes),
    "false positive rate": (sm.FalsePositiveRate(), generate_binary),
    "npv": (sm.NPV("macro"), generate_classes),
    "selection rate": (sm.SelectionRate(), generate_binary),
    "custom formula": (Cost("weighted"), generate_classes),
    "custom ranking term": (TopGrade(3), generate_rankings),
    "tweedie": (sm.TweedieDeviance(1.5), generate_positive_values),
    "spearman": (sm.Spearman(), generate_positive_values),
    "error quantile": (sm.ErrorQuantile(0.9), generate_reals),
    "median error": (sm.MedianAE(), generate_multioutput),
    "capped quantile": (sm.Quantile(0.3, max_bins=16), generate_values),
    "crps": (sm.CRPS(), generate_forecasts),
    "interval coverage": (sm.IntervalCoverage(), generate_forecasts),
    "interval score": (sm.IntervalScore(0.2), generate_forecasts),
    "per unit": (sm.PerUnit(sm.ROCAUC(), "rows"), generate_probabilities, "unit"),
    "rolling units": (sm.Rolling(sm.Interval(sm.PerUnit("mae")), 30), generate_reals, "unit"),
    "rolling spreads": (
        sm.Rolling(sm.Metrics(["spearman", "median_ae"]), 30),
        generate_positive_values,
    ),
    "interval of each unit": (sm.Interval("mae", buckets=None), generate_reals, "unit"),
    "whole list": (sm.NDCG(None), generate_rankings),
    "r precision": (sm.RPrecision(), generate_rankings),
    "bpref": (sm.Bpref(), generate_rankings),
    "judged": (sm.Judged(3), generate_rankings),
    "novelty": (sm.Novelty(3, np.linspace(0.01, 1, 99)), generate_rankings),
    "diversity": (sm.Diversity(3, np.sin(np.arange(297)).reshape(99, 3)), generate_rankings),
    "gini": (sm.Gini(3, 99), generate_rankings),
    "groups": (sm.GroupBy(sm.RMSE()), generate_reals, "by"),
    "groups of rankings": (sm.GroupBy(create_ranking_metrics()), generate_rankings, "by"),
    "interval": (sm.Interval(sm.F1()), generate_binary, "unit"),
    "interval without units": (sm.Interval(sm.Mean()), generate_values),
    "rolling": (sm.Rolling(sm.MAE(), 20), generate_wide_range),
    "rolling mean": (sm.Rolling(sm.Mean(), 20), generate_values),
    "rolling labels": (
        sm.Rolling(sm.F1(average="macro", nan_policy="omit"), 7),
        generate_nullable_strings,
    ),
    "rolling indicators": (sm.Rolling(sm.Accuracy(multilabel=True), 20), generate_indicators),
    "rolling auc": (sm.Rolling(sm.ROCAUC(), 20), generate_probabilities),
    "rolling maximum": (sm.Rolling(sm.MaxError(), 20), generate_reals),
    "rolling classes": (
        sm.Rolling(create_classification_metrics(), 30),
        generate_class_probabilities,
    ),
    "rolling rankings": (sm.Rolling(create_ranking_metrics(), 30), generate_string_rankings),
    "rolling groups": (
        sm.Rolling(sm.GroupBy(sm.Interval(sm.MAE())), 40),
        generate_reals,
        "by",
        "unit",
    ),
    "time window": (sm.TimeWindow(sm.ROCAUC(), period=180, step=60), generate_probabilities, "t"),
    "time window of all": (
        sm.TimeWindow(sm.GroupBy(sm.Interval(sm.Metrics(["mae", "r2"]))), period=240, step=60),
        generate_reals,
        "t",
        "by",
        "unit",
    ),
}


def create_arguments(name, seed=0, weighted=False):
    """The columns and keywords of one update for `METRIC_CASES[name]`."""
    _, generate_columns, *key_names = METRIC_CASES[name]
    rng = np.random.default_rng(seed)
    columns, keywords = generate_columns(rng), generate_keys(rng, *key_names)
    if weighted:
        keywords["w"] = np.where(
            rng.random(ROW_COUNT) < 0.1, 0, 10.0 ** rng.uniform(-40, 40, ROW_COUNT)
        )
    return columns, keywords


def create_filled_metric(name, weighted=False):
    metric, (columns, keywords) = (
        METRIC_CASES[name][0].clone(),
        create_arguments(name, weighted=weighted),
    )
    metric.update(*columns, **keywords)
    return metric
