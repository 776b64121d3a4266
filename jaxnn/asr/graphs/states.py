"""A graph of states, each of which knows the sound that it is part of."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnn import hmm
from jaxnn.asr.graphs.phone_graphs import SILENT, PhoneGraph, Sound

Arcs = tuple[np.ndarray, np.ndarray, np.ndarray]  # Sources, targets and origins.


class StateGraph(NamedTuple):
    graph: hmm.Graph
    sounds: list[Sound]  # What each state belongs to.
    positions: np.ndarray  # Each state's position in its sound.
    origins: np.ndarray  # For each arc, the arc of the phone graph that it enters, or -1.

    @classmethod
    def of(
        cls,
        phones: PhoneGraph,
        sounds: list[Sound],
        positions: np.ndarray,
        units: np.ndarray,
        final: np.ndarray,
        arcs: Sequence[Arcs],
        openings: tuple[np.ndarray, np.ndarray],
        null_start: bool,
    ) -> "StateGraph":
        """From its states, its arcs, and the first states of paths with the arcs that they enter.

        With `null_start`, paths begin in a last, null state in place of those first states.
        """
        weights = np.array([*(arc[3] for arc in phones.arcs), 0], np.float32)  # Origin -1 weighs 0.
        initial = np.full(len(units) + null_start, -np.inf, np.float32)
        if null_start:
            initial[-1], arcs = 0, [*arcs, (np.full(len(openings[0]), len(units)), *openings)]
            sounds, positions = [*sounds, SILENT], np.append(positions, -1)
            units, final = np.append(units, -1), np.append(final, -np.inf)
        else:
            np.maximum.at(initial, openings[0], weights[openings[1]])
        sources, targets, origins = (
            np.concatenate(part, dtype=np.int32) for part in zip(*arcs, strict=True)
        )
        graph = hmm.from_arcs(
            units, sources, targets, weights[origins], initial=initial, final=final
        )
        return cls(graph, sounds, positions, origins)

    def segments(self, states: np.ndarray) -> tuple[list[Sound], np.ndarray]:
        """The sounds along a path, and the frames [sounds + 1] at which they begin and end."""
        starts = np.flatnonzero((self.positions[states] == 0) & (np.diff(states, prepend=-1) != 0))
        return [self.sounds[state] for state in states[starts].tolist()], np.append(
            starts, len(states)
        )


def bundles_of(phones: PhoneGraph) -> tuple[list[Sound], np.ndarray, np.ndarray]:
    """The arcs that say one sound on the way to one node share their states, as a *bundle*.

    Returns each bundle's sound and node, and each arc's bundle.
    """
    places: dict[tuple[Sound, int], int] = {}
    arc_bundles = np.array([places.setdefault((a[2], a[1]), len(places)) for a in phones.arcs])
    return [sound for sound, _ in places], np.array([node for _, node in places]), arc_bundles


def final_weights(phones: PhoneGraph) -> np.ndarray:
    weights = np.full(phones.num_nodes, -np.inf, np.float32)
    weights[list(phones.final)] = list(phones.final.values())
    return weights
