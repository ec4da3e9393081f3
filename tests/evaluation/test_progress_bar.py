"""The progress bar of `evaluate`."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("pyarrow")


@pytest.mark.skipif(os.name != "posix", reason="needs a terminal")
def test_a_long_evaluation_shows_a_progress_bar_on_a_terminal():
    pytest.importorskip("tqdm")
    import fcntl
    import pty
    import struct
    import termios

    code = """
import time, streammetrics as sm
print(sm.evaluate("mean", (time.sleep(0.3) or {"v": [1, 2]} for _ in range(6)), value="v").n)
"""
    master_fd, slave_fd = pty.openpty()
    fcntl.ioctl(slave_fd, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    output = subprocess.check_output([sys.executable, "-c", code], stderr=slave_fd)
    os.write(slave_fd, b"end")
    terminal_output = os.read(master_fd, 10_000)
    os.close(master_fd)
    os.close(slave_fd)
    assert (output, b"rows/s" in terminal_output) == (b"12\n", True)
