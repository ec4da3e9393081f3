"""A pytest plugin that makes every update raise, to find the tests that pass without any rows.

    PYTHONPATH=tests pytest -p failing_updates --update-error=InputError --tb=no tests/fastpath

It prints a `SURVIVED` line for each test that called an update method and still passed. Tests that
only check a rejected update are expected among those.
"""

import pytest

import streammetrics as sm
from streammetrics.errors import InputError

UPDATE_METHODS = (
    "update", "update_scores", "update_embeddings", "update_rows", "predicted", "observed",
    "__call__",
)  # fmt: skip
ERROR_FACTORIES = {
    "ValueError": ValueError,
    "TypeError": TypeError,
    "InputError": lambda message: InputError("y_true", message),
}
updating_tests = set()


def pytest_addoption(parser):
    parser.addoption("--update-error", choices=list(ERROR_FACTORIES), default="InputError")


def find_update_methods():
    """(class, method name) for each definition that a public metric has or inherits."""
    exports = [value for value in vars(sm).values() if isinstance(value, type)]
    classes = {base for cls in exports if issubclass(cls, sm.Metric) for base in cls.__mro__}
    return [(cls, name) for cls in classes for name in UPDATE_METHODS if name in vars(cls)]


@pytest.fixture(autouse=True)
def _patch_update_methods(request):
    def raise_error(*args, **kwargs):
        updating_tests.add(request.node.nodeid)
        raise ERROR_FACTORIES[request.config.getoption("--update-error")]("was injected.")

    with pytest.MonkeyPatch.context() as patch:
        for cls, name in find_update_methods():
            patch.setattr(cls, name, raise_error)
        yield


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("passed", []):
        if report.nodeid in updating_tests:
            terminalreporter.write_line(f"SURVIVED {report.nodeid}")
    terminalreporter.write_line(f"{len(updating_tests)} tests called an update method")
