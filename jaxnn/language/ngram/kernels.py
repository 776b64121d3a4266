"""The loops behind tries, vocabularies and ARPA files. Import them late: Numba loads slowly."""

from typing import Any

import numpy as np

from jaxnn.kernels import kernel
from jaxnn.language.ngram.tokens import END, START

_NEWLINE = ord("\n")
_MOST_DIGITS = 17  # Further digits are beyond the precision of float32.
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_MOST_DIGITS + 1)])
_LN10 = np.log(10)
_MILLION, _LARGEST, _NUMBER_BYTES = 10**6, 1e9, 20  # Logs are written with six decimals.


@kernel
def _first_slot(key: Any, size: int) -> Any:
    """Where to start looking for a 64-bit key among a power of two of slots (Fibonacci hashing)."""
    return np.int64(
        (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) * np.uint64(size)
        >> np.uint64(32)
    )


@kernel
def hash_rows(keys: np.ndarray, slots: np.ndarray) -> None:
    for row, key in enumerate(keys):
        slot = _first_slot(key, len(slots))
        while slots[slot] >= 0:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = row


@kernel
def to_rows(keys: np.ndarray, slots: np.ndarray, wanted: np.ndarray) -> None:
    """Replace each of `wanted` with its row in `keys`, or with -1."""
    for place, key in enumerate(wanted):
        slot = _first_slot(key, len(slots))
        while key >= 0 and slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + 1) & (len(slots) - 1)
        wanted[place] = slots[slot] if key >= 0 else -1


@kernel(forceinline=True)
def _byte(text: np.ndarray, at: int) -> Any:
    return text[np.uint64(at)]  # An unsigned index skips Numba's check for a negative one.


@kernel(forceinline=True)
def _is_space(code: Any) -> Any:
    return code <= ord(" ") and (code == ord(" ") or ord("\t") <= code <= ord("\r"))


@kernel(forceinline=True)
def _skip(text: np.ndarray, at: int) -> int:
    """Where the line's next field, or its end, is."""
    while _is_space(_byte(text, at)) and _byte(text, at) != _NEWLINE:
        at += 1
    return at


@kernel(forceinline=True)
def _key(text: np.ndarray, start: int) -> tuple[Any, int]:
    """A field's hash and end. Hashes of up to 7 bytes are unique; longer ones set the top bit."""
    key, stop = np.uint64(0), start
    while not _is_space(_byte(text, stop)):
        key = key * np.uint64(257) + np.uint64(_byte(text, stop) + 1)
        stop += 1
    return key | np.uint64(stop - start > 7) << np.uint64(63), stop


@kernel(forceinline=True)
def _token(
    keys: np.ndarray, words: np.ndarray, codes: np.ndarray, text: np.ndarray, start: int
) -> tuple[int, int]:
    """A field's token, or -1, and its end."""
    key, stop = _key(text, start)
    slot, token = _first_slot(key, len(keys)), -1
    while keys[slot] and token < 0:
        if keys[slot] == key:
            at, own = start, words[slot, 1]
            while stop - start > 7 and at < stop and _byte(text, at) == codes[own]:
                at, own = at + 1, own + 1
            if stop - start <= 7 or (at == stop and codes[own] == _NEWLINE):
                token = words[slot, 0]
        slot = (slot + 1) & (len(keys) - 1)
    return token, stop


@kernel(forceinline=True)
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


@kernel
def hash_words(keys: np.ndarray, words: np.ndarray, codes: np.ndarray, tokens: np.ndarray) -> None:
    start = 0
    for token in tokens:
        key, stop = _key(codes, start)
        slot = _first_slot(key, len(keys))
        while keys[slot]:
            slot = (slot + 1) & (len(keys) - 1)
        keys[slot], words[slot, 0], words[slot, 1] = key, token, start
        while codes[stop] != _NEWLINE:
            stop += 1
        start = stop + 1


@kernel
def encode(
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


@kernel
def read_entries(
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


@kernel
def _put_decimal(text: np.ndarray, at: int, value: float) -> int:
    """Write a number like -12.345, and return its end."""
    left = round(min(abs(value), _LARGEST) * _MILLION)
    if left and value < 0:
        text[at], at = ord("-"), at + 1
    place = _MILLION
    while place * 10 <= left:
        place *= 10
    while left or place >= _MILLION:
        if place == _MILLION // 10:
            text[at], at = ord("."), at + 1
        text[at], at = ord("0") + left // place, at + 1
        left, place = left % place, place // 10
    return at


@kernel
def write_entries(
    codes: np.ndarray, starts: np.ndarray, tokens: np.ndarray, logs: np.ndarray
) -> np.ndarray:
    """Lines of an ARPA section. Token `i` is `codes[starts[i] : starts[i + 1]]`."""
    size = 2 * _NUMBER_BYTES * len(tokens)
    for token in tokens.flat:
        size += 1 + starts[token + 1] - starts[token]
    text, at = np.empty(size, np.uint8), 0
    for row in range(len(tokens)):
        at = _put_decimal(text, at, logs[0, row])
        for column, token in enumerate(tokens[row]):
            text[at], at = ord(" ") if column else ord("\t"), at + 1
            for code in codes[starts[token] : starts[token + 1]]:
                text[at], at = code, at + 1
        if logs[1, row]:
            text[at] = ord("\t")
            at = _put_decimal(text, at + 1, logs[1, row])
        text[at], at = _NEWLINE, at + 1
    return text[:at]
