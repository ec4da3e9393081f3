"""The layering of the package, and what importing it loads."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import streammetrics as sm


def test_importing_and_creating_a_metric_load_neither_numba_nor_an_extra():
    code = """
import sys, streammetrics as sm
for m in sm.MAE(), sm.F1(), sm.LogLoss():
    m.clone()
extras = {"numba", "pandas", "pyarrow", "torch", "river", "scipy", "matplotlib", "tqdm"}
print(extras & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


# From the bottom up. A module may import its own layer and those before it.
LAYERS = [
    "errors kernels",
    "inputs",
    "serialization",
    "state",
    "fastpath",
    "device",
    "core storage",
    "regression classification ranking",
    "wrappers",
    "monitoring",
    "report",
    "testing evaluation integrations cli __init__ __main__",
]
PACKAGE = Path(sm.__file__).parent
MODULES = {file.relative_to(PACKAGE).with_suffix("").parts: file for file in PACKAGE.rglob("*.py")}


def iter_imports(module, nodes):
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.level:
            base = (*module[: -node.level], *(node.module.split(".") if node.module else ()))
            for name in node.names:
                target = (*base, name.name) if (*base, name.name) in MODULES else base
                yield target if target in MODULES else (*target, "__init__")


def test_no_module_imports_a_higher_layer():
    layer_indexes = {name: i for i, layer in enumerate(LAYERS) for name in layer.split()}
    for module, file in MODULES.items():
        for imported in iter_imports(module, ast.walk(ast.parse(file.read_text()))):
            assert layer_indexes[imported[0]] <= layer_indexes[module[0]], (file, imported)


def test_imports_form_no_cycle():
    graph = {
        module: set(iter_imports(module, ast.parse(file.read_text()).body))
        for module, file in MODULES.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_only_the_core_reads_the_accumulator():
    for module, file in MODULES.items():
        assert module[0] == "core" or not re.search(r"[.\"]_core\b", file.read_text()), file


def test_the_package_root_assigns_no_attribute():
    nodes = ast.walk(ast.parse(MODULES["__init__",].read_text()))
    assert not [node.lineno for node in nodes if isinstance(node, ast.Attribute)]


def test_module_names_are_unique_and_top_level_modules_and_any_are_bounded():
    names = [module[-1] for module in MODULES if module[-1] not in ("__init__", "schema")]
    assert len(set(names)) == len(names)
    assert sum(len(module) == 1 for module in MODULES) <= 6
    assert sum(len(re.findall(r"\bAny\b", file.read_text())) for file in MODULES.values()) < 300


def test_no_metric_family_imports_the_fast_path():
    importers = {
        module[0]
        for module, file in MODULES.items()
        for imported in iter_imports(module, ast.walk(ast.parse(file.read_text())))
        if imported[0] == "fastpath"
    }
    assert "core" in importers
    assert not importers & {"regression", "classification", "ranking"}
