"""From utterances to the normalised frames that acoustic models read.

All audio goes through one 16 kHz filterbank. Bins above a recording's own band are set to their
mean, so telephone speech and wide-band speech can meet in one corpus or one model.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import soxr

from jaxnn import features
from jaxnn.asr import samples
from jaxnn.asr.results import Result, Utterance
from jaxnn.asr.samples import LOWEST_RATE
from jaxnn.errors import InputError
from jaxnn.features.normalise import SCALE

BANK = features.Filterbank()
FRAMES_PER_SECOND = 1000 // BANK.shift_ms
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


class NoSpeech(Result):
    """The failure of audio that is sound but has nothing in it to hear."""

    @classmethod
    def of(cls, id: str, duration: float) -> "NoSpeech":
        return cls(
            id, "failed", "the audio holds no speech, only silence or steady noise", duration
        )


def hear(utterances: Iterable[Utterance], failures: dict[int, Result]) -> list[Clip]:
    """The levelled log-mel frames of each usable utterance. The others go to `failures`."""
    return list(listen(utterances, failures))


def listen(utterances: Iterable[Utterance], failures: dict[int, Result]) -> Iterator[Clip]:
    """As `hear`, but one at a time."""
    return map(levelled, with_speech(spectra(utterances, failures), failures))


def levelled(clip: Clip) -> Clip:
    """A clip from `spectra` with its gain removed."""
    return clip._replace(frames=features.level(clip.frames, _bins_at(LOWEST_RATE)))


def with_speech(clips: Iterable[Clip], failures: dict[int, Result]) -> Iterator[Clip]:
    """Those clips from `spectra` that may hold speech. The others go to `failures`."""
    reference = _bins_at(LOWEST_RATE)
    for clip in clips:
        if features.is_steady(clip.frames[:, :reference]):  # Levelling would make it loud.
            failures[clip.number] = NoSpeech.of(clip.id, clip.duration)
        else:
            yield clip


def spectra(
    utterances: Iterable[Utterance], failures: dict[int, Result], num_cepstra: int | None = None
) -> Iterator[Clip]:
    """As `listen`, but with the frames as the filterbank gives them."""
    if isinstance(utterances, Utterance):
        raise InputError("pass a list of utterances, even for one")
    if isinstance(utterances, str | PathLike):
        raise InputError("pass utterances, as `io.read_corpus` gives them; `jobs` takes paths")
    group: list[Clip] = []  # Short clips, which still hold their samples and share one call.

    def flushed() -> Iterator[Clip]:
        extracted = features.extract([clip.frames for clip in group], BANK, num_cepstra)
        yield from (clip._replace(frames=own) for clip, own in zip(group, extracted, strict=True))
        group.clear()

    held = 0
    for number, (given, rate, text, speaker, id) in enumerate(utterances):
        name, long = id or str(number), samples.in_blocks(given)
        try:
            samples.check_rate(rate)
            content, count = _streamed(given, rate, num_cepstra) if long else _whole(given, rate)
            samples.check_not_short(count, rate)
        except InputError as error:
            failures[number] = Result.failure(name, error)
            continue
        clip = Clip(number, name, text, speaker, count / rate, _bins_at(rate), content)
        if not long:
            group.append(clip)
            held += len(content)
        if long or held >= _SAMPLES_PER_CALL:
            yield from flushed()
            held = 0
        if long:
            yield clip
    yield from flushed()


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
                normalised[index] = self._centred(clips[index], mean)
        return normalised

    def normalise_by(self, clip: Clip, speech: np.ndarray | slice) -> Clip:
        """A clip from `spectra`, levelled and normalised by those frames that hold its speech."""
        frames = features.level(clip.frames, _bins_at(LOWEST_RATE), speech)
        mean = features.speech_mean([frames[speech]], self.mean)
        return self._centred(clip._replace(frames=frames), mean)

    def _centred(self, clip: Clip, mean: np.ndarray) -> Clip:
        frames = (clip.frames - mean) * SCALE
        frames[:, min(self.num_bins, clip.num_bins) :] = 0
        return clip._replace(frames=frames)

    def adaptable(self, clips: Sequence[Clip]) -> list[list[int]]:
        """The speakers whose audio fills the model's band."""
        return [group for group in _by_speaker(clips) if clips[group[0]].num_bins >= self.num_bins]


def _by_speaker(clips: Sequence[Clip]) -> list[list[int]]:
    """The indices of each speaker's clips. A clip with no speaker stands alone."""
    groups = defaultdict(list)
    for index, clip in enumerate(clips):
        groups[index if clip.speaker is None else (clip.speaker, clip.num_bins)].append(index)
    return list(groups.values())


def _whole(given: Iterable[Any], rate: int) -> tuple[np.ndarray, int]:
    """Samples at the filterbank's rate, and how many there were."""
    array = np.asarray(given)
    if array.ndim == 2 and 0 < len(array) < array.shape[1]:
        raise InputError(
            f"samples must be [samples] or [samples, channels], not {list(array.shape)}"
        )
    mono = samples.mono(array)
    samples.check_not_long(len(mono) / rate)
    same = rate == BANK.sample_rate
    return mono if same else soxr.resample(mono, rate, BANK.sample_rate), len(mono)


def _streamed(
    blocks: Iterable[np.ndarray], rate: int, num_cepstra: int | None
) -> tuple[np.ndarray, int]:
    """The frames, and how many samples there were."""
    count = 0
    resampler = soxr.ResampleStream(rate, BANK.sample_rate, 1)

    def resampled() -> Iterator[np.ndarray]:
        nonlocal count
        for block in blocks:
            mono = np.ascontiguousarray(samples.mono(np.asarray(block)))
            count += len(mono)
            samples.check_not_long(count / rate)
            yield mono if rate == BANK.sample_rate else resampler.resample_chunk(mono)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)

    return features.extract_long(resampled(), BANK, num_cepstra), count


def _bins_at(sample_rate: int) -> int:
    """Resamplers keep 95% of a band, and the filterbank's last bin barely reads the rest."""
    return (
        BANK.num_bins if sample_rate >= BANK.sample_rate else BANK.bins_below(0.475 * sample_rate)
    )
