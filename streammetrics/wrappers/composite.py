"""Base classes of collections and wrappers: call forwarding and nesting order."""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Callable, Mapping
from typing import Self

from ..core.execution_plan import KeyValidator
from ..core.metric import Metric, Result
from ..core.names import as_metric
from ..core.overrides import find_overrides, raise_if_overridden
from ..core.stateful_metric import StatefulMetric, require_stateful
from ..core.tabulation import GroupRows
from ..core.update_signatures import KeyedUpdate
from ..errors import UsageError
from ..inputs.arrays import ArrayLike
from ..inputs.input_schema import InputSchema
from ..state.containers.state_set import ContainerState
from ..state.protocol import Spec
from ..state.view import ReadGuard, View


class NestingLevel(enum.IntEnum):
    """Ordered from innermost to outermost."""

    METRIC = 0
    COLLECTION = 1
    PER_UNIT = 2
    INTERVAL = 3
    GROUPS = 4
    WINDOW = 5
    DELAYED = 6
    TASKS = 7


def raise_if_overrides_bypassed(member: Metric, container: type) -> None:
    """Raise if `member` overrides a method that `container` implements without calling it."""
    if find_overrides(member):
        forwarded = member._get_forwarded_methods() if isinstance(member, StatefulMetric) else ()
        bypassed = *dir(container), *dir(StatefulMetric), *forwarded
        raise_if_overridden(member, container.__name__, bypassed)


class _ForwardedMethod:
    """A descriptor for a method that exists only if the inner metric forwards it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, metric: Composite | None, owner: type) -> Callable[..., Result] | Self:
        if metric is None:
            return self
        if (method := metric._forwarded_methods.get(self._name)) is None:
            raise AttributeError(f"{metric.name} has no method {self._name!r}.")
        return types.MethodType(method, metric)


class Composite(KeyedUpdate):
    # Makes river's forests read `requires_labels`.
    _river_base = "ClassificationMetric"
    _nesting_level: NestingLevel
    _forwarded_methods: Mapping[str, Callable[..., Result]] = types.MappingProxyType({})
    # The implementation of `finish`, if the metric has units instead of users.
    _finish_fn: Callable[..., None] | None = None

    def _get_forwarded_methods(self) -> Mapping[str, Callable[..., Result]]:
        return self._forwarded_methods

    def _forward_methods_of(self, inner: StatefulMetric) -> None:
        """Use descriptors, since a `__getattr__` would slow down the lookups of every call."""
        self._forwarded_methods = inner._get_forwarded_methods()
        for name in self._forwarded_methods.keys() - vars(Composite).keys():
            setattr(Composite, name, _ForwardedMethod(name))

    @property
    def finish(self) -> Callable[..., None]:
        """Finalize the given users or units (default: all), and free their rows."""
        if (finish := self._finish_fn or self._forwarded_methods.get("finish")) is None:
            raise AttributeError(
                f"finish is for ranking metrics and PerUnit; {self.name} is neither."
            )
        return functools.partial(finish, self)

    def _check_supports_log_rows(self) -> None:
        pass

    def _validate_inner(self, metric: Metric | str) -> StatefulMetric:
        inner = as_metric(metric)
        if getattr(inner, "_nesting_level", NestingLevel.METRIC) >= self._nesting_level:
            raise UsageError(
                f"{type(self).__name__} cannot hold {type(inner).__name__}. From the outside in, "
                "the order is: Tasks, Delayed, Rolling or TimeWindow, GroupBy, Interval, "
                "PerUnit, Metrics."
            )
        raise_if_overrides_bypassed(inner, type(self))
        return require_stateful(inner, type(self).__name__)


class DelegatingMetric(Metric):
    """Delegates `name`, `input_schema` and `bigger_is_better` to its single inner metric."""

    metric: StatefulMetric

    @property
    def name(self) -> str:
        return self.metric.name

    @property
    def input_schema(self) -> InputSchema:
        return self.metric.input_schema

    @property
    def bigger_is_better(self) -> bool | None:  # type: ignore[override]
        return self.metric.bigger_is_better

    def _get_innermost(self) -> StatefulMetric:
        return self.metric._get_innermost()


class Wrapper(DelegatingMetric, Composite):
    """Holds an inner metric's parameters in `metric`, and a state that wraps that metric's state.

    Args:
        metric: A metric, a name, a collection, or a wrapper of a lower nesting level. Only its
            parameters are used.
    """

    def __init__(self, metric: Metric | str) -> None:
        self.metric = self._validate_inner(metric)._create_empty()
        self._forward_methods_of(self.metric)
        self._finish_fn = getattr(self.metric, "_finish_fn", None)

    def _get_state_specs(self) -> list[Spec]:
        return self.metric._get_state_specs()

    def _get_key_validators(self) -> dict[str, KeyValidator]:
        return self.metric._get_key_validators()

    def _check_member_overrides(self) -> None:
        self._validate_inner(self.metric)._check_member_overrides()


def _reject_finish(metric: StatefulMetric, units: ArrayLike = None) -> None:
    raise UsageError("a window cannot finish units: it needs their rows in order to evict them.")


class WindowWrapper(Wrapper):
    _nesting_level = NestingLevel.WINDOW

    def __init__(self, metric: Metric | str) -> None:
        super().__init__(metric)
        self._compute_value = self.metric._compute_value  # type: ignore[method-assign]
        self._finish_fn = self._finish_fn and _reject_finish

    def _build_group_rows(self, state: ContainerState) -> GroupRows:
        return self.metric._build_group_rows(state)

    def _create_total_snapshot(self, state: ContainerState) -> StatefulMetric:
        total = self.metric._create_snapshot(state)
        total._merge_metadata(self._metadata)
        return total

    def _create_group_view(
        self, state: ContainerState, guard: ReadGuard, group_id: int = 0
    ) -> View | None:
        return self.metric._create_group_view(state.get_current_state(), guard)

    def _compute_results(self, state: ContainerState) -> list[Result]:
        return self.metric._compute_results(state.get_current_state().get_finalized_copy())

    def _check_supports_log_rows(self) -> None:
        raise UsageError(
            "a window would split a user's log rows, and a late click would not be joined to its "
            "scores. Use update or update_scores, with all rows of a user in one call."
        )
