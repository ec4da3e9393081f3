"""Validates `update_embeddings` and finds each query's top items without a score matrix.

A float32 matrix product filters the items, in cache-sized tiles and in order of decreasing
norm. Exact scores are computed only for items within its error bound of the k-th best score.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...errors import InputError
from ...inputs.arrays import ArrayLike, as_array, as_numbers, create_shape_error, get_shape
from ...kernels import thresholds
from ...kernels.decorators import Array, Kernel, inline
from ..ranked_hits import Ranker
from ..states.user_items import UserItems, replace_heap_min
from .score_call import ScoreBlock, ScoreCall, find_nonzero_entries

# Outside this range of norms, float32 may overflow or lose precision to underflow.
_MIN_NORM, _MAX_NORM = 1e-12, 1e15
OVERFLOWED = -1


@Kernel
def _compute_dot_products(queries: Array, vectors: Array, rows: Array, out: Array) -> None:
    """Compute `queries[rows[i]] @ vectors[i]` in float64, summing in index order."""
    for i in range(len(out)):
        query, vector, total = queries[rows[i]], vectors[i], 0.0
        for j in range(len(query)):
            total += query[j] * np.float64(vector[j])
        out[i] = total


@inline
def _contains_code(codes: Array, start: int, stop: int, code: int) -> bool:
    while start < stop:
        middle = (start + stop) // 2
        if codes[middle] == code:
            return True
        start, stop = (middle + 1, stop) if codes[middle] < code else (start, middle)
    return False


@inline
def _drop_below(scores: Array, columns: Array, candidate_count: int, cutoff: float) -> int:
    retained_count = 0
    for i in range(candidate_count):
        scores[retained_count], columns[retained_count] = scores[i], columns[i]
        retained_count += scores[i] >= cutoff
    return retained_count


@Kernel
def _filter_tile(
    tile: Array,
    queries: Array,
    columns: Array,
    codes: Array,
    excluded: tuple[Array, ...],
    search_state: tuple[Array, ...],
) -> None:
    heaps, margins, cutoffs, counts, scores, candidate_columns = search_state
    starts, excluded_codes = excluded
    block_size = thresholds.TILE_BLOCK_ITEMS.clamp(tile.shape[1])
    for row in range(len(queries)):
        query = queries[row]
        cutoff = cutoffs[query]
        for offset in range(0, tile.shape[1], block_size):
            block, has_candidate = tile[row, offset : offset + block_size], False
            for j in range(len(block)):
                has_candidate |= block[j] >= cutoff
            for j in range(len(block) * has_candidate):
                if block[j] < cutoff or _contains_code(
                    excluded_codes, starts[query], starts[query + 1], codes[offset + j]
                ):
                    continue
                if block[j] > heaps[query, 0]:
                    replace_heap_min(heaps[query], heaps.shape[1], block[j])
                    cutoff = np.float32(heaps[query, 0] - margins[query])
                if counts[query] == scores.shape[1]:
                    counts[query] = _drop_below(
                        scores[query], candidate_columns[query], counts[query], cutoff
                    )
                if counts[query] == scores.shape[1]:
                    counts[query], cutoff = OVERFLOWED, np.float32(np.inf)
                    break
                scores[query, counts[query]], candidate_columns[query, counts[query]] = (
                    block[j],
                    columns[offset + j],
                )
                counts[query] += 1
        cutoffs[query] = cutoff


def _get_candidate_capacity(depth: int) -> int:
    return 2 * depth + thresholds.EXTRA_CANDIDATES.value


def _compute_norms(vectors: Array) -> Array:
    blocks = thresholds.VECTOR_BLOCK_VALUES.split_range(0, len(vectors), vectors.shape[1])
    chunks = (vectors[block] for block in blocks)
    with np.errstate(all="ignore"):
        squares = [np.einsum("ij,ij->i", chunk, chunk, dtype=np.float64) for chunk in chunks]
    return np.sqrt(np.concatenate([np.zeros(0), *squares]))


def _as_vectors(value: ArrayLike, name: str) -> Array:
    array, null_mask = as_array(value, name)
    return array if array.dtype.kind == "f" and null_mask is None else as_numbers(value, name)


class EmbeddingCall(ScoreCall):
    @property
    def _cost_per_user(self) -> float:
        """Zero, because the matrix product is already multithreaded."""
        return 0.0

    def __init__(
        self,
        args: tuple[ArrayLike, ...],
        omits_missing: bool,
        max_relevance: float,
        keeps_judged: bool,
    ) -> None:
        targets, queries, vectors, items, exclude, w = args
        queries, self._vectors = as_numbers(queries, "queries"), _as_vectors(vectors, "vectors")
        if (
            self._vectors.ndim != 2
            or queries.ndim not in (1, 2)
            or queries.shape[-1:] != self._vectors.shape[1:]
        ):
            raise create_shape_error(
                "queries", queries.shape, f"vectors has shape {self._vectors.shape}"
            )
        if len(get_shape(items)) > 1:
            raise create_shape_error(
                "items", get_shape(items), "one id per row of vectors is expected"
            )
        shape = (*queries.shape[:-1], len(self._vectors))
        super().__init__(
            (targets, np.broadcast_to(np.float32(0), shape), items, exclude, w),
            omits_missing,
            max_relevance,
            keeps_judged,
        )
        self._queries, self._item_norms = np.atleast_2d(queries), _compute_norms(self._vectors)
        for row in np.flatnonzero(~np.isfinite(self._item_norms)):
            if not np.isfinite(self._vectors[row]).all():
                raise InputError("vectors", "contains NaN or an infinite value.", int(row))
        self.row_filter.check_finite(self._queries, "queries")
        self._codes = self._item_codes[0] if len(self._item_codes) else np.arange(shape[-1])
        self._order = np.argsort(-self._item_norms)

    def _try_rank_by_counting(self, ranker: Ranker) -> None:
        """Return None: counting needs all columns, but `_iter_blocks` yields only candidates."""

    def _get_exclusions(self, user_slice: slice) -> tuple[Array, Array]:
        """Return the offsets and the sorted excluded codes of each query."""
        excluded = self._excluded.slice_users(user_slice.start, user_slice.stop)
        if self._exclusion_mask is not None:
            lists = find_nonzero_entries(self._exclusion_mask[user_slice], "exclude")
            excluded = UserItems(lists.starts, self._codes[lists.items.codes], excluded.values)
        return excluded.starts, excluded.items[
            np.lexsort((excluded.items, excluded.get_user_indices()))
        ]

    def _find_candidates(self, user_slice: slice, depth: int) -> tuple[Array, Array, Array]:
        """Return each query's candidate columns, their validity mask and an overflow flag."""
        queries, query_count = self._queries[user_slice], user_slice.stop - user_slice.start
        norms, max_item_norm = _compute_norms(queries), self._item_norms.max()
        relative_error = (queries.shape[1] + 8) * 2.0**-22
        is_safe = (
            (norms >= _MIN_NORM) & (norms <= _MAX_NORM) & (_MIN_NORM <= max_item_norm <= _MAX_NORM)
        )
        cutoffs, counts = (
            np.where(is_safe, -np.inf, np.inf).astype(np.float32),
            np.where(is_safe, 0, OVERFLOWED),
        )
        scores, candidate_columns = (
            np.zeros((query_count, _get_candidate_capacity(depth)), dtype)
            for dtype in (np.float32, np.int32)
        )
        search_state = (
            np.full((query_count, depth), -np.inf, np.float32),
            relative_error * norms * max_item_norm,
            cutoffs,
            counts,
            scores,
            candidate_columns,
        )
        active, excluded = np.flatnonzero(is_safe), self._get_exclusions(user_slice)
        queries_float32, tile_buffer = (
            queries[active].astype(np.float32),
            np.empty(thresholds.TILE_QUERIES.value * thresholds.TILE_ITEMS.value, np.float32),
        )
        for tile_items in thresholds.TILE_ITEMS.split_range(0, len(self._order)):
            columns = self._order[tile_items]
            # By the Cauchy-Schwarz inequality, no later item can score above this bound.
            can_improve = cutoffs[active] <= norms[active] * (
                self._item_norms[columns[0]] * (1 + relative_error)
            )
            if np.count_nonzero(can_improve) <= 0.9 * len(active):
                active, queries_float32 = active[can_improve], queries_float32[can_improve]
            if not len(active):
                break
            vectors, codes = (
                self._vectors.take(columns, 0).astype(np.float32, copy=False),
                self._codes[columns],
            )
            for rows in thresholds.TILE_QUERIES.split_range(0, len(active)):
                tile = tile_buffer[: len(active[rows]) * len(columns)].reshape(-1, len(columns))
                _filter_tile(
                    np.matmul(queries_float32[rows], vectors.T, out=tile),
                    active[rows],
                    columns,
                    codes,
                    excluded,
                    search_state,
                )
        is_candidate = (np.arange(scores.shape[1]) < counts[:, None]) & (scores >= cutoffs[:, None])
        return candidate_columns, is_candidate, counts == OVERFLOWED

    def _compute_exact_scores(self, rows: Array, columns: Array, queries: Array) -> Array:
        out = np.empty(len(rows))
        for block in thresholds.VECTOR_BLOCK_VALUES.split_range(0, len(rows), queries.shape[1]):
            _compute_dot_products(
                queries,
                as_numbers(self._vectors.take(columns[block], 0), "vectors"),
                rows[block],
                out[block],
            )
        return out

    def _score_all_items(self, row: int) -> ScoreBlock:
        columns, user_slice = np.arange(len(self._vectors)), slice(row, row + 1)
        scores = self._compute_exact_scores(
            np.zeros_like(columns), columns, self._queries[user_slice].astype(np.float64)
        )
        return ScoreBlock(
            user_slice, scores[None], self._item_codes, self._slice_exclusion_mask(user_slice)
        )

    def _iter_blocks(self, start: int, stop: int, depth: int) -> Iterator[ScoreBlock]:
        # A duplicate id may occupy several of the top ranks.
        depth += len(self._codes) - len(np.unique(self._codes)) if len(self._item_codes) else 0
        if not thresholds.EXTRA_CANDIDATES.is_exceeded_by(len(self._vectors) - 4 * depth):
            yield from map(self._score_all_items, range(start, stop))
            return
        max_queries = thresholds.QUERY_BLOCK_CANDIDATES.value // _get_candidate_capacity(depth)
        step = max(1, min(thresholds.QUERY_BLOCK_QUERIES.clamp(stop - start), max_queries))
        for block_start in range(start, stop, step):
            user_slice = slice(block_start, min(block_start + step, stop))
            with np.errstate(all="ignore"):
                candidate_columns, is_candidate, has_overflowed = self._find_candidates(
                    user_slice, depth
                )
            rows, columns = np.nonzero(is_candidate)[0], candidate_columns[is_candidate]
            sizes = is_candidate.sum(axis=1)
            is_filled = np.arange(max(sizes.max(), 1)) < sizes[:, None]
            scores, codes = np.full(is_filled.shape, -np.inf), np.zeros(is_filled.shape, np.int64)
            scores[is_filled], codes[is_filled] = (
                self._compute_exact_scores(
                    rows, columns, self._queries[user_slice].astype(np.float64)
                ),
                self._codes[columns],
            )
            next_row = 0
            for row in [*np.flatnonzero(has_overflowed).tolist(), len(scores)]:
                if next_row < row:
                    yield ScoreBlock(
                        slice(block_start + next_row, block_start + row),
                        scores[next_row:row],
                        codes[next_row:row],
                    )
                if row < len(scores):
                    yield self._score_all_items(block_start + row)
                next_row = row + 1
