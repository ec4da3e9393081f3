"""Inputs and peers of the metrics for probabilistic forecasts."""

import numpy as np
import scoringrules

from .workloads import create_stateless_workload


def create_specs(y_true, samples, call_count):
    def create_spec(function, forecasts):
        workload = create_stateless_workload(function, call_count, y_true, forecasts)
        return (y_true, forecasts), {"scoringrules": workload}

    return {
        "crps": create_spec(
            lambda y, ensemble: scoringrules.crps_ensemble(y, ensemble).sum(), samples
        ),
        "interval_score@0.2": create_spec(
            lambda y, bounds: scoringrules.interval_score(y, bounds[:, 0], bounds[:, 1], 0.2).sum(),
            np.ascontiguousarray(samples[:, [1, 8]]),
        ),
    }
