"""Computes the value of a single batch, for `metric(y_true, y_pred)`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..errors import StreamMetricsError
from ..inputs.arrays import ArrayLike, is_on_device
from ..kernels import thresholds
from .metric import Result
from .overrides import find_overrides
from .parameters import get_builtin_class

if TYPE_CHECKING:
    from .stateful_metric import StatefulMetric


def _can_use_window(metric: StatefulMetric) -> bool:
    """Return whether `metric` counts every row, and can subtract it cheaply.

    If so, a `Rolling` window of the batch size holds exactly the last batch, and needs no
    reset.
    """
    is_wrapper = metric._get_innermost() is not metric
    return not (is_wrapper or find_overrides(metric)) and all(
        spec.has_constant_time_removal
        and not (spec.has_custom_terms or spec.validator.is_elementwise)
        and not (spec.validator.can_skip_rows or spec.validator.can_mask_rows)
        for spec in metric._execution_plan.state_plan.specs
    )


def compute_batch_value(
    metric: StatefulMetric, arguments: tuple[ArrayLike, ...], keys: dict[str, ArrayLike]
) -> Result:
    shape: ArrayLike = getattr(arguments[0], "shape", ()) if arguments else ()
    windows = metric._core.batch_windows
    is_simple_call = len(arguments) == 2 and not keys and len(shape) == 1 and shape[0] > 0
    if (
        not is_simple_call
        or thresholds.BATCH_VALUE_ROWS.is_exceeded_by(shape[0])
        or is_on_device(arguments[1])
        or not metric._core.execution_plan.input_schema.requires_prediction
    ):
        return _compute_with_empty_copy(metric, arguments, keys)
    # While the window is popped, a concurrent thread creates a separate one.
    window = windows.pop(shape[0], None)
    if (
        window is None
        and not thresholds.BATCH_VALUE_WINDOWS.is_exceeded_by(len(windows) + 1)
        and _can_use_window(metric)
    ):
        window = get_builtin_class("Rolling")(metric, shape[0])
    if window is None:
        return _compute_with_empty_copy(metric, arguments, keys)
    metric.update(*arguments)
    try:
        window.update(*arguments)
    except StreamMetricsError:  # After a reset, batches may have a different schema.
        return metric._create_empty()(*arguments, w=None)
    value = window.get()
    windows[shape[0]] = window
    return value


def _compute_with_empty_copy(
    metric: StatefulMetric, arguments: tuple[ArrayLike, ...], keys: dict[str, ArrayLike]
) -> Result:
    batch_metric = metric._create_empty()
    batch_metric.update(*arguments, **keys)
    value = batch_metric.get()
    if metric._takes_keys:
        metric.update(*arguments, **keys)
    else:
        metric._merge_in_place(batch_metric)
    return value
