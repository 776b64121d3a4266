"""wav2vec2 over a recording of any length, in bounded memory and with few compiled shapes.

A recording is cut into overlapping windows, and each runs alone, so that its outputs do not depend
on what else is being scored. The front end runs on short tiles that stay in the processor's cache.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.nn.attention import project
from jaxnn.nn.network import Padded, Params
from jaxnn.nn.threads import map_in_threads
from jaxnn.pretrained import wav2vec2
from jaxnn.pretrained.wav2vec2 import Config

# In frames. Under `jit`, a window is padded to the next of these sizes.
_SIZES = (32, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1280)
_CONTEXT = 100  # What a window hears, and does not score, on each side of a cut.
_TILE = 32
LONGEST = _SIZES[-1]


class Window(NamedTuple):
    samples: np.ndarray
    kept: slice  # The frames that are not there only as context.


def cut(config: Config, samples: np.ndarray, most: int = LONGEST) -> list[Window]:
    """Windows of at `most` so many frames, whose kept ones are those of the whole recording.

    >>> [window.kept.stop for window in cut(Config(), np.zeros(16000 * 40))]
    [999, 1100]
    """
    frames, context = config.frames(len(samples)), _CONTEXT * most // LONGEST
    count = max(1, -((2 * context - frames) // (most - 2 * context)))
    inner = context + (frames - 2 * context) * np.arange(1, count) // count
    windows = []
    for start, stop in itertools.pairwise([0, *inner.tolist(), frames]):
        first = max(0, start - context)
        end = _samples(config, stop + context) if stop < frames else None
        windows.append(
            Window(samples[first * config.shift : end], slice(start - first, stop - first))
        )
    return windows


class Runner:
    """A model in its fastest form on this machine or, if `exact`, in float32."""

    def __init__(self, config: Config, params: Params, *, exact: bool = False) -> None:
        (first, *later), rest = params["front_end"], params | {"front_end": []}
        if exact:
            self._params, self._integers, self._threads = jax.device_put(rest), False, 1
        else:
            from jaxnn.nn import precision  # It imports Numba, which is slow.

            self._params, self._integers, self._threads = precision.fastest(rest)
            # The convolutions magnify rounding errors tenfold, so int8 is too coarse for them.
            later = precision.fastest_floats(later)
        self.config, (self._first, self._later) = config, jax.device_put((first, later))

    def logits(self, recordings: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """Those of each recording's samples in turn, [frames, tokens]."""
        each = [cut(self.config, samples) for samples in recordings]
        windows = list(itertools.chain.from_iterable(each))
        with closing(map_in_threads(self._window, windows, self._threads)) as parts:
            for own in each:
                yield np.concatenate(list(itertools.islice(parts, len(own))))

    def states(self, samples: np.ndarray) -> list[Any]:
        """For one window: the Transformer's input and each layer's output, which may be padded."""
        count = self.config.frames(len(samples))
        size = count if self._integers else next(size for size in _SIZES if size >= count)
        frames = np.pad(self._frames(samples)[:, :count], [(0, 0), (0, size - count), (0, 0)])
        mask = np.arange(size)[None] < count
        states = [self._call(wav2vec2.embed, self._params, frames, mask)]
        for block in self._params["blocks"]:
            states.append(self._call(wav2vec2.transform, block, states[-1], mask))
        return states

    def _window(self, window: Window) -> np.ndarray:
        if not self.config.frames(len(window.samples)):
            return np.zeros((0, self.config.tokens), np.float32)
        rows = self.states(window.samples)[-1]
        return np.asarray(self._call(_head, self._params, rows))[0, window.kept]

    def _frames(self, samples: np.ndarray) -> np.ndarray:
        """The front end's output [1, frames, channels], in whole tiles."""
        config, length = self.config, _samples(self.config, _TILE)
        padded = np.pad(samples, (0, _samples(config, LONGEST + 1) - len(samples)))
        inputs = Padded(padded[None], np.array([len(samples)]))
        normalised, first = _compiled(wav2vec2.fit_to_utterances)(config, self._first, inputs)
        padded, run = np.asarray(normalised), _compiled(wav2vec2.front_end)
        starts = config.shift * np.arange(0, config.frames(len(samples)), _TILE)
        tiles = [run(config, [first, *self._later], padded[:, at : at + length]) for at in starts]
        return np.concatenate(jax.device_get(tiles), axis=1)

    def _call(self, stage: Callable[..., Any], *arguments: Any) -> Any:
        return (stage if self._integers else _compiled(stage))(self.config, *arguments)


@functools.cache
def _compiled(stage: Callable[..., Any]) -> Callable[..., Any]:
    return jax.jit(stage, static_argnums=0)


def _head(config: Config, params: Params, rows: jax.Array) -> jax.Array:
    return project(params["head"], wav2vec2.finish(config, params, rows))


def _samples(config: Config, frames: int) -> int:
    """The fewest samples that give so many frames."""
    return (frames - 1) * config.shift + config.span
