"""Early stopping in XGBoost and LightGBM."""

import pytest
from sklearn import datasets


@pytest.mark.parametrize(
    ("metric_name", "xgboost_name", "lightgbm_name"),
    [("roc_auc", "auc", "auc"), ("log_loss", "logloss", "binary_logloss")],
)
def test_boosting_stops_at_the_same_round(metric_name, xgboost_name, lightgbm_name):
    xgb, lgb = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
    from streammetrics.integrations import lightgbm, xgboost

    x, y = datasets.make_classification(900, flip_y=0.2, random_state=0)
    train, validation_sets = (x[:600], y[:600]), [(x[600:], y[600:])]
    options = [
        {"eval_metric": xgboost_name, "early_stopping_rounds": 5},
        {
            "eval_metric": xgboost.eval_metric(metric_name),
            "callbacks": [xgboost.early_stopping(metric_name, 5)],
        },
    ]
    rounds = [
        xgb.XGBClassifier(n_jobs=1, **o)
        .fit(*train, eval_set=validation_sets, verbose=False)
        .best_iteration
        for o in options
    ]
    assert rounds[0] == rounds[1]
    rounds = [
        lgb.LGBMClassifier(metric="None", verbose=-1, n_jobs=1)
        .fit(
            *train,
            eval_X=x[600:],
            eval_y=y[600:],
            eval_metric=metric,
            callbacks=[lgb.early_stopping(5)],
        )
        .best_iteration_
        for metric in (lightgbm_name, lightgbm.eval_metric(metric_name))
    ]
    assert rounds[0] == rounds[1]
