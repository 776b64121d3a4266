"""Expand a graph of phones into a graph of HMM states that know their context.

The arcs that say one sound on the way to one node share a *bundle* of states, which holds a chain
for every context. At each node, every pair of a phone that arrives and a phone that leaves is a
*junction*, where the last states of some bundles meet the first states of others. Staying in a
state and leaving it weigh the same.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jaxnn import hmm
from jaxnn.acoustic.tree import SILENCE, STATES_PER_PHONE, Block, Tree
from jaxnn.asr.phone_graphs import NO_WORD, PAUSE, PhoneGraph, Sound
from jaxnn.hmm.automaton import matches

_NO_SOUND = Sound(NO_WORD, PAUSE, 0)  # That of a null state.


class StateGraph(NamedTuple):
    graph: hmm.Graph
    sounds: list[Sound]  # What each state belongs to.
    positions: np.ndarray  # Each state's position in its phone.
    origins: np.ndarray  # For each arc, the arc of the phone graph that it enters, or -1.

    def segments(self, states: np.ndarray) -> tuple[list[Sound], np.ndarray]:
        """The sounds along a path, and the frames [sounds + 1] at which they begin and end."""
        starts = np.flatnonzero((self.positions[states] == 0) & (np.diff(states, prepend=-1) != 0))
        return [self.sounds[state] for state in states[starts]], np.append(starts, len(states))


class _Bundle(NamedTuple):
    """The fewest states that give each left phone one path for each sequence of units."""

    states: np.ndarray  # Rows of a unit and a position.
    links: np.ndarray  # Rows of a source and a target.
    firsts: np.ndarray  # Rows of a left phone and a state that it leads to.
    lasts: np.ndarray  # Rows of a right phone and a state that leads to it.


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
    the last state a null one with an arc to each first state, in place of initial weights.
    """
    places: dict[tuple[Sound, int], int] = {}
    arc_bundles = np.array([places.setdefault((a[2], a[1]), len(places)) for a in phones.arcs])
    arc_nodes = np.array([arc[0] for arc in phones.arcs])
    said = np.array([numbers[sound.label] for sound, _ in places])
    nodes = np.array([node for _, node in places])
    bundles = _bundles(phones, tree, numbers)
    homes, units, positions = _stacked([bundle.states for bundle in bundles])
    bases = np.searchsorted(homes, np.arange(len(bundles)))
    size = len(tree.roots)

    def junction(node: np.ndarray, left: np.ndarray | int, right: np.ndarray | int) -> np.ndarray:
        return (node * size + left) * size + right

    home, right, state = _stacked([bundle.lasts for bundle in bundles])
    exits, lasts = junction(nodes[home], said[home], right), bases[home] + state
    endings = np.full(phones.num_nodes, -np.inf)
    endings[list(phones.final)] = list(phones.final.values())
    ends, end_weights = lasts[right == SILENCE], endings[nodes[home[right == SILENCE]]]

    # An arc is entered after each phone that arrives at its source.
    node, left = np.divmod(np.unique(nodes * size + said), size)
    arc, arrival = matches(arc_nodes, node)
    home, before, state = _stacked([bundle.firsts for bundle in bundles])
    way, first = matches(arc_bundles[arc] * size + left[arrival], home * size + before)
    entered, firsts = arc[way], (bases[home] + state)[first]
    entries = junction(arc_nodes[entered], before[first], said[home[first]])
    opening = (arc_nodes[entered] == 0) & (before[first] == SILENCE)

    home, source, target = _stacked([bundle.links for bundle in bundles])
    links, count = np.stack([source, target]) + bases[home], len(units)
    out, into = matches(exits, entries)
    crossings = np.stack([lasts[out], firsts[into], entered[into]])
    if null_junctions:
        crossings, count = _factored(crossings, count)
    parts = [(*links, np.full(links.shape[1], -1)), tuple(crossings)]

    weights = np.array([*(arc[3] for arc in phones.arcs), 0], np.float32)  # Origin -1 weighs 0.
    initial, final = np.full((2, count + null_start), -np.inf, np.float32)
    final[ends] = end_weights
    if null_start:
        initial[count] = 0
        parts.append((np.full(opening.sum(), count), firsts[opening], entered[opening]))
    else:
        np.maximum.at(initial, firsts[opening], weights[entered[opening]])

    sources, targets, origins = (
        np.concatenate(part, dtype=np.int32) for part in zip(*parts, strict=True)
    )
    nulls = np.full(len(initial) - len(units), -1)
    graph = hmm.from_arcs(
        np.append(units, nulls), sources, targets, weights[origins], initial=initial, final=final
    )
    sounds = [sound for sound, _ in places]
    owners = [sounds[home] for home in homes.tolist()] + [_NO_SOUND] * len(nulls)
    return StateGraph(graph, owners, np.append(positions, nulls), origins)


def _factored(arcs: np.ndarray, count: int) -> tuple[np.ndarray, int]:
    """Arcs [3, arcs] (source, target, origin), with a null state for a shared set of sources."""
    sources: dict[tuple[int, int], set[int]] = defaultdict(set)
    for source, target, origin in arcs.T.tolist():
        sources[target, origin].add(source)
    sharing: dict[tuple[int, ...], list[tuple[int, int]]] = defaultdict(list)
    for entry, own in sources.items():
        sharing[tuple(sorted(own))].append(entry)
    rows = []
    for before, entries in sharing.items():
        if len(before) * len(entries) > len(before) + len(entries):
            rows += [(source, count, -1) for source in before]
            before, count = (count,), count + 1
        rows += [(source, *entry) for source in before for entry in entries]
    return np.array(rows).T, count


def _bundles(phones: PhoneGraph, tree: Tree, numbers: Mapping[str, int]) -> list[_Bundle]:
    """A bundle for each pair of a sound and a target, in the order of their first arcs."""
    lefts, rights = [0] * phones.num_nodes, [0] * phones.num_nodes
    for source, target, sound, _ in phones.arcs:
        rights[source] |= 1 << numbers[sound.label]
        lefts[target] |= 1 << numbers[sound.label]
    contexts: dict[tuple[Sound, int], int] = defaultdict(int)
    for source, target, sound, _ in phones.arcs:
        contexts[sound, target] |= lefts[source]
    return [
        _bundle(*tree.blocks(numbers[sound.label], sound.place, before, rights[target]))
        for (sound, target), before in contexts.items()
    ]


@lru_cache(maxsize=1 << 14)
def _bundle(*blocks: Block) -> _Bundle:
    """Chains share their beginnings for each left phone, and all share their ends."""
    known: dict[tuple[int, tuple[int, ...]], int] = {}
    states: list[tuple[int, int]] = []
    links: list[tuple[int, int]] = []
    lasts: list[tuple[int, int]] = []

    def branch(chains: Iterable[Block], position: int) -> tuple[int, ...]:
        """The states at `position` of chains that agree before it; past the end, right phones."""
        if position == STATES_PER_PHONE:
            return _members(sum(after for _, after, _ in chains))
        groups = defaultdict(list)
        for chain in chains:
            groups[chain[2][position]].append(chain)
        found = []
        for unit, group in groups.items():
            onward = branch(group, position + 1)
            state = known.setdefault((unit, onward), len(states))
            if state == len(states):
                states.append((unit, position))
                links.append((state, state))
                if position + 1 < STATES_PER_PHONE:
                    links.extend((state, target) for target in onward)
                else:
                    lasts.extend((right, state) for right in onward)
            found.append(state)
        return tuple(sorted(found))

    chains = defaultdict(list)
    for block in blocks:
        for left in _members(block[0]):
            chains[left].append(block)
    firsts = [(left, state) for left, own in chains.items() for state in branch(own, 0)]
    return _Bundle(*(np.array(rows, np.int32) for rows in (states, links, firsts, lasts)))


def _stacked(tables: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """For the rows of all the tables: which table each is from, and then each column."""
    homes = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    return homes, *np.concatenate(tables).T


@lru_cache(maxsize=1 << 12)
def _members(bits: int) -> tuple[int, ...]:
    return tuple(number for number in range(bits.bit_length()) if bits >> number & 1)
