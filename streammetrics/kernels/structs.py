"""Python objects whose fields kernels read in place, so that a state is not duplicated."""

from __future__ import annotations

import abc
import functools
from annotationlib import (
    Format,
    ForwardRef,
    call_annotate_function,
    get_annotate_from_class_namespace,
    get_annotations,
)
from collections.abc import Iterable
from typing import Annotated, Any, Self

import numpy as np

from .decorators import Array

# The array types of fields. Each array must be C-contiguous, with exactly this dtype and
# rank.
type Ints = Annotated[Array, "int64", 1]
type Slots = Annotated[Array, "int32", 1]
type Floats = Annotated[Array, "float64", 1]
type IntTable = Annotated[Array, "int64", 2]
type FloatTable = Annotated[Array, "float64", 2]
# A mutable integer, stored as element 0, since kernels cannot assign to a field.
type Counter = Ints

_struct_classes: list[type] = []


def create_counter(value: int = 0) -> Counter:
    return np.array((value,), np.int64)


def _list_annotated_names(body: dict[str, Any]) -> Iterable[str]:
    annotate = get_annotate_from_class_namespace(body)
    if annotate is None:  # No annotations, or `from __future__ import annotations`.
        return body.get("__annotations__", ())
    return call_annotate_function(annotate, Format.FORWARDREF)


class _StructMeta(abc.ABCMeta):
    # Structs have no virtual subclasses, and `ABCMeta`'s checks for them are slow.
    __instancecheck__, __subclasscheck__ = type.__instancecheck__, type.__subclasscheck__

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
        inherited = [field for base in bases for field in getattr(base, "fields", ())]
        new_fields = tuple(
            field_name
            for field_name in _list_annotated_names(body)
            if field_name not in body and field_name not in inherited
        )
        struct_class = super().__new__(cls, name, bases, {**body, "__slots__": new_fields})
        struct_class.fields = (*inherited, *new_fields)  # type: ignore[attr-defined]
        _struct_classes.append(struct_class)
        return struct_class


class Struct(metaclass=_StructMeta):
    """Each annotation without a value is a field.

    Kernels read a field of type `int`, `float`, `bool`, a pointer, `Struct` or one of the
    arrays above as that type, and any other as an opaque object. A value must have exactly its
    field's type: 1 is not a valid `float`.
    """

    fields: tuple[str, ...] = ()
    # Whether `deep_copy` of a containing struct shares this object instead of copying it.
    is_shared = False

    def deep_copy(self) -> Self:
        """Return a copy with all nested arrays and structs copied. Other objects are shared."""
        duplicate = object.__new__(type(self))
        for field in self.fields:
            setattr(duplicate, field, _copy_value(getattr(self, field)))
        return duplicate


def _copy_value(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, Struct):
        return value if value.is_shared else value.deep_copy()
    return list(map(_copy_value, value)) if type(value) is list else value


def _evaluate_annotation(annotation: object, owner: object) -> object:
    if isinstance(annotation, str):
        annotation = ForwardRef(annotation)
    if isinstance(annotation, ForwardRef):
        return annotation.evaluate(owner=owner, format=Format.FORWARDREF)
    return annotation


def resolve_annotations(owner: object) -> dict[str, object]:
    """Evaluate the annotations of a function, or of a class and its bases.

    An undefined name gives a `ForwardRef`.
    """
    return {
        name: _evaluate_annotation(annotation, definition)
        for definition in reversed(getattr(owner, "__mro__", [owner]))
        for name, annotation in get_annotations(definition, format=Format.FORWARDREF).items()
    }


@functools.cache
def describe_layouts() -> str:
    """Return a string that changes whenever a field of any struct changes."""
    return repr(
        sorted(
            (cls.__name__, repr(get_annotations(cls, format=Format.STRING)))
            for cls in _struct_classes
        )
    )
