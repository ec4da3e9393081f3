"""The package installs from a wheel and from git."""

import shutil
import subprocess
import sys

import pytest
from helpers import PROJECT_ROOT


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_runs_outside_the_repository(source, tmp_path):
    pytest.importorskip("build")

    def run_command(*command, cwd=tmp_path):
        return subprocess.check_output(list(map(str, command)), cwd=cwd, text=True)

    source_copy = tmp_path / "copy"
    shutil.copytree(
        PROJECT_ROOT / "streammetrics",
        source_copy / "streammetrics",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT_ROOT / name, source_copy)
    if source == "wheel":
        run_command(sys.executable, "-m", "build", "--wheel", source_copy)
        (target,) = source_copy.glob("dist/*.whl")
    else:
        for command in (
            "init -q",
            "add .",
            "-c user.name=test -c user.email=test@example.org commit -qm copy",
        ):
            run_command("git", *command.split(), cwd=source_copy)
        target = f"git+{source_copy.as_uri()}"
    site = tmp_path / "site"
    run_command(
        sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, target
    )
    code = "import streammetrics as sm; m = sm.NDCG(2); m.update([1], [[1]])\n"
    code += "print(m.get(), sm.__file__)"
    assert run_command(sys.executable, "-c", code, cwd=site).split() == [
        "1.0",
        str(site / "streammetrics" / "__init__.py"),
    ]
    assert (site / "streammetrics" / "py.typed").exists()
