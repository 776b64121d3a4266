"""From emissions to words: greedily, or by a beam search with a language model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from jaxnn.acoustic.emissions import Emissions
from jaxnn.acoustic.topology import Ctc, TiedStates, Topology
from jaxnn.asr.align.forced import force_align
from jaxnn.asr.align.spans import result_of
from jaxnn.asr.calibration import Calibration
from jaxnn.asr.decode.confidence import CTC, TIED_STATES, judged, judged_in_grammar, tempered
from jaxnn.asr.decode.greedy import greedy_words
from jaxnn.asr.decode.small_grammar import SmallGrammar
from jaxnn.asr.graphs.alignment import Alignment
from jaxnn.asr.graphs.viterbi import in_batches
from jaxnn.asr.graphs.words import Word, guesses_in, lexicon_for, vocabulary_of
from jaxnn.asr.results import Alternative, Result
from jaxnn.asr.segmentation import cut_at_pauses, in_segments
from jaxnn.errors import InputError
from jaxnn.hmm.automaton import Automaton
from jaxnn.language.lexicon import Lexicon
from jaxnn.language.lexicon.tokens import TokenLexicon
from jaxnn.language.model import LanguageModel
from jaxnn.language.ngram import FIRST_WORD, NGram, word_loop
from jaxnn.language.text import joined
from jaxnn.machine import usable_cores
from jaxnn.streams import ahead, packed

if TYPE_CHECKING:  # These import Numba, which is slow, and a small grammar does without.
    from jaxnn.asr.decode.search import WordGraph
    from jaxnn.hmm.beam import Pruning, Search
    from jaxnn.hmm.lattice import Lattice

_BEAM, _CTC_BEAM = 15.5, 17.0
_LATTICE_BEAM, _LISTING_BEAM = 4.0, 6.0  # For confidences, and for when other sentences are wanted.
_SMALL_GRAPH = 20_000  # States. For a grammar with so few, twice the beam costs little.
_WIDENINGS = 1, 2, 10  # Narrow limits can lose every path that ends, so wider ones are then tried.
_RESCORED = 100
_CORES_PER_BATCH = 4  # One batch is searched in advance for every so many cores.
_TEXT_BATCH = 120.0  # Seconds for one task of `transcribe`. An utterance is too little work.
_TIE_BREAK = np.float32(1e-3)
# In seconds. A longer recording is cut at pauses, and each segment is a sentence. A grammar's
# sentences may be long and cannot be cut anywhere, so its segments are longer.
_LONGEST_SEGMENT, _LONGEST_WITH_GRAMMAR = 40.0, 300.0


class Rescorer(Protocol):
    def score(self, sentences: Iterable[Sequence[str]]) -> np.ndarray:
        """The natural log of each sentence's probability."""


class _Sentence(NamedTuple):
    words: Sequence[Word]
    score: float


class _Found(NamedTuple):
    """What a search gave: nothing, if no sentence fits."""

    sentences: Sequence[_Sentence] = ()
    lattice: Lattice | None = None


class Decoder:
    """Finds the words in emissions. With no language model and no lexicon, it is greedy.

    Args:
        topology: That of the emissions, or a CTC model's tokens (see `Ctc.of`).
        language_model: An n-gram or a grammar. With a lexicon alone, its words are equally likely.
        lexicon: Pronunciations. CTC tokens spell the words that it lacks.
        open_vocabulary: Whether letters or subwords may spell words outside an n-gram.
        lm_weight: Multiplies the language model's usual weight against the sound.
        word_weight: Added to a sentence's log probability for each word.
        rescorer: A better language model, which chooses among the search's best sentences.
        alternatives: How many sentences each result lists, the best first.
        lattices: Whether results keep their lattices.
        beam, max_tokens: The limits of the search. Wider is slower and safer.
        tie_breaker: An n-gram whose commoner word wins where the language model rates two alike.
        calibration: What turns the evidence for a word into its confidence.

    Attributes:
        guessed: The words outside the lexicon, each with the likeliest of its guessed
            pronunciations: all of a grammar's, and the 1,000 commonest of an n-gram's.
        unpronounced: The words of an n-gram that have not even a guess, and so are never found.
    """

    def __init__(
        self,
        topology: Topology | Sequence[str] | Mapping[str, int],
        language_model: LanguageModel | None = None,
        lexicon: Lexicon | None = None,
        *,
        open_vocabulary: bool = True,
        lm_weight: float = 1.0,
        word_weight: float | None = None,
        rescorer: Rescorer | None = None,
        alternatives: int = 0,
        lattices: bool = False,
        beam: float | None = None,
        max_tokens: int = 6000,
        tie_breaker: NGram | None = None,
        calibration: Calibration | None = None,
    ) -> None:
        if not ((beam is None or beam > 0) and max_tokens > 0 and lm_weight > 0 <= alternatives):
            raise InputError(
                "beam, max_tokens and lm_weight must be positive, and alternatives not negative"
            )
        if not isinstance(topology, TiedStates | Ctc):
            topology = Ctc.of(topology)
        if language_model is None and lexicon and lexicon.pronunciations:
            language_model = word_loop(lexicon.spellings)
        self.topology, self.language_model, self.lm_weight = topology, language_model, lm_weight
        self.rescorer, self.alternatives, self.lattices = rescorer, alternatives, lattices
        self.guessed: tuple[tuple[str, str], ...] = ()
        self.unpronounced: list[str] = []
        self.given_beam = beam
        self._is_grammar = language_model is not None and not isinstance(language_model, NGram)
        self.longest_segment = _LONGEST_WITH_GRAMMAR if self._is_grammar else _LONGEST_SEGMENT
        is_ctc = isinstance(topology, Ctc)
        if not isinstance(lexicon, TokenLexicon):
            lexicon = lexicon_for(topology, lexicon)
        lists = rescorer or lattices or alternatives > 1
        self.calibration = calibration or (CTC if is_ctc else TIED_STATES)
        self._small: SmallGrammar | None = None
        if language_model is None:
            if lists:
                raise InputError("greedy decoding gives one sentence: add a language model")
            return
        words, self.unpronounced = vocabulary_of(language_model, lexicon)
        self.guessed = guesses_in(words)
        self._speller = None
        if open_vocabulary and isinstance(language_model, NGram):
            from jaxnn.asr.decode.open_vocabulary import Speller

            self._speller = Speller.of(topology, lexicon, language_model)
        word_weight = word_weight or 0.0
        if self._speller:
            self.lm_weight *= self._speller.lm_weight
            word_weight += self._speller.word_weight
        self._parts = _ties_broken(language_model, tie_breaker), words, word_weight
        self._limits = max_tokens, _LISTING_BEAM if lists else _LATTICE_BEAM
        if self._is_grammar and not lists and isinstance(topology, TiedStates):
            self._small = SmallGrammar.of(topology, *self._parts)
        if not self._small:
            self._words = self._word_graph()

    def _word_graph(self) -> WordGraph:
        from jaxnn.asr.decode.search import WordGraph

        return WordGraph.build(self.topology, *self._parts, self._speller)

    _words = cached_property(_word_graph)  # For a small grammar, only once a search is started.

    @cached_property
    def pruning(self) -> Pruning:
        from jaxnn.hmm.beam import Pruning

        is_ctc = isinstance(self.topology, Ctc)
        # In a closed vocabulary, one misheard CTC token puts the right word far behind the best.
        wide = (is_ctc and not self._speller) or (
            self._is_grammar and len(self._words.graph.final) < _SMALL_GRAPH
        )
        pruning = Pruning(
            self.given_beam or (_CTC_BEAM if is_ctc else _BEAM) * (2 if wide else 1), *self._limits
        )
        # A token lasts a frame or two, so the next frames say nothing of it.
        return pruning._replace(look_ahead=(0, 0)) if is_ctc else pruning

    def decode(self, utterances: Iterable[Emissions]) -> list[Result]:
        """A result for each utterance, in order. One that fails costs only itself."""
        if isinstance(utterances, Emissions):
            raise InputError("pass a list of emissions, even for one")
        return in_segments(
            list(utterances),
            self.longest_segment,
            lambda segments: map(result_of, self.alignments(segments)),
        )

    def transcribe(self, utterances: Iterable[Emissions]) -> list[str | None]:
        """The best words alone, in a fraction of the time of `decode`. None stands for a failure.

        It does not look for garbage. A grammar must, so with one this is no quicker than `decode`.
        """
        if isinstance(utterances, Emissions):
            raise InputError("pass a list of emissions, even for one")
        if self._is_grammar:
            return [None if one.status == "failed" else one.text for one in self.decode(utterances)]

        def text(emissions: Emissions) -> str | None:
            segments = [emissions]
            if emissions.duration > self.longest_segment:
                segments = cut_at_pauses(emissions, self.longest_segment)
            found = [words for words in map(self._best_words, segments) if words is not None]
            return joined(word.label for words in found for word in words) if found else None

        batches = packed(utterances, lambda one: one.duration, _TEXT_BATCH)
        with ThreadPoolExecutor(usable_cores()) as pool:
            return list(chain.from_iterable(pool.map(lambda own: list(map(text, own)), batches)))

    def lattice(self, emissions: Emissions) -> Lattice | None:
        """The likely sentences, or None if none of the language model's fits."""
        return self._search(emissions).lattice

    def start(self, scale: float, pruning: Pruning | None = None) -> Search:
        """A search to `advance` by chunks of scores with that acoustic scale, and to `finish`."""
        if self.language_model is None:
            raise InputError("greedy decoding has no search: add a language model")
        from jaxnn.hmm.beam import Search

        return Search(self._words.graph, pruning or self.pruning, scale / self.lm_weight)

    def words_of(self, labels: Sequence[int]) -> list[Word]:
        """The words that the labels of one path of a search stand for."""
        return self._words.words_of(np.array(labels, int))

    def finish(self, search: Search, frame_shift: float) -> Lattice | None:
        lattice = search.finish()
        return lattice and self._words.in_words(lattice, frame_shift)[0]

    def conclude(self, search: Search, emissions: Emissions) -> Alignment:
        """Finish a search that was advanced over all of `emissions`, and align its best words."""
        found = self._read(search, emissions)
        return next(
            self._aligned([emissions], [found if found.lattice else self._search(emissions)])
        )

    def alignments(self, segments: Iterable[Emissions]) -> Iterator[Alignment]:
        """The best words of each segment, aligned. Later searches run in the background."""
        pool = ThreadPoolExecutor(usable_cores())
        batches = in_batches(segments, lambda one: one.duration)

        def start(batch: list[Emissions]) -> Iterator[_Found]:
            if self._small:
                return chain.from_iterable(pool.map(self._search_exactly, [batch]))
            return pool.map(self._search, batch)

        started = ((batch, start(batch)) for batch in batches)
        try:
            for batch, pending in ahead(started, -(-usable_cores() // _CORES_PER_BATCH)):
                yield from self._aligned(batch, list(pending))
        finally:
            pool.shutdown(cancel_futures=True)

    def _search(self, emissions: Emissions) -> _Found:
        self._check(emissions)
        if self.language_model is None:
            assert isinstance(self.topology, Ctc)
            usable = len(emissions.scores) and np.isfinite(emissions.scores).all()
            return _Found(
                [_Sentence(greedy_words(emissions, self.topology), 0.0)] if usable else []
            )
        for search in self._attempts(emissions, self.pruning):
            if (found := self._read(search, emissions)).lattice:
                break
        return found

    def _search_exactly(self, batch: Sequence[Emissions]) -> list[_Found]:
        assert self._small
        for emissions in batch:
            self._check(emissions)
        found = self._small.best_words(batch, self.lm_weight)
        return [_Found([] if words is None else [_Sentence(words, 0.0)]) for words in found]

    def _best_words(self, emissions: Emissions) -> Sequence[Word] | None:
        if self.language_model is None or self.rescorer:
            (sentences,) = self._rescored([self._search(emissions).sentences])
            return sentences[0].words if sentences else None
        self._check(emissions)
        for search in self._attempts(emissions, self.pruning._replace(lattice_beam=0.0)):
            if (path := search.finish_best()) is not None:
                return self._words.words_of(path)
        return None

    def _attempts(self, emissions: Emissions, pruning: Pruning) -> Iterator[Search]:
        """Ever wider searches, each advanced over all of the frames."""
        for factor in _WIDENINGS:
            beam, max_tokens = factor * pruning.beam, factor * pruning.max_tokens
            search = self.start(emissions.scale, pruning._replace(beam=beam, max_tokens=max_tokens))
            search.advance(emissions.scores)
            yield search

    def _check(self, emissions: Emissions) -> None:
        if emissions.topology != self.topology:
            raise InputError("the emissions have other tokens or units than the decoder")

    def _read(self, search: Search, emissions: Emissions) -> _Found:
        if not (lattice := search.finish()):
            return _Found()
        lattice, words = self._words.in_words(lattice, emissions.frame_shift)
        best = lattice.n_best(max(1, self.alternatives, _RESCORED if self.rescorer else 0))
        return _Found([_Sentence([words[at] for at in one], score) for one, score in best], lattice)

    def _aligned(self, batch: Sequence[Emissions], found: Sequence[_Found]) -> Iterator[Alignment]:
        batch, lists = list(map(tempered, batch)), self._rescored([one.sentences for one in found])
        pairs = zip(batch, lists, strict=True)
        aligned = force_align((emissions, listed[0].words) for emissions, listed in pairs if listed)
        for emissions, listed, (_, lattice) in zip(batch, lists, found, strict=True):
            if not listed:
                yield Alignment(emissions.id, emissions.duration, (), problem=_problem(emissions))
                continue
            kept = (lattice,) if lattice and self.lattices else ()
            one = next(aligned)._replace(alternatives=self._listed(listed), lattices=kept)
            if one.words and not one.problem:
                if self._is_grammar:
                    one = judged_in_grammar(one, emissions, lattice)
                elif lattice and isinstance(self.language_model, NGram):
                    one = judged(one, emissions, lattice, self.language_model, self.calibration)
            yield one

    def _rescored(self, lists: Sequence[Sequence[_Sentence]]) -> Sequence[Sequence[_Sentence]]:
        """The lists in their order once the rescorer's scores replace the language model's."""
        if self.rescorer is None or self.language_model is None or not any(lists):
            return lists
        texts = [[word.label for word in one.words] for found in lists for one in found]
        with np.errstate(invalid="ignore"):  # A spelt word may be impossible under both.
            differences = self.rescorer.score(texts) - self.language_model.score(texts)
        changes = iter(np.where(differences < np.inf, differences, 0))
        changed = [[s._replace(score=s.score + next(changes)) for s in found] for found in lists]
        return [
            # A rescorer that allows none of the sentences has nothing to say.
            sorted((s for s in new if s.score > -np.inf), key=lambda s: -s.score) or old
            for new, old in zip(changed, lists, strict=True)
        ]

    def _listed(self, found: Sequence[_Sentence]) -> tuple[Alternative, ...]:
        return tuple(
            Alternative(joined(word.label for word in words), float(score - found[0].score))
            for words, score in found[: self.alternatives]
        )


def _problem(emissions: Emissions) -> str:
    if not len(emissions.scores) or np.isnan(emissions.scores).any():
        return "its scores are empty, or hold NaN"
    return "no sentence of the language model fits the audio"


def _ties_broken(language_model: LanguageModel, tie_breaker: NGram | None) -> Automaton:
    """The automaton with a slight bonus for common words, to choose between homophones."""
    automaton = language_model.automaton
    if tie_breaker is None:
        return automaton
    unigrams = tie_breaker.unigrams.weights[FIRST_WORD:].tolist()
    known, rarest = dict(zip(tie_breaker.words, unigrams, strict=True)), min(unigrams)
    weights = np.array([known.get(word, rarest - 1) for word in language_model.words], np.float32)
    return automaton._replace(weights=automaton.weights + _TIE_BREAK * weights[automaton.labels])
