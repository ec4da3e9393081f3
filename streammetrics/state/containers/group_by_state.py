"""The state of `GroupBy`."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...errors import MergeError
from ...inputs.labels import KeyTypeMask, Labels, get_key_type_mask
from ...inputs.rows import SKIPPED, Batch
from ...kernels.decorators import Array
from ...serialization.validation import Stored
from ..transaction import Transaction
from .keyed import KeyedSlice, KeyedState
from .state_set import ContainerState

# Bool keys are stored as 0 and 1.
_BOOL_SPELLINGS: dict[str | None, str] = {
    convert_case(str(value)): str(int(value))
    for value in (False, True)
    for convert_case in (str, str.lower, str.upper)
}


class GroupByState(KeyedState[None]):
    """Rejects two spellings of one key, such as 1 and "1", which would split a group in two."""

    key_types: KeyTypeMask

    def __init__(self, inner: ContainerState) -> None:
        super().__init__(inner)
        self.key_types = KeyTypeMask()

    def stage_update(self, rows: Batch, group_ids: Array | None, transaction: Transaction) -> None:
        keys, unmasked = rows.keys[self.axis], rows.get_status_mask(SKIPPED)
        self._stage_key_types(
            keys if unmasked is None else keys[unmasked], not rows.is_stored, transaction
        )
        super().stage_update(rows, group_ids, transaction)

    def stage_merge(
        self, keyed_slice: KeyedSlice[None], group_map: Array, sign: int, transaction: Transaction
    ) -> None:
        if sign > 0:
            self._stage_key_types(keyed_slice.keys[keyed_slice.parents >= 0], False, transaction)
        super().stage_merge(keyed_slice, group_map, sign, transaction)

    def _stage_key_types(
        self, keys: Labels, check_within_batch: bool, transaction: Transaction
    ) -> None:
        key_types = self.key_types.merge_masks(get_key_type_mask(keys))
        if key_types.integers & key_types.strings:
            existing_keys, new_keys = (
                set(self.get_keys()[self.get_live_mask()].tolist()),
                set(keys.tolist()),
            )
            raise_if_keys_collide(
                new_keys - existing_keys,
                [*existing_keys, *(new_keys if check_within_batch else ())],
            )
        transaction.stage_setattr(self, "key_types", key_types)

    def restore_state(self, data: Stored, group_count: int) -> None:
        super().restore_state(data, group_count)
        self.key_types = get_key_type_mask(self.get_keys())


def _split_key(key: object) -> tuple[object, ...]:
    return key if type(key) is tuple else (key,)


def _normalize_spelling(key: object) -> tuple[str | None, ...]:
    """Return each key part as text, without the offset of aware datetimes, which are in UTC."""
    texts = (None if part is None else str(part).removesuffix("+00:00") for part in _split_key(key))
    return tuple(_BOOL_SPELLINGS.get(text, text) for text in texts)


def _get_part_types(key: object) -> list[object]:
    return [getattr(part, "tzinfo", None) or type(part) for part in _split_key(key)]


def raise_if_keys_collide(new_keys: Collection[object], existing_keys: Iterable[object]) -> None:
    keys_by_spelling: dict[object, list[object]] = {}
    for key in existing_keys if new_keys else ():
        keys_by_spelling.setdefault(_normalize_spelling(key), []).append(key)
    for key in new_keys:
        for other_key in keys_by_spelling.get(_normalize_spelling(key), ()):
            if other_key != key and _get_part_types(other_key) != _get_part_types(key):
                raise MergeError(
                    f"the groups would have both the key {other_key!r} and the key {key!r}, which "
                    "differ only in type. Convert the keys to one type, and make all datetimes "
                    "either timezone-aware or naive. For a non-empty GroupBy, call regroup with a "
                    "key function, such as regroup(int)."
                )
