"""Convolutions over the steps of [..., steps, features], as matrix products.

On a CPU, XLA's products are several times faster than its convolutions. The weights of a layer are
[kernel * inputs, outputs], with the earliest tap first. Given NumPy's arrays, `windows`,
`pad_steps` and `convolve_groups` keep to NumPy, so they also serve the layers of `nn.int8`.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.nn.attention import project
from jaxnn.nn.layers import Dense
from jaxnn.nn.network import Params


def windows(rows: jax.Array, kernel: int, stride: int = 1) -> jax.Array:
    """Every `stride`th run of `kernel` steps, joined: [..., windows, kernel * features].

    >>> windows(jnp.arange(5)[:, None], 3, 2).tolist()
    [[0, 1, 2], [2, 3, 4]]
    """
    span = rows.shape[-2] - kernel + 1
    taps = [rows[..., at : at + span : stride, :] for at in range(kernel)]
    return rows.__array_namespace__().concatenate(taps, -1)


def pad_steps(rows: jax.Array, before: int, after: int) -> jax.Array:
    widths = [*[(0, 0)] * (rows.ndim - 2), (before, after), (0, 0)]
    return rows.__array_namespace__().pad(rows, widths)


def convolve(layer: Dense, rows: jax.Array, stride: int = 1) -> jax.Array:
    """A convolution with no padding."""
    weights = layer["weights"]
    kernel = len(weights) // rows.shape[-1]
    return project(layer, windows(rows.astype(weights.dtype), kernel, stride))


def grouped_layer(weights: Any, bias: Any) -> Params:
    """The layer for `convolve_groups`, from weights [groups, kernel, inputs, outputs]."""
    groups, kernel, inputs, outputs = weights.shape
    sets = _sets(kernel)
    weights = weights.reshape(groups, -1, sets, inputs, outputs).swapaxes(2, 3)
    return {
        "groups": [{"weights": own.reshape(-1, sets * outputs)} for own in weights],
        "bias": bias,
    }


def convolve_groups(layer: Params, rows: jax.Array, kernel: int) -> jax.Array:
    """A long convolution of [batch, steps, features] in groups of features, with no padding.

    Whole windows would be too large to store. So a window holds only every eighth step, it is
    multiplied by each of eight interleaved sets of taps, and the results are shifted and added.
    """
    numpy, sets, steps = rows.__array_namespace__(), _sets(kernel), rows.shape[1] - kernel + 1
    places = np.add.outer(np.arange(steps + sets - 1), np.arange(0, kernel, sets))
    shape, totals = (len(rows), len(places)), []
    for own, part in zip(layer["groups"], numpy.split(rows, len(layer["groups"]), 2), strict=True):
        products = project(own, part[:, places].reshape(*shape, -1)).reshape(*shape, sets, -1)
        totals.append(sum(products[:, at : at + steps, at] for at in range(sets)))
    return numpy.concatenate(totals, axis=-1) + layer["bias"][None, None]


def _sets(kernel: int) -> int:
    return math.gcd(kernel, 8)


def convolve_channels(layer: Dense, rows: jax.Array) -> jax.Array:
    """A depthwise convolution of [batch, steps, features] with no padding.

    Each feature has taps of its own, and the weights are [kernel, features].
    """
    weights = layer["weights"]
    steps = rows.shape[1] - len(weights) + 1

    # On a CPU, the gradient of a loop is four times as fast as that of the same sum written out.
    @jax.checkpoint  # Otherwise each slice would be stored for the gradient.
    def add(at: jax.Array, total: jax.Array) -> jax.Array:
        tap = jax.lax.dynamic_slice_in_dim(weights, at, 1)[None]
        return total + tap * jax.lax.dynamic_slice_in_dim(rows, at, steps, axis=1)

    start = jnp.zeros_like(rows[:, :steps]) + layer["bias"][None, None]
    return jax.lax.fori_loop(0, len(weights), add, start)
