"""A variable-length list of labels per row, with an optional value per label."""

from __future__ import annotations

import itertools

import numpy as np

from ..kernels.decorators import Array
from .labels import Labels


def compute_offsets(lengths: Array) -> Array:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


class RaggedArray:
    """Row i consists of `items[starts[i] : starts[i + 1]]`."""

    __slots__ = ("items", "starts", "values")

    def __init__(self, starts: Array, items: Labels, values: Array | None = None) -> None:
        self.starts, self.items, self.values = starts, items, values

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __getitem__(self, rows: Array | slice) -> RaggedArray:
        source_starts, lengths = self.starts[:-1][rows], np.diff(self.starts)[rows]
        starts = compute_offsets(lengths)
        entry_indices = np.arange(starts[-1]) + np.repeat(source_starts - starts[:-1], lengths)
        return RaggedArray(
            starts,
            self.items[entry_indices],
            None if self.values is None else self.values[entry_indices],
        )

    def filter_entries(self, entry_mask: Array) -> RaggedArray:
        """Return the same rows with only the entries selected by `entry_mask`."""
        values = None if self.values is None else self.values[entry_mask]
        return RaggedArray(compute_offsets(entry_mask)[self.starts], self.items[entry_mask], values)

    def get_row_indices(self) -> Array:
        """Return the row index of each entry."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def get_row_mask(self, entry_mask: Array) -> Array:
        """Return a mask of the rows that contain an entry selected by `entry_mask`."""
        row_mask = np.zeros(len(self), bool)
        row_mask[np.searchsorted(self.starts, np.flatnonzero(entry_mask), "right") - 1] = True
        return row_mask

    def _iter_bounds(self) -> itertools.pairwise[tuple[int, int]]:
        return itertools.pairwise(self.starts.tolist())

    def as_dicts(self) -> list[dict[object, float]]:
        assert self.values is not None
        items, values = self.items.tolist(), self.values.tolist()
        return [
            dict(zip(items[start:stop], values[start:stop])) for start, stop in self._iter_bounds()
        ]

    def as_labels(self) -> Labels:
        """Convert each row to one label: the tuple of its items, or its only item."""
        items = self.items.tolist()
        return Labels.from_values(
            [
                items[start] if stop == start + 1 else tuple(items[start:stop])
                for start, stop in self._iter_bounds()
            ]
        )

    @staticmethod
    def from_labels(labels: Labels) -> RaggedArray:
        """The inverse of `as_labels`."""
        rows = [row if type(row) is tuple else (row,) for row in labels.tolist()]
        items = Labels.from_values([item for row in rows for item in row])
        return RaggedArray(compute_offsets(np.fromiter(map(len, rows), np.int64, len(rows))), items)
