"""Generates LLVM code that reads Python objects in place, at the offsets in `object_layouts`."""

from __future__ import annotations

from llvmlite import ir
from numba.core import cgutils

from ...kernels.object_reader import BYTE_POINTER, INT32, INT64, ObjectReader, emit_load
from . import object_layouts as layouts


def _emit_load_item(
    builder: ir.IRBuilder, items: ir.Value, offset: int, index: ir.Value
) -> ir.Value:
    item = builder.gep(items, [builder.mul(index, INT64(layouts.POINTER_BYTES))])
    return emit_load(builder, item, offset, BYTE_POINTER)


class MemoryReader(ObjectReader):
    """Each read is a load or two, which the compiler can hoist out of a loop."""

    def read_field(
        self, builder: ir.IRBuilder, struct: ir.Value, cls: type, field: str
    ) -> ir.Value:
        return emit_load(builder, struct, layouts.find_slot_offset(cls, field), BYTE_POINTER)

    def read_array(
        self, builder: ir.IRBuilder, array: ir.Value, rank: int
    ) -> tuple[ir.Value, list[ir.Value]]:
        sizes = emit_load(builder, array, layouts.ARRAY_SHAPE_OFFSET, BYTE_POINTER)
        shape = [emit_load(builder, sizes, 8 * axis, INT64) for axis in range(rank)]
        return emit_load(builder, array, layouts.ARRAY_DATA_OFFSET, BYTE_POINTER), shape

    def read_type_address(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return emit_load(builder, value, layouts.TYPE_OFFSET, INT64)

    def read_float(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return emit_load(builder, value, layouts.FLOAT_VALUE_OFFSET, ir.DoubleType())

    def read_integer(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        """Read an `int` of one digit, or a positive one of two, without the C API."""

        def load_digit(index: int) -> ir.Value:
            offset = layouts.INT_DIGITS_OFFSET + 4 * index
            return builder.zext(emit_load(builder, value, offset, INT32), INT64)

        tag, one = emit_load(builder, value, layouts.INT_TAG_OFFSET, INT64), INT64(1)
        sign = builder.sub(one, builder.and_(tag, INT64(layouts.INT_SIGN_MASK)))
        size = builder.mul(sign, builder.lshr(tag, INT64(layouts.INT_SIZE_SHIFT)))
        has_two_digits = builder.icmp_signed("==", size, INT64(2))
        is_short = builder.icmp_unsigned("<", builder.add(size, one), INT64(4))
        digit = load_digit(0)
        result = cgutils.alloca_once_value(builder, builder.mul(size, digit))
        with builder.if_then(has_two_digits):
            upper = builder.shl(load_digit(1), INT64(layouts.INT_DIGIT_BITS))
            builder.store(builder.or_(digit, upper), result)
        with builder.if_then(builder.not_(is_short), likely=False):
            builder.store(super().read_integer(builder, value), result)
        return builder.load(result)

    def read_length(self, builder: ir.IRBuilder, sequence: ir.Value) -> ir.Value:
        return emit_load(builder, sequence, layouts.LENGTH_OFFSET, INT64)

    def read_tuple_item(self, builder: ir.IRBuilder, items: ir.Value, index: ir.Value) -> ir.Value:
        return _emit_load_item(builder, items, layouts.TUPLE_ITEMS_OFFSET, index)

    def read_list_item(self, builder: ir.IRBuilder, items: ir.Value, index: ir.Value) -> ir.Value:
        pointers = emit_load(builder, items, layouts.LIST_ITEMS_OFFSET, BYTE_POINTER)
        return _emit_load_item(builder, pointers, 0, index)
