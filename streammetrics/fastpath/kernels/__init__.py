"""Kernels that apply blocks of buffered rows to states: one updater for each kind of state."""

# Each of these modules registers its updater when it is imported.
from . import (  # noqa: F401
    confusion_updater,
    histogram_updater,
    keyed_updater,
    maximum_updater,
    per_unit_updater,
    rolling_updater,
    state_set_updater,
    sums_updater,
    time_window_updater,
)
