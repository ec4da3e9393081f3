"""The batch path alone gives the same bits and stored bytes as the fast path.

The mode is fixed for each process, so this file also runs as a script that reports one mode.
"""

import hashlib
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from metric_cases import METRIC_CASES, ROW_COUNT, create_arguments

from streammetrics.core.display import iter_leaves
from streammetrics.fastpath.buffer.call_buffer import BUFFER_JIT_THRESHOLD, Buffer
from streammetrics.fastpath.buffer.flush import FLUSH_JIT_THRESHOLD
from streammetrics.fastpath.jit import object_layouts
from streammetrics.kernels.thresholds import PYTHON_LIST_VALUES


def repeat_column(column, repeat_count):
    is_array = isinstance(column, np.ndarray)
    return np.concatenate([column] * repeat_count) if is_array else column * repeat_count


def hash_results(name):
    """Hash the value after each of many small calls and one large call, and the stored bytes."""
    metric, digest = METRIC_CASES[name][0].clone(), hashlib.sha256()
    columns, keywords = create_arguments(name, weighted=True)

    def update_and_read(transform):
        metric.update(
            *map(transform, columns), **{key: transform(value) for key, value in keywords.items()}
        )
        leaves = [(path, float(value).hex()) for path, value in iter_leaves(metric.get())]
        digest.update(repr(leaves).encode())

    for start in range(0, ROW_COUNT, 3):
        update_and_read(lambda column, start=start: column[start : start + 3])
    digest.update(metric.to_bytes())
    # A kernel converts a list of this length.
    repeat_count = PYTHON_LIST_VALUES.value // ROW_COUNT + 1
    update_and_read(lambda column: repeat_column(column, repeat_count))
    digest.update(metric.to_bytes())
    return digest.hexdigest()


def print_report(mode, names):
    warnings.simplefilter("ignore")
    BUFFER_JIT_THRESHOLD.is_reached = FLUSH_JIT_THRESHOLD.is_reached = True
    if mode == "mismatch":
        # A kernel that read objects at these offsets would crash.
        for constant in [name for name in vars(object_layouts) if name.endswith("_OFFSET")]:
            setattr(object_layouts, constant, 1 << 60)
    buffers, initialize = [], Buffer.__init__
    Buffer.__init__ = lambda buffer, *args: buffers.append(1) or initialize(buffer, *args)
    hashes = {name: hash_results(name) for name in names}
    print(json.dumps({"hashes": hashes, "buffer_count": len(buffers)}))


def run_mode(mode, names, **variables):
    tests_directory = Path(__file__).parents[1]
    environment = {key: value for key, value in os.environ.items() if "FAST_PATH" not in key}
    paths = [str(tests_directory), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment |= {"PYTHONPATH": os.pathsep.join(paths), **variables}
    command = [sys.executable, __file__, mode, *names]
    return json.loads(subprocess.check_output(command, env=environment))


@pytest.mark.parametrize(
    "names",
    [["groups"], pytest.param(list(METRIC_CASES), marks=pytest.mark.slow)],
    ids=["one metric", "every metric"],
)
def test_results_are_equal_with_the_fast_path_on_off_and_after_a_layout_mismatch(names):
    enabled = run_mode("on", names)
    assert enabled["buffer_count"] > len(names) // 2
    expected = {"hashes": enabled["hashes"], "buffer_count": 0}
    assert run_mode("off", names, STREAMMETRICS_FAST_PATH="0") == expected
    assert run_mode("mismatch", names, STREAMMETRICS_FAST_PATH="1") == expected


if __name__ == "__main__":
    print_report(sys.argv[1], sys.argv[2:])
