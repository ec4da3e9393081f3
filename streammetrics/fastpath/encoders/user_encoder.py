"""Encodes buffered users as per-user metric values, so that frequent reads are cheap."""

from __future__ import annotations

import functools

import numpy as np

from ...inputs.domains import CallSchema, Layout
from ...inputs.encodings import RankingFunctions, UserEncoding
from ...kernels.decorators import CFunction, Compiled, FunctionPointer, Pointer, inline
from ...kernels.intrinsics import call, scratch
from ...kernels.structs import Floats, FloatTable, Ints, IntTable, Slots
from ...state.index import HASH_SEED
from ..buffer.columns import VECTOR, get_buffer_column, get_first_buffered_row
from ..kernels.block_abi import Block, get_float_column
from .encoder import Encoder

_TARGETS, _RECOMMENDED = 0, 1
# Row indices of `UserEncoder.integers` and `floats`, and indices of `counts`.
_TIE_START, _TIE_SIZE, _RANK, _USER_ITEMS, _TOP, _COLUMNS, _INTEGER_ROWS = range(7)
_GAIN, _IDEAL, _RELEVANCE, _USER_RELEVANCE, _FLOAT_ROWS = range(5)
_HIT_COUNT, _RELEVANT_COUNT, _TOP_COUNT = range(3)


class UserEncoder(Encoder):
    k: int
    breaks_ties_by_id: bool
    min_relevance: float
    is_exponential: bool
    is_pooled: bool
    skips_empty: bool
    discounts: Floats
    # The address of a function (encoder, buffer_address, row) that ranks one user into the
    # arrays below.
    rank_fn: FunctionPointer
    integers: IntTable
    floats: FloatTable
    counts: Ints
    table: Slots
    seed: int

    def __init__(self, encoding: UserEncoding, call_schema: CallSchema) -> None:
        targets, recommended = call_schema.arguments[_TARGETS], call_schema.arguments[_RECOMMENDED]
        self.k, self.breaks_ties_by_id = encoding.k, encoding.breaks_ties_by_id
        self.min_relevance, self.is_exponential = encoding.min_relevance, encoding.is_exponential
        self.is_pooled, self.skips_empty = encoding.is_pooled, encoding.skips_empty
        self.discounts, self.table, self.seed = encoding.discounts, encoding.item_table, HASH_SEED
        max_length, functions = max(targets.width, recommended.width), encoding.functions
        self.integers = np.tile(np.arange(max_length), (_INTEGER_ROWS, 1))
        self.floats, self.counts = np.empty((_FLOAT_ROWS, targets.width)), np.empty(3, np.int64)
        self.rank_fn = (
            _build_single_target_ranker(functions.count_relative_scores)
            if targets.layout == Layout.ONE
            else _build_target_list_ranker(functions.rank_users)
        ).address
        self.routine = _build_encode_function(encoding.term, functions).address


@functools.cache
def _build_single_target_ranker(count_relative_scores: Compiled) -> CFunction:
    def rank_single_target(encoder: UserEncoder, buffer_address: Pointer, row: int, _: int) -> int:
        recommended, integers, counts = (
            get_buffer_column(buffer_address, _RECOMMENDED),
            encoder.integers,
            encoder.counts,
        )
        scores, target = (
            recommended.numbers[row * recommended.width :],
            get_buffer_column(buffer_address, _TARGETS).codes[row],
        )
        higher_count, tied_count, later_tied_count, _ = count_relative_scores(
            scores[: recommended.width], target
        )
        integers[_TIE_START, 0], integers[_TIE_SIZE, 0], integers[_RANK, 0] = (
            higher_count,
            tied_count,
            higher_count + later_tied_count,
        )
        encoder.floats[_GAIN, 0] = encoder.floats[_IDEAL, 0] = 1.0
        counts[_RELEVANT_COUNT] = encoder.min_relevance <= 1.0
        counts[_HIT_COUNT] = counts[_RELEVANT_COUNT] * (higher_count < encoder.k)
        counts[_TOP_COUNT] = recommended.width if recommended.width < encoder.k else encoder.k
        return True

    return CFunction(rank_single_target)


@functools.cache
def _build_target_list_ranker(rank_users: Compiled) -> CFunction:
    def rank_target_list(encoder: UserEncoder, buffer_address: Pointer, row: int, _: int) -> int:
        targets, recommended = (
            get_buffer_column(buffer_address, _TARGETS),
            get_buffer_column(buffer_address, _RECOMMENDED),
        )
        integers, floats, counts, starts = (
            encoder.integers,
            encoder.floats,
            encoder.counts,
            scratch(),
        )
        has_scores, offset, target_count = (
            recommended.layout == VECTOR,
            row * recommended.width,
            targets.lengths[row],
        )
        items = integers[_COLUMNS] if has_scores else recommended.codes[offset:]
        starts[0] = starts[2] = 0
        starts[1], starts[3] = (
            recommended.width if has_scores else recommended.lengths[row],
            target_count,
        )
        for i in range(target_count):
            relevance = targets.numbers[row * targets.width + i]
            floats[_RELEVANCE, i] = relevance if relevance >= encoder.min_relevance else 0.0
        rank_users(
            (starts[:2], items, recommended.numbers[offset : offset + recommended.width]),
            items,
            (starts[2:4], targets.codes[row * targets.width :], floats[_RELEVANCE]),
            encoder.k,
            (encoder.table, integers[_USER_ITEMS], floats[_USER_RELEVANCE], integers[_TOP]),
            encoder.seed,
            (
                counts[_HIT_COUNT:],
                floats[_GAIN],
                integers[_TIE_START],
                integers[_TIE_SIZE],
                integers[_RANK],
                counts[_RELEVANT_COUNT:],
                floats[_IDEAL],
                counts[_TOP_COUNT:],
                counts[:0],
            ),
        )
        return True

    return CFunction(rank_target_list)


@inline
def _get_ranked_user(encoder: UserEncoder) -> tuple[Ints, Ints, Floats, Floats, bool]:
    """Return the last ranked user's tie starts, tie sizes, gains and ideal gains, and whether the
    order of its tied hits is irrelevant.
    """
    integers, floats, counts = encoder.integers, encoder.floats, encoder.counts
    tie_start = integers[_RANK if encoder.breaks_ties_by_id else _TIE_START][: counts[_HIT_COUNT]]
    tie_size, gain = integers[_TIE_SIZE][: len(tie_start)], floats[_GAIN][: len(tie_start)]
    ideal, is_order_invariant = floats[_IDEAL][: counts[_RELEVANT_COUNT]], True
    for i in range(len(tie_start)):
        tie_size[i] = 1 if encoder.breaks_ties_by_id else tie_size[i]
        is_order_invariant &= (
            encoder.breaks_ties_by_id
            or not i
            or tie_start[i] != tie_start[i - 1]
            or gain[i] == gain[i - 1]
        )
    return tie_start, tie_size, gain, ideal, is_order_invariant


@functools.cache
def _build_encode_function(term: Compiled, functions: RankingFunctions) -> CFunction:
    compute_gain, create_user_hits = functions.compute_exponential_gain, functions.create_user_hits

    def encode_users(encoder: UserEncoder, buffer_address: Pointer, block: Block) -> int:
        for i in range(block.row_count):
            call(
                encoder.rank_fn,
                encoder,
                buffer_address,
                get_first_buffered_row(buffer_address) + i,
                0,
            )
            tie_start, tie_size, gain, ideal, is_order_invariant = _get_ranked_user(encoder)
            if not is_order_invariant or (encoder.skips_empty and not len(ideal)):
                return i
            for gains in (gain, ideal):
                for j in range(len(gains) if encoder.is_exponential else 0):
                    gains[j] = compute_gain(gains[j])
            top_count = encoder.counts[_TOP_COUNT]
            user = create_user_hits(
                tie_start, tie_size, gain, ideal, len(ideal), top_count, encoder.discounts
            )
            get_float_column(block, 1)[i], denominator = term(user, encoder.k)
            if encoder.is_pooled:
                get_float_column(block, 2)[i] = denominator
        return block.row_count

    return CFunction(encode_users)
