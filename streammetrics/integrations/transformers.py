"""Metrics for the Hugging Face `Trainer`."""

from __future__ import annotations

import math
from collections.abc import Callable

from ..core.metric import Metric
from ..core.stateful_metric import require_stateful
from ..inputs.arrays import ArrayLike
from ..inputs.input_schema import ColumnType
from ..report.flattening import flatten
from ..wrappers.collection import as_collection

_PADDING_LABEL = -100


def _shift_labels(labels: ArrayLike) -> ArrayLike:
    """Shifting the labels instead of the logits avoids copying the logits."""
    shifted = labels * 0 + _PADDING_LABEL
    shifted[:, :-1] = labels[:, 1:]
    return shifted


def compute_metrics(
    metrics: Metric | str | list[Metric | str], shift: bool = False
) -> Callable[..., dict[str, float]]:
    """A function for `Trainer(compute_metrics=)`. With `batch_eval_metrics`, logits are not kept.

    Labels of -100 are padding. The Trainer gathers the ranks' rows itself, so do not `sync` there.

    Args:
        metrics: A metric, a name, or a list of those.
        shift: Whether each position is scored against the next label, as a causal language model
            needs.

    >>> import numpy as np
    >>> from transformers import EvalPrediction
    >>> batch = EvalPrediction(np.array([[0.2, 0.8], [0.3, 0.7]]), np.array([1, 0]))
    >>> compute_metrics("accuracy")(batch)
    {'accuracy': 0.5}
    """
    metric = require_stateful(as_collection(metrics), "compute_metrics")._create_empty()
    schema = next(iter(metric._get_innermost()._get_members().values())).input_schema
    has_classes = schema.column_types.get("y_true") in (ColumnType.LABEL, ColumnType.SCORE)

    def compute_batch(batch: ArrayLike, compute_result: bool = True) -> dict[str, float]:
        scores, labels = batch.predictions, batch.label_ids
        scores = scores[0] if isinstance(scores, (tuple, list)) else scores
        labels, w = _shift_labels(labels) if shift else labels, None
        if has_classes:
            if labels.ndim > 1 and schema.class_axis != 1:
                scores = scores.reshape(math.prod(labels.shape), *scores.shape[labels.ndim :])
                labels = labels.reshape(-1)
            w = labels != _PADDING_LABEL
        try:
            metric.update(labels, scores, w)
            return flatten(metric) if compute_result else {}
        except BaseException:
            compute_result = True
            raise
        finally:
            if compute_result:
                metric.reset()

    return compute_batch
