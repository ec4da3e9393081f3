"""river's tools give the same values and select the same models with streammetrics."""

import itertools
import pickle
import subprocess
import sys

import numpy as np
import pytest
from helpers import approx_equal

import streammetrics as sm

pytest.importorskip("river")
from river import (
    bandit,
    datasets,
    drift,
    ensemble,
    evaluate,
    forest,
    linear_model,
    metrics,
    model_selection,
    optim,
    preprocessing,
    tree,
    utils,
)

CHICKS, PHISHING = list(datasets.ChickWeights()), list(datasets.Phishing())
SEGMENTS = list(itertools.islice(datasets.ImageSegments(), 400))
LEARNING_RATES = (1e-5, 1e-4, 1e-1, 1e-2)


def create_regressor(rate=0.01):
    return preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(rate))


def create_classifier(rate=0.01):
    return preprocessing.StandardScaler() | linear_model.LogisticRegression(optim.SGD(rate))


def create_softmax_classifier(rate=0.01):
    return preprocessing.StandardScaler() | linear_model.SoftmaxRegression(optim.SGD(rate))


@pytest.mark.parametrize(
    ("data", "model", "baseline_cls", "candidate"),
    [
        (CHICKS, create_regressor, metrics.MAE, sm.MAE()),
        (CHICKS, create_regressor, metrics.RMSE, sm.RMSE()),
        (CHICKS, create_regressor, metrics.R2, sm.R2()),
        (PHISHING, create_classifier, metrics.F1, sm.F1()),
        (PHISHING, create_classifier, metrics.MCC, sm.MCC()),
        (PHISHING, create_classifier, metrics.LogLoss, sm.LogLoss()),
        (PHISHING, create_classifier, metrics.ROCAUC, sm.ROCAUC()),
        (SEGMENTS, create_softmax_classifier, metrics.Accuracy, sm.Accuracy()),
        (SEGMENTS, create_softmax_classifier, metrics.MacroF1, sm.F1(average="macro")),
        (SEGMENTS, create_softmax_classifier, metrics.CohenKappa, sm.CohenKappa()),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_progressive_validation_matches_river_metrics(data, model, baseline_cls, candidate):
    def collect_values(metric):
        steps = evaluate.iter_progressive_val_score(data, model(), metric, step=150)
        return [next(v for v in step.values() if hasattr(v, "get")).get() for step in steps]

    assert collect_values(candidate.clone()) == approx_equal(collect_values(baseline_cls()), 1e-9)
    expected = approx_equal(collect_values(utils.Rolling(baseline_cls, window_size=100)), 1e-9)
    assert (
        collect_values(
            utils.Rolling(
                type(candidate),
                window_size=100,
                **({"average": "macro"} if "macro" in candidate.name else {}),
            )
        )
        == expected
    )
    assert collect_values(sm.Rolling(candidate, 100)) == expected


def test_a_collection_receives_labels_and_probabilities():
    actual = evaluate.progressive_val_score(
        PHISHING, create_classifier(), sm.Metrics(["accuracy", "log_loss"])
    )
    expected = evaluate.progressive_val_score(
        PHISHING, create_classifier(), metrics.Accuracy() + metrics.LogLoss()
    )
    assert list(actual.get().values()) == approx_equal(expected.get(), 0.002)
    with pytest.raises(ValueError, match="not compatible"):
        evaluate.progressive_val_score(PHISHING, create_classifier(), sm.MAE())


def collect_predictions(model, data):
    results = []
    for x, y in data:
        results.append(
            model.predict_proba_one(x)
            if hasattr(model, "predict_proba_one")
            else model.predict_one(x)
        )
        model.learn_one(x, y)
    return sm.flatten(dict(enumerate(results)))


def create_greedy_policy():
    return bandit.EpsilonGreedy(epsilon=0.1, seed=1)


def create_drift_detectors():
    """Detectors that replace trees often, so that empty metrics are used as voting weights."""
    return {
        "drift_detector": drift.DummyDriftDetector(t_0=60),
        "warning_detector": drift.DummyDriftDetector(t_0=40),
    }


TOOLS = {
    "halving": (
        CHICKS,
        "MAE",
        lambda metric: model_selection.SuccessiveHalvingRegressor(
            [create_regressor(r) for r in LEARNING_RATES], metric, budget=800
        ),
    ),
    "halving classifier": (
        PHISHING,
        "LogLoss",
        lambda metric: model_selection.SuccessiveHalvingClassifier(
            [create_classifier(r) for r in LEARNING_RATES], metric, budget=800
        ),
    ),
    "bandit": (
        CHICKS,
        "MAE",
        lambda metric: model_selection.BanditRegressor(
            [create_regressor(r) for r in LEARNING_RATES], metric, create_greedy_policy()
        ),
    ),
    "bandit ucb": (
        CHICKS,
        "RMSE",
        lambda metric: model_selection.BanditRegressor(
            [create_regressor(r) for r in LEARNING_RATES], metric, bandit.UCB(1, seed=1)
        ),
    ),
    "bandit classifier": (
        SEGMENTS,
        "Accuracy",
        lambda metric: model_selection.BanditClassifier(
            [create_softmax_classifier(r) for r in LEARNING_RATES], metric, create_greedy_policy()
        ),
    ),
    "greedy": (
        CHICKS,
        "MAE",
        lambda metric: model_selection.GreedyRegressor(
            [create_regressor(r) for r in LEARNING_RATES], metric
        ),
    ),
    "forest": (
        SEGMENTS,
        "Accuracy",
        lambda metric: forest.ARFClassifier(3, metric=metric, seed=1, **create_drift_detectors()),
    ),
    "forest f1": (
        PHISHING[:300],
        "F1",
        lambda metric: forest.ARFClassifier(3, metric=metric, seed=1, **create_drift_detectors()),
    ),
    "forest auc": (
        PHISHING[:300],
        "BalancedAccuracy",
        lambda metric: forest.ARFClassifier(3, metric=metric, seed=1),
    ),
    "forest regressor": (
        CHICKS,
        "MSE",
        lambda metric: forest.ARFRegressor(
            3,
            metric=metric,
            seed=1,
            disable_weighted_vote=False,
            aggregation_method="mean",
            **create_drift_detectors(),
        ),
    ),
    "patches": (
        PHISHING[:300],
        "Accuracy",
        lambda metric: ensemble.SRPClassifier(
            tree.HoeffdingTreeClassifier(), 3, metric=metric, seed=1
        ),
    ),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_selectors_and_ensembles_predict_as_with_river_metrics(tool):
    data, name, create_model = TOOLS[tool]
    model = create_model(getattr(sm, name)())
    assert collect_predictions(model, data) == approx_equal(
        collect_predictions(create_model(getattr(metrics, name)()), data), 1e-9
    )
    if tool == "forest":
        assert collect_predictions(
            pickle.loads(pickle.dumps(model)), data[:50]
        ) == collect_predictions(model, data[:50])


def test_a_forest_passes_probabilities_to_a_metric_that_needs_them():
    model = forest.ARFClassifier(3, metric=sm.ROCAUC(), seed=1)
    assert evaluate.progressive_val_score(PHISHING[:400], model, sm.Accuracy()).get() > 0.8
    assert all(len(metric.curve().thresholds) > 10 for metric in model._metrics)


def test_river_may_be_imported_after_the_metric_is_made():
    code = """
import streammetrics as sm
metric = sm.MAE()
from river import bandit, datasets, evaluate, linear_model, metrics, model_selection, optim
from river import preprocessing
for selection_metric in metric, metrics.MAE():
    models = [linear_model.LinearRegression(optim.SGD(rate)) for rate in (1e-5, 1e-4, 1e-1, 1e-2)]
    policy = bandit.EpsilonGreedy(0.1, seed=1)
    selector = model_selection.BanditRegressor(models, selection_metric, policy)
    model = preprocessing.StandardScaler() | selector
    print(evaluate.progressive_val_score(datasets.ChickWeights(), model, sm.MAE()).get())
"""
    actual, expected = subprocess.check_output([sys.executable, "-c", code]).split()
    assert actual == expected


def test_river_wrappers_display_the_metric_name():
    from river import datasets, evaluate, linear_model, metrics, multioutput, time_series

    average = metrics.multioutput.MacroAverage(sm.MAE())
    average.update({"a": 1.0}, {"a": 3.5})
    assert repr(average) == "MacroAverage(MAE): 2.5"
    assert average.works_with(multioutput.RegressorChain(linear_model.LinearRegression()))
    horizon = evaluate.evaluate(
        datasets.AirlinePassengers(),
        time_series.HoltWinters(0.3),
        sm.MAE(),
        horizon=12,
        agg_func=np.mean,
    )
    assert repr(horizon).startswith("mean(MAE): ")
    track = evaluate.Track("custom", [datasets.TrumpApproval()], sm.MAE())
    assert "MAE" in next(iter(track.run(linear_model.LinearRegression(), datasets.TrumpApproval())))
