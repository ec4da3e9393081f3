"""The states of ranking metrics: the sums, and the pending users not yet added to them."""

from __future__ import annotations

import numpy as np

from ...inputs.labels import Labels
from ...inputs.rows import Batch
from ...inputs.validator import Call
from ...kernels.decorators import Array
from ...state.containers.hash_buckets import hash_units
from ...state.containers.state_set import StateSet, StateSetSlice
from ...state.slots import SLOT, make_slot_range
from ...state.transaction import AUTOCOMMIT, Transaction
from .pending_users import PendingUsers, UserRows


class RankingStateSet(StateSet):
    @classmethod
    def get_update_class(cls) -> type[StateSet]:
        return StateSet

    def get_pending_states(self) -> list[PendingUsers]:
        return [
            state
            for state in self.states
            if isinstance(state, PendingUsers) and state.pending_count
        ]

    def has_pending_rows(self) -> bool:
        return bool(self.get_pending_states())

    def add_users(
        self, source: PendingUsers, users: UserRows | None, group_ids: Array | None = None
    ) -> None:
        """Score `users` and add each to its group, or to its entry in `group_ids`.

        The update is not transactional, so this state set must not be shared.
        """
        if users is None:
            return
        key = source.spec.validator.key
        for chunk in (
            users if group_ids is None else users._replace(group_ids=group_ids)
        ).iter_blocks():
            call = Call("open_users", (chunk,), {})
            ranked = self.state_plan.validators[key].validate_call(call, validate_finite=True)
            rows = [
                spec.extract_rows(ranked, call) if spec.validator.key == key else None
                for spec in self.state_plan.specs
            ]
            keys = {"unit": hash_units(chunk.ids)} if self.has_units else None
            self.stage_update(Batch(rows, keys), chunk.group_ids, AUTOCOMMIT)

    def get_finalized_copy(self) -> RankingStateSet:
        if not self.has_pending_rows():
            return self
        state_slices = [
            None if isinstance(state, PendingUsers) else state.take_groups()
            for state in self.states
        ]
        result = self.create_from_slice(
            StateSetSlice(self.state_plan, state_slices),
            make_slot_range(self.group_count),
            self.group_count,
        )
        for source in self.get_pending_states():
            result.add_users(source, source.take_groups())
        return result

    def stage_finish(self, users: Labels | None, transaction: Transaction) -> int:
        """Stage the finalization of `users`. Return the number of users and rows freed."""
        pending_sets = []
        for source in self.get_pending_states():
            if len(slots := source.find_user_slots(users)):
                pending_sets.append(
                    (source, source.take_users(slots, source.index.get_group_ids(slots)))
                )
                source.stage_remove_users(slots, transaction)
        if not pending_sets:
            return 0
        group_ids = np.unique(
            np.concatenate([user_rows.group_ids for _, user_rows in pending_sets])
        )
        finalized = self.create_empty(self.vocabulary)
        finalized.resize_groups(len(group_ids))
        for source, user_rows in pending_sets:
            finalized.add_users(
                source, user_rows, group_ids.searchsorted(user_rows.group_ids).astype(SLOT)
            )
        self.stage_merge(finalized.take_groups(), group_ids, 1, transaction)
        return sum(
            len(removed.group_ids) + len(removed.scored.items) + len(removed.relevant.items)
            for _, removed in pending_sets
        )
