"""How a token outside the lexicon may be said. The network is asked only as a last resort."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import chain, zip_longest
from typing import TYPE_CHECKING

from jaxnn.language.lexicon.dictionary import Dictionary
from jaxnn.language.lexicon.phones import Pronunciation, unstressed
from jaxnn.language.text import JOINTS, fold, is_punctuation, is_tag, numerals, strip

if TYPE_CHECKING:  # G2P needs JAX, and reading a lexicon does not.
    from jaxnn.language.lexicon.g2p import G2P

Pronunciations = tuple[Pronunciation, ...]  # The likeliest first.

_MOST_PRONUNCIATIONS = 12
_LONGEST_TOKEN = 200
_SHORTEST_PART = 4  # Of a compound that is written as one word.
_LEADING_SIGN = re.compile(r"(?<![-.])(-?\.|-)$")
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_ENDING = re.compile(r"(.+)('[sS])|([A-Z]{2,})(s)")
_BASE_LETTER = re.compile(
    r"LATIN SMALL (?:LETTER|LIGATURE) (?:DOTLESS )?([A-Z]|AE|OE)(?: WITH .*)?"
)
_PLAIN = {"ß": "ss", "þ": "th", "ð": "th", "ŋ": "ng", "ʼ": "'"}
_HISSES = {"S", "Z", "SH", "ZH", "CH", "JH", "s", "z", "ʃ", "ʒ", "tʃ", "dʒ"}
_VOICELESS = {"P", "T", "K", "F", "TH", "p", "t", "k", "f", "θ"}
_ESSES = ("IH0", "Z", "S"), ("IH", "Z", "S"), ("ɪ", "z", "s")  # In ARPAbet and in IPA.


def guess(
    lexicon: Dictionary, tokens: Iterable[str], g2p: "G2P | None"
) -> dict[str, Pronunciations]:
    """See `Lexicon.guesses`."""
    alphabet = g2p.alphabet if g2p else ""
    return _read(lexicon, _unknown(lexicon, tokens), alphabet, g2p)


def rough_guesses(lexicon: Dictionary, tokens: Iterable[str]) -> dict[str, Pronunciations]:
    """The tokens that `guess` will give once a G2P model is trained, with about as many phones."""
    from jaxnn.language.lexicon.g2p import training_set

    def stand_in(words: Iterable[str]) -> dict[str, Pronunciations]:
        return {word: (("?",) * (1 + len(word) // 2),) for word in words}

    unknown = _unknown(lexicon, tokens)
    alphabet = training_set(lexicon.pronunciations).alphabet if unknown else ""
    return _read(lexicon, unknown, alphabet, stand_in)


def _read(
    lexicon: Dictionary,
    tokens: Sequence[str],
    alphabet: str,
    network: Callable[[Iterable[str]], dict[str, Pronunciations]] | None,
) -> dict[str, Pronunciations]:
    reader = _Reader(lexicon, alphabet)
    if network:  # A first reading finds what to ask it.
        for token in tokens:
            reader.token(token)
        reader.sounded |= network(list(reader.sounded))
    return {token: ways for token in tokens if (ways := reader.token(token))}


def _unknown(lexicon: Dictionary, tokens: Iterable[str]) -> list[str]:
    return [
        token
        for token in dict.fromkeys(tokens)
        if strip(token) and len(token) <= _LONGEST_TOKEN and not is_tag(token)
        if not lexicon.pronounce(token)
    ]


class _Reader:
    """Each method gives the ways to say some text, or none."""

    def __init__(self, lexicon: Dictionary, alphabet: str) -> None:
        self.lexicon = lexicon
        self.sounded: dict[str, Pronunciations] = defaultdict(
            tuple
        )  # What the network said, or is to say.
        self.alphabet = lexicon.letters or set(alphabet)
        self.is_english = sum(word in lexicon.pronunciations for word in numerals.DIGITS) >= 7

    def token(self, token: str) -> Pronunciations:
        token = unicodedata.normalize("NFC", token).replace("’", "'")
        text = strip(token)
        if not self.is_english:
            return _in_turn(self.word(strip(part)) for part in JOINTS.split(text) if strip(part))
        if sign := text[0].isdigit() and _LEADING_SIGN.search(token[: token.index(text)]):
            text = sign[0] + text
        return _in_turn(_any_of(map(self.phrase, piece)) for piece in numerals.spoken(text))

    def phrase(self, phrase: str) -> Pronunciations:
        words = (word for word in phrase.split() if strip(word))
        return _in_turn(map(self.word, words), empty=((),))

    def word(self, written: str) -> Pronunciations:
        lexicon, word = self.lexicon, _respelt(fold(written), self.alphabet)
        if known := lexicon.pronounce(written) or lexicon.pronounce(word):
            return known
        if self.is_english and (ways := self.with_ending(written)):
            return ways
        if len(parts := _HUMP.split(written)) > 1:
            return _in_turn(map(self.word, parts))
        # An odd letter is passed over, but a number or a word in another alphabet is not.
        readable = "".join(c for c in word if _is_in(c, self.alphabet))
        lost = [c for c in word if not _is_in(c, self.alphabet) and not is_punctuation(c)]
        sounded: Pronunciations = ()
        if 2 * len(lost) < len(readable) and not any(c.isnumeric() for c in lost):
            sounded = lexicon.pronounce(readable) if lexicon.letters else self.sounded[readable]
        if lexicon.letters:
            return sounded
        voiceless = word.isascii() and not set(word) & set("aeiouy")
        short = len(word) <= (6 if written.isupper() else 3)
        spelt = self.spelt(word) if short or voiceless else ()
        if voiceless or (len(word) <= 3 and written.isupper()):
            return _any_of([spelt, sounded])
        return _any_of([sounded, self.compound(word), spelt])

    def with_ending(self, written: str) -> Pronunciations:
        """A possessive, or the plural of an acronym."""
        match = _ENDING.fullmatch(written)
        phones = next((own for own in _ESSES if self.lexicon.symbols.issuperset(own)), None)
        if not match or not phones or self.lexicon.letters:
            return ()
        ways = []
        for stem in self.word(match[1] or match[3]):
            last = unstressed(stem[-1])
            ending = (
                phones[:2] if last in _HISSES else phones[2:] if last in _VOICELESS else phones[1:2]
            )
            ways.append(stem + ending)
        return tuple(ways)

    def spelt(self, word: str) -> Pronunciations:
        known = self.lexicon.pronunciations
        return _in_turn(known.get(f"{letter}.") or known.get(letter, ()) for letter in word)

    def compound(self, word: str) -> Pronunciations:
        known = self.lexicon.pronunciations
        return _any_of(
            _in_turn([known[word[:cut]][:1], known[word[cut:]][:1]])
            for cut in range(len(word) - _SHORTEST_PART, _SHORTEST_PART - 1, -1)
            if word[:cut] in known and word[cut:] in known
        )[:1]


def _is_in(letter: str, alphabet: Container[str]) -> bool:
    return letter in alphabet or all(c in alphabet for c in unicodedata.normalize("NFD", letter))


def _respelt(word: str, alphabet: Container[str]) -> str:
    """A folded word with plain letters in place of those that the alphabet lacks."""

    def plain(letter: str) -> str:
        if _is_in(letter, alphabet):
            return letter
        if base := _BASE_LETTER.fullmatch(unicodedata.name(letter, "")):
            return base[1].lower()
        parts = _PLAIN.get(letter) or unicodedata.normalize("NFKD", letter).lower()
        return "".join(
            c for c in parts if c in alphabet or unicodedata.category(c) not in ("Mn", "Cf")
        )

    return "".join(map(plain, word))


def _any_of(choices: Iterable[Pronunciations]) -> Pronunciations:
    """The best of each choice, then the second best of each, and so on."""
    mixed = (way for way in chain.from_iterable(zip_longest(*choices)) if way is not None)
    return tuple(dict.fromkeys(mixed))[:_MOST_PRONUNCIATIONS]


def _in_turn(parts: Iterable[Pronunciations], empty: Pronunciations = ()) -> Pronunciations:
    """One part after another. Those ways come first that stray least from each part's best."""
    ranked: Sequence[tuple[int, Pronunciation]] = [(0, ())]
    for ways in parts:
        longer = [(rank + at, said + way) for rank, said in ranked for at, way in enumerate(ways)]
        ranked = sorted(longer, key=lambda pair: pair[0])[:_MOST_PRONUNCIATIONS]
    return (
        tuple(dict.fromkeys(said for _, said in ranked if said)) if ranked != [(0, ())] else empty
    )
