"""Small calls in any container are buffered only if the batch path reads the same values."""

import datetime as dt
import decimal

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm

pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")

VALUES = [
    [0, 1], [1, 1], [0.0, 1.0], [0.25, 0.5], [True, False], [1, None], [None, 0.5], [None, None],
    [2**53 + 1, None], [2**53 + 1, 2], [np.nan, 1.0], ["a", "b"], ["a", None], [b"a", b"b"],
    [dt.date(2020, 1, 1)] * 2, [dt.datetime(2020, 1, 1)] * 2, [dt.timedelta(1)] * 2,
    [decimal.Decimal(1)] * 2,
]  # fmt: skip
COLUMNS = {
    "pandas": pd.Series,
    "Polars": pl.Series,
    "Polars in chunks": lambda v: pl.concat([pl.Series(v)[:1], pl.Series(v)[1:]], rechunk=False),
    "Arrow": pa.array,
    "a slice of Arrow": lambda values: pa.array([None, *values])[1:],
    "Arrow in chunks": lambda values: pa.chunked_array(
        [pa.array(values)[:1], pa.array(values)[1:]]
    ),
}
ROWS = [[[0.25, 0.75], [0.5, 0.5]], [[1.0, 0.0], [0.0, 1.0]], [[0.5, None], [0.5, 0.5]]]
TABLES = {
    "pandas": pd.DataFrame,
    "pandas with nulls": lambda rows: pd.DataFrame(rows, dtype="Float64"),
    "Polars": lambda rows: pl.Series(rows, dtype=pl.Array(pl.Float32, 2)),
    "a slice of Polars": lambda rows: pl.Series([None, *rows], dtype=pl.Array(pl.Float64, 2))[1:],
    "a slice of Arrow": lambda rows: pa.array([[9, 9], *rows], pa.list_(pa.float32(), 2))[1:],
}


def assert_matches_batch_path(metric, calls):
    streamed, unbuffered, buffered_count = metric.clone(), metric.clone(), 0
    for *arguments, keys in calls:
        unbuffered, outcomes = sm.from_bytes(unbuffered.to_bytes()), []  # It has no buffer.
        for candidate in (streamed, unbuffered):
            try:
                outcomes.append(candidate.update(*arguments, **keys))
            except sm.StreamMetricsError as error:
                outcomes.append(str(error))
        assert outcomes[0] == outcomes[1], arguments
        buffered_count += streamed._core.buffered_state.buffer.buffered_row_count > 0
    assert streamed == unbuffered
    assert buffered_count > 5


@pytest.mark.parametrize("repeat_count", [1, 40])
@pytest.mark.parametrize("container", COLUMNS)
@pytest.mark.parametrize("inner", ["mae", "accuracy"])
def test_buffered_columns_match_the_batch_path(inner, container, repeat_count, rng):
    def generate_column(is_edge_case):
        values = VALUES[rng.integers(len(VALUES) if is_edge_case else 2)] * repeat_count
        return values if rng.random() < 0.1 else COLUMNS[container](values)

    metric = sm.GroupBy(sm.Metrics([inner], nan_policy="omit" if repeat_count > 1 else "raise"))
    for edge_case_mask in ([1, 0, 0], [0, 1, 0], [0, 0, 1]):
        flags = (rng.random((90, 1)) < 0.4) * edge_case_mask
        assert_matches_batch_path(
            metric,
            [
                (generate_column(y_true), generate_column(y_pred), {"by": generate_column(key)})
                for y_true, y_pred, key in flags
            ],
        )


@pytest.mark.parametrize("container", TABLES)
def test_buffered_tables_match_the_batch_path(container, rng):
    rows = [*ROWS, [None, [0.5, 0.5]]] if "pandas" not in container else ROWS
    calls = [([0, 1], TABLES[container](rows[i]), {}) for i in rng.integers(len(rows), size=90)]
    if container == "pandas with nulls":  # Nullable frames are never buffered.
        calls += [([0, 1], ROWS[0], {})] * 12
    assert_matches_batch_path(sm.Metrics(["accuracy", "log_loss"], nan_policy="omit"), calls)


def test_scalar_rows_after_columns_bypass_conversion():
    metric = sm.MAE()
    for _ in range(5):
        metric.update(pl.Series([1.0]), pl.Series([3.0]))
    buffer = metric._core.buffered_state.buffer
    assert buffer.try_append is not buffer.try_append_converted
    metric.update(1.0, 3.0)
    assert buffer.try_append is buffer.try_append_converted
    assert (metric.get(), metric.n) == (2, 6)


@pytest.mark.parametrize("inner", ["mae", "accuracy"])
def test_buffered_numpy_scalars_match_the_batch_path(inner, rng):
    edge_values = [
        np.float32(0.1),
        np.float32("nan"),
        np.float64("inf"),
        np.float64(-0.3),
        np.int32(-7),
    ]
    edge_values += [
        np.int64(2**53 + 1),
        np.int64(-(2**63)),
        np.int32(2**31 - 1),
        np.timedelta64(1, "ns"),
    ]
    values = [
        *edge_values,
        *(np.dtype(type_code).type(number) for type_code in "?bBhHiIlLqQefdg" for number in (0, 1)),
    ]
    rows = [[values[i] for i in row] for row in rng.integers(len(values), size=(400, 4))]
    assert_matches_batch_path(
        sm.GroupBy(inner), [(y_true, y_pred, w, {"by": key}) for y_true, y_pred, w, key in rows]
    )


@pytest.mark.parametrize("size", [1, 2, 700])
@pytest.mark.parametrize(
    "inner", [sm.MAE(), sm.F1("macro"), sm.Accuracy(labels=["a", "b", ""], ignore_index="ab")]
)
def test_buffered_string_arrays_match_the_batch_path(inner, size, rng):
    strings = ["a", "b", "", "ab", "ba", "a\0b", "é", "\U0001f600", "\ud800", "1", "a" * 40]
    strings += [f"word {i}" for i in range(600)]
    layouts = [
        np.array,
        np.array,
        lambda values: np.array(values, "U50"),
        lambda values: np.array(values, ">U40"),
        lambda values: np.repeat(values, 2)[::2],
        lambda values: np.array(values)[::-1],
        lambda values: np.broadcast_to(values[0], size),
        lambda values: np.array(values)[:, None],
    ]

    def generate_column():
        values = [strings[i] for i in rng.integers(rng.choice([4, 4, 11, len(strings)]), size=size)]
        return layouts[rng.integers(len(layouts))](values)

    def generate_argument():
        return generate_column() if inner.name != "mae" or rng.random() < 0.1 else rng.random(size)

    assert_matches_batch_path(
        sm.GroupBy(inner),
        [(generate_argument(), generate_argument(), {"by": generate_column()}) for _ in range(150)],
    )
    constant_column = [1.0] * 3 if inner.name == "mae" else ["a"] * 3
    valid_call = constant_column, constant_column, {"by": [np.array(["a", "b", "c"])] * 2}
    two_key_calls = [
        (generate_argument(), generate_argument(), {"by": [generate_column(), generate_column()]})
        for _ in range(40)
    ]
    assert_matches_batch_path(sm.GroupBy(inner), two_key_calls + [valid_call] * 9)
