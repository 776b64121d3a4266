"""A vector of eight floats for Numba, which LLVM maps to whatever registers the CPU has.

Numba vectorises neither short loops nor `exp` and `log`, so kernels use vectors directly.
Vectors have `+`, `-`, `*` and `/`, and the operations below, which are called without `builder`.
Nothing here checks bounds.
"""

import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite.ir import FloatType, FunctionType, IntType, IRBuilder, Value, VectorType
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8

_INT = IntType(32)
_INTS = VectorType(_INT, LANES)
_FLOATS = VectorType(FloatType(), LANES)
_MANTISSA_BITS = 23


class _Vector(types.Type):
    """What Numba knows a vector as."""


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
_vector = _Vector("jaxnn.vector")
_floats = types.Array(types.float32, 1, "C", readonly=True)
_ints = types.Array(types.int32, 1, "C", readonly=True)


def _define_operator(symbol: Callable, instruction: Callable) -> None:
    type_callable(symbol)(lambda _: lambda a, b: _vector if a == b == _vector else None)
    lower_builtin(symbol, _vector, _vector)(
        lambda context, builder, signature, values: instruction(builder, *values)
    )


_define_operator(operator.add, IRBuilder.fadd)
_define_operator(operator.sub, IRBuilder.fsub)
_define_operator(operator.mul, IRBuilder.fmul)
_define_operator(operator.truediv, IRBuilder.fdiv)


def _operation(result: types.Type, *parameters: types.Type) -> Callable[[Callable], Any]:
    """Make `emit(builder, *values)` callable from Numba. An array arrives as its address."""

    def define(emit: Callable) -> Any:
        def typer(*_: types.Type) -> Any:
            return result(*parameters)

        def lower(context: Any, builder: IRBuilder, signature: Any, values: list) -> Value:
            operands = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(parameters, values, strict=True)
            ]
            return emit(builder, *operands) or context.get_dummy_value()

        _, *visible = inspect.signature(emit).parameters.values()
        typer.pysig = inspect.Signature(visible)  # type: ignore[attr-defined]
        type_callable(emit)(lambda _: typer)
        lower_builtin(emit, *parameters)(lower)
        return emit

    return define


def _address(builder: IRBuilder, array: Value, index: Value) -> Value:
    return builder.bitcast(builder.gep(array, [index]), _FLOATS.as_pointer())


@_operation(_vector, _vector, _vector, _vector)
def multiply_add(builder: IRBuilder, a: Value, b: Value, c: Value) -> Value:
    """`a * b + c`, in one instruction where there is one."""
    kind = FunctionType(_FLOATS, [_FLOATS] * 3)
    fused = builder.module.declare_intrinsic(f"llvm.fmuladd.v{LANES}f32", fnty=kind)
    return builder.call(fused, [a, b, c])


def _polynomial(builder: IRBuilder, x: Value, coefficients: list[float]) -> Value:
    """Estrin's scheme, whose chain of dependent steps is short. The constant term is first."""
    terms = [_FLOATS(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        odd_one = terms[len(terms) // 2 * 2 :]
        terms = [multiply_add(builder, high, x, low) for low, high in pairs] + odd_one
        x = builder.fmul(x, x)
    return terms[0]


def _fold(builder: IRBuilder, combine: Callable, vector: Value) -> Value:
    for bit in range(LANES.bit_length() - 1):
        partners = _INTS([lane ^ (1 << bit) for lane in range(LANES)])
        vector = combine(builder, vector, builder.shuffle_vector(vector, vector, partners))
    return builder.extract_element(vector, _INT(0))


@_operation(_vector, types.float32)
def splat(builder: IRBuilder, value: Value) -> Value:
    """`value` in every lane."""
    first = builder.insert_element(_FLOATS(None), value, _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


@_operation(_vector, _floats, types.intp)
def load(builder: IRBuilder, array: Value, index: Value) -> Value:
    """`array[index : index + LANES]`."""
    return builder.load(_address(builder, array, index), align=4)


@_operation(types.void, _floats, types.intp, _vector)
def store(builder: IRBuilder, array: Value, index: Value, vector: Value) -> None:
    """`array[index : index + LANES] = vector`."""
    builder.store(vector, _address(builder, array, index), align=4)


@_operation(types.intp, _ints, types.intp)
def read(builder: IRBuilder, array: Value, index: Value) -> Value:
    """`array[index]`, without Numba's test for a negative index."""
    return builder.sext(builder.load(builder.gep(array, [index])), index.type)


@_operation(_vector, _floats, types.intp, _ints, types.intp)
def gather(builder: IRBuilder, array: Value, base: Value, indices: Value, index: Value) -> Value:
    """`array[base + indices[index : index + LANES]]`."""
    origin, vector = builder.gep(array, [base]), _FLOATS(None)
    for lane in range(LANES):
        offset = read(builder, indices, builder.add(index, index.type(lane)))
        value = builder.load(builder.gep(origin, [offset]))
        vector = builder.insert_element(vector, value, _INT(lane))
    return vector


@_operation(_vector, _vector, _vector)
def maximum(builder: IRBuilder, a: Value, b: Value) -> Value:
    """The greater in each lane, and `b` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_operation(_vector, _vector, _vector)
def minimum(builder: IRBuilder, a: Value, b: Value) -> Value:
    """The lesser in each lane, and `b` where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_operation(_vector, _vector, types.float32)
def keep_above(builder: IRBuilder, vector: Value, floor: Value) -> Value:
    """`vector`, with 0 for NaN and for whatever is not above `floor`."""
    above = builder.fcmp_ordered(">", vector, splat(builder, floor))
    return builder.select(above, vector, _FLOATS(0.0))


@_operation(types.boolean, _vector, types.float32)
def any_above(builder: IRBuilder, vector: Value, floor: Value) -> Value:
    above = builder.fcmp_ordered(">", vector, splat(builder, floor))
    return builder.icmp_unsigned("!=", builder.bitcast(above, IntType(LANES)), IntType(LANES)(0))


@_operation(types.float32, _vector)
def lane_max(builder: IRBuilder, vector: Value) -> Value:
    return _fold(builder, maximum, vector)


@_operation(types.float32, _vector)
def lane_sum(builder: IRBuilder, vector: Value) -> Value:
    return _fold(builder, IRBuilder.fadd, vector)


@_operation(_vector, _vector, types.float32)
def exp(builder: IRBuilder, x: Value, floor: Value) -> Value:
    """e to the `x`, for `x` up to 87. It is 0 for NaN and below `floor`, which is -87 or more."""
    # Adding 1.5 * 2^23 rounds a float to an integer, which is then in the lowest bits of the sum.
    rounder, log2e = _FLOATS(1.5 * 2**_MANTISSA_BITS), _FLOATS(1 / math.log(2))
    rounded = multiply_add(builder, x, log2e, rounder)
    fraction = multiply_add(builder, x, log2e, builder.fsub(rounder, rounded))
    power = _polynomial(builder, fraction, [math.log(2) ** k / math.factorial(k) for k in range(7)])
    exponent = builder.shl(builder.bitcast(rounded, _INTS), _INTS(_MANTISSA_BITS))
    result = builder.bitcast(builder.add(builder.bitcast(power, _INTS), exponent), _FLOATS)
    return builder.select(builder.fcmp_ordered(">", x, splat(builder, floor)), result, _FLOATS(0.0))


@_operation(_vector, _vector)
def log(builder: IRBuilder, x: Value) -> Value:
    """The natural log of `x`, for finite `x` from 1 up."""
    # x = 2^exponent * mantissa, with the mantissa between √½ and √2.
    bits, shift = builder.bitcast(x, _INTS), _INTS(_MANTISSA_BITS)
    exponent = builder.ashr(builder.sub(bits, builder.bitcast(_FLOATS(0.5**0.5), _INTS)), shift)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _FLOATS)
    # log(mantissa) = 2 atanh(z)
    z = builder.fdiv(builder.fsub(mantissa, _FLOATS(1.0)), builder.fadd(mantissa, _FLOATS(1.0)))
    series = _polynomial(builder, builder.fmul(z, z), [2 / k for k in (1, 3, 5, 7)])
    whole = builder.fmul(builder.sitofp(exponent, _FLOATS), _FLOATS(math.log(2)))
    return multiply_add(builder, z, series, whole)
