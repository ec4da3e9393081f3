"""`derive` and `regroup` compute other metrics from an existing state."""

import numpy as np
import pytest
from helpers import update_metric

import streammetrics as sm
from streammetrics import errors


def test_regroup_and_derive_are_bit_identical_to_a_new_pass(rng):
    y, p, w, (a, b, unit) = (
        rng.integers(0, 2, 500),
        rng.random(500).round(2),
        rng.random(500),
        rng.integers(0, 9, (3, 500)),
    )

    def evaluate_single_pass(metric, **by):
        return update_metric(
            sm.TimeWindow(sm.GroupBy(sm.Interval(metric)), 60), y, p, w, by=by, unit=unit, t=a
        )

    old = evaluate_single_pass(sm.Metrics(["roc_auc", "log_loss"]), a=a, b=b)
    assert old.regroup("b") == evaluate_single_pass(old._get_innermost(), b=b)
    assert old.regroup(lambda key: key[0] % 2) == evaluate_single_pass(
        old._get_innermost(), a=a % 2
    )
    for target_metric in ("perplexity", "pr_auc", sm.F1(threshold=0.3), sm.ROCAUC(max_bins=8)):
        assert old.derive(target_metric) == evaluate_single_pass(target_metric, a=a, b=b)
    with pytest.raises(errors.UsageError, match="lacks the sums"):
        old.derive("brier_score")
    macro = update_metric(sm.F1("macro", ignore_index=0), a, b)
    assert macro.derive(["mcc"]) == update_metric(sm.Metrics(["mcc"], ignore_index=0), a, b)
    with pytest.raises(errors.UsageError, match="binary"):
        macro.derive("f1")
    log = sm.NDCG(5)
    log.update_rows(a, np.arange(500), p, y)
    assert (
        log.derive("mrr@3").get()
        == sm.evaluate(
            "mrr@3",
            {"u": a, "i": np.arange(500), "s": p, "r": y},
            user="u",
            item="i",
            score="s",
            relevance="r",
        ).get()
    )
    log.finish()
    with pytest.raises(errors.UsageError):
        log.derive("mrr@3")


def test_derive_rejects_units_counted_only_by_a_dropped_member():
    members = {"a": sm.Accuracy(ignore_index=0), "b": sm.LogLoss(ignore_index=0), "c": sm.F1()}
    y, scores = [0, 1, 1, 0], [[0.6, 0.4], [0.3, 0.7], [0.8, 0.2], [0.1, 0.9]]
    full = update_metric(sm.Interval(sm.Metrics(members)), y, scores, unit=[1, 2, 3, 4])
    with pytest.raises(ValueError, match="not counted separately"):
        full.derive([members["a"], members["b"]])
    retained_members = [members["a"], members["c"]]
    assert full.derive(retained_members) == update_metric(
        sm.Interval(sm.Metrics(retained_members)), y, scores, unit=[1, 2, 3, 4]
    )


def test_a_soft_label_state_derives_other_label_metrics():
    soft, scores = [[0.7, 0.3], [0.4, 0.6], [0.1, 0.9]], [[2, 1], [2, 1], [1, 2]]
    assert update_metric(sm.Accuracy(soft_labels=True), soft, scores).derive("recall").get() == 0.5
