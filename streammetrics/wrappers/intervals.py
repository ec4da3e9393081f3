"""Confidence intervals and paired comparisons, by a delete-a-bucket jackknife."""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..core.display import deduplicate_names, rebuild_result
from ..core.execution_plan import KeyValidator, RowIdAllocator
from ..core.metric import Metric, Result
from ..core.parameters import validate_float, validate_integer
from ..core.tabulation import GroupRows, Path, ResultArrays
from ..errors import InputError, RevertError, UsageError
from ..inputs.domains import ABSENT, Argument
from ..inputs.input_schema import InputSchema
from ..inputs.labels import Labels
from ..inputs.rows import VALID, Batch
from ..inputs.validator import Call
from ..kernels.decorators import Array
from ..serialization import codec
from ..state.containers.hash_buckets import DEFAULT_BUCKET_COUNT, HashBuckets, hash_units
from ..state.containers.state_plan import StatePlan
from ..state.containers.state_set import ContainerState
from ..state.slots import make_slot_range
from ..state.sums.maximum import MaximumSpec
from ..state.vocabulary import Vocabulary
from .composite import NestingLevel, Wrapper
from .jackknife import Replicates, compute_replicates, compute_standard_errors, estimate_unit_counts
from .keys import convert_keys_for_buffer, create_key_schema, read_units
from .t_distribution import compute_critical_value

_UNDEFINED = np.array([np.nan])
# An effective sample size above this multiple of the unit count is a rounding artifact.
_MAX_EFFECTIVE_SIZE_RATIO = 1e18


class Estimate(NamedTuple):
    value: Result
    low: Result
    high: Result


class _UnitHashValidator:
    step = 0
    convert_keys = staticmethod(convert_keys_for_buffer)

    def __init__(self, input_schema: InputSchema) -> None:
        self._unit_arguments = input_schema.unit_arguments

    def get_argument_schema(self, call: Call, layer: ContainerState) -> Argument:
        return create_key_schema() if "unit" in call.keys else ABSENT

    def read_keys(self, call: Call, batch: Batch, row_id_allocator: RowIdAllocator) -> Labels:
        value = call.keys.get("unit")
        if unit_argument := self._unit_arguments.get(call.method):
            if value is not None:
                raise InputError(
                    "unit",
                    f"must be omitted in {call.method}, where the {unit_argument} is the unit.",
                )
            users = next(rows for rows in batch.rows if rows is not None)
            hashes = np.zeros(batch.size, np.int64)
            hashes[slice(None) if users.status is None else users.status == VALID] = hash_units(
                users.columns[0]
            ).codes
            return Labels(hashes)
        if value is not None:
            return hash_units(read_units(value, batch))
        if call.sign < 0:
            raise RevertError(
                "Interval.revert requires unit=: without it, the bucket of each row is unknown."
            )
        valid = batch.get_status_mask(VALID)
        row_offsets = np.arange(batch.size) if valid is None else np.cumsum(valid) - 1
        first_row_id = row_id_allocator.next_row_id.item()
        row_id_allocator.transaction.stage_setitem(
            row_id_allocator.next_row_id,
            0,
            first_row_id + (batch.size if valid is None else valid.sum()),
        )
        return hash_units(Labels(row_offsets + first_row_id))


class Sample(NamedTuple):
    """The statistics of one `Interval` that `compare` uses."""

    replicates: Replicates
    standard_errors: ResultArrays
    unit_count: float
    # Equal for two samples with the same rows and units.
    fingerprint: bytes

    def get_value(self, path: Path) -> float:
        return self.replicates.values.get(path, _UNDEFINED).item()

    def get_standard_error(self, path: Path) -> float:
        return self.standard_errors.get(path, _UNDEFINED).item()


def _compute_wilson_interval(
    proportion: Array, sample_size: Array, critical_values: Array
) -> tuple[Array, Array]:
    shrinkage = critical_values * critical_values / sample_size
    center = (proportion + shrinkage / 2) / (1 + shrinkage)
    margin = np.sqrt(shrinkage * proportion * (1 - proportion) + shrinkage * shrinkage / 4) / (
        1 + shrinkage
    )
    low, high = (
        np.where(sample_size > 0, center - margin, 0 * proportion),
        np.where(sample_size > 0, center + margin, 1 + 0 * proportion),
    )
    return np.minimum(low, proportion), np.maximum(high, proportion)


class Interval(Wrapper):
    """A metric with a confidence interval, as `(value, low, high)`, for about one update's cost.

    Pass the independent sampling unit, such as the user, as `update(..., unit=)`. Rows of one
    unit may be correlated.

    Args:
        level: The confidence level: the proportion of such intervals that should contain the
            true value.
        buckets: The number of buckets that units are hashed into. The jackknife leaves out one
            at a time. None gives each unit a separate bucket, so memory grows with the number
            of units.

    >>> m = Interval("accuracy")
    >>> m.update([1] * 5, [1] * 5)
    >>> [round(part, 3) for part in m.get()]
    [1.0, 0.566, 1.0]
    """

    _nesting_level = NestingLevel.INTERVAL

    def __init__(
        self,
        metric: Metric | str,
        level: float = 0.95,
        buckets: int | None = DEFAULT_BUCKET_COUNT,
    ) -> None:
        super().__init__(metric)
        self.level = validate_float("level", level, 1e-9, 1 - 1e-9)
        self.buckets = None if buckets is None else validate_integer("buckets", buckets, 2)
        if (
            any(isinstance(spec, MaximumSpec) for spec in self._get_state_specs())
            and not self._finish_fn
        ):
            raise UsageError(
                "Interval does not support MaxError: the jackknife is not valid for a maximum."
            )

    def _create_state(
        self, state_plan: StatePlan, vocabulary: Vocabulary, units: bool = False
    ) -> HashBuckets:
        inner = self.metric._create_state(state_plan, vocabulary, units=True)
        return HashBuckets(inner, self.buckets, has_ids="unit" in self.metric._get_key_validators())

    def _get_key_validators(self) -> dict[str, KeyValidator]:
        return {"unit": _UnitHashValidator(self.input_schema), **super()._get_key_validators()}

    def _compute_estimates(self, replicates: Replicates) -> dict[Path, Estimate]:
        """Use Wilson's interval at the effective size for proportions, otherwise Student's t."""
        distinct_degrees, inverse_indices = np.unique(
            replicates.bucket_counts - 1, return_inverse=True
        )
        critical_values = np.array(
            [
                compute_critical_value(self.level, degrees_of_freedom)
                if degrees_of_freedom > 0
                else np.nan
                for degrees_of_freedom in distinct_degrees.tolist()
            ]
        )[inverse_indices]
        unit_counts = estimate_unit_counts(replicates, self.buckets)
        counted_fractions, estimates = (
            self.metric._compute_counted_fractions(replicates.full_state),
            {},
        )
        for path, value in replicates.values.items():
            standard_error = compute_standard_errors(
                value, replicates.leave_one_out[path], replicates.group_ids
            )
            if (value_range := self.metric._get_value_range(path)).is_proportion:
                effective_size = value * (1 - value) / (standard_error * standard_error)
                is_defined = (effective_size > 0) & (
                    effective_size < _MAX_EFFECTIVE_SIZE_RATIO * unit_counts
                )
                effective_size = np.where(
                    is_defined, effective_size, unit_counts * counted_fractions.get(path, 1.0)
                )
                normal_quantile = NormalDist().inv_cdf((1 + self.level) / 2)
                low, high = _compute_wilson_interval(
                    value, effective_size, np.where(is_defined, critical_values, normal_quantile)
                )
            else:
                low, high = (
                    value - standard_error * critical_values,
                    value + standard_error * critical_values,
                )
            estimates[path] = Estimate(
                value, np.maximum(low, value_range.low), np.minimum(high, value_range.high)
            )
        return estimates

    def _compute_results(self, state: ContainerState) -> list[Result]:
        replicates = compute_replicates(self.metric, _as_hash_buckets(state))
        estimates_by_path = {
            path: list(map(Estimate._make, zip(*(component.tolist() for component in estimate))))
            for path, estimate in self._compute_estimates(replicates).items()
        }
        if () in estimates_by_path:
            return list(estimates_by_path[()])
        return [
            rebuild_result(
                template,
                {path: estimates[i] for path, estimates in estimates_by_path.items()}.__getitem__,
                Estimate,
            )
            for i, template in enumerate(self.metric._compute_results(replicates.full_state))
        ]

    def _build_group_rows(self, state: ContainerState) -> GroupRows:
        replicates = compute_replicates(self.metric, _as_hash_buckets(state))
        bounds = self._compute_estimates(replicates)
        suffixes = "", "_low", "_high"
        names = deduplicate_names(
            self._format_column_name(path) + suffix for path in bounds for suffix in suffixes
        )
        columns = dict(
            zip(names, (component for estimate in bounds.values() for component in estimate))
        )
        counts = replicates.full_state.get_state_set().get_row_counts()
        return GroupRows(np.arange(state.group_count), None, *counts, columns)

    def _compute_point_estimate(self) -> Result:
        with self._read_state() as state:
            return self.metric._compute_state_value(
                _as_hash_buckets(state.get_finalized_copy()).collapse_keys()
            )

    def _build_sample(self) -> Sample:
        with self._read_state() as state:
            state = _as_hash_buckets(state.get_finalized_copy())
            replicates, (slots, _, keys) = (
                compute_replicates(self.metric, state),
                state.get_sorted_groups(),
            )
            hashes = state.get_state_set().unit_sums
            nonempty = hashes.get_row_counts()[0][slots] > 0
            nonempty_count = int(nonempty.sum())
            nonempty_hashes = hashes.create_from_slice(
                hashes.take_groups(slots[nonempty]), make_slot_range(nonempty_count), nonempty_count
            )
            fingerprint = codec.encode_value([keys.codes[nonempty], nonempty_hashes.dump_state()])
        errors = {}
        for path, (value, low, high) in self._compute_estimates(replicates).items():
            standard_error = compute_standard_errors(
                value, replicates.leave_one_out[path], replicates.group_ids
            )
            has_zero_error = (
                self.metric._get_value_range(path).is_proportion and not standard_error.item() > 0
            )
            errors[path] = (high - low) / 4 if has_zero_error else standard_error
        return Sample(
            replicates, errors, estimate_unit_counts(replicates, self.buckets).item(), fingerprint
        )


def _as_hash_buckets(state: ContainerState) -> HashBuckets:
    assert isinstance(state, HashBuckets)
    return state
