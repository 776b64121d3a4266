"""From text to tokens, with no Python object for each of its millions of words.

Text is UTF-8, and its fields are set off by ASCII white space.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from jaxnn.language.ngram.tokens import END, START
from jaxnn.language.ngram.trie import Entries

_NEWLINE = ord("\n")
_SMALL_TEXT = 50_000  # Bytes. For fewer, a dict is done long before Numba would be imported.


class Vocabulary:
    """The token of each spelling.

    >>> Vocabulary({b"be": 7, b"to": 8}).encode(b"to be or\\nbe\\n", unknown=-1).tolist()
    [0, 8, 7, -1, 1, 0, 7, 1]
    """

    def __init__(self, tokens: Mapping[bytes, int]) -> None:
        self.tokens = tokens

    @cached_property
    def hashed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A hash table for the kernels, by open addressing.

        keys: uint64 [slots], and 0 where a slot is free.
        words: int32 [slots, 2], the token and where its spelling starts in `codes`.
        codes: uint8, the spellings, each with a line break after it.
        """
        from jaxnn.language.ngram import kernels

        size = 1 << (2 * len(self.tokens) + 1).bit_length()
        codes = np.frombuffer(b"\n".join([*self.tokens, b""]), np.uint8)
        table = np.zeros(size, np.uint64), np.zeros((size, 2), np.int32), codes
        kernels.hash_words(*table, np.fromiter(self.tokens.values(), np.int32))
        return table

    def encode(self, text: bytes, unknown: int) -> np.ndarray:
        """The tokens of each line, from START to END."""
        if len(text) < _SMALL_TEXT:
            lines = text.removesuffix(b"\n").split(b"\n") if text else []
            rows = ([self.tokens.get(word, unknown) for word in line.split()] for line in lines)
            return np.array([token for row in rows for token in (START, *row, END)], np.int32)
        from jaxnn.language.ngram import kernels

        codes = _whole_lines(text)
        tokens = np.empty(len(codes) // 2 + 2 * np.count_nonzero(codes == _NEWLINE) + 1, np.int32)
        return tokens[: kernels.encode(*self.hashed, codes, unknown, tokens)].copy()

    def entries(self, text: bytes, order: int) -> tuple[Entries, np.ndarray]:
        """An entry for each line of an ARPA section that is not blank, and where each line starts.

        Only known words and plain decimals that are in range are read. Any other line gets a
        weight of NaN, so that the caller parses it in Python.
        """
        from jaxnn.language.ngram import kernels

        codes = _whole_lines(text)
        lines = np.count_nonzero(codes == _NEWLINE)
        tokens, logs = np.empty((order, lines), np.int32), np.zeros((2, lines), np.float32)
        starts = np.empty(lines, np.int64)
        count = kernels.read_entries(*self.hashed, codes, tokens, logs, starts)
        return Entries(tokens.T[:count], *logs[:, :count]), starts[:count]


def _whole_lines(text: bytes) -> np.ndarray:
    """The text with a final line break, at which the kernels' loops stop."""
    return np.frombuffer(text if text[-1:] in b"\n" else text + b"\n", np.uint8)
