"""Transcripts and vocabularies as graphs whose arcs are phones, or a CTC model's tokens.

Between words lie nodes with a loop of silence, so every pause is optional and of any length.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxnn.acoustic.topology import FILLER, PAUSE
from jaxnn.acoustic.tree import FIRST, LAST
from jaxnn.asr.graphs.words import Word
from jaxnn.language.lexicon import Pronunciation
from jaxnn.language.text import JOINTS, strip

NO_WORD, WORD_PART = -1, -2  # In place of a word's number. The second is for `Entry` parts.
WHOLE = FIRST | LAST
_INNER_PAUSE_WEIGHT, _LIKELIEST_PAUSE = -2.0, -0.3
_POWERS_OF_TWO = tuple(2**power for power in range(24))


class Sound(NamedTuple):
    """A phone at its place in a word."""

    word: int
    label: str
    place: int  # FIRST, LAST, both or neither.


SILENT = Sound(NO_WORD, PAUSE, 0)


class Weights(NamedTuple):
    """The log weights of what a transcript does not say."""

    pause: float = -0.7  # Where the word before it has no `pauses` of its own.
    filler: float = -12.0  # As much as 150 ms of the wrong phones, so it does not split a word.
    skipped_word: float = -3.0
    # The numbers of words that one arc skips. With powers of two, any run takes few arcs.
    skips: Sequence[int] = _POWERS_OF_TWO


@dataclass
class PhoneGraph:
    """Paths begin at node 0, and end at a node of `final` with that weight."""

    arcs: list[tuple[int, int, Sound, float]] = field(default_factory=list)
    final: dict[int, float] = field(default_factory=dict)
    num_nodes: int = 0
    gaps: dict[int, int] = field(default_factory=dict)  # Nodes between words: how many precede.

    def add_node(self, words_before: int | None = None) -> int:
        if words_before is not None:
            self.gaps[self.num_nodes] = words_before
        self.num_nodes += 1
        return self.num_nodes - 1

    def add_pauses(self, count: int, weights: ArrayLike) -> None:
        """Add the nodes that lie before, between and after `count - 1` words."""
        for words_before, weight in enumerate(np.broadcast_to(weights, count).tolist()):
            node = self.add_node(words_before)
            self.arcs.append((node, node, SILENT, weight))


def transcript_graph(words: Sequence[Word], weights: Weights = Weights()) -> PhoneGraph:
    """The words in order. A sound's word is its position."""
    graph = PhoneGraph(final={len(words): 0.0})
    pauses = np.full(len(words) + 1, weights.pause)
    pauses[1:-1] = [_pause_weight(*pair, weights.pause) for pair in pairwise(words)]
    graph.add_pauses(len(pauses), pauses)
    for index, word in enumerate(words):
        for phones, weight in word.weighted():
            nodes = [index, *(graph.add_node() for _ in phones[1:]), index + 1]
            for at, sound in enumerate(word_sounds(index, phones)):
                graph.arcs.append((nodes[at], nodes[at + 1], sound, 0.0 if at else weight))
    return graph


def _pause_weight(first: Word, second: Word, usual: float) -> float:
    """A pause is a loop, so it must cost something, or it would be taken as often as possible."""
    if not first.pauses:
        return usual
    return min(
        first.pauses.after + (second.pauses.before if second.pauses else 0), _LIKELIEST_PAUSE
    )


def forgiving_graph(words: Sequence[Word], weights: Weights = Weights()) -> PhoneGraph:
    """As `transcript_graph`, for a transcript as people write them.

    At a cost, `FILLER` may lie between any two words, and may skip words. It skips an unknown word
    at no cost, and is one way to say a noise. A token such as `2266`, which is read as several
    words, may have pauses in it.
    """
    graph = transcript_graph([_with_filler(word) for word in words], weights)
    filler, several = Sound(NO_WORD, FILLER, 0), [_is_several_words(word) for word in words]
    after_filler = [graph.add_node(count) for count in range(len(words) + 1)]
    for source, target, sound, weight in list(graph.arcs):
        if source <= len(words):
            graph.arcs.append((after_filler[source], target, sound, weight))
        elif several[sound.word]:
            graph.arcs.append((source, source, Sound(sound.word, PAUSE, 0), _INNER_PAUSE_WEIGHT))
    for node, target in enumerate(after_filler):
        graph.arcs.append((node, target, filler, weights.filler))
        if node:
            weight = 0.0 if words[node - 1].is_unknown else weights.filler + weights.skipped_word
            graph.arcs.append((node - 1, target, filler, weight))
        for skip in weights.skips:
            if skip > node:
                break
            weight = skip * weights.skipped_word
            graph.arcs.append((after_filler[node - skip], target, filler, weight))
    graph.final[after_filler[-1]] = 0.0
    return graph


def _with_filler(word: Word) -> Word:
    if word.is_noise:
        return Word(word.label, [(PAUSE,), (FILLER,)])
    return Word(word.label, []) if word.is_unknown else word


def _is_several_words(word: Word) -> bool:
    bare = strip(word.label)
    return not bare.isalpha() and (any(map(str.isnumeric, bare)) or bool(JOINTS.search(bare)))


def word_sounds(word: int, phones: Pronunciation) -> list[Sound]:
    last = len(phones) - 1
    return [Sound(word, p, FIRST * (at == 0) + LAST * (at == last)) for at, p in enumerate(phones)]


class Entry(NamedTuple):
    """A pronunciation of a whole word, or of a part that begins or ends one, or does neither."""

    phones: Pronunciation
    place: int = WHOLE

    def order(self) -> tuple[bool, Pronunciation]:
        return not self.place & FIRST, self.phones


def prefix_tree(entries: Sequence[Entry], delimited: bool = False) -> tuple[PhoneGraph, np.ndarray]:
    """A loop of entries that share their beginnings. They must be sorted by `Entry.order`.

    If words are `delimited`, a pause must lie between any two. Also returns [arcs, 3]: each arc's
    source, and the range of the entries that pass through it. The range is empty for silence, and
    once an earlier arc has narrowed it to one entry.
    """
    graph = PhoneGraph()
    graph.add_pauses(1, Weights().pause)
    word_end = graph.add_node(0) if delimited else 0
    if delimited:
        graph.arcs.append((word_end, 0, SILENT, 0.0))
    graph.final = {0: 0.0, word_end: 0.0}
    mid_word = graph.add_node() if any(entry.place != WHOLE for entry in entries) else -1
    starts, ends, parents = ([0] * len(graph.arcs) for _ in range(3))
    branches: dict[tuple[int, str], int] = {}
    sound = cache(Sound)
    for number, (phones, place) in enumerate(entries):
        node, parent = 0 if place & FIRST else mid_word, 0
        for index, label in enumerate(phones, 1):
            last = index == len(phones)
            arc = len(starts) if last else branches.setdefault((node, label), len(starts))
            if arc == len(starts):
                own = place & (FIRST * (index == 1) + LAST * last)
                said = sound(NO_WORD if place == WHOLE else WORD_PART, label, own)
                target = (word_end if own & LAST else mid_word) if last else graph.add_node()
                graph.arcs.append((node, target, said, 0.0))
                starts.append(number)
                ends.append(number)
                parents.append(parent)
            ends[arc] += 1
            node, parent = graph.arcs[arc][1], arc
    table = np.column_stack([[arc[0] for arc in graph.arcs], starts, ends])
    table[np.subtract(ends, starts)[parents] == 1, 1:] = 0
    return graph, table
