"""Text cut at ASCII white space, with no Python object for each of its millions of fields."""

from typing import Any

import numba
import numpy as np

WORTH_COMPILING = 200_000  # Fewer items are done in Python long before Numba could compile.
_POWERS_OF_TEN = np.array([float(10**power) for power in range(16)])


class Fields:
    """Field `i` is `text[starts[i]:stops[i]]`. Methods take the numbers of the fields wanted.

    >>> fields = Fields(b"-1.5 to be to")
    >>> fields.numbers(np.arange(2)).tolist(), fields.distinct(np.arange(1, 4))
    ([-1.5, nan], ([b'to', b'be'], array([0, 1, 0], dtype=int32)))
    """

    def __init__(self, text: bytes) -> None:
        self.text = text
        self.codes = codes = np.frombuffer(text, np.uint8)
        spaces = (codes == ord(" ")) | (codes - np.uint8(ord("\t")) <= ord("\r") - ord("\t"))
        edges = np.flatnonzero(np.diff(spaces, prepend=True, append=True))
        self.starts, self.stops = edges[0::2], edges[1::2]

    def __len__(self) -> int:
        return len(self.starts)

    def line_firsts(self) -> np.ndarray:
        """The first field of each line that has any."""
        is_first = np.zeros(len(self) + 1, bool)
        is_first[0] = True
        is_first[np.searchsorted(self.starts, np.flatnonzero(self.codes == ord("\n")))] = True
        return np.flatnonzero(is_first[:-1])

    def spellings(self, places: np.ndarray) -> list[bytes]:
        spans = zip(self.starts[places].tolist(), self.stops[places].tolist(), strict=True)
        return [self.text[start:stop] for start, stop in spans]

    def distinct(self, places: np.ndarray) -> tuple[list[bytes], np.ndarray]:
        """The different spellings, in order of appearance, and which of them each field has."""
        if len(places) >= WORTH_COMPILING:
            firsts, which = _distinct(self.codes, self.starts, self.stops, places)
            return self.spellings(firsts), which
        seen: dict[bytes, int] = {}
        numbers = [seen.setdefault(spelling, len(seen)) for spelling in self.spellings(places)]
        return list(seen), np.array(numbers, np.int32)

    def numbers(self, places: np.ndarray) -> np.ndarray:
        """What `float` makes of each field, or NaN."""
        values = np.full(len(places), np.nan)
        if len(self) >= WORTH_COMPILING:
            _read_plain_decimals(self.codes, self.starts, self.stops, places, values)
        rest = np.flatnonzero(np.isnan(values))
        values[rest] = [_number(spelling) for spelling in self.spellings(places[rest])]
        return values


def _number(spelling: bytes) -> float:
    try:
        return float(spelling)
    except ValueError:
        return np.nan


@numba.njit(cache=True, nogil=True)
def first_slot(key: Any, bits: int) -> Any:
    """Where to start looking for a 64-bit key among 2 ** bits slots (Fibonacci hashing)."""
    return np.int64(np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits))


@numba.njit(cache=True, nogil=True)
def _distinct(
    codes: np.ndarray, starts: np.ndarray, stops: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first field with each spelling, and each field's spelling, by open addressing."""

    def same(left: int, right: int) -> bool:
        length = stops[left] - starts[left]
        equal = length == stops[right] - starts[right]
        for offset in range(length if equal else 0):
            equal &= codes[starts[left] + offset] == codes[starts[right] + offset]
        return equal

    bits = 1 + int(np.log2(1.5 * len(places) + 1))
    slots = np.full(1 << bits, -1, np.int32)
    keys = np.empty(len(places), np.uint64)
    firsts = np.empty(len(places), np.int64)
    which = np.empty(len(places), np.int32)
    found = 0
    for index, place in enumerate(places):
        start, length = starts[place], stops[place] - starts[place]
        # Up to 7 bytes, the key is the field itself in base 257. Longer ones set the top bit.
        key = np.uint64(0)
        for offset in range(length):
            key = key * np.uint64(257) + np.uint64(codes[start + offset] + 1)
        key |= np.uint64(length > 7) << np.uint64(63)
        slot = first_slot(key, bits)
        while True:
            known = slots[slot]
            if known < 0:
                keys[found], firsts[found], slots[slot] = key, place, found
                found += 1
                break
            if keys[known] == key and (length <= 7 or same(place, firsts[known])):
                break
            slot = (slot + 1) & (len(slots) - 1)
        which[index] = slots[slot]
    return firsts[:found], which


@numba.njit(cache=True, nogil=True)
def _read_plain_decimals(
    codes: np.ndarray, starts: np.ndarray, stops: np.ndarray, places: np.ndarray, values: np.ndarray
) -> None:
    """Fill in fields like -12.345. Up to 15 digits, one division rounds as `float` does."""
    for index, place in enumerate(places):
        negative = codes[starts[place]] == ord("-")
        whole, digits, point = 0, 0, -1
        for code in codes[starts[place] + negative : stops[place]]:
            if ord("0") <= code <= ord("9"):
                whole, digits = 10 * whole + code - ord("0"), digits + 1
            elif code == ord(".") and point < 0:
                point = digits
            else:
                break
        else:
            if 0 < digits < len(_POWERS_OF_TEN):
                value = whole / _POWERS_OF_TEN[digits - point if point >= 0 else 0]
                values[index] = -value if negative else value
