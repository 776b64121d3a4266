"""The best path, the log total and the posteriors, for batches of unequal length.

Each takes a graph, `scores` [batch, frames, units] and `lengths` [batch]. The graph is shared by
the batch, or has one for each item. Whatever lies past a length is ignored, even NaN. Each is
compiled already, and composes with `jit`, `vmap` and `grad`.

Bad values raise an `InputError`. Under `jit` or on an accelerator, where they cannot, a length or a
unit that is out of range makes that item's result NaN, as does a NaN in a score that it reads.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from jaxnn.hmm import cpu, recursion
from jaxnn.hmm.checks import Array, as_array, as_integers, check_range, check_shapes
from jaxnn.hmm.graph import Graph
from jaxnn.hmm.query import Answer, Query, varying_like


class Path(NamedTuple):
    states: Array  # int32 [batch, frames]: -1 past the length, and where no path exists
    score: Array  # [batch]: -inf where no path exists


class Posteriors(NamedTuple):
    states: jax.Array  # [batch, frames, states]: 0 past the length, and where no path exists
    log_total: jax.Array  # [batch]: -inf where no path exists


def viterbi(graph: Graph, scores: Array, lengths: Array | None = None) -> Path:
    """The best path of each item: the state that reads each frame, and the path's score.

    NumPy arrays are searched on the host, and give NumPy arrays.

    >>> from jaxnn.hmm import chain
    >>> scores = jnp.log(jnp.array([[[0.9, 0.1], [0.8, 0.2], [0.3, 0.7]]] * 2))
    >>> viterbi(chain([0, 1]), scores, [3, 2]).states.tolist()
    [[0, 0, 1], [0, 1, -1]]
    """
    graph, scores, lengths = _checked(graph, scores, lengths)
    # Even beside a GPU: copying the scores there would take as long as the search.
    if _suit_the_host(graph, scores, lengths):
        lengths = np.full(len(scores), scores.shape[1], np.int32) if lengths is None else lengths
        answer = cpu.best_paths(graph, scores, lengths)
        return Path(answer.path, answer.total)
    return _viterbi(graph, scores, lengths)


def log_total(graph: Graph, scores: Array, lengths: Array | None = None) -> jax.Array:
    """The log of the sum over all paths, [batch]. Where none exists it is -inf, with no gradient.

    Its gradient is the posteriors of units for `scores`, and expected counts for the weights.

    >>> from jaxnn.hmm import chain
    >>> gradient = jax.grad(lambda scores: log_total(chain([0, 1]), scores).sum())
    >>> gradient(jnp.zeros((1, 3, 2))).round(2).tolist()
    [[[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]]]
    """
    return _log_total(*_checked(graph, scores, lengths))


def posteriors(graph: Graph, scores: Array, lengths: Array | None = None) -> Posteriors:
    """Forward-backward: the probability that each state reads each frame, and the log total.

    >>> from jaxnn.hmm import chain
    >>> posteriors(chain([0, 0]), jnp.zeros((1, 3, 1))).states.round(2).tolist()
    [[[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]]]
    """
    return _posteriors(*_checked(graph, scores, lengths))


def _checked(graph: Graph, scores: Array, lengths: Array | None) -> tuple[Graph, Array, Array]:
    scores = as_array(scores)
    batch = "batch " if graph.units.ndim > 1 else ""
    shapes = [
        ("scores", scores, "batch frames units"),
        ("graph.units", graph.units, batch + "states"),
        ("graph.sources", graph.sources, batch + "arcs"),
        ("graph.targets", graph.targets, batch + "arcs"),
        ("graph.weights", graph.weights, batch + "arcs"),
        ("graph.initial", graph.initial, batch + "states"),
        ("graph.final", graph.final, batch + "states"),
    ]
    if lengths is not None:
        lengths = as_integers("lengths", lengths)
        shapes.append(("lengths", lengths, "batch"))
    check_shapes(*shapes)
    check_range("graph.units", graph.units, -1, scores.shape[2] - 1)
    if lengths is not None:
        check_range("lengths", lengths, 0, scores.shape[1])
    return graph, scores, lengths


def _suit_the_host(graph: Graph, scores: Array, lengths: Array | None) -> bool:
    """Whether all are NumPy arrays, and the arithmetic is to be in float32."""
    in_numpy = all(isinstance(a, np.ndarray | None) for a in (*graph.arrays, scores, lengths))
    return in_numpy and jax.dtypes.canonicalize_dtype(scores.dtype) != np.float64


def _typed(graph: Graph, scores: jax.Array, lengths: jax.Array | None) -> tuple:
    """Inputs as the engines take them: int32, and one float type of at least 32 bits."""
    dtype = jnp.float64 if scores.dtype == jnp.float64 else jnp.float32
    if lengths is None:
        lengths = jnp.full(len(scores), scores.shape[1], jnp.int32)
    indices = (array.astype(jnp.int32) for array in graph.arrays[:3])
    weights = (array.astype(dtype) for array in graph.arrays[3:])
    inputs = Graph._make([*indices, *weights, graph.structure]), scores.astype(dtype), lengths
    return varying_like(inputs, inputs)


@jax.jit
def _viterbi(graph: Graph, scores: jax.Array, lengths: jax.Array | None) -> Path:
    answer = _answer(Query.BEST_PATH, *_typed(graph, scores, lengths))
    return Path(answer.path, answer.total)


@jax.jit
def _log_total(graph: Graph, scores: jax.Array, lengths: jax.Array | None) -> jax.Array:
    return _total(*_typed(graph, scores, lengths))


@jax.jit
def _posteriors(graph: Graph, scores: jax.Array, lengths: jax.Array | None) -> Posteriors:
    answer = _answer(Query.POSTERIORS, *_typed(graph, scores, lengths))
    return Posteriors(answer.states, answer.total)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _answer(query: Query, graph: Graph, scores: jax.Array, lengths: jax.Array) -> Answer:
    """Ask the fastest engine that fits."""
    portable = functools.partial(recursion.answer, query)
    if scores.dtype != jnp.float32:
        return portable(graph, scores, lengths)
    native = functools.partial(cpu.answer, query)
    return jax.lax.platform_dependent(graph, scores, lengths, cpu=native, default=portable)


@_answer.defjvp
def _answer_jvp(query: Query, inputs: tuple, tangents: tuple) -> tuple[Answer, Answer]:
    """Rare derivatives, such as those of posteriors, are left to autodiff."""
    _, slopes = jax.jvp(functools.partial(recursion.answer, query), inputs, tangents)
    return _answer(query, *inputs), slopes


@jax.custom_jvp
def _total(graph: Graph, scores: jax.Array, lengths: jax.Array) -> jax.Array:
    return _answer(Query.TOTAL, graph, scores, lengths).total


@functools.partial(_total.defjvp, symbolic_zeros=True)
def _total_jvp(inputs: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    graph, scores, _ = tangents
    moved = {
        "units": scores,
        "weights": graph.weights,
        "initial": graph.initial,
        "final": graph.final,
    }
    moved = {name: array for name, array in moved.items() if not isinstance(array, SymbolicZero)}
    query = Query.SCORE_GRADIENT if moved.keys() == {"units"} else Query.WHOLE_GRADIENT
    answer = _answer(query, *inputs)
    slope = jnp.zeros_like(answer.total)
    for name, tangent in moved.items():
        counts = getattr(answer, name)
        product = counts * jnp.broadcast_to(tangent, counts.shape)
        slope += product.sum(range(1, counts.ndim))
    # A loss of an infinite total may have a NaN derivative. Keep that out of the gradient.
    return answer.total, jnp.where(answer.total == -jnp.inf, 0, slope)
