"""Pruned search, on the host, through a prefix tree composed on the fly with an automaton.

A token is a state of the graph and a state of the automaton. Each arc that enters a branch of the
tree knows the range of labels still possible there, so a token is charged at once the best weight
that the automaton gives any of them. Where the automaton's state has no arc in that range, every
label to come must back off, so the token backs off there and then, and merges with its like.
Nothing is composed beforehand, and with a wide beam the result is exact.
"""

from typing import NamedTuple

import numpy as np

from jaxnn.errors import InputError
from jaxnn.hmm.automaton import Automaton
from jaxnn.hmm.beam_kernel import ARC, STEP, TOKEN, Space, pass_tokens
from jaxnn.hmm.beam_lattice import NODE, best_sequences, with_room
from jaxnn.hmm.graph import Graph

_ROOM = 4  # How many times `max_tokens` a frame may make before they are pruned.
_MOST_TOKENS = 1 << 22
_MOST_STEPS = 1 << 17
_FIRST_NODES = 1 << 18


class Hypothesis(NamedTuple):
    labels: tuple[int, ...]
    score: float


class BeamSearch:
    """A search over `graph`, whose last state is its only null one, and is where paths begin.

    `branches` [arcs] gives the row of `ranges` that each arc enters, or -1. A row is a first
    label and one past the last. A range of one label emits it, and an empty one is like -1. Along
    a path, each range lies within the one before, until a label is emitted.
    """

    def __init__(
        self, graph: Graph, branches: np.ndarray, ranges: np.ndarray, automaton: Automaton
    ) -> None:
        units, sources = np.asarray(graph.units), np.asarray(graph.sources)
        if np.flatnonzero(units < 0).tolist() != [len(units) - 1] or units[graph.targets].min() < 0:
            raise InputError("the last state must be the only null one, and no arc may enter it")
        arcs = np.empty(len(sources), ARC)
        arcs["target"], arcs["unit"] = graph.targets, units[graph.targets]
        arcs["weight"] = graph.weights
        arcs["branch"] = np.where((ranges[:, 0] < ranges[:, 1])[branches], branches, -1)
        self._space = Space(
            np.append(0, np.bincount(sources, minlength=len(units)).cumsum()).astype(np.uint32),
            arcs[np.lexsort((arcs["branch"], sources))],
            np.array(ranges, np.int32),
            Automaton(*map(np.array, automaton[:-1]), int(automaton.start)),
        )
        self._final, self._num_units = np.asarray(graph.final), int(units.max()) + 1
        self._idle_steps: list[np.ndarray] = []  # Each call borrows what an earlier one learnt.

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
            raise InputError(
                f"scores of shape {list(scores.shape)} cannot serve {frames} frames of "
                f"{self._num_units} units"
            )
        if not (beam > 0 and min(max_tokens, repeat, count) > 0 and lattice_beam >= 0):
            raise InputError("the beams, max_tokens, repeat and count must be positive")
        scores = np.require(scores, np.float32, "C").view()
        scores.flags.writeable = False  # Numba would compile once for each kind.
        max_tokens = min(max_tokens, _MOST_TOKENS)
        limits = np.float32(beam), max_tokens, np.float32(lattice_beam if count > 1 else 0)
        tokens = np.empty((2, _ROOM * max_tokens + 4096), TOKEN)
        tokens[0, 0] = len(self._final) - 1, self._space.automaton.start, 0, 0, -1
        slots = np.empty(_power_of_two(2 * tokens.shape[1]), np.int32)
        steps, lattice = self._borrow_steps(), np.empty(_FIRST_NODES, NODE)
        frame, alive, size, total = 0, 1, 0, 0.0
        while True:
            frame, alive, size, taken = pass_tokens(
                self._space, scores, np.float32(scale), repeat, frame, frames, *limits,
                tokens, alive, slots, steps, lattice, size,
            )  # fmt: skip
            total += taken
            if frame == frames:
                break
            lattice, size = with_room(lattice, size, tokens[frame % 2, :alive]["node"])
        self._idle_steps.append(steps)

        last = tokens[frames % 2, :alive]
        ends = last["score"] + self._final[last["state"]]
        ends += self._space.automaton.final[last["context"]]
        if not (best := ends.max(initial=-np.inf)) > -np.inf:
            return []
        found = best_sequences(lattice, last["node"], best - ends, count, lattice_beam)
        return [Hypothesis(labels, total + float(best) - loss) for labels, loss in found]

    def _borrow_steps(self) -> np.ndarray:
        try:
            return self._idle_steps.pop()
        except IndexError:
            pairs = self._space.automaton.num_states * len(self._space.ranges)
            steps = np.empty(min(_power_of_two(4 * pairs), _MOST_STEPS), STEP)
            steps["key"] = -1
            return steps


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
