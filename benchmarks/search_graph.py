"""Kaldi's static decoding graph, HCLG, made as `mkgraph.sh` makes it from a jaxnn model.

It has the model's tree, pronunciations, pause weight and word weight. Its input labels are units
plus 1, and its output labels are the language model's plus 1.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.harness import say
from benchmarks.search_fsts import Fst
from jaxnn import asr
from jaxnn.acoustic.tree import NUM_PLACES, SILENCE, STATES_PER_PHONE, Tree
from jaxnn.asr.graphs.phone_graphs import transcript_graph, word_sounds
from jaxnn.asr.graphs.words import Word
from jaxnn.hmm.automaton import Automaton


def make_graph(model: asr.Model, automaton: Automaton, words: Sequence[Word]) -> Any:
    import kaldifst

    def minimised(name: str, fst: Any) -> Fst:
        kaldifst.minimize_encoded(fst)
        arrays = Fst.of_kaldi(fst)
        say(f"{name}: {len(arrays.final):,} states, {len(arrays.arcs):,} arcs")
        return arrays

    lexicon, marks = _lexicon(model, words)
    grammar = _grammar(automaton, words, model.word_weight)
    fst = kaldifst.compose(lexicon.to_kaldi("olabel"), grammar.to_kaldi())
    kaldifst.determinize_star(fst, use_log=True)
    fst, windows = kaldifst.compose_context(marks, 3, 1, minimised("LG", fst).pushed().to_kaldi())
    hmms, numbers, units = _hmms(model.acoustic.topology.tree, windows)
    fst = Fst.of_kaldi(fst).with_inputs(numbers).to_kaldi()
    fst = kaldifst.compose(hmms.to_kaldi("olabel"), fst)
    kaldifst.determinize_star(fst, use_log=True)
    fst = Fst.of_kaldi(fst).with_inputs(units).with_fewer_epsilons().to_kaldi()
    kaldifst.connect(fst)
    return kaldifst.StdConstFst(minimised("HCLG before loops", fst).with_self_loops().to_kaldi())


def _label(phone: int, place: int) -> int:
    """Phones are marked with their place in the word, as in Kaldi's recipes."""
    return 1 + phone * NUM_PLACES + place


def _grammar(automaton: Automaton, words: Sequence[Word], word_weight: float) -> Fst:
    """G. Backing off reads the label after the last word's, which Kaldi calls #0."""
    sources = np.arange(automaton.num_states).repeat(np.diff(automaton.offsets))
    labels, costs = automaton.labels + 1, -automaton.weights - word_weight
    backing = np.flatnonzero(automaton.backoff >= 0)
    ones = np.ones(len(backing))
    onward = -automaton.backoff_weights[backing], automaton.backoff[backing]
    columns = [
        (sources, labels, labels, costs, automaton.targets),
        (backing, (len(words) + 1) * ones, 0 * ones, *onward),
    ]
    rows = np.hstack(columns).T
    return Fst.of_rows(rows[rows[:, 3] < np.inf], -automaton.final, automaton.start)


def _lexicon(model: asr.Model, words: Sequence[Word]) -> tuple[Fst, list[int]]:
    """L, and its disambiguation marks. A pause comes before any backing off, as in Kaldi's."""
    start, loop, pause = range(3)
    first_mark = _label(len(model.acoustic.topology.tree.roots), 0)
    silence = _label(SILENCE, 0), 0, -transcript_graph([]).arcs[0][3]
    rows = [(source, *silence, target) for source in (start, pause) for target in (loop, pause)]
    rows += [(start, 0, 0, 0, loop), (loop, first_mark, len(words) + 1, 0, loop)]

    spoken = []
    for number, word in enumerate(words, 1):
        for phones in word.pronunciations:
            sounds = word_sounds(number, phones)
            spoken.append(
                (
                    number,
                    *(_label(model.acoustic.topology.numbers[s.label], s.place) for s in sounds),
                )
            )
    homophones, seen = Counter(entry[1:] for entry in spoken), Counter()
    size = 3
    for number, *labels in spoken:
        if homophones[key := tuple(labels)] > 1:
            seen[key] += 1
            labels.append(first_mark + seen[key])
        state, output = loop, number
        for label in labels[:-1]:
            rows.append((state, label, output, 0, size))
            state, output, size = size, 0, size + 1
        rows += [(state, labels[-1], output, 0, target) for target in (loop, pause)]
    final = np.where(np.arange(size) == loop, 0, np.inf)
    marks = range(first_mark, first_mark + max(homophones.values()) + 1)
    return Fst.of_rows(rows, final), list(marks)


def _hmms(tree: Tree, windows: list[list[int]]) -> tuple[Fst, np.ndarray, np.ndarray]:
    """H without loops, its output label for each of `windows`, and the unit + 1 of each input.

    A window is three phones, or else a mark. Windows with the same states share one label.
    """
    whole = np.array([len(window) == 3 for window in windows])
    triples = np.array([window for window in windows if len(window) == 3])
    phones, places = np.divmod(np.where(triples, triples, _label(SILENCE, 0)) - 1, NUM_PLACES)
    context = phones[:, 0], phones[:, 2], places[:, 1], phones[:, 1]
    units = [
        tree.units(np.column_stack([*context, np.full(len(triples), position)]))
        for position in range(STATES_PER_PHONE)
    ]
    inputs = 1 + np.transpose(units) * NUM_PLACES + places[:, 1:2]  # Kaldi's transition ids.
    chains, which = np.unique(inputs, axis=0, return_inverse=True)
    num_marks = (~whole).sum() - 1  # Window 0 is epsilon.
    numbers = np.zeros(len(windows), np.int32)
    numbers[~whole], numbers[whole] = np.arange(num_marks + 1), num_marks + 1 + which.ravel()

    last_input = tree.num_units * NUM_PLACES
    rows, size = [(0, last_input + mark, mark, 0, 0) for mark in range(1, num_marks + 1)], 1
    for number, (first, second, third) in enumerate(chains.tolist(), num_marks + 1):
        rows += [(0, first, number, 0, size), (size, second, 0, 0, size + 1)]
        rows.append((size + 1, third, 0, 0, 0))
        size += 2
    readings = np.pad(1 + np.arange(last_input) // NUM_PLACES, (1, num_marks))
    return Fst.of_rows(rows, np.where(np.arange(size), np.inf, 0)), numbers, readings
