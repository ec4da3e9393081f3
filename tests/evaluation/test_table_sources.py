"""`evaluate` on in-memory tables, and validation of its column arguments."""

import numpy as np
import pandas as pd
import pytest
from evaluation_fixtures import (
    EVALUATIONS,
    RANKING_COLUMNS,
    REGRESSION_COLUMNS,
    create_ratings,
    run_evaluation,
    update_in_one_pass,
)

import streammetrics as sm
from streammetrics import errors

pytest.importorskip("pyarrow")

TABLE = create_ratings()


def as_arrow(table):
    return pytest.importorskip("pyarrow").Table.from_pandas(table)


def as_polars(table):
    return pytest.importorskip("polars").DataFrame(table.to_dict("list"))


TABLE_FACTORIES = {
    "pandas": lambda: TABLE,
    "chunks": lambda: (
        TABLE[start_index : start_index + 700] for start_index in (0, 700, 9999, 1400, 2100, 2800)
    ),
    "dict": lambda: TABLE.to_dict("list"),
    "polars": lambda: as_polars(TABLE),
    "lazy": lambda: as_polars(TABLE).lazy(),
    "arrow": lambda: as_arrow(TABLE),
    "arrow stream": lambda: as_arrow(TABLE).to_reader(999),
    "arrow dataset": lambda: pytest.importorskip("pyarrow.dataset").dataset(as_arrow(TABLE)),
}
COLUMNS = {"y_true": "y", "y_pred": "p"}


@pytest.mark.parametrize("name", EVALUATIONS)
@pytest.mark.parametrize("table_type", TABLE_FACTORIES)
def test_every_table_type_equals_one_pass(table_type, name):
    assert run_evaluation(name, TABLE_FACTORIES[table_type]()) == update_in_one_pass(name, TABLE)


@pytest.mark.parametrize(
    ("metric", "columns", "message"),
    [
        ("mae", {"y_true": "rating"}, "needs a column for y_pred"),
        ("mae", {**REGRESSION_COLUMNS, "by": "country"}, "takes no column for by"),
        ("mae", {"user": "user", "item": "item"}, "takes no column for item or user"),
        (sm.GroupBy("mae"), REGRESSION_COLUMNS, "needs a column for by"),
        ("rmse", {"y_true": "rating", "y_pred": "rating"}, "both name the column 'rating'"),
        ("rmse", {"y_true": "rating", "y_pred": "Rating"}, "match the same column"),
        ("accuracy", {"y_true": "liked", "y_pred": ["weight", "liked"]}, "both name"),
        ("accuracy", {"y_true": "liked", "y_pred": ["weight", "weight"]}, "only once"),
        ("mrr", {**RANKING_COLUMNS, "score": "liked"}, "relevance and score both name"),
        ("mrr", {**RANKING_COLUMNS, "item": "user"}, "user and item both name"),
        ("mrr", {**RANKING_COLUMNS, "score": ["weight", "p.liked"]}, "expected one column"),
        ("mae", {**REGRESSION_COLUMNS, "decimal": ","}, "decimal=',' does not apply"),
        ("mae", {**REGRESSION_COLUMNS, "weight": "weight"}, "takes no weight="),
    ],
)
def test_invalid_column_arguments_raise(metric, columns, message):
    with pytest.raises(ValueError, match=message):
        sm.evaluate(metric, TABLE, **columns)


def test_rows_are_numbered_across_tables():
    broken = TABLE.assign(prediction=np.where(TABLE.index == 2500, np.nan, 1))
    with pytest.raises(ValueError, match="at row 2500"):
        sm.evaluate("mae", [broken[:2000], broken[2000:]], **REGRESSION_COLUMNS)


def test_a_duckdb_relation_is_read():
    relation = pytest.importorskip("duckdb").sql("select range as y, 0 as p, 'a' from range(5)")
    assert sm.evaluate("mae", relation, **COLUMNS).get() == 2.0


def test_list_columns_that_dask_converted_to_strings_raise():
    frames = pytest.importorskip("dask.dataframe")
    frame = frames.from_pandas(pd.DataFrame({"y": [[1], [2]], "p": [[1, 2], [3, 4]]}), 1)
    with pytest.raises(errors.DataSourceError, match="convert-string"):
        sm.evaluate("hit_rate@2", frame, **COLUMNS)
