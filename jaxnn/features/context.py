"""What a frame's neighbours add: windows and deltas."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxnn.features.blocks import blockwise, repeat_edges

_MARGIN = 4  # The frames that `deltas` reads on each side, by default.


def windows(frames: ArrayLike, centres: ArrayLike, context: int) -> jax.Array:
    """The frames within `context` of each centre, side by side: [*centres, (2 context + 1) dim].

    Call it inside a compiled step, so that the windows of a corpus are never stored. Windows
    that reach past an end of `frames` [frames, dim] repeat the frame at that end.

    >>> windows(np.arange(4)[:, None], np.array([0, 2]), context=1).tolist()
    [[0, 0, 1], [1, 2, 3]]
    """
    centres = jnp.asarray(centres)
    indices = jnp.add.outer(centres, jnp.arange(-context, context + 1))
    return jnp.take(jnp.asarray(frames), indices, axis=0, mode="clip").reshape(*centres.shape, -1)


def deltas(frames: ArrayLike, order: int = 2, reach: int = 2) -> jax.Array:
    """`frames` [frames, dim] with its first `order` slopes appended, as Kaldi computes them.

    >>> deltas(np.arange(9.0)[:, None], order=1)[4].round(3).tolist()
    [4.0, 1.0]
    """
    frames = jnp.asarray(frames)
    count, margin = len(frames), order * reach
    padded = jnp.pad(frames, ((margin, margin), (0, 0)), mode="edge")
    slope = np.arange(-reach, reach + 1) / np.sum(np.arange(-reach, reach + 1) ** 2)
    parts, taps = [frames], np.ones(1)
    for _ in range(order):
        taps = np.convolve(taps, slope)
        shifts = enumerate(taps.tolist(), margin - len(taps) // 2)
        parts.append(jnp.asarray(sum(tap * padded[at : at + count] for at, tap in shifts)))
    return jnp.concatenate(parts, axis=1)


def all_deltas(sequences: Sequence[np.ndarray], basis: np.ndarray) -> list[np.ndarray]:
    """`deltas(frames @ basis)` for sequences of any lengths, with one compilation."""
    padded = [repeat_edges(frames, _MARGIN, _MARGIN) for frames in sequences]
    counts = [len(frames) for frames in sequences]
    compute = partial(_inner_deltas, jax.device_put(basis))
    return blockwise(compute, padded, counts, span=2 * _MARGIN + 1, blocks=(512, 2048))


@jax.jit
def _inner_deltas(basis: jax.Array, frames: jax.Array) -> jax.Array:
    return deltas(frames @ basis)[_MARGIN:-_MARGIN]
