"""The parts of a Transformer. Each works on [..., steps, width].

A product runs in the type of its layer's weights and sums in float32, so one function serves both
training in float32 and faster inference with weights from `to_bfloat16`. The functions that
dispatch on their first argument have a second form, for the layers that `nn.int8` makes.
"""

import math
from functools import singledispatch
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


@singledispatch
def layer_norm(norm: Norm, rows: jax.Array, epsilon: float = 1e-5) -> jax.Array:
    centred = rows - rows.mean(axis=-1, keepdims=True)
    unit = centred * jax.lax.rsqrt(jnp.mean(centred**2, axis=-1, keepdims=True) + epsilon)
    return unit * _along(norm["scale"], rows) + _along(norm["bias"], rows)


def gelu(values: jax.Array) -> jax.Array:
    """The exact GELU, which pretrained Transformers use. `jax.nn.gelu` approximates it."""
    return 0.5 * values * (1 + jax.lax.erf(values * math.sqrt(0.5)))


@singledispatch
def project(layer: Dense, rows: jax.Array, activation: Activation | None = None) -> jax.Array:
    """A dense layer, whose "bias" may be absent."""
    weights = layer["weights"]
    flat = _product("ri,io->ro", rows.reshape(-1, rows.shape[-1]), weights, weights.dtype)
    outputs = flat.reshape(*rows.shape[:-1], weights.shape[1])
    outputs = outputs + _along(layer["bias"], outputs) if "bias" in layer else outputs
    return activation(outputs) if activation else outputs


@singledispatch
def by_head(layer: Attention, keys: jax.Array, values: jax.Array, heads: int) -> tuple[Any, Any]:
    """Projected keys and values, in the form that `attend` reads."""
    dtype = layer["key"]["weights"].dtype
    return _split(keys, heads).astype(dtype), _split(values, heads).astype(dtype)


def keys_and_values(layer: Attention, rows: jax.Array, heads: int) -> tuple[Any, Any]:
    """What `attend` needs in order to look at `rows`."""
    return by_head(layer, project(layer["key"], rows), project(layer["value"], rows), heads)


@singledispatch
def attend(
    layer: Attention,
    rows: jax.Array,
    keys: Any,
    values: Any,
    mask: jax.Array | None,
    *,
    with_weights: bool = False,
) -> Any:
    """Multi-head attention from `rows` to the `keys_and_values` of any sequence.

    `mask` [..., steps or 1, keys] is true where a step may look, or else holds numbers to add to
    the scores. The output of a step that may look nowhere is finite. `with_weights` also returns
    the share [..., heads, steps, keys] of its attention that each step gives to each key.
    """
    queries = _split(project(layer["query"], rows), keys.shape[-3]) / math.sqrt(keys.shape[-1])
    scores = _product("...qd,...kd->...qk", queries, keys, keys.dtype)
    if mask is not None:
        mask, least = _along(mask[..., None, :, :], scores), jnp.finfo(scores.dtype).min
        added = mask.dtype != bool
        scores = jnp.maximum(scores + mask, least) if added else jnp.where(mask, scores, least)
    weights = jax.nn.softmax(scores)
    mixed = _product("...qk,...kd->...qd", weights, values, values.dtype)
    outputs = project(layer["output"], jnp.swapaxes(mixed, -2, -3).reshape(rows.shape))
    return (outputs, weights) if with_weights else outputs


def self_attention(
    layer: Attention, rows: jax.Array, heads: int, mask: jax.Array | None = None
) -> jax.Array:
    return attend(layer, rows, *keys_and_values(layer, rows, heads), mask)


def feed_forward(block: Block, rows: jax.Array, activation: Activation = gelu) -> jax.Array:
    return project(block["contract"], project(block["expand"], rows, activation))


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
        normalised = layer_norm(first, rows, epsilon)
        rows = rows + self_attention(block["attention"], normalised, heads, mask)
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
