"""Samples to log-mel frames and cepstra, by Kaldi's conventions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxnn.features.blocks import blockwise

_LEAST_ENERGY = np.finfo(np.float32).eps
LOG_FLOOR = float(np.log(_LEAST_ENERGY))
_FULL_SCALE = 32768.0  # Samples in [-1, 1] give the energies of their 16-bit integers.
_BLOCKS = 128, 512  # In frames. The smaller is for a second of sound.
_STRETCH_FRAMES = 6000
_EXACT = jax.lax.Precision.HIGHEST  # Accelerators would round products to a few digits.


@dataclass(frozen=True)
class Filterbank:
    """How to cut samples into frames, and each frame's spectrum into mel bins.

    Frame `i` is centred on the middle of the `i`th shift, and the signal is mirrored at its ends
    (Kaldi's `snip_edges=false`), so that frame numbers convert to times with no offset.
    """

    sample_rate: int = 16000
    num_bins: int = 40
    window_ms: int = 25
    shift_ms: int = 10
    preemphasis: float = 0.97
    low_hz: float = 20.0
    high_hz: float | None = None  # None is half the sample rate.

    @property
    def window(self) -> int:
        return self.sample_rate * self.window_ms // 1000

    @property
    def shift(self) -> int:
        return self.sample_rate * self.shift_ms // 1000

    def num_frames(self, num_samples: int) -> int:
        return (num_samples + self.shift // 2) // self.shift

    def bins_below(self, hertz: float) -> int:
        """How many bins lie wholly below a frequency."""
        return _bins_below(self, hertz)


def log_mel(samples: ArrayLike, bank: Filterbank = Filterbank()) -> jax.Array:
    """Log-mel energies [frames, bins] of mono samples in [-1, 1]. Works under jit, vmap and grad.

    >>> log_mel(np.zeros(16000)).shape
    (100, 40)
    """
    signal = jnp.asarray(samples, jnp.float32)
    margins = _margins(signal.shape, bank)
    if not bank.num_frames(len(signal)):
        return jnp.zeros((0, bank.num_bins))
    return _block(jnp.pad(signal, margins, mode="symmetric"), bank)


def extract(
    recordings: Sequence[np.ndarray],
    bank: Filterbank = Filterbank(),
    num_cepstra: int | None = None,
) -> list[np.ndarray]:
    """`log_mel`, or its `mfcc`, for recordings of any lengths: faster, with one compilation.

    >>> [frames.shape for frames in extract([np.zeros(8000), np.zeros(1600)], num_cepstra=13)]
    [(50, 13), (10, 13)]
    """
    padded = [
        np.pad(samples, _margins(samples.shape, bank), "symmetric") if samples.size else samples
        for samples in recordings
    ]
    counts = [bank.num_frames(len(samples)) for samples in recordings]
    compute = partial(_block, bank=bank, num_cepstra=num_cepstra)
    return list(
        blockwise(compute, padded, counts, span=bank.window, hop=bank.shift, blocks=_BLOCKS)
    )


def extract_long(
    blocks: Iterable[np.ndarray], bank: Filterbank = Filterbank(), num_cepstra: int | None = None
) -> np.ndarray:
    """As `extract`, for one recording that comes in blocks of any sizes and is never held whole.

    >>> extract_long([np.zeros(8000), np.zeros(1600)]).shape
    (60, 40)
    """
    margin = -(-bank.window // bank.shift)  # The frames that could see where a stretch was cut.
    done, held, count, skipped = [], [np.zeros(0, np.float32)], 0, 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if count >= _STRETCH_FRAMES * bank.shift:
            stretch = np.concatenate(held)
            (frames,) = extract([stretch], bank, num_cepstra)
            done.append(frames[skipped:-margin])
            held, skipped = [stretch[(len(frames) - 2 * margin) * bank.shift :]], margin
            count = len(held[0])
    (frames,) = extract([np.concatenate(held)], bank, num_cepstra)
    return np.concatenate([*done, frames[skipped:]])


class FilterbankStream:
    """`log_mel` of samples as they come, computed `block` frames at a time by NumPy.

    A block is due each time that `block` more shifts of samples have come. A window reaches past
    its shift, so the frames lag behind, and the first block is that much shorter.

    >>> stream = FilterbankStream(block=10)
    >>> [len(frames) for frames in stream.advance(np.zeros(4000))], len(stream.finish())
    ([9, 10], 6)
    """

    def __init__(self, block: int, bank: Filterbank = Filterbank()) -> None:
        self._block, self._bank = block, bank
        self._before = _margins((0,), bank)[0]
        self._lag = -(-(bank.window - bank.shift - self._before) // bank.shift)  # In frames.
        self._width = (block - 1) * bank.shift + bank.window
        self._held = np.zeros(self._lag * bank.shift + self._before, np.float32)
        self._samples, self._next = 0, -self._lag  # Those heard, and the next block's first frame.

    def advance(self, samples: np.ndarray) -> list[np.ndarray]:
        """The blocks [frames, bins] that these samples complete."""
        self._held = np.concatenate([self._held, samples], dtype=np.float32)
        self._samples += len(samples)
        return self._blocks()

    def finish(self) -> np.ndarray:
        """The last frames."""
        count = self._bank.num_frames(self._samples) - max(0, self._next)
        after = _margins((self._samples,), self._bank)[1]
        self._held = np.pad(np.pad(self._held, (0, after), "symmetric"), (0, self._width))
        return np.concatenate(self._blocks())[:count]

    def _blocks(self) -> list[np.ndarray]:
        blocks, shift, before = [], self._bank.shift, self._before
        while len(self._held) >= self._width:
            if self._next == -self._lag:  # Mirror the start of the signal.
                start = self._lag * shift + before
                self._held[start - before : start] = self._held[start : start + before][::-1]
            frames = _log_mel(self._held[: self._width], self._bank)
            blocks.append(frames[max(0, -self._next) :])
            self._held, self._next = self._held[self._block * shift :], self._next + self._block
        return blocks


def mfcc(frames: ArrayLike, num_cepstra: int = 13, lifter: float = 22.0) -> jax.Array:
    """Cepstra [..., num_cepstra] of log-mel frames [..., bins], from the zeroth up.

    >>> mfcc(log_mel(np.zeros(16000))).shape
    (100, 13)
    """
    frames = jnp.asarray(frames)
    return jnp.matmul(frames, cosines(frames.shape[-1], num_cepstra, lifter), precision=_EXACT)


@cache
def cosines(bins: int, num_cepstra: int, lifter: float = 0.0) -> np.ndarray:
    """The matrix [bins, num_cepstra] that turns log-mel frames into cepstra."""
    if num_cepstra > bins:
        raise ValueError(f"{bins} bins cannot give {num_cepstra} cepstra")
    order = np.arange(num_cepstra)
    matrix = np.cos(np.pi / bins * np.outer(np.arange(bins) + 0.5, order))
    matrix *= np.sqrt(np.where(order, 2, 1) / bins)
    if lifter:
        matrix *= 1 + lifter / 2 * np.sin(np.pi * order / lifter)
    return matrix.astype(np.float32)


def _margins(shape: tuple[int, ...], bank: Filterbank) -> tuple[int, int]:
    """The samples to mirror before and after a signal."""
    if len(shape) != 1:
        raise ValueError(f"samples must have the shape [samples], not {list(shape)}")
    before = bank.window // 2 - bank.shift // 2
    needed = (bank.num_frames(shape[0]) - 1) * bank.shift + bank.window
    return before, max(0, needed - before - shape[0])


@partial(jax.jit, static_argnames=("bank", "num_cepstra"))
def _block(signal: jax.Array, bank: Filterbank, num_cepstra: int | None = None) -> jax.Array:
    frames = _log_mel(signal, bank)
    return mfcc(frames, num_cepstra) if num_cepstra else frames


def _log_mel(signal: Any, bank: Filterbank) -> Any:
    """One frame for every whole window of `signal`, by NumPy or by JAX as its type says."""
    xp, size = signal.__array_namespace__(), 1 << (bank.window - 1).bit_length()
    starts = xp.arange((len(signal) - bank.window) // bank.shift + 1) * bank.shift

    def cut(values: Any) -> Any:
        if xp is np:
            strides = bank.shift * values.strides[0], values.strides[0]
            return np.ndarray((len(starts), bank.window), values.dtype, values, strides=strides)
        return jax.vmap(lambda at: jax.lax.dynamic_slice(values, (at,), (bank.window,)))(starts)

    # The taper is zero on a frame's first sample, so pre-emphasis can come before the cut.
    emphasised = signal - bank.preemphasis * xp.concatenate([signal[:1], signal[:-1]])
    offsets = cut(signal).sum(axis=1, keepdims=True) * ((1 - bank.preemphasis) / bank.window)
    spectrum = xp.fft.rfft((cut(emphasised) - offsets) * _taper(bank.window), size)
    power = spectrum.real**2 + spectrum.imag**2
    product = np.matmul if xp is np else partial(jnp.matmul, precision=_EXACT)
    return xp.log(xp.maximum(product(power, _triangles(bank, size)), _LEAST_ENERGY))


@cache
def _taper(window: int) -> np.ndarray:
    return (_FULL_SCALE * np.hanning(window) ** 0.85).astype(np.float32)[None]


@cache
def _bins_below(bank: Filterbank, hertz: float) -> int:
    return int(np.sum(_bin_edges(bank)[2:] <= _mel(hertz) + 1e-6))


def _mel(hertz: float | np.ndarray) -> np.ndarray:
    return 1127.0 * np.log1p(np.asarray(hertz) / 700.0)


def _bin_edges(bank: Filterbank) -> np.ndarray:
    high = bank.high_hz or bank.sample_rate / 2
    return np.linspace(_mel(bank.low_hz), _mel(high), bank.num_bins + 2)


@cache
def _triangles(bank: Filterbank, size: int) -> np.ndarray:
    """The weight of each spectral line in each bin, [size / 2 + 1, bins]."""
    edges = _bin_edges(bank)
    lines = _mel(np.fft.rfftfreq(size, 1 / bank.sample_rate))
    distance = np.abs(lines[:, None] - edges[None, 1:-1]) / (edges[1] - edges[0])
    return np.maximum(0, 1 - distance).astype(np.float32)
