"""The code in the docs and docstrings runs, and the reference is complete."""

import doctest
import importlib.util
import inspect
import pydoc
import re
import runpy
import shlex
import subprocess
import sys
import types
from pathlib import Path

import pytest
from helpers import PROJECT_ROOT, create_loopback_environment

import streammetrics as sm
from streammetrics.cli import main
from streammetrics.core.docstrings import Docstring

DOCS = PROJECT_ROOT / "docs"
GUIDES = sorted(DOCS.glob("guides/*.md"))
PAGES = [PROJECT_ROOT / "README.md", *sorted(set(DOCS.rglob("*.md")) - set(GUIDES))]
NUMBER_PATTERN = r"(-?\d+\.\d+)"


def read_code_blocks(page):
    """Returns the code blocks of `page`. Asserts its links exist; skips if a library is missing."""
    text = page.read_text()
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for example in re.findall(r"`(examples/\S+)`", text):
        assert (PROJECT_ROOT / example).exists(), example
    for library in re.findall(r"<!-- needs: (\S+) -->", text):
        pytest.importorskip(library)
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert {language for language, _ in blocks} <= {"python", "pycon", "console", "sh", "text"}
    return blocks


def check_commands(code, capsys):
    for command, output in re.findall(r"^\$ streammetrics (.*)\n((?:[^$].*\n)*)", code, re.M):
        capsys.readouterr()
        assert (main(shlex.split(command)), capsys.readouterr().out) == (0, output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT_ROOT)))
def test_code_blocks_print_the_documented_output(page, tmp_path, monkeypatch, capsys):
    """`python` blocks run, and `pycon` and `console` blocks print what they show."""
    monkeypatch.setitem(sys.modules, "docs", types.ModuleType("docs"))
    namespace = vars(sys.modules["docs"])
    monkeypatch.chdir(tmp_path)
    for language, code in read_code_blocks(page):
        if language == "python":
            exec(code, namespace)
        elif language == "pycon":
            example = doctest.DocTestParser().get_doctest(code, namespace, page.name, None, 0)
            example.globs = namespace
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
            assert not runner.run(example, clear_globs=False).failed
        elif language == "console":
            check_commands(code, capsys)


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_guide_programs_print_the_documented_output(page, tmp_path, monkeypatch, capsys):
    """Each `python` block is a whole program, which prints the block after it."""

    def split_numbers(output, number):
        return [
            number(token) if i % 2 else token
            for i, token in enumerate(re.split(NUMBER_PATTERN, output))
        ]

    blocks, env = read_code_blocks(page), {**create_loopback_environment(), "MPLBACKEND": "agg"}
    monkeypatch.chdir(tmp_path)
    for (language, code), (_, expected_output) in zip(blocks, [*blocks[1:], ("", "")]):
        if language == "python":
            Path("program.py").write_text(code)
            command = [sys.executable, "program.py"]
            actual_output = subprocess.check_output(command, env=env, text=True, timeout=400)
            # The models' floating-point results differ slightly between CPUs.
            assert split_numbers(actual_output, float) == split_numbers(
                expected_output, lambda x: pytest.approx(float(x), 0.03)
            )
        elif language == "console":
            check_commands(code, capsys)
    images = re.findall(r"\((\w+\.png)\)", page.read_text())
    assert sorted(images) == sorted(path.name for path in tmp_path.glob("*.png"))


def import_or_skip(module):
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        return pytest.importorskip(error.name)


@pytest.mark.parametrize(
    "module",
    [
        ".".join(file.relative_to(PROJECT_ROOT).with_suffix("").parts)
        for file in sorted((PROJECT_ROOT / "streammetrics").rglob("*.py"))
        if re.search(r"^ *>>> ", file.read_text(), re.MULTILINE)
    ],
)
def test_docstring_examples_pass(module, tmp_path, monkeypatch):
    if module.endswith("plotting"):
        pytest.importorskip("matplotlib").use("agg")
    if module.endswith(("transformers", "lightgbm")):
        pytest.importorskip(module.rpartition(".")[2])
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(import_or_skip(module))
    assert result.attempted
    assert not result.failed


REFERENCE = runpy.run_path(DOCS / "reference" / "generate.py")
ENTRIES = [name for page in PAGES for name in REFERENCE["DIRECTIVE"].findall(page.read_text())]


def test_the_reference_has_every_public_name_once():
    public = list(sm.__all__)
    internal_modules = {"boosting", "dask", "spark"}  # Users reach these through other functions.
    for file in [
        *(PROJECT_ROOT / "streammetrics/integrations").glob("*.py"),
        PROJECT_ROOT / "streammetrics/testing.py",
    ]:
        module = ".".join(file.with_suffix("").parts[len(PROJECT_ROOT.parts) + 1 :])
        names = re.findall(r"^(?:class|def) ([A-Za-z]\w*)", file.read_text(), re.MULTILINE)
        public += [f"{module}.{name}" for name in names if file.stem not in internal_modules]
    assert sorted(ENTRIES) == sorted(public)


@pytest.mark.parametrize("name", ENTRIES)
def test_a_docstring_has_every_argument_and_an_example(name):
    import_or_skip(f"streammetrics.{name}".rpartition(".")[0])
    value = REFERENCE["resolve_name"](name)
    text, descriptions, example = Docstring.from_text(value.__doc__)
    parameters = [parameter.name for parameter in REFERENCE["get_parameters"](value)]
    assert text
    assert example
    assert list(descriptions) == parameters + ["shared"] * (name == "Metrics")


def test_help_shows_inherited_parameters_with_their_defaults():
    assert "zero_division (default 0.0): The score of 0/0." in pydoc.render_doc(sm.FBeta)
    assert "empty (default 'zero')" in inspect.getdoc(sm.Judged)
