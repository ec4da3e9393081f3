"""Projects an existing state onto other metrics, for `derive`."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..errors import InputError, UsageError
from ..state.containers.keyed import KeyedState
from ..state.containers.per_unit_state import PerUnitState
from ..state.containers.rolling_state import RollingState
from ..state.containers.state_plan import StatePlan
from ..state.containers.state_set import ContainerState, StateSet, StateSetSlice
from ..state.protocol import Spec, State
from .metadata import StateMetadata
from .metric import Metric
from .names import from_name
from .overrides import raise_if_overridden
from .parameters import get_builtin_class, get_params
from .registry import Projection, get_families

if TYPE_CHECKING:
    from .stateful_metric import StatefulMetric


def _list_projections() -> list[Projection]:
    return [projection for family in get_families() for projection in family.projections]


def _iter_candidates(name: str, metric: StatefulMetric) -> Iterator[StatefulMetric]:
    for member in metric._get_innermost()._get_members().values():
        if member.name == name:
            yield member
    input_names = {"nan_policy"}.union(*(family.input_parameters for family in get_families()))
    for member in metric._get_innermost()._get_members().values():
        input_params = {
            key: value for key, value in get_params(member).items() if key in input_names
        }
        for params in (input_params, {**input_params, "pos_label": None}):
            with contextlib.suppress(UsageError):
                yield from_name(name, **params)


def _resolve_metric(
    name: str | StatefulMetric, metric: StatefulMetric, state_set: StateSet
) -> StatefulMetric:
    if isinstance(name, Metric):
        return name
    for candidate in _iter_candidates(name, metric):
        with contextlib.suppress(UsageError):
            _project_state_set(state_set, StatePlan(candidate._get_state_specs()), name)
            return candidate
    return from_name(name)


def _project_spec(state_set: StateSet, spec: Spec, empty_state: State) -> object:
    if (index := state_set.state_plan.index_by_key.get(spec.key)) is not None:
        state = state_set.states[index]
        return state.take_groups() if state.can_substitute_for(empty_state) else NotImplemented
    for source_leaf, projection in itertools.product(state_set.list_leaves(), _list_projections()):
        if (state_slice := projection.project(source_leaf, empty_state)) is not None:
            return state_slice
    shares_pending_rows = (
        spec.validator.key in state_set.state_plan.validators
        and spec.validator.input_schema.unit_arguments
    )
    if shares_pending_rows and not any(
        leaf.get_occupied_mask().any() for leaf in state_set.list_leaves()
    ):
        # All users are pending, so any metric can score them.
        empty_state.resize_groups(state_set.group_count)
        return empty_state.take_groups()
    return NotImplemented


def _project_state_set(state_set: StateSet, state_plan: StatePlan, name: str) -> StateSetSlice:
    empty_states = StateSet(state_plan, state_set.vocabulary).states
    state_slices = [
        _project_spec(state_set, spec, empty_state)
        for spec, empty_state in zip(state_plan.specs, empty_states)
    ]
    for spec, state_slice in zip(state_plan.specs, state_slices):
        if state_slice is NotImplemented:
            available = "; ".join(
                dict.fromkeys(source_spec.description for source_spec in state_set.state_plan.specs)
            )
            raise UsageError(
                f"cannot derive {name}: the state lacks {spec.description}, read with that "
                f"metric's parameters. It has {available}."
            )
    return StateSetSlice(
        state_plan,
        state_slices + [state_set.unit_sums.take_groups()] if state_set.has_units else state_slices,
    )


def _project_container(
    state: ContainerState, state_plan: StatePlan, name: str, is_same_metric: bool
) -> object:
    if isinstance(state, RollingState):
        window = state.take_groups()
        has_all_states = state_plan.index_by_key.keys() <= window.state_plan.index_by_key.keys()
        if not has_all_states or (
            window.rows and any(rows and rows.status is not None for rows in window.rows.rows)
        ):
            raise UsageError(f"cannot derive {name} from the window's rows. Derive from total().")
        return window
    if not isinstance(state, KeyedState):
        return _project_state_set(state.get_state_set(), state_plan, name)
    state_slice = state.take_groups()._replace(
        inner=_project_container(state.inner, state_plan, name, is_same_metric)
    )
    if isinstance(state, PerUnitState) and not is_same_metric:
        if state.finalized.get_occupied_mask().any():
            raise UsageError(f"cannot derive {name}: it needs the rows that finish has freed.")
        return state_slice._replace(extra=None)
    return state_slice


def _copy_wrappers(metric: StatefulMetric, inner: StatefulMetric) -> StatefulMetric:
    """Return `inner`, wrapped in the same wrappers as `metric`."""
    if metric._get_innermost() is metric:
        return inner
    params = get_params(metric)
    return type(metric)(**{**params, "metric": _copy_wrappers(params["metric"], inner)})


def _list_wrappers(metric: StatefulMetric) -> list[StatefulMetric]:
    """Return the wrappers of `metric`, innermost first."""
    return [] if metric._get_innermost() is metric else [*_list_wrappers(metric.metric), metric]  # type: ignore[attr-defined]


def _describe_wrapper(wrapper: StatefulMetric | None) -> str:
    if wrapper is None:
        return "no wrapper"
    params = [
        f"{name}={value!r}" for name, value in get_params(wrapper).items() if name != "metric"
    ]
    return f"{type(wrapper).__name__}({', '.join(['...', *params])})"


def _unwrap_target(target: StatefulMetric, source: StatefulMetric) -> StatefulMetric:
    """The result gets the source's wrappers, so the target's must equal the innermost of those."""
    wrappers = _list_wrappers(target)
    for target_wrapper, source_wrapper in zip(
        wrappers, itertools.chain(_list_wrappers(source), [None])
    ):
        if type(target_wrapper) is not type(source_wrapper) or _describe_wrapper(
            target_wrapper
        ) != _describe_wrapper(source_wrapper):
            raise UsageError(
                f"cannot derive {_describe_wrapper(target_wrapper)}: the state has "
                f"{_describe_wrapper(source_wrapper)} at that level, and derive cannot change "
                "wrappers. Pass the metric unwrapped to keep the state's wrappers."
            )
    for layer in (target._get_innermost(), *wrappers):
        raise_if_overridden(layer, "derive", layer.input_schema.methods)
    return target._get_innermost()._create_empty()


def derive_metric(
    metric: StatefulMetric, requested: StatefulMetric | str | Sequence[StatefulMetric | str]
) -> StatefulMetric:
    def project(state: ContainerState) -> tuple[StatefulMetric, object, StateMetadata]:
        state_set = state.get_state_set()
        if isinstance(requested, (str, Metric)):
            target = _unwrap_target(_resolve_metric(requested, metric, state_set), metric)
        else:
            target = get_builtin_class("Metrics")(
                [_resolve_metric(item, metric, state_set)._create_empty() for item in requested]
            )
        result = _copy_wrappers(metric, target)
        is_same_metric = not target._describe_difference(metric._get_innermost())
        state_slice = _project_container(
            state, result._execution_plan.state_plan, _join_member_names(target), is_same_metric
        )
        return result, state_slice, metric._metadata

    result = metric._transform_state(project)
    with result._read_state() as state:
        _validate_derived(
            state.get_state_set(), _join_member_names(result), metric._execution_plan.state_plan
        )
    return result


def _join_member_names(metric: StatefulMetric) -> str:
    return ", ".join(member.name for member in metric._get_innermost()._get_members().values())


def _validate_derived(state_set: StateSet, name: str, source: StatePlan) -> None:
    """Raise if updating `state_set` with the original rows would fail, or give other counts."""
    try:
        for leaf, projection in itertools.product(state_set.list_leaves(), _list_projections()):
            projection.validate(leaf, state_set.state_plan.validators[leaf.spec.validator.key])
    except InputError as error:
        raise UsageError(
            f"cannot derive {name}: a stored {error.argument} {error.problem}"
        ) from None
    leaves = state_set.list_leaves()
    has_all_states = state_set.state_plan.index_by_key.keys() == source.index_by_key.keys()
    # The unit of a row that was valid only for a dropped member cannot be subtracted.
    if (
        state_set.has_units
        and not has_all_states
        and state_set.unit_sums.row_count > max(derived_leaf.row_count for derived_leaf in leaves)
    ):
        raise UsageError(
            f"cannot derive {name}: the units of its rows were not counted separately from those "
            "of the other members."
        )
