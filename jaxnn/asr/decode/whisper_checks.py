"""Hold Whisper's text against the sound: choose among texts, and leave out what was not said.

Whisper writes fluent text whether or not there is speech. Two things tell: its own probabilities,
and how well the aligner finds that each word fits, from 0 to 1.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from jaxnn.acoustic.clips import Clip
from jaxnn.asr.align.spans import quoted, unsure
from jaxnn.asr.calibration import Calibration, beside, log_odds
from jaxnn.asr.decode.whisper_search import ENGLISH, Hypothesis
from jaxnn.asr.results import Doubt, Result, Span
from jaxnn.language.text import strip

# For `Draft.evidence`. Fitted to Whisper small by experiments/calibrations.py.
WHISPER = Calibration(-5.38, (0.36, 0.25, 0.32, 4.59, 1.03, -1.29, 0.47, 0.95, 1.04))

_UNFOUND = 0.02  # A word that fits less was not found.
_SURE = 0.5  # Of Whisper's probabilities.
_LENIENCE = 0.8  # A single word has a high probability of no speech, even when it is clear.
_POOR = 0.4  # A text with less support needs a look, whatever its words' confidences.
_SECONDS_PER_LETTER = 0.03  # The fastest speech.
_QUIETER = 1.5  # Speech is within so many nats of the median level of its words.
_GAP, _GAP_SPEECH = 0.8, 0.4  # The seconds of a gap between words, and of sound in it, that matter.


class Draft(NamedTuple):
    """One text for a segment, with the evidence for each of its words."""

    clip: Clip
    hypothesis: Hypothesis
    timed: Result  # The confidence of each word is its fit.
    no_speech: float  # Whisper's probability that the segment has none.
    language: str

    @property
    def probabilities(self) -> list[float]:
        """Whisper's, for each word."""
        return [float(np.exp(self.hypothesis.log_probs[own].sum())) for own in self._tokens]

    @property
    def _tokens(self) -> Iterator[slice]:
        return self.hypothesis.tokens_of([word.label for word in self.timed.words])

    @property
    def score(self) -> float:
        """The log of Whisper's probability times the words' fits."""
        if not self.timed.words:
            return -np.inf
        fits = np.maximum([word.confidence for word in self.timed.words], _UNFOUND)
        return self.hypothesis.log_probability + float(np.log(fits).sum())

    @property
    def support(self) -> float:
        """From 0 to 1, that this is speech rather than Whisper's reading of a noise."""
        fits = [word.confidence for word in self.timed.words]
        return self.hypothesis.probability * float(np.mean(fits)) if fits else 0.0

    @property
    def evidence(self) -> np.ndarray:
        """[words, kinds], for a `Calibration`."""
        labels = [strip(word.label).casefold() for word in self.timed.words]
        certainties = [self.hypothesis.certainties[own].prod() for own in self._tokens]
        odds = log_odds(np.array(certainties))
        # Outside a large English lexicon, a word is a rare name or a mistake.
        guessed = {word.casefold() for word, _ in self.timed.guessed if self.language == ENGLISH}
        columns: list[Any] = [
            odds,
            beside(odds),
            log_odds(np.array(self.probabilities)),
            self.hypothesis.probability,
            [word.confidence for word in self.timed.words],
            [label in guessed for label in labels],
            np.log([max(len(label), 1) for label in labels]),
            np.arange(len(labels)) == 0,  # Whisper underrates the first word.
            1 / len(labels),
        ]
        return np.column_stack(np.broadcast_arrays(*columns))


def checked(draft: Draft, *, strict: bool = False) -> Result:
    """The words that the sound supports, and doubts. `strict` is for a gap, which may be noise."""
    clip, timed = draft.clip, draft.timed
    if draft.support <= (_SURE if strict else _LENIENCE * min(draft.no_speech, _SURE)):
        nothing, reason = Result(clip.id, duration=clip.duration), "no words could be made out"
        if strict or (draft.no_speech >= _SURE and draft.support < _SURE / 2):
            return nothing
        return nothing._replace(
            status="doubtful", reason=reason, doubts=(Doubt(0.0, clip.duration, reason, 0.0),)
        )
    words, left_out = [], []
    rows = zip(timed.words, draft.probabilities, WHISPER.confidences(draft.evidence), strict=True)
    for unfound, group in groupby(rows, lambda row: row[0].confidence < _UNFOUND):
        run, probabilities, confidences = zip(*group, strict=True)
        if unfound and not _could_be_said(draft, run, probabilities):
            reason = f"left out {quoted(run)}, which the audio does not support"
            left_out.append(Doubt(run[0].start, run[-1].end, reason, 0.0))
        else:
            pairs = zip(run, confidences, strict=True)
            words += [word._replace(confidence=float(own)) for word, own in pairs]
    reason, doubts = unsure(words)
    reason, doubts = left_out[0].reason if left_out else reason, (*left_out, *doubts)
    if draft.support < _POOR and not reason:
        reason = "the words fit the sound poorly"
    if reason and not doubts:
        doubts = (Doubt(0.0, clip.duration, reason, draft.support),)
    return timed._replace(
        status="doubtful" if reason else "ok",
        reason=reason,
        words=tuple(words),
        phones=tuple(
            phone
            for phone in timed.phones
            if not any(out.start <= phone.start < out.end for out in left_out)
        ),
        guessed=(),  # They changed no word, only its times.
        doubts=tuple(sorted(doubts)),
    )


def gaps(clip: Clip, words: Sequence[Span]) -> Iterator[tuple[float, float]]:
    """The stretches that have no words, but sound as loud as the words do."""
    loud = _loud(clip, words)
    starts, ends = [0.0, *(word.end for word in words)], [*(w.start for w in words), clip.duration]
    for start, end in zip(starts, ends, strict=True):
        sound = loud[_frames(clip, start, end)].sum() * clip.frame_shift
        if end - start >= _GAP and sound >= _GAP_SPEECH:
            yield start, end


def _could_be_said(draft: Draft, run: Sequence[Span], probabilities: Sequence[float]) -> bool:
    """In noise, the aligner may miss words that Whisper is sure of. Those have sound to lie on."""
    found = [word for word in draft.timed.words if word.confidence >= _UNFOUND]
    loud = _loud(draft.clip, found)[_frames(draft.clip, run[0].start, run[-1].end)]
    needed = _SECONDS_PER_LETTER * sum(len(word.label) for word in run)
    sure = draft.hypothesis.finished and np.mean(probabilities) >= _SURE
    return bool(sure and loud.sum() * draft.clip.frame_shift >= needed)


def _loud(clip: Clip, words: Sequence[Span]) -> np.ndarray:
    activity = clip.activity()
    said = [activity[_frames(clip, word.start, word.end)] for word in words]
    level = np.median(np.concatenate(said)) if any(map(len, said)) else activity.max()
    return activity > level - _QUIETER


def _frames(clip: Clip, start: float, end: float) -> slice:
    return slice(round(start / clip.frame_shift), round(end / clip.frame_shift))
