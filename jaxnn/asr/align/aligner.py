"""Align transcripts of any length: with a model's emissions, or with a user's own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxnn.acoustic.clips import Clip
from jaxnn.acoustic.emissions import Emissions
from jaxnn.asr.align.anchoring import Anchored, anchor
from jaxnn.asr.align.forced import force_align
from jaxnn.asr.align.spans import result_of
from jaxnn.asr.graphs.words import Word, lexicon_for, look_up
from jaxnn.asr.model import Model
from jaxnn.asr.results import Progress, Result, Utterance, no_progress
from jaxnn.asr.segmentation import cut_at_pauses, joined, with_progress
from jaxnn.features.normalise import LOUD_RANGE
from jaxnn.language.lexicon import Lexicon
from jaxnn.streams import packed

# In seconds.
_LONGEST_WHOLE = 60.0  # Exact alignment grows with the square of the length.
_SHORTEST_ANCHORED = 3.0
_NORMALISED_ALONE = 10.0  # In anchoring, so that a loud noise or a new voice misleads only briefly.
_SCORED_AT_ONCE = 600.0

_POOR, _CLEARLY_BETTER = 0.6, 0.05  # In the mean confidence of words.
_FAINTER = 2.0  # In nats: about 9 dB.


class Aligner:
    """Aligns transcripts of any length with a model. `lexicon` adds words to the model's own.

    Every word comes back, spelled as it was written. One that was not said has a confidence near 0,
    and sound that the transcript does not cover stays unlabelled.
    """

    def __init__(self, model: Model, lexicon: Lexicon | None = None) -> None:
        self.model = model.with_lexicon(lexicon)

    def align(
        self, utterances: Iterable[Utterance], on_progress: Progress = no_progress
    ) -> list[Result]:
        """A result for each utterance, in order. One that fails costs only itself."""
        outcomes = list(self.model.clips(utterances))
        aligned = iter(self.align_clips([c for c in outcomes if isinstance(c, Clip)], on_progress))
        return [
            next(aligned) if isinstance(one, Clip) else Result.failure(one.id, one.reason)
            for one in outcomes
        ]

    def align_clips(
        self, clips: Sequence[Clip], on_progress: Progress = no_progress
    ) -> list[Result]:
        """The same for clips, each with its `text`."""
        acoustic = self.model.acoustic
        texts = [(clip.text, len(clip.spectrum) * clip.frame_shift) for clip in clips]
        shortest = acoustic.topology.shortest_phone(acoustic.frame_shift)
        pairs = list(zip(clips, look_up(texts, self.model.lexicon, shortest), strict=True))
        short = [
            (clip, words)
            for clip, words in pairs
            if not isinstance(words, str) and clip.duration <= _LONGEST_WHOLE
        ]
        wholes = iter(self._align_whole(short, on_progress))

        def finished(clip: Clip, words: Sequence[Word] | str) -> Result:
            if isinstance(words, str):
                return Result.failure(clip.id, words)
            if clip.duration > _LONGEST_WHOLE:
                return self._align_in_segments(clip, words, on_progress)
            whole = next(wholes)
            if _confidence(whole) >= _POOR or clip.duration <= _SHORTEST_ANCHORED:
                return whole
            # A loud noise may have been taken for the voice, and spoilt the normalisation.
            again = self._align_in_segments(clip, words, no_progress)
            return again if _confidence(again) > _confidence(whole) + _CLEARLY_BETTER else whole

        return [finished(*pair) for pair in pairs]

    def _align_whole(
        self, pairs: Sequence[tuple[Clip, Sequence[Word]]], on_progress: Progress
    ) -> list[Result]:
        clips = [clip for clip, _ in pairs]
        emissions = self.model.acoustic.emissions(clips, quick=True)
        alignments = force_align(zip(emissions, (words for _, words in pairs), strict=True))
        results = map(result_of, self.model.refined(clips, alignments))
        return list(with_progress(results, clips, "Aligning", on_progress))

    def _align_in_segments(
        self, clip: Clip, words: Sequence[Word], on_progress: Progress
    ) -> Result:
        """Each segment is normalised by itself, and by only those frames that hold its words."""
        parts = cut_at_pauses(clip := clip._replace(speaker=None), _NORMALISED_ALONE)

        def scored() -> Iterator[Emissions]:
            for some in packed(parts, lambda part: part.duration, _SCORED_AT_ONCE):
                yield from self.model.acoustic.emissions(some, quick=True)

        emissions = with_progress(scored(), parts, "Finding the words", on_progress)
        anchored = anchor(emissions, words, _background(parts))
        times = (np.arange(len(clip.spectrum)) + 0.5) * clip.frame_shift
        speech = anchored.speech.take((times // anchored.step).astype(int), mode="clip")
        segments = [
            one if np.any(one.speech) else one._replace(speech=None)
            for one in clip._replace(speech=speech).cut(anchored.cuts)
        ]
        parts_aligned = _each_segment(
            segments, anchored, lambda pairs: self._align_whole(pairs, on_progress)
        )
        return joined(parts_aligned, clip.duration)


def align_emissions(emissions: Emissions, text: str, lexicon: Lexicon | None = None) -> Result:
    """Align a text of any length with your own emissions, as `Aligner` does with a model's.

    CTC tokens spell the words themselves. For phones, `lexicon` gives the pronunciations.
    """
    topology, shift = emissions.topology, emissions.frame_shift
    texts = [(text, len(emissions.scores) * shift)]
    (words,) = look_up(texts, lexicon_for(topology, lexicon), topology.shortest_phone(shift))
    if isinstance(words, str):
        return Result.failure(emissions.id, words)

    def aligned(pairs: Sequence[tuple[Emissions, Sequence[Word]]]) -> list[Result]:
        return list(map(result_of, force_align(pairs)))

    if emissions.duration <= _LONGEST_WHOLE:
        return aligned([(emissions, words)])[0]
    anchored = anchor(cut_at_pauses(emissions, _SCORED_AT_ONCE), words)
    return joined(
        _each_segment(emissions.cut(anchored.cuts), anchored, aligned), emissions.duration
    )


def _each_segment(
    segments: Sequence[Clip | Emissions], anchored: Anchored, align: Callable[[Any], list[Result]]
) -> list[Result]:
    """What `align` makes of the segments that have words, and empty results for the others."""
    pairs = list(zip(segments, anchored.transcripts, strict=True))
    aligned = iter(align([pair for pair in pairs if pair[1]]))
    return [next(aligned) if text else Result(one.id, duration=one.duration) for one, text in pairs]


def _background(parts: Sequence[Clip]) -> list[bool]:
    """Which parts are both flat and faint beside the rest.

    Normalised alone, such a part is made as loud as speech, and no longer sounds like a pause. It
    may yet hold a far voice, so words can still be found in it.
    """
    floors, peaks = np.transpose([np.quantile(part.activity(), [0.1, 0.99]) for part in parts])
    return ((peaks - floors < LOUD_RANGE) & (peaks < peaks.max() - _FAINTER)).tolist()


def _confidence(result: Result) -> float:
    return sum(word.confidence for word in result.words) / max(1, len(result.words))
