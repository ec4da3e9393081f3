"""Later rows and merged shards must match the schema inferred from earlier rows."""

import numpy as np
import pytest
from helpers import assert_raises_unchanged, update_metric, update_with_rows

import streammetrics as sm

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


@pytest.mark.parametrize("members", [["roc_auc", "log_loss"], ["log_loss", "roc_auc"]], ids=str)
def test_each_member_has_a_separate_inferred_schema(members):
    with assert_raises_unchanged(
        update_metric(sm.Metrics(members), [0, 1, 2], np.eye(3)), "column"
    ) as collection:
        collection.update(1, 0.05)


@pytest.mark.parametrize(
    "metric", [sm.F1(), sm.ROCAUC(), sm.F1(threshold=0.5), sm.Rolling(sm.LogLoss(), 2)], ids=str
)
def test_stored_shards_keep_their_negative_label(metric):
    shards = [
        sm.from_bytes(update_metric(metric.clone(), [y, 1], [1, 1]).to_bytes()) for y in (0, -1)
    ]
    with assert_raises_unchanged(shards[0], "not binary"):
        shards[0].merge(shards[1])


def test_id_types_must_match_across_update_methods():
    with assert_raises_unchanged(
        update_metric(sm.CatalogCoverage(2, 9), "a", ["a", "b"]), "one type"
    ) as metric:
        metric.update_rows(1, [1, 2], [0.5, 0.2])
    with assert_raises_unchanged(
        update_with_rows(sm.CatalogCoverage(2, 9), 1, [1, 2], [0.5, 0.2]), "one type"
    ) as metric:
        metric.update("a", ["a", "b"])
