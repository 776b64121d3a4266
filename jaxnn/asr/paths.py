"""Exact best paths for utterances of any lengths, in batches of like length."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxnn import hmm

_BATCH = 32
_FRAMES_PER_BATCH = 32768
_FEWEST_FRAMES = 256


class Compact(NamedTuple):
    """A graph renumbered to read only the few units that it uses."""

    graph: hmm.Graph
    units: np.ndarray  # The model's unit for each column that the graph reads.

    @classmethod
    def of(cls, graph: hmm.Graph) -> "Compact":
        units, columns = np.unique(graph.units, return_inverse=True)
        return cls(graph._replace(units=columns.astype(np.int32)), units)


def batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """The indices of `lengths`, in groups of like length that each fill one batch."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    while order:
        size = _batch_size(_bucket(lengths[order[0]], _FEWEST_FRAMES))
        yield order[:size]
        del order[:size]


def best_paths(
    graphs: hmm.Graph | list[hmm.Graph], scores: Sequence[np.ndarray], scale: float
) -> list[np.ndarray | None]:
    """The states of the best path, or None where there is none, for one group from `batches`."""
    size, frames = len(scores), max(map(len, scores))
    width = max(rows.shape[1] for rows in scores)
    if jax.default_backend() != "cpu":  # On a CPU, Viterbi compiles nothing for a new shape.
        frames, width = _bucket(frames, _FEWEST_FRAMES), _bucket(width, 128)
        size = 1 if size == 1 else max(size, _batch_size(frames))
    if isinstance(graphs, list):
        graphs = hmm.stack(graphs + graphs[-1:] * (size - len(graphs)))
    padded, lengths = np.zeros((size, frames, width), np.float32), np.zeros(size, np.int32)
    for item, rows in enumerate(scores):
        np.multiply(rows, np.float32(scale), out=padded[item, : len(rows), : rows.shape[1]])
        lengths[item] = len(rows)
    path = hmm.viterbi(graphs, padded, lengths)
    states, found = np.asarray(path.states), np.isfinite(path.score)
    return [states[item, : len(rows)] if found[item] else None for item, rows in enumerate(scores)]


def _bucket(size: int, smallest: int) -> int:
    return max(smallest, 1 << (size - 1).bit_length())


def _batch_size(frames: int) -> int:
    return max(1, min(_BATCH, _FRAMES_PER_BATCH // frames))
