"""Signal handlers and KeyboardInterrupt leave a metric consistent."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from helpers import update_metric
from subprocess_helpers import requires_posix, run_python

import streammetrics as sm


@requires_posix
@pytest.mark.parametrize("size", [7, 200_000])
@pytest.mark.slow
def test_an_interrupted_update_is_atomic(size, rng):
    y, by = rng.random(size), rng.integers(0, 50, size)
    single_update = update_metric(sm.GroupBy(sm.Metrics(["mae", "mse", "r2"])), y, y / 2, by=by)
    metric, previous_handler = (
        single_update.copy(),
        signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    try:
        for delay in rng.uniform(0.001, 0.02, 25):
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
                deadline = time.monotonic() + 60
                while time.monotonic() < deadline:
                    metric.update(y, y / 2, by=by)
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert metric == sm.merge([single_update] * (metric.n // size))


@requires_posix
@pytest.mark.parametrize("action", ["get", "raise", "reset"])
@pytest.mark.parametrize("signal_name", ["SIGALRM", "SIGPROF"])
def test_signal_handlers_neither_lose_nor_duplicate_rows(signal_name, action):
    metric, batch, completed_count, row_counts, is_updating = (
        sm.MAE(),
        np.ones((2, 32)),
        0,
        [],
        False,
    )
    for _ in range(20):
        metric.update(*batch)
        metric.get()
    metric.reset()

    reset_lock = threading.Lock()

    def record_and_reset():
        # On a slow machine, a signal between these two statements would count the rows twice.
        if reset_lock.acquire(blocking=False):
            row_counts.append(metric.n)
            metric.reset()
            reset_lock.release()

    def handle_signal(*_):
        if action == "reset":
            return record_and_reset()
        row_counts.append(metric.get() * 0)
        if action == "raise" and is_updating:
            raise TimeoutError

    timer = signal.ITIMER_REAL if signal_name == "SIGALRM" else signal.ITIMER_PROF
    previous_handler, failed_count = signal.signal(getattr(signal, signal_name), handle_signal), 0
    signal.setitimer(timer, 0.002, 0.002)
    try:
        while len(row_counts) < 60:
            try:
                is_updating = True
                metric.update(*batch)
                is_updating = False
                completed_count += 1
            except TimeoutError:
                is_updating, failed_count = False, failed_count + 1
    finally:
        signal.setitimer(timer, 0)
        signal.signal(getattr(signal, signal_name), previous_handler)
    row_count = metric.n + np.nansum(row_counts)
    assert row_count % 32 == 0
    assert completed_count <= row_count // 32 <= completed_count + failed_count


@requires_posix
def test_an_interrupt_during_the_numba_import_is_recoverable():
    code = """
    import signal
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    m = sm.ROCAUC()
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        m.update([0, 1], [0.2, 0.7])
        m.get()
    except KeyboardInterrupt:
        print("interrupted")
    m.update([0, 1], [0.2, 0.7])
    print(m.get())
    """
    assert run_python(code) == ["interrupted", "1.0"]


@requires_posix
def test_a_native_signal_handler_is_preserved():
    code = """
    import ctypes, signal
    get_handler = ctypes.pythonapi.PyOS_getsig
    get_handler.restype = ctypes.c_void_p
    ctypes.pythonapi.PyOS_setsig(signal.SIGINT, ctypes.c_void_p(1))  # SIG_IGN, bypassing `signal`
    m = sm.MAE(); m.update([1, 2], [3, 4]); m.get(); m.merge(m)
    print(get_handler(signal.SIGINT))
    """
    assert run_python(code) == ["1"]
