"""Metrics for LightGBM's evaluation and early stopping."""

from __future__ import annotations

from ..core.metric import Metric
from ..inputs.arrays import ArrayLike
from .boosting import RoundScorer


class _Scorer(RoundScorer):
    def __call__(
        self, first: ArrayLike, second: ArrayLike, weight: ArrayLike = None
    ) -> tuple[str, float, bool]:
        return (
            self.__name__,
            self.compute_score(first, second, weight),
            bool(self.metric.bigger_is_better),
        )


def eval_metric(metric: Metric | str) -> _Scorer:
    """For `fit(eval_metric=)`, or for `lightgbm.train(feval=)`. It reports `bigger_is_better`.

    Args:
        metric: A metric or a name. Each round scores a clone.

    >>> eval_metric("mae")([1, 3], [2, 2])
    ('mae', 1.0, False)
    """
    return _Scorer(metric)
