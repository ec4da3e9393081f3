"""The average of a metric over units, such as users, images or series."""

from __future__ import annotations

import math
from collections.abc import Iterator, Set

import numpy as np

from ..core.execution_plan import KeyValidator, RowIdAllocator
from ..core.metric import Metric, Result
from ..core.parameters import validate_choice
from ..core.stateful_metric import StatefulMetric
from ..core.tabulation import Path, ResultArrays
from ..core.value_range import ValueRange
from ..errors import InputError, UsageError
from ..fastpath.kernels.unit_average import UnitAverage, replace_value
from ..inputs.arrays import ArrayLike
from ..inputs.domains import Argument
from ..inputs.labels import Labels, as_key, parse_integer_ids, read_labels
from ..inputs.rows import Batch
from ..inputs.validator import Call, InputValidator
from ..kernels.decorators import Array
from ..state.containers.dirty_groups import END_OF_GROUPS, DirtyGroupIterator, toggle_empty_marker
from ..state.containers.per_unit_state import PerUnitState
from ..state.containers.state_plan import StatePlan
from ..state.containers.state_set import ContainerState, StateSet
from ..state.sums.sums_view import SumsView
from ..state.sums.term_sums import SumsSpec
from ..state.sums.terms import VALUE
from ..state.transaction import Transaction
from ..state.view import ReadGuard, StaleViewError, View, get_private_guard
from ..state.vocabulary import Vocabulary
from .composite import NestingLevel, Wrapper
from .keys import convert_keys_for_buffer, create_key_schema, read_units


class _UnitIdValidator:
    step = 0
    convert_keys = staticmethod(convert_keys_for_buffer)

    def read_keys(self, call: Call, batch: Batch, row_id_allocator: RowIdAllocator) -> Labels:
        if "unit" not in call.keys:
            raise InputError("unit", "is required: PerUnit takes each row's unit as unit=.")
        return parse_integer_ids(read_units(call.keys["unit"], batch))

    def get_argument_schema(self, call: Call, layer: ContainerState) -> Argument:
        return create_key_schema()


class _UnitsView(DirtyGroupIterator):
    inner: View
    # Holds one list, with the average of each member. A reader pops it for exclusive access,
    # and appends it when done.
    averages: list[list[UnitAverage]]


class PerUnit(Wrapper):
    """Computes the metric for each unit of `update(..., unit=)`, and averages those values.

    Examples are a grouped AUC, the IoU per image, and errors per series. `n` counts the units,
    and `n_skipped` those whose value is undefined.

    Args:
        weight: `"equal"`, or `"rows"` to weight each unit by the total weight of its rows.

    >>> import streammetrics as sm
    >>> gauc = PerUnit(sm.ROCAUC())
    >>> gauc.update([0, 1, 0, 1, 1], [0.2, 0.7, 0.9, 0.8, 0.5], unit=["a", "a", "b", "b", "c"])
    >>> gauc.get(), gauc.n, gauc.n_skipped
    (0.5, 2, 1)
    """

    _nesting_level = NestingLevel.PER_UNIT

    def __init__(self, metric: Metric | str, weight: str = "equal") -> None:
        super().__init__(metric)
        self.weight = validate_choice("weight", weight, "equal", "rows")
        self._members_by_path = self.metric._get_members()
        if not all(
            getattr(member, "_is_scalar", False) for member in self._members_by_path.values()
        ):
            raise UsageError(
                f"PerUnit averages one number for each unit, but {self.metric.name} has a "
                "non-scalar result. Set an average."
            )
        self._sum_specs = {
            member_path: SumsSpec(InputValidator("raise"), VALUE, member_path, column_count=1)
            for member_path in self._members_by_path
        }
        self._finish_fn = finish_units

    def _create_state(
        self, state_plan: StatePlan, vocabulary: Vocabulary, units: bool = False
    ) -> PerUnitState:
        finalized = StateSet(StatePlan(self._sum_specs.values()), vocabulary, units)
        return PerUnitState(
            self.metric._create_state(state_plan, vocabulary), finalized, self._score_units
        )

    def _score_units(self, state: ContainerState) -> list[tuple[Array, Array | None]]:
        values, state_set = self.metric._compute_result_arrays(state), state.get_state_set()
        leaves = {
            member_path: state_set.get_leaf(member._get_state_specs()[0])
            for member_path, member in self._members_by_path.items()
        }
        return [
            (
                values[path],
                leaf.valid_counts.compute_weights(state.group_count)
                if self.weight == "rows"
                else None,
            )
            for path, leaf in leaves.items()
        ]

    def _get_key_validators(self) -> dict[str, KeyValidator]:
        return {"unit": _UnitIdValidator()}

    def _compute_result_arrays(self, state: ContainerState) -> ResultArrays:
        finalized = state.get_finalized_copy().get_state_set()
        return {
            path: np.array(SumsView(finalized.get_leaf(spec)).compute_mean()[:, 0])  # type: ignore[arg-type]
            for path, spec in self._sum_specs.items()
        }

    def _compute_results(self, state: ContainerState) -> list[Result]:
        columns = {
            path: values.tolist() for path, values in self._compute_result_arrays(state).items()
        }
        if () in columns:
            return columns[()]
        return [
            {path[0]: value for path, value in zip(columns, row)} for row in zip(*columns.values())
        ]

    def _create_group_view(
        self, state: ContainerState, guard: ReadGuard, group_id: int = 0
    ) -> View | None:
        if guard is get_private_guard() or not isinstance(state, PerUnitState):
            return None
        if (inner := self.metric._create_group_view(state.inner, guard)) is None:
            return None
        finalized, state_set = state.get_finalized_copy(), state.get_state_set()
        if not all(leaf.row_count for leaf in finalized.list_leaves()):
            return None
        view = _UnitsView(state, guard, full_scan_cost=4)
        averages = [
            UnitAverage(
                finalized.get_leaf(self._sum_specs[path]),  # type: ignore[arg-type]
                state_set.get_leaf(member._get_state_specs()[0]),
                *member_scores,
            )
            for (path, member), member_scores in zip(
                self._members_by_path.items(), self._score_units(state.inner)
            )
        ]
        view.inner, view.averages = inner, [averages]
        return view

    def _compute_value(self, view: _UnitsView) -> Result:
        try:
            averages = view.averages.pop()
        except IndexError:
            raise StaleViewError from None
        get_next_group, inner, formula = view.get_next_group, view.inner, self.metric._compute_value
        replace_unit_value, is_single_metric = replace_value.run, () in self._members_by_path
        while (group_id := get_next_group(view)) != END_OF_GROUPS:
            if group_id < 0:
                for average in averages:
                    replace_unit_value(average, toggle_empty_marker(group_id), math.nan)
                continue
            inner.group_id = group_id
            if is_single_metric:
                replace_unit_value(averages[0], group_id, formula(inner))
            else:
                for average, value in zip(averages, formula(inner).values()):
                    replace_unit_value(average, group_id, value)
        means = [average.view.compute_mean() for average in averages]
        view.averages.append(averages)
        return (
            means[0]
            if is_single_metric
            else dict(zip((path[0] for path in self._members_by_path), means))
        )

    def _get_value_range(self, path: Path) -> ValueRange:
        return self.metric._get_value_range(path)

    def _check_supports_log_rows(self) -> None:
        raise UsageError("a ranking metric is already a mean over users. Remove PerUnit.")


def finish_units(metric: StatefulMetric, units: ArrayLike = None) -> None:
    """Finalize `units` (default: all): add their values to the average, and free their rows.

    All their rows must already be in `metric`. A later row with the same id starts a new unit.
    """
    if isinstance(units, (Set, Iterator)) or (
        isinstance(units, list) and tuple in map(type, units)
    ):
        units = np.fromiter(units, object)
    unit_ids = (
        None
        if units is None
        else parse_integer_ids(read_labels(units, "units", as_key).reshape(-1))
    )

    def stage_finish(state: ContainerState, transaction: Transaction) -> int:
        per_unit = next(layer for layer in state.list_layers() if isinstance(layer, PerUnitState))
        return per_unit.stage_finish(unit_ids, transaction)

    metric._finalize_rows(stage_finish)
