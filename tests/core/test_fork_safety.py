"""Metrics work in a process that is forked from a multithreaded parent."""

import multiprocessing

import numpy as np
import pytest
from helpers import update_metric
from subprocess_helpers import requires_posix, run_python

import streammetrics as sm


def create_large_mse(seed):
    return update_metric(sm.MSE(), np.full(2_000_000, seed * 1.0), np.zeros(2_000_000))


@requires_posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_can_update_after_parallel_kernels_have_run():
    assert create_large_mse(1).get() == 1
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert sm.merge(pool.map_async(create_large_mse, [1, 3]).get(60)).get() == 5


@requires_posix
def test_a_child_forked_during_an_update_has_a_consistent_state():
    code = """
    import os, signal, threading, warnings
    warnings.simplefilter("ignore")
    m, y, is_done = sm.GroupBy("mae"), np.ones(100_000), False
    def run_updates():
        while not is_done:
            m.update(y, 3 * y, by=np.arange(len(y)) % 999)
    thread = threading.Thread(target=run_updates)
    thread.start()
    for _ in range(8):
        if not (child := os.fork()):
            signal.alarm(100)
            m.update(y, 3 * y, by=0)
            os._exit(int(m.overall() != 2 or m.n % len(y)))
        print(os.waitpid(child, 0)[1])
    is_done = True
    """
    assert run_python(code) == ["0"] * 8
