import contextlib
import os
import socket
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pytest

PROJECT_ROOT = Path(__file__).parents[1]


def update_metric(metric, *args, **kwargs):
    metric.update(*args, **kwargs)
    return metric


def update_with_scores(metric, *args, **kwargs):
    metric.update_scores(*args, **kwargs)
    return metric


def update_with_rows(metric, *args, **kwargs):
    metric.update_rows(*args, **kwargs)
    return metric


def approx_equal(expected, tolerance=1e-11, *, nan_ok=False):
    """Compares within `tolerance`. A NaN in `expected` fails the test, unless `nan_ok` is set.

    An empty metric is NaN too, so an oracle that yields NaN by accident would verify nothing.
    """
    values = list(expected.values()) if isinstance(expected, Mapping) else expected
    if not nan_ok and np.isnan(np.asarray(values, float)).any():
        pytest.fail(f"expected contains NaN; pass nan_ok=True if that is intended: {expected!r}")
    return pytest.approx(expected, rel=tolerance, abs=tolerance, nan_ok=nan_ok)


@contextlib.contextmanager
def assert_raises_unchanged(metric, pattern):
    """Asserts that the block raises an error matching `pattern` and leaves `metric` unchanged."""
    before = metric.to_bytes()
    with pytest.raises((ValueError, TypeError), match=pattern):
        yield metric
    assert metric.to_bytes() == before


def create_loopback_environment():
    """Environment variables that bind torch.distributed to loopback, on a free port."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    interface = "lo0" if sys.platform == "darwin" else "lo"
    return {
        **os.environ,
        "GLOO_SOCKET_IFNAME": interface,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
    }


def select_rows(columns, keywords, rows):
    """Selects `rows` from the arguments of one update. An integer selects one unbatched row."""

    def select_column(column):
        is_indexable = isinstance(rows, int) or not isinstance(column, list)
        return column[rows] if is_indexable else [column[i] for i in rows]

    return list(map(select_column, columns)), {
        name: select_column(column) for name, column in keywords.items()
    }


def compute_value(metric, *args, **kwargs):
    return update_metric(metric, *args, **kwargs).get()


def update_row_by_row(metric, *columns):
    for _ in range(5):
        for row in zip(*columns):
            metric.update(*row)
    return metric
