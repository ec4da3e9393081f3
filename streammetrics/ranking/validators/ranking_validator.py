"""Validates the three input forms: ranked lists, a score matrix and log rows."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable, Mapping, Set
from typing import Self

import numpy as np

from ...errors import InputError, InputTypeError, UsageError
from ...inputs.adapters.adapter import is_too_large
from ...inputs.arrays import (
    ArrayLike,
    as_numbers,
    create_shape_error,
    get_first_non_missing,
    get_library_name,
    get_shape,
    is_on_device,
    list_elements,
    normalize_shape,
)
from ...inputs.domains import (
    ABSENT,
    INTEGERS,
    REAL,
    Argument,
    CallSchema,
    Layout,
    NumericDomain,
    create_label_argument,
    create_numeric_argument,
    create_weight_argument,
    get_label_domain,
    round_up_capacity,
)
from ...inputs.labels import Labels, read_labels
from ...inputs.ragged_array import RaggedArray, compute_offsets
from ...inputs.rows import Column, InferredSchema, RowFilter, Rows
from ...inputs.small_arguments import convert_small_argument
from ...inputs.validator import Call, InputValidator
from ...kernels.decorators import Array
from ...state.protocol import Spec
from ...state.vocabulary import Vocabulary
from ..ranked_hits import Hits, RankedHits, Ranker, mark_judged_relevance, select_hits
from ..schema import RANKING_SCHEMA
from ..states.pending_users import PendingUsers
from ..states.synthetic_ids import NO_IDS
from .embedding_call import EmbeddingCall
from .id_lists import (
    PADDING,
    check_same_id_type,
    encode_id_lists,
    format_relevance_limit_message,
    is_collection,
    read_id_lists,
    validate_id_lists,
)
from .score_call import ScoreCall

# Small enough that no sum of gains overflows, so a buffered row can always be scored later.
MAX_RELEVANCE = {"linear": 1e200, "exponential": 900.0}

_UNLISTED_TARGET_WARNING = (
    "a relevant item is in none of the items, and counts as a miss. If items= is one chunk "
    "of a corpus, pass users=, so that each user's chunks are ranked together."
)
_INVALID_ID_HINT = "which is not a valid id. Ids must be integers or strings."


class RankedUsers:
    """The users of one call, ranked once for every metric of a collection."""

    def __init__(self, ranked: RankedHits, vocabulary: Vocabulary, row_filter: RowFilter) -> None:
        self.judged, self.ranked, self.vocabulary, self.row_filter = (
            ranked,
            ranked.drop_nonrelevant(),
            vocabulary,
            row_filter,
        )
        self._hits_cache: dict[tuple[bool, float | None], Hits] = {}

    def get_hits(self, breaks_ties_by_id: bool, min_grade: float | None) -> Hits:
        if (breaks_ties_by_id, min_grade) not in self._hits_cache:
            self._hits_cache[breaks_ties_by_id, min_grade] = select_hits(
                self.ranked, breaks_ties_by_id, min_grade
            )
        return self._hits_cache[breaks_ties_by_id, min_grade]

    def get_top_items(self, k: int) -> RaggedArray:
        top = RaggedArray(
            compute_offsets(self.ranked.top_counts),
            self.vocabulary.decode(self.ranked.top_item_codes),
        )
        if self.ranked.top_counts.max(initial=0) <= k:
            return top
        return top.filter_entries(np.arange(len(top.items)) - top.starts[top.get_row_indices()] < k)

    def select_valid_rows(self, relevant_counts: Array, empty: str, *columns: Column) -> Rows:
        row_filter = self.row_filter
        if empty == "skip" and not relevant_counts.all():
            row_filter = row_filter.copy()
            row_filter.skip_rows(relevant_counts == 0)
        return row_filter.select_valid_rows(*columns)


class RankingValidator(InputValidator[RankedUsers | Rows]):
    input_schema = RANKING_SCHEMA

    def __init__(self, nan_policy: str, ranker: Ranker, gain: str) -> None:
        super().__init__(nan_policy)
        self.ranker, self.max_relevance = ranker, MAX_RELEVANCE[gain]
        self._has_warned = False

    @property
    def can_skip_rows(self) -> bool:
        return True

    def create_score_call(self, method: str, args: tuple[ArrayLike, ...]) -> ScoreCall:
        call_class = ScoreCall if method == "update_scores" else EmbeddingCall
        return call_class(args, self.omits_missing, self.max_relevance, self.ranker.keeps_judged)

    def merge_validator(self, other: Self) -> Self:
        merged = copy.copy(self)
        merged.ranker = Ranker(*map(max, self.ranker, other.ranker))  # type: ignore[arg-type]
        merged.max_relevance = min(self.max_relevance, other.max_relevance)
        return merged

    def validate_call(self, call: Call, validate_finite: bool) -> RankedUsers | Rows:
        if call.method == "update_rows":
            return self._read_log(call.args, self.omits_missing or call.is_prevalidated)
        if call.method in ("update_scores", "update_embeddings"):
            score_call = self.create_score_call(call.method, call.args)
            if not self._has_warned and score_call.has_unlisted_target():
                self._has_warned = True
                warnings.warn(_UNLISTED_TARGET_WARNING, stacklevel=6)
            return RankedUsers(
                score_call.rank_items(self.ranker), score_call.vocabulary, score_call.row_filter
            )
        if call.method == "open_users":
            (users,) = call.args
            ranked = self.ranker.rank_items(users.scored, users.relevant, users.vocabulary)
            return RankedUsers(
                ranked, users.vocabulary, RowFilter(users.group_ids.shape, None, False)
            )
        return self._read_lists(*call.args)

    def _read_lists(self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike) -> RankedUsers:
        if _has_scores(y_pred):
            return self._read_scored(y_true, y_pred, w)
        if isinstance(y_pred, Set) or not is_collection(y_pred):
            raise InputTypeError(
                "y_pred", f"is a {type(y_pred).__name__}. Pass a list of items, best first."
            )
        relevant, recommended = _read_list_pair(y_true, y_pred)
        row_filter, vocabulary = RowFilter((len(recommended),), w, self.omits_missing), Vocabulary()
        validate_id_lists(recommended, row_filter, "y_pred")
        validate_id_lists(relevant, row_filter, "y_true", self.max_relevance)
        check_same_id_type(y_true=relevant.items, y_pred=recommended.items)
        items = encode_id_lists(recommended, vocabulary)
        if recommended.values is not None:
            items = items._replace(values=recommended.values.astype(np.float64))
        targets = encode_id_lists(relevant, vocabulary, True, self.ranker.keeps_judged)
        return RankedUsers(
            self.ranker.rank_items(items, targets, vocabulary), vocabulary, row_filter
        )

    def _read_scored(self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike) -> RankedUsers:
        """Read predictions of the form `{item: score}`."""
        if isinstance(y_pred, Mapping):
            y_true, y_pred = [y_true], [y_pred]
        if not all(isinstance(row, Mapping) or row is None for row in list_elements(y_pred)):
            raise InputTypeError("y_pred", "mixes dicts of scores with lists. Use one form.")
        scored = read_id_lists(y_pred, "y_pred")
        return self._read_lists(
            y_true, scored.filter_entries(np.asarray(scored.values) != -np.inf), w
        )

    def _read_log(self, args: tuple[ArrayLike, ...], omits_missing: bool) -> Rows:
        user, item, score, relevance = args
        if score is None and relevance is None and not omits_missing:
            raise UsageError("update_rows needs score=, relevance=, or both.")
        if item is None:
            if self.ranker.breaks_ties_by_id or self.ranker.keeps_top_items:
                raise UsageError(
                    'item is None, but ties="id" and item-based metrics require item ids.'
                )
            items = Labels(
                np.zeros(max(map(get_shape, (user, score, relevance)), key=len), np.int64)
            )
        else:
            items = read_labels(item, "item")
        has_ids = item is not None
        shape = normalize_shape(items.shape)
        if len(shape) > 1:
            raise create_shape_error("item", items.shape, "log rows must be 1-D")
        row_filter = RowFilter(shape, None, omits_missing)
        items = items.reshape(-1)
        users = read_labels(user, "user")
        users = Labels(_broadcast_column(users.codes, "user", shape), users.names)
        row_filter.validate_labels(users, "user", _INVALID_ID_HINT)
        row_filter.validate_labels(items, "item", _INVALID_ID_HINT)
        scores, relevance_values = (
            None if value is None else _broadcast_column(as_numbers(value, name), name, shape)
            for value, name in ((score, "score"), (relevance, "relevance"))
        )
        has_value: ArrayLike = False
        if scores is not None:
            scores, has_value = self._mask_missing_values(
                scores, "score", scores.max(initial=0) < np.inf, row_filter
            )
        if relevance_values is not None:
            are_all_valid = (
                -np.inf < relevance_values.min(initial=0)
                and float(relevance_values.max(initial=0)) <= self.max_relevance
            )
            relevance_values, has_relevance = self._mask_missing_values(
                relevance_values, "relevance", are_all_valid, row_filter
            )
            has_value = has_value | has_relevance
            if not are_all_valid:
                row_filter.reject_rows(
                    relevance_values > np.float64(self.max_relevance),
                    "relevance",
                    format_relevance_limit_message(self.max_relevance),
                )
        if relevance_values is not None and self.ranker.keeps_judged:
            relevance_values = mark_judged_relevance(relevance_values)
        row_filter.inferred_schema = {} if has_ids else {"items": NO_IDS}
        if has_value is not True:
            row_filter.mask_rows(np.broadcast_to(~np.asarray(has_value), shape))
        rows = row_filter.select_valid_rows(
            users, items, *(array for array in (scores, relevance_values) if array is not None)
        )
        users, items, *values = rows.columns
        value_columns = [
            None if column is None else values.pop(0) for column in (scores, relevance_values)
        ]
        return rows.with_columns(
            users.simplify_encoding(),
            items.simplify_encoding() if row_filter.status is not None else items,
            *value_columns,
        )

    def _mask_missing_values(
        self, values: Array, name: str, are_all_valid: bool, row_filter: RowFilter
    ) -> tuple[Array, ArrayLike]:
        """Return `values` with NaN where missing, and a presence mask. A -inf score is valid."""
        if are_all_valid:
            return values, True
        is_present = np.isfinite(values) if name == "relevance" else values < np.inf
        if not row_filter.omits_missing:
            row_filter.handle_missing(~is_present, name, "is missing (NaN) or infinite.")
        return np.where(is_present, values, np.nan), is_present

    def infer_call_schema(self, call: Call, inferred_schema: InferredSchema) -> CallSchema | None:
        """Only id types can conflict with a state, and those of `call` were accepted."""
        relevance_domain = NumericDomain(high=self.max_relevance)
        if call.method == "update_rows":
            if call.args[1] is None:
                return None
            id_types = [
                read_labels(ids, "").drop_unused_names().infer_label_type("")
                for ids in call.args[:2]
            ]
            user, item = (create_label_argument(get_label_domain(id_type)) for id_type in id_types)
            value = Argument(
                Layout.ONE,
                REAL,
                allows_broadcast=True,
                default=np.nan,
                allows_missing=self.omits_missing,
            )
            arguments = (
                user._replace(allows_broadcast=True),
                item,
                value,
                value._replace(numbers=relevance_domain),
            )
            return None if None in id_types else CallSchema(call.method, arguments)
        if call.method == "update_scores":
            return self._infer_scores_schema(*call.args)
        if call.method != "update" or _has_scores(call.args[1]):
            return None
        relevant, recommended = _read_list_pair(*call.args[:2])
        if (id_type := recommended.items.drop_unused_names().infer_label_type("")) is None:
            return None
        widths = [
            round_up_capacity(int(np.diff(id_lists.starts).max()))
            for id_lists in (relevant, recommended)
        ]
        targets = Argument(
            Layout.COLLECTION, relevance_domain, get_label_domain(id_type), widths[0]
        )
        lists = Argument(Layout.LIST, None, get_label_domain(id_type), widths[1])
        return CallSchema(call.method, (targets, lists, create_weight_argument(call.args[2])))

    def get_converter(
        self, call_schema: CallSchema, argument_index: int
    ) -> Callable[[ArrayLike], ArrayLike] | None:
        argument = call_schema.arguments[argument_index]
        if argument.layout >= Layout.LIST:
            return _convert_id_lists
        return _convert_id_column if argument.labels and argument.labels.are_ids else None

    def _infer_scores_schema(
        self,
        targets: ArrayLike,
        scores: ArrayLike,
        items: ArrayLike,
        exclude: ArrayLike,
        w: ArrayLike,
    ) -> CallSchema | None:
        """Infer the schema of a call whose ids are column indices.

        A row with one entry per column is excluded, because it could contain relevance
        values.
        """
        shape = get_shape(scores)
        if (
            items is not None
            or shape[-1] < 2
            or is_too_large(math.prod(shape))
            or is_on_device(scores)
        ):
            return None
        column_domain = INTEGERS._replace(low=0, high=shape[-1] - 1)

        def infer_id_argument(
            value: ArrayLike, relevance_domain: NumericDomain, allows_scalar: bool
        ) -> Argument | None:
            if hasattr(value, "tocsr") or get_shape(value) == shape:
                return None
            lists = read_id_lists(value if len(shape) > 1 else [value], "")
            lengths = np.diff(lists.starts)
            is_flat = lists.values is None and get_shape(value) == shape[:-1]
            if (
                allows_scalar
                and is_flat
                and (lengths == 1).all()
                and _is_first_element_scalar(value)
            ):
                return create_label_argument(column_domain._replace(are_ids=True))
            capacity = min(round_up_capacity(int(lengths.max())), shape[-1] - 1)
            return Argument(Layout.COLLECTION, relevance_domain, column_domain, capacity)

        relevant = infer_id_argument(
            targets, NumericDomain(high=self.max_relevance), allows_scalar=True
        )
        excluded = (
            ABSENT if exclude is None else infer_id_argument(exclude, REAL, allows_scalar=False)
        )
        if relevant is None or excluded is None:
            return None
        arguments = (
            relevant,
            create_numeric_argument(REAL, shape[-1:]),
            ABSENT,
            excluded,
            create_weight_argument(w),
        )
        return CallSchema("update_scores", arguments)


def _has_scores(y_pred: ArrayLike) -> bool:
    if isinstance(y_pred, (Mapping, RaggedArray)) or len(get_shape(y_pred)) != 1:
        return isinstance(y_pred, Mapping)
    return get_library_name(y_pred) != "torch" and isinstance(
        get_first_non_missing(y_pred), Mapping
    )


def _read_list_pair(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[RaggedArray, RaggedArray]:
    if not isinstance(y_pred, RaggedArray) and _is_one_user(y_true, y_pred):
        y_true, y_pred = [y_true], [y_pred]
    recommended = read_id_lists(y_pred, "y_pred", ordered=True)
    return read_id_lists(y_true, "y_true"), recommended


def _is_first_element_scalar(ids: ArrayLike) -> bool:
    """Check the first element, because the shape does not distinguish sets from ids."""
    return not is_collection(get_first_non_missing(ids) if get_shape(ids) else ids)


def _convert_id_column(value: ArrayLike) -> ArrayLike:
    """Convert `value` for the buffer, unless that would hide an invalid bool dtype."""
    column = convert_small_argument(value)
    return value if column.__class__ is list and column and column[0].__class__ is bool else column


def _convert_id_lists(value: ArrayLike) -> ArrayLike:
    """Convert ids for the buffer. Sets become dicts with relevance 1.

    A padded array is returned unchanged, because -1 is not padding in a list.
    """
    value_type = value.__class__
    if value_type is set or value_type is frozenset:
        return dict.fromkeys(value, 1.0)
    if value_type is list and value and value[0].__class__ in (set, frozenset):
        return [
            dict.fromkeys(row, 1.0) if row.__class__ in (set, frozenset) else row for row in value
        ]
    if value_type is list or isinstance(value, Mapping):
        return value
    if (array := _convert_id_column(value)).__class__ is not np.ndarray:
        return array
    if array.dtype.kind not in "iU" or is_too_large(array.size):
        return value
    ids = array.tolist()
    return value if (PADDING in ids if array.ndim == 1 else PADDING in array) else ids


def _is_one_user(y_true: ArrayLike, y_pred: ArrayLike) -> bool:
    shape = get_shape(y_pred)
    if shape == (0,):
        return get_shape(y_true)[:1] != (0,)
    if len(shape) > 1:
        return False
    # The first user's list may be missing.
    return not isinstance(y_pred, (list, tuple)) or not any(
        is_collection(row) for row in (y_pred if y_pred[0] is None else y_pred[:1])
    )


def _broadcast_column(values: Array, name: str, shape: tuple[int, ...]) -> Array:
    if not values.ndim:
        return np.full(shape, values)
    if normalize_shape(values.shape) != shape:
        raise InputError(name, f"has shape {values.shape}, but item has shape {shape}.")
    return values.reshape(-1)


class PendingUsersSpec(Spec):
    is_leaf = False

    def create_state(self, validator: RankingValidator, vocabulary: Vocabulary) -> PendingUsers:  # type: ignore[override]
        return PendingUsers(
            self,
            vocabulary,
            validator.ranker.depth,
            validator.max_relevance,
            validator.ranker.keeps_judged,
        )

    def extract_rows(self, validated: RankedUsers | Rows, call: Call) -> Rows | None:
        return validated if isinstance(validated, Rows) else None
