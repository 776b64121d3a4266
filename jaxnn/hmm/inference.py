"""The best path through a graph."""

from typing import NamedTuple

import jax
import numba
import numpy as np

from jaxnn.hmm.graph import Graph


class Path(NamedTuple):
    states: jax.Array  # int32 [batch, frames]: -1 past the length, and where no path exists
    score: jax.Array  # [batch]: -inf where no path exists


@numba.njit(cache=True, nogil=True)
def _best(units, sources, targets, weights, initial, final, scores, states):  # type: ignore[no-untyped-def]
    frames, size = len(scores), len(units)
    live = weights > -np.inf
    emitting = np.flatnonzero(live & (units[targets] >= 0))
    null = np.flatnonzero(live & (units[targets] < 0))
    src, dst, wgt = (
        sources[emitting].astype(np.uint32),
        targets[emitting].astype(np.uint32),
        weights[emitting],
    )
    alpha = np.full((frames + 1, size), -np.inf, np.float32)
    for t in range(frames + 1):
        now, before = alpha[t], alpha[max(t - 1, 0)]
        if t < 2:
            for s in range(size):
                if (units[s] >= 0) == (t == 1):
                    now[s] = initial[s]
        if t:
            for a in range(len(src)):
                now[dst[a]] = max(now[dst[a]], before[src[a]] + wgt[a])
            for s in range(size):
                if units[s] >= 0:
                    now[s] += scores[t - 1, units[s]]
        again = True
        while again:
            again = False
            for a in null:
                if now[sources[a]] + weights[a] > now[targets[a]]:
                    now[targets[a]] = now[sources[a]] + weights[a]
                    again = True
    s = np.argmax(alpha[frames] + final)
    score, t = alpha[frames, s] + final[s], frames
    while t and score > -np.inf:
        if units[s] >= 0:
            t -= 1
            states[t] = s
        best, source = -np.inf, s
        for a in range(len(targets)):
            if targets[a] == s and alpha[t, sources[a]] + weights[a] > best:
                best, source = alpha[t, sources[a]] + weights[a], sources[a]
        s = source
    return score


def _on_host(graph: Graph, scores: np.ndarray, lengths: np.ndarray) -> Path:
    graph, scores, lengths = jax.tree.map(np.asarray, (graph, scores, lengths))
    states, score = np.full(scores.shape[:2], -1, np.int32), np.zeros(len(scores), np.float32)
    for item, length in enumerate(lengths):
        own = [array[item] if array.ndim == 2 else array for array in graph]
        score[item] = _best(*own, scores[item, :length], states[item])
    return Path(states, score)


@jax.jit
def viterbi(graph: Graph, scores: jax.Array, lengths: jax.Array) -> Path:
    """The best path for each item of `scores`, which is [batch, frames, units]."""
    shapes = Path(
        jax.ShapeDtypeStruct(scores.shape[:2], np.int32),
        jax.ShapeDtypeStruct(scores.shape[:1], np.float32),
    )
    return jax.pure_callback(_on_host, shapes, graph, scores, lengths, vmap_method="sequential")
