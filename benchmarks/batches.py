"""Batches of torch tensors (time per batch)."""

from functools import partial

import numpy as np
import torch
import torchmetrics as tm
import torchmetrics.classification as tc
from sklearn import metrics as sk

import streammetrics as sm

from .harness import Benchmark
from .torcheval_compat import metrics as te

CLASS_COUNT = 10
# Batch size: (batch count, target ratio).
SIZES = {32: (1000, 4), 256: (1000, 4), 10_000: (200, 2), 1_000_000: (2, 2)}
MACRO = {"num_classes": CLASS_COUNT, "average": "macro"}
NO_VALIDATION = {"validate_args": False}  # torchmetrics at its fastest


def generate_tensors(row_count):
    generator = torch.Generator().manual_seed(row_count)
    y, p = torch.rand(2, row_count, generator=generator) + 0.1
    score, labels = (
        torch.rand(row_count, generator=generator),
        torch.randint(CLASS_COUNT, (2, row_count), generator=generator),
    )
    probabilities = (
        torch.randn(row_count, CLASS_COUNT, generator=generator)
        + 2 * torch.eye(CLASS_COUNT)[labels[0]]
    ).softmax(1)
    return {
        "reals": (y, p),
        "value": (y,),
        "labels": (labels[0], torch.where(score < 0.7, labels[0], labels[1])),
        "binary": (torch.bernoulli(score, generator=generator).long(), score),
        "binary floats": (torch.bernoulli(score, generator=generator), score),
        "classes": (labels[0], probabilities),
        "indicators": ((probabilities.flip(1) > 0.1).long(), probabilities),
    }


def create_cross_entropy():
    """torcheval has only the normalized form, which is divided by the label entropy."""
    metric = te.BinaryNormalizedEntropy()
    metric.compute = lambda: (metric.total_entropy / metric.num_examples)[0]
    return metric


def disable_validation(cls, **params):
    return partial(cls, **params, **NO_VALIDATION)


# name: (dataset, streammetrics, torchmetrics, torcheval, scikit-learn)
METRIC_SPECS = {
    "MSE": ("reals", sm.MSE, tm.MeanSquaredError, te.MeanSquaredError, sk.mean_squared_error),
    "RMSE": (
        "reals",
        sm.RMSE,
        partial(tm.MeanSquaredError, squared=False),
        None,
        sk.root_mean_squared_error,
    ),
    "MAE": ("reals", sm.MAE, tm.MeanAbsoluteError, None, sk.mean_absolute_error),
    "Mean": ("value", sm.Mean, tm.MeanMetric, te.Mean, None),
    "R2": ("reals", sm.R2, tm.R2Score, te.R2Score, sk.r2_score),
    "ExplainedVariance": (
        "reals",
        sm.ExplainedVariance,
        tm.ExplainedVariance,
        None,
        sk.explained_variance_score,
    ),
    "Pearson": ("reals", sm.Pearson, tm.PearsonCorrCoef, None, None),
    "RMSLE": ("reals", sm.RMSLE, tm.MeanSquaredLogError, None, sk.root_mean_squared_log_error),
    "MAPE": (
        "reals",
        sm.MAPE,
        tm.MeanAbsolutePercentageError,
        None,
        sk.mean_absolute_percentage_error,
    ),
    "SMAPE": ("reals", sm.SMAPE, tm.SymmetricMeanAbsolutePercentageError, None, None),
    "WAPE": ("reals", sm.WAPE, tm.WeightedMeanAbsolutePercentageError, None, None),
    "MaxError": ("reals", sm.MaxError, None, None, sk.max_error),
    "QuantileLoss": (
        "reals",
        partial(sm.QuantileLoss, 0.9),
        None,
        None,
        partial(sk.mean_pinball_loss, alpha=0.9),
    ),
    "Accuracy": (
        "labels",
        sm.Accuracy,
        disable_validation(tc.MulticlassAccuracy, num_classes=CLASS_COUNT, average="micro"),
        te.MulticlassAccuracy,
        sk.accuracy_score,
    ),
    "Accuracy of class scores": (
        "classes",
        sm.Accuracy,
        disable_validation(tc.MulticlassAccuracy, num_classes=CLASS_COUNT, average="micro"),
        te.MulticlassAccuracy,
        None,
    ),
    "Macro F1": (
        "labels",
        partial(sm.F1, "macro"),
        disable_validation(tc.MulticlassF1Score, **MACRO),
        partial(te.MulticlassF1Score, **MACRO),
        None,
    ),
    "Macro precision": (
        "labels",
        partial(sm.Precision, "macro"),
        disable_validation(tc.MulticlassPrecision, **MACRO),
        partial(te.MulticlassPrecision, **MACRO),
        None,
    ),
    "Macro recall": (
        "labels",
        partial(sm.Recall, "macro"),
        disable_validation(tc.MulticlassRecall, **MACRO),
        partial(te.MulticlassRecall, **MACRO),
        None,
    ),
    "Macro specificity": (
        "labels",
        partial(sm.Specificity, "macro"),
        disable_validation(tc.MulticlassSpecificity, **MACRO),
        None,
        None,
    ),
    "Macro Jaccard": (
        "labels",
        partial(sm.Jaccard, "macro"),
        disable_validation(tc.MulticlassJaccardIndex, **MACRO),
        None,
        None,
    ),
    "MCC": (
        "labels",
        sm.MCC,
        disable_validation(tc.MulticlassMatthewsCorrCoef, num_classes=CLASS_COUNT),
        None,
        None,
    ),
    "CohenKappa": (
        "labels",
        sm.CohenKappa,
        disable_validation(tc.MulticlassCohenKappa, num_classes=CLASS_COUNT),
        None,
        None,
    ),
    "ConfusionMatrix": (
        "labels",
        sm.ConfusionMatrix,
        disable_validation(tc.MulticlassConfusionMatrix, num_classes=CLASS_COUNT),
        partial(te.MulticlassConfusionMatrix, CLASS_COUNT),
        None,
    ),
    "Binary F1 at a threshold": (
        "binary",
        partial(sm.F1, threshold=0.5),
        disable_validation(tc.BinaryF1Score),
        te.BinaryF1Score,
        None,
    ),
    "Multilabel F1": (
        "indicators",
        partial(sm.F1, "macro", multilabel=True, threshold=0.1),
        disable_validation(tc.MultilabelF1Score, num_labels=CLASS_COUNT, threshold=0.1),
        None,
        None,
    ),
    "ROCAUC": ("binary", sm.ROCAUC, disable_validation(tc.BinaryAUROC), te.BinaryAUROC, None),
    "ROCAUC, max_bins=65536": (
        "binary",
        partial(sm.ROCAUC, max_bins=65536),
        disable_validation(tc.BinaryAUROC),
        te.BinaryAUROC,
        None,
    ),
    "ROCAUC of class scores": (
        "classes",
        sm.ROCAUC,
        disable_validation(tc.MulticlassAUROC, num_classes=CLASS_COUNT),
        partial(te.MulticlassAUROC, num_classes=CLASS_COUNT),
        None,
    ),
    "AveragePrecision": (
        "binary",
        sm.AveragePrecision,
        disable_validation(tc.BinaryAveragePrecision),
        te.BinaryAUPRC,
        None,
    ),
    "LogLoss": ("binary floats", sm.LogLoss, None, create_cross_entropy, sk.log_loss),
    "BrierScore": ("binary floats", sm.BrierScore, None, None, sk.brier_score_loss),
    "CalibrationError": (
        "binary",
        sm.CalibrationError,
        disable_validation(tc.BinaryCalibrationError),
        None,
        None,
    ),
    "TopKAccuracy": (
        "classes",
        partial(sm.TopKAccuracy, 3),
        disable_validation(
            tc.MulticlassAccuracy, num_classes=CLASS_COUNT, top_k=3, average="micro"
        ),
        partial(te.MulticlassAccuracy, k=3),
        None,
    ),
}
LARGE_BATCH_TARGETS = {"ROCAUC": 5, "ROCAUC, max_bins=65536": 10}


def run_streammetrics(factory, batches):
    metric = factory()
    for batch in batches:
        metric.update(*batch)
    return metric.get()


def run_torch_peer(factory, batches):
    metric = factory()
    for batch in batches:
        metric.update(*batch)
    return (
        metric.compute() ** 0.5 if isinstance(metric, tm.MeanSquaredLogError) else metric.compute()
    )


def run_sklearn(function, batches):
    """scikit-learn is stateless, so the mean over batches approximates the overall value."""
    return np.mean([function(y.numpy(), p.numpy()) for y, p in batches])


def generate_cases():
    for batch_size, (batch_count, target) in SIZES.items():
        datasets = generate_tensors(batch_size * batch_count)
        for name, (
            dataset_name,
            factory,
            torchmetrics_factory,
            torcheval_factory,
            sklearn_function,
        ) in METRIC_SPECS.items():
            batches = list(zip(*(column.split(batch_size) for column in datasets[dataset_name])))
            swapped_batches = [batch[::-1] for batch in batches]
            peer_factories = {"torchmetrics": torchmetrics_factory, "torcheval": torcheval_factory}
            peers = {
                peer: partial(run_torch_peer, peer_factory, swapped_batches)
                for peer, peer_factory in peer_factories.items()
                if peer_factory
            }
            if sklearn_function and batch_size >= 10_000:
                peers["scikit-learn"] = partial(run_sklearn, sklearn_function, batches)
            if peers:
                case_target = (
                    LARGE_BATCH_TARGETS.get(name, target) if batch_size == 1_000_000 else target
                )
                yield Benchmark(
                    f"{name}, {batch_size:,} rows",
                    partial(run_streammetrics, factory, batches),
                    peers,
                    case_target,
                    batch_count,
                    0.02 if name == "MaxError" else 2e-3,
                )

    y, logits = torch.randint(50_000, (8, 512)), torch.randn(8, 512, 50_000)
    perplexity = partial(sm.Perplexity, from_logits=True, class_axis=-1)
    peer_factories = {"torchmetrics": tm.text.Perplexity, "torcheval": te.Perplexity}
    peers = {
        peer: partial(run_torch_peer, peer_factory, [(logits, y)])
        for peer, peer_factory in peer_factories.items()
    }
    yield Benchmark(
        "Perplexity of (8, 512, 50000) logits",
        partial(run_streammetrics, perplexity, [(y, logits)]),
        peers,
        1,
        1,
        1e-4,
    )

    columns = torch.from_numpy(np.random.default_rng(0).normal(size=(2, 10_000_000)))
    read_baselines = {
        "reading both (torch.dot)": partial(torch.dot, *columns),
        "reading both (NumPy max)": lambda: columns.numpy().max(),
    }
    for name in ("MSE", "MAE", "QuantileLoss"):
        yield Benchmark(
            f"{name}, 10M float64 rows",
            partial(run_streammetrics, METRIC_SPECS[name][1], [columns]),
            read_baselines,
            0.6,
            1,
            None,
        )
