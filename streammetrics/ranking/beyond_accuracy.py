"""Metrics of the recommended items, regardless of relevance. The larger id wins ties."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ..core.value_range import NON_NEGATIVE, ValueRange
from ..errors import InputError, UsageError
from ..inputs.arrays import ArrayLike, as_numbers, get_library_name
from ..inputs.labels import Label, Labels, validate_labels
from ..inputs.ragged_array import RaggedArray
from ..kernels.decorators import Array, Kernel
from ..kernels.floats import compute_logs, divide_or_default
from ..state.counts.pairs import PairCounts
from ..state.view import View
from .ranked_hits import Hits
from .top_k import CatalogCoverage, RankingMetric
from .validators.ranking_validator import RankedUsers

ItemTable = dict[Label, ArrayLike] | np.ndarray


def _validate_item_table(value: ArrayLike, name: str, expected_ndim: int) -> ItemTable:
    """Validate item attributes: a dict keyed by item id, or an array indexed by it."""
    if get_library_name(value) == "pandas":
        value = dict(zip(value.index, value.to_numpy()))
    attributes = np.array(
        as_numbers(list(value.values()) if isinstance(value, Mapping) else value, name), np.float64
    )
    if attributes.ndim != expected_ndim or not np.isfinite(attributes).all():
        raise UsageError(
            f"{name} must have a finite {'number' if expected_ndim == 1 else 'vector'} "
            f"for each item; got shape {attributes.shape} with "
            f"{np.count_nonzero(~np.isfinite(attributes))} non-finite values."
        )
    return (
        dict(zip(validate_labels(value, name), attributes.tolist()))
        if isinstance(value, Mapping)
        else attributes
    )


class _ItemAttributeMetric(RankingMetric):
    _ranks_by_id = _keeps_top_items = True
    _item_attributes: ItemTable

    @cached_property
    def _attribute_array(self) -> Array:
        return (
            np.array(list(self._item_attributes.values()))
            if isinstance(self._item_attributes, dict)
            else self._item_attributes
        )

    @cached_property
    def _item_indices(self) -> dict[Label, int]:
        return (
            {item: i for i, item in enumerate(self._item_attributes)}
            if isinstance(self._item_attributes, dict)
            else {}
        )

    def _get_top_item_indices(self, users: RankedUsers) -> RaggedArray:
        """Return each user's top items as indices into `_attribute_array`."""
        top_items = users.get_top_items(self._depth)
        if isinstance(self._item_attributes, dict):
            item_indices = np.array(
                [self._item_indices.get(item, -1) for item in top_items.items.tolist()], np.int64
            )
        else:
            item_indices = (
                top_items.items.codes
                if top_items.items.simplify_encoding().names is None
                else np.full(len(top_items.items), -1)
            )
        if (is_unknown := (item_indices < 0) | (item_indices >= len(self._attribute_array))).any():
            item = top_items.items[is_unknown][:1].tolist()[0]
            raise InputError("the item", f"{item!r} is not in the table passed to {self.name}.")
        return RaggedArray(top_items.starts, Labels(item_indices))


class Novelty(_ItemAttributeMetric):
    """The mean of -log2(popularity) over the top k. The larger id wins ties.

    Args:
        popularity: The fraction of users for each item, as a dict or an array indexed by item id.

    >>> Novelty(2, {"a": 0.5, "b": 0.125})({"a"}, ["a", "b"])
    2.0
    """

    _value_range = NON_NEGATIVE

    def __init__(
        self,
        k: int | None,
        popularity: ArrayLike,
        *,
        empty: str = "zero",
        nan_policy: str = "raise",
    ) -> None:
        super().__init__(k, empty=empty, nan_policy=nan_policy)
        self.popularity = self._item_attributes = _validate_item_table(popularity, "popularity", 1)
        if not ((self._attribute_array > 0) & (self._attribute_array <= 1)).all():
            raise UsageError(
                "popularity must be above 0 and at most 1; got values from "
                f"{self._attribute_array.min()} to {self._attribute_array.max()}. "
                "Divide counts by the number of users."
            )

    def _compute_user_values(self, hits: Hits, users: RankedUsers) -> Array:
        top_items = self._get_top_item_indices(users)
        self_information = -compute_logs(self._attribute_array[top_items.items.codes]) / math.log(2)
        return divide_or_default(
            np.bincount(top_items.get_row_indices(), self_information, len(top_items)),
            np.diff(top_items.starts) * 1.0,
            0.0,
        )


@Kernel
def _compute_mean_cosine_distances(
    starts: Array, item_indices: Array, vectors: Array, out: Array
) -> None:
    for user in range(len(out)):
        total, item_count = 0.0, starts[user + 1] - starts[user]
        for i in range(starts[user], starts[user + 1]):
            for j in range(starts[user], i):
                a, b, dot_product, a_squared, b_squared = (
                    vectors[item_indices[i]],
                    vectors[item_indices[j]],
                    0.0,
                    0.0,
                    0.0,
                )
                for d in range(len(a)):
                    dot_product, a_squared, b_squared = (
                        dot_product + a[d] * b[d],
                        a_squared + a[d] * a[d],
                        b_squared + b[d] * b[d],
                    )
                total += (
                    1.0 - dot_product / math.sqrt(a_squared * b_squared)
                    if a_squared * b_squared > 0
                    else 1.0
                )
        out[user] = (
            2 * total / (item_count * (item_count - 1)) if item_count > 1 and total > 0 else 0.0
        )


class Diversity(_ItemAttributeMetric):
    """The mean pairwise cosine distance of the top k items, or 0 for a single item.

    The larger id wins ties.

    Args:
        vectors: Each item's vector, as a dict or an array indexed by item id.

    >>> Diversity(2, [[1, 0], [0, 1]])({0}, [0, 1])
    1.0
    """

    _value_range = ValueRange(0.0, 2.0)

    def __init__(
        self, k: int | None, vectors: ArrayLike, *, empty: str = "zero", nan_policy: str = "raise"
    ) -> None:
        super().__init__(k, empty=empty, nan_policy=nan_policy)
        self.vectors = self._item_attributes = _validate_item_table(vectors, "vectors", 2)

    def _compute_user_values(self, hits: Hits, users: RankedUsers) -> Array:
        top_items = self._get_top_item_indices(users)
        _compute_mean_cosine_distances(
            top_items.starts,
            top_items.items.codes,
            self._attribute_array,
            out := np.empty(len(top_items)),
        )
        return out


class Gini(CatalogCoverage):
    """The Gini coefficient of top-k counts over `n_items` items: 0 if all are equal.

    >>> Gini(1, n_items=4)([0, 0], [[0], [0]])
    0.75
    """

    bigger_is_better, _value_range = False, ValueRange(0.0, 1.0)

    def _compute_value(self, view: View) -> Array:  # type: ignore[override]
        super()._compute_value(view)
        leaf = view.state
        assert isinstance(leaf, PairCounts)
        group_ids, _, _, weighted_counts = leaf.get_entries()
        order = np.lexsort((weighted_counts.count, group_ids))
        group_ids, counts = group_ids[order], weighted_counts.count[order] * 1.0
        descending_rank = np.searchsorted(group_ids, group_ids, "right") - np.arange(len(group_ids))
        numerator = np.bincount(
            group_ids, (self.n_items + 1.0 - 2 * descending_rank) * counts, leaf.group_count
        )
        return divide_or_default(
            numerator, self.n_items * np.bincount(group_ids, counts, leaf.group_count)
        )
