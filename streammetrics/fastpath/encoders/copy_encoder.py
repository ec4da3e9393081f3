"""The encoder for states that use the buffered numbers unchanged."""

from __future__ import annotations

import numpy as np

from ...inputs.encodings import CopyEncoding
from ...kernels.decorators import CFunction, Pointer
from ...kernels.structs import IntTable
from ..buffer.columns import get_buffer_column, get_first_buffered_row
from ..kernels.block_abi import Block, get_float_column
from .encoder import Encoder

_COLUMN, _START, _STOP = range(3)


class CopyEncoder(Encoder):
    column_ranges: IntTable

    def __init__(self, encoding: CopyEncoding) -> None:
        self.column_ranges = np.array(
            [
                (column, value_range.start, value_range.stop)
                for column, value_range in encoding.column_ranges
            ],
            np.int64,
        )
        self.routine = _copy_columns.address


@CFunction
def _copy_columns(encoder: CopyEncoder, buffer_address: Pointer, block: Block) -> int:
    column_ranges, target_column = encoder.column_ranges, 1
    for range_index in range(len(column_ranges)):
        column = get_buffer_column(buffer_address, column_ranges[range_index, _COLUMN])
        width = column.width
        for offset in range(column_ranges[range_index, _START], column_ranges[range_index, _STOP]):
            source = column.numbers[get_first_buffered_row(buffer_address) * width + offset :]
            target, target_column = (
                get_float_column(block, target_column),
                target_column + 1,
            )
            for i in range(len(target)):
                target[i] = source[np.uint64(i * width)]
    return block.row_count
