"""Streaming evaluation metrics, bit-identical for any split, batch size and merge order."""

from .classification.class_metric import CountMetric
from .classification.clicks import CalibrationRatio, NormalizedEntropy
from .classification.curves import ROCAUC, AveragePrecision
from .classification.from_labels import (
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
from .classification.from_scores import (
    BrierScore,
    CalibrationError,
    LogLoss,
    Perplexity,
    TopKAccuracy,
)
from .classification.operating_points import (
    KS,
    BestF1,
    PrecisionAtRecall,
    RecallAtFPR,
    RecallAtPrecision,
)
from .classification.tables import ClassificationReport, ConfusionMatrix
from .core.metric import Metric, merge
from .core.stateful_metric import StatefulMetric
from .errors import StreamMetricsError
from .evaluation.dispatch import evaluate
from .monitoring.delayed import Delayed
from .ranking.beyond_accuracy import Diversity, Gini, Novelty
from .ranking.judgments import Bpref, Judged, RPrecision
from .ranking.top_k import (
    DCG,
    MAP,
    MRR,
    NDCG,
    CatalogCoverage,
    HitRate,
    PrecisionAtK,
    RankingMetric,
    RecallAtK,
)
from .regression.custom import MeanMetric
from .regression.deviance import TweedieDeviance
from .regression.forecasts import CRPS, IntervalCoverage, IntervalScore
from .regression.mean_errors import (
    MAE,
    MAPE,
    MSE,
    RMSE,
    RMSLE,
    SMAPE,
    WAPE,
    MaxError,
    Mean,
    MeanError,
    QuantileCoverage,
    QuantileLoss,
    WeightedQuantileLoss,
)
from .regression.moments import R2, ExplainedVariance, Pearson
from .regression.quantiles import ErrorQuantile, MedianAE, Quantile
from .regression.rank_correlation import Spearman
from .report.flattening import flatten, table
from .report.plotting import plot
from .serialization.migrations import register_pickle_paths
from .storage import from_bytes, load
from .wrappers.collection import Metrics
from .wrappers.comparisons import compare
from .wrappers.groups import GroupBy
from .wrappers.intervals import Interval
from .wrappers.per_unit import PerUnit
from .wrappers.rolling import Rolling
from .wrappers.tasks import Tasks
from .wrappers.time_window import TimeWindow

register_pickle_paths(__name__)

__version__ = "0.3.0"

__all__ = [
    "CRPS",
    "DCG",
    "F1",
    "KS",
    "MAE",
    "MAP",
    "MAPE",
    "MCC",
    "MRR",
    "MSE",
    "NDCG",
    "NPV",
    "R2",
    "RMSE",
    "RMSLE",
    "ROCAUC",
    "SMAPE",
    "WAPE",
    "Accuracy",
    "AveragePrecision",
    "BalancedAccuracy",
    "BestF1",
    "Bpref",
    "BrierScore",
    "CalibrationError",
    "CalibrationRatio",
    "CatalogCoverage",
    "ClassificationReport",
    "CohenKappa",
    "ConfusionMatrix",
    "CountMetric",
    "Delayed",
    "Diversity",
    "ErrorQuantile",
    "ExplainedVariance",
    "FBeta",
    "FalsePositiveRate",
    "Gini",
    "GroupBy",
    "HammingLoss",
    "HitRate",
    "Interval",
    "IntervalCoverage",
    "IntervalScore",
    "Jaccard",
    "Judged",
    "LogLoss",
    "MaxError",
    "Mean",
    "MeanError",
    "MeanMetric",
    "MedianAE",
    "Metric",
    "Metrics",
    "NormalizedEntropy",
    "Novelty",
    "Pearson",
    "PerUnit",
    "Perplexity",
    "Precision",
    "PrecisionAtK",
    "PrecisionAtRecall",
    "Quantile",
    "QuantileCoverage",
    "QuantileLoss",
    "RPrecision",
    "RankingMetric",
    "Recall",
    "RecallAtFPR",
    "RecallAtK",
    "RecallAtPrecision",
    "Rolling",
    "SelectionRate",
    "Spearman",
    "Specificity",
    "StatefulMetric",
    "StreamMetricsError",
    "Tasks",
    "TimeWindow",
    "TopKAccuracy",
    "TweedieDeviance",
    "WeightedQuantileLoss",
    "compare",
    "evaluate",
    "flatten",
    "from_bytes",
    "load",
    "merge",
    "plot",
    "table",
]
