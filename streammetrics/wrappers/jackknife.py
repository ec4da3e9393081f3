"""The delete-a-bucket jackknife, vectorized over all groups of a state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..core.stateful_metric import StatefulMetric
from ..core.tabulation import ResultArrays
from ..errors import UsageError
from ..kernels import thresholds
from ..kernels.decorators import Array
from ..state.containers.hash_buckets import DEFAULT_BUCKET_COUNT, HashBuckets
from ..state.containers.state_set import ContainerState
from ..state.scores.histogram import Histogram
from ..state.slots import make_slot_range
from ..state.transaction import AUTOCOMMIT

# For a metric that stores its scores, leaving out each unit takes units x rows operations.
MAX_JACKKNIFE_OPERATIONS = 10**9


class Replicates(NamedTuple):
    """The values of each group, and its values with each non-empty bucket left out."""

    values: ResultArrays
    # One entry per replicate, sorted by group and bucket.
    group_ids: Array
    row_counts: Array
    leave_one_out: ResultArrays
    full_state: ContainerState

    @property
    def bucket_counts(self) -> Array:
        return np.bincount(self.group_ids, minlength=self.full_state.group_count)


def _iter_replicates_in_blocks(
    state: HashBuckets, full_state: ContainerState, slots: Array
) -> Iterator[tuple[Array, ContainerState]]:
    entries_per_group = 1 + full_state.count_entries() // full_state.group_count
    for block in thresholds.JACKKNIFE_BLOCK_ENTRIES.split_range(0, len(slots), entries_per_group):
        block_slots = slots[block]
        replicate_indices = make_slot_range(len(block_slots))
        remaining = full_state.create_from_slice(
            full_state.take_groups(state.index.get_group_ids(block_slots)),
            replicate_indices,
            len(block_slots),
        )
        remaining.stage_merge(
            state.inner.take_groups(block_slots), replicate_indices, -1, AUTOCOMMIT
        )
        yield np.stack([replicate_indices + block.start, replicate_indices]), remaining


def _iter_replicates_in_rounds(
    state: HashBuckets, full_state: ContainerState, slots: Array
) -> Iterator[tuple[Array, ContainerState]]:
    """Leave out the first bucket of every group, then the second, and so on."""
    group_ids = state.index.get_group_ids(slots)
    ranks = np.arange(len(group_ids)) - np.searchsorted(group_ids, group_ids)
    round_count, row_count = (
        int(ranks.max(initial=-1)) + 1,
        int(state.get_state_set().get_row_counts()[0].sum()),
    )
    if round_count > DEFAULT_BUCKET_COUNT and round_count * row_count > MAX_JACKKNIFE_OPERATIONS:
        raise UsageError(
            f"leaving out each of {round_count:,} units of {row_count:,} scores would take too "
            "long. Use the default buckets."
        )
    for rank in range(round_count):
        replicate_indices = np.flatnonzero(ranks == rank)
        yield (
            np.stack([replicate_indices, group_ids[replicate_indices]]),
            _exclude_buckets(state, full_state, slots[replicate_indices]),
        )


def _exclude_buckets(
    state: HashBuckets, full_state: ContainerState, slots: Array
) -> ContainerState:
    """Subtract `slots` if possible, which is several times faster than sorting the rest."""
    if not state.is_revertible:
        included = np.ones(state.inner.group_count, bool)
        included[slots] = False
        return state.collapse_keys(included)
    remaining = full_state.regroup(make_slot_range(full_state.group_count), full_state.group_count)
    remaining.stage_merge(
        state.inner.take_groups(slots), state.index.get_group_ids(slots), -1, AUTOCOMMIT
    )
    return remaining


def compute_replicates(metric: StatefulMetric, state: HashBuckets) -> Replicates:
    full_state, row_counts = (
        state.collapse_keys(),
        state.inner.get_state_set().unit_sums.get_row_counts()[0],
    )
    slots, group_ids, _ = state.get_sorted_groups()
    slots, group_ids = slots[row_counts[slots] > 0], group_ids[row_counts[slots] > 0]
    has_scores = any(isinstance(leaf, Histogram) for leaf in state.get_state_set().list_leaves())
    replicate_states = (
        _iter_replicates_in_rounds
        if has_scores or not state.is_revertible
        else _iter_replicates_in_blocks
    )(state, full_state, slots)
    leave_one_out: ResultArrays = defaultdict(lambda: np.full(len(slots), np.nan))
    for (replicate_indices, source_indices), remaining in replicate_states if len(slots) else ():
        for path, values in metric._compute_result_arrays(remaining).items():
            leave_one_out[path][replicate_indices] = values[source_indices]
    return Replicates(
        metric._compute_result_arrays(full_state),
        group_ids,
        row_counts[slots],
        leave_one_out,
        full_state,
    )


def compute_standard_errors(values: Array, replicates: Array, group_ids: Array) -> Array:
    """`bincount` sums in bucket order, so the result is the same on every CPU."""
    bucket_counts = np.bincount(group_ids, minlength=len(values))
    differences = replicates - values[group_ids]
    deviations = (
        differences
        - (np.bincount(group_ids, differences, len(bucket_counts)) / bucket_counts)[group_ids]
    )
    sum_of_squares = np.bincount(group_ids, deviations * deviations, len(bucket_counts))
    return np.where(
        bucket_counts > 1, np.sqrt(sum_of_squares * (bucket_counts - 1) / bucket_counts), np.nan
    )


def estimate_unit_counts(replicates: Replicates, bucket_count: int | None) -> Array:
    """Units of m rows multiply the variance of the buckets' row counts by m; solve for m."""
    nonempty_counts = replicates.bucket_counts
    if bucket_count is None:
        return nonempty_counts * 1.0
    row_counts, sum_of_squares = (
        np.bincount(
            replicates.group_ids, replicates.row_counts ** float(power), len(nonempty_counts)
        )
        for power in (1, 2)
    )
    rows_per_unit = (sum_of_squares - row_counts * row_counts / bucket_count) / (
        row_counts * (1 - 1 / bucket_count)
    )
    return np.where(
        rows_per_unit < 1.8, row_counts, np.maximum(nonempty_counts, row_counts / rows_per_unit)
    )
