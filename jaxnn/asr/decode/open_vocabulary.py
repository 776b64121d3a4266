"""An open vocabulary: words that the language model lacks are spelt out, in the same search.

An n-gram of letters or subwords, estimated on the known words, is joined to the n-gram of words
where that has backed off to no history. Each of its symbols is a token at a place in a word, and
is searched for as a word would be. Afterwards, a lattice's runs of them are joined into words.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxnn.acoustic.topology import Ctc, Topology
from jaxnn.acoustic.tree import FIRST, LAST
from jaxnn.asr.graphs.phone_graphs import WHOLE, Entry, word_sounds
from jaxnn.asr.graphs.words import Word
from jaxnn.hmm.automaton import Automaton
from jaxnn.hmm.lattice import Lattice
from jaxnn.language.lexicon import Lexicon, Pronunciation
from jaxnn.language.lexicon.subwords import text_of
from jaxnn.language.lexicon.tokens import TokenLexicon
from jaxnn.language.ngram import UNKNOWN, NGram, train_ngram
from jaxnn.language.text import fold

_ORDER = 4
_OOV_RATES = 0.02, 0.5  # Bounds for the chance of an OOV word, once the n-gram has backed off.
_UNSEEN = 1e-3  # The least chance of a symbol that no known word has. With few words it is more.
_MOST_LETTERS = 400  # The arcs between triphones grow with the square of their number.
_MOST_SPELLINGS = 16  # That pass through one node of a lattice.
# A recipe's weights suit a closed vocabulary, where a word that is missing comes out as several
# short ones. Tied states that can spell it do better with a lighter language model, and more words.
_TIED_LM_WEIGHT, _TIED_WORD_WEIGHT = 0.62, 1.5


class Speller(NamedTuple):
    """What words outside the language model are spelt with."""

    tokens: Sequence[str]
    word_mark: str  # Begins the first token of a word.
    oov_rate: float
    lexicon: Lexicon
    upper_case: bool  # Whether the known words are written so.
    lm_weight: float  # Multiplies the decoder's.
    word_weight: float  # Is added to the decoder's.

    @classmethod
    def of(cls, topology: Topology, lexicon: Lexicon, ngram: NGram) -> "Speller | None":
        """None, unless the topology's phones are letters or subwords."""
        if isinstance(lexicon, TokenLexicon) and isinstance(topology, Ctc) and topology.marks_words:
            tokens, mark = lexicon.tokens, lexicon.word_mark
        elif 0 < len(lexicon.alphabet) <= _MOST_LETTERS:
            tokens, mark = lexicon.alphabet, ""
        else:
            return None
        sample = "".join(lexicon.spelling(word) for word in ngram.words[:100] if word != UNKNOWN)
        weights = (1.0, 0.0) if isinstance(topology, Ctc) else (_TIED_LM_WEIGHT, _TIED_WORD_WEIGHT)
        return cls(tokens, mark, _oov_rate(ngram), lexicon, sample.isupper(), *weights)

    def word(self, tokens: Pronunciation) -> Word:
        text = fold(text_of(tokens))
        new = text.upper() if self.upper_case and fold(text.upper()) == text else text
        return Word(self.lexicon.spellings.get(text, new), [tokens])


def _oov_rate(ngram: NGram) -> float:
    """Good and Turing's estimate: the share of bigrams whose last word ends no other bigram."""
    if ngram.order == 1 or not len(lasts := ngram.tables[1].tokens):
        return _OOV_RATES[0]
    return float(np.clip(np.sum(np.bincount(lasts) == 1) / len(lasts), *_OOV_RATES))


def opened(
    automaton: Automaton, words: Sequence[Word], speller: Speller, word_weight: float
) -> tuple[Automaton, list[Entry]]:
    """The automaton of `words` with spelling added, and the part of a word for each new label."""
    first_label, word_mark = len(words), speller.word_mark
    known = [word.pronunciations[0] for word in words if word.pronunciations]
    parts = [
        Entry((token,), place)
        for token in speller.tokens
        for place in (FIRST, 0, LAST, WHOLE)
        if not word_mark or token.startswith(word_mark) == bool(place & FIRST)
        if place != WHOLE or token != word_mark
    ]
    names = {(part.phones[0], part.place): str(at) for at, part in enumerate(parts)}
    lines = ([names.get(sound[1:], UNKNOWN) for sound in word_sounds(0, one)] for one in known)
    unseen = max(_UNSEEN, 1 / len(known)) / len(parts)
    ngram = train_ngram(lines, _ORDER).with_words(names.values(), unseen)
    numbers = {name: label for label, name in enumerate(ngram.words)}
    spelling = ngram.automaton.relabelled(np.array([numbers[name] for name in names.values()]))

    # State 0 of an n-gram has no history. The first symbols leave it, and the last ones return.
    steps = sorted(spelling.successors(spelling.start).items())
    openings = [(label, *step) for label, step in steps if parts[label].place & FIRST]
    labels, targets, weights = (
        np.append(first, rest)
        for first, rest in zip(
            zip(*openings, strict=True),
            (spelling.labels, spelling.targets, spelling.weights),
            strict=True,
        )
    )
    weights[: len(openings)] += np.log(speller.oov_rate) + word_weight
    ending = np.array([bool(part.place & LAST) for part in parts])[labels]
    added = first_label + labels, np.where(ending, 0, automaton.num_states + targets), weights
    at, count = automaton.offsets[1], len(openings)
    labels, targets, weights = (
        np.concatenate([old[:at], new[:count], old[at:], new[count:]]).astype(old.dtype)
        for old, new in zip(automaton[1:4], added, strict=True)
    )
    offsets = (
        [0],
        count + automaton.offsets[1:],
        count + len(automaton.labels) + spelling.offsets[1:],
    )
    backoff = np.where(spelling.backoff < 0, -1, automaton.num_states + spelling.backoff)
    return Automaton(
        np.concatenate(offsets).astype(np.int32),
        labels,
        targets,
        weights,
        np.append(automaton.backoff, backoff).astype(np.int32),
        np.append(automaton.backoff_weights, spelling.backoff_weights),
        np.append(automaton.final, np.full_like(spelling.final, -np.inf)),
        automaton.start,
    ), parts


def with_whole_words(
    lattice: Lattice,
    first_label: int,
    parts: Sequence[Entry],
    label_of: Callable[[Pronunciation], int],
) -> Lattice:
    """The lattice with an arc for each spelt word, in place of the arcs of its parts."""
    spelling = lattice.labels >= first_label
    if not spelling.any():
        return lattice
    columns = lattice.sources, lattice.targets, lattice.labels, lattice.acoustic, lattice.language
    begun: dict[int, dict[tuple[int, Pronunciation], tuple[float, float]]] = {}  # By node.
    reaching, arcs = lattice.best_scores().tolist(), []
    for source, target, label, *scores in zip(
        *(c[spelling].tolist() for c in columns), strict=True
    ):
        tokens, place = parts[label - first_label]
        before = {(source, ()): (0.0, 0.0)} if place & FIRST else begun[source]
        # Spellings that began at different nodes are compared by the best paths that say them.
        likeliest = sorted(before.items(), key=lambda item: -reaching[item[0][0]] - sum(item[1]))
        for (start, spelt), (acoustic, language) in likeliest[:_MOST_SPELLINGS]:
            key, sums = (start, spelt + tokens), (acoustic + scores[0], language + scores[1])
            if place & LAST:
                arcs.append((start, target, label_of(key[1]), *sums))
            else:
                held = begun.setdefault(target, {})
                held[key] = max(held.get(key, sums), sums, key=sum)
    sources, targets, *rest = (
        np.append(column[~spelling], new)
        for column, new in zip(columns, zip(*arcs, strict=True), strict=True)
    )
    nodes = np.unique(np.append(sources, targets))
    return Lattice.of(lattice.times[nodes], *np.searchsorted(nodes, [sources, targets]), *rest)
