"""Describes how a buffered user becomes a per-user value, so that frequent reads are cheap."""

from __future__ import annotations

import math
from typing import NamedTuple

from ...inputs.domains import CallSchema, Layout
from ...inputs.encodings import RankingFunctions, UserEncoding
from ..ranked_hits import JUDGED_RELEVANCE, rank_users
from ..states.user_items import allocate_item_table
from ..user_terms import UserHits, UserTerm, compute_exponential_gain, get_discounts
from .single_relevant_item import count_relative_scores

_EXCLUDE_INDEX = 3
_FUNCTIONS = RankingFunctions(rank_users, count_relative_scores, compute_exponential_gain, UserHits)


class ScoringParameters(NamedTuple):
    """The parameters that determine a user's value for one metric."""

    term: UserTerm
    k: int
    breaks_ties_by_id: bool
    min_relevance: float | None
    is_exponential: bool
    is_pooled: bool
    skips_empty: bool


def describe_user_encoding(
    scoring: ScoringParameters, call_schema: CallSchema
) -> UserEncoding | None:
    arguments = call_schema.arguments
    if call_schema.method != "update" and (
        call_schema.method != "update_scores" or arguments[_EXCLUDE_INDEX].layout != Layout.ABSENT
    ):
        return None
    targets, recommended = arguments[:2]
    min_relevance = scoring.min_relevance or math.nextafter(JUDGED_RELEVANCE, 1.0)
    return UserEncoding(
        **scoring._replace(min_relevance=min_relevance)._asdict(),
        discounts=get_discounts(min(scoring.k, max(targets.width, recommended.width))),
        item_table=allocate_item_table(targets.width),
        functions=_FUNCTIONS,
    )
