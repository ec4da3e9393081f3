"""The range of a metric's result."""

from __future__ import annotations

import math
from typing import NamedTuple


class ValueRange(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    is_proportion: bool = False


ANY_VALUE, NON_NEGATIVE, CORRELATION = ValueRange(), ValueRange(0.0), ValueRange(-1.0, 1.0)
PROPORTION = ValueRange(0.0, 1.0, is_proportion=True)
