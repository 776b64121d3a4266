"""A graph is a pytree of arrays: states that read scores, and weighted arcs between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.errors import InputError
from jaxnn.hmm.checks import Array, as_integers, as_weights, check_range, check_shapes, is_traced


@jax.tree_util.register_static
@dataclass(frozen=True)
class Structure:
    """What compiled code must know of a graph besides its shapes."""

    depth: int = 0  # The most null states that a path can cross between two frames.
    fan: int = 4  # No state has more arcs in, or more out. A power of two, so that few compile.


class Graph(NamedTuple):
    """States and arcs, as `from_arcs` describes them. After `stack` each array has a batch axis.

    To learn transitions, differentiate through `graph._replace(weights=...)`. The same goes for
    `initial` and `final`. To change the arcs, or which states are null, build a new graph.
    """

    units: Array  # int32 [states]
    sources: Array  # int32 [arcs]
    targets: Array  # int32 [arcs]
    weights: Array  # float32 [arcs]
    initial: Array  # float32 [states]
    final: Array  # float32 [states]
    structure: Structure

    @property
    def arrays(self) -> tuple[Array, ...]:
        """Every field but `structure`."""
        return self[:-1]

    def item(self, index: int) -> "Graph":
        """One graph of a batch, with its padding."""
        if self.units.ndim == 1:
            raise InputError("this is one graph, not a batch")
        return jax.tree.map(lambda array: array[index], self)


def from_arcs(
    units: Array, sources: Array, targets: Array, weights: Array, *, initial: Array, final: Array
) -> Graph:
    """A graph from its states and arcs, built on the host.

    A path starts in any state, with the weight `initial[state]`, follows arcs, and ends with the
    weight `final[state]`. Each state on it takes one frame and reads column `units[state]` of the
    scores, except that a *null* state, whose unit is -1, takes none. Null states must not form a
    cycle. Weights are natural logs, with -inf for "no". Arcs may be parallel.

    >>> no = -np.inf
    >>> graph = from_arcs([4, 7], [0, 0, 1], [0, 1, 1], [-1, -1, 0], initial=[0, no], final=[no, 0])
    >>> graph.targets
    array([0, 1, 1], dtype=int32)
    """
    units = np.array(as_integers("units", units))
    sources = np.array(as_integers("sources", sources))
    targets = np.array(as_integers("targets", targets))
    weights = as_weights("weights", weights)
    initial, final = as_weights("initial", initial), as_weights("final", final)
    check_shapes(
        ("units", units, "states"),
        ("sources", sources, "arcs"),
        ("targets", targets, "arcs"),
        ("weights", weights, "arcs"),
        ("initial", initial, "states"),
        ("final", final, "states"),
    )
    if not len(units):
        raise InputError("a graph needs at least one state")
    check_range("units", units, -1, np.iinfo(np.int32).max)
    check_range("sources", sources, 0, len(units) - 1)
    check_range("targets", targets, 0, len(units) - 1)
    fan = max(np.bincount(ends, minlength=1).max() for ends in (sources, targets))
    structure = Structure(_null_depth(units, sources, targets), _bucket(int(fan), Structure.fan))
    return Graph(units, sources, targets, weights, initial, final, structure)


def stack(graphs: Sequence[Graph], *, states: int | None = None, arcs: int | None = None) -> Graph:
    """A graph for each item of a batch, padded to one size with states that no path can enter.

    Unless `states` and `arcs` name the size, it is a power of two of states, with four times as
    many arcs or a further power of two, so that a whole corpus needs few compilations.

    >>> from jaxnn.hmm import chain
    >>> stack([chain([0, 1]), chain([2, 0, 1])]).units.shape
    (2, 64)
    """
    if not graphs or any(graph.units.ndim != 1 for graph in graphs):
        raise InputError("stack needs one or more graphs that are not stacked already")
    most_states = max(len(graph.units) for graph in graphs)
    most_arcs = max(len(graph.sources) for graph in graphs)
    states = _bucket(most_states, 64) if states is None else states
    arcs = _bucket(most_arcs, 4 * states) if arcs is None else arcs
    if states < most_states or arcs < most_arcs:
        raise InputError(
            f"{states} states and {arcs} arcs are too few for graphs "
            f"of up to {most_states} states and {most_arcs} arcs"
        )

    def padded(name: str, size: int, fill: float) -> Array:
        rows = [getattr(graph, name) for graph in graphs]
        if any(map(is_traced, rows)):
            return jnp.stack([jnp.pad(r, (0, size - len(r)), constant_values=fill) for r in rows])
        table = np.full((len(rows), size), fill, rows[0].dtype)
        for index, row in enumerate(rows):
            table[index, : len(row)] = row
        return table

    return Graph(
        padded("units", states, -1),
        padded("sources", arcs, 0),
        padded("targets", arcs, 0),
        padded("weights", arcs, -np.inf),
        padded("initial", states, -np.inf),
        padded("final", states, -np.inf),
        Structure(
            max(graph.structure.depth for graph in graphs),
            max(graph.structure.fan for graph in graphs),
        ),
    )


def _bucket(size: int, smallest: int) -> int:
    while smallest < size:
        smallest *= 2
    return smallest


def _null_depth(units: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> int:
    null = units < 0
    inner = null[sources] & null[targets]
    sources, targets = sources[inner], targets[inner]
    depth = 0
    while null.any():  # Each pass drops the null states that no remaining null state leads to.
        deeper = np.zeros_like(null)
        deeper[targets[null[sources]]] = True
        if (deeper == null).all():
            raise InputError(f"null states form a cycle, at or before state {null.argmax()}")
        null, depth = deeper, depth + 1
    return depth
