"""The built-in networks that read whole sequences: the LSTM and the Conformer.

Each has a convolutional front end, a stack of its own layers, and a dense output layer. Its
parameters are `{"front_end", "layers", "output"}`, each a list. Equal arguments give the very same
`Network`, so that whatever was compiled for it is found again.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxnn.errors import InputError
from jaxnn.nn.architectures import checked_counts, checked_rate, checked_widths
from jaxnn.nn.attention import project
from jaxnn.nn.conformer_block import conformer_block, init_conformer_block
from jaxnn.nn.convolution import convolve, pad_steps
from jaxnn.nn.layers import Dense, drop, init_dense, rms_normalise
from jaxnn.nn.network import Network, Padded, Params, check_padded
from jaxnn.nn.recurrent import init_lstm, lstm_layer


def lstm(
    sizes: Sequence[int],
    *,
    layers: int = 2,
    bidirectional: bool = True,
    strides: Sequence[int] = (1,),
    bottleneck: int | None = None,
    dropout: float = 0.0,
) -> Network:
    """An LSTM: `Padded` [batch, steps, features] -> [batch, steps, classes].

    Args:
        sizes: The features, the width and the classes. Two directions get half of the width each.
        layers: The number of recurrent layers.
        bidirectional: Whether each layer also reads the sequence backwards.
        strides: One for each convolution of the front end. With stride s, it reads s steps on each
            side of every sth step, and turns n steps into n / s, rounded up.
        bottleneck: The width of a linear layer to put before the last one.
        dropout: The share of each layer's outputs to drop in training.

    >>> network = lstm([13, 32, 10], strides=[2])
    >>> inputs = Padded(jnp.ones((2, 21, 13)), jnp.array([21, 8]))
    >>> jax.eval_shape(network.apply, jax.eval_shape(network.init, jax.random.key(0)), inputs).shape
    (2, 11, 10)
    """
    layer = _Recurrent(1 + bool(bidirectional))
    return _checked(layer, layer.directions, sizes, layers, strides, bottleneck, dropout)


def conformer(
    sizes: Sequence[int],
    *,
    layers: int = 4,
    heads: int = 4,
    kernel: int = 15,
    strides: Sequence[int] = (1,),
    bottleneck: int | None = None,
    dropout: float = 0.0,
) -> Network:
    """A Conformer: `Padded` [batch, steps, features] -> [batch, steps, classes].

    Each of the `layers` has `heads` heads of attention, which share the width, and a depthwise
    convolution over `kernel` steps. The other arguments are those of `lstm`.

    >>> conformer([13, 32, 10]).takes_lengths
    True
    """
    layer = _Conformer(*checked_counts("heads and kernel", (heads, kernel)))
    return _checked(layer, layer.heads, sizes, layers, strides, bottleneck, dropout)


def front_end(layers: Sequence[Dense], strides: Sequence[int], inputs: Padded) -> Padded:
    """Convolutions that each end in SiLU and RMS normalisation, and may shorten the sequences."""
    for layer, stride in zip(layers, strides, strict=True):
        rows = convolve(layer, pad_steps(inputs.zeroed(), stride, stride), stride)
        inputs = Padded(rms_normalise(jax.nn.silu(rows)), -(-inputs.lengths // stride))
    return inputs


class _Recurrent(NamedTuple):
    directions: int

    def init(self, key: jax.Array, width: int) -> Params:
        keys = jax.random.split(key, self.directions)
        return [init_lstm(key, width, width // self.directions) for key in keys]

    def apply(
        self, params: Params, inputs: Padded, rate: float, key: jax.Array | None
    ) -> jax.Array:
        rows, mask = inputs.values.swapaxes(0, 1), inputs.mask().T
        outputs = [lstm_layer(own, rows, mask, index == 1) for index, own in enumerate(params)]
        return drop(jnp.concatenate(outputs, axis=-1), rate, key, 0).swapaxes(0, 1)


class _Conformer(NamedTuple):
    heads: int
    kernel: int

    def init(self, key: jax.Array, width: int) -> Params:
        return init_conformer_block(key, width, self.kernel)

    def apply(
        self, params: Params, inputs: Padded, rate: float, key: jax.Array | None
    ) -> jax.Array:
        return conformer_block(params, inputs, self.heads, rate, key)


def _checked(
    layer: _Recurrent | _Conformer,
    parts: int,
    sizes: Sequence[int],
    depth: int,
    strides: Sequence[int],
    bottleneck: int | None,
    dropout: float,
) -> Network:
    widths = checked_widths(sizes, bottleneck)
    if len(sizes) != 3 or widths[1] % parts:
        raise InputError(
            f"sizes must be (features, width, classes), with a width that {parts} divides, "
            f"not {list(sizes)}"
        )
    if not len(strides):
        raise InputError("strides must hold at least one number: [1] keeps every step")
    depth, *steps = checked_counts("layers and strides", (depth, *strides))
    return _network(layer, widths, depth, tuple(steps), checked_rate(dropout))


@functools.lru_cache(maxsize=128)
def _network(
    layer: _Recurrent | _Conformer,
    widths: tuple[int, ...],
    depth: int,
    strides: tuple[int, ...],
    dropout: float,
) -> Network:
    features, width = widths[:2]

    def init(key: jax.Array) -> Params:
        own, others = jax.random.split(key)
        shapes = [((2 * s + 1) * (width if i else features), width) for i, s in enumerate(strides)]
        shapes += itertools.pairwise(widths[1:])
        ends = init_dense(own, shapes, [1.0] * len(shapes))
        # Under `vmap`, the draws of all the layers compile once.
        stack = jax.vmap(lambda key: layer.init(key, width))(jax.random.split(others, depth))
        layers = [jax.tree.map(lambda leaf, i=i: leaf[i], stack) for i in range(depth)]
        return {"front_end": ends[: len(strides)], "layers": layers, "output": ends[len(strides) :]}

    def forward(params: Params, inputs: Padded, key: jax.Array | None) -> list[jax.Array]:
        if (shape := check_padded(inputs).values.shape)[2:] != (features,):
            raise InputError(f"the network takes [batch, steps, {features}], not {list(shape)}")
        rows, lengths = front_end(params["front_end"], strides, inputs)
        outputs = [rows]
        for index, own in enumerate(params["layers"]):
            own_key = key if key is None else jax.random.fold_in(key, index)
            outputs.append(layer.apply(own, Padded(outputs[-1], lengths), dropout, own_key))
        for own in params["output"]:
            outputs.append(project(own, outputs[-1]))
        return outputs

    return Network(
        init=jax.jit(init),
        apply=jax.jit(lambda params, inputs: forward(params, inputs, None)[-1]),
        apply_training=lambda params, inputs, key: (forward(params, inputs, key)[-1], None),
        hidden=jax.jit(lambda params, inputs: forward(params, inputs, None)[:-1]),
        takes_lengths=True,
    )
