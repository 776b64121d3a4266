"""The pasts of a beam search's tokens, and the best label sequences among them.

A node adds a label to the node before it, or records that a second past met the first and lost by
some margin. Following `previous` alone gives the best path, and each turn to `other` costs its
loss, so a best-first walk backwards finds the sequences in order.
"""

# Numba infers its own types, and mypy cannot follow them.
# mypy: disable-error-code="assignment, return-value, var-annotated"

import heapq
from itertools import pairwise

import numba
import numpy as np

NODE = np.dtype(
    [("label", np.int32), ("previous", np.int32), ("other", np.int32), ("loss", np.float32)]
)
MERGE = -1  # The label of a node where two pasts meet.
_MOST_VISITS = 2_000_000  # Past these a walk gives what it has found.


def with_room(lattice: np.ndarray, size: int, held: np.ndarray) -> tuple[np.ndarray, int]:
    """The lattice and its size, less the nodes that none of `held` leads to. Renumbers `held`."""
    kept = np.zeros(size + 1, bool)  # The extra place is node -1, the empty past.
    kept[held] = True
    _keep_pasts(lattice, kept)
    nodes, numbers = lattice[:size][kept[:-1]], np.append(kept[:-1].cumsum() - 1, -1)
    for links in nodes["previous"], nodes["other"], held:
        links[:] = numbers[links]
    if 4 * len(nodes) >= size:  # Growing keeps the sweeps rare, and lets any frame fit at last.
        lattice = np.empty(2 * len(lattice), NODE)
    lattice[: len(nodes)] = nodes
    return lattice, len(nodes)


def best_sequences(
    lattice: np.ndarray, ends: np.ndarray, losses: np.ndarray, count: int, beam: float
) -> list[tuple[tuple[int, ...], float]]:
    """Up to `count` distinct sequences with their losses, from nodes `ends` that have `losses`."""
    if count == 1:  # This spares compiling the walk.
        labels, at = [], ends[losses.argmin()]
        while at >= 0:
            label, at, _, _ = lattice[at].item()
            labels.append(label)
        return [(tuple(reversed(labels)), 0.0)]
    near = (losses <= beam) & (losses < np.inf)
    labels, stops, found = _walk(lattice, ends[near], losses[near], count, float(beam))
    spans = pairwise([0, *stops])
    return [(tuple(labels[a:b]), loss) for (a, b), loss in zip(spans, found, strict=True)]


@numba.njit(cache=True, nogil=True)
def _keep_pasts(lattice: np.ndarray, kept: np.ndarray) -> None:
    for at in range(len(kept) - 2, -1, -1):
        if kept[at]:
            kept[lattice[at].previous] = kept[lattice[at].other] = True


@numba.njit(cache=True, nogil=True)
def _walk(
    lattice: np.ndarray, ends: np.ndarray, losses: np.ndarray, count: int, beam: float
) -> tuple[list[int], list[int], list[float]]:
    """The labels of all the sequences in a row, where each one stops there, and its loss."""
    # A suffix is a label and the number of the suffix after it. Equal suffixes share a number.
    suffixes, numbers = [np.int64(0)], {np.int64(-1): np.int64(0)}
    pending = [(np.float64(losses[n]), np.int64(ends[n]), np.int64(0)) for n in range(len(ends))]
    heapq.heapify(pending)
    visited = {np.int64(-1)}  # Pairs of a suffix and a node.
    labels, stops, found = [], [], []
    while pending and len(stops) < count and len(visited) < _MOST_VISITS:
        loss, at, suffix = heapq.heappop(pending)
        while (suffix << 32 | (at + 1)) not in visited:
            visited.add(suffix << 32 | (at + 1))
            if at < 0:
                while suffix:
                    labels.append(suffixes[suffix] & 0xFFFFFFFF)
                    suffix = suffixes[suffix] >> 32
                stops.append(len(labels))
                found.append(loss)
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
    return labels, stops, found
