"""The laws that `check_metric` verifies, and those of weights, for every metric."""

import numpy as np
import pytest
from metric_cases import METRIC_CASES, ROW_COUNT, create_arguments

import streammetrics as sm
from streammetrics.testing import check_metric, same_bits


def test_every_public_metric_has_a_case():
    public = {
        cls for cls in vars(sm).values() if isinstance(cls, type) and issubclass(cls, sm.Metric)
    }
    tested = {type(row[0]) for row in METRIC_CASES.values()}
    # Tasks and Delayed have no update: their laws are tested in wrappers/ and monitoring/.
    assert public - tested == {
        sm.Metric,
        sm.StatefulMetric,
        sm.MeanMetric,
        sm.CountMetric,
        sm.RankingMetric,
        sm.Tasks,
        sm.Delayed,
    }


@pytest.mark.filterwarnings("ignore:.*max_bins")
@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("name", METRIC_CASES)
def test_every_metric_satisfies_the_laws(name, weighted):
    columns, keywords = create_arguments(name, seed=1, weighted=weighted)
    check_metric(METRIC_CASES[name][0], *columns, **keywords)


@pytest.mark.filterwarnings("ignore:.*max_bins")
@pytest.mark.parametrize("name", METRIC_CASES)
def test_rows_of_weight_zero_leave_the_state_empty(name):
    columns, keywords = create_arguments(name)
    metric = METRIC_CASES[name][0].clone()
    metric.update(*columns, w=np.zeros(len(columns[0])), **keywords)
    assert metric == metric.clone()
    assert (metric.n, metric.n_skipped) == (0, 0)
    assert all(np.isnan(value) for value in sm.flatten(metric).values())
    assert metric.name in repr(metric)


def repeat_column(column, repeat_count):
    if isinstance(column, dict):
        return {name: repeat_column(values, repeat_count) for name, values in column.items()}
    return (
        np.concatenate([column] * repeat_count)
        if isinstance(column, np.ndarray)
        else column * repeat_count
    )


@pytest.mark.filterwarnings("ignore:.*max_bins")
@pytest.mark.parametrize("name", METRIC_CASES)
def test_a_scalar_weight_equals_a_constant_weight_column(name):
    repeat_count, (columns, keywords) = 200, create_arguments(name)
    columns, keywords = (
        [repeat_column(column, repeat_count) for column in columns],
        repeat_column(keywords, repeat_count),
    )
    from_scalar_weight, from_weight_column = (
        METRIC_CASES[name][0].clone(),
        METRIC_CASES[name][0].clone(),
    )
    for weight in (0.1, 1e-70):
        from_scalar_weight.update(*columns, w=weight, **keywords)
        from_weight_column.update(*columns, w=np.full(repeat_count * ROW_COUNT, weight), **keywords)
    assert from_scalar_weight.to_bytes() == from_weight_column.to_bytes()
    assert same_bits(from_scalar_weight.get(), from_weight_column.get())


class BatchDependentMetric(sm.MeanMetric):
    def term(self, y_true, y_pred):
        return np.abs(y_pred - y_true.mean())


def test_check_metric_detects_a_term_that_depends_on_other_rows():
    with pytest.raises(AssertionError, match="any batch size"):
        check_metric(BatchDependentMetric())
