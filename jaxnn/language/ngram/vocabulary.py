"""From text to tokens, with no Python object for each of its millions of words.

Text is UTF-8, and its fields are set off by ASCII white space.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnn.language.ngram.trie import Entries

_NEWLINE = ord("\n")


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
        from jaxnn.language.ngram import kernels

        size = 1 << (2 * len(spellings) + 1).bit_length()
        codes = np.frombuffer(b"\n".join([*spellings, b""]), np.uint8)
        table = cls(np.zeros(size, np.uint64), np.zeros((size, 2), np.int32), codes)
        kernels.hash_words(*table, np.array(tokens, np.int32))
        return table

    def encode(self, text: bytes, unknown: int) -> np.ndarray:
        """The tokens of each line, from START to END."""
        from jaxnn.language.ngram import kernels

        codes = _whole_lines(text)
        tokens = np.empty(len(codes) // 2 + 2 * np.count_nonzero(codes == _NEWLINE) + 1, np.int32)
        return tokens[: kernels.encode(*self, codes, unknown, tokens)].copy()

    def entries(self, text: bytes, order: int) -> tuple[Entries, np.ndarray]:
        """An entry for each line of an ARPA section that is not blank, and where each line starts.

        Only known words and plain decimals that are in range are read. Any other line gets a
        weight of NaN, for the caller to look into.
        """
        from jaxnn.language.ngram import kernels

        codes = _whole_lines(text)
        lines = np.count_nonzero(codes == _NEWLINE)
        tokens, logs = np.empty((order, lines), np.int32), np.zeros((2, lines), np.float32)
        starts = np.empty(lines, np.int64)
        count = kernels.read_entries(*self, codes, tokens, logs, starts)
        return Entries(tokens.T[:count], *logs[:, :count]), starts[:count]


def _whole_lines(text: bytes) -> np.ndarray:
    """The kernels count on a last line break to keep them within bounds."""
    return np.frombuffer(text if text[-1:] in b"\n" else text + b"\n", np.uint8)
