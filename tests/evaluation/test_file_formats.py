"""`evaluate` on CSV, JSON Lines and Parquet files, valid and corrupted."""

import gzip
import io
import json

import pandas as pd
import pytest
from evaluation_fixtures import (
    EVALUATIONS,
    REGRESSION_COLUMNS,
    create_ratings,
    run_evaluation,
    update_in_one_pass,
)
from helpers import update_metric

import streammetrics as sm
from streammetrics import errors

pa = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")

TABLE = create_ratings()


def write_json_lines(table, path):
    path.write_text("".join(json.dumps(row) + "\n" for row in table.to_dict("records")))


WRITERS = {
    "parquet": lambda table, path: table.to_parquet(path),
    "csv": lambda table, path: table.to_csv(path, index=False),
    "csv.gz": lambda table, path: table.to_csv(path, index=False),
    "jsonl": write_json_lines,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_file_format_equals_one_pass(suffix, tmp_path):
    for i, chunk in enumerate([TABLE[:1000], TABLE[:0], TABLE[1000:]]):
        WRITERS[suffix](chunk, tmp_path / f"part[{i}]'.{suffix}")
    for name in EVALUATIONS:
        assert run_evaluation(name, tmp_path / f"part*.{suffix}") == update_in_one_pass(
            name, TABLE
        ), name
    assert run_evaluation("ranking", [tmp_path, tmp_path], finish=True) == update_in_one_pass(
        "ranking", TABLE, finish=True
    )


def test_list_columns_and_multiple_score_columns_are_read(tmp_path):
    table = TABLE.assign(top=[[1, 2, 3][: i % 4] for i in range(len(TABLE))])
    for suffix in ("parquet", "jsonl"):
        WRITERS[suffix](table, path := tmp_path / f"lists.{suffix}")
        assert sm.evaluate("mrr@3", path, y_true="rating", y_pred="top") == update_metric(
            sm.MRR(3), table.rating, list(table.top)
        )
    WRITERS["csv"](TABLE, path := tmp_path / "wide.csv")
    actual = sm.evaluate("accuracy", path, y_true="liked", y_pred=["weight", "p.liked"])
    assert actual == update_metric(sm.Accuracy(), TABLE.liked, TABLE[["weight", "p.liked"]])


@pytest.mark.parametrize("last_line", ["", '{"v": NaN, "k": 1}\n'])
def test_json_numbers_are_read_without_precision_loss(last_line, tmp_path):
    values = {2**70: 5e-324, 2**70 + 1: 0.1 + 0.2, 2**53 + 1: -1.7976931348623157e308}
    lines = "".join(f'{{"v": {v!r}, "k": {k}}}\n' for k, v in values.items())
    (path := tmp_path / "a.jsonl").write_text(lines + last_line)
    groups = sm.evaluate(sm.GroupBy(sm.Mean(nan_policy="omit")), path, value="v", by="k")
    assert {key: groups.get()[key] for key in values} == values


def test_sql_syntax_in_column_and_file_names_is_literal(tmp_path):
    name = "x\" FROM read_csv('y'); --"
    TABLE.rename(columns={"rating": name}).to_csv(path := tmp_path / "a'; --.csv", index=False)
    assert sm.evaluate("mean", path, value=name).get() == TABLE.rating.mean()


@pytest.mark.parametrize(
    ("name", "content", "metric", "message"),
    [
        (
            "a.csv",
            "rating;prediction\n3;2,5\n",
            "mae",
            r"a\.csv: column 'prediction' holds '2,5'.*decimal",
        ),
        (
            "a.csv",
            "rating,other\n3,2\n",
            "mae",
            r"'prediction'; the columns are 'rating', 'other'.*separator.*skip_rows",
        ),
        (
            "a.csv",
            "rating,prediction,x\n3,2,1\n,,1\n",
            "mae",
            r"a\.csv: y_true \(column 'rating'\) at row 1 is missing",
        ),
        ("a.csv", "rating,prediction\n1,0.7\n", "accuracy", "threshold"),
        ("a.csv", "rating,prediction,prediction\n1,2,3\n", "mae", "more than one column"),
        ("a.csv", "", "mae", r"a\.csv"),
        ("a.jsonl", '{"rating": 1, "prediction": 2}\n{"rating": ', "mae", r"a\.jsonl: line 2"),
        ("a.parquet", "PAR1", "mae", r"a\.parquet"),
        ("a.xlsx", "", "mae", r"must end in"),
    ],
)
def test_invalid_files_raise(name, content, metric, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        sm.evaluate(metric, tmp_path / name, **REGRESSION_COLUMNS)


def test_corrupted_and_truncated_files_raise(evaluate_file, rng):
    table = pd.DataFrame({"y": rng.random(20_000), "p": rng.random(20_000)})
    text, sink = table.to_csv(index=False).encode(), io.BytesIO()
    parquet.write_table(pa.table(table), sink, write_page_checksum=True, compression="none")
    files = {"a.csv.gz": gzip.compress(text), "a.parquet": sink.getvalue()}
    for name, data in files.items():
        flipped = bytearray(data)
        flipped[len(data) // 3] ^= 1
        with pytest.raises(errors.DataSourceError):
            evaluate_file(bytes(flipped), name=name)
    for name, data in (files | {"a.csv.zst": pa.compress(text, "zstd", asbytes=True)}).items():
        assert evaluate_file(data, name=name).n == len(table)
        with pytest.raises(errors.DataSourceError):
            evaluate_file(data[: len(data) // 2], name=name)


def test_a_json_key_may_first_appear_in_the_last_row(tmp_path):
    rows = [{"u": 1, "i": i, "s": i} for i in range(5000)] + [{"u": 1, "i": 4999, "relevance": 1}]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert (
        sm.evaluate(
            sm.MRR(3, nan_policy="omit"), path, user="u", item="i", score="s", relevance="relevance"
        ).get()
        == 1
    )
    with pytest.raises(errors.DataSourceError, match="no column is named 'grade'"):
        sm.evaluate(
            sm.MRR(3, nan_policy="omit"), path, user="u", item="i", score="s", relevance="grade"
        )
