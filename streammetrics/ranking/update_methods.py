"""The additional methods of ranking metrics. Collections and wrappers forward them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import cast

import numpy as np

from ..core.metric import Result
from ..core.stateful_metric import StatefulMetric
from ..errors import UsageError
from ..inputs.arrays import (
    ArrayLike,
    create_shape_error,
    find_column_names,
    get_column_names,
    get_shape,
    is_sequence,
    list_elements,
)
from ..inputs.labels import Label, Labels, as_key, read_labels
from ..inputs.rows import RowFilter
from ..kernels.decorators import Array
from ..state.containers.group_by_state import GroupByState
from ..state.containers.keyed import KeyedState
from ..state.containers.state_plan import StatePlan
from ..state.containers.state_set import ContainerState
from ..state.slots import SLOT
from ..state.vocabulary import Vocabulary
from .states.pending_users import UserRows
from .states.ranking_state_set import RankingStateSet
from .validators.ranking_validator import RankingValidator


def read_ids(ids: ArrayLike, name: str) -> Labels:
    labels = read_labels(list(ids) if isinstance(ids, (Set, Iterator)) else ids, name).reshape(-1)
    RowFilter(labels.shape, None, True).validate_labels(labels, name, "which is not a valid id.")
    return labels


class RankingUpdateMixin(StatefulMetric):
    def _create_state(
        self, state_plan: StatePlan, vocabulary: Vocabulary, units: bool = False
    ) -> ContainerState:
        return RankingStateSet(state_plan, vocabulary, units)

    def _get_forwarded_methods(self) -> Mapping[str, Callable[..., Result]]:
        names = "update_scores", "update_embeddings", "update_rows", "finish", "per_user"
        return {name: getattr(RankingUpdateMixin, name) for name in names}

    def update_scores(
        self, truths: ArrayLike, scores: ArrayLike, items: ArrayLike = None,
        exclude: ArrayLike = None, w: ArrayLike = None, users: ArrayLike = None,
        **keys: ArrayLike,
    ) -> None:  # fmt: skip
        """Add users from a score matrix, which is neither modified nor copied.

        An item that is excluded or has a score of `-inf` is never recommended. If it is
        relevant, it still counts among the user's relevant items.

        Args:
            truths: Ids for each user, as for `update`; a SciPy sparse matrix; or a bool or float
                array of the scores' shape. An integer array of that shape could be ids or grades,
                and raises.
            scores: A dense array or tensor, users x items. NaN and +inf are missing values.
            items: The ids of the columns (1-D), or of each user's own candidates (2-D). By default,
                an item's id is its column index.
            exclude: The items to exclude for each user, in any form that `truths` accepts.
            w: A weight for each user.
            users: Each user's id. If set, the columns may be one chunk of a corpus, and each
                user's top items are stored as log rows.
            keys: `by=`, `t=` and `unit=`, for the wrappers that take them.
        """
        _update_with_scores(self, "update_scores", (truths, scores, items, exclude, w), users, keys)

    def update_embeddings(
        self, truths: ArrayLike, queries: ArrayLike, vectors: ArrayLike, items: ArrayLike = None,
        exclude: ArrayLike = None, users: ArrayLike = None, w: ArrayLike = None, **keys: ArrayLike,
    ) -> None:  # fmt: skip
        """Like `update_scores` on `queries @ vectors.T`, without materializing that matrix.

        A score is the dot product in float64, summed in index order.
        """
        arguments = truths, queries, vectors, items, exclude, w
        _update_with_scores(self, "update_embeddings", arguments, users, keys)

    def update_rows(
        self, user: ArrayLike, item: ArrayLike, score: ArrayLike = None,
        relevance: ArrayLike = None, **keys: ArrayLike,
    ) -> None:  # fmt: skip
        """Add log rows. A user's rows may come in any order, batch or shard, until `finish`.

        Args:
            user: Each row's user, or one user for all rows.
            item: Each row's item. If None, each row is a distinct item.
            score: The model's score, if these rows include it.
            relevance: The item's grade for this user, if these rows include it.
            keys: `by=`, for a `GroupBy`.
        """
        arguments: tuple[ArrayLike, ...] = user, item, score, relevance
        if keys or self._takes_keys:
            self._check_supports_log_rows()
            arguments = self._execution_plan.append_keys(arguments, keys)
        if score is None and relevance is None:
            self._apply_call(self._execution_plan.build_call("update_rows", arguments))
        else:
            self._add_call("update_rows", arguments)

    def finish(self, users: ArrayLike = None) -> None:
        """Finalize `users` (default: all) into the sums, and free their rows.

        This metric must already have all their rows. Later rows with the same id count as a
        new user.
        """
        self._check_supports_log_rows()
        ids = None if users is None else read_ids(users, "users")
        self._finalize_rows(
            lambda state, transaction: _get_ranking_state_set(state).stage_finish(ids, transaction)
        )

    def per_user(self) -> dict[Label, Result]:
        """Return {user: value} for counted pending users. `GroupBy` keys are (group, user)."""
        self._check_supports_log_rows()
        with self._read_state() as state, np.errstate(all="ignore"):
            state_set, group_id_by_key = (
                _get_ranking_state_set(state),
                dict[Label, int](),
            )
            pending_sets = [
                (source, pending)
                for source in state_set.get_pending_states()
                if (pending := source.take_groups())
            ]
            group_ids = [
                np.array(
                    [
                        group_id_by_key.setdefault(user_key, len(group_id_by_key))
                        for user_key in _get_user_keys(state, pending)
                    ],
                    SLOT,
                )
                for _, pending in pending_sets
            ]
            if not group_id_by_key:
                return {}
            per_user_state = RankingStateSet(state_set.state_plan, state_set.vocabulary)
            per_user_state.resize_groups(len(group_id_by_key))
            for (source, users), user_group_ids in zip(pending_sets, group_ids):
                per_user_state.add_users(source, users, user_group_ids)
            valid_counts = np.sum(
                [leaf.get_row_counts()[0] for leaf in per_user_state.list_leaves()], axis=0
            )
            values = self._get_innermost()._compute_results(per_user_state)
        return {
            user: value
            for user, value, count in zip(group_id_by_key, values, valid_counts)
            if count
        }

    def _check_supports_log_rows(self) -> None:
        pass


def _expand_keys_to_rows(
    value: ArrayLike, user_indices: Array, user_count: int, name: str
) -> ArrayLike:
    """Expand the per-user keys in `value` to one key per log row."""
    if isinstance(value, Mapping) or find_column_names(value):
        return {
            column_name: _expand_keys_to_rows(value[column_name], user_indices, user_count, name)
            for column_name in get_column_names(value)
        }
    if type(value) is tuple or not get_shape(value):
        return value
    if is_sequence(value) and type(value[0]) is not tuple and get_shape(value[0]):
        return [_expand_keys_to_rows(column, user_indices, user_count, name) for column in value]
    if len(value) != user_count:
        raise create_shape_error(name, (len(value),), f"there are {user_count} users")
    return read_labels(np.fromiter(list_elements(value), object), name, as_key)[user_indices]


def _update_with_scores(
    metric: RankingUpdateMixin,
    method: str,
    arguments: tuple[ArrayLike, ...],
    users: ArrayLike,
    keys: dict[str, ArrayLike],
) -> None:
    execution_plan = metric._execution_plan
    if users is None:
        metric._add_call(method, execution_plan.append_keys(arguments, keys))
        return
    metric._check_supports_log_rows()
    if arguments[-1] is not None:
        raise UsageError("w= cannot be combined with users=: weights are not defined per chunk.")
    validators = cast("Iterable[RankingValidator]", execution_plan.state_plan.validators.values())
    strictest = functools.reduce(
        lambda merged, other: merged.merge_validator(other),
        sorted(validators, key=lambda validator: validator.omits_missing),
    )
    score_call = strictest.create_score_call(method, arguments)
    ids, user_count = read_labels(users, "users").reshape(-1), score_call.row_filter.size
    if len(ids) != user_count:
        raise create_shape_error("users", ids.shape, f"there are {user_count} users")
    RowFilter(ids.shape, None, False).validate_labels(ids, "users", "which is not a valid id.")
    user_indices, *columns = score_call.to_log_rows(strictest.ranker.depth)
    keys = {
        name: _expand_keys_to_rows(value, user_indices, user_count, name)
        for name, value in keys.items()
    }
    call = execution_plan.build_call(
        "update_rows", execution_plan.append_keys((ids[user_indices], *columns), keys)
    )
    # As in buffered rows, NaN marks an absent score or relevance.
    metric._apply_call(call._replace(is_prevalidated=True))


def _get_ranking_state_set(state: ContainerState) -> RankingStateSet:
    state_set = state.get_state_set()
    assert isinstance(state_set, RankingStateSet)
    return state_set


def _get_user_keys(state: ContainerState, users: UserRows) -> list[Label]:
    if not isinstance(state, GroupByState):
        return users.ids.tolist()
    group_ids = (
        state.inner.index.get_group_ids(users.group_ids)
        if isinstance(state.inner, KeyedState)
        else users.group_ids
    )
    return list(zip(state.get_keys(group_ids).tolist(), users.ids.tolist()))
