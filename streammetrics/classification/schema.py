"""The arguments of classification metrics, whose types depend on the parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..inputs.input_schema import ColumnType, InputArgument, InputSchema
from ..inputs.labels import Label

if TYPE_CHECKING:
    from .validators.class_validator import ClassParams


def create_class_schema(
    metric: ClassParams,
    pos_label: Label = None,
    *,
    requires_scores: bool = False,
    is_thresholded: bool = False,
    is_multilabel: bool = False,
) -> InputSchema:
    """`pos_label` is the class that a single score refers to, if the metric reads scores."""
    labels, ignore_index = metric._labels or (), metric.ignore_index
    label_type = ColumnType.INDICATOR if is_multilabel else ColumnType.LABEL
    y_true = InputArgument(
        "y_true",
        ColumnType.SCORE if metric.soft_labels else label_type,
        has_string_labels=any(
            isinstance(label, str) for label in (metric.pos_label, ignore_index, *labels[:1])
        ),
        example_label=next(
            label for label in (pos_label, *labels, 1, 0) if label not in (None, ignore_index)
        ),
    )
    y_pred = InputArgument(
        "y_pred",
        ColumnType.SCORE if requires_scores or is_thresholded else label_type,
        multi_column_type=None if is_multilabel else ColumnType.SCORE,
        is_thresholded=is_thresholded,
        scores_per_row=len(labels) if pos_label is None else 1,
    )
    has_sample_axes = metric.class_axis is not None and not is_multilabel
    return InputSchema(
        (y_true, y_pred),
        is_elementwise=metric.elementwise,
        allows_ragged_samples=metric.elementwise or has_sample_axes,
        class_axis=metric.class_axis,
    )
