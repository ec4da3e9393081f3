"""Process-independent hashes of sampling units, and their partition into buckets."""

from __future__ import annotations

import hashlib
import uuid

import numpy as np

from ...inputs.labels import MAX_IDENTITY_CODE, MIN_CODE, Labels, as_integer, get_sort_key
from ...inputs.rows import Batch
from ...kernels.decorators import Array, Kernel
from ...serialization.validation import require_valid, validate_stored_integers
from ..index import hash_int64
from ..vocabulary import Vocabulary
from .keyed import KeyedState
from .state_set import ContainerState

# A float64 represents a hash of this many bits exactly.
HASH_BITS = 52
DEFAULT_BUCKET_COUNT = 64


@Kernel
def _hash_integers(integers: Array, out: Array) -> None:
    for i in range(len(integers)):
        out[i] = hash_int64(integers[i] ^ 0x5DEECE66D1234567) & ((1 << HASH_BITS) - 1)


def _to_hash_input(unit: object) -> int:
    """Map `unit` to an int64. Its text form, as read from a CSV file, maps to the same value."""
    unit = str(unit) if type(unit) is uuid.UUID else as_integer(unit)
    if type(unit) is int and MIN_CODE <= unit <= MAX_IDENTITY_CODE:
        return unit
    text = unit if type(unit) is str else ascii(get_sort_key(unit))
    if type(unit) is tuple:
        text = ascii(tuple(map(_to_hash_input, unit)))
    digest = hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def hash_units(units: Labels) -> Labels:
    units = units.drop_unused_names()
    if units.names is None:
        integers = np.ascontiguousarray(units.codes, np.int64)
    else:
        integers = np.fromiter(map(_to_hash_input, units.names), np.int64)[units.codes]
    hashes = np.empty(len(integers), np.int64)
    _hash_integers(integers, hashes)
    return Labels(hashes)


class HashBuckets(KeyedState[None]):
    """Partitions rows into buckets by the hash of their unit."""

    axis = "unit"
    bucket_count: int | None
    has_ids: bool

    def __init__(self, inner: ContainerState, bucket_count: int | None, has_ids: bool) -> None:
        """If `bucket_count` is None, each unit has a separate bucket.

        The `unit` keys of a batch are unit ids if `has_ids`, and hashes otherwise.
        """
        super().__init__(inner)
        self.bucket_count, self.has_ids = bucket_count, has_ids

    def create_empty(self, vocabulary: Vocabulary) -> HashBuckets:
        return HashBuckets(self.inner.create_empty(vocabulary), self.bucket_count, self.has_ids)

    def _get_batch_keys(self, batch: Batch) -> Labels:
        hashes = hash_units(batch.keys["unit"]) if self.has_ids else batch.keys["unit"]
        return Labels(hashes.codes % self.bucket_count) if self.bucket_count else hashes

    def validate_stored_keys(self, keys: Labels, are_group_keys: bool) -> Labels:
        if are_group_keys or not self.has_ids:
            require_valid(keys.names is None, "bucket keys are not integers")
            max_key = self.bucket_count - 1 if are_group_keys and self.bucket_count else 2**53
            validate_stored_integers(keys.codes, (None,), 0, max_key)
        return keys
