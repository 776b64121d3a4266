"""Random changes to normalised log-mel frames, for use inside a compiled training step."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.features.normalise import LOUD_RANGE, SCALE

_FAINTEST_NOISE = 25  # In decibels under the speech.


def augment(key: jax.Array, frames: jax.Array, strength: float = 1.0) -> jax.Array:
    """`frames` [frames, bins] as another speaker and microphone might give them, partly masked.

    The frames must have about zero mean and unit variance, since a mask writes zeros.

    >>> augment(jax.random.key(0), jnp.ones((100, 40))).shape
    (100, 40)
    """
    count, bins = frames.shape
    draws = jax.random.uniform(key, (17,))
    signed = strength * (2 * draws - 1)
    bin_numbers = jnp.arange(bins)

    # A longer or shorter vocal tract moves the formants; the ends of the scale stay.
    moved = bin_numbers + 1.5 * signed[0] * jnp.sin(jnp.pi * bin_numbers / (bins - 1))
    warp = jnp.maximum(0, 1 - jnp.abs(bin_numbers[:, None] - moved[None, :]))
    colour = 0.15 * signed[1:7] @ _ripples(bins)
    frames = (frames @ warp) * (1 + 0.15 * signed[7]) + colour[None]

    def kept(size: int, longest: float, draw: jax.Array) -> jax.Array:
        return jnp.abs(jnp.arange(size) - size * draw[0]) >= strength * longest / 2 * draw[1]

    keep_bins = kept(bins, bins / 5, draws[8:10]) & kept(bins, bins / 5, draws[10:12])
    keep_bins &= _telephone_band(bins) | (draws[16] >= 0.1 * strength)
    keep_frames = kept(count, 12, draws[12:14]) & kept(count, 12, draws[14:16])
    return frames * (keep_frames[:, None] & keep_bins[None, :])


def mask(key: jax.Array, frames: jax.Array, strength: float = 1.0) -> jax.Array:
    """Zero-mean `frames` [frames, dim] of any kind, without some columns and some brief spans."""
    column_key, span_key = jax.random.split(key)
    count, share = len(frames), 1 - 0.2 * strength
    columns = jax.random.bernoulli(column_key, share, (1, frames.shape[1])) / share
    centres, halves = jax.random.uniform(span_key, (2, 3, 1))
    kept = jnp.abs(jnp.arange(count)[None] - count * centres) >= 5 * strength * halves
    return frames * columns * kept.all(axis=0)[:, None]


def degrade(
    key: jax.Array, frames: jax.Array, share: float = 1.0, noises: jax.Array | None = None
) -> jax.Array:
    """Normalised `frames` [frames, bins] as a room, noise and a telephone would leave them.

    Reverberation and noise each come with the probability `share`, and the telephone's band with
    a quarter of it. Both add power, so they need no waveform. The noise is synthetic or, two times
    in three, from `noises`: what `noise_frames` gives.

    >>> frames = jnp.ones((100, 40))
    >>> bool(jnp.allclose(degrade(jax.random.key(0), frames, share=0.0), frames, atol=1e-4))
    True
    """
    count, bins = frames.shape
    draw_key, grain_key = jax.random.split(key)
    draws = jax.random.uniform(draw_key, (16,))
    clean = frames / SCALE
    # A higher bin sums more spectral lines, so its power flickers less.
    flicker = np.linspace(0.8, 0.3, bins, dtype=np.float32)[None]
    grain = jnp.exp(flicker * jax.random.normal(grain_key, frames.shape) - flicker**2 / 2)

    decay = np.log(1e6) / (20 + 70 * draws[0])  # For each frame: 60 dB in 0.2 to 0.9 s.
    lags = np.subtract.outer(np.arange(count), np.arange(count))
    tail = jnp.where(lags > 1, decay * jnp.exp(-decay * np.abs(lags)), 0) @ jnp.exp(clean)
    echo = (draws[1] < share) * jnp.exp(3.5 * draws[2] - 2.5) * tail

    colour = (
        (2 * draws[3:9] - 1) * np.array([3, 2.5, 1, 0.7, 0.5, 0.5], np.float32) @ _ripples(bins)
    )
    swell = draws[9] ** 2 * jnp.sin(draws[10] * jnp.arange(count) / 2)
    noise = grain * jnp.exp(colour[None] + swell[:, None] - 1.5)
    if noises is not None:
        rows = ((draws[13] * len(noises)).astype(int) + jnp.arange(count)) % len(noises)
        decibels = _FAINTEST_NOISE * draws[14]
        noise = jnp.where(draws[15] < 2 / 3, jnp.exp(noises[rows]) / 10 ** (decibels / 10), noise)

    degraded = jnp.log(jnp.exp(clean) + grain * echo + (draws[11] < share) * noise)
    degraded += _loud_mean(clean) - _loud_mean(degraded)  # As normalisation would.
    return SCALE * degraded * (_telephone_band(bins) | (draws[12] >= share / 4))[None]


def noise_frames(spectra: Sequence[np.ndarray], speech: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The log-mel frames of some noises end to end, for `degrade`. Each is made as loud as speech.

    `speech` is a sample of normalised frames, and `mean` is the spectrum that was taken from them.
    """
    power = np.exp(speech / SCALE + mean[None]).sum(axis=1).mean()
    levelled = [one + np.log(power / np.exp(one).sum(axis=1).mean()) for one in spectra]
    return (np.concatenate(levelled) - mean[None]).astype(np.float32)


def _ripples(bins: int) -> np.ndarray:
    """The six smoothest spectra, [6, bins]."""
    return np.cos(np.pi / bins * np.outer(np.arange(6), np.arange(bins) + 0.5)).astype(np.float32)


def _telephone_band(bins: int) -> np.ndarray:
    return np.arange(bins) < 0.725 * bins


def _loud_mean(frames: jax.Array) -> jax.Array:
    energy = frames.mean(axis=1, keepdims=True)
    return frames.mean(axis=0, keepdims=True, where=energy >= energy.max() - LOUD_RANGE)
