import functools

import jax
import numpy as np
import pytest

from jaxnn import hmm


def _random_graph(rng, states, arcs, units=3, nulls=0.3):
    """Any topology: null states three deep, parallel arcs, hard zeros, states out of reach."""
    reads = np.where(rng.random(states) < nulls, -1, rng.integers(units, size=states))
    sources, targets = rng.integers(states, size=(2, arcs))
    rank = rng.integers(3, size=states)
    keep = (reads[sources] >= 0) | (reads[targets] >= 0) | (rank[sources] < rank[targets])

    def weights(size, zeros):
        return np.where(rng.random(size) < zeros, -np.inf, rng.normal(size=size))

    return hmm.from_arcs(
        reads,
        sources[keep],
        targets[keep],
        weights(keep.sum(), 0.1),
        initial=weights(states, 0.4),
        final=weights(states, 0.4),
    )


def _all_paths(graph, scores):
    """Every path that has a finite score, as (score, states, arcs), null states included."""

    def extend(state, frame, score, states, arcs):
        if graph.units[state] >= 0:
            if frame == len(scores):
                return
            score, frame = score + float(scores[frame, graph.units[state]]), frame + 1
        if score == -np.inf:
            return
        states = [*states, state]
        if frame == len(scores) and graph.final[state] > -np.inf:
            yield score + float(graph.final[state]), states, arcs
        for arc in np.flatnonzero(graph.sources == state):
            weight = float(graph.weights[arc])
            yield from extend(graph.targets[arc], frame, score + weight, states, [*arcs, arc])

    for state, weight in enumerate(graph.initial):
        yield from extend(state, 0, float(weight), [], [])


def _forward_backward(transitions, initial, final, scores):
    """The textbook recursion, on logs in float64."""
    alpha, beta = np.zeros((2, *scores.shape))
    alpha[0], beta[-1] = initial + scores[0], final
    for t in range(1, len(scores)):
        alpha[t] = np.logaddexp.reduce(alpha[t - 1][:, None] + transitions, 0) + scores[t]
        beta[-t - 1] = np.logaddexp.reduce(transitions + scores[-t] + beta[-t], 1)
    total = np.logaddexp.reduce(alpha[-1] + final)
    return np.exp(alpha + beta - total), total


@functools.cache
def _compiled(function, *static):
    """An engine's function. The kernels stay on the CPU where the default device is another."""
    jitted = jax.jit(functools.partial(function, *static))

    def call(*inputs):
        on_host = function.__module__ == "jaxnn.hmm.cpu"
        with jax.default_device(jax.devices("cpu" if on_host else None)[0]):
            return jax.device_get(jitted(*inputs))

    return call


@pytest.fixture(scope="session")
def compiled():
    return _compiled


@pytest.fixture(scope="session")
def forward_backward():
    return _forward_backward


@pytest.fixture(scope="session")
def random_graph():
    return _random_graph


@pytest.fixture(scope="session")
def all_paths():
    return _all_paths
