"""A graph, rearranged so that eight states take a step at once.

Each state that a path can enter gets a *slot* in a row of values. Emitting states come first, in
their own order, and then null states, each after the null states that lead to it. Eight slots make
a *block*. The arcs into a block are grouped into *bundles*: arcs from eight consecutive slots, one
to each lane, with -inf where there is none. So a bundle is one load and one addition, a stretch of
a left-to-right chain has two, and a state with many incoming arcs slows only its own block.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from jaxnn.hmm.cpu import simd
from jaxnn.hmm.cpu.simd import LANES
from jaxnn.kernels import kernel


class Bundles(NamedTuple):
    """In the order of their blocks. Every block has one at least."""

    starts: np.ndarray  # int32 [blocks + 1]: a block's bundles are starts[block]:starts[block + 1]
    blocks: np.ndarray  # int32 [bundles + 1]: the block of each, and then -1
    origins: np.ndarray  # int32 [bundles]: the slot that lane 0 comes from, from -7 up
    weights: np.ndarray  # float32 [bundles * LANES]


class Layout(NamedTuple):
    levels: np.ndarray  # int32 [levels + 1]: the first block of each. Level 0 emits.
    states: np.ndarray  # int32 [slots]: the graph's number for each. See `lay_out` for spare slots.
    units: np.ndarray  # int32 [emitting slots]
    initial: np.ndarray  # float32 [slots]
    final: np.ndarray  # float32 [slots]
    bundles: Bundles
    places: np.ndarray  # int32 [arcs]: each one's index in `bundles.weights`, or -1 if it has none


@kernel
def is_valid(graph: tuple[np.ndarray, ...], num_units: int) -> bool:
    """Whether every index is in range, and no weight is NaN or +inf. The kernels rely on it."""
    units, sources, targets, weights, initial, final = graph
    valid, size = True, len(units)
    for state in range(size):
        valid &= (units[state] < num_units) & (initial[state] < np.inf) & (final[state] < np.inf)
    for arc in range(len(sources)):
        valid &= (0 <= sources[arc] < size) & (0 <= targets[arc] < size)
        valid &= weights[arc] < np.inf
    return valid


@register_jitable
def lay_out(graph: tuple[np.ndarray, ...], depth: int) -> Layout:
    """The layout of one graph's `arrays`. The padding that `stack` adds takes no room in it.

    Spare slots fill up a level's last block. No path enters them. They repeat the state before
    them, so that they read no score that the graph does not read.
    """
    units, sources, targets, weights, _, _ = graph
    room = len(units) + LANES * (depth + 1)
    levels, slots = np.zeros(depth + 2, np.int32), np.empty(len(units), np.int32)
    states, columns = np.empty(room, np.int32), np.empty(room, np.int32)
    initial, final = np.empty(room, np.float32), np.empty(room, np.float32)
    size = _assign_slots(graph, levels, slots, states, columns, initial, final)

    room = len(sources) + size // LANES + 1
    starts, blocks = np.zeros(size // LANES + 1, np.int32), np.empty(room, np.int32)
    origins, lanes = np.empty(room, np.int32), np.empty(room * LANES, np.float32)
    places, latest = np.full(len(sources), -1, np.int32), np.full(size + LANES, -1, np.int32)
    bundles = Bundles(starts, blocks, origins, lanes)
    count = _bundle(sources, targets, weights, slots, places, latest, bundles)
    bundles = Bundles(starts, blocks[: count + 1], origins[:count], lanes[: count * LANES])
    columns = columns[: levels[1] * LANES]
    return Layout(levels, states[:size], columns, initial[:size], final[:size], bundles, places)


@kernel
def _assign_slots(
    graph: tuple[np.ndarray, ...],
    levels: np.ndarray,
    slots: np.ndarray,
    states: np.ndarray,
    columns: np.ndarray,
    entering: np.ndarray,
    leaving: np.ndarray,
) -> int:
    """Fill in each state's slot or -1, and the first fields of a layout. Returns how many slots."""
    units, sources, targets, weights, initial, final = graph
    # Until a state gets its slot, `slots` holds -2 - level: level 0 emits, and 1 and up are null.
    for state in range(len(units)):
        slots[state] = -1 - (initial[state] != -np.inf) * (1 + (units[state] < 0))
    for _ in range(len(levels) - 1):
        for arc in range(len(sources)):
            if weights[arc] != -np.inf:
                target = targets[arc]
                after = min(slots[sources[arc]], -2) - 1 if units[target] < 0 else -2
                slots[target] = min(slots[target], after)
    size = 0
    for level in range(len(levels) - 1):
        for state in range(len(units)):
            if slots[state] == -2 - level:
                slots[state], states[size], columns[size] = size, state, units[state]
                entering[size], leaving[size] = initial[state], final[state]
                size += 1
        while size % LANES:
            states[size], columns[size] = states[size - 1], columns[size - 1]
            entering[size] = leaving[size] = -np.inf
            size += 1
        levels[level + 1] = size // LANES
    return size


@kernel
def _bundle(
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    slots: np.ndarray,
    places: np.ndarray,
    latest: np.ndarray,
    bundles: Bundles,
) -> int:
    """Fill in `bundles` and `places`, and count the bundles. `latest` has each origin's last."""
    starts, blocks, origins, lanes = bundles
    # List each block's arcs, counted from 1. For now `starts` holds heads and `places` links.
    for arc in range(len(sources)):
        if (weights[arc] != -np.inf) & (slots[sources[arc]] >= 0) & (slots[targets[arc]] >= 0):
            head = slots[targets[arc]] // LANES + 1
            places[arc], starts[head] = starts[head], arc + 1
    count = 0
    for block in range(len(starts) - 1):
        arc = starts[block + 1] - 1
        blocks[count], origins[count] = block, 0
        simd.store(lanes, count * LANES, simd.splat(-np.inf))
        count += arc < 0  # A block with no arcs gets an empty bundle.
        while arc >= 0:
            lane = slots[targets[arc]] % LANES
            origin = slots[sources[arc]] - lane
            bundle = latest[origin + LANES]
            if bundle < starts[block] or lanes[bundle * LANES + lane] != -np.inf:
                bundle, count = count, count + 1
                blocks[bundle], origins[bundle], latest[origin + LANES] = block, origin, bundle
                simd.store(lanes, bundle * LANES, simd.splat(-np.inf))
            following, places[arc] = places[arc] - 1, bundle * LANES + lane
            lanes[places[arc]], arc = weights[arc], following
        starts[block + 1] = count
    blocks[count] = -1
    return count
