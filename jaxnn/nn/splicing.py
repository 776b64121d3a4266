"""The TDNN's layer: a dense layer over three rows that lie `shift` apart.

That is a convolution with three taps, so Winograd's minimal filtering F(4, 3) applies (Lavin and
Gray, 2016): four outputs come from six matrix products in place of twelve, and so do both
gradients. It rounds a few times worse, and rounding crosses from one output to its neighbours.
"""

import functools
import operator
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jaxnn.nn.layers import Dense, dense

# Six inputs and three taps are evaluated at 0, ±1, ±2 and ∞; their products give four outputs.
_FROM_INPUTS = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_FROM_TAPS = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
_TO_OUTPUTS = (
    (1, 1, 1, 1, 1, 0),
    (0, 1, -1, 2, -2, 0),
    (0, 1, 1, 4, 4, 0),
    (0, 1, -1, 8, -8, 1),
)


def splice(layer: Dense, rows: jax.Array, shift: int) -> jax.Array:
    """[rows, ..., inputs] -> [rows - 2 * shift, ..., outputs]; weights [3 * inputs, outputs]."""
    taps = [rows[: -2 * shift], rows[shift:-shift], rows[2 * shift :]]
    return dense(layer, rows.__array_namespace__().concatenate(taps, axis=-1))


def splice_for_training(layer: Dense, rows: jax.Array, shift: int) -> jax.Array:
    """`splice` up to rounding, by whichever way is faster."""
    outputs = len(rows) - 2 * shift
    padded = outputs + -outputs % (4 * shift)
    large = outputs >= 256 and min(rows.shape[1], len(layer["bias"])) >= 128
    if not (large and padded <= 1.4 * outputs and rows.ndim == 2 and rows.dtype.itemsize >= 4):
        return splice(layer, rows, shift)
    # Accelerators round their products too coarsely for Winograd's transforms.
    cpu, default = (functools.partial(way, shift=shift) for way in (winograd, splice))
    return jax.lax.platform_dependent(layer, rows, cpu=cpu, default=default)


def winograd(layer: Dense, rows: jax.Array, shift: int) -> jax.Array:
    """`splice` with half of the multiplications."""
    outputs, width = len(rows) - 2 * shift, rows.shape[1]
    tiles = -(-outputs // (4 * shift))
    spare = (tiles + 1) * 4 * shift - len(rows)
    tiled = jnp.pad(rows, ((0, spare), (0, 0))).reshape(tiles + 1, 4, shift, width)
    phases = jnp.split(tiled, 4, axis=1)
    inputs = _mix(_FROM_INPUTS, [*(phase[:-1] for phase in phases), phases[0][1:], phases[1][1:]])
    taps = _mix(_FROM_TAPS, jnp.split(layer["weights"], 3))
    # Six plain products run faster than one batched product.
    products = [
        (part.reshape(-1, width) @ tap).reshape(tiles, shift, -1)
        for part, tap in zip(inputs, taps, strict=True)
    ]
    result = jnp.stack(_mix(_TO_OUTPUTS, products), axis=1).reshape(tiles * 4 * shift, -1)
    return result[:outputs] + layer["bias"][None]


def _mix(matrix: Sequence[Sequence[float]], parts: Sequence[jax.Array]) -> list[jax.Array]:
    """`matrix @ parts`, leaving out the zeros."""
    return [
        functools.reduce(
            operator.add,
            (part if c == 1 else c * part for c, part in zip(row, parts, strict=True) if c),
        )
        for row in matrix
    ]
