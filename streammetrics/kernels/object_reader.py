"""Generates LLVM code that reads Python objects through public C APIs."""

from __future__ import annotations

from llvmlite import ir
from numba.core import cgutils

BYTE_POINTER, INT32, INT64 = ir.IntType(8).as_pointer(), ir.IntType(32), ir.IntType(64)


def _emit_call(builder: ir.IRBuilder, name: str, result_type: ir.Type, *args: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(result_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _emit_borrow(builder: ir.IRBuilder, reference: ir.Value) -> ir.Value:
    """Release a new `reference` to an object that another object keeps alive."""
    _emit_call(builder, "Py_DecRef", ir.VoidType(), reference)
    return reference


class ObjectReader:
    """Assumes no memory layout. Each method emits one read; the objects it yields are borrowed."""

    def read_field(
        self, builder: ir.IRBuilder, struct: ir.Value, cls: type, field: str
    ) -> ir.Value:
        symbol = f"streammetrics.field.{field}"
        name = builder.module.globals.get(symbol) or cgutils.global_constant(
            builder, symbol, cgutils.make_bytearray(field.encode() + b"\0")
        )
        name_pointer = builder.bitcast(name, BYTE_POINTER)
        return _emit_borrow(
            builder,
            _emit_call(builder, "PyObject_GetAttrString", BYTE_POINTER, struct, name_pointer),
        )

    def read_array(
        self, builder: ir.IRBuilder, array: ir.Value, rank: int
    ) -> tuple[ir.Value, list[ir.Value]]:
        """Return the data pointer and shape, by the function that unboxes Numba's arguments."""
        # Numba's array: (meminfo, parent, size, item size, data, shape, strides).
        axes_type = ir.ArrayType(INT64, rank)
        fields = [BYTE_POINTER, BYTE_POINTER, INT64, INT64, BYTE_POINTER, axes_type, axes_type]
        out = cgutils.alloca_once(builder, ir.LiteralStructType(fields), zfill=True)
        _emit_call(builder, "numba_adapt_ndarray", INT32, array, builder.bitcast(out, BYTE_POINTER))
        *_, data, shape, _ = cgutils.unpack_tuple(builder, builder.load(out), len(fields))
        return data, cgutils.unpack_tuple(builder, shape, rank)

    def read_type_address(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        value_type = _emit_borrow(
            builder, _emit_call(builder, "PyObject_Type", BYTE_POINTER, value)
        )
        return builder.ptrtoint(value_type, INT64)

    def read_float(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return _emit_call(builder, "PyFloat_AsDouble", ir.DoubleType(), value)

    def read_integer(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        """A value outside the int64 range gives the minimum int64."""
        overflow = cgutils.alloca_once(builder, INT32)
        result = _emit_call(builder, "PyLong_AsLongLongAndOverflow", INT64, value, overflow)
        fits = builder.icmp_signed("==", builder.load(overflow), INT32(0))
        return builder.select(fits, result, INT64(-(2**63)))

    def read_length(self, builder: ir.IRBuilder, sequence: ir.Value) -> ir.Value:
        return _emit_call(builder, "PyObject_Size", INT64, sequence)

    def read_tuple_item(self, builder: ir.IRBuilder, items: ir.Value, index: ir.Value) -> ir.Value:
        return _emit_call(builder, "PyTuple_GetItem", BYTE_POINTER, items, index)

    def read_list_item(self, builder: ir.IRBuilder, items: ir.Value, index: ir.Value) -> ir.Value:
        return _emit_call(builder, "PyList_GetItem", BYTE_POINTER, items, index)


def emit_load(
    builder: ir.IRBuilder, pointer: ir.Value, offset: int, value_type: ir.Type
) -> ir.Value:
    """Load the value that is `offset` bytes after `pointer`."""
    return builder.load(
        builder.bitcast(builder.gep(pointer, [INT64(offset)]), value_type.as_pointer())
    )
