"""Knowledge distillation: a network also learns the posteriors of a better one, its teacher."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.acoustic import Examples, Hybrid

_DRAWS = 8  # From each frame's posteriors. They take far less room than the posteriors would.
_PIECE = 8192  # The frames that the teacher hears in one call.


def with_teacher(
    examples: Sequence[Examples], teacher: Hybrid, heard: Sequence[Examples], seed: int = 0
) -> list[Examples]:
    """`examples` with the alignments of `heard`, and with soft targets from the teacher.

    `heard` holds the same shards in the teacher's own features, as `train_on_encoder` gives them.
    """
    taught = []
    for number, (own, other) in enumerate(zip(examples, heard, strict=True)):
        frames = other.frames()[:, -1]
        padded = np.pad(frames, [(0, -len(frames) % _PIECE), (0, 0)], "edge")
        pieces = padded.reshape(-1, _PIECE, frames.shape[1])
        keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), number), len(pieces))
        draws = [_drawn(teacher, piece, key) for piece, key in zip(pieces, keys, strict=True)]
        soft = np.concatenate(draws)[: len(frames)]
        taught.append(own._replace(units=other.units, soft=partial(np.asarray, soft)))
    return taught


@jax.jit
def _drawn(teacher: Hybrid, frames: jax.Array, key: jax.Array) -> jax.Array:
    """Units [frames, draws] at evenly spaced quantiles, which is systematic sampling."""
    totals = jnp.exp(teacher.log_posteriors(frames.astype(jnp.float32))).cumsum(axis=1)
    quantiles = (jnp.arange(_DRAWS)[None] + jax.random.uniform(key, (len(frames), 1))) / _DRAWS
    return (totals[:, None, :-1] < quantiles[..., None]).sum(axis=2, dtype=jnp.int16)
