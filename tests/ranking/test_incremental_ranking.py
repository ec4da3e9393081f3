"""Ranking metrics that are read after each small call, against one batch of all users."""

import numpy as np
import pytest
from helpers import assert_raises_unchanged, update_metric, update_with_rows, update_with_scores

import streammetrics as sm
from streammetrics.testing import same_bits

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


@pytest.mark.parametrize("ties", ["expected", "id"])
@pytest.mark.parametrize("k", [1, 3, None])
def test_a_single_relevant_item_is_ranked_as_in_update_rows(k, ties, rng):
    members = [cls(k, ties=ties) for cls in (sm.NDCG, sm.MAP, sm.MRR, sm.HitRate, sm.Judged)]
    metric = sm.Metrics([*members, sm.PrecisionAtK(k, average="micro", ties=ties), "bpref"])
    scores, targets = rng.integers(0, 5, (300, 12)) * 1.0, rng.integers(0, 12, 300)
    relevance, from_log_rows = rng.integers(1, 4, 300), metric.clone()
    from_log_rows.update_rows(np.arange(3600) // 12, np.arange(3600) % 12, score=scores.ravel())
    from_log_rows.update_rows(np.arange(300), targets, relevance=relevance)
    judged = [{item: grade} for item, grade in zip(targets.tolist(), relevance.tolist())]
    assert same_bits(update_with_scores(metric, judged, scores).get(), from_log_rows.get())


BATCH_SIZES, ITEM_COUNT = [1, 1, 3, 1, 40, 300, 2, 1, 7] * 3, 12


def create_members(k, **params):
    return {
        "hit": sm.HitRate(k, **params),
        "strict hit": sm.HitRate(k, min_grade=1.5, **params),
        "mrr": sm.MRR(k, **params),
        "precision": sm.PrecisionAtK(k, **params),
        "pooled precision": sm.PrecisionAtK(k, average="micro", **params),
        "recall": sm.RecallAtK(k, min_grade=1, **params),
        "pooled recall": sm.RecallAtK(k, average="micro", **params),
        "map": sm.MAP(k, **params),
        "map of k": sm.MAP(k, denominator="min", **params),
        "dcg": sm.DCG(k, **params),
        "ndcg": sm.NDCG(k, gain="exponential", **params),
    }


def generate_judgments(rng, row_count):
    relevance = rng.choice([-1, 0, 1e-306, 0.5, 1, 1, 2, 3], (row_count, 4)).tolist()
    return [dict(zip(rng.integers(0, ITEM_COUNT, 4).tolist(), row)) for row in relevance]


def generate_score_matrix(rng, row_count):
    return rng.integers(0, 25, (row_count, ITEM_COUNT)) * 1.0


def generate_rankings(rng, row_count):
    return [rng.integers(0, ITEM_COUNT, rng.integers(1, 9)).tolist() for _ in range(row_count)]


INPUT_FORMATS = {
    "one relevant item": (
        update_with_scores,
        lambda rng, row_count: rng.integers(0, ITEM_COUNT, row_count),
        generate_score_matrix,
    ),
    "repeated relevant items": (
        update_with_scores,
        lambda rng, row_count: [row[:3] for row in generate_rankings(rng, row_count)],
        generate_score_matrix,
    ),
    "grades": (update_with_scores, generate_judgments, generate_score_matrix),
    "lists": (update_metric, generate_judgments, generate_rankings),
}
RANKING_WRAPPERS = {
    "unwrapped": (lambda generate: generate.clone(), None),
    "groups": (sm.GroupBy, "by"),
    "rolling": (lambda generate: sm.Rolling(generate, 50), None),
    "window": (lambda generate: sm.TimeWindow(generate, 4, 1), "t"),
}


@pytest.mark.parametrize(
    ("k", "ties", "empty"), [(3, "expected", "zero"), (3, "id", "skip"), (None, "id", "zero")]
)
@pytest.mark.parametrize("wrapper", RANKING_WRAPPERS)
@pytest.mark.parametrize("input_format", INPUT_FORMATS)
def test_a_read_after_each_call_equals_one_batch(input_format, wrapper, k, ties, empty, rng):
    (update, *generators), (wrap, keyword), row_count = (
        INPUT_FORMATS[input_format],
        RANKING_WRAPPERS[wrapper],
        sum(BATCH_SIZES),
    )
    streamed, columns = (
        wrap(sm.Metrics(create_members(k, ties=ties, empty=empty))),
        [generate(rng, row_count) for generate in generators],
    )
    keys = {
        "w": rng.choice([0.5, 1, 3], row_count),
        "by": rng.integers(0, 3, row_count),
        "t": np.arange(row_count) / 99,
    }

    def apply_rows(metric, rows):
        keywords = {name: keys[name][rows] for name in ("w", keyword) if name}
        return update(metric, *(column[rows] for column in columns), **keywords)

    for call_index, stop in enumerate(np.cumsum(BATCH_SIZES)):
        value = apply_rows(streamed, slice(stop - BATCH_SIZES[call_index], stop)).get()
        if call_index % 3 == 2:
            assert same_bits(value, (batch := apply_rows(streamed.clone(), slice(stop))).get()), (
                call_index
            )
    assert streamed == batch


@pytest.mark.parametrize("input_format", INPUT_FORMATS)
def test_small_calls_and_their_reads_bypass_the_validator(input_format, rng, monkeypatch):
    (update, *generators), streamed = (
        INPUT_FORMATS[input_format],
        sm.Metrics(create_members(3, ties="id", empty="zero")),
    )
    columns = [generate(rng, 30) for generate in generators]
    for _ in range(5):
        value = update(streamed, *columns).get()
    monkeypatch.setattr(
        type(streamed._core.execution_plan.state_plan.validator), "validate_call", None
    )
    assert update(streamed, *columns).get() == pytest.approx(value)


def test_pending_users_count_in_a_read_between_small_calls():
    metric = sm.HitRate(1)
    for _ in range(5):
        assert update_metric(metric, {1}, [1, 2]).get() == 1
    update_with_rows(metric, 9, [1, 2], score=[0.2, 0.7], relevance=[1, 0])
    for user_count in range(7, 12):
        assert update_metric(metric, {1}, [1, 2]).get() == (user_count - 1) / user_count


def test_single_relevant_items_are_buffered_in_any_container_but_bools_are_rejected():
    torch, metric = pytest.importorskip("torch"), sm.HitRate(1)
    for create_container in (np.array, torch.tensor, list):
        for _ in range(4):
            update_with_scores(metric, create_container([0, 2]), torch.eye(2, 3))
        assert metric._core.buffered_state.buffer.buffered_row_count
        for bools in (np.array([True, False]), torch.tensor([True, False])):
            with pytest.raises(TypeError, match="bool"):
                metric.update_scores(bools, torch.eye(2, 3))
    assert (metric.get(), metric.n) == (0.5, 24)


def test_a_user_from_a_matrix_is_reverted_as_a_list():
    metric = sm.MRR(2)
    for _ in range(5):
        update_with_scores(metric, 1, [0.9, 0.5, 0.1]).get()
    metric.revert(1, [0, 1])
    assert (metric.get(), metric.n) == (0.5, 4)
    with assert_raises_unchanged(metric, "single|list"):
        metric.revert(1, 0)


@pytest.mark.parametrize("user_count", [40, 4000])
def test_a_tensor_is_never_split_into_its_rows(user_count, rng):
    torch = pytest.importorskip("torch")

    class NonIterableTensor(torch.Tensor):
        def __iter__(self):
            pytest.fail("Iterating makes a tensor of every row.")

    targets, scores = rng.integers(50, size=user_count), rng.random((user_count, 50))
    metric = sm.MRR(None)
    for _ in range(3):
        metric.update_scores(
            *(torch.from_numpy(array).as_subclass(NonIterableTensor) for array in (targets, scores))
        )
    ranks = (scores >= scores[np.arange(user_count), targets, None]).sum(axis=1)
    assert metric.get() == pytest.approx((1 / ranks).mean(), rel=1e-12)
