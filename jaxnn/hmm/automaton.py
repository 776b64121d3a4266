"""A deterministic automaton over integer labels, with back-off: n-grams and grammars alike."""

from typing import NamedTuple

import numpy as np


class Automaton(NamedTuple):
    """Arcs sorted by state and then by label, with at most one for each label at a state.

    A label with no arc at a state is looked up again at `backoff[state]`, at the cost of
    `backoff_weights[state]`. Where `backoff` is -1 such a label is impossible. Weights are
    natural logs of probabilities.
    """

    offsets: np.ndarray  # int32 [states + 1]: a state's arcs are offsets[state]:offsets[state + 1]
    labels: np.ndarray  # int32 [arcs]
    targets: np.ndarray  # int32 [arcs]
    weights: np.ndarray  # float32 [arcs]
    backoff: np.ndarray  # int32 [states]
    backoff_weights: np.ndarray  # float32 [states]
    final: np.ndarray  # float32 [states]: the weight of ending here, back-off included, or -inf
    start: int

    @property
    def num_states(self) -> int:
        return len(self.final)

    def successors(self, state: int) -> dict[int, tuple[int, float]]:
        """The target and weight of every label that is possible at `state`."""
        found: dict[int, tuple[int, float]] = {}
        cost = 0.0
        while state >= 0:
            for arc in range(self.offsets[state], self.offsets[state + 1]):
                step = int(self.targets[arc]), cost + float(self.weights[arc])
                found.setdefault(int(self.labels[arc]), step)
            cost += float(self.backoff_weights[state])
            state = int(self.backoff[state])
        return {label: step for label, step in found.items() if step[1] > -np.inf}

    def weigh(self, states: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The weight of each label at its state, with any back-off. All must be possible."""
        weights, states = np.zeros(len(states)), np.array(states)
        left = np.arange(len(states))
        while len(left):
            low, end = self.offsets[states[left]], self.offsets[states[left] + 1]
            high = end
            while (searching := low < high).any():  # A binary search of each state's arcs.
                middle = (low + high) // 2
                above = searching & (self.labels.take(middle, mode="clip") < labels[left])
                low, high = np.where(above, middle + 1, low), np.where(above, high, middle)
            found = (low < end) & (self.labels.take(low, mode="clip") == labels[left])
            weights[left[found]] += self.weights[low[found]]
            left = left[~found]
            weights[left] += self.backoff_weights[states[left]]
            states[left] = self.backoff[states[left]]
        return weights

    def relabelled(self, old: np.ndarray) -> "Automaton":
        """The automaton in which label `i` acts as label `old[i]` does here."""
        arcs, labels = matches(self.labels, old)
        offsets = np.searchsorted(arcs, self.offsets)
        sources = np.repeat(np.arange(self.num_states), np.diff(offsets))
        order = np.argsort(sources * len(old) + labels)
        return self._replace(
            offsets=offsets.astype(np.int32),
            labels=labels[order].astype(np.int32),
            targets=self.targets[arcs[order]],
            weights=self.weights[arcs[order]],
        )


def matches(keys: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of indices at which `keys` and `others` are equal, in order.

    >>> np.transpose(matches(np.array([7, 3, 5]), np.array([5, 7, 5]))).tolist()
    [[0, 1], [2, 0], [2, 2]]
    """
    order = np.argsort(others, kind="stable")
    starts = np.searchsorted(others[order], keys)
    counts = np.searchsorted(others[order], keys, "right") - starts
    own = np.repeat(np.arange(len(keys)), counts)
    return own, order[np.arange(len(own)) + (starts + counts - counts.cumsum())[own]]
