"""Random changes to samples, for a front end whose features cannot be changed afterwards."""

from collections.abc import Sequence

import numpy as np
import soxr

_RATE = 16000
_QUIETEST, _LOUDEST = 30.0, 5.0  # Of noise, in decibels under the speech.


def at_speed(samples: np.ndarray, speed: float) -> np.ndarray:
    """Played `speed` times as fast, which also moves the pitch and the formants.

    >>> len(at_speed(np.zeros(1000, np.float32), 1.25))
    800
    """
    return soxr.resample(samples, speed, 1.0)


def degraded(
    random: np.random.Generator,
    samples: np.ndarray,
    share: float,
    noises: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """16 kHz samples as a room, noise and a telephone would leave them.

    Reverberation and noise each come with the probability `share`, and the telephone's band with
    a quarter of it. Half of the noise is from any `noises`, and the rest is synthetic.
    """
    room, noise, telephone, recorded = random.random(4)
    if room < share:
        samples = _reverberant(random, samples)
    if noise < share:
        if len(noises) and recorded < 0.5:
            whole = noises[int(random.integers(len(noises)))]
            added = whole.take(random.integers(len(whole)) + np.arange(len(samples)), mode="wrap")
        else:
            added = _coloured(random, len(samples))
        gain = np.std(samples) / (np.std(added) + 1e-4 * np.std(samples) + 1e-12)
        samples = samples + gain * 10 ** (-random.uniform(_LOUDEST, _QUIETEST) / 20) * added
    if telephone < share / 4:
        samples = soxr.resample(soxr.resample(samples, _RATE, 8000), 8000, _RATE)
    return samples.astype(np.float32)


def _reverberant(random: np.random.Generator, samples: np.ndarray) -> np.ndarray:
    """The room's response is the direct sound, and then noise that dies away by 60 dB."""
    length = round(random.uniform(0.2, 0.8) * _RATE)
    response = random.standard_normal(length) * 1e-3 ** (np.arange(length) / length)
    response *= 10 ** (random.uniform(-15, 0) / 20) / np.linalg.norm(response)
    response[0] = 1
    size = 1 << (len(samples) + length).bit_length()
    heard = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size))
    return heard[: len(samples)] / np.linalg.norm(response)


def _coloured(random: np.random.Generator, length: int) -> np.ndarray:
    """Noise between white and brown."""
    size = 1 << length.bit_length()
    spectrum = np.fft.rfft(random.standard_normal(size))
    slope = np.maximum(np.fft.rfftfreq(size, 1 / _RATE), 100) ** -random.random()
    return np.fft.irfft(spectrum * slope)[:length]
