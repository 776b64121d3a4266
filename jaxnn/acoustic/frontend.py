"""The filterbank front end: log-mel frames, with gain and cepstral mean normalisation (CMN).

Bins above a recording's own band are set to their mean, so telephone speech and wide-band speech
can meet in one corpus or one model.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import jax
import numpy as np

from jaxnn import features
from jaxnn.acoustic.clips import BANK, TELEPHONE_BAND, Clip
from jaxnn.acoustic.pytrees import static
from jaxnn.features.normalise import DYNAMIC_RANGE, PRIOR_FRAMES, SCALE


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Frontend:
    mean: np.ndarray | None = None  # [bins]: that of the training speech, for brief speakers.
    num_bins: int = static(BANK.num_bins)  # The bins that the model has learnt to read.
    bank: features.Filterbank = static(BANK)
    dynamic_range: float = static(DYNAMIC_RANGE)
    prior_frames: float = static(PRIOR_FRAMES)  # The weight of `mean` beside a speaker's own.
    scale: float = static(float(SCALE))

    @property
    def needs_samples(self) -> bool:
        return self.bank != BANK

    @property
    def dim(self) -> int:
        return self.bank.num_bins

    def fit(self, clips: Sequence[Clip], sequences: Sequence[np.ndarray]) -> "Frontend":
        """With the band and the mean of these clips, whose frames are from `remove_gain`."""
        bins = [self._bins(clip) for clip in clips]
        num_bins = int(np.quantile(bins, 0.9, method="lower"))
        wide = [frames for frames, own in zip(sequences, bins, strict=True) if own >= num_bins]
        return replace(self, mean=features.speech_mean(wide), num_bins=num_bins)

    def batches(self, clips: Sequence[Clip]) -> list[Sequence[Clip]]:
        """The clips in runs that are scored together. Here a speaker's must all meet."""
        return [clips]

    def features(self, clips: Sequence[Clip]) -> list[np.ndarray]:
        """The normalised frames [frames, bins] of each clip."""
        return self.remove_mean(clips, [self.remove_gain(clip) for clip in clips])

    def remove_gain(self, clip: Clip) -> np.ndarray:
        """The gain is measured within the telephone band, which all audio has."""
        frames = clip.spectrum
        if self.needs_samples:
            (frames,) = features.extract([np.asarray(clip.samples)], self.bank)
        reference = self.bank.bins_below(TELEPHONE_BAND)
        return features.level(frames, reference, _speech(clip), self.dynamic_range)

    def remove_mean(
        self, clips: Sequence[Clip], sequences: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """Frames from `remove_gain`, less the mean spectrum of each speaker."""
        normalised = list(sequences)
        for group in self._speakers(clips):
            spoken = [sequences[at][_speech(clips[at])] for at in group]
            mean = features.speech_mean(spoken, self.mean, self.prior_frames)
            for at in group:
                normalised[at] = self.centred(sequences[at], mean, clips[group[0]].bandwidth)
        return normalised

    def centred(self, frames: np.ndarray, mean: np.ndarray, bandwidth: float) -> np.ndarray:
        """Frames less a mean and scaled, with 0 in the bins above the band."""
        frames = (frames - mean) * np.float32(self.scale)
        frames[:, min(self.num_bins, self.bank.bins_below(bandwidth)) :] = 0
        return frames

    def adaptable(self, clips: Sequence[Clip]) -> list[list[int]]:
        """The indices of each speaker's clips, for the speakers whose audio fills the band."""
        speakers = self._speakers(clips)
        return [group for group in speakers if self._bins(clips[group[0]]) >= self.num_bins]

    def _speakers(self, clips: Sequence[Clip]) -> list[list[int]]:
        """A clip with no speaker stands alone, and a speaker in two bands counts as two."""
        groups = defaultdict(list)
        for at, clip in enumerate(clips):
            groups[at if clip.speaker is None else (clip.speaker, clip.bandwidth)].append(at)
        return list(groups.values())

    def _bins(self, clip: Clip) -> int:
        return self.bank.bins_below(clip.bandwidth)


def _speech(clip: Clip) -> np.ndarray | slice:
    return slice(None) if clip.speech is None else clip.speech
