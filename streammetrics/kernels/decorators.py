"""Decorators for the functions that Numba compiles. Numba is imported on first use.

Kernels never allocate and never use fastmath: callers pass in every array, and each operation
rounds as IEEE 754 specifies, so results are bit-identical on all CPUs.
"""

from __future__ import annotations

import functools
import os
import threading
import types
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, NewType

import numpy as np

type Array = np.ndarray[Any, Any]
# What a formula computes with: a float for one group, or an array with an element per group.
# Which one depends on the view at run time, so a union would need narrowing at every use.
type Values = Any
type Compiled = Callable[..., Any]
# Kernels hold both kinds of pointer as an int64, so `Struct` fields and arrays can store them.
Pointer = NewType("Pointer", int)
FunctionPointer = NewType("FunctionPointer", int)
NULL, NULL_FUNCTION = Pointer(0), FunctionPointer(0)


class JitCallee(NamedTuple):
    """How kernels compile a function that they call. `body` is None for an intrinsic."""

    body: Compiled | None
    is_inlined: bool = True


jit_callees: dict[Compiled, JitCallee] = {}
_compiler_lock = threading.Lock()


def inline[Function: Compiled](function: Function) -> Function:
    """Mark a function that Python calls unchanged, and that kernels inline."""
    jit_callees[function] = JitCallee(function)
    return function


def subroutine[Function: Compiled](function: Function) -> Function:
    """Like `inline`, for a function too large to copy into each caller."""
    jit_callees[function] = JitCallee(function, is_inlined=False)
    return function


def compiled_as[Function: Compiled](implementation: Compiled) -> Callable[[Function], Function]:
    """Like `inline`, but kernels run `implementation` instead of the Python body."""

    def register_function(function: Function) -> Function:
        jit_callees[function] = JitCallee(implementation)
        return function

    return register_function


def intrinsic[Function: Compiled](function: Function) -> Function:
    """Mark a stub that kernels replace with the operation of the same name in `lowering`."""
    jit_callees[function] = JitCallee(None)
    return function


def run_with_compiler[T](task: Callable[[types.ModuleType], T]) -> T:
    """Run `task(compiler)` on a separate thread, where Ctrl-C cannot interrupt Numba's import."""
    result: Future[T] = Future()

    def run_task() -> None:
        try:
            with _compiler_lock:
                from . import compiler

                result.set_result(task(compiler))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run_task, name="streammetrics compiler").start()
    return result.result()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiler_lock.acquire,
        after_in_parent=_compiler_lock.release,
        after_in_child=_compiler_lock.release,
    )


class Kernel[Result]:
    """A function of arrays, compiled for each combination of argument types. Releases the GIL."""

    def __init__(self, function: Callable[..., Result]) -> None:
        self._function = function
        self._entry_points: dict[tuple[object, ...], Compiled] = {}

    @functools.cached_property
    def run(self) -> Callable[..., Result]:
        return run_with_compiler(lambda compiler: compiler.create_dispatcher(self._function))

    def __call__(self, *args: object) -> Result:
        return self.run(*args)

    def bind_arguments(self, *args: object) -> Callable[[], object]:
        """Compile for `args`, and return a callable that runs the kernel without any Python
        code.
        """
        key = tuple(
            [
                (arg.dtype, arg.ndim, arg.flags.num) if isinstance(arg, np.ndarray) else type(arg)
                for arg in args
            ]
        )
        if key not in self._entry_points:
            dispatcher = self.run
            self._entry_points[key] = run_with_compiler(
                lambda compiler: compiler.compile_entry_point(dispatcher, args)
            )
        return functools.partial(self._entry_points[key], *args)


class _FixedSignatureKernel:
    def __init__(self, function: Compiled) -> None:
        self._function = function

    def is_cached(self) -> bool:
        return run_with_compiler(lambda compiler: compiler.is_cached(self._function))


class GilKernel(_FixedSignatureKernel):
    """A kernel compiled for its annotated types, which may be `Struct`s.

    It holds the GIL, so no thread or signal handler interrupts it. `run` bypasses Numba's
    type dispatch, so the arguments are not checked.
    """

    @functools.cached_property
    def run(self) -> Compiled:
        return run_with_compiler(lambda compiler: compiler.compile_gil_kernel(self._function))


class CFunction(_FixedSignatureKernel):
    """A function that returns an integer, and that kernels `call` by its address.

    Its parameters are `Struct`s, integers, bools, pointers or named tuples of scalars.
    Each component of a metric is compiled once, and combining them needs no compilation.
    """

    @functools.cached_property
    def address(self) -> FunctionPointer:
        return run_with_compiler(lambda compiler: compiler.compile_c_function(self._function))
