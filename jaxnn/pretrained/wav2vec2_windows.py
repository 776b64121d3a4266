"""wav2vec2 over a recording of any length, in bounded memory and with few compiled shapes.

A recording is cut into overlapping windows, and each runs alone, so that its outputs do not depend
on what else is being scored. The front end runs on short tiles that stay in the processor's cache.
"""

import itertools
from typing import NamedTuple

import jax
import numpy as np

from jaxnn.nn.network import Padded, Params
from jaxnn.pretrained import wav2vec2
from jaxnn.pretrained.wav2vec2 import Config

# In frames. A window is padded to the next of these sizes. Attention costs the square of the size.
_SIZES = (32, 64, 96, 128, 160, 192, 224, 256, 320, 384, 448, 512, 640, 768, 896, 1024, 1280)
_CONTEXT = 100  # What a window hears, and does not score, on each side of a cut.
_TILE = 32


class Window(NamedTuple):
    samples: np.ndarray
    kept: slice  # The frames that are not there only as context.


def cut(config: Config, samples: np.ndarray) -> list[Window]:
    """Windows whose kept frames, end to end, are those of the whole recording.

    >>> [window.kept.stop for window in cut(Config(), np.zeros(16000 * 40))]
    [999, 1100]
    """
    frames = config.frames(len(samples))
    count = max(1, -((2 * _CONTEXT - frames) // (_SIZES[-1] - 2 * _CONTEXT)))
    inner = _CONTEXT + (frames - 2 * _CONTEXT) * np.arange(1, count) // count
    windows = []
    for start, stop in itertools.pairwise([0, *inner.tolist(), frames]):
        first = max(0, start - _CONTEXT)
        end = _samples(config, stop + _CONTEXT) if stop < frames else None
        windows.append(
            Window(samples[first * config.shift : end], slice(start - first, stop - first))
        )
    return windows


def logits(config: Config, params: Params, window: Window) -> np.ndarray:
    """The outputs [kept frames, tokens] for one window."""
    count = config.frames(len(window.samples))
    size = next(size for size in _SIZES if size >= count)
    padded = np.zeros((1, _samples(config, _SIZES[-1] + 1)), np.float32)
    padded[0, : len(window.samples)] = window.samples
    first, *rest = params["front_end"]
    inputs = Padded(padded, np.array([len(window.samples)]))
    normalised, first = wav2vec2.fit_to_utterances(config, first, inputs)
    samples, length = np.asarray(normalised), _samples(config, _TILE)
    tiles = [
        wav2vec2.front_end(config, [first, *rest], samples[:, at : at + length])
        for at in range(0, count * config.shift, _TILE * config.shift)
    ]
    empty = np.zeros((1, size - _TILE * len(tiles), config.channels[-1]), np.float32)
    frames = Padded(np.concatenate([*jax.device_get(tiles), empty], axis=1), np.array([count]))
    hidden = wav2vec2.encode(config, params, frames)[-1]
    return np.asarray(wav2vec2.head(params, hidden))[0, window.kept]


def _samples(config: Config, frames: int) -> int:
    """The fewest samples that give so many frames."""
    return (frames - 1) * config.shift + config.span
