"""A group key of a small call, already encoded."""

from __future__ import annotations

from ..kernels.structs import Counter, Struct, create_counter
from .labels import KeyTypeMask


class EncodedKey(Struct):
    """A key encoded in Python. A kernel cannot look it up, since hashing it runs Python code."""

    code: Counter
    vocabulary: object  # The vocabulary that assigned `code`.
    integer_mask: int
    string_mask: int
    is_tuple: bool  # For a batch, a tuple is a column of keys.

    def __init__(
        self, code: int, vocabulary: object, type_mask: KeyTypeMask, is_tuple: bool
    ) -> None:
        self.code, self.vocabulary, self.is_tuple = create_counter(code), vocabulary, is_tuple
        self.integer_mask, self.string_mask = type_mask
