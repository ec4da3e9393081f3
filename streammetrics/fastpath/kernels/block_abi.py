"""The calling convention of the kernels that apply a block of buffered rows to a state.

An updater's `update_fn` points to a C function of (updater, block). As on the batch path, a dry
run comes first. It has no visible effect, and returns the number of leading rows that fit the
state's capacity, since a C function cannot allocate. The next call applies at most that many
rows, and may reuse the dry run's intermediate results. It returns False if a window has added
the rows but could not evict older ones. The batch path handles whatever the C function cannot.

An updater's `subtract_fn` points to a C function of (updater, group_id, source, source_group,
is_dry_run). It subtracts the whole group `source_group` of the state `source` from `group_id`,
and returns whether that is possible.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...kernels.decorators import NULL, Pointer, inline, intrinsic
from ...kernels.intrinsics import (
    SCRATCH_WORDS,
    get_address,
    make_stub_error,
    offset_pointer,
    view_ints,
)
from ...kernels.structs import Floats, Ints

MAX_BLOCK_ROWS = SCRATCH_WORDS
# Column stride of full blocks, in words. A power of two would cause cache-set conflicts.
BLOCK_STRIDE = MAX_BLOCK_ROWS + 8
WORD_BYTES = 8


class Block(NamedTuple):
    """A column-major table of 8-byte words, and the operation to apply. It is passed by value.

    The table has one key column per keyed layer, outermost first, and then each leaf's weight
    column and data columns.
    """

    address: Pointer
    row_count: int
    stride: int  # The distance between two columns, in words.
    group_id: int  # The group of all rows if `group_ids` is NULL, and otherwise 0.
    group_ids: Pointer  # One int64 per row.
    sign: int  # 1 adds the rows, and -1 removes them.
    is_dry_run: bool
    is_weighted: bool  # Whether any weight differs from 1.
    verifies_removal: bool  # The block is a single row that may never have been added.


@inline
def make_block(address: Pointer, row_count: int, stride: int) -> Block:
    """Return a block that adds unweighted rows to group 0."""
    return Block(address, row_count, stride, 0, NULL, 1, False, False, False)


@inline
def skip_columns(block: Block, column_count: int) -> Block:
    return block._replace(
        address=offset_pointer(block.address, WORD_BYTES * column_count * block.stride)
    )


@inline
def slice_rows(block: Block, start: int, row_count: int) -> Block:
    """Return `row_count` rows from row `start`. `block.group_ids` must be NULL."""
    return block._replace(
        address=offset_pointer(block.address, WORD_BYTES * start), row_count=row_count
    )


@inline
def assign_groups(block: Block, group_ids: Ints) -> Block:
    """Return `block` with row i in the group `group_ids[i]`."""
    return block._replace(group_id=0, group_ids=get_address(group_ids))


# These two are intrinsics, since a compiled function cannot return a new array.
@intrinsic
def get_int_column(block: Block, column: int) -> Ints:
    raise make_stub_error()


@intrinsic
def get_float_column(block: Block, column: int) -> Floats:
    raise make_stub_error()


@inline
def get_group_id(block: Block, row: int) -> int:
    return (
        view_ints(block.group_ids, row + 1)[np.uint64(row)] if block.group_ids else block.group_id
    )
