"""Held sounds: a vowel that is sung or drawn out, and also a hum or a note.

No model has heard a phone last a second, so its scores in the middle of one are not to be trusted,
and there are enough of them to outweigh the words nearby. So the middle is left out of the search,
and its time goes to whichever sound the search finds at that place.
"""

from typing import NamedTuple

import numpy as np

from jaxnn.acoustic.emissions import Emissions
from jaxnn.acoustic.topology import Ctc

# In seconds. What lasts longer than a breath is no voice.
_SHORTEST, _LONGEST = 0.42, 6.0
_KEPT = 0.06  # At each end of a held sound.
_STEADY = 0.2  # A unit that keeps this share of its score still fits.


class Holds(NamedTuple):
    """The frames [holds] at which the middle of each held sound starts and ends."""

    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, emissions: Emissions) -> "Holds":
        """A sound is held round a frame if that frame's best unit fits all the frames near it."""
        scores, shift, topology = emissions.scores, emissions.frame_shift, emissions.topology
        reach = round(_SHORTEST / 2 / shift)
        if isinstance(topology, Ctc) or len(scores) <= 2 * reach:  # CTC's tokens have no length.
            return cls(np.zeros(0, int), np.zeros(0, int))
        best = scores[reach:-reach].argmax(axis=1)
        near = scores[np.add.outer(np.arange(2 * reach + 1), np.arange(len(best))), best]
        steady = (near.min(axis=0) > _STEADY * near[reach]) & (best > topology.silent_units[-1])
        kept = round(_KEPT / shift)
        held = np.convolve(steady, np.ones(2 * (reach - kept) + 1)) > 0
        starts, ends = kept + np.flatnonzero(np.diff(held, prepend=0, append=0)).reshape(-1, 2).T
        brief = (ends - starts) * shift <= _LONGEST
        return cls(starts[brief], ends[brief])

    @property
    def joins(self) -> np.ndarray:
        """For each, the frame that follows it once all of them are left out."""
        return self.ends - np.cumsum(self.ends - self.starts)

    def kept(self, count: int) -> np.ndarray:
        """Which of `count` frames are not left out."""
        kept = np.ones(count, bool)
        for start, end in zip(*self, strict=True):
            kept[start:end] = False
        return kept

    def removed_from(self, emissions: Emissions) -> Emissions:
        if not len(self.starts):
            return emissions
        kept = self.kept(len(emissions.scores))
        duration = emissions.duration - emissions.frame_shift * np.sum(~kept)
        return emissions._replace(scores=emissions.scores[kept], duration=float(duration))

    def restored(self, frames: np.ndarray) -> np.ndarray:
        """Times in frames, from those that they have with the middles left out.

        >>> Holds(np.array([2, 20]), np.array([12, 25])).restored(np.array([1, 2.5, 11])).tolist()
        [1.0, 12.5, 26.0]
        """
        skipped = np.append(0, np.cumsum(self.ends - self.starts))
        return frames + skipped[np.searchsorted(self.joins, frames, "right")]
