"""LLVM code generation for `intrinsics` and `Struct` fields, through Numba's extension API."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Annotated, NewType, TypeAliasType, Union, get_args, get_origin

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.imputils import impl_ret_borrowed, lower_constant
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    Signature,
    bound_function,
    infer_global,
)
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr,
    lower_getattr_generic,
    models,
    overload_method,
    register_model,
    typeof_impl,
    unbox,
)

from .decorators import Compiled, Pointer
from .intrinsics import SCRATCH_WORDS, CInt
from .object_reader import BYTE_POINTER, INT32, INT64, emit_load
from .reader_selection import get_object_reader
from .structs import Struct, resolve_annotations
from .thresholds import SIZES, VALUE, Size, Threshold

type Arguments = Sequence[ir.Value]
type CodeGenerator = Callable[[BaseContext, ir.IRBuilder, Signature, Arguments], ir.Value | None]
# A function from argument types to a signature, or to only the result type.
type Typer = Callable[..., Signature | types.Type]

_SCALAR_TYPES: dict[object, types.Type] = {
    int: types.int64,
    float: types.float64,
    bool: types.boolean,
}


class ObjectType(types.Opaque):
    """A borrowed pointer to a Python object."""

    def __init__(self, cls: type = Struct) -> None:
        self.cls = cls
        super().__init__(f"{cls.__module__}.{cls.__name__}")


class ClassType(types.Dummy):
    def __init__(self, cls: type) -> None:
        self.cls = cls
        super().__init__(f"type[{cls.__module__}.{cls.__name__}]")


register_model(ObjectType)(models.OpaqueModel)
register_model(ClassType)(models.OpaqueModel)
unbox(ObjectType)(lambda object_type, value, context: NativeValue(value))
typeof_impl.register(type(Struct))(lambda cls, context: ClassType(cls))


def to_numba_type(annotation: object) -> types.Type:
    """Return the type of an annotated value in kernels; an opaque object if they have none."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if isinstance(origin, TypeAliasType):
        return to_numba_type(origin.__value__)
    if isinstance(origin, NewType):
        return to_numba_type(origin.__supertype__)
    if isinstance(origin, type(Struct)):
        return ObjectType(origin)
    if origin is Union and arguments[1:] == (NoneType,):  # Kernels test it with `is_none`.
        value_type = to_numba_type(arguments[0])
        return value_type if isinstance(value_type, (ObjectType, types.Array)) else ObjectType()
    if origin is Annotated and len(arguments) == 3:
        return types.Array(getattr(types, arguments[1]), arguments[2], "C")
    return _SCALAR_TYPES.get(origin, ObjectType())


def _to_named_tuple_type(cls: type) -> types.BaseNamedTuple:
    return types.BaseTuple.from_types(
        list(map(to_numba_type, resolve_annotations(cls).values())), cls
    )


def to_parameter_type(annotation: object) -> types.Type:
    """Like `to_numba_type`, but a named tuple is passed by value."""
    if isinstance(annotation, type) and hasattr(annotation, "_fields"):
        return _to_named_tuple_type(annotation)
    return to_numba_type(annotation)


def to_c_argument_type(value_type: types.Type) -> types.Type:
    """Return the type in which both `call` and a `CFunction` pass a value."""
    if isinstance(value_type, types.BaseNamedTuple):
        return _to_named_tuple_type(value_type.instance_class)
    return types.int64 if isinstance(value_type, (types.Integer, types.Boolean)) else value_type


@functools.cache
def _get_field_type(cls: type, field: str) -> types.Type:
    return to_numba_type(resolve_annotations(cls)[field])


def _emit_array(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Array,
    data: ir.Value,
    shape: list[ir.Value],
) -> ir.Value:
    array, item_size = (
        context.make_array(array_type)(context, builder),
        INT64(array_type.dtype.bitwidth // 8),
    )
    strides = [item_size] if len(shape) == 1 else [builder.mul(item_size, shape[1]), item_size]
    data = builder.bitcast(data, array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=item_size, meminfo=None
    )
    return array._getvalue()


@infer_getattr
class _Fields(AttributeTemplate):
    key = ObjectType

    def generic_resolve(self, struct: ObjectType, field: str) -> types.Type | None:
        is_field = field in getattr(struct.cls, "fields", ())
        return _get_field_type(struct.cls, field) if is_field else None


@lower_getattr_generic(ObjectType)
def _lower_field(
    context: BaseContext, builder: ir.IRBuilder, struct: ObjectType, pointer: ir.Value, field: str
) -> ir.Value:
    value_type, reader = _get_field_type(struct.cls, field), get_object_reader()
    value = reader.read_field(builder, pointer, struct.cls, field)
    if isinstance(value_type, types.Array):
        data, shape = reader.read_array(builder, value, value_type.ndim)
        return _emit_array(context, builder, value_type, data, shape)
    if value_type == types.float64:
        return reader.read_float(builder, value)
    if value_type == types.boolean:
        true_object = context.get_python_api(builder).get_c_object("_Py_TrueStruct")
        return builder.icmp_unsigned("==", value, true_object)
    return reader.read_integer(builder, value) if value_type == types.int64 else value


class SizeType(types.Type):
    """A `Size` of the registry: a pointer to its words, which the linker resolves by name."""


_SIZE = SizeType("streammetrics.Size")
_SIZE_SYMBOLS = {size: f"streammetrics_{name}" for name, size in SIZES.items()}
for _size, _symbol in _SIZE_SYMBOLS.items():
    binding.add_symbol(_symbol, _size.words.buffer_info()[0])

register_model(SizeType)(models.OpaqueModel)
typeof_impl.register(Size)(lambda size, context: _SIZE)


@lower_constant(SizeType)
def _get_size_pointer(
    context: BaseContext, builder: ir.IRBuilder, size_type: SizeType, size: Size
) -> ir.Value:
    symbol, module = _SIZE_SYMBOLS[size], builder.module
    return builder.bitcast(
        module.globals.get(symbol) or ir.GlobalVariable(module, INT64, symbol), BYTE_POINTER
    )


@infer_getattr
class _SizeFields(AttributeTemplate):
    key = SizeType

    def generic_resolve(self, size_type: SizeType, field: str) -> types.Type | None:
        return {"value": types.int64, "words": types.int64[::1]}.get(field)


@lower_getattr(SizeType, "value")
def _load_size_value(
    context: BaseContext, builder: ir.IRBuilder, size_type: SizeType, pointer: ir.Value
) -> ir.Value:
    return emit_load(builder, pointer, 8 * VALUE, INT64)


@lower_getattr(SizeType, "words")
def _get_size_words(
    context: BaseContext, builder: ir.IRBuilder, size_type: SizeType, pointer: ir.Value
) -> ir.Value:
    return _emit_array(context, builder, types.int64[::1], pointer, [INT64(3)])


_INLINED = {"_nrt": False, "forceinline": True, "no_cfunc_wrapper": True}
for _method in (Threshold.is_exceeded_by, Threshold.clamp):
    overload_method(SizeType, _method.__name__, jit_options=_INLINED, strict=False)(
        (lambda method: lambda self, size: method)(_method)
    )


@infer_getattr
class _NamedTupleMethods(AttributeTemplate):
    """Adds `_replace`, which Numba lacks. A field that is not replaced is passed as None."""

    key = types.BaseNamedTuple

    @bound_function("streammetrics.replace_fields")
    def resolve__replace(
        self, tuple_type: types.BaseNamedTuple, args: object, keywords: dict[str, types.Type]
    ) -> Signature | None:
        fields = dict(zip(tuple_type.fields, tuple_type.types))
        if args or not keywords.keys() <= fields.keys():
            return None
        parameters = [
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
            for name in fields
        ]
        argument_types = [fields[name] if name in keywords else types.none for name in fields]
        signature = _make_signature(tuple_type, *argument_types)
        return signature.replace(pysig=inspect.Signature(parameters))


@lower_builtin("streammetrics.replace_fields", types.BaseNamedTuple, types.VarArg(types.Any))
def _lower_replace_fields(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    result = args[0]
    for index, (value_type, value) in enumerate(zip(signature.args[1:], args[1:])):
        if value_type != types.none:
            result = builder.insert_value(result, value, index)
    return impl_ret_borrowed(context, builder, signature.return_type, result)


def _get_array_argument(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    args: Arguments,
    argument_index: int,
) -> cgutils.Structure:
    return context.make_array(signature.args[argument_index])(
        context, builder, args[argument_index]
    )


def _lower_fused_multiply_add(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    return builder.fma(*args)


def _lower_prefetch(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> None:
    data = _get_array_argument(context, builder, signature, args, 0).data
    address = builder.bitcast(builder.gep(data, [args[1]]), BYTE_POINTER)
    function_type = ir.FunctionType(ir.VoidType(), [BYTE_POINTER, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(function, [address, INT32(0), INT32(3), INT32(1)])


def _lower_move_memory(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> None:
    source, target = (
        _get_array_argument(context, builder, signature, args, argument_index)
        for argument_index in (0, 1)
    )
    cgutils.raw_memmove(builder, target.data, source.data, target.nitems, target.itemsize)


def _lower_scratch(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    data = cgutils.alloca_once(builder, INT64, size=SCRATCH_WORDS)
    return _emit_array(context, builder, signature.return_type, data, [INT64(SCRATCH_WORDS)])


def _lower_array_at(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    return _emit_array(
        context, builder, signature.return_type, builder.inttoptr(args[0], BYTE_POINTER), [args[1]]
    )


def _lower_block_column(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    block = dict(zip(signature.args[0].fields, cgutils.unpack_tuple(builder, args[0])))
    offset = builder.mul(builder.mul(args[1], block["stride"]), INT64(8))
    address = builder.add(block["address"], offset)
    return _lower_array_at(context, builder, signature, [address, block["row_count"]])


def _lower_get_address(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    is_array = isinstance(signature.args[0], types.Array)
    pointer = (
        _get_array_argument(context, builder, signature, args, 0).data if is_array else args[0]
    )
    return builder.ptrtoint(pointer, INT64)


def _lower_call(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    values = args[1:]
    function_type = ir.FunctionType(INT64, [value.type for value in values])
    return builder.call(builder.inttoptr(args[0], function_type.as_pointer()), values)


def _lower_cast(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    return args[0] if args[0].type == BYTE_POINTER else builder.inttoptr(args[0], BYTE_POINTER)


def _lower_is_none(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    return builder.icmp_unsigned("==", args[0], context.get_python_api(builder).borrow_none())


def _lower_with_reader(method_name: str) -> CodeGenerator:
    return lambda context, builder, signature, args: getattr(get_object_reader(), method_name)(
        builder, *args
    )


def _get_item_signature(items: types.Type, index: types.Type) -> Signature:
    return _make_signature(ObjectType(), items, _INT)


_FLOAT, _INT = types.float64, types.int64
_OPERATIONS: dict[str, tuple[CodeGenerator, Typer]] = {
    "fused_multiply_add": (_lower_fused_multiply_add, lambda *_: _FLOAT(_FLOAT, _FLOAT, _FLOAT)),
    "prefetch": (_lower_prefetch, lambda array, _: types.none(array, _INT)),
    "move_memory": (_lower_move_memory, types.none),
    "scratch": (_lower_scratch, lambda: types.Array(_INT, 1, "C")),
    "view_array": (
        _lower_array_at,
        lambda a, b, like: _make_signature(types.Array(like, 1, "C"), _INT, _INT, like),
    ),
    "view_ints": (_lower_array_at, lambda *_: _make_signature(_INT[::1], _INT, _INT)),
    "view_floats": (_lower_array_at, lambda *_: _make_signature(_FLOAT[::1], _INT, _INT)),
    "get_int_column": (
        _lower_block_column,
        lambda block, _: _make_signature(_INT[::1], block, _INT),
    ),
    "get_float_column": (
        _lower_block_column,
        lambda block, _: _make_signature(_FLOAT[::1], block, _INT),
    ),
    "get_type_address": (_lower_with_reader("read_type_address"), lambda _: _INT),
    "get_length": (_lower_with_reader("read_length"), lambda _: _INT),
    "unbox_float": (_lower_with_reader("read_float"), lambda _: _FLOAT),
    "unbox_integer": (_lower_with_reader("read_integer"), lambda _: _INT),
    "get_tuple_item": (_lower_with_reader("read_tuple_item"), _get_item_signature),
    "get_list_item": (_lower_with_reader("read_list_item"), _get_item_signature),
    "get_address": (_lower_get_address, lambda _: _INT),
    "call": (
        _lower_call,
        lambda _, *args: _make_signature(_INT, _INT, *map(to_c_argument_type, args)),
    ),
    "cast": (_lower_cast, lambda _, cls: ObjectType(cls.cls)),
    "is_none": (_lower_is_none, lambda _: types.boolean),
}


def _make_signature(result: types.Type, *args: types.Type) -> Signature:
    return types.Type.__call__(result, *args)


def _build_c_api_call(function: Compiled) -> tuple[CodeGenerator, Typer]:
    """Return the code generator and typer of the C function with this name and annotations."""
    *parameters, result = resolve_annotations(function).values()
    c_types: dict[object, ir.Type] = {
        CInt: INT32,
        Pointer: BYTE_POINTER,
        int: INT64,
        float: ir.DoubleType(),
    }
    has_result = result is not None

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
    ) -> ir.Value:
        parameter_types = [c_types.get(parameter, BYTE_POINTER) for parameter in parameters]
        value_type = ir.FunctionType(
            c_types.get(result, BYTE_POINTER) if has_result else ir.VoidType(), parameter_types
        )
        callee = cgutils.get_or_insert_function(builder.module, value_type, function.__name__)
        args = [
            arg
            if arg.type == arg_type
            else builder.inttoptr(arg, arg_type)
            if arg_type == BYTE_POINTER
            else builder.trunc(arg, arg_type)
            for arg, arg_type in zip(args, parameter_types)
        ]
        value = builder.call(callee, args)
        return value if has_result else None

    value_type = (
        types.none if not has_result else types.int32 if result is CInt else to_numba_type(result)
    )
    return emit_code, lambda *_: value_type


def register_intrinsic(function: Compiled) -> None:
    """Register the lowering of the intrinsic that has this function's name."""
    emit_code, get_signature = _OPERATIONS.get(function.__name__) or _build_c_api_call(function)

    @infer_global(function)
    class _Template(AbstractTemplate):
        def generic(self, args: Sequence[types.Type], keywords: object) -> Signature | None:
            if keywords:
                return None
            args = list(map(types.unliteral, args))
            result = get_signature(*args)
            return result if isinstance(result, Signature) else _make_signature(result, *args)

    lower_builtin(function, types.VarArg(types.Any))(emit_code)
