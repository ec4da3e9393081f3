"""The strategies behind `average=`, which reduce the scores of the classes to one value."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from ..core.parameters import Param, validate_choice
from ..kernels.decorators import Array, Values
from ..kernels.floats import divide_or_default
from ..state.sums.exact_sums import sum_by_group
from .views.class_table import ClassView, PerClassFunction, average_over_classes

type ViewFunction = Callable[[ClassView], Values]
# An elementwise function of the arrays (tp, fp, fn, tn).
type CountFormula = Callable[..., Array]


class Averaging:
    """The default methods compute the unweighted mean over the classes.

    A class's score comes from a compiled fraction (`bind_fraction`), from a custom formula
    (`average_formula`), or from the caller (`average_scores`).
    """

    name: ClassVar[str | None]
    is_scalar = True
    # Whether the rows of all classes are scored as one binary problem.
    pools_classes = False
    weights_by_support = False

    def format_suffix(self, default_name: str) -> str:
        """Return the suffix of the metric's name, given the metric's default `average`."""
        return "" if self.name in (default_name, None) else f"_{self.name}"

    def bind_fraction(self, fraction: PerClassFunction, zero_division: float) -> ViewFunction:
        """Return the function that averages `fraction` over a view of one group or of all."""
        by_support = self.weights_by_support
        return lambda view: average_over_classes(view, fraction, zero_division, by_support)

    def average_formula(
        self, view: ClassView, formula: CountFormula, zero_division: float
    ) -> Array:
        """Return the average of `formula` for each group of `view`."""
        classes = view.get_class_outcomes()
        return self.average_scores(
            formula(*classes.get_unscaled_counts()),
            lambda: classes.supports,
            lambda values: sum_by_group(values, classes.group_ids, classes.group_count),
        )

    def average_scores(
        self,
        scores: Array,
        compute_supports: Callable[[], Array | float],
        sum_over_classes: Callable[[Array], Array],
    ) -> Array:
        """Return the mean of the `scores` that are not NaN."""
        weights = (scores == scores) * (compute_supports() if self.weights_by_support else 1.0)
        return divide_or_default(
            sum_over_classes(np.where(weights > 0, scores * weights, 0.0)),
            sum_over_classes(weights),
        )


class MacroAveraging(Averaging):
    name = "macro"


class WeightedAveraging(Averaging):
    name, weights_by_support = "weighted", True


class BinaryAveraging(Averaging):
    """Scores only the positive class, which the metric selects in its view."""

    name = "binary"

    def bind_fraction(self, fraction: PerClassFunction, zero_division: float) -> ViewFunction:
        return lambda view: view.compute_positive_score(fraction, zero_division)


class MicroAveraging(Averaging):
    """Scores the counts summed over the classes."""

    name, pools_classes = "micro", True

    def bind_fraction(self, fraction: PerClassFunction, zero_division: float) -> ViewFunction:
        def compute_micro_average(view: ClassView) -> Values:
            totals = view.sum_over_classes(fraction)
            return divide_or_default(totals[0], totals[1], zero_division)

        return compute_micro_average

    def average_formula(
        self, view: ClassView, formula: CountFormula, zero_division: float
    ) -> Array:
        classes = view.get_class_outcomes()
        totals = (
            sum_by_group(counts, classes.group_ids, classes.group_count)
            for counts in classes.get_unscaled_counts()
        )
        return formula(*totals)


class SamplesAveraging(Averaging):
    """Scores the labels of each multilabel row, and averages over the rows."""

    name = "samples"

    def bind_fraction(self, fraction: PerClassFunction, zero_division: float) -> ViewFunction:
        return lambda view: view.average_over_rows(fraction, zero_division)

    def average_formula(
        self, view: ClassView, formula: CountFormula, zero_division: float
    ) -> Array:
        fraction = PerClassFunction(lambda tp, fp, fn, tn, _: (formula(tp, fp, fn, tn), 1.0))
        return view.average_over_rows(fraction, zero_division)


class NoAveraging(Averaging):
    """Keeps the score of each class."""

    name, is_scalar = None, False

    def average_scores(
        self,
        scores: Array,
        compute_supports: Callable[[], Array | float],
        sum_over_classes: Callable[[Array], Array],
    ) -> Array:
        return scores


BINARY, MACRO, MICRO = BinaryAveraging(), MacroAveraging(), MicroAveraging()
WEIGHTED, SAMPLES, PER_CLASS = WeightedAveraging(), SamplesAveraging(), NoAveraging()


def select_averaging(average: Param, *supported: Averaging) -> Averaging:
    """Return the strategy among `supported` that `average` names, or raise `UsageError`."""
    averaging_by_name = {averaging.name: averaging for averaging in supported}
    return averaging_by_name[validate_choice("average", average, *averaging_by_name)]
