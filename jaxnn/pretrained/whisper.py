"""Whisper (Radford and others, 2022): an encoder of log-mel frames, and a decoder of tokens.

The functions take JAX's arrays and work under `jit`, `vmap` and `grad`. With parameters from
`nn.int8` they take NumPy's, so they use only what both kinds of array have.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.errors import InputError
from jaxnn.nn import attention
from jaxnn.nn.attention import gelu, layer_norm, project
from jaxnn.nn.convolution import pad_steps, windows
from jaxnn.nn.layers import init_dense
from jaxnn.nn.network import Network, Padded, Params, check_padded

Array = Any  # JAX's or NumPy's.

SAMPLE_RATE = 16000
SHIFT, _WINDOW = 160, 400  # In samples. A step of the encoder is two frames.
_LEVEL = 0.3  # That one sample in a thousand exceeds.


@dataclass(frozen=True)
class Config:
    """The shape of a model. The defaults are those of Whisper base."""

    num_bins: int = 80
    width: int = 512
    inner: int = 2048
    heads: int = 8
    encoder_layers: int = 6
    decoder_layers: int = 6
    vocabulary: int = 51865
    max_steps: int = 1500
    max_tokens: int = 448


class Memory(NamedTuple):
    """What the decoder attends to."""

    layers: list[tuple[Any, Any]]  # The keys and values for each of its layers.
    mask: Array  # [batch, 1, steps], as `nn.attention.attend` takes it.


class Cache(NamedTuple):
    """What the decoder keeps of the tokens so far."""

    layers: list[tuple[Array, Array]]  # Keys and values, each [..., room, width].
    length: Any


class Decoded(NamedTuple):
    hidden: list[Array]  # The input and each layer's output. The last one is normalised.
    cache: Cache | None
    attention: list[Array]  # On request, each layer's weights [batch, heads, tokens, steps].


def log_mel(samples: Array, num_bins: int = 80) -> Array:
    """Frames [..., samples / 160, num_bins] of 16 kHz samples. Whisper learnt them padded to 30 s.

    >>> log_mel(np.zeros(16000, np.float32)).shape
    (100, 80)
    """
    xp = _library(samples)
    padded = xp.pad(samples, [*[(0, 0)] * (samples.ndim - 1), (_WINDOW // 2,) * 2], "reflect")
    hops = padded[..., : padded.shape[-1] // 80 * 80].reshape(*samples.shape[:-1], -1, 80)
    cut = windows(hops, _WINDOW // 80, SHIFT // 80)[..., : samples.shape[-1] // SHIFT, :]
    taper = np.hanning(_WINDOW + 1)[:-1].astype(np.float32)
    spectrum = xp.fft.rfft(cut * taper.reshape(*[1] * samples.ndim, -1))
    with jax.default_matmul_precision("highest"):
        # Unlike `@`, this wakes none of BLAS's threads, which would then spin on the busy cores.
        power = spectrum.real**2 + spectrum.imag**2
        energies = xp.einsum("...l,bl->...b", power, _mel_filters(num_bins))
    logs = xp.log10(xp.maximum(energies, 1e-10))
    return (xp.maximum(logs, logs.max(axis=(-2, -1), keepdims=True) - 8) + 4) / 4


def levelled(samples: np.ndarray) -> np.ndarray:
    """At a usual level and with no offset, so that the recording's gain does not matter."""
    centred = samples - samples.mean()
    level = np.quantile(np.abs(centred[:: 1 + len(samples) // 1_000_000]), 0.999)
    centred *= np.float32(_LEVEL / max(level, 1e-5))
    return centred


def encode(
    config: Config, params: Params, frames: Padded, layers: int | None = None
) -> list[Array]:
    """The encoder's input and each layer's output, [batch, (frames + 1) / 2, width].

    Only the first `layers` are run. The last layer's output includes the final norm.
    """
    shape, most = np.shape(check_padded(frames).values), 2 * config.max_steps
    if len(shape) != 3 or shape[1] > most or shape[2] != config.num_bins:
        raise InputError(
            f"Whisper takes [batch, at most {most} frames, {config.num_bins}], not {list(shape)}"
        )
    rows = embed_frames(params, frames)
    rows = rows + params["encoder"]["positions"][None, : rows.shape[1]]
    return transform(config, params, rows, _within(steps_of(frames.lengths), rows), layers)


def steps_of(frames: Any) -> Any:
    """How many steps the encoder makes of so many frames, for a number or an array of them."""
    return (frames + 1) // 2


def embed_frames(params: Params, frames: Padded) -> Array:
    """The two convolutions with which `encode` begins."""
    rows = frames.values
    for layer, stride in zip(params["encoder"]["convolutions"], (1, 2), strict=True):
        real = _within(frames.lengths, rows).swapaxes(1, 2)
        rows = _library(real, rows).where(real, rows, 0)
        rows = project(layer, windows(pad_steps(rows, 1, 1), 3, stride), gelu)
    return rows


def transform(
    config: Config, params: Params, rows: Array, mask: Array, layers: int | None = None
) -> list[Array]:
    """The rest of `encode`, for embedded frames to which their positions have been added."""
    if layers is not None and not 0 <= layers <= config.encoder_layers:
        raise InputError(f"the encoder has {config.encoder_layers} layers, not {layers}")
    states = [rows]
    for block in params["encoder"]["blocks"][:layers]:
        states.append(attention.transformer_block(block, states[-1], config.heads, mask))
    if len(states) > config.encoder_layers:
        states[-1] = layer_norm(params["encoder"]["norm"], states[-1])
    return states


def remember(config: Config, params: Params, encoded: Array, mask: Array) -> Memory:
    """Prepare the encoder's last output for any number of calls of `decode`."""
    layers = [block["cross_attention"] for block in params["decoder"]["blocks"]]
    return Memory([attention.keys_and_values(one, encoded, config.heads) for one in layers], mask)


def empty_cache(config: Config, leading: tuple[int, ...], room: int) -> Cache:
    """For `room` tokens of each of the sequences."""
    zeros = np.zeros((config.decoder_layers, 2, *leading, room, config.width), np.float32)
    return Cache([(keys, values) for keys, values in zeros], 0)


def decode(
    config: Config,
    params: Params,
    tokens: Array,
    memory: Memory,
    cache: Cache | None = None,
    *,
    with_attention: bool = False,
) -> Decoded:
    """Run the decoder on tokens [batch, ..., tokens], which follow those in the cache.

    A token sees none after it, so padding at the end changes nothing. Further axes hold sequences
    that listen to the same audio. A cache of NumPy's arrays is updated in place.
    """
    decoder, done, count = params["decoder"], cache.length if cache else 0, tokens.shape[-1]
    if count > config.max_tokens:
        raise InputError(f"Whisper takes at most {config.max_tokens} tokens, not {count}")
    places = done + np.arange(count)
    positions = _rows_at(decoder["positions"], places).reshape(*[1] * (tokens.ndim - 1), count, -1)
    states, cached, weights = [_rows_at(decoder["embedding"], tokens) + positions], [], []
    for index, block in enumerate(decoder["blocks"]):
        rows, layer = states[-1], block["attention"]
        normalised = layer_norm(block["attention_norm"], rows)
        seen: Any = [project(layer[name], normalised) for name in ("key", "value")]
        if cache:
            whole, seen = zip(*map(_appended, cache.layers[index], seen, [done] * 2), strict=True)
            cached.append(whole)
        earlier: Array = np.arange(seen[0].shape[-2])[None] <= places[:, None]
        keys, values = attention.by_head(layer, seen[0], seen[1], config.heads)
        rows = rows + attention.attend(layer, normalised, keys, values, earlier)

        queries = layer_norm(block["cross_attention_norm"], rows).reshape(
            len(rows), -1, config.width
        )
        heard = attention.attend(
            block["cross_attention"],
            queries,
            *memory.layers[index],
            memory.mask,
            with_weights=with_attention,
        )
        if with_attention:
            heard, own = heard
            weights.append(own)
        rows = rows + heard.reshape(rows.shape)
        states.append(
            rows + attention.feed_forward(block, layer_norm(block["feed_forward_norm"], rows))
        )
    states[-1] = layer_norm(decoder["norm"], states[-1])
    return Decoded(states, cache and Cache(cached, done + count), weights)


def logits(params: Params, hidden: Array) -> Array:
    """The next token's logits [..., vocabulary], given the decoder's last hidden state."""
    decoder = params["decoder"]
    return project(decoder.get("head") or {"weights": decoder["embedding"].T}, hidden)


@functools.lru_cache(maxsize=128)
def network(config: Config) -> Network:
    """The model as a network from `(Padded frames, tokens)` to the logits of each next token.

    Its `hidden` gives the encoder's states and then the decoder's. `init` draws random weights.
    """

    def hidden(params: Params, inputs: tuple[Padded, Array]) -> list[Array]:
        frames, tokens = inputs
        states = encode(config, params, frames)
        memory = remember(config, params, states[-1], _within(steps_of(frames.lengths), states[-1]))
        return states + decode(config, params, tokens, memory).hidden

    def apply(params: Params, inputs: tuple[Padded, Array]) -> Array:
        return logits(params, hidden(params, inputs)[-1])

    return Network(jax.jit(functools.partial(init, config)), jax.jit(apply), hidden=jax.jit(hidden))


def init(config: Config, key: jax.Array) -> Params:
    width, keys = (
        config.width,
        iter(jax.random.split(key, 4 + config.encoder_layers + 2 * config.decoder_layers)),
    )

    def table(rows: int) -> jax.Array:
        return jax.random.normal(next(keys), (rows, width)) * width**-0.5

    def block() -> attention.Block:
        return attention.init_block(next(keys), width, config.inner)

    def decoder_block() -> attention.Block:
        cross, norm = attention.init_attention(next(keys), width), attention.init_norm(width)
        return block() | {"cross_attention": cross, "cross_attention_norm": norm}

    shapes = [(3 * config.num_bins, width), (3 * width, width)]
    encoder = {
        "convolutions": init_dense(next(keys), shapes, [1.0, 1.0]),
        "positions": table(config.max_steps),
        "blocks": [block() for _ in range(config.encoder_layers)],
        "norm": attention.init_norm(width),
    }
    decoder = {
        "embedding": table(config.vocabulary),
        "positions": table(config.max_tokens),
        "blocks": [decoder_block() for _ in range(config.decoder_layers)],
        "norm": attention.init_norm(width),
    }
    return {"encoder": encoder, "decoder": decoder}


def _within(lengths: Array, rows: Array) -> Array:
    """[batch, 1, steps]: whether each step of `rows` is real."""
    return np.arange(rows.shape[1])[None, None] < lengths[:, None, None]


def _library(*arrays: Array) -> Any:
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def _rows_at(table: Array, indices: Array) -> Array:
    return _library(table, indices).asarray(table)[indices]


def _appended(kept: Array, new: Array, length: Any) -> tuple[Array, Array]:
    """`kept` with `new` after its first `length` steps, and the part of that to attend to."""
    if isinstance(new, np.ndarray):
        kept[..., length : length + new.shape[-2], :] = new
        return kept, kept[..., : length + new.shape[-2], :]
    kept = jax.lax.dynamic_update_slice_in_dim(kept, new, length, axis=-2)
    return kept, kept


@functools.cache
def _mel_filters(num_bins: int) -> np.ndarray:
    """[bins, spectral lines]: triangles of unit area on Slaney's scale, linear up to 1 kHz."""
    per_mel = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / per_mel, num_bins + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * per_mel))
    lines = np.fft.rfftfreq(_WINDOW, 1 / SAMPLE_RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    triangles = [np.interp(lines, own, [0, 2 / (own[2] - own[0]), 0]) for own in corners]
    return np.array(triangles, np.float32)
