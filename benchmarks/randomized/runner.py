"""Finds a case's fastest peer, and times it and streammetrics equally often."""

import contextlib
import gc
import math
import signal
import time
from dataclasses import dataclass, replace

import numpy as np

from .implementations import get_peers, run_sklearn, run_streammetrics
from .streams import generate_calls

TIMED_RUNS, TIMEOUT_SECONDS = 3, 0.6
MAX_CHECKED_KEYS = 50  # scikit-learn takes too long for more.


@dataclass
class Outcome:
    name: str
    seconds: float
    peer: str
    ratio: float
    is_excluded: bool
    failures: dict  # The peers that raised, with their errors.


class _BenchmarkTimeout(BaseException):
    pass


@contextlib.contextmanager
def _enforce_timeout(seconds):
    def raise_timeout(*_):
        raise _BenchmarkTimeout

    signal.signal(signal.SIGALRM, raise_timeout)
    with contextlib.suppress(_BenchmarkTimeout):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def _measure_seconds(implementation, case, calls):
    start = time.perf_counter()
    implementation(case, calls)
    return time.perf_counter() - start


def _probe_peers(case, calls, failures):
    """Run each peer once, with a timeout, to find those that are worth timing."""
    times = {}
    for name, peer in get_peers(case).items():
        timeout = min(TIMEOUT_SECONDS, 0.1 + 3 * min(times.values(), default=math.inf))
        try:
            with _enforce_timeout(timeout):
                times[name] = _measure_seconds(peer, case, calls)
        except Exception as error:  # Such as an R2 of one row.
            failures[name] = error
    return times


def _flatten_values(value):
    if isinstance(value, dict):
        return [number for child in value.values() for number in _flatten_values(child)]
    return [getattr(value, "value", value)]


def check_result(case, calls, value):
    """Assert that `value` equals scikit-learn's result wherever both are defined."""
    wrappers = tuple(name for name in case.wrappers if name != "Interval")
    reference_case = replace(case, reads_each_call=False, wrappers=wrappers)
    if "GroupBy" in wrappers:  # Check only the three largest groups.
        expected = run_sklearn(reference_case, calls)
        keys = sorted(expected, key=lambda key: (len(str(key)), key))[:3]
        actual, expected = (
            [_flatten_values(value[key]) for key in keys],
            [expected[key] for key in keys],
        )
    else:
        actual, expected = _flatten_values(value), run_sklearn(reference_case, calls)
    actual, expected = np.ravel(actual), np.ravel(expected)
    is_defined = ~np.isnan(actual + expected)
    np.testing.assert_allclose(
        actual[is_defined], expected[is_defined], 2e-3, 2e-3, err_msg=case.name
    )


def _is_excluded(case):
    """Large float32 sums are bound by exact summation, and custom terms by NumPy's overhead."""
    names = {spec.factory().name for spec in case.metric_specs}
    are_simple_sums = names <= {"mse", "rmse", "mae", "brier_score"} and not case.wrappers
    is_large_float32 = case.batch_size == 200_000 and case.float_dtype == "float32"
    return (are_simple_sums and is_large_float32) or ("huber" in names and case.batch_size == 1)


def _shorten_case(case, seed, failures):
    """Reduce the call count until a peer finishes. Returns the case, calls and peer times."""
    while True:
        calls = generate_calls(case, seed)
        if times := _probe_peers(case, calls, failures):
            return case, calls, times
        if case.call_count <= 2:
            return case, calls, {"scikit-learn": _measure_seconds(run_sklearn, case, calls)}
        case = replace(case, call_count=max(2, case.call_count // 24 * 4))


def run_case(case, seed):
    case, calls, times = _shorten_case(case, seed, failures := {})
    value = run_streammetrics(case, calls)
    if not (case.has_keys and case.key_count > MAX_CHECKED_KEYS):
        check_result(case, calls, value)
    peers, fastest_seconds = get_peers(case), min(times.values())
    implementations = {None: run_streammetrics} | {
        name: peers[name] for name in times if times[name] < 1.5 * fastest_seconds
    }
    min_seconds = dict.fromkeys(implementations, math.inf)
    gc.collect(1)
    for _ in range(TIMED_RUNS if fastest_seconds < 2 * TIMEOUT_SECONDS else 1):
        for name, implementation in implementations.items():
            min_seconds[name] = min(
                min_seconds[name], _measure_seconds(implementation, case, calls)
            )
    seconds, peer = min_seconds.pop(None), min(min_seconds, key=min_seconds.get)
    ratio = min_seconds[peer] / seconds
    return Outcome(case.name, seconds / case.call_count, peer, ratio, _is_excluded(case), failures)
