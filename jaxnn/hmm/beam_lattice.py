"""The pasts of a beam search's tokens, and the best label sequences among them.

A node adds a label to the node before it, or records that a second past met the first and lost by
some margin. Following `previous` alone gives the best path, and each turn to `other` costs its
loss, so a best-first walk backwards finds the sequences in order.
"""

import heapq

import numba
import numpy as np

NODE = np.dtype(
    [("label", np.int32), ("previous", np.int32), ("other", np.int32), ("loss", np.float32)]
)
MERGE = -1  # The label of a node where two pasts meet.
_MOST_VISITS = 2_000_000


def best_sequences(
    lattice: np.ndarray, last: int, count: int, beam: float
) -> list[tuple[tuple[int, ...], float]]:
    """Up to `count` distinct sequences that end at node `last`, each with its loss to the best."""
    labels, ends, losses = _walk(lattice, last, count, float(beam))
    starts = [0, *ends]
    return [(tuple(labels[a:b]), loss) for a, b, loss in zip(starts, ends, losses, strict=False)]


@numba.njit(cache=True, nogil=True)
def _walk(
    lattice: np.ndarray, last: int, count: int, beam: float
) -> tuple[list[int], list[int], list[float]]:
    # A suffix is a label and the number of the suffix after it. Equal suffixes share a number.
    suffixes, numbers = [np.int64(0)], {np.int64(-1): np.int64(0)}
    visited, pending = {np.int64(-1)}, [(0.0, np.int64(last), np.int64(0))]
    labels, ends, losses = [], [], []
    while pending and len(ends) < count and len(visited) < _MOST_VISITS:
        loss, at, suffix = heapq.heappop(pending)
        while (suffix << 32 | (at + 1)) not in visited:
            visited.add(suffix << 32 | (at + 1))
            if at < 0:
                while suffix:
                    labels.append(suffixes[suffix] & 0xFFFFFFFF)
                    suffix = suffixes[suffix] >> 32
                ends.append(len(labels))
                losses.append(loss)
                break
            node = lattice[at]
            if node.label != MERGE:
                key = suffix << 32 | node.label
                if key not in numbers:
                    numbers[key] = len(suffixes)
                    suffixes.append(key)
                suffix = numbers[key]
            elif loss + node.loss <= beam:
                heapq.heappush(pending, (loss + node.loss, np.int64(node.other), suffix))
            at = np.int64(node.previous)
    return labels, ends, losses  # type: ignore[return-value]
