"""A graph is a pytree of arrays: states that read scores, and weighted arcs between them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxnn.errors import InputError


class Graph(NamedTuple):
    """The arrays that `from_arcs` was given. After `stack` each has a leading batch axis."""

    units: np.ndarray  # int32 [states]: the column of the scores that a state reads, or -1
    sources: np.ndarray  # int32 [arcs]
    targets: np.ndarray  # int32 [arcs]
    weights: np.ndarray  # float32 [arcs]
    initial: np.ndarray  # float32 [states]
    final: np.ndarray  # float32 [states]


def from_arcs(
    units: ArrayLike,
    sources: ArrayLike,
    targets: ArrayLike,
    weights: ArrayLike,
    *,
    initial: ArrayLike,
    final: ArrayLike,
) -> Graph:
    """A graph from its states and arcs. All weights are natural logs."""
    return Graph(
        *(np.asarray(array, np.int32) for array in (units, sources, targets)),
        *(np.asarray(array, np.float32) for array in (weights, initial, final)),
    )


def stack(graphs: Sequence[Graph], *, states: int | None = None, arcs: int | None = None) -> Graph:
    """A graph for each item, padded to `states` and `arcs` or else to a coarse size."""
    most_states = max(len(graph.units) for graph in graphs)
    most_arcs = max(len(graph.sources) for graph in graphs)
    states = states or max(64, 1 << (most_states - 1).bit_length())
    arcs = arcs or max(3 * states, 1 << (most_arcs - 1).bit_length())
    if states < most_states or arcs < most_arcs:
        raise InputError(f"{most_states} states and {most_arcs} arcs exceed {states} and {arcs}")
    sizes = states, arcs, arcs, arcs, states, states
    fills = 0, 0, 0, -np.inf, -np.inf, -np.inf
    fields = []
    for rows, size, fill in zip(zip(*graphs, strict=True), sizes, fills, strict=True):
        fields.append(np.full((len(rows), size), fill, rows[0].dtype))
        for padded, row in zip(fields[-1], rows, strict=True):
            padded[: len(row)] = row
    return Graph(*fields)
