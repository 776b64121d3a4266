"""The Conformer's block (Gulati and others, 2020), on [batch, steps, width].

It differs from the paper's in two ways. Positions come from the convolutions alone, and a layer
norm takes the place of the batch norm, so that a sequence does not depend on the rest of its batch.
"""

import jax

from jaxnn.nn.attention import init_attention, init_norm, layer_norm, project, self_attention
from jaxnn.nn.convolution import convolve_channels, pad_steps
from jaxnn.nn.layers import drop, init_dense
from jaxnn.nn.network import Padded, Params


def init_conformer_block(key: jax.Array, width: int, kernel: int) -> Params:
    first, second = jax.random.split(key)
    feed_forward = [(width, 4 * width), (4 * width, width)]
    shapes = [*feed_forward * 2, (width, 2 * width), (kernel, width), (width, width)]
    layers = init_dense(first, shapes, [1.0] * len(shapes))
    convolution = dict(zip(("expand", "depthwise", "contract"), layers[4:], strict=True))
    return {
        "before": {"norm": init_norm(width), "expand": layers[0], "contract": layers[1]},
        "attention": {"norm": init_norm(width), **init_attention(second, width)},
        "convolution": {"norm": init_norm(width), "inner_norm": init_norm(width), **convolution},
        "after": {"norm": init_norm(width), "expand": layers[2], "contract": layers[3]},
        "norm": init_norm(width),
    }


def conformer_block(
    block: Params, inputs: Padded, heads: int, dropout: float = 0.0, key: jax.Array | None = None
) -> jax.Array:
    """Attention and a convolution between two feed-forward layers, each added to its input."""

    def feed_forward(part: Params, rows: jax.Array) -> jax.Array:
        return 0.5 * project(part["contract"], jax.nn.silu(project(part["expand"], rows)))

    def attention(part: Params, rows: jax.Array) -> jax.Array:
        return self_attention(part, rows, heads, inputs.mask()[:, None])

    def convolution(part: Params, rows: jax.Array) -> jax.Array:
        rows = Padded(jax.nn.glu(project(part["expand"], rows)), inputs.lengths).zeroed()
        kernel = len(part["depthwise"]["weights"])
        rows = convolve_channels(part["depthwise"], pad_steps(rows, kernel // 2, (kernel - 1) // 2))
        return project(part["contract"], jax.nn.silu(layer_norm(part["inner_norm"], rows)))

    rows = inputs.values
    parts = {
        "before": feed_forward,
        "attention": attention,
        "convolution": convolution,
        "after": feed_forward,
    }
    for index, (name, run) in enumerate(parts.items()):
        rows += drop(run(block[name], layer_norm(block[name]["norm"], rows)), dropout, key, index)
    return layer_norm(block["norm"], rows)
