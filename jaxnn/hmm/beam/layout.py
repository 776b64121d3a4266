"""A graph and an automaton, laid out as the records that the search reads."""

from typing import NamedTuple

import numpy as np

from jaxnn.errors import InputError
from jaxnn.hmm.automaton import Automaton
from jaxnn.hmm.graph import Graph

IN_PAUSE, WORD_START, IN_WORD = range(3)  # The roles of states, which mark word boundaries.

# All that a token needs of an arc lies side by side, to cost one cache miss.
ARC = np.dtype([("target", "u4"), ("unit", "u4"), ("branch", "i4"), ("weight", "f4")])
STATE = np.dtype(
    [
        ("first_arc", "u4"),
        ("end_arc", "u4"),
        ("fork", "i4"),
        ("unit", "u4"),
        ("null", "i4"),  # The null state that it leads to, or -1.
        ("role", "i4"),
    ]
)


class Records(NamedTuple):
    """The part of a `SearchGraph` that compiled code reads."""

    states: np.ndarray  # STATE
    arcs: np.ndarray  # ARC. A branch is numbered within its fork, and arcs into none come first.
    forks: np.ndarray  # int32 [forks + 1]: where each fork's branches begin in `ranges`.
    ranges: np.ndarray  # int32 [branches, 2]: a branch's first label, and one past its last.
    automaton: Automaton
    most_weight: np.float32  # Of any arc into a branch.
    most_gain: np.float32  # That, plus the automaton's greatest weight if it is above 0.
    is_ctc: bool  # Whether a state's only arcs are its loop and one to a null state.


class SearchGraph:
    """What is searched: a prefix tree of pronunciations, and an automaton over their labels.

    Paths begin in the last state of `graph`, which is a null one. Other null states let many
    states share one list of arcs: a state leads to at most one, at no cost, and a path through it
    cannot return to the unit that it left (which is CTC's rule for repeated tokens).

    Args:
        roles: For each state, `WORD_START`, `IN_WORD` or `IN_PAUSE`.
        origins: For each arc, the row of `branches` that it enters, or -1.
        branches: Rows of the fork that a branch leaves, its first label and one past its last. A
            branch of one label emits it, and a branch of none is ignored. The branches of a fork
            divide up the labels of the branch before. All that a state enters leave one fork.
    """

    def __init__(
        self,
        graph: Graph,
        roles: np.ndarray,
        origins: np.ndarray,
        branches: np.ndarray,
        automaton: Automaton,
    ) -> None:
        units, sources, targets = map(np.asarray, (graph.units, graph.sources, graph.targets))
        to_null = units[targets] < 0
        if units[-1] >= 0 or (units[sources[to_null]] < 0).any():
            raise InputError("the last state must be a null one, and no null may lead to another")
        order = np.lexsort((branches[:, 1], branches[:, 0]))
        order = order[branches[order, 1] < branches[order, 2]]
        _, starts, forks = np.unique(branches[order, 0], return_index=True, return_inverse=True)
        # Each branch's fork, and its number in that fork. The last column serves origin -1.
        places = np.full((2, len(branches) + 1), -1, np.int32)
        places[:, order] = forks, np.arange(len(order)) - starts[forks]

        arcs = np.empty(len(sources), ARC)
        arcs["target"], arcs["unit"] = targets, units[targets]
        arcs["branch"], arcs["weight"] = places[1, origins], graph.weights
        states = np.zeros(len(units), STATE)
        states["end_arc"] = np.bincount(sources[~to_null], minlength=len(states)).cumsum()
        states["first_arc"][1:] = states["end_arc"][:-1]
        states["unit"], states["role"], states["null"] = np.maximum(units, 0), roles, -1
        states["role"][-1] = IN_WORD  # So that the first arc of any path crosses a boundary.
        states["null"][sources[to_null]] = targets[to_null]
        forking = arcs["branch"] >= 0
        states["fork"][sources[forking]] = places[0, origins[forking]]
        by_source = np.lexsort((arcs["branch"], sources))
        most_weight = np.max(arcs["weight"], where=forking, initial=0)
        self.records = Records(
            states,
            arcs[by_source[~to_null[by_source]]],
            np.append(starts, len(order)).astype(np.int32),
            branches[order, 1:].astype(np.int32, order="C"),
            Automaton._make([*map(np.array, automaton[:-1]), int(automaton.start)]),
            most_weight,
            most_weight + np.max(automaton.weights, initial=0),
            bool((to_null | (sources == targets) | (units[sources] < 0)).all() and to_null.any()),
        )
        self.final, self.num_units = np.asarray(graph.final), int(units.max()) + 1
        self.unit_pairs = _unit_pairs(units[sources], units[targets])
        self.idle_caches: list = []  # A new search takes over the look-ahead of a finished one.


def _unit_pairs(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Rows of a unit and another that can follow it, sorted by the second for the CPU's sake."""
    real = (before >= 0) & (after >= 0) & (before != after)
    keys = np.unique(after[real].astype(np.int64) << 32 | before[real])
    return np.column_stack([keys & 0xFFFFFFFF, keys >> 32]).astype(np.uint32)
