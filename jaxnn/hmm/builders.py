"""Common graphs. They can be built under `jit` and `grad`, from traced weights or CTC labels."""

import jax.numpy as jnp
import numpy as np

from jaxnn.hmm.checks import Array, as_integers, as_weights, check_range, check_shapes, is_traced
from jaxnn.hmm.graph import Graph, Structure, from_arcs


def from_dense(
    transitions: Array, *, initial: Array | None = None, final: Array | None = None
) -> Graph:
    """A plain HMM in which state `i` reads unit `i`.

    `transitions[i, j]` is the log weight of going from `i` to `j`. `initial` and `final` are log
    weights too, 0 for every state by default. Entries of -inf make no arc, unless they are traced.

    >>> from_dense([[-0.1, -2.3], [-np.inf, 0.0]]).sources
    array([0, 0, 1], dtype=int32)
    """
    transitions = as_weights("transitions", transitions)
    check_shapes(("transitions", transitions, "states states"))
    size = len(transitions)
    present = np.ones((size, size), bool) if is_traced(transitions) else transitions > -np.inf
    sources, targets = np.nonzero(present)
    return from_arcs(
        np.arange(size),
        sources,
        targets,
        transitions.ravel() if present.all() else transitions[present],
        initial=np.zeros(size) if initial is None else initial,
        final=np.zeros(size) if final is None else final,
    )


def chain(units: Array, *, stay: Array = 0.0, advance: Array = 0.0) -> Graph:
    """A left-to-right model that spends one frame or more in each of `units`, in order.

    `stay` and `advance` are the log weights of looping in a state and of leaving it, one for all
    states or one for each. The last state's `advance` is its final weight.

    >>> graph = chain([5, 3], stay=-0.25, advance=-1.5)
    >>> graph.weights.tolist(), graph.final.tolist()
    ([-0.25, -0.25, -1.5], [-inf, -1.5])
    """
    units = as_integers("units", units)
    check_shapes(("units", units, "states"))
    check_range("units", units, 0, np.iinfo(np.int32).max)
    stay, advance = as_weights("stay", stay), as_weights("advance", advance)
    for name, weights in ("stay", stay), ("advance", advance):
        if weights.ndim:
            check_shapes(("units", units, "states"), (name, weights, "states"))
    xp = jnp if is_traced(stay) or is_traced(advance) else np
    states = np.arange(len(units))
    stay, advance = xp.broadcast_to(stay, len(units)), xp.broadcast_to(advance, len(units))
    return from_arcs(
        units,
        np.concatenate([states, states[:-1]]),
        np.concatenate([states, states[1:]]),
        xp.concatenate([stay, advance[:-1]]),
        initial=np.where(states == 0, 0, -np.inf),
        final=xp.where(states == len(units) - 1, advance, -np.inf),
    )


def ctc_graph(labels: Array, num_labels: Array, *, blank: int = 0) -> Graph:
    """A CTC graph for each item of `labels` [batch, labels], of which `num_labels` [batch] count.

    State `2 * i + 1` reads label `i`, and the even states read `blank`.

    >>> ctc_graph([[3, 3, 1]], [3]).units.tolist()
    [[0, 3, 0, 3, 0, 1, 0]]
    """
    labels, num_labels = as_integers("labels", labels), as_integers("num_labels", num_labels)
    check_shapes(("labels", labels, "batch labels"), ("num_labels", num_labels, "batch"))
    check_range("num_labels", num_labels, 0, labels.shape[1])
    xp = np if isinstance(labels, np.ndarray) and isinstance(num_labels, np.ndarray) else jnp
    states = np.arange(2 * labels.shape[1] + 1, dtype=np.int32)
    last = 2 * num_labels[:, None]
    inside = states[None] <= last
    doubled = xp.pad(xp.repeat(labels, 2, axis=1), [(0, 0), (0, 1)])
    units = xp.where(inside & (states[None] % 2 == 1), doubled, blank)

    # Stay, advance, or skip the blank between two labels that differ.
    sources = np.concatenate([states, states[:-1], states[1:-2:2]])
    targets = np.concatenate([states, states[1:], states[3::2]])
    skips = inside[:, 3::2] & (labels[:, 1:] != labels[:, :-1])
    allowed = xp.concatenate([inside, inside[:, 1:], skips], axis=1)

    def log(mask: Array) -> Array:
        return xp.where(mask, np.float32(0), np.float32(-np.inf))

    return Graph(
        units,
        xp.broadcast_to(sources, allowed.shape),
        xp.broadcast_to(targets, allowed.shape),
        log(allowed),
        log(inside & (states[None] < 2)),
        log(inside & (states[None] >= last - 1)),
        Structure(),
    )
