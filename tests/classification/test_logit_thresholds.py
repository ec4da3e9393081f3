"""A shared `threshold` must be on the logit scale if `from_logits` is set."""

import pytest

import streammetrics as sm


@pytest.mark.parametrize(
    ("members", "shared"),
    [
        (["accuracy", "log_loss"], {"from_logits": True, "threshold": 0.5}),
        (["f1", sm.ROCAUC(from_logits=True)], {"threshold": 0.3}),
        (
            ["f1_macro", "log_loss"],
            {"from_logits": True, "multilabel": True, "threshold": [0, 0.5]},
        ),
    ],
)
def test_a_shared_probability_threshold_raises_with_logits(members, shared):
    with pytest.raises(sm.StreamMetricsError, match=r"Accuracy\(threshold=0\)"):
        sm.Metrics(members, **shared)


def test_a_logit_threshold_is_accepted_and_loads():
    y_true, logits = [1, 0], [0.3, -2]
    shared = sm.Metrics(["accuracy", "log_loss"], from_logits=True, threshold=0)
    assert shared(y_true, logits)["accuracy"] == 1
    explicit = sm.Metrics([sm.Accuracy(threshold=0.5), "log_loss"], from_logits=True)
    assert explicit(y_true, logits)["accuracy"] == 0.5
    assert sm.from_bytes(explicit.to_bytes()) == explicit
    assert explicit.derive(["accuracy", "log_loss"]).get() == explicit.get()
