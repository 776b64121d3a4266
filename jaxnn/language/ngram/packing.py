"""An n-gram's tables in a fifth of their size, for a model that ships. They unpack on first use.

Keys become the gaps between them, and logs are rounded. Each column is then stored one byte of its
numbers at a time, which puts like beside like, and compressed with zlib.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jaxnn.errors import InputError
from jaxnn.language.ngram.trie import Table, pack

MOST_ENTRIES = 50_000_000  # Of one order.
_STEP = 1 / 16  # To which logs are rounded. That changes a probability by 3% at most.
_TYPES = "<u8", "<f2", "<f2"  # Of a table's columns.


def packed(tables: Sequence[Table]) -> dict[str, np.ndarray]:
    """One array of bytes for each order above the first."""
    blobs = {}
    for order, table in enumerate(tables[1:], 2):
        if len(table.keys) > MOST_ENTRIES:
            raise InputError(f"over {MOST_ENTRIES:,} n-grams of one order cannot be packed")
        gaps = np.diff(table.histories * len(tables[0].keys) + table.tokens, prepend=0)
        logs = (_STEP * np.round(column / _STEP) for column in table[1:])
        columns = zip((gaps, *logs), _TYPES, strict=True)
        planes = (one.astype(kind)[:, None].view(np.uint8).T.tobytes() for one, kind in columns)
        blobs[f"{order}.packed"] = np.frombuffer(zlib.compress(b"".join(planes)), np.uint8)
    return blobs


def unpacked(arrays: Mapping[str, np.ndarray], num_tokens: int) -> Iterator[Table]:
    """The tables that `packed` was given, from the second order up."""
    ends = np.cumsum([np.dtype(kind).itemsize for kind in _TYPES])
    for order in range(2, 2 + sum(name.endswith(".packed") for name in arrays)):
        try:
            blob = arrays[f"{order}.packed"].tobytes()
            content = zlib.decompressobj().decompress(blob, MOST_ENTRIES * int(ends[-1]))
            planes = np.frombuffer(content, np.uint8).reshape(ends[-1], -1)
        except (KeyError, ValueError, zlib.error) as error:
            raise InputError(f"the n-gram is damaged ({error})") from error
        gaps, *logs = (
            np.stack(list(own), axis=1).view(kind).ravel()
            for own, kind in zip(np.split(planes, ends[:-1]), _TYPES, strict=True)
        )
        keys = pack(*np.divmod(gaps.cumsum().view(np.int64), num_tokens))
        yield Table(keys, *(column.astype(np.float32) for column in logs))
