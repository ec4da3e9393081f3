"""Shared code reads schemas and the registry, and depends on no metric family."""

import ast
import importlib.util
from pathlib import Path

import streammetrics as sm
from streammetrics.core.registry import get_families

PACKAGE = Path(sm.__file__).parent
SHARED_PACKAGES = [
    "core",
    "state",
    "fastpath",
    "inputs",
    "wrappers",
    "monitoring",
    "evaluation",
    "cli",
]
# The files that may import a family, and why.
EXCEPTIONS = {
    "evaluation/trec_files.py": "TREC runs are a ranking format, and reuse its top-k heap kernel.",
}


def iter_shared_nodes():
    for package in SHARED_PACKAGES:
        for file in (PACKAGE / package).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text())):
                yield file.relative_to(PACKAGE), node


def list_imported_names(file, node):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    package = ".".join(("streammetrics", *file.parent.parts))
    module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
    return [f"{module}.{alias.name}" for alias in node.names]


def test_shared_code_imports_no_family():
    family_packages = {
        getattr(entry, "metric_class", entry).__module__.split(".")[1]
        for family in get_families()
        for entry in family.metrics
    }
    assert family_packages >= {"classification", "ranking", "regression"}
    prefixes = tuple(f"streammetrics.{package}." for package in family_packages)
    importers = {
        file.as_posix()
        for file, node in iter_shared_nodes()
        if any(f"{name}.".startswith(prefixes) for name in list_imported_names(file, node))
    }
    assert importers == EXCEPTIONS.keys()


def test_shared_code_reads_no_family_attribute():
    """The string "family" counts too, since `getattr` would take it."""
    readers = {
        file.as_posix()
        for file, node in iter_shared_nodes()
        if "family" in (getattr(node, "attr", None), getattr(node, "value", None))
    }
    assert not readers
