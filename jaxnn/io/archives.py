"""Kaldi's archives of matrices and vectors: text, binary and compressed.

Kaldi's own reader allocates whatever a header claims. Here every size is first checked against the
bytes that the file holds.
"""

import re
import struct
from collections.abc import Iterable, Iterator

import numpy as np

_KEY = re.compile(rb"\s*+(\S++)(?:[ \t]|(?=\r?\n))")
_KIND = re.compile(rb"\0B([FD][MV]|CM[23]?) ")
_TEXT = re.compile(rb"[ \t]*+(?:\[([^\]]*+)\]|([^\n]*+))")
_END = re.compile(rb"\s*+\Z")
_SIZED_INT = np.dtype([("size", "u1"), ("value", "<i4")])
_FEWEST_RUNS = 5  # With fewer, the pattern of transition ids could be chance.


def as_binary(matrix: np.ndarray) -> bytes:
    """What follows a key and a space."""
    rows, columns = matrix.shape
    return b"\0BFM " + struct.pack("<bibi", 4, rows, 4, columns) + matrix.astype("<f4").tobytes()


def parse(content: bytes) -> Iterator[tuple[str, np.ndarray]]:
    """Each key and its array. Raises ValueError where the archive is damaged."""
    cursor = _Cursor(content)
    while not cursor.match(_END):
        if not (key := cursor.match(_KEY)):
            raise ValueError("it ends within a key")
        name = key[1].decode()
        yield name, _named(name, cursor)


def parse_at(content: bytes, offset: int, name: str) -> np.ndarray:
    """The array to which a line of an scp file points."""
    if offset >= len(content):
        raise ValueError(f"at {name[:80]!r}: its offset is past the end")
    return _named(name, _Cursor(content, offset))


def are_transition_ids(labels: Iterable[np.ndarray]) -> bool:
    """Whether alignments hold Kaldi's transition ids, and not the pdf ids of `ali-to-pdf`.

    Transition ids count from 1. An HMM state has one for its self-loop, and the next number for
    leaving it. So a run of an id lies beside the next higher id, which never comes twice running.
    """
    frames = np.concatenate([np.zeros(0, np.int64), *map(np.ravel, labels)])
    if not len(frames) or frames.min() < 1:
        return False
    starts = np.flatnonzero(np.diff(frames, prepend=0))
    ids, is_long = frames[starts], np.diff(starts, append=len(frames)) > 1
    leaves = ~np.isin(ids, ids[is_long])
    beside = [np.roll(np.where(leaves, ids, 0), side) == ids + 1 for side in (1, -1)]
    return is_long.sum() >= _FEWEST_RUNS and max(one[is_long].mean() for one in beside) > 0.5


def _named(name: str, cursor: "_Cursor") -> np.ndarray:
    try:
        with np.errstate(all="ignore"):
            return _array(cursor)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"at {name[:80]!r}: {str(error)[:80]}") from error


class _Cursor:
    def __init__(self, content: bytes, at: int = 0) -> None:
        self.content, self.at = content, at

    def match(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        if found := pattern.match(self.content, self.at):
            self.at = found.end()
        return found

    def take(self, dtype: np.dtype | str, *shape: int) -> np.ndarray:
        count, size = int(np.prod(shape, dtype=np.int64)), np.dtype(dtype).itemsize
        if min(shape) < 0 or count * size > len(self.content) - self.at:
            raise ValueError("it claims more than the file holds")
        values = np.frombuffer(self.content, dtype, count, self.at)
        self.at += count * size
        return values.reshape(shape)

    def integers(self, count: int) -> np.ndarray:
        sized = self.take(_SIZED_INT, count)
        if (sized["size"] != 4).any():
            raise ValueError("it is neither a matrix nor a vector")
        return sized["value"].copy()


def _array(cursor: _Cursor) -> np.ndarray:
    if kind := cursor.match(_KIND):
        if kind[1].startswith(b"CM"):
            return _decompressed(cursor, kind[1])
        shape = cursor.integers(2 if kind[1].endswith(b"M") else 1).tolist()
        return cursor.take("<f4" if kind[1].startswith(b"F") else "<f8", *shape).astype(np.float32)
    if cursor.match(re.compile(rb"\0B")):
        return cursor.integers(int(cursor.integers(1)[0]))
    text = cursor.match(_TEXT)
    assert text
    if text[1] is None:
        return np.array(text[2].split(), np.int32)
    rows = [line.split() for line in text[1].splitlines() if line.strip()]
    return np.array(rows if b"\n" in text[1] else text[1].split(), np.float32)


def _decompressed(cursor: _Cursor, kind: bytes) -> np.ndarray:
    least, extent = cursor.take("<f4", 2)
    rows, columns = cursor.take("<i4", 2).tolist()

    def spread(dtype: str, *shape: int) -> np.ndarray:
        codes = cursor.take(dtype, *shape).astype(np.float32)
        return least + codes * (extent / np.float32(np.iinfo(dtype).max))

    if kind != b"CM":
        return spread("<u2" if kind == b"CM2" else "u1", rows, columns)
    # Each column's bytes run linearly between its 0th, 25th, 75th and 100th percentiles.
    percentiles, codes = spread("<u2", columns, 4), cursor.take("u1", columns, rows)
    matrix = np.empty((rows, columns), np.float32)
    for column in range(columns):
        matrix[:, column] = np.interp(codes[column], [0, 64, 192, 255], percentiles[column])
    return matrix
