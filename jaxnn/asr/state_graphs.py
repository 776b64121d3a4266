"""Expand a graph of phones into a graph of HMM states that know their context.

At each node, every pair of a phone that arrives and a phone that leaves is a junction. An arc's
states run from the junctions of its source to those of its target, with one chain for each block
of contexts that the tree tells apart. Staying in a state and leaving it weigh the same.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from jaxnn import hmm
from jaxnn.acoustic.tree import SILENCE, STATES_PER_PHONE, Tree
from jaxnn.asr.phone_graphs import NO_WORD, PAUSE, PhoneGraph, Sound

_Junction = tuple[int, int, int]  # A node, the phone before it and the phone after it.


class StateGraph(NamedTuple):
    graph: hmm.Graph
    sounds: list[Sound]  # What each state belongs to.
    positions: np.ndarray  # Each state's position in its phone.
    origins: np.ndarray  # For each arc, the arc of the phone graph that it enters, or -1.

    def segments(self, states: np.ndarray) -> tuple[list[Sound], np.ndarray]:
        """The sounds along a path, and the frames [sounds + 1] at which they begin and end."""
        starts = np.flatnonzero((self.positions[states] == 0) & (np.diff(states, prepend=-1) != 0))
        return [self.sounds[state] for state in states[starts]], np.append(starts, len(states))


def expand(
    phones: PhoneGraph,
    tree: Tree,
    numbers: Mapping[str, int],
    *,
    null_junctions: bool = False,
    null_start: bool = False,
) -> StateGraph:
    """`numbers` gives the tree's number for each phone label.

    `null_junctions` makes null states of the junctions where that saves arcs. `null_start` makes
    state 0 a null state with an arc to each first state, in place of initial weights.
    """
    lefts, rights = [0] * phones.num_nodes, [0] * phones.num_nodes
    for source, target, sound, _ in phones.arcs:
        rights[source] |= 1 << numbers[sound.label]
        lefts[target] |= 1 << numbers[sound.label]

    builder = _Builder(tree)
    start = builder.add_null() if null_start else None
    entries: dict[_Junction, list[tuple[int, float, int]]] = defaultdict(list)
    for origin, (source, target, sound, weight) in enumerate(phones.arcs):
        phone = numbers[sound.label]
        for left, state in builder.chains(sound, phone, lefts[source], target, rights[target]):
            entries[source, left, phone].append((state, weight, origin))

    # Junctions that the same states arrive at are one.
    merged: dict[frozenset[int], list[tuple[int, float, int]]] = defaultdict(list)
    for junction, arrivals in builder.exits.items():
        merged[frozenset(arrivals)] += entries.get(junction, ())
    arcs = [(source, target, 0.0, -1) for source, target in builder.links]
    for sources, onward in merged.items():
        if null_junctions and len(sources) * len(onward) > len(sources) + len(onward):
            null = builder.add_null()
            arcs += [(source, null, 0.0, -1) for source in sources]
            sources = frozenset([null])
        arcs += [(source, *entry) for source in sources for entry in onward]

    initial, final = np.full((2, len(builder.units)), -np.inf)
    first = [entry for phone in _members(rights[0]) for entry in entries[0, SILENCE, phone]]
    if start is None:
        for state, weight, _ in first:
            initial[state] = max(initial[state], weight)
    else:
        initial[start] = 0
        arcs += [(start, *entry) for entry in first]
    for node, weight in phones.final.items():
        for left in _members(lefts[node]):
            final[list(builder.exits[node, left, SILENCE])] = weight

    table = np.array(list(dict.fromkeys(arcs)))
    graph = hmm.from_arcs(
        builder.units, *table[:, :2].T.astype(np.int32), table[:, 2], initial=initial, final=final
    )
    return StateGraph(
        graph, builder.sounds, np.array(builder.positions), table[:, 3].astype(np.int32)
    )


class _Builder:
    """Makes the states of phones, and shares those with the same past or the same future."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.units: list[int] = []
        self.sounds: list[Sound] = []
        self.positions: list[int] = []
        self.links: dict[tuple[int, int], None] = {}
        self.exits: dict[_Junction, set[int]] = defaultdict(set)
        self._states: dict[tuple, int] = {}
        self._chains: dict[tuple, list[tuple[int, int]]] = {}

    def add_null(self) -> int:
        return self._add(-1, Sound(NO_WORD, PAUSE, 0), -1)

    def chains(
        self, sound: Sound, phone: int, lefts: int, target: int, rights: int
    ) -> list[tuple[int, int]]:
        """The states that say `sound` on the way to node `target`: (left phone, first state)."""
        key = sound, lefts, target
        if key in self._chains:
            return self._chains[key]
        firsts: dict[tuple[int, int], None] = {}
        fans_out = lefts.bit_count() < rights.bit_count()
        for before, after, units in self.tree.blocks(phone, sound.place, lefts, rights):
            chain = []
            for position, unit in enumerate(units):
                by_past = fans_out and position < STATES_PER_PHONE - 1
                shared = (before, units[: position + 1]) if by_past else (units[position:], after)
                state = self._states.setdefault((sound, target, shared), len(self.units))
                if state == len(self.units):
                    self._add(unit, sound, position)
                    self.links[state, state] = None
                if chain:
                    self.links[chain[-1], state] = None
                chain.append(state)
            for left in _members(before):
                firsts[left, chain[0]] = None
            for right in _members(after):
                self.exits[target, phone, right].add(chain[-1])
        self._chains[key] = list(firsts)
        return self._chains[key]

    def _add(self, unit: int, sound: Sound, position: int) -> int:
        self.units.append(unit)
        self.sounds.append(sound)
        self.positions.append(position)
        return len(self.units) - 1


@cache
def _members(bits: int) -> tuple[int, ...]:
    return tuple(number for number in range(bits.bit_length()) if bits >> number & 1)
