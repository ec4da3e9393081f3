"""Each library's implementation of a case, as its users would write it.

An implementation takes a case and its calls, and returns the last value that it read: a list
with a number for each metric spec, or a dict of such lists by group.
"""

import datetime as dt
import math
from collections import defaultdict, deque
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import torch
import torchmetrics as tm
from river import utils

RESAMPLE_COUNT = 64  # the default bucket count of Interval


def run_streammetrics(case, calls):
    metric, reads_each_call = case.create_metric(), case.reads_each_call
    update = metric.update
    if case.data_type == "item scores":
        calls = _as_users(case, calls)
        update = partial(_update_scores, metric)
    if "TimeWindow" in case.wrappers and case.has_keys:
        for y, p, w, key, t in calls:
            update(y, p, w, t=t, by=key)
            _ = reads_each_call and metric.get()
    elif "TimeWindow" in case.wrappers:
        for y, p, w, _, t in calls:
            update(y, p, w, t=t)
            _ = reads_each_call and metric.get()
    elif "PerUnit" in case.wrappers:
        for y, p, w, key, _ in calls:
            update(y, p, w, unit=key)
            _ = reads_each_call and metric.get()
    elif case.has_keys:
        for y, p, w, key, _ in calls:
            update(y, p, w, by=key)
            _ = reads_each_call and metric.get()
    else:
        for y, p, w, _, _ in calls:
            update(y, p, w)
            _ = reads_each_call and metric.get()
    return metric.get()


def _as_users(case, calls):
    return (([y], [p], *rest) for y, p, *rest in calls) if case.is_one_row else calls


def _update_scores(metric, y, p, w, **keys):
    metric.update_scores(y, p, w=w, **keys)


# Each container's fastest conversion to an array, and to a list.


def _convert_arrow_to_array(column):
    if column.type.num_fields:
        return column.values.to_numpy().reshape(len(column), -1)
    return column.to_numpy(zero_copy_only=False)


_AS_ARRAY = {
    "Python": np.array,
    "NumPy": np.asarray,
    "torch": torch.Tensor.numpy,
    "pandas": lambda column: column.to_numpy(),
    "Polars": pl.Series.to_numpy,
    "Arrow": _convert_arrow_to_array,
}
_AS_LIST = {
    "Python": lambda column: column,
    "NumPy": np.ndarray.tolist,
    "torch": torch.Tensor.tolist,
    "pandas": lambda column: column.to_numpy().tolist(),
    "Polars": pl.Series.to_list,
    "Arrow": lambda column: column.to_pylist(),
}


def _average_units(values):
    unit_values = list(values.values())
    columns = zip(*unit_values) if isinstance(unit_values[0], list) else [unit_values]
    defined = ([value for value in column if value == value] for column in columns)
    return [sum(column) / len(column) if column else math.nan for column in defined]


# river


class _RiverCollection:
    """Several of river's metrics, each with its own conversion of the prediction."""

    def __init__(self, case):
        self.members = [
            (spec.river(), _get_river_converter(case, spec)) for spec in case.metric_specs
        ]

    def update(self, y, p, *w):
        for metric, convert in self.members:
            metric.update(y, convert(p) if convert else p, *w)

    def revert(self, y, p, *w):
        for metric, convert in self.members:
            metric.revert(y, convert(p) if convert else p, *w)

    def get(self):
        return [metric.get() for metric, _ in self.members]


class _RiverGroups:
    def __init__(self, factory):
        self.groups = defaultdict(factory)

    def update(self, key, *row):
        self.groups[key].update(*row)

    def revert(self, key, *row):
        self.groups[key].revert(*row)

    def get(self):
        return {key: metric.get() for key, metric in self.groups.items()}


def _get_river_converter(case, spec):
    if spec.river_input == "dict":
        return lambda scores: dict(enumerate(scores))
    if spec.river_input and case.has_vectors:
        is_array = case.is_one_row and case.container == "NumPy"
        return np.ndarray.argmax if is_array else lambda scores: scores.index(max(scores))
    return (lambda score: score >= 0.5) if spec.river_input else None


def _create_river_metric(case):
    first_spec = case.metric_specs[0]
    is_direct = len(case.metric_specs) == 1 and not first_spec.river_input
    cls, params = (first_spec.river, {}) if is_direct else (_RiverCollection, {"case": case})
    if case.has_keys:
        cls, params = _RiverGroups, {"factory": partial(cls, **params) if params else cls}
    if "Rolling" in case.wrappers:
        return utils.Rolling(cls, case.window_length * case.batch_size, **params)
    if "TimeWindow" in case.wrappers:
        return utils.TimeRolling(cls, dt.timedelta(seconds=case.window_length), **params)
    return cls(**params)


def _run_river_rows(metric, case, calls):
    """Passes single rows to river with the minimum overhead that `case` allows."""
    reads_each_call, is_weighted = case.reads_each_call, case.weights != "no weights"
    read_result = (
        (lambda: _average_units(metric.get())) if "PerUnit" in case.wrappers else metric.get
    )
    if "TimeWindow" in case.wrappers or (case.has_keys and "Rolling" in case.wrappers):
        rows = slice(not case.has_keys, 3 + is_weighted)
        for y, p, w, key, t in calls:
            if "TimeWindow" in case.wrappers:
                metric.update(*(key, y, p, w)[rows], t=t)
            else:
                metric.update(*(key, y, p, w)[rows])
            _ = reads_each_call and read_result()
    elif case.has_keys:
        groups = metric.groups
        for y, p, w, key, _ in calls:
            groups[key].update(y, p, w) if is_weighted else groups[key].update(y, p)
            _ = reads_each_call and read_result()
    else:
        for y, p, w, _, _ in calls:
            metric.update(y, p, w) if is_weighted else metric.update(y, p)
            _ = reads_each_call and read_result()
    return read_result()


def run_river(case, calls):
    metric, as_list = _create_river_metric(case), _AS_LIST[case.container]
    if case.is_one_row:
        return _run_river_rows(metric, case, calls)
    read_result = (
        (lambda: _average_units(metric.get())) if "PerUnit" in case.wrappers else metric.get
    )
    update, has_times = metric.update, "TimeWindow" in case.wrappers
    for y, p, w, key, t in calls:
        columns = [as_list(key)] if case.has_keys else []
        columns += as_list(y), as_list(p)
        if w is not None:
            columns.append([w] * case.batch_size if case.weights == "one weight" else as_list(w))
        if has_times:
            for row in zip(*columns):
                update(*row, t=t)
        else:
            for row in zip(*columns):
                update(*row)
        _ = case.reads_each_call and read_result()
    return read_result()


# torchmetrics and torcheval


def _get_tensor_converter(case):
    if case.is_one_row:
        return lambda value: torch.tensor(np.array([value]))
    as_array = _AS_ARRAY[case.container]
    return None if case.container == "torch" else lambda column: torch.from_numpy(as_array(column))


def _create_torch_metrics(case, library):
    metrics = [getattr(spec, library)() for spec in case.metric_specs]
    if "Rolling" in case.wrappers:
        return [tm.wrappers.Running(metric, case.window_length) for metric in metrics]
    if "Interval" in case.wrappers:
        quantiles = torch.tensor([0.025, 0.975])
        return [tm.BootStrapper(metric, RESAMPLE_COUNT, quantile=quantiles) for metric in metrics]
    return metrics


def _run_torch_peer(library, case, calls):
    as_tensor, factory = _get_tensor_converter(case), partial(_create_torch_metrics, case, library)
    metrics, groups = factory(), defaultdict(factory)
    keywords = [spec.torcheval_weight for spec in case.metric_specs]
    # These libraries take no bools or int32s as targets, and their losses take floats.
    needs_floats = [
        spec.sql is not None and case.data_type == "probabilities" for spec in case.metric_specs
    ]
    skips_conversion = case.label_dtype == "int64" or case.data_type == "reals" or case.has_vectors

    def update(metrics, y, p, w):
        for metric, keyword, as_float in zip(metrics, keywords, needs_floats):
            target = y.to(p.dtype) if as_float else y
            metric.update(p, target) if w is None else metric.update(p, target, **{keyword: w})

    def read_result():
        if not case.has_keys:
            return [metric.compute() for metric in metrics]
        return {
            key: [metric.compute() for metric in group_metrics]
            for key, group_metrics in groups.items()
        }

    for y, p, w, key, _ in calls:
        w = w if case.weights == "weights" else None  # A constant weight has no effect.
        if as_tensor:
            y, p, w = as_tensor(y), as_tensor(p), w if w is None else as_tensor(w)
        if not skips_conversion:
            y, p = y.long(), p.long() if "labels" in case.data_type else p
        if case.has_keys:
            key = np.array([key]) if case.is_one_row else _AS_ARRAY[case.container](key)
            for group, rows in _group_row_indices(key):
                update(groups[group], y[rows], p[rows], w if w is None else w[rows])
        else:
            update(metrics, y, p, w)
        _ = case.reads_each_call and read_result()
    return read_result()


def _group_row_indices(keys):
    codes, distinct = pd.factorize(keys)
    order = np.argsort(codes, kind="stable")
    return zip(distinct.tolist(), np.split(order, np.cumsum(np.bincount(codes))[:-1]))


# Stateless libraries: their users store the batches, and concatenate them for each read.


def _run_stateless_peer(evaluate, case, calls):
    is_window = bool({"Rolling", "TimeWindow"} & set(case.wrappers))
    ys, ps, ws, keys = (deque(maxlen=case.window_length if is_window else None) for _ in range(4))
    concatenate = np.array if case.is_one_row else np.concatenate
    skips_conversion = case.is_one_row or case.container == "NumPy"
    as_array, is_weighted = _AS_ARRAY[case.container], case.weights == "weights"
    has_keys, reads_each_call = case.has_keys, case.reads_each_call

    def read_result():
        return evaluate(
            case, *(concatenate(column) if column else None for column in (ys, ps, ws, keys))
        )

    for y, p, w, key, _ in calls:
        ys.append(y if skips_conversion else as_array(y))
        ps.append(p if skips_conversion else as_array(p))
        if is_weighted:
            ws.append(w if skips_conversion else as_array(w))
        if has_keys:
            keys.append(key if skips_conversion else as_array(key))
        _ = reads_each_call and read_result()
    return read_result()


def _evaluate_sklearn(case, y, p, w, keys):
    def compute_values(rows):
        weights = None if w is None else w[rows]
        return [spec.sklearn(y[rows], p[rows], sample_weight=weights) for spec in case.metric_specs]

    if "Interval" in case.wrappers:
        rng = np.random.default_rng(0)
        resampled = [compute_values(rng.integers(0, len(y), len(y))) for _ in range(RESAMPLE_COUNT)]
        np.quantile(resampled, [0.025, 0.975], axis=0)
    if keys is None:
        return compute_values(slice(None))
    by_key = {key: compute_values(rows) for key, rows in _group_row_indices(keys)}
    return _average_units(by_key) if "PerUnit" in case.wrappers else by_key


def _build_aggregates(case, is_weighted):
    expressions = [spec.sql for spec in case.metric_specs]
    if not is_weighted:
        expressions = [
            expression.replace("sum(w * ", "avg(").replace(" / sum(w)", "")
            for expression in expressions
        ]
    return [f"{expression} as value_{i}" for i, expression in enumerate(expressions)]


def _build_columns(y, p, w, keys):
    return {"y": y, "p": p, "key": keys} | ({} if w is None else {"w": w})


def _collect_groups(case, rows):
    by_key = {key: values for key, *values in rows}
    return _average_units(by_key) if "PerUnit" in case.wrappers else by_key


def _evaluate_polars(case, y, p, w, keys):
    groups = pl.DataFrame(_build_columns(y, p, w, keys)).group_by("key")
    values = groups.agg(pl.sql_expr(_build_aggregates(case, w is not None)))
    return _collect_groups(case, values.fill_null(np.nan).rows())


def _evaluate_duckdb(case, y, p, w, keys):
    table = duckdb.from_arrow(pa.table(_build_columns(y, p, w, keys)))
    values = table.aggregate(", ".join(["key", *_build_aggregates(case, w is not None)]), "key")
    rows = [[np.nan if cell is None else cell for cell in row] for row in values.fetchall()]
    return _collect_groups(case, rows)


run_sklearn = partial(_run_stateless_peer, _evaluate_sklearn)


def get_peers(case):
    """The peers that support `case`, by name."""

    def is_supported_by(library):
        return all(getattr(spec, library) for spec in case.metric_specs)

    wrappers, peers = set(case.wrappers), {}
    takes_tensors = not (case.data_type == "labels" and case.label_dtype == "str")
    is_weighted = case.weights == "weights"
    if is_supported_by("river") and "Interval" not in wrappers:
        peers["river"] = run_river
    if (
        is_supported_by("torcheval")
        and takes_tensors
        and wrappers <= {"GroupBy"}
        and (not is_weighted or is_supported_by("torcheval_weight"))
    ):
        peers["torcheval"] = partial(_run_torch_peer, "torcheval")
    if (
        is_supported_by("torchmetrics")
        and takes_tensors
        and not is_weighted
        and case.wrappers in ((), ("GroupBy",), ("Rolling",), ("Interval",))
    ):
        peers["torchmetrics"] = partial(_run_torch_peer, "torchmetrics")
    if is_supported_by("sql") and case.has_keys:
        peers["Polars"] = partial(_run_stateless_peer, _evaluate_polars)
        peers["DuckDB"] = partial(_run_stateless_peer, _evaluate_duckdb)
    return peers | {"scikit-learn": run_sklearn}
