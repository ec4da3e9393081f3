"""A collection of metrics that share one validation pass over the input."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from ..core.metric import Metric, Result
from ..core.names import as_metric, check_shared_params, from_name
from ..core.parameters import Param, get_init_parameters
from ..core.stateful_metric import StatefulMetric
from ..core.tabulation import Path, ResultArrays
from ..core.value_range import ValueRange
from ..errors import UsageError
from ..inputs.input_schema import merge_input_schemas
from ..serialization import codec
from ..state.containers.state_plan import StatePlan
from ..state.containers.state_set import ContainerState
from ..state.protocol import Spec
from ..state.slots import FIRST_GROUP
from ..state.transaction import AUTOCOMMIT
from ..state.view import ReadGuard, StaleViewError, View
from ..state.vocabulary import Vocabulary
from .composite import Composite, NestingLevel


class _CollectionView(View):
    """Holds the name, formula and view of each member."""

    members: list[tuple[str, Callable[[View], Result], View]]
    get_row_count: Callable[[], int]


class Metrics(Composite):
    """A collection whose result is a dict. Each batch is validated once, and members share states.

    Args:
        metrics: A list of metrics or names, or a dict of those by name. The collection copies
            them, including their rows.
        shared: Parameters for the members that are given by name and accept them. If any member
            reads logits, a `threshold` between 0 and 1 raises, because it would be compared
            with logits too. A member instance such as `Accuracy(threshold=0.5)` may have any
            threshold.

    >>> import streammetrics as sm
    >>> ms = Metrics([sm.MAE(), "rmse"])
    >>> ms.update([1, 2], [2, 3])
    >>> ms.get()
    {'mae': 1.0, 'rmse': 1.0}
    """

    _nesting_level = NestingLevel.COLLECTION
    _takes_shared_settings = True

    def __init__(
        self,
        metrics: Iterable[Metric | str] | Mapping[str, Metric | str],
        **shared: Param,
    ) -> None:
        def resolve_member(metric: Metric | str) -> StatefulMetric:
            if not isinstance(metric, str):
                return self._validate_inner(metric)
            members_from_names.append(new_member := from_name(metric, **shared))
            return new_member

        members_from_names: list[StatefulMetric] = []
        if isinstance(metrics, Mapping):
            named_members = [(name, resolve_member(metric)) for name, metric in metrics.items()]
        elif isinstance(metrics, (str, Metric)):
            raise UsageError(
                "metrics must be a list of metrics, or a dict of metrics by name; got "
                f"{metrics!r:.80}."
            )
        else:
            named_members = [(metric.name, metric) for metric in map(resolve_member, metrics)]
        if unused_params := shared.keys() - {
            name for member in members_from_names for name in get_init_parameters(type(member))
        }:
            raise UsageError(
                f"no member that is given by name accepts the parameter {min(unused_params)}."
            )
        check_shared_params(members_from_names, [metric for _, metric in named_members])
        self._initial_members = dict(named_members)
        if len(self._initial_members) < len(named_members):
            names = [name for name, _ in named_members]
            duplicate_name = next(name for name in names if names.count(name) > 1)
            raise UsageError(
                f"two members are named {duplicate_name!r}. Pass a dict to give them distinct "
                "names."
            )
        if not named_members or not all(isinstance(name, str) for name in self._initial_members):
            raise UsageError(
                "metrics must have at least one member, and names that are strings; got the names "
                f"{list(self._initial_members)!r:.80}."
            )
        # Raises if no call suits all members.
        merge_input_schemas(
            metric._get_state_specs()[0].validator.input_schema for _, metric in named_members
        )
        self.metrics = {name: metric._create_empty() for name, metric in named_members}
        self._forward_methods_of(named_members[0][1])

    def _post_init(self) -> None:
        initial_members, self._initial_members = list(self._initial_members.values()), {}
        super()._post_init()
        if not all(metric._is_unused for metric in initial_members):
            self._copy_member_states(initial_members)

    def _copy_member_states(self, members: list[StatefulMetric]) -> None:
        """Initialize the state with the rows that `members` already hold."""
        state_set, serialized_by_index = (
            self._execution_plan.create_state().get_state_set(),
            dict[int, bytes](),
        )
        for member in members:
            with member._read_state() as state:
                for spec, member_state in zip(
                    member._execution_plan.state_plan.specs,
                    state.get_state_set().states,
                ):
                    index, serialized = (
                        state_set.state_plan.index_by_key[spec.key],
                        codec.encode_value(member_state.dump_state()),
                    )
                    if index not in serialized_by_index:
                        state_set.states[index].stage_merge(
                            member_state.take_groups(), FIRST_GROUP, 1, AUTOCOMMIT
                        )
                    is_incomplete = not member_state.can_substitute_for(state_set.states[index])
                    if (
                        serialized_by_index.setdefault(index, serialized) != serialized
                        or is_incomplete
                    ):
                        raise UsageError(
                            f"{member.name} shares its state with a member that holds other rows. "
                            "Pass empty metrics, or metrics that were updated with the same "
                            "(finished) rows."
                        )
        self._initialize_state(state_set)

    @property
    def bigger_is_better(self) -> bool | None:  # type: ignore[override]
        """The direction that all members share, or None."""
        directions = {metric.bigger_is_better for metric in self.metrics.values()}
        return directions.pop() if len(directions) == 1 else None

    def _check_member_overrides(self) -> None:
        for metric in self.metrics.values():
            self._validate_inner(metric)

    def _get_state_specs(self) -> list[Spec]:
        return [spec for metric in self.metrics.values() for spec in metric._get_state_specs()]

    def _create_state(
        self, state_plan: StatePlan, vocabulary: Vocabulary, units: bool = False
    ) -> ContainerState:
        return next(iter(self.metrics.values()))._create_state(state_plan, vocabulary, units)

    def _compute_results(self, state: ContainerState) -> list[Result]:
        columns = [metric._compute_results(state) for metric in self.metrics.values()]
        return [dict(zip(self.metrics, values)) for values in zip(*columns)]

    def _get_members(self) -> dict[Path, StatefulMetric]:
        return {(name,): metric for name, metric in self.metrics.items()}

    def _compute_result_arrays(self, state: ContainerState) -> ResultArrays:
        return self._collect_member_arrays(lambda metric: metric._compute_result_arrays(state))

    def _compute_counted_fractions(self, state: ContainerState) -> ResultArrays:
        return self._collect_member_arrays(lambda metric: metric._compute_counted_fractions(state))

    def _collect_member_arrays(
        self, get_arrays: Callable[[StatefulMetric], ResultArrays]
    ) -> ResultArrays:
        members = self.metrics.items()
        return {
            (name, *path): array
            for name, metric in members
            for path, array in get_arrays(metric).items()
        }

    def _get_value_range(self, path: Path) -> ValueRange:
        member = self._get_members().get(path[:1])
        return self._value_range if member is None else member._get_value_range(path[1:])

    def _create_group_view(
        self, state: ContainerState, guard: ReadGuard, group_id: int = 0
    ) -> View | None:
        view = _CollectionView(state.get_state_set().list_leaves()[0], guard, group_id)
        view.members, view.get_row_count = [], guard.create_version_getter()
        for name, metric in self.metrics.items():
            if (member_view := metric._create_group_view(state, guard, group_id)) is None:
                return None
            view.members.append((name, metric._compute_value, member_view))
        return view

    def _compute_value(self, view: _CollectionView) -> dict[str, Result]:
        """Raise if another thread adds rows meanwhile, since only later members would see them."""
        row_count, results = view.get_row_count(), {}
        for name, formula, member_view in view.members:
            member_view.group_id = view.group_id
            results[name] = formula(member_view)
        if view.get_row_count() != row_count:
            raise StaleViewError
        return results

    def __getitem__(self, name: str) -> StatefulMetric:
        """Return a snapshot of the member `name`."""
        with self._read_state() as state:
            return self.metrics[name]._create_snapshot(state)

    def keys(self) -> list[str]:
        """Return the names of the members."""
        return list(self.metrics)

    def items(self) -> list[tuple[str, StatefulMetric]]:
        """Return a (name, snapshot) pair for each member."""
        with self._read_state() as state:
            return [(name, metric._create_snapshot(state)) for name, metric in self.metrics.items()]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)


def as_collection(metric: Metric | str | Sequence[Metric | str]) -> Metric:
    """Convert a list or tuple to `Metrics`, and a name to a metric."""
    return Metrics(metric) if isinstance(metric, (list, tuple)) else as_metric(metric)
