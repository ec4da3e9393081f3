"""Validated rows, and the filter that decides which rows of a call are counted."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import numpy as np

from ..errors import InputError
from ..kernels import thresholds
from ..kernels.decorators import Array, Kernel
from ..kernels.memory import allocate_pooled
from ..kernels.parallel import map_ranges_parallel
from .arrays import ArrayLike, as_numbers, broadcast_to_rows
from .domains import WEIGHTS, NumericDomain
from .labels import InvalidLabel, Labels
from .ragged_array import RaggedArray

# One element per row, in a form that a window can store.
type Column = Array | Labels | RaggedArray
type Columns = tuple[Column, ...]
InferredSchema = dict[str, int | str | None]

VALID, SKIPPED, MASKED = 0, 1, 2
OMIT_HINT = 'Correct the value, or set nan_policy="omit" to skip such rows.'


def _select_rows[*Types](columns: tuple[*Types], index: Array | slice) -> tuple[*Types]:
    # Each column supports `len` and indexing, but a `TypeVarTuple` cannot have a bound.
    return tuple([column[index] for column in columns])  # type: ignore[index, return-value]


class Rows[*Types]:
    """The input of one state from one call.

    `columns` and `w` contain only the valid rows. `status` has an entry for every row of the
    call, or is None if all are valid. Later rows must match `inferred_schema`. `w` may be a
    broadcast scalar.
    """

    __slots__ = ("columns", "inferred_schema", "shape", "status", "w")

    def __init__(
        self,
        columns: tuple[*Types],
        w: Array | None = None,
        status: Array | None = None,
        inferred_schema: InferredSchema | None = None,
        shape: tuple[int, ...] | None = None,
    ) -> None:
        self.columns, self.w, self.status = columns, w, status
        self.inferred_schema, self.shape = inferred_schema or {}, shape

    def __len__(self) -> int:
        return len(self.columns[0])  # type: ignore[misc]

    @property
    def size(self) -> int:
        """The number of rows in the call, including skipped and masked rows."""
        return len(self.columns[0]) if self.status is None else len(self.status)  # type: ignore[misc]

    def with_columns[*NewTypes](self, *columns: *NewTypes) -> Rows[*NewTypes]:
        """Return the same rows with `columns` replaced."""
        return Rows(columns, self.w, self.status, self.inferred_schema, self.shape)

    def get_call_index(self, valid_index: int) -> int:
        """Convert an index among the valid rows to an index in the call."""
        if self.status is None:
            return int(valid_index)
        return int(np.flatnonzero(self.status == VALID)[valid_index])

    def __getitem__(self, index: Array | slice) -> Rows:
        """Select rows of the call by a slice or a mask."""
        status = self.status
        if status is not None:
            is_selected = np.zeros(len(status), bool)
            is_selected[index] = True
            index, status = is_selected[status == VALID], status[is_selected]
            status = status if status.any() else None
        w = None if self.w is None else self.w[index]
        return Rows(_select_rows(self.columns, index), w, status, self.inferred_schema)

    @staticmethod
    def concatenate(chunks: Sequence[Rows]) -> Rows:
        """Concatenate `chunks` into new arrays that share no memory with them."""
        w = status = None
        if any(chunk.w is not None for chunk in chunks):
            w = np.concatenate(
                [np.ones(len(rows)) if rows.w is None else rows.w for rows in chunks]
            )
        if any(chunk.status is not None for chunk in chunks):
            status = np.concatenate(
                [
                    np.zeros(len(rows), np.int8) if rows.status is None else rows.status
                    for rows in chunks
                ]
            )
        non_empty = [chunk for chunk in chunks if len(chunk)] or chunks[:1]
        columns = tuple(map(np.concatenate, zip(*(chunk.columns for chunk in non_empty))))
        return Rows(columns, w, status)


class Batch:
    """The rows of one call for each state of a metric, and the wrappers' group keys."""

    __slots__ = ("is_prevalidated", "is_stored", "keys", "rows", "shape", "size")

    def __init__(self, rows: list[Rows | None], keys: dict[str, Labels] | None = None) -> None:
        self.rows, self.keys = rows, keys or {}
        self.is_stored = False  # Whether the rows come from a state instead of a call.
        self.is_prevalidated = False  # If True, every state is guaranteed to accept the rows.
        first_rows = next(state_rows for state_rows in rows if state_rows is not None)
        self.size = first_rows.size
        self.shape = first_rows.shape or (self.size,)

    def get_status_mask(self, max_status: int) -> Array | None:
        """Return a mask of rows with status <= `max_status` in any state; None means all."""
        statuses = [rows.status for rows in self.rows if rows is not None]
        if any(status is None for status in statuses):
            return None
        return np.minimum.reduce(statuses) <= max_status  # type: ignore[arg-type]

    def __getitem__(self, index: Array | slice) -> Batch:
        rows = [None if state_rows is None else state_rows[index] for state_rows in self.rows]
        batch = Batch(rows, {name: labels[index] for name, labels in self.keys.items()})
        batch.is_stored = self.is_stored
        return batch


class RowFilter:
    """Applies weights and `nan_policy` to the rows of one call.

    A skipped or masked row raises no error in later checks, regardless of its values.
    """

    __slots__ = ("inferred_schema", "omits_missing", "shape", "size", "status", "w")

    def __init__(self, shape: tuple[int, ...], w: ArrayLike, omits_missing: bool) -> None:
        self.shape, self.omits_missing = shape, omits_missing
        self.size = shape[0] if len(shape) == 1 else int(np.prod(shape))
        self.status: Array | None = None
        self.inferred_schema: InferredSchema = {}
        self.w = None if w is None else self._read_weights(w)

    def _read_weights(self, value: ArrayLike) -> Array | None:
        weights = as_numbers(value, "w")
        is_broadcast = not weights.ndim and thresholds.REPEATED_WEIGHT_ROWS.is_exceeded_by(
            self.size
        )
        if is_broadcast and 0 < weights < np.inf:
            return None if weights == 1 else np.broadcast_to(weights.astype(np.float64), self.size)
        w = broadcast_to_rows(weights, self.shape, "w") if weights.ndim else weights
        if not (w.ndim and w.dtype == np.float64 and w.flags.c_contiguous):
            weights, w = w, allocate_pooled(self.size)
            w[:] = weights
        chunk_counts = map_ranges_parallel(
            lambda start, stop: _count_special_weights(w[start:stop]), len(w), 0.15
        )
        invalid_count, zero_count, one_count = map(sum, zip(*chunk_counts))
        if invalid_count:
            row = int(np.argmin((w >= 0) & (w < np.inf)))
            raise InputError("w", f"is {w[row]}. {WEIGHTS.range_message}", row)
        if zero_count:
            self.mask_rows(w == 0)
        return None if zero_count + one_count == len(w) else w

    def _restrict_to_valid(self, mask: Array) -> Array:
        if mask.ndim > 1:
            mask = np.asarray(mask.any(axis=tuple(range(1, mask.ndim))))
        return mask if self.status is None else mask & (self.status == VALID)

    def _set_status(self, mask: Array, status: int) -> None:
        if (mask := self._restrict_to_valid(mask)).any():
            new_status = mask.view(np.int8) * np.int8(status)
            self.status = new_status if self.status is None else self.status + new_status

    def mask_rows(self, mask: Array) -> None:
        """Exclude rows without counting them in `n_skipped`."""
        self._set_status(mask, MASKED)

    def skip_rows(self, mask: Array) -> None:
        """Exclude rows, and count them in `n_skipped`."""
        self._set_status(mask, SKIPPED)

    def find_first_valid(self, mask: Array) -> int | None:
        """Return the index of the first valid row selected by `mask`, or None."""
        mask = self._restrict_to_valid(mask)
        return int(mask.argmax()) if mask.any() else None

    def reject_rows(self, mask: Array, name: str, message: str) -> None:
        if (row := self.find_first_valid(mask)) is not None:
            raise InputError(name, message, row)

    def handle_missing(self, mask: Array, name: str, message: str = "is missing.") -> None:
        if self.omits_missing:
            self.skip_rows(mask)
        else:
            self.reject_rows(mask, name, f"{message} {OMIT_HINT}")

    def check_finite(self, values: Array, name: str) -> None:
        if not (is_finite := np.isfinite(values)).all():
            self.handle_missing(~is_finite, name, "is missing (NaN) or infinite.")

    def validate_numbers(self, values: Array, domain: NumericDomain, name: str) -> Array:
        """Handle missing values and reject values outside `domain`.

        Returns `values`, with any allowed infinities clipped to the finite range.
        """
        if not (domain.allows_infinite or domain.infinite_message):
            self.check_finite(values, name)
        elif not np.isfinite(values).all():
            self.handle_missing(np.isnan(values), name, "is missing (NaN).")
            if domain.infinite_message:
                self.reject_rows(np.isinf(values), name, domain.infinite_message)
            values = np.clip(values.astype(np.float64), -sys.float_info.max, sys.float_info.max)
        if domain.zero_message:
            self.handle_missing(values == 0, name, domain.zero_message)
        if domain.are_pairs:
            self.reject_rows(values[:, ::2] > values[:, 1::2], name, domain.range_message)
        elif domain.range_message:
            is_out_of_range = (values < np.float64(domain.low)) | (values > np.float64(domain.high))
            self.reject_rows(is_out_of_range, name, domain.range_message)
        return values

    def validate_labels(self, labels: Labels, name: str, hint: str) -> None:
        """Handle missing labels and reject invalid ones."""
        if labels.names is None:
            return
        value_types = set(map(type, labels.names))
        if type(None) in value_types:
            self.handle_missing(labels.match_names(lambda label: label is None), name)
        if InvalidLabel in value_types:
            is_invalid = labels.match_names(lambda label: type(label) is InvalidLabel)
            if (row := self.find_first_valid(is_invalid)) is not None:
                value_repr = next(
                    value.value_repr
                    for value in labels[row : row + 1].tolist()
                    if type(value) is InvalidLabel
                )
                if value_repr not in ("inf", "-inf"):
                    raise InputError(name, f"is {value_repr}, {hint}", row)
                self.handle_missing(
                    labels.match_names(lambda label: label == (value_repr,)), name, "is infinite."
                )
                self.validate_labels(labels, name, hint)

    def copy(self) -> RowFilter:
        other = RowFilter(self.shape, None, self.omits_missing)
        other.w, other.status, other.inferred_schema = self.w, self.status, self.inferred_schema
        return other

    def select_valid_rows[*Types](self, *columns: *Types) -> Rows[*Types]:
        w = self.w
        if self.status is not None:
            valid_indices = np.flatnonzero(self.status == VALID)
            columns = _select_rows(columns, valid_indices)
            w = None if w is None else w[valid_indices]
        return Rows(columns, w, self.status, self.inferred_schema, self.shape)


@Kernel
def _count_special_weights(w: Array) -> tuple[int, int, int]:
    invalid_count = zero_count = one_count = 0
    for i in range(len(w)):
        invalid_count += 1 - ((w[i] >= 0.0) & (w[i] < np.inf))
        zero_count += w[i] == 0.0
        one_count += w[i] == 1.0
    return invalid_count, zero_count, one_count
