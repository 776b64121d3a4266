"""One utterance of a stream: its search so far, and whether it has ended.

The first frames are normalised on little evidence. Where later ones show that it misled, the
utterance is scored and searched again from its start.
"""

from itertools import takewhile
from typing import NamedTuple

import numpy as np

from jaxnn.acoustic.clips import Clip
from jaxnn.acoustic.emissions import Emissions
from jaxnn.acoustic.live_scores import LiveScores
from jaxnn.acoustic.live_speaker import LiveSpeaker
from jaxnn.acoustic.tied_model import TiedStateModel
from jaxnn.asr.decode.decoder import Decoder
from jaxnn.asr.graphs.alignment import Alignment
from jaxnn.hmm.beam import Search
from jaxnn.hmm.beam.state import Stretch
from jaxnn.language.ngram import NGram

# For an n-gram and a grammar. A file's wider beam is still used where these lose every path.
_BEAM, _GRAMMAR_BEAM = 14.0, 18.0
_LOOK_AHEAD = 3, 6  # In frames. It delays every word, so it is shorter than for a file.
# The normaliser is measured again once the frames heard have grown by this factor, or on a frame
# that is this many nats louder than any before it.
_GROWTH, _LOUDER = 1.5, 1.0
# The root mean square change in the normalised frames that is worth a second search: while the
# utterance goes on, and at its end.
_GROSS_CHANGE, _FINE_CHANGE = 0.5, 0.2
_SURE = 0.9  # A grammar's sentence is not searched again if each word has this confidence.
# In frames. A long utterance ends at the first short pause, and then at last anywhere.
_LONG, _SHORT_PAUSE, _LONGEST = 2000, 15, 2900
_PATIENCE = 100  # The frames by which a pause must be longer where the end is in doubt.
_MOST_SPEECH = 4  # Frames that are likelier speech than silence, in what counts as a pause.
# A grammar's word is shown once it has lasted so many frames, with this share of the best units'
# score. The search has to put some word to any speech, and that one may not have been said.
_LEAST_FRAMES, _LEAST_SHARE = 9, 0.45


class Ending(NamedTuple):
    """An utterance as far as it was searched, and the spectrum after that."""

    clip: Clip
    emissions: Emissions
    alignment: Alignment | None  # None if it was all one pause.
    rest: np.ndarray


def start_search(decoder: Decoder, scale: float) -> Search:
    beam = decoder.given_beam or (
        _BEAM if isinstance(decoder.language_model, NGram) else _GRAMMAR_BEAM
    )
    return decoder.start(scale, decoder.pruning._replace(beam=beam, look_ahead=_LOOK_AHEAD))


class LiveUtterance:
    def __init__(
        self, model: TiedStateModel, decoder: Decoder, speaker: LiveSpeaker, spectrum: np.ndarray
    ) -> None:
        self._model, self._decoder, self._speaker = model, decoder, speaker
        self._has_ngram = isinstance(decoder.language_model, NGram)
        self._spectrum, self._count = [spectrum], len(spectrum)
        self._measure(spectrum)
        self._start(self._normaliser(spectrum))

    def advance(self, block: np.ndarray) -> None:
        self._spectrum.append(block)
        self._count += len(block)
        if self._count >= self._next_measure or block.mean(axis=1).max() > self._peak + _LOUDER:
            spectrum = np.concatenate(self._spectrum)
            self._measure(spectrum)
            if self._change(frames := self._normaliser(spectrum)) > _GROSS_CHANGE:
                self.search.close()
                self._start(frames)
                return
        self._frames.append(self._normaliser(block))
        self._search_on(self._scorer.advance(self._frames[-1]))

    def flush(self, block: np.ndarray) -> None:
        """Take the last frames of the input, and score all that were waiting for more."""
        self._spectrum.append(block)
        self._frames.append(self._normaliser(block) if len(block) else block)
        self._search_on(self._scorer.peek(self._frames[-1]))

    def words(self) -> list[Stretch]:
        """The best words so far. A grammar's stop before the first that does not fit the sound."""
        if self._has_ngram:
            return self._best.stretches
        return list(takewhile(self._fits, self._best.stretches))

    @property
    def is_empty(self) -> bool:
        """Whether the best path is one pause."""
        return self._best.pause == self.search.frame

    def has_ended(self, pause: int) -> bool:
        """Whether the last frames heard hold a pause of that many, at the end of a sentence."""
        if self._count >= _LONGEST:
            return True
        if self.is_empty or not self._best.may_end:
            pause += _PATIENCE
        if self._count >= _LONG:
            pause = _SHORT_PAUSE
        missing, waiting = pause - self._best.pause, len(self._tops) - self.search.frame
        if missing <= -_PATIENCE:
            return True
        if not self._best.pause or missing > waiting + self._scorer.lag:
            return False
        # The search lags behind the sound, so the posteriors judge the frames that it has not seen.
        unseen = np.concatenate(self._scores[-2:])
        unseen = unseen[len(unseen) - waiting :]
        speech = self._speech_in(unseen)
        if speech < _MOST_SPEECH and missing > waiting:
            speech += self._speech_in(self._scorer.peek(self._frames[-1][:0])[: missing - waiting])
        return speech < _MOST_SPEECH

    def end(self) -> Ending:
        whole, scores = np.concatenate(self._spectrum), np.concatenate(self._scores)
        spectrum, rest = whole[: len(scores)], whole[len(scores) :]
        emissions, alignment = self._model.emissions_of(scores), None
        if self.is_empty:
            self._speaker.forget(len(spectrum))
        else:
            self._normaliser = self._speaker.remember(spectrum, scores)
            is_stale = self._change(frames := self._normaliser(whole)) > _FINE_CHANGE
            if is_stale and not (alignment := self._finish_if_sure(emissions)):
                self._reset()
                emissions = emissions._replace(scores=self._scorer.peek(frames)[: len(spectrum)])
                self._search_on(emissions.scores)
        if alignment is None and self.is_empty:
            self.search.close()
        elif alignment is None:
            alignment = self._decoder.conclude(self.search, emissions)
        clip = Clip(0, "", None, None, emissions.duration, self._normaliser.bandwidth, spectrum)
        return Ending(clip, emissions, alignment, rest)

    def _finish_if_sure(self, emissions: Emissions) -> Alignment | None:
        """End the search, and give its result if that leaves no doubt. An n-gram's rarely does."""
        if self._has_ngram:
            self.search.close()
            return None
        found = self._decoder.conclude(self.search, emissions)
        confidences = found.word_confidences  # There are none without words.
        if confidences is None or found.rejection or found.warning:
            return None
        return found if confidences.min() >= _SURE else None

    def _measure(self, spectrum: np.ndarray) -> None:
        self._normaliser = self._speaker.normaliser(spectrum)
        known = self._speaker.frames
        self._next_measure = _GROWTH * (known + len(spectrum)) - known
        self._peak = max(spectrum.mean(axis=1).max(), self._normaliser.gain + _LOUDER)

    def _reset(self) -> None:
        self.search = start_search(self._decoder, self._model.scale)
        self._scorer = LiveScores(self._model)
        self._scores: list[np.ndarray] = []
        self._tops: list[float] = []  # The best score of each frame that has been scored.

    def _start(self, frames: np.ndarray) -> None:
        self._reset()
        self._frames = [frames]
        self._search_on(self._scorer.advance(frames))

    def _search_on(self, scores: np.ndarray) -> None:
        self._scores.append(scores)
        self._tops += scores.max(axis=1).tolist()
        self.search.advance(scores)
        self._best = self.search.best()

    def _fits(self, word: Stretch) -> bool:
        best = self._model.scale / self._decoder.lm_weight * sum(self._tops[word.start : word.end])
        is_young = word.end == self.search.frame and word.end - word.start < _LEAST_FRAMES
        return word.score >= _LEAST_SHARE * best and not is_young

    def _change(self, frames: np.ndarray) -> float:
        used = np.concatenate(self._frames)
        return float(np.sqrt(np.square(frames[: len(used)] - used).mean()))

    def _speech_in(self, scores: np.ndarray) -> int:
        return int(np.sum(self._model.emissions_of(scores).activity() > -0.5))
