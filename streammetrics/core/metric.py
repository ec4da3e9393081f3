"""The interface of every metric, collection and wrapper."""

from __future__ import annotations

import abc
import base64
import binascii
import inspect
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

from .. import storage
from ..errors import MergeError, StoredStateError, UsageError
from ..inputs.input_schema import InputSchema
from ..serialization.validation import Stored
from . import display, docstrings, parameters
from .joint_transaction import JointTransaction, commit_jointly
from .parameters import Param
from .tabulation import (
    Path,
    RoleColumns,
    Table,
    get_key_column_names,
    name_columns,
)

# The result of `get`: a float, an array, an interval, or a dict of those.
type Result = Any
_STATE_KEY = "streammetrics"


class _MetricMeta(abc.ABCMeta):
    """Calls `_post_init` to create the state, after `__init__` has set all parameters."""

    def __call__(cls, *args: Param, **params: Param) -> Result:
        are_params_known = not params or params.keys() <= parameters.get_init_parameters(cls).keys()
        if not (are_params_known or hasattr(cls, "_takes_shared_settings")):
            parameters.raise_unknown_param(cls, params)
        metric = super().__call__(*args, **params)
        metric._post_init()
        return metric

    @property
    def __signature__(cls) -> inspect.Signature:
        return inspect.Signature(list(parameters.get_init_parameters(cls).values()))

    @property
    def __doc__(cls) -> str | None:  # type: ignore[override]
        return docstrings.build_class_docstring(cls)

    @__doc__.setter
    def __doc__(cls, text: str | None) -> None:
        """cloudpickle assigns it when it rebuilds a class from `__main__` on a worker."""
        vars(type)["__doc__"].__set__(cls, text)


class Metric(metaclass=_MetricMeta):
    """The abstract base of every metric, collection and wrapper.

    A metric has parameters and rows, and can be read, merged, copied, reset and stored. Results
    are bit-identical for any partition of the rows, batch size and merge order, and an empty
    metric is the identity of `merge`. A call that raises leaves the metric unchanged. Metrics
    are thread-safe. `StatefulMetric` adds `update`, which only `Tasks` and `Delayed` lack.

    >>> import streammetrics as sm
    >>> a, b = sm.MAE(), sm.MAE()
    >>> a.update(3.0, 2.5)
    >>> b.update([1, 2], [2, 5], w=[1, 2])
    >>> a.merge(b).get(), a.n
    (1.875, 3)
    """

    bigger_is_better: bool | None = False
    _is_initialized = False

    def __init_subclass__(cls) -> None:
        parameters.register_class(cls)

    def __setattr__(self, name: str, value: object) -> None:
        if self._is_initialized and name in parameters.get_init_parameters(type(self)):
            raise AttributeError(
                f"parameter {name!r} is read-only. Use clone({{{name!r}: ...}}) to create a "
                "metric with another value."
            )
        object.__setattr__(self, name, value)

    def _post_init(self) -> None:
        """Called after `__init__` has stored each argument in an attribute of the same name."""
        self._is_initialized = True

    # What a subclass implements.

    @property
    @abc.abstractmethod
    def input_schema(self) -> InputSchema:
        """The update methods, their arguments, and each argument's column type."""

    @abc.abstractmethod
    def get(self) -> Result:
        """Return the current value, or NaN before any data. The state is unchanged."""

    @abc.abstractmethod
    def _count_rows(self) -> tuple[int, int]:
        """Return the numbers of valid and of skipped rows."""

    @abc.abstractmethod
    def _create_empty(self) -> Self:
        """Return a metric with the same parameters and no rows."""

    @abc.abstractmethod
    def _stage_merge(self, other: Self, transaction: JointTransaction) -> None:
        """Add the rows of `other`, which has the same parameters, when `transaction` commits."""

    @abc.abstractmethod
    def _stage_state_copy(self, other: Self, transaction: JointTransaction) -> None:
        """Replace the rows with a copy of those of `other` when `transaction` commits."""

    @abc.abstractmethod
    def _dump_fields(self) -> dict[str, Stored]:
        """Return the state in the stored format."""

    @abc.abstractmethod
    def _restore_fields(self, data: Stored) -> None:
        """Set the state of a new metric from untrusted `_dump_fields` output."""

    @abc.abstractmethod
    def _serialize_state(self) -> bytes:
        """Return bytes that are equal for two metrics if and only if their states are."""

    @abc.abstractmethod
    def _build_columns(self, series: bool = False) -> RoleColumns:
        """Return the results as a table; with `series`, one row for each time step."""

    # What a subclass may override.

    def _merge_in_place(self, other: Self) -> None:
        self._check_same_params(other, "merge")
        commit_jointly(lambda transaction: self._stage_merge(other, transaction))

    def _stage_reset(self, transaction: JointTransaction) -> None:
        self._stage_state_copy(self._create_empty(), transaction)

    def _get_innermost(self) -> Metric:
        """Return the metric or collection inside all wrappers."""
        return self

    def _get_members(self) -> Mapping[Path, Metric]:
        """Return the unwrapped metrics, keyed by the path to their results."""
        return {(): self}

    # What every metric inherits.

    @property
    def name(self) -> str:
        """The name in a collection or a log, such as `f1_macro` or `ndcg@10`."""
        return re.sub(
            r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", type(self).__name__
        ).lower()

    @property
    def n(self) -> int:
        """The number of valid rows; for ranking metrics, of users."""
        return self._count_rows()[0]

    @property
    def n_skipped(self) -> int:
        """The number skipped for a missing value or, in ranking, for having no relevant item."""
        return self._count_rows()[1]

    def merge(self, *others: Self | Iterable[Self]) -> Self:
        """Add the rows of `others`, which are not modified. Returns `self`."""
        if len(others) == 1 and isinstance(others[0], Metric):
            self._merge_in_place(others[0])  # type: ignore[arg-type]
            return self
        incoming = self._create_empty()
        for other in _unpack_metrics(others):
            incoming._merge_in_place(other)
        self._merge_in_place(incoming)
        return self

    def _check_same_params(self, other: object, action: str) -> None:
        if not isinstance(other, Metric):
            raise UsageError(f"cannot {action}: a {type(other).__name__} is not a metric.")
        if difference := self._describe_difference(other):
            raise MergeError(f"cannot {action}: {difference}.")

    def _describe_difference(self, other: Metric) -> str | None:
        return parameters.describe_difference(
            parameters.get_config(self), parameters.get_config(other)
        )

    def clone(
        self, new_params: dict[str, Param] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return an empty metric with the same parameters, overridden by `new_params`.

        With `include_attributes`, the rows are copied too, as by `copy`.
        """
        metric = (
            type(self)(**{**parameters.get_params(self), **new_params})
            if new_params
            else self._create_empty()
        )
        if include_attributes:
            metric._merge_in_place(self)
        return metric

    def copy(self) -> Self:
        """Return an independent metric with the same parameters and rows."""
        return merge(self)

    def reset(self) -> None:
        """Remove all rows."""
        commit_jointly(self._stage_reset)

    def is_better_than(self, other: Metric) -> bool:
        """Compare two values in this metric's direction. Any value is better than NaN."""
        if not hasattr(other, "get"):  # It may be one of river's metrics.
            raise UsageError(f"other must be a metric, got {other!r:.80}.")
        self_value, other_value = self.get(), other.get()
        if not (isinstance(self_value, float) and isinstance(other_value, (float, int))):
            raise UsageError(
                "only metrics whose value is one number can be compared, got "
                f"{type(self_value).__name__} and {type(other_value).__name__}."
            )
        if other_value != other_value:
            return self_value == self_value
        return self_value > other_value if self.bigger_is_better else self_value < other_value

    __gt__ = is_better_than

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Metric):
            return NotImplemented
        return (
            not self._describe_difference(other)
            and self._serialize_state() == other._serialize_state()
        )

    def to_bytes(self) -> bytes:
        """Serialize the class, parameters and state, for `streammetrics.from_bytes`."""
        return storage.serialize_metric(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `streammetrics.load`. On failure, an existing file is unchanged."""
        storage.write_file(path, self.to_bytes())

    def state_dict(self) -> dict[str, str]:
        """Return built-in types for a checkpoint, as `torch.load(weights_only=True)` needs."""
        return {_STATE_KEY: base64.b64encode(self.to_bytes()).decode("ascii")}

    def load_state_dict(self, state_dict: Mapping[str, str]) -> None:
        """Replace the state with `state_dict`, from a metric with the same parameters."""
        try:
            data = base64.b64decode(state_dict[_STATE_KEY], validate=True)
        except KeyError, TypeError, ValueError, binascii.Error:
            raise StoredStateError(
                "state_dict is not a streammetrics state_dict, or it is damaged: expected "
                f"base64 text under the key {_STATE_KEY!r}."
            ) from None
        loaded = storage.deserialize_like(self, data)
        self._check_same_params(loaded, "load the state")
        self._copy_state_from(loaded)

    def _copy_state_from(self, other: Self) -> None:
        commit_jointly(lambda transaction: self._stage_state_copy(other, transaction))

    def __reduce__(self) -> tuple[object, ...]:
        # Passing the classes makes pickle import custom metrics in the loading process.
        return storage.restore_metric, (self.to_bytes(), parameters.collect_custom_classes(self))

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def _build_table(self, series: bool = False) -> Table:
        return name_columns(self._build_columns(series))

    def __repr__(self) -> str:
        try:
            return display.as_text(self.name, self.get())
        except UsageError as error:
            return f"{self.name}: {error}"

    def _repr_html_(self) -> str | None:
        table = self._build_table()
        if get_key_column_names(table) or () not in self._get_innermost()._get_members():
            return display.format_html_table(self.name, display.format_table_cells(table))
        return display.as_html(self.name, self.get())


def _unpack_metrics(metrics: tuple[Result, ...]) -> Iterable[Result]:
    is_iterable = len(metrics) == 1 and isinstance(metrics[0], Iterable)
    return metrics[0] if is_iterable and not isinstance(metrics[0], Metric) else metrics


def merge[M: Metric](*metrics: M | Iterable[M]) -> M:
    """Return a new metric with the rows of all `metrics`, which are not modified.

    Args:
        metrics: Metrics with the same class and parameters, or one iterable of them.

    >>> import streammetrics as sm
    >>> a, b = sm.Mean(), sm.Mean()
    >>> a.update([1, 2])
    >>> b.update(6)
    >>> merge(a, b)
    mean: 3
    """
    shards = iter(_unpack_metrics(metrics))
    first = next(shards, None)
    if not isinstance(first, Metric):
        raise UsageError(f"merge needs at least one metric, got {first!r:.80}.")
    result = first._create_empty()
    for shard in itertools.chain([first], shards):
        result._merge_in_place(shard)
    return result  # type: ignore[return-value]
