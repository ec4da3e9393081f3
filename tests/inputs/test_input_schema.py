"""The schemas of the built-in metrics, and the validator that is assembled from a schema."""

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.errors import InputError, UsageError
from streammetrics.inputs.input_schema import ColumnType, InputArgument, InputSchema
from streammetrics.inputs.schema_validator import SchemaValidator
from streammetrics.inputs.validator import Call


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (sm.MAE(), "y_true: number, y_pred: number"),
        (sm.Rolling("mean", 3), "value: number"),
        (sm.F1(), "y_true: label, y_pred: label"),
        (sm.F1(threshold=0.5), "y_true: label, y_pred: score"),
        (sm.Accuracy(multilabel=True), "y_true: indicator, y_pred: indicator"),
        (sm.LogLoss(soft_labels=True), "y_true: score, y_pred: score"),
        (sm.Metrics(["accuracy", "mae"]), "y_true: number, y_pred: number"),
        (sm.Delayed(sm.Metrics(["f1", "roc_auc"]), wait=5), "y_true: label, y_pred: score"),
        (sm.GroupBy("ndcg@3"), "y_true: list, y_pred: list"),
        (sm.Tasks({"watch": "mae"}), ""),
    ],
)
def test_every_metric_declares_its_column_types(metric, expected):
    assert metric.input_schema.format_signature() == f"update({expected})"


def test_soft_labels_in_a_csv_file_are_numbers(tmp_path):
    pytest.importorskip("pyarrow")
    (path := tmp_path / "rows.csv").write_text("y,p\n0.25,0.8\n")
    result = sm.evaluate(sm.LogLoss(soft_labels=True), path, y_true="y", y_pred="p")
    assert result.get() == pytest.approx(-0.25 * np.log(0.8) - 0.75 * np.log(0.2))


def test_labels_and_numbers_are_validated_by_their_column_type():
    schema = InputSchema(
        (InputArgument("y_true", ColumnType.LABEL), InputArgument("y_pred", ColumnType.NUMBER))
    )
    call = Call("update", (["a", None, "b", "c"], [1, 2, np.nan, 4], [2, 1, 1, 3]), {})
    rows = SchemaValidator(schema, "omit").validate_call(call, validate_finite=True)
    assert [column.tolist() for column in (*rows.columns, rows.w)] == [["a", "c"], [1, 4], [2, 3]]
    with pytest.raises(InputError, match="y_true at row 1 is missing"):
        SchemaValidator(schema).validate_call(call, validate_finite=True)


@pytest.mark.parametrize(
    "argument", [InputArgument("prompt", ColumnType.TEXT), InputArgument("value", ColumnType.LIST)]
)
def test_a_schema_that_the_validator_cannot_serve_is_rejected(argument):
    with pytest.raises(UsageError, match=f"declares update.{argument.name}"):
        SchemaValidator(InputSchema((argument,)))
