"""Metrics of variances. Products are summed exactly, and subtracted exactly.

Results therefore stay accurate for targets like `1e9 + noise`, where float64 moments suffer
catastrophic cancellation.
"""

from __future__ import annotations

import math

from ..core.value_range import CORRELATION, ValueRange
from ..inputs.domains import REAL
from ..kernels.decorators import Values, inline
from ..kernels.floats import two_product
from ..state.leaf import Leaf
from ..state.sums.sums_view import SumsView, make_moment_query
from ..state.sums.term_sums import Sums
from ..state.sums.terms import CentralMoment, Term
from ..state.view import QueryKernel, ReadGuard, View
from .regression_metric import RegressionMetric

_TARGET_VARIANCE = CentralMoment("yy", ("y", "y"))


@inline
def compute_r2_terms(y: float, p: float, _: float) -> tuple[float, ...]:
    yy, yy_low = two_product(y, y)
    return y, yy, yy_low, (y - p) * (y - p)


@inline
def compute_explained_variance_terms(y: float, p: float, _: float) -> tuple[float, ...]:
    yy, yy_low = two_product(y, y)
    dd, dd_low = two_product(y - p, y - p)
    return y, yy, yy_low, y - p, dd, dd_low


@inline
def compute_pearson_terms(y: float, p: float, _: float) -> tuple[float, ...]:
    yy, yy_low = two_product(y, y)
    pp, pp_low = two_product(p, p)
    yp, yp_low = two_product(y, p)
    return y, yy, yy_low, p, pp, pp_low, yp, yp_low


@inline
def compute_explained_fraction(_: int, total: float, unexplained: float, __: float) -> float:
    return (total - unexplained) / total if total > 0.0 else 1.0 if unexplained <= 0.0 else 0.0


@inline
def compute_r2(row_count: int, total: float, unexplained: float, _: float) -> float:
    return (
        compute_explained_fraction(row_count, total, unexplained, 0.0)
        if row_count > 1
        else math.nan
    )


@inline
def compute_correlation(
    _: int, target_variance: float, prediction_variance: float, covariance: float
) -> float:
    if not (target_variance > 0.0 and target_variance * prediction_variance > 0.0):
        return math.nan
    value = covariance / math.sqrt(target_variance * prediction_variance)
    return -1.0 if value < -1.0 else 1.0 if value > 1.0 else value


class _CentralMomentMetric(RegressionMetric):
    bigger_is_better = True
    _query_kernel: QueryKernel

    def _create_view(
        self, leaf: Leaf, guard: ReadGuard | None = None, group_id: int = 0
    ) -> View | None:
        assert isinstance(leaf, Sums)
        is_readable = guard is None or leaf.output_count == 1
        return SumsView(leaf, guard, group_id, self._query_kernel) if is_readable else None

    def _compute_value(self, view: SumsView) -> Values:
        return view.run_query()


class R2(_CentralMomentMetric):
    """The coefficient of determination: 1 - mean squared error / variance of `y_true`.

    A constant target gives 1 if it is predicted exactly, and 0 otherwise. One row gives NaN.
    Variances are computed exactly, so large offsets cause no loss of precision.

    >>> m = R2()
    >>> m.update([1e9, 1e9 + 1, 1e9 + 2, 1e9 + 5], [1e9 + 1, 1e9 + 1, 1e9 + 3, 1e9 + 3])
    >>> m.get() == 4 / 7
    True
    """

    _value_range = ValueRange(high=1.0)
    _term = Term(
        compute_r2_terms,
        REAL,
        REAL,
        sums=("y", "yy", "yy", "ee"),
        central_moments=(_TARGET_VARIANCE, CentralMoment("ee")),
        signed=("y",),
    )
    _query_kernel = make_moment_query(compute_r2)


class ExplainedVariance(_CentralMomentMetric):
    """1 - variance of the errors / variance of `y_true`.

    >>> ExplainedVariance()([1, 2, 3], [11, 12, 13])
    1.0
    """

    _value_range = ValueRange(high=1.0)
    _term = Term(
        compute_explained_variance_terms,
        REAL,
        REAL,
        sums=("y", "yy", "yy", "e", "ee", "ee"),
        central_moments=(_TARGET_VARIANCE, CentralMoment("ee", ("e", "e"))),
        signed=("y", "e"),
    )
    _query_kernel = make_moment_query(compute_explained_fraction)


class Pearson(_CentralMomentMetric):
    """Pearson's correlation of targets and predictions. It is NaN if either is constant.

    >>> Pearson()([1, 2, 3], [6, 4, 2])
    -1.0
    """

    _value_range = CORRELATION
    _term = Term(
        compute_pearson_terms,
        REAL,
        REAL,
        sums=("y", "yy", "yy", "p", "pp", "pp", "yp", "yp"),
        central_moments=(
            _TARGET_VARIANCE,
            CentralMoment("pp", ("p", "p")),
            CentralMoment("yp", ("y", "p")),
        ),
        signed=("y", "p", "yp"),
    )
    _query_kernel = make_moment_query(compute_correlation)
