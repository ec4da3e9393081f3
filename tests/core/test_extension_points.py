"""Terms and specs that a contributor adds are neither confused nor bypassed."""

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.inputs.domains import REAL
from streammetrics.kernels.decorators import inline
from streammetrics.regression.number_validator import RegressionValidator
from streammetrics.regression.regression_metric import RegressionMetric
from streammetrics.state.sums.term_sums import SumsSpec
from streammetrics.state.sums.terms import VALUE, Term


def create_scaled_term(factor):
    @inline
    def compute_scaled_error(y, p, _):
        return (factor * abs(y - p),)

    return Term(compute_scaled_error, REAL, REAL)


class ScaledSpec(SumsSpec):
    def __init__(self, validator, factor):
        super().__init__(validator, VALUE, column_count=1)
        self.factor = factor

    def extract_rows(self, rows, call):
        return rows.with_columns(self.factor * np.abs(rows.columns[0] - rows.columns[1]))


class ScaledError(RegressionMetric):
    def __init__(self, factor, **params):
        super().__init__(**params)
        self.factor = factor

    def _create_spec(self):
        return ScaledSpec(RegressionValidator(self), self.factor)


def test_terms_from_one_factory_have_separate_kernels():
    class Doubled(RegressionMetric):
        _term = create_scaled_term(2.0)

    class Tripled(RegressionMetric):
        _term = create_scaled_term(3.0)

    assert (Doubled()([1], [2], w=1), Tripled()([1], [2], w=1)) == (2, 3)


def test_buffered_rows_go_through_an_overridden_extract_rows():
    metric = ScaledError(2)
    for _ in range(30):
        metric.update(1.0, 4.0)
        assert metric.get() == 6


def test_specs_that_differ_in_an_attribute_have_separate_states():
    metrics = sm.Metrics({"two": ScaledError(2), "three": ScaledError(3)})
    assert metrics([1], [2]) == {"two": 2, "three": 3}
    with pytest.raises(sm.StreamMetricsError, match="cannot derive"):
        ScaledError(2).derive(ScaledError(3))
