"""From text to tokens, with no Python object for each of its millions of words.

Text is UTF-8, and its fields are set off by ASCII white space.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from jaxnn.language.trie import END, START, Entries, first_slot

_NEWLINE = ord("\n")
_MOST_DIGITS = 17  # More would change no float32.
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_MOST_DIGITS + 1)])
_LN10 = np.log(10)


class Vocabulary(NamedTuple):
    """A hash table of spellings, by open addressing. Make one with `of`.

    >>> Vocabulary.of([b"be", b"to"], [7, 8]).encode(b"to be or\\nbe\\n", unknown=-1).tolist()
    [0, 8, 7, -1, 1, 0, 7, 1]
    """

    keys: np.ndarray  # uint64 [slots]: 0 where a slot is free
    words: np.ndarray  # int32 [slots, 2]: the token, and where its spelling starts in `codes`
    codes: np.ndarray  # uint8: the spellings, each with a line break after it

    @classmethod
    def of(cls, spellings: Sequence[bytes], tokens: Sequence[int]) -> "Vocabulary":
        size = 1 << (2 * len(spellings) + 1).bit_length()
        codes = np.frombuffer(b"\n".join([*spellings, b""]), np.uint8)
        table = cls(np.zeros(size, np.uint64), np.zeros((size, 2), np.int32), codes)
        _fill(*table, np.array(tokens, np.int32))
        return table

    def encode(self, text: bytes, unknown: int) -> np.ndarray:
        """The tokens of each line, from START to END."""
        codes = _whole_lines(text)
        tokens = np.empty(len(codes) // 2 + 2 * np.count_nonzero(codes == _NEWLINE) + 1, np.int32)
        return tokens[: _encode(*self, codes, unknown, tokens)].copy()

    def entries(self, text: bytes, order: int) -> tuple[Entries, np.ndarray]:
        """An entry for each line of an ARPA section that is not blank, and where each line starts.

        Only known words and plain decimals that are in range are read. Any other line gets a
        weight of NaN, for the caller to look into.
        """
        codes = _whole_lines(text)
        lines = np.count_nonzero(codes == _NEWLINE)
        tokens, logs = np.empty((order, lines), np.int32), np.zeros((2, lines), np.float32)
        starts = np.empty(lines, np.int64)
        count = _read_entries(*self, codes, tokens, logs, starts)
        return Entries(tokens.T[:count], *logs[:, :count]), starts[:count]


def _whole_lines(text: bytes) -> np.ndarray:
    """The kernels count on a last line break to keep them within bounds."""
    return np.frombuffer(text if text[-1:] in b"\n" else text + b"\n", np.uint8)


@numba.njit(cache=True, nogil=True, forceinline=True)
def _byte(text: np.ndarray, at: int) -> Any:
    return text[np.uint64(at)]  # A signed index would be tested for being negative.


@numba.njit(cache=True, nogil=True, forceinline=True)
def _is_space(code: Any) -> Any:
    return code <= ord(" ") and (code == ord(" ") or ord("\t") <= code <= ord("\r"))


@numba.njit(cache=True, nogil=True, forceinline=True)
def _skip(text: np.ndarray, at: int) -> int:
    """Where the line's next field, or its end, is."""
    while _is_space(_byte(text, at)) and _byte(text, at) != _NEWLINE:
        at += 1
    return at


@numba.njit(cache=True, nogil=True, forceinline=True)
def _key(text: np.ndarray, start: int) -> tuple[Any, int]:
    """A field's key and end. Up to 7 bytes the key is the field itself, in base 257."""
    key, stop = np.uint64(0), start
    while not _is_space(_byte(text, stop)):
        key = key * np.uint64(257) + np.uint64(_byte(text, stop) + 1)
        stop += 1
    return key | np.uint64(stop - start > 7) << np.uint64(63), stop


@numba.njit(cache=True, nogil=True, forceinline=True)
def _token(
    keys: np.ndarray, words: np.ndarray, codes: np.ndarray, text: np.ndarray, start: int
) -> tuple[int, int]:
    """A field's token, or -1, and its end."""
    key, stop = _key(text, start)
    slot, token = first_slot(key, len(keys)), -1
    while keys[slot] and token < 0:
        if keys[slot] == key:
            at, own = start, words[slot, 1]
            while stop - start > 7 and at < stop and _byte(text, at) == codes[own]:
                at, own = at + 1, own + 1
            if stop - start <= 7 or (at == stop and codes[own] == _NEWLINE):
                token = words[slot, 0]
        slot = (slot + 1) & (len(keys) - 1)
    return token, stop


@numba.njit(cache=True, nogil=True, forceinline=True)
def _decimal(text: np.ndarray, start: int) -> tuple[float, int]:
    """A field like -12.345, or else NaN, and the end of what was read."""
    negative = _byte(text, start) == ord("-")
    at, whole, digits, point = start + negative, 0, 0, -1
    while ord("0") <= _byte(text, at) <= ord("9") or (_byte(text, at) == ord(".") and point < 0):
        if _byte(text, at) == ord("."):
            point = digits
        elif digits < _MOST_DIGITS:
            whole, digits = 10 * whole + _byte(text, at) - ord("0"), digits + 1
        at += 1
    value = whole / _POWERS_OF_TEN[digits - point if point >= 0 else 0]
    plain = (
        digits > 0
        and (digits if point < 0 else point) < _MOST_DIGITS
        and value < 1000
        and _is_space(_byte(text, at))
    )
    return (-value if negative else value) if plain else np.nan, at


@numba.njit(cache=True, nogil=True)
def _fill(keys: np.ndarray, words: np.ndarray, codes: np.ndarray, tokens: np.ndarray) -> None:
    start = 0
    for token in tokens:
        key, stop = _key(codes, start)
        slot = first_slot(key, len(keys))
        while keys[slot]:
            slot = (slot + 1) & (len(keys) - 1)
        keys[slot], words[slot, 0], words[slot, 1] = key, token, start
        while codes[stop] != _NEWLINE:
            stop += 1
        start = stop + 1


@numba.njit(cache=True, nogil=True)
def _encode(
    keys: np.ndarray,
    words: np.ndarray,
    codes: np.ndarray,
    text: np.ndarray,
    unknown: int,
    tokens: np.ndarray,
) -> int:
    at = count = 0
    while at < len(text):
        tokens[count], count, at = START, count + 1, _skip(text, at)
        while _byte(text, at) != _NEWLINE:
            token, at = _token(keys, words, codes, text, at)
            tokens[count], count, at = unknown if token < 0 else token, count + 1, _skip(text, at)
        tokens[count], count, at = END, count + 1, at + 1
    return count


@numba.njit(cache=True, nogil=True)
def _read_entries(
    keys: np.ndarray,
    words: np.ndarray,
    codes: np.ndarray,
    text: np.ndarray,
    tokens: np.ndarray,
    logs: np.ndarray,
    starts: np.ndarray,
) -> int:
    at = row = 0
    while at < len(text):
        at = _skip(text, at)
        if _byte(text, at) != _NEWLINE:
            starts[row] = at
            weight, at = _decimal(text, at)
            plain = weight <= 0
            for column in range(len(tokens)):
                token, at = _token(keys, words, codes, text, _skip(text, at))
                tokens[column, row] = token
                plain &= token >= 0
            at = _skip(text, at)
            if _byte(text, at) != _NEWLINE:
                backoff, at = _decimal(text, at)
                logs[1, row], at = backoff * _LN10, _skip(text, at)
                plain &= _byte(text, at) == _NEWLINE and not np.isnan(backoff)
            logs[0, row], row = weight * _LN10 if plain else np.nan, row + 1
            while _byte(text, at) != _NEWLINE:
                at += 1
        at += 1
    return row
