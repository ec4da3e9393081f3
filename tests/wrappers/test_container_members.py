"""How a collection shares state among its members, and which methods wrappers expose."""

import numpy as np
import pytest
from helpers import assert_raises_unchanged, update_metric, update_with_rows

import streammetrics as sm

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


def test_a_collection_update_is_atomic():
    with assert_raises_unchanged(
        update_metric(sm.Metrics(["mae", "mape"]), [1.0], [2.0]), "row 1"
    ) as metric:
        metric.update([1, 0], [1, 1])
    with assert_raises_unchanged(sm.Metrics(["accuracy", "f1"]), "average") as metric:
        metric.update([2], [2])


def test_a_collection_shares_states_and_copies_its_members():
    mse = update_metric(sm.MSE(), 0, 2)
    collection = update_metric(sm.Metrics([mse, sm.MAE()]), 0, 4)
    collection["mse"].update(0, 100)
    assert (collection.get(), mse.get(), collection["mse"].n, collection.clone().n) == (
        {"mse": 10, "mae": 4},
        4,
        2,
        0,
    )
    with pytest.raises(ValueError, match="other rows"):
        sm.Metrics([mse, sm.RMSE()])
    assert (
        len(
            sm.Metrics(
                ["accuracy", "f1", "mcc", "recall_macro"]
            )._core.execution_plan.state_plan.specs
        )
        == 1
    )
    ranking = sm.Metrics(["ndcg@5", "map@20", "mrr@10"])
    assert (
        len(ranking._core.execution_plan.state_plan.validators)
        == len(update_with_rows(ranking, 1, 1, 1.0)._core.buffered_state.state.get_pending_states())
        == 1
    )


class ScaledPrediction(sm.MeanMetric):
    def __init__(self, scales, **params):
        super().__init__(**params)
        self.scales = scales

    def term(self, y_true, y_pred):
        return y_pred * self.scales[500]


def test_members_whose_parameters_have_equal_reprs_do_not_share_state():
    ones = np.ones(2000)
    members = {
        "a": ScaledPrediction(ones),
        "b": ScaledPrediction(np.where(np.arange(2000) == 500, 2, ones)),
    }
    assert update_metric(sm.Metrics(members), 0, 3).get() == {"a": 3, "b": 6}


def test_only_wrappers_of_ranking_metrics_have_ranking_methods():
    assert hasattr(sm.GroupBy(sm.Metrics(["ndcg@3"])), "update_rows")
    assert not hasattr(sm.GroupBy(sm.Metrics(["mae"])), "update_rows")
