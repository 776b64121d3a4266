"""Pruned search, on the host, through a prefix tree composed on the fly with an automaton.

A token is a state of the graph and a state of the automaton. Each arc that enters a branch of the
tree knows the range of labels still possible there, so a token is charged at once the best weight
that the automaton gives any of them. Where the automaton's state has no arc in that range, every
label to come must back off, so the token backs off there and then, and merges with its like.
Nothing is composed beforehand.

A token is also judged by its *outlook*: how well the next few frames suit the units that can follow
its own. That only steers the pruning, so with a wide beam the result is exact.
"""

from typing import NamedTuple

import numpy as np

from jaxnn.errors import InputError
from jaxnn.hmm.automaton import Automaton
from jaxnn.hmm.beam_kernel import (
    ARC,
    FAN,
    STATE,
    STEP,
    TOKEN,
    Frames,
    Memo,
    Space,
    foresee,
    pass_tokens,
)
from jaxnn.hmm.beam_lattice import NODE, best_sequences, with_room
from jaxnn.hmm.graph import Graph

_ROOM = 4  # How many times `max_tokens` a frame may make before they are pruned.
_MOST_TOKENS = 1 << 22
_MOST_STEPS, _MOST_FANS = 1 << 19, 1 << 15
_FIRST_NODES = 1 << 18


class Hypothesis(NamedTuple):
    labels: tuple[int, ...]
    score: float


class BeamSearch:
    """A search over `graph`, whose last state is its only null one, and is where paths begin.

    `origins` [arcs] gives the row of `branches` that each arc enters, or -1. A row is the fork that
    the branch leaves, its first label and one past its last. A branch of one label emits it, and
    one of none is like -1. The branches of a fork divide up the labels of the branch before, and
    those that a state leads into all leave one fork.
    """

    def __init__(
        self, graph: Graph, origins: np.ndarray, branches: np.ndarray, automaton: Automaton
    ) -> None:
        units = np.asarray(graph.units)
        if np.flatnonzero(units < 0).tolist() != [len(units) - 1] or units[graph.targets].min() < 0:
            raise InputError("the last state must be the only null one, and no arc may enter it")
        self._space = _lay_out(graph, origins, branches, automaton)
        self._final, self._num_units = np.asarray(graph.final), int(units.max()) + 1
        self._pairs = _unit_pairs(graph)
        self._idle_memos: list[Memo] = []  # Each call borrows what an earlier one worked out.

    def __call__(
        self,
        scores: np.ndarray,
        *,
        beam: float,
        max_tokens: int,
        scale: float = 1.0,
        count: int = 1,
        lattice_beam: float = 6.0,
    ) -> list[Hypothesis]:
        """The best `count` distinct label sequences; none if no path that ends was kept.

        `scores` [frames, units] count `scale` times. Only paths within `lattice_beam` of the best
        are listed. Calls may run in parallel threads.
        """
        if scores.ndim != 2 or scores.shape[1] < self._num_units:
            raise InputError(
                f"scores must be [frames, {self._num_units} units], not {list(scores.shape)}"
            )
        if not (beam > 0 and max_tokens > 0 and scale > 0 and count > 0 and lattice_beam >= 0):
            raise InputError("the beams, max_tokens, scale and count must be positive")
        scores = np.require(scores, np.float32, "C").view()
        scores.flags.writeable = False  # Numba would compile once for each kind of array.
        frames = Frames(scores, scores.max(axis=1), np.float32(scale))
        if not (len(scores) and np.isfinite(frames.tops).all()):
            return []
        tokens, lattice, total = self._run(
            frames, beam, max_tokens, lattice_beam if count > 1 else 0
        )
        ends = tokens["score"] + self._final[tokens["state"]]
        ends += self._space.automaton.final[tokens["context"]]
        if (best := float(ends.max(initial=-np.inf))) == -np.inf:
            return []
        found = best_sequences(lattice, tokens["node"], best - ends, count, lattice_beam)
        return [Hypothesis(labels, total + best - loss) for labels, loss in found]

    def _run(
        self, frames: Frames, beam: float, max_tokens: int, lattice_beam: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The tokens after the last frame, their lattice, and what to add to their scores."""
        max_tokens = min(int(max_tokens), _MOST_TOKENS)
        limits = np.float32(beam), max_tokens, np.float32(lattice_beam)
        outlooks, units = foresee(frames, self._pairs), self._space.states["unit"]
        tokens = np.empty((2, _ROOM * max_tokens + 4096), TOKEN)
        tokens[0, 0] = len(units) - 1, self._space.automaton.start, 0, 0, -1
        slots = np.empty(_power_of_two(2 * tokens.shape[1]), np.int32)
        memo, lattice = self._borrow_memo(), np.empty(_FIRST_NODES, NODE)
        frame, alive, size = 0, 1, 0
        total = float(outlooks[0, units[-1]])  # The first token gives back what it was never lent.
        while True:
            frame, alive, size, taken = pass_tokens(
                self._space, memo, frames, outlooks, frame, *limits, tokens, alive, slots, lattice,
                size,
            )  # fmt: skip
            last, total = tokens[frame % 2, :alive], total + taken
            if frame == len(frames.scores):
                break
            lattice, size = with_room(lattice, size, last["node"])
        self._idle_memos.append(memo)
        last["score"] -= outlooks[-1, units[last["state"]]]
        return last, lattice, total

    def _borrow_memo(self) -> Memo:
        try:
            return self._idle_memos.pop()
        except IndexError:
            forks, contexts = self._space.forks, self._space.automaton.num_states
            fans = np.empty(min(_power_of_two(4 * contexts * len(forks)), _MOST_FANS), FAN)
            fans["key"] = -1
            steps = np.empty(np.diff(forks).max(initial=_MOST_STEPS), STEP)
            return Memo(fans, steps, np.zeros(1, np.int64))


def _lay_out(
    graph: Graph, origins: np.ndarray, branches: np.ndarray, automaton: Automaton
) -> Space:
    order = np.lexsort((branches[:, 1], branches[:, 0]))
    order = order[branches[order, 1] < branches[order, 2]]
    _, starts, forks = np.unique(branches[order, 0], return_index=True, return_inverse=True)
    # For each branch, and last for none: its fork, and its number there.
    places = np.full((2, len(branches) + 1), -1, np.int32)
    places[:, order] = forks, np.arange(len(order)) - starts[forks]

    sources = np.asarray(graph.sources)
    arcs = np.empty(len(sources), ARC)
    arcs["target"], arcs["unit"] = graph.targets, np.asarray(graph.units)[graph.targets]
    arcs["branch"], arcs["weight"] = places[1, origins], graph.weights
    states = np.zeros(len(graph.units), STATE)
    states["end_arc"] = np.bincount(sources, minlength=len(states)).cumsum()
    states["first_arc"][1:] = states["end_arc"][:-1]
    states["unit"] = np.maximum(graph.units, 0)
    forking = arcs["branch"] >= 0
    states["fork"][sources[forking]] = places[0, origins[forking]]
    return Space(
        states,
        arcs[np.lexsort((arcs["branch"], sources))],
        np.append(starts, len(order)).astype(np.int32),
        branches[order, 1:].astype(np.int32, order="C"),
        Automaton._make([*map(np.array, automaton[:-1]), int(automaton.start)]),
        np.max(arcs["weight"], where=forking, initial=0),
    )


def _unit_pairs(graph: Graph) -> np.ndarray:
    """Each unit and another that can follow it. Sorting by the second lets the CPU overlap them."""
    before, after = np.asarray(graph.units, np.int64)[[graph.sources, graph.targets]]
    keys = np.unique((after << 32 | before)[(before >= 0) & (before != after)])
    return np.column_stack([keys & 0xFFFFFFFF, keys >> 32]).astype(np.uint32)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
