"""The dense layers of an MLP or a TDNN with their products in bfloat16, for inference."""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.nn.layers import Dense, dense


class Rounded(NamedTuple):
    weights: jax.Array  # In bfloat16. The sums and the bias stay in float32.
    bias: jax.Array


@cache
def is_fast_on_cpu() -> bool:
    """Whether this processor multiplies bfloat16 faster than float32."""
    from llvmlite.binding import get_host_cpu_features

    return bool(get_host_cpu_features().get("avx512bf16"))


def rounded(layers: list[Dense]) -> list[Rounded]:
    """Parameters that `apply` takes in place of `layers`."""
    pairs = [(np.asarray(one["weights"]).astype(jnp.bfloat16), one["bias"]) for one in layers]
    return [Rounded(*jax.device_put(pair)) for pair in pairs]


@dense.register
def _dense(layer: Rounded, rows: jax.Array) -> jax.Array:  # type: ignore[misc]
    sums = jnp.matmul(rows.astype(jnp.bfloat16), layer.weights, preferred_element_type=jnp.float32)
    return sums + jax.lax.broadcast_to_rank(layer.bias, rows.ndim)
