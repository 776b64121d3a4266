"""A graph's arcs as padded tables of predecessors, so that a step gathers and never scatters.

One table has a column for each state, as tall as the most arcs into any. Where that would be mostly
padding, a state with many arcs takes several short columns, and further tables add those up.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxnn.hmm.graph import Graph
from jaxnn.hmm.semirings import Semiring

_HEIGHT = 8  # Of the tables, when there are several.


class Tables(NamedTuple):
    # For each table, indices into the output of the one before, and weights: [height, columns].
    levels: tuple[tuple[jax.Array, jax.Array], ...]

    @classmethod
    def of(cls, graph: Graph) -> "Tables":
        size, fan = len(graph.units), graph.structure.fan
        # Leave out arcs of -inf, such as padding. One is appended so that no array is empty.
        weights = jnp.pad(graph.weights, (0, 1), constant_values=-jnp.inf)
        targets = jnp.where(weights == -jnp.inf, size, jnp.pad(graph.targets, (0, 1)))
        order = jnp.argsort(targets)
        places, weights = jnp.pad(graph.sources, (0, 1))[order], weights[order]
        counts, levels = jnp.bincount(targets, length=size), []
        while True:  # `places` and `weights` are sorted by state, and state i has `counts[i]`.
            last = fan <= 2 * _HEIGHT or fan * size <= _HEIGHT * len(places)
            height, stops = fan if last else _HEIGHT, counts.cumsum()
            firsts = stops - counts
            if not last:
                widths, columns = -(-counts // height), size + len(places) // height
                firsts -= height * (widths.cumsum() - widths)
                firsts, stops = jnp.stack([firsts, stops]).repeat(
                    widths, axis=1, total_repeat_length=columns
                )
                firsts += height * jnp.arange(columns)
            cells = firsts[None] + jnp.arange(height)[:, None]
            table = places.at[cells].get(mode="clip"), weights.at[cells].get(mode="clip")
            levels.append((table[0], jnp.where(cells < stops[None], table[1], -jnp.inf)))
            if last:
                return cls(tuple(levels))
            places, weights = jnp.arange(columns), jnp.zeros_like(weights, shape=columns)
            counts, fan = widths, -(-fan // height)

    def arrive(self, plus: Semiring, values: jax.Array) -> jax.Array:
        """For each state, the sum over its arcs of the source's value and the arc's weight."""
        for places, weights in self.levels:
            values = plus(values.at[places].get(mode="clip", wrap_negative_indices=False) + weights)
        return values
