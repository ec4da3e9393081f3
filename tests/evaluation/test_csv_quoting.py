"""Quoted CSV fields and detection of unbalanced quotes."""

import pandas as pd
import pytest

import streammetrics as sm
from streammetrics import errors
from streammetrics.kernels import thresholds

pytest.importorskip("pyarrow")


@pytest.mark.parametrize("unquoted_row_count", [3, 60_000])
@pytest.mark.parametrize(
    ("cell", "key", "options"),
    [
        ('"b"', "b", {}),
        ('"b,c"', "b,c", {}),
        ('"say ""b""\nnow"', 'say "b"\nnow', {}),
        ("'b'", "'b'", {}),
        ('5" disk', '5" disk', {}),
        ("'b,c'", "b,c", {"quote": "'"}),
        ('"b" side', '"b" side', {"quote": ""}),
    ],
)
def test_quoting_does_not_depend_on_the_row_index(unquoted_row_count, cell, key, options, tmp_path):
    (path := tmp_path / "late.csv").write_text(
        "v,k\n" + "1,a\n" * unquoted_row_count + f"2,{cell}\n"
    )
    groups = sm.evaluate(sm.GroupBy("mean"), path, value="v", by="k", **options)
    assert groups.get() == {"a": 1, key: 2}


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("block_bytes", [300, 1 << 21])
@pytest.mark.parametrize("note_index", [0, 1, 2])
@pytest.mark.parametrize("closing_cell", ['"b', 'b"', 'b"c', '"b"', "b"])
@pytest.mark.parametrize("closing_row", [6, 25, 95])
def test_stray_quotes_never_drop_rows(
    separator, block_bytes, note_index, closing_cell, closing_row, evaluate_file, monkeypatch
):
    monkeypatch.setattr(thresholds.CSV_BLOCK_BYTES, "value", block_bytes)
    rows = [["y", "p"]] + [[str(i), "0.5"] for i in range(100)]
    for index, row in enumerate(rows, -1):
        row.insert(note_index, {5: '"a', closing_row: closing_cell}.get(index, "note"))
    text = "".join(separator.join(row) + "\n" for row in rows)
    with pytest.raises(errors.DataSourceError, match=r"line 7 .*--quote"):
        evaluate_file(text)
    assert evaluate_file(text, quote="").n == 100


def test_a_stray_quote_is_reported_at_its_physical_line(evaluate_file):
    text = 'Title\ny,p,note\n1,2,"a\r\nb"\n\n  \n1,2,"a\n3,4,b"\n'
    with pytest.raises(errors.DataSourceError, match="line 7 "):
        evaluate_file(text)
    assert evaluate_file(text, trust_quotes=True).n == 2
    with pytest.raises(errors.DataSourceError, match="line 1 "):
        evaluate_file('y,p,"note\n1,2,a\n1,2,a"\n1,2,a\n')


@pytest.mark.parametrize("columns", ["y p note", "note y p", "y note p"])
@pytest.mark.parametrize("labels", [(1, 0), ("cat", "dog")])
def test_multiline_cells_are_read(columns, labels, evaluate_file):
    notes = ["a\nb", "One, two, three.\nFour, five, six.", 'say "a",\r\n\r\nthen, b\n', "\n"]
    table = pd.DataFrame({"y": labels[0], "p": labels * 2, "note": notes})[columns.split()]
    metric = evaluate_file(table.to_csv(index=False), "accuracy")
    assert (metric.get(), metric.n) == (0.5, 4)


def test_stray_quotes_around_rows_with_extra_separators_raise(tmp_path):
    (tmp_path / "a.csv").write_text('y,p,c\n1,2,"x\n1,2,a,b\n1,2,a,b\n1,2,x\n1,2,5"\n1,2,x\n')
    with pytest.raises(sm.StreamMetricsError, match="line 2"):
        sm.evaluate("mae", tmp_path / "a.csv", y_true="y", y_pred="p")
