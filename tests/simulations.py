"""Simulated evaluations, for the error rates of intervals and comparisons."""

import math

import numpy as np


def simulate_model_pair(name, rng, n_units, rows_per_unit):
    """Columns for two equally good models. Rows of one unit are correlated."""
    unit = np.repeat(np.arange(n_units), rows_per_unit)
    shared, row_noise = rng.normal(size=(3, n_units))[:, unit], rng.normal(size=(3, len(unit)))
    true_value, *noise = (shared + row_noise) / math.sqrt(2)
    if name == "mean":
        return unit, [(true_value + model_noise,) for model_noise in noise]
    if name == "ndcg@3":
        ranks = [np.clip(true_value + model_noise + 2, 0, 4).astype(int) for model_noise in noise]
        return unit, [(rank, np.tile(np.arange(3), (len(unit), 1))) for rank in ranks]
    return unit, [
        (
            true_value > 0,
            true_value + model_noise if name == "roc_auc" else true_value + model_noise > 0,
        )
        for model_noise in noise
    ]
