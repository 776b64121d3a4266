"""Recognition: which words were said, and when."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from jaxnn.asr.frontend import FRAMES_PER_SECOND, Clip, NoSpeech, hear
from jaxnn.asr.model import Model
from jaxnn.asr.paths import FRAMES_IN_FLIGHT, batches
from jaxnn.asr.phone_graphs import Word, guesses_in
from jaxnn.asr.pieces import cut, joined, quiet_cuts
from jaxnn.asr.results import Alternative, Progress, Result, Utterance, no_progress
from jaxnn.asr.searches import ExactSearch, PrunedSearch, Sentence
from jaxnn.asr.spans import place_words
from jaxnn.errors import InputError, some_of
from jaxnn.hmm.automaton import Automaton
from jaxnn.language import UNKNOWN, LanguageModel, NGram
from jaxnn.language.lexicon import Lexicon
from jaxnn.language.ngram import FIRST_WORD
from jaxnn.machine import one_blas_thread, usable_cores
from jaxnn.streams import ahead

_RESCORED = 100
_MOST_GUESSED = 1000  # Of an n-gram's words: each takes a millisecond, and rare ones may be junk.
_CORES_PER_BATCH = 4  # That its searches keep busy.
_NUDGE = np.float32(1e-3)
# A longer recording is cut at pauses, and each piece is a sentence. A grammar's sentences may be
# long and cannot be cut anywhere, so its pieces are longer.
_NGRAM_PIECE, _GRAMMAR_PIECE = 40 * FRAMES_PER_SECOND, 300 * FRAMES_PER_SECOND


class Rescorer(Protocol):
    def score(self, sentences: Iterable[Sequence[str]]) -> np.ndarray:
        """The natural log of each sentence's probability."""


class _Batch(NamedTuple):
    """Clips whose search is under way."""

    clips: Sequence[Clip]
    scores: Sequence[np.ndarray]
    sentences: Iterator[list[Sentence]]


class Recognizer:
    """Decodes with a model and an n-gram or a grammar; by default the model's own n-gram.

    Args:
        lexicon: Words to add to the model's own. They also join the model's own n-gram.
        rescorer: A better language model, which chooses among the search's best sentences.
        alternatives: How many sentences each result lists, the best first.
        beam, max_tokens: The limits of the pruned search, which takes over from the exact one
            for a large vocabulary or for more than one sentence. Wider is slower and safer.

    Attributes:
        guessed: The words outside the lexicon, each with the likeliest of its guessed
            pronunciations: all of a grammar's, and the 1,000 commonest of an n-gram's.
        unpronounced: The words of an n-gram that have not even a guess, and so are never heard.
    """

    def __init__(
        self,
        model: Model,
        language_model: LanguageModel | None = None,
        lexicon: Lexicon | None = None,
        *,
        rescorer: Rescorer | None = None,
        alternatives: int = 0,
        beam: float = 17.0,
        max_tokens: int = 6000,
    ) -> None:
        if not (beam > 0 and max_tokens > 0 and alternatives >= 0):
            raise InputError("beam and max_tokens must be positive, and alternatives not negative")
        self.model = model.with_lexicon(lexicon)
        if language_model is None:
            language_model = model.language_model.with_words(lexicon.spellings if lexicon else ())
        self.language_model, self.rescorer = language_model, rescorer
        self.alternatives = alternatives
        count = max(1, alternatives, _RESCORED if rescorer else 0)
        with _collector_paused():
            self._words, self.unpronounced = _vocabulary(language_model, self.model.lexicon)
            parts = self.model, _ties_broken(language_model, model.language_model), self._words
            exact = ExactSearch.if_small(*parts) if count == 1 else None
            self.search = exact or PrunedSearch.build(*parts, beam, max_tokens, count)
        self.guessed = guesses_in(self._words)

    @one_blas_thread()
    def recognize(
        self, utterances: Iterable[Utterance], on_progress: Progress = no_progress
    ) -> list[Result]:
        """A result for each utterance, in order. One that fails costs only itself."""
        results: dict[int, Result] = {}
        clips = hear(utterances, results)
        longest = _NGRAM_PIECE if isinstance(self.language_model, NGram) else _GRAMMAR_PIECE
        # Cut first: with no speaker named, each piece may be another voice, and adapts by itself.
        pieces = [piece for clip in clips for piece in cut(clip, quiet_cuts(clip, longest))]
        pieces = self.model.prepare(pieces, on_progress)
        decoded = self._decode(pieces, on_progress)
        parts: dict[int, list[Result]] = {clip.number: [] for clip in clips}
        for index, piece in enumerate(pieces):
            parts[piece.number].append(decoded[index])
        for number, failure in results.items():
            if isinstance(failure, NoSpeech):
                results[number] = Result(failure.id, duration=failure.duration)
        results |= {clip.number: joined(parts[clip.number], clip.duration) for clip in clips}
        return [results[number] for number in sorted(results)]

    def _decode(self, clips: Sequence[Clip], on_progress: Progress) -> dict[int, Result]:
        """The network, the searches and the placing of words each work on a different batch."""
        lengths, pool = [len(clip.frames) for clip in clips], ThreadPoolExecutor(usable_cores())
        groups, decoded, done = list(batches(lengths, FRAMES_IN_FLIGHT)), dict[int, Result](), 0
        scores = self.model.scores([clips[at].frames for group in groups for at in group])

        def start(group: list[int]) -> _Batch:
            own, searched = zip(*islice(scores, len(group)), strict=True)
            return _Batch([clips[at] for at in group], own, self.search.start(searched, pool))

        try:
            on_progress("Decoding", 0, sum(lengths))
            started = ahead(map(start, groups), -(-usable_cores() // _CORES_PER_BATCH))
            for group, batch in zip(groups, started, strict=True):
                decoded |= zip(group, self._finish(batch), strict=True)
                done += sum(lengths[at] for at in group)
                on_progress("Decoding", done, sum(lengths))
        finally:
            pool.shutdown(cancel_futures=True)
        return decoded

    def _finish(self, batch: _Batch) -> list[Result]:
        clips, scores, lists = batch.clips, batch.scores, self._rescored(list(batch.sentences))
        best = [[self._words[word] for word in found[0].words] if found else [] for found in lists]
        return [
            result._replace(alternatives=self._listed(found))
            if found
            else Result.failure(result.id, "no sentence of the language model fits the audio")
            for result, found in zip(
                place_words(self.model, clips, best, scores), lists, strict=True
            )
        ]

    def _rescored(self, lists: list[list[Sentence]]) -> list[list[Sentence]]:
        """The lists in their order once the rescorer's scores replace the language model's."""
        if self.rescorer is None or not any(lists):
            return lists
        words = self.language_model.words
        texts = [[words[label] for label in one.words] for found in lists for one in found]
        changes = iter(self.rescorer.score(texts) - self.language_model.score(texts))
        changed = [[s._replace(score=s.score + next(changes)) for s in found] for found in lists]
        return [
            # A rescorer that allows none of the sentences has nothing to say.
            sorted((s for s in new if s.score > -np.inf), key=lambda s: -s.score) or old
            for new, old in zip(changed, lists, strict=True)
        ]

    def _listed(self, found: Sequence[Sentence]) -> tuple[Alternative, ...]:
        return tuple(
            Alternative(
                " ".join(self._words[word].label for word in words), float(score - found[0].score)
            )
            for words, score in found[: self.alternatives]
        )


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A large search is built of a million lasting objects, which Python would keep rescanning."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _vocabulary(language_model: LanguageModel, lexicon: Lexicon) -> tuple[list[Word], list[str]]:
    """A word for each label of the language model, and those that have no pronunciation."""
    words = [
        Word(lexicon.spelling(word), () if word == UNKNOWN else lexicon.pronounce(word))
        for word in language_model.words
    ]
    unknown = [
        at for at, word in enumerate(words) if not word.pronunciations and word.label != UNKNOWN
    ]
    wanted = unknown
    if isinstance(language_model, NGram):
        unigrams = language_model.tables[0].weights[FIRST_WORD:]
        wanted = sorted(unknown, key=lambda at: -unigrams[at])[:_MOST_GUESSED]
    guesses = lexicon.guesses(words[at].label for at in wanted)
    for at in wanted:
        if ways := guesses.get(words[at].label):
            words[at] = Word(words[at].label, ways, guessed=True)
    missing = [words[at].label for at in unknown if not words[at].guessed]
    if missing and not isinstance(language_model, NGram):
        names = some_of(missing)
        raise InputError(f"the grammar has unknown words that cannot be guessed: {names}")
    if not any(word.pronunciations for word in words):
        raise InputError("the lexicon has none of the language model's words")
    return words, missing


def _ties_broken(language_model: LanguageModel, training: NGram) -> Automaton:
    """Where a grammar or a flat n-gram rates homophones alike, the commoner in training wins."""
    known = dict(zip(training.words, training.tables[0].weights[FIRST_WORD:].tolist(), strict=True))
    rarest = min(known.values())
    nudges = _NUDGE * np.array(
        [known.get(word, rarest - 1) for word in language_model.words], np.float32
    )
    automaton = language_model.automaton
    return automaton._replace(weights=automaton.weights + nudges[automaton.labels])
