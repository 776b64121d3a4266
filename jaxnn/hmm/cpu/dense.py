"""The recursion by matrix products, for a dense model whose transitions are all of a size.

The usual scaled recursion loses any state that falls far behind in one frame. That is harmless
here, and only here: if no transition is more than `_SPREAD` nats from another, the best state
reaches every state at a known price, so one that is `_FLOOR` behind can never matter again.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxnn.hmm.cpu import simd
from jaxnn.hmm.cpu.common import Outputs, clear, entry, filled, inlined, kernel
from jaxnn.hmm.cpu.simd import LANES

_SPREAD = 30.0
_FLOOR = -2 * _SPREAD - 20  # The arcs into and out of a state can each win `_SPREAD` back.
_PANEL = 2 * LANES  # The columns of the matrix that one pass of the product makes.
_GROUP = 8  # The items that share each reading of the matrix. A multiple of 4.


class _Model(NamedTuple):
    """Each array is padded to the `width`, a multiple of `_PANEL`."""

    size: int
    span: int  # The size, rounded up to whole vectors.
    width: int
    units: np.ndarray  # A spare state reads the last real state's score.
    initial: np.ndarray
    final: np.ndarray


@entry
def suits(graphs: tuple[np.ndarray, ...], scores: np.ndarray, lengths: np.ndarray) -> bool:
    """Whether a shared graph of states² arcs is as `from_dense` makes one and within `_SPREAD`."""
    units, sources, targets, weights = graphs[0][0], graphs[1][0], graphs[2][0], graphs[3][0]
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
def _model(initial: np.ndarray, final: np.ndarray) -> _Model:
    size = len(initial)
    width = size + -size % _PANEL
    units = filled(width, np.int32(size - 1))
    entering, leaving = filled(width, np.float32(-np.inf)), filled(width, np.float32(-np.inf))
    for state in range(size):
        units[state], entering[state], leaving[state] = state, initial[state], final[state]
    return _Model(size, size + -size % LANES, width, units, entering, leaving)


@inlined
def _place(row: int, column: int, width: int) -> int:
    """Where an element is in panels, [width / _PANEL, width, _PANEL]."""
    return (column & -_PANEL) * width + row * _PANEL + (column & _PANEL - 1)


@kernel
def _panels(
    model: _Model, weights: np.ndarray, transposed: bool | np.bool_, base: float, summing: bool
) -> np.ndarray:
    """The matrix less `base`, padded with -inf. For `summing` it is the exp of that."""
    size, width = model.size, model.width
    down, across = (1, size) if transposed else (size, 1)
    panels = filled(width * width, np.float32(-np.inf))
    for row in range(size):
        for column in range(size):
            weight = weights[np.uintp(row * down + column * across)]
            panels[np.uintp(_place(row, column, width))] = weight - base
    if summing:
        for index in range(0, len(panels), LANES):
            simd.store(panels, index, simd.exp(simd.load(panels, index), _FLOOR))
    return panels


@inlined
def _multiply_row(
    values: np.ndarray,
    row: int,
    panels: np.ndarray,
    products: np.ndarray,
    at: int,
    span: int,
    width: int,
    summing: bool,
) -> None:
    """`products[at:] = values[row:] @ panels`. Unless `summing`, it is a maximum of sums."""
    for column in range(0, span, LANES):
        even = odd = simd.splat(0 if summing else -np.inf)  # Two chains that need not wait.
        for first in range(0, span, LANES):
            for offset in range(0, LANES, 2):
                state = first + offset
                a = simd.splat(values[np.uintp(row + state)])
                b = simd.splat(values[np.uintp(row + state + 1)])
                place = _place(state, column, width)
                upper, lower = simd.load(panels, place), simd.load(panels, place + _PANEL)
                if summing:
                    even, odd = simd.multiply_add(a, upper, even), simd.multiply_add(b, lower, odd)
                else:
                    even, odd = simd.maximum(a + upper, even), simd.maximum(b + lower, odd)
        simd.store(products, at + column, even + odd if summing else simd.maximum(even, odd))


@inlined
def _multiply(
    values: np.ndarray, panels: np.ndarray, products: np.ndarray, count: int, span: int, width: int
) -> None:
    """`products = values @ panels` for `count` rows, four rows by two vectors at a time."""
    if count == 1 or span <= LANES:  # Most of such a tile would be padding.
        for row in range(0, count * width, width):
            _multiply_row(values, row, panels, products, row, span, width, True)
        return
    for column in range(0, width, _PANEL):
        for row in range(0, count * width, 4 * width):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = simd.splat(0)
            for state in range(span):
                place = column * width + state * _PANEL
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


@inlined
def _read(
    model: _Model, scores: np.ndarray, start: int, first: bool, last: bool, row: np.ndarray
) -> np.float32:
    """Fill `row` with a frame's scores and its end weights. Returns the peak, or NaN for +inf."""
    peak, all_read = simd.splat(-np.inf), simd.splat(0)
    for state in range(0, model.span, LANES):
        if state + LANES <= model.size:
            score = simd.load(scores, start + state)
        else:
            score = simd.gather(scores, start, model.units, state)
        if first:
            score = score + simd.load(model.initial, state)
        if last:
            score = score + simd.load(model.final, state)
        simd.store(row, state, score)
        peak, all_read = simd.maximum(score, peak), all_read + score
    return simd.lane_max(peak) if simd.all_below(all_read, np.inf) else np.float32(np.nan)


@kernel
def _forward(
    model: _Model,
    group: np.ndarray,
    panels: np.ndarray,
    scores: np.ndarray,
    lengths: np.ndarray,
    trail: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each member's log total to `totals`.

    `trail` [frames or 1, members, 2, span] gets each frame's likelihoods, and its forward values
    before they are multiplied by those. Each row is right up to a factor.
    """
    span, width, flat_scores = model.span, model.width, scores.reshape(-1)
    values, products = filled(_GROUP * width, np.float32(0)), filled(_GROUP * width, np.float32(1))
    masses, unlogged = filled(_GROUP, np.float32(1)), filled(_GROUP, np.float64(1))
    row, kept = np.empty(width, np.float32), trail.reshape(-1)
    for frame in range(lengths[group[0]]):
        count = 0
        while count < len(group) and frame < lengths[group[count]]:
            member, item = count, group[count]
            count += 1
            start, last = (item * scores.shape[1] + frame) * scores.shape[2], lengths[item] - 1
            top = _read(model, flat_scores, start, frame == 0, frame == last, row)
            totals[member] += top

            here = (min(frame, len(trail) - 1) * trail.shape[1] + member) * 2 * span
            scale, mass = simd.splat(np.float32(1) / masses[member]), simd.splat(0)
            for state in range(0, span, LANES):
                likelihood = simd.exp(simd.load(row, state) - simd.splat(top), _FLOOR)
                predicted = simd.load(products, member * width + state) * scale
                simd.store(kept, here + state, likelihood)
                simd.store(kept, here + span + state, predicted)
                simd.store(values, member * width + state, likelihood * predicted)
                mass = mass + likelihood * predicted
            masses[member] = max(simd.lane_sum(mass), np.float32(0.5))  # 0 if all scores are -inf.
            unlogged[member] *= masses[member]
            if unlogged[member] > 1e250 or frame == last:
                totals[member] += math.log(unlogged[member])
                unlogged[member] = 1
        _multiply(values, panels, products, count, span, width)


@kernel
def _backward(
    model: _Model,
    group: np.ndarray,
    panels: np.ndarray,
    lengths: np.ndarray,
    trail: np.ndarray,
    posteriors: np.ndarray,
) -> None:
    """Write the posteriors of each member."""
    size, span, width, flat_posteriors = model.size, model.span, model.width, posteriors.reshape(-1)
    values, products = filled(_GROUP * width, np.float32(0)), filled(_GROUP * width, np.float32(1))
    masses = filled(_GROUP, np.float32(1))
    row, kept = np.empty(width, np.float32), trail.reshape(-1)
    for distance in range(lengths[group[0]]):
        count = 0
        while count < len(group) and distance < lengths[group[count]]:
            member, item = count, group[count]
            count += 1
            frame = lengths[item] - 1 - distance
            here = (frame * trail.shape[1] + member) * 2 * span
            scale = simd.splat(np.float32(1) / masses[member])
            mass = whole = simd.splat(0)
            for state in range(0, span, LANES):
                predicted = simd.load(products, member * width + state) * scale
                value = simd.load(kept, here + state) * predicted
                joint = simd.load(kept, here + span + state) * value
                simd.store(values, member * width + state, value)
                simd.store(row, state, joint)
                mass, whole = mass + value, whole + joint
            masses[member], share = simd.lane_sum(mass), np.float32(1) / simd.lane_sum(whole)
            start, tail = (item * posteriors.shape[1] + frame) * posteriors.shape[2], size & -LANES
            for state in range(0, tail, LANES):
                simd.store(
                    flat_posteriors, start + state, simd.load(row, state) * simd.splat(share)
                )
            for state in range(tail, size):
                flat_posteriors[np.uintp(start + state)] = row[np.uintp(state)] * share
        _multiply(values, panels, products, count, span, width)


@inlined
def _best_forward(
    model: _Model,
    group: np.ndarray,
    panels: np.ndarray,
    scores: np.ndarray,
    lengths: np.ndarray,
    trail: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fill `trail` [frames, members, 1, span] with best scores, less what `totals` gets."""
    span, width, flat_scores = model.span, model.width, scores.reshape(-1)
    row, kept = np.empty(width, np.float32), trail.reshape(-1)
    arrivals = filled(_GROUP * width, np.float32(0))
    for frame in range(lengths[group[0]]):
        for member in range(len(group)):
            item = simd.read(group, member)
            start, last = (
                (item * scores.shape[1] + frame) * scores.shape[2],
                simd.read(lengths, item) - 1,
            )
            if frame > last:
                break
            top = _read(model, flat_scores, start, frame == 0, frame == last, row)
            # Any arrival is within `_SPREAD` of the best, unless a frame had no score above -inf.
            shift = max(arrivals[np.uintp(member * width)], np.float32(_FLOOR))
            totals[np.uintp(member)] += np.float64(top) + shift
            here = (frame * trail.shape[1] + member) * span
            for state in range(0, span, LANES):
                arrival = simd.load(arrivals, member * width + state) - simd.splat(shift)
                simd.store(kept, here + state, arrival + (simd.load(row, state) - simd.splat(top)))
            _multiply_row(kept, here, panels, arrivals, member * width, span, width, False)


@inlined
def _trace_back(
    model: _Model,
    group: np.ndarray,
    panels: np.ndarray,
    lengths: np.ndarray,
    trail: np.ndarray,
    totals: np.ndarray,
    paths: np.ndarray,
) -> None:
    """Write each member's best path, and add its last value to `totals`."""
    span, width, kept, flat_paths = model.span, model.width, trail.reshape(-1), paths.reshape(-1)
    for distance in range(lengths[group[0]]):
        for member in range(len(group)):
            item = simd.read(group, member)
            frame = simd.read(lengths, item) - 1 - distance
            if frame < 0:
                break
            here, step = (frame * trail.shape[1] + member) * span, item * paths.shape[1] + frame
            best, winner = np.float32(-np.inf), 0
            for state in range(0, span, LANES):
                value = simd.load(kept, here + state)
                if distance:
                    target = simd.read(flat_paths, step + 1)
                    value = value + simd.load(panels, _place(target, state, width))
                if simd.any_above(value, best):
                    best = simd.lane_max(simd.maximum(value, simd.splat(best)))
                    winner = state + simd.find(value, best)
            flat_paths[np.uintp(step)] = winner
            if not distance and best > -np.inf:
                totals[member] += best


@kernel
def _best_paths(
    model: _Model,
    group: np.ndarray,
    ahead: np.ndarray,
    back: np.ndarray,
    scores: np.ndarray,
    lengths: np.ndarray,
    trail: np.ndarray,
    totals: np.ndarray,
    paths: np.ndarray,
) -> None:
    def search(model: _Model) -> None:
        _best_forward(model, group, ahead, scores, lengths, trail, totals)
        _trace_back(model, group, back, lengths, trail, totals, paths)

    if model.span == LANES:  # As constants, these rid LLVM's copy of loops that would run once.
        search(_Model(model.size, LANES, _PANEL, model.units, model.initial, model.final))
    else:
        search(model)


@entry
def solve_items(
    items: np.ndarray,
    graphs: tuple[np.ndarray, ...],
    scores: np.ndarray,
    lengths: np.ndarray,
    summing: bool,
    outputs: tuple[np.ndarray, ...],
) -> None:
    """Fill the total, and the path, the states or the units, for `items`: the longest first."""
    out, weights, model = Outputs(*outputs), graphs[3][0], _model(graphs[4][0], graphs[5][0])
    posteriors, base = out.states if out.states.size else out.units, weights[0]
    for weight in weights:
        base = min(base, weight)
    goes_back = posteriors.size > 0 or not summing
    ahead = _panels(model, weights, np.False_, base, summing)  # `False` would compile a copy.
    back = _panels(model, weights, goes_back, base, summing) if goes_back else ahead
    frames = lengths[items[0]] if goes_back else 1
    trail = np.empty((frames, min(len(items), _GROUP), 1 + summing, model.span), np.float32)
    for first in range(0, len(items), _GROUP):
        group, totals = items[first : first + _GROUP], filled(_GROUP, np.float64(0))
        for item in group:
            clear(out, item)
        if summing:
            _forward(model, group, ahead, scores, lengths, trail, totals)
            if goes_back:
                _backward(model, group, back, lengths, trail, posteriors)
        else:
            _best_paths(model, group, ahead, back, scores, lengths, trail, totals, out.path)
        for member, item in enumerate(group):
            if not np.isfinite(totals[member]):
                clear(out, item)
            if lengths[item]:
                out.total[item] = totals[member] + (lengths[item] - 1) * np.float64(base)
