"""The base class of updaters, and the registry that finds the updater of a state class."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...kernels.decorators import (
    NULL_FUNCTION,
    Array,
    CFunction,
    FunctionPointer,
    subroutine,
)
from ...kernels.intrinsics import (
    call,
)
from ...kernels.structs import Ints, Struct
from ...state.protocol import State
from .block_abi import (
    MAX_BLOCK_ROWS,
    Block,
    slice_rows,
)


class UpdaterOptions(NamedTuple):
    """What an updater must support besides adding rows."""

    is_keyed: bool = False
    subtracts_groups: bool = False
    is_subtraction_source: bool = False  # Whether another state subtracts this state's groups.
    # If False, the state is used once and may omit data that only reads need.
    is_read: bool = True


class BlockUpdater(Struct):
    """A state's C functions (see `block_abi`), and the scratch memory that they use.

    The updaters of a container state nest as its states do. They are valid until the batch path
    changes the state, or `State.sync_after_kernels` replaces a component.
    """

    update_fn: FunctionPointer
    subtract_fn: FunctionPointer  # `NULL_FUNCTION` if groups cannot be subtracted.
    # The first block column of each leaf, followed by the total column count.
    leaf_offsets: Ints

    def __init__(
        self, leaf_offsets: Array, update: CFunction, subtract: CFunction | None = None
    ) -> None:
        self.leaf_offsets, self.update_fn = leaf_offsets, update.address
        self.subtract_fn = subtract.address if subtract else NULL_FUNCTION


def make_leaf_offsets(data_column_count: int) -> Array:
    """Return the `leaf_offsets` of a leaf, whose data columns follow its weight column."""
    return np.array((0, 1 + data_column_count))


type UpdaterFactory[S] = Callable[[S, UpdaterOptions], BlockUpdater | None]
_factories: dict[type, UpdaterFactory[Any]] = {}


def register_updater[S](state_class: type[S]) -> Callable[[UpdaterFactory[S]], UpdaterFactory[S]]:
    """Register a function that reserves capacity in a state and returns its updater, or None.

    Subclasses of `state_class` do not inherit it, since it would bypass their overrides.
    """

    def register_factory(factory: UpdaterFactory[S]) -> UpdaterFactory[S]:
        _factories[state_class] = factory
        return factory

    return register_factory


def create_updater(state: State, options: UpdaterOptions) -> BlockUpdater | None:
    """Return the updater of `state`, or None if only the batch path can update it now."""
    factory = _factories.get(state.get_update_class())
    return None if factory is None else factory(state, options)


@subroutine
def apply_block(updater: BlockUpdater, block: Block) -> tuple[int, bool]:
    """Apply a block. Return the number of rows applied, and whether the state accepts more."""
    applied_count, max_count = 0, MAX_BLOCK_ROWS
    while applied_count < block.row_count:
        remaining_count = block.row_count - applied_count
        offered = slice_rows(
            block, applied_count, remaining_count if remaining_count < max_count else max_count
        )
        accepted_count = call(updater.update_fn, updater, offered._replace(is_dry_run=True))
        applied_count += accepted_count
        if not (
            accepted_count
            and call(updater.update_fn, updater, offered._replace(row_count=accepted_count))
        ):
            return applied_count, False
        # A dry run's cost is proportional to the rows offered, not to the rows accepted.
        max_count = (
            2 * accepted_count + 2 if accepted_count < MAX_BLOCK_ROWS // 2 else MAX_BLOCK_ROWS
        )
    return applied_count, True
