"""A trailing time window, stored as one state per time step."""

from __future__ import annotations

import datetime as dt
import time
from collections.abc import Callable, Iterator

import numpy as np

from ..core.execution_plan import KeyValidator, RowIdAllocator
from ..core.metric import Metric, Result
from ..core.stateful_metric import StatefulMetric
from ..core.tabulation import Role, RoleColumns, build_columns
from ..errors import InputError, UsageError
from ..inputs.arrays import ArrayLike, broadcast_to_rows
from ..inputs.domains import Argument, Layout, NumericDomain
from ..inputs.labels import Label, Labels
from ..inputs.rows import Batch
from ..inputs.small_arguments import convert_small_argument
from ..inputs.times import (
    EPOCH,
    MAX_TIMESTAMP,
    MICROSECOND,
    MIN_TIMESTAMP,
    as_seconds,
    read_times,
    validate_duration,
)
from ..inputs.validator import Call
from ..kernels import thresholds
from ..kernels.decorators import Array
from ..state.containers.state_plan import StatePlan
from ..state.containers.state_set import ContainerState
from ..state.containers.time_buckets import TimeWindowState
from ..state.index import find_min_max
from ..state.vocabulary import Vocabulary
from .composite import WindowWrapper
from .keys import broadcast_key, raise_if_invalid_rows
from .regrouping import regroup_metric

# In order of preference.
_STEP_COUNT_CANDIDATES = sorted(range(1, 1001), key=lambda count: (count < 30, abs(count - 60)))


def _format_future_time_error(max_clock_skew: float) -> str:
    return (
        f"is over {max_clock_skew:g} s past the clock. If it is in milliseconds, divide it by "
        "1000; if it is local time, add its time zone; or increase the window's max_ahead."
    )


def _iter_time_errors(times: Array, max_clock_skew: float) -> Iterator[tuple[Array, str]]:
    yield times < MIN_TIMESTAMP, "is missing, or centuries ago. Every row requires a time."
    yield times > (time.time() + max_clock_skew) * 1e6, _format_future_time_error(max_clock_skew)


def validate_times(value: ArrayLike, name: str, max_clock_skew: float) -> Array:
    """Return times in microseconds. Raise if one is missing or too far in the future.

    `max_clock_skew` is the number of seconds by which a time may exceed the system clock.
    """
    times = read_times(value, name)
    for invalid, message in _iter_time_errors(times, max_clock_skew):
        if invalid.any():
            raise InputError(name, message, int(invalid.argmax()) if times.ndim else None)
    return times


def validate_timestamp(now: ArrayLike, max_clock_skew: float) -> int:
    if (timestamp := validate_times(now, "now", max_clock_skew)).ndim:
        raise InputError("now", f"must be one time; got shape {timestamp.shape}.")
    return int(timestamp)


def get_default_max_ahead(period: dt.timedelta) -> dt.timedelta:
    return min(max(period / 10, dt.timedelta(seconds=1)), dt.timedelta(days=1))


class _TimeValidator:
    def __init__(self, step: dt.timedelta, max_ahead: dt.timedelta) -> None:
        self.step, self._max_clock_skew = step // MICROSECOND, max_ahead.total_seconds()

    def _get_valid_range(self) -> NumericDomain:
        """Return the range of valid times, in seconds."""
        return NumericDomain(MIN_TIMESTAMP / 1e6, time.time() + self._max_clock_skew)

    def read_keys(self, call: Call, batch: Batch, row_id_allocator: RowIdAllocator) -> Labels:
        if "t" not in call.keys:
            raise InputError("t", "is required: TimeWindow takes each row's time as t=.")
        raw_times = read_times(call.keys["t"], "t")
        times = (
            broadcast_to_rows(raw_times, batch.shape, "t")
            if raw_times.ndim
            else raw_times.reshape(1)
        )
        min_time, max_time = find_min_max(times) if batch.size else (0, 0)
        max_valid_time = self._get_valid_range().high * 1e6
        if not call.is_prevalidated and (min_time < MIN_TIMESTAMP or max_time > max_valid_time):
            for invalid, message in _iter_time_errors(times, self._max_clock_skew):
                raise_if_invalid_rows(invalid, batch, "t", message)
        steps = np.floor_divide(times, self.step, out=times)
        return Labels(steps if raw_times.ndim else broadcast_key(steps, batch))

    def get_argument_schema(self, call: Call, layer: ContainerState) -> Argument:
        return Argument(Layout.ONE, self._get_valid_range(), allows_broadcast=True, are_times=True)

    def convert_keys(self, vocabulary: Vocabulary, value: ArrayLike) -> ArrayLike:
        if value.__class__ is dt.datetime:
            return value if value.tzinfo is None else as_seconds(value)
        converted = convert_small_argument(value)
        is_numeric = converted.__class__ is np.ndarray and converted.dtype.kind in "if"
        if is_numeric or thresholds.CONVERTED_TIMES.is_exceeded_by(np.size(converted)):
            return converted
        return as_seconds(value)

    def read_timestamp(self, now: ArrayLike) -> int:
        return validate_timestamp(now, self._max_clock_skew)


def _get_default_step(period: dt.timedelta) -> dt.timedelta:
    """Return `period / 60`, or the nearest fraction that is a whole number of microseconds."""
    return next(
        period // step_count
        for step_count in _STEP_COUNT_CANDIDATES
        if not period // MICROSECOND % step_count
    )


class TimeWindow(WindowWrapper):
    """The metric of a trailing period, by the times in `update(..., t=)`.

    Steps are aligned to the epoch, so that windows from different workers can be merged. An
    out-of-order row is added to the step of its timestamp.

    Args:
        period: The window's length, as a timedelta or in seconds.
        step: The interval by which the window advances. None means a 60th of `period`, or the
            nearest fraction that divides it evenly.
        max_ahead: The maximum by which a time may exceed the system clock. A later time raises,
            because it would empty the window. None means a tenth of `period`, but at least a
            second and at most a day.

    >>> window = TimeWindow("mae", period=60)
    >>> window.update([0, 0, 0], [9, 1, 3], t=[0, 70, 80])
    >>> window.get()
    2.0
    """

    def __init__(
        self,
        metric: Metric | str,
        period: ArrayLike,
        step: ArrayLike = None,
        max_ahead: ArrayLike = None,
    ) -> None:
        super().__init__(metric)
        self.period = validate_duration("period", period)
        self.step = validate_duration(
            "step", _get_default_step(self.period) if step is None else step
        )
        if self.period % self.step:
            raise UsageError(
                f"period ({self.period}) must be a whole number of steps ({self.step})."
            )
        max_clock_skew = get_default_max_ahead(self.period) if max_ahead is None else max_ahead
        self.max_ahead = validate_duration("max_ahead", max_clock_skew)
        self._time_validator = _TimeValidator(self.step, self.max_ahead)

    @property
    def n_late(self) -> int:
        """The number of rows that arrived after their step expired. It is not stored or merged."""
        with self._read_state() as state:
            assert isinstance(state, TimeWindowState)
            return state.late_count.item()

    def _create_state(
        self, state_plan: StatePlan, vocabulary: Vocabulary, units: bool = False
    ) -> TimeWindowState:
        inner = self.metric._create_state(state_plan, vocabulary)
        return TimeWindowState(
            inner, self.period // self.step, MAX_TIMESTAMP // self._time_validator.step
        )

    def _get_key_validators(self) -> dict[str, KeyValidator]:
        return {"t": self._time_validator, **super()._get_key_validators()}

    def _get_first_step(self, state: TimeWindowState, now: ArrayLike) -> int:
        newest_step = state.newest_step.item()
        timestamp = (
            newest_step * self._time_validator.step
            if now is None
            else self._time_validator.read_timestamp(now)
        )
        if timestamp + self.max_ahead // MICROSECOND < newest_step * self._time_validator.step:
            raise InputError(
                "now",
                f"is before the newest step ({self._get_step_start(newest_step)}), and older "
                "steps have been evicted.",
            )
        return max(timestamp // self._time_validator.step, newest_step) - state.step_count + 1

    def _get_window_state(self, state: ContainerState, now: ArrayLike) -> ContainerState:
        assert isinstance(state, TimeWindowState)
        first_step = self._get_first_step(state, now)
        if first_step == self._get_first_step(state, None):
            return state.get_current_state()
        return state.collapse_keys(state.index.get_codes() >= first_step)

    def _get_step_start(self, step: int) -> dt.datetime:
        return EPOCH + step * self.step

    def get(self, now: ArrayLike = None) -> Result:
        """Return the value over the period that ends with the newest step, or that of `now`."""
        if now is None:
            return StatefulMetric.get(self)
        with self._read_state() as state:
            return self.metric._compute_state_value(self._get_window_state(state, now))

    def total(self, now: ArrayLike = None) -> StatefulMetric:
        """Return a snapshot of the window, as the unwrapped metric."""
        with self._read_state() as state:
            return self._create_total_snapshot(self._get_window_state(state, now))

    def _get_total_at(self, timestamp: int) -> StatefulMetric:
        """Return the window that ends at `timestamp` (microseconds), or at a later newest step."""
        with self._read_state() as state:
            assert isinstance(state, TimeWindowState)
            first_step = (
                max(timestamp // self._time_validator.step, state.newest_step.item())
                - state.step_count
                + 1
            )
            return self._create_total_snapshot(
                state.collapse_keys(state.index.get_codes() >= first_step)
            )

    def series(self, now: ArrayLike = None) -> dict[dt.datetime, Result]:
        """Return {step start in UTC: value} for the non-empty steps in the window."""
        with self._read_state() as state, np.errstate(all="ignore"):
            assert isinstance(state, TimeWindowState)
            group_ids, _, steps = state.get_sorted_groups()
            in_window = steps.codes >= self._get_first_step(state, now)
            inner = state.reorder_inner(group_ids[in_window]).get_finalized_copy()
            values = self.metric._compute_results(inner) if in_window.any() else []
        return dict(zip(map(self._get_step_start, steps.codes[in_window].tolist()), values))

    def _build_columns(self, series: bool = False) -> RoleColumns:
        if not series:
            return super()._build_columns()
        with self._read_state() as state, np.errstate(all="ignore"):
            assert isinstance(state, TimeWindowState)
            group_ids, _, steps = state.get_sorted_groups()
            inner = state.reorder_inner(group_ids) if len(group_ids) else state.get_current_state()
            rows = self.metric._build_group_rows(inner.get_finalized_copy())
        columns = build_columns(rows, self._metadata)
        step_starts = (steps.codes * self._time_validator.step).astype("M8[us]")
        if not len(group_ids):
            return {
                (Role.INDEX, "time"): step_starts,
                **{column_key: column[:0] for column_key, column in columns.items()},
            }
        return {(Role.INDEX, "time"): step_starts[rows.group_ids], **columns}

    def regroup(self, *by: str | int | Callable[[Label], Label]) -> StatefulMetric:
        """Return a new window whose `GroupBy` has coarser keys."""
        return regroup_metric(self, by)
