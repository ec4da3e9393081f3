"""Validates the arguments of `update_scores`, and ranks its users in blocks of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...errors import InputTypeError
from ...inputs import arrays
from ...inputs.arrays import (
    ArrayLike,
    as_array,
    as_numbers,
    create_shape_error,
    get_library_name,
    get_shape,
)
from ...inputs.labels import Labels, read_labels
from ...inputs.ragged_array import RaggedArray, compute_offsets
from ...inputs.rows import VALID, RowFilter
from ...kernels import thresholds
from ...kernels.decorators import Array
from ...kernels.parallel import map_ranges_parallel
from ...state.index import HASH_SEED
from ...state.vocabulary import Vocabulary
from ..ranked_hits import RankedHits, Ranker
from ..states.user_items import UserItems, allocate_item_table
from .id_lists import PADDING, check_same_id_type, encode_id_lists, read_id_lists, validate_id_lists
from .single_relevant_item import rank_by_counting
from .top_scores import select_top_items

_NO_ITEMS = np.zeros((0, 0), np.int64)
_NO_MASK = np.zeros((0, 0), bool)


_split_row_blocks = thresholds.SCORE_BLOCK_VALUES.split_range


def _as_matrix(value: ArrayLike, name: str) -> ArrayLike:
    """Convert `value` to a row-sliceable matrix, without copying an array or a tensor."""
    if get_library_name(value) == "torch":
        is_read_in_place = value.is_cpu and value.itemsize >= 4 and not value.is_neg()
        return as_array(value, name)[0] if is_read_in_place else value.detach()
    return (
        np.asanyarray(value)
        if isinstance(value, np.ndarray) and not isinstance(value, np.matrix)
        else as_numbers(value, name)
    )


def _is_dense(value: ArrayLike, shape: tuple[int, ...], name: str) -> bool:
    """Return whether `value` has one entry per score instead of lists of ids."""
    if hasattr(value, "tocsr") or get_shape(value) != shape or not all(shape):
        return False
    if isinstance(value, (list, tuple)):
        if any(get_shape(row) != shape[1:] for row in value):
            return False
        first_row = as_array(value[0], name)[0].tolist()
        if isinstance(first_row[0], (bool, float)):
            return True
        if isinstance(first_row[0], str) or all(
            len(set(as_array(row, name)[0].tolist())) == shape[1] for row in value
        ):
            return False
    elif "sparse" in str(getattr(value, "layout", "")):
        raise InputTypeError(
            name, "is a sparse tensor, expected a dense one or a SciPy sparse matrix."
        )
    elif (dtype_kind := as_array(value[:1], name)[0].dtype.kind) not in "iu":
        return dtype_kind not in "OUST"
    raise InputTypeError(
        name,
        "is an integer array of the scores' shape, which could contain ids or grades. "
        "Convert it to bool or float, or pass a list of sets.",
    )


def find_nonzero_entries(matrix: ArrayLike, name: str) -> RaggedArray:
    """Return the column indices and values of the nonzero entries of a dense `matrix`."""
    user_count, width = matrix.shape
    if arrays.is_on_device(matrix):
        rows, columns = (index.numpy(force=True) for index in matrix.nonzero(as_tuple=True))
        return RaggedArray(
            compute_offsets(np.bincount(rows, minlength=user_count)),
            Labels(columns),
            as_numbers(matrix[matrix != 0], name),
        )
    flat_indices, values = [np.zeros(0, np.int64)], [np.zeros(0)]
    for user_slice in _split_row_blocks(0, user_count, width):
        block, null_mask = as_array(matrix[user_slice], name)
        block = (
            block
            if block.dtype == bool and null_mask is None
            else as_numbers(matrix[user_slice], name)
        ).ravel()
        nonzero_indices = np.flatnonzero(block if block.dtype == bool else block != 0)
        flat_indices.append(nonzero_indices + user_slice.start * width)
        values.append(block[nonzero_indices])
    rows, columns = np.divmod(np.concatenate(flat_indices), width)
    return RaggedArray(
        compute_offsets(np.bincount(rows, minlength=user_count)),
        Labels(columns),
        np.concatenate(values),
    )


class ScoreBlock(NamedTuple):
    """The scores of a range of users. `items` has one row per user, one shared or none."""

    users: slice
    scores: Array
    items: Array
    exclusion_mask: Array = _NO_MASK


class ScoreCall:
    """The validated arguments of one `update_scores` call."""

    def __init__(
        self,
        args: tuple[ArrayLike, ...],
        omits_missing: bool,
        max_relevance: float,
        keeps_judged: bool,
    ) -> None:
        targets, scores, items, exclude, w = args
        if hasattr(scores, "tocsr"):
            raise InputTypeError("scores", "is sparse. Pass a dense matrix, or use update_rows.")
        self._scores = _as_matrix(scores, "scores")
        if self._scores.ndim == 1 and (len(self._scores) or get_shape(targets) != (0,)):
            self._scores, targets = self._scores[None], _add_user_axis(targets)
            exclude = None if exclude is None else _add_user_axis(exclude)
        elif self._scores.ndim == 1:
            self._scores = self._scores.reshape(0, 0)
        if self._scores.ndim != 2:
            raise create_shape_error("scores", self._scores.shape, "it must be users x items")
        self._shape = user_count, _ = tuple(self._scores.shape)
        self.row_filter, self.vocabulary = RowFilter((user_count,), w, omits_missing), Vocabulary()
        self._items, self._has_padding = self._read_items(items)
        relevant = self._read_lists(targets, "truths", max_relevance)
        self._exclusion_mask = None
        if (
            exclude is not None
            and _is_dense(exclude, self._shape, "exclude")
            and not arrays.is_on_device(self._scores)
        ):
            self._exclusion_mask, exclude = _as_matrix(exclude, "exclude"), None
        excluded = RaggedArray(np.zeros(user_count + 1, np.int64), Labels(np.zeros(0, np.int64)))
        if exclude is not None:
            excluded = self._read_lists(exclude, "exclude", np.inf)
        if excluded.values is not None:
            excluded = excluded.filter_entries(excluded.values != 0)
        item_arguments = {} if self._items is None else {"items": self._items}
        check_same_id_type(truths=relevant.items, exclude=excluded.items, **item_arguments)
        self._relevant, self._excluded = (
            encode_id_lists(
                relevant, self.vocabulary, has_relevance=True, keeps_judged=keeps_judged
            ),
            encode_id_lists(excluded, self.vocabulary),
        )
        self._item_codes = _NO_ITEMS if self._items is None else self.vocabulary.encode(self._items)

    def _read_items(self, value: ArrayLike) -> tuple[Labels | None, bool]:
        if value is None:
            return None, False
        items = read_labels(value, "items")
        if items.shape not in (self._shape, self._shape[1:]):
            raise create_shape_error("items", items.shape, f"scores has shape {self._shape}")
        if len(items.shape) == 2:
            flat = RaggedArray(np.arange(self._shape[0] + 1) * self._shape[1], items.reshape(-1))
            validate_id_lists(flat, self.row_filter, "items")
            return items, items.names is None and not isinstance(value, (list, tuple))
        validate_id_lists(
            RaggedArray(np.arange(len(items) + 1), items),
            RowFilter(items.shape, None, False),
            "items",
        )
        return items.reshape(1, len(items)), False

    def _read_lists(self, value: ArrayLike, name: str, max_relevance: float) -> RaggedArray:
        is_column_indexed = hasattr(value, "tocsr")
        if is_column_indexed and value.shape != self._shape:
            raise create_shape_error(name, value.shape, f"scores has shape {self._shape}")
        if _is_dense(value, self._shape, name):
            lists, is_column_indexed = find_nonzero_entries(_as_matrix(value, name), name), True
        else:
            lists = read_id_lists(value, name)
        validate_id_lists(lists, self.row_filter, name, max_relevance)
        if self._items is not None and is_column_indexed:
            rows = (
                np.repeat(np.arange(len(lists)), np.diff(lists.starts))
                if len(self._items) > 1
                else 0
            )
            lists = RaggedArray(lists.starts, self._items[rows, lists.items.codes], lists.values)
            if self._has_padding and lists.values is not None:
                lists = lists.filter_entries(lists.items.codes != PADDING)
        elif self._items is None and not is_column_indexed:
            width, items = self._shape[1], lists.items
            if items.names is None:
                is_out_of_range = (items.codes < 0) | (items.codes >= width)
            else:
                is_out_of_range = items.match_names(
                    lambda item: type(item) is not int or not 0 <= item < width
                )
            if is_out_of_range.any():
                message = (
                    f"contains an id that is not an index of the {width} columns. "
                    "Pass the column ids as items=."
                )
                self.row_filter.reject_rows(lists.get_row_mask(is_out_of_range), name, message)
        return lists

    def _reduce_on_device(self, depth: int) -> None:
        """Keep only the columns that can reach the top k, to minimize the copy to the host."""
        scores, (user_count, width) = self._scores, self._shape
        codes = self._item_codes
        if (
            len(codes) > 1
            or not user_count
            or not width
            or (len(codes) and len(np.unique(codes)) < width)
        ):
            return  # With duplicate ids, one excluded id could mask several columns.
        kth_score = scores.topk(min(width, depth + self._excluded.get_max_length()), dim=1).values[
            :, -1:
        ]
        column_count = (~(scores < kth_score) & ~scores.isneginf()).sum(1).max()
        self._scores, columns = scores.topk(max(int(column_count), 1), dim=1)
        columns = columns.numpy(force=True)
        self._item_codes = codes[0][columns] if len(codes) else columns

    @property
    def _cost_per_user(self) -> float:
        return 500 + self._scores.shape[1] / 10

    def has_unlisted_target(self) -> bool:
        """Return whether a relevant item is absent from `items`."""
        codes, relevant = self._item_codes, self._relevant
        is_relevant = relevant.values >= 1e-300
        if len(codes) < 2:
            return len(codes) > 0 and not np.isin(relevant.items[is_relevant], codes).all()
        rows, items = relevant.get_user_indices()[is_relevant], relevant.items[is_relevant]
        blocks = _split_row_blocks(0, len(rows), codes.shape[1])
        return not all(
            (codes[rows[block]] == items[block, None]).any(axis=1).all() for block in blocks
        )

    def _map_top_items[T](self, depth: int, callback: Callable[[UserItems, int], T]) -> list[T]:
        """Call `callback(top_items, first_user)` for each block of users.

        `callback` must not retain `top_items`, whose memory is reused.
        """
        if arrays.is_on_device(self._scores):
            self._reduce_on_device(depth)
        has_invalid_score = np.zeros(user_count := len(self._scores), bool)
        chunks = map_ranges_parallel(
            lambda start, stop: [
                callback(*block)
                for block in self._iter_top_items(start, stop, depth, has_invalid_score)
            ],
            user_count,
            self._cost_per_user,
        )
        self.row_filter.handle_missing(has_invalid_score, "scores", "contains NaN or +inf.")
        return [result for chunk in chunks for result in chunk]

    def rank_items(self, ranker: Ranker) -> RankedHits:
        def rank_block(top_items: UserItems, first_user: int) -> RankedHits:
            relevant = self._relevant.slice_users(
                first_user, first_user + len(top_items.starts) - 1
            )
            return ranker.rank_items(top_items, relevant, self.vocabulary)

        if (ranked_hits := self._try_rank_by_counting(ranker)) is not None:
            return ranked_hits
        empty_items = self._relevant.slice_users(0, 0)
        return RankedHits.concatenate(
            self._map_top_items(ranker.depth, rank_block) or [rank_block(empty_items, 0)]
        )

    def _try_rank_by_counting(self, ranker: Ranker) -> RankedHits | None:
        """Rank by counting if ids are columns, none is excluded and each user has one target."""
        targets, user_count = self._relevant, self._shape[0]
        can_count = not (
            len(self._item_codes) or len(self._excluded.items) or ranker.keeps_top_items
        )
        if not (
            can_count
            and user_count
            and len(targets.items) == user_count
            and self.row_filter.status is None
        ):
            return None
        if self._exclusion_mask is not None or arrays.is_on_device(self._scores):
            return None
        if targets.get_max_length() > 1 or not targets.values.all():
            return None

        def rank_block(start: int, stop: int) -> list[RankedHits | None]:
            return [
                rank_by_counting(scores, targets.items[users], targets.values[users], ranker.depth)
                for users, scores, _, _ in self._iter_blocks(start, stop, ranker.depth)
            ]

        chunks = [
            hits
            for chunk in map_ranges_parallel(rank_block, user_count, 10 + self._shape[1] / 8)
            for hits in chunk
        ]
        return RankedHits.concatenate(list(filter(None, chunks))) if all(chunks) else None

    def to_log_rows(self, depth: int) -> tuple[Array, Labels, Array, Array]:
        """Return top scores and targets as (user index, item, score, relevance) columns.

        Each row has a score or a relevance; the other is NaN.
        """
        chunks = self._map_top_items(
            depth,
            lambda top_items, first_user: (
                top_items.get_user_indices() + first_user,
                top_items.items.copy(),
                top_items.values.copy(),
            ),
        )
        scored_count, targets = sum(len(chunk[0]) for chunk in chunks), self._relevant
        chunks.append((targets.get_user_indices(), targets.items, targets.values))
        # Add a -inf row per user, so that every user becomes pending.
        if len(all_users := np.arange(self._shape[0])) and self._shape[1]:
            item = self._item_codes.max() if len(self._item_codes) else 0
            chunks.append(
                (all_users, np.full(len(all_users), item), np.full(len(all_users), -np.inf))
            )
        rows, codes, values = map(np.concatenate, zip(*chunks))
        is_relevance = np.zeros(len(rows), bool)
        is_relevance[scored_count : scored_count + len(targets.items)] = True
        selection = (
            slice(None) if self.row_filter.status is None else self.row_filter.status[rows] == VALID
        )
        scores, relevance = (
            np.where(is_relevance, np.nan, values),
            np.where(is_relevance, values, np.nan),
        )
        return (
            rows[selection],
            self.vocabulary.decode(codes[selection]),
            scores[selection],
            relevance[selection],
        )

    def _slice_exclusion_mask(self, user_slice: slice) -> Array:
        if self._exclusion_mask is None:
            return _NO_MASK
        return np.ascontiguousarray(as_array(self._exclusion_mask[user_slice] != 0, "exclude")[0])

    def _iter_blocks(self, start: int, stop: int, depth: int) -> Iterator[ScoreBlock]:
        """Yield one block if the scores can be read in place, else convert them in blocks."""
        in_place = (
            self._exclusion_mask is None and type(self._scores) is np.ndarray and start < stop
        )
        if in_place:
            rows = self._scores[start : start + 2]
            in_place = rows.flags.c_contiguous and rows.dtype in (arrays.FLOAT32, arrays.FLOAT64)
        for user_slice in (
            [slice(start, stop)]
            if in_place
            else _split_row_blocks(start, stop, self._scores.shape[1])
        ):
            scores = np.ascontiguousarray(as_numbers(self._scores[user_slice], "scores"))
            items = self._item_codes[user_slice] if len(self._item_codes) > 1 else self._item_codes
            yield ScoreBlock(user_slice, scores, items, self._slice_exclusion_mask(user_slice))

    def _iter_top_items(
        self, start: int, stop: int, depth: int, has_invalid_score: Array
    ) -> Iterator[tuple[UserItems, int]]:
        width = self._scores.shape[1]
        capacity = width + thresholds.CANDIDATE_BLOCK_VALUES.clamp((stop - start) * width)
        out = np.zeros(stop - start + 1, np.int64), np.empty(capacity, np.int64), np.empty(capacity)
        table = allocate_item_table(self._excluded.get_max_length())
        for user_slice, scores, items, exclusion_mask in self._iter_blocks(start, stop, depth):
            excluded = (
                self._excluded.starts[user_slice.start : user_slice.stop + 1],
                self._excluded.items,
            )
            scratch = np.empty(min(depth, width + 1), scores.dtype), table
            min_score, next_row = float(np.finfo(scores.dtype).min), 0
            while next_row < len(scores):
                count = select_top_items(
                    scores, next_row, items, self._has_padding, exclusion_mask, excluded,
                    min_score, scratch, HASH_SEED, out, has_invalid_score[user_slice],
                )  # fmt: skip
                yield UserItems(*out).slice_users(0, count), user_slice.start + next_row
                next_row += count


def _add_user_axis(value: ArrayLike) -> ArrayLike:
    if hasattr(value, "tocsr"):
        return value.reshape(1, -1)
    return (
        value[None]
        if hasattr(value, "__array__")
        and get_shape(value)
        and get_library_name(value) in ("", "torch")
        else [value]
    )
