"""The definition of a benchmark case, and its random generation."""

import datetime as dt
from dataclasses import dataclass

import streammetrics as sm

from .metric_specs import DATA_TYPES, MetricSpec

# Batch size: (call count without a `get` after each call, call count with one).
CALL_COUNTS = {
    1: (19_200, 1920),
    8: (2400, 480),
    48: (960, 240),
    300: (480, 120),
    5000: (48, 24),
    200_000: (4, 4),
}
# Wrappers, outermost first, and their sampling weights.
WRAPPERS = {
    (): 10,
    ("GroupBy",): 3,
    ("Rolling",): 2,
    ("TimeWindow",): 2,
    ("Interval",): 1,
    ("PerUnit",): 1,
    ("Rolling", "GroupBy"): 0.5,
    ("TimeWindow", "GroupBy"): 0.5,
}
CONTAINERS = {"Python": 3, "NumPy": 3, "torch": 3, "pandas": 2, "Polars": 1, "Arrow": 1}
WEIGHTS = {"no weights": 4, "weights": 1.5, "one weight": 0.5}
MAX_BATCH_VALUES = 2_000_000


@dataclass(frozen=True)
class Case:
    data_type: str
    metric_specs: tuple[MetricSpec, ...]
    class_count: int
    wrappers: tuple[str, ...]
    container: str
    float_dtype: str
    label_dtype: str
    weights: str
    batch_size: int
    reads_each_call: bool
    call_count: int
    key_count: int
    has_string_keys: bool

    @property
    def has_keys(self):
        return "GroupBy" in self.wrappers or "PerUnit" in self.wrappers

    @property
    def has_vectors(self):
        return self.data_type.startswith(("class", "item"))

    @property
    def is_one_row(self):
        """Whether a call passes scalars. Other containers pass a batch of one row."""
        return self.batch_size == 1 and self.container in ("Python", "NumPy")

    @property
    def window_length(self):
        """The window length in calls. Calls are one second apart."""
        return min(max(2, self.call_count // 4), 1200)

    def create_metric(self):
        members = [spec.factory() for spec in self.metric_specs]
        metric = sm.Metrics(members) if len(members) > 1 else members[0]
        for wrapper in reversed(self.wrappers):
            metric = getattr(sm, wrapper)(metric, **self._get_wrapper_params(wrapper))
        return metric

    def _get_wrapper_params(self, wrapper):
        if wrapper == "TimeWindow":
            step = 1 if self.window_length % 60 else self.window_length // 60
            return {"period": dt.timedelta(seconds=self.window_length), "step": step}
        return {"size": self.window_length * self.batch_size} if wrapper == "Rolling" else {}

    @property
    def name(self):
        text = " + ".join(_format_metric_name(spec.factory()) for spec in self.metric_specs)
        for wrapper in reversed(self.wrappers):
            text = f"{wrapper}({text})"
        has_classes = self.has_vectors or self.data_type == "labels"
        keys = f"{self.key_count} {'string' if self.has_string_keys else 'integer'} keys"
        parts = [
            f"{text} of {self.data_type}" + f" ({self.class_count})" * has_classes,
            keys * self.has_keys,
            f"{self.container} "
            f"{self.label_dtype if 'labels' in self.data_type else self.float_dtype}",
            self.weights * (self.weights != "no weights"),
            f"{self.batch_size:,} a call",
            "get" * self.reads_each_call,
        ]
        return ", ".join(filter(None, parts))


def _format_metric_name(metric):
    return metric.name + "[capped]" * bool(getattr(metric, "max_bins", None))


def _choose_weighted(rng, weights):
    return rng.choices(list(weights), list(weights.values()))[0]


def generate_case(rng):
    """Sample one case with `rng`, a `random.Random`."""
    batch_size, reads_each_call, container = (
        rng.choice(list(CALL_COUNTS)),
        rng.random() < 0.5,
        _choose_weighted(rng, CONTAINERS),
    )
    data_type = _choose_weighted(
        rng, {data_type: weight for data_type, (_, weight) in DATA_TYPES.items()}
    )
    wrappers, weights = _choose_weighted(rng, WRAPPERS), _choose_weighted(rng, WEIGHTS)
    choices = (50, 500) if data_type == "item scores" else (3, 10, 100)
    class_count = min(rng.choice(choices), MAX_BATCH_VALUES // batch_size)
    candidates = [
        spec
        for spec in DATA_TYPES[data_type][0](rng, class_count)
        if (spec.takes_weights or weights == "no weights")
        and (spec.can_revert or not {"Rolling", "Interval"} & set(wrappers))
    ]
    metric_specs = rng.sample(candidates, rng.choice([1, 1, 1, 1, 2, 3]))
    takes_strings = container != "torch"
    label_dtypes = {"labels": ["int32"] + ["str"] * takes_strings, "reals": []}.get(
        data_type, ["bool"]
    )
    is_python = container == "Python"
    return Case(
        data_type=data_type,
        metric_specs=tuple(metric_specs),
        class_count=class_count,
        wrappers=wrappers,
        container=container,
        float_dtype="float64" if is_python else rng.choice(["float32", "float64"]),
        label_dtype=rng.choice(["int64", "int64", *label_dtypes]),
        weights=weights,
        batch_size=batch_size,
        reads_each_call=reads_each_call,
        call_count=CALL_COUNTS[batch_size][reads_each_call],
        key_count=rng.choice([5, 50, 1000]),
        has_string_keys=takes_strings and rng.random() < 0.5,
    )
