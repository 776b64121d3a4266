"""Rosenblatt's perceptron."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxnn.errors import InputError


class Perceptron(NamedTuple):
    """A trained perceptron.

    Attributes:
        weights: [1 + features]. The first is the bias, the weight of an input that is always 1.
        errors: The share of the examples that were wrong in each epoch.
        converged: Whether the error fell to the threshold before the epochs ran out.
    """

    weights: jax.Array
    errors: np.ndarray
    converged: bool

    def predict(self, inputs: ArrayLike) -> jax.Array:
        """[..., features] -> [...]: 1 where the weighted sum is above zero, and otherwise 0."""
        return (jnp.asarray(inputs) @ self.weights[1:] + self.weights[0] > 0).astype(jnp.int32)


def train_perceptron(
    inputs: ArrayLike,
    targets: ArrayLike,
    *,
    learning_rate: float = 1.0,
    error_threshold: float = 0.0,
    max_epochs: int = 100,
    weights: ArrayLike | None = None,
) -> Perceptron:
    """Learn a threshold unit from inputs [examples, features] and targets [examples] of 0 or 1.

    After each example in turn, `weights += learning_rate * (target - output) * (1, *input)`,
    starting from `weights` or from zero. Training stops after the first epoch in which the share
    of wrong outputs is at most `error_threshold`, or after `max_epochs`.

    >>> corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> train_perceptron(corners, [0, 0, 0, 1]).predict(corners)
    Array([0, 0, 0, 1], dtype=int32)
    >>> train_perceptron(corners, [0, 1, 1, 0]).converged
    False
    """
    inputs, targets = np.asarray(inputs, float), np.asarray(targets, float)
    if inputs.ndim != 2 or targets.shape != inputs.shape[:1] or not len(inputs):
        raise InputError(
            "the perceptron takes inputs [examples, features] and targets [examples], "
            f"not {list(inputs.shape)} and {list(targets.shape)}"
        )
    if not np.isin(targets, (0, 1)).all() or not np.isfinite(inputs).all():
        raise InputError("the perceptron takes finite inputs, and targets that are 0 or 1")
    if learning_rate <= 0 or max_epochs < 1:
        raise InputError("learning_rate and max_epochs must be positive")
    inputs = np.pad(inputs, ((0, 0), (1, 0)), constant_values=1)
    weights = np.zeros(inputs.shape[1]) if weights is None else np.asarray(weights, float)
    if weights.shape != inputs.shape[1:]:
        raise InputError(
            f"weights must be [{inputs.shape[1]}], with the bias first, not {list(weights.shape)}"
        )
    allowed = np.sum(np.arange(len(inputs) + 1) / len(inputs) <= error_threshold) - 1
    learnt, mistakes, epochs = _rosenblatt(
        weights, inputs, targets, learning_rate, allowed, max_epochs
    )
    errors = np.asarray(mistakes)[: int(epochs)] / len(inputs)
    return Perceptron(learnt, errors, bool(errors[-1] <= error_threshold))


_Progress = tuple[jax.Array, jax.Array, jax.Array]  # Weights, mistakes by epoch, epochs done.


@functools.partial(jax.jit, static_argnames="max_epochs")
def _rosenblatt(
    weights: jax.Array,
    inputs: jax.Array,
    targets: jax.Array,
    rate: float,
    allowed: int,
    max_epochs: int,
) -> _Progress:
    def update(weights: jax.Array, example: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        features, target = example
        error = target - (features @ weights > 0)
        return weights + rate * error * features, error != 0

    def one_epoch(progress: _Progress) -> _Progress:
        weights, mistakes, done = progress
        weights, wrong = jax.lax.scan(update, weights, (inputs, targets))
        return weights, mistakes.at[done].set(wrong.sum()), done + 1

    def unfinished(progress: _Progress) -> jax.Array:
        _, mistakes, done = progress
        return (done == 0) | ((done < max_epochs) & (mistakes[done - 1] > allowed))

    start = weights, jnp.zeros(max_epochs, int), jnp.zeros((), int)
    return jax.lax.while_loop(unfinished, one_epoch, start)
