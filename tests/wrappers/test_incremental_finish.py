"""`finish` finalizes only the units or users that it names."""

import numpy as np
import pytest
from helpers import update_metric, update_with_rows

import streammetrics as sm
from streammetrics.state.containers.per_unit_state import PerUnitState

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


@pytest.mark.parametrize("inner", ["mae", "max_error", "roc_auc", "f1"])
@pytest.mark.parametrize("group_count", [0, 3, 100])
def test_finishing_some_units_equals_renaming_their_later_rows(inner, group_count, rng):
    def build_metric():
        return sm.GroupBy(sm.PerUnit(inner)) if group_count else sm.PerUnit(inner)

    metric, expected, generation = build_metric(), build_metric(), np.zeros(60, int)
    for _ in range(25):
        unit, (y_true, y_pred) = rng.integers(0, 60, 90), rng.integers(0, 2, (2, 90))
        keys = {"by": rng.integers(0, group_count, 90)} if group_count else {}
        metric.update(y_true, y_pred, unit=unit, **keys)
        expected.update(y_true, y_pred, unit=unit + 60 * generation[unit], **keys)
        metric.finish(finished := rng.integers(0, 60, 5))
        generation[finished] += 1
        assert metric.get() == pytest.approx(expected.get(), rel=0, abs=0, nan_ok=True)
        assert (metric.n, metric.n_skipped) == (expected.n, expected.n_skipped)
    assert sm.from_bytes(metric.to_bytes()) == metric == metric.copy()


@pytest.mark.parametrize("wrap", [lambda m: m, sm.Interval])
def test_finish_scores_only_the_named_units(wrap):
    metric = update_metric(
        wrap(sm.PerUnit("mae")), np.zeros(999), np.ones(999), unit=np.arange(999)
    )
    (state,) = (
        layer
        for layer in metric._core.buffered_state.state.list_layers()
        if isinstance(layer, PerUnitState)
    )
    score, inner, group_counts = state.score_units, state.inner, []
    state.score_units = lambda state_slice: (
        group_counts.append(state_slice.group_count) or score(state_slice)
    )
    metric.finish([1, 2, 3])
    assert group_counts == [3]
    assert state.inner is inner


def test_finishing_users_one_by_one_equals_finishing_all(rng):
    columns = (
        rng.integers(0, 300, 6000),
        rng.integers(0, 40, 6000),
        rng.random(6000),
        rng.integers(0, 2, 6000),
    )
    by = columns[0] % 3
    expected, stepwise = (update_with_rows(sm.GroupBy("ndcg@3"), *columns, by=by) for _ in range(2))
    for user in rng.permutation(300)[:290].tolist():
        stepwise.finish([user])
        stepwise.update_rows(user + 1000, 1, 0.5, 1, by=0)
        expected.update_rows(user + 1000, 1, 0.5, 1, by=0)
    assert len(stepwise.per_user()) == 300
    assert stepwise.get() == expected.get()
    for metric in (expected, stepwise):
        metric.finish()
    assert stepwise == expected
