"""A vector of LANES numbers as a Numba type, with Python's operators, written as portable LLVM.

Operators take a vector on the left, and a vector of the same type or a scalar on the right.
Comparisons give masks. Arrays are indexed as if flat, and nothing is bounds-checked.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpuforest.backends.cpu.compiling import LANES, inlined

I16, I32, I64 = (ir.IntType(bits) for bits in (16, 32, 64))


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, LANES))


INTS = Vector(types.int32)
MASK = Vector(types.boolean)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call an LLVM intrinsic."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def spread(builder: Any, scalar: Any, count: int = LANES) -> Any:
    vector = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, count), None), scalar, I32(0))
    return shuffle(builder, vector, vector, [0] * count)


def address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.data_model_manager[array_type].get(builder, array, "data"), [index])


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    """Spread a scalar, or convert a vector of signed integers."""
    if not isinstance(given, Vector):
        return spread(builder, context.cast(builder, value, given, wanted.dtype))
    if given == wanted:
        return value
    target = context.get_value_type(wanted)
    if isinstance(wanted.dtype, types.Float):
        return builder.sitofp(value, target)
    return (builder.sext if wanted.dtype.bitwidth > given.dtype.bitwidth else builder.trunc)(value, target)


def _define(function: Any, on_integers: Any, on_floats: Any, gives_mask: bool = False) -> None:
    @type_callable(function)
    def _(context: Any) -> Any:
        def typer(a: Any, b: Any) -> Any:
            if isinstance(a, Vector) and (a == b or isinstance(b, types.Number)):
                return MASK if gives_mask else a
            return None

        return typer

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b = signature.args
        emit = on_floats if isinstance(a.dtype, types.Float) else on_integers
        return emit(builder, args[0], _as_vector(context, builder, args[1], b, a))

    for right in (Vector, types.Number):
        lower_builtin(function, Vector, right)(lower)


def _define_comparison(function: Any, symbol: str) -> None:
    _define(
        function,
        lambda builder, a, b: builder.icmp_signed(symbol, a, b),
        lambda builder, a, b: builder.fcmp_ordered(symbol, a, b),
        gives_mask=True,
    )


def minimum(a: Any, b: Any) -> Any:
    """Lane by lane, of integers. Only kernels can call this and `maximum`."""
    raise NotImplementedError


def maximum(a: Any, b: Any) -> Any:
    raise NotImplementedError


_B = ir.IRBuilder
for _functions, _on_integers, _on_floats in (
    ((operator.add, operator.iadd), _B.add, _B.fadd),
    ((operator.sub,), _B.sub, _B.fsub),
    ((operator.mul,), _B.mul, _B.fmul),
    ((operator.truediv,), None, _B.fdiv),
    ((operator.and_,), _B.and_, None),
    ((operator.or_,), _B.or_, None),
    ((operator.lshift,), _B.shl, None),
    ((operator.rshift,), _B.ashr, None),
    ((minimum,), lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b), None),
    ((maximum,), lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b), None),
):
    for _function in _functions:
        _define(_function, _on_integers, _on_floats)
for _function, _symbol in ((operator.gt, ">"), (operator.ge, ">="), (operator.ne, "!="), (operator.eq, "==")):
    _define_comparison(_function, _symbol)


@intrinsic
def lanes_of(typing: Any, value: Any, dtype: Any) -> Any:
    """A scalar in every lane, or a vector of integers converted, as `dtype`."""
    result = Vector(dtype.instance_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[0], signature.args[0], result)

    return result(types.unliteral(value), dtype), lower


@intrinsic
def truncate(typing: Any, vector: Any) -> Any:
    """Floats to int32, towards zero."""
    return INTS(vector), lambda context, builder, _, args: builder.fptosi(args[0], ir.VectorType(I32, LANES))


@intrinsic
def square_root(typing: Any, floats: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, f"llvm.sqrt.v{LANES}f32", args[0].type, args[0])

    return floats(floats), lower


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c of floats, rounded once or twice, so only for answers that may differ between processors."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, f"llvm.fmuladd.v{LANES}f32", args[0].type, *args)

    return a(a, b, c), lower


@inlined
def add_product(sums: Any, weights: Any, value: float) -> Any:
    """For two vectors of sums, and two of weights."""
    values = lanes_of(value, np.float32)
    return multiply_add(weights[0], values, sums[0]), multiply_add(weights[1], values, sums[1])


@intrinsic
def sum_lanes(typing: Any, floats: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (sums,) = args
        for bit in range(LANES.bit_length() - 1):
            sums = builder.fadd(
                sums, shuffle(builder, sums, sums, [lane ^ 1 << bit for lane in range(LANES)])
            )
        return builder.extract_element(sums, I32(0))

    return floats.dtype(floats), lower


@intrinsic
def bits_as(typing: Any, vector: Any, dtype: Any) -> Any:
    result = Vector(dtype.instance_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(vector, dtype), lower


@intrinsic
def lane_numbers(typing: Any) -> Any:
    return INTS(), lambda *_: ir.Constant(ir.VectorType(I32, LANES), list(range(LANES)))


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    result = Vector(array.dtype)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = address(context, builder, array, *args)
        return builder.load(builder.bitcast(start, context.get_value_type(result).as_pointer()), align=1)

    return result(array, types.int64), lower


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write the lanes from `index` on, converted to the array's type."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = _as_vector(context, builder, args[2], vector, Vector(array.dtype))
        start = address(context, builder, array, args[0], args[1])
        builder.store(value, builder.bitcast(start, value.type.as_pointer()), align=1)

    return types.void(array, types.int64, vector), lower


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], args[1], _as_vector(context, builder, args[2], signature.args[2], a))

    return a(mask, a, types.unliteral(b)), lower


@intrinsic
def mask_bits(typing: Any, mask: Any) -> Any:
    """Lane i as bit i of an integer."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), I64)

    return types.int64(mask), lower


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, f"llvm.vector.reduce.smax.v{LANES}i32", I32, args[0])

    return types.int32(INTS), lower
