"""`PerUnit` averages a metric over units."""

import numpy as np
import pytest
from helpers import approx_equal, update_metric
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics import errors


@pytest.mark.parametrize("weight", ["equal", "rows"])
def test_per_unit_auc_is_the_mean_of_user_aucs(weight, rng):
    y, p, w, user = (
        rng.integers(0, 2, 600),
        rng.random(600),
        rng.random(600),
        rng.integers(0, 99, 600),
    )
    users = [user == u for u in np.unique(user) if len(set(y[user == u])) == 2]
    values = [sk.roc_auc_score(y[r], p[r], sample_weight=w[r]) for r in users]
    expected = np.average(values, weights=[w[r].sum() for r in users] if weight == "rows" else None)
    unsplit = update_metric(sm.PerUnit(sm.ROCAUC(), weight), y, p, w, unit=user)
    assert (unsplit.get(), unsplit.n, unsplit.n_skipped) == (
        approx_equal(expected),
        len(users),
        len(set(user)) - len(users),
    )
    shards = [
        update_metric(unsplit.clone(), y[r], p[r], w[r], unit=user[r])
        for r in np.split(rng.permutation(600), 12)
    ]
    merged = sm.merge(shards)
    merged.finish(range(50))
    assert sm.from_bytes(merged.to_bytes()).get() == unsplit.get()
    outer = update_metric(sm.GroupBy(sm.Interval(unsplit)), y, p, w, unit=user, by=0)
    before = outer.get()
    outer.finish()
    assert outer.get() == before and before[0].low < unsplit.get() == before[0].value
    with pytest.raises(errors.UsageError, match="finish"):
        outer.derive("pr_auc")
    window = update_metric(
        sm.TimeWindow(unsplit, 60), y, p, w, unit=user, t=rng.integers(0, 60, 600)
    )
    assert (window.get(), window.n) == (unsplit.get(), unsplit.n)
    with pytest.raises(errors.UsageError, match="window"):
        window.finish()
