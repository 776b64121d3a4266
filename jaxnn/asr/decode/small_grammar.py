"""Viterbi over all of a small grammar's sentences.

It needs no kernel for a short clip, so one command is decoded in 0.4 s less than with the beam
search, and 3.5 s less in a first run. It gives no lattice.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnn.acoustic.emissions import Emissions
from jaxnn.acoustic.topology import TiedStates
from jaxnn.acoustic.tree import FIRST
from jaxnn.asr.graphs.expansion import expand
from jaxnn.asr.graphs.phone_graphs import PhoneGraph, Weights, word_sounds
from jaxnn.asr.graphs.states import StateGraph
from jaxnn.asr.graphs.viterbi import Compact, best_paths
from jaxnn.asr.graphs.words import Word
from jaxnn.hmm.automaton import Automaton

_MOST_PHONES = 600  # In all the arcs of a grammar. Past this, the beam search is quicker.


class SmallGrammar(NamedTuple):
    words: Sequence[Word]
    states: StateGraph
    compact: Compact

    @classmethod
    def of(
        cls, topology: TiedStates, automaton: Automaton, words: Sequence[Word], word_weight: float
    ) -> "SmallGrammar | None":
        """None if it is not small. The automaton must have no back-off."""
        if len(automaton.labels) > _MOST_PHONES:
            return None
        sizes = (len(one) for label in automaton.labels for one in words[label].pronunciations)
        if sum(sizes) > _MOST_PHONES:
            return None
        nodes = np.arange(automaton.num_states)
        nodes[[0, automaton.start]] = automaton.start, 0  # A phone graph begins at node 0.
        graph = PhoneGraph(final=dict(zip(nodes.tolist(), automaton.final.tolist(), strict=True)))
        graph.add_pauses(len(nodes), Weights().pause)
        for state, node in enumerate(nodes.tolist()):
            for label, (target, weight) in automaton.successors(state).items():
                for phones, own_weight in words[label].weighted():
                    path = [node, *(graph.add_node() for _ in phones[1:]), int(nodes[target])]
                    first = weight + word_weight + own_weight
                    for at, sound in enumerate(word_sounds(label, phones)):
                        graph.arcs.append((path[at], path[at + 1], sound, 0.0 if at else first))
        states = expand(graph, topology)
        return cls(words, states, Compact.of(states.graph))

    def best_words(self, batch: Sequence[Emissions], lm_weight: float) -> list[list[Word] | None]:
        """For each utterance. None stands for one that no sentence fits."""
        scores = [one.scale * one.scores.take(self.compact.units, axis=1) for one in batch]
        return [
            None
            if path is None
            else [
                self.words[one.word] for one in self.states.segments(path)[0] if one.place & FIRST
            ]
            for path in best_paths(self.compact.graph, scores, 1 / lm_weight)
        ]
