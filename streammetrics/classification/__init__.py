"""Metrics of predicted labels and class scores."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..core.metric import Metric
from ..core.parameters import Param
from ..core.registry import MetricFamily, MetricName, Projection, register_family
from ..errors import UsageError
from .clicks import CalibrationRatio, NormalizedEntropy
from .curves import ROCAUC, AveragePrecision
from .from_labels import (
    F1,
    MCC,
    NPV,
    Accuracy,
    BalancedAccuracy,
    CohenKappa,
    FalsePositiveRate,
    FBeta,
    HammingLoss,
    Jaccard,
    Precision,
    Recall,
    SelectionRate,
    Specificity,
)
from .from_scores import BrierScore, CalibrationError, LogLoss, Perplexity, TopKAccuracy
from .operating_points import KS, BestF1, PrecisionAtRecall, RecallAtFPR, RecallAtPrecision
from .state_projections import project_state, validate_projection
from .tables import ClassificationReport, ConfusionMatrix

_AVERAGES: dict[str, dict[str, Param]] = {
    **{average: {"average": average} for average in ("macro", "micro", "weighted")},
    "samples": {"average": "samples", "multilabel": True},
}
# A class without `average` takes these suffixes too, so that its error names that parameter.
_ClassName = partial(MetricName, suffixes=_AVERAGES)
_CurveName = partial(
    MetricName, suffixes={**_AVERAGES, "micro": {"average": "micro", "multilabel": True}}
)


def _parse_label(text: str) -> int | str:
    return int(text) if re.fullmatch(r"0|-?[1-9]\d*", text) else text


def _check_shared_threshold(named_members: Sequence[Metric], members: Sequence[Metric]) -> None:
    """Raise if a member built from a name has a probability threshold, and scores are logits."""
    if not any(getattr(member, "from_logits", False) for member in members):
        return
    for member in named_members:
        threshold = getattr(member, "threshold", None)
        if threshold is not None and any(0 < value < 1 for value in np.ravel(threshold)):
            raise UsageError(
                f"the shared threshold={threshold!r} looks like a probability, but with "
                "from_logits=True the scores are logits, where 0 corresponds to the probability "
                "0.5. Share threshold=0, or pass a member such as Accuracy(threshold=0)."
            )


register_family(
    MetricFamily(
        [
            _ClassName(F1, ("dice",)),
            _ClassName(FBeta, argument=("beta", float)),
            _ClassName(Recall, ("sensitivity",)),
            _ClassName(Jaccard, ("iou", "jaccard_index")),
            _ClassName(FalsePositiveRate, ("fpr",)),
            _ClassName(MCC, ("matthews_corrcoef",)),
            *map(_ClassName, (Accuracy, BalancedAccuracy, HammingLoss, NPV, Precision)),
            *map(_ClassName, (SelectionRate, Specificity, ClassificationReport, ConfusionMatrix)),
            MetricName(
                CohenKappa,
                ("kappa",),
                suffixes={weights: {"weights": weights} for weights in ("linear", "quadratic")},
            ),
            _ClassName(LogLoss, ("cross_entropy",)),
            _ClassName(BrierScore, ("brier", "brier_score_loss")),
            _ClassName(CalibrationError, ("ece",)),
            _ClassName(NormalizedEntropy, ("ne",)),
            _ClassName(TopKAccuracy, argument=("k", int)),
            *map(_ClassName, (CalibrationRatio, Perplexity)),
            _CurveName(ROCAUC, ("auroc", "auc"), ("max_fpr", float)),
            _CurveName(AveragePrecision, ("pr_auc", "auprc", "ap")),
            _CurveName(RecallAtPrecision, argument=("precision", float)),
            _CurveName(PrecisionAtRecall, argument=("recall", float)),
            _CurveName(RecallAtFPR, argument=("fpr", float)),
            *map(_CurveName, (BestF1, KS)),
        ],
        parameter_flags={
            "threshold": {"type": float},
            "pos_label": {"type": _parse_label},
            "labels": {"type": _parse_label, "nargs": "+"},
            "classes": {"type": _parse_label, "nargs": "+"},
            "ignore_index": {"type": _parse_label},
            "from_logits": {"action": "store_true", "default": None},
            "multilabel": {"action": "store_true", "default": None},
            "soft_labels": {"action": "store_true", "default": None},
            "max_bins": {"type": int},
        },
        input_parameters=(
            "threshold", "pos_label", "labels", "ignore_index", "class_axis", "elementwise",
            "multilabel", "from_logits", "soft_labels", "max_bins",
        ),
        check_members=_check_shared_threshold,
        projections=[Projection(project_state, validate_projection)],
    )
)  # fmt: skip
