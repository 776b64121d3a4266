"""An utterance, the limits on its audio, the way to one channel of floats, and where to cut it."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxnn.errors import InputError

LOWEST_RATE, HIGHEST_RATE = 8000, 1_000_000
LONGEST_HOURS = 24
_SHORTEST_MS = 25  # One window of the filterbank.
_LOUDEST = 1e10  # Far over any integer's scale, and short of where energies overflow.
_CANCELLED = 0.1  # Of the energy that the first channel brings to the mix.


class Utterance(NamedTuple):
    """A recording, with its transcript where there is one.

    Utterances that name the same `speaker` are normalised together, which helps short ones.
    """

    # [samples] or [samples, channels]; or blocks of them, for a recording too long to hold.
    samples: np.ndarray | Iterable[np.ndarray]
    sample_rate: int
    text: str | None = None
    speaker: str | None = None
    id: str = ""


def in_blocks(samples: np.ndarray | Iterable[np.ndarray]) -> bool:
    """Whether samples are an iterable of arrays, and not an array or a plain list of numbers."""
    if isinstance(samples, list | tuple):
        return bool(samples) and hasattr(samples[0], "shape") and samples[0].ndim > 0
    return isinstance(samples, Iterable) and not hasattr(samples, "shape")


def check_rate(rate: int) -> None:
    if np.ndim(rate):
        raise InputError("an utterance takes its samples first, and then their rate")
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise InputError(
            f"the sample rate is {rate} Hz, and must be from {LOWEST_RATE} to {HIGHEST_RATE:,}"
        )


def check_not_short(count: int, rate: int) -> None:
    if count * 1000 < rate * _SHORTEST_MS:
        raise InputError(f"the audio is too short to hold speech ({count} samples)")


def check_not_long(seconds: float) -> None:
    if seconds > 3600 * LONGEST_HOURS:
        raise InputError(f"longer than the limit of {LONGEST_HOURS} hours: cut it into parts")


def segments_at(
    times: Sequence[float], frame_shift: float, duration: float
) -> list[tuple[slice, float]]:
    """The frames and the seconds before, between and after `times`, which are rounded to frames.

    >>> segments_at([0.9], frame_shift=0.5, duration=1.25)
    [(slice(0, 2, None), 1.0), (slice(2, None, None), 0.25)]
    """
    cuts = [round(time / frame_shift) for time in times]
    durations = np.diff([0, *np.multiply(cuts, frame_shift), duration]).tolist()
    frames = [slice(start, end) for start, end in pairwise([0, *cuts, None])]
    return list(zip(frames, durations, strict=True))


def mono(block: np.ndarray) -> np.ndarray:
    """Finite float32 samples from [samples] or [samples, channels]. Integers are scaled."""
    if block.ndim not in (1, 2) or block.dtype.kind not in "fiu" or 0 in block.shape[1:]:
        shape = f"{block.dtype}{list(block.shape)}"
        raise InputError(f"samples must be numbers, [samples] or [samples, channels], not {shape}")
    samples = block.astype(np.float32, copy=False)
    samples = mixed(samples) if samples.ndim == 2 else samples
    is_bounded = block.dtype.kind != "f" and block.itemsize <= 4
    if (
        not is_bounded
        and not -_LOUDEST < samples.min(initial=0) <= samples.max(initial=0) < _LOUDEST
    ):
        raise InputError("the audio holds samples that are NaN, infinite or far out of range")
    return samples / np.float32(np.iinfo(block.dtype).max) if block.dtype.kind == "i" else samples


def mixed(block: np.ndarray) -> np.ndarray:
    """The mean of [samples, channels], or the first channel where the others cancel it.

    >>> mixed(np.float32([[1, 3], [2, 0]])).tolist(), mixed(np.float32([[1, -1], [2, -2]])).tolist()
    ([2.0, 1.0], [1.0, 2.0])
    """
    first, channels = block[:, 0], block.shape[1]
    if channels == 1 or not len(block):
        return first
    with np.errstate(all="ignore"):  # `mono` reports samples that are not finite.
        mix = block @ np.full(channels, 1 / channels, np.float32)
        # A microphone that is wired the wrong way round gives the same sound, negated.
        return first.copy() if mix.var() < _CANCELLED * (first / channels).var() else mix
