"""Losses and metrics. Each maps (logits, targets) to one value for each position.

A position is an example, or a step of one. Training takes the mean over positions, under the mask.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxnn.errors import InputError

Loss = Callable[[jax.Array, Any], jax.Array]


def cross_entropy(logits: jax.Array, targets: jax.Array) -> jax.Array:
    """The cross-entropy in nats of `softmax(logits)`: [..., classes] -> [...].

    `targets` are integer classes [...] or probabilities [..., classes]. A class out of range gives
    NaN, and a logit of -inf is harmless where its target is zero.

    >>> cross_entropy(jnp.zeros((1, 2)), jnp.array([1]))
    Array([0.6931472], dtype=float32)
    """
    if logits.shape[-1] == 1:
        raise InputError(
            "cross_entropy needs two or more classes: for one output, use squared_error or "
            "optax.sigmoid_binary_cross_entropy"
        )
    shifted = logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True))
    log_total = jnp.log(jnp.exp(shifted).sum(axis=-1))
    if not _are_classes(targets, logits):
        hits = jnp.where(targets != 0, shifted, 0) * targets
        return log_total * targets.sum(axis=-1) - hits.sum(axis=-1)
    # The target's logit is picked by a mask, whose gradient is faster than that of indexing.
    hits = jnp.where(_one_hot(targets, logits), shifted, 0)
    return jnp.where(in_range(targets, logits.shape[-1]), log_total - hits.sum(axis=-1), jnp.nan)


def squared_error(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Half the squared distance: [..., outputs] -> [...].

    `targets` are values [..., outputs], values [...] for a single output, or integer classes [...],
    which stand for one-hot vectors.

    >>> squared_error(jnp.array([[1.0, 2.0]]), jnp.array([[0.0, 0.0]]))
    Array([2.5], dtype=float32)
    """
    if outputs.shape == (*targets.shape, 1):
        targets = targets[..., None]
    if not _are_classes(targets, outputs):
        return 0.5 * jnp.sum((outputs - targets) ** 2, axis=-1)
    errors = squared_error(outputs, _one_hot(targets, outputs))
    return jnp.where(in_range(targets, outputs.shape[-1]), errors, jnp.nan)


def accuracy(logits: jax.Array, targets: jax.Array) -> jax.Array:
    """1 where the best class is the target (or the likeliest of soft targets), and otherwise 0.

    >>> accuracy(jnp.array([[0.0, 1.0], [0.0, 1.0]]), jnp.array([1, 0]))
    Array([1., 0.], dtype=float32)
    """
    if logits.shape[-1] == 1:
        raise InputError("accuracy needs two or more classes")
    classes = targets if _are_classes(targets, logits) else targets.argmax(axis=-1)
    return (logits.argmax(axis=-1) == classes).astype(jnp.float32)


def masked_mean(values: jax.Array, mask: jax.Array) -> jax.Array:
    """The mean of `values`, weighted by a `mask` over their leading axes; 0 if all are masked.

    >>> masked_mean(jnp.array([1.0, 3.0, jnp.nan]), jnp.array([True, True, False]))
    Array(2., dtype=float32)
    """
    return mean_of(*masked_total(values, mask))


def mean_of(total: jax.Array, weight: jax.Array) -> jax.Array:
    return total / jnp.where(weight > 0, weight, 1)


def masked_total(values: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The weighted sum of `values` and the sum of the weights, in float32 or wider."""
    if values.shape[: mask.ndim] != mask.shape:
        raise InputError(
            f"a loss or metric must give a value for each position of the batch or its mask, "
            f"{list(mask.shape)}, and no mean of them, but it gave {list(values.shape)}"
        )
    dtype = jnp.promote_types(values.dtype, jnp.float32)
    weights = jnp.broadcast_to(expand_like(mask, values), values.shape).astype(dtype)
    return jnp.sum(jnp.where(weights != 0, values, 0) * weights), jnp.sum(weights)


def expand_like(mask: jax.Array, values: jax.Array) -> jax.Array:
    """`mask` with axes added on the right, so that it broadcasts against `values`."""
    return mask.reshape(mask.shape + (1,) * (values.ndim - mask.ndim))


def in_range(classes: jax.Array, count: int) -> jax.Array:
    wide = classes.astype(jnp.int32)  # `count` may not fit in a narrower type.
    return (wide >= 0) & (wide < count)


def _are_classes(targets: jax.Array, outputs: jax.Array) -> bool:
    if targets.shape == outputs.shape:
        return False
    if targets.shape == outputs.shape[:-1] and not jnp.issubdtype(targets.dtype, jnp.floating):
        return True
    raise InputError(
        f"outputs {list(outputs.shape)} need targets of that shape, or integer classes "
        f"{list(outputs.shape[:-1])}, not {targets.dtype}{list(targets.shape)}"
    )


def _one_hot(classes: jax.Array, like: jax.Array) -> jax.Array:
    return classes[..., None] == jax.lax.broadcasted_iota(jnp.int32, like.shape, like.ndim - 1)
