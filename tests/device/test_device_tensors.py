"""Updates with tensors on a real or simulated accelerator."""

import numpy as np
import pytest
from helpers import approx_equal, update_metric, update_with_scores

import streammetrics as sm
from streammetrics.inputs import arrays

torch = pytest.importorskip("torch")
from distributed_worker import FakeDeviceTensor  # noqa: E402


def create_device_calls(width, rng):
    y, p = torch.tensor(rng.integers(0, width, 16)), torch.tensor(rng.normal(size=(16, width)))
    names = ["accuracy", "perplexity", "brier_score", "top_k_accuracy@2", "ece"]
    return [
        (sm.MSE(), (p[:, 0], p[:, 1].half(), p[:, 2].abs()), {}),
        (sm.Mean(), (p[0, 0],), {}),
        (sm.F1("macro"), (y, y.flip(0)), {}),
        (sm.Metrics(names, from_logits=True, ignore_index=0), (y, p.float()), {}),
        (sm.Metrics(names), (y, p.softmax(1)), {}),
        (sm.ROCAUC(), (y % 2 == 0, p[:, 0]), {}),
        (sm.GroupBy("accuracy"), (y, p), {"by": y % 3}),
    ]


@pytest.mark.parametrize("width", [5, 300])
def test_update_reads_nothing_from_the_meta_device(width, rng):
    for metric, columns, keys in create_device_calls(width, rng):
        for _ in range(20):
            metric.update(
                *(c.to("meta") for c in columns), **{k: v.to("meta") for k, v in keys.items()}
            )
    with pytest.raises(ValueError, match="shape"):
        sm.MAE().update(torch.zeros(3, device="meta"), torch.zeros(4, device="meta"))


@pytest.mark.parametrize("width", [5, 300])
def test_queued_calls_are_transferred_in_one_copy(width, rng):
    for metric, columns, keys in create_device_calls(width, rng):
        expected, FakeDeviceTensor.read_count = metric.clone(), 0
        for _ in range(100):
            expected.update(*columns, **keys)
            device_columns = [c.clone().as_subclass(FakeDeviceTensor) for c in columns]
            metric.update(
                *device_columns, **{k: v.as_subclass(FakeDeviceTensor) for k, v in keys.items()}
            )
            device_columns[0].zero_()
        assert (
            metric == expected if width == 5 else metric.get() == approx_equal(expected.get(), 1e-5)
        )
        assert FakeDeviceTensor.read_count == 1


def test_an_invalid_device_value_raises_once_at_the_next_read():
    window = sm.Rolling("mae", 2)
    for error in (1.0, np.nan, 2.0):
        window.update(0, torch.tensor([error]).as_subclass(FakeDeviceTensor))
    window.update(0, 4)
    with pytest.raises(ValueError, match=r"call 2.*missing"):
        window.get()
    assert window.get() == 3


@pytest.fixture
def device(monkeypatch):
    """CUDA if available; otherwise the device code path runs on the CPU."""
    if torch.cuda.is_available():
        return "cuda"
    monkeypatch.setattr(arrays, "is_on_device", lambda value: isinstance(value, torch.Tensor))
    return "cpu"


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_class_scores_are_reduced_on_the_device(device, from_logits, dtype, rng):
    y, scores = (
        torch.tensor(rng.integers(-1, 9, (5, 8))),
        torch.tensor(rng.normal(size=(5, 9, 8)).round(1)),
    )
    scores = (scores if from_logits else scores.softmax(1)).to(dtype)
    scores[0, 3, 0] = torch.nan
    shared = {"class_axis": 1, "ignore_index": -1, "nan_policy": "omit"}
    classes = (sm.Perplexity, sm.BrierScore, sm.CalibrationError, sm.TopKAccuracy, sm.ROCAUC)
    metric = sm.Metrics(
        [sm.Accuracy(**shared), *(cls(from_logits=from_logits, **shared) for cls in classes)]
    )
    expected = update_metric(metric.clone(), y.numpy(), scores.float().numpy())
    metric.update(y.to(device), scores.to(device).requires_grad_())
    assert (metric.get(), metric.n) == (approx_equal(expected.get(), 1e-5), expected.n)


def test_top_k_is_computed_on_the_device(device, rng):
    scores, targets, excluded = (
        rng.normal(size=(20, 300)).round(1),
        rng.random((20, 300)) < 0.1,
        rng.random((20, 300)) < 0.1,
    )
    scores[3], scores[4, 2:], scores[5, 7] = 0, -np.inf, np.nan
    metric = sm.Metrics(
        [sm.NDCG(5, nan_policy="omit"), sm.CatalogCoverage(3, 300, nan_policy="omit")]
    )
    for items in (None, rng.permutation(300)):
        expected = update_with_scores(metric.clone(), targets, scores, items, excluded)
        moved = [torch.tensor(array, device=device) for array in (targets, scores, excluded)]
        assert update_with_scores(metric.clone(), *moved[:2], items, moved[2]) == expected
