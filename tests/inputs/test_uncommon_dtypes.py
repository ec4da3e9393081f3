"""Uncommon array types give the same state as the built-in Python values that they hold."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm

pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")


class ZeroDimensional:
    """Like JAX's scalars, it has a `__len__` that raises."""

    shape = ()

    def __init__(self, value):
        self._array = np.array(value)

    def __array__(self, dtype=None, copy=None):
        return self._array

    def __len__(self):
        raise TypeError("len() of unsized object")


def assert_same_state(metric, converted, builtin):
    """Repeated calls take the batch path first, and then the fast path."""
    actual, expected = metric.clone(), metric.clone()
    for _ in range(4):
        actual.update(**converted)
        expected.update(**builtin)
    assert actual == expected


def convert_to_jax(value):
    return pytest.importorskip("jax.numpy").asarray(value)


@pytest.mark.parametrize(
    "convert", [ZeroDimensional, convert_to_jax, np.array, np.ma.array, pa.scalar]
)
def test_zero_dimensional_arrays_are_scalars(convert):
    wrapped = sm.TimeWindow(sm.GroupBy(sm.PerUnit("mae")), 60)
    for metric, builtin in (
        (sm.Mean(), {"value": 2.0, "w": 0.5}),
        (sm.Accuracy(), {"y_true": 1, "y_pred": 0, "w": 2}),
        (wrapped, {"y_true": 1.0, "y_pred": 2.5, "w": 2.0, "by": 1.5, "t": 5.0, "unit": 3}),
    ):
        for names in (builtin, *([name] for name in builtin)):
            assert_same_state(
                metric,
                builtin | {argument: convert(builtin[argument]) for argument in names},
                builtin,
            )


@pytest.mark.parametrize("step", [1, 2])
def test_any_nonzero_byte_of_a_bool_is_true(step):
    raw = np.array([255, 0, 2, 1, 0, 128, 7, 0], "u1")
    converted, builtin = raw.view(bool)[::step], raw[::step] != 0
    ones = np.ones(len(builtin), int)
    for metric, names in (
        (sm.GroupBy(sm.PerUnit("mae")), ("y_true", "y_pred", "w", "by", "unit")),
        (sm.Metrics(["accuracy", "roc_auc"]), ("y_true", "y_pred", "w")),
        (sm.Mean(), ("value", "w")),
    ):
        for name in names:
            others = dict.fromkeys(names, ones)
            assert_same_state(metric, others | {name: converted}, others | {name: builtin})
    converted, builtin = converted.reshape(2, -1), builtin.reshape(2, -1)
    multilabel = sm.F1(multilabel=True, average="micro")
    assert_same_state(
        multilabel,
        {"y_true": converted, "y_pred": converted},
        {"y_true": builtin, "y_pred": builtin},
    )
    scores, actual, expected = np.arange(builtin.size * 1.0).reshape(2, -1), sm.DCG(2), sm.DCG(2)
    for _ in range(3):
        actual.update_scores(converted, scores)
        expected.update_scores(builtin, scores)
    assert actual == expected


def list_arrow_columns(values, arrow_type):
    array = pa.array(values, arrow_type)
    present = pa.array([value for value in values if value is not None], arrow_type)
    ranks = np.cumsum([value is not None for value in values]) - 1
    indices = pa.array([None if v is None else i for v, i in zip(values, ranks)], pa.int8())
    encoded = pa.DictionaryArray.from_arrays(indices, present)
    chunked = pa.chunked_array([array[:1], array[1:]])
    return array, chunked, encoded, pd.Series(pd.arrays.ArrowExtensionArray(array))


STRINGS, INTEGERS, FRACTIONS = ["a", "b", "a"], [1, 0, 2], [1.5, 0.25, 2.0]
DECIMALS = [Decimal("1.50"), Decimal("0.25"), Decimal("2.00")]
COLUMNS = [
    (STRINGS, pa.string_view(), pl.String),
    (STRINGS, pa.large_string(), pl.Categorical),
    (INTEGERS, pa.uint64(), pl.Int128),
    (INTEGERS, pa.decimal32(5, 0), pl.UInt128),
    (FRACTIONS, pa.float16(), pl.Float16),
    (DECIMALS, pa.decimal256(40, 2), pl.Decimal(10, 2)),
    ([dt.date(2024, 3, day) for day in (1, 2, 1)], pa.date64(), pl.Date),
]


@pytest.mark.parametrize("has_null", [False, True])
@pytest.mark.parametrize(("values", "arrow_type", "polars_type"), COLUMNS, ids=str)
def test_column_types_are_read(values, arrow_type, polars_type, has_null):
    values = [None, *values] if has_null else values
    builtin = [float(value) if type(value) is Decimal else value for value in values]
    ones = [1] * len(values)
    for column in (*list_arrow_columns(values, arrow_type), pl.Series(values, dtype=polars_type)):
        rows = {"y_true": ones, "y_pred": ones}
        assert_same_state(sm.GroupBy("mae"), rows | {"by": column}, rows | {"by": builtin})
        if type(builtin[-1]) is not dt.date:
            metric = (sm.MAE if type(builtin[-1]) is float else sm.Accuracy)(nan_policy="omit")
            assert_same_state(
                metric, {"y_true": column, "y_pred": column}, {"y_true": builtin, "y_pred": builtin}
            )


@pytest.mark.parametrize(
    "arrow_type", [pa.binary(), pa.binary_view(), pa.large_binary(), pa.binary(1)]
)
def test_binary_keys_are_rejected_like_bytes(arrow_type):
    for column in list_arrow_columns([None, b"a"], arrow_type):
        with pytest.raises(sm.StreamMetricsError, match="is not a valid key"):
            sm.GroupBy("mae").update([0, 0], [1, 1], by=column)


@pytest.mark.parametrize("rows", [[[1, 2], [3, 4]], [None, [3, 4]]])
def test_nested_column_types_are_read(rows):
    arrow_types = (
        pa.list_view(pa.int64()),
        pa.large_list_view(pa.float16()),
        pa.large_list(pa.int8()),
    )
    columns = [pa.array(rows, arrow_type) for arrow_type in arrow_types]
    columns += [
        pl.Series(rows, dtype=dtype) for dtype in (pl.List(pl.Int128), pl.Array(pl.Int128, 2))
    ]
    columns.append(
        pl.DataFrame(
            [row or [None] * 2 for row in rows], dict.fromkeys("ab", pl.Int128), orient="row"
        )
    )
    for column in columns:
        zeros = {"y_pred": np.zeros((2, 2))}
        metric = sm.MAE(nan_policy="omit")
        assert_same_state(metric, zeros | {"y_true": column}, zeros | {"y_true": rows})


@pytest.mark.parametrize("list_type", [pa.list_, pa.list_view, pa.large_list_view])
def test_lists_of_string_views_are_read(list_type):
    builtin = {"y_true": [["a"], ["c", "b"]], "y_pred": [["b", "a"], ["c"]]}
    converted = {
        name: pa.array(column, list_type(pa.string_view())) for name, column in builtin.items()
    }
    assert_same_state(sm.MRR(), converted, builtin)


def test_a_multi_index_is_a_column_of_tuple_keys():
    index = pd.MultiIndex.from_tuples([("a", 1), ("b", 2), ("a", 1)])
    assert sm.GroupBy("mae")([1, 2, 3], [1, 3, 7], by=index) == {("a", 1): 2, ("b", 2): 1}


@pytest.mark.filterwarnings("ignore:.*LazyFrame")
def test_a_lazy_frame_is_rejected_by_argument_name():
    frame = pl.LazyFrame({"a": [1.0, 2.0]})
    with pytest.raises(sm.StreamMetricsError, match="y_true is a LazyFrame"):
        sm.MAE().update(frame, [1, 2])
    with pytest.raises(sm.StreamMetricsError, match="by is a LazyFrame"):
        sm.GroupBy("mae").update([1, 2], [1, 2], by=frame)


def test_a_sparse_tensor_of_exclusions_is_rejected():
    excluded = pytest.importorskip("torch").tensor([[True, False, False]]).to_sparse()
    with pytest.raises(sm.StreamMetricsError, match="exclude is a sparse tensor"):
        sm.NDCG(2).update_scores([[1]], np.ones((1, 3)), exclude=excluded)
