"""Commands that save, merge, show and compare states."""

import errno
import json
import sys

import pandas as pd
import pytest
from evaluation_fixtures import REGRESSION_COLUMNS, create_ratings

import streammetrics as sm
from streammetrics import cli
from streammetrics.cli import main

pytest.importorskip("pyarrow")

TABLE = create_ratings()
COLUMNS = "--y-true rating --y-pred prediction"


def test_saved_states_merge_to_the_single_pass_result(run_cli):
    expected = sm.evaluate(
        sm.GroupBy(sm.Metrics(["rmse", "mae"])), TABLE, **REGRESSION_COLUMNS, by="country"
    )
    for file in ("a.csv", "b.parquet"):
        assert (
            run_cli(
                f"eval {file} --metric rmse --metric mae {COLUMNS} --by country --save {file}.state"
            )[0]
            == 0
        )
    status, stdout, stderr = run_cli("merge a.csv.state b.parquet.state --json --save all")
    assert (status, json.loads(stdout), stderr, sm.load("all")) == (0, expected.get(), "", expected)
    header, *rows = (line.split() for line in run_cli("show all")[1].splitlines())
    assert (header, [row[0] for row in rows]) == (["country", "n", "rmse", "mae"], list(expected))


def test_json_has_labels_and_no_nan(run_cli):
    sm.Metrics(["confusion_matrix", "f1"]).save("empty")
    assert json.loads(run_cli("show empty --json")[1]) == {
        "confusion_matrix": {"labels": [], "matrix": []},
        "f1": None,
    }


def test_a_failed_merge_into_an_input_file_leaves_it_unchanged(run_cli, monkeypatch):
    metric = sm.MAE()
    metric.update(1, 2)
    metric.save("total")
    assert run_cli("merge total total --save total --output no/a.csv")[0] == 1

    def raise_disk_full(text):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(sys.stdout, "write", raise_disk_full)
        assert main(["merge", "total", "total", "--save", "total"]) == 1
    assert sm.load("total") == metric


@pytest.mark.parametrize(
    ("new", "old", "flags", "expected_status"),
    [
        (["mae"], ["mse"], "--fail-if-worse", 1),
        (["mae"], ["mse"], "", 1),
        ("mae", "mse", "", 1),
        ({"error": "mae"}, {"error": "mse"}, "", 1),
        (["mae"], ["mae", "mse"], "--fail-if-worse", 1),
        (["mae", "mse"], ["mae"], "--fail-if-worse", 1),
        (["mae"], ["mae", "mse"], "", 0),
        (["mse", "mae"], ["mae", "mse"], "--fail-if-worse", 0),
    ],
)
def test_compare_needs_the_same_metrics(run_cli, new, old, flags, expected_status):
    for path, members in (("new", new), ("old", old)):
        metric = sm.Interval(members if isinstance(members, str) else sm.Metrics(members))
        metric.update([0] * 99, [1, 2, 3] * 33)
        metric.save(path)
    status, stdout, stderr = run_cli(f"compare new old {flags}")
    assert (status, stderr.count("\n"), bool(stdout)) == (expected_status, status, not status)


def test_saved_states_support_regrouping_gates_and_comparison(tmp_path, monkeypatch, capsys):
    pytest.importorskip("pyarrow")
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(
        {"y": 0, "a": [1, 2, 4] * 20, "b": [2, 4, 5] * 20, "g": ["=1", "x", "x"] * 20, "h": 1}
    ).to_csv("a.csv")

    def run_command(line):
        status = cli.main(line.split())
        return status, *capsys.readouterr()

    base = "eval a.csv --y-true y --by g --by h --level 0.9 --metric mae"
    assert (
        run_command(f"{base} --y-pred a --save old")[0]
        == run_command(f"{base} --metric mse --y-pred b --save new")[0]
        == 0
    )
    assert run_command("merge old new")[0] == 1
    assert run_command("merge old new --metric mae --by g --sort=-mae --output out.csv")[0] == 0
    assert pd.read_csv("out.csv")[["g", "n"]].values.tolist() == [["x", 80], ["'=1", 40]]
    status, _, message = run_command("show old --require mae<=2")
    assert status == 3 and "g='x'" in message and "=1" not in message.replace("h='1'", "")
    assert run_command("show old --require mae>=2 --min-rows 21")[0] == 0
    assert run_command("show old --require mae>=2 --min-rows 99")[0] == 3
    assert "task" in run_command(f"{base} --model a --model second=b")[1]
    run_command(f"{base} --y-pred b --save new")
    assert [
        run_command(f"compare {pair} --fail-if-worse")[0] for pair in ("new old", "old new")
    ] == [3, 0]


def test_deriving_from_a_delayed_state_is_refused(run_cli):
    sm.Delayed("mae", wait=10).save("delayed.state")
    status, _, error = run_cli("show delayed.state --metric mae")
    assert status == 1 and "--metric cannot derive from Delayed" in error
