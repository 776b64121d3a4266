"""Run Whisper as fast as this machine allows: in integers on an x86 CPU, and otherwise by XLA.

Whisper learnt from windows of 30 s, and on shorter ones it fails to stop. But the steps of padding
are nearly alike. So only one in `_THINNING` is kept, and attention to it is weighted by as many.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.nn.network import Padded, Params
from jaxnn.pretrained import whisper
from jaxnn.pretrained.whisper import SHIFT, Cache, Config, Memory

_MARGIN, _THINNING = 25, 16  # In steps. The margin of padding after the audio is kept whole.
_REACH = 4  # The steps of padding that the audio's last samples affect, and one more.
_BUCKET_STEPS, _BUCKET_TOKENS = 256, 64  # XLA compiles for each shape, so sizes are rounded up.


class Encoded(NamedTuple):
    rows: np.ndarray  # [steps, width]
    bias: np.ndarray  # [steps]: the log of how many steps of the whole window each stands for.


class Runner:
    """A model's parameters in their fastest form, with calls that take and give NumPy's arrays.

    `integers` and `threads` are those of `nn.precision.fastest`.
    """

    def __init__(self, config: Config, params: Params, integers: bool | None = None) -> None:
        from jaxnn.nn.precision import fastest  # It imports Numba.

        decoder = {"head": {"weights": params["decoder"]["embedding"].T}} | params["decoder"]
        self.config = config
        self.params, self.integers, self.threads = fastest(params | {"decoder": decoder}, integers)

    def encode(self, samples: np.ndarray, *, thinned: bool = True) -> Encoded:
        """The encoder's output for at most 30 s of samples. Its first steps are the audio's."""
        total = self.config.max_steps
        heard = -(-len(samples) // (2 * SHIFT)) if thinned else total
        embedded = min(total, self._rounded(heard + _REACH + 1, _BUCKET_STEPS))
        padded = np.pad(samples, (0, 2 * SHIFT * embedded - len(samples)))
        frames = whisper.log_mel(padded, self.config.num_bins)
        whole = min(total, heard + _MARGIN)
        edges = np.linspace(whole, total, 1 - (whole - total) // _THINNING)
        places = np.append(np.arange(whole), (edges[:-1] + edges[1:]) // 2).astype(int)
        bias = np.append(np.zeros(whole), np.log(np.diff(edges))).astype(np.float32)
        spare = 0, self._rounded(len(places), _BUCKET_STEPS) - len(places)
        places, mask = np.pad(places, spare), np.pad(bias, spare, constant_values=-np.inf)
        sources = np.minimum(places, heard + _REACH - 1)
        rows = self._call(_encode, frames[None], sources, places, mask[None, None])
        return Encoded(np.asarray(rows)[0, : len(bias)], bias)

    def remember(self, batch: Sequence[Encoded]) -> Memory:
        steps = self._rounded(max(len(one.rows) for one in batch), _BUCKET_STEPS)
        mask = np.full((len(batch), 1, steps), -np.inf, np.float32)
        rows = np.zeros((len(batch), steps, self.config.width), np.float32)
        for index, (own, bias) in enumerate(batch):
            rows[index, : len(own)], mask[index, 0, : len(own)] = own, bias
        return self._call(whisper.remember, rows, mask)

    def empty_cache(self, batch: int, beams: int, room: int) -> Cache:
        return whisper.empty_cache(self.config, (batch, beams), self._rounded(room, _BUCKET_TOKENS))

    def advance(
        self, tokens: np.ndarray, memory: Memory, cache: Cache, wanted: np.ndarray | None = None
    ) -> tuple[np.ndarray, Cache]:
        """The logits [batch, beams, vocabulary] that follow `tokens` [batch, beams, tokens].

        Items that are no longer `wanted` [batch] cost less, and their logits mean nothing.
        """
        if self.integers and wanted is not None:
            memory = memory._replace(mask=np.where(wanted[:, None, None], memory.mask, -np.inf))
        logits, cache = self._call(_advance, tokens, memory, cache)
        return logits if self.integers else np.array(logits), cache

    def reorder(self, cache: Cache, parents: np.ndarray) -> Cache:
        """The cache in which each beam continues its parent, [batch, beams]."""
        if not self.integers:
            return _reordered(cache, parents)
        items, beams = np.nonzero(parents != np.arange(parents.shape[1]))
        for kept in (array[:, :, : cache.length] for pair in cache.layers for array in pair):
            kept[items, beams] = kept[items, parents[items, beams]]
        return cache

    def attention(
        self, tokens: Sequence[int], encoded: Encoded, heads: Sequence[tuple[int, int]]
    ) -> np.ndarray:
        """[heads, tokens, steps]: where each (layer, head) listens as it reads each token."""
        size = min(self._rounded(len(tokens), _BUCKET_TOKENS), self.config.max_tokens)
        padded = np.pad(tokens, (0, size - len(tokens)))
        layers = jax.device_get(self._call(_attention, padded[None], self.remember([encoded])))
        return np.stack([layers[layer][0, head, : len(tokens)] for layer, head in heads])

    def _rounded(self, size: int, bucket: int) -> int:
        return size if self.integers else -(-size // bucket) * bucket

    def _call(self, function: Callable, *arguments: Any) -> Any:
        compiled = function if self.integers else _compiled(function)
        return compiled(self.config, self.params, *arguments)


@functools.cache
def _compiled(function: Callable) -> Callable:
    return jax.jit(function, static_argnums=0)


def _encode(
    config: Config, params: Params, frames: Any, sources: Any, places: Any, mask: Any
) -> Any:
    rows = whisper.embed_frames(params, Padded(frames, np.array([frames.shape[1]])))
    rows = rows[:, sources] + params["encoder"]["positions"][None, places]
    return whisper.transform(config, params, rows, mask)[-1]


def _advance(config: Config, params: Params, tokens: Any, memory: Memory, cache: Cache) -> Any:
    decoded = whisper.decode(config, params, tokens, memory, cache)
    return whisper.logits(params, decoded.hidden[-1][..., -1, :]), decoded.cache


def _attention(config: Config, params: Params, tokens: Any, memory: Memory) -> list[Any]:
    return whisper.decode(config, params, tokens, memory, with_attention=True).attention


@jax.jit
def _reordered(cache: Cache, parents: jax.Array) -> Cache:
    layers = jax.tree.map(lambda kept: jax.vmap(lambda a, b: a[b])(kept, parents), cache.layers)
    return cache._replace(layers=layers)
