"""A metric family with text arguments, defined here without any change to the package."""

import csv
import json
import pickle
from fractions import Fraction

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.cli import main
from streammetrics.core.formula import FormulaMetric
from streammetrics.core.parameters import validate_nan_policy
from streammetrics.core.registry import MetricFamily, MetricName, register_family, unregister_family
from streammetrics.errors import InputError, InputTypeError, UsageError
from streammetrics.inputs.input_schema import ColumnType, InputArgument, InputSchema
from streammetrics.inputs.schema_validator import SchemaValidator
from streammetrics.state.sums.term_sums import SumsSpec
from streammetrics.state.sums.terms import TWO_VALUES
from streammetrics.testing import check_metric


def validate_reference(text):
    return "expected at most 40 characters." if len(text) > 40 else None


TEXT_SCHEMA = InputSchema(
    (
        InputArgument("y_true", ColumnType.TEXT, validate_reference),
        InputArgument("y_pred", ColumnType.TEXT),
    )
)


class TextRatioSpec(SumsSpec):
    def __init__(self, compute_terms, nan_policy):
        super().__init__(SchemaValidator(TEXT_SCHEMA, nan_policy), TWO_VALUES, compute_terms)
        self.compute_terms = compute_terms

    def extract_rows(self, rows, call):
        terms = np.array(list(map(self.compute_terms, *rows.columns)), float).reshape(-1, 2)
        return rows.with_columns(terms[:, :1], terms[:, 1:])


class TextRatio(FormulaMetric):
    def __init__(self, *, nan_policy="raise"):
        self.nan_policy = validate_nan_policy(nan_policy)

    def _create_spec(self):
        return TextRatioSpec(self.compute_terms, self.nan_policy)

    def _compute_value(self, view):
        return view.compute_mean(0, 1)


class SameText(TextRatio):
    compute_terms = staticmethod(lambda y_true, y_pred: (y_true == y_pred, 1))


class LengthRatio(TextRatio):
    compute_terms = staticmethod(lambda y_true, y_pred: (len(y_pred), len(y_true)))


TEXT_FAMILY = MetricFamily([MetricName(SameText, aliases=("verbatim",)), LengthRatio])


@pytest.fixture(autouse=True)
def _register_text_family():
    register_family(TEXT_FAMILY)
    yield
    unregister_family(TEXT_FAMILY)


# Most pairs would be equal, or missing, if they were read as labels or numbers.
PAIRS = [
    ("007", "7"), ("007", "007"), ("1.0", "1"), ("NA", "NA"), ("NA", ""), ("", ""), ("true", "1"),
    ("true", "true"), (" a ", "a"), ("e\u0301", "\u00e9"), ('"a",\nb', '"a",\nb'), ("[1]", "[1]"),
]  # fmt: skip
Y_TRUE, Y_PRED = map(list, zip(*PAIRS))
GROUPS = ["a", "b", "c"] * 4
WEIGHTS = [1, 2, 0, 4] * 3
NAMES = ["same_text", "length_ratio"]


def compute_expected(pairs, weights=None):
    rows = list(zip(pairs, weights or [1] * len(pairs)))
    match_weight = sum(w for (y_true, y_pred), w in rows if y_true == y_pred)
    true_length, pred_length = (sum(w * len(pair[i]) for pair, w in rows) for i in (0, 1))
    return {
        "same_text": float(Fraction(match_weight, sum(w for _, w in rows))),
        "length_ratio": float(Fraction(pred_length, true_length)),
    }


EXPECTED = compute_expected(PAIRS)
EXPECTED_BY_GROUP = {key: compute_expected(PAIRS[i::3]) for i, key in enumerate("abc")}


def write_csv(directory):
    with open(path := directory / "rows.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("truth", "guess", "key"), *zip(Y_TRUE, Y_PRED, GROUPS)])
    return path


def write_json_lines(directory):
    rows = (dict(zip(("truth", "guess", "key"), row)) for row in zip(Y_TRUE, Y_PRED, GROUPS))
    (path := directory / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return path


def test_a_collection_applies_weights():
    metric = sm.Metrics(NAMES)
    metric.update(Y_TRUE, Y_PRED, WEIGHTS)
    assert metric.get() == compute_expected(PAIRS, WEIGHTS)
    assert metric.input_schema.column_types == {"y_true": "text", "y_pred": "text"}


@pytest.mark.parametrize("metric_class", [SameText, LengthRatio])
def test_the_invariants_hold(metric_class):
    check_metric(metric_class(), Y_TRUE, Y_PRED, w=WEIGHTS)


@pytest.mark.parametrize(
    "container", ["numpy:array", "pandas:Series", "polars:Series", "pyarrow:array"]
)
def test_columns_of_any_library_are_read(container):
    library, constructor = container.split(":")
    convert = getattr(pytest.importorskip(library), constructor)
    assert sm.Metrics(NAMES)(convert(Y_TRUE), convert(Y_PRED)) == EXPECTED


def test_group_by_has_a_value_for_each_key():
    metric = sm.GroupBy(sm.Metrics(NAMES))
    metric.update(Y_TRUE, Y_PRED, by=GROUPS)
    assert metric.get() == EXPECTED_BY_GROUP


def test_an_interval_has_the_jackknife_bounds():
    stats = pytest.importorskip("scipy.stats")
    metric = sm.Interval("length_ratio", buckets=None)
    metric.update(Y_TRUE * 9, Y_PRED * 9, unit=range(108))
    pairs = PAIRS * 9
    values = [compute_expected(pairs[:i] + pairs[i + 1 :])["length_ratio"] for i in range(108)]
    margin = stats.t.ppf(0.975, 107) * np.sqrt(107 * np.var(values))
    value = EXPECTED["length_ratio"]
    assert tuple(metric.get()) == pytest.approx((value, value - margin, value + margin))


def test_a_rolling_window_holds_the_last_rows():
    metric = sm.Rolling("verbatim", 4)
    for count, (y_true, y_pred) in enumerate(PAIRS, 1):
        metric.update(y_true, y_pred)
        assert metric.get() == compute_expected(PAIRS[:count][-4:])["same_text"]


def test_a_time_window_holds_the_last_period():
    metric = sm.TimeWindow("length_ratio", period=5, step=1)
    metric.update(Y_TRUE, Y_PRED, t=list(range(12)))
    assert metric.get() == compute_expected(PAIRS[-5:])["length_ratio"]


def test_a_saved_state_resumes(tmp_path):
    metric = sm.GroupBy(sm.Metrics(NAMES))
    metric.update(Y_TRUE[:5], Y_PRED[:5], by=GROUPS[:5])
    metric.save(tmp_path / "state")
    for restored in sm.load(tmp_path / "state"), pickle.loads(pickle.dumps(metric)):
        restored.update(Y_TRUE[5:], Y_PRED[5:], by=GROUPS[5:])
        assert restored.get() == EXPECTED_BY_GROUP
        assert restored.derive("same_text").overall() == EXPECTED["same_text"]


@pytest.mark.parametrize("write_file", [write_csv, write_json_lines])
def test_text_in_files_stays_text(write_file, tmp_path):
    pytest.importorskip("pyarrow")
    metric, path = sm.GroupBy(sm.Metrics(NAMES)), write_file(tmp_path)
    result = sm.evaluate(metric, path, y_true="truth", y_pred="guess", by="key")
    assert result.get() == EXPECTED_BY_GROUP


def test_a_csv_column_of_digits_stays_text(tmp_path):
    pytest.importorskip("pyarrow")
    (path := tmp_path / "rows.csv").write_text("truth,guess\n10,7\n7,7\n")
    result = sm.evaluate(NAMES, path, y_true="truth", y_pred="guess")
    assert result.get() == compute_expected([("10", "7"), ("7", "7")])


def test_the_command_line_finds_the_names(tmp_path):
    pytest.importorskip("pyarrow")
    arguments = ["eval", write_csv(tmp_path), "--metric", "verbatim", "--save", tmp_path / "state"]
    assert main([*map(str, arguments), "--y-true", "truth", "--y-pred", "guess"]) == 0
    assert sm.load(tmp_path / "state").get() == {"same_text": EXPECTED["same_text"]}


def test_dask_accepts_text_that_looks_like_a_list():
    dask_dataframe = pytest.importorskip("dask.dataframe")
    frame = dask_dataframe.from_dict({"truth": Y_TRUE[::-1], "guess": Y_PRED[::-1]}, npartitions=2)
    assert sm.evaluate(NAMES, frame, y_true="truth", y_pred="guess").get() == EXPECTED


def test_missing_and_zero_weight_rows_are_excluded():
    metric = SameText(nan_policy="omit")
    metric.update(["a", None, "b", "c", 7], ["a", "a", np.nan, "d", "7"], w=[1, 1, 1, 3, 0])
    assert (metric.get(), metric.n, metric.n_skipped) == (0.25, 2, 2)


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ((["a", None], ["a", "b"]), InputError, "y_true at row 1 is missing"),
        ((["a", "b"], ["a", 7]), InputTypeError, "y_pred at row 1 is 7, expected a string"),
        ((["a", "b" * 41], ["a", "b"], [0, 1]), InputError, "y_true at row 1 .* at most 40"),
        ((["a", "b"], ["a"]), InputError, r"y_pred has shape \(1,\)"),
        (([["a", "b"]], ["a"]), InputError, r"y_true has shape \(1, 2\)"),
        (("a", "a", -1), InputError, "w at row 0"),
    ],
)
def test_invalid_input_leaves_the_metric_unchanged(arguments, error_type, message):
    metric = SameText()
    metric.update("a", "a")
    before = metric.copy()
    with pytest.raises(error_type, match=message):
        metric.update(*arguments)
    assert metric == before


@pytest.mark.parametrize(
    ("create_metric", "message"),
    [
        (lambda: sm.Delayed("same_text", wait=5), r"Delayed requires .* update\(y_true: text"),
        (lambda: sm.Metrics(["same_text", "accuracy"]), "different arguments.* text.* label"),
    ],
)
def test_containers_that_cannot_hold_text_raise(create_metric, message):
    with pytest.raises(UsageError, match=message):
        create_metric()
