import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from lowered_thresholds import lower_thresholds

from streammetrics.fastpath.buffer.call_buffer import BUFFER_JIT_THRESHOLD
from streammetrics.fastpath.buffer.flush import FLUSH_JIT_THRESHOLD
from streammetrics.kernels.thresholds import SIZES

pytest.register_assert_rewrite("state_machines")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(20270102)


@pytest.fixture
def trec_directory():
    directory = Path(__file__).parents[2] / "shared" / "trec"
    if not directory.is_dir():
        report = pytest.fail if os.environ.get("STREAMMETRICS_NO_SKIPS") else pytest.skip
        report(f"outside data: trec_eval's sample files are not in {directory}")
    return directory


def pytest_addoption(parser):
    parser.addoption(
        "--lower-thresholds", action="store_true", help="run with every size threshold lowered"
    )


@pytest.fixture(autouse=True)
def _apply_threshold_option(request):
    with lower_thresholds(SIZES if request.config.getoption("--lower-thresholds") else ()):
        yield


def pytest_sessionfinish(session):
    """In CI every optional library is installed, so a skip for one is a failure."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("STREAMMETRICS_NO_SKIPS") and reporter:
        skips = [
            skip
            for skip in reporter.stats.get("skipped", [])
            if "outside data" not in str(skip.longrepr)
        ]
        for report in skips:
            reporter.write_line(
                f"\nnot allowed to skip: {report.nodeid}: {report.longrepr}", red=True
            )
        if skips:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def _enable_fast_paths():
    """Bypasses the JIT thresholds, so that code paths depend on neither the cache nor timing."""
    BUFFER_JIT_THRESHOLD.is_reached = FLUSH_JIT_THRESHOLD.is_reached = True
