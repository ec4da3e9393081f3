"""The state specs of label metrics."""

from __future__ import annotations

from ...inputs.validator import InputValidator
from ...state.counts.confusion import Confusion
from ...state.counts.indicators import IndicatorCounts
from ...state.protocol import Spec
from ...state.vocabulary import Vocabulary
from ..validators.class_validator import BINARY, ClassValidator


class ConfusionSpec(Spec):
    description = "a confusion matrix"
    has_constant_time_removal = True

    def create_state(self, validator: InputValidator, vocabulary: Vocabulary) -> Confusion:
        return Confusion(
            self,
            vocabulary,
            isinstance(validator, ClassValidator) and BINARY in validator.requirements,
        )


class IndicatorSpec(Spec):
    description = "the outcomes of each label"

    def create_state(self, validator: InputValidator, vocabulary: Vocabulary) -> IndicatorCounts:
        return IndicatorCounts(self, vocabulary)
