"""The interface through which each metric family validates its arguments."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple, Self

from ..kernels.decorators import Array
from .arrays import ArrayLike
from .domains import CallSchema
from .encodings import Encoding
from .input_schema import InputSchema
from .rows import InferredSchema

Shape = tuple[int, ...]
# Sentinel for an omitted keyword argument where None is a valid value.
UNSET: ArrayLike = ...


class Call(NamedTuple):
    """One call of `update`, `revert` or a similar method, or a batch of buffered calls."""

    method: str
    args: tuple[ArrayLike, ...]
    keys: dict[str, ArrayLike]
    sign: int = 1
    is_prevalidated: bool = False
    # For buffered calls, the values of custom terms by spec key.
    terms: dict[Hashable, Array] | None = None


class Reduction(NamedTuple):
    """The result of reducing a wide score matrix on its device."""

    tensor: ArrayLike
    shape: Shape  # The shape of the original scores.
    # Converts the values of `tensor` to an object that validators accept as scores.
    restore: Callable[[Array], ArrayLike]


class InputValidator[Validated]:
    """Validates a call's arguments. In a collection, validators with equal keys run once.

    `Validated` is the type of its output, which the specs of the same family consume.
    """

    input_schema: InputSchema
    matches_columns_by_name = False  # Whether a table's column names can affect the result.
    # Whether each element of a sample is a row, so that samples may differ in length.
    is_elementwise = False
    class_axis: int | None = None

    def __init__(self, nan_policy: str, *identity: Hashable) -> None:
        self.omits_missing = nan_policy == "omit"
        self.key: object = (type(self), nan_policy, identity)

    @property
    def can_skip_rows(self) -> bool:
        """Whether a row that passes validation can be counted in `n_skipped`."""
        return self.omits_missing

    @property
    def can_mask_rows(self) -> bool:
        """Whether a row that passes validation and has nonzero weight can be masked."""
        return False

    def merge_validator(self, other: Self) -> Self:
        """Return a validator that replaces both `self` and `other`, whose keys are equal."""
        return self

    def validate_call(self, call: Call, validate_finite: bool) -> Validated:
        """Validate `call`.

        Unless `validate_finite` is set, values that make a term non-finite may be accepted.
        """
        raise NotImplementedError

    def infer_call_schema(self, call: Call, inferred_schema: InferredSchema) -> CallSchema | None:
        """Return a schema of calls similar to the accepted `call`, or None.

        A state with `inferred_schema` is guaranteed to accept every call that matches it.
        """
        return None

    def reduce_on_device(
        self, y_true: ArrayLike, y_pred: ArrayLike, required_outputs: set[str]
    ) -> Reduction | None:
        """Reduce accelerator scores, if the metrics need only `required_outputs` from them."""
        return None

    def reorder_columns(self, table: ArrayLike) -> ArrayLike:
        """Return `table` with its columns in the order in which the metric reads an array."""
        return table

    def describe_encoding(self, call_schema: CallSchema) -> Encoding | None:
        """Return the equivalent of `validate_call` for buffered rows; None for the batch path."""
        return None

    def get_converter(
        self, call_schema: CallSchema, argument_index: int
    ) -> Callable[[ArrayLike], ArrayLike] | None:
        """Return a function that converts an argument for the buffer; None for the default."""
        return None
