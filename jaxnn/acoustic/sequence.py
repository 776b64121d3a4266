"""Sequence training: the aligned units against every other sequence of units (lattice-free MMI).

The rivals are the paths of a bigram over units, counted in the alignments at the network's own
rate. It needs no lexicon and no lattices, and a chunk can begin and end anywhere in it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import hmm

_SCALE = 0.5  # Of the scores: about their weight for each step in decoding.
_BACK_OFF = 0.02  # The share of transitions that were never seen.
_ARCS_PER_UNIT = 24


class Rivals(NamedTuple):
    graph: hmm.Graph
    log_priors: np.ndarray

    @classmethod
    def fit(cls, alignments: Sequence[np.ndarray], log_priors: np.ndarray, stride: int) -> "Rivals":
        """The commonest transitions get arcs. The rest pass through one null state."""
        size = len(log_priors)
        pairs = np.concatenate(
            [one[:-stride] * np.int64(size) + one[stride:] for one in alignments]
        )
        pairs, counts = np.unique(pairs, return_counts=True)
        leaving = np.bincount(pairs // size, counts, size) + 1
        kept = np.sort(np.argsort(-counts, kind="stable")[: _ARCS_PER_UNIT * size])
        sources, targets = np.divmod(pairs[kept], size)
        shares = (1 - _BACK_OFF) * counts[kept] / leaving[sources]
        units, hub = np.arange(size), np.full(size, size)
        graph = hmm.from_arcs(
            np.append(units, -1),
            np.concatenate([sources, units, hub]),
            np.concatenate([targets, hub, units]),
            np.concatenate(
                [np.log(shares), np.log1p(-np.bincount(sources, shares, size)), log_priors]
            ),
            initial=np.append(log_priors, -np.inf),
            final=np.append(np.zeros(size), -np.inf),
        )
        return cls(graph, log_priors)

    def loss(self, logits: jax.Array, units: jax.Array) -> jax.Array:
        """The MMI loss [batch] of logits [batch, steps, units], up to a constant.

        `units` [batch, steps] is -1 between utterances, where all units score alike.
        """
        batch, steps = units.shape
        scores = _SCALE * (jax.nn.log_softmax(logits) - self.log_priors[None, None])
        scores = jnp.where(units[..., None] >= 0, scores, 0)
        ends = np.where(np.eye(steps)[[0, -1]], 0, -np.inf)
        step = np.arange(steps)
        line = hmm.from_arcs(
            step, step[:-1], step[1:], np.zeros(steps - 1), initial=ends[0], final=ends[1]
        )
        aligned = hmm.stack([line] * batch, states=steps, arcs=steps - 1)
        return hmm.mmi_loss(aligned._replace(units=jnp.maximum(units, 0)), self.graph, scores)
