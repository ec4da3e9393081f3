"""Decides when to compile the fast path's kernels, which takes seconds."""

from __future__ import annotations

import time

from ...kernels import thresholds
from ...kernels.decorators import CFunction, GilKernel

_CACHE_CHECK_CALL_COUNT = 6
# A hot loop is this many consecutive calls, each within this gap of the previous return.
_HOT_LOOP_CALL_COUNT, _HOT_LOOP_GAP_SECONDS = 24, 100e-6


class JitThreshold:
    """Counts the calls in this process that compiled kernels would have accelerated.

    A training step takes far longer than the batch path, so a short run compiles nothing.
    """

    _last_return_time = 0.0

    def __init__(self, kernel: GilKernel | CFunction) -> None:
        """`kernel` is the cache probe: if it is cached, most related kernels are too."""
        self._kernel, self._call_count, self._consecutive_call_count, self.is_reached = (
            kernel,
            0,
            0,
            False,
        )

    @staticmethod
    def record_return_time() -> None:
        """Record the current time. Call it at the end of each call on the batch path."""
        JitThreshold._last_return_time = time.perf_counter()

    def should_compile(self) -> bool:
        if not self.is_reached:
            is_short_gap = (
                time.perf_counter() - JitThreshold._last_return_time < _HOT_LOOP_GAP_SECONDS
            )
            self._call_count, self._consecutive_call_count = (
                self._call_count + 1,
                (self._consecutive_call_count + 1) * is_short_gap,
            )
            is_cached = self._call_count == _CACHE_CHECK_CALL_COUNT and self._kernel.is_cached()
            is_long_run = thresholds.UNCOMPILED_CALLS.is_exceeded_by(self._call_count)
            self.is_reached = (
                is_cached or self._consecutive_call_count >= _HOT_LOOP_CALL_COUNT or is_long_run
            )
        return self.is_reached
