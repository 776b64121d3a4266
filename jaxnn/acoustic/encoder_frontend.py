"""The front end of neural features: hidden layers of a pretrained encoder, reduced by PCA."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxnn.acoustic.clips import BANK, Clip
from jaxnn.acoustic.pytrees import static
from jaxnn.nn.network import Params
from jaxnn.pretrained.encoders import Encoder
from jaxnn.streams import packed

FRAMES_PER_STEP = 2
_BATCH_SECONDS = 300.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class EncoderFrontend:
    projection: np.ndarray  # [layers * width + 1, dim], whose last row is a shift.
    encoder: Encoder = static()  # As it was published, up to the last of `layers`.
    layers: tuple[int, ...] = static()
    tuned: list[Params] = field(default_factory=list)  # In place of the encoder's last layers.

    bank = BANK  # It gives as many frames as this filterbank.
    needs_samples = True

    @property
    def dim(self) -> int:
        return self.projection.shape[1]

    def batches(self, clips: Sequence[Clip]) -> list[Sequence[Clip]]:
        """The clips in runs that are scored together. An hour's features would take 0.7 GB."""
        return list(packed(clips, lambda clip: clip.duration, _BATCH_SECONDS))

    def features(self, clips: Sequence[Clip]) -> list[np.ndarray]:
        """The frames [frames, dim] of each clip, one for each frame of its spectrum."""
        every = self.steps([np.asarray(clip.samples) for clip in clips])
        pairs = zip(every, clips, strict=True)
        return [as_frames(steps, len(clip.spectrum)) for steps, clip in pairs]

    def steps(self, recordings: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """The features [steps, dim] of each recording's samples, at the encoder's own rate."""
        return self._encoder.run(
            recordings, lambda states: self.project(joined(self.layers, states))
        )

    def project(self, rows: Any) -> Any:
        return rows @ self.projection[:-1] + self.projection[-1:]

    @cached_property
    def _encoder(self) -> Encoder:
        if not self.tuned:
            return self.encoder
        frozen = self.encoder.params["blocks"][: -len(self.tuned)]
        return self.encoder.with_blocks([*frozen, *self.tuned])


def joined(layers: Sequence[int], states: Any) -> Any:
    """The states of some layers side by side, each step of each with mean 0 and variance 1."""
    xp = states[layers[-1]].__array_namespace__()
    centred = [states[layer] - states[layer].mean(axis=-1, keepdims=True) for layer in layers]
    unit = [rows / xp.sqrt((rows**2).mean(axis=-1, keepdims=True) + 1e-6) for rows in centred]
    return xp.concat(unit, axis=-1)


def as_frames(steps: np.ndarray, count: int) -> np.ndarray:
    """So many frames of 10 ms. Each repeats the step of 20 ms in which it lies.

    >>> as_frames(np.array([7, 8]), 5).tolist()
    [7, 7, 8, 8, 8]
    """
    return steps.take(np.arange(count) // FRAMES_PER_STEP, axis=0, mode="clip")
