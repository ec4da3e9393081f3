"""Metrics for XGBoost's evaluation and early stopping."""

from __future__ import annotations

from xgboost.callback import EarlyStopping

from ..core.metric import Metric
from ..core.parameters import Param
from ..inputs.arrays import ArrayLike
from .boosting import RoundScorer


class _Scorer(RoundScorer):
    def __call__(
        self, first: ArrayLike, second: ArrayLike, sample_weight: ArrayLike = None
    ) -> float | tuple[str, float]:
        value = self.compute_score(first, second, sample_weight)
        return (self.__name__, value) if hasattr(second, "get_label") else value


def eval_metric(metric: Metric | str) -> _Scorer:
    """For an estimator's `eval_metric=`, or for `xgboost.train(custom_metric=)`.

    Args:
        metric: A metric or a name. Each round scores a clone.

    >>> from xgboost import XGBRegressor
    >>> model = XGBRegressor(n_estimators=2, eval_metric=eval_metric("wape"))
    >>> model = model.fit([[0], [1]], [1, 3], eval_set=[([[0]], [1])], verbose=False)
    >>> "wape" in model.evals_result()["validation_0"]
    True
    """
    return _Scorer(metric)


def early_stopping(metric: Metric | str, rounds: int, **options: Param) -> EarlyStopping:
    """The callback, with the metric's name and direction, which XGBoost cannot infer.

    Args:
        metric: The metric that was passed to `eval_metric`.
        rounds: Training stops after this many rounds without improvement.
        options: Other arguments of XGBoost's `EarlyStopping`.

    >>> early_stopping("roc_auc", rounds=5).maximize
    True
    """
    scorer = _Scorer(metric)
    return EarlyStopping(
        rounds=rounds,
        metric_name=scorer.__name__,
        maximize=scorer.metric.bigger_is_better,
        **options,
    )
