"""A test that updates a metric must fail if every update raises."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from failing_updates import ERROR_FACTORIES

TESTS_DIRECTORY = Path(__file__).parents[1]
# These tolerate some errors from `update`, and must distinguish them from unexpected ones.
CHECKED_TESTS = [
    "classification/test_class_parameters.py",
    "classification/test_incremental_auc.py",
    "fastpath/test_block_kernels.py",
    "fastpath/test_buffered_inputs.py",
    "inputs/test_python_lists.py",
    "state/test_scalar_broadcasting.py",
    "wrappers/test_incremental_groups.py",
    "core/test_thread_safety.py::test_threads_that_read_groups_see_no_partial_update",
    "ranking/test_incremental_ranking.py::test_a_single_relevant_item_is_ranked_as_in_update_rows",
    "fastpath/test_call_buffer.py::test_a_call_is_buffered_only_if_the_batch_path_accepts_it",
]


@pytest.mark.slow
@pytest.mark.parametrize("error_name", ERROR_FACTORIES)
def test_no_test_passes_if_every_update_raises(error_name):
    python_path = os.pathsep.join(map(str, [TESTS_DIRECTORY.parent, TESTS_DIRECTORY]))
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider"]
    command += ["-p", "failing_updates", f"--update-error={error_name}", *CHECKED_TESTS]
    # In CI, PYTEST_ADDOPTS starts workers, whose calls the plugin's summary would not see.
    environment = os.environ | {"PYTHONPATH": python_path, "PYTEST_ADDOPTS": ""}
    run = subprocess.run(
        command, cwd=TESTS_DIRECTORY, env=environment, capture_output=True, text=True, timeout=600
    )
    assert run.returncode == pytest.ExitCode.TESTS_FAILED, run.stdout + run.stderr
    assert int(re.search(r"(\d+) tests called an update method", run.stdout)[1]) > 100
    assert re.findall(r"^SURVIVED (.*)", run.stdout, re.MULTILINE) == []
