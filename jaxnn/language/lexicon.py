"""How words are pronounced."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, product

from jaxnn.errors import InputError
from jaxnn.language.text import fold, is_punctuation, strip

Pronunciation = tuple[str, ...]

_STRESSED = re.compile(r"(A[AEHOWY]|E[HRY]|I[HY]|O[WY]|U[HW])[012]")
_JOINTS = re.compile(r"[-‐‑–—/_.,;:…]+")
_MOST_COMBINATIONS = 16


def unstressed(phone: str) -> str:
    """The phone that is modelled for a lexicon's phone: ARPAbet vowels lose their stress digit."""
    return phone[:2] if _STRESSED.fullmatch(phone) else phone


@dataclass(frozen=True)
class Lexicon:
    """Pronunciations by folded word. Make one with `from_entries` or `from_letters`.

    >>> lexicon = Lexicon.from_entries([("Ice", ["AY", "S"]), ("age", ["EY", "JH"])])
    >>> lexicon.pronounce("“ICE-age”,")
    (('AY', 'S', 'EY', 'JH'),)
    """

    pronunciations: Mapping[str, tuple[Pronunciation, ...]]
    spellings: Mapping[str, str]  # Each word as it was first written.
    letters: frozenset[str] = frozenset()  # Where letters are the phones: the alphabet.

    @classmethod
    def from_entries(cls, entries: Iterable[tuple[str, Sequence[str]]]) -> "Lexicon":
        """From pairs of a word and its phones. A word may come several times."""
        pronunciations: dict[str, tuple[Pronunciation, ...]] = {}
        spellings: dict[str, str] = {}
        for spelling, phones in entries:
            sounds = tuple(phones.split() if isinstance(phones, str) else phones)
            if not sounds:
                raise InputError(f"the word {spelling!r} has no phones")
            word = fold(spelling)
            spellings.setdefault(word, spelling)
            known = pronunciations.get(word, ())
            pronunciations[word] = known if sounds in known else (*known, sounds)
        return cls(pronunciations, spellings)

    @classmethod
    def from_letters(cls, tokens: Iterable[str]) -> "Lexicon":
        """Letters as phones, for these words and any other in the same alphabet."""
        words = [word for word in dict.fromkeys(map(strip, tokens)) if word]
        spelt = cls.from_entries((word, _spell(word)) for word in words)
        return cls(spelt.pronunciations, spelt.spellings, frozenset(spelt.phones))

    @property
    def phones(self) -> list[str]:
        """The phones to model, sorted."""
        written = set(chain.from_iterable(chain.from_iterable(self.pronunciations.values())))
        return sorted({unstressed(phone) for phone in written})

    def updated(self, other: "Lexicon") -> "Lexicon":
        """With the words of `other` added. For a word in both, `other` decides."""
        return Lexicon(
            {**self.pronunciations, **other.pronunciations},
            {**self.spellings, **other.spellings},
            self.letters,
        )

    def headwords(self, token: str) -> list[str]:
        """The entries that a token stands for: it is tried as written, stripped, then split."""
        word = fold(token)
        for form in (word, strip(word, keep="':"), strip(word, keep="'"), strip(word)):
            if form in self.pronunciations:
                return [form]
        parts = [part for part in _JOINTS.split(strip(word)) if strip(part)]
        if len(parts) > 1 and not self.letters:
            return [found for part in parts for found in self.headwords(part)]
        clitic, apostrophe, rest = strip(word).partition("'")
        for pair in ([clitic + apostrophe, rest], [clitic, apostrophe + rest]):
            if all(part in self.pronunciations for part in pair):
                return pair
        return [strip(word)]

    def pronounce(self, token: str) -> tuple[Pronunciation, ...]:
        """Every way to say a token; none if it is unknown."""
        choices = [
            self.pronunciations.get(word) or self._spelt(word) for word in self.headwords(token)
        ]
        return tuple(sum(parts, ()) for parts in islice(product(*choices), _MOST_COMBINATIONS))

    def spelling(self, word: str) -> str:
        return self.spellings.get(word, word)

    def _spelt(self, word: str) -> tuple[Pronunciation, ...]:
        letters = _spell(word)
        return (letters,) if letters and self.letters.issuperset(letters) else ()


def _spell(word: str) -> Pronunciation:
    return tuple(letter for letter in fold(word) if not is_punctuation(letter))
