"""Flags and error messages of the command line."""

import json
import os

import pytest
from evaluation_fixtures import create_ratings

import streammetrics as sm
from streammetrics.cli import main

pytest.importorskip("pyarrow")

TABLE = create_ratings()
COLUMNS = "--y-true rating --y-pred prediction"


def test_a_probability_threshold_for_logits_is_rejected(tmp_path, capsys):
    (path := tmp_path / "rows.csv").write_text("y,p\n1,0.3\n0,-2\n")
    command = ["eval", str(path), "--y-true", "y", "--y-pred", "p", "--from-logits"]
    command += ["--metric", "accuracy", "--metric", "log_loss", "--threshold"]
    assert main([*command, "0.5"]) != 0
    assert "threshold=0.5 looks like a probability" in capsys.readouterr().err
    assert main([*command, "0"]) == 0


def test_flags_set_parameters_and_wrappers(run_cli):
    _, stdout, _ = run_cli(
        "eval a.csv --metric f1 --metric roc_auc --y-true liked --y-pred p.liked "
        "--threshold 0.5 --unit user --json"
    )
    expected = sm.evaluate(
        sm.Interval(sm.F1(threshold=0.5)),
        TABLE[:1000],
        y_true="liked",
        y_pred="p.liked",
        unit="user",
    )
    assert json.loads(stdout)["f1"] == expected.get()._asdict()
    _, stdout, _ = run_cli(
        "eval a.csv b.parquet --metric ndcg@3 --user user --item item "
        "--score weight --relevance liked --finish --json"
    )
    expected = sm.evaluate(
        "ndcg@3", TABLE, user="user", item="item", score="weight", relevance="liked"
    )
    assert json.loads(stdout) == {"ndcg@3": expected.get()}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            f"eval nothing.csv --metric mae {COLUMNS} --save state",
            "nothing.csv: there is no such file",
        ),
        (
            "eval a.csv --metric mae --y-true rating --y-pred language --save state",
            "a.csv: column 'language' holds",
        ),
        (f"eval a.csv --metric mea {COLUMNS}", "no metric named 'mea'"),
        (f"eval a.csv --metric mae {COLUMNS} --threshold 1", "--threshold"),
        (f"eval a.csv --metric mae {COLUMNS} --save a.csv", "would overwrite"),
        (f"eval a.csv --metric mae {COLUMNS} --save no/directory", "no/directory"),
        (f"eval a.csv --metric mae {COLUMNS} --save state --output no/a.csv", "no/a.csv"),
        (f"eval a.csv --metric mae {COLUMNS} --save no/state --output out.csv", "no/state"),
        (f"eval a.csv --metric mae {COLUMNS} --save . --output out.csv", "'.'"),
        (f"eval a.csv --metric mae {COLUMNS} --save out.csv --output out.csv", "same file"),
        (f"eval a.csv --metric mae {COLUMNS} --save one --save two", "'one' and as 'two'"),
        (f"eval a.csv --metric f1 {COLUMNS} --labels 1 --labels 2", "--labels is given"),
        (f"eval a.csv --metric mae {COLUMNS} --step 5", "--step needs --period"),
        (f"eval a.csv --metric mae {COLUMNS} --skip-rows -1", "skip_rows"),
        (f"eval a.csv --metric mae {COLUMNS} --encoding hex", "encoding"),
        (f"eval a.csv --metric mae {COLUMNS} --by country --require country>1", "is a key"),
        ("eval a.csv --metric mae --y-true rating --model a=guess --model a=weight", "'a' twice"),
        ("eval a.csv --metric mae --y-true rating --model guess --model rating", "both name"),
        ("eval a.csv --metric mae --y-true rating --y-pred RATING", "same column"),
        ("eval a.csv --metric mae --y-true rating --model =guess", "NAME=COLUMN"),
        ("show tasks --by country", "no groups"),
        ("eval a.csv --qrels b --metric mrr --per-query --finish", "--finish discards"),
        ("show a.csv", "a.csv: data is not a streammetrics state"),
        ("merge mae mse --save state", "mse: cannot merge"),
    ],
)
def test_invalid_input_prints_one_error_line_and_writes_nothing(run_cli, arguments, cause):
    sm.MAE().save("mae")
    sm.MSE().save("mse")
    sm.Tasks({"a": "mae"}).save("tasks")
    before = sorted(os.listdir())
    status, stdout, stderr = run_cli(arguments)
    assert (status, stdout, stderr.count("\n"), sorted(os.listdir())) == (1, "", 1, before)
    assert cause in stderr
