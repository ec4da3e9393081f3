"""Kernels that turn buffered rows into a state's columns, as an `Encoding` describes."""

from __future__ import annotations

from ...inputs.domains import CallSchema
from ...inputs.encodings import ClassEncoding, CopyEncoding, Encoding
from ...state.vocabulary import Vocabulary
from .class_encoders import ClassEncoder
from .copy_encoder import CopyEncoder
from .encoder import Encoder
from .user_encoder import UserEncoder


def create_encoder(encoding: Encoding, call_schema: CallSchema, vocabulary: Vocabulary) -> Encoder:
    if isinstance(encoding, CopyEncoding):
        return CopyEncoder(encoding)
    if isinstance(encoding, ClassEncoding):
        return ClassEncoder(encoding, call_schema, vocabulary)
    return UserEncoder(encoding, call_schema)
