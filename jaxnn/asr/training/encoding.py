"""The encoder stage: its output is computed once for each shard and perturbed copy, and kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import jax
import numpy as np

from jaxnn.acoustic import Clip, EncoderFrontend, Examples
from jaxnn.acoustic.encoder_frontend import as_frames, joined
from jaxnn.acoustic.examples import sample
from jaxnn.asr.results import Progress, no_progress
from jaxnn.asr.training.checkpoints import from_every_process
from jaxnn.asr.training.data import TrainingSet
from jaxnn.asr.training.shards import Shard
from jaxnn.errors import InputError
from jaxnn.features import perturb
from jaxnn.pretrained.encoders import Encoder

# The layers that are read, as shares of the last that is run. docs/figures.md compares others.
_SHARES = 0.6, 0.8, 1.0
DIM = 512
_PCA_FRAMES = 60_000
_SPEED_RANGE = 0.12


def layers_of(encoder: Encoder, last: int | None = None) -> tuple[int, ...]:
    """The layers to read, which may be made to end at `last`."""
    if last and last > encoder.depth:
        raise InputError(f"{encoder.name} has {encoder.depth} layers, so it has no layer {last}")
    top = last or encoder.depth - 2 * (encoder.depth // 12)  # A deep one's last layers help less.
    return tuple(sorted({max(1, round(top * share)) for share in _SHARES}))


@dataclass(frozen=True)
class Encoded:
    """A corpus as an encoder hears it. Copy 0 is the speech as it was recorded."""

    data: TrainingSet
    frontend: EncoderFrontend
    copies: int = 0  # Beside copy 0. Each clip of each has a speed of its own.
    noise: float = 0.0  # The share of a copy's clips that get reverberation, and likewise noise.
    noises: Sequence[np.ndarray] = ()  # Recordings of noise, at 16 kHz.
    seed: int = 0

    def compute(self, on_progress: Progress = no_progress) -> "Encoded":
        """Put whatever is missing among the checkpoints."""
        every = [(shard, copy) for shard in self.data.shards for copy in range(self.copies + 1)]
        own = every[jax.process_index() :: jax.process_count()]
        left = [pair for pair in own if _key(*pair) not in self.data.checkpoints]
        for done, (shard, copy) in enumerate(left):
            on_progress("Running the encoder", done, len(left))
            self.data.checkpoints[_key(shard, copy)] = dict(self._steps(shard, copy))
        from_every_process()
        return self

    def examples(self, aligned: Sequence[Examples], copy: int = 0) -> list[Examples]:
        """One copy's frames, with the units that `aligned` has for each shard."""
        pairs = zip(self.data.shards, aligned, strict=True)
        return [self._examples(shard, one, copy) for shard, one in pairs]

    def lengths(self, shard: Shard, copy: int) -> np.ndarray:
        speeds = [self._changes(shard, clip, copy)[0] for clip in shard.clips]
        return np.round(shard.lengths / speeds).astype(int)

    def frames(self, shard: Shard, copy: int) -> list[np.ndarray]:
        """Those of each clip."""
        kept = self.data.checkpoints[_key(shard, copy)]
        steps = [kept[str(clip.number)] for clip in shard.clips]
        return list(map(as_frames, steps, self.lengths(shard, copy)))

    def _examples(self, shard: Shard, aligned: Examples, copy: int) -> Examples:
        lengths = self.lengths(shard, copy)

        def units() -> np.ndarray:
            own = aligned.split(aligned.units())
            return np.concatenate(list(map(_stretched, own, lengths)))

        return Examples(lengths, lambda: np.concatenate(self.frames(shard, copy))[:, None], units)

    @cached_property
    def _computed(self) -> dict[str, np.ndarray]:
        """The features that `fit_frontend` has left."""
        if "pca" not in self.data.checkpoints:  # The front end is that of a model to fine-tune.
            return {}
        return self.data.checkpoints["pca"]

    def _steps(self, shard: Shard, copy: int) -> Iterator[tuple[str, np.ndarray]]:
        recordings = {}
        for clip, samples in zip(shard.clips, shard.samples(self.data.store), strict=True):
            if copy:
                speed, random = self._changes(shard, clip, copy)
                samples = perturb.at_speed(samples, speed)
                samples = perturb.degraded(random, samples, self.noise, self.noises)
            elif (name := f"{shard.key}-{clip.number}") in self._computed:
                yield str(clip.number), self._computed[name]
                continue
            recordings[str(clip.number)] = samples
        every = self.frontend.steps(list(recordings.values()))
        yield from zip(recordings, map(partial(np.asarray, dtype=np.float16), every), strict=True)

    def _changes(self, shard: Shard, clip: Clip, copy: int) -> tuple[float, np.random.Generator]:
        """A clip's speed in one copy, and the source of its other changes."""
        random = np.random.default_rng([self.seed, copy, clip.number, *shard.key.encode()])
        return float(np.exp(bool(copy) * _SPEED_RANGE * random.uniform(-1, 1))), random


def fit_frontend(
    data: TrainingSet, encoder: Encoder, last_layer: int | None, on_progress: Progress = no_progress
) -> EncoderFrontend:
    """With the principal axes of some minutes of speech, whose features are kept for `Encoded`."""
    layers = layers_of(encoder, last_layer)
    encoder = encoder.up_to(layers[-1])
    if "pca" not in data.checkpoints and jax.process_index() == 0:
        on_progress("Running the encoder", 0, 0)
        chosen = np.zeros(len(data.clips), bool)
        chosen[sample([len(clip.spectrum) for clip in data.clips], _PCA_FRAMES)] = True
        shards = data.only(chosen).shards
        recordings = [sound for shard in shards for sound in shard.samples(data.store)]
        states = list(encoder.run(recordings, partial(joined, layers)))
        frontend = EncoderFrontend(_projection(states), encoder, layers)
        names = [f"{shard.key}-{clip.number}" for shard in shards for clip in shard.clips]
        features = (frontend.project(rows).astype(np.float16) for rows in states)
        kept = dict(zip(names, features, strict=True))
        data.checkpoints["pca"] = kept | {"projection": frontend.projection}
    from_every_process()
    return EncoderFrontend(data.checkpoints["pca"]["projection"], encoder, layers)


def _projection(states: Sequence[np.ndarray]) -> np.ndarray:
    """Onto the principal axes, each divided by the root of its deviation: half of whitening."""
    rows = np.concatenate(states)
    mean = rows.mean(axis=0)
    rows -= mean
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    deviations = np.sqrt(np.maximum(variances[::-1][:DIM], 1e-6))
    matrix = axes[:, ::-1][:, :DIM] / np.sqrt(deviations * deviations.mean())
    return np.vstack([matrix, -mean @ matrix]).astype(np.float32)


def _stretched(units: np.ndarray, length: int) -> np.ndarray:
    return units[((np.arange(length) + 0.5) * len(units) / length).astype(int)]


def _key(shard: Shard, copy: int) -> str:
    return f"encoded-{copy}-{shard.key}"
