"""The log and tropical semirings' sums, over the first axis. Terms that are all -inf give -inf."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

Semiring = Callable[[jax.Array], jax.Array]

_FEW = 8


@jax.jit
def log_sum(values: jax.Array) -> jax.Array:
    """Log-sum-exp, whose gradient at -inf is zero."""
    top = _fold(jnp.maximum, jax.lax.stop_gradient(values))
    empty = top == -jnp.inf
    terms = _fold(jnp.add, jnp.exp(values - jnp.where(empty, 0, top)[None]))
    return top + jnp.log(jnp.where(empty, 1, terms))


@jax.custom_jvp
def best_of(values: jax.Array) -> jax.Array:
    """The maximum, whose whole gradient goes to the first winner even in a tie."""
    return _fold(jnp.maximum, values)


@best_of.defjvp
def _best_of_jvp(inputs: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    winner = inputs[0].argmax(axis=0, keepdims=True)
    return best_of(*inputs), jnp.take_along_axis(tangents[0], winner, axis=0, mode="clip")[0]


def _fold(combine: Any, values: jax.Array) -> jax.Array:
    """A few terms are written out, since XLA fuses that with its neighbours but not a reduction."""
    return functools.reduce(combine, values) if len(values) <= _FEW else combine.reduce(values)
