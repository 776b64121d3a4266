"""Looking tokens up among a lexicon's entries."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, product
from typing import Self

from jaxnn.errors import InputError
from jaxnn.language.lexicon.phones import Pronunciation, unstressed
from jaxnn.language.text import JOINTS, fold, is_punctuation, strip

_MOST_COMBINATIONS = 16
_PHONES_PER_SIGN = 4


@dataclass(frozen=True)
class Dictionary:
    """The entries of a `Lexicon`, with nothing guessed."""

    pronunciations: Mapping[str, tuple[Pronunciation, ...]]
    spellings: Mapping[str, str]  # Each word as it was first written.
    symbols: frozenset[str]  # The phones as they are written, with stress.
    letters: frozenset[str] = frozenset()  # Where letters are the phones: the alphabet.

    @classmethod
    def from_entries(cls, entries: Iterable[tuple[str, Sequence[str]]]) -> Self:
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
        symbols = frozenset(chain.from_iterable(chain.from_iterable(pronunciations.values())))
        return cls(pronunciations, spellings, symbols)

    @classmethod
    def from_letters(cls, tokens: Iterable[str]) -> Self:
        """Letters as phones, for these words and any other in the same alphabet."""
        words = [word for word in dict.fromkeys(map(strip, tokens)) if word]
        spelt = cls.from_entries((word, _spell(word)) for word in words)
        return replace(spelt, letters=spelt.symbols)

    @property
    def phones(self) -> list[str]:
        """The phones to model, sorted."""
        return sorted({unstressed(phone) for phone in self.symbols})

    def headwords(self, token: str) -> list[str]:
        """The entries that a token stands for: it is tried as written, stripped, then split."""
        word = fold(token)
        for form in (word, strip(word, keep="':"), strip(word, keep="'"), strip(word)):
            if form in self.pronunciations:
                return [form]
        parts = [part for part in JOINTS.split(strip(word)) if strip(part)]
        if len(parts) > 1 and not self.letters:
            return [found for part in parts for found in self.headwords(part)]
        clitic, apostrophe, rest = strip(word).partition("'")
        for pair in ([clitic + apostrophe, rest], [clitic, apostrophe + rest]):
            if all(part in self.pronunciations for part in pair):
                return pair
        return [strip(word)]

    def pronounce(self, token: str) -> tuple[Pronunciation, ...]:
        """Every way to say a token; none if it is unknown."""
        if known := self.pronunciations.get(fold(token)):
            return known[:_MOST_COMBINATIONS]
        choices = [
            self.pronunciations.get(word) or self._spelt(word) for word in self.headwords(token)
        ]
        return tuple(sum(parts, ()) for parts in islice(product(*choices), _MOST_COMBINATIONS))

    def spelling(self, word: str) -> str:
        return self.spellings.get(word, word)

    def _spelt(self, word: str) -> tuple[Pronunciation, ...]:
        """The training text may have had a digit only in numerals, or only among letters."""
        phones = _spell(word)
        if self.letters and not self.letters.issuperset(phones):
            phones = sum(((s,) if s in self.letters else _as_word(s) for s in _signs(word)), ())
        return (phones,) if phones and self.letters.issuperset(phones) else ()


def _spell(word: str) -> Pronunciation:
    """Where there is no letter, each digit or sign is a whole word, far too long for one phone.

    >>> _spell("Ma1"), _spell("7.")
    (('m', 'a', '1'), ('7.1', '7.2', '7.3', '7.4'))
    """
    signs = _signs(word)
    return signs if any(map(str.isalpha, signs)) else sum(map(_as_word, signs), ())


def _signs(word: str) -> Pronunciation:
    return tuple(sign for sign in fold(word) if not is_punctuation(sign))


def _as_word(sign: str) -> Pronunciation:
    return tuple(f"{sign}.{part + 1}" for part in range(_PHONES_PER_SIGN))
