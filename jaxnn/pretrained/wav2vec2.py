"""wav2vec 2.0 (Baevski and others, 2020), with or without a CTC head.

Convolutions turn samples into a frame every 20 ms, one more adds their positions, and a Transformer
follows. Each stage is compiled by itself, so that outside `jit` all the layers share one program.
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
from jaxnn.nn.convolution import convolve, convolve_groups, pad_steps, split_taps, windows
from jaxnn.nn.layers import init_dense
from jaxnn.nn.network import Network, Padded, Params, check_padded

_stage = functools.partial(jax.jit, static_argnums=0)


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
        return head(params, hidden_states(config, params, inputs)[-1])

    hidden = functools.partial(hidden_states, config)
    return Network(functools.partial(init, config), apply, hidden=hidden, takes_lengths=True)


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
    samples, first = fit_to_utterances(config, params["front_end"][0], inputs)
    frames = front_end(config, [first, *params["front_end"][1:]], samples)
    return encode(config, params, Padded(frames, config.frames(inputs.lengths)), layers)


@_stage
def fit_to_utterances(config: Config, layer: Params, inputs: Padded) -> tuple[jax.Array, Params]:
    """The normalised samples, and the first convolution with taps and a bias for each utterance.

    The group norm is folded into those, so a frame of `front_end` depends only on its own samples.
    """
    samples = inputs.zeroed()
    if config.normalise:
        samples, count = _centred(inputs)
        samples *= jax.lax.rsqrt(jnp.sum(samples**2, axis=1, keepdims=True) / count + 1e-7)
    taps, bias = (jax.lax.broadcast(layer[name], [len(samples)]) for name in ("taps", "bias"))
    if not config.group_norm:
        return samples, layer | {"taps": taps, "bias": bias}
    # A channel's mean and variance follow from the mean and covariance of the windows. Neighbouring
    # samples are so alike that this loses precision, unless it is done in a cosine basis.
    kernel, stride = config.kernels[0], config.strides[0]
    basis = np.cos(np.pi / kernel * np.outer(np.arange(kernel) + 0.5, np.arange(kernel)))
    basis /= np.linalg.norm(basis, axis=0, keepdims=True)
    with jax.default_matmul_precision("highest"):
        seen = windows(samples[..., None], kernel, stride) @ basis
        real = Padded(seen, (inputs.lengths - kernel) // stride + 1)
        (centred, count), filters = _centred(real), basis.T @ layer["taps"]
        mean = (real.zeroed().sum(axis=1) / count[:, 0]) @ filters
        covariance = jnp.einsum("bti,btj->bij", centred, centred) / count
        variance = jnp.einsum("bij,ic,jc->bc", covariance, filters, filters)
    scale = layer["norm"]["scale"][None] * jax.lax.rsqrt(jnp.maximum(variance, 0) + 1e-5)
    bias = layer["norm"]["bias"][None] - mean * scale
    return samples, {"taps": taps * scale[:, None], "bias": bias}


def _centred(inputs: Padded) -> tuple[jax.Array, jax.Array]:
    """The values less each sequence's mean, with zeros for padding, and the count of each."""
    count = jnp.maximum(inputs.lengths, 1).reshape(-1, *[1] * (inputs.values.ndim - 1))
    mean = inputs.zeroed().sum(axis=1, keepdims=True) / count
    return Padded(inputs.values - mean, inputs.lengths).zeroed(), count


@_stage
def front_end(config: Config, layers: list[Params], samples: jax.Array) -> jax.Array:
    """[batch, frames, channels], given the samples and the first layer of `fit_to_utterances`."""

    def finish(layer: Params, rows: jax.Array) -> jax.Array:
        return gelu(layer_norm(layer["norm"], rows) if "norm" in layer else rows)

    rows = windows(samples[..., None], config.kernels[0], config.strides[0])
    rows = finish(layers[0], rows @ layers[0]["taps"] + layers[0]["bias"][:, None])
    for layer, stride in zip(layers[1:], config.strides[1:], strict=True):
        rows = finish(layer, convolve(layer, rows, stride))
    return rows


def encode(
    config: Config, params: Params, frames: Padded, layers: int | None = None
) -> list[jax.Array]:
    """`hidden_states`, from the frames of `front_end`."""
    if layers is not None and not 0 <= layers <= config.layers:
        raise InputError(f"the model has {config.layers} layers, not {layers}")
    states = [_embed(config, params | {"front_end": None, "blocks": None}, frames)]
    for block in params["blocks"][:layers]:
        states.append(_layer(config, block, Padded(states[-1], frames.lengths)))
    if config.pre_norm and len(states) > config.layers:
        states[-1] = layer_norm(params["norm"], states[-1], config.epsilon)
    return states


def head(params: Params, hidden: jax.Array) -> jax.Array:
    """The logits for the last hidden state or, if there is no head, that state itself."""
    return jax.jit(project)(params["head"], hidden) if "head" in params else hidden


@_stage
def _embed(config: Config, params: Params, frames: Padded) -> jax.Array:
    rows = layer_norm(params["projection_norm"], frames.values, config.epsilon)
    rows = Padded(project(params["projection"], rows), frames.lengths).zeroed()
    padded = pad_steps(rows, config.position_kernel // 2, (config.position_kernel - 1) // 2)
    rows += gelu(convolve_groups(params["positions"], padded))
    return rows if config.pre_norm else layer_norm(params["norm"], rows, config.epsilon)


@_stage
def _layer(config: Config, block: Params, inputs: Padded) -> jax.Array:
    rows = attention.transformer_block(
        block,
        inputs.values,
        config.heads,
        inputs.mask()[:, None],
        pre_norm=config.pre_norm,
        epsilon=config.epsilon,
    )
    if adapter := block.get("adapter"):  # The part of an MMS model that is one language's own.
        rows += attention.feed_forward(adapter, layer_norm(adapter["norm"], rows), jax.nn.relu)
    return rows


@_stage
def init(config: Config, key: jax.Array) -> Params:
    """Random parameters. To fine-tune on new tokens, take the "head" from these."""
    keys, width = jax.random.split(key, config.layers + 1), config.width
    inputs, group = (1, *config.channels[:-1]), width // config.position_groups
    shapes = [(k * i, o) for k, i, o in zip(config.kernels, inputs, config.channels, strict=True)]
    shapes += [(config.channels[-1], width), (config.position_kernel * group, width)]
    shapes += [(width, config.tokens)]
    *front, projection, positions, output = init_dense(keys[0], shapes, [1.0] * len(shapes))
    front[0]["taps"] = front[0].pop("weights")
    grouped = positions["weights"].reshape(config.position_groups, -1, group, group)
    positions["weights"] = split_taps(grouped)
    for layer in front[: 1 if config.group_norm else None]:
        layer["norm"] = attention.init_norm(len(layer["bias"]))  # type: ignore[assignment]
    return {
        "front_end": front,
        "projection_norm": attention.init_norm(config.channels[-1]),
        "projection": projection,
        "positions": positions,
        "norm": attention.init_norm(width),
        "blocks": [attention.init_block(key, width, config.inner) for key in keys[1:]],
    } | ({"head": output} if config.tokens else {})
