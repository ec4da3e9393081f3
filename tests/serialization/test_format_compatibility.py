"""States and pickles from other releases."""

import json
import pickle

import pytest
from helpers import assert_raises_unchanged
from stored_samples import SAMPLES_FILE, create_sample_metrics

import streammetrics as sm
from streammetrics.serialization import codec

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


def test_stored_samples_load_with_their_recorded_results():
    stored, metrics = json.loads(SAMPLES_FILE.read_text()), create_sample_metrics()
    assert stored.keys() == metrics.keys()
    for name, sample in stored.items():
        loaded = sm.from_bytes(bytes.fromhex(sample["state"]))
        # The samples hold Student's bounds, which were not clipped to the metric's range.
        expected = {k: max(v, 0) if k.endswith("/low") else v for k, v in sample["result"].items()}
        assert sm.flatten(loaded) == pytest.approx(expected, nan_ok=True, rel=0, abs=0)
        assert loaded == metrics[name]


def test_a_newer_format_version_is_named_in_the_error(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(codec, "VERSION", 4)
        data = sm.MAE().to_bytes()
    with pytest.raises(ValueError, match="version 4, newer"):
        sm.from_bytes(data)


def test_a_comparison_pickled_by_version_0_1_loads():
    pickled = b"cstreammetrics.wrappers.intervals\nComparison\n(F2.0\nF1.0\nF3.0\nF0.5\ntR."
    assert pickle.loads(pickled)._asdict() == {"difference": 2, "low": 1, "high": 3, "p_value": 0.5}


def test_pickles_of_every_release_load():
    for name, sample in json.loads(
        SAMPLES_FILE.with_name("stored_pickles.json").read_text()
    ).items():
        loaded = pickle.loads(bytes.fromhex(sample["pickle"]))
        assert sm.flatten(loaded.metric if "river" in name else loaded) == sample["result"]
    with assert_raises_unchanged(
        pickle.loads(bytes.fromhex(sample["pickle"])).metric, "one type"
    ) as metric:
        metric.update("a", "a")


def load_result_pickle(name):
    """Version 0.2 pickled these, mostly for the targets 0, 1, 1, 0 and scores .1, .9, .4, .6."""
    pickles = json.loads(SAMPLES_FILE.with_name("stored_result_pickles.json").read_text())
    return pickle.loads(bytes.fromhex(pickles[name]))


def test_pickled_results_and_errors_of_version_0_2_load():
    assert load_result_pickle("matrix").tolist() == [[2, 0], [1, 1]]
    assert "precision" in repr(load_result_pickle("report"))
    assert load_result_pickle("curve").fpr.tolist() == [0, 0, 0.5, 0.5, 1]
    assert load_result_pickle("prcurve").precision[0] == 0.5
    assert load_result_pickle("estimate").value == pytest.approx(0.35)
    assert isinstance(load_result_pickle("error"), sm.StreamMetricsError)


def test_a_pickled_scorer_of_version_0_2_scores():
    model = pytest.importorskip("sklearn.dummy").DummyRegressor().fit([[0], [1]], [1, 3])
    assert load_result_pickle("scorer")(model, [[0], [1]], [1, 3]) == -1


def test_a_pickled_torch_metric_of_version_0_2_keeps_its_rows():
    pytest.importorskip("torchmetrics")
    ones = pytest.importorskip("torch").ones(2)
    metric = load_result_pickle("torch")  # It has two errors of 1.
    metric.update(ones, ones)
    assert metric.compute() == 0.5
