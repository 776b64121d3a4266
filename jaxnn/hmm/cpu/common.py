"""What the kernels share.

Numba's cache does not watch the files that a function calls into. After a change to any file here,
delete the `__pycache__` beside it.
"""

from typing import NamedTuple

import numba
import numpy as np
from numba.extending import register_jitable

entry = numba.njit(cache=True, nogil=True, error_model="numpy")  # What Python calls.
kernel = register_jitable(error_model="numpy")  # What only Numba calls, which compiles sooner.
inlined = register_jitable(error_model="numpy", forceinline=True)  # For calls in every frame.


class Outputs(NamedTuple):
    """The fields of an `Answer`, to be filled. One that is not wanted has no elements."""

    total: np.ndarray  # [batch]
    path: np.ndarray  # [batch, frames]
    states: np.ndarray  # [batch, frames, states]
    units: np.ndarray  # [batch, frames, units]
    weights: np.ndarray  # [batch, arcs]
    initial: np.ndarray  # [batch, states]
    final: np.ndarray  # [batch, states]


@kernel
def fill(array: np.ndarray, value: np.generic) -> None:
    for index in range(array.size):
        array.flat[index] = value


@kernel
def filled(size: int, value: np.generic) -> np.ndarray:
    """`np.full`, which Numba is slower to compile."""
    array = np.empty(size, type(value))
    fill(array, value)
    return array


@kernel
def clear(out: Outputs, item: int) -> None:
    """Give an item the answer of one that has no path."""
    out.total[item] = -np.inf
    fill(out.path[item], np.int32(-1))
    for posteriors in out.states, out.units:
        fill(posteriors[item], np.float32(0))
    for counts in out.weights, out.initial, out.final:
        fill(counts[item], np.float32(0))
