"""`Metric` is abstract, and misuse of the interface gets an error that names the cause."""

import pytest

import streammetrics as sm
from streammetrics.testing import check_metric

CONTAINERS = [sm.Tasks({"a": "mae"}), sm.Delayed("mae", wait=5)]


def test_an_incomplete_subclass_names_what_it_lacks():
    class Incomplete(sm.Metric):
        pass

    with pytest.raises(TypeError, match=r"abstract methods .*'get'"):
        Incomplete()


@pytest.mark.parametrize("metric", CONTAINERS, ids=["Tasks", "Delayed"])
def test_a_metric_without_a_state_has_no_update(metric):
    assert not (hasattr(metric, "update") or hasattr(metric, "revert") or callable(metric))
    for consume in (check_metric, sm.MAE().derive):
        with pytest.raises(sm.StreamMetricsError, match=f"{type(metric).__name__} has none"):
            consume(metric)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: sm.MAE().derive(sm.MSE), "expected a metric.*MSE"),
        (lambda: sm.MAE().derive([sm.MSE]), "expected a metric.*MSE"),
        (lambda: check_metric("mae"), "expected a metric.*'mae'"),
        (lambda: sm.MAE() > None, "other must be a metric, got None"),
        (lambda: sm.Tasks({"a": "mae"}).regroup("x"), "'a' is a MAE"),
        (lambda: sm.F1(average="macro", labels=3), "labels must be a list.*got 3"),
        (lambda: sm.F1(average="macro", classes=3), "classes must be a list.*got 3"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(misuse, message):
    with pytest.raises(sm.StreamMetricsError, match=message):
        misuse()


def test_sync_rejects_a_name():
    pytest.importorskip("torch")
    from streammetrics.integrations.torch import sync

    with pytest.raises(sm.StreamMetricsError, match="metric must be a metric, got 'mae'"):
        sync("mae")
