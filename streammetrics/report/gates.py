"""Threshold and regression checks on results, for failing a CI job."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Iterator

import numpy as np

from ..core.display import format_key_text
from ..core.metric import Metric, Result
from ..core.tabulation import Path, Table, get_key_column_names
from ..errors import MergeError, UsageError
from ..wrappers.comparisons import Comparison
from ..wrappers.groups import GroupBy

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_REQUIREMENT = re.compile(r"\s*(.+?)\s*(>=|<=|>|<)\s*([-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)\s*")


class Requirement:
    def __init__(self, text: str) -> None:
        if not (match := _REQUIREMENT.fullmatch(text)):
            raise UsageError(f'the requirement is {text!r}, expected one like "roc_auc>=0.8".')
        self._text, self._column = text, match[1]
        self._operator, self._threshold = _OPERATORS[match[2]], float(match[3])

    def find_failures(self, table: Table) -> Iterator[str]:
        """A message for each failing row. NaN values and an empty `table` also fail."""
        if self._column not in table and len(table["n"]):
            raise UsageError(
                f"no column is named {self._column!r}; the columns are {', '.join(table)}."
            )
        if not len(table["n"]):
            yield f"{self._text} fails: there is no data."
            return
        values, keys = table[self._column], get_key_column_names(table)
        if values.dtype.kind not in "biuf":
            raise UsageError(f"{self._text}: the column {self._column!r} is a key, not a value.")
        for row in np.flatnonzero(~self._operator(values, self._threshold)):
            location = "".join(f" {key}={table[key][row : row + 1].tolist()[0]!r}" for key in keys)
            details = f"{values[row]:.6g}, with n={table['n'][row]}."
            yield f"{self._text} fails{' for' * bool(keys)}{location}: {details}"


def _iter_comparisons(result: Result, path: Path = ()) -> Iterator[tuple[Path, Comparison]]:
    if isinstance(result, Comparison):
        yield path, result
    for key, child in result.items() if isinstance(result, dict) else ():
        yield from _iter_comparisons(child, (*path, key))


def check_same_metrics(new: Metric, old: Metric, allow_partial: bool) -> None:
    """With `allow_partial`, either side may have members that the other lacks."""
    new_names, old_names = (
        {path: member.name for path, member in metric._get_innermost()._get_members().items()}
        for metric in (new, old)
    )
    common_paths = new_names.keys() & old_names.keys()
    do_common_match = bool(common_paths) and all(
        new_names[path] == old_names[path] for path in common_paths
    )
    if new_names != old_names and not (allow_partial and do_common_match):
        new_text, old_text = (
            ", ".join(
                name if path in ((), (name,)) else f"{path[0]}={name}"
                for path, name in names.items()
            )
            for names in (new_names, old_names)
        )
        raise MergeError(
            f"cannot compare: the new state has [{new_text}] and the old state [{old_text}], "
            "expected the same metrics."
        )


def find_regressions(new: Metric, result: Result) -> Iterator[str]:
    """A message for each significantly worse or undefined value of `compare(new, old)`."""
    is_grouped, members = isinstance(new, GroupBy), new._get_innermost()._get_members()
    interval: Result = new.metric if isinstance(new, GroupBy) else new
    if not (comparisons := list(_iter_comparisons(result))):
        yield "there is no data to compare."
    for path, (difference, _, _, p_value) in comparisons:
        member = members.get(()) or members[path[is_grouped : is_grouped + 1]]
        if member.bigger_is_better is None or np.ndim(difference):
            raise UsageError(f"{member.name} is not a scalar metric with a direction.")
        location = " / ".join(map(format_key_text, path)) or new.name
        if math.isnan(p_value):
            yield f"{location}: the comparison is undefined."
        elif p_value < 1 - interval.level and (difference < 0) == member.bigger_is_better:
            yield f"{location} is worse: by {abs(difference):.6g}, with p = {p_value:.3g}."
