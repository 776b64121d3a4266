"""The parts of a Transformer. Each works on [..., steps, width].

A product runs in the type of its layer's weights and sums in float32, so one function serves both
training in float32 and faster inference with weights from `to_bfloat16`.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxnn.nn.activations import Activation
from jaxnn.nn.layers import Dense, init_dense
from jaxnn.nn.network import Params

Norm = dict[str, jax.Array]  # "scale" and "bias", each [width].
Attention = dict[str, Dense]  # "query", "key", "value" and "output".
# "attention" and "attention_norm"; "expand", "contract" and "feed_forward_norm".
Block = dict[str, Any]


def init_norm(width: int) -> Norm:
    return {"scale": jnp.ones(width), "bias": jnp.zeros(width)}


def init_attention(key: jax.Array, width: int) -> Attention:
    layers = init_dense(key, [(width, width)] * 4, [1.0] * 4)
    return dict(zip(("query", "key", "value", "output"), layers, strict=True))


def init_block(key: jax.Array, width: int, inner: int) -> Block:
    """A `transformer_block` whose feed-forward layer is `inner` wide."""
    first, second = jax.random.split(key)
    expand, contract = init_dense(second, [(width, inner), (inner, width)], [1.0, 1.0])
    return {
        "attention_norm": init_norm(width),
        "attention": init_attention(first, width),
        "feed_forward_norm": init_norm(width),
        "expand": expand,
        "contract": contract,
    }


def to_bfloat16(params: Params) -> Params:
    """The parameters with the "weights" of each layer rounded. Biases and norms stay float32."""

    def rounded(path: tuple[Any, ...], leaf: jax.Array) -> jax.Array:
        return leaf.astype(jnp.bfloat16) if getattr(path[-1], "key", "") == "weights" else leaf

    return jax.tree.map_with_path(rounded, params)


def length_mask(lengths: jax.Array, steps: int) -> jax.Array:
    """Whether each step [..., steps] lies within its item's length [...].

    >>> length_mask(jnp.array([1, 3]), 3).astype(int).tolist()
    [[1, 0, 0], [1, 1, 1]]
    """
    ends = jnp.asarray(lengths)[..., None]
    return jax.lax.broadcast_to_rank(jnp.arange(steps), ends.ndim) < ends


def layer_norm(norm: Norm, rows: jax.Array, epsilon: float = 1e-5) -> jax.Array:
    centred = rows - rows.mean(axis=-1, keepdims=True)
    unit = centred * jax.lax.rsqrt(jnp.mean(centred**2, axis=-1, keepdims=True) + epsilon)
    return unit * _along(norm["scale"], rows) + _along(norm["bias"], rows)


def gelu(values: jax.Array) -> jax.Array:
    """The exact GELU, which pretrained Transformers use. `jax.nn.gelu` approximates it."""
    return 0.5 * values * (1 + jax.lax.erf(values * math.sqrt(0.5)))


def project(layer: Dense, rows: jax.Array) -> jax.Array:
    """A dense layer, whose "bias" may be absent."""
    weights = layer["weights"]
    flat = _product("ri,io->ro", rows.reshape(-1, rows.shape[-1]), weights, weights.dtype)
    outputs = flat.reshape(*rows.shape[:-1], weights.shape[1])
    return outputs + _along(layer["bias"], outputs) if "bias" in layer else outputs


def keys_and_values(layer: Attention, rows: jax.Array, heads: int) -> tuple[jax.Array, jax.Array]:
    """What `attend` looks at, each [..., heads, steps, width / heads]. A decoder caches these."""
    dtype = layer["key"]["weights"].dtype
    keys, values = (_split(project(layer[name], rows), heads) for name in ("key", "value"))
    return keys.astype(dtype), values.astype(dtype)


def attention_weights(
    layer: Attention, rows: jax.Array, keys: jax.Array, mask: jax.Array | None
) -> jax.Array:
    """The share [..., heads, steps, keys] of its attention that each step gives to each key.

    `mask` [..., steps or 1, keys] is true where a step may look. A step that may look nowhere
    spreads its attention evenly, so that padding stays finite.
    """
    queries = _split(project(layer["query"], rows), keys.shape[-3]) / math.sqrt(keys.shape[-1])
    scores = _product("...qd,...kd->...qk", queries, keys, keys.dtype)
    if mask is not None:
        allowed = jax.lax.broadcast_to_rank(mask[..., None, :, :], scores.ndim)
        scores = jnp.where(allowed, scores, jnp.finfo(scores.dtype).min)
    return jax.nn.softmax(scores)


def attend(
    layer: Attention, rows: jax.Array, keys: jax.Array, values: jax.Array, mask: jax.Array | None
) -> jax.Array:
    """Multi-head attention from `rows` to the `keys_and_values` of any sequence."""
    weights = attention_weights(layer, rows, keys, mask)
    mixed = _product("...qk,...kd->...qd", weights, values, values.dtype)
    return project(layer["output"], jnp.swapaxes(mixed, -2, -3).reshape(rows.shape))


def self_attention(
    layer: Attention, rows: jax.Array, heads: int, mask: jax.Array | None = None
) -> jax.Array:
    return attend(layer, rows, *keys_and_values(layer, rows, heads), mask)


def feed_forward(block: Block, rows: jax.Array, activation: Activation = gelu) -> jax.Array:
    return project(block["contract"], activation(project(block["expand"], rows)))


def transformer_block(
    block: Block,
    rows: jax.Array,
    heads: int,
    mask: jax.Array | None = None,
    *,
    pre_norm: bool = True,
    epsilon: float = 1e-5,
) -> jax.Array:
    """Self-attention and then a feed-forward layer, each added to its input.

    With `pre_norm` the input of each is normalised, and otherwise the sum. For padded rows, which
    must be finite, the mask is `length_mask(lengths, steps)[..., None, :]`.

    >>> transformer_block(init_block(jax.random.key(0), 8, 32), jnp.ones((5, 8)), heads=2).shape
    (5, 8)
    """
    first, second = block["attention_norm"], block["feed_forward_norm"]
    if pre_norm:
        rows += self_attention(block["attention"], layer_norm(first, rows, epsilon), heads, mask)
        return rows + feed_forward(block, layer_norm(second, rows, epsilon))
    rows = layer_norm(first, rows + self_attention(block["attention"], rows, heads, mask), epsilon)
    return layer_norm(second, rows + feed_forward(block, rows), epsilon)


def _product(axes: str, left: jax.Array, right: jax.Array, dtype: Any) -> jax.Array:
    total = jnp.promote_types(dtype, jnp.float32)
    return jnp.einsum(axes, left.astype(dtype), right, preferred_element_type=total)


def _split(rows: jax.Array, heads: int) -> jax.Array:
    return jnp.swapaxes(rows.reshape(*rows.shape[:-1], heads, -1), -2, -3)


def _along(vector: jax.Array, rows: jax.Array) -> jax.Array:
    return jax.lax.broadcast_to_rank(vector, rows.ndim)
