"""The call buffer reads every input type and memory layout as the batch path does."""

import datetime as dt

import numpy as np
import pytest
from helpers import assert_raises_unchanged, update_metric, update_with_scores

import streammetrics as sm

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


@pytest.mark.parametrize("zone", [None, dt.UTC, dt.timezone(dt.timedelta(hours=5))])
def test_buffered_datetimes_keep_microsecond_precision(zone, rng):
    start = dt.datetime(1950, 1, 1, tzinfo=zone)
    times = [
        start + dt.timedelta(microseconds=int(microseconds))
        for microseconds in rng.integers(0, 2.3e15, 500)
    ]
    times += [start.replace(year, *day) for year in (2000, 2023) for day in ((2, 28), (3, 1))]
    times += [start.replace(2000, 2, 29), start.replace(1969, 12, 31, 23, 59, 59, 999_999)]
    window = sm.TimeWindow(sm.Mean(), dt.timedelta(days=36_000), dt.timedelta(microseconds=1))
    for time in times:
        window.update(1.0, t=time)
    assert list(window.series()) == sorted(t.replace(tzinfo=zone or dt.UTC) for t in times)
    with assert_raises_unchanged(window, "past the clock"):
        window.update(1.0, t=start.replace(2090))


def test_arrays_of_every_layout_are_buffered_with_their_values(rng):
    base = rng.integers(0, 100, 64)
    arrays = [
        base.astype(dtype) for dtype in ("f8", "f4", "i1", "u2", ">f8", ">i4", "u8", "g", "?")
    ]
    arrays += [base[::-1], base[::2], np.broadcast_to(7.5, 9), np.array(3.0)]
    arrays += [np.frombuffer(b"." + base.astype(float).tobytes(), offset=1)]
    metric = sm.Mean()
    for array in arrays * 4:
        metric.update(array)
    assert metric == update_metric(sm.Mean(), np.hstack(arrays * 4).astype(float))


def test_tensors_of_every_layout_are_buffered_with_their_values():
    torch = pytest.importorskip("torch")
    base, metric = torch.arange(1.0, 13.0), sm.Mean()
    negated = torch.complex(base, base).conj().imag
    tensors = [base, base[1:], base[::2], base[3], base[2], base.long(), base.bfloat16()]
    tensors += [negated, negated[:1], negated[0], negated[0].unsqueeze(0), negated[:, None]]
    tensors += [torch._neg_view(base), torch._neg_view(base[0])]
    for tensor in tensors * 4:
        metric.update(tensor)
    metric.update([negated[0], base[0]])
    tensors = [*tensors * 4, negated[0], base[0]]
    assert metric == update_metric(sm.Mean(), [x for t in tensors for x in t.reshape(-1).tolist()])
    with assert_raises_unchanged(metric, "shape"):
        metric.update(base, w=base[:1])


def test_buffered_data_frame_columns_are_matched_by_name():
    pandas = pytest.importorskip("pandas")
    by_name, by_position = sm.Accuracy(labels=[1, 0]), sm.Accuracy()
    for _ in range(20):
        for metric in (by_name, by_position):
            metric.update([0, 0], pandas.DataFrame({"0": [0.9, 0.8], "1": [0.1, 0.2]}))
    assert (by_name.get(), by_position.get()) == (1.0, 1.0)
    assert by_position._core.buffered_state.buffer.capacity


TARGET_VARIANTS = [
    [0, 3], [[0], [1, 2]], [{1: 2.5}, {}], [{0, 4}, set()], np.array([1, 1]), [[1.0], [2.0]],
    np.array([[1, -1], [2, 3]]), np.array([True, False]), [[0, 1, 2, 3, 4], [0, 1, 2, 3, 4]],
    [[1, 0, 0, 1, 0], [0, 0, 0, 0, 1]], np.eye(5)[:2], [[5], [0]], [[-1], [0]], ["a", "b"],
    [None, [1]], [[0]], [{1: 1e300}, {2: -1}], {1: 1.0}, np.array([0.0, 2.0]), ((0,), (1,)),
]  # fmt: skip


@pytest.mark.parametrize("has_exclusions", [False, True])
def test_buffered_score_matrices_match_the_batch_path(has_exclusions, rng):
    def try_update(metric, *arguments, **keys):
        try:
            return bool(update_with_scores(metric, *arguments, **keys))
        except sm.StreamMetricsError:
            return False

    streamed = sm.GroupBy(sm.Metrics(["ndcg@2", "recall@3", "judged@2", sm.CatalogCoverage(2, 5)]))
    unbuffered, buffered_count = streamed.clone(), 0
    for step in range(400):
        scores = rng.integers(0, 4, (2, 5)).astype(np.float32)
        scores[0, 0] = rng.choice([1, 2, 3, 4, 5, 6, np.nan, -np.inf])
        targets, exclude = (
            TARGET_VARIANTS[rng.integers(len(TARGET_VARIANTS) if step % 2 else 5)] for _ in range(2)
        )
        keys = {"by": [step % 3, 7], "exclude": exclude if has_exclusions else None}
        unbuffered = sm.from_bytes(unbuffered.to_bytes())
        assert try_update(streamed, targets, scores, **keys) == try_update(
            unbuffered, targets, scores, **keys
        )
        buffered_count += streamed._core.buffered_state.buffer.buffered_row_count > 0
    assert streamed == unbuffered
    assert buffered_count > 100


def test_numpy_strings_are_returned_as_builtin_strings():
    groups = sm.GroupBy(sm.Recall(None))
    for label in np.array(list("abcdefgh") * 3):
        groups.update(label, label, by=label)
    assert {type(name) for key, result in groups.get().items() for name in (key, *result)} == {str}
    assert groups["h"].get() == {"h": 1.0}


def test_a_polars_bool_column_is_rejected_as_ids_after_buffered_calls():
    polars, metric = pytest.importorskip("polars"), sm.HitRate(1)
    for _ in range(5):
        metric.update_scores(polars.Series([0, 1]), np.eye(2, 3))
    with pytest.raises(TypeError, match="bool"):
        metric.update_scores(polars.Series([True, False]), np.eye(2, 3))


def test_a_buffered_batch_does_not_alias_its_input():
    for metric in (sm.MAE(), sm.ROCAUC(), sm.Accuracy()):
        y_true, y_pred = np.array([0, 1]), np.array([0.0, 1.0])
        expected = update_metric(metric.clone(), np.tile(y_true, 3), np.tile(y_pred, 3))
        for _ in range(3):
            metric.update(y_true, y_pred)
        y_true[:], y_pred[:] = 1, 0
        assert metric == expected
