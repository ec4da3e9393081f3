"""Metrics of real-valued predictions."""

from ..core.registry import MetricFamily, MetricName, register_family
from .deviance import TweedieDeviance
from .forecasts import CRPS, IntervalCoverage, IntervalScore
from .mean_errors import (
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
from .moments import R2, ExplainedVariance, Pearson
from .quantiles import ErrorQuantile, MedianAE, Quantile
from .rank_correlation import Spearman
from .schema import create_value_schema

_QUANTILE = "quantile", float

register_family(
    MetricFamily(
        [
            MetricName(MAE, ("mean_absolute_error",)),
            MetricName(MSE, ("mean_squared_error",)),
            MetricName(RMSE, ("root_mean_squared_error",)),
            MetricName(RMSLE, ("root_mean_squared_log_error",)),
            MetricName(MAPE, ("mean_absolute_percentage_error",)),
            MetricName(MedianAE, ("median_absolute_error",)),
            MetricName(QuantileLoss, ("mean_pinball_loss",), _QUANTILE),
            MetricName(WeightedQuantileLoss, argument=_QUANTILE),
            MetricName(QuantileCoverage, argument=_QUANTILE),
            MetricName(ErrorQuantile, argument=_QUANTILE),
            MetricName(Quantile, argument=_QUANTILE),
            MetricName(TweedieDeviance, argument=("power", float)),
            MetricName(IntervalScore, argument=("alpha", float)),
            CRPS,
            ExplainedVariance,
            IntervalCoverage,
            MaxError,
            Mean,
            MeanError,
            Pearson,
            R2,
            SMAPE,
            Spearman,
            WAPE,
        ],
        schemas=[create_value_schema(is_elementwise=False)],
        parameter_flags={"max_bins": {"type": int}},
        input_parameters=("elementwise", "max_bins"),
        name_hints={
            name: f"{name} is PerUnit around {base}, on values divided by each series' scale. "
            "See the manual's page on tables and tasks."
            for name, base in (("mase", "MAE"), ("rmsse", "RMSE"))
        },
    )
)
