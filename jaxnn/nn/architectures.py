"""The built-in networks: the single unit, the MLP and the TDNN."""

import functools
import itertools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from jaxnn.errors import InputError
from jaxnn.nn import layers
from jaxnn.nn.layers import Activation, Dense
from jaxnn.nn.network import Network

# (params, inputs, dropout key) -> the output of every layer, with the logits last.
_Forward = Callable[[list[Dense], jax.Array, jax.Array | None], list[jax.Array]]


def mlp(
    sizes: Sequence[int],
    *,
    activation: str | Activation = "relu",
    bottleneck: int | None = None,
    dropout: float = 0.0,
) -> Network:
    """A multilayer perceptron: [..., features] -> [..., classes]."""
    return _mlp(tuple(sizes), layers.find_activation(activation), bottleneck, dropout)


def tdnn(
    sizes: Sequence[int],
    *,
    dilations: Sequence[int],
    activation: str | Activation = "relu",
    bottleneck: int | None = None,
    dropout: float = 0.0,
) -> Network:
    """[batch, steps, features] -> [batch, steps - 2 * sum(dilations), classes].

    `sizes` is (features, width, classes), or (features, the input layer's width, a width for
    each dilation, classes).
    """
    if len(sizes) == 3:
        sizes = (sizes[0], *[sizes[1]] * (len(dilations) + 1), sizes[2])
    if len(sizes) != len(dilations) + 3:
        raise InputError(f"{len(dilations)} dilations need 3 or {len(dilations) + 3} sizes")
    return _tdnn(
        tuple(sizes), tuple(dilations), layers.find_activation(activation), bottleneck, dropout
    )


def _network(shapes: list[tuple[int, int]], activation: Activation, forward: _Forward) -> Network:
    @jax.jit
    def init(key: jax.Array) -> list[Dense]:
        keys = jax.random.split(key, len(shapes))
        return [layers.init_dense(key, *shape) for key, shape in zip(keys, shapes, strict=True)]

    return Network(
        init=init,
        apply=lambda params, inputs: forward(params, inputs, None)[-1],
        apply_training=lambda params, inputs, key: (forward(params, inputs, key)[-1], None),
        hidden=lambda params, inputs: forward(params, inputs, None)[:-1],
    )


def _widths(sizes: tuple[int, ...], bottleneck: int | None) -> tuple[int, ...]:
    return sizes if bottleneck is None else (*sizes[:-1], bottleneck, sizes[-1])


@functools.cache
def _mlp(
    sizes: tuple[int, ...], activation: Activation, bottleneck: int | None, dropout: float
) -> Network:
    def forward(params: list[Dense], inputs: jax.Array, key: jax.Array | None) -> list[jax.Array]:
        rows, outputs = inputs.reshape(-1, sizes[0]), []
        for index, layer in enumerate(params):
            rows = layers.dense(layer, rows)
            if index < len(sizes) - 2:
                rows = layers.drop(activation(rows), dropout, key, index)
            outputs.append(rows.reshape(*inputs.shape[:-1], rows.shape[-1]))
        return outputs

    return _network(list(itertools.pairwise(_widths(sizes, bottleneck))), activation, forward)


@functools.cache
def _tdnn(
    sizes: tuple[int, ...],
    dilations: tuple[int, ...],
    activation: Activation,
    bottleneck: int | None,
    dropout: float,
) -> Network:
    def forward(params: list[Dense], inputs: jax.Array, key: jax.Array | None) -> list[jax.Array]:
        batch = inputs.shape[0]
        rows, outputs = inputs.swapaxes(0, 1).reshape(-1, sizes[0]), []
        for index, layer in enumerate(params):
            if index == 0:
                rows = layers.rms_normalise(activation(layers.dense(layer, rows)))
                rows = layers.drop(rows, dropout, key, index)
            elif index <= len(dilations):
                shift = dilations[index - 1] * batch
                centre = rows[shift:-shift]
                spliced = jnp.concatenate([rows[: -2 * shift], centre, rows[2 * shift :]], axis=1)
                rows = layers.rms_normalise(activation(layers.dense(layer, spliced)))
                rows = layers.drop(rows, dropout, key, index)
                if rows.shape == centre.shape:
                    rows += centre
            else:
                rows = layers.dense(layer, rows)
            outputs.append(rows.reshape(-1, batch, rows.shape[-1]).swapaxes(0, 1))
        return outputs

    shapes = [
        (3 * inputs if 1 <= index <= len(dilations) else inputs, outputs)
        for index, (inputs, outputs) in enumerate(itertools.pairwise(_widths(sizes, bottleneck)))
    ]
    return _network(shapes, activation, forward)
