"""States are independent of the fast path, and must implement the whole interface."""

import re
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.state.leaf import Leaf
from streammetrics.state.sums.maximum import Maximum, MaximumSpec
from streammetrics.state.vocabulary import Vocabulary


class DoubledMaximum(Maximum):
    def _stage_rows(self, rows, group_ids, transaction):
        doubled_rows = type(rows)(tuple(2 * column for column in rows.columns))
        super()._stage_rows(doubled_rows, group_ids, transaction)


@pytest.mark.parametrize("directory", ["state", "ranking/states", "classification/views"])
def test_no_state_imports_the_fast_path(directory):
    files = list((Path(sm.__file__).parent / directory).rglob("*.py"))
    assert files
    assert not [file for file in files if re.search(r"(from|import) .*fastpath", file.read_text())]


def test_a_state_class_without_an_updater_uses_its_own_batch_path(monkeypatch, rng):
    monkeypatch.setattr(
        MaximumSpec, "create_state", lambda spec, _, vocabulary: DoubledMaximum(spec, vocabulary)
    )
    metric, errors = sm.MaxError(), np.sort(rng.random(300))
    for error in errors.tolist():
        metric.update(error, 0.0)
        assert metric.get() == 2 * error


def test_a_state_that_lacks_a_method_cannot_be_created():
    class IncompleteLeaf(Leaf):
        pass

    with pytest.raises(TypeError, match="_stage_rows"):
        IncompleteLeaf(None, Vocabulary())
