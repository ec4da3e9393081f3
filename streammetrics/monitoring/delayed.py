"""A metric whose labels arrive later than its predictions."""

from __future__ import annotations

import math
import threading
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from ..core.custom_metrics import copy_without_state
from ..core.joint_transaction import JointTransaction
from ..core.metadata import NO_METADATA, StateMetadata
from ..core.metric import Metric, Result
from ..core.names import as_metric
from ..core.stateful_metric import StatefulMetric
from ..core.tabulation import RoleColumns
from ..core.update_signatures import strip_key_names
from ..errors import InputError, MergeError, UsageError
from ..inputs.arrays import ArrayLike, broadcast_to_rows, get_shape
from ..inputs.labels import (
    MIN_IDENTITY_CODE,
    Label,
    Labels,
    as_integer,
    parse_integer_ids,
    read_labels,
)
from ..inputs.rows import RowFilter
from ..inputs.times import MAX_TIMESTAMP, MICROSECOND, MIN_TIMESTAMP, validate_duration
from ..inputs.validator import UNSET
from ..kernels import thresholds
from ..kernels.decorators import Array
from ..serialization import codec
from ..serialization.validation import (
    MAX_ROWS,
    Stored,
    require_valid,
    validate_stored_integers,
    validate_stored_labels,
)
from ..state.vocabulary import Vocabulary
from ..wrappers.composite import DelegatingMetric, NestingLevel, raise_if_overrides_bypassed
from ..wrappers.time_window import (
    TimeWindow,
    get_default_max_ahead,
    validate_times,
    validate_timestamp,
)
from .join_inputs import Column, JoinInput
from .join_table import (
    ID,
    LABEL,
    NEWEST_TIME,
    NO_TIME,
    PREDICTION,
    ROW_COUNT,
    TIME,
    VALUES,
    WATERMARK,
)
from .stream_join import StreamJoin, create_duplicate_id_error


class _ValidationCache:
    """Validated labels, keys and value ranges. A single row within them skips validation."""

    def __init__(self, vocabulary: Vocabulary | None = None) -> None:
        self.vocabulary = vocabulary  # The vocabulary of the cached codes.
        self.word_by_value: tuple[dict[Label, int], dict[Label, int]] = {}, {}
        self.low, self.high = [math.inf] * 2, [-math.inf] * 2
        self.word_by_key: dict[Label, int] = {}


class Delayed(DelegatingMetric):
    """Joins labels to predictions by id, in whichever order they arrive.

    Args:
        metric: The metric, name or wrapper that is updated with each pair, at its prediction's
            time.
        wait: The maximum time between a prediction and its label, as a timedelta or in seconds.
        default: The label of a prediction that expires without one. Every row then counts only
            once it expires. With None, a pair counts immediately, and expired rows count in
            `n_unmatched`.

    >>> d = Delayed("mae", wait=60)
    >>> d.predicted(["a", "b"], [2.5, 4.0], t=0)
    >>> d.observed("a", 3.0, t=45)
    >>> d.get(), d.n_pending
    (0.5, 1)
    """

    _nesting_level = NestingLevel.DELAYED

    def __init__(self, metric: Metric | str, wait: ArrayLike, default: ArrayLike = None) -> None:
        inner, self.wait = as_metric(metric), validate_duration("wait", wait)
        if not isinstance(inner, StatefulMetric):
            raise UsageError(f"Delayed cannot hold {type(inner).__name__}.")
        self.metric = inner._create_empty()
        self.default = default.tolist() if hasattr(default, "tolist") else default
        raise_if_overrides_bypassed(self.metric, type(self))
        window = self.metric if isinstance(self.metric, TimeWindow) else None
        if window and default is None and window.period < self.wait:
            message = "the window's period is shorter than wait, so the latest labels never count."
            warnings.warn(message, stacklevel=3)
        max_clock_skew = window.max_ahead if window else get_default_max_ahead(self.wait)
        self._max_clock_skew = max_clock_skew.total_seconds()

    def _post_init(self) -> None:
        super()._post_init()
        self._init_join()

    def _create_join(self) -> StreamJoin:
        return StreamJoin(self.metric, self.wait // MICROSECOND, self.default)

    def _init_join(self) -> None:
        self._lock, self._join, self._validation_cache = (
            threading.RLock(),
            self._create_join(),
            _ValidationCache(),
        )

    def _create_empty(self) -> Self:
        metric = copy_without_state(self)
        metric._init_join()
        return metric

    def _try_add_row(
        self, side: int, row_id: Label, value: ArrayLike, t: ArrayLike, by: Label
    ) -> bool:
        """The fast path for one row of built-in scalars. The caller must hold `_lock`."""
        join, cache = self._join, self._validation_cache
        table, value_type = join.table, value.__class__
        if t.__class__ not in (float, int) or not 0 <= t <= time.time() + self._max_clock_skew:
            return False
        row, words = table.counters.item(ROW_COUNT), table.words
        if row == len(words) or value_type not in (float, int, str, bool):
            return False
        if side == PREDICTION and (join.extra_names or by is not UNSET):
            if (
                by.__class__ not in (int, str, tuple)
                or by not in cache.word_by_key
                or len(join.extra_names) > 1
            ):
                return False
            words[row, VALUES + 1] = cache.word_by_key[by]
        if value in cache.word_by_value[side]:
            words[row, VALUES] = cache.word_by_value[side][value]
        elif value_type is not str and value and cache.low[side] <= value <= cache.high[side]:
            table.floats[row, VALUES] = value
        else:
            return False
        if row_id.__class__ is str:
            words[row, ID] = join.vocabulary.encode_name(as_integer(row_id))
        elif row_id.__class__ is int and MIN_IDENTITY_CODE <= row_id < 1 << 63:
            words[row, ID] = row_id
        else:
            return False
        words[row, TIME] = round(t * 1e6)
        if table.link_rows(side, 1, True) >= 0:
            raise create_duplicate_id_error(row_id, None)
        return True

    def _cache_last_row(self, side: int) -> None:
        """Cache the values of the single row that the batch path has just validated and added."""
        join, cache = self._join, self._validation_cache
        value_count = len(cache.word_by_key) + len(cache.word_by_value[side])
        if cache.vocabulary is not join.vocabulary or thresholds.VALIDATED_VALUES.is_exceeded_by(
            value_count
        ):
            cache = self._validation_cache = _ValidationCache(join.vocabulary)
        words = join.table.words[join.table.row_count - 1]
        join_input = join.decode_rows(words[None], side)
        if side == PREDICTION and join.extra_names == ["by"]:
            cache.word_by_key[join_input.extras["by"].tolist()[0]] = words.item(VALUES + 1)  # type: ignore[index]
        if isinstance(join_input.values, Labels):
            if type(label := join_input.values.tolist()[0]) in (int, str):
                cache.word_by_value[side][label] = words.item(VALUES)
        elif join_input.values.size == 1 and math.isfinite(value := join_input.values.item()):
            cache.low[side], cache.high[side] = (
                min(cache.low[side], value),
                max(cache.high[side], value),
            )
            if not value:
                cache.word_by_value[side][0.0] = 0

    def _add_batch(
        self,
        side: int,
        raw_ids: ArrayLike,
        value: ArrayLike,
        t: ArrayLike,
        w: ArrayLike,
        keys: dict[str, ArrayLike],
    ) -> None:
        ids = parse_integer_ids(read_labels(raw_ids, "id").reshape(-1))
        RowFilter(ids.shape, None, False).validate_labels(ids, "id", "which is not a valid id.")
        if not (row_count := len(ids)):
            return
        times = broadcast_to_rows(validate_times(t, "t", self._max_clock_skew), ids.shape, "t")
        with self._lock:
            validator = self._join.validator
            values = validator.read_values(
                value, side, row_count, is_single_row=not get_shape(raw_ids)
            )
            extras, metadata = (
                validator.read_extras(row_count, w, keys)
                if side == PREDICTION
                else ({}, NO_METADATA)
            )
            self._join.add_rows(JoinInput(ids, times, values, extras), side, metadata)
            if row_count == 1:
                self._cache_last_row(side)

    def predicted(
        self, id: ArrayLike, y_pred: ArrayLike, t: ArrayLike, w: ArrayLike = None,
        by: ArrayLike = UNSET, unit: ArrayLike = UNSET,
    ) -> None:  # fmt: skip
        """Add one prediction or a batch, made at `t`. The other keywords are those of `update`."""
        with self._lock:
            if (
                w is None
                and unit is UNSET
                and self._validation_cache.vocabulary is self._join.vocabulary
            ):
                key_names = self._join.validator.metadata.key_names
                key = strip_key_names(by, key_names, 0) if by.__class__ is dict else by
                if self._try_add_row(PREDICTION, id, y_pred, t, key):
                    return
        keys = {name: value for name, value in (("by", by), ("unit", unit)) if value is not UNSET}
        self._add_batch(PREDICTION, id, y_pred, t, w, keys)

    def observed(self, id: ArrayLike, y_true: ArrayLike, t: ArrayLike) -> None:
        """Add one label or a batch, observed at `t`."""
        with self._lock:
            if self._validation_cache.vocabulary is self._join.vocabulary and self._try_add_row(
                LABEL, id, y_true, t, None
            ):
                return
        self._add_batch(LABEL, id, y_true, t, None, {})

    def _resolve_watermark(self, now: ArrayLike) -> int:
        return max(
            validate_timestamp(now, self._max_clock_skew), self._join.table.counters.item(WATERMARK)
        )

    def advance(self, now: ArrayLike) -> None:
        """Expire rows up to `now`, even if one of the streams is idle."""
        with self._lock:
            self._join.table.counters[WATERMARK] = self._resolve_watermark(now)

    def _flush_join(self) -> StreamJoin:
        with self._lock:
            self._join.emit_joined_rows()
            return self._join

    def _get_metric_at(self, now: ArrayLike) -> StatefulMetric:
        """Return the inner metric as after `advance(now)`, with a window unwrapped. Read-only."""
        with self._lock:
            join = self._flush_join()
            metric, watermark = join.metric, join.table.counters.item(WATERMARK)
            if now is not None:
                prediction_rows, label_rows, _ = join.table.find_due_rows(
                    watermark := self._resolve_watermark(now)
                )
                join.emit_pairs(
                    metric := metric.copy() if len(prediction_rows) else metric,
                    prediction_rows,
                    label_rows,
                )
        if (
            not isinstance(metric, TimeWindow)
            or watermark == NO_TIME
            or now is self.default is None
        ):
            return metric
        return metric._get_total_at(
            watermark - (self.default is not None) * (self.wait // MICROSECOND)
        )

    def get(self, now: ArrayLike = None) -> Result:
        """Return the current value, or the value as after `advance(now)`. No row expires."""
        return self._get_metric_at(now).get()

    def total(self) -> StatefulMetric:
        """Return a copy of the inner metric, which has each row at its prediction's time."""
        return self._flush_join().metric.copy()

    def _count_rows(self) -> tuple[int, int]:
        return self._get_metric_at(None)._count_rows()

    def _build_columns(self, series: bool = False) -> RoleColumns:
        return (self._flush_join().metric if series else self._get_metric_at(None))._build_columns(
            series
        )

    @property
    def n_pending(self) -> int:
        """The number of pending predictions, plus the pending labels without a prediction."""
        with self._lock:
            return self._flush_join().pending_count

    @property
    def n_unmatched(self) -> int:
        """The number of rows that expired without being counted."""
        return self._flush_join().unmatched_count

    def _create_join_snapshot(self) -> _JoinSnapshot:
        with self._lock:
            join = self._flush_join()
            inputs = [_normalize_input(join.get_pending_rows(side)) for side in (PREDICTION, LABEL)]
            clock = join.table.counters[[WATERMARK, NEWEST_TIME, NEWEST_TIME + 1]]
            return _JoinSnapshot(
                join.metric.copy(), inputs, clock, join.unmatched_count, join.validator.metadata
            )

    def _build_join(self, snapshots: list[_JoinSnapshot]) -> StreamJoin:
        """Merge `snapshots`. No row expires, because the watermark is the minimum of theirs."""
        join = self._create_join()
        join.metric.merge(snapshot.metric for snapshot in snapshots)
        join.validator.init_from_metric(join.metric)
        for side in (LABEL, PREDICTION):
            for snapshot in snapshots:
                join.add_rows(
                    snapshot.inputs[side], side, snapshot.metadata, advances_watermark=False
                )
        clocks = np.array(
            [snapshot.clock for snapshot in snapshots if snapshot.clock.max() > NO_TIME]
            or [np.full(3, NO_TIME)]
        )
        join.table.counters[[WATERMARK, NEWEST_TIME, NEWEST_TIME + 1]] = (
            clocks[:, 0].min(),
            *clocks[:, 1:].max(0),
        )
        join.unmatched_count = sum(snapshot.unmatched_count for snapshot in snapshots)
        return join

    def _build_merged_join(self, other_snapshot: _JoinSnapshot) -> StreamJoin:
        try:
            return self._build_join([self._create_join_snapshot(), other_snapshot])
        except InputError as error:
            raise MergeError(f"cannot merge: a pending {error.argument} {error.problem}") from None

    def _stage_join(
        self, build_join: Callable[[], StreamJoin], transaction: JointTransaction
    ) -> None:
        transaction.acquire_lock(self._lock)
        # `setattr` would run Python code during the commit.
        transaction.operations.stage_setitem(vars(self), "_join", build_join())

    def _stage_merge(self, other: Delayed, transaction: JointTransaction) -> None:
        other_snapshot = other._create_join_snapshot()
        self._stage_join(lambda: self._build_merged_join(other_snapshot), transaction)

    def _stage_state_copy(self, other: Delayed, transaction: JointTransaction) -> None:
        other_snapshot = other._create_join_snapshot()
        self._stage_join(lambda: self._build_join([other_snapshot]), transaction)

    def _stage_reset(self, transaction: JointTransaction) -> None:
        self._stage_join(self._create_join, transaction)

    def _serialize_state(self) -> bytes:
        metric, inputs, clock, unmatched_count, _ = self._create_join_snapshot()
        return metric._serialize_state() + codec.encode_value(
            [_dump_inputs(inputs), clock, unmatched_count]
        )

    def _dump_fields(self) -> dict[str, Stored]:
        metric, inputs, clock, unmatched_count, metadata = self._create_join_snapshot()
        return {
            "total": metric._dump_fields(),
            "waiting": _dump_inputs(inputs),
            "clock": clock,
            "unmatched": unmatched_count,
            "notes": metadata.to_stored(),
        }

    def _restore_fields(self, data: Stored) -> None:
        (metric := self.metric._create_empty())._restore_fields(data["total"])
        unmatched_count, clock = (
            data["unmatched"],
            validate_stored_integers(data["clock"], (3,), NO_TIME, MAX_TIMESTAMP),
        )
        require_valid(
            type(unmatched_count) is int and 0 <= unmatched_count <= MAX_ROWS,
            "the unmatched row count is out of range",
        )
        inputs = list(map(_restore_input, data["waiting"]))
        self._join = self._build_join(
            [
                _JoinSnapshot(
                    metric, inputs, clock, unmatched_count, StateMetadata.from_stored(data["notes"])
                )
            ]
        )


class _JoinSnapshot(NamedTuple):
    metric: StatefulMetric
    inputs: list[JoinInput]
    clock: Array  # The watermark, and the newest time of each stream.
    unmatched_count: int
    metadata: StateMetadata


def _normalize_input(join_input: JoinInput) -> JoinInput:
    """Return the rows in canonical order and encoding, so that equal states serialize equally."""
    values = (
        join_input.values.to_canonical().codes
        if isinstance(join_input.values, Labels)
        else join_input.values[:, 0]
    )
    order = np.lexsort((values, join_input.ids.to_canonical().codes, join_input.times))

    def reorder_column(column: Column) -> Column:
        return column[order].to_canonical() if isinstance(column, Labels) else column[order]

    extras = {
        name: reorder_column(extra_column)
        for name, extra_column in sorted(join_input.extras.items())
        if isinstance(extra_column, Labels) or (extra_column != 1).any()
    }
    return JoinInput(
        join_input.ids[order].to_canonical(),
        join_input.times[order],
        reorder_column(join_input.values),
        extras,
    )


def _dump_inputs(inputs: list[JoinInput]) -> Stored:
    return [list(join_input) if len(join_input.ids) else None for join_input in inputs]


def _restore_input(data: Stored) -> JoinInput:
    ids, times, values, extras = data or (
        Labels.from_values([]),
        np.zeros(0, np.int64),
        np.zeros((0, 1)),
        {},
    )
    row_count = len(validate_stored_integers(times, (None,), MIN_TIMESTAMP, MAX_TIMESTAMP))

    def validate_column(column: Stored, max_width: int) -> Column:
        if isinstance(column, Labels):
            return validate_stored_labels(column, (row_count,))
        require_valid(
            column.dtype == np.float64 and column.ndim == 2 and len(column) == row_count,
            "a pending column is not a 2-D float64 array with one row per id",
        )
        require_valid(
            0 < column.shape[1] <= max_width, "the width of a pending column is out of range"
        )
        return column

    require_valid(
        extras.keys() <= {"w", "by", "unit"}, "a pending column has a name other than w, by or unit"
    )
    require_valid(
        all(isinstance(column, Labels) == (name != "w") for name, column in extras.items()),
        "the pending by and unit columns must be labels, and w must be numeric",
    )
    return JoinInput(
        validate_stored_labels(ids, (row_count,)),
        times,
        validate_column(values, 2**31),
        {
            extra_name: validate_column(extra_column, 1)
            for extra_name, extra_column in extras.items()
        },
    )
