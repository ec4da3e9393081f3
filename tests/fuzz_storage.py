"""Fuzzes the deserializer, with valid checksums. It is not part of CI.

It needs atheris, which has no build for Python 3.15, so it runs from the source on 3.14:

python3.14 -m venv /tmp/fuzz && /tmp/fuzz/bin/pip install atheris numba pytest
export PYTHONPATH=. NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d)
/tmp/fuzz/bin/python tests/fuzz_storage.py -max_total_time=300
"""

import contextlib
import inspect
import struct
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

from helpers import select_rows, update_metric
from metric_cases import METRIC_CASES, create_arguments
from stored_samples import create_sample_metrics

import streammetrics as sm
from streammetrics.kernels import decorators
from streammetrics.serialization import codec


def instrument_package(atheris):
    """Instruments all code that loading runs, except the functions that Numba compiles."""
    kernels = {
        *decorators.jit_callees,
        *(helper.body for helper in decorators.jit_callees.values()),
    }
    for name, module in list(sys.modules.items()):
        if name.startswith("streammetrics.") and ".kernels" not in name:
            owners = [module, *(v for v in vars(module).values() if isinstance(v, type))]
            for function in {
                f for owner in owners for f in vars(owner).values() if inspect.isfunction(f)
            }:
                if function.__module__ == name and function not in kernels:
                    atheris.instrument_func(function)


def serialize_params(metric):
    return metric.clone().to_bytes()


def apply_update(name, metric):
    columns, keywords = select_rows(*create_arguments(name), [0, 1])
    metric.update(*columns, **keywords)


def create_seed_metric(name):
    """Eight rows keep the state short, so that a mutation is likely to hit its structure."""
    columns, keywords = select_rows(*create_arguments(name, weighted=len(name) % 2), list(range(8)))
    return update_metric(METRIC_CASES[name][0].clone(), *columns, **keywords)


def main():
    import atheris

    instrument_package(atheris)

    def fuzz_input(data):
        header, _, payload = data.partition(b"\n")
        try:
            metric = sm.from_bytes(codec.pack_frame(header, payload))
        except ValueError:
            return
        with contextlib.suppress(sm.StreamMetricsError):
            metric.get()
            sm.table(metric)
            sm.merge(metric, metric).to_bytes()
            if update := updates_by_params.get(serialize_params(metric)):
                for _ in range(3):  # Later calls are buffered, so kernels update the state.
                    update(metric)
                    metric.get()

    updates_by_params = {
        serialize_params(METRIC_CASES[name][0]): partial(apply_update, name)
        for name in METRIC_CASES
    }
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as corpus:
        for i, metric in enumerate(
            [*create_sample_metrics().values(), *map(create_seed_metric, METRIC_CASES)]
        ):
            data = metric.to_bytes()
            end = 28 + struct.unpack_from("<Q", data, 12)[0]
            Path(corpus, str(i)).write_bytes(seed := data[28:end] + b"\n" + data[end:-4])
            fuzz_input(seed)
        atheris.Setup(
            [*sys.argv, "-timeout=20", "-rss_limit_mb=2500", "-max_len=4000", corpus], fuzz_input
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main()
