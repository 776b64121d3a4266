"""The probabilities of pronunciations, and of pauses beside words.

The model is that of Kaldi's `lexiconp_silprob.txt` and of MFA's dictionaries, with pauses by word
rather than by pronunciation. The odds of a pause between two words are the odds of one after the
first, times a factor for the second.
"""

import math
import zlib
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxnn.errors import InputError
from jaxnn.language.lexicon.packing import MOST_BYTES
from jaxnn.language.lexicon.phones import Pronunciation, Pronunciations, unstressed
from jaxnn.language.text import fold

ANY_WORD = ""  # Its pauses serve for the words that have none of their own.
_LEAST = 0.001  # Of a probability that a lexicon gives, so that 0 rules nothing out.
_PRIOR_COUNT = 1.0  # Added to the count of each pronunciation.
_PRIOR_GAPS = 4.0  # The weight of all words' pauses beside one word's own, in occurrences.


class Pauses(NamedTuple):
    after: float  # The log odds of a pause after the word.
    before: float  # What the word adds to the log odds of a pause before it.


class Said(NamedTuple):
    """One word of an aligned utterance."""

    word: str  # Its entry in the lexicon, or else ANY_WORD.
    phones: Pronunciation
    pause_after: bool


class Probabilities(NamedTuple):
    """Logs, by word. Letter case and stress make no difference.

    >>> given = Probabilities.of([("The", ("DH", "AH0"), [0.8]), ("The", ("DH", "IY0"), [0.2])])
    >>> np.exp(given.weights("the", (("DH", "AH1"), ("DH", "IY0")))).tolist()
    [1.0, 0.25]
    """

    pronunciations: Mapping[str, float] = {}  # By `_key`.
    pauses: Mapping[str, Pauses] = {}

    @classmethod
    def of(cls, entries: Iterable[tuple[str, Sequence[str], Sequence[float]]]) -> "Probabilities":
        """From words, their phones, and MFA's one or four numbers."""
        pronunciations: dict[str, float] = {}
        pauses = defaultdict(list)
        for word, phones, numbers in entries:
            own, *others = (math.log(max(number, _LEAST)) for number in numbers)
            key = _key(word, phones)
            pronunciations[key] = max(own, pronunciations.get(key, own))
            if others:
                after = others[0] - math.log(max(1 - numbers[1], _LEAST))
                pauses[fold(word)].append((own, Pauses(after, others[1] - others[2])))
        return cls(pronunciations, {word: max(own)[1] for word, own in pauses.items()})

    @classmethod
    def learnt(
        cls, utterances: Sequence[Sequence[Said]], entries: Mapping[str, Pronunciations]
    ) -> "Probabilities":
        """From smoothed counts. `entries` has the pronunciations that each word could have had."""
        said = [one for line in utterances for one in line if one.word != ANY_WORD]
        counts = Counter(_key(word, phones) for word, phones, _ in said)
        pronunciations = {}
        for word in dict.fromkeys(one.word for one in said):
            own = {key: counts[key] for key in (_key(word, one) for one in entries[word])}
            for key, count in own.items() if len(own) > 1 else ():
                share = (count + _PRIOR_COUNT) / (max(own.values()) + _PRIOR_COUNT)
                pronunciations[key] = float(np.float32(math.log(share)))
        return cls(pronunciations, _learnt_pauses(utterances))

    def updated(self, other: "Probabilities") -> "Probabilities":
        """With those of `other`, which decides where both have one."""
        if not (any(self) and any(other)):
            return self if any(self) else other
        return Probabilities(*map(ChainMap, other, self))  # type: ignore[arg-type]

    def without(self, phone: str) -> "Probabilities":
        """For the same pronunciations, once `phone` has been taken off their ends."""
        ending, pairs = f"\t{phone}", self.pronunciations.items()
        return self._replace(pronunciations={key.removesuffix(ending): log for key, log in pairs})

    def weights(self, word: str, pronunciations: Sequence[Pronunciation]) -> tuple[float, ...]:
        """The log probability of each, over that of the likeliest."""
        logs = [self.pronunciations.get(_key(word, one), 0.0) for one in pronunciations]
        return tuple(log - max(logs) for log in logs)

    def pauses_of(self, word: str) -> Pauses | None:
        return self.pauses.get(fold(word)) or self.pauses.get(ANY_WORD)

    def to_arrays(self) -> dict[str, np.ndarray]:
        keys = "".join(f"{key}\n" for table in self for key in table).encode()
        return {
            "keys": np.frombuffer(zlib.compress(keys, 9), np.uint8),
            "pronunciations": np.array([*self.pronunciations.values()], np.float32),
            "pauses": np.array([*self.pauses.values()], np.float32).reshape(-1, 2),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Probabilities":
        weights, pauses = arrays["pronunciations"], arrays["pauses"]
        try:
            text = zlib.decompressobj().decompress(arrays["keys"].tobytes(), MOST_BYTES).decode()
        except (zlib.error, UnicodeDecodeError) as error:
            raise InputError(f"the lexicon's probabilities are damaged ({error})") from error
        fitting = weights.ndim == 1 and pauses.shape == (text.count("\n") - len(weights), 2)
        if not (fitting and np.isfinite(weights).all() and np.isfinite(pauses).all()):
            raise InputError("the lexicon's probabilities are damaged")
        keys = text.split("\n")
        return cls(
            dict(zip(keys, weights.tolist(), strict=False)),
            dict(zip(keys[len(weights) :], map(Pauses._make, pauses.tolist()), strict=False)),
        )


def _key(word: str, phones: Iterable[str]) -> str:
    return "\t".join([fold(word), *map(unstressed, phones)])


def _learnt_pauses(utterances: Iterable[Sequence[Said]]) -> dict[str, Pauses]:
    """Only gaps between two words count: silence at an utterance's ends says nothing of them."""
    gaps = [pair for line in utterances for pair in pairwise(line)]
    if not gaps:
        return {}
    names = [[fold(one.word) for one in pair] for pair in gaps]
    words, numbers = np.unique(np.array(names, object), return_inverse=True)
    firsts, seconds = numbers.reshape(-1, 2).T
    paused = np.array([first.pause_after for first, _ in gaps], float)
    usual = (paused.sum() + 1) / (len(gaps) + 2)

    def totals(owners: np.ndarray, values: np.ndarray, prior: float) -> np.ndarray:
        return np.bincount(owners, values, len(words)) + prior

    with_pause = totals(firsts, paused, _PRIOR_GAPS * usual)
    without = totals(firsts, 1 - paused, _PRIOR_GAPS * (1 - usual))
    expected, half = (with_pause / (with_pause + without))[firsts], _PRIOR_GAPS / 2
    factors = totals(seconds, paused, half) / totals(seconds, expected, half)
    factors /= totals(seconds, 1 - paused, half) / totals(seconds, 1 - expected, half)
    logs = np.log([with_pause / without, factors], dtype=np.float32).T.tolist()
    pauses = dict(zip(words.tolist(), map(Pauses._make, logs), strict=True))
    return pauses | {ANY_WORD: Pauses(float(np.float32(math.log(usual / (1 - usual)))), 0.0)}
