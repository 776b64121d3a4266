"""The two ways to find words in scores: exactly in a small graph, and with a beam in any."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxnn.acoustic.tree import FIRST
from jaxnn.asr.model import Model
from jaxnn.asr.paths import best_paths
from jaxnn.asr.phone_graphs import Word, automaton_graph, prefix_tree
from jaxnn.asr.state_graphs import StateGraph, expand
from jaxnn.errors import InputError
from jaxnn.hmm.automaton import Automaton

if TYPE_CHECKING:
    from jaxnn.hmm.beam import BeamSearch

# Up to these sizes, being sure of the best sentence costs little time beside the beam search.
_MOST_WORDS, _MOST_PHONE_ARCS = 400, 3000
MAX_PHONES = 10_000_000  # In all the pronunciations of a vocabulary: over a million words.
_WIDENINGS = 1, 2, 10  # Narrow limits can lose every path that ends, so wider ones are then tried.


class Sentence(NamedTuple):
    words: tuple[int, ...]  # Labels of the automaton.
    score: float  # Only for comparing the sentences of one list.


class ExactSearch(NamedTuple):
    """Viterbi over all of a language model's sentences."""

    model: Model
    states: StateGraph

    @classmethod
    def if_small(
        cls, model: Model, automaton: Automaton, words: Sequence[Word]
    ) -> "ExactSearch | None":
        if len(words) > _MOST_WORDS:
            return None
        phones = automaton_graph(automaton, words, model.word_weight, _MOST_PHONE_ARCS)
        if phones is None:
            return None
        return cls(model, expand(phones, model.tree, model.phone_numbers, null_junctions=True))

    def solve_batch(self, scores: Sequence[np.ndarray]) -> list[list[Sentence]]:
        """The best sentence, if there is one, for each of a batch."""
        return [
            [] if path is None else [Sentence(self._words(path), 0.0)]
            for path in best_paths(self.states.graph, scores, self.model.acoustic_scale)
        ]

    def start(self, scores: Sequence[np.ndarray], pool: Executor) -> Iterator[list[Sentence]]:
        """Begin on a batch in the background. Reading the results waits for them."""
        return chain.from_iterable(pool.map(self.solve_batch, [scores]))

    def _words(self, path: np.ndarray) -> tuple[int, ...]:
        return tuple(sound.word for sound in self.states.segments(path)[0] if sound.place & FIRST)


class PrunedSearch(NamedTuple):
    """The beam search over a tree of pronunciations."""

    search: "BeamSearch"
    words: np.ndarray  # The automaton's label for each pronunciation.
    scale: float
    beam: float
    max_tokens: int
    most_sentences: int

    @classmethod
    def build(
        cls,
        model: Model,
        automaton: Automaton,
        words: Sequence[Word],
        beam: float,
        max_tokens: int,
        count: int,
    ) -> "PrunedSearch":
        """A search that lists up to `count` sentences."""
        from jaxnn.hmm.beam import BeamSearch  # Importing Numba takes half a second.

        spoken = sorted(
            (phones, label) for label, word in enumerate(words) for phones in word.pronunciations
        )
        if sum(len(phones) for phones, _ in spoken) > MAX_PHONES:
            raise InputError(f"the vocabulary is over the limit of {MAX_PHONES:,} phones in all")
        labels = np.array([label for _, label in spoken], np.int32)
        phones, branches = prefix_tree([phones for phones, _ in spoken])
        states = expand(phones, model.tree, model.phone_numbers, null_start=True)
        # In the automaton, the word weight is looked ahead to like any other.
        weighted = automaton._replace(weights=automaton.weights + np.float32(model.word_weight))
        search = BeamSearch(states.graph, states.origins, branches, weighted.relabelled(labels))
        return cls(search, labels, model.acoustic_scale, beam, max_tokens, count)

    def start(self, scores: Sequence[np.ndarray], pool: Executor) -> Iterator[list[Sentence]]:
        """Begin on a batch in the background. Reading the results waits for them."""
        return pool.map(self.sentences, scores)

    def sentences(self, scores: np.ndarray) -> list[Sentence]:
        """Those for one utterance, on the calling thread."""
        count = self.most_sentences
        for widening in _WIDENINGS:
            hypotheses = self.search(
                scores,
                scale=self.scale,
                beam=widening * self.beam,
                max_tokens=widening * self.max_tokens,
                count=1 if count == 1 else 3 * count,
            )
            if hypotheses:
                break
        # Hypotheses that differ only in pronunciation are one sentence, so more were asked for.
        best: dict[tuple[int, ...], float] = {}
        for labels, score in hypotheses:
            best.setdefault(tuple(self.words[list(labels)].tolist()), score)
        return [Sentence(*item) for item in best.items()][:count]
