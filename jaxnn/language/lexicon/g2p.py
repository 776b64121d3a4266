"""Grapheme-to-phoneme (G2P) conversion: pronunciations for words, from their spelling alone."""

import heapq
import math
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np

from jaxnn.errors import InputError
from jaxnn.language.lexicon import g2p_network
from jaxnn.language.lexicon.g2p_network import BLANK, FIRST_PHONE, TRAINING_LINE, Plan, Weights
from jaxnn.language.lexicon.phones import Pronunciation, unstressed

_LINE = 64  # Letters in each call. One shape compiles once, and a longer word is not guessed.
_MOST_SLOTS, _MOST_DEPTH = 8, 64  # A slot is an output frame; each letter has a few.
_BEAM, _MOST_GUESSES = 6, 3
_LEAST_SHARE = 0.2  # A guess is kept if it is at least this likely, relative to the best.


@dataclass(frozen=True, eq=False)
class G2P:
    """A network that pronounces any word of its `alphabet`, where accents count as letters."""

    alphabet: str
    phones: tuple[str, ...]  # As the lexicon writes them, with stress.
    weights: Weights

    @classmethod
    def train(
        cls,
        pronunciations: Mapping[str, Sequence[Pronunciation]],
        seed: int = 0,
        plan: Callable[[int], Plan] = lambda num_letters: Plan.suiting(num_letters, 1.0),
        on_progress: Callable[[int, int], None] | None = None,
    ) -> "G2P | None":
        """Train on a lexicon's entries. Gives None if they are all tags, symbols or the like."""
        usable, slots, alphabet = training_set(pronunciations)
        if not usable:
            return None
        phones = tuple(sorted({phone for _, sounds in usable for phone in sounds}))
        numbers, classes = _numbered(alphabet, 1), _numbered(phones, FIRST_PHONE)
        examples = [
            ([numbers[c] for c in word], [classes[p] for p in said]) for word, said in usable
        ]
        chosen = plan(sum(len(letters) + 1 for letters, _ in usable))
        sizes = len(alphabet), len(phones), slots
        weights = g2p_network.fit(examples, sizes, chosen, seed, on_progress)
        # Weights are stored in half precision. Rounding now makes a saved model guess the same.
        return cls(alphabet, phones, Weights(*(array.astype(np.float16) for array in weights)))

    def __post_init__(self) -> None:
        depth, hidden, width = self.weights.narrow.shape
        slots = len(self.weights.output_biases)
        shapes = Weights.shapes(len(self.alphabet), len(self.phones), slots, width, hidden, depth)
        fitting = [array.shape for array in self.weights] == shapes and min(map(min, shapes)) > 0
        if not (fitting and self.phones and slots <= _MOST_SLOTS and depth <= _MOST_DEPTH):
            raise InputError("the letter-to-sound network's parts do not fit together")

    def __call__(self, words: Iterable[str]) -> dict[str, tuple[Pronunciation, ...]]:
        """The likeliest few pronunciations, best first, of each word that is in the alphabet."""
        numbers = _numbered(self.alphabet, 1)
        spelt = {
            word: [numbers[letter] for letter in letters]
            for word in words
            if 0 < len(letters := unicodedata.normalize("NFD", word)) < _LINE
            and all(letter in numbers for letter in letters)
        }
        guesses = []
        for line in g2p_network.lines_of(spelt.values(), _LINE):
            inputs = g2p_network.as_inputs([line], _LINE)
            rows = np.asarray(g2p_network.probabilities(self._on_device, inputs))[0]
            starts = np.cumsum([0] + [len(word) + 1 for word in line])
            guesses += [self._search(np.vstack(rows[a : b - 1])) for a, b in pairwise(starts)]
        return {word: found for word, found in zip(spelt, guesses, strict=True) if found}

    @cached_property
    def _on_device(self) -> Weights:
        return jax.device_put(Weights(*(array.astype(np.float32) for array in self.weights)))

    @cached_property
    def _alike(self) -> np.ndarray:
        """[classes, classes]: whether two differ only in stress."""
        plain = [*range(FIRST_PHONE), *map(unstressed, self.phones)]
        kinds = np.array(list(map(_numbered(plain, 0).get, plain)))
        return kinds[:, None] == kinds[None]

    def _search(self, slots: np.ndarray) -> tuple[Pronunciation, ...]:
        """CTC's prefix search, for one word's probabilities [slots, classes].

        The probabilities of a vowel's stress variants are summed, and the likeliest is written.
        """
        sums = slots @ self._alike
        beam: dict[tuple[tuple[int, ...], int], float] = {((), BLANK): 1.0}
        said: dict[tuple[int, ...], Pronunciation] = {(): ()}
        for own, total in zip(slots, sums, strict=True):
            options: dict[int, int] = {}  # For each phone, its likeliest stress variant.
            for label in np.argsort(-own)[:_BEAM].tolist():
                if total[label] > 0.01 or len(options) < 2:
                    options.setdefault(int(self._alike[label].argmax()), label)
            grown: dict[tuple[tuple[int, ...], int], float] = defaultdict(float)
            for (prefix, last), probability in beam.items():
                for kind, label in options.items():
                    longer = prefix if kind in (BLANK, last) else (*prefix, kind)
                    if longer not in said:
                        said[longer] = (*said[prefix], self.phones[label - FIRST_PHONE])
                    grown[longer, kind] += probability * float(total[label])
            beam = dict(heapq.nlargest(_BEAM, grown.items(), key=lambda item: item[1]))
        totals: dict[Pronunciation, float] = defaultdict(float)
        for (prefix, _), probability in beam.items():
            if prefix:
                totals[said[prefix]] += probability
        best = heapq.nlargest(_MOST_GUESSES, totals, key=totals.__getitem__)
        return tuple(one for one in best if totals[one] >= _LEAST_SHARE * totals[best[0]])


class TrainingSet(NamedTuple):
    """What a G2P model learns from."""

    examples: list[tuple[str, Pronunciation]]  # Each word's decomposed letters, and its phones.
    slots: int  # The most phones for a letter.
    alphabet: str


def training_set(pronunciations: Mapping[str, Sequence[Pronunciation]]) -> TrainingSet:
    pairs = [
        (letters, phones, _slots_needed(letters, phones))
        for word in sorted(pronunciations)
        if word == word.lower() and _is_spelling(letters := unicodedata.normalize("NFD", word))
        for phones in pronunciations[word]
    ]
    needs = sorted(need for _, _, need in pairs if need <= _MOST_SLOTS) or [0]
    slots = max(2, needs[len(needs) * 9 // 10])  # Enough for 90%; the rest are abbreviations.
    usable = [(letters, phones) for letters, phones, need in pairs if need <= slots]
    return TrainingSet(
        usable, slots, "".join(sorted({c for letters, _ in usable for c in letters}))
    )


def _numbered(items: Iterable[object], first: int) -> dict[object, int]:
    return {item: number for number, item in enumerate(items, first)}


def _is_spelling(letters: str) -> bool:
    """Tags, symbols and dotted abbreviations do not tell how letters sound."""
    plain = letters.isalnum() or all(
        c in "'-:" or unicodedata.category(c)[0] in "LMN" for c in letters
    )
    return plain and 0 < len(letters) < TRAINING_LINE


def _slots_needed(letters: str, phones: Pronunciation) -> int:
    """CTC needs a blank between two equal phones."""
    return math.ceil((len(phones) + sum(a == b for a, b in pairwise(phones))) / len(letters))
