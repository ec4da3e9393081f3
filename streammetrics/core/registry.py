"""The registered metric families, and the names under which their metrics are found."""

from __future__ import annotations

import difflib
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ..errors import UsageError
from ..inputs.input_schema import InputArgument, InputSchema
from ..inputs.validator import InputValidator
from ..state.leaf import Leaf, LeafSlice
from ..state.protocol import State
from .metric import Metric
from .parameters import Param

if TYPE_CHECKING:
    from .stateful_metric import StatefulMetric


@dataclass(frozen=True)
class MetricName:
    """The names of one class: `NAME[_SUFFIX][@ARGUMENT]`, in any case, with any underscores.

    NAME is the class name or an alias, optionally followed by "score". With an argument, a
    trailing "AtK" may be omitted.
    """

    metric_class: type[StatefulMetric]
    aliases: tuple[str, ...] = ()
    # The parameter that ARGUMENT sets, and its type. Commas separate the values of a list.
    argument: tuple[str, Callable[[str], Param]] | None = None
    # The parameters that each SUFFIX sets.
    suffixes: Mapping[str, Mapping[str, Param]] = field(default_factory=dict)
    # Parameters that replace the defaults of the class.
    defaults: Mapping[str, Param] = field(default_factory=dict)

    def list_base_names(self) -> list[str]:
        return list(map(_normalize_name, (self.metric_class.__name__, *self.aliases)))


class Projection(NamedTuple):
    """Lets `derive` compute one state from a state of another spec."""

    # Returns the data that the empty target would hold after the source's rows, or None.
    project: Callable[[Leaf, State], LeafSlice | None]
    # Raises an `InputError` if the validator would have rejected the derived state's rows.
    validate: Callable[[Leaf, InputValidator], None]


@dataclass(frozen=True, eq=False)
class MetricFamily:
    """Everything that shared code needs to know about a group of metrics."""

    metrics: Sequence[type[StatefulMetric] | MetricName]
    # Schemas with arguments besides `y_true` and `y_pred`. Each one becomes a command-line flag.
    schemas: Sequence[InputSchema] = ()
    # The options of `argparse` for each parameter that has a command-line flag.
    parameter_flags: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    # The parameters that control how rows are read. `derive` passes them to a named metric.
    input_parameters: Sequence[str] = ()
    # The error message for each well-known name that has no class.
    name_hints: Mapping[str, str] = field(default_factory=dict)
    # Takes the members of a collection that were built from names, and all its members. Raises
    # if the shared parameters are inconsistent.
    check_members: Callable[[Sequence[Metric], Sequence[Metric]], None] | None = None
    projections: Sequence[Projection] = ()


class NameMatch(NamedTuple):
    entry: MetricName
    suffix_params: Mapping[str, Param]


# A normalized name, and whether an argument follows it.
type _Spelling = tuple[str, bool]


class _Registry(NamedTuple):
    families: tuple[MetricFamily, ...]
    matches: dict[_Spelling, NameMatch]


# Replaced as a whole, so that readers need no lock.
_registry = _Registry((), {})
_write_lock = threading.Lock()


def _normalize_name(name: str) -> str:
    return name.lower().replace("_", "")


def _iter_spellings(entry: MetricName) -> Iterator[tuple[_Spelling, NameMatch]]:
    names = entry.list_base_names()
    stems = [(name, False) for name in names]
    if entry.argument:
        stems += [(stem, True) for name in names for stem in (name, name.removesuffix("atk"))]
    for suffix, params in {"": {}, **entry.suffixes}.items():
        match, ending = NameMatch(entry, params), _normalize_name(suffix)
        for (stem, has_argument), infix in itertools.product(stems, ("", "score")):
            yield (stem + infix + ending, has_argument), match


def _as_entry(metric: type[StatefulMetric] | MetricName) -> MetricName:
    entry = metric if isinstance(metric, MetricName) else MetricName(metric)
    if not (isinstance(entry.metric_class, type) and issubclass(entry.metric_class, Metric)):
        raise UsageError(f"metrics holds {entry.metric_class!r:.80}, expected a metric class.")
    return entry


def _format_class(entry: MetricName) -> str:
    return f"{entry.metric_class.__module__}.{entry.metric_class.__qualname__}"


def register_family(family: MetricFamily) -> None:
    """Register all names of `family`. If one is taken, raise and register none."""
    global _registry
    with _write_lock:
        matches = dict(_registry.matches)
        for entry in map(_as_entry, family.metrics):
            spellings = dict(_iter_spellings(entry))
            if duplicate := next(filter(matches.__contains__, spellings), None):
                raise UsageError(
                    f"cannot register {_format_class(entry)}: the name "
                    f"{duplicate[0] + '@...' * duplicate[1]!r} already refers to "
                    f"{_format_class(matches[duplicate].entry)}. Use another class name or alias."
                )
            matches |= spellings
        _registry = _Registry((*_registry.families, family), matches)


def unregister_family(family: MetricFamily) -> None:
    """Remove the names of `family`. Its existing metrics and stored states keep working."""
    global _registry
    with _write_lock:
        if family not in _registry.families:
            raise UsageError(f"family is not registered: {family!r:.200}.")
        classes = {entry.metric_class for entry in map(_as_entry, family.metrics)}
        _registry = _Registry(
            tuple(other for other in _registry.families if other is not family),
            {
                spelling: match
                for spelling, match in _registry.matches.items()
                if match.entry.metric_class not in classes
            },
        )


def get_families() -> tuple[MetricFamily, ...]:
    return _registry.families


def find_name(name: str) -> NameMatch:
    """Look up `name`. The caller parses any argument, which the match may not accept."""
    base, separator, _ = name.strip().partition("@")
    key, (families, matches) = _normalize_name(base), _registry
    if match := matches.get((key, bool(separator))) or matches.get((key, False)):
        return match
    for family in families:
        if key in family.name_hints:
            raise UsageError(family.name_hints[key])
    base_names = {name for match in matches.values() for name in match.entry.list_base_names()}
    close_matches = difflib.get_close_matches(key, base_names, 1)
    hint = (
        f"Did you mean {close_matches[0]!r}?"
        if close_matches
        else "Names look like rmse, f1_macro or ndcg@10."
    )
    raise UsageError(f"there is no metric named {name!r}. {hint}")


def collect_arguments(extra_schemas: Iterable[InputSchema] = ()) -> dict[str, InputArgument]:
    """Return the arguments of all methods of the registered schemas and `extra_schemas`."""
    schemas = (schema for family in get_families() for schema in family.schemas)
    return {
        argument.name: argument
        for schema in itertools.chain(schemas, extra_schemas)
        for method in schema.methods.values()
        for argument in method.arguments
    }
