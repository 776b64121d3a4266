"""Random changes to normalised log-mel frames, for use inside a compiled training step."""

import jax
import jax.numpy as jnp
import numpy as np


def augment(key: jax.Array, frames: jax.Array, strength: float = 1.0) -> jax.Array:
    """`frames` [frames, bins] as another speaker and microphone might give them, partly masked.

    The frames must have about zero mean and unit variance, since a mask writes zeros.

    >>> augment(jax.random.key(0), jnp.ones((100, 40))).shape
    (100, 40)
    """
    count, bins = frames.shape
    draws = jax.random.uniform(key, (17,))
    signed = strength * (2 * draws - 1)
    bin_numbers = jnp.arange(bins)

    # A longer or shorter vocal tract moves the formants; the ends of the scale stay.
    moved = bin_numbers + 1.5 * signed[0] * jnp.sin(jnp.pi * bin_numbers / (bins - 1))
    warp = jnp.maximum(0, 1 - jnp.abs(bin_numbers[:, None] - moved[None, :]))
    ripples = np.cos(np.pi / bins * np.outer(np.arange(6), np.arange(bins) + 0.5))
    colour = 0.15 * signed[1:7] @ ripples.astype(np.float32)
    frames = (frames @ warp) * (1 + 0.15 * signed[7]) + colour[None]

    def kept(size: int, longest: float, draw: jax.Array) -> jax.Array:
        return jnp.abs(jnp.arange(size) - size * draw[0]) >= strength * longest / 2 * draw[1]

    keep_bins = kept(bins, bins / 5, draws[8:10]) & kept(bins, bins / 5, draws[10:12])
    keep_bins &= (bin_numbers < 0.725 * bins) | (draws[16] >= 0.1 * strength)  # A telephone.
    keep_frames = kept(count, 12, draws[12:14]) & kept(count, 12, draws[14:16])
    return frames * (keep_frames[:, None] & keep_bins[None, :])
