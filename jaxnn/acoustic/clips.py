"""Utterances, checked and brought to one form: 16 kHz, one channel, with a log-mel spectrum.

The spectrum shows where the pauses are and how wide the band is, whatever the acoustic model. A
front end with the same filterbank starts from it, and any other asks for the samples too.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import soxr

from jaxnn import features
from jaxnn.acoustic import samples
from jaxnn.acoustic.samples import LOWEST_RATE, Utterance
from jaxnn.errors import InputError

BANK = features.Filterbank()
FRAME_SHIFT = BANK.shift_ms / 1000
_SAMPLES_PER_CALL = 120 * BANK.sample_rate
_RESAMPLED_BAND = 0.95  # Resamplers keep this share of a band.
TELEPHONE_BAND = _RESAMPLED_BAND * LOWEST_RATE / 2
_TELEPHONE_BINS = BANK.bins_below(TELEPHONE_BAND)
# Audio that was once at 8 kHz has this many nats less energy above that band than just inside it.
_CLIFF = 8.0
_INSIDE = slice(BANK.bins_below(2000), BANK.bins_below(3500))
_ABOVE = slice(BANK.bins_below(5000), None)


class Clip(NamedTuple):
    """An utterance that may hold speech."""

    number: int  # Its position among the utterances given.
    id: str
    text: str | None
    speaker: str | None
    duration: float
    bandwidth: float  # In hertz.
    spectrum: np.ndarray  # [frames, bins], from BANK and not normalised.
    samples: np.ndarray | None = None  # At BANK's rate.
    speech: np.ndarray | None = None  # [frames]: where the voice is, if that is known.

    @property
    def frame_shift(self) -> float:
        return FRAME_SHIFT

    def activity(self) -> np.ndarray:
        """A number for each frame, which is least in pauses."""
        return self.spectrum[:, : BANK.bins_below(self.bandwidth)].mean(axis=1)

    def cut(self, times: Sequence[float]) -> list["Clip"]:
        """The segments before, between and after `times`, which are rounded to frames."""

        def segment(frames: slice, duration: float) -> Clip:
            sound = slice(frames.start * BANK.shift, frames.stop and frames.stop * BANK.shift)
            return self._replace(
                duration=duration,
                spectrum=self.spectrum[frames],
                samples=None if self.samples is None else self.samples[sound],
                speech=None if self.speech is None else self.speech[frames],
            )

        return [segment(*one) for one in samples.segments_at(times, FRAME_SHIFT, self.duration)]


class Unusable(NamedTuple):
    """An utterance that gave no clip, and why."""

    number: int
    id: str
    reason: str
    silent_duration: float | None = None  # Set where the audio is sound, but holds no speech.


def clips_of(
    utterances: Iterable[Utterance], *, keep_samples: bool = False, keep_silent: bool = False
) -> Iterator[Clip | Unusable]:
    """What becomes of each utterance, in order."""
    if isinstance(utterances, Utterance):
        raise InputError("pass a list of utterances, even for one")
    if isinstance(utterances, str | PathLike):
        raise InputError("pass utterances, as `io.read_corpus` gives them; `jobs` takes paths")
    group: list[Clip | Unusable] = []
    held = 0
    for number, utterance in enumerate(utterances):
        group.append(one := _read(number, Utterance(*utterance), keep_samples))
        held += round(one.duration * BANK.sample_rate) if isinstance(one, Clip) else 0
        if held >= _SAMPLES_PER_CALL:
            yield from _analysed(group, keep_samples, keep_silent)
            group, held = [], 0
    yield from _analysed(group, keep_samples, keep_silent)


def _read(number: int, utterance: Utterance, keep_samples: bool) -> Clip | Unusable:
    """A clip with its samples and no spectrum yet, or a long one with its spectrum."""
    given, rate, text, speaker, id = utterance
    name, spectrum = id or str(number), np.empty((0, BANK.num_bins), np.float32)
    try:
        samples.check_rate(rate)
        if samples.in_blocks(given):
            spectrum, sound, count = _streamed(given, rate, keep_samples)
        else:
            sound, count = _whole(given, rate)
        samples.check_not_short(count, rate)
    except InputError as error:
        return Unusable(number, name, str(error))
    return Clip(number, name, text, speaker, count / rate, band_of(rate), spectrum, sound)


def band_of(rate: int) -> float:
    """The bandwidth that is left of audio at this rate, once it is at the filterbank's."""
    return BANK.sample_rate / 2 if rate >= BANK.sample_rate else _RESAMPLED_BAND * rate / 2


def heard_band(spectrum: np.ndarray, band: float) -> float:
    """`band`, or the telephone's if the spectrum shows that the audio was once at 8 kHz."""
    return TELEPHONE_BAND if _cliff(spectrum) > _CLIFF else band


def is_silent(spectrum: np.ndarray) -> bool:
    """Whether it holds only silence or steady noise."""
    return features.is_steady(spectrum[:, :_TELEPHONE_BINS])


def _analysed(
    group: Sequence[Clip | Unusable], keep_samples: bool, keep_silent: bool
) -> Iterator[Clip | Unusable]:
    """Short clips share one call of the filterbank."""
    waiting = [one.samples for one in group if isinstance(one, Clip) and not len(one.spectrum)]
    spectra = iter(features.extract(waiting, BANK))  # type: ignore[arg-type]
    for one in group:
        if isinstance(one, Clip):
            spectrum = one.spectrum if len(one.spectrum) else next(spectra)
            if not keep_silent and is_silent(spectrum):
                reason = "the audio holds no speech, only silence or steady noise"
                one = Unusable(one.number, one.id, reason, one.duration)
            else:
                one = one._replace(
                    spectrum=spectrum,
                    bandwidth=heard_band(spectrum, one.bandwidth),
                    samples=one.samples if keep_samples else None,
                )
        yield one


def _cliff(spectrum: np.ndarray) -> float:
    """How far the energy falls at the top of the telephone band, in nats."""
    inner = spectrum[2:-2] if len(spectrum) > 4 else spectrum  # An abrupt end is a wide-band click.
    energies = np.exp(inner[::2]).sum(axis=0)  # Windows overlap by over half.
    return math.log(energies[_INSIDE].mean() / energies[_ABOVE].mean())


def _whole(given: Iterable[Any], rate: int) -> tuple[np.ndarray | None, int]:
    """The samples at the filterbank's rate, and how many were given."""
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
    blocks: Iterable[np.ndarray], rate: int, keep_samples: bool
) -> tuple[np.ndarray, np.ndarray | None, int]:
    """The spectrum, the resampled samples if they are wanted, and how many were given."""
    count, kept = 0, bytearray()  # It grows in place, so hours of samples are never held twice.
    resampler = soxr.ResampleStream(rate, BANK.sample_rate, 1)

    def resampled() -> Iterator[np.ndarray]:
        nonlocal count
        for block in blocks:
            mono = np.ascontiguousarray(samples.mono(np.asarray(block)))
            count += len(mono)
            samples.check_not_long(count / rate)
            yield mono if rate == BANK.sample_rate else resampler.resample_chunk(mono)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)

    def keep(block: np.ndarray) -> np.ndarray:
        kept.extend(block.data)
        return block

    spectrum = features.extract_long(map(keep, resampled()) if keep_samples else resampled(), BANK)
    return spectrum, np.frombuffer(kept, np.float32) if keep_samples else None, count
