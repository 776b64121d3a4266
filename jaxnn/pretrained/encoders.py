"""The hidden layers of Whisper's encoder or of wav2vec2, as features for another network."""

import functools
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxnn.machine import usable_cores
from jaxnn.nn import attention
from jaxnn.nn.network import Padded, Params
from jaxnn.nn.threads import map_in_threads
from jaxnn.pretrained import wav2vec2, wav2vec2_windows, whisper

SHIFT = 320  # The samples from one step to the next, in both kinds.
_SILENCE = 25  # The steps of silence after the audio, since Whisper learnt with padding.
_WHISPER_SIZES = 128, 256, 384, 512, 768, 1024, 1344  # In steps, to which `jit` pads a window.


@dataclass(frozen=True, eq=False)
class Encoder:
    """What `io.load_encoder` gives. Layer 0 is the Transformer's input."""

    config: whisper.Config | wav2vec2.Config
    params: Params  # Its "blocks" are the layers, which may be fewer than the checkpoint's.
    name: str  # The hub's id, or the folder.
    revision: str | None = None  # The hub's commit.

    @property
    def depth(self) -> int:
        return len(self.params["blocks"])

    @property
    def silence(self) -> int:
        """The steps of silence that it hears after the audio, which give no output."""
        return _SILENCE if isinstance(self.config, whisper.Config) else 0

    def with_blocks(self, blocks: Sequence[Params]) -> "Encoder":
        return replace(self, params=self.params | {"blocks": list(blocks)})

    def up_to(self, layer: int) -> "Encoder":
        return self if layer >= self.depth else self.with_blocks(self.params["blocks"][:layer])

    @functools.cached_property
    def sha256(self) -> str:
        """Of the weights."""
        digest = hashlib.sha256()
        for leaf in jax.tree.leaves(self.params):
            digest.update(np.ascontiguousarray(leaf, np.float32).data)
        return digest.hexdigest()

    def run(
        self, recordings: Sequence[np.ndarray], keep: Callable[[list[np.ndarray]], np.ndarray]
    ) -> Iterator[np.ndarray]:
        """For each recording's 16 kHz samples, the rows that `keep` makes of the layers' outputs.

        Those are [steps, width]. A long recording is run in overlapping windows.
        """
        runner, grid, most = self._runner, wav2vec2.Config(), wav2vec2_windows.LONGEST
        if isinstance(self.config, whisper.Config):
            most = min(most, self.config.max_steps * 7 // 8)

        def one(window: wav2vec2_windows.Window) -> np.ndarray:
            return keep(
                [np.asarray(rows)[0, window.kept] for rows in runner.states(window.samples)]
            )

        padded = (np.pad(sound, (0, max(0, grid.span - len(sound)))) for sound in recordings)
        each = [wav2vec2_windows.cut(grid, whisper.levelled(sound), most) for sound in padded]
        windows = list(itertools.chain.from_iterable(each))
        with closing(map_in_threads(one, windows, usable_cores())) as parts:
            for own in each:
                yield np.concatenate(list(itertools.islice(parts, len(own))))

    @functools.cached_property
    def _runner(self) -> Any:
        if isinstance(self.config, whisper.Config):
            return _WhisperRunner(self.config, self.params)
        return wav2vec2_windows.Runner(self.config, self.params)


def transform(config: Any, block: Params, rows: Any, mask: Any) -> Any:
    """One layer of either kind. `mask` [batch, steps] is false for padding."""
    if isinstance(config, whisper.Config):
        return attention.transformer_block(block, rows, config.heads, mask[:, None])
    return wav2vec2.transform(config, block, rows, mask)


class _WhisperRunner:
    """It pads a window by half a second. Only Whisper's decoder needs the full 30 s."""

    def __init__(self, config: whisper.Config, params: Params) -> None:
        from jaxnn.nn.precision import fastest  # It imports Numba.

        self.config, (self._params, self._integers, _) = config, fastest(params)

    def states(self, samples: np.ndarray) -> list[Any]:
        count = size = min(len(samples) // SHIFT + _SILENCE, self.config.max_steps)
        if not self._integers:
            size = min(self.config.max_steps, *(one for one in _WHISPER_SIZES if one >= count))
        padded = np.pad(samples, (0, size * SHIFT - len(samples)))
        frames = whisper.log_mel(padded, self.config.num_bins)[None]
        run = _whisper_states if self._integers else _compiled_whisper_states
        return run(self.config, self._params, Padded(frames, np.array([2 * count])))


def _whisper_states(config: whisper.Config, params: Params, frames: Padded) -> list[Any]:
    states = [whisper.embed_frames({"encoder": params}, frames)]
    states[0] = states[0] + params["positions"][None, : states[0].shape[1]]
    mask = np.arange(states[0].shape[1])[None] < whisper.steps_of(frames.lengths)[:, None]
    for block in params["blocks"]:
        states.append(transform(config, block, states[-1], mask))
    return states


_compiled_whisper_states = jax.jit(_whisper_states, static_argnums=0)
