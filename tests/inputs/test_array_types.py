"""Every array type gives the same state as Python lists, and invalid values are rejected."""

import decimal
import importlib

import numpy as np
import pandas as pd
import pytest
from helpers import assert_raises_unchanged, update_metric

import streammetrics as sm


def create_converter(library, convert):
    return lambda values: convert(pytest.importorskip(library), values)


COLUMNS = {
    "tuple": tuple,
    "numpy": np.array,
    "strided": lambda values: np.repeat(np.array(values), 2, axis=0)[::2],
    "objects": lambda values: np.array(values, object),
    "masked": np.ma.array,
    "series": lambda values: pd.Series(values, index=range(len(values), 0, -1)),
    "nullable": lambda values: pd.Series(values).convert_dtypes(),
    "categorical": lambda values: pd.Series(values).astype("category"),
    "frame": lambda values: pd.DataFrame({"only": values}),
    "pandas on arrow": create_converter(
        "pyarrow", lambda pa, values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values)))
    ),
    "polars": create_converter("polars", lambda pl, values: pl.Series(values)),
    "arrow": create_converter("pyarrow", lambda pa, values: pa.array(values)),
    "chunked": create_converter(
        "pyarrow", lambda pa, values: pa.chunked_array([pa.array(values)[:1], pa.array(values)[1:]])
    ),
    "dictionary": create_converter(
        "pyarrow", lambda pa, values: pa.array(values).dictionary_encode()
    ),
}
TENSORS = {
    "big-endian": lambda values: np.array(values).astype(np.array(values).dtype.newbyteorder(">")),
    "float16": lambda values: np.array(values, np.float16),
    "torch": create_converter("torch", lambda torch, values: torch.tensor(values)),
    "gradient": create_converter(
        "torch",
        lambda torch, values: torch.tensor(values, dtype=torch.float32, requires_grad=True) * 1,
    ),
    "bfloat16": create_converter(
        "torch", lambda torch, values: torch.tensor(values, dtype=torch.bfloat16)
    ),
    "list of tensors": create_converter(
        "torch", lambda torch, values: list(torch.tensor(values, dtype=float, requires_grad=True))
    ),
    "jax": create_converter("jax", lambda jax, values: jax.numpy.array(values)),
    "jax bfloat16": create_converter(
        "jax", lambda jax, values: jax.numpy.array(values, jax.numpy.bfloat16)
    ),
}
NUMBERS = [
    (sm.MSE(), ([1.5, 2.0, -3.0], [1.0, 0.25, 8.0], [1, 2, 0])),
    (sm.ConfusionMatrix(), ([1, 5, 5], [5, 5, 2])),
    (sm.F1(), ([True, False, True], [1, 1, 0], [True, True, False])),
    (sm.ROCAUC(), ([0, 1, 1], [0.25, 0.5, 0.125])),
]
MATRICES = [
    (sm.Accuracy(), [0, 2], [[0.5, 0.25, 0.25], [0.0, 0.75, 0.25]]),
    (sm.LogLoss(), [0, 2], [[0.5, 0.25, 0.25], [0.0, 0.75, 0.25]]),
    (sm.MAE(), [[1.0, 2.0], [3.0, 4.0]], [[1.0, 2.5], [0.0, 4.0]]),
    (sm.NDCG(2), [[1, 2], [3, 4]], [[2, 9, 1], [8, 3, 4]]),
]
TABLES = {
    "numpy": np.array,
    "fortran": np.asfortranarray,
    "frame": pd.DataFrame,
    "series of arrays": lambda values: pd.Series(list(np.array(values))),
    "polars frame": create_converter(
        "polars",
        lambda pl, values: pl.DataFrame(pd.DataFrame(values).rename(columns=str).to_dict("list")),
    ),
    "polars lists": create_converter("polars", lambda pl, values: pl.Series(values)),
    "arrow table": create_converter("pyarrow", lambda pa, values: pa.table(pd.DataFrame(values))),
    "arrow lists": create_converter("pyarrow", lambda pa, values: pa.array(values)),
}


def assert_same_state(metric, args, convert):
    """Updates three times: the first call takes the batch path, and later ones are buffered."""
    expected, actual = metric.clone(), metric.clone()
    for _ in range(3):
        assert update_metric(actual, *map(convert, args)) is actual
        expected.merge(update_metric(metric.clone(), *args))
    assert actual == expected


@pytest.mark.parametrize("container", [*COLUMNS, *TENSORS])
def test_numeric_columns_equal_lists(container):
    for metric, args in NUMBERS:
        assert_same_state(metric, args, {**COLUMNS, **TENSORS}[container])


@pytest.mark.parametrize("container", [*TABLES, *TENSORS])
def test_matrices_equal_nested_lists(container):
    for metric, *args in MATRICES:
        assert_same_state(metric, args, {**TABLES, **TENSORS}[container])


@pytest.mark.parametrize("container", COLUMNS)
def test_string_and_large_integer_columns_equal_lists(container):
    convert = COLUMNS[container]
    assert_same_state(sm.ConfusionMatrix(), (["b", "é", "b"], ["b", "", "é"]), convert)
    assert_same_state(sm.ConfusionMatrix(), ([2**60, 2**60 + 1], [2**60 + 1, 2**60 + 1]), convert)
    assert update_metric(sm.GroupBy(sm.Mean()), [1, 2, 4], by=convert(["x", "y", "x"])).get() == {
        "x": 2.5,
        "y": 2,
    }


@pytest.mark.parametrize("dtype", ["<U9", ">U9"])
def test_long_string_arrays_equal_lists(dtype, rng):
    strings = ["", "a", "a ", "\0a", "é", "\U0001f600", *(f"word {i}" for i in range(3000))]
    y_true, y_pred = np.array(strings, dtype)[rng.integers(0, len(strings), (10_000, 2))].T
    counts = update_metric(sm.GroupBy("accuracy"), y_true, y_pred, by=y_true)
    assert counts == update_metric(
        sm.GroupBy("accuracy"), y_true.tolist(), y_pred.tolist(), by=y_true.tolist()
    )
    assert counts.get().keys() == set(y_true.tolist())


@pytest.mark.parametrize(
    "container", [k for k in COLUMNS if k not in ("numpy", "strided", "masked")]
)
@pytest.mark.parametrize(
    ("metric_class", "values"),
    [
        (sm.MAE, [1.5, None, 2.0]),
        (sm.Accuracy, [3, None, 4]),
        (sm.Accuracy, ["a", None, "b"]),
        (sm.Accuracy, [True, None, False]),
    ],
)
def test_missing_values_raise_or_are_omitted(container, metric_class, values):
    column, other = COLUMNS[container](values), [values[0]] * 3
    with assert_raises_unchanged(metric_class(), "y_pred at row 1") as metric:
        metric.update(other, column)
    metric = update_metric(metric_class(nan_policy="omit"), other, column)
    assert (metric.get(), metric.n_skipped) == (
        update_metric(metric_class(), other[::2], values[::2]).get(),
        1,
    )


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_null_does_not_turn_ids_into_floats(library):
    pytest.importorskip(library)
    module, ids = importlib.import_module(library), [2**60 + 1, None, 2**60]
    column = module.Series(ids) if library == "polars" else module.array(ids)
    assert update_metric(sm.ConfusionMatrix(nan_policy="omit"), column, column).labels == [
        2**60,
        2**60 + 1,
    ]


def test_masked_entries_and_pandas_na_are_missing():
    y_true = np.ma.array([1, 2, 3], mask=[0, 1, 0])
    for cls in (sm.MAE, sm.Accuracy):
        assert update_metric(cls(nan_policy="omit"), y_true, [1, 1, pd.NA]).n_skipped == 2


@pytest.mark.parametrize(
    "one",
    [1, 1.0, True, np.float32(1), np.int8(1), np.array(1), decimal.Decimal(1), [1], [[1]]],
    ids=repr,
)
def test_every_representation_of_one_row_gives_the_same_state(one):
    for cls in (sm.MAE, sm.F1, sm.LogLoss):
        assert update_metric(update_metric(cls(), one, one, one), one, one) == update_metric(
            cls(), [1, 1], [1, 1]
        )


@pytest.mark.parametrize(
    ("y_true", "w", "message"),
    [
        (["1", "2"], None, "y_true at row 0.*not a number"),
        (np.array(["1", "2"]), None, "y_true.*real numbers"),
        (np.array([1j, 2]), None, "y_true.*real numbers"),
        ([1, 2j], None, "y_true at row 1"),
        ([[1], [2, 3]], None, "y_true.*different lengths"),
        ({1, 2}, None, "y_true is a set"),
        (iter([1, 2]), None, "Pass a list"),
        (np.ones((2, 2, 2)), None, "elementwise"),
        ([1, 2], [1, -1], "w at row 1.*not negative"),
        ([1, 2], [np.nan, 1], "w at row 0"),
        ([1, 2], np.inf, "w at row 0"),
    ],
)
def test_invalid_numbers_are_rejected(y_true, w, message):
    with assert_raises_unchanged(update_metric(sm.MAE(), [1, 2], [1, 2]), message) as metric:
        metric.update(y_true, [1, 2], w)


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("create_container", [np.array, list], ids=["array", "list"])
@pytest.mark.parametrize("metric_class", [sm.MAE, sm.Accuracy])
def test_durations_are_neither_labels_nor_numbers(metric_class, create_container, unit):
    with pytest.raises(sm.StreamMetricsError, match=r"y_true.*timedelta"):
        metric_class().update(create_container(np.array([1, 2], f"m8[{unit}]")), [1, 2])
