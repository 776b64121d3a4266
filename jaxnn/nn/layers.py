"""The parts that the built-in networks are made of. Each works on [rows, ..., features].

The functions that dispatch on their layer have other forms, in `nn.int8` and `nn.bfloat16`.
"""

import math
from collections.abc import Callable
from functools import singledispatch
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Dense = dict[str, jax.Array]  # "weights" [inputs, outputs] and "bias" [outputs].

# With so many weights and at most so many rows, a plain product trains faster than `_product`.
_MIDDLING_WEIGHTS, _MIDDLING_ROWS = range(2**14, 2**18), 512


def init_dense(key: jax.Array, shapes: list[tuple[int, int]], scales: list[Any]) -> list[Dense]:
    """A layer for each (inputs, outputs), with weights of variance scale² / inputs."""
    # One draw for all layers, since each draw is slow to compile.
    counts = [math.prod(shape) for shape in shapes]
    noise = jax.random.uniform(key, (sum(counts),), minval=-math.sqrt(3), maxval=math.sqrt(3))
    parts = jnp.split(noise, np.cumsum(counts[:-1]))
    return [
        {"weights": part.reshape(shape) * scale / math.sqrt(shape[0]), "bias": jnp.zeros(shape[1])}
        for part, shape, scale in zip(parts, shapes, scales, strict=True)
    ]


@singledispatch
def dense(layer: Dense, rows: jax.Array) -> jax.Array:
    rows = rows.astype(jnp.result_type(rows, layer["weights"]))  # Integers have no tangent.
    middling = layer["weights"].size in _MIDDLING_WEIGHTS and len(rows) <= _MIDDLING_ROWS
    product = _product if rows.ndim == 2 and len(rows) > 1 and not middling else jnp.matmul
    return product(rows, layer["weights"]) + jax.lax.broadcast_to_rank(layer["bias"], rows.ndim)


@jax.custom_jvp
def _product(rows: jax.Array, weights: jax.Array) -> jax.Array:
    """`rows @ weights`, whose gradient on a CPU stores its transposes, for XLA's faster kernel."""
    return rows @ weights


def _stored(array: jax.Array) -> jax.Array:
    return jax.lax.platform_dependent(array, cpu=jax.lax.optimization_barrier, default=jnp.asarray)


def _weights_tangent(tangent: jax.Array, _: Any, rows: jax.Array, weights: jax.Array) -> jax.Array:
    """`rows @ tangent`, in the form whose transpose has the fewest numbers to turn over."""
    if weights.shape[1] * sum(rows.shape) < rows.size:
        return _stored(jnp.einsum("oi,ri->or", _stored(tangent.T), rows)).T
    return jnp.einsum("ir,io->ro", _stored(rows.T), tangent)


_product.defjvps(lambda tangent, _, rows, weights: tangent @ weights, _weights_tangent)


def rms_normalise(rows: jax.Array) -> jax.Array:
    return rows * jax.lax.rsqrt(jnp.mean(rows**2, axis=-1, keepdims=True) + 1e-6)


@singledispatch
def activate(layer: Dense, outputs: jax.Array, activation: Callable) -> jax.Array:
    """A layer's outputs after the activation and RMS normalisation."""
    return rms_normalise(activation(outputs))


def drop(rows: jax.Array, rate: float, key: jax.Array | None, layer: int) -> jax.Array:
    """Inverted dropout, with other draws for each `layer`. It does nothing without a key."""
    if key is None or rate == 0:
        return rows
    # On a CPU, `jax.random.bernoulli` costs as much as a narrow layer. Hashing each element's
    # index with MurmurHash3's finaliser fuses into the layer's own loop.
    offset, salt = jax.random.bits(key, (2,), jnp.uint32)
    bits = jnp.arange(rows.size, dtype=jnp.uint32).reshape(rows.shape) + offset
    bits = (bits * np.uint32(0x9E3779B1)) ^ (salt + np.uint32(layer * 0x9E3779B1 % 2**32))
    for shift, multiplier in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
        bits = (bits ^ (bits >> shift)) * np.uint32(multiplier)
    return jnp.where(bits >= np.uint32(int(rate * 2**32)), rows / (1 - rate), 0)
