"""Losses and metrics. Each maps (logits, targets) to one value for each position."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

Loss = Callable[[jax.Array, Any], jax.Array]


def cross_entropy(logits: jax.Array, targets: jax.Array) -> jax.Array:
    """Cross-entropy at each position, for integer classes [...] or probabilities [..., classes]."""
    scores = jax.nn.log_softmax(logits)
    if targets.ndim == logits.ndim:
        return -jnp.sum(targets * scores, axis=-1)
    return -jnp.take_along_axis(scores, targets[..., None], axis=-1)[..., 0]


def squared_error(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Half the squared distance at each position."""
    return 0.5 * jnp.sum((outputs - targets) ** 2, axis=-1)


def accuracy(logits: jax.Array, targets: jax.Array) -> jax.Array:
    """1 at each position whose best class is the target, else 0."""
    return (jnp.argmax(logits, axis=-1) == targets).astype(logits.dtype)


def weighted_total(
    loss: Loss, logits: jax.Array, targets: Any, mask: jax.Array
) -> tuple[jax.Array, jax.Array]:
    values = loss(logits, targets)
    weights = jnp.broadcast_to(leading(mask, values), values.shape).astype(values.dtype)
    return jnp.sum(jnp.where(weights != 0, values * weights, 0)), jnp.sum(weights)


def leading(mask: jax.Array, values: jax.Array) -> jax.Array:
    """`mask` with axes added on the right, so that it broadcasts against `values`."""
    return mask.reshape(mask.shape + (1,) * (values.ndim - mask.ndim))
