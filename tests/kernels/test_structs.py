"""Kernels read the annotated fields of a `Struct`, and pass named tuples to C functions.

This module has no `from __future__ import annotations`, so its annotations are lazy.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import pytest

from streammetrics.kernels.decorators import CFunction, FunctionPointer, GilKernel, Pointer
from streammetrics.kernels.intrinsics import call, get_address, is_none, view_ints
from streammetrics.kernels.structs import Ints, Struct


class Base[T](Struct):
    values: Ints
    child: Child | None
    payload: T
    triple: tuple[int, int, int]
    constant: int = 3

    @abstractmethod
    def get_name(self) -> str: ...


class Child(Base[str]):
    function: FunctionPointer

    def get_name(self):
        return "child"


class Span(NamedTuple):
    address: Pointer
    length: int
    is_negated: bool


@CFunction
def sum_span(span: Span, is_doubled: bool) -> int:
    total = 0
    for value in view_ints(span.address, span.length):
        total += -value if span.is_negated else value
    return 2 * total if is_doubled else total


@GilKernel
def sum_values(base: Base[str], length: int) -> int:
    if is_none(base.child):
        return 0
    span = Span(get_address(base.values), 0, False)
    return call(base.child.function, span._replace(is_negated=True, length=length), length > 2)


def test_annotations_without_a_value_are_fields():
    assert Child.fields == ("values", "child", "payload", "triple", "function")


def test_an_abstract_struct_cannot_be_instantiated():
    with pytest.raises(TypeError, match="get_name"):
        Base()


def test_a_kernel_passes_a_modified_named_tuple_to_a_function_pointer():
    child = Child()
    child.values, child.child, child.function = np.array([1, 20, 300]), None, sum_span.address
    assert sum_values.run(child, 2) == 0
    child.child = child
    assert [sum_values.run(child, length) for length in (2, 3)] == [-21, -642]
