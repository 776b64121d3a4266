"""The engine for CPUs: Numba kernels that work in place on XLA's buffers.

On a CPU, XLA pays for each operation of each frame, gathers one element at a time, and cannot pass
over padding. The kernels compute what `jaxnn.hmm.recursion` does, in float32, on every core.
"""

import functools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from jaxnn.hmm.graph import Graph
from jaxnn.hmm.query import Answer, Query

_ROW_BUDGET = 1 << 23  # The floats of forward values that a thread keeps before it checkpoints.
_WORK_FOR_A_THREAD = 300_000  # Frames × arcs that take longer than waking a thread does.


def answer(query: Query, graph: Graph, scores: jax.Array, lengths: jax.Array) -> Answer:
    batch, frames, units = scores.shape
    states, arcs = graph.units.shape[-1], graph.sources.shape[-1]
    shapes = (), (frames,), (frames, states), (frames, units), (arcs,), (states,), (states,)
    # Every field is there, if only with no elements, so that one compiled kernel serves all queries.
    outputs = {
        name: jax.ShapeDtypeStruct(
            (batch, *(size * (name in query.value) for size in shape)),
            np.int32 if name == "path" else np.float32,
        )
        for name, shape in zip(Answer._fields, shapes, strict=True)
    }
    solve = functools.partial(_solve_batch, query is not Query.BEST_PATH, graph.structure.depth)
    call = buffer_callback(solve, Answer(**outputs), vmap_method="sequential")
    filled = call(scores, lengths, *graph.arrays)
    return Answer(**{name: getattr(filled, name) for name in query.value})


def _solve_batch(summing: bool, depth: int, context: Any, outputs: Any, *inputs: Any) -> None:
    from jaxnn.hmm.cpu.kernels import solve_items  # Numba is slow to import.

    scores, lengths, *arrays = map(np.asarray, inputs)
    graphs = tuple(array if array.ndim == 2 else array[None] for array in arrays)
    arguments = (
        graphs,
        depth,
        scores,
        lengths,
        summing,
        _ROW_BUDGET,
        tuple(map(np.asarray, outputs)),
    )
    work = scores.shape[0] * scores.shape[1] * graphs[1].shape[1]
    threads = max(1, min(_cores(), len(lengths), work // _WORK_FOR_A_THREAD))
    longest_first = np.argsort(lengths)[::-1]
    mine, *others = (longest_first[thread::threads].copy() for thread in range(threads))
    jobs = [_pool().submit(solve_items, items, *arguments) for items in others]
    try:
        solve_items(mine, *arguments)
    finally:
        for job in jobs:
            job.result()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), thread_name_prefix="jaxnn.hmm")
