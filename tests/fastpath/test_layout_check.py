"""The comparison of the assumed memory layouts with real objects."""

import pytest
from subprocess_helpers import run_python

from streammetrics.fastpath.jit import object_layouts
from streammetrics.fastpath.jit.dlpack import find_export_function
from streammetrics.fastpath.jit.layout_check import find_layout_mismatches

CONSTANTS = [name for name in vars(object_layouts) if name.isupper() and name[0] != "_"]
UNMAPPED_DISTANCE = 1 << 60


def list_wrong_values(name):
    errors = (1, 8, -8, UNMAPPED_DISTANCE) if name.endswith("_OFFSET") else (1, -1)
    return [getattr(object_layouts, name) + error for error in errors]


def test_the_layouts_match_without_importing_a_compiler():
    code = """
    import sys
    from streammetrics.fastpath.jit.layout_check import find_layout_mismatches
    print(find_layout_mismatches(), {"numba", "llvmlite"} & set(sys.modules))
    """
    assert run_python(code) == ["[]", "set()"]


@pytest.mark.parametrize("name", [name for name in CONSTANTS if "DLPACK" not in name])
def test_each_wrong_constant_is_detected(name, monkeypatch):
    assert not find_layout_mismatches()
    for wrong_value in list_wrong_values(name):
        monkeypatch.setattr(object_layouts, name, wrong_value)
        assert len(find_layout_mismatches()) == 1, wrong_value


def test_a_wrong_slot_offset_is_detected(monkeypatch):
    find_offset = object_layouts.find_slot_offset
    monkeypatch.setattr(object_layouts, "find_slot_offset", lambda *args: find_offset(*args) + 8)
    assert find_layout_mismatches() == ["slots"]


@pytest.mark.parametrize("name", [name for name in CONSTANTS if "DLPACK" in name])
def test_each_wrong_tensor_constant_is_detected(name, monkeypatch):
    torch = pytest.importorskip("torch")
    assert find_export_function(torch)
    for wrong_value in list_wrong_values(name):
        monkeypatch.setattr(object_layouts, name, wrong_value)
        assert not find_export_function(torch), wrong_value
