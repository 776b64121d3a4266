"""Gain and cepstral mean normalisation (CMN): remove what the microphone and the speaker add.

Means are taken over loud frames only, so that the amount of silence in a recording changes
nothing. These run on the host: they are cheap, and every recording has its own length.
"""

from collections.abc import Sequence

import numpy as np

from jaxnn.features.spectra import LOG_FLOOR

SCALE = np.float32(0.3)  # Brings log energies to about unit variance.
LOUD_RANGE = 5.0  # Speech lies within so many nats of its peak.
DYNAMIC_RANGE = 14.0  # Detail this far under the speech is rounding and codec noise.
PRIOR_FRAMES = 50
_STEADY_RANGE, _SHORTEST_STEADY = 1.0, 50  # In nats, and in frames.


def is_loud(frames: np.ndarray, within: float = LOUD_RANGE) -> np.ndarray:
    """Which log-mel frames [frames, bins] are near enough to the peak to be speech."""
    energy = frames.mean(axis=1)
    rank = max(0, len(energy) - 5)  # The peak is the fifth loudest frame: a click is shorter.
    return energy >= np.partition(energy, rank)[rank] - within


def is_steady(frames: np.ndarray) -> bool:
    """Whether log-mel frames are only hiss, hum or digital silence: speech rises and falls.

    >>> is_steady(np.zeros((100, 40))), is_steady(np.arange(100.0)[:, None])
    (True, False)
    """
    if len(frames) < _SHORTEST_STEADY:  # One vowel can be as steady as that.
        return bool(np.ptp(frames) < 1)
    energy = np.convolve(frames[2:-2].mean(axis=1), np.ones(5) / 5, "valid")
    return bool(np.ptp(energy) < _STEADY_RANGE)


def level(
    frames: np.ndarray,
    reference_bins: int | None = None,
    among: np.ndarray | slice = slice(None),
    dynamic_range: float = DYNAMIC_RANGE,
) -> np.ndarray:
    """Log-mel frames with the recording's gain removed, as measured in its lowest bins.

    Digital silence, which no microphone gives, becomes the recording's own background. `among`
    picks the frames to measure, where louder sounds than speech are known to lie in the others.

    >>> frames = np.random.default_rng(0).normal(size=(50, 40))
    >>> bool(np.allclose(level(frames), level(frames + 7.0)))
    True
    """
    frames = fill_silence(frames)
    return remove_gain(frames, gain_of(frames[among, :reference_bins]), dynamic_range)


def gain_of(frames: np.ndarray) -> np.floating:
    """The mean log energy of the loud frames."""
    return frames[is_loud(frames)].mean()


def remove_gain(frames: np.ndarray, gain: np.floating, dynamic_range: float) -> np.ndarray:
    return np.maximum(frames - gain, -dynamic_range)


def fill_silence(frames: np.ndarray, background: np.ndarray | None = None) -> np.ndarray:
    """Frames in which digital silence has become a background [1, bins], by default their own."""
    near = _near_silence(frames)
    if not near.any() or (background is None and near.all()):
        return frames
    background = background_of(frames) if background is None else background
    return np.maximum(frames, np.where(near[:, None], background, -np.inf))


def background_of(frames: np.ndarray) -> np.ndarray:
    """The mean [1, bins] of the quietest frames, other than digital silence if there are others."""
    near = _near_silence(frames)
    frames = frames if near.all() else frames[~near]
    quietest = np.argsort(frames.mean(axis=1))[: 1 + len(frames) // 20]
    return frames[quietest].mean(axis=0, keepdims=True)


def speech_mean(
    recordings: Sequence[np.ndarray], prior: np.ndarray | None = None, weight: float = PRIOR_FRAMES
) -> np.ndarray:
    """The mean [bins] of the loud frames. With little speech it stays near `prior`, which
    counts as `weight` frames.

    >>> speech_mean([np.ones((30, 2)), np.full((10, 2), 5.0)]).tolist()
    [2.0, 2.0]
    """
    total, count = (np.zeros(1), 0) if prior is None else (weight * prior, weight)
    for frames in recordings:
        loud = frames[is_loud(frames)]
        total, count = total + loud.sum(axis=0, dtype=np.float64), count + len(loud)
    return (total / count).astype(np.float32)


def _near_silence(frames: np.ndarray) -> np.ndarray:
    """Which frames have a window that overlaps digital silence."""
    if frames.min(initial=0) >= LOG_FLOOR + 1:
        return np.zeros(len(frames), bool)
    return np.convolve(frames.max(axis=1) < LOG_FLOOR + 1, np.ones(5))[2:-2] > 0
