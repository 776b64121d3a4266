"""Recognition: a model's emissions, through a decoder, to words with times."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from jaxnn.acoustic.clips import Clip, Unusable
from jaxnn.asr.align.spans import result_of
from jaxnn.asr.decode.decoder import Decoder
from jaxnn.asr.model import Model
from jaxnn.asr.results import Progress, Result, Utterance, no_progress
from jaxnn.asr.segmentation import in_segments, with_progress
from jaxnn.language.lexicon import Lexicon
from jaxnn.language.model import LanguageModel

if TYPE_CHECKING:
    from jaxnn.asr.decode.stream import KeywordSpotter, Stream

PAUSE_SECONDS = 0.5  # That ends an utterance of a stream.


class Recognizer:
    """Decodes with a model and an n-gram or a grammar; by default the model's own n-gram.

    `lexicon` adds words to the model's own, and they also join the model's own n-gram. `options`,
    such as `rescorer`, `alternatives` and `beam`, and the attributes `guessed` and `unpronounced`
    are those of `Decoder`.
    """

    def __init__(
        self,
        model: Model,
        language_model: LanguageModel | None = None,
        lexicon: Lexicon | None = None,
        **options: Any,
    ) -> None:
        self.model, own = model.with_lexicon(lexicon), model.language_model
        calibration = model.calibration
        if language_model is None and own:
            calibration = calibration and calibration.for_own_ngram()
            language_model = own.with_words(lexicon.spellings if lexicon else ())
        options = {
            "word_weight": model.word_weight,
            "tie_breaker": own,
            "calibration": calibration,
        } | options
        topology = model.acoustic.topology
        self.decoder = Decoder(topology, language_model, self.model.lexicon, **options)
        self.guessed, self.unpronounced = self.decoder.guessed, self.decoder.unpronounced

    def recognize(
        self, utterances: Iterable[Utterance], on_progress: Progress = no_progress
    ) -> list[Result]:
        """A result for each utterance, in order. One that fails costs only itself."""

        def decoded(segments: Sequence[Clip]) -> Iterator[Result]:
            alignments = self.decoder.alignments(self.model.acoustic.emissions(segments))
            results = map(result_of, self.model.refined(segments, alignments))
            return with_progress(results, segments, "Decoding", on_progress)

        outcomes = list(self.model.clips(utterances))
        clips = [one for one in outcomes if isinstance(one, Clip)]
        # With no speaker named, each segment may be another voice, and adapts by itself.
        results = iter(in_segments(clips, self.decoder.longest_segment, decoded))
        return [next(results) if isinstance(one, Clip) else wordless(one) for one in outcomes]

    def stream(
        self,
        sample_rate: int = 16000,
        *,
        pause: float = PAUSE_SECONDS,
        spotter: "KeywordSpotter | None" = None,
    ) -> "Stream":
        """A stream to feed with live audio. An utterance ends at a `pause` of so many seconds.

        A `Spotter` of the same model gives final events their `hits`.
        """
        from jaxnn.asr.decode.stream import Stream  # It imports Numba, which is slow.

        return Stream(self.model, self.decoder, sample_rate, pause, spotter)


def wordless(unusable: Unusable) -> Result:
    """Silence has no words, and is no failure."""
    if unusable.silent_duration is None:
        return Result.failure(unusable.id, unusable.reason)
    return Result(unusable.id, duration=unusable.silent_duration)
