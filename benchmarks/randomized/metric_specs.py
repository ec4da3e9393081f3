"""The metrics that can be sampled, each with its equivalent in every library."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torchmetrics as tm
import torchmetrics.classification as tc
from river import metrics as rm
from river import stats
from scipy import special
from scipy import stats as st
from sklearn import metrics as sk

import streammetrics as sm

from ..torcheval_compat import metrics as te

NO_VALIDATION = {"validate_args": False}  # torchmetrics at its fastest


@dataclass(frozen=True)
class MetricSpec:
    """A library's entry is None where it lacks the metric."""

    factory: Callable
    sklearn: Callable  # Takes y_true, y_pred and `sample_weight`.
    river: Callable | None = None
    torchmetrics: Callable | None = None
    torcheval: Callable | None = None
    # An aggregate over the columns y, p and w, for Polars and DuckDB.
    sql: str | None = None
    # The prediction format that river needs: "label", "dict" or "probability".
    river_input: str | None = None
    # The keyword of torcheval's update, if that takes weights.
    torcheval_weight: str | None = None
    takes_weights: bool = True
    can_revert: bool = True


class Huber(sm.MeanMetric):
    def term(self, y_true, y_pred):
        error = np.abs(y_true - y_pred)
        clipped = np.minimum(error, 1.0)
        return clipped * (error - clipped / 2)


class RiverHuber(rm.MAE):
    def _eval(self, y_true, y_pred):
        error = abs(y_true - y_pred)
        return error * error / 2 if error < 1 else error - 0.5


def _format_sql_mean(term):
    return f"sum(w * ({term})) / sum(w)"


def _compute_average_precision(y, p, sample_weight):
    """NaN for one class, so that `PerUnit` skips the unit. scikit-learn returns 0 or 1."""
    if y.all() or not y.any():
        return np.nan
    return sk.average_precision_score(y, p, sample_weight=sample_weight)


def _create_mean_scorer(term):
    return lambda y, p, sample_weight: np.average(term(y, p), weights=sample_weight)


def _ignore_weights(function):
    return lambda y, p, sample_weight: function(y, p)


def _convert_predictions(convert, function):
    return lambda y, p, sample_weight: function(y, convert(p), sample_weight=sample_weight)


def create_regression_specs(rng, class_count):
    quantile = rng.choice([0.1, 0.5, 0.9])
    squared = "(y - p) * (y - p)"
    return [
        MetricSpec(
            sm.MSE,
            sk.mean_squared_error,
            rm.MSE,
            tm.MeanSquaredError,
            te.MeanSquaredError,
            _format_sql_mean(squared),
            torcheval_weight="sample_weight",
        ),
        MetricSpec(
            sm.RMSE,
            sk.root_mean_squared_error,
            rm.RMSE,
            partial(tm.MeanSquaredError, squared=False),
            sql=f"sqrt({_format_sql_mean(squared)})",
        ),
        MetricSpec(
            sm.MAE,
            sk.mean_absolute_error,
            rm.MAE,
            tm.MeanAbsoluteError,
            sql=_format_sql_mean("abs(y - p)"),
        ),
        MetricSpec(sm.R2, sk.r2_score, rm.R2, tm.R2Score, te.R2Score),
        MetricSpec(sm.ExplainedVariance, sk.explained_variance_score, None, tm.ExplainedVariance),
        MetricSpec(
            sm.RMSLE,
            sk.root_mean_squared_log_error,
            rm.RMSLE,
            lambda: tm.MeanSquaredLogError() ** 0.5,
            sql=f"sqrt({_format_sql_mean('pow(ln(1 + y) - ln(1 + p), 2)')})",
        ),
        MetricSpec(
            sm.MAPE,
            sk.mean_absolute_percentage_error,
            rm.MAPE,
            tm.MeanAbsolutePercentageError,
            sql=_format_sql_mean("abs(y - p) / y"),
        ),
        MetricSpec(
            partial(sm.QuantileLoss, quantile),
            partial(sk.mean_pinball_loss, alpha=quantile),
            sql=_format_sql_mean(f"abs(y - p) / 2 + ({quantile - 0.5}) * (y - p)"),
        ),
        MetricSpec(
            partial(sm.TweedieDeviance, 1),
            sk.mean_poisson_deviance,
            torchmetrics=partial(tm.TweedieDevianceScore, 1),
        ),
        MetricSpec(
            sm.Pearson,
            _ignore_weights(lambda y, p: st.pearsonr(y, p)[0] if len(y) > 1 else np.nan),
            stats.PearsonCorr,
            tm.PearsonCorrCoef,
            sql="corr(y, p)",
            takes_weights=False,
        ),
        MetricSpec(
            sm.MedianAE,
            _ignore_weights(sk.median_absolute_error),
            sql="median(abs(y - p))",
            takes_weights=False,
        ),
        MetricSpec(
            sm.MaxError, _ignore_weights(sk.max_error), sql="max(abs(y - p))", can_revert=False
        ),
        MetricSpec(Huber, _create_mean_scorer(lambda y, p: special.huber(1, y - p)), RiverHuber),
    ]


def _create_averaged_specs(rng, class_count, convert, river_input):
    average = rng.choice(["macro", "macro", "weighted", "micro"])
    shared_params = {"num_classes": class_count, "average": average}

    def create_spec(factory, sklearn, name, torch_name):
        torcheval = getattr(te, f"Multiclass{torch_name}", None)
        return MetricSpec(
            partial(factory, average),
            _convert_predictions(convert, partial(sklearn, average=average, zero_division=0)),
            getattr(rm, average.title() + name),
            partial(getattr(tc, f"Multiclass{torch_name}"), **shared_params, **NO_VALIDATION),
            torcheval and partial(torcheval, **shared_params),
            river_input=river_input,
        )

    return [
        create_spec(sm.F1, sk.f1_score, "F1", "F1Score"),
        create_spec(sm.Precision, sk.precision_score, "Precision", "Precision"),
        create_spec(sm.Recall, sk.recall_score, "Recall", "Recall"),
        create_spec(sm.Jaccard, sk.jaccard_score, "Jaccard", "JaccardIndex"),
    ]


def create_label_specs(rng, class_count, convert=np.asarray, river_input=None):
    def create_spec(factory, sklearn, river, torchmetrics, torcheval=None, **options):
        peer = partial(torchmetrics, class_count, **NO_VALIDATION)
        sklearn_function = _convert_predictions(convert, sklearn)
        return MetricSpec(
            factory, sklearn_function, river, peer, torcheval, river_input=river_input, **options
        )

    return [
        create_spec(
            sm.Accuracy,
            sk.accuracy_score,
            rm.Accuracy,
            partial(tc.MulticlassAccuracy, average="micro"),
            te.MulticlassAccuracy,
            sql=None if river_input else _format_sql_mean("cast(y = p as double)"),
        ),
        create_spec(sm.CohenKappa, sk.cohen_kappa_score, rm.CohenKappa, tc.MulticlassCohenKappa),
        create_spec(sm.MCC, sk.matthews_corrcoef, None, tc.MulticlassMatthewsCorrCoef),
        *_create_averaged_specs(rng, class_count, convert, river_input),
    ]


def _create_binary_specs(params, convert, river_input, torch_params):
    def create_spec(factory, sklearn, river, name):
        torcheval = getattr(te, name, None)
        return MetricSpec(
            partial(factory, **params),
            _convert_predictions(convert, sklearn),
            river,
            partial(getattr(tc, name), **NO_VALIDATION),
            torcheval and partial(torcheval, **torch_params),
            river_input=river_input,
        )

    return [
        create_spec(sm.Accuracy, sk.accuracy_score, rm.Accuracy, "BinaryAccuracy"),
        create_spec(sm.F1, sk.f1_score, rm.F1, "BinaryF1Score"),
        create_spec(sm.Precision, sk.precision_score, rm.Precision, "BinaryPrecision"),
        create_spec(sm.Recall, sk.recall_score, rm.Recall, "BinaryRecall"),
    ]


def create_binary_label_specs(rng, class_count):
    return _create_binary_specs({}, np.asarray, None, {})


def _create_cross_entropy(**params):
    """torcheval has only the normalized form, which is divided by the label entropy."""
    metric = te.BinaryNormalizedEntropy(**params)
    metric.compute = lambda: (metric.total_entropy / metric.num_examples)[0]
    return metric


def create_probability_specs(rng, class_count):
    bin_params = {"max_bins": 65536} if rng.random() < 0.3 else {}
    return [
        MetricSpec(
            partial(sm.ROCAUC, **bin_params),
            sk.roc_auc_score,
            rm.ROCAUC,
            partial(tc.BinaryAUROC, **NO_VALIDATION),
            te.BinaryAUROC,
            torcheval_weight="weight",
        ),
        MetricSpec(
            partial(sm.AveragePrecision, **bin_params),
            _compute_average_precision,
            None,
            partial(tc.BinaryAveragePrecision, **NO_VALIDATION),
            te.BinaryAUPRC,
        ),
        MetricSpec(
            sm.LogLoss,
            partial(sk.log_loss, labels=[0, 1]),
            rm.LogLoss,
            torcheval=_create_cross_entropy,
            sql=_format_sql_mean("-ln(abs(p + cast(y as double) - 1))"),
            torcheval_weight="weight",
        ),
        MetricSpec(
            sm.BrierScore,
            partial(sk.brier_score_loss, pos_label=1),
            rm.MSE,
            tm.MeanSquaredError,
            te.MeanSquaredError,
            _format_sql_mean("pow(cast(y as double) - p, 2)"),
            torcheval_weight="sample_weight",
        ),
        *_create_binary_specs({"threshold": 0.5}, lambda p: p >= 0.5, "label", {})[:2],
    ]


def create_class_logit_specs(rng, class_count):
    k, columns = min(3, class_count - 1), np.arange(class_count)
    return [
        *create_label_specs(rng, class_count, partial(np.argmax, axis=1), "label")[::3],
        MetricSpec(
            partial(sm.TopKAccuracy, k),
            partial(sk.top_k_accuracy_score, k=k, labels=columns),
            None,
            partial(tc.MulticlassAccuracy, class_count, top_k=k, average="micro", **NO_VALIDATION),
            partial(te.MulticlassAccuracy, k=k),
        ),
        MetricSpec(
            partial(sm.LogLoss, from_logits=True),
            _convert_predictions(
                partial(special.softmax, axis=1), partial(sk.log_loss, labels=columns)
            ),
        ),
    ]


def create_class_probability_specs(rng, class_count):
    def compute_auc(y, p, sample_weight):
        present = np.unique(y)
        indicators, scores = y[:, None] == present, p[:, present]
        return sk.roc_auc_score(indicators, scores, sample_weight=sample_weight)

    return [
        *create_label_specs(rng, class_count, partial(np.argmax, axis=1), "label")[::3],
        MetricSpec(
            sm.LogLoss,
            partial(sk.log_loss, labels=np.arange(class_count)),
            rm.CrossEntropy,
            river_input="dict",
        ),
        MetricSpec(
            sm.ROCAUC,
            compute_auc,
            None,
            partial(tc.MulticlassAUROC, class_count, **NO_VALIDATION),
            partial(te.MulticlassAUROC, num_classes=class_count),
        ),
    ]


def _create_user_averaged_metric(factory, **params):
    """torcheval returns a value for each user."""
    metric = factory(**params)
    compute_per_user = metric.compute
    metric.compute = lambda: compute_per_user().mean()
    return metric


def create_item_score_specs(rng, class_count):
    k, columns = min(10, class_count - 1), np.arange(class_count)

    def compute_ndcg(y, p, sample_weight):
        relevant = y[:, None] == columns
        return sk.ndcg_score(relevant, p, k=k, sample_weight=sample_weight, ignore_ties=True)

    def compute_reciprocal_rank(y, p):
        rank = 1 + (p > p[np.arange(len(y)), y, None]).sum(axis=1)
        return (rank <= k) / rank

    return [
        MetricSpec(
            partial(sm.HitRate, k),
            partial(sk.top_k_accuracy_score, k=k, labels=columns),
            torcheval=partial(_create_user_averaged_metric, te.HitRate, k=k),
        ),
        MetricSpec(
            partial(sm.MRR, k),
            _create_mean_scorer(compute_reciprocal_rank),
            torcheval=partial(_create_user_averaged_metric, te.ReciprocalRank, k=k),
        ),
        MetricSpec(partial(sm.NDCG, k), compute_ndcg),
    ]


# Data type: (the function that creates its metric specs, its sampling weight).
DATA_TYPES = {
    "reals": (create_regression_specs, 6),
    "labels": (create_label_specs, 3),
    "binary labels": (create_binary_label_specs, 2),
    "probabilities": (create_probability_specs, 4),
    "class logits": (create_class_logit_specs, 2),
    "class probabilities": (create_class_probability_specs, 2),
    "item scores": (create_item_score_specs, 1),
}
