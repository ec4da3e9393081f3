"""The valid values of each argument.

A validator declares a domain once. `RowFilter` uses it to raise errors, and the buffer uses
it to decide which calls can be buffered.
"""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

from .labels import MAX_IDENTITY_CODE, MIN_IDENTITY_CODE, KeyTypeMask

# Up to this magnitude, no weighted built-in term overflows. Larger values are not buffered.
SAFE_MAGNITUDE = 1e60
# The keyword arguments of wrappers, in the order in which they follow a method's arguments.
WRAPPER_KEYWORDS = ("by", "t", "unit")


class NumericDomain(NamedTuple):
    """Finite numbers in [`low`, `high`]. Other finite numbers raise `range_message`."""

    low: float = -math.inf
    high: float = math.inf
    range_message: str = ""
    # If set, a 0 is treated as a missing value, with this message.
    zero_message: str = ""
    # If nonzero, each row must sum to 1 within this tolerance.
    sum_tolerance: float = 0.0
    requires_integers: bool = False
    # Whether the numbers are (lower, upper) pairs.
    are_pairs: bool = False
    # A term may overflow above this magnitude, or below its reciprocal if 0 is excluded. Such
    # rows are never buffered.
    safe_magnitude: float = math.inf
    # Whether infinite values are valid. They are clipped to the finite float64 range.
    allows_infinite: bool = False
    # If set, an infinite value raises this message under any `nan_policy`.
    infinite_message: str = ""

    def intersect_domain(self, other: NumericDomain) -> NumericDomain:
        return NumericDomain(
            max(self.low, other.low),
            min(self.high, other.high),
            self.range_message or other.range_message,
            self.zero_message or other.zero_message,
            self.sum_tolerance or other.sum_tolerance,
            self.requires_integers or other.requires_integers,
            self.are_pairs or other.are_pairs,
            min(self.safe_magnitude, other.safe_magnitude),
            self.allows_infinite and other.allows_infinite,
            self.infinite_message or other.infinite_message,
        )


REAL = NumericDomain()
EXTENDED_REAL = NumericDomain(allows_infinite=True)
WEIGHTS = NumericDomain(low=0.0, range_message="Weights must be finite and not negative.")


class StringSet(set[str]):
    """Compared by identity, so that adding a string changes no schema and rebuilds no buffer."""

    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__  # type: ignore[assignment]


class LabelDomain(NamedTuple):
    """Labels or keys whose types match `type_mask`, limited to a range or a set."""

    type_mask: KeyTypeMask
    low: int = MIN_IDENTITY_CODE
    high: int = MAX_IDENTITY_CODE
    allowed_labels: frozenset[object] | None = None
    # An additional accepted label, whose rows are masked.
    ignored_label: object = None
    are_keys: bool = False
    are_ids: bool = False  # A bool array is never valid as ids.
    string_sets: tuple[StringSet, ...] = ()  # A string must be in all of these sets.

    def intersect_domain(self, other: LabelDomain) -> LabelDomain:
        allowed_labels = (
            self.allowed_labels if other.allowed_labels is None else other.allowed_labels
        )
        return LabelDomain(
            KeyTypeMask(
                *(
                    self_mask & other_mask
                    for self_mask, other_mask in zip(self.type_mask, other.type_mask)
                )
            ),
            max(self.low, other.low),
            min(self.high, other.high),
            allowed_labels
            if self.allowed_labels is None or allowed_labels is None
            else allowed_labels & self.allowed_labels,
            self.ignored_label if self.ignored_label == other.ignored_label else None,
            are_ids=self.are_ids or other.are_ids,
            string_sets=tuple(dict.fromkeys(self.string_sets + other.string_sets)),
        )

    def contains_domain(self, other: LabelDomain) -> bool:
        if other.allowed_labels is None and other.high - other.low > len(self.allowed_labels or ()):
            return self.intersect_domain(other) == other
        return all(
            map(self._contains_label, other.allowed_labels or range(other.low, other.high + 1))
        )

    def _contains_label(self, label: object) -> bool:
        if self.allowed_labels is not None and label not in self.allowed_labels:
            return False
        if isinstance(label, int):
            return bool(self.type_mask.integers) and self.low <= label <= self.high
        return bool(self.type_mask.strings)


INTEGERS, STRINGS = LabelDomain(KeyTypeMask(integers=1)), LabelDomain(KeyTypeMask(strings=1))


def get_label_domain(label_type: object) -> LabelDomain:
    return STRINGS if label_type == "strings" else INTEGERS


def create_label_domain(*labels: object) -> LabelDomain:
    if all(type(label) is int for label in labels) and set(labels) <= {0, 1}:
        return INTEGERS._replace(low=min(labels), high=max(labels))  # type: ignore[type-var, arg-type]
    return (STRINGS if type(labels[0]) is str else INTEGERS)._replace(
        allowed_labels=frozenset(labels)
    )


class Layout(enum.IntEnum):
    """The structure of one row of an argument."""

    ABSENT = 0
    ONE = 1
    VECTOR = 2  # exactly `width` numbers
    DICT = 3  # up to `width` labels, each with a number
    LIST = 4  # up to `width` labels
    COLLECTION = 5  # a dict, a collection of labels with value 1, or one label


class Argument(NamedTuple):
    layout: Layout = Layout.ABSENT
    numbers: NumericDomain | None = None
    labels: LabelDomain | None = None
    width: int = 1
    # Whether a single unbatched row is accepted, and whether one value is broadcast to a
    # batch.
    allows_unbatched: bool = True
    allows_broadcast: bool = False
    default: float | None = None  # The value that replaces None.
    allows_missing: bool = False
    are_times: bool = False  # Whether datetimes are converted to seconds.

    def intersect_argument(self, other: Argument) -> Argument | None:
        shapes = [
            (argument.layout, argument.width, argument.numbers is None, argument.labels is None)
            for argument in (self, other)
        ]
        if shapes[0] != shapes[1]:
            return None
        return self._replace(
            numbers=self.numbers and other.numbers and self.numbers.intersect_domain(other.numbers),
            labels=self.labels and other.labels and self.labels.intersect_domain(other.labels),
            allows_unbatched=self.allows_unbatched and other.allows_unbatched,
            allows_missing=self.allows_missing and other.allows_missing,
        )

    def extend_argument(self, previous: Argument) -> Argument:
        """Return an argument that also accepts the calls that `previous` accepted."""
        if (
            self.layout == Layout.ABSENT
            and previous.default is not None
            and previous.allows_broadcast
        ):
            return previous
        if self.layout == previous.layout >= Layout.DICT:
            return self._replace(width=max(self.width, previous.width))
        return self


ABSENT = Argument()


def create_numeric_argument(
    domain: NumericDomain,
    shape: tuple[int, ...] = (),
    allows_unbatched: bool = True,
    allows_missing: bool = False,
) -> Argument:
    """Create a numeric argument whose rows have `shape`, which has at most one axis."""
    layout = Layout.VECTOR if (width := math.prod(shape)) > 1 else Layout.ONE
    return Argument(layout, domain, None, width, allows_unbatched, allows_missing=allows_missing)


def create_label_argument(domain: LabelDomain) -> Argument:
    return Argument(Layout.ONE, labels=domain)


def round_up_capacity(length: int) -> int:
    return 1 << max(length - 1, 1).bit_length()


def create_weight_argument(w: object, allows_zero: bool = True) -> Argument:
    domain = WEIGHTS if allows_zero else WEIGHTS._replace(low=1 / SAFE_MAGNITUDE)
    return ABSENT if w is None else Argument(Layout.ONE, domain, allows_broadcast=True, default=1.0)


class CallSchema(NamedTuple):
    """Describes calls that are guaranteed to pass validation."""

    method: str
    arguments: tuple[Argument, ...]
    # The column range of each custom term in the last argument, which stores their values.
    term_ranges: tuple[range, ...] = ()
    # Whether torch tensors are read in place, which slightly slows other calls.
    has_tensors: bool = False
    # The number of arguments before the wrapper keywords. The last one is the weight.
    method_argument_count: int = 0

    def get_argument_index(self, keyword: str) -> int:
        """Return the argument index of "w" or of one of `WRAPPER_KEYWORDS`."""
        return self.method_argument_count - 1 + ("w", *WRAPPER_KEYWORDS).index(keyword)

    def intersect_schema(self, other: CallSchema) -> CallSchema | None:
        if other == self:
            return self
        arguments = tuple(
            filter(None, map(Argument.intersect_argument, self.arguments, other.arguments))
        )
        return CallSchema(self.method, arguments) if len(arguments) == len(self.arguments) else None

    def extend_schema(self, previous: CallSchema | None) -> CallSchema:
        if previous is None or previous.method != self.method:
            return self
        pairs = zip(self.arguments, previous.arguments)
        if any(
            argument.layout == Layout.VECTOR and argument.width != previous_argument.width
            for argument, previous_argument in pairs
        ):
            return self
        arguments = tuple(map(Argument.extend_argument, self.arguments, previous.arguments))
        return self._replace(
            arguments=arguments, has_tensors=self.has_tensors or previous.has_tensors
        )
