"""The innermost loop of an integer matrix product, in the instructions of this x86 processor.

One instruction multiplies 32-bit words, each four bytes or two 16-bit numbers, and adds their dot
products to a vector of sums. A tile keeps the sums of `ROWS` rows by `PANEL` columns in registers.
The right-hand matrix is stored in panels [depth in words, PANEL], so that it is read in order.
"""

from typing import Any

import numba
from llvmlite.ir import FloatType, FunctionType, IntType, IRBuilder, Value, VectorType
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

_CHOSEN = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = (get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(",")
_WIDE = "+avx512vnni" in _FEATURES
_VNNI = _WIDE or "+avxvnni" in _FEATURES

AVAILABLE = "+avx2" in _FEATURES
_LANES, _VECTORS = (16, 4) if _WIDE else (8, 2)
ROWS, PANEL = 6 if _VNNI else 4, _LANES * _VECTORS
LARGEST_BYTE = 255 if _VNNI else 127  # AVX2 sums pairs in 16 bits, which larger bytes overflow.

_WORD = IntType(32)
_WORDS = VectorType(_WORD, _LANES)
_SHORTS, _BYTES = VectorType(IntType(16), 2 * _LANES), VectorType(IntType(8), 4 * _LANES)


def _call(builder: IRBuilder, name: str, result: Any, kind: Any, *operands: Value) -> Value:
    signature = FunctionType(result, [kind] * len(operands))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.{name}")
    return builder.call(function, [builder.bitcast(operand, kind) for operand in operands])


def _add_dots(builder: IRBuilder, bits: int, sums: Value, left: Value, right: Value) -> Value:
    """Bytes are unsigned on the left and signed on the right. 16-bit numbers are signed."""
    if _VNNI:
        name = f"avx512.{'vpdpbusd' if bits == 8 else 'vpdpwssd'}.{32 * _LANES}"
        return _call(builder, name, _WORDS, _WORDS, sums, left, right)
    if bits == 8:
        left, right = _call(builder, "avx2.pmadd.ub.sw", _SHORTS, _BYTES, left, right), _SHORTS(1)
    return builder.add(sums, _call(builder, "avx2.pmadd.wd", _WORDS, _SHORTS, left, right))


def _tile(bits: int, rows: int) -> Any:
    """A Numba function `(left, panel, sums, column)` on matrices of words. It checks no bounds.

    It sets `sums[:rows, column : column + PANEL]` to `left[:rows, : len(panel)] @ panel`.
    """

    def emit(context: Any, builder: IRBuilder, signature: Any, values: list) -> Value:
        left, panel, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], values, strict=False)
        )
        index = values[3].type

        def address(matrix: Any, row: Value, column: Value, vector: int | None = None) -> Value:
            start = builder.mul(row, builder.extract_value(matrix.shape, 1))
            word = builder.gep(matrix.data, [builder.add(start, column)])
            if vector is None:
                return word
            word = builder.gep(word, [index(vector * _LANES)])
            return builder.bitcast(word, _WORDS.as_pointer())

        sums = {
            (row, vector): cgutils.alloca_once_value(builder, _WORDS(None))
            for row in range(rows)
            for vector in range(_VECTORS)
        }
        with cgutils.for_range(builder, builder.extract_value(panel.shape, 0)) as loop:
            right = [
                builder.load(address(panel, loop.index, index(0), vector), align=4)
                for vector in range(_VECTORS)
            ]
            for row in range(rows):
                word = builder.load(address(left, index(row), loop.index))
                first = builder.insert_element(_WORDS(None), word, _WORD(0))
                spread = builder.shuffle_vector(first, first, _WORDS(None))
                for vector in range(_VECTORS):
                    own = sums[row, vector]
                    added = _add_dots(builder, bits, builder.load(own), spread, right[vector])
                    builder.store(added, own)
        for (row, vector), own in sums.items():
            builder.store(builder.load(own), address(out, index(row), values[3], vector), align=4)
        return context.get_dummy_value()

    return intrinsic(
        lambda _, left, panel, sums, column: (types.void(left, panel, sums, types.intp), emit)
    )


def _type_as_float(_: Any, bits: types.Type) -> tuple:
    def emit(context: Any, builder: IRBuilder, signature: Any, values: list) -> Value:
        return builder.bitcast(values[0], FloatType())

    return types.float32(types.int32), emit


def _type_greater(_: Any, first: types.Type, second: types.Type) -> tuple:
    def emit(context: Any, builder: IRBuilder, signature: Any, values: list) -> Value:
        kind = FunctionType(FloatType(), [FloatType()] * 2)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.maxnum.f32")
        return builder.call(function, values, fastmath=("fast",))

    return types.float32(types.float32, types.float32), emit


byte_tile, byte_small_tile, byte_row = _tile(8, ROWS), _tile(8, ROWS - 2), _tile(8, 1)
short_tile, short_row = _tile(16, ROWS), _tile(16, 1)
as_float: Any = intrinsic(_type_as_float)  # The float32 that has the bits of an int32.
greater: Any = intrinsic(_type_greater)  # `max`, in a form whose loops LLVM vectorises.
