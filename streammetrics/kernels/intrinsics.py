"""Stubs of operations that Numba lacks. `lowering` generates the code for each.

The functions whose names start with `Py` belong to Python's C API. Only a `GilKernel` or a
`CFunction` may call them, with arguments that cannot make them run Python code.
"""

from __future__ import annotations

from typing import Annotated

from .decorators import Array, Pointer, inline, intrinsic
from .structs import Floats, Ints, Struct

SCRATCH_WORDS = 256
# An integer that is passed to C as an `int`.
type CInt = Annotated[int, "int"]


def make_stub_error() -> NotImplementedError:
    return NotImplementedError("this intrinsic can be called only from a compiled kernel")


@intrinsic
def prefetch(array: Array, index: int) -> None:
    """Prefetch the element at the flat `index` into the CPU cache."""


@intrinsic
def move_memory(source: Array, target: Array) -> None:
    """Copy between contiguous arrays of equal length, which may overlap."""


@intrinsic
def scratch() -> Ints:
    """Allocate an array on the stack. It has no aliases, so a loop may keep it in registers."""
    raise make_stub_error()


@intrinsic
def view_array(address: int, length: int, like: object) -> Array:
    """View the memory at `address` as an array with the element type of the scalar `like`."""
    raise make_stub_error()


@intrinsic
def get_address(value: object) -> Pointer:
    """Return the address of an object, or of an array's first element."""
    raise make_stub_error()


@intrinsic
def call(function_address: int, *args: object) -> int:
    """Call the `CFunction` at an address. Nothing checks `args` against its parameters."""
    raise make_stub_error()


@intrinsic
def cast[T](value: object, cls: type[T]) -> T:
    """Cast an object, or its address, to the struct class `cls`. `Struct` itself is opaque."""
    raise make_stub_error()


@intrinsic
def is_none(value: object) -> bool:
    raise make_stub_error()


@intrinsic
def view_ints(address: int, length: int) -> Ints:
    raise make_stub_error()


@intrinsic
def view_floats(address: int, length: int) -> Floats:
    raise make_stub_error()


@inline
def offset_pointer(pointer: Pointer, byte_count: int) -> Pointer:
    return pointer + byte_count  # type: ignore[return-value]


@intrinsic
def get_type_address(value: object) -> Pointer:
    raise make_stub_error()


@intrinsic
def get_length(sequence: object) -> int:
    """Return the length of a tuple or a list."""
    raise make_stub_error()


@intrinsic
def get_tuple_item(items: object, i: int) -> Struct:
    raise make_stub_error()


@intrinsic
def get_list_item(items: object, i: int) -> Struct:
    raise make_stub_error()


@intrinsic
def unbox_float(value: object) -> float:
    raise make_stub_error()


@intrinsic
def unbox_integer(value: object) -> int:
    """Unbox an `int`. A value outside the int64 range gives the minimum int64."""
    raise make_stub_error()


@intrinsic
def PyFloat_AsDouble(value: object) -> float:
    raise make_stub_error()


@intrinsic
def PyLong_FromLongLong(value: int) -> object:
    raise make_stub_error()


@intrinsic
def Py_DecRef(value: object) -> None:
    raise make_stub_error()


@intrinsic
def PyErr_Clear() -> None:
    raise make_stub_error()


@intrinsic
def PySet_Contains(members: object, value: Pointer) -> CInt:
    raise make_stub_error()


@intrinsic
def PyList_Append(items: object, value: object) -> CInt:
    raise make_stub_error()


@intrinsic
def PyDict_Size(table: object) -> int:
    raise make_stub_error()


@intrinsic
def PyDict_GetItemWithError(table: object, key: object) -> object:
    raise make_stub_error()


@intrinsic
def PyDict_SetItem(table: object, key: object, value: object) -> CInt:
    raise make_stub_error()


@intrinsic
def PyDict_Next(table: object, position: Pointer, key: Pointer, value: Pointer) -> CInt:
    raise make_stub_error()


@intrinsic
def PyUnicode_GetLength(text: object) -> int:
    raise make_stub_error()


@intrinsic
def PyUnicode_ReadChar(text: object, index: int) -> CInt:
    raise make_stub_error()


@intrinsic
def PyUnicode_FromKindAndData(bytes_per_char: CInt, code_points: Pointer, length: int) -> object:
    raise make_stub_error()


@intrinsic
def PyUnicode_FromObject(text: object) -> object:
    raise make_stub_error()
