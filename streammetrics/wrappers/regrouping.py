"""Maps the keys of a state onto coarser groups, for `regroup`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..core.metadata import StateMetadata
from ..core.stateful_metric import StatefulMetric
from ..errors import UsageError
from ..inputs.labels import InvalidLabel, Label, Labels, as_key
from ..state.containers.group_by_state import GroupByState
from ..state.containers.keyed import KeyedSlice, KeyedState
from ..state.containers.state_set import ContainerState
from .keys import find_bool_parts


def _create_part_selector(
    names: tuple[str, ...], by: Sequence[str | int]
) -> Callable[[Label], Label]:
    index_by_name = {name: i for i, name in enumerate(names or (f"key_{i}" for i in range(32)))}
    index_by_name |= {} if names else {"key": 0}
    if unknown_names := [
        selector for selector in by if type(selector) is not int and selector not in index_by_name
    ]:
        valid_names = ", ".join(names) or "key_0, key_1 and so on"
        raise UsageError(f"no key is named {unknown_names[0]!r}; the names are {valid_names}.")
    part_indices = [index_by_name.get(selector, selector) for selector in by]  # type: ignore[arg-type]

    def select_parts(key: Label) -> Label:
        parts = key if type(key) is tuple else (key,)
        if max(part_indices) >= len(parts):
            raise UsageError(f"the key {key!r} has no part {max(part_indices)}.")
        return tuple(parts[i] for i in part_indices)

    return select_parts


def _remap_keys(
    state: KeyedState, keyed_slice: KeyedSlice, key_function: Callable[[Label], Label]
) -> tuple[KeyedSlice, bool]:
    """Return the slice with remapped group keys, and whether that merges any groups."""
    if not isinstance(state, GroupByState):
        inner, merges_groups = _remap_keys(state.inner, keyed_slice.inner, key_function)  # type: ignore[arg-type]
        return keyed_slice._replace(inner=inner), merges_groups
    old_keys = keyed_slice.keys.tolist()
    live_keys = dict.fromkeys(
        key for key, parent in zip(old_keys, keyed_slice.parents.tolist()) if parent >= 0
    )
    key_map = {key: as_key(key_function(key)) for key in live_keys}
    if invalid_keys := [key for key in key_map.values() if type(key) is InvalidLabel]:
        raise UsageError(
            f"the function passed to regroup returned {invalid_keys[0].value_repr}, which is not a "
            "valid key."
        )
    keys = Labels.from_values(list(map(key_map.get, old_keys))) if old_keys else keyed_slice.keys
    return keyed_slice._replace(keys=keys), len(set(key_map.values())) < len(key_map)


def _restore_bools(key: Label, bool_parts: frozenset[int]) -> Label:
    parts = key if type(key) is tuple else (key,)
    parts = tuple(
        bool(part) if i in bool_parts and part in (0, 1) else part for i, part in enumerate(parts)
    )
    return parts if type(key) is tuple else parts[0]


def regroup_metric(
    metric: StatefulMetric, by: tuple[str | int | Callable[[Label], Label], ...]
) -> StatefulMetric:
    metadata = metric._metadata
    if len(by) == 1 and isinstance(by[0], (list, tuple)):
        by = tuple(by[0])
    if len(by) == 1 and callable(by[0]):
        key_function, names = by[0], metadata.key_names if by[0] in (int, str) else ()
    elif by and not any(map(callable, by)):
        key_function = _create_part_selector(metadata.key_names, by)  # type: ignore[arg-type]
        names = metadata.key_names and tuple(
            metadata.key_names[selector] if type(selector) is int else str(selector)
            for selector in by
        )
    else:
        raise UsageError(
            f"regroup takes the names of keys, or one function of a key; got {by!r:.80}."
        )
    bool_parts: set[int] = set()

    def map_key(key: Label) -> Label:
        """A user-defined function receives the key as `GroupBy.keys()` returns it."""
        mapped = key_function(
            key if callable(by[0]) else _restore_bools(key, metadata.bool_key_indices)
        )
        bool_parts.update(find_bool_parts(mapped))
        return mapped

    def remap(state: ContainerState) -> tuple[StatefulMetric, object, StateMetadata]:
        if not isinstance(state, KeyedState) or not any(
            isinstance(layer, GroupByState) for layer in state.list_layers()
        ):
            raise UsageError(
                f"regroup requires a GroupBy, or a TimeWindow of one; got {type(metric).__name__}. "
                "Use total() first."
            )
        keyed_slice, merges_groups = _remap_keys(state, state.take_groups(), map_key)
        if merges_groups and metadata.has_finished:
            raise UsageError(
                "cannot merge groups: a unit may be in several of them, and finish has freed its "
                "rows."
            )
        new_metadata = StateMetadata(names, metadata.has_finished, frozenset(bool_parts))
        return metric._create_empty(), keyed_slice, new_metadata

    return metric._transform_state(remap)
