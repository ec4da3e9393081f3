"""Any result as a flat dict for a logger."""

from __future__ import annotations

import re

from ..core.display import deduplicate_names, format_key_text, iter_leaves
from ..core.metric import Metric, Result
from ..core.overrides import raise_if_overridden
from ..core.tabulation import Table
from ..errors import UsageError
from ..inputs.labels import Label
from ..wrappers.collection import Metrics
from ..wrappers.tasks import Tasks

_RESULT_METHODS = "get", "series", "n", "n_skipped"


def _sanitize_key(key: Label) -> str:
    return (
        re.sub(
            r"[^\w.\- /]|^[./]|[./]$|(?<=/)[./]",
            "_",
            format_key_text(key, "_").replace("@", "_at_"),
        )
        or "_"
    )


def get_named_result(metric: Metric) -> Result:
    """The result keyed by the metric's name or, for a collection, its members' names."""
    if isinstance(metric, Tasks):
        return {name: get_named_result(task) for name, task in metric.items()}
    return add_metric_name(metric, metric.get())


def add_metric_name(metric: Metric, result: Result) -> Result:
    return result if isinstance(metric._get_innermost(), Metrics) else {metric.name: result}


def flatten(metric: Metric | Result, prefix: str = "") -> dict[str, float]:
    """Flatten a nested result into floats, keyed by names that loggers accept.

    Args:
        metric: A metric, or a result of `get`.
        prefix: The prefix of every name.

    >>> import streammetrics as sm
    >>> m = sm.Recall(average=None)
    >>> m.update(["cat", "dog"], ["cat", "cat"])
    >>> flatten(m, prefix="val/")
    {'val/recall/cat': 1.0, 'val/recall/dog': 0.0}
    """
    leaf_items = list(
        iter_leaves(get_named_result(metric) if isinstance(metric, Metric) else metric)
    )
    names = deduplicate_names(prefix + "/".join(map(_sanitize_key, path)) for path, _ in leaf_items)
    return {name: float(value) for name, (_, value) in zip(names, leaf_items)}


def table(metric: Metric, series: bool = False) -> Table:
    """Any metric's result as a dict of equally long columns, for pandas, Polars or Arrow.

    Args:
        metric: The table has its keys, `n`, `n_skipped` and values.
        series: Whether a `TimeWindow` gives a row for each step, in `time`.

    >>> import streammetrics as sm
    >>> g = sm.GroupBy("mae")
    >>> g.update([1, 2, 3], [2, 2, 6], by={"country": ["NL", "NL", "BR"]})
    >>> {name: column.tolist() for name, column in table(g).items()}
    {'country': ['BR', 'NL'], 'n': [1, 2], 'n_skipped': [0, 0], 'mae': [3.0, 0.5]}
    """
    if not isinstance(metric, Metric):
        raise UsageError(f"table takes a metric, but `metric` is a {type(metric).__name__}.")
    for member in metric.tasks.values() if isinstance(metric, Tasks) else ():
        raise_if_overridden(member, "table", _RESULT_METHODS)
    raise_if_overridden(metric, "table", _RESULT_METHODS)
    return metric._build_table(series)
