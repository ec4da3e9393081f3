"""`scorer` in scikit-learn's model selection."""

import numpy as np
import pytest
from helpers import approx_equal
from sklearn import datasets, linear_model, model_selection
from sklearn.dummy import DummyRegressor

import streammetrics as sm
from streammetrics.integrations.sklearn import scorer


@pytest.mark.parametrize(
    ("n_classes", "metric_name", "name"),
    [
        (2, "roc_auc", "roc_auc"),
        (2, "log_loss", "neg_log_loss"),
        (3, "roc_auc", "roc_auc_ovr"),
        (3, "log_loss", "neg_log_loss"),
        (3, "f1_macro", "f1_macro"),
    ],
)
def test_scorers_match_the_built_in_scorers(n_classes, metric_name, name):
    x, y = datasets.make_classification(200, n_informative=5, n_classes=n_classes, random_state=0)
    y, model = np.array(["b", "a", "c"])[y], linear_model.LogisticRegression()
    expected = model_selection.cross_val_score(model, x, y, scoring=name)
    assert list(
        model_selection.cross_val_score(model, x, y, scoring=scorer(metric_name))
    ) == approx_equal(list(expected))


def test_a_scorer_works_in_a_multiprocess_grid_search():
    x, y = datasets.make_regression(99, 5, noise=9, random_state=0)
    searches = [
        model_selection.GridSearchCV(
            linear_model.Ridge(), {"alpha": [0.1, 99]}, scoring=s, n_jobs=2
        ).fit(x, y, sample_weight=np.arange(1, 100))
        for s in (scorer("mae"), "neg_mean_absolute_error")
    ]
    assert searches[0].best_score_ == approx_equal(searches[1].best_score_)


def test_a_score_metric_rejects_a_regressor():
    model = DummyRegressor().fit([[0], [1]], [0, 1])
    with pytest.raises(sm.StreamMetricsError, match="DummyRegressor has no classes_"):
        scorer(sm.ROCAUC())(model, [[0], [1]], [0, 1])
