"""Runs code with the size thresholds lowered to a few rows."""

import contextlib

from streammetrics.kernels.thresholds import SEEN_ABOVE, SEEN_BELOW, SIZES


@contextlib.contextmanager
def lower_thresholds(names=SIZES):
    """Yields a set, which at exit holds each (name, side) that the block has reached.

    A metric must not be used both inside and outside the block. Its bytes and results may be.
    """
    previous_values, seen_sides = {name: SIZES[name].value for name in names}, set()
    for name in names:
        SIZES[name].set_value(SIZES[name].lowered)
    try:
        yield seen_sides
    finally:
        for name, value in previous_values.items():
            words = SIZES[name].words
            seen_sides.update((name, side) for side in (SEEN_BELOW, SEEN_ABOVE) if words[side])
            SIZES[name].set_value(value)
