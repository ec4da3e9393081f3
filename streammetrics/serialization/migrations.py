"""Opens what earlier releases stored. No other module knows of older formats or paths.

Format 3 only adds an optional field to format 2, so format 2 needs no upgrade.
"""

from __future__ import annotations

import sys

import numpy as np

from ..inputs.labels import Labels
from ..inputs.ragged_array import RaggedArray
from .validation import Stored, validate_stored_integers, validate_stored_labels

# The modules and attributes that released pickles name, and where they are now.
_MOVED_MODULES = {
    "ranking.metrics": "ranking.top_k",
    "regression.errors": "regression.mean_errors",
    "river_protocol": "core.river_protocol",
}
_MOVED_ATTRIBUTES = {
    ("core.river_protocol", "_owned"): ("core.river_protocol", "adapt_for_river"),
    ("core.river_protocol", "RiverOwned"): ("core.river_protocol", "RiverAdapter"),
    ("storage", "_restored"): ("storage", "restore_metric"),
    ("wrappers.intervals", "Comparison"): ("wrappers.comparisons", "Comparison"),
}


def register_pickle_paths(package: str) -> None:
    """Make the paths in released pickles resolve. All of `package` must be imported."""
    for old_module, new_module in _MOVED_MODULES.items():
        sys.modules[f"{package}.{old_module}"] = sys.modules[f"{package}.{new_module}"]
    for (old_module, old_name), (new_module, new_name) in _MOVED_ATTRIBUTES.items():
        value = getattr(sys.modules[f"{package}.{new_module}"], new_name)
        setattr(sys.modules[f"{package}.{old_module}"], old_name, value)


def upgrade_fields(fields: Stored, version: int) -> Stored:
    """Convert the decoded `fields` of format `version` to the current format."""
    return _upgrade_format_1(fields) if version == 1 else fields


def _upgrade_format_1(fields: Stored) -> Stored:
    if fields["metric"].name == "Rolling":
        for rows in fields["state"]["rows"] or ():
            if rows is not None and _is_padded_item_matrix(rows["columns"]):
                rows["columns"] = [_unpad_item_matrix(*rows["columns"])]
    # Format 1 has no metadata, and no traits: None infers them from the state.
    return {**fields, "traits": None, "notes": [(), False]}


def _is_padded_item_matrix(columns: Stored) -> bool:
    return bool(columns) and isinstance(columns[0], Labels) and len(columns[0].shape) == 2


def _unpad_item_matrix(items: Stored, lengths: Stored) -> Labels:
    """Convert each user's padded row of recommended items, and its length, to one tuple."""
    user_count, width = validate_stored_labels(items, (None, None)).shape
    validate_stored_integers(lengths, (user_count,), 0, width)
    padded = RaggedArray(np.arange(user_count + 1) * width, items.reshape(-1))
    return padded.filter_entries((np.arange(width) < lengths[:, None]).ravel()).as_labels()
