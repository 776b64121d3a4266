"""Transcripts and language models as graphs whose arcs are phones.

Between words lie nodes with a loop of silence, so every pause is optional and of any length.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from jaxnn.acoustic.tree import FIRST, LAST, STATES_PER_PHONE
from jaxnn.asr.frontend import FRAMES_PER_SECOND, Clip
from jaxnn.asr.results import Result
from jaxnn.errors import some_of
from jaxnn.hmm.automaton import Automaton
from jaxnn.language import UNKNOWN
from jaxnn.language.lexicon import Lexicon, Pronunciation
from jaxnn.language.text import JOINTS, fold, is_tag, strip, tokens_of

NO_WORD = -1
PAUSE = ""  # The label of silence.
BABBLE = "<speech>"  # The phone that stands in for an unknown word in training.
FILLER = "<any>"  # In alignment, any sound that the words do not account for.
_BABBLING = ((BABBLE, BABBLE),)
_PAUSE_WEIGHT = -0.7
_FILLER_WEIGHT = -12.0  # As much as 150 ms of the wrong phones, so it tears no word from the rest.
_SKIPPED_WORD_WEIGHT = -3.0
_INNER_PAUSE_WEIGHT = -2.0

Guesses = Mapping[str, Sequence[Pronunciation]]  # By token.


class Sound(NamedTuple):
    """A phone at its place in a word."""

    word: int
    label: str
    place: int  # FIRST, LAST, both or neither.


class Word(NamedTuple):
    label: str
    pronunciations: Sequence[Pronunciation]
    guessed: bool = False

    @property
    def is_noise(self) -> bool:
        return self.pronunciations[0] == (PAUSE,)

    @property
    def is_unknown(self) -> bool:
        """Whether it has not even a guess."""
        return BABBLE in self.pronunciations[0]


@dataclass
class PhoneGraph:
    """Paths begin at node 0, and end at a node of `final` with that weight."""

    arcs: list[tuple[int, int, Sound, float]] = field(default_factory=list)
    final: dict[int, float] = field(default_factory=dict)
    num_nodes: int = 0

    def add_node(self) -> int:
        self.num_nodes += 1
        return self.num_nodes - 1

    def add_pauses(self, count: int) -> None:
        """Add nodes that lie between words."""
        for _ in range(count):
            node = self.add_node()
            self.arcs.append((node, node, Sound(NO_WORD, PAUSE, 0), _PAUSE_WEIGHT))


def look_up_all(
    clips: Iterable[Clip],
    lexicon: Lexicon,
    failures: dict[int, Result],
    unknown_share: float = 0.0,
    guesses: Guesses | None = None,
) -> tuple[list[Clip], list[list[Word]]]:
    """The clips that can be aligned, and their words as written. The others go to `failures`.

    Words outside the lexicon are guessed, unless `guesses` has done that. Up to `unknown_share` of
    a clip's words may be beyond guessing, and are then pronounced as `BABBLE`.
    """
    clips = list(clips)
    texts = [tokens_of(clip.text or "") for clip in clips]
    vocabulary = _vocabulary(chain.from_iterable(texts), lexicon, guesses)
    usable, transcripts = [], []
    for clip, tokens in zip(clips, texts, strict=True):
        words = [vocabulary[token] for token in tokens if token in vocabulary]
        if problem := _problem(clip, words, unknown_share):
            failures[clip.number] = Result.failure(clip.id, problem)
        else:
            usable.append(clip)
            transcripts.append(words)
    return usable, transcripts


def guesses_in(words: Iterable[Word]) -> tuple[tuple[str, str], ...]:
    """Each guessed word once, without the punctuation round it, and its likeliest phones."""
    return tuple(
        dict.fromkeys(
            (strip(word.label), " ".join(word.pronunciations[0])) for word in words if word.guessed
        )
    )


def _vocabulary(
    tokens: Iterable[str], lexicon: Lexicon, guesses: Guesses | None
) -> dict[str, Word]:
    """A word for each token that is more than punctuation."""
    words, missing = {}, []
    for token in dict.fromkeys(tokens):
        if is_tag(token):  # A noise, unless the lexicon knows better or it marks unknown speech.
            tag = fold(strip(token, keep="[]{}"))
            default = _BABBLING if tag == UNKNOWN else [(PAUSE,)]
            words[token] = Word(token, lexicon.pronunciations.get(tag, default))
        elif pronunciations := lexicon.pronounce(token):
            words[token] = Word(token, pronunciations)
        elif strip(token):
            missing.append(token)
    guesses = lexicon.guesses(missing) if guesses is None else guesses
    for token in missing:
        found = guesses.get(token)
        words[token] = Word(token, found or _BABBLING, guessed=bool(found))
    return words


def _problem(clip: Clip, words: Sequence[Word], unknown_share: float) -> str | None:
    if not words:
        return "no transcript" if clip.text is None else "the transcript has no words"
    unknown = [strip(word.label) for word in words if word.is_unknown]
    if len(unknown) > unknown_share * len(words):
        return f"not in the lexicon: {some_of(list(dict.fromkeys(unknown)))}"
    needed = STATES_PER_PHONE * sum(min(map(len, word.pronunciations)) for word in words)
    if len(clip.frames) < needed:
        return (
            f"too short for its words: {len(clip.frames) / FRAMES_PER_SECOND:.2f} s of audio, "
            f"and they need {needed / FRAMES_PER_SECOND:.2f} s"
        )
    return None


def transcript_graph(words: Sequence[Word]) -> PhoneGraph:
    """The words in order. A sound's word is its position."""
    graph = PhoneGraph(final={len(words): 0.0})
    graph.add_pauses(len(words) + 1)
    for index, word in enumerate(words):
        for phones in word.pronunciations:
            nodes = [index, *(graph.add_node() for _ in phones[1:]), index + 1]
            for at, sound in enumerate(word_sounds(index, phones)):
                graph.arcs.append((nodes[at], nodes[at + 1], sound, 0.0))
    return graph


def forgiving_graph(words: Sequence[Word]) -> PhoneGraph:
    """As `transcript_graph`, for a transcript as people write them.

    At a price, `FILLER` may lie between any two words, and may pass over words. It passes over an
    unknown word at no price, and is one way to say a noise. A token such as `2266`, which is read
    as several words, may have pauses in it.
    """
    graph = transcript_graph([_with_filler(word) for word in words])
    filler, several = Sound(NO_WORD, FILLER, 0), [_is_several_words(word) for word in words]
    after_filler = [graph.add_node() for _ in range(len(words) + 1)]
    for source, target, sound, weight in list(graph.arcs):
        if source <= len(words):
            graph.arcs.append((after_filler[source], target, sound, weight))
        elif several[sound.word]:
            graph.arcs.append((source, source, Sound(sound.word, PAUSE, 0), _INNER_PAUSE_WEIGHT))
    for node, target in enumerate(after_filler):
        graph.arcs.append((node, target, filler, _FILLER_WEIGHT))
        if node:
            weight = 0.0 if words[node - 1].is_unknown else _FILLER_WEIGHT + _SKIPPED_WORD_WEIGHT
            graph.arcs.append((node - 1, target, filler, weight))
        for skip in (2**power for power in range(node.bit_length())):  # Few for a run of any size.
            graph.arcs.append(
                (after_filler[node - skip], target, filler, skip * _SKIPPED_WORD_WEIGHT)
            )
    graph.final[after_filler[-1]] = 0.0
    return graph


def _with_filler(word: Word) -> Word:
    if word.is_noise:
        return Word(word.label, [(PAUSE,), (FILLER,)])
    return Word(word.label, []) if word.is_unknown else word


def _is_several_words(word: Word) -> bool:
    bare = strip(word.label)
    return not bare.isalpha() and (any(map(str.isnumeric, bare)) or bool(JOINTS.search(bare)))


def automaton_graph(
    automaton: Automaton, words: Sequence[Word], word_weight: float, max_arcs: int
) -> PhoneGraph | None:
    """All of an automaton's sentences, or None if that takes more than `max_arcs` arcs.

    A word's first sound has its label in the automaton. The rest have none, so that words can
    share their endings.
    """
    nodes, states = {automaton.start: 0}, [automaton.start]
    entries: dict[tuple[int, int], list[tuple[int, float]]] = {}
    for node, state in enumerate(states):  # Grows as states are reached.
        for label, (target, weight) in automaton.successors(state).items():
            if not words[label].pronunciations:
                continue
            if target not in nodes:
                nodes[target] = len(states)
                states.append(target)
            if (label, nodes[target]) not in entries:
                max_arcs -= sum(map(len, words[label].pronunciations))
            entries.setdefault((label, nodes[target]), []).append((node, weight + word_weight))
            max_arcs -= 1
        if max_arcs < 0:
            return None
    graph = PhoneGraph(final=dict(enumerate(automaton.final[states].tolist())))
    graph.add_pauses(len(states))
    endings: dict[tuple[Sound, int], int] = {}  # The node from which a sound leads to a node.
    for (label, target), sources in entries.items():
        for phones in words[label].pronunciations:
            first, node = word_sounds(label, phones)[0], target
            for sound in word_sounds(NO_WORD, phones)[:0:-1]:
                if (sound, node) not in endings:
                    endings[sound, node] = graph.add_node()
                    graph.arcs.append((endings[sound, node], node, sound, 0.0))
                node = endings[sound, node]
            graph.arcs += [(source, node, first, weight) for source, weight in sources]
    return graph


def word_sounds(word: int, phones: Pronunciation) -> list[Sound]:
    last = len(phones) - 1
    return [Sound(word, p, FIRST * (at == 0) + LAST * (at == last)) for at, p in enumerate(phones)]


def prefix_tree(pronunciations: Sequence[Pronunciation]) -> tuple[PhoneGraph, np.ndarray]:
    """A loop of sorted pronunciations that share their beginnings, for the beam search.

    Also returns [arcs, 3]: each arc's source, and the range of the pronunciations that pass through
    it. The range is empty for silence, and once an earlier arc has narrowed it to one.
    """
    graph = PhoneGraph(final={0: 0.0})
    graph.add_pauses(1)
    starts, ends, parents = [0], [0], [0]
    branches: dict[tuple[int, str], int] = {}
    sound = cache(Sound)
    for number, phones in enumerate(pronunciations):
        node = parent = 0
        for index, label in enumerate(phones, 1):
            last = index == len(phones)
            arc = len(starts) if last else branches.setdefault((node, label), len(starts))
            if arc == len(starts):
                said = sound(NO_WORD, label, FIRST * (index == 1) + LAST * last)
                target = 0 if last else graph.add_node()
                graph.arcs.append((node, target, said, 0.0))
                starts.append(number)
                ends.append(number)
                parents.append(parent)
            ends[arc] += 1
            node, parent = graph.arcs[arc][1], arc
    table = np.column_stack([[arc[0] for arc in graph.arcs], starts, ends])
    table[np.subtract(ends, starts)[parents] == 1, 1:] = 0
    return graph, table
