"""The stored format: a JSON header and raw arrays, with a version and a checksum.

docs/storage.md describes it byte by byte.
"""

from __future__ import annotations

import datetime as dt
import json
import math
import struct
import uuid
import zlib
from typing import NamedTuple

import numpy as np

from ..errors import StoredStateError, UsageError
from ..inputs.labels import NO_PREDICTION, Labels
from ..kernels.decorators import Array
from .validation import Stored, require_valid

MAGIC = b"\x89SMETRIC"
VERSION = 3
MAX_DEPTH = 40

_PREFIX = struct.Struct("<8sIQQ")
_CHECKSUM = struct.Struct("<I")
_INTEGER_TYPES = {
    "i1": (-(2**7), 2**7),
    "i2": (-(2**15), 2**15),
    "i4": (-(2**31), 2**31),
    "u4": (0, 2**32),
}
_ARRAY_TYPES = {*_INTEGER_TYPES, "i8", "f8"}
_JSON_TYPES = {str, int, float, bool, type(None)}


class MetricConfig(NamedTuple):
    """The class name and parameters of a metric."""

    name: str
    params: dict[str, Stored]


class _Detached(NamedTuple):
    """A serialized value that shares no memory with the mutable state."""

    node: Stored
    arrays: list[bytes]


def detach_value(value: Stored) -> Stored:
    arrays: list[bytes] = []
    return _Detached(_to_json(value, arrays), arrays)


def encode_value(value: Stored) -> bytes:
    arrays: list[Stored] = []
    header = json.dumps(_to_json(value, arrays), separators=(",", ":")).encode("ascii")
    return pack_frame(header, b"".join(arrays))


def pack_frame(header: bytes, payload: bytes) -> bytes:
    prefix = _PREFIX.pack(MAGIC, VERSION, len(header), len(payload))
    checksum = zlib.crc32(payload, zlib.crc32(header, zlib.crc32(prefix)))
    return b"".join((prefix, header, payload, _CHECKSUM.pack(checksum)))


def _choose_type_code(array: Array) -> str:
    if array.dtype.kind == "f":
        return "f8"
    if array.size > 8:
        low, high = int(array.min()), int(array.max())
    else:
        values = array.ravel().tolist()
        low, high = min(values, default=0), max(values, default=0)
    return next(
        (
            type_code
            for type_code, (type_min, type_limit) in _INTEGER_TYPES.items()
            if type_min <= low and high < type_limit
        ),
        "i8",
    )


def _to_json(value: Stored, arrays: list[Stored]) -> Stored:
    value_type = type(value)
    if value_type in _JSON_TYPES:
        return value
    if value_type is np.ndarray and value.dtype.kind in "biuf":
        type_code = _choose_type_code(value)
        arrays.append(value.astype("<" + type_code, copy=False).tobytes())
        return {"@array": [type_code, *value.shape]}
    if value_type is _Detached:
        arrays += value.arrays
        return value.node
    if value_type is dict:
        if all(type(key) is str and not key.startswith("@") for key in value):
            return {key: _to_json(item, arrays) for key, item in value.items()}
        return {"@dict": _to_json([list(pair) for pair in value.items()], arrays)}
    if value_type is list:
        return (
            value
            if set(map(type, value)) <= _JSON_TYPES
            else [_to_json(element, arrays) for element in value]
        )
    if value_type is Labels:
        return {"@labels": _to_json([value.codes, value.names], arrays)}
    if value_type in (tuple, MetricConfig):
        return {"@tuple" if value_type is tuple else "@metric": _to_json(list(value), arrays)}
    if value_type in (dt.date, dt.datetime):
        return {f"@{value_type.__name__}": value.isoformat()}
    if value_type is dt.timedelta:
        return {"@microseconds": value // dt.timedelta(microseconds=1)}
    if value_type is uuid.UUID:
        return {"@uuid": str(value)}
    if value is NO_PREDICTION:
        return {"@no_prediction": None}
    if isinstance(value, np.generic) and type(value.item()) in _JSON_TYPES:
        return value.item()
    raise UsageError(
        f"a parameter of type {value_type.__name__} cannot be stored. Use numbers, strings, None, "
        "numeric arrays, and lists, tuples or dicts of those."
    )


def read_version(data: bytes) -> int:
    """Return the format version of `data`, which `decode_value` has accepted."""
    return _PREFIX.unpack_from(data)[1]


def decode_value(data: bytes) -> Stored:
    view = memoryview(data).cast("B")
    if bytes(view[: len(MAGIC)]) != MAGIC[: len(view)]:
        raise StoredStateError(
            "data is not a streammetrics state, or it is damaged: it starts with "
            f"{bytes(view[: len(MAGIC)])!r}, expected {MAGIC!r}."
        )
    if len(view) < _PREFIX.size + _CHECKSUM.size:
        raise StoredStateError(
            f"the stored state is truncated: got {len(view)} bytes, "
            f"expected at least {_PREFIX.size + _CHECKSUM.size}."
        )
    _, version, header_size, payload_size = _PREFIX.unpack_from(view)
    is_checksum_valid = (
        zlib.crc32(view[: -_CHECKSUM.size]) == _CHECKSUM.unpack(view[-_CHECKSUM.size :])[0]
    )
    if version > VERSION:
        raise StoredStateError(
            f"the stored state has format version {version}, newer than the {VERSION} that this "
            f"release reads{'' if is_checksum_valid else ' (or it is damaged)'}. "
            "Upgrade streammetrics."
        )
    expected_size = _PREFIX.size + header_size + payload_size + _CHECKSUM.size
    if len(view) < expected_size:
        raise StoredStateError(
            f"the stored state is truncated, or its length is damaged: "
            f"got {len(view)} bytes, expected {expected_size}."
        )
    require_valid(
        is_checksum_valid and len(view) == expected_size and version >= 1,
        "the checksum, length or format version does not match",
    )
    body = view[_PREFIX.size : -_CHECKSUM.size]
    decoder = _Decoder(body[header_size:])
    value = decoder.read_node(json.loads(str(body[:header_size], "ascii")), 0)
    require_valid(
        decoder.offset == payload_size,
        f"the payload has {payload_size} bytes, expected {decoder.offset}",
    )
    return value


_TAG_DECODERS: dict[str, Stored] = {
    "@tuple": tuple,
    "@dict": dict,
    "@labels": lambda fields: Labels(*fields),
    "@metric": lambda fields: MetricConfig(*fields),
    "@date": dt.date.fromisoformat,
    "@datetime": dt.datetime.fromisoformat,
    "@microseconds": lambda count: dt.timedelta(microseconds=count),
    "@uuid": uuid.UUID,
    "@no_prediction": lambda _: NO_PREDICTION,
}


class _Decoder:
    def __init__(self, payload: memoryview) -> None:
        self._payload, self.offset = payload, 0

    def read_node(self, node: Stored, depth: int) -> Stored:
        require_valid(depth < MAX_DEPTH, f"the header nests deeper than {MAX_DEPTH} levels")
        if type(node) is list:
            is_flat = set(map(type, node)) <= _JSON_TYPES
            return node if is_flat else [self.read_node(item, depth + 1) for item in node]
        if type(node) is not dict:
            return node
        tag = next(iter(node), "")
        if tag == "@array":
            return self._read_array(*node[tag])
        if tag.startswith("@"):
            require_valid(
                type(node[tag]) is not dict,
                "a tag contains a JSON object, expected a list or a scalar",
            )
            return _TAG_DECODERS[tag](self.read_node(node[tag], depth + 1))
        return {key: self.read_node(item, depth + 1) for key, item in node.items()}

    def _read_array(self, type_code: str, *shape: int) -> Array:
        require_valid(
            type_code in _ARRAY_TYPES and len(shape) <= 8,
            "an array has an unknown type code or more than 8 dimensions",
        )
        limit = len(self._payload) + 2**20
        require_valid(
            all(type(length) is int and 0 <= length <= limit for length in shape),
            f"an array is too large: expected integer dimensions from 0 to {limit}",
        )
        start, self.offset = self.offset, self.offset + math.prod(shape) * int(type_code[1])
        require_valid(
            self.offset <= len(self._payload),
            f"an array extends past the payload of {len(self._payload)} bytes",
        )
        array = np.frombuffer(self._payload[start : self.offset], "<" + type_code)
        return array.astype(np.float64 if type_code == "f8" else np.int64).reshape(shape)
