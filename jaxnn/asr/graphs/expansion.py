"""Expand a graph of phones into the states of a topology."""

from collections.abc import Mapping

import numpy as np

from jaxnn.acoustic.topology import FILLER, PAUSE, TiedStates, Topology
from jaxnn.asr.graphs.phone_graphs import SILENT, PhoneGraph
from jaxnn.asr.graphs.states import StateGraph, bundles_of, final_weights
from jaxnn.asr.graphs.triphones import expand_triphones
from jaxnn.hmm.automaton import matches


def expand(phones: PhoneGraph, topology: Topology, *, for_search: bool = False) -> StateGraph:
    """A graph for Viterbi or, `for_search`, with the null states that the beam search takes."""
    if isinstance(topology, TiedStates):
        return expand_triphones(phones, topology, null_start=for_search)
    return expand_simply(phones, topology.numbers, topology.blank, for_search=for_search)


def expand_simply(
    phones: PhoneGraph,
    numbers: Mapping[str, int],
    blank: int | None = None,
    *,
    for_search: bool = False,
) -> StateGraph:
    """One state for each sound. With a `blank`, CTC's: one more at each node, between sounds.

    A blank within a word counts as the end of the sound before it, and any other as a pause.
    """
    sounds, nodes, arc_bundles = bundles_of(phones)
    arc_nodes, count = np.array([arc[0] for arc in phones.arcs]), len(sounds)
    units, positions = np.array([numbers[one.label] for one in sounds]), np.zeros(count, int)
    opening = np.flatnonzero(arc_nodes == 0)
    openings, arcs = (arc_bundles[opening], opening), []

    def plain(sources: np.ndarray, targets: np.ndarray) -> None:
        arcs.append((sources, targets, np.full(len(sources), -1)))

    if blank is not None:
        every, blanks = np.arange(phones.num_nodes), [SILENT] * phones.num_nodes
        inside = ~np.isin(every, list(phones.gaps))
        for sound, node in zip(sounds, nodes.tolist(), strict=True):
            if inside[node] and sound.label != PAUSE:
                blanks[node] = sound
        sounds, nodes = sounds + blanks, np.append(nodes, every)
        units, positions = np.append(units, [blank] * len(every)), np.append(positions, inside)
        openings = np.append(openings[0], count), np.append(opening, -1)
    states, final = np.arange(len(units)), final_weights(phones)[nodes]
    plain(states, states)

    if for_search:  # A null state at each node holds its arcs once, for all that arrive there.
        assert blank is not None
        plain(states, len(units) + nodes)
        plain(len(units) + every, count + every)
        arcs.append((len(units) + arc_nodes, arc_bundles, np.arange(len(arc_nodes))))
        sounds, final = sounds + [SILENT] * len(every), np.append(final, [-np.inf] * len(every))
        units, positions = (np.append(one, [-1] * len(every)) for one in (units, positions))
    else:
        sources, entered = matches(nodes, arc_nodes)
        targets = arc_bundles[entered]
        allowed = sources != targets
        if blank is not None:  # A token can follow itself only across a blank.
            plain(states[:count], count + nodes[:count])
            spoken = np.array([sound.label not in (PAUSE, FILLER) for sound in sounds])
            allowed &= (units[sources] != units[targets]) | ~spoken[targets]
        arcs.append((sources[allowed], targets[allowed], entered[allowed]))
    return StateGraph.of(phones, sounds, positions, units, final, arcs, openings, for_search)
