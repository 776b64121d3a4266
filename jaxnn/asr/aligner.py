"""Forced alignment: when each word and phone of a transcript was said."""

from collections.abc import Iterable, Sequence

from jaxnn.asr.frontend import FRAMES_PER_SECOND, Clip, levelled, spectra, with_speech
from jaxnn.asr.locating import divide
from jaxnn.asr.model import Model
from jaxnn.asr.paths import batches
from jaxnn.asr.phone_graphs import Word, look_up_all
from jaxnn.asr.pieces import joined
from jaxnn.asr.spans import place_words
from jaxnn.asr.utterance import Progress, Result, Utterance, no_progress
from jaxnn.language.lexicon import Lexicon

_LONGEST_WHOLE = 60 * FRAMES_PER_SECOND  # Exact alignment grows with the square of the length.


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
        results: dict[int, Result] = {}
        heard = with_speech(spectra(utterances, results), results)
        clips, transcripts = look_up_all(heard, self.model.lexicon, results, unknown_share=1.0)
        pieces = [
            piece
            for clip, words in zip(clips, transcripts, strict=True)
            for piece in self._pieces(clip, words, on_progress)
        ]
        placed = iter(self._place([piece for piece in pieces if piece[1]], on_progress))
        parts: dict[int, list[Result]] = {clip.number: [] for clip in clips}
        for clip, words in pieces:
            empty = Result(clip.id, duration=clip.duration)
            parts[clip.number].append(next(placed) if words else empty)
        results |= {clip.number: joined(parts[clip.number], clip.duration) for clip in clips}
        return [results[number] for number in sorted(results)]

    def _pieces(
        self, clip: Clip, words: Sequence[Word], on_progress: Progress
    ) -> list[tuple[Clip, Sequence[Word]]]:
        if len(clip.frames) <= _LONGEST_WHOLE:
            return [(clip, words)]
        return divide(self.model, clip, words, on_progress)

    def _place(
        self, pieces: Sequence[tuple[Clip, Sequence[Word]]], on_progress: Progress
    ) -> list[Result]:
        """Adapting to the speaker, or scoring every frame, would move no boundary for the better."""
        model, acoustic = self.model, self.model.acoustic
        clips = model.frontend.normalise([levelled(clip) for clip, _ in pieces])
        lengths, done = [len(clip.frames) for clip in clips], 0
        placed: dict[int, Result] = {}
        for group in batches(lengths):
            on_progress("Aligning", done, sum(lengths))
            batch, transcripts = [clips[at] for at in group], [pieces[at][1] for at in group]
            scores = acoustic.scores([clip.frames for clip in batch], coarse=True)
            results = place_words(model, batch, transcripts, scores, acoustic.stride)
            placed |= zip(group, results, strict=True)
            done += sum(lengths[at] for at in group)
        on_progress("Aligning", done, sum(lengths))
        return [placed[at] for at in range(len(pieces))]
