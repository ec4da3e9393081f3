"""`eval --qrels` on TREC run files."""

import gzip
import itertools
import json

import pytest
from helpers import approx_equal
from scipy import stats

import streammetrics as sm
from streammetrics import cli, errors


def test_eval_prints_the_published_trec_eval_values(trec_directory, capsys):
    pytest.importorskip("pyarrow")
    names = {"map": "map", "ndcg": "ndcg", "Rprec": "r_precision", "bpref": "bpref"}
    options = itertools.chain.from_iterable(("--metric", name) for name in names)
    assert not cli.main(
        [
            "eval",
            str(trec_directory / "results.test"),
            "--qrels",
            str(trec_directory / "qrels.test"),
            "--ties",
            "id",
            "--json",
            *options,
        ]
    )
    values = json.loads(capsys.readouterr().out)
    published = {
        tuple(line.split()) for line in (trec_directory / "out.test.a").read_text().splitlines()
    }
    assert {
        (name, "all", f"{values[metric_name]:.4f}") for name, metric_name in names.items()
    } <= published


def test_run_files_support_per_query_output_and_comparison(tmp_path, monkeypatch, capsys):
    pytest.importorskip("pyarrow")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "qrels").write_text("".join(f"{q} 0 a 1\r\n" for q in range(4)))
    for name, ranks in (("a.gz", [1, 1, 2, 1]), ("b.gz", [2, 3, 2, 1])):
        lines = (
            f" {q}\tQ0  {'a' if r == relevant_rank else r} {r} {-r} tag\n\n"
            for q, relevant_rank in enumerate(ranks)
            for r in (1, 2, 3)
        )
        (tmp_path / name).write_bytes(gzip.compress("".join(lines).encode()))
    command = ["eval", "a.gz", "--qrels", "qrels", "--metric", "mrr", "--json"]
    cli.main([*command, "--per-query"])
    assert json.loads(capsys.readouterr().out)["mrr"] == [1, 1, 0.5, 1]
    cli.main([*command, "--against", "b.gz"])
    assert json.loads(capsys.readouterr().out)["mrr"]["p_value"] == approx_equal(
        stats.ttest_rel([1, 1, 0.5, 1], [0.5, 1 / 3, 0.5, 1]).pvalue
    )
    for line in ("1 Q0 a 1 0.5", "1 Q0 a 1 high tag", "1 Q0 a 1 nan tag"):
        (tmp_path / "bad").write_text(f"1 Q0 b 1 0.5 tag\n\n{line}")
        with pytest.raises(errors.DataSourceError, match="bad: line 3"):
            sm.evaluate("map", "bad", qrels="qrels")
