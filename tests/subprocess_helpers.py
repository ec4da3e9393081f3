"""Runs test code in a new interpreter."""

import os
import subprocess
import sys
import textwrap

import pytest

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


def run_python(code, **variables):
    command = [
        sys.executable,
        "-c",
        "import streammetrics as sm, numpy as np\n" + textwrap.dedent(code),
    ]
    return subprocess.check_output(
        command, env={**os.environ, **variables}, text=True, timeout=200
    ).split()
