"""Rejects labels that differ from a parameter's label only in case, whitespace or type.

Such a label would silently be another class: `pos_label="Yes"` never matches "yes".
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from ...errors import InputError, InputTypeError
from ...inputs.domains import Argument, CallSchema, StringSet
from ...inputs.labels import Label, Labels, as_integer, as_label
from ...inputs.rows import RowFilter
from ...kernels import thresholds

_ZERO_FRACTION = re.compile(r"(?<=\d)\.0+$")


def normalize_label(label: int | str) -> str:
    """Map labels that differ only in case, whitespace or type (1, "1", "1.0") to one key."""
    return _ZERO_FRACTION.sub("", "".join(str(label).split()).casefold())


class LabelParameters(NamedTuple):
    """The labels in the parameters of one metric."""

    pos_label: tuple[Label, ...]
    ignore_index: tuple[Label, ...]
    classes: tuple[Label, ...]
    labels: tuple[Label, ...]


class _NamedLabel(NamedTuple):
    parameter: str
    value: Label
    # The label lists that contain `value`. Their other members are distinct classes.
    distinct_labels: tuple[frozenset[Label], ...]


class SpellingValidator:
    """Checks labels against the parameters of all metrics that share a validator."""

    def __init__(self, parameter_sets: Iterable[LabelParameters]) -> None:
        self.parameter_sets = tuple(dict.fromkeys(filter(any, parameter_sets)))
        self._validated_labels = StringSet()

    @cached_property
    def _named_labels(self) -> dict[str, list[_NamedLabel]]:
        by_normal_form = defaultdict(list)
        for parameters in self.parameter_sets:
            label_sets = frozenset(parameters.classes), frozenset(parameters.labels)
            for parameter, values in parameters._asdict().items():
                for value in values:
                    distinct_labels = tuple(
                        label_set for label_set in label_sets if value in label_set
                    )
                    by_normal_form[normalize_label(value)].append(
                        _NamedLabel(parameter, value, distinct_labels)
                    )
        return dict(by_normal_form)

    @cached_property
    def _misspelled_integers(self) -> list[int]:
        integers = (value for value in map(as_integer, self._named_labels) if type(value) is int)
        return list(filter(self._find_conflict, integers))

    def _find_conflict(self, label: Label) -> _NamedLabel | None:
        if type(label) is int or type(label) is str:
            for named_label in self._named_labels.get(normalize_label(label), ()):
                if label != named_label.value and not any(
                    label in label_set for label_set in named_label.distinct_labels
                ):
                    return named_label
        return None

    def _find_misspelled(self, labels: Iterable[Label]) -> set[Label]:
        new_labels = set(labels) - self._validated_labels
        misspelled = set(filter(self._find_conflict, new_labels))
        if thresholds.VALIDATED_LABELS.is_exceeded_by(len(self._validated_labels)):
            self._validated_labels.clear()
        self._validated_labels.update(
            [label for label in new_labels - misspelled if type(label) is str]
        )
        return misspelled

    def _create_error(self, argument: str, label: Label, row: int) -> InputError:
        named_label = self._find_conflict(label)
        assert named_label is not None
        message = (
            f"has the label {label!r}, which differs from {named_label.value!r} "
            f"in {named_label.parameter}"
        )
        if type(label) is not type(named_label.value):
            return InputTypeError(argument, f"{message} only in type. Use one type.", row)
        hint = "If they are two classes, list all classes in labels, and select some with classes."
        return InputError(argument, f"{message} only in spelling. Use one spelling. {hint}", row)

    def check_labels(self, labels: Labels, argument: str, row_filter: RowFilter) -> None:
        if not self.parameter_sets:
            return
        names = (
            labels.drop_unused_names() if len(labels.names or ()) > len(labels) else labels
        ).names
        misspelled = self._misspelled_integers if names is None else self._find_misspelled(names)
        rows = [
            (row_filter.find_first_valid(labels.match_label(label)), label) for label in misspelled
        ]
        if occurrences := [(row, label) for row, label in rows if row is not None]:
            row, label = min(occurrences)
            raise self._create_error(argument, label, row)

    def check_keys(self, dicts: Sequence[Mapping[Label, float]], row_filter: RowFilter) -> None:
        """Apply `check_labels` to the keys of `{label: score}` predictions."""
        if not self.parameter_sets:
            return
        if misspelled := self._find_misspelled(map(as_label, set().union(*dicts))):
            misspelled_keys = Labels.from_values(
                [next(filter(misspelled.__contains__, scores), None) for scores in dicts]
            )
            self.check_labels(misspelled_keys, "y_pred", row_filter)

    def restrict_call_schema(self, call_schema: CallSchema) -> CallSchema | None:
        """Kernels cannot compare spellings, so only validated strings may be buffered."""
        if not self.parameter_sets:
            return call_schema
        arguments: list[Argument] = []
        for argument in call_schema.arguments:
            domain = argument.labels
            if domain and domain.type_mask.integers and self._misspelled_integers:
                return None
            if domain and domain.type_mask.strings:
                argument = argument._replace(
                    labels=domain._replace(string_sets=(self._validated_labels,))
                )
            arguments.append(argument)
        return call_schema._replace(arguments=tuple(arguments))
