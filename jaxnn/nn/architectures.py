"""The built-in networks: the single unit, the MLP and the TDNN.

The parameters of each are a list with one `{"weights", "bias"}` for each layer. Equal arguments
give the very same `Network`, so that whatever was compiled for it is found again.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from numbers import Integral

import jax
import jax.numpy as jnp

from jaxnn.errors import InputError
from jaxnn.nn.activations import Activation, find_activation, gain, linear
from jaxnn.nn.devices import is_split
from jaxnn.nn.layers import Dense, activate, dense, drop, init_dense
from jaxnn.nn.network import Network
from jaxnn.nn.splicing import splice, splice_for_training

# (params, inputs, a key in training or else None) -> the output of every layer.
_Forward = Callable[[list[Dense], jax.Array, jax.Array | None], list[jax.Array]]


def unit(features: int, *, activation: str | Activation = "sigmoid") -> Network:
    """One nonlinear unit, `activation(inputs @ weights + bias)`: [..., features] -> [..., 1].

    >>> network = unit(3)
    >>> network.apply(network.init(jax.random.key(0)), jnp.zeros(3))
    Array([0.5], dtype=float32)
    """
    return mlp([features, 1], output_activation=activation)


def mlp(
    sizes: Sequence[int],
    *,
    activation: str | Activation = "relu",
    output_activation: str | Activation = "linear",
    bottleneck: int | None = None,
    dropout: float = 0.0,
) -> Network:
    """A multilayer perceptron: [..., features] -> [..., classes].

    Args:
        sizes: The features, the width of each hidden layer, and the classes.
        activation: A name in `ACTIVATIONS`, or any elementwise function.
        output_activation: The same for the last layer. `cross_entropy` needs the default.
        bottleneck: The width of a linear layer to put before the last one.
        dropout: The share of each nonlinear hidden layer's outputs to drop in training.

    >>> network = mlp([39, 64, 10], bottleneck=8)
    >>> params = network.init(jax.random.key(0))
    >>> network.apply(params, jnp.ones((5, 39))).shape
    (5, 10)
    >>> [layer.shape for layer in network.hidden(params, jnp.ones((5, 39)))]
    [(5, 64), (5, 8)]
    """
    widths = checked_widths(sizes, bottleneck)
    hidden = [find_activation(activation)] * (len(sizes) - 2)
    narrow = [linear] * (len(widths) - len(sizes))
    activations = (*hidden, *narrow, find_activation(output_activation))
    return _mlp(widths, activations, len(hidden), checked_rate(dropout))


def tdnn(
    sizes: Sequence[int],
    *,
    dilations: Sequence[int],
    activation: str | Activation = "relu",
    bottleneck: int | None = None,
    dropout: float = 0.0,
) -> Network:
    """A time-delay network: [..., steps, features] -> [..., steps - 2 * sum(dilations), classes].

    A plain input layer comes first, and then a layer for each dilation d, which reads the steps
    (-d, 0, +d) of the layer below with no padding. Each ends in the activation and RMS
    normalisation, and a splicing layer adds its middle input where the widths match.

    `sizes` is (features, width, classes), or (features, the input layer's width, a width for each
    dilation, classes). The other arguments are those of `mlp`.

    >>> network = tdnn([13, 32, 10], dilations=[1, 3])
    >>> network.apply(network.init(jax.random.key(0)), jnp.ones((2, 20, 13))).shape
    (2, 12, 10)
    """
    if len(sizes) == 3:
        sizes = (sizes[0], *[sizes[1]] * (len(dilations) + 1), sizes[2])
    if len(sizes) != len(dilations) + 3:
        raise InputError(
            f"with {len(dilations)} dilations, sizes must be (features, width, classes) or "
            f"{len(dilations) + 3} numbers, not {list(sizes)}"
        )
    widths, dilations = checked_widths(sizes, bottleneck), checked_counts("dilations", dilations)
    return _tdnn(widths, dilations, find_activation(activation), checked_rate(dropout))


@functools.lru_cache(maxsize=128)
def _mlp(
    widths: tuple[int, ...], activations: tuple[Activation, ...], depth: int, dropout: float
) -> Network:
    def init(key: jax.Array) -> list[Dense]:
        scales = [1.0, *map(gain, activations[:-1])]
        return init_dense(key, list(itertools.pairwise(widths)), scales)

    def forward(params: list[Dense], inputs: jax.Array, key: jax.Array | None) -> list[jax.Array]:
        if inputs.shape[-1:] != widths[:1]:
            raise InputError(f"the MLP takes [..., {widths[0]}], not {list(inputs.shape)}")
        rows, outputs = inputs.reshape(-1, widths[0]), []
        for index, (layer, activation) in enumerate(zip(params, activations, strict=True)):
            rows = activation(dense(layer, rows))
            if index < depth:
                rows = drop(rows, dropout, key, index)
            outputs.append(rows.reshape(*inputs.shape[:-1], rows.shape[1]))
        return outputs

    return _network(init, forward, len(widths) - 1)


@functools.lru_cache(maxsize=128)
def _tdnn(
    widths: tuple[int, ...], dilations: tuple[int, ...], activation: Activation, dropout: float
) -> Network:
    depth, span = 1 + len(dilations), 1 + 2 * sum(dilations)

    def init(key: jax.Array) -> list[Dense]:
        shapes, scales, terms = list(itertools.pairwise(widths)), [1.0], 1
        for index, (inputs, outputs) in enumerate(shapes[1:depth], 1):
            shapes[index] = (3 * inputs, outputs)
            scales.append(1 / terms)  # A sum of that many normalised layers is that much larger.
            terms = terms + 1 if inputs == outputs else 1
        return init_dense(key, shapes, [*scales, 1 / terms, 1.0][: len(shapes)])

    def finish(
        params: list[Dense], rows: jax.Array, index: int, key: jax.Array | None
    ) -> jax.Array:
        return drop(activate(params[index], rows, activation), dropout, key, index)

    def splicing(
        params: list[Dense], rows: jax.Array, index: int, shift: int, key: jax.Array | None
    ) -> jax.Array:
        spliced = splice if key is None else splice_for_training
        middle, rows = rows[shift:-shift], spliced(params[index], rows, shift)
        rows = finish(params, rows, index, key)
        return rows + middle if rows.shape == middle.shape else rows

    def forward(params: list[Dense], inputs: jax.Array, key: jax.Array | None) -> list[jax.Array]:
        if inputs.ndim < 2 or inputs.shape[-1] != widths[0] or inputs.shape[-2] < span:
            raise InputError(
                f"the TDNN takes [..., {span} steps or more, {widths[0]}], not {list(inputs.shape)}"
            )
        leading = inputs.shape[:-2]

        def by_item(rows: jax.Array) -> jax.Array:
            return jnp.moveaxis(rows.reshape(-1, *leading, rows.shape[-1]), 0, -2)

        # Rows are ordered by step and then by item, so that a shift in time is a plain slice.
        # Items that are split among devices must keep an axis of their own.
        rows = jnp.moveaxis(inputs, -2, 0)
        rows = rows if is_split(inputs) else rows.reshape(-1, widths[0])
        items = len(rows) // inputs.shape[-2]
        rows = finish(params, dense(params[0], rows), 0, key)
        outputs = [by_item(rows)]
        for index, dilation in enumerate(dilations, 1):
            rows = splicing(params, rows, index, dilation * items, key)
            outputs.append(by_item(rows))
        # The output layer is the widest, so the rows are put back in order of item before it.
        rows = outputs[-1] if is_split(inputs) else outputs[-1].reshape(rows.shape)
        for layer in params[depth:]:
            rows = dense(layer, rows)
            outputs.append(rows.reshape(*leading, -1, rows.shape[-1]))
        return outputs

    def advance(
        params: list[Dense], rows: jax.Array, past: list[jax.Array] | None, spacing: int
    ) -> tuple[jax.Array, list[jax.Array]]:
        rows, kept = finish(params, dense(params[0], rows), 0, None), []
        xp = rows.__array_namespace__()  # NumPy, where the layers are from `nn.int8`.
        for index, dilation in enumerate(dilations, 1):
            shift = dilation * spacing
            before = past[index - 1] if past else xp.zeros((2 * shift, rows.shape[1]), rows.dtype)
            rows = xp.concatenate([before, rows])
            kept.append(rows[-2 * shift :])
            rows = splicing(params, rows, index, shift, None)
        for layer in params[depth:]:
            rows = dense(layer, rows)
        return rows, kept

    return _network(init, forward, len(widths) - 1)._replace(advance=advance)


def _network(init: Callable[[jax.Array], list[Dense]], forward: _Forward, layers: int) -> Network:
    def run(params: list[Dense], inputs: jax.Array, key: jax.Array | None) -> list[jax.Array]:
        if len(params) != layers:
            raise InputError(f"the network has {layers} layers, but its parameters {len(params)}")
        return forward(params, inputs, key)

    return Network(
        init=jax.jit(init),
        apply=jax.jit(lambda params, inputs: run(params, inputs, None)[-1]),
        apply_training=lambda params, inputs, key: (run(params, inputs, key)[-1], None),
        hidden=jax.jit(lambda params, inputs: run(params, inputs, None)[:-1]),
    )


def checked_widths(sizes: Sequence[int], bottleneck: int | None) -> tuple[int, ...]:
    if len(sizes) < 2:
        raise InputError(f"sizes must hold at least the features and the classes: {list(sizes)}")
    narrow = () if bottleneck is None else (bottleneck,)
    return checked_counts("sizes and the bottleneck", (*sizes[:-1], *narrow, sizes[-1]))


def checked_counts(name: str, numbers: Sequence[int]) -> tuple[int, ...]:
    if not all(isinstance(number, Integral) and number > 0 for number in numbers):
        raise InputError(f"{name} must be positive integers, not {list(numbers)}")
    return tuple(map(int, numbers))


def checked_rate(dropout: float) -> float:
    if not 0 <= dropout < 1:
        raise InputError(f"dropout must be at least 0 and less than 1, not {dropout}")
    return float(dropout)
