"""Forced alignment: when each word and phone of a transcript was said."""

from collections.abc import Iterable, Sequence
from itertools import islice

from jaxnn.asr.frontend import FRAMES_PER_SECOND, Clip, levelled, spectra, with_speech
from jaxnn.asr.locating import divide
from jaxnn.asr.model import Model
from jaxnn.asr.paths import FRAMES_IN_FLIGHT, batches
from jaxnn.asr.phone_graphs import Word, look_up_all
from jaxnn.asr.pieces import joined
from jaxnn.asr.results import Progress, Result, Utterance, no_progress
from jaxnn.asr.spans import place_words
from jaxnn.language.lexicon import Lexicon
from jaxnn.machine import one_blas_thread

_LONGEST_WHOLE = 60 * FRAMES_PER_SECOND  # Exact alignment grows with the square of the length.
_SHORTEST_DIVIDED = 3 * FRAMES_PER_SECOND
_POOR, _CLEARLY_BETTER = 0.6, 0.05  # In the mean confidence of words.


class Aligner:
    """Aligns transcripts of any length with a model. `lexicon` adds words to the model's own.

    Every word comes back, spelled as it was written. One that was not said has a confidence near 0,
    and sound that the transcript does not cover stays unlabelled.
    """

    def __init__(self, model: Model, lexicon: Lexicon | None = None) -> None:
        self.model = model.with_lexicon(lexicon)

    @one_blas_thread()
    def align(
        self, utterances: Iterable[Utterance], on_progress: Progress = no_progress
    ) -> list[Result]:
        """A result for each utterance, in order. One that fails costs only itself."""
        results: dict[int, Result] = {}
        heard = with_speech(spectra(utterances, results), results)
        clips, transcripts = look_up_all(heard, self.model.lexicon, results, unknown_share=1.0)
        short = [at for at, clip in enumerate(clips) if len(clip.frames) <= _LONGEST_WHOLE]
        wholes = self.model.frontend.normalise([levelled(clips[at]) for at in short])
        placed = self._place(wholes, [transcripts[at] for at in short], on_progress)
        results |= {clip.number: result for clip, result in zip(wholes, placed, strict=True)}
        for clip, words in zip(clips, transcripts, strict=True):
            whole = results.get(clip.number)
            if whole is None:
                results[clip.number] = self._in_pieces(clip, words, on_progress)
            elif _confidence(whole) < _POOR and len(clip.frames) > _SHORTEST_DIVIDED:
                # A loud noise may have been taken for the voice, and spoilt the normalisation.
                again = self._in_pieces(clip, words, no_progress)
                results[clip.number] = (
                    again if _confidence(again) > _confidence(whole) + _CLEARLY_BETTER else whole
                )
        return [results[number] for number in sorted(results)]

    def _in_pieces(self, clip: Clip, words: Sequence[Word], on_progress: Progress) -> Result:
        pieces = divide(self.model, clip, words, on_progress)
        clips, transcripts = zip(*(piece for piece in pieces if piece[1]), strict=True)
        placed = iter(self._place(clips, transcripts, on_progress))
        parts = [
            next(placed) if text else Result(clip.id, duration=piece.duration)
            for piece, text in pieces
        ]
        return joined(parts, clip.duration)

    def _place(
        self, clips: Sequence[Clip], transcripts: Sequence[Sequence[Word]], on_progress: Progress
    ) -> list[Result]:
        """Adapting to the speaker, or scoring every frame, would make no boundary better."""
        acoustic, lengths = self.model.acoustic, [len(clip.frames) for clip in clips]
        groups, placed, done = list(batches(lengths, FRAMES_IN_FLIGHT)), dict[int, Result](), 0
        scores = acoustic.scores([clips[at].frames for own in groups for at in own], coarse=True)
        for group in groups:
            batch, texts = [clips[at] for at in group], [transcripts[at] for at in group]
            found = place_words(
                self.model, batch, texts, islice(scores, len(group)), acoustic.stride
            )
            placed |= zip(group, found, strict=True)
            done += sum(lengths[at] for at in group)
            on_progress("Aligning", done, sum(lengths))
        return [placed[at] for at in range(len(clips))]


def _confidence(result: Result) -> float:
    return sum(word.confidence for word in result.words) / max(1, len(result.words))
