"""The lexicon of a CTC model, which spells any word with its letters or subwords."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import islice, product

from jaxnn.language.lexicon.lexicon import Lexicon
from jaxnn.language.lexicon.phones import Pronunciation
from jaxnn.language.lexicon.subwords import BYTES, WORD_MARK
from jaxnn.language.text import fold, is_punctuation, is_tag, numerals, strip

_MOST_SPELLINGS, _MOST_READINGS, _LONGEST_WORD = 4, 8, 200


@dataclass(frozen=True)
class TokenLexicon(Lexicon):
    """A word that has no entry is spelt with `tokens`, whatever their letter case.

    Subwords can spell a word in many ways. Those with the fewest tokens are taken, and among them
    those in lower case, and then those whose tokens come first, as a tokeniser's commonest do.

    >>> TokenLexicon.of(["▁a", "▁an", "n", "t", "nt"]).pronounce("Ant,")
    (('▁a', 'nt'), ('▁an', 't'), ('▁a', 'n', 't'))
    """

    tokens: tuple[str, ...] = field(default=(), kw_only=True)
    word_mark: str = field(default="", kw_only=True)  # Begins the first token of a word.

    @classmethod
    def of(cls, tokens: Sequence[str]) -> "TokenLexicon":
        """Tags such as `<s>`, and parts of characters, are left out."""
        usable = tuple(token for token in tokens if not (is_tag(token) or BYTES.search(token)))
        marked = any(token.startswith(WORD_MARK) for token in usable)
        return cls({}, {}, frozenset(usable), tokens=usable, word_mark=WORD_MARK * marked)

    def updated(self, other: Lexicon) -> "TokenLexicon":
        merged = super().updated(other)
        return replace(self, **{one.name: getattr(merged, one.name) for one in fields(merged)})

    def pronounce(self, token: str, after_number: bool = False) -> tuple[Pronunciation, ...]:
        entries = super().pronounce(token, after_number) if self.pronunciations else ()
        return entries or (() if is_tag(token) else self._spell(token))

    def guesses(self, tokens: Iterable[str]) -> dict[str, tuple[Pronunciation, ...]]:
        """Numerals are read in English, and accents that the tokens lack are dropped."""
        guesses = {}
        for token in tokens:
            is_word = strip(token) and len(token) <= _LONGEST_WORD and not is_tag(token)
            if is_word and not self.pronounce(token):
                readings = islice(product(*numerals.spoken(strip(token))), _MOST_READINGS)
                spelt = (self._spell_phrase(" ".join(reading)) for reading in readings)
                if found := tuple(dict.fromkeys(filter(None, spelt))):
                    guesses[token] = found
        return guesses

    @cached_property
    def _by_text(self) -> dict[str, list[tuple[int, str]]]:
        """The tokens for each folded text, with their ranks."""
        table: dict[str, list[tuple[int, str]]] = {}
        for rank, token in enumerate(sorted(self.tokens, key=lambda one: one != one.lower())):
            table.setdefault(fold(token), []).append((rank, token))
        return table

    @cached_property
    def _alphabet(self) -> set[str]:
        return set("".join(self._by_text))

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self._by_text))

    def _spell(self, token: str) -> tuple[Pronunciation, ...]:
        word = "".join(
            c for c in strip(fold(token)) if c in self._alphabet or not is_punctuation(c)
        )
        if not 0 < len(word) <= _LONGEST_WORD:
            return ()
        word, table = self.word_mark + word, self._by_text
        if self._longest == 1 and len(table) == len(self.tokens):  # Letters leave no choice.
            known = self._alphabet.issuperset(word)
            return (tuple(table[letter][0][1] for letter in word),) if known else ()
        best: list[list[tuple[int, int, Pronunciation]]] = [[(0, 0, ())]]  # For each prefix.
        for end in range(1, len(word) + 1):
            longer = (
                (count + 1, ranks + rank, (*before, last))
                for start in range(max(0, end - self._longest), end)
                for rank, last in table.get(word[start:end], ())
                for count, ranks, before in best[start]
            )
            best.append(sorted(longer)[:_MOST_SPELLINGS])
        return tuple(tokens for _, _, tokens in best[-1])

    def _spell_phrase(self, phrase: str) -> Pronunciation:
        letters = (
            c if c in self._alphabet else unicodedata.normalize("NFKD", c) for c in fold(phrase)
        )
        plain = "".join(
            c for c in "".join(letters) if c in self._alphabet or not unicodedata.combining(c)
        )
        spellings = [self._spell(word) for word in plain.split() if strip(word)]
        return sum((own[0] for own in spellings), ()) if all(spellings) else ()
