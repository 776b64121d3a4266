"""Grammars: from a network of words with empty arcs to a small deterministic automaton."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import log

import numpy as np

from jaxnn.errors import InputError
from jaxnn.hmm.automaton import Automaton
from jaxnn.language.model import LanguageModel, Sentences, as_lines
from jaxnn.language.text import fold, is_turkish, words_of

MAX_ARCS = 1_000_000  # In a grammar with its rules written out.
MAX_STEPS = 5_000_000  # Arcs followed in making it deterministic.
FINAL = 0  # The node at which sentences end.
_MAX_VARIANTS = 16  # Of the states that have the same nodes, with different probabilities.
_TINY = 1e-300  # Keeps a possible word possible where its probability underflows.

Arc = tuple[str | None, float, int]  # A word or none, its probability, the next node.
_Mass = dict[int, float]  # Probability on each of some nodes.
_State = dict[str | None, tuple[float, int]]  # Log probability and target of each word; None ends.


class Network:
    """A grammar as it is being built, from its end backwards."""

    def __init__(self) -> None:
        self.nodes: list[list[Arc]] = [[]]
        self._shared: dict[tuple[Arc, ...], int] = {}
        self._num_arcs = 0

    def reserve(self) -> int:
        """A node whose arcs come later, by `connect`, as a loop needs."""
        self.nodes.append([])
        return len(self.nodes) - 1

    def connect(self, node: int, *arcs: Arc) -> None:
        self._spend(len(arcs))
        self.nodes[node] += arcs

    def node(self, *arcs: Arc) -> int:
        """The node with just these arcs. Sharing it lets equal endings compile only once."""
        self._spend(len(arcs))
        if arcs not in self._shared:
            self._shared[arcs] = len(self.nodes)
            self.nodes.append(list(arcs))
        return self._shared[arcs]

    def say(self, words: Sequence[str], then: int) -> int:
        """A node from which `words` lead to `then`."""
        self._spend(not words)  # A token of punctuation alone also counts towards the limit.
        for word in reversed(words):
            then = self.node((word, 1, then))
        return then

    def _spend(self, num_arcs: int) -> None:
        self._num_arcs += num_arcs
        if self._num_arcs > MAX_ARCS:
            raise InputError(f"the grammar expands to more than {MAX_ARCS:,} arcs")

    def compile(self, start: int) -> LanguageModel:
        """A model of exactly the sentences that lead from `start` to FINAL."""
        nodes = _without_dead_ends(self.nodes)
        states = _minimise(_determinise(nodes, start))
        words = sorted({word for state in states for word in state if word is not None})
        if not words:
            raise InputError("the grammar allows no words")
        labels = {word: label for label, word in enumerate(words)}
        arcs = [
            sorted((labels[word], *step) for word, step in state.items() if word is not None)
            for state in states
        ]
        columns = np.array([arc for group in arcs for arc in group]).T
        automaton = Automaton(
            offsets=np.cumsum([0, *map(len, arcs)], dtype=np.int32),
            labels=columns[0].astype(np.int32),
            targets=columns[2].astype(np.int32),
            weights=columns[1].astype(np.float32),
            backoff=np.full(len(states), -1, np.int32),
            backoff_weights=np.zeros(len(states), np.float32),
            final=np.array([state.get(None, [-np.inf])[0] for state in states], np.float32),
            start=0,
        )
        return LanguageModel(words, automaton)


def phrase_grammar(phrases: Sentences) -> LanguageModel:
    """Exactly one of `phrases`, each as likely as another. Punctuation is dropped.

    >>> grammar = phrase_grammar(["Lights on!", "lights off"])
    >>> np.exp(grammar.score(["lights on", "lights"])).round(3).tolist()
    [0.5, 0.0]
    """
    network = Network()
    lines = as_lines(phrases)
    if sum(len(line.split(maxsplit=MAX_ARCS)) for line in lines) > MAX_ARCS:
        raise InputError(f"the phrases have more than {MAX_ARCS:,} words")
    turkish = is_turkish("".join(lines))
    distinct = dict.fromkeys(tuple(words_of(fold(line, turkish))) for line in lines)
    arcs = [(words[0], 1, network.say(words[1:], FINAL)) for words in distinct if words]
    return network.compile(network.node(*arcs))


def _without_dead_ends(nodes: list[list[Arc]]) -> list[list[Arc]]:
    sources = defaultdict(list)
    for source, arcs in enumerate(nodes):
        for _, _, target in arcs:
            sources[target].append(source)
    alive, pending = {FINAL}, [FINAL]
    while pending:
        found = set(sources[pending.pop()]) - alive
        alive |= found
        pending += found
    return [[arc for arc in arcs if arc[2] in alive] for arcs in nodes]


def _determinise(nodes: list[list[Arc]], start: int) -> list[_State]:
    """The subset construction, where a state is a distribution over nodes.

    An ambiguous loop can reach the same nodes with endlessly many distributions. After a few, an
    earlier state is reused. That makes the probabilities approximate, but keeps the sentences.
    """
    masses: list[_Mass] = [{start: 1.0}]
    variants: dict[tuple[int, ...], dict[tuple[float, ...], int]] = {(start,): {(1.0,): 0}}

    def state_of(mass: _Mass, total: float) -> int:
        support = tuple(sorted(mass))
        shares = tuple(round(mass[node] / total, 9) for node in support)
        known = variants.setdefault(support, {})
        if shares not in known:
            if len(known) == _MAX_VARIANTS:
                return next(reversed(known.values()))
            known[shares] = len(masses)
            masses.append({node: mass[node] / total for node in support})
        return known[shares]

    states: list[_State] = []
    steps = 0
    for mass in masses:  # The list grows as states are found.
        onward: dict[str | None, _Mass] = defaultdict(lambda: defaultdict(float))
        for node in _spread(nodes, mass):
            steps += len(nodes[node])
            if node == FINAL:
                onward[None][FINAL] = max(mass[node], _TINY)
            for word, probability, target in nodes[node]:
                share = max(mass[node] * probability, _TINY)
                if word is None:
                    mass[target] = mass.get(target, 0) + share
                else:
                    onward[word][target] += share
        if steps > MAX_STEPS:
            raise InputError(
                f"the grammar is too large or too ambiguous: over {MAX_STEPS:,} steps to compile"
            )
        mass.clear()  # Frees memory: by now it holds every node that empty arcs reach.
        totals = {word: sum(reached.values()) for word, reached in onward.items()}
        whole = sum(totals.values())
        states.append(
            {
                word: (log(total / whole), 0 if word is None else state_of(onward[word], total))
                for word, total in totals.items()
            }
        )
    return states


def _spread(nodes: list[list[Arc]], roots: Iterable[int]) -> list[int]:
    """The nodes that empty arcs reach from `roots`, each before those that it leads to."""
    order: list[int] = []
    seen = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node < 0:  # A negative number marks a node whose successors have all been visited.
            order.append(~node)
        elif node not in seen:
            seen.add(node)
            pending.append(~node)
            pending += [target for word, _, target in nodes[node] if word is None]
    return order[::-1]


def _minimise(states: list[_State]) -> list[_State]:
    """Merge the states that have the same future (Moore's algorithm). State 0 stays first."""

    def number(signatures: Iterable[object]) -> list[int]:
        numbers: dict[object, int] = {}
        return [numbers.setdefault(signature, len(numbers)) for signature in signatures]

    groups = number(
        frozenset((word, round(weight, 6)) for word, (weight, _) in state.items())
        for state in states
    )
    targets = [[state[word][1] for word in sorted(filter(None, state))] for state in states]
    for _ in range(MAX_STEPS // (len(states) + sum(map(len, targets)))):
        finer = number(
            (group, *[groups[target] for target in reached])
            for group, reached in zip(groups, targets, strict=True)
        )
        if finer == groups:
            return [
                {word: (weight, groups[target]) for word, (weight, target) in state.items()}
                for state in dict(zip(groups, states, strict=True)).values()
            ]
        groups = finer
    return states  # Merging only saves space, so it is not worth a long wait.
