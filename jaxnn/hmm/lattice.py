"""A word lattice: the likely paths of a search, with the times and the scores of their words."""

# Numba infers its own types, and mypy cannot follow them.
# mypy: disable-error-code="arg-type, assignment, misc, return-value, var-annotated"

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxnn.errors import InputError
from jaxnn.hmm.consensus import Slot, TimedWord, confusion_network, merged, to_graphviz
from jaxnn.kernels import kernel

NO_LABEL = -1  # That of a pause, and of the arcs that end a sentence.
_MOST_VISITS = 2_000_000  # Past these, the search for the N best gives what it has found.


class Hypothesis(NamedTuple):
    labels: tuple[int, ...]
    score: float


class Sentence(NamedTuple):
    text: str
    score: float


@dataclass(frozen=True, eq=False)
class Lattice:
    """An acyclic graph from its first node to its last. Nodes are in order of time.

    A path's score is the sum of its arcs' `acoustic` and `language` scores, as natural logs. Where
    a method takes a `scale`, scores count so many times: under 1, the posteriors are flatter.

    >>> arcs = [0, 0, 1], [1, 1, 2], [0, 1, 2], [-1, -3, -2], [0, 0, -1]
    >>> lattice = Lattice.of([0, 0.4, 0.9], *arcs, words=("wait", "weight", "here"))
    >>> lattice.sentences(5)
    [Sentence(text='wait here', score=-4.0), Sentence(text='weight here', score=-6.0)]
    >>> [(hit.start, hit.end, round(hit.posterior, 2)) for hit in lattice.find("weight here")]
    [(0.0, 0.9, 0.12)]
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

    @classmethod
    def joined(cls, lattices: Iterable["Lattice"]) -> "Lattice":
        """The lattices of an utterance's segments, one after another. None give no words."""
        numbers: dict[str, int] = {}
        times, arcs, size = [np.zeros(1)], [], 1
        for one in lattices:
            own = [numbers.setdefault(word, len(numbers)) for word in one.words]
            labels = np.array([*own, NO_LABEL])[one.labels]
            arcs.append(_empty_arc(size - 1))
            arcs.append(
                (one.sources + size, one.targets + size, labels, one.acoustic, one.language)
            )
            times.append(one.times)
            size += len(one.times)
        columns = map(np.concatenate, zip(*arcs, _empty_arc(size - 1), strict=True))
        return cls(np.concatenate([*times, times[-1][-1:]]), *columns, words=tuple(numbers))

    def __repr__(self) -> str:
        sizes = f"{len(self.times)} nodes, {len(self.labels)} arcs, {len(self.words)} words"
        return f"Lattice({sizes}, from {self.times[0]:g} to {self.times[-1]:g})"

    def relabelled(self, labels: np.ndarray) -> "Lattice":
        """The lattice in which label `i` has become `labels[i]`."""
        renamed = np.where(self.labels == NO_LABEL, NO_LABEL, labels[self.labels])
        return replace(self, labels=renamed)

    def best_scores(self) -> np.ndarray:
        """For each node, the score of the best path to it."""
        return _forward(self.sources, self.targets, self.acoustic + self.language, False)

    def best_path(self) -> np.ndarray:
        """The arcs of the best path, in order."""
        if self._is_one_path():
            return np.arange(len(self.targets))
        reaching = self.best_scores()[self.sources] + (self.acoustic + self.language)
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
        forward = self.best_scores()
        firsts = np.searchsorted(self.targets, np.arange(len(self.times) + 1))
        margins = forward[self.targets] - forward[self.sources] - scores
        found = _best_sequences(firsts, self.sources, self.labels, margins, count)
        return [Hypothesis(tuple(labels), float(forward[-1] - loss)) for labels, loss in found]

    def posteriors(self, scale: float = 1.0) -> np.ndarray:
        """For each arc, the probability of the paths through it. Scores count `scale` times."""
        scores, forward, backward = self._totals(scale)
        return np.exp(forward[self.sources] + scores + backward[self.targets])

    def thinned(self, seconds: float = 0.2) -> "Lattice":
        """A smaller lattice with the same best path, and fewer timings of the same words.

        For each word and each stretch of so many `seconds`, the nodes of its best path stay.
        """
        scores, forward, backward = self._totals(1.0, summed=False)
        order = np.argsort(-(forward[self.sources] + scores + backward[self.targets]))
        stretches = (self.times[self.sources] + self.times[self.targets]) // (2 * seconds)
        keys = stretches.astype(np.int64) << 32 | self.labels + 1
        best = np.append(order[np.unique(keys[order], return_index=True)[1]], self.best_path())
        kept = np.zeros(len(self.times), bool)
        for near, far in (self.sources, self.targets), (self.targets, self.sources):
            # Each node's neighbour on its best path, first forwards and then backwards.
            nodes, firsts = np.unique(near[order], return_index=True)
            onward = dict(zip(nodes.tolist(), far[order[firsts]].tolist(), strict=True))
            for node in far[best].tolist():
                kept[node] = True
                while (node := onward.pop(node, None)) is not None:
                    kept[node] = True
        arcs, numbers = kept[self.sources] & kept[self.targets], kept.cumsum() - 1
        ends = numbers[self.sources[arcs]], numbers[self.targets[arcs]]
        rest = (column[arcs] for column in (self.labels, self.acoustic, self.language))
        return Lattice(self.times[kept], *ends, *rest, words=self.words)

    def sentences(self, count: int) -> list[Sentence]:
        """The N-best list: up to `count` different texts, the best first."""
        return [
            Sentence(" ".join(self.words[label] for label in labels), score)
            for labels, score in self.n_best(count)
        ]

    def best_words(self, scale: float = 1.0) -> list[TimedWord]:
        """The best path. A word's posterior is that of all paths that say it at its midpoint."""
        posteriors, path = self.posteriors(scale), self.best_path()
        (starts, ends), found = self.times.round(6)[[self.sources, self.targets]], []
        for arc in path[self.labels[path] != NO_LABEL]:
            word, middle = self.words[self.labels[arc]], (starts[arc] + ends[arc]) / 2
            same = self._arcs_of[word.casefold()]
            total = posteriors[same[(starts[same] <= middle) & (middle < ends[same])]].sum()
            found.append(
                TimedWord(word, float(starts[arc]), float(ends[arc]), min(float(total), 1))
            )
        return found

    def word_posteriors(self, scale: float = 1.0) -> list[TimedWord]:
        """Every word that some path says, once for each place, in order of time."""
        return merged(arc for arc in self._timed_arcs(scale) if arc.word)

    def find(self, *phrases: str, scale: float = 1.0) -> list[TimedWord]:
        """Each place where some path says one of the words or phrases, in order of time.

        Letter case does not count, and a phrase may have pauses in it.
        """
        split = {phrase: phrase.casefold().split() for phrase in phrases}
        possible = [one for one, own in split.items() if own and self._arcs_of.keys() >= set(own)]
        if not possible:
            return []
        totals = self._totals(scale)
        return merged(
            TimedWord(phrase, round(start, 6), round(end, 6), posterior)
            for phrase in possible
            for start, end, posterior in self._places(split[phrase], *totals)
        )

    def confusion_network(self, scale: float = 1.0) -> list[Slot]:
        """The words that compete for each place. Every path is one choice from each slot."""
        ends = self.sources.tolist(), self.targets.tolist()
        return confusion_network(self.times, *ends, self._timed_arcs(scale))

    def oracle_errors(self, reference: str | Sequence[str]) -> int:
        """The fewest word errors of any path against these words. Letter case does not count."""
        words = reference.split() if isinstance(reference, str) else reference
        wanted = np.array([word.casefold() for word in words], str)
        steps, last_use = np.arange(len(wanted) + 1), np.zeros(len(self.times), int)
        np.maximum.at(last_use, self.sources, np.arange(len(self.sources)))
        rows = {0: steps}  # For a node: the fewest errors against each prefix of the reference.
        columns = self.sources.tolist(), self.targets.tolist(), self.labels.tolist()
        for arc, (source, target, label) in enumerate(zip(*columns, strict=True)):
            row = rows.pop(source) if last_use[source] == arc else rows[source]
            if label != NO_LABEL:
                paired = row[:-1] + (wanted != self.words[label].casefold())
                row = np.append(row[0] + 1, np.minimum(row[1:] + 1, paired))
                row = np.minimum.accumulate(row - steps) + steps  # Deletions.
            rows[target] = np.minimum(rows.get(target, row), row)
        return int(rows[len(self.times) - 1][-1])

    def to_graphviz(self, least: float = 0.01, scale: float = 1.0) -> str:
        """A drawing in the DOT language, of the words whose posterior is `least` or more."""
        return to_graphviz(self._timed_arcs(scale), least)

    def _totals(
        self, scale: float, summed: bool = True
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The arcs' scores, and the nodes' forward and backward sums. All paths sum to log 1."""
        if not scale > 0:
            raise InputError(f"the scale must be positive, not {scale}")
        scores, last = scale * (self.acoustic + self.language), len(self.times) - 1
        forward = _forward(self.sources, self.targets, scores, summed)
        order = np.argsort(-self.sources, kind="stable")
        turned = last - self.targets[order], last - self.sources[order], scores[order]
        return scores, forward, _forward(*turned, summed)[::-1] - forward[-1]

    def _timed_arcs(self, scale: float) -> list[TimedWord]:
        """One for each arc. A pause's word is empty."""
        words = np.array([*self.words, ""], object)[self.labels]
        columns = words, *self.times.round(6)[[self.sources, self.targets]], self.posteriors(scale)
        return list(map(TimedWord, *(column.tolist() for column in columns)))

    @cached_property
    def _arcs_of(self) -> dict[str, np.ndarray]:
        """The arcs of each word, by its case-folded spelling. Pauses are under the empty one."""
        names, arcs = [*(word.casefold() for word in self.words), ""], {"": []}
        for arc, label in enumerate(self.labels.tolist()):
            arcs.setdefault(names[label], []).append(arc)
        return {name: np.array(own, int) for name, own in arcs.items()}

    def _places(
        self, words: list[str], scores: np.ndarray, forward: np.ndarray, backward: np.ndarray
    ) -> Iterable[tuple[float, float, float]]:
        """The start, end and posterior of each way to say `words`."""
        names = {*words, ""} if len(words) > 1 else words
        # For a node: the log sum of the paths into it, by their start and the words said since.
        begun: dict[int, dict[tuple[float, int], float]] = defaultdict(dict)
        for arc, name in sorted((arc, one) for one in names for arc in self._arcs_of[one]):
            source, target = self.sources[arc], self.targets[arc]
            fresh = {(float(self.times[source]), 0): forward[source]} if name == words[0] else {}
            for (start, said), score in (begun[source] | fresh).items():
                if name and name != words[said]:
                    continue
                key, total = (start, said + bool(name)), score + scores[arc]
                if key[1] == len(words):
                    yield start, float(self.times[target]), float(np.exp(total + backward[target]))
                else:
                    begun[target][key] = np.logaddexp(begun[target].get(key, -np.inf), total)

    def _is_one_path(self) -> bool:
        """Such a lattice needs no kernel, which spares a first run their compilation."""
        return len(self.targets) == len(self.times) - 1


def _empty_arc(source: int) -> tuple[list[int], list[int], list[int], list[float], list[float]]:
    return [source], [source + 1], [NO_LABEL], [0.0], [0.0]


@kernel
def _forward(
    sources: np.ndarray, targets: np.ndarray, scores: np.ndarray, summed: bool
) -> np.ndarray:
    """For each node, the score of the best path to it, or the log sum over all those paths."""
    totals = np.full(targets[-1] + 1, -np.inf)
    totals[0] = 0
    for arc in range(len(targets)):
        held, score = totals[targets[arc]], totals[sources[arc]] + scores[arc]
        totals[targets[arc]] = max(held, score)
        if summed and min(held, score) > -np.inf:
            totals[targets[arc]] += math.log1p(math.exp(-abs(held - score)))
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
