"""A scalar key or weight gives the same state as a constant column."""

import numpy as np
import pytest
from block_cases import INNER_METRICS, WRAPPERS
from helpers import update_metric

from streammetrics.testing import same_bits

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


@pytest.mark.parametrize("wrapper", ["groups", "units", "window", "window of groups"])
@pytest.mark.parametrize("inner", INNER_METRICS)
def test_a_scalar_key_equals_a_constant_key_column(inner, wrapper, rng):
    (metric, generate_columns), (wrap, names), row_count = (
        INNER_METRICS[inner],
        WRAPPERS[wrapper],
        20_000,
    )
    with_scalar_key, with_key_column = wrap(metric), wrap(metric)
    for key in (3, 4, 4, 100, 1):
        columns, w = (
            generate_columns(rng, row_count),
            rng.choice([0, 0.5], row_count) if key == 4 else None,
        )
        with_scalar_key.update(*columns, w, **dict.fromkeys(names, key))
        with_key_column.update(*columns, w, **dict.fromkeys(names, np.full(row_count, key)))
        assert same_bits(with_scalar_key.get(), with_key_column.get())
    assert with_scalar_key == with_key_column
    assert getattr(with_scalar_key, "n_late", 0) == getattr(with_key_column, "n_late", 0)


@pytest.mark.parametrize("weight", [0.1, 1.0, 3.0, 1e-55, 1e70, 5e-324])
@pytest.mark.parametrize("inner", ["labels", "padded labels", "binary", "curves", "class curves"])
def test_a_scalar_weight_equals_the_same_weight_in_a_column(inner, weight, rng):
    (metric, generate_columns), row_count = INNER_METRICS[inner], 70_000
    y_true, y_pred = generate_columns(rng, row_count + 2)
    w = np.array([2.0, *[weight] * row_count, 0.25])
    from_scalar_weight, from_weight_column = (
        update_metric(metric.clone(), y_true[1:-1], y_pred[1:-1], weight),
        update_metric(metric.clone(), y_true, y_pred, w),
    )
    from_scalar_weight.get()
    from_scalar_weight.update(y_true[[0, -1]], y_pred[[0, -1]], w[[0, -1]])
    assert from_scalar_weight == from_weight_column
    assert same_bits(from_scalar_weight.get(), from_weight_column.get())
