"""Selects the conversion of each argument type to one that the buffer's kernels read."""

from __future__ import annotations

import sys

from ...inputs.adapters.adapter import ArrayLike, Conversion
from ...inputs.small_arguments import (
    Conversions,
    convert_small_argument,
    select_column_conversion,
    select_table_conversion,
)
from ..jit.dlpack import find_export_function
from .columns import DISPATCH_TABLE


def _convert_tensor_zero_copy(tensor: ArrayLike) -> ArrayLike:
    """Pass `tensor` through if possible: `numpy()` costs more than the rest of a small call."""
    is_kernel_readable = (
        tensor.is_cpu and tensor.ndim and tensor.itemsize != 2 and not tensor.is_neg()
    )
    return tensor if is_kernel_readable else convert_small_argument(tensor)


def _select_conversion(value_type: type) -> Conversion:
    is_tensor = value_type is getattr(sys.modules.get("torch"), "Tensor", None)
    if is_tensor and (address := find_export_function(sys.modules["torch"])):
        DISPATCH_TABLE.describe_tensor, DISPATCH_TABLE.tensor_type = address, value_type
        return _convert_tensor_zero_copy
    return select_column_conversion(value_type)


COLUMN_CONVERSIONS = Conversions(_select_conversion)
# For arguments whose column names are ignored.
ROW_CONVERSIONS = Conversions(
    lambda value_type: select_table_conversion(value_type) or _select_conversion(value_type)
)


def is_zero_copy_tensor(value: ArrayLike) -> bool:
    return COLUMN_CONVERSIONS[value.__class__] is _convert_tensor_zero_copy


def make_constant_conversions(conversion: Conversion) -> Conversions:
    return Conversions(lambda _: conversion)
