"""Encodes every label and key as an int64 code."""

from __future__ import annotations

import numpy as np

from ..inputs.labels import MAX_IDENTITY_CODE, MIN_CODE, MIN_IDENTITY_CODE, Labels, factorize
from ..kernels.decorators import Array, GilKernel, subroutine
from ..kernels.intrinsics import (
    Py_DecRef,
    PyDict_GetItemWithError,
    PyDict_SetItem,
    PyErr_Clear,
    PyList_Append,
    PyLong_FromLongLong,
    get_address,
    get_length,
    get_list_item,
    unbox_integer,
)
from ..kernels.structs import Ints, Struct
from .index import find_min_max

# No entry of `names` has this code, since it encodes the integer 0.
NO_CODE = 0


class Vocabulary(Struct):
    """An append-only encoding. Most integers encode as themselves; other names are numbered."""

    is_shared = True
    name_indices: dict[object, int]
    names: list[object]

    def __init__(self) -> None:
        self.name_indices, self.names = {}, []

    def encode_name(self, name: object) -> int:
        if type(name) is int and MIN_IDENTITY_CODE <= name <= MAX_IDENTITY_CODE:
            return name
        known_index = self.name_indices.get(name)
        return int(self._encode_names([name])[0]) if known_index is None else MIN_CODE + known_index

    def decode_name(self, code: int) -> object:
        return self.names[code - MIN_CODE] if code < MIN_IDENTITY_CODE else code

    def find_code(self, name: object) -> int | None:
        is_identity_coded = type(name) is int and MIN_IDENTITY_CODE <= name <= MAX_IDENTITY_CODE
        return self.encode_name(name) if is_identity_coded or name in self.name_indices else None

    def _encode_names(self, names: list[object]) -> Array:
        codes = np.empty(len(names), np.int64)
        if not _intern_names.run(self, names, codes):
            raise MemoryError
        return codes

    def encode(self, labels: Labels) -> Array:
        if labels.names is None:
            codes = np.ascontiguousarray(labels.codes, np.int64)
            if (
                labels.codes.itemsize < 8
                or not codes.size
                or find_min_max(codes)[0] >= MIN_IDENTITY_CODE
            ):
                return codes
            flat_codes, distinct_values = factorize(labels.tolist())
            labels = Labels(flat_codes.reshape(labels.shape), distinct_values)
        labels = labels.drop_unused_names()
        names = labels.names or []
        if int in set(map(type, names)):
            return np.array(list(map(self.encode_name, names)), np.int64)[labels.codes]
        return self._encode_names(names)[labels.codes]

    def decode(self, codes: Array) -> Labels:
        min_code, max_code = find_min_max(codes) if self.names and codes.size else (0, 0)
        if min_code >= MIN_IDENTITY_CODE:
            return Labels(codes)
        if max_code < MIN_IDENTITY_CODE:
            return Labels(codes - MIN_CODE, self.names).drop_unused_names(copy=True)
        distinct_values, inverse = np.unique(codes, return_inverse=True)
        names = list(map(self.decode_name, distinct_values.tolist()))
        return Labels(inverse.reshape(codes.shape), names)


@subroutine
def intern_name(vocabulary: Vocabulary, name: object) -> int:
    """Return the code of a name that is not identity-coded, or `NO_CODE` if out of memory."""
    known_index = PyDict_GetItemWithError(vocabulary.name_indices, name)
    if get_address(known_index):
        return MIN_CODE + unbox_integer(known_index)
    new_index = get_length(vocabulary.names)
    index_object = PyLong_FromLongLong(new_index)
    has_failed = (
        not get_address(index_object)
        or PyList_Append(vocabulary.names, name) != 0
        or PyDict_SetItem(vocabulary.name_indices, name, index_object) != 0
    )
    Py_DecRef(index_object)
    PyErr_Clear()
    return NO_CODE if has_failed else MIN_CODE + new_index


@GilKernel
def _intern_names(vocabulary: Vocabulary, names: list[object], codes: Ints) -> bool:
    for i in range(len(codes)):
        codes[i] = intern_name(vocabulary, get_list_item(names, i))
        if codes[i] == NO_CODE:
            return False
    return True
