"""Base classes of the regression metrics, with support for multiple outputs and quantiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ..core.formula import FormulaMetric
from ..core.metric import Result
from ..core.parameters import (
    Param,
    validate_bool,
    validate_choice,
    validate_float,
    validate_nan_policy,
)
from ..errors import UsageError
from ..inputs.domains import REAL
from ..kernels.decorators import Array, Compiled, Values
from ..state.protocol import Spec
from ..state.sums.sums_view import SumsView
from ..state.sums.term_sums import SumsSpec
from ..state.sums.terms import Term
from .number_validator import RegressionValidator


class RegressionMetric(FormulaMetric):
    """A metric of numeric targets.

    Args:
        multioutput: For rows with several outputs, `"uniform_average"` averages their values, and
            `"raw_values"` gives an array with one for each.
        elementwise: Whether each element of an array of any shape, or of ragged lists, is a row.
        nan_policy: `"raise"` rejects a call with a missing or infinite value. `"omit"` skips that
            row, and counts it in `n_skipped`.
    """

    _river_base = "RegressionMetric"
    _term: Term

    def __init__(
        self,
        *,
        multioutput: str = "uniform_average",
        elementwise: bool = False,
        nan_policy: str = "raise",
    ) -> None:
        self.elementwise = validate_bool("elementwise", elementwise)
        self.multioutput = validate_choice(
            "multioutput", multioutput, "uniform_average", "raw_values"
        )
        self.nan_policy = validate_nan_policy(nan_policy)
        self._is_scalar = multioutput == "uniform_average"

    def _create_spec(self) -> Spec:
        term = self._term
        return SumsSpec(RegressionValidator(self, term.true_domain, term.pred_domain), term)

    def _compute_value(self, view: SumsView) -> Values:
        return view.compute_mean()

    def _get_output_shape(self) -> tuple[int, ...]:
        return (-1,)

    def _compute_group_results(self, view: SumsView, row_counts: Array) -> list[Result]:
        if self._is_scalar:
            return super()._compute_group_results(view, row_counts)
        values = np.where(row_counts[:, None] > 0, self._compute_value(view), np.nan)
        return [row.reshape(self._get_output_shape()) for row in values]


class QuantileMetric(RegressionMetric):
    """A metric of predicted quantiles.

    Args:
        quantile: The quantile that is predicted. With a list of Q, predictions have the shape
            `y_true.shape + (Q,)`, and the result is their average or an array of outputs x Q.
    """

    _term_function: ClassVar[Compiled]
    _sum_names: tuple[str, ...] = ("value",)
    _prediction_domain = REAL

    def __init__(self, quantile: float | Sequence[float] = 0.5, **params: Param) -> None:
        super().__init__(**params)
        self.quantile: float | tuple[float, ...]
        if np.ndim(quantile):
            self.quantile = self._quantiles = tuple(
                validate_float("quantile", q, 0, 1)
                for q in quantile  # type: ignore[union-attr]
            )
            if not self._quantiles:
                raise UsageError(
                    f"quantile must be a number or a non-empty list; got {quantile!r}."
                )
        else:
            self.quantile = validate_float("quantile", quantile, 0, 1)
            self._quantiles = (self.quantile,)

    @property
    def name(self) -> str:
        return f"{super().name}@{','.join(map(repr, self._quantiles))}"

    def _create_spec(self) -> Spec:
        quantile_count = len(self._quantiles) if type(self.quantile) is tuple else 0
        term = Term(type(self)._term_function, REAL, REAL, self._sum_names, self._quantiles)
        return SumsSpec(
            RegressionValidator(self, REAL, self._prediction_domain, quantile_count), term
        )

    def _get_output_shape(self) -> tuple[int, ...]:
        return (-1, len(self._quantiles)) if type(self.quantile) is tuple else (-1,)
