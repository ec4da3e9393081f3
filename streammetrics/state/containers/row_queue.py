"""The FIFO queue of the validated rows in a `Rolling` window."""

from __future__ import annotations

import numpy as np

from ...inputs.labels import Labels
from ...inputs.ragged_array import RaggedArray
from ...inputs.rows import Batch, Column, Rows
from ...kernels import thresholds
from ...kernels.decorators import Array, GilKernel, inline
from ...kernels.intrinsics import move_memory
from ...kernels.memory import allocate_pooled
from ...kernels.structs import Counter, IntTable, Struct, create_counter
from ..index import find_min_max
from ..transaction import Transaction
from ..vocabulary import Vocabulary
from .block_layout import BlockLayout

_EMPTY_TABLE = np.zeros((0, 0), np.int64)


class RowQueue(Struct):
    """Holds the rows `table[:, start:stop]`, which kernels can read, followed by `batches`.

    Large batches stay unpacked until a kernel needs them, because packing and unpacking would
    dominate the cost of the window.
    """

    axes: list[str]
    vocabulary: Vocabulary
    layout: BlockLayout | None
    table: IntTable
    start: Counter
    stop: Counter
    batches: tuple[Batch, ...]
    unpacked_count: int

    def __init__(self, axes: list[str], vocabulary: Vocabulary) -> None:
        self.axes, self.vocabulary, self.batches, self.unpacked_count = axes, vocabulary, (), 0
        self.layout, self.table, self.start, self.stop = (
            None,
            _EMPTY_TABLE,
            create_counter(),
            create_counter(),
        )

    @property
    def packed_count(self) -> int:
        return self.stop.item() - self.start.item()

    def __len__(self) -> int:
        return self.packed_count + self.unpacked_count

    def get_row_range(self, start: int, stop: int) -> list[Batch]:
        """Return the rows from `start` to `stop` as batches. Row 0 is the oldest."""
        batches, offset = [], self.packed_count
        if self.layout is not None and start < (end := min(stop, offset)):
            packed = self.table[:, self.start.item() :][:, start:end]
            batches.append(self.layout.unpack_batch(packed, self.vocabulary))
        for batch in self.batches:
            if offset >= stop:
                break
            if start < offset + batch.size:
                is_whole = start <= offset and offset + batch.size <= stop
                batches.append(batch if is_whole else batch[max(start - offset, 0) : stop - offset])
            offset += batch.size
        return batches

    def stage_dequeue(self, row_count: int, transaction: Transaction) -> None:
        """Stage the removal of the oldest `row_count` rows."""
        packed_count = min(row_count, self.packed_count)
        transaction.stage_setitem(self.start, 0, self.start.item() + packed_count)
        if row_count > packed_count:
            self._stage_batches(tuple(self.get_row_range(row_count, len(self))), transaction)

    def stage_enqueue(self, batch: Batch, replace_all: bool, transaction: Transaction) -> None:
        """Stage appending `batch`. If `replace_all`, the existing rows are dropped."""
        if thresholds.PACKED_BATCH_ROWS.is_exceeded_by(batch.size):
            transaction.stage_setitem(
                self.start, 0, (self.stop if replace_all else self.start).item()
            )
            self._stage_batches(
                (*(() if replace_all else self.batches), _copy_batch(batch)), transaction
            )
            return
        self.pack_batches()
        stop = self._append_batch(batch)
        transaction.stage_setitem(self.start, 0, (self.stop if replace_all else self.start).item())
        transaction.stage_setitem(self.stop, 0, stop)

    def _stage_batches(self, batches: tuple[Batch, ...], transaction: Transaction) -> None:
        transaction.stage_setattr(self, "batches", batches)
        transaction.stage_setattr(self, "unpacked_count", sum([batch.size for batch in batches]))

    def pack_batches(self) -> None:
        """Move the rows of all `batches` into `table`."""
        while self.batches:
            transaction = Transaction()
            stop = self._append_batch(self.batches[0])
            transaction.stage_setitem(self.stop, 0, stop)
            self._stage_batches(self.batches[1:], transaction)
            transaction.commit()

    def _append_batch(self, batch: Batch) -> int:
        """Write `batch` after `stop`, where it is not yet visible. Return its end index."""
        layout = BlockLayout.from_batch(batch, self.axes, self.layout)
        if layout != self.layout or _reclaim_capacity_kernel.run(self, batch.size) < batch.size:
            self._reallocate_table(layout, max(batch.size, self.unpacked_count))
        stop = self.stop.item()
        layout.pack_batch(batch, self.table[:, stop : stop + batch.size], self.vocabulary)
        return stop + batch.size

    def reserve_capacity(self) -> None:
        """Reserve capacity for the rows that kernels append."""
        min_capacity = 5 * self.packed_count // 4 + thresholds.WINDOW_RESERVED_ROWS.value // 32
        if self.layout is not None and self.table.shape[1] <= min_capacity:
            self._reallocate_table(self.layout, 0)

    def _reallocate_table(self, layout: BlockLayout, extra_row_count: int) -> None:
        """Move the rows to the start of a new table, with capacity for `extra_row_count` more."""
        row_count = self.packed_count
        reserved_row_count = min(extra_row_count, thresholds.PACKED_BATCH_ROWS.value)
        free_capacity = max(
            extra_row_count + reserved_row_count,
            row_count // 2,
            thresholds.WINDOW_RESERVED_ROWS.value,
        )
        table = np.empty((layout.width, row_count + free_capacity), np.int64)
        if layout == self.layout:
            table[:, :row_count] = self.table[:, self.start.item() : self.stop.item()]
        elif row_count:
            layout.pack_batch(
                self.get_row_range(0, row_count)[0], table[:, :row_count], self.vocabulary
            )
        self.layout, self.table, self.start, self.stop = (
            layout,
            table,
            create_counter(),
            create_counter(row_count),
        )


@inline
def reclaim_capacity(row_queue: RowQueue, requested_count: int) -> int:
    """Return the free capacity.

    If `requested_count` rows do not fit and at least 1/8 of the table precedes `start`, first
    move the rows to the front.
    """
    table, start, stop, capacity = (
        row_queue.table,
        row_queue.start,
        row_queue.stop,
        row_queue.table.shape[1],
    )
    if stop[0] + requested_count > capacity and 8 * start[0] >= capacity:
        for column in range(len(table)):
            move_memory(table[column][start[0] : stop[0]], table[column][: stop[0] - start[0]])
        start[0], stop[0] = 0, stop[0] - start[0]
    return capacity - stop[0]


_reclaim_capacity_kernel = GilKernel(reclaim_capacity)


def _copy_array(values: Array, are_codes: bool) -> Array:
    low, high = find_min_max(values) if are_codes and values.size else (-1, 0)
    copy = allocate_pooled(values.shape, np.uint8 if 0 <= low <= high < 256 else values.dtype)
    copy[...] = values
    return copy


def _copy_batch(batch: Batch) -> Batch:
    """Return a deep copy of `batch`. An array that several states share is copied once."""
    copies: dict[object, Array] = {}

    def copy_column(column: Column) -> Column:
        if isinstance(column, RaggedArray):
            return column.as_labels()
        if isinstance(column, Labels):
            return copy_labels(column)
        return None if column is None else copy_array(column)

    def copy_labels(labels: Labels) -> Labels:
        return Labels(copy_array(labels.codes, True), labels.names and list(labels.names))

    def copy_array(column: Array, are_codes: bool = False) -> Array:
        address = column.__array_interface__["data"][0]
        cache_key = address, column.shape, column.strides, column.dtype, are_codes
        if cache_key not in copies:
            copies[cache_key] = _copy_array(column, are_codes)
        return copies[cache_key]

    state_rows = [
        None
        if rows is None
        else Rows(
            tuple(map(copy_column, rows.columns)),
            None if rows.w is None else copy_array(rows.w),
            rows.status,
        )
        for rows in batch.rows
    ]
    result = Batch(state_rows, {name: copy_labels(keys) for name, keys in batch.keys.items()})
    result.is_stored = True
    return result
