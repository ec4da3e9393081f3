"""Finds torch's function of the DLPack C API that describes a tensor without copying it."""

from __future__ import annotations

import ctypes
import types

import numpy as np

from .layout_check import matches_dl_tensor

_SUPPORTED_MAJOR_VERSION = 1
# The offset of `dltensor_from_py_object_no_sync` in `DLPackExchangeAPI` of that version.
_EXPORT_FUNCTION_OFFSET = 40
_ExportFunction = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)


def find_export_function(torch: types.ModuleType) -> int:
    """Return the function's address, or 0 if it is absent or its output has another layout."""
    capsule = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    if not isinstance(capsule, types.CapsuleType):
        return 0
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    table = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dlpack_exchange_api")
    if ctypes.c_uint32.from_address(table).value != _SUPPORTED_MAJOR_VERSION:
        return 0
    if not (address := ctypes.c_size_t.from_address(table + _EXPORT_FUNCTION_OFFSET).value):
        return 0
    array, dl_tensor = np.zeros((3, 5, 7), np.float32)[1:, :, ::2], np.full(256, -1, np.int64)
    tensor = torch.from_numpy(array)
    has_failed = _ExportFunction(address)(tensor, dl_tensor.ctypes.data)
    return 0 if has_failed or not matches_dl_tensor(dl_tensor.ctypes.data, array) else address
