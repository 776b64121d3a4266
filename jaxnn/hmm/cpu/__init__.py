"""The engine for CPUs: Numba kernels that work in place on XLA's buffers.

On a CPU, XLA pays for each operation of each frame, gathers one element at a time, and cannot skip
padding. The kernels compute what `jaxnn.hmm.recursion` does, in float32, on every core.
"""

import atexit
import ctypes
import functools
import math
import mmap
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from jaxnn.hmm.cpu import short
from jaxnn.hmm.graph import Graph
from jaxnn.hmm.query import Answer, Query, varying_like
from jaxnn.machine import usable_cores

_ROW_BUDGET = 1 << 23  # A thread keeps this many forward values. Beyond that it uses checkpoints.
_HUGE_OUTPUT = 1 << 22  # Bytes.
_WORK_FOR_A_THREAD = 300_000  # The least frames × arcs that are worth waking a thread for.
_SHORT_WORK = 3000  # The most frames that NumPy searches. Each takes it about 10 µs.
_LEAST_DENSE = 8  # The fewest states for which a matrix product gains.
_KERNELS = "jaxnn.hmm.cpu.sparse"


def answer(query: Query, graph: Graph, scores: jax.Array, lengths: jax.Array) -> Answer:
    """The kernels as a JAX operation."""
    _finish_before_exit()

    def solve(graph: Graph, scores: jax.Array, lengths: jax.Array) -> Answer:
        (batch, frames, units), states = scores.shape, graph.units.shape[-1]
        axes = Answer(
            total=(),
            path=(frames,),
            states=(frames, states),
            units=(frames, units),
            weights=graph.sources.shape[-1:],
            initial=(states,),
            final=(states,),
        )._asdict()
        shapes = {
            name: jax.ShapeDtypeStruct(
                (batch, *axes[name]), "int32" if name == "path" else "float32"
            )
            for name in query.value
        }
        call = buffer_callback(
            lambda _, *buffers: _solve_batch(graph.structure.depth, *buffers),
            shapes,
            vmap_method="sequential",
        )
        return Answer(**call(scores, lengths, *graph.arrays))

    return _on_each_device(solve, graph, scores, lengths, shared=graph.units.ndim == 1)


def best_paths(graph: Graph, scores: np.ndarray, lengths: np.ndarray) -> Answer:
    """Viterbi from NumPy arrays to NumPy arrays, with no device and no copy of float32 scores."""
    indices = (np.ascontiguousarray(array, np.int32) for array in graph.arrays[:3])
    weights = (np.ascontiguousarray(array, np.float32) for array in graph.arrays[3:])
    graph = Graph._make([*indices, *weights, graph.structure])
    scores, lengths = np.ascontiguousarray(scores, np.float32), np.ascontiguousarray(lengths)
    total, path = np.empty(len(scores), np.float32), np.empty(scores.shape[:2], np.int32)
    if _is_short(graph, lengths):
        for item, length in enumerate(lengths):
            own = graph if graph.units.ndim == 1 else graph.item(item)
            total[item] = short.best_path(own, scores[item, :length], path[item])
    else:
        outputs = {"total": total, "path": path}
        _solve_batch(graph.structure.depth, outputs, scores, lengths, *graph.arrays)
    return Answer(total, path)


def _is_short(graph: Graph, lengths: np.ndarray) -> bool:
    """Whether NumPy needs under about 30 ms, which is a tenth of what loading Numba takes."""
    if _KERNELS in sys.modules:  # That is paid already, and the paths are the same to the bit.
        return False
    frames = (lengths + 20) * (1 + graph.structure.depth)  # An item's set-up is worth 20 frames.
    return np.sum(frames * (1 + _live_arcs(graph.weights) / 2000)) <= _SHORT_WORK


def _live_arcs(weights: np.ndarray) -> np.ndarray:
    """The arcs of each graph, without the padding."""
    return (weights != -np.inf).sum(axis=-1)


def solve_bigram(bigram: tuple[jax.Array, ...], scores: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The totals and the posteriors of a `Bigram`, as a JAX operation."""
    _finish_before_exit()

    def solve(bigram: tuple[jax.Array, ...], scores: jax.Array) -> tuple[jax.Array, jax.Array]:
        like = tuple(jax.ShapeDtypeStruct(s, np.float32) for s in (scores.shape[:1], scores.shape))
        return buffer_callback(_solve_bigram, like, vmap_method="sequential")(scores, *bigram)

    return _on_each_device(solve, bigram, scores, shared=True)


def _on_each_device(solve: Callable, model: Any, *batched: jax.Array, shared: bool) -> Any:
    """Give each device its own part of a sharded batch. XLA alone would solve all of it on each."""

    def part(model: Any, *batched: jax.Array) -> Any:
        return varying_like(solve(*varying_like((model, *batched), batched)), batched)

    mesh = jax.typeof(batched[0]).sharding.mesh
    devices = math.prod(mesh.shape[axis] for axis in mesh.auto_axes)
    if devices == 1 or len(batched[0]) % devices:
        return part(model, *batched)
    split = jax.P(mesh.auto_axes)
    specs = jax.P() if shared else split, *[split] * len(batched)
    axes = set(mesh.auto_axes)
    return jax.shard_map(part, mesh=mesh, in_specs=specs, out_specs=split, axis_names=axes)(
        model, *batched
    )


def _solve_bigram(_: Any, buffers: tuple, *inputs: Any) -> None:
    from jaxnn.hmm.cpu import bigram  # Numba is slow to import.

    scores, *model = map(_as_input, inputs)
    totals, posteriors = map(_as_output, buffers)
    if any(((ends < 0) | (ends >= scores.shape[2])).any() for ends in model[:2]):
        totals[:], posteriors[:] = np.nan, 0
        return
    costs, threads = np.ones(len(scores)), -(-len(scores) // bigram.GROUP)
    _share_out(bigram.solve_items, costs, threads, tuple(model), scores, totals, posteriors)


def _solve_batch(depth: int, buffers: dict[str, Any], *inputs: Any) -> None:
    """Fill `buffers`, which are named as the fields of an `Answer`."""
    from jaxnn.hmm.cpu import dense, sparse  # Numba is slow to import.

    scores, lengths, *graph = map(_as_input, inputs)
    graphs = tuple(array[None] if array.ndim == 1 else array for array in graph)
    out = Answer(**{name: _as_output(buffer) for name, buffer in buffers.items()})
    costs = lengths * _live_arcs(graphs[3]) if len(lengths) > 1 else lengths
    threads = sum(costs.tolist()) // _WORK_FOR_A_THREAD
    wanted: tuple
    if out.path is not None:
        solve, wanted = sparse.solve_items, (out.path, None, False, ())
    else:
        unwanted = np.empty((len(scores), 0), np.float32)
        counts = (unwanted,) * 3 if out.final is None else (out.weights, out.initial, out.final)
        by_state = out.states is not None
        posteriors = out.states if by_state else out.units
        posteriors = unwanted[..., None] if posteriors is None else posteriors
        if out.final is None and (model := _as_dense(graphs, scores)):
            arguments = *model, scores, lengths, out.total, posteriors, by_state
            return _share_out(dense.solve_items, costs, threads, *arguments)
        solve, wanted = sparse.sum_items, (None, posteriors, by_state, counts)
    arguments = graphs, depth, scores, lengths, _ROW_BUDGET, out.total, *wanted
    _share_out(solve, costs, threads, *arguments)


def _as_dense(graphs: tuple[np.ndarray, ...], scores: np.ndarray) -> tuple | None:
    """A graph and its matrices, if the whole batch has that one and it suits `dense`."""
    from jaxnn.hmm.cpu import dense

    (count, states), (_, frames, units) = graphs[0].shape, scores.shape
    if count != 1 or states < _LEAST_DENSE or graphs[1].size != states**2:
        return None
    graph = tuple(array[0] for array in graphs)
    matrices, peak = dense.matrices_of(graph, units)
    return (graph, matrices, peak) if len(matrices) and frames * states <= _ROW_BUDGET else None


def _share_out(solve: Callable, costs: np.ndarray, threads: int, *arguments: Any) -> None:
    """Call `solve(items, *arguments)` on up to `threads` threads, with about equal costs."""
    threads = min(threads, len(costs), usable_cores()) if threads > 1 else 1
    shares: list[list[int]] = [[] for _ in range(threads)]
    loads = [0.0] * threads
    for item, cost in sorted(enumerate(costs.tolist()), key=lambda pair: -pair[1]):
        thread = loads.index(min(loads))
        shares[thread].append(item)
        loads[thread] += cost
    jobs = []
    try:
        for thread in reversed(range(threads)):
            items = np.array(shares[thread], np.intp)
            # The pool takes no work once Python is exiting, though JAX may still have some queued.
            if thread and threading.main_thread().is_alive():
                jobs.append(_pool().submit(solve, items, *arguments))
            else:
                solve(items, *arguments)
    finally:  # XLA may free the buffers as soon as this returns.
        for job in jobs:
            job.result()


def _as_input(buffer: Any) -> np.ndarray:
    array = np.asarray(buffer).view()
    array.setflags(write=False)  # Numba compiles anew for each mix of read-only and writable.
    return array


def _as_output(buffer: Any) -> np.ndarray:
    array = np.asarray(buffer)
    # Page faults can cost more than the recursion, so ask for huge pages, as NumPy does.
    if array.nbytes >= _HUGE_OUTPUT and sys.platform == "linux":
        skip = -array.ctypes.data % mmap.PAGESIZE
        start = ctypes.c_void_p(array.ctypes.data + skip)
        ctypes.CDLL(None).madvise(start, ctypes.c_size_t(array.nbytes - skip), mmap.MADV_HUGEPAGE)
    return array


@functools.cache
def _finish_before_exit() -> None:
    """A callback that is still queued when Python shuts down would abort the process."""

    @atexit.register
    def wait() -> None:
        for device in jax.local_devices():
            if device.platform == "cpu":  # A device runs its work in order.
                jax.block_until_ready(-jax.device_put(np.float32(0), device))


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores(), thread_name_prefix="jaxnn.hmm")
