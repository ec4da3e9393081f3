"""Monitors two river models on its phishing data: in a window, by group, and against each other."""

from river import datasets, linear_model, naive_bayes, preprocessing

import streammetrics as sm


def main():
    models = {
        "logistic": preprocessing.StandardScaler() | linear_model.LogisticRegression(),
        "bayes": naive_bayes.GaussianNB(),
    }
    recent = sm.Rolling(sm.Metrics(["log_loss", "accuracy"]), size=250)
    by_group = sm.GroupBy(sm.Interval(sm.Accuracy()))
    losses = {name: sm.Interval(sm.BrierScore()) for name in models}

    for row, (features, label) in enumerate(datasets.Phishing(), 1):
        predictions = {name: model.predict_proba_one(features) for name, model in models.items()}
        for model in models.values():
            model.learn_one(features, label)
        if not all(predictions.values()):  # An untrained model predicts nothing.
            continue
        recent.update(label, predictions["logistic"])
        by_group.update(label, predictions["logistic"], by=f"https={features['https']:g}")
        for name, prediction in predictions.items():
            losses[name].update(label, prediction)
        if row % 250 == 0:
            print(
                f"row {row:4}, last 250:",
                {name: round(value, 3) for name, value in recent.get().items()},
            )

    print(f"\nBy group, with 95% intervals, {by_group}\n")
    comparison = sm.compare(losses["logistic"], losses["bayes"])
    print(
        f"Brier score, logistic minus bayes: {comparison.difference:+.4f} "
        f"({comparison.low:+.4f} to {comparison.high:+.4f}, p = {comparison.p_value:.2g})"
    )
    better = "logistic" if comparison.high < 0 else "bayes" if comparison.low > 0 else "neither"
    print("Clearly better:", better)


if __name__ == "__main__":
    main()
