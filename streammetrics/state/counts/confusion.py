"""The confusion matrix: counts of (true, predicted) pairs, and the margins that formulas read."""

from __future__ import annotations

import numpy as np

from ...kernels.decorators import Array
from ..index import Index
from ..protocol import Spec
from ..slots import NO_SLOT
from ..sums.weighted_counts import (
    WeightedCounts,
)
from ..transaction import Transaction
from ..vocabulary import Vocabulary
from .pairs import PairCounts

# Offsets of a class's three slots in `margins`, and their number.
TP, FP, FN, MARGINS_PER_CLASS = range(4)


class Confusion(PairCounts):
    # Whether the validator accepts only binary labels, and passes them unchanged.
    is_binary: bool
    classes: Index
    margins: WeightedCounts
    correct: WeightedCounts  # per group

    def __init__(self, spec: Spec, vocabulary: Vocabulary, is_binary: bool) -> None:
        super().__init__(spec, vocabulary)
        self.is_binary = is_binary
        self.classes, self.margins, self.correct = Index(), WeightedCounts(), WeightedCounts()

    def create_empty(self, vocabulary: Vocabulary) -> Confusion:
        return Confusion(self.spec, vocabulary, self.is_binary)

    def _grow_groups(self, group_count: int) -> None:
        super()._grow_groups(group_count)
        self.classes.reserve_groups(group_count)
        self.correct.grow_slots(group_count)

    def sync_after_kernels(self) -> bool:
        self.margins.grow_slots(MARGINS_PER_CLASS * self.classes.key_count)
        return super().sync_after_kernels()

    def _stage_entries(
        self, slots: Array, added: WeightedCounts, sign: int, transaction: Transaction
    ) -> None:
        super()._stage_entries(slots, added, sign, transaction)
        group_ids, codes = (
            self.index.get_group_ids(slots),
            (self.index.get_codes(slots, side) for side in (0, 1)),
        )
        true_slot, predicted_slot = (
            MARGINS_PER_CLASS * self.classes.insert_keys(group_ids, side) for side in codes
        )
        self.margins.grow_slots(MARGINS_PER_CLASS * self.classes.key_count)
        is_correct = true_slot == predicted_slot
        self.margins.add_counts(
            added, np.where(is_correct, true_slot + TP, true_slot + FN), sign, transaction
        )
        self.margins.add_counts(
            added, np.where(is_correct, NO_SLOT, predicted_slot + FP), sign, transaction
        )
        self.correct.add_counts(added, np.where(is_correct, group_ids, NO_SLOT), sign, transaction)

    def infer_negative_label(self) -> int | None:
        negative_labels = set(self.classes.get_codes().tolist()) & {0, -1}
        return negative_labels.pop() if len(negative_labels) == 1 and self.is_binary else None
