"""Pronunciations for out-of-vocabulary (OOV) tokens: by rule where possible, and else by G2P."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import chain, zip_longest
from typing import TYPE_CHECKING

from jaxnn.language.lexicon.dictionary import Dictionary
from jaxnn.language.lexicon.phones import Pronunciation, Pronunciations, unstressed
from jaxnn.language.text import JOINTS, fold, is_punctuation, is_tag, numerals, plain, strip
from jaxnn.language.text.abbreviations import expansions

if TYPE_CHECKING:  # G2P needs JAX, and reading a lexicon does not.
    from jaxnn.language.lexicon.g2p import G2P

_MOST_PRONUNCIATIONS = 32  # Of a token. A date has nearly this many readings.
_MOST_OF_A_PART = 12  # Of a word or a number in it, unless that has more readings.
_MOST_BEGINNINGS, _MOST_SAMPLED = 6, 300  # For a cut-off word, and the entries they come from.
_LONGEST_TOKEN = 200
_SHORTEST_PART = 4  # Of a compound that is written as one word.
_LEADING_SIGN = re.compile(r"(?<![-.])(-?\.|[-–])$")
_CUT_OFF = re.compile(r"\W*([^\W\d_][\w']*)(--|[-‐‑–—])[^-\w]*")
_CAMEL_CASE = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_ENDING = re.compile(r"(.+)('[sS])|([A-Z]{2,})(s)")
_BASE_LETTER = re.compile(
    r"LATIN SMALL (?:LETTER|LIGATURE) (?:DOTLESS )?([A-Z]|AE|OE)(?: WITH .*)?"
)
_PLAIN = {"ß": "ss", "þ": "th", "ð": "th", "ŋ": "ng", "ʼ": "'"}
_SIBILANTS = {"S", "Z", "SH", "ZH", "CH", "JH", "s", "z", "ʃ", "ʒ", "tʃ", "dʒ"}
_VOICELESS = {"P", "T", "K", "F", "TH", "p", "t", "k", "f", "θ"}
_S_ENDINGS = ("IH0", "Z", "S"), ("IH", "Z", "S"), ("ɪ", "z", "s")  # In ARPAbet and in IPA.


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


def other_readings(lexicon: Dictionary, token: str, after_number: bool) -> Pronunciations:
    """What a known token may also be: an abbreviation, or the start of a longer word."""
    cut = None if token.isalnum() else _CUT_OFF.fullmatch(token)
    if cut and cut[2] in "-‐‑" and fold(token) not in lexicon.pronunciations:
        return _beginnings(lexicon, fold(cut[1]))
    if (phrases := expansions(token, after_number)) and lexicon.is_english:
        return _any_of(_in_turn(map(lexicon.look_up, phrase.split())) for phrase in phrases)
    return ()


def _beginnings(lexicon: Dictionary, letters: str) -> Pronunciations:
    """The commonest first phones of the words that start with `letters`.

    Letters are not aligned to phones, so each word gives the same share of its phones as `letters`
    is of its spelling, rounded both up and down.
    """
    words = [] if lexicon.letters else lexicon.words_starting(letters)
    counts: Counter[Pronunciation] = Counter()
    for word in words[:: 1 + len(words) // _MOST_SAMPLED]:
        phones = lexicon.pronunciations[word][0]
        length = len(phones) * len(letters) / len(word)
        counts.update({phones[: max(1, cut(length))]: 1 for cut in (math.ceil, math.floor)})
    return tuple(phones for phones, _ in counts.most_common(_MOST_BEGINNINGS))


def _read(
    lexicon: Dictionary,
    tokens: Sequence[str],
    alphabet: str,
    network: Callable[[Iterable[str]], dict[str, Pronunciations]] | None,
) -> dict[str, Pronunciations]:
    reader = _Reader(lexicon, alphabet)
    if network:  # A first pass collects the words that need G2P, so that they run as one batch.
        for token in tokens:
            reader.token(token)
        reader.sounded |= network(list(reader.sounded))
    return {token: found for token in tokens if (found := reader.token(token))}


def _unknown(lexicon: Dictionary, tokens: Iterable[str]) -> list[str]:
    return [
        token
        for token in dict.fromkeys(tokens)
        if strip(token) and len(token) <= _LONGEST_TOKEN and not is_tag(token)
        if not lexicon.look_up(token)
    ]


class _Reader:
    """Each method gives the pronunciations of some text, or none."""

    def __init__(self, lexicon: Dictionary, alphabet: str) -> None:
        self.lexicon = lexicon
        # G2P's answer for each word. Reading a missing word records that it is wanted.
        self.sounded: dict[str, Pronunciations] = defaultdict(tuple)
        self.alphabet = lexicon.letters or set(alphabet)

    def token(self, token: str) -> Pronunciations:
        token = plain(token)
        text = strip(token)
        cut = _CUT_OFF.fullmatch(token)
        if cut and (beginnings := _beginnings(self.lexicon, fold(cut[1]))):
            return _any_of([beginnings, self.by_g2p(_respelt(fold(cut[1]), self.alphabet))])
        if not text or not self.lexicon.is_english:
            return _in_turn(self.word(strip(part)) for part in JOINTS.split(text) if strip(part))
        start = token.index(text)
        if sign := (text[0].isdigit() or text[0] in "$£€") and _LEADING_SIGN.search(token[:start]):
            text = sign[0] + text
        pieces = _in_turn(_any_of(map(self.phrase, piece)) for piece in numerals.spoken(text))
        said_in_full = _any_of(map(self.phrase, expansions(token)))
        return tuple(dict.fromkeys(said_in_full + pieces))[:_MOST_PRONUNCIATIONS]

    def phrase(self, phrase: str) -> Pronunciations:
        words = (word for word in phrase.split() if strip(word))
        return _in_turn(map(self.word, words), empty=((),))

    def word(self, written: str) -> Pronunciations:
        lexicon, word = self.lexicon, _respelt(fold(written), self.alphabet)
        if known := lexicon.look_up(written) or lexicon.look_up(word):
            return known
        if lexicon.is_english and (found := self.with_ending(written)):
            return found
        if len(parts := _CAMEL_CASE.split(written)) > 1:
            return _in_turn(map(self.word, parts))
        sounded = self.by_g2p(word)
        if lexicon.letters:
            return sounded
        no_vowel = word.isascii() and not set(word) & set("aeiouy")
        short = len(word) <= (6 if written.isupper() else 3)
        spelt = self.spelt(word) if short or no_vowel else ()
        if no_vowel or (len(word) <= 3 and written.isupper()):
            return _any_of([spelt, sounded])
        return _any_of([sounded, self.compound(word), spelt])

    def by_g2p(self, word: str) -> Pronunciations:
        """A few letters outside the alphabet are skipped. Many, or a digit, leave no guess."""
        readable = "".join(c for c in word if _is_in(c, self.alphabet))
        lost = [c for c in word if not _is_in(c, self.alphabet) and not is_punctuation(c)]
        if 2 * len(lost) >= len(readable) or any(c.isnumeric() for c in lost):
            return ()
        return self.lexicon.look_up(readable) if self.lexicon.letters else self.sounded[readable]

    def with_ending(self, written: str) -> Pronunciations:
        """A possessive, or the plural of an acronym."""
        match = _ENDING.fullmatch(written)
        phones = next((own for own in _S_ENDINGS if self.lexicon.symbols.issuperset(own)), None)
        if not match or not phones or self.lexicon.letters:
            return ()
        found = []
        for stem in self.word(match[1] or match[3]):
            last = unstressed(stem[-1])
            ending = (
                phones[:2]
                if last in _SIBILANTS
                else phones[2:]
                if last in _VOICELESS
                else phones[1:2]
            )
            found.append(stem + ending)
        return tuple(found)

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

    def simpler(letter: str) -> str:
        if _is_in(letter, alphabet):
            return letter
        if base := _BASE_LETTER.fullmatch(unicodedata.name(letter, "")):
            return base[1].lower()
        parts = _PLAIN.get(letter) or unicodedata.normalize("NFKD", letter).lower()
        return "".join(
            c for c in parts if c in alphabet or unicodedata.category(c) not in ("Mn", "Cf")
        )

    return "".join(map(simpler, word))


def _any_of(choices: Iterable[Pronunciations]) -> Pronunciations:
    """The best pronunciation of each choice, then the second best of each, and so on."""
    choices = list(choices)
    mixed = (one for one in chain.from_iterable(zip_longest(*choices)) if one is not None)
    return tuple(dict.fromkeys(mixed))[: max(_MOST_OF_A_PART, len(choices))]


def _in_turn(parts: Iterable[Pronunciations], empty: Pronunciations = ()) -> Pronunciations:
    """The parts said one after another, ordered by the sum of their pronunciations' ranks.

    Where there is nothing to say, the result is `empty`.
    """
    ranked: Sequence[tuple[int, Pronunciation]] = [(0, ())]
    for part in parts:
        longer = [(rank + at, said + one) for rank, said in ranked for at, one in enumerate(part)]
        ranked = sorted(longer, key=lambda pair: pair[0])[:_MOST_PRONUNCIATIONS]
    if ranked == [(0, ())]:
        return empty
    return tuple(dict.fromkeys(said for _, said in ranked if said))
