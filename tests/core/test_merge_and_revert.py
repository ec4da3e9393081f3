"""Which metrics can be merged, and which rows can be reverted."""

import pytest
from helpers import assert_raises_unchanged, update_metric

import streammetrics as sm


@pytest.mark.parametrize(
    "wrap",
    [
        lambda metric: metric,
        sm.Interval,
        lambda metric: sm.TimeWindow(metric, 10),
        lambda metric: sm.Rolling(metric, 9),
    ],
)
def test_collections_merge_regardless_of_member_order(wrap):
    keys = (
        {"t": 5}
        if isinstance(wrap(sm.MAE()), sm.TimeWindow)
        else {"unit": [1, 2]}
        if wrap is sm.Interval
        else {}
    )
    first_metric, other = (
        update_metric(wrap(sm.Metrics(names)), [0, 0], [1, 4], **keys)
        for names in (["mae", "mse"], ["mse", "mae"])
    )
    assert update_metric(
        first_metric.clone().merge(first_metric), [0, 0], [1, 4], **keys
    ) == first_metric.merge(other)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (sm.MAE(), sm.MSE(), "MAE and MSE"),
        (sm.NDCG(5), sm.NDCG(10), "k differs: 5 and 10"),
        (sm.GroupBy("f1"), sm.GroupBy("f1_macro"), "metric.average differs"),
        (sm.Metrics(["mae"]), sm.Metrics(["mae", "mse"]), r"\['mae'\] and \['mae', 'mse'\]"),
        (sm.MAE(), 3, "not a metric"),
    ],
)
def test_a_merge_error_names_the_differing_parameter(first, second, message):
    with assert_raises_unchanged(first, message):
        first.merge(second)
    assert first != second


def test_a_merge_that_fails_on_its_last_operand_changes_nothing():
    with assert_raises_unchanged(update_metric(sm.Accuracy(), 1, 1), "one type") as metric:
        metric.merge(update_metric(sm.Accuracy(), 2, 2), update_metric(sm.Accuracy(), "a", "a"))


@pytest.mark.parametrize(
    ("metric", "row"),
    [
        (sm.MAE(), ([1, 1, 1], [0, 0, 0])),
        (sm.MAE(), ([1, 1], [0, 5])),
        (sm.MAE(), (1, 0, 7.0)),
        (sm.Accuracy(), (0, 0)),
        (sm.Accuracy(), (1, 0, 0.5)),
        (sm.ROCAUC(), (1, 0.5)),
        (sm.MaxError(), (1, 0)),
        (sm.Rolling(sm.MAE(), 5), (1, 0)),
        (sm.Interval(sm.MAE()), (1, 0)),
    ],
)
def test_an_invalid_revert_raises_and_changes_nothing(metric, row):
    metric.update(1, 0)
    metric.update(1, 1)
    with pytest.raises(ValueError, match=r"below zero|cannot|requires unit="):
        metric.revert(*row)
    assert metric == update_metric(metric.clone(), [1, 1], [0, 1])
