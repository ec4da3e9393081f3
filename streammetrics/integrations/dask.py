"""Evaluation on a Dask data frame: a state for each partition, merged in a tree."""

from __future__ import annotations

import contextlib
import re
import sys
from typing import Any

import dask
from dask.diagnostics import ProgressBar

from ..errors import DataSourceError
from ..evaluation.evaluation_plan import EvaluationPlan
from ..evaluation.named_columns import find_top_level_columns, select_columns
from ..inputs.arrays import ArrayLike, get_first_non_missing
from ..inputs.input_schema import ColumnType

_FAN_IN = 8
_LIST_REPR = re.compile(r"""(?s)set\(\)|[\[{(](([-\d\s.'"\[]|np\.|UUID|True|False).*)?[\]})]""")


def evaluate_on_dask(plan: EvaluationPlan, frame: Any, show_progress: bool) -> Any:
    available_names = list(frame.columns)
    frame = frame[find_top_level_columns(plan.column_names, available_names)]
    if unit_columns := plan.get_unit_columns():
        frame = frame.shuffle(on=find_top_level_columns(unit_columns, available_names))
    evaluate_partition, merge_states = (
        dask.delayed(_evaluate_partition),
        dask.delayed(plan.merge_to_bytes),
    )
    states = [evaluate_partition(plan, partition) for partition in frame.to_delayed()]
    while len(states) > 1:
        states = [merge_states(states[i : i + _FAN_IN]) for i in range(0, len(states), _FAN_IN)]
    return plan.merge_states(
        [_compute_with_progress(states[0]) if show_progress else states[0].compute()]
    )


def _evaluate_partition(plan: EvaluationPlan, partition: ArrayLike) -> bytes:
    columns = select_columns(partition, plan.column_names)
    # Text arguments are not checked, since a string that looks like a list is valid text.
    names = (
        binding.name
        for job in plan.jobs
        for binding in job.bindings
        if job.get_column_type(binding.argument) not in (None, ColumnType.ID, ColumnType.TEXT)
    )
    for name in names:
        first_value = get_first_non_missing(columns[name])
        if isinstance(first_value, str) and _LIST_REPR.fullmatch(first_value):
            raise DataSourceError(
                f"column {name!r} holds text such as {first_value!r:.60}: Dask has "
                "converted its lists to strings. Build the frame under "
                'dask.config.set({"dataframe.convert-string": False}).'
            )
    return plan.evaluate_partition([partition])


def _compute_with_progress(task: Any) -> bytes:
    client = getattr(dask.base.get_scheduler(collections=[task]), "__self__", None)
    if client is None:
        with ProgressBar(minimum=1, out=sys.stderr):
            return task.compute()
    task = client.persist(task)
    with contextlib.redirect_stdout(sys.stderr):
        sys.modules["distributed"].progress(task)
    return task.compute()
