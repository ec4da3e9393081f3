"""CSV separators, encodings, headers and type inference."""

import io
import json
import sys

import pytest
from evaluation_fixtures import REGRESSION_COLUMNS
from helpers import update_metric

import streammetrics as sm
from streammetrics import errors

pytest.importorskip("pyarrow")


RATINGS_CSV = "rating,prediction,country\n3,2.5,NA\n4,4.25,NL\n1,0.1,NA\n"
COLUMNS = {"y_true": "y", "y_pred": "p"}


UNICODE_CSV = "y,p,g\n1.5,2.5,é\n3.5,4.5,é\n"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (RATINGS_CSV.replace(",", ";"), {}),
        (RATINGS_CSV.replace(",", "\t"), {}),
        (RATINGS_CSV.replace(",", ", "), {}),
        ("\ufeff" + RATINGS_CSV.replace("\n", "\r\n"), {}),
        (RATINGS_CSV.replace("NL\n", "NL\n\n,,\n") + "\n\n", {}),
        ("Ratings of May\n\n" + RATINGS_CSV, {}),
        ("Ratings of May,,\n,,\n" + RATINGS_CSV, {}),
        (RATINGS_CSV.upper(), {}),
        (RATINGS_CSV.replace(",", ";").replace(".", ","), {"decimal": ","}),
        ("a\nb,c,d,e\n" + RATINGS_CSV.replace(",", ":"), {"separator": ":", "skip_rows": 2}),
    ],
)
def test_common_csv_dialects_are_read(text, options, tmp_path):
    (path := tmp_path / "ratings.csv").write_bytes(text.encode())
    expected = update_metric(sm.GroupBy("mae"), [3, 4, 1], [2.5, 4.25, 0.1], by=["NA", "NL", "NA"])
    assert sm.evaluate(expected, path, **REGRESSION_COLUMNS, by="country", **options) == expected


def test_column_types_are_inferred_from_arguments_not_from_a_sample(tmp_path):
    (path := tmp_path / "late.csv").write_text("a,b,c\n" + "7,7,7\n" * 200_000 + "3.5,007,007\n")
    assert sm.evaluate(sm.GroupBy("mean"), path, value="a", by="b").get() == {"007": 3.5, "7": 7}
    assert sm.evaluate("confusion_matrix", path, y_true="b", y_pred="c").labels == ["007", "7"]
    assert sm.evaluate("mrr@1", path, user="b", item="c", score="a", relevance=1).n == 2
    path.write_text("y,p\nTrue,1.0\nfalse,0\n1,NA\n")
    assert sm.evaluate(sm.F1(nan_policy="omit"), path, y_true="y", y_pred="p").get() == 1


def test_a_csv_row_with_extra_fields_raises(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "rating,prediction\n" + "1,2\n" * 30_000 + "1,2,3\n1,2\n"
    )
    with pytest.raises(ValueError, match="30002"):
        sm.evaluate("mae", path, **REGRESSION_COLUMNS)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (UNICODE_CSV.replace("\n", "\r", 1).replace("é\n", "é\r\n", 1), {}),
        (UNICODE_CSV.replace("\n", "\n   \n"), {}),
        (UNICODE_CSV.replace("é", "e\u0301", 1), {}),
        (UNICODE_CSV.replace("é\n", "é\ny,p,g\n", 1), {}),
        (UNICODE_CSV.replace("é\n", "é\n\ufeffy,p,g\n", 1).rstrip(), {}),
        (UNICODE_CSV.replace(",", ", ").replace("é", '"é"', 1), {}),
        ("Report, of March\n\n" + UNICODE_CSV, {}),
        (UNICODE_CSV.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (UNICODE_CSV.encode("utf-16"), {"encoding": "utf-16"}),
        (UNICODE_CSV.encode("cp1252"), {"encoding": "cp1252"}),
        (UNICODE_CSV.partition("\n")[2], {"names": ["y", "p", "g"]}),
        (UNICODE_CSV, {"name": "a.dat", "format": "csv"}),
        (
            json.dumps([{"y": 1, "p": 2, "g": "é"}, {"y": 1, "p": 2, "g": "e\u0301"}], indent=1),
            {"name": "a.json"},
        ),
    ],
)
def test_encodings_line_endings_and_headers_are_normalized(data, options, evaluate_file):
    metric = evaluate_file(data, sm.GroupBy("mae"), by="g", **options)
    assert (metric.get(), metric.n) == ({"é": 1.0}, 2)


@pytest.mark.parametrize(
    ("data", "metric", "message"),
    [
        ("y,p\n1,LABEL_1\n0,LABEL_0\n", "accuracy", "only numbers.*LABEL_"),
        ("y,p\n" + "1,2\n" * 1000 + "y,p,model\n" + "1,2,a\n" * 10, "mae", "line 1002"),
        ('y,p,note\n1,2,"open\n1,2,a\n', "mae", "quote"),
        ("y,p\n1,2\n".encode("utf-16"), "mae", "encoding"),
        ("y,p\né,é\n".encode("cp1252"), "accuracy", "encoding"),
        ("1,2\n3,4\n", "mae", "names"),
    ],
)
def test_malformed_csv_raises(data, metric, message, evaluate_file):
    with pytest.raises(errors.DataSourceError, match=message):
        evaluate_file(data, metric)


def test_label_spellings_are_normalized(evaluate_file):
    assert evaluate_file("y,p\n1.0,1\n0.0,0\ntrue,1\n0.0,error\n", "accuracy").get() == 0.75
    with pytest.warns(UserWarning, match="'Cat' and 'cat'"):
        evaluate_file("y,p\nCat,cat\n", "accuracy")


def test_standard_input_accepts_a_string_label_after_numeric_labels(monkeypatch):
    data = b"y,p\n" + b"1,1\n" * 700_000 + b"2,other\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    recall = sm.evaluate(sm.Recall(None), "-", format="csv", **COLUMNS)
    assert (recall.get(), recall.n) == ({"1": 1.0, "2": 0.0, "other": 0.0}, 700_001)


@pytest.mark.parametrize("spelling", ["100000.0", "100000.00", "1e+05", "1.0E5"])
@pytest.mark.parametrize("other_id", ["8", "word"])
def test_an_id_written_as_a_float_is_the_integer(spelling, other_id, tmp_path):
    (tmp_path / "a.csv").write_text(f"u,i,s,r\n100000,100000,2,\n100000,{other_id},1,\n")
    (tmp_path / "b.csv").write_text(f"u,i,s,r\n{spelling},{spelling},,1\n")
    columns = {"user": "u", "item": "i", "score": "s", "relevance": "r"}
    recall = sm.evaluate(sm.RecallAtK(1, nan_policy="omit"), tmp_path, **columns)
    assert recall.per_user() == {100000: 1.0}


def test_float_spellings_merge_for_units_but_not_for_keys(evaluate_file):
    text = "y,p,u\n0,1,7\n0,1,7.0\n0,4,8\n"
    assert evaluate_file(text, sm.PerUnit("mae"), unit="u").get() == 2.5
    with pytest.warns(UserWarning, match=r"'7' and '7\.0'"):
        assert list(evaluate_file(text, sm.GroupBy("mae"), by="u")) == ["7", "7.0", "8"]
    with pytest.raises(errors.DataSourceError, match="too large"):
        evaluate_file("y,p,u\n0,1,1.152921504606847e+18\n", sm.PerUnit("mae"), unit="u")
