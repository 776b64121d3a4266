"""Activation functions by name, and the scale of initial weights that suits each."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxnn.errors import InputError

Activation = Callable[[jax.Array], jax.Array]


def linear(values: jax.Array) -> jax.Array:
    return values


@jax.custom_jvp
def relu(values: jax.Array) -> jax.Array:
    """`jax.nn.relu`, with a product in its derivative: on a CPU, a selection is far slower."""
    return jnp.maximum(values, 0)


relu.defjvps(lambda tangent, outputs, values: tangent * jnp.sign(outputs))

ACTIVATIONS: dict[str, Activation] = {
    "linear": linear,
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
    "relu": relu,
    "leaky_relu": jax.nn.leaky_relu,
    "gelu": jax.nn.gelu,
    "silu": jax.nn.silu,
}


def find_activation(activation: str | Activation) -> Activation:
    """The function of that name, or the user's own function as it is."""
    if callable(activation):
        return activation
    if activation not in ACTIVATIONS:
        raise InputError(
            f"unknown activation {activation!r}: give a function or one of {', '.join(ACTIVATIONS)}"
        )
    return ACTIVATIONS[activation]


def gain(activation: Activation) -> jax.Array:
    """The scale for the weights after `activation` that keeps pre-activations at unit variance.

    It is E[f(z)²] ** -0.5 for a standard normal z, which is He's √2 for ReLU and LeCun's 1 for no
    activation, and which can be worked out for a function of the user's just as well.

    >>> round(float(gain(relu)), 3)
    1.414
    """
    points = jnp.linspace(-6.0, 6.0, 241)
    density = jax.nn.softmax(-0.5 * points**2)
    return jax.lax.rsqrt(jnp.sum(density * activation(points) ** 2))
