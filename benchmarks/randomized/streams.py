"""The calls of a case, in its container. A call is (y_true, y_pred, weight, key, time)."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import torch
from scipy import special

START_TIME = dt.datetime(2024, 3, 1)


def _generate_targets_and_predictions(case, rng, row_count):
    if case.data_type == "reals":
        y = rng.lognormal(size=row_count)
        return y.astype(case.float_dtype), (y * rng.lognormal(0, 0.5, row_count)).astype(
            case.float_dtype
        )
    if case.has_vectors:
        y, scores = (
            rng.integers(0, case.class_count, row_count),
            rng.normal(size=(row_count, case.class_count)),
        )
        scores[np.arange(row_count), y] += 2
        scores = special.softmax(scores, axis=1) if "probabilities" in case.data_type else scores
        return y, scores.astype(case.float_dtype)
    if case.data_type == "labels":
        y, other = rng.integers(0, case.class_count, (2, row_count))
        pair = np.stack([y, np.where(rng.random(row_count) < 0.7, y, other)])
        return (
            _format_labels("class", pair)
            if case.label_dtype == "str"
            else pair.astype(case.label_dtype)
        )
    p = special.expit(rng.normal(-0.5, 1.5, row_count))
    y = (rng.random(row_count) < p).astype(case.label_dtype)
    return y, p.astype(case.float_dtype) if case.data_type == "probabilities" else (p > 0.5).astype(
        y.dtype
    )


def _format_labels(prefix, numbers):
    return np.array([f"{prefix} {i}" for i in range(numbers.max() + 1)])[numbers]


def _generate_keys(case, rng, row_count):
    """Group sizes follow a Zipf distribution, as in real data."""
    frequencies = 1 / np.arange(1, case.key_count + 1)
    keys = rng.choice(case.key_count, row_count, p=frequencies / frequencies.sum())
    return _format_labels("group", keys) if case.has_string_keys else keys


def _as_arrow(array):
    if array.ndim == 1:
        return pa.array(array)
    return pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])


_CONTAINERS = {
    "Python": np.ndarray.tolist,
    "NumPy": np.array,
    "torch": torch.tensor,
    "pandas": lambda array: pd.Series(array) if array.ndim == 1 else pd.DataFrame(array),
    "Polars": pl.Series,
    "Arrow": _as_arrow,
}


def _split_batches(case, column):
    if column is None or np.isscalar(column):
        return [column] * case.call_count
    convert = _CONTAINERS[case.container]
    if case.is_one_row:
        return list(convert(column))
    return [convert(batch) for batch in np.split(column, case.call_count)]


def generate_calls(case, seed):
    rng, row_count = np.random.default_rng(seed), case.batch_size * case.call_count
    y, p = _generate_targets_and_predictions(case, rng, row_count)
    weights = {
        "weights": rng.uniform(0.5, 2, row_count).astype(case.float_dtype),
        "one weight": 0.5,
    }
    columns = (
        y,
        p,
        weights.get(case.weights),
        _generate_keys(case, rng, row_count) if case.has_keys else None,
    )
    times = [START_TIME + dt.timedelta(seconds=i) for i in range(case.call_count)]
    return list(zip(*(_split_batches(case, column) for column in columns), times))
