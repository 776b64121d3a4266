"""A lexicon's entries as one small blob, which opens quickly since words are parsed on demand.

The blob is text compressed with zlib. It has three sections, each with a line for every word: the
sorted keys; their spellings, where they differ; and their pronunciations, a character to a phone.
"""

import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from jaxnn.errors import InputError
from jaxnn.language.lexicon.phones import Pronunciations
from jaxnn.language.text import plain

MOST_BYTES = 100_000_000  # Unpacked: about five million words.
_FIRST_SYMBOL = ord(" ") + 1
_UPPER_CASE = "\t"  # In place of a spelling that is the word in upper case.

Value = TypeVar("Value")
Entries = Mapping[str, Pronunciations]


class _Column(Mapping[str, Value]):
    def __init__(self, words: list[str], lines: list[str], parse: Callable[[str, str], Value]):
        self._words, self._lines, self._parse = words, lines, parse

    def __getitem__(self, word: str) -> Value:
        at = bisect_left(self._words, word)
        if at == len(self._words) or self._words[at] != word:
            raise KeyError(word)
        return self._parse(word, self._lines[at])

    def __iter__(self) -> Iterator[str]:
        return iter(self._words)

    def __len__(self) -> int:
        return len(self._words)


def pack(pronunciations: Entries, spellings: Mapping[str, str], symbols: Sequence[str]) -> bytes:
    """`symbols` lists every phone as it is written."""
    codes = {phone: chr(code) for code, phone in enumerate(symbols, _FIRST_SYMBOL)}
    words = sorted(pronunciations)
    written = [
        {word.upper(): _UPPER_CASE, word: ""}.get(spellings[word], spellings[word])
        for word in words
    ]
    sounds = [
        " ".join("".join(map(codes.__getitem__, one)) for one in pronunciations[word])
        for word in words
    ]
    text = "".join(f"{line}\n" for line in (*words, *written, *sounds)).encode()
    if text.count(b"\n") != 3 * len(words):
        raise InputError("a word that holds a line break cannot be saved")
    if len(text) > MOST_BYTES:
        raise InputError(f"the lexicon is over the limit of {MOST_BYTES:,} bytes")
    return zlib.compress(text, 9)


def unpack(blob: bytes, symbols: Sequence[str]) -> tuple[Entries, Mapping[str, str]]:
    """The pronunciations and spellings that `pack` was given."""
    inflater = zlib.decompressobj()
    try:
        text = inflater.decompress(blob, MOST_BYTES + 1).decode()
    except (zlib.error, UnicodeDecodeError) as error:
        raise InputError(f"the lexicon is damaged ({error})") from error
    count, rest = divmod(text.count("\n"), 3)
    if not inflater.eof or rest or count > len(blob):  # Distinct words take more than a byte each.
        raise InputError(f"the lexicon is damaged, or over the limit of {MOST_BYTES:,} bytes")
    lines = text.split("\n")
    words, written, sounds = (lines[at * count : (at + 1) * count] for at in range(3))
    phones = dict(zip(map(chr, range(_FIRST_SYMBOL, 0xD800)), symbols, strict=False))
    codes = np.frombuffer(" ".join(["", *sounds, ""]).encode("utf-32-le"), np.uint32)
    spaces = codes == ord(" ")
    known = codes.min() >= ord(" ") and codes.max() < _FIRST_SYMBOL + len(phones)
    if not known or (count and (spaces[1:] & spaces[:-1]).any()) or words != sorted(words):
        raise InputError("the lexicon is damaged: its entries do not fit together")

    def pronunciations(word: str, line: str) -> Pronunciations:
        return tuple([tuple(map(phones.__getitem__, one)) for one in line.split(" ")])

    def spelling(word: str, line: str) -> str:
        return word.upper() if line == _UPPER_CASE else line or word

    columns = _Column(words, sounds, pronunciations), _Column(words, written, spelling)
    keys = "\n".join(words)
    return columns if plain(keys) == keys else _with_plain_keys(*columns)


def _with_plain_keys(
    entries: Entries, spellings: Mapping[str, str]
) -> tuple[Entries, Mapping[str, str]]:
    """Older models have keys with invisible characters, or with the dot of İ as an accent."""
    entries, spellings = dict(entries), dict(spellings)
    for word in list(entries):
        if (key := plain(word)) != word:
            entries[key] = tuple(dict.fromkeys(entries.get(key, ()) + entries.pop(word)))
            spellings.setdefault(key, spellings.pop(word))
    return entries, spellings
