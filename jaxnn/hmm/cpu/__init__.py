"""The engine for CPUs: Numba kernels that work in place on XLA's buffers.

On a CPU, XLA pays for each operation of each frame, gathers one element at a time, and cannot pass
over padding. The kernels compute what `jaxnn.hmm.recursion` does, in float32, on every core.
"""

import ctypes
import functools
import mmap
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from jaxnn.hmm.graph import Graph, Structure
from jaxnn.hmm.query import Answer, Query

_ROW_BUDGET = 1 << 23  # The floats of forward values that a thread keeps before it checkpoints.
_HUGE_OUTPUT = 1 << 22  # Bytes.
_WORK_FOR_A_THREAD = 300_000  # Frames × arcs that take longer than waking a thread does.
_FIELDS = {  # Those of an `Answer`, with their axes after the batch.
    "total": ((), np.float32),
    "path": (("frames",), np.int32),
    "states": (("frames", "states"), np.float32),
    "units": (("frames", "units"), np.float32),
    "weights": (("arcs",), np.float32),
    "initial": (("states",), np.float32),
    "final": (("states",), np.float32),
}


def answer(query: Query, graph: Graph, scores: jax.Array, lengths: jax.Array) -> Answer:
    batch, frames, units = scores.shape
    sizes = {"frames": frames, "units": units}
    sizes |= {"states": graph.units.shape[-1], "arcs": graph.sources.shape[-1]}
    outputs = {}
    for name in query.value:
        axes, dtype = _FIELDS[name]
        outputs[name] = jax.ShapeDtypeStruct((batch, *(sizes[axis] for axis in axes)), dtype)
    solve = functools.partial(_solve_batch, query, graph.structure)
    call = buffer_callback(solve, outputs, vmap_method="sequential")
    return Answer(**call(scores, lengths, *graph.arrays))


def _solve_batch(
    query: Query, structure: Structure, context: Any, buffers: dict[str, Any], *inputs: Any
) -> None:
    scores, lengths, *graph = map(np.asarray, inputs)
    wanted = {name: _as_output(buffer) for name, buffer in buffers.items()}
    outputs = tuple((_no_outputs(len(lengths)) | wanted).values())
    solve, arguments = _choose_kernel(query, structure, tuple(graph), scores, lengths)
    work = scores.shape[0] * scores.shape[1] * graph[1].shape[-1]
    threads = min(len(lengths), work // _WORK_FOR_A_THREAD)
    threads = min(threads, _cores()) if threads > 1 else 1
    longest_first = lengths.argsort()[::-1]
    mine, *others = (longest_first[thread::threads].copy() for thread in range(threads))
    jobs = [_pool().submit(solve, items, *arguments, outputs) for items in others]
    try:
        solve(mine, *arguments, outputs)
    finally:
        for job in jobs:
            job.result()


def _choose_kernel(
    query: Query, structure: Structure, graph: tuple, scores: np.ndarray, lengths: np.ndarray
) -> tuple[Callable, tuple]:
    from jaxnn.hmm.cpu import dense, sparse  # Numba is slow to import.

    if (
        structure.dense
        and query not in (Query.BEST_PATH, Query.WHOLE_GRADIENT)
        and dense.suits(graph[0], graph[3], scores, lengths)
    ):
        return dense.solve_items, (graph, scores, lengths)
    graphs = tuple(array if array.ndim == 2 else array[None] for array in graph)
    summing = query is not Query.BEST_PATH
    return sparse.solve_items, (graphs, structure.depth, scores, lengths, summing, _ROW_BUDGET)


@functools.lru_cache
def _no_outputs(batch: int) -> dict[str, np.ndarray]:
    """Every field, with no elements. Passing them all lets one compiled kernel serve all queries."""
    return {
        name: np.empty((batch, *[0] * len(axes)), dtype) for name, (axes, dtype) in _FIELDS.items()
    }


def _as_output(buffer: Any) -> np.ndarray:
    array = np.asarray(buffer)
    # Page faults can cost more than the recursion. NumPy asks the same for its own large arrays.
    if array.nbytes >= _HUGE_OUTPUT and sys.platform == "linux":
        skip = -array.ctypes.data % mmap.PAGESIZE
        start, size = (
            ctypes.c_void_p(array.ctypes.data + skip),
            ctypes.c_size_t(array.nbytes - skip),
        )
        ctypes.CDLL(None).madvise(start, size, mmap.MADV_HUGEPAGE)
    return array


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), thread_name_prefix="jaxnn.hmm")
