"""Reads torch tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ...errors import InputTypeError
from .adapter import ArrayLike, Conversion, LibraryAdapter, MaskedValues, RowConverter

if TYPE_CHECKING:
    from torch import Tensor


class TorchAdapter(LibraryAdapter):
    library_name = "torch"

    def is_on_device(self, value: Tensor) -> bool:
        return not value.is_cpu

    def unwrap_scalar(self, value: Tensor) -> ArrayLike:
        return value.item() if getattr(value, "shape", None) == () else value

    def convert_column(self, column: Tensor, name: str, convert_rows: RowConverter) -> MaskedValues:
        if column.is_floating_point() and column.element_size() < 4:
            column = column.detach().float()
        try:
            return column.numpy(force=True), None
        except (TypeError, RuntimeError) as error:
            raise InputTypeError(
                name, f"is a tensor that cannot be converted to NumPy ({error})."
            ) from None

    def iter_leading_rows(self, column: Tensor) -> Iterable[ArrayLike]:
        # A tensor's iterator creates a view of every row at once.
        return (column[0],) if len(column) else ()

    def create_conversion(self, value_type: type, fallback: Conversion) -> Conversion:
        def convert_tensor(tensor: Tensor) -> ArrayLike:
            if tensor.is_cpu and tensor.ndim and tensor.element_size() != 2:
                with contextlib.suppress(TypeError, RuntimeError):
                    return tensor.numpy(force=True)
            return tensor.item() if tensor.is_cpu and not tensor.ndim else fallback(tensor)

        return convert_tensor
