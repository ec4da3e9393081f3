"""The state of `Rolling`: the last `size` rows of a stream, and their aggregated state."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...errors import RevertError
from ...inputs.labels import Labels
from ...inputs.rows import MASKED, SKIPPED, VALID, Batch, Column, InferredSchema, Rows
from ...kernels import thresholds
from ...kernels.decorators import Array
from ...serialization.validation import (
    MAX_ROWS,
    Stored,
    require_valid,
    validate_stored_floats,
    validate_stored_integers,
    validate_stored_labels,
)
from ..leaf import Leaf
from ..protocol import State
from ..slots import FIRST_GROUP
from ..transaction import AUTOCOMMIT, Transaction
from ..vocabulary import Vocabulary
from .keyed import KeyedState
from .row_queue import RowQueue
from .state_plan import StatePlan
from .state_set import ContainerState, PendingRowsInfo, StateSet


class RollingSlice(NamedTuple):
    rows: Batch | None
    skipped_count: int
    inferred_schema: list[InferredSchema]
    state_plan: StatePlan


class RollingState(ContainerState[RollingSlice]):
    """Keeps the last `size` validated rows. It has one group, and is the outermost state.

    Each row is added to the inner state immediately, which validates it. Evicted rows are
    subtracted before the next read. Buffered rows are prevalidated, so once `size / 2` rows
    have arrived since the last read, they are only enqueued: the inner state becomes stale,
    and the next read rebuilds it.
    """

    size: int
    skipped_count: int
    inner: ContainerState
    row_queue: RowQueue
    unread_count: int
    is_stale: bool

    is_revertible, is_window = False, True

    def __init__(self, inner: ContainerState, size: int) -> None:
        super().__init__(inner.vocabulary)
        inner.resize_groups(1)
        self.group_count, self.size, self.skipped_count, self.inner = 1, size, 0, inner
        self.row_queue = RowQueue(
            [layer.axis for layer in self._list_keyed_layers()], self.vocabulary
        )
        self.unread_count, self.is_stale = 0, False

    @property
    def row_count(self) -> int:
        return min(len(self.row_queue), self.size)

    def create_empty(self, vocabulary: Vocabulary) -> RollingState:
        return RollingState(self.inner.create_empty(vocabulary), self.size)

    def get_state_set(self) -> StateSet:
        return self.inner.get_state_set()

    def list_layers(self) -> list[ContainerState]:
        return [self, *self.inner.list_layers()]

    def _list_keyed_layers(self) -> list[KeyedState]:
        return [layer for layer in self.inner.list_layers() if isinstance(layer, KeyedState)]

    def _get_window_batches(self) -> list[Batch]:
        return self.row_queue.get_row_range(
            len(self.row_queue) - self.row_count, len(self.row_queue)
        )

    def get_window_batch(self) -> Batch | None:
        """Return the rows in the window as one batch, or None if it is empty."""
        self.row_queue.pack_batches()
        return next(iter(self._get_window_batches()), None)

    def _build_inner_state(
        self, batches: list[Batch], inferred_schemas: list[InferredSchema]
    ) -> ContainerState:
        state = self.inner.create_empty(self.vocabulary)
        state.resize_groups(1)
        for batch in batches:
            state.stage_update(batch, None, AUTOCOMMIT)
        state.get_state_set().stage_inferred_schemas(inferred_schemas, AUTOCOMMIT)
        return state

    def stage_update(self, rows: Batch, group_ids: Array | None, transaction: Transaction) -> None:
        valid, skipped_count, is_prevalidated = rows.get_status_mask(VALID), 0, rows.is_prevalidated
        unread_count = self.unread_count + rows.size
        is_deferred = is_prevalidated and (self.is_stale or 2 * unread_count >= self.size)
        if self.is_stale and not is_deferred:
            self.get_current_state()
        if valid is not None:
            unmasked = rows.get_status_mask(SKIPPED)
            skipped_count = (rows.size if unmasked is None else int(unmasked.sum())) - int(
                valid.sum()
            )
            # Validate before filtering, so that an error reports the row index in the
            # original call.
            if not is_prevalidated:
                self.inner.stage_update(rows, None, Transaction())
            rows = rows[valid]
        transaction.stage_setattr(self, "skipped_count", self.skipped_count + skipped_count)
        transaction.stage_setattr(self, "unread_count", self.unread_count + rows.size)
        if rows.size and is_deferred:
            transaction.stage_setattr(self, "is_stale", True)
            self._stage_enqueue(rows, transaction)
        elif rows.size:
            self._stage_valid_rows(rows, [], transaction)

    def _stage_enqueue(self, batch: Batch, transaction: Transaction) -> None:
        fills_window = batch.size >= self.size
        self.row_queue.stage_enqueue(
            batch[-self.size :] if fills_window else batch, fills_window, transaction
        )

    def _stage_valid_rows(
        self, batch: Batch, inferred_schemas: list[InferredSchema], transaction: Transaction
    ) -> None:
        fills_window = batch.size >= self.size
        inner_transaction = Transaction() if fills_window else transaction
        self.inner.stage_update(batch, None, inner_transaction)
        self.get_state_set().stage_inferred_schemas(inferred_schemas, inner_transaction)
        if fills_window:
            inferred_schemas = self.get_state_set().get_persistent_schemas(inner_transaction)
            transaction.stage_setattr(
                self, "inner", self._build_inner_state([batch[-self.size :]], inferred_schemas)
            )
        self._stage_enqueue(batch, transaction)

    def count_expired_rows(self, buffered_rows: PendingRowsInfo) -> int:
        return 0 if buffered_rows.may_be_skipped else max(buffered_rows.row_count - self.size, 0)

    def sync_after_kernels(self) -> bool:
        is_changed, evicted_count = (
            self.inner.sync_after_kernels(),
            len(self.row_queue) - self.row_count,
        )
        if evicted_count <= self.size // 2 or not thresholds.REBUILT_WINDOW_ROWS.is_exceeded_by(
            evicted_count
        ):
            return is_changed
        if self.is_stale:
            self.row_queue.stage_dequeue(evicted_count, transaction := Transaction())
            transaction.commit()
        else:
            self.get_current_state()
        return True

    def prepare_read(self) -> None:
        self.get_current_state()
        self.unread_count = 0

    def get_current_state(self) -> ContainerState:
        evicted_count = len(self.row_queue) - self.row_count
        if not (evicted_count or self.is_stale):
            return self.inner
        transaction = Transaction()
        is_large = thresholds.REBUILT_WINDOW_ROWS.is_exceeded_by(self.size)
        if (
            is_large
            and self.inner.is_revertible
            and not self.is_stale
            and self.size > evicted_count
        ):
            evicted_state = self._build_inner_state(
                self.row_queue.get_row_range(0, evicted_count), []
            )
            self.inner.stage_merge(evicted_state.take_groups(), FIRST_GROUP, -1, transaction)
        else:
            inferred_schemas = self.get_state_set().get_persistent_schemas()
            transaction.stage_setattr(
                self, "inner", self._build_inner_state(self._get_window_batches(), inferred_schemas)
            )
            transaction.stage_setattr(self, "is_stale", False)
        self.row_queue.stage_dequeue(evicted_count, transaction)
        transaction.commit()
        return self.inner

    def get_occupied_mask(self, group_ids: Array | None = None) -> Array:
        is_occupied = bool(self.row_count or self.skipped_count)
        return np.full(1 if group_ids is None else len(group_ids), is_occupied)

    def take_groups(self, group_ids: Array | None = None) -> RollingSlice:
        return RollingSlice(
            self.get_window_batch(),
            self.skipped_count,
            self.get_state_set().get_persistent_schemas(),
            self.get_state_set().state_plan,
        )

    def stage_merge(
        self, rolling_slice: RollingSlice, group_map: Array, sign: int, transaction: Transaction
    ) -> None:
        if sign < 0:
            raise RevertError(
                "a Rolling window cannot be reverted: it does not store the rows that it has "
                "evicted."
            )
        rows, state_plan = rolling_slice.rows, self.get_state_set().state_plan
        # A collection with the same members may order them differently.
        if rows is not None:
            rows = Batch(
                [
                    rows.rows[rolling_slice.state_plan.index_by_key[spec.key]]
                    for spec in state_plan.specs
                ],
                rows.keys,
            )
            rows.is_stored = True
        schemas_by_key = dict(
            zip(
                (spec.key for spec in rolling_slice.state_plan.specs if spec.is_leaf),
                rolling_slice.inferred_schema,
            )
        )
        inferred_schemas = [schemas_by_key[spec.key] for spec in state_plan.specs if spec.is_leaf]
        transaction.stage_setattr(
            self, "skipped_count", self.skipped_count + rolling_slice.skipped_count
        )
        if rows is not None:
            self.get_current_state()
            self._stage_valid_rows(rows, inferred_schemas, transaction)

    def dump_state(self) -> Stored:
        batch = self.get_window_batch()
        return {
            "skipped": self.skipped_count,
            "rows": batch and [_dump_rows(rows) for rows in batch.rows],
            "keys": batch
            and {name: keys.to_canonical() for name, keys in sorted(batch.keys.items())},
        }

    def restore_state(self, data: Stored, group_count: int) -> None:
        skipped_count, batch = data["skipped"], None
        require_valid(
            type(skipped_count) is int and 0 <= skipped_count <= MAX_ROWS,
            "the skipped row count is out of range",
        )
        if data["rows"] is not None:
            state_set = self.get_state_set()
            require_valid(
                len(data["rows"]) == len(state_set.state_plan.specs),
                "rows does not have one entry per state",
            )
            batch = Batch([_restore_rows(*pair) for pair in zip(state_set.states, data["rows"])])
            sizes, valid = (
                {rows.size for rows in batch.rows if rows is not None},
                batch.get_status_mask(VALID),
            )
            require_valid(
                len(sizes) == 1 and batch.size <= self.size,
                "the row counts differ between states, or exceed the window size",
            )
            require_valid(
                valid is None or valid.all(), "the window contains a skipped or masked row"
            )
            for layer in self._list_keyed_layers():
                keys = validate_stored_labels(data["keys"][layer.axis], (batch.size,))
                batch.keys[layer.axis] = layer.validate_stored_keys(keys, are_group_keys=False)
            batch.is_stored = True
        self.skipped_count = skipped_count
        if batch is not None and batch.size:
            self._stage_valid_rows(batch, [], AUTOCOMMIT)

    def count_entries(self) -> int:
        return self.inner.count_entries()

    def count_live_entries(self) -> int:
        return self.inner.count_live_entries() + self.row_count


def _normalize_column(column: Column) -> Column:
    if isinstance(column, Labels):
        return column.to_canonical()
    return column + 0.0 if isinstance(column, np.ndarray) and column.dtype.kind == "f" else column


def _dump_rows(rows: Rows | None) -> Stored:
    if rows is None:
        return None
    return {
        "columns": [_normalize_column(column) for column in rows.columns] if len(rows) else None,
        "w": rows.w,
        "status": rows.status,
    }


def _restore_rows(state: State, data: Stored) -> Rows | None:
    if not isinstance(state, Leaf):
        return None
    columns: tuple[Column, ...] = (np.zeros(0),)
    w, status = data["w"], data["status"]
    if data["columns"] is not None:
        columns = state.validate_columns(tuple(data["columns"]))
    row_count = len(columns[0])
    if w is not None:
        require_valid(
            (validate_stored_floats(w, (row_count,)) > 0).all(), "a weight is not positive"
        )
    if status is not None:
        status = validate_stored_integers(status, (None,), VALID, MASKED).astype(np.int8)
        require_valid(
            np.count_nonzero(status == VALID) == row_count,
            "the number of valid rows in status differs from the column length",
        )
    return Rows(columns, w, status)
