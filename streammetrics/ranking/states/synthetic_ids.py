"""Unique, process-local ids for log rows that have no item ids."""

from __future__ import annotations

import itertools

import numpy as np

from ...kernels.decorators import Array
from .user_items import UserItems

NO_IDS = "rows without ids"
_ID_BLOCK_SIZE = 1 << 10
_block_counter = itertools.count()


def generate_ids(row_count: int, reserved_count: int = 0) -> Array:
    """Return `row_count` unused ids, reserving at least `reserved_count` consecutive ids."""
    # Atomic under the GIL.
    block_indices = list(
        itertools.islice(_block_counter, max(row_count, reserved_count) // _ID_BLOCK_SIZE + 1)
    )
    return np.arange(row_count) + block_indices[0] * _ID_BLOCK_SIZE


def _factorize_row_ids(scored: UserItems, relevant: UserItems) -> tuple[int, Array, Array]:
    """Return the row count, and the row index of each scored and each relevant entry."""
    ids, rows = np.unique(np.r_[scored.items, relevant.items], return_inverse=True)
    return len(ids), rows[: len(scored.items)], rows[len(scored.items) :]


def regenerate_ids(scored: UserItems, relevant: UserItems) -> tuple[UserItems, UserItems]:
    """Assign new ids, so that merging the same rows again counts them twice."""
    row_count, scored_rows, relevant_rows = _factorize_row_ids(scored, relevant)
    ids = generate_ids(row_count)
    return scored._replace(items=ids[scored_rows]), relevant._replace(items=ids[relevant_rows])


def assign_canonical_ids(
    scored: UserItems, relevant: UserItems, user_ranks: Array
) -> tuple[UserItems, UserItems]:
    """Number rows by user, score and relevance, so equal multisets serialize identically."""
    row_count, scored_rows, relevant_rows = _factorize_row_ids(scored, relevant)
    users, (scores, relevance), ids = (
        np.empty(row_count, np.int64),
        np.full((2, row_count), -np.inf),
        np.empty(row_count, np.int64),
    )
    users[scored_rows], users[relevant_rows] = (
        user_ranks[scored.get_user_indices()],
        user_ranks[relevant.get_user_indices()],
    )
    scores[scored_rows], relevance[relevant_rows] = scored.values, relevant.values
    ids[np.lexsort((relevance, scores, users))] = np.arange(row_count)
    return scored._replace(items=ids[scored_rows]), relevant._replace(items=ids[relevant_rows])
