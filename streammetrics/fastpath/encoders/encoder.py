"""The base of all encoders."""

from __future__ import annotations

from ...kernels.decorators import FunctionPointer
from ...kernels.structs import Struct


class Encoder(Struct):
    """Encodes the first buffered rows as a leaf's section of a block (see `block_abi`).

    `routine` takes (encoder, buffer_address, block), where `block` starts at that section. It
    fills the columns after the weights, and zeroes the weight of each row that it masks. It
    returns the number of leading rows encoded, because some rows require the validator.
    """

    routine: FunctionPointer
