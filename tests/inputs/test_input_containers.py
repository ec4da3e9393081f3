"""Every container type and file format gives the same state for the same rows."""

import collections
import json

import numpy as np
import pandas as pd
import pytest
from helpers import compute_value, update_metric
from metric_cases import METRIC_CASES, ROW_COUNT, create_arguments
from scipy import sparse

import streammetrics as sm

pa = pytest.importorskip("pyarrow")


def as_list(column):
    rows = column.tolist() if hasattr(column, "tolist") else list(column)
    return [sorted(row) if isinstance(row, set) else row for row in rows]


def to_arrow(rows):
    if any(isinstance(row, dict) for row in rows):
        key = pa.array([k for row in rows for k in row] or [0]).type
        return pa.array([list(row.items()) for row in rows], pa.map_(key, pa.float64()))
    return pa.array(rows)


def restrict_to_flat_columns(convert):
    return lambda rows: rows if isinstance(rows[0], (list, dict)) else convert(rows)


def to_tensor(rows):
    torch = pytest.importorskip("torch")
    try:
        return torch.from_numpy(np.array(rows))
    except TypeError, ValueError:
        return rows


def to_polars(rows):
    is_map = any(isinstance(row, dict) for row in rows)
    return rows if is_map else pytest.importorskip("polars").from_arrow(to_arrow(rows))


CONTAINERS = {
    "list": list,
    "tuple of rows": lambda rows: tuple(rows) if len(rows) > 1 else rows,
    "deque": collections.deque,
    "numpy": restrict_to_flat_columns(np.array),
    "pandas objects": lambda rows: pd.Series(rows, dtype=object),
    "pandas nullable": restrict_to_flat_columns(lambda rows: pd.Series(pd.array(rows))),
    "pandas categorical": restrict_to_flat_columns(lambda rows: pd.Series(rows, dtype="category")),
    "pandas on arrow": lambda rows: pd.Series(pd.arrays.ArrowExtensionArray(to_arrow(rows))),
    "polars": to_polars,
    "arrow chunked": lambda rows: pa.chunked_array([to_arrow(rows)[:1], to_arrow(rows)[1:]]),
    "arrow sliced": lambda rows: to_arrow(rows[:1] + rows)[1:],
    "arrow dictionary": restrict_to_flat_columns(lambda rows: to_arrow(rows).dictionary_encode()),
    "torch": to_tensor,
}


def create_list_arguments(name):
    columns, keywords = create_arguments(name, weighted=True)
    if "by" in keywords:  # A typed column holds keys of one type.
        keywords["by"] = list(map(str, keywords["by"]))
    return [as_list(column) for column in columns], {
        k: as_list(column) for k, column in keywords.items()
    }


@pytest.mark.parametrize("name", METRIC_CASES)
def test_every_container_gives_the_same_state(name, rng):
    columns, keywords = create_list_arguments(name)
    expected = update_metric(METRIC_CASES[name][0].clone(), *columns, **keywords)
    for container, convert in CONTAINERS.items():
        metric, start = expected.clone(), 0
        while start < ROW_COUNT:
            rows = slice(start, start := start + int(rng.choice([1, 2, 7, 30])))
            metric.update(
                *(convert(column[rows]) for column in columns),
                **{k: convert(column[rows]) for k, column in keywords.items()},
            )
        assert metric == expected, container


@pytest.mark.parametrize("name", METRIC_CASES)
def test_every_file_format_gives_the_same_state(name, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    columns, keywords = create_list_arguments(name)
    expected = update_metric(METRIC_CASES[name][0].clone(), *columns, **keywords)
    table = dict(zip(["y_true", "y_pred"] if len(columns) > 1 else ["value"], columns)) | keywords
    records = [dict(zip(table, row)) for row in zip(*table.values())]
    first_row = [column[0] for column in table.values()]
    parquet.write_table(
        pa.table({k: to_arrow(c) for k, c in table.items()}), tmp_path / "a.parquet", 7
    )
    sources = [records, tmp_path / "a.parquet"]
    if not any(
        isinstance(row, dict) for column in columns for row in column
    ):  # JSON keys are text.
        (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
        sources.append(tmp_path / "a.jsonl")
    if not any(isinstance(first, (list, dict)) for first in first_row) and not isinstance(
        table.get("by", [""])[0], int
    ):
        pd.DataFrame(table).to_csv(tmp_path / "a.csv", index=False)
        sources.append(tmp_path / "a.csv")
    for source in sources:
        assert sm.evaluate(expected, source, **{k: k for k in table}) == expected, source


def test_minus_one_is_padding_in_integer_list_columns():
    target, ranked = pa.array([[1], [2], [3]]), pa.array([[1, -1, -1], [5, 2, -1], [3]])
    batched = update_metric(sm.PrecisionAtK(3, average="micro"), target, ranked)
    assert batched.get() == 3 / 4
    assert (
        update_metric(
            update_metric(batched.clone(), target[:2], ranked[:2]), target[2:], ranked[2:]
        )
        == batched
    )
    assert update_metric(batched.clone(), target.to_pandas(), ranked.to_pandas()) == batched


def test_evaluate_reads_each_row_as_one_user():
    table = {"a": [1, 2, 3, 4], "b": [4, 2, 3, 9]}
    metric = sm.evaluate(sm.HitRate(1), table, y_true="a", y_pred="b")
    assert (metric.get(), metric.n) == (0.5, 4)


def test_null_lists_tensor_and_run_end_encoded_arrow_columns_are_read():
    rows = [[0.2, 0.8], None, [0.9, 0.1]]
    for order in (rows, rows[1:] + rows[:1]):
        metric = update_metric(sm.Accuracy(nan_policy="omit"), [0, 0, 0], pa.array(order))
        assert (metric.get(), metric.n_skipped) == (0.5, 1)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(rows[::2]))
    assert compute_value(sm.Accuracy(), pa.compute.run_end_encode(pa.array([1, 1])), tensors) == 0.5


def test_spark_vector_structs_are_read():
    dense = {"type": 1, "size": None, "indices": None, "values": [0.25, 0.75]}
    sparse_vector = {"type": 0, "size": 2, "indices": [0], "values": [1.0]}
    expected = update_metric(sm.LogLoss(), [1, 0], [[0.25, 0.75], [1.0, 0.0]])
    for column in (pa.array([dense, sparse_vector]), pa.array([dense, sparse_vector]).to_pandas()):
        assert update_metric(sm.LogLoss(), [1, 0], column) == expected


def test_sparse_indicator_matrices_are_read():
    y_true, y_pred = (
        sparse.csr_matrix(rows) for rows in ([[1, 0, 1], [0, 1, 0]], [[1, 0, 0], [0, 1, 0]])
    )
    assert compute_value(sm.F1("micro", multilabel=True), y_true, y_pred) == 0.8
