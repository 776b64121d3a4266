"""Pruned search, on the host, through a prefix tree composed on the fly with an automaton.

A token is a state of the graph and a state of the automaton. Each arc that enters a branch of the
tree knows the range of labels still possible there, so a token is charged at once the best weight
that the automaton gives any of them. Where the automaton's state has no arc in that range, every
label to come must back off, so the token backs off there and then, and merges with its like.
Nothing is composed beforehand, and with a wide beam the result is exact.
"""

from typing import NamedTuple

import numpy as np

from jaxnn.hmm.automaton import Automaton
from jaxnn.hmm.beam_kernel import pass_tokens
from jaxnn.hmm.beam_lattice import best_sequences
from jaxnn.hmm.graph import Graph


class Hypothesis(NamedTuple):
    labels: tuple[int, ...]
    score: float


class BeamSearch:
    """A search over `graph`, whose only null state is state 0, where paths begin.

    `branches` [arcs] gives the row of `ranges` that each arc enters, or -1. A row is a first
    label, one past the last, and 1 if taking the arc emits that first label. An empty range
    leaves the automaton where it is.
    """

    def __init__(
        self, graph: Graph, branches: np.ndarray, ranges: np.ndarray, automaton: Automaton
    ) -> None:
        branches = np.where(ranges[branches, 0] == ranges[branches, 1], -1, branches)
        order = np.lexsort((branches, graph.sources))
        targets, units = np.asarray(graph.targets)[order], np.asarray(graph.units)
        weights = np.asarray(graph.weights, np.float32)[order].view(np.int32)
        # All that a token needs of an arc lies side by side, to cost one cache miss.
        arcs = np.column_stack([targets, units[targets], branches[order], weights])
        offsets = np.searchsorted(np.asarray(graph.sources)[order], np.arange(len(units) + 1))
        self._num_units = int(units.max()) + 1
        self._graph = offsets.astype(np.int32), arcs.astype(np.int32), np.array(graph.final)
        self._ranges = np.array(ranges, np.int32)
        self._automaton = Automaton(*map(np.array, automaton[:-1]), int(automaton.start))

    def __call__(
        self,
        scores: np.ndarray,
        *,
        beam: float,
        max_tokens: int,
        scale: float = 1.0,
        repeat: int = 1,
        num_frames: int | None = None,
        count: int = 1,
        lattice_beam: float = 6.0,
    ) -> list[Hypothesis]:
        """The best `count` distinct label sequences; none if no path that ends was kept.

        Each row of `scores` [rows, units], times `scale`, serves `repeat` of the `num_frames`.
        Only paths within `lattice_beam` of the best are listed. Calls may run in parallel threads.
        """
        frames = len(scores) * repeat if num_frames is None else num_frames
        if scores.ndim != 2 or scores.shape[1] < self._num_units or frames > len(scores) * repeat:
            raise ValueError(
                f"scores of shape {list(scores.shape)} cannot serve {frames} frames of "
                f"{self._num_units} units"
            )
        lattice, last, score = pass_tokens(
            *self._graph,
            self._ranges,
            self._automaton,
            np.ascontiguousarray(scores * np.float32(scale), np.float32),
            repeat,
            frames,
            np.float32(beam),
            max_tokens,
            np.float32(lattice_beam if count > 1 else -1),
        )
        if score == -np.inf:
            return []
        return [
            Hypothesis(labels, score - loss)
            for labels, loss in best_sequences(lattice, last, count, lattice_beam)
        ]
