"""Sequence training: the aligned units against every other sequence of units (lattice-free MMI).

The denominator holds the paths of a bigram over units, counted in the alignments at the
network's own rate. It needs no lexicon and no lattices, and a chunk can begin and end anywhere.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import hmm

_SCALE = 0.5  # Of the scores: about their weight for each step in decoding.


class Denominator(NamedTuple):
    bigram: hmm.Bigram
    log_priors: np.ndarray

    @classmethod
    def fit(
        cls, alignments: Sequence[np.ndarray], log_priors: np.ndarray, stride: int
    ) -> "Denominator":
        before = np.concatenate([one[:-stride] for one in alignments])
        after = np.concatenate([one[stride:] for one in alignments])
        return cls(hmm.Bigram.fit(before, after, log_priors), log_priors)

    def loss(self, logits: jax.Array, units: jax.Array) -> jax.Array:
        """The MMI loss [batch] of logits [batch, steps, units], up to a constant.

        `units` [batch, steps] is -1 between utterances, where all units score alike.
        """
        # A softmax's normaliser would be the same on every path, and cancel.
        scores = jnp.where(
            units[..., None] >= 0, _SCALE * (logits - self.log_priors[None, None]), 0
        )
        # A mask picks the aligned scores, since the gradient of indexing would be a scatter-add.
        aligned = jnp.where(units[..., None] == jnp.arange(scores.shape[2])[None, None], scores, 0)
        return self.bigram.log_total(scores) - aligned.sum(axis=(1, 2))
