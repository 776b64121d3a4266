"""The engine for CPUs: Numba kernels that work in place on XLA's buffers.

On a CPU, XLA pays for each operation of each frame, gathers one element at a time, and cannot pass
over padding. The kernels compute what `jaxnn.hmm.recursion` does, in float32, on every core.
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
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from jaxnn.hmm.checks import Array
from jaxnn.hmm.cpu import brief
from jaxnn.hmm.graph import Graph
from jaxnn.hmm.query import Answer, Query, varying_like
from jaxnn.machine import usable_cores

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

_patience = 0.5  # The seconds that NumPy may still search for: about what loading Numba takes.


def answer(query: Query, graph: Graph, scores: jax.Array, lengths: jax.Array) -> Answer:
    """The kernels as a JAX operation."""
    _finish_before_exit()

    def solve(graph: Graph, scores: jax.Array, lengths: jax.Array) -> Answer:
        small = _may_be_dense(query, graph.arrays) and _threads(graph.arrays, scores) < 2
        # This is traced for accelerators too, where compiling the handler would be wasted.
        if small and jax.default_backend() == "cpu":
            return _answer_without_python(query, graph, scores, lengths)
        call = buffer_callback(
            lambda context, *buffers: _solve_batch(query, graph.structure.depth, *buffers),
            _output_shapes(query, graph, scores),
            vmap_method="sequential",
        )
        return Answer(**call(scores, lengths, *graph.arrays))

    return _on_each_device(solve, graph, scores, lengths, shared=graph.units.ndim == 1)


def takes_now(graph: Graph, scores: Array, lengths: Array) -> bool:
    """Whether these are NumPy arrays just as the kernels need them."""
    integers, floats = (lengths, *graph.arrays[:3]), (scores, *graph.arrays[3:])
    return (
        all(isinstance(a, np.ndarray) and a.flags.c_contiguous for a in integers + floats)
        and all(array.dtype == np.int32 for array in integers)
        and all(array.dtype == np.float32 for array in floats)
    )


def best_paths_now(graph: Graph, scores: np.ndarray, lengths: np.ndarray) -> Answer:
    """The search on NumPy arrays, with no compilation by XLA and no copy of the scores."""
    global _patience
    query, (batch, frames, _) = Query.BEST_PATH, scores.shape
    total, path = np.empty(batch, np.float32), np.full((batch, frames), -1, np.int32)
    _patience -= brief.seconds(graph, lengths)
    if _patience > 0 and not _may_be_dense(query, graph.arrays):
        for item, length in enumerate(lengths):
            own = graph if graph.units.ndim == 1 else graph.item(item)
            total[item] = brief.best_path(own, scores[item, :length], path[item])
    else:
        outputs = {"total": total, "path": path}
        _solve_batch(query, graph.structure.depth, outputs, scores, lengths, *graph.arrays)
    return jax.device_put(Answer(total, path))


def solve_bigram(bigram: tuple[jax.Array, ...], scores: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The totals and the posteriors of a `Bigram`, as a JAX operation."""
    _finish_before_exit()

    def solve(bigram: tuple[jax.Array, ...], scores: jax.Array) -> tuple[jax.Array, jax.Array]:
        like = tuple(jax.ShapeDtypeStruct(s, np.float32) for s in (scores.shape[:1], scores.shape))
        return buffer_callback(_solve_bigram, like, vmap_method="sequential")(scores, *bigram)

    return _on_each_device(solve, bigram, scores, shared=True)


def _on_each_device(solve: Callable, model: Any, *batched: jax.Array, shared: bool) -> Any:
    """`solve(model, *batched)`. XLA cannot split a kernel, and would run all of it everywhere."""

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
    from jaxnn.hmm.cpu import lanes  # Numba is slow to import.

    scores, *bigram = map(_as_input, inputs)
    totals, posteriors = map(_as_output, buffers)
    if any(((ends < 0) | (ends >= scores.shape[2])).any() for ends in bigram[:2]):
        totals[:], posteriors[:] = np.nan, 0
        return
    lengths, threads = np.full(len(scores), scores.shape[1]), -(-len(scores) // lanes.GROUP)
    _share_out(lanes.solve_items, lengths, threads, tuple(bigram), scores, totals, posteriors)


def _answer_without_python(query: Query, graph: Graph, scores: Array, lengths: Array) -> Answer:
    from jaxnn.hmm.cpu import handler  # Numba is slow to import.

    shapes = _no_outputs(len(lengths)) | _output_shapes(query, graph, scores)
    call = jax.ffi.ffi_call(handler.NAME, list(shapes.values()), vmap_method="sequential")
    summing = query is not Query.BEST_PATH
    settings = np.array([graph.structure.depth, summing, _ROW_BUDGET], np.int32)
    longest_first = jnp.argsort(lengths, descending=True).astype(np.int32)
    graphs = (array[None] for array in graph.arrays)
    outputs = Answer(*call(settings, longest_first, scores, lengths, *graphs))
    return Answer(**{name: getattr(outputs, name) for name in query.value})


def _may_be_dense(query: Query, graph: tuple[Array, ...]) -> bool:
    """What shapes can tell of whether the dense kernels will do."""
    units, sources = graph[:2]
    return sources.shape == (units.size**2,) and query is not Query.WHOLE_GRADIENT


def _threads(graph: tuple[Array, ...], scores: Array) -> int:
    """How many the work could keep busy."""
    return scores.shape[0] * scores.shape[1] * graph[1].shape[-1] // _WORK_FOR_A_THREAD


def _output_shapes(query: Query, graph: Graph, scores: Array) -> dict[str, jax.ShapeDtypeStruct]:
    batch, frames, units = scores.shape
    sizes = {"frames": frames, "units": units}
    sizes |= {"states": graph.units.shape[-1], "arcs": graph.sources.shape[-1]}
    return {
        name: jax.ShapeDtypeStruct((batch, *(sizes[axis] for axis in axes)), dtype)
        for name, (axes, dtype) in _FIELDS.items()
        if name in query.value
    }


def _solve_batch(query: Query, depth: int, buffers: dict[str, Any], *inputs: Any) -> None:
    from jaxnn.hmm.cpu import dense, sparse  # Numba is slow to import.

    arrays = tuple(map(_as_input, inputs))
    scores, lengths, graph = arrays[0], arrays[1], arrays[2:]
    wanted = {name: _as_output(buffer) for name, buffer in buffers.items()}
    outputs = tuple((_no_outputs(len(lengths)) | wanted).values())
    graphs = tuple(array[None] for array in graph) if graph[0].ndim == 1 else graph
    threads, summing = _threads(graph, scores), query is not Query.BEST_PATH
    if _may_be_dense(query, graph) and dense.suits(graphs, scores, lengths):
        _share_out(dense.solve_items, lengths, threads, graphs, scores, lengths, summing, outputs)
    else:
        arguments = graphs, depth, scores, lengths, summing or None, _ROW_BUDGET, outputs
        _share_out(sparse.solve_items, lengths, threads, *arguments)


def _share_out(solve: Callable, lengths: np.ndarray, threads: int, *arguments: Any) -> None:
    """Call `solve(items, *arguments)` on up to `threads` threads, each with its longest first."""
    threads = max(1, min(threads, len(lengths), usable_cores())) if threads > 1 else 1
    longest_first = lengths.argsort()[::-1]
    jobs = []
    try:
        for thread in reversed(range(threads)):
            items = _as_input(longest_first[thread::threads].astype(np.int32))
            # The pool takes no work once Python is exiting, though JAX may still have some queued.
            if thread and threading.main_thread().is_alive():
                jobs.append(_pool().submit(solve, items, *arguments))
            else:
                solve(items, *arguments)
    finally:  # XLA may free the buffers as soon as this returns.
        for job in jobs:
            job.result()


@functools.lru_cache
def _no_outputs(batch: int) -> dict[str, np.ndarray]:
    """Every field, with no elements. Passing them all lets one kernel serve every query."""
    return {
        name: np.empty((batch, *[0] * len(axes)), dtype) for name, (axes, dtype) in _FIELDS.items()
    }


def _as_input(buffer: Any) -> np.ndarray:
    array = np.asarray(buffer).view()
    array.setflags(write=False)  # Numba would compile again for each mix of the two kinds.
    return array


def _as_output(buffer: Any) -> np.ndarray:
    array = np.asarray(buffer)
    # Page faults can cost more than the recursion. NumPy asks the same for its own large arrays.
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
