"""Forced alignment: when each word and phone of a transcript was said."""

from collections.abc import Iterable

from jaxnn.asr.frontend import hear
from jaxnn.asr.model import Model
from jaxnn.asr.paths import batches
from jaxnn.asr.phone_graphs import look_up_all
from jaxnn.asr.spans import place_words
from jaxnn.asr.utterance import Progress, Result, Utterance, no_progress
from jaxnn.language.lexicon import Lexicon


class Aligner:
    """Aligns transcripts with a model. `lexicon` adds words to the model's own."""

    def __init__(self, model: Model, lexicon: Lexicon | None = None) -> None:
        self.model = model.with_lexicon(lexicon)

    def align(
        self, utterances: Iterable[Utterance], on_progress: Progress = no_progress
    ) -> list[Result]:
        """A result for each utterance, in order. One that fails costs only itself."""
        model = self.model
        results: dict[int, Result] = {}
        clips = model.prepare(hear(utterances, results), on_progress)
        clips, transcripts = look_up_all(clips, model.lexicon, results)
        lengths, done = [len(clip.frames) for clip in clips], 0
        for group in batches(lengths):
            on_progress("Aligning", done, sum(lengths))
            batch = [clips[index] for index in group]
            scores = model.acoustic.scores([clip.frames for clip in batch])
            placed = place_words(model, batch, [transcripts[index] for index in group], scores)
            results |= {clip.number: one for clip, one in zip(batch, placed, strict=True)}
            done += sum(lengths[index] for index in group)
        on_progress("Aligning", done, sum(lengths))
        return [results[number] for number in sorted(results)]
