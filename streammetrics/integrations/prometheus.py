"""A metric's table as Prometheus gauges."""

from __future__ import annotations

import re
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from ..core.display import deduplicate_names
from ..core.metric import Metric
from ..core.tabulation import get_key_column_names
from ..report.flattening import table


def _sanitize_name(name: str) -> str:
    sanitized = re.sub(r"[^a-zA-Z0-9]+", "_", name.replace("@", "_at_")).strip("_")
    return sanitized if sanitized[:1].isalpha() else f"key_{sanitized}"


def _format_label(key: object) -> str:
    return str(key).encode(errors="backslashreplace").decode()


class Collector:
    """For `REGISTRY.register`. Each scrape reads the metric's table, with its keys as labels.

    A per-class column, such as `recall/cat`, is the gauge `recall` with the label `part="cat"`.

    Args:
        metric: Any metric or wrapper, which is read again at each scrape.
        prefix: The prefix of every gauge's name.

    >>> import streammetrics as sm
    >>> from prometheus_client import CollectorRegistry
    >>> groups, registry = sm.GroupBy("mae"), CollectorRegistry()
    >>> registry.register(Collector(groups, prefix="model"))
    >>> groups.update(3.0, 2.5, by={"country": "NL"})
    >>> registry.get_sample_value("model_mae", {"country": "NL"})
    0.5
    """

    def __init__(self, metric: Metric, prefix: str = "streammetrics") -> None:
        self._metric, self._prefix = metric, _sanitize_name(prefix) + "_" if prefix else ""

    def collect(self) -> Iterator[GaugeMetricFamily]:
        columns = table(self._metric)
        keys = get_key_column_names(columns)
        *names, part_name = deduplicate_names(map(_sanitize_name, [*keys, "part"]))
        labels = [
            dict(zip(names, map(_format_label, row)))
            for row in zip(*(columns[key].tolist() for key in keys))
        ]
        stems = list(dict.fromkeys(name.partition("/")[0] for name in columns if name not in keys))
        families = {
            stem: GaugeMetricFamily(self._prefix + identifier, _format_label(stem))
            for stem, identifier in zip(stems, deduplicate_names(map(_sanitize_name, stems)))
        }
        for name in list(columns)[len(keys) :]:
            stem, separator, part = name.partition("/")
            family, part_labels = (
                families[stem],
                {part_name: _format_label(part)} if separator else {},
            )
            for row_labels, value in zip(labels or [{}], columns[name].tolist()):
                family.add_sample(family.name, {**row_labels, **part_labels}, value)
        yield from families.values()
        for name in ("n_pending", "n_unmatched", "n_late"):
            if hasattr(type(self._metric), name):
                yield GaugeMetricFamily(self._prefix + name, name, getattr(self._metric, name))
