"""Reads one collection of item ids per user, in any supported form."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Set

import numpy as np

from ...errors import InputError, InputTypeError
from ...inputs.adapters import get_adapter
from ...inputs.arrays import (
    ArrayLike,
    as_array,
    as_numbers,
    get_first_non_missing,
    get_library_name,
    get_shape,
    is_sequence,
    list_elements,
)
from ...inputs.labels import InvalidLabel, Labels, read_labels
from ...inputs.ragged_array import RaggedArray, compute_offsets
from ...inputs.rows import RowFilter
from ...kernels.decorators import Array
from ...state.vocabulary import Vocabulary
from ..ranked_hits import mark_judged_relevance
from ..states.user_items import UserItems

PADDING = -1
_BUILTIN_COLLECTIONS = {list, tuple, set, frozenset}
_NO_RELEVANCE = np.zeros(0)


def validate_id_lists(
    lists: RaggedArray, row_filter: RowFilter, name: str, max_relevance: float = np.inf
) -> None:
    if len(lists) != row_filter.size:
        raise InputError(name, f"has {len(lists)} users where {row_filter.size} are expected.")
    items, relevance = lists.items, lists.values
    value_types = set(map(type, items.names or ()))
    if type(None) in value_types:
        row_filter.handle_missing(
            lists.get_row_mask(items.match_label(None)), name, "contains a missing id."
        )
    if InvalidLabel in value_types:
        is_invalid = lists.get_row_mask(items.match_names(lambda item: type(item) is InvalidLabel))
        message = "has an id that is not an integer or string. For scores, use update_scores."
        row_filter.reject_rows(is_invalid, name, message)
    if relevance is not None and not float(np.abs(relevance).max(initial=0)) < max_relevance:
        row_filter.handle_missing(
            lists.get_row_mask(~np.isfinite(relevance)),
            name,
            "contains a missing or infinite grade.",
        )
        is_too_large = lists.get_row_mask(relevance.astype(np.float64) > max_relevance)
        row_filter.reject_rows(is_too_large, name, format_relevance_limit_message(max_relevance))


def encode_id_lists(
    lists: RaggedArray,
    vocabulary: Vocabulary,
    has_relevance: bool = False,
    keeps_judged: bool = False,
) -> UserItems:
    """Encode the items of `lists` with `vocabulary`.

    If `has_relevance` is set and `lists` has no values, each item has relevance 1. If
    `keeps_judged` is set, items with relevance <= 0 are marked as judged.
    """
    values = _NO_RELEVANCE
    if has_relevance and lists.values is None:
        values = np.ones(len(lists.items))
    elif has_relevance and lists.values is not None:
        relevance = lists.values.astype(np.float64)
        values = np.clip(mark_judged_relevance(relevance) if keeps_judged else relevance, 0, 1e300)
    return UserItems(lists.starts, vocabulary.encode(lists.items), values)


def format_relevance_limit_message(max_relevance: float) -> str:
    return (
        f"contains a grade above {max_relevance:g}, whose gain could overflow float64. Rescale it."
    )


def is_collection(value: ArrayLike) -> bool:
    return isinstance(value, (Set, Mapping)) or len(get_shape(value)) > 0


def read_id_lists(value: ArrayLike, name: str, ordered: bool = False) -> RaggedArray:
    """Read one element of `value` per user. If `ordered`, each must be a sequence."""
    if isinstance(value, RaggedArray):
        return value
    if isinstance(value, Labels):
        return RaggedArray(np.arange(len(value) + 1), value)
    if hasattr(value, "tocsr"):
        if ordered:
            raise InputTypeError(name, "is a sparse matrix. For scores, use update_scores.")
        matrix = value.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        relevance = as_numbers(matrix.data, name)
        return RaggedArray(matrix.indptr.astype(np.int64), Labels(matrix.indices), relevance)
    if isinstance(value, (Set, Mapping, str)) or not is_collection(value):
        raise InputTypeError(
            name, f"is a single {type(value).__name__}. Pass a list with one element per user."
        )
    if (lists := _from_typed_lists(value, name)) is not None:
        return lists
    if is_sequence(value) or _is_nested_column(value):
        value = value if type(value) is list else list_elements(value)
    else:
        array, null_mask = as_array(value, name)
        if array.dtype != object or null_mask is not None:
            return _from_array(
                array if null_mask is None else np.ma.array(array, mask=null_mask), name
            )
        value = array.tolist()
    return _from_rows(value, name, ordered)


def _is_nested_column(value: ArrayLike) -> bool:
    """Return whether `value` is a nested column, whose rows must be read individually."""
    if get_library_name(value) == "pyarrow":
        return hasattr(value, "type") and value.type.num_fields > 0
    is_column = get_library_name(value) in ("pandas", "polars") and len(value.shape) == 1
    return is_column and is_collection(get_first_non_missing(value))


def _from_typed_lists(value: ArrayLike, name: str) -> RaggedArray | None:
    """Read an Arrow or Polars list column, else return None. Integer -1 is padding."""
    if (flattened := get_adapter(type(value)).try_flatten_lists(value)) is None:
        return None
    flat, lengths, is_null, has_padding = flattened
    if len(get_shape(flat)) > 1 or isinstance(get_first_non_missing(flat), (bool, Mapping)):
        return None
    lists = RaggedArray(compute_offsets(np.asarray(lengths)), read_labels(flat, name))
    lists = lists.filter_entries(~lists.items.match_label(PADDING)) if has_padding else lists
    if not (null_mask := np.asarray(is_null)).any():
        return lists
    items, bounds = lists.items.tolist(), itertools.pairwise(lists.starts.tolist())
    return _from_rows(
        [
            [None] if is_missing else items[start:stop]
            for is_missing, (start, stop) in zip(null_mask, bounds)
        ],
        name,
        False,
    )


def _from_array(array: Array, name: str) -> RaggedArray:
    if array.dtype == bool or array.ndim > 2:
        message = f"is a {array.ndim}-D {array.dtype} array. Pass ids, or use update_scores."
        raise InputTypeError(name, message)
    user_count, width = len(array), array.shape[1] if array.ndim == 2 else 1
    items = read_labels(array.ravel(), name)
    if array.dtype.kind == "i" and array.size and array.min() <= PADDING:
        is_item = ~items.match_label(PADDING)
        return RaggedArray(
            compute_offsets(is_item.reshape(user_count, width).sum(axis=1)), items[is_item]
        )
    return RaggedArray(np.arange(user_count + 1) * width, items)


def _from_rows(rows: ArrayLike, name: str, ordered: bool) -> RaggedArray:
    value_types = set(map(type, rows))
    if value_types <= {int, str}:
        return RaggedArray(np.arange(len(rows) + 1), read_labels(list(rows), name))
    if not (value_types <= _BUILTIN_COLLECTIONS or value_types == {dict}):
        rows = [_as_collection(row, name) for row in rows]
        value_types = set(map(type, rows))
    if ordered and not value_types <= {list, tuple}:
        row = next(i for i, entry in enumerate(rows) if type(entry) not in (list, tuple))
        raise InputTypeError(
            name, "is a set or a dict, which has no ranks. Pass a list, best first.", row
        )
    starts = compute_offsets(np.fromiter(map(len, rows), np.int64, len(rows)))
    flat: list[ArrayLike] = []
    for row in rows:
        flat += row
    relevance = None
    if dict in value_types:
        entry = (row.values() if type(row) is dict else [1.0] * len(row) for row in rows)
        relevance = as_numbers(list(itertools.chain.from_iterable(entry)), name)
    items = read_labels(flat, name)
    if items.shape != (len(flat),):
        raise InputError(name, "is nested too deeply. Pass one flat collection of ids per user.")
    return RaggedArray(starts, items, relevance)


def _as_collection(row: ArrayLike, name: str) -> ArrayLike:
    if type(row) in _BUILTIN_COLLECTIONS:
        return row
    if isinstance(row, (Mapping, Set)):
        return dict(row) if isinstance(row, Mapping) else set(row)
    if not is_collection(row):
        return [row]
    array, null_mask = as_array(row, name)
    if array.dtype == bool:
        raise InputTypeError(
            name, "contains bools; expected ids. For indicators, use update_scores."
        )
    if null_mask is not None:
        return np.ma.array(array, mask=null_mask).tolist()
    return (
        array[array != PADDING] if array.dtype.kind == "i" and array.ndim == 1 else array
    ).tolist()


def check_same_id_type(**lists: Labels) -> None:
    id_types = {
        name: id_type
        for name, labels in lists.items()
        if (id_type := labels.infer_label_type(name))
    }
    if len(set(id_types.values())) > 1:
        description = ", ".join(f"{name} contains {id_type}" for name, id_type in id_types.items())
        raise InputTypeError(
            "the input", f"mixes string and integer ids: {description}. Convert them to one type."
        )
