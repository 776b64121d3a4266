"""Samples that come in chunks of any size, as blocks of the spectrum that `clips` computes."""

from collections.abc import Iterator

import numpy as np
import soxr
from numpy.typing import ArrayLike

from jaxnn.acoustic import samples
from jaxnn.acoustic.clips import BANK
from jaxnn.errors import InputError
from jaxnn.features.spectra import FilterbankStream

BLOCK = 10  # Frames. All later steps work on whole blocks, so chunks cannot change a result.
_PIECES_A_SECOND = 50  # For the resampler.


class LiveAudio:
    def __init__(self, rate: int) -> None:
        samples.check_rate(rate)
        self._filterbank = FilterbankStream(BLOCK, BANK)
        self._resampler, self._piece = None, BLOCK * BANK.shift
        if rate != BANK.sample_rate:
            self._resampler = soxr.ResampleStream(rate, BANK.sample_rate, 1)
            self._piece = int(rate) // _PIECES_A_SECOND
        self._held: list[np.ndarray] = []
        self._count = 0

    def advance(self, chunk: ArrayLike) -> Iterator[np.ndarray]:
        """The blocks [frames, bins] that a chunk completes. A bad one changes nothing."""
        floats = as_floats(chunk)
        if not len(floats):
            return
        if self._held and floats.shape[1] != self._held[0].shape[1]:
            channels = self._held[0].shape[1]
            raise InputError(f"a chunk has {floats.shape[1]} channels, and those before {channels}")
        self._held.append(floats)
        self._count += len(floats)
        if self._count >= self._piece:
            held, self._count = np.concatenate(self._held), self._count % self._piece
            whole = len(held) - self._count
            self._held = [held[whole:].copy()]
            for start in range(0, whole, self._piece):
                yield from self._analysed(held[start : start + self._piece])

    def finish(self) -> list[np.ndarray]:
        """The last blocks, of which the very last may have any size."""
        held = np.concatenate(self._held or [np.zeros((0, 1), np.float32)])
        return [*self._analysed(held, last=True), self._filterbank.finish()]

    def _analysed(self, piece: np.ndarray, last: bool = False) -> list[np.ndarray]:
        mono = np.ascontiguousarray(samples.mixed(piece))
        if self._resampler:
            mono = self._resampler.resample_chunk(mono, last)
        return self._filterbank.advance(mono)


def as_floats(chunk: ArrayLike) -> np.ndarray:
    """A checked copy [samples, channels] of a chunk, whose owner may well overwrite it."""
    if isinstance(chunk, bytes | bytearray):
        raise InputError("a chunk is an array: for 16-bit audio, pass np.frombuffer(data, '<i2')")
    array = np.array(chunk)
    if array.ndim == 2 and array.shape[1]:
        return samples.mono(array.ravel()).reshape(array.shape)
    return samples.mono(array)[:, None]
