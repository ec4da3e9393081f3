"""Times streammetrics and its peers, checks that their values agree, and formats a row."""

import gc
import math
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROUNDS, ROUND_SECONDS, TIMEOUT_SECONDS = 5, 0.03, 1.5


@dataclass
class Result:
    name: str
    time_text: str
    baseline_text: str
    measurement: str
    target: str
    meets_target: bool
    ratio: float = math.nan

    def __str__(self):
        target = self.target + ("" if self.meets_target else " **missed**")
        return (
            f"| {self.name} | {self.time_text} | {self.baseline_text} "
            f"| {self.measurement} | {target} |"
        )


def format_duration(seconds):
    unit, scale = next(
        pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if seconds >= pair[1]
    )
    return f"{seconds / (scale or 1e-9):.3g} {unit}"


def compare_times(name, seconds, peer, baseline_seconds, target):
    ratio, baseline_text = baseline_seconds / seconds, f"{peer} {format_duration(baseline_seconds)}"
    return Result(
        name,
        format_duration(seconds),
        baseline_text,
        f"{ratio:.2f}x",
        f"{target:g}x",
        ratio >= target,
        ratio,
    )


def measure_min_times(implementations, setup=tuple):
    """The minimum time of each implementation over interleaved rounds, after a warm-up."""
    min_seconds, total_seconds = (
        dict.fromkeys(implementations, math.inf),
        dict.fromkeys(implementations, 0.0),
    )
    for _ in range(ROUNDS):
        gc.collect(1)
        for name, workload in implementations.items():
            round_start = time.perf_counter()
            while (
                total_seconds[name] < TIMEOUT_SECONDS
                and time.perf_counter() - round_start < ROUND_SECONDS
            ):
                setup()
                start = time.perf_counter()
                workload()
                min_seconds[name] = min(min_seconds[name], elapsed := time.perf_counter() - start)
                total_seconds[name] += elapsed
    return min_seconds


@dataclass
class Benchmark:
    """Each timed run includes the final value. Times are divided by `call_count`."""

    name: str
    candidate: Callable
    peers: dict
    target: float = 2
    call_count: int = 1
    tolerance: float | None = 1e-9  # None if the peer computes a different quantity
    setup: Callable = tuple  # Runs untimed before each timed run.

    def run(self):
        value = self.candidate()
        for peer, workload in self.peers.items():
            expected = workload()
            if self.tolerance is not None:
                actual, expected = (np.asarray(result, float) for result in (value, expected))
                np.testing.assert_allclose(
                    actual, expected, self.tolerance, self.tolerance, err_msg=f"{self.name}: {peer}"
                )
        times = measure_min_times({None: self.candidate, **self.peers}, self.setup)
        seconds, peer = times.pop(None), min(times, key=times.get)
        return compare_times(
            self.name, seconds / self.call_count, peer, times[peer] / self.call_count, self.target
        )


@dataclass
class Limit:
    """A measurement that must not exceed `limit`."""

    name: str
    measure: Callable
    limit: float
    unit: str

    def run(self):
        value = self.measure()
        return Result(
            self.name,
            "",
            "",
            f"{value:.3g}{self.unit}",
            f"≤ {self.limit:g}{self.unit}",
            value <= self.limit,
        )


def create_scaling_limit(name, create_workload, size):
    """Limits the ratio of the times for `10 * size` and `size` rows."""

    def measure_ratio():
        workloads = {row_count: create_workload(row_count) for row_count in (size, 10 * size)}
        for workload in workloads.values():  # Warm up: page faults can exceed the workload's time.
            workload()
        times = measure_min_times(workloads)
        return times[10 * size] / times[size]

    return Limit(f"{name}: time for 10x the rows", measure_ratio, 15, "x")


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.check_output(command, text=True, cwd=Path(__file__).parents[1], **options)


_PEAK_MEMORY_SCRIPT = """
import sys, numpy as np, streammetrics as sm
rng = np.random.default_rng(0)
def read_megabytes(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if field in line) / 1000
{setup}
open("/proc/self/clear_refs", "w").write("5")
before = read_megabytes("VmRSS")
{workload}
print(read_megabytes("VmHWM") - before * {growth})
"""


def create_memory_limit(name, setup, workload, limit, growth=True):
    """Peak RSS of `workload` in a new Linux process, less the initial RSS if `growth`."""
    code = _PEAK_MEMORY_SCRIPT.format(setup=setup, workload=workload, growth=growth)
    return Limit(name, lambda: (run_python(code), float(run_python(code)))[1], limit, " MB")
