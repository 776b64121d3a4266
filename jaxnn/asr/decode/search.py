"""The search for words: a vocabulary and a language model, compiled for one topology."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxnn.acoustic.topology import PAUSE, Ctc, Topology
from jaxnn.acoustic.tree import FIRST, LAST
from jaxnn.asr.decode.open_vocabulary import Speller, opened, with_whole_words
from jaxnn.asr.graphs.expansion import expand
from jaxnn.asr.graphs.phone_graphs import WORD_PART, Entry, prefix_tree
from jaxnn.asr.graphs.words import Word
from jaxnn.errors import InputError
from jaxnn.hmm.automaton import Automaton
from jaxnn.hmm.beam import IN_PAUSE, IN_WORD, WORD_START, SearchGraph
from jaxnn.hmm.lattice import NO_LABEL, Lattice
from jaxnn.language.lexicon import Pronunciation
from jaxnn.language.text import fold

MAX_PHONES = 10_000_000  # In all the pronunciations of a vocabulary: over a million words.


class WordGraph(NamedTuple):
    """The search's labels are pronunciations. This turns them back into words."""

    graph: SearchGraph
    words: Sequence[Word]
    labels: np.ndarray  # For each pronunciation: its word or, past those, its one of `parts`.
    parts: Sequence[Entry]
    speller: Speller | None

    @classmethod
    def build(
        cls,
        topology: Topology,
        automaton: Automaton,
        words: Sequence[Word],
        word_weight: float,
        speller: Speller | None = None,
    ) -> "WordGraph":
        """`words` are the automaton's labels. With a `speller`, other words are spelt out."""
        entries = [
            (Entry(phones), at, weight)
            for at, word in enumerate(words)
            for phones, weight in word.weighted()
        ]
        if sum(len(entry.phones) for entry, *_ in entries) > MAX_PHONES:
            raise InputError(f"the vocabulary is over the limit of {MAX_PHONES:,} phones in all")
        # In the automaton, the word weight is looked ahead to like any other.
        automaton = automaton._replace(weights=automaton.weights + np.float32(word_weight))
        parts: list[Entry] = []
        if speller:
            automaton, parts = opened(automaton, words, speller, word_weight)
            entries += [(part, at, 0.0) for at, part in enumerate(parts, len(words))]
        entries.sort(key=lambda row: row[0].order())
        ordered, numbers, weights = zip(*entries, strict=True)
        labels = np.array(numbers, np.int32)
        delimited = isinstance(topology, Ctc) and topology.delimiter is not None
        with ThreadPoolExecutor(1) as pool:  # NumPy sorts a large n-gram while Python builds trees.
            relabelling = pool.submit(automaton.relabelled, labels)
            phones, branches = prefix_tree(ordered, delimited)
            states = expand(phones, topology, for_search=True)
        role_of = {
            sound: IN_PAUSE
            if sound.label == PAUSE
            else (WORD_START if sound.place & FIRST or sound.word == WORD_PART else IN_WORD)
            for sound in set(states.sounds)
        }
        roles = np.array([role_of[sound] for sound in states.sounds])
        roles[(roles == WORD_START) & (states.positions > 0)] = IN_WORD
        automaton = relabelling.result()
        automaton.weights[:] += np.array(weights, np.float32)[automaton.labels]
        graph = SearchGraph(states.graph, roles, states.origins, branches, automaton)
        return cls(graph, words, labels, parts, speller)

    def in_words(self, lattice: Lattice, frame_shift: float) -> tuple[Lattice, list[Word]]:
        """A search's lattice with words for labels and seconds for times, and those words."""
        spelt: dict[Pronunciation, int] = {}
        first = len(self.words)
        lattice = with_whole_words(
            lattice.relabelled(self.labels),
            first,
            self.parts,
            lambda tokens: spelt.setdefault(tokens, first + len(spelt)),
        )
        used = np.unique(lattice.labels[lattice.labels != NO_LABEL]).tolist()
        new = [self._spelt(tokens) for tokens in spelt]
        words: dict[str, tuple[int, Word]] = {}  # A known word may have been spelt out too.
        numbers = np.zeros(first + len(new), int)
        for label in used:
            word = self.words[label] if label < first else new[label - first]
            numbers[label] = words.setdefault(fold(word.label), (len(words), word))[0]
        listed = [word for _, word in words.values()]
        names, times = tuple(word.label for word in listed), frame_shift * lattice.times
        return replace(lattice.relabelled(numbers), times=times, words=names), listed

    def words_of(self, path: np.ndarray) -> list[Word]:
        """The words that the labels of one path of a search stand for."""
        words: list[Word] = []
        spelt: Pronunciation = ()
        for label in self.labels[path].tolist():
            if label < len(self.words):
                words.append(self.words[label])
                continue
            tokens, place = self.parts[label - len(self.words)]
            spelt = tokens if place & FIRST else spelt + tokens
            if place & LAST:
                words.append(self._spelt(spelt))
        return words

    def _spelt(self, tokens: Pronunciation) -> Word:
        assert self.speller
        return self.speller.word(tokens)
