"""State metadata. It is serialized and merged, but ignored by equality."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..errors import MergeError
from ..inputs.arrays import find_column_names, raise_if_lazy
from ..inputs.validator import Call
from ..serialization.validation import Stored, require_valid


class StateMetadata(NamedTuple):
    key_names: tuple[str, ...] = ()
    # Whether `finish` has finalized users or units, which discards their rows.
    has_finished: bool = False
    # Indices of the key components that have received a bool. The state stores 0 and 1.
    bool_key_indices: frozenset[int] = frozenset()

    def merge_with(self, other: StateMetadata) -> StateMetadata:
        if self.key_names and other.key_names and self.key_names != other.key_names:
            raise MergeError(
                f"the keys have different names: {', '.join(self.key_names)}; and "
                f"{', '.join(other.key_names)}."
            )
        return StateMetadata(
            self.key_names or other.key_names,
            self.has_finished or other.has_finished,
            self.bool_key_indices | other.bool_key_indices,
        )

    def to_stored(self) -> Stored:
        optional_fields = [sorted(self.bool_key_indices)] if self.bool_key_indices else []
        return [self.key_names, self.has_finished, *optional_fields]

    @staticmethod
    def from_stored(data: Stored) -> StateMetadata:
        names, has_finished, bool_indices = data if len(data) > 2 else (*data, ())
        require_valid(all(type(name) is str for name in names), "a key name is not a string")
        require_valid(
            all(type(i) is int and i >= 0 for i in bool_indices),
            "a key index is not an integer >= 0",
        )
        return StateMetadata(tuple(names), bool(has_finished), frozenset(bool_indices))

    def normalize_key_names(self, call: Call) -> tuple[Call, StateMetadata]:
        """Return `call` with its named keys in the order of `key_names`, and its metadata."""
        raise_if_lazy(by := call.keys.get("by"), "by")
        if not (names := list(by) if isinstance(by, Mapping) else find_column_names(by)):
            return call, NO_METADATA
        if sorted(map(str, names)) == sorted(self.key_names):
            names.sort(key=lambda name: self.key_names.index(str(name)))
        columns = {name: by[name] for name in names}  # type: ignore[index]
        return call._replace(keys={**call.keys, "by": columns}), StateMetadata(
            tuple(map(str, names))
        )


NO_METADATA = StateMetadata()
