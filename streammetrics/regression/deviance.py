"""Tweedie's deviance, which includes Poisson's and the Gamma distribution's."""

from __future__ import annotations

from ..core.parameters import Param, validate_float
from ..core.value_range import NON_NEGATIVE
from ..errors import UsageError
from ..inputs.domains import REAL, NumericDomain
from ..kernels.decorators import inline
from ..kernels.floats import exp, log
from ..state.sums.terms import Term
from .mean_errors import MSE
from .regression_metric import RegressionMetric

_POSITIVE_DOMAIN = NumericDomain(
    5e-324, range_message="is 0 or less, where this power has no deviance. Clip it."
)
_NONNEGATIVE_DOMAIN = NumericDomain(
    0.0, range_message="is negative, where this power has no deviance. Clip it."
)


@inline
def _clamp_deviance(value: float) -> tuple[float]:
    """Rounding can make a deviance negative. Minus infinity must stay non-finite."""
    return (value - value if value < 0.0 else value,)


@inline
def compute_poisson_deviance(y: float, p: float, _: float) -> tuple[float]:
    return _clamp_deviance(2.0 * (y * (log(y if y != 0.0 else 1.0) - log(p)) - y + p))


@inline
def compute_gamma_deviance(y: float, p: float, _: float) -> tuple[float]:
    return _clamp_deviance(2.0 * (log(p) - log(y) + y / p - 1.0))


@inline
def compute_tweedie_deviance(y: float, p: float, power: float) -> tuple[float]:
    is_zero = ((y == 0.0) & (power < 2.0)) | ((y < 0.0) & (power < 0.0))
    y_power = 0.0 if is_zero else exp((2.0 - power) * log(y)) + 0.0 * log(y)
    p_power = exp((1.0 - power) * log(p)) + 0.0 * log(p)
    return _clamp_deviance(
        2.0
        * (
            y_power / ((1.0 - power) * (2.0 - power))
            - y * p_power / (1.0 - power)
            + p * p_power / (2.0 - power)
        )
    )


class TweedieDeviance(RegressionMetric):
    """The mean Tweedie deviance. Values outside the power's domain raise.

    Args:
        power: 0 gives the squared error, 1 the Poisson deviance and 2 the Gamma deviance. Values
            strictly between 0 and 1 are invalid.

    >>> round(TweedieDeviance(1)([0, 2], [1, 2]), 6)
    1.0
    """

    _value_range = NON_NEGATIVE

    def __init__(self, power: float = 0.0, **params: Param) -> None:
        super().__init__(**params)
        self.power = power = validate_float("power", power, -100, 100)
        if 0 < power < 1:
            raise UsageError(f"power must be <= 0 or >= 1; got {power}.")
        target_domain = (
            REAL if power < 0 else _NONNEGATIVE_DOMAIN if power < 2 else _POSITIVE_DOMAIN
        )
        safe_magnitude = 10 ** (250 // (abs(power) + 3))
        target_domain, prediction_domain = (
            domain._replace(safe_magnitude=safe_magnitude)
            for domain in (target_domain, _POSITIVE_DOMAIN)
        )
        function = {1.0: compute_poisson_deviance, 2.0: compute_gamma_deviance}.get(
            power, compute_tweedie_deviance
        )
        self._term = (
            Term(function, target_domain, prediction_domain, parameters=(power,))
            if power
            else MSE._term
        )

    @property
    def name(self) -> str:
        return f"{super().name}@{self.power:.15g}"
