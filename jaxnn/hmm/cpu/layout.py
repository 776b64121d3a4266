"""A graph, rearranged so that eight states take a step at once.

Each state that a path can enter gets a *slot* in a row of values. Emitting states come first, in
their own order, and then null states, each after the null states that lead to it. Eight slots make
a *block*. The arcs into a block are grouped into *bundles*: arcs from eight consecutive slots, one
to each lane, with -inf where there is none. So a bundle is one load and one addition, a stretch of
a left-to-right chain has two, and a state with many incoming arcs burdens only its own block.
"""

from typing import NamedTuple

import numpy as np

from jaxnn.hmm.cpu import simd
from jaxnn.hmm.cpu.common import filled, kernel
from jaxnn.hmm.cpu.simd import LANES


class Bundles(NamedTuple):
    """In the order of their blocks. Every block has one at least."""

    starts: np.ndarray  # int32 [blocks + 1]: a block's bundles are starts[block]:starts[block + 1]
    blocks: np.ndarray  # int32 [bundles + 1]: the block of each, and then -1
    origins: np.ndarray  # int32 [bundles]: the slot that lane 0 comes from, from -7 up
    weights: np.ndarray  # float32 [bundles * LANES]


class Layout(NamedTuple):
    levels: np.ndarray  # int32 [levels + 1]: the first block of each. Level 0 emits.
    states: np.ndarray  # int32 [slots]: the graph's number for each, or -1 for a spare slot
    units: np.ndarray  # int32 [emitting slots]
    in_order: int  # Up to this slot, which starts a block, slot `i` reads unit `i`.
    initial: np.ndarray  # float32 [slots]
    final: np.ndarray  # float32 [slots]
    bundles: Bundles
    places: np.ndarray  # int32 [arcs]: where each is in `bundles.weights`, or -1 if it is of no use
    stride: int  # From one row of values to the next, with room for bundles that overhang.


@kernel
def _assign_slots(
    units: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    initial: np.ndarray,
    depth: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's slot or -1, and the `levels` of a layout."""
    levels = filled(len(units), np.int32(-1))  # 0 for an emitting state, 1 and up for a null one.
    for state in range(len(units)):
        if initial[state] != -np.inf:
            levels[state] = units[state] < 0
    for _ in range(max(depth, 1)):
        for arc in range(len(sources)):
            if weights[arc] != -np.inf:
                target = targets[arc]
                level = max(levels[sources[arc]], 0) + 1 if units[target] < 0 else 0
                levels[target] = max(levels[target], level)
    slots, first_blocks = filled(len(units), np.int32(-1)), filled(depth + 2, np.int32(0))
    size = 0
    for level in range(depth + 1):
        for state in range(len(units)):
            if levels[state] == level:
                slots[state] = size
                size += 1
        size += -size % LANES
        first_blocks[level + 1] = size // LANES
    return slots, first_blocks


@kernel
def _bundle(
    slots: np.ndarray, size: int, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[Bundles, np.ndarray]:
    """The `bundles` and `places` of a layout."""
    # A linked list of the arcs into each block.
    heads, links = filled(size // LANES, np.int32(-1)), np.empty(len(sources), np.int32)
    for arc in range(len(sources)):
        if weights[arc] != -np.inf and min(slots[sources[arc]], slots[targets[arc]]) >= 0:
            block = slots[targets[arc]] // LANES
            links[arc], heads[block] = heads[block], arc

    most = len(sources) + len(heads)
    starts, places = filled(len(heads) + 1, np.int32(0)), filled(len(sources), np.int32(-1))
    blocks, origins = np.empty(most + 1, np.int32), np.empty(most, np.int32)
    lanes = np.empty(most * LANES, np.float32)
    latest = filled(size + LANES, np.int32(-1))  # The last bundle made for each origin.

    def begin(bundle: int, block: int, origin: int) -> int:
        blocks[bundle], origins[bundle], latest[origin + LANES] = block, origin, bundle
        simd.store(lanes, bundle * LANES, simd.splat(-np.inf))
        return bundle + 1

    count = 0
    for block, arc in enumerate(heads):
        if arc < 0:
            count = begin(count, block, 0)
        while arc >= 0:
            lane = slots[targets[arc]] % LANES
            origin = slots[sources[arc]] - lane
            bundle = latest[origin + LANES]
            if bundle < starts[block] or lanes[bundle * LANES + lane] != -np.inf:
                bundle, count = count, begin(count, block, origin)
            places[arc] = bundle * LANES + lane
            lanes[places[arc]] = weights[arc]
            arc = links[arc]
        starts[block + 1] = count
    blocks[count] = -1
    return Bundles(starts, blocks[: count + 1], origins[:count], lanes[: count * LANES]), places


@kernel
def is_sound(graph: tuple[np.ndarray, ...], num_units: int) -> bool:
    """Whether every index is in range, and no weight is NaN or +inf. The kernels rely on it."""
    units, sources, targets, weights, initial, final = graph
    sound = True
    for state in range(len(units)):
        sound &= units[state] < num_units and initial[state] < np.inf and final[state] < np.inf
    for arc in range(len(sources)):
        sound &= 0 <= sources[arc] < len(units) and 0 <= targets[arc] < len(units)
        sound &= weights[arc] < np.inf
    return sound


@kernel
def lay_out(graph: tuple[np.ndarray, ...], depth: int) -> Layout:
    """The layout of one graph's `arrays`. Padding takes no room in it."""
    units, sources, targets, weights, initial, final = graph
    slots, levels = _assign_slots(units, sources, targets, weights, initial, depth)
    emitting, size = levels[1] * LANES, levels[-1] * LANES
    bundles, places = _bundle(slots, size, sources, targets, weights)
    states, columns = filled(size, np.int32(-1)), filled(emitting, np.int32(-1))
    entering, leaving = filled(size, np.float32(-np.inf)), filled(size, np.float32(-np.inf))
    for state, slot in enumerate(slots):
        if slot >= 0:
            states[slot], entering[slot], leaving[slot] = state, initial[state], final[state]
        if 0 <= slot < emitting:
            columns[slot] = units[state]
    for slot in range(emitting):
        if columns[slot] < 0:
            columns[slot] = columns[0]  # A spare slot must not read a score that no state reads.
    in_order = 0
    while in_order < emitting and columns[in_order] == in_order:
        in_order += 1
    in_order -= in_order % LANES
    return Layout(
        levels, states, columns, in_order, entering, leaving, bundles, places, size + LANES
    )
