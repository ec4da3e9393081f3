"""Inputs and peers of the classification metrics."""

import numpy as np
import torch
import torchmetrics.classification as tc
from sklearn import metrics as sk

import streammetrics as sm

from ..harness import Benchmark
from ..torcheval_compat import metrics as te
from .workloads import create_stream_workload, create_torch_workload


def create_binary_specs(y_true, scores, call_count):
    def create_peers(factory, targets):
        return {"torcheval": create_torch_workload(factory, call_count, scores, targets)}

    columns = y_true, scores
    return {
        "recall_at_precision@0.5": (
            columns,
            create_peers(lambda: te.BinaryRecallAtFixedPrecision(min_precision=0.5), y_true)
            | {"scikit-learn": lambda: sk.precision_recall_curve(y_true, scores)},
        ),
        "roc_auc@0.1": (
            columns,
            {"scikit-learn": lambda: sk.roc_auc_score(y_true, scores, max_fpr=0.1)},
        ),
        "normalized_entropy": (columns, create_peers(te.BinaryNormalizedEntropy, y_true * 1.0)),
        "calibration_ratio": (columns, create_peers(te.WeightedCalibration, y_true * 1.0)),
    }


def create_multiclass_specs(y_true, y_pred, call_count):
    def create_spec(factory):
        workload = create_torch_workload(factory, call_count, y_pred, y_true)
        return (y_true, y_pred), {"torchmetrics": workload}

    return {
        "cohen_kappa_linear": create_spec(
            lambda: tc.MulticlassCohenKappa(5, weights="linear", validate_args=False)
        ),
        "hamming_loss": create_spec(
            lambda: tc.MulticlassHammingDistance(5, average="micro", validate_args=False)
        ),
    }


def create_multilabel_benchmark(rng):
    y_true, scores = rng.random((100_000, 100)) < 0.1, rng.random((100_000, 100), np.float32)
    peer = create_stream_workload(
        lambda: te.MultilabelAUPRC(num_labels=100),
        [(torch.from_numpy(scores), torch.from_numpy(y_true))],
        lambda metric: metric.compute(),
    )
    return Benchmark(
        "Multi-label average precision, 100,000 x 100",
        lambda: sm.AveragePrecision(multilabel=True)(y_true, scores),
        {"torcheval": peer},
        5,
        tolerance=1e-5,
    )
