"""The parts that the built-in networks are made of."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxnn.errors import InputError

Activation = Callable[[jax.Array], jax.Array]
Dense = dict[str, jax.Array]  # "weights" [inputs, outputs] and "bias" [outputs].


def identity(values: jax.Array) -> jax.Array:
    return values


ACTIVATIONS: dict[str, Activation] = {
    "linear": identity,
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
    "leaky_relu": jax.nn.leaky_relu,
    "gelu": jax.nn.gelu,
    "silu": jax.nn.silu,
}


def find_activation(activation: str | Activation) -> Activation:
    if callable(activation):
        return activation
    if activation not in ACTIVATIONS:
        raise InputError(
            f"unknown activation {activation!r}: give a function or one of {', '.join(ACTIVATIONS)}"
        )
    return ACTIVATIONS[activation]


def gain(activation: Activation) -> jax.Array:
    """The scale of weights that keeps pre-activations at unit variance from layer to layer.

    It is E[f(z)²] ** -0.5 for a standard normal z: He's √2 for ReLU and LeCun's 1 for no
    activation. The same rule suits any other function.
    """
    points = jnp.linspace(-6.0, 6.0, 241)
    density = jax.nn.softmax(-0.5 * points**2)
    return jax.lax.rsqrt(jnp.sum(density * activation(points) ** 2))


def init_dense(key: jax.Array, inputs: int, outputs: int, scale: jax.Array | float = 1.0) -> Dense:
    limit = scale * math.sqrt(3 / inputs)
    weights = jax.random.uniform(key, (inputs, outputs), minval=-limit, maxval=limit)
    return {"weights": weights, "bias": jnp.zeros(outputs)}


def dense(layer: Dense, rows: jax.Array) -> jax.Array:
    """[rows, inputs] -> [rows, outputs]."""
    return rows @ layer["weights"] + layer["bias"][None]


def drop(values: jax.Array, rate: float, key: jax.Array | None, layer: int) -> jax.Array:
    """Inverted dropout, which does nothing without a key."""
    if key is None or rate == 0:
        return values
    kept = jax.random.bernoulli(jax.random.fold_in(key, layer), 1 - rate, values.shape)
    return jnp.where(kept, values / (1 - rate), 0)


def rms_normalise(values: jax.Array) -> jax.Array:
    return values * jax.lax.rsqrt(jnp.mean(values**2, axis=-1, keepdims=True) + 1e-6)
