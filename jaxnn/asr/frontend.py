"""From utterances to the normalised frames that acoustic models read.

All audio goes through one 16 kHz filterbank. Bins above a recording's own band are set to their
mean, so telephone speech and wide-band speech can meet in one corpus or one model.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import soxr

from jaxnn import features
from jaxnn.asr.utterance import Result, Utterance
from jaxnn.errors import InputError
from jaxnn.features.normalise import SCALE

BANK = features.Filterbank()
FRAMES_PER_SECOND = 1000 // BANK.shift_ms
LOWEST_RATE = 8000
NO_SPEECH = "the audio holds no speech, only silence or steady noise"
_SAMPLES_PER_CALL = 120 * BANK.sample_rate


class Clip(NamedTuple):
    """An utterance with frames in place of samples."""

    number: int  # Its position among the utterances given.
    id: str
    text: str | None
    speaker: str | None
    duration: float
    num_bins: int  # The bins within its band.
    frames: np.ndarray  # [frames, bins]


def hear(utterances: Iterable[Utterance], failures: dict[int, Result]) -> list[Clip]:
    """The levelled log-mel frames of each usable utterance. The others go to `failures`."""
    return list(listen(utterances, failures))


def listen(utterances: Iterable[Utterance], failures: dict[int, Result]) -> Iterator[Clip]:
    """As `hear`, but one at a time."""
    return map(levelled, with_speech(spectra(utterances, failures), failures))


def levelled(clip: Clip) -> Clip:
    """A clip from `spectra`, or a piece of one, with its gain removed."""
    return clip._replace(frames=features.level(clip.frames, _bins_at(LOWEST_RATE)))


def with_speech(clips: Iterable[Clip], failures: dict[int, Result]) -> Iterator[Clip]:
    """Those clips from `spectra` that may hold speech. The others go to `failures`."""
    reference = _bins_at(LOWEST_RATE)
    for clip in clips:
        if features.is_steady(clip.frames[:, :reference]):  # Levelling would make it loud.
            failures[clip.number] = Result(clip.id, "failed", NO_SPEECH, clip.duration)
        else:
            yield clip


def spectra(
    utterances: Iterable[Utterance], failures: dict[int, Result], num_cepstra: int | None = None
) -> Iterator[Clip]:
    """As `listen`, but with the frames as the filterbank gives them."""
    for group in _groups(utterances, failures):
        extracted = features.extract([clip.frames for clip in group], BANK, num_cepstra)
        for clip, frames in zip(group, extracted, strict=True):
            yield clip._replace(frames=frames)


class Frontend(NamedTuple):
    """What normalisation remembers of the training speech."""

    mean: np.ndarray  # [bins]: the mean spectrum of speech, for speakers who say little.
    num_bins: int  # The bins that the model has learnt to read.

    @classmethod
    def fit(cls, clips: Sequence[Clip]) -> "Frontend":
        num_bins = int(np.quantile([clip.num_bins for clip in clips], 0.9, method="lower"))
        wide = [clip.frames for clip in clips if clip.num_bins >= num_bins]
        return cls(features.speech_mean(wide), num_bins)

    def normalise(self, clips: Sequence[Clip]) -> list[Clip]:
        """The clips with each speaker's mean spectrum removed."""
        normalised = list(clips)
        for group in _by_speaker(clips):
            mean = features.speech_mean([clips[index].frames for index in group], self.mean)
            for index in group:
                frames = (clips[index].frames - mean) * SCALE
                frames[:, min(self.num_bins, clips[index].num_bins) :] = 0
                normalised[index] = clips[index]._replace(frames=frames)
        return normalised

    def adaptable(self, clips: Sequence[Clip]) -> list[list[int]]:
        """The speakers whose audio fills the model's band."""
        return [group for group in _by_speaker(clips) if clips[group[0]].num_bins >= self.num_bins]


def _by_speaker(clips: Sequence[Clip]) -> list[list[int]]:
    """The indices of each speaker's clips. A clip with no speaker stands alone."""
    groups = defaultdict(list)
    for index, clip in enumerate(clips):
        groups[index if clip.speaker is None else (clip.speaker, clip.num_bins)].append(index)
    return list(groups.values())


def _groups(utterances: Iterable[Utterance], failures: dict[int, Result]) -> Iterator[list[Clip]]:
    """Clips that still hold their samples, a couple of minutes at a time."""
    if isinstance(utterances, Utterance):
        raise InputError("pass a list of utterances, even for one")
    group, held = [], 0
    for number, utterance in enumerate(utterances):
        name = utterance.id or str(number)
        try:
            samples = _mono(utterance)
        except InputError as error:
            failures[number] = Result.failure(name, error)
            continue
        rate = utterance.sample_rate
        duration = len(samples) / rate
        if rate != BANK.sample_rate:
            samples = soxr.resample(samples, rate, BANK.sample_rate)
        group.append(
            Clip(number, name, utterance.text, utterance.speaker, duration, _bins_at(rate), samples)
        )
        held += len(samples)
        if held >= _SAMPLES_PER_CALL:
            yield group
            group, held = [], 0
    yield group


def _mono(utterance: Utterance) -> np.ndarray:
    samples, rate = np.asarray(utterance.samples), utterance.sample_rate
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and 0 < len(samples) < samples.shape[1]):
        shape = list(samples.shape)
        raise InputError(f"samples must be [samples] or [samples, channels], not {shape}")
    if not rate >= LOWEST_RATE:
        raise InputError(f"the sample rate is {rate} Hz, and speech needs {LOWEST_RATE} or more")
    if len(samples) * 1000 < rate * BANK.window_ms:
        raise InputError(f"the audio is too short to hold speech ({len(samples)} samples)")
    mono = samples.mean(axis=1, dtype=np.float32) if samples.ndim == 2 else samples
    mono = mono.astype(np.float32, copy=False)
    if not np.isfinite(mono).all():
        raise InputError("the audio holds samples that are NaN or infinite")
    return mono / np.float32(np.iinfo(samples.dtype).max) if samples.dtype.kind == "i" else mono


def _bins_at(sample_rate: int) -> int:
    """Resamplers keep 95% of a band, and the filterbank's last bin barely reads the rest."""
    return (
        BANK.num_bins if sample_rate >= BANK.sample_rate else BANK.bins_below(0.475 * sample_rate)
    )
