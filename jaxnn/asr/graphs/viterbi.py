"""Exact best paths for utterances of any lengths, in batches of like length."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from jaxnn import hmm
from jaxnn.streams import packed

_BATCH, _SECONDS = 32, 80.0

T = TypeVar("T")


class Compact(NamedTuple):
    """A graph renumbered to read only the few units that it uses."""

    graph: hmm.Graph
    units: np.ndarray  # The model's unit for each column that the graph reads.

    @classmethod
    def of(cls, graph: hmm.Graph) -> "Compact":
        units, columns = np.unique(graph.units, return_inverse=True)
        return cls(graph._replace(units=columns.astype(np.int32)), units)


def batches(lengths: Sequence[int], room: int = 32768) -> Iterator[list[int]]:
    """The indices of `lengths`, in groups of like length that fit in `room` once they are padded.

    >>> list(batches([2, 9, 3, 3], room=8))
    [[1], [2, 3], [0]]
    """
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    while order:
        size = max(1, min(_BATCH, room // max(1, lengths[order[0]])))
        yield order[:size]
        del order[:size]


def in_batches(items: Iterable[T], seconds: Callable[[T], float]) -> Iterator[list[T]]:
    """Consecutive items, few enough that the network can work on the next batch meanwhile."""
    return packed(items, lambda item: max(seconds(item), _SECONDS / _BATCH), _SECONDS)


def best_paths(
    graphs: hmm.Graph | list[hmm.Graph], scores: Sequence[np.ndarray], scale: float
) -> list[np.ndarray | None]:
    """The states of the best path, or None where there is none, for each of a batch."""
    size, frames = len(scores), max(map(len, scores))
    width = max(rows.shape[1] for rows in scores)
    if isinstance(graphs, list):
        graphs = hmm.stack(graphs)
    padded, lengths = np.empty((size, frames, width), np.float32), np.zeros(size, np.int32)
    for item, rows in enumerate(scores):
        np.multiply(rows, np.float32(scale), out=padded[item, : len(rows), : rows.shape[1]])
        lengths[item] = len(rows)
    path = hmm.viterbi(graphs, padded, lengths)
    states, found = np.asarray(path.states), np.isfinite(path.score)
    return [states[item, : len(rows)] if found[item] else None for item, rows in enumerate(scores)]
