"""Numba compilation and its disk cache. Only `decorators.run_with_compiler` imports this."""

from __future__ import annotations

import contextlib
import functools
import glob
import hashlib
import inspect
import os
import types
from collections.abc import Callable, Iterator, Sequence

import llvmlite.binding
import numba
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.extending import overload

from . import lowering
from .decorators import Compiled, FunctionPointer, jit_callees, run_with_compiler
from .reader_selection import get_object_reader
from .structs import describe_layouts, resolve_annotations

type ArgumentTypes = tuple[numba.types.Type, ...]

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_registered_callees: set[Compiled] = set()
_variants: dict[str, Dispatcher | CFunc] = {}


def create_dispatcher(function: Compiled) -> Compiled:
    """Return a Numba dispatcher whose overloads are each compiled and cached separately."""
    with _enable_jit():
        numba_dispatcher = numba.njit(function)
    numba_dispatcher.compile = lambda signature: run_with_compiler(
        lambda _: _ensure_overload(numba_dispatcher, tuple(signature))
    )
    return numba_dispatcher


def compile_entry_point(numba_dispatcher: Dispatcher, args: Sequence[object]) -> Compiled:
    return _ensure_overload(numba_dispatcher, tuple(map(numba.typeof, args)))


def _ensure_overload(numba_dispatcher: Dispatcher, signature: ArgumentTypes) -> Compiled:
    if signature not in numba_dispatcher.overloads:
        variant = _compile_variant(
            numba_dispatcher.py_func, signature, functools.partial(_build_kernel, nogil=True)
        )
        numba_dispatcher.add_overload(variant.overloads[signature])
    return numba_dispatcher.overloads[signature].entry_point


def compile_gil_kernel(function: Compiled) -> Compiled:
    signature = _get_signature(function)
    return _compile_variant(function, signature, _build_kernel).overloads[signature].entry_point


def compile_c_function(function: Compiled) -> FunctionPointer:
    return _compile_variant(function, _get_signature(function), _build_c_function).address


def _get_signature(function: Compiled) -> ArgumentTypes:
    parameter_names = function.__code__.co_varnames[: function.__code__.co_argcount]
    annotations = resolve_annotations(function)
    return tuple(lowering.to_parameter_type(annotations[name]) for name in parameter_names)


def _build_kernel(function: Compiled, signature: ArgumentTypes, **options: bool) -> Dispatcher:
    return numba.njit([signature], no_cfunc_wrapper=True, **options, **_OPTIONS)(function)


def _build_c_function(function: Compiled, signature: ArgumentTypes, **options: bool) -> CFunc:
    return numba.cfunc(
        numba.int64(*map(lowering.to_c_argument_type, signature)), **options, **_OPTIONS
    )(function)


def _compile_variant(
    function: Compiled, signature: ArgumentTypes, build: Callable[..., Dispatcher | CFunc]
) -> Dispatcher | CFunc:
    callees = _collect_callees(function, {})
    name = _make_cache_name(function, signature, callees)
    if name not in _variants:
        for callee in callees.keys() - _registered_callees:
            _register_callee(callee)
        renamed = _rename_function(function, name)
        with _enable_jit():
            try:
                _variants[name] = build(renamed, signature, cache=True)
            except Exception:  # A full, corrupt or inaccessible cache is a cache miss.
                _remove_cache_files(renamed)
                _variants[name] = build(renamed, signature)
    return _variants[name]


def _rename_function(function: Compiled, name: str) -> Compiled:
    renamed = types.FunctionType(
        function.__code__, function.__globals__, name, None, function.__closure__
    )
    renamed.__qualname__ = name
    return renamed


def is_cached(function: Compiled) -> bool:
    name = _make_cache_name(function, _get_signature(function), _collect_callees(function, {}))
    return name in _variants or bool(_list_cache_files(_rename_function(function, name)))


def _make_cache_name(
    function: Compiled, signature: ArgumentTypes, callees: dict[Compiled, None]
) -> str:
    """Return a cache name that is unique to this code, signature and CPU.

    Numba numbers the overloads of one name without a lock, so two processes can swap them. It
    also checks only the kernel's source file for changes, not those of its callees.
    """
    key = (
        [
            (
                callee.__qualname__,
                _describe_closure(callee),
                _get_mtime(callee.__code__.co_filename),
            )
            for callee in (function, *callees)
        ],
        signature,
        _get_mtime(lowering.__file__),
        _describe_object_reader(),
        describe_layouts(),
        _describe_target(),
    )
    return f"{function.__name__}_{hashlib.blake2b(repr(key).encode(), digest_size=8).hexdigest()}"


def _describe_closure(function: Compiled) -> list[object]:
    values = (cell.cell_contents for cell in function.__closure__ or ())
    return [getattr(value, "__qualname__", (type(value), value)) for value in values]


@functools.cache
def _describe_object_reader() -> list[tuple[str, int]]:
    classes = type(get_object_reader()).__mro__[:-1]
    return [(cls.__name__, _get_mtime(inspect.getfile(cls))) for cls in classes]


@functools.cache
def _describe_target() -> tuple[object, ...]:
    host = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features().flatten()
    overrides = [
        os.environ.get(f"NUMBA_{suffix}") for suffix in ("CPU_NAME", "CPU_FEATURES", "BOUNDSCHECK")
    ]
    return numba.__version__, host, overrides


@functools.cache
def _get_mtime(path: str) -> int:
    return os.stat(path).st_mtime_ns if os.path.exists(path) else 0


def _list_cache_files(function: Compiled) -> list[str]:
    try:
        with _enable_jit():
            cache_directory = numba.njit(cache=True)(function).stats.cache_path
    except RuntimeError:  # No cache directory is writable.
        return []
    return glob.glob(os.path.join(glob.escape(cache_directory), f"*.{function.__qualname__}-*"))


def _remove_cache_files(function: Compiled) -> None:
    """Delete the function's cache files, so that the next process writes a valid entry."""
    with contextlib.suppress(Exception):
        for path in _list_cache_files(function):
            os.remove(path)


@contextlib.contextmanager
def _enable_jit() -> Iterator[None]:
    """Override `DISABLE_JIT`, which users set for debugging: these kernels need compilation."""
    was_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = was_disabled


def _collect_callees(function: Compiled, visited: dict[Compiled, None]) -> dict[Compiled, None]:
    referenced = [function.__globals__.get(name) for name in function.__code__.co_names]
    referenced += [cell.cell_contents for cell in function.__closure__ or ()]
    for value in referenced:
        if isinstance(value, types.FunctionType) and value in jit_callees and value not in visited:
            visited[value] = None
            _collect_callees(jit_callees[value].body or value, visited)
    return visited


def _register_callee(callee: Compiled) -> None:
    body, is_inlined = jit_callees[callee]
    if body is None:
        lowering.register_intrinsic(callee)
    else:
        options = {**_OPTIONS, "forceinline": is_inlined, "no_cfunc_wrapper": True}
        overload(callee, jit_options=options, strict=False)(lambda *args: body)
    _registered_callees.add(callee)
