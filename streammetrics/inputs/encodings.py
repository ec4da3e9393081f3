"""Descriptions of how buffered rows become the columns of a state.

A validator or a spec may declare one, and the fast path compiles it. Without one, buffered
rows take the batch path. The functions in a description must be `inline` or `subroutine`.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import NamedTuple

from ..kernels.decorators import Array, Compiled
from .labels import Label


class CopyEncoding(NamedTuple):
    """The columns are buffered numbers, unchanged."""

    # For each run of columns: an argument's index, and a range of offsets in its rows.
    column_ranges: tuple[tuple[int, range], ...]


class ClassOutput(enum.Enum):
    """The columns of a classification state."""

    # The true and the predicted label. A binary score is compared with `parameter`.
    LABEL_PAIR = enum.auto()
    # `function(outcome, score, parameter)[0]`, or `function(scores, true_column, parameter)`.
    VALUE = enum.auto()
    # The confidence twice, and `function(confidence, outcome, parameter)`.
    CALIBRATION_BIN = enum.auto()
    # The outcome or the true column, and the scores.
    CURVE_POINT = enum.auto()


class ClassEncoding(NamedTuple):
    """The arguments are true labels, and predicted labels or scores."""

    output: ClassOutput
    is_binary: bool  # Whether a prediction is the score of `positive_label`.
    positive_label: Label
    ignore_index: Label
    column_labels: Sequence[Label]  # If empty, a column's index is its label.
    parameter: float = 0.0
    function: Compiled | None = None


class RankingFunctions(NamedTuple):
    """The functions of the batch path that rank one user's items."""

    rank_users: Compiled
    count_relative_scores: Compiled  # For a user with a single relevant item.
    compute_exponential_gain: Compiled
    create_user_hits: Compiled  # Creates the first argument of a term.


class UserEncoding(NamedTuple):
    """The arguments are a user's relevant items and recommendations; the columns, its value."""

    term: Compiled
    k: int
    breaks_ties_by_id: bool
    min_relevance: float
    is_exponential: bool
    is_pooled: bool  # Whether the term's denominator is a second column.
    skips_empty: bool
    discounts: Array  # One for each rank that a user can have.
    item_table: Array  # Scratch space for `rank_users`.
    functions: RankingFunctions


type Encoding = CopyEncoding | ClassEncoding | UserEncoding
