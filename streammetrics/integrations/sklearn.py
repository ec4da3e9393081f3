"""Metrics as scorers for scikit-learn's model selection."""

from __future__ import annotations

import numpy as np

from ..classification.curves import CurveMetric
from ..core.metric import Metric
from ..core.stateful_metric import StatefulMetric, require_stateful
from ..errors import UsageError
from ..inputs.arrays import ArrayLike
from ..wrappers.collection import as_collection


def _predict_for_metric(
    metric: ArrayLike, model: ArrayLike, features: ArrayLike
) -> tuple[StatefulMetric, ArrayLike]:
    """A clone of `metric` with the classes of `model`, and the predictions that it needs."""
    if metric.requires_labels:
        return metric.clone(), model.predict(features)
    if not hasattr(model, "classes_"):
        raise UsageError(
            f"{metric.name} needs a fitted classifier, but {type(model).__name__} has no classes_."
        )
    classes = None if getattr(metric, "multilabel", False) else model.classes_.tolist()
    is_binary = classes is not None and len(classes) == 2
    needs_only_order = (
        isinstance(metric, CurveMetric) and is_binary and hasattr(model, "decision_function")
    )
    uses_margins = needs_only_order or getattr(metric, "from_logits", False)
    scores = model.decision_function(features) if uses_margins else model.predict_proba(features)
    if classes is None:
        is_list = isinstance(scores, list)
        return metric.clone(), np.stack(
            [output_scores[:, 1] for output_scores in scores], 1
        ) if is_list else scores
    if not is_binary:
        return metric.clone({"labels": classes}), scores
    pos_label = classes[1] if metric.pos_label is None else metric.pos_label
    pos_index = classes.index(pos_label)
    pos_scores = scores[:, pos_index] if scores.ndim == 2 else scores if pos_index else -scores
    return metric.clone({"pos_label": pos_label}), pos_scores


class _Scorer:
    def __init__(self, metric: StatefulMetric) -> None:
        self._members = metric._get_members()
        for member in self._members.values():
            if member.bigger_is_better is None or not getattr(member, "_is_scalar", False):
                raise UsageError(
                    f"{member.name} is not a scalar metric with a direction (bigger_is_better)."
                )

    def __call__(
        self,
        estimator: ArrayLike,
        rows: ArrayLike,
        y_true: ArrayLike,
        sample_weight: ArrayLike = None,
    ) -> float | dict[str, float]:
        values = {}
        for path, member in self._members.items():
            metric, y_pred = _predict_for_metric(member, estimator, rows)
            value = metric(y_true, y_pred, w=sample_weight)
            values[str(path[0]) if path else ""] = value if member.bigger_is_better else -value
        return values[""] if () in self._members else values

    def _accept_sample_weight(self) -> bool:
        """Called by scikit-learn's search estimators."""
        return True


def scorer(metric: Metric | str | list[Metric | str]) -> _Scorer:
    """A scorer for `scoring=`. It picks the model's response method, and negates a loss.

    Args:
        metric: A metric or a name. A list or a collection gives a dict, for `cross_validate` or a
            search with `refit=`.

    >>> from sklearn.dummy import DummyRegressor
    >>> rows, y = [[0], [1]], [1, 3]
    >>> scorer("mae")(DummyRegressor().fit(rows, y), rows, y)
    -1.0
    """
    return _Scorer(require_stateful(as_collection(metric), "a scorer")._create_empty())
