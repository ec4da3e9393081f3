"""A metric for each group."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from ..core.execution_plan import KeyValidator, RowIdAllocator
from ..core.metric import Metric, Result
from ..core.stateful_metric import StatefulMetric
from ..core.tabulation import GroupRows
from ..errors import InputError
from ..inputs.domains import Argument
from ..inputs.labels import Label, Labels, as_key, encode_bool_parts, get_bool_parts, sort_keys
from ..inputs.rows import Batch
from ..inputs.validator import Call
from ..state.containers.dirty_groups import END_OF_GROUPS, DirtyGroupIterator, toggle_empty_marker
from ..state.containers.group_by_state import GroupByState
from ..state.containers.state_plan import StatePlan
from ..state.containers.state_set import ContainerState
from ..state.view import ReadGuard, StaleViewError, View, get_private_guard
from ..state.vocabulary import Vocabulary
from .composite import Composite, NestingLevel, Wrapper
from .keys import convert_keys_for_buffer, create_key_schema, read_keys
from .regrouping import regroup_metric


class _GroupKeyValidator:
    step = 0
    convert_keys = staticmethod(convert_keys_for_buffer)

    def read_keys(self, call: Call, batch: Batch, row_id_allocator: RowIdAllocator) -> Labels:
        if "by" not in call.keys:
            raise InputError("by", "is required: GroupBy takes each row's group as by=.")
        return read_keys(call.keys["by"], "by", batch)

    def get_argument_schema(self, call: Call, layer: ContainerState) -> Argument | None:
        """Only the batch path detects two spellings of a key, and records bool key parts."""
        key_types = _as_group_by_state(layer).key_types.merge_masks(
            encode_bool_parts(get_bool_parts(call.keys["by"]))
        )
        return (
            None
            if key_types.integers & key_types.strings
            else create_key_schema(key_types, may_be_missing=True)
        )


def _as_group_by_state(state: ContainerState) -> GroupByState:
    assert isinstance(state, GroupByState)
    return state


class _GroupsView(DirtyGroupIterator):
    """Caches the last result. A read recomputes only the modified groups."""

    inner: View
    formula: Callable[[View], Result]
    key_by_group_id: dict[int, Label]  # Only for the groups in the result.
    # Holds one dict. A reader pops it for exclusive access, and appends it when done.
    cached_results: list[dict[Label, Result]]


class GroupBy(Wrapper):
    """The metric for each key of `update(..., by=)`, as a dict in the order of the keys.

    >>> import streammetrics as sm
    >>> g = GroupBy(sm.MAE())
    >>> g.update([1, 2, 3], [2, 2, 6], by=["NL", "NL", "BR"])
    >>> g.get(), g.overall()
    ({'BR': 3.0, 'NL': 0.5}, 1.3333333333333333)
    """

    _nesting_level = NestingLevel.GROUPS

    def __init__(self, metric: Metric | str) -> None:
        super().__init__(metric)
        self._has_scalar_results = not isinstance(self.metric, Composite)

    def _create_state(
        self, state_plan: StatePlan, vocabulary: Vocabulary, units: bool = False
    ) -> GroupByState:
        return GroupByState(self.metric._create_state(state_plan, vocabulary))

    def _get_key_validators(self) -> dict[str, KeyValidator]:
        return {"by": _GroupKeyValidator(), **super()._get_key_validators()}

    def _compute_results(self, state: ContainerState) -> list[Result]:
        group_ids, parents, keys = _as_group_by_state(state).get_sorted_groups()
        values = (
            self.metric._compute_results(_as_group_by_state(state).inner) if len(group_ids) else []
        )
        if len(group_ids) < len(values) or (group_ids[1:] < group_ids[:-1]).any():
            values = list(map(values.__getitem__, group_ids.tolist()))
        key_list = keys.tolist()
        if state.group_count == 1:
            return [dict(zip(key_list, values))]
        offsets = np.searchsorted(parents, np.arange(state.group_count + 1)).tolist()
        return [
            dict(zip(key_list[start:stop], values[start:stop]))
            for start, stop in itertools.pairwise(offsets)
        ]

    def _create_group_view(
        self, state: ContainerState, guard: ReadGuard, group_id: int = 0
    ) -> View | None:
        groups = _as_group_by_state(state)
        if guard is get_private_guard() or isinstance(self.metric, Wrapper):
            return None
        if (inner := self.metric._create_group_view(groups.inner, guard)) is None:
            return None
        view, (results,) = (
            _GroupsView(groups, guard, full_scan_cost=1),
            self._compute_results(groups),
        )
        view.inner, view.formula, view.cached_results = inner, self.metric._compute_value, [results]
        view.key_by_group_id = dict(zip(groups.get_sorted_groups().group_ids.tolist(), results))
        return view

    def _compute_value(self, view: _GroupsView) -> dict[Label, Result]:
        try:
            results = view.cached_results.pop()
        except IndexError:
            raise StaleViewError from None
        get_next_group, key_by_group_id, inner, formula = (
            view.get_next_group,
            view.key_by_group_id,
            view.inner,
            view.formula,
        )
        is_sorted = True
        while (group_id := get_next_group(view)) != END_OF_GROUPS:
            if group_id < 0:
                if toggle_empty_marker(group_id) in key_by_group_id:
                    del results[key_by_group_id.pop(toggle_empty_marker(group_id))]
                continue
            if group_id not in key_by_group_id:
                key_by_group_id[group_id], is_sorted = view.keyed_state.get_key(group_id), False
            inner.group_id = group_id
            results[key_by_group_id[group_id]] = formula(inner)
        if not is_sorted:
            results = {key: results[key] for key in sort_keys(results)}
        result_copy = (
            results.copy()
            if self._has_scalar_results
            else {group_key: value.copy() for group_key, value in results.items()}
        )
        view.cached_results.append(results)
        return result_copy

    def _build_group_rows(self, state: ContainerState) -> GroupRows:
        group_ids, parents, keys = _as_group_by_state(state).get_sorted_groups()
        inner = (
            _as_group_by_state(state).inner
            if len(group_ids)
            else self.metric._execution_plan.create_state().get_finalized_copy()
        )
        rows = self.metric._build_group_rows(inner)
        columns = {name: values[group_ids] for name, values in rows.columns.items()}
        return GroupRows(
            parents, keys, rows.row_counts[group_ids], rows.skipped_counts[group_ids], columns
        )

    def regroup(self, *by: str | int | Callable[[Label], Label]) -> StatefulMetric:
        """Return a new GroupBy keyed by the named parts of each key, or by a function of it."""
        return regroup_metric(self, by)

    def overall(self) -> Result:
        """Return the value over all groups."""
        with self._read_state() as state:
            return self.metric._compute_state_value(
                _as_group_by_state(state.get_finalized_copy()).collapse_keys()
            )

    def __getitem__(self, key: Label) -> StatefulMetric:
        """Return a snapshot of the group `key`."""
        with self._read_state() as state:
            groups = _as_group_by_state(state)
            if (group_ids := groups.find_group(as_key(key))) is None:
                raise KeyError(key)
            return self.metric._create_snapshot(groups.inner, group_ids)

    def keys(self) -> list[Label]:
        """Return the sorted keys of the non-empty groups."""
        with self._read_state() as state:
            return _as_group_by_state(state).get_sorted_groups().keys.tolist()

    def items(self) -> list[tuple[Label, StatefulMetric]]:
        """Return a (key, snapshot) pair for each group."""
        with self._read_state() as state:
            groups = _as_group_by_state(state)
            group_ids, _, keys = groups.get_sorted_groups()
            snapshots = (
                self.metric._create_snapshot(groups.inner, single_group_ids)
                for single_group_ids in group_ids[:, None]
            )
            return list(zip(keys.tolist(), snapshots))

    def __contains__(self, key: Label) -> bool:
        with self._read_state() as state:
            return _as_group_by_state(state).find_group(as_key(key)) is not None

    def __iter__(self) -> Iterator[Label]:
        return iter(self.keys())

    def __len__(self) -> int:
        with self._read_state() as state:
            return int(_as_group_by_state(state).get_live_mask().sum())

    def __bool__(self) -> bool:
        return True
