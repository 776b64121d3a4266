"""The engine in pure JAX, for any device and any float type: one recursion over two semirings.

An accelerator pays for each operation of each frame, so a frame has only two: a gather and a sum.
The backward pass is the same recursion over the reversed graph, and the two run side by side. Work
that the next frame does not depend on is done after the loop, for many frames at once.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxnn.hmm.graph import Graph
from jaxnn.hmm.query import Answer, Query
from jaxnn.hmm.semirings import Semiring, best_of, log_sum
from jaxnn.hmm.tables import Tables
from jaxnn.nn.indexing import add_at

_BLOCK = 8  # The frames in one iteration of the outer loop.
_ROW_BUDGET = 1 << 26  # A batch keeps this many forward values. Beyond that it uses checkpoints.


class _Walk(NamedTuple):
    """A graph, ready to be walked in one direction. A *row* [states] is -inf at null states."""

    tables: Tables
    emits: jax.Array  # bool [states]
    entering: jax.Array  # [states]: the weight of reaching each state at the first frame
    final: jax.Array  # [states]
    empty: jax.Array  # []: the total of the paths that read no frame
    start: jax.Array  # int32 []: the first frame


class _Sweep(NamedTuple):
    last: jax.Array  # [states]
    offset: jax.Array  # []: the sum of the peaks that were subtracted from it
    rows: jax.Array  # [blocks, _BLOCK, states], each shifted by its own constant
    scores: jax.Array  # [blocks, _BLOCK, units]: the scores, less each frame's peak


class _Item(NamedTuple):
    """The recursion for one graph and its scores."""

    plus: Semiring
    graph: Graph
    scores: jax.Array  # [frames, units]
    length: jax.Array
    frames: jax.Array  # int32 [spans, blocks, _BLOCK]: frame numbers, padded past the end

    def walk(self, graph: Graph, start: jax.Array) -> _Walk:
        tables, emits = Tables.of(graph), graph.units >= 0
        opening = jnp.where(emits, -jnp.inf, graph.initial)
        for _ in range(graph.structure.depth + 1):
            before = jnp.where(emits, -jnp.inf, opening)
            opening = self.plus(jnp.stack([tables.arrive(self.plus, before), graph.initial]))
        return _Walk(tables, emits, opening, graph.final, self.plus(before + graph.final), start)

    def cross_nulls(self, walk: _Walk, row: jax.Array) -> jax.Array:
        for _ in range(self.graph.structure.depth):
            row = jnp.where(walk.emits, row, walk.tables.arrive(self.plus, row))
        return row

    def advance(self, walk: _Walk, row: jax.Array) -> jax.Array:
        return walk.tables.arrive(self.plus, self.cross_nulls(walk, row))

    def finish(self, walk: _Walk, row: jax.Array) -> jax.Array:
        total = self.plus(self.cross_nulls(walk, row) + walk.final)
        return jnp.where(self.length == 0, walk.empty, total)

    def read(self, frame: jax.Array, scores: jax.Array) -> jax.Array:
        """Each state's score, from a frame's `scores` [units]."""
        counted = (frame < self.length) & (self.graph.units >= 0)
        return jnp.where(counted, scores.take(self.graph.units, mode="clip"), -jnp.inf)

    def sweep(self, walk: _Walk, row: jax.Array, frames: jax.Array) -> _Sweep:
        """The recursion through a span of `frames`, from the `row` before them.

        Taking the peak off each frame's scores, and off the row in each block, keeps float32
        precise over any length.
        """

        def step(row: jax.Array, inputs: tuple) -> tuple[jax.Array, jax.Array]:
            frame, scores = inputs
            arrivals = jnp.where(frame == walk.start, walk.entering, self.advance(walk, row))
            row = jnp.where(frame < self.length, arrivals + self.read(frame, scores), row)
            return row, row

        @jax.checkpoint
        def block(row: jax.Array, inputs: tuple) -> tuple[jax.Array, tuple]:
            peak = _peak(row)
            row, rows = jax.lax.scan(step, row - peak, inputs, unroll=unroll)
            return row, (peak, rows)

        # Unroll less where a step is several gathers, or compiling would cost more than it saves.
        unroll = max(1, _BLOCK // (len(walk.tables.levels) * (1 + self.graph.structure.depth)))
        scores = self.scores.take(frames, axis=0, mode="clip")
        read = jax.vmap(jax.vmap(self.read))(frames, scores)
        # Some backends' maximum ignores NaN, so turn it into +inf, which none can miss.
        score_peaks = _peak(jnp.where(read < jnp.inf, read, jnp.inf))
        row, (row_peaks, rows) = jax.lax.scan(block, row, (frames, scores - score_peaks))
        offset = score_peaks.sum() + row_peaks.sum()
        return _Sweep(row, jnp.where(offset < jnp.inf, offset, jnp.nan), rows, scores - score_peaks)

    def forward(self, walk: _Walk) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The last row, the offset that was subtracted from it, and the row before each span."""

        @jax.checkpoint
        def span(before: jax.Array, frames: jax.Array) -> tuple[jax.Array, tuple]:
            row, offset, _, _ = self.sweep(walk, before, frames)
            return row, (offset, before)

        row, (offset, checkpoints) = jax.lax.scan(span, self.nothing(), self.frames)
        return row, offset.sum(), checkpoints

    def checkpoints(self, walk: _Walk) -> jax.Array:
        return self.nothing()[None] if len(self.frames) == 1 else self.forward(walk)[2]

    def nothing(self) -> jax.Array:
        return jnp.full_like(self.graph.initial, -jnp.inf)

    def by_frame(self, array: jax.Array) -> jax.Array:
        """From the axes of `frames` to those of `scores`."""
        return array.reshape(self.frames.size, *array.shape[3:])[: len(self.scores)]


def _peak(values: jax.Array) -> jax.Array:
    peak = jax.lax.stop_gradient(values).max(axis=-1, keepdims=True)
    return jnp.where(peak == -jnp.inf, 0, peak)


def _total(item: _Item) -> Answer:
    walk = item.walk(item.graph, jnp.int32(0))
    row, offset, _ = item.forward(walk)
    return Answer(item.finish(walk, row) + offset)


def _counts(item: _Item) -> Answer:
    """The whole gradient, by autodiff."""

    def total(scores: jax.Array, *weights: jax.Array) -> jax.Array:
        graph = Graph._make([*item.graph.arrays[:3], *weights, item.graph.structure])
        return _total(item._replace(graph=graph, scores=scores)).total

    value, gradients = jax.value_and_grad(total, range(4))(item.scores, *item.graph.arrays[3:])
    return Answer(value, None, None, *gradients)


def _best_path(item: _Item) -> Answer:
    walk = item.walk(item.graph, jnp.int32(0))

    def winners(choose: Callable, row: jax.Array) -> jax.Array:
        """Backpointers: the state of `row` that each maximum comes from.

        A maximum has the tangent of its argmax, so each state's number is given as its tangent.
        """
        numbers = jnp.zeros_like(row) + jnp.arange(len(row))
        return jax.jvp(functools.partial(choose, walk), (row,), (numbers,))[1].astype(jnp.int32)

    def trace_block(state: jax.Array, inputs: tuple) -> tuple[jax.Array, jax.Array]:
        frames, rows = inputs
        pointers, path = jax.vmap(functools.partial(winners, item.advance))(rows), []
        for index in reversed(range(_BLOCK)):
            state = jnp.where(frames[index] + 1 < item.length, pointers[index, state], state)
            path.append(jnp.where(frames[index] < item.length, state, -1))
        return state, jnp.stack(path[::-1])

    def trace_span(state: jax.Array, inputs: tuple) -> tuple[jax.Array, tuple]:
        before, frames = inputs
        row, offset, rows, _ = item.sweep(walk, before, frames)
        state = jnp.where(state < 0, winners(item.finish, row), state)
        state, path = jax.lax.scan(trace_block, state, (frames, rows), reverse=True)
        return state, (path, offset, item.finish(walk, row))

    spans, unknown = (item.checkpoints(walk), item.frames), jnp.full_like(item.length, -1)
    _, (path, offset, totals) = jax.lax.scan(trace_span, unknown, spans, reverse=True)
    return Answer(totals[-1] + offset.sum(), path=item.by_frame(path))


def _posteriors(of_units: bool, item: _Item) -> Answer:
    graph = item.graph
    reverse = graph._replace(
        sources=graph.targets, targets=graph.sources, initial=graph.final, final=graph.initial
    )
    walks = jax.vmap(item.walk)(_pair(graph, reverse), jnp.stack([0, item.length - 1]))
    ahead, back = (jax.tree.map(lambda both, way=way: both[way], walks) for way in (0, 1))

    def span(after: jax.Array, inputs: tuple) -> tuple[jax.Array, tuple]:
        before, frames = inputs
        both = _pair((before, frames), (after, frames[::-1, ::-1]))
        last, offset, rows, scores = jax.vmap(item.sweep)(walks, *both)
        read = jax.vmap(jax.vmap(item.read))(frames, scores[0])
        # The forward and backward rows both include the frame's score, so subtract it once.
        joint = jnp.where(read == -jnp.inf, -jnp.inf, rows[0] + rows[1, ::-1, ::-1] - read)
        shares = jnp.exp(joint - _peak(joint))
        shares /= jnp.maximum(shares.sum(axis=2, keepdims=True), 0.5)  # A sum of 0 means no path.
        if of_units:
            zeros = jnp.zeros_like(shares, shape=(*frames.shape, item.scores.shape[1]))
            shares = add_at(zeros, graph.units, shares, axis=2)
        return last[1], (shares, offset[1])

    spans = item.checkpoints(ahead), item.frames
    row, (shares, offset) = jax.lax.scan(span, item.nothing(), spans, reverse=True)
    total, shares = item.finish(back, row) + offset.sum(), item.by_frame(shares)
    return Answer(total, units=shares) if of_units else Answer(total, states=shares)


def _pair(first: Any, second: Any) -> Any:
    return jax.tree.map(lambda *both: jnp.stack(both), first, second)


_SOLVERS: dict[Query, Callable[[_Item], Answer]] = {
    Query.BEST_PATH: _best_path,
    Query.TOTAL: _total,
    Query.POSTERIORS: functools.partial(_posteriors, False),
    Query.SCORE_GRADIENT: functools.partial(_posteriors, True),
    Query.WHOLE_GRADIENT: _counts,
}


def _is_valid(graph: Graph, scores: jax.Array, length: jax.Array) -> jax.Array:
    """Whether every index is in range, no weight is NaN or +inf, and the tables hold every arc."""
    size, live = len(graph.units), (graph.weights != -jnp.inf).astype(jnp.int32)
    sound = (jnp.concatenate(graph.arrays[3:]) < jnp.inf).all()
    for ends in graph.sources, graph.targets:
        sound &= ((ends >= 0) & (ends < size)).all()
        sound &= jnp.bincount(ends, live, length=size).max() <= graph.structure.fan
    return sound & (graph.units < scores.shape[1]).all() & (length >= 0) & (length <= len(scores))


def answer(query: Query, graph: Graph, scores: jax.Array, lengths: jax.Array) -> Answer:
    batch, frames, _ = scores.shape
    fits = batch * frames * graph.units.shape[-1] <= _ROW_BUDGET
    # A span needs about four copies of its rows, so spans of √(frames / 4) use the least memory.
    blocks = max(1, -(-(frames if fits else math.isqrt(frames // 4)) // _BLOCK))
    spans = max(1, -(-frames // (blocks * _BLOCK)))
    numbers = jnp.arange(spans * blocks * _BLOCK, dtype=jnp.int32).reshape(spans, blocks, _BLOCK)
    plus = best_of if query is Query.BEST_PATH else log_sum

    def solve(graph: Graph, scores: jax.Array, length: jax.Array) -> Answer:
        # JAX cannot gather from an empty array.
        padded = scores if scores.size else jnp.zeros_like(scores, shape=(1, scores.shape[1] or 1))
        found = _SOLVERS[query](_Item(plus, graph, padded, length, numbers))
        total = jnp.where(_is_valid(graph, scores, length), found.total, jnp.nan)
        fields = {name: getattr(found, name) for name in query.value[1:]}
        for name, array in fields.items():
            array = array[:frames] if name in ("path", "states", "units") else array
            fields[name] = jnp.where(jnp.isfinite(total), array, -1 if name == "path" else 0)
        return Answer(total, **fields)

    return jax.vmap(solve, (0 if graph.units.ndim == 2 else None, 0, 0))(graph, scores, lengths)
