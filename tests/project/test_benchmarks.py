"""The summaries that the benchmark commands print."""

import importlib
import sys
import types
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def add_repository_to_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])


@pytest.mark.parametrize(("target", "missed_count"), [(3, 0), (5, 1)])
def test_a_geometric_mean_below_its_target_counts_as_a_miss(
    target, missed_count, monkeypatch, capsys
):
    compare_times = importlib.import_module("benchmarks.harness").compare_times
    suite = types.ModuleType("benchmarks.example", "An example.")
    suite.GEOMETRIC_MEANS = {" keys": target}
    suite.generate_cases = lambda: (
        types.SimpleNamespace(
            name="10 keys", run=lambda ratio=ratio: compare_times("10 keys", 1, "", ratio, 1)
        )
        for ratio in (2, 8)
    )
    monkeypatch.setitem(sys.modules, suite.__name__, suite)
    monkeypatch.setattr(sys, "argv", ["benchmarks", "example"])
    importlib.import_module("benchmarks.__main__").main()
    output = capsys.readouterr().out
    assert "| 4.00x |" in output and f"\n{missed_count} rows miss" in output


def test_a_pattern_that_matches_no_random_case_is_a_usage_error(monkeypatch, capsys):
    command = pytest.importorskip("benchmarks.randomized.__main__")
    monkeypatch.setattr(sys, "argv", ["randomized", "0", "-k", "no such case"])
    with pytest.raises(SystemExit, match="2"):
        command.main()
    assert "'no such case' matches none" in capsys.readouterr().err
