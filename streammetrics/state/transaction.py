"""Transactions: everything that can fail runs first, and then all steps commit atomically."""

from __future__ import annotations

import functools
import operator
from collections import deque
from collections.abc import Callable
from typing import Any

from ..kernels.decorators import Kernel

Step = Callable[[], object]
_run_step = operator.methodcaller("__call__")


class Transaction:
    """A list of steps that allocate nothing and run no Python code.

    `commit` runs them in one loop inside the interpreter's C code, so neither a signal
    handler nor an exception can interrupt them, and no handler has to be deferred.
    """

    # Whether the transaction subtracts user-supplied rows, which may never have been added.
    is_revert = False

    def __init__(self) -> None:
        self._step_factories: list[Callable[[], Step]] = []
        self._staged_values: dict[tuple[int, str], object] = {}

    def stage_kernel(self, kernel: Kernel, arguments: Callable[[], tuple[object, ...]]) -> None:
        """Stage a kernel call. `arguments` is evaluated at commit, as staging may reallocate
        arrays.
        """
        self._step_factories.append(lambda: kernel.bind_arguments(*arguments()))

    def stage_call(self, builtin: Callable[..., object], *args: object) -> None:
        self._step_factories.append(lambda: functools.partial(builtin, *args))

    def stage_setattr(self, owner: object, field: str, value: object) -> None:
        self._staged_values[id(owner), field] = value
        self.stage_call(setattr, owner, field, value)

    def stage_setitem(self, container: object, index: object, value: object) -> None:
        self.stage_call(operator.setitem, container, index, value)

    def extend(self, other: Transaction) -> None:
        self._step_factories += other._step_factories
        self._staged_values.update(other._staged_values)

    def get_staged_value(self, owner: object, field: str) -> Any:
        return self._staged_values.get((id(owner), field), getattr(owner, field))

    def commit(self) -> None:
        steps = [create_step() for create_step in self._step_factories]
        deque(map(_run_step, steps), maxlen=0)


class _AutocommitTransaction(Transaction):
    def stage_kernel(self, kernel: Kernel, arguments: Callable[[], tuple[object, ...]]) -> None:
        kernel.run(*arguments())

    def stage_call(self, builtin: Callable[..., object], *args: object) -> None:
        builtin(*args)

    def stage_setattr(self, owner: object, field: str, value: object) -> None:
        setattr(owner, field, value)


# Runs each step immediately. For a state that no other caller can see yet.
AUTOCOMMIT = _AutocommitTransaction()
