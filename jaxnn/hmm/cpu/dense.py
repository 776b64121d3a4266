"""Forward-backward by matrix products, for a dense model whose transitions are all of a size.

The usual scaled recursion loses any state that falls far behind in one frame. That is harmless
here, and only here: if no transition is more than `_SPREAD` nats from another, the best state
reaches every state at a known price, so one that is `_FLOOR` behind can never matter again.
"""

import math

import numpy as np

from jaxnn.hmm.cpu import simd
from jaxnn.hmm.cpu.common import Outputs, clear, entry, filled, kernel
from jaxnn.hmm.cpu.simd import LANES

_SPREAD = 30.0
_FLOOR = -2 * _SPREAD - 20  # The arcs into and out of a state can each win `_SPREAD` back.
_PANEL = 2 * LANES  # The columns of the matrix that one pass of the product makes.
_GROUP = 8  # The items that share each reading of the matrix. A multiple of 4.


@entry
def suits(graph: tuple[np.ndarray, ...], scores: np.ndarray, lengths: np.ndarray) -> bool:
    """Whether a graph with states² arcs is as `from_dense` makes one, and fit to be solved here."""
    units, sources, targets, weights, _, _ = graph
    fits = len(units) <= scores.shape[2] and len(lengths) > 0
    for length in lengths:
        fits &= 0 <= length <= scores.shape[1]
    lowest = highest = weights[0]
    for source in range(len(units)):
        fits &= units[source] == source
        for target in range(len(units)):
            arc = source * len(units) + target
            fits &= sources[arc] == source and targets[arc] == target and np.isfinite(weights[arc])
            lowest, highest = min(lowest, weights[arc]), max(highest, weights[arc])
    return fits and highest - lowest <= _SPREAD


@kernel
def _panels(matrix: np.ndarray, width: int, base: float) -> np.ndarray:
    """exp(matrix - base), as [width / _PANEL, rows, _PANEL] with columns of 0 for padding."""
    panels = filled(width * len(matrix), np.float32(-np.inf))
    for first in range(0, len(matrix), _PANEL):
        for row in range(len(matrix)):
            for column in range(first, min(first + _PANEL, len(matrix))):
                panels[first * len(matrix) + row * _PANEL + column - first] = matrix[row, column]
    for index in range(0, len(panels), LANES):
        simd.store(panels, index, simd.exp(simd.load(panels, index) - simd.splat(base), _FLOOR))
    return panels


@kernel
def _multiply(
    values: np.ndarray, panels: np.ndarray, products: np.ndarray, count: int, size: int, width: int
) -> None:
    """`products = values @ panels` for `count` rows, four rows by two vectors at a time."""
    for column in range(0, width, _PANEL):
        for row in range(0, count * width, 4 * width):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = simd.splat(0)
            for state in range(size):
                place = column * size + state * _PANEL
                left, right = simd.load(panels, place), simd.load(panels, place + LANES)
                a = simd.splat(values[np.uintp(row + state)])
                a0, a1 = simd.multiply_add(a, left, a0), simd.multiply_add(a, right, a1)
                b = simd.splat(values[np.uintp(row + width + state)])
                b0, b1 = simd.multiply_add(b, left, b0), simd.multiply_add(b, right, b1)
                c = simd.splat(values[np.uintp(row + 2 * width + state)])
                c0, c1 = simd.multiply_add(c, left, c0), simd.multiply_add(c, right, c1)
                d = simd.splat(values[np.uintp(row + 3 * width + state)])
                d0, d1 = simd.multiply_add(d, left, d0), simd.multiply_add(d, right, d1)
            for member, (left, right) in enumerate(((a0, a1), (b0, b1), (c0, c1), (d0, d1))):
                simd.store(products, row + member * width + column, left)
                simd.store(products, row + member * width + column + LANES, right)


@kernel
def _forward(
    group: np.ndarray,
    panels: np.ndarray,
    initial: np.ndarray,
    final: np.ndarray,
    scores: np.ndarray,
    lengths: np.ndarray,
    trail: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each member's log total to `totals`.

    `trail` [frames or 1, members, 2, width] gets each frame's likelihoods, and its forward values
    before they are multiplied by those. Each row is right up to a factor.
    """
    size, width = len(initial), trail.shape[3]
    values, products = filled(_GROUP * width, np.float32(0)), filled(_GROUP * width, np.float32(1))
    masses, unlogged = filled(_GROUP, np.float32(1)), filled(_GROUP, np.float64(1))
    row, kept = filled(width, np.float32(-np.inf)), trail.reshape(-1)
    for frame in range(lengths[group[0]]):
        count = 0
        while count < len(group) and frame < lengths[group[count]]:
            member, item = count, group[count]
            count += 1
            for state in range(size):
                row[state] = scores[item, frame, state]
            if frame == 0:
                for state in range(size):
                    row[state] += initial[state]
            if frame == lengths[item] - 1:
                for state in range(size):
                    row[state] += final[state]
            peak, all_read = simd.splat(-np.inf), simd.splat(0)
            for state in range(0, size, LANES):
                peak = simd.maximum(simd.load(row, state), peak)
                all_read = all_read + simd.load(row, state)
            top = simd.lane_max(peak)
            totals[member] += top if simd.lane_sum(all_read) < np.inf else np.nan

            here = (min(frame, len(trail) - 1) * trail.shape[1] + member) * 2 * width
            scale, mass = simd.splat(np.float32(1) / masses[member]), simd.splat(0)
            for state in range(0, size, LANES):
                likelihood = simd.exp(simd.load(row, state) - simd.splat(top), _FLOOR)
                predicted = simd.load(products, member * width + state) * scale
                simd.store(kept, here + state, likelihood)
                simd.store(kept, here + width + state, predicted)
                simd.store(values, member * width + state, likelihood * predicted)
                mass = mass + likelihood * predicted
            masses[member] = max(simd.lane_sum(mass), np.float32(0.5))  # 0 if all scores are -inf.
            unlogged[member] *= masses[member]
            if unlogged[member] > 1e250 or frame == lengths[item] - 1:
                totals[member] += math.log(unlogged[member])
                unlogged[member] = 1
        _multiply(values, panels, products, count, size, width)


@kernel
def _backward(
    group: np.ndarray,
    panels: np.ndarray,
    size: int,
    lengths: np.ndarray,
    trail: np.ndarray,
    posteriors: np.ndarray,
) -> None:
    """Write the posteriors of each member."""
    width = trail.shape[3]
    values, products = filled(_GROUP * width, np.float32(0)), filled(_GROUP * width, np.float32(1))
    masses = filled(_GROUP, np.float32(1))
    row, kept = np.empty(width, np.float32), trail.reshape(-1)
    for distance in range(lengths[group[0]]):
        count = 0
        while count < len(group) and distance < lengths[group[count]]:
            member, item = count, group[count]
            count += 1
            frame = lengths[item] - 1 - distance
            here = (frame * trail.shape[1] + member) * 2 * width
            scale = simd.splat(np.float32(1) / masses[member])
            mass = whole = simd.splat(0)
            for state in range(0, size, LANES):
                predicted = simd.load(products, member * width + state) * scale
                value = simd.load(kept, here + state) * predicted
                joint = simd.load(kept, here + width + state) * value
                simd.store(values, member * width + state, value)
                simd.store(row, state, joint)
                mass, whole = mass + value, whole + joint
            masses[member], share = simd.lane_sum(mass), np.float32(1) / simd.lane_sum(whole)
            for state in range(size):
                posteriors[item, frame, state] = row[state] * share
        _multiply(values, panels, products, count, size, width)


@entry
def solve_items(
    items: np.ndarray,
    graph: tuple[np.ndarray, ...],
    scores: np.ndarray,
    lengths: np.ndarray,
    outputs: tuple[np.ndarray, ...],
) -> None:
    """Fill the total, and the states or the units, of `outputs` for `items`: the longest first."""
    _, _, _, weights, initial, final = graph
    out, size = Outputs(*outputs), len(initial)
    width, matrix, base = size + -size % _PANEL, weights.reshape(size, size), weights.min()
    posteriors = out.states if out.states.size else out.units
    ahead = _panels(matrix, width, base)
    back = _panels(matrix.T, width, base) if posteriors.size else ahead
    frames = lengths[items[0]] if posteriors.size else 1
    trail = np.empty((frames, min(len(items), _GROUP), 2, width), np.float32)
    for first in range(0, len(items), _GROUP):
        group, totals = items[first : first + _GROUP], filled(_GROUP, np.float64(0))
        for item in group:
            clear(out, item)
        _forward(group, ahead, initial, final, scores, lengths, trail, totals)
        if posteriors.size:
            _backward(group, back, size, lengths, trail, posteriors)
        for member, item in enumerate(group):
            if not np.isfinite(totals[member]):
                clear(out, item)
            if lengths[item]:
                out.total[item] = totals[member] + (lengths[item] - 1) * np.float64(base)
