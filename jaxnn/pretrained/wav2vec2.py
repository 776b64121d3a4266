"""wav2vec 2.0 (Baevski and others, 2020), with or without a CTC head.

Convolutions turn samples into a frame every 20 ms, one more adds their positions, and a Transformer
follows. `network` and `hidden_states` run it whole. The stages after `front_end` also take the
layers of `nn.int8`, with NumPy's arrays.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.errors import InputError
from jaxnn.nn import attention
from jaxnn.nn.attention import gelu, layer_norm, project
from jaxnn.nn.convolution import convolve, convolve_groups, grouped_layer, pad_steps, windows
from jaxnn.nn.layers import init_dense
from jaxnn.nn.network import Network, Padded, Params, check_padded


@dataclass(frozen=True)
class Config:
    """The shape of a model. The defaults are the base layout, with no head."""

    channels: tuple[int, ...] = (512,) * 7  # Of each convolution of the front end.
    kernels: tuple[int, ...] = (10, 3, 3, 3, 3, 2, 2)
    strides: tuple[int, ...] = (5, 2, 2, 2, 2, 2, 2)
    group_norm: bool = True  # One norm over time, in place of a layer norm in each convolution.
    width: int = 768
    inner: int = 3072
    heads: int = 12
    layers: int = 12
    pre_norm: bool = False
    position_kernel: int = 128
    position_groups: int = 16
    epsilon: float = 1e-5
    normalise: bool = True  # Whether each utterance is scaled to zero mean and unit variance.
    tokens: int = 0  # The outputs of the CTC head.

    @property
    def shift(self) -> int:
        """The samples from one frame to the next."""
        return math.prod(self.strides)

    @property
    def span(self) -> int:
        """The samples that the front end reads for one frame."""
        return 1 + sum((k - 1) * math.prod(self.strides[:i]) for i, k in enumerate(self.kernels))

    def frames(self, samples: Any) -> Any:
        """How many frames so many samples give, for a number or an array of them.

        >>> Config().frames(16000), Config().frames(10)
        (49, 0)
        """
        return (samples >= self.span) * ((samples - self.span) // self.shift + 1)


def network(config: Config, *, freeze_front_end: bool = True) -> Network:
    """The model as a network from `Padded` samples [batch, samples] to [batch, frames, tokens].

    With no head, the outputs are the last hidden state. `init` draws random weights. As is usual
    in fine-tuning, the front end gets no gradient unless `freeze_front_end` is false.
    """
    return _network(config, freeze_front_end)


@functools.lru_cache(maxsize=128)
def _network(config: Config, freeze_front_end: bool) -> Network:
    def apply(params: Params, inputs: Padded) -> jax.Array:
        if freeze_front_end:
            params = params | {"front_end": jax.lax.stop_gradient(params["front_end"])}
        last = hidden_states(config, params, inputs)[-1]
        return project(params["head"], last) if "head" in params else last

    hidden = functools.partial(hidden_states, config)
    return Network(
        functools.partial(init, config), jax.jit(apply), hidden=hidden, takes_lengths=True
    )


@functools.partial(jax.jit, static_argnames=("config", "layers"))
def hidden_states(
    config: Config, params: Params, inputs: Padded, layers: int | None = None
) -> list[jax.Array]:
    """The Transformer's input and each layer's output, [batch, frames, width].

    `inputs` are samples [batch, samples] with their lengths. Only the first `layers` are run. In
    the pre-norm layout, the last layer's output includes the final norm.
    """
    if jnp.ndim(check_padded(inputs).values) != 2 or inputs.values.shape[1] < config.span:
        raise InputError(
            f"wav2vec2 takes [batch, {config.span} samples or more], "
            f"not {list(inputs.values.shape)}"
        )
    if layers is not None and not 0 <= layers <= config.layers:
        raise InputError(f"the model has {config.layers} layers, not {layers}")
    samples, first = fit_to_utterances(config, params["front_end"][0], inputs)
    frames = front_end(config, [first, *params["front_end"][1:]], samples)
    mask = Padded(frames, config.frames(inputs.lengths)).mask()
    states = [embed(config, params, frames, mask)]
    for block in params["blocks"][:layers]:
        states.append(transform(config, block, states[-1], mask))
    if len(states) > config.layers:
        states[-1] = finish(config, params, states[-1])
    return states


def fit_to_utterances(config: Config, layer: Params, inputs: Padded) -> tuple[jax.Array, Params]:
    """The normalised samples, and the first convolution with weights and a bias for each utterance.

    The group norm is folded into those, so a frame of `front_end` depends only on its own samples.
    """
    samples = inputs.zeroed()
    if config.normalise:
        samples, count = _centred(inputs)
        samples *= jax.lax.rsqrt(jnp.sum(samples**2, axis=1, keepdims=True) / count + 1e-7)
    taps, bias = (jax.lax.broadcast(layer[name], [len(samples)]) for name in ("weights", "bias"))
    if not config.group_norm:
        return samples, layer | {"weights": taps, "bias": bias}
    # A channel's mean and variance follow from the mean and covariance of the windows. Neighbouring
    # samples are so alike that this loses precision, unless it is done in a cosine basis.
    kernel, stride = config.kernels[0], config.strides[0]
    basis = np.cos(np.pi / kernel * np.outer(np.arange(kernel) + 0.5, np.arange(kernel)))
    basis /= np.linalg.norm(basis, axis=0, keepdims=True)
    with jax.default_matmul_precision("highest"):
        seen = windows(samples[..., None], kernel, stride) @ basis
        real = Padded(seen, (inputs.lengths - kernel) // stride + 1)
        (centred, count), filters = _centred(real), basis.T @ layer["weights"]
        mean = (real.zeroed().sum(axis=1) / count[:, 0]) @ filters
        covariance = jnp.einsum("bti,btj->bij", centred, centred) / count
        variance = jnp.einsum("bij,ic,jc->bc", covariance, filters, filters)
    scale = layer["norm"]["scale"][None] * jax.lax.rsqrt(jnp.maximum(variance, 0) + 1e-5)
    bias = layer["norm"]["bias"][None] - mean * scale
    return samples, {"weights": taps * scale[:, None], "bias": bias}


def _centred(inputs: Padded) -> tuple[jax.Array, jax.Array]:
    """The values less each sequence's mean, with zeros for padding, and the count of each."""
    count = jnp.maximum(inputs.lengths, 1).reshape(-1, *[1] * (inputs.values.ndim - 1))
    mean = inputs.zeroed().sum(axis=1, keepdims=True) / count
    return Padded(inputs.values - mean, inputs.lengths).zeroed(), count


def front_end(config: Config, layers: list[Params], samples: jax.Array) -> jax.Array:
    """[batch, frames, channels], given the samples and the first layer of `fit_to_utterances`."""

    def activate(layer: Params, rows: jax.Array) -> jax.Array:
        return gelu(rows if config.group_norm else layer_norm(layer["norm"], rows))

    rows = windows(samples[..., None], config.kernels[0], config.strides[0])
    rows = jnp.matmul(rows, layers[0]["weights"], precision="highest") + layers[0]["bias"][:, None]
    rows = activate(layers[0], rows)
    for layer, stride in zip(layers[1:], config.strides[1:], strict=True):
        rows = activate(layer, convolve(layer, rows, stride))
    return rows


def embed(config: Config, params: Params, frames: jax.Array, mask: jax.Array) -> jax.Array:
    """The Transformer's input. `mask` [batch, frames] is false for padding."""
    rows = layer_norm(params["projection_norm"], frames, config.epsilon)
    rows, kernel = project(params["projection"], rows) * mask[..., None], config.position_kernel
    padded = pad_steps(rows, kernel // 2, (kernel - 1) // 2)
    rows = rows + _gelu(convolve_groups(params["positions"], padded, kernel))
    return rows if config.pre_norm else layer_norm(params["norm"], rows, config.epsilon)


def transform(config: Config, block: Params, rows: jax.Array, mask: jax.Array) -> jax.Array:
    """One layer of the Transformer."""
    rows = attention.transformer_block(
        block, rows, config.heads, mask[:, None], pre_norm=config.pre_norm, epsilon=config.epsilon
    )
    if adapter := block.get("adapter"):  # The part of an MMS model that is one language's own.
        normalised = layer_norm(adapter["norm"], rows)
        rows = rows + attention.feed_forward(adapter, normalised, lambda x: x * (x > 0))
    return rows


def finish(config: Config, params: Params, rows: jax.Array) -> jax.Array:
    """The last hidden state, from the last layer's output."""
    return layer_norm(params["norm"], rows, config.epsilon) if config.pre_norm else rows


def _gelu(rows: Any) -> Any:
    """NumPy has no erf. Its arrays come from int8 products, which are far less exact than this."""
    if isinstance(rows, np.ndarray):
        return 0.5 * rows * (1 + np.tanh(rows * (0.7978846 + 0.0356774 * rows * rows)))
    return gelu(rows)


@functools.partial(jax.jit, static_argnames="config")
def init(config: Config, key: jax.Array) -> Params:
    """Random parameters. To fine-tune on new tokens, take the "head" from these."""
    keys, width = jax.random.split(key, config.layers + 1), config.width
    inputs, group = (1, *config.channels[:-1]), width // config.position_groups
    shapes = [(k * i, o) for k, i, o in zip(config.kernels, inputs, config.channels, strict=True)]
    shapes += [(config.channels[-1], width), (config.position_kernel * group, width)]
    shapes += [(width, config.tokens)]
    *front, projection, positions, output = init_dense(keys[0], shapes, [1.0] * len(shapes))
    grouped = positions["weights"].reshape(config.position_groups, -1, group, group)
    norms = [{"norm": attention.init_norm(count)} for count in config.channels]
    norms[1:] = [{} if config.group_norm else norm for norm in norms[1:]]
    return {
        "front_end": [layer | norm for layer, norm in zip(front, norms, strict=True)],
        "projection_norm": attention.init_norm(config.channels[-1]),
        "projection": projection,
        "positions": grouped_layer(grouped, positions["bias"]),
        "norm": attention.init_norm(width),
        "blocks": [attention.init_block(key, width, config.inner) for key in keys[1:]],
    } | ({"head": output} if config.tokens else {})
