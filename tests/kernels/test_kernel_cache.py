"""The on-disk cache of compiled kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from subprocess_helpers import requires_posix, run_python

import streammetrics as sm


@requires_posix
@pytest.mark.slow
def test_kernels_compile_without_a_writable_cache_directory(tmp_path):
    package = shutil.copytree(
        Path(sm.__file__).parent,
        tmp_path / "streammetrics",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # A file named `__pycache__` blocks the cache even for root, who ignores permissions.
    for init in package.rglob("__init__.py"):
        (init.parent / "__pycache__").touch()
    env = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    code = "import streammetrics as sm; m = sm.MSE(); m.update([1, 2], [1, 5])\n"
    code += "import sys; print(m.get(), sm.__file__, 'numba' in sys.modules)"
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env={**env, "HOME": os.devnull}, text=True
    )
    assert output.split() == ["4.5", str(package / "__init__.py"), "True"]
    assert not list(tmp_path.rglob("*.nbi"))


@requires_posix
@pytest.mark.slow
def test_a_cache_io_error_is_a_cache_miss(tmp_path):
    limit_file_size = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))\n"
    code = "from streammetrics.kernels import floats; print(floats.compute_exp(0.0))"
    assert run_python(limit_file_size + code, NUMBA_CACHE_DIR=str(tmp_path)) == ["1.0"]
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["1.0"]
    for pattern, size in (("*.nbc", 100), ("*.nbi", 0)):
        (entry,) = tmp_path.rglob(pattern)
        os.truncate(entry, size)
        assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["1.0"]
        assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["1.0"]
        assert entry.stat().st_size > size
    archive_path = shutil.make_archive(
        str(tmp_path / "all"), "zip", Path(sm.__file__).parents[1], "streammetrics"
    )
    zip_import_code = f"import sys; sys.path.insert(0, {archive_path!r})\n"
    zip_import_code += f"{code}\nprint('.zip' in floats.__file__)"
    output = subprocess.check_output(
        [sys.executable, "-c", zip_import_code], cwd=tmp_path, text=True
    )
    assert output.split() == ["1.0", "True"]


def test_each_kernel_variant_has_a_separate_cache_entry(tmp_path):
    code = """
    from streammetrics.state.slots import count_slots
    for dtype in (np.int32, np.int64):
        count_slots(np.zeros(1, dtype), np.zeros(1, np.int32))
    """
    run_python(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert len(list(tmp_path.rglob("*.nbi"))) == len(list(tmp_path.rglob("*.1.nbc"))) == 2
