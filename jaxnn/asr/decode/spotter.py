"""Keyword search: where in the audio are these words and phrases said?

The keywords compete with a filler, which is the model's own n-gram and a loop of its phones. Each
keyword is made likelier than the n-gram would have it, so that the search keeps it in the lattice
wherever it may have been said. A hit's posterior there overstates the chance that it is right, so
it is then calibrated.
"""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from jaxnn.acoustic.clips import Clip
from jaxnn.acoustic.emissions import Emissions
from jaxnn.acoustic.topology import Ctc
from jaxnn.asr.calibration import Calibration, log_odds
from jaxnn.asr.decode.open_vocabulary import Speller
from jaxnn.asr.decode.recognizer import wordless
from jaxnn.asr.decode.search import WordGraph
from jaxnn.asr.graphs.words import Word, guesses_in, look_up, vocabulary_of
from jaxnn.asr.model import Model
from jaxnn.asr.results import Progress, Result, Span, Utterance, no_progress
from jaxnn.asr.segmentation import in_segments, with_progress
from jaxnn.errors import InputError, some_of
from jaxnn.hmm.automaton import Automaton
from jaxnn.hmm.beam import Pruning, Search
from jaxnn.language.lexicon import Lexicon
from jaxnn.language.ngram import UNKNOWN, word_loop
from jaxnn.language.text import fold, strip
from jaxnn.machine import usable_cores
from jaxnn.streams import ahead

MAX_KEYWORDS, MAX_WORDS = 10_000, 32  # The second is for one phrase.
THRESHOLD = 0.2  # A miss costs a searcher more than a false hit does.
# For the log odds of a posterior. Fitted to the English model by experiments/calibrations.py.
KEYWORDS = Calibration(-1.27, (0.49,))

# The log probabilities of a keyword's first word, of each later word, and of a phone of the filler.
_KEYWORD_WEIGHT, _NEXT_WEIGHT, _PHONE_WEIGHT = -5.0, -0.5, -8.0
_CUT_OFF_WEIGHT = -10.0
_ENOUGH_PHONES, _PER_MISSING_PHONE = 6, 1.0
_PRUNING = Pruning(beam=12.0, max_tokens=1500, lattice_beam=6.0)
_POSTERIOR_SCALE = 0.7
_LONGEST_SEGMENT = 40.0


class Spotter:
    """Finds words and phrases. Those outside the lexicon are guessed, or spelt with CTC tokens.

    Args:
        lexicon: More words, or new pronunciations.
        threshold: The least confidence of a hit. Lower finds more, and more that are false.

    Attributes:
        guessed: The words outside the lexicon, each with the likeliest of its pronunciations.
        calibration: None for a model with no n-gram, whose confidences are the posteriors.
    """

    def __init__(
        self,
        model: Model,
        keywords: Iterable[str],
        lexicon: Lexicon | None = None,
        *,
        threshold: float = THRESHOLD,
    ) -> None:
        if not 0 < threshold <= 1:
            raise InputError(f"the threshold must be over 0 and at most 1, not {threshold}")
        self.model, self.threshold = model.with_lexicon(lexicon), threshold
        topology, lexicon = model.acoustic.topology, self.model.lexicon
        phrases = _pronounced(keywords, lexicon)
        self.guessed = guesses_in(word for phrase in phrases.values() for word in phrase)
        self._keywords: dict[str, str] = {}  # By their words in a lattice.
        for keyword, phrase in phrases.items():
            self._keywords.setdefault(" ".join(fold(word.label) for word in phrase), keyword)

        ngram = model.language_model or word_loop([UNKNOWN])
        words = vocabulary_of(ngram, lexicon)[0] if model.language_model else [Word(UNKNOWN, ())]
        added = [(phrase, _first_weight(phrase)) for phrase in phrases.values()]
        self.calibration = KEYWORDS if model.language_model else None
        speller = Speller.of(topology, lexicon, ngram) if isinstance(topology, Ctc) else None
        if not speller:
            added += [([Word(f"<{one}>", [(one,)])], _PHONE_WEIGHT) for one in topology.phones]
        automaton = _with_phrases(ngram.automaton, len(words), added)
        words += [word for phrase, _ in added for word in phrase]
        self._graph = WordGraph.build(topology, automaton, words, model.word_weight or 0.0, speller)
        # Audio may stop within a word, and a search with no path that ends would lose every hit.
        self._graph.graph.final = np.maximum(self._graph.graph.final, _CUT_OFF_WEIGHT)

    def spot(
        self, utterances: Iterable[Utterance], on_progress: Progress = no_progress
    ) -> list[Result]:
        """A result for each utterance, in order, whose `words` are the hits."""

        def searched(segments: Sequence[Clip]) -> Iterator[Result]:
            results = self._results(self.model.acoustic.emissions(segments, quick=True))
            return with_progress(results, segments, "Searching", on_progress)

        outcomes = list(self.model.clips(utterances))
        clips = [one for one in outcomes if isinstance(one, Clip)]
        results = iter(in_segments(clips, _LONGEST_SEGMENT, searched))
        return [next(results) if isinstance(one, Clip) else wordless(one) for one in outcomes]

    def spot_emissions(self, utterances: Iterable[Emissions]) -> list[Result]:
        """As `spot`, for emissions that the model has already given."""
        return in_segments(list(utterances), _LONGEST_SEGMENT, self._results)

    def start(self) -> "KeywordSearch":
        """A search of one stretch of speech, whose emissions may come in chunks."""
        return KeywordSearch(self)

    def _results(self, segments: Iterable[Emissions]) -> Iterator[Result]:
        def searched(one: Emissions) -> Result:
            if np.isnan(one.scores).any():
                return Result.failure(one.id, "its scores hold NaN")
            search = self.start()
            search.advance(one)
            hits = (hit._replace(end=min(hit.end, one.duration)) for hit in search.finish())
            return Result(one.id, duration=one.duration, words=tuple(hits))

        with ThreadPoolExecutor(usable_cores()) as pool:
            started = (pool.submit(searched, one) for one in segments)
            yield from (future.result() for future in ahead(started, 4 * usable_cores()))


class KeywordSearch:
    """`advance` it by the emissions of each chunk, and then `finish`."""

    def __init__(self, spotter: Spotter) -> None:
        self._spotter = spotter
        self._search: Search | None = None

    def advance(self, emissions: Emissions) -> None:
        spotter, topology = self._spotter, emissions.topology
        if topology != spotter.model.acoustic.topology:
            raise InputError("the emissions have other tokens or units than the model")
        # Quick emissions skip frames. Repeating them lets a state be as brief as it is in speech.
        finest = emissions.frame_shift if isinstance(topology, Ctc) else topology.state_shift
        repeats = max(1, round(emissions.frame_shift / finest))
        if self._search is None:
            self._shift = emissions.frame_shift / repeats
            pruning = (
                _PRUNING._replace(look_ahead=(0, 0)) if isinstance(topology, Ctc) else _PRUNING
            )
            scale = emissions.scale * self._shift / spotter.model.acoustic.frame_shift
            self._search = Search(spotter._graph.graph, pruning, scale)
        self._search.advance(emissions.scores.repeat(repeats, axis=0))

    def finish(self) -> list[Span]:
        """The hits in order, with times from the start of the first chunk."""
        spotter, lattice = self._spotter, self._search and self._search.finish()
        if not lattice:
            return []
        lattice, _ = spotter._graph.in_words(lattice, self._shift)
        found = lattice.find(*spotter._keywords, scale=_POSTERIOR_SCALE)
        chances = np.array([one.posterior for one in found])
        if spotter.calibration:
            chances = spotter.calibration.confidences(log_odds(chances)[:, None])
        return [
            Span(spotter._keywords[words], start, end, chance)
            for (words, start, end, _), chance in zip(found, chances.tolist(), strict=True)
            if chance >= spotter.threshold
        ]


def _pronounced(keywords: Iterable[str], lexicon: Lexicon) -> dict[str, list[Word]]:
    if isinstance(keywords, str):
        raise InputError("pass a list of keywords, even for one")
    distinct = list(dict.fromkeys(keywords))
    if not 0 < len(distinct) <= MAX_KEYWORDS:
        raise InputError(f"give from 1 to {MAX_KEYWORDS:,} keywords, not {len(distinct):,}")
    if long := [one[:40] for one in distinct if len(one.split()) > MAX_WORDS]:
        raise InputError(f"a keyword has at most {MAX_WORDS} words: “{long[0]}…”")
    phrases, found = {}, look_up([(one, np.inf) for one in distinct], lexicon, 0.0)
    for keyword, words in zip(distinct, found, strict=True):
        if isinstance(words, str) or any(word.is_noise for word in words):
            raise InputError(f"the keyword “{keyword}” has no words, or has a tag for a noise")
        phrases[keyword] = [word._replace(label=strip(word.label)) for word in words]
    if unknown := [word.label for own in phrases.values() for word in own if word.is_unknown]:
        names = some_of(unknown)
        raise InputError(f"no pronunciation could be guessed for {names}; give one in a lexicon")
    return phrases


def _first_weight(phrase: Sequence[Word]) -> float:
    """A short keyword is favoured less, since much else sounds like it."""
    phones = sum(min(map(len, word.pronunciations)) for word in phrase)
    return _KEYWORD_WEIGHT - _PER_MISSING_PHONE * max(0, _ENOUGH_PHONES - phones)


def _with_phrases(
    automaton: Automaton, first_label: int, phrases: Sequence[tuple[Sequence[Word], float]]
) -> Automaton:
    """An n-gram's automaton with a loop for each phrase, whose first word has the given weight.

    The loops are at state 0, which has no history, and each word takes a new label. A path may
    back off from the middle of a phrase, so a near miss gains as much from the shared words.
    """
    arcs, size = [], automaton.num_states
    for words, first in phrases:
        states = [0, *range(size, size + len(words) - 1), 0]
        arcs += [(*pair, _NEXT_WEIGHT if pair[0] else first) for pair in pairwise(states)]
        size += len(words) - 1
    sources, targets, weights = map(np.array, zip(*arcs, strict=True))
    old = np.repeat(np.arange(automaton.num_states), np.diff(automaton.offsets))
    sources = np.append(old, sources)
    order, more = np.argsort(sources, kind="stable"), (0, size - automaton.num_states)
    return Automaton(
        np.searchsorted(sources[order], np.arange(size + 1)).astype(np.int32),
        np.append(automaton.labels, first_label + np.arange(len(arcs)))[order].astype(np.int32),
        np.append(automaton.targets, targets)[order].astype(np.int32),
        np.append(automaton.weights, weights)[order].astype(np.float32),
        np.pad(automaton.backoff, more),
        np.pad(automaton.backoff_weights, more),
        np.pad(automaton.final, more, constant_values=automaton.final[0]),
        automaton.start,
    )
