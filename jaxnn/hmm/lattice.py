"""A word lattice: the likely paths of a search, with the times and the scores of their words."""

# Numba infers its own types, and mypy cannot follow them.
# mypy: disable-error-code="assignment, return-value, var-annotated"

import heapq
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxnn.kernels import kernel

NO_LABEL = -1  # That of a pause, and of the arcs that end a sentence.
_MOST_VISITS = 2_000_000  # Past these, the search for the N best gives what it has found.


class Hypothesis(NamedTuple):
    labels: tuple[int, ...]
    score: float


@dataclass(frozen=True, eq=False)
class Lattice:
    """An acyclic graph from its first node to its last. Nodes are in order of time.

    A path's score is the sum of its arcs' `acoustic` and `language` scores, as natural logs.

    >>> lattice = Lattice.of([0, 4, 9], [0, 0, 1], [1, 1, 2], [7, 8, 9], [-1, -3, -2], [0, 0, -1])
    >>> lattice.n_best(5)
    [Hypothesis(labels=(7, 9), score=-4.0), Hypothesis(labels=(8, 9), score=-6.0)]
    """

    times: np.ndarray  # [nodes]
    sources: np.ndarray  # [arcs]
    targets: np.ndarray  # [arcs], ascending
    labels: np.ndarray  # [arcs]: an index into `words`, or NO_LABEL.
    acoustic: np.ndarray  # [arcs]
    language: np.ndarray  # [arcs]
    words: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        times: np.ndarray,
        sources: np.ndarray,
        targets: np.ndarray,
        labels: np.ndarray,
        acoustic: np.ndarray,
        language: np.ndarray,
        words: tuple[str, ...] = (),
    ) -> "Lattice":
        """From arcs in any order. Of those with the same ends and label, the best is kept."""
        numbers = np.array([sources, targets, labels], np.int64)
        scores = np.array([acoustic, language], np.float64)
        order = np.lexsort((-scores.sum(axis=0), numbers[2], numbers[0], numbers[1]))
        order = order[np.diff(numbers[:, order], prepend=-2).any(axis=0)]
        sources, targets, labels = (row[order] for row in numbers)
        return cls(
            np.asarray(times), sources, targets, labels, scores[0, order], scores[1, order], words
        )

    def relabelled(self, labels: np.ndarray) -> "Lattice":
        """The lattice in which label `i` has become `labels[i]`."""
        renamed = np.where(self.labels == NO_LABEL, NO_LABEL, labels[self.labels])
        return replace(self, labels=renamed)

    def best_path(self) -> np.ndarray:
        """The arcs of the best path, in order."""
        if self._is_one_path():
            return np.arange(len(self.targets))
        scores = self.acoustic + self.language
        reaching = _forward(self.sources, self.targets, scores, False)[self.sources] + scores
        firsts = np.searchsorted(self.targets, np.arange(len(self.times) + 1))
        node, path = len(self.times) - 1, []
        while node:
            path.append(firsts[node] + reaching[firsts[node] : firsts[node + 1]].argmax())
            node = self.sources[path[-1]]
        return np.array(path[::-1])

    def n_best(self, count: int) -> list[Hypothesis]:
        """Up to `count` distinct sequences of labels, the best first."""
        scores = self.acoustic + self.language
        if count == 1 or self._is_one_path():
            path = self.best_path()
            labels = tuple(label for label in self.labels[path].tolist() if label != NO_LABEL)
            return [Hypothesis(labels, float(scores[path].sum()))]
        forward = _forward(self.sources, self.targets, scores, False)
        firsts = np.searchsorted(self.targets, np.arange(len(self.times) + 1))
        margins = forward[self.targets] - forward[self.sources] - scores
        found = _best_sequences(firsts, self.sources, self.labels, margins, count)
        return [Hypothesis(tuple(labels), float(forward[-1] - loss)) for labels, loss in found]

    def posteriors(self, scale: float = 1.0) -> np.ndarray:
        """For each arc, the probability of the paths through it. Scores count `scale` times."""
        scores, last = scale * (self.acoustic + self.language), len(self.times) - 1
        forward = _forward(self.sources, self.targets, scores, True)
        order = np.argsort(-self.sources, kind="stable")
        turned = last - self.targets[order], last - self.sources[order], scores[order]
        backward = _forward(*turned, True)[::-1]
        return np.exp(forward[self.sources] + scores + backward[self.targets] - forward[-1])

    def _is_one_path(self) -> bool:
        """Such a lattice needs no kernel, which spares a first run their compilation."""
        return len(self.targets) == len(self.times) - 1


@kernel
def _forward(
    sources: np.ndarray, targets: np.ndarray, scores: np.ndarray, summed: bool
) -> np.ndarray:
    """For each node, the score of the best path to it, or the log sum over all those paths."""
    totals = np.full(targets[-1] + 1, -np.inf)
    totals[0] = 0
    for arc in range(len(targets)):
        held, score = totals[targets[arc]], totals[sources[arc]] + scores[arc]
        totals[targets[arc]] = np.logaddexp(held, score) if summed else max(held, score)
    return totals


@kernel
def _best_sequences(
    firsts: np.ndarray, sources: np.ndarray, labels: np.ndarray, margins: np.ndarray, count: int
) -> list[tuple[list[int], float]]:
    """A* search from the last node back. An arc's margin is what taking it loses to the best."""
    # A suffix is a label and the number of the suffix after it. Equal suffixes share a number.
    suffixes, numbers = [np.int64(0)], {np.int64(-1): np.int64(0)}
    pending = [(0.0, np.int64(len(firsts) - 2), np.int64(0), np.int64(NO_LABEL))]
    visited = {np.int64(-1)}  # Pairs of a suffix and a node.
    found = [([np.int64(0)], 0.0)][:0]  # An empty list whose type Numba can tell.
    while pending and len(found) < count and len(visited) < _MOST_VISITS:
        loss, node, suffix, label = heapq.heappop(pending)
        if label != NO_LABEL:
            key = suffix << 32 | label
            if key not in numbers:
                numbers[key] = len(suffixes)
                suffixes.append(key)
            suffix = numbers[key]
        if (suffix << 32 | node) in visited:
            continue
        visited.add(suffix << 32 | node)
        for arc in range(firsts[node], firsts[node + 1]):
            heapq.heappush(pending, (loss + margins[arc], sources[arc], suffix, labels[arc]))
        if node == 0:
            sequence = []
            while suffix:
                sequence.append(suffixes[suffix] & 0xFFFFFFFF)
                suffix = suffixes[suffix] >> 32
            found.append((sequence, loss))
    return found
