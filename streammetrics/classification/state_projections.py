"""Projects one state onto the state of another metric, for `derive`."""

from __future__ import annotations

import copy

import numpy as np

from ..inputs.validator import Call, InputValidator
from ..state.counts.confusion import Confusion
from ..state.leaf import Leaf, LeafSlice
from ..state.protocol import State
from ..state.scores.histogram import Histogram
from ..state.slots import SLOT
from ..state.sums.weighted_counts import WeightedCounts
from .validators.class_validator import ClassValidator
from .validators.label_validator import LabelValidator
from .validators.score_validator import ScoreValidator


def _get_shared_params(validator: ClassValidator) -> tuple[object, ...]:
    attribute_names = (
        "omits_missing",
        "labels",
        "class_axis",
        "ignore_index",
        "is_elementwise",
        "pos_label",
    )
    return tuple(getattr(validator, name) for name in attribute_names)


def project_state(source_state: Leaf, target_state: State) -> LeafSlice | None:
    """Return the data that `target_state` would hold after the rows of `source_state`.

    Returns None unless `source_state` is an uncoarsened histogram that determines that data.
    """
    if not (
        isinstance(source_state, Histogram) and isinstance(target_state, (Histogram, Confusion))
    ):
        return None
    source_validator, target_validator, runs = (
        source_state.spec.validator,
        target_state.spec.validator,
        source_state.get_runs(),
    )
    if any(shifts.any() for _, shifts in runs):
        return None
    if isinstance(target_state, Histogram):
        is_compatible = (
            type(source_state.spec) is type(target_state.spec)
            and source_validator.key == target_validator.key
        )
        return source_state.take_groups() if is_compatible else None
    if not (
        isinstance(source_validator, ScoreValidator)
        and isinstance(target_validator, LabelValidator)
    ):
        return None
    if (
        target_validator.threshold is None
        or len(runs) > 1
        or _get_shared_params(source_validator) != _get_shared_params(target_validator)
    ):
        return None
    state_slice = source_state.take_groups()
    if not runs:
        return state_slice
    run, slot_count = runs[0][0], 4 * source_state.group_count
    slots = (4 * run.group_ids + (run.scores >= target_validator.threshold)).astype(SLOT)
    weighted_counts = WeightedCounts(slot_count)
    weighted_counts.add_counts(run.negatives, slots)
    weighted_counts.add_counts(run.positives, slots + SLOT(2))
    pair_indices = np.arange(slot_count)
    data = target_state.make_slice_data(
        (pair_indices // 4).astype(SLOT), pair_indices // 2 % 2, pair_indices % 2, weighted_counts
    )
    inferred_schema = {
        name: value for name, value in state_slice.inferred_schema.items() if name != "columns"
    }
    return LeafSlice(
        state_slice.valid_counts,
        state_slice.skipped_counts,
        {**inferred_schema, "labels": "integers"},
        data,
    )


def validate_projection(leaf: Leaf, validator: InputValidator) -> None:
    """Raise if `validator` would have rejected the labels in the confusion matrix `leaf`."""
    if (
        isinstance(leaf, Confusion)
        and isinstance(validator, LabelValidator)
        and validator.threshold is None
    ):
        _, targets, predictions, _ = leaf.get_entries()
        validator = copy.copy(validator)
        validator.soft_labels = False  # The matrix stores the argmax of each soft label.
        validator.validate_call(
            Call("update", (targets, predictions, None), {}), validate_finite=True
        )
