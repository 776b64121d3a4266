"""The kernels as a handler for XLA's foreign function interface, so that a call runs no Python.

A short input to a dense model takes less time than entering Python does. XLA's structures, from
`xla/ffi/api/c_api.h` in jaxlib, are read here as arrays of 64-bit words.
"""

import ctypes
from typing import Any

import jax
import numba
import numpy as np
from llvmlite.binding import add_symbol
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from jaxnn.hmm.cpu import dense, simd, sparse
from jaxnn.hmm.cpu.common import entry, fill

NAME = "jaxnn_hmm_solve"

_API_VERSION = 0 | 3 << 32  # Major and minor.
_EXTENSION, _ARGUMENTS, _RESULTS = 1, 9, 14  # In XLA_FFI_CallFrame.
_KIND, _NEXT, _METADATA = 1, 2, 3  # In XLA_FFI_Metadata_Extension, whose kind is 1.
_VERSION = 3  # In XLA_FFI_Metadata.
_DATA, _SHAPE = 3, 5  # In XLA_FFI_Buffer.
_WORDS = types.CPointer(types.int64)


def _type_words(_: Any, address: types.Type) -> tuple:
    def emit(context: Any, builder: IRBuilder, signature: Any, values: list) -> Value:
        return builder.inttoptr(values[0], context.get_value_type(_WORDS))

    return _WORDS(address), emit


_words: Any = intrinsic(_type_words)  # From an address to the words there.


def _reader(*forms: tuple[types.Type, int], readonly: bool) -> Any:
    """A Numba function from the address of a list of buffers to arrays, each a (dtype, rank)."""
    kinds = types.Tuple([types.Array(*form, "C", readonly=readonly) for form in forms])

    def emit(context: Any, builder: IRBuilder, signature: Any, values: list) -> Value:
        def word(address: Value, index: int) -> Value:
            words = builder.inttoptr(address, address.type.as_pointer())
            return builder.load(builder.gep(words, [address.type(index)]))

        def view(buffer: Value, kind: Any) -> Value:
            array = context.make_array(kind)(context, builder)
            shape = [word(word(buffer, _SHAPE), axis) for axis in range(kind.ndim)]
            strides = [buffer.type(kind.dtype.bitwidth // 8)]
            for size in shape[:0:-1]:
                strides.insert(0, builder.mul(size, strides[0]))
            data = builder.inttoptr(word(buffer, _DATA), array.data.type)
            populate_array(array, data, shape, strides, strides[-1], meminfo=None)
            return array._getvalue()

        arrays = [view(word(values[0], index), kind) for index, kind in enumerate(kinds)]
        return context.make_tuple(builder, kinds, arrays)

    return intrinsic(lambda _, address: (kinds(address), emit))


_INT, _FLOAT = types.int32, types.float32
_GRAPHS = [(_INT, 2)] * 3 + [(_FLOAT, 2)] * 3
_inputs = _reader((_INT, 1), (_INT, 1), (_FLOAT, 3), (_INT, 1), *_GRAPHS, readonly=True)
_outputs = _reader((_FLOAT, 1), (_INT, 2), *[(_FLOAT, 3)] * 2, *[(_FLOAT, 2)] * 3, readonly=False)


@entry
def _solve_sparse(arguments: int, results: int) -> None:
    inputs = _inputs(arguments)
    (settings, items, scores, lengths), graphs = inputs[:4], inputs[4:]
    depth, budget, outputs = simd.read(settings, 0), simd.read(settings, 2), _outputs(results)
    if settings[1]:
        sparse.solve_items(items, graphs, depth, scores, lengths, np.True_, budget, outputs)
    else:
        sparse.solve_items(items, graphs, depth, scores, lengths, None, budget, outputs)


# A graph that turns out not to suit goes through Python, so that only then does its kernel compile.
_callback = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(_solve_sparse)
_fall_back = types.ExternalFunction("jaxnn_hmm_fall_back", types.void(types.int64, types.int64))
add_symbol(_fall_back.symbol, ctypes.cast(_callback, ctypes.c_void_p).value)


@numba.cfunc(types.intp(_WORDS), cache=True, error_model="numpy")
def _handle(frame: Any) -> int:
    """Solve one call, or tell XLA which version of its interface this is. Returns no error."""
    extension = frame[_EXTENSION]
    while extension:
        if np.int32(_words(extension)[_KIND]) == 1:
            _words(_words(extension)[_METADATA])[_VERSION] = _API_VERSION
            return 0
        extension = _words(extension)[_NEXT]

    inputs, outputs = _inputs(frame[_ARGUMENTS]), _outputs(frame[_RESULTS])
    (settings, items, scores, lengths), graphs = inputs[:4], inputs[4:]
    fill(outputs[0], np.float32(np.nan))  # What is left if memory runs out.
    if dense.suits(graphs, scores, lengths):
        dense.solve_items(items, graphs, scores, lengths, settings[1] != 0, outputs)
    else:
        _fall_back(frame[_ARGUMENTS], frame[_RESULTS])
    return 0


jax.ffi.register_ffi_target(NAME, jax.ffi.pycapsule(_handle.ctypes), platform="cpu")
