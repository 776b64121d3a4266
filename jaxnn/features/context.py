"""What a frame's neighbours add: windows and deltas."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxnn.features.blocks import repeat_edges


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
    return jnp.concatenate(_slopes(jnp.asarray(frames), order, reach), axis=1)


def host_deltas(frames: np.ndarray) -> np.ndarray:
    """`deltas` in NumPy, which needs no compilation and does not queue behind a device's work."""
    return np.concatenate(_slopes(frames, order=2, reach=2), axis=1)


def _slopes(frames: Any, order: int, reach: int) -> list[Any]:
    count, margin = len(frames), order * reach
    padded = repeat_edges(frames, margin, margin)
    slope = np.arange(-reach, reach + 1) / np.sum(np.arange(-reach, reach + 1) ** 2)
    parts, taps = [frames], np.ones(1)
    for _ in range(order):
        taps = np.convolve(taps, slope)
        shifts = enumerate(taps.tolist(), margin - len(taps) // 2)
        parts.append(sum(tap * padded[at : at + count] for at, tap in shifts))
    return parts
