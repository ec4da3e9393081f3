"""Properties inferred from a state's rows, which all later rows must match."""

from __future__ import annotations

from collections.abc import Callable

from ..errors import MergeError
from ..inputs.rows import InferredSchema

_TYPE_CONFLICT_TEMPLATE = (
    "the {what} are {{new}}, expected {{old}} as in earlier rows. Convert them to one type."
)
_CONFLICT_MESSAGES = {
    "columns": "y_true and y_pred have {new} column(s), expected {old} as in earlier rows. "
    "Keep the number of outputs or classes the same (1-D input is one column).",
    "labels": _TYPE_CONFLICT_TEMPLATE.format(what="labels"),
    "items": _TYPE_CONFLICT_TEMPLATE.format(what="item ids"),
    "users": _TYPE_CONFLICT_TEMPLATE.format(what="user ids"),
    "terms": "term returned {new} value(s), expected {old} as in earlier rows.",
    "negative": "the labels contain {old} and {new} as well as 1, so they are not binary. Set "
    "pos_label, or choose another average.",
}
# All states of a state set must agree on these fields, since rows move between them.
SHARED_FIELDS = ("items",)
# Fields that cannot always be inferred from a state's data, and so are stored with it. Each
# maps to the predicate that validates its stored value.
PERSISTENT_FIELDS: dict[str, Callable[[object], bool]] = {
    "negative": lambda label: label in (0, -1),
    "terms": lambda count: type(count) is int and count > 0,
}


def get_persistent_fields(inferred_schema: InferredSchema) -> InferredSchema:
    return {
        name: inferred_schema[name]
        for name in PERSISTENT_FIELDS
        if inferred_schema.get(name) is not None
    }


def merge_schemas(old: InferredSchema, new: InferredSchema) -> InferredSchema:
    """Return the union of two schemas. Conflicting values raise; None in `new` is ignored."""
    if old == new:
        return old
    merged = dict(old)
    for name, value in new.items():
        if value is not None and merged.setdefault(name, value) != value:
            raise MergeError(_CONFLICT_MESSAGES[name].format(old=old[name], new=value))
    return merged
