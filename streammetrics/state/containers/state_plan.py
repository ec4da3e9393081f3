"""The states and validators that the members of a collection share."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from ...inputs.arrays import ArrayLike
from ...inputs.domains import CallSchema
from ...inputs.rows import Batch, InferredSchema
from ...inputs.validator import Call, InputValidator, Reduction
from ..protocol import Spec


class StatePlan:
    """The distinct state specs of some metrics, and the distinct validators of their input."""

    def __init__(self, specs: Iterable[Spec]) -> None:
        specs_by_key: dict[Hashable, Spec] = {}
        self.validators: dict[Hashable, InputValidator] = {}
        for spec in specs:
            specs_by_key.setdefault(spec.key, spec)
            shared_validator = self.validators.get(spec.validator.key)
            self.validators[spec.validator.key] = (
                shared_validator.merge_validator(spec.validator)
                if shared_validator
                else spec.validator
            )
        self.specs = list(specs_by_key.values())
        self.index_by_key = {key: i for i, key in enumerate(specs_by_key)}
        self.validator = next(iter(self.validators.values()))

    def validate_call(self, call: Call, validate_finite: bool) -> Batch:
        validated = {
            key: validator.validate_call(call, validate_finite)
            for key, validator in self.validators.items()
        }
        batch = Batch(
            [spec.extract_rows(validated[spec.validator.key], call) for spec in self.specs]
        )
        batch.is_prevalidated = call.is_prevalidated
        return batch

    def reduce_scores(self, y_true: ArrayLike, y_pred: ArrayLike) -> Reduction | None:
        required_statistics: set[str] = set()
        for spec in self.specs:
            if (
                spec.required_row_features is None
                or spec.validator.class_axis != self.validator.class_axis
            ):
                return None
            required_statistics |= spec.required_row_features
        return self.validator.reduce_on_device(y_true, y_pred, required_statistics)

    def infer_call_schema(
        self, call: Call, inferred_schemas: list[InferredSchema]
    ) -> CallSchema | None:
        """Return the schema of calls like the valid `call` that every state is sure to accept."""
        common_schema = None
        for key, inferred_schema in {
            (spec.validator.key, *schema.items()): schema
            for spec, schema in zip(self.specs, inferred_schemas)
        }.items():
            call_schema = self.validators[key[0]].infer_call_schema(call, inferred_schema)
            common_schema = call_schema and (
                common_schema.intersect_schema(call_schema) if common_schema else call_schema
            )
            if common_schema is None:
                return None
        return common_schema
