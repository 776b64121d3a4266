"""Expand a graph of phones into HMM states that know their context, across words too.

Each bundle of states (see `bundles_of`) holds a chain for every context. At each node, every pair
of a phone that arrives and a phone that leaves is a *junction*, where the last states of some
bundles meet the first states of others. Staying in a state and leaving it weigh the same.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jaxnn.acoustic.topology import TiedStates
from jaxnn.acoustic.tree import SILENCE, STATES_PER_PHONE, Block, Tree
from jaxnn.asr.graphs.phone_graphs import PhoneGraph, Sound
from jaxnn.asr.graphs.states import StateGraph, bundles_of, final_weights
from jaxnn.hmm.automaton import matches


class _Bundle(NamedTuple):
    """The fewest states that give each left phone one path for each sequence of units."""

    states: np.ndarray  # Rows of a unit and a position.
    links: np.ndarray  # Rows of a source and a target.
    firsts: np.ndarray  # Rows of a left phone and a state that it leads to.
    lasts: np.ndarray  # Rows of a right phone and a state that leads to it.


def expand_triphones(phones: PhoneGraph, topology: TiedStates, *, null_start: bool) -> StateGraph:
    tree, numbers = topology.tree, topology.numbers
    sounds, nodes, arc_bundles = bundles_of(phones)
    arc_nodes = np.array([arc[0] for arc in phones.arcs])
    said = np.array([numbers[sound.label] for sound in sounds])
    bundles = _bundles(phones, tree, numbers)
    homes, units, positions = _stacked([bundle.states for bundle in bundles])
    bases = np.searchsorted(homes, np.arange(len(bundles)))
    size = len(tree.roots)

    def junction(node: np.ndarray, left: np.ndarray | int, right: np.ndarray | int) -> np.ndarray:
        return (node * size + left) * size + right

    home, right, state = _stacked([bundle.lasts for bundle in bundles])
    exits, lasts = junction(nodes[home], said[home], right), bases[home] + state
    final, ending = np.full(len(units), -np.inf, np.float32), right == SILENCE
    final[lasts[ending]] = final_weights(phones)[nodes[home[ending]]]

    # An arc is entered after each phone that arrives at its source.
    node, left = np.divmod(np.unique(nodes * size + said), size)
    arc, arrival = matches(arc_nodes, node)
    home, before, state = _stacked([bundle.firsts for bundle in bundles])
    entry, first = matches(arc_bundles[arc] * size + left[arrival], home * size + before)
    entered, firsts = arc[entry], (bases[home] + state)[first]
    entries = junction(arc_nodes[entered], before[first], said[home[first]])
    opening = (arc_nodes[entered] == 0) & (before[first] == SILENCE)

    home, source, target = _stacked([bundle.links for bundle in bundles])
    out, into = matches(exits, entries)
    arcs = [
        (bases[home] + source, bases[home] + target, np.full(len(home), -1)),
        (lasts[out], firsts[into], entered[into]),
    ]
    owners, openings = (
        [sounds[home] for home in homes.tolist()],
        (firsts[opening], entered[opening]),
    )
    return StateGraph.of(phones, owners, positions, units, final, arcs, openings, null_start)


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
        _bundle_in(tree, numbers[sound.label], sound.place, before, rights[target])
        for (sound, target), before in contexts.items()
    ]


@lru_cache(maxsize=1 << 15)
def _bundle_in(tree: Tree, phone: int, place: int, lefts: int, rights: int) -> _Bundle:
    return _bundle(*tree.blocks(phone, place, lefts, rights))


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
    homes = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    return homes, *np.concatenate(tables).T


@lru_cache(maxsize=1 << 12)
def _members(bits: int) -> tuple[int, ...]:
    return tuple(number for number in range(bits.bit_length()) if bits >> number & 1)
