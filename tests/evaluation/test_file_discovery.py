"""Directories, globs, partitions and versioned tables."""

import pandas as pd
import pytest

import streammetrics as sm
from streammetrics import errors

pa = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")

COLUMNS = {"y_true": "y", "y_pred": "p"}


def test_directories_and_globs_expand_to_data_files(tmp_path):
    output_directory, row = tmp_path / "out", pa.table({"y": [1], "p": [2]})
    for name in (
        "out/a.parquet",
        "out/b.parquet.gzip",
        "out/_temporary/c.parquet",
        "elsewhere/d.parquet",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        parquet.write_table(row, tmp_path / name)
    (output_directory / "link").symlink_to(tmp_path / "elsewhere")
    (output_directory / "notes.md").touch()
    with pytest.warns(UserWarning, match=r"notes\.md"):
        assert sm.evaluate("mae", output_directory, **COLUMNS).n == 3
    assert sm.evaluate("mae", output_directory / "**" / "*.parquet", **COLUMNS).n == 2
    (output_directory / "_delta_log").mkdir()
    for path in (output_directory, output_directory / "*.parquet"):
        with pytest.raises(errors.DataSourceError, match="Delta"):
            sm.evaluate("mae", path, **COLUMNS)


@pytest.mark.parametrize(
    ("marker", "table_format"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_parts_of_a_versioned_table_are_rejected(marker, table_format, tmp_path, monkeypatch):
    root = tmp_path / "table"
    partition = root / "data" / "day=1"
    partition.mkdir(parents=True)
    (root / marker).parent.mkdir()
    (root / marker).touch()
    files = [partition / "old.parquet", partition / "new.parquet"]
    for file in files:
        parquet.write_table(pa.table({"y": [1], "p": [2]}), file)
    (tmp_path / "link").symlink_to(partition)
    monkeypatch.chdir(partition)
    patterns = (".", "*.parquet", root / "*" / "day=*", tmp_path / "**" / "*.parquet")
    for data in (root, partition, tmp_path, tmp_path / "link", files, *patterns):
        with pytest.raises(errors.DataSourceError, match=table_format):
            sm.evaluate("mae", data, **COLUMNS)
    assert sm.evaluate("mae", files[1], **COLUMNS).n == 1


def test_partition_directories_and_nested_fields_are_columns(tmp_path):
    table = pa.table({"a": [{"y": 1}, {"y": 5}], "p": [2, 2], "c": ["x y", "z"]})
    parquet.write_to_dataset(table, tmp_path, partition_cols=["c"])
    for data in (tmp_path, table, table.to_pandas(), table.to_pylist()):
        groups = sm.evaluate(sm.GroupBy("mae"), data, y_true="a.y", y_pred="p", by="c")
        assert groups.get() == {"x y": 1.0, "z": 3.0}


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_a_file_column_takes_precedence_over_a_partition_directory(name, tmp_path):
    (directory := tmp_path / "y=9").mkdir()
    table = pd.DataFrame({"y": [1], "p": [2]})
    table.to_csv(directory / "a.csv")
    table.to_json(directory / "a.jsonl", orient="records", lines=True)
    table.to_parquet(directory / "a.parquet")
    assert sm.evaluate("mae", directory / name, **COLUMNS).get() == 1
