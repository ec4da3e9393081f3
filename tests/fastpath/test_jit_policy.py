"""When kernels are compiled and loaded."""

import pytest
from subprocess_helpers import run_python


@pytest.mark.parametrize("constructor", ["sm.MAE()", "sm.F1('macro')", "sm.GroupBy('log_loss')"])
def test_no_kernel_is_loaded_after_the_first_update_and_get(constructor):
    code = f"""
    from streammetrics.kernels import compiler
    m, keys = {constructor}, {{"by": "a"}} if "Group" in {constructor!r} else {{}}
    m.update(1, 1, **keys); m.get()
    loaded = set(compiler._variants)
    for i in range(70_000):
        m.update(i % 2, i % 3 % 2, **keys)
        if i in (5, 6, 60_000):
            m.get()
    print(*set(compiler._variants) - loaded)
    """
    assert run_python(code) == []


@pytest.mark.parametrize("sleep_seconds", [0, 0.002], ids=["a tight loop", "a training loop"])
def test_only_a_loop_dominated_by_updates_compiles_the_buffer(sleep_seconds):
    code = f"""
    import time
    from streammetrics.fastpath.buffer import append, call_buffer
    append.try_append_call.is_cached = lambda: False
    m, y = sm.MAE(), np.ones(32)
    for _ in range(300):
        m.update(y, y)
        if {sleep_seconds}:
            time.sleep({sleep_seconds})
    print(call_buffer.BUFFER_JIT_THRESHOLD.is_reached, m.n)
    """
    assert run_python(code) == [str(not sleep_seconds), "9600"]
