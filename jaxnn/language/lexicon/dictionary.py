"""Looking tokens up among a lexicon's entries."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, filterfalse, islice, product
from typing import Self

from jaxnn.errors import InputError
from jaxnn.language.lexicon.phones import Pronunciation, Pronunciations, unstressed
from jaxnn.language.text import JOINTS, fold, is_punctuation, is_turkish, plain, scripts, strip
from jaxnn.language.text.numerals import DIGITS

_MOST_COMBINATIONS = 16
_PHONES_PER_SIGN = 4


@dataclass(frozen=True)
class Dictionary:
    """The entries of a `Lexicon`, with nothing guessed.

    Entries are keyed by their folded word. Where several differ only in letter case, that key has
    the pronunciations of them all, and each one with capitals also has a key as it is written.
    """

    pronunciations: Mapping[str, Pronunciations]
    spellings: Mapping[str, str]  # Each word as it was first written.
    symbols: frozenset[str]  # The phones as they are written, with stress.
    letters: frozenset[str] = frozenset()  # Where letters are the phones: the alphabet.

    @classmethod
    def from_entries(cls, entries: Iterable[tuple[str, Sequence[str]]]) -> Self:
        """From pairs of a word and its phones. A word may come several times."""
        written: dict[str, Pronunciations] = {}
        for spelling, phones in entries:
            sounds = tuple(phones.split() if isinstance(phones, str) else phones)
            if not sounds:
                raise InputError(f"the word {spelling!r} has no phones")
            known = written.get(spelling, ())
            written[spelling] = known if sounds in known else (*known, sounds)
        pronunciations, spellings = _keyed(written)
        symbols = frozenset(chain.from_iterable(chain.from_iterable(pronunciations.values())))
        return cls(pronunciations, spellings, symbols)

    @classmethod
    def from_letters(cls, tokens: Iterable[str]) -> Self:
        """Letters as phones, for these words and any other in the same alphabet."""
        words = [word for word in dict.fromkeys(map(strip, tokens)) if word]
        words.sort(key=lambda word: not word.islower())  # A capital may only begin a sentence.
        turkish = is_turkish("".join(words))
        spelt = cls.from_entries((word, _spell(fold(word, turkish))) for word in words)
        return replace(spelt, letters=spelt.symbols)

    @property
    def phones(self) -> list[str]:
        """The phones to model, sorted."""
        return sorted({unstressed(phone) for phone in self.symbols})

    @property
    def alphabet(self) -> tuple[str, ...]:
        """The `letters` that spell longer words: not the phones of a digit that is said as a word,
        nor the characters of a script in which each is taken for a word."""
        letters = [letter for letter in sorted(self.letters) if "." not in letter]
        if any(map(scripts.UNSPACED.match, letters)) and self._longest_unspaced <= 1:
            return tuple(filterfalse(scripts.UNSPACED.match, letters))
        return tuple(letters)

    @cached_property
    def is_english(self) -> bool:
        """Whether it has most of the English words for the digits."""
        return sum(word in self.pronunciations for word in DIGITS) >= 7

    def tokens_of(self, line: str) -> list[str]:
        """A line's words and tags. A script without spaces is split into these entries."""
        longest = 1 if line.isascii() else self._longest_unspaced
        return scripts.segmented(line, self.pronunciations, longest)

    def headwords(self, token: str) -> list[str]:
        """The entries that a token stands for: it is tried as written, stripped, then split."""
        token = plain(token)
        for keep in (None, "':", "'", ""):
            if word := self._key(token if keep is None else strip(token, keep)):
                return [word]
        parts = [part for part in JOINTS.split(strip(token)) if strip(part)]
        if len(parts) > 1 and not self.letters:
            return [found for part in parts for found in self.headwords(part)]
        if scripts.UNSPACED.search(token):
            parts = scripts.split(strip(token), self.pronunciations, self._longest_unspaced)
            if len(parts) > 1:
                return [found for part in parts for found in self.headwords(part)]
        word = fold(strip(token), turkish="ı" in self.letters)
        clitic, apostrophe, rest = word.partition("'")
        for pair in ([clitic + apostrophe, rest], [clitic, apostrophe + rest]):
            if all(part in self.pronunciations for part in pair):
                return pair
        return [word]

    def look_up(self, token: str) -> Pronunciations:
        """The pronunciations of a token's headwords, one after another; none if one is unknown."""
        if token.islower() and (known := self.pronunciations.get(token)):
            return known[:_MOST_COMBINATIONS]
        choices = [self._entry(word) or self._spelt(word) for word in self.headwords(token)]
        return tuple(sum(parts, ()) for parts in islice(product(*choices), _MOST_COMBINATIONS))

    def spelling(self, word: str) -> str:
        return self.spellings.get(word, word)

    def words_starting(self, prefix: str) -> list[str]:
        start, stop = (bisect_left(self._sorted, prefix + end) for end in ("", "\U0010ffff"))
        return self._sorted[start:stop]

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self.pronunciations)

    @cached_property
    def _longest_unspaced(self) -> int:
        """The most characters in an entry that has any of a script without spaces."""
        words = filter(scripts.UNSPACED.search, filterfalse(str.isascii, self.pronunciations))
        return max((len(scripts.split(word)) for word in words), default=0)

    def _key(self, written: str) -> str | None:
        """The key of a word, in whatever letter case it is written."""
        word = fold(written)
        turkish = fold(written, turkish=True) if "I" in written else word
        for key in dict.fromkeys((written, turkish, word, word.casefold())):
            if key in self.pronunciations:
                return key
        return self._by_casefold.get(word.casefold())

    @cached_property
    def _by_casefold(self) -> dict[str, str]:
        """The keys that `casefold` respells, so that STRASSE finds straße."""
        words = filterfalse(str.isascii, self.pronunciations)
        return {word.casefold(): word for word in words if word.casefold() != word.lower()}

    def _entry(self, key: str) -> Pronunciations:
        """`Polish` may be `polish` at the start of a sentence, but nobody writes `oF` for `of`."""
        own = self.pronunciations.get(key, ())
        if key.istitle() or key.isupper():
            return tuple(dict.fromkeys(own + self.pronunciations.get(fold(key), ())))
        return own

    def _spelt(self, word: str) -> Pronunciations:
        """A word's letters as its phones, if the alphabet has them all.

        A digit has one phone inside a word and four by itself. Where training met only one of the
        two forms, that one serves for both. In older models, a combining mark is a phone by itself.
        """
        phones = _spell(word)
        if self.letters and not self.letters.issuperset(phones):
            forms = (((sign,), tuple(sign), _as_word(sign)) for sign in _signs(word))
            phones = sum((next(filter(self.letters.issuperset, own), own[0]) for own in forms), ())
        return (phones,) if phones and self.letters.issuperset(phones) else ()


def _keyed(written: dict[str, Pronunciations]) -> tuple[dict[str, Pronunciations], dict[str, str]]:
    """The pronunciations and the spelling of each key, from the entries as they are written."""
    turkish = is_turkish("".join(written))
    pronunciations: dict[str, Pronunciations] = {}
    spellings: dict[str, str] = {}
    alike: dict[str, list[str]] = {}
    for spelling, own in written.items():
        word = fold(spelling, turkish)
        if word in spellings:
            alike.setdefault(word, [spellings[word]]).append(spelling)
        else:
            pronunciations[word], spellings[word] = own, spelling
    for word, group in alike.items():
        if len({written[spelling] for spelling in group}) == 1:
            continue
        group.sort(key=lambda spelling: plain(spelling) != word)  # The lower case goes first.
        for key in dict.fromkeys([word, *map(plain, group)]):
            members = [spelling for spelling in group if key in (word, plain(spelling))]
            pronunciations[key] = tuple(dict.fromkeys(chain(*map(written.__getitem__, members))))
            spellings[key] = members[0]
    return pronunciations, spellings


def _spell(word: str) -> Pronunciation:
    """A phone for each letter of a folded word, with its combining marks. Digits and signs alone
    are whole spoken words, so each of them gets several phones.

    >>> _spell("ma1"), _spell("7.")
    (('m', 'a', '1'), ('7.1', '7.2', '7.3', '7.4'))
    """
    signs = _signs(word)
    return signs if any(map(str.isalpha, word)) else sum(map(_as_word, signs), ())


def _signs(word: str) -> Pronunciation:
    return tuple(scripts.letters_of("".join(filterfalse(is_punctuation, word))))


def _as_word(sign: str) -> Pronunciation:
    return tuple(f"{sign}.{part + 1}" for part in range(_PHONES_PER_SIGN))
