"""Long and short Python lists are converted and validated identically."""

import numpy as np
import pytest
from helpers import update_metric

import streammetrics as sm

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


LIST_CASES = {
    "numbers": (sm.MaxError, 0.0),
    "labels": (sm.ConfusionMatrix, 0),
    "vectors": (sm.MaxError, [0.0, 0.0]),
}


def update_with_last_value(metric, first_value, last_value, repeat_count):
    last_value = [0.0, last_value] if isinstance(first_value, list) else last_value
    return update_metric(
        metric, [first_value] * repeat_count + [last_value], [first_value] * (repeat_count + 1)
    )


@pytest.mark.parametrize("edge_value", [None, 1, True, 2**70, -(2**63), np.float32(2)], ids=repr)
@pytest.mark.parametrize("value_type", LIST_CASES)
def test_long_and_short_lists_give_the_same_result(value_type, edge_value):
    (cls, first_value), is_missing, results = LIST_CASES[value_type], edge_value is None, []
    for row_count in (3, 3000):
        metric = update_with_last_value(cls(nan_policy="omit"), first_value, edge_value, row_count)
        assert (metric.n, metric.n_skipped) == (row_count + 1 - is_missing, is_missing)
        results.append(np.sign(metric.get()) if value_type == "labels" else metric.get())
    assert np.array_equal(*results)


@pytest.mark.parametrize(
    ("edge_value", "pattern"),
    [("a", "not a number|mixes strings"), ([1.0], "different lengths|not a single label")],
    ids=["string", "list"],
)
@pytest.mark.parametrize("value_type", LIST_CASES)
def test_long_and_short_lists_raise_the_same_error(value_type, edge_value, pattern):
    (cls, first_value), error_types = LIST_CASES[value_type], set()
    for row_count in (3, 3000):
        with pytest.raises(sm.StreamMetricsError, match=pattern) as raised:
            update_with_last_value(cls(nan_policy="omit"), first_value, edge_value, row_count)
        error_types.add(raised.type)
    assert len(error_types) == 1
