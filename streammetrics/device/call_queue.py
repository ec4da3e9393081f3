"""Queues calls whose tensors are on an accelerator, so that `update` does not synchronize."""

from __future__ import annotations

import copy
import math
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from ..errors import InputError, StreamMetricsError
from ..fastpath.buffer.call_buffer import Arguments
from ..inputs import arrays
from ..inputs.arrays import ArrayLike, get_library_name, get_shape
from ..inputs.validator import UNSET
from ..kernels import thresholds
from ..kernels.decorators import Array
from ..state.containers.state_plan import StatePlan


class _QueuedCall(NamedTuple):
    call_number: int
    arguments: Arguments
    # If the scores were reduced on the device, converts the reduction to equivalent scores.
    restore: Callable[[Array], ArrayLike] | None


def has_device_tensor(value: ArrayLike) -> bool:
    if value.__class__ is dict:
        return any(map(arrays.is_on_device, value.values()))
    if value.__class__ in (list, tuple):
        return any(map(has_device_tensor, value if len(value) <= 8 else value[:1]))
    return arrays.is_on_device(value)


def _map_argument(function: Callable[[ArrayLike], ArrayLike], value: ArrayLike) -> ArrayLike:
    """Apply `function` to an argument, or to each key column or each sample of a list."""
    if not has_device_tensor(value) or arrays.is_on_device(value):
        return function(value)
    if value.__class__ is dict:
        return {name: function(item) for name, item in value.items()}
    return value.__class__(_map_argument(function, item) for item in value)


def _copy_argument(value: ArrayLike) -> ArrayLike:
    if get_library_name(value) != "torch":
        return copy.deepcopy(value)
    is_half = value.is_floating_point() and value.element_size() < 4
    return value.detach().float() if is_half else value.detach().clone()


def _create_placeholder(value: ArrayLike) -> ArrayLike:
    """Replace a device tensor with host zeros of the same shape and dtype."""
    if not arrays.is_on_device(value):
        return value
    return np.broadcast_to(np.zeros((), str(value.dtype).rpartition(".")[2]), value.shape)


def _get_signature(value: ArrayLike) -> object:
    is_absent = value is None or value is UNSET
    return None if is_absent else (type(value), get_shape(value), str(getattr(value, "dtype", "")))


def _copy_to_host(tensors: list[ArrayLike]) -> list[Array]:
    torch = sys.modules["torch"]
    data = torch.cat([tensor.reshape(-1).view(torch.uint8) for tensor in tensors]).numpy(force=True)
    chunks = np.split(
        data, np.cumsum([tensor.numel() * tensor.element_size() for tensor in tensors])[:-1]
    )
    return [
        chunk.copy().view(_create_placeholder(tensor).dtype).reshape(tensor.shape)
        for chunk, tensor in zip(chunks, tensors)
    ]


class DeviceQueue:
    """A FIFO of device calls, guarded by the accumulator's lock."""

    def __init__(self) -> None:
        self.calls: deque[_QueuedCall] = deque()
        self.error: StreamMetricsError | None = None
        self.is_flushing = False
        self._call_count = self._byte_count = 0
        self._validated_signatures: set[Hashable] = set()

    @property
    def is_full(self) -> bool:
        is_large = thresholds.DEVICE_QUEUE_BYTES.is_exceeded_by(self._byte_count)
        return is_large or thresholds.DEVICE_QUEUE_CALLS.is_exceeded_by(len(self.calls) + 1)

    def enqueue_call(
        self,
        arguments: Arguments,
        state_plan: StatePlan,
        validate: Callable[[Arguments], object],
    ) -> None:
        """Queue a call. `validate` gets arguments of equal shapes and types, with zero
        weights.
        """
        reduction, restore = state_plan.reduce_scores(*arguments[:2]), None
        if reduction is not None:
            arguments, restore = (arguments[0], reduction.tensor, *arguments[2:]), reduction.restore
        copies = tuple(_map_argument(_copy_argument, value) for value in arguments)
        if (
            signature := (*map(_get_signature, copies), reduction and reduction.shape)
        ) not in self._validated_signatures:
            y_true, y_pred, w, *keys = (
                _map_argument(_create_placeholder, value) for value in copies
            )
            validate(
                (y_true, restore(y_pred) if restore else y_pred, np.zeros(get_shape(w)), *keys)
            )
            self._validated_signatures = (
                {signature}
                if len(self._validated_signatures) > 256
                else self._validated_signatures | {signature}
            )
        self._call_count += 1
        self._byte_count += 8 * sum(math.prod(get_shape(value)) for value in copies)
        self.calls.append(_QueuedCall(self._call_count, copies, restore))

    def _transfer_to_host(self) -> None:
        """Copy the queued tensors to the host, with one transfer per device."""
        tensors_by_device: dict[object, list[ArrayLike]] = defaultdict(list)

        def collect_tensor(value: ArrayLike) -> None:
            if arrays.is_on_device(value):
                tensors_by_device[value.device].append(value)

        for call in self.calls:
            _map_argument(collect_tensor, call.arguments)
        copies = {
            id(tensor): host_array
            for tensors in tensors_by_device.values()
            for tensor, host_array in zip(tensors, _copy_to_host(tensors))
        }
        self.calls = deque(
            call._replace(
                arguments=_map_argument(
                    lambda argument: copies.get(id(argument), argument), call.arguments
                )
            )
            for call in self.calls
        )
        self._byte_count = 0

    def flush_calls(self, add_call: Callable[[Arguments], None]) -> None:
        """Apply the calls in order. A call that fails is dropped, and recorded in `error`."""
        self._transfer_to_host()
        self.is_flushing = True
        try:
            while self.calls:
                call_number, (y_true, y_pred, *rest), restore = self.calls.popleft()
                try:
                    add_call((y_true, restore(y_pred) if restore else y_pred, *rest))
                except StreamMetricsError as error:
                    self._record_error(error, call_number)
        finally:
            self.is_flushing = False

    def _record_error(self, error: StreamMetricsError, call_number: int) -> None:
        context = f"in update call {call_number}, which was dropped,"
        if isinstance(self.error, InputError):
            message = f"{self.error.problem:.2000} Call {call_number} was dropped too."
            self.error = type(self.error)(self.error.argument, message, self.error.row)
        elif isinstance(error, InputError):
            self.error = type(error)(f"{context} {error.argument}", error.problem, error.row)
        else:
            self.error = InputError(context, str(error))
