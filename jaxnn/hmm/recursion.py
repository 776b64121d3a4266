"""The engine in pure JAX, for any device and any float type: one recursion over two semirings.

Only the forward pass is written. The gradient of the log total is the posteriors, and that of the
best path's score marks the path, so autodiff is the backward pass.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxnn.hmm.graph import Graph
from jaxnn.hmm.query import Answer, Query

# The sum of a semiring: from log values, the group of each and the number of groups, to [groups].
Semiring = Callable[[jax.Array, jax.Array, int], jax.Array]


def _log_sum(values: jax.Array, groups: jax.Array, size: int) -> jax.Array:
    """Log-sum-exp. A group of nothing but -inf gives -inf, with a zero gradient."""
    top = jax.ops.segment_max(jax.lax.stop_gradient(values), groups, size)
    empty = top == -jnp.inf
    terms = jax.ops.segment_sum(jnp.exp(values - jnp.where(empty, 0, top)[groups]), groups, size)
    return top + jnp.log(jnp.where(empty, 1, terms))


def _best_of(values: jax.Array, groups: jax.Array, size: int) -> jax.Array:
    """The maximum, whose whole gradient goes to the first winner even in a tie."""
    top = jax.ops.segment_max(jax.lax.stop_gradient(values), groups, size)
    wins = (values == top[groups]) & (values > -jnp.inf)
    places = jnp.where(wins, jnp.arange(len(values)), len(values))
    winner = jax.ops.segment_min(places, groups, size)
    return jnp.where(winner < len(values), values.at[winner].get(mode="clip"), top)


def _total(
    plus: Semiring, graph: Graph, scores: jax.Array, length: jax.Array, probe: jax.Array | None
) -> jax.Array:
    """One item's total over its paths.

    `probe` is zeros that are added to the scores of states, for their gradient. If it is [frames,
    states], that is the posteriors. If it is [frames], it counts `state + 1` times for each state,
    so its gradient names the best path's states in no more memory than the path takes.
    """
    size, emits = len(graph.units), graph.units >= 0
    every_state = jnp.arange(size)
    groups = jnp.concatenate([graph.targets, every_state])

    def arrive(values: jax.Array, entering: jax.Array) -> jax.Array:
        along_arcs = values[graph.sources] + graph.weights
        return plus(jnp.concatenate([along_arcs, entering]), groups, size)

    def cross_nulls(values: jax.Array, entering: jax.Array) -> jax.Array:
        for _ in range(graph.structure.depth):
            values = jnp.where(emits, values, arrive(values, entering))
        return values

    def step(before: jax.Array, inputs: tuple) -> tuple[jax.Array, jax.Array]:
        frame, frame_scores, frame_probe = inputs
        read = frame_scores.at[jnp.maximum(graph.units, 0)].get(mode="fill", fill_value=jnp.nan)
        if frame_probe is not None:
            read += frame_probe if frame_probe.ndim else frame_probe * (every_state + 1)
        values = arrive(before, jnp.where(frame == 0, graph.initial, -jnp.inf))
        values = jnp.where(emits, values + jnp.where(frame < length, read, 0), -jnp.inf)
        # Taking off the peak keeps float32 precise over any length.
        peak = jax.lax.stop_gradient(values.max())
        peak = jnp.where((frame < length) & (peak != -jnp.inf), peak, 0)
        return jnp.where(frame < length, cross_nulls(values - peak, nothing), before), peak

    nothing = jnp.full_like(graph.initial, -jnp.inf)
    frames = jnp.arange(len(scores))
    last, peaks = _frugal_scan(step, cross_nulls(nothing, graph.initial), (frames, scores, probe))
    total = plus(last + graph.final, jnp.zeros(size, int), 1)[0] + peaks.sum()
    return jnp.where((length >= 0) & (length <= len(scores)), total, jnp.nan)


def _frugal_scan(step: Callable, carry: jax.Array, inputs: tuple) -> tuple[jax.Array, jax.Array]:
    """`lax.scan`, whose backward pass keeps only about 2√frames carries."""
    frames = len(inputs[0])
    span = math.isqrt(frames) + 1
    spans = -(-frames // span)

    def split(array: jax.Array) -> jax.Array:
        # Frame numbers that are padded with `frames` lie past every length.
        widths = [(0, spans * span - frames)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, widths, constant_values=frames).reshape(spans, span, *array.shape[1:])

    @jax.checkpoint
    def scan_span(carry: jax.Array, inputs: tuple) -> tuple[jax.Array, jax.Array]:
        return jax.lax.scan(jax.checkpoint(step), carry, inputs)

    return jax.lax.scan(scan_span, carry, jax.tree.map(split, inputs))


def _answer_item(query: Query, graph: Graph, scores: jax.Array, length: jax.Array) -> Answer:
    plus = _best_of if query is Query.BEST_PATH else _log_sum
    # Each field of the answer is the gradient for the input of the same name.
    inputs = {
        "path": jnp.zeros_like(scores, shape=len(scores)),
        "states": jnp.zeros_like(scores, shape=(len(scores), len(graph.units))),
        "units": scores,
        "weights": graph.weights,
        "initial": graph.initial,
        "final": graph.final,
    }

    def total(varied: dict[str, jax.Array]) -> jax.Array:
        given = inputs | varied
        own = graph._replace(
            weights=given["weights"], initial=given["initial"], final=given["final"]
        )
        return _total(plus, own, given["units"], length, varied.get("path", varied.get("states")))

    value, gradients = jax.value_and_grad(total)({name: inputs[name] for name in query.value[1:]})
    fields = {name: jnp.where(jnp.isfinite(value), array, 0) for name, array in gradients.items()}
    if query is Query.BEST_PATH:
        fields["path"] = fields["path"].astype(jnp.int32) - 1
    return Answer(value, **fields)


def answer(query: Query, graph: Graph, scores: jax.Array, lengths: jax.Array) -> Answer:
    axes = None, 0 if graph.units.ndim == 2 else None, 0, 0
    return jax.vmap(_answer_item, axes)(query, graph, scores, lengths)
