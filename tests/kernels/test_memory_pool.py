"""The pool of temporary arrays."""

import numpy as np
import pytest

from streammetrics.kernels.memory import allocate_pooled

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


def test_pooled_memory_is_reused_only_after_all_views_are_released():
    allocated = allocate_pooled(100_000)
    address, view = allocated.ctypes.data, allocated[5:9].view(np.int64)
    del allocated
    assert not np.shares_memory(allocate_pooled(100_000), view)
    del view
    assert address in {array.ctypes.data for array in [allocate_pooled(100_000) for _ in range(20)]}
