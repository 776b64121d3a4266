"""The recursion over a layout, for one item at a time.

A *step* counts the frames that have been read: step 0 comes before the first frame, and only null
states can be reached in it. The forward pass fills a row of log values for each step. The backward
pass sends a flow of 1 from the final states back along the arcs: to the best arc for the best
path, or to each in proportion to its share of the sum, which gives the posteriors. Flows are plain
probabilities whatever the range of the scores, and blocks that none reaches are passed over.

A bundle's unused lanes may load anything, even NaN. They add -inf, and `maximum` and `exp` ignore
NaN, so rows need no clearing.
"""

import math

import numpy as np

from jaxnn.hmm.cpu import simd
from jaxnn.hmm.cpu.common import Outputs, clear, entry, filled, kernel
from jaxnn.hmm.cpu.layout import Layout, lay_out
from jaxnn.hmm.cpu.simd import LANES

_NEGLIGIBLE = -40.0  # A log share below this counts as none, so no product is a slow subnormal.
_LEAST_FLOW = math.exp(_NEGLIGIBLE)


@kernel
def _forward(
    layout: Layout,
    scores: np.ndarray,
    summing: bool,
    rows: np.ndarray,
    peaks: np.ndarray,
    first: int,
    stop: int,
) -> bool:
    """Fill rows 1 and up with steps `first` to `stop`. Row 0 holds the step before them.

    Each step takes off the peak of the one before, so that float32 stays precise over any length.
    Returns False if a score that was read is NaN or +inf.
    """
    levels, units, initial, stride = layout.levels, layout.units, layout.initial, layout.stride
    starts, blocks, origins, weights = layout.bundles
    losers = np.empty_like(weights)
    impossible, all_read = simd.splat(-np.inf), simd.splat(0)
    for step in range(first, stop):
        row = LANES + (step - first + 1) * stride
        for level in range(len(levels) - 1):
            emits, low, high = level == 0, simd.read(levels, level), simd.read(levels, level + 1)
            if emits and step == 0:
                for block in range(low, high):
                    simd.store(rows, row + block * LANES, impossible)
                continue
            # Several short loops run faster than one long one, and LLVM does not unroll a `while`.
            source, bundle = row - stride * emits, simd.read(starts, low)
            for block in range(low, high):
                best = simd.load(rows, source + simd.read(origins, bundle))
                best = simd.maximum(best + simd.load(weights, bundle * LANES), impossible)
                bundle += 1
                while simd.read(blocks, bundle) == block:
                    arrival = simd.load(rows, source + simd.read(origins, bundle))
                    arrival = arrival + simd.load(weights, bundle * LANES)
                    if summing:
                        simd.store(losers, bundle * LANES, simd.minimum(best, arrival))
                    best = simd.maximum(arrival, best)
                    bundle += 1
                simd.store(rows, row + block * LANES, best)
            if summing:
                for block in range(low, high):
                    best = simd.load(rows, row + block * LANES)
                    if simd.any_above(best, -np.inf):
                        terms, bundle = simd.splat(1), simd.read(starts, block) + 1
                        while simd.read(blocks, bundle) == block:
                            terms = terms + simd.exp(
                                simd.load(losers, bundle * LANES) - best, _NEGLIGIBLE
                            )
                            bundle += 1
                        simd.store(rows, row + block * LANES, best + simd.log(terms))
            if step == emits:
                for slot in range(low * LANES, high * LANES):
                    plus = (
                        np.logaddexp(rows[row + slot], initial[slot])
                        if summing
                        else max(rows[row + slot], initial[slot])
                    )
                    rows[row + slot] = plus
            if emits:
                frame, shift, peak = (
                    (step - 1) * scores.shape[1],
                    simd.splat(peaks[step]),
                    impossible,
                )
                for slot in range(0, high * LANES, LANES):
                    score = simd.gather(scores, frame, units, slot)
                    value = simd.load(rows, row + slot) + (score - shift)
                    simd.store(rows, row + slot, value)
                    all_read, peak = all_read + score, simd.maximum(value, peak)
                highest = simd.lane_max(peak)
                peaks[step + 1] = highest if highest > -np.inf else 0
    return simd.lane_sum(all_read) < np.inf


@kernel
def _finish(
    layout: Layout, summing: bool, values: np.ndarray, flow: np.ndarray
) -> tuple[float, int]:
    """The total over the last row's `values`, and the best slot. Shares go into `flow`."""
    best, winner = -np.inf, -1
    for slot, weight in enumerate(layout.final):
        if np.float64(values[slot]) + weight > best:
            best, winner = np.float64(values[slot]) + weight, slot
    if not summing or winner < 0:
        return best, winner
    terms = 0.0
    for slot, weight in enumerate(layout.final):
        flow[slot] = math.exp(np.float64(values[slot]) + weight - best) if weight > -np.inf else 0
        terms += flow[slot]
    for slot in range(len(layout.final)):
        flow[slot] /= terms
    return best + math.log(terms), winner


@kernel
def _trace_back(
    layout: Layout, rows: np.ndarray, first: int, stop: int, slot: int, path: np.ndarray
) -> int:
    """Follow the best arcs from `slot` at step `stop - 1`, to a slot at step `first - 1`."""
    states, units, stride = layout.states, layout.units, layout.stride
    starts, _, origins, weights = layout.bundles
    step = stop - 1
    while step >= max(first, 1):
        if slot < len(units):
            step -= 1
            path[step] = states[slot]
        source = LANES + (step - first + 1) * stride
        block, lane = slot // LANES, slot % LANES
        best = np.float32(-np.inf)
        for bundle in range(starts[block], starts[block + 1]):
            origin = origins[bundle] + lane
            arrival = rows[np.uintp(source + origin)] + weights[np.uintp(bundle * LANES + lane)]
            if arrival > best:
                best, slot = arrival, origin
    return slot


@kernel
def _flow_back(
    layout: Layout,
    rows: np.ndarray,
    first: int,
    stop: int,
    flows: np.ndarray,
    columns: np.ndarray,
    posteriors: np.ndarray,
    arc_counts: np.ndarray,
    entry_counts: np.ndarray,
) -> None:
    """Send the flow from step `stop - 1` to step `first - 1`, and count where it passes.

    `flows` has two rows, for even and odd steps. The flow through an emitting slot is added to
    `posteriors[frame, columns[slot]]`.
    """
    units, initial, stride = layout.units, layout.initial, layout.stride
    starts, _, origins, weights = layout.bundles
    terms, flat_posteriors = np.empty_like(weights), posteriors.reshape(-1)
    impossible, zero = simd.splat(-np.inf), simd.splat(0)
    for step in range(stop - 1, first - 1, -1):
        row, here = LANES + (step - first + 1) * stride, LANES + step % 2 * stride
        frame = (step - 1) * posteriors.shape[1]
        for block in range(len(starts) - 2, -1, -1):
            slot = block * LANES
            flow = simd.load(flows, here + slot)
            if not simd.any_above(flow, 0):
                continue
            emits = slot < len(units)
            if emits:
                for lane in range(slot, slot + LANES):
                    column = np.uintp(frame + simd.read(columns, lane))
                    flat_posteriors[column] += flows[np.uintp(here + lane)]
            simd.store(flows, here + slot, zero)

            enters, source = step == emits, row - stride * emits
            begin, end = simd.read(starts, block), simd.read(starts, block + 1)
            best = opening = simd.load(initial, slot) if enters else impossible
            for bundle in range(begin, end):
                arrival = simd.load(rows, source + simd.read(origins, bundle))
                arrival = arrival + simd.load(weights, bundle * LANES)
                simd.store(terms, (bundle - begin) * LANES, arrival)
                best = simd.maximum(arrival, best)
            whole = opening = simd.exp(opening - best, _NEGLIGIBLE) if enters else zero
            for place in range(0, (end - begin) * LANES, LANES):
                term = simd.exp(simd.load(terms, place) - best, _NEGLIGIBLE)
                simd.store(terms, place, term)
                whole = whole + term
            flow = flow / simd.maximum(
                whole, simd.splat(1)
            )  # It is 0 in lanes that nothing enters.

            if enters:
                simd.store(entry_counts, slot, opening * flow)
            there = LANES + (step - emits) % 2 * stride
            for bundle in range(begin, end):
                share = simd.load(terms, (bundle - begin) * LANES) * flow
                share = simd.keep_above(share, _LEAST_FLOW)
                origin = there + simd.read(origins, bundle)
                simd.store(flows, origin, simd.load(flows, origin) + share)
                if len(arc_counts):
                    place = bundle * LANES
                    simd.store(arc_counts, place, simd.load(arc_counts, place) + share)


@kernel
def _copy(source: np.ndarray, start: int, target: np.ndarray, at: int, size: int) -> None:
    for index in range(0, size, LANES):
        simd.store(target, at + index, simd.load(source, start + index))


@kernel
def _scatter(layout: Layout, by_slot: np.ndarray, by_state: np.ndarray) -> None:
    for slot, state in enumerate(layout.states):
        if state >= 0:
            by_state[state] = by_slot[slot]


@kernel
def _solve(
    layout: Layout, scores: np.ndarray, summing: bool, budget: int, out: Outputs, item: int
) -> float:
    """One item's total. Whatever else `out` has room for is written there.

    Rows are kept for one span of steps at a time: as many as fit in `budget` floats, or the square
    root of their number if that is more. Going back, each span is computed again from a checkpoint.
    """
    stride, steps = layout.stride, len(scores) + 1
    span = min(steps, max(budget // stride, int(math.sqrt(steps))))
    spans = -(-steps // span)
    rows = np.empty(LANES + (span + 1) * stride, np.float32)
    checkpoints = np.empty(spans * stride, np.float32)
    peaks = filled(steps + 1, np.float32(0))
    for part in range(spans):
        if part:
            _copy(rows, LANES + span * stride, checkpoints, part * stride, stride)
            _copy(checkpoints, part * stride, rows, LANES, stride)
        first = part * span
        if not _forward(layout, scores, summing, rows, peaks, first, min(first + span, steps)):
            return np.nan

    flows = filled(LANES + 2 * stride, np.float32(0))
    last_flow = flows[LANES + (steps - 1) % 2 * stride :]
    total, slot = _finish(layout, summing, rows[LANES + (steps - first) * stride :], last_flow)
    for step in range(steps):
        total += peaks[step]
    if slot < 0 or not (out.path.size or out.states.size or out.units.size):
        return total

    posteriors, columns = out.units[item], layout.units
    if out.states.size:
        posteriors, columns = out.states[item], filled(len(columns), np.int32(0))
        for index in range(len(columns)):
            columns[index] = max(layout.states[index], 0)
    arc_counts = filled(len(layout.bundles.weights) if out.weights.size else 0, np.float32(0))
    entry_counts = filled(stride, np.float32(0))
    if out.final.size:
        _scatter(layout, last_flow, out.final[item])
    for part in range(spans - 1, -1, -1):
        first, stop = part * span, min((part + 1) * span, steps)
        if part < spans - 1:
            _copy(checkpoints, part * stride, rows, LANES, stride)
            _forward(layout, scores, summing, rows, peaks, first, stop)
        if summing:
            _flow_back(
                layout, rows, first, stop, flows, columns, posteriors, arc_counts, entry_counts
            )
        else:
            slot = _trace_back(layout, rows, first, stop, slot, out.path[item])
    if out.initial.size:
        _scatter(layout, entry_counts, out.initial[item])
    for arc in range(out.weights.shape[1]):
        if layout.places[arc] >= 0:
            out.weights[item, arc] = arc_counts[layout.places[arc]]
    return total


@entry
def solve_items(
    items: np.ndarray,
    graphs: tuple[np.ndarray, ...],
    depth: int,
    scores: np.ndarray,
    lengths: np.ndarray,
    summing: bool,
    budget: int,
    outputs: tuple[np.ndarray, ...],
) -> None:
    """Fill `outputs` for `items`. The arrays of `graphs` have a row for each item, or one for all."""
    units, sources, targets, weights, initial, final = graphs
    out, laid_out = Outputs(*outputs), -1
    for item in items:
        own = item if len(units) > 1 else 0
        if own != laid_out:
            arcs = sources[own], targets[own], weights[own]
            layout = lay_out(units[own], *arcs, initial[own], final[own], depth, scores.shape[2])
            laid_out = own
        clear(out, item)
        if layout.sound and 0 <= lengths[item] <= scores.shape[1]:
            own_scores = scores[item, : lengths[item]]
            out.total[item] = _solve(layout, own_scores, summing, budget, out, item)
        else:
            out.total[item] = np.nan
