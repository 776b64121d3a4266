"""Gain normalisation, CMN and fMLLR for a stream, from the speech that it has heard so far."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxnn.acoustic.clips import BANK, TELEPHONE_BAND, heard_band
from jaxnn.acoustic.frontend import Frontend
from jaxnn.acoustic.tied_model import TiedStateModel
from jaxnn.features import normalise

_MEMORY = 2000  # Frames. So a new speaker has taken over after 20 s.
_NEWS = 1 / 2  # The share of those that must be new before fMLLR is estimated again.
_EVERY = 3  # Neighbouring frames have much the same posteriors, so one stands for this many.
_GAIN_BINS = BANK.bins_below(TELEPHONE_BAND)


class Normaliser(NamedTuple):
    """A function from the spectrum [frames, bins] to the frames that the model scores."""

    frontend: Frontend
    background: np.ndarray
    gain: np.floating
    mean: np.ndarray
    bandwidth: float
    fmllr: Callable[[np.ndarray], np.ndarray] | None = None

    def __call__(self, spectrum: np.ndarray) -> np.ndarray:
        frames = normalise.fill_silence(spectrum, self.background)
        frames = normalise.remove_gain(frames, self.gain, self.frontend.dynamic_range)
        frames = self.frontend.centred(frames, self.mean, self.bandwidth)
        return self.fmllr(frames) if self.fmllr else frames


class LiveSpeaker:
    """The last utterances of a stream, which stand for its speaker and its microphone."""

    def __init__(self, model: TiedStateModel, bandwidth: float) -> None:
        assert isinstance(model.frontend, Frontend)
        self._model, self._frontend, self._bandwidth = model, model.frontend, bandwidth
        self._spectrum = np.empty((0, BANK.num_bins), np.float32)
        self._expected: list[np.ndarray] = []  # From `Fmllr.expected`, for the same frames.
        self._fmllr: Callable[[np.ndarray], np.ndarray] | None = None
        self._news = 0

    @property
    def frames(self) -> int:
        return len(self._spectrum)

    def normaliser(self, spectrum: np.ndarray) -> Normaliser:
        """From those utterances, and the spectrum of the one in progress."""
        return self._measured(np.concatenate([self._spectrum, spectrum]))

    def remember(self, spectrum: np.ndarray, scores: np.ndarray) -> Normaliser:
        """Add an utterance, and give the normaliser that follows."""
        heard = np.concatenate([self._spectrum, spectrum])[-max(_MEMORY, len(spectrum)) :]
        self._spectrum, normaliser = heard, self._measured(heard)
        if not (fmllr := self._model.fmllr):
            return normaliser
        steps = fmllr.expected(scores[::_EVERY] + np.asarray(self._model.scorer.log_priors))
        expected = np.concatenate([*self._expected, steps.repeat(_EVERY, axis=0)[: len(scores)]])
        self._expected, self._news = [expected[-len(heard) :]], self._news + len(spectrum)
        is_due = len(heard) >= fmllr.fewest_frames and self._news >= _NEWS * len(heard)
        if is_due and self._fills_band(normaliser.bandwidth):
            frames = normaliser._replace(fmllr=None)(heard)
            self._fmllr, self._news = fmllr.transform(fmllr.estimate([frames], *self._expected)), 0
            return normaliser._replace(fmllr=self._fmllr)
        return normaliser

    def forget(self, frames: int) -> None:
        """Drop the oldest frames. Beside a loud speaker, a quiet one might never be heard."""
        self._spectrum = self._spectrum[frames:]
        if not self.frames:
            self._fmllr = None

    def _measured(self, spectrum: np.ndarray) -> Normaliser:
        frontend, background = self._frontend, normalise.background_of(spectrum)
        frames = normalise.fill_silence(spectrum, background)
        gain = normalise.gain_of(frames[:, :_GAIN_BINS])
        frames = normalise.remove_gain(frames, gain, frontend.dynamic_range)
        mean = normalise.speech_mean([frames], frontend.mean, frontend.prior_frames)
        bandwidth = heard_band(spectrum, self._bandwidth)
        fmllr = self._fmllr if self._fills_band(bandwidth) else None
        return Normaliser(frontend, background, gain, mean, bandwidth, fmllr)

    def _fills_band(self, bandwidth: float) -> bool:
        return BANK.bins_below(bandwidth) >= self._frontend.num_bins
