"""Iterates over the modified groups of a keyed state, so that a read recomputes only those."""

from __future__ import annotations

from collections.abc import Callable

from ...kernels import thresholds
from ...kernels.decorators import GilKernel, inline
from ...kernels.intrinsics import call, cast, get_length, get_list_item
from ...kernels.structs import Counter, Ints, create_counter
from ..leaf import Leaf
from ..view import ReadGuard, StaleViewError, View
from .keyed import KeyedState

END_OF_GROUPS = -1


class DirtyGroupIterator(View):
    """Not safe for concurrent readers. It must not be reused after an interrupted iteration."""

    keyed_state: KeyedState
    leaves: list[Leaf]
    seen_versions: Ints
    full_scan_cost: int
    cursor: Counter
    remaining_count: Counter
    # Returns the next modified group id, `toggle_empty_marker(group_id)` if that group is now
    # empty, or `END_OF_GROUPS`.
    get_next_group: Callable[[DirtyGroupIterator], int]

    def __init__(self, keyed_state: KeyedState, guard: ReadGuard, full_scan_cost: int) -> None:
        """`full_scan_cost` is the fixed cost of a full scan, in units of `CHANGED_GROUPS`."""
        assert len(keyed_state.versions) >= keyed_state.index.key_count, (
            "group versions are allocated only with the state's block updater"
        )
        self.keyed_state, self.leaves, self.seen_versions = (
            keyed_state,
            keyed_state.get_state_set().list_leaves(),
            keyed_state.versions.copy(),
        )
        super().__init__(self.leaves[0], guard)
        self.full_scan_cost, self.get_next_group = full_scan_cost, _get_next_group.run
        self.cursor, self.remaining_count = create_counter(), create_counter()


@inline
def toggle_empty_marker(group_id: int) -> int:
    """Map a group id to the negative marker of an empty group, or the marker back to the id."""
    return -2 - group_id


@GilKernel
def _get_next_group(iterator: DirtyGroupIterator) -> int:
    guard, versions, seen_versions = (
        iterator.guard,
        iterator.keyed_state.versions,
        iterator.seen_versions,
    )
    if not call(guard.flush_fn, guard, False):  # type: ignore[union-attr]
        raise StaleViewError
    if not iterator.remaining_count[0]:
        dirty_count = 0
        for group_id in range(iterator.keyed_state.index.key_counter[0]):
            dirty_count += versions[group_id] != seen_versions[group_id]
        if not dirty_count:
            return END_OF_GROUPS
        excess_count = dirty_count - iterator.keyed_state.index.key_counter[0] // 4
        if thresholds.CHANGED_GROUPS.is_exceeded_by(excess_count // iterator.full_scan_cost):
            raise StaleViewError
        iterator.remaining_count[0], iterator.cursor[0] = dirty_count, 0
    group_id = iterator.cursor[0]
    while versions[group_id] == seen_versions[group_id]:
        group_id += 1
    seen_versions[group_id], iterator.cursor[0], iterator.remaining_count[0] = (
        versions[group_id],
        group_id + 1,
        iterator.remaining_count[0] - 1,
    )
    for i in range(get_length(iterator.leaves)):
        leaf = cast(get_list_item(iterator.leaves, i), Leaf)  # type: ignore[type-abstract]
        if leaf.valid_counts.count[group_id] or leaf.skipped_counts[group_id]:
            return group_id
    return toggle_empty_marker(group_id)
