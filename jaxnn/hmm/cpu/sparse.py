"""The recursion over a layout, for one item at a time.

A *step* counts the frames that have been read: step 0 comes before the first frame, and only null
states can be reached in it. The forward pass fills a row of log values for each step. The backward
pass sends a flow of 1 from the final states back along the arcs: to the best arc for the best
path, or to each in proportion to its share of the sum, which gives the posteriors. Flows are plain
probabilities whatever the range of the scores, and blocks that none reaches are passed over.

Emitting states take their arcs from the row before, and null states from their own. Rows lie end to
end in one array, with a spare block before and after each. A bundle's unused lanes may load
anything, even NaN: they add -inf, and `maximum` and `exp` ignore NaN, so rows need no clearing.

`summing` is True, or None for the best path. Numba drops the branches that a None rules out, so a
process that only searches never compiles the sums.
"""

import math
from typing import Any

import numpy as np

from jaxnn.hmm.cpu import simd
from jaxnn.hmm.cpu.common import Outputs, clear, entry, filled, inlined, kernel
from jaxnn.hmm.cpu.layout import Layout, is_sound, lay_out
from jaxnn.hmm.cpu.simd import LANES

Summing = bool | np.bool_ | None

_NEGLIGIBLE = -40.0  # A log share below this counts as none, so no product is a slow subnormal.
_LEAST_FLOW = math.exp(_NEGLIGIBLE)


@inlined
def _arrive(
    layout: Layout, level: int, rows: np.ndarray, source: int, row: int, losers: np.ndarray
) -> None:
    """Give each slot of a level its best arrival. The rest go to `losers`, if that has room."""
    starts, blocks, origins, weights = layout.bundles
    low, high = simd.read(layout.levels, level), simd.read(layout.levels, level + 1)
    bundle = simd.read(starts, low)
    for block in range(low, high):
        best = simd.load(rows, source + simd.read(origins, bundle))
        best = simd.maximum(best + simd.load(weights, bundle * LANES), simd.splat(-np.inf))
        bundle += 1
        while simd.read(blocks, bundle) == block:  # LLVM would unroll a `for`, at a loss.
            arrival = simd.load(rows, source + simd.read(origins, bundle))
            arrival = arrival + simd.load(weights, bundle * LANES)
            if len(losers):
                simd.store(losers, bundle * LANES, simd.minimum(best, arrival))
            best = simd.maximum(arrival, best)
            bundle += 1
        simd.store(rows, row + block * LANES, best)


@inlined
def _add_losers(layout: Layout, level: int, rows: np.ndarray, row: int, losers: np.ndarray) -> None:
    """Turn each best arrival into the log of the sum. The winner's term is 1: it needs no exp."""
    starts, blocks, _, _ = layout.bundles
    for block in range(simd.read(layout.levels, level), simd.read(layout.levels, level + 1)):
        best = simd.load(rows, row + block * LANES)
        if simd.any_above(best, -np.inf):
            terms, bundle = simd.splat(1), simd.read(starts, block) + 1
            while simd.read(blocks, bundle) == block:
                terms = terms + simd.exp(simd.load(losers, bundle * LANES) - best, _NEGLIGIBLE)
                bundle += 1
            simd.store(rows, row + block * LANES, best + simd.log(terms))


@kernel
def _enter(layout: Layout, level: int, values: np.ndarray, summing: Summing) -> None:
    """Add the paths that start in a level."""
    for slot in range(layout.levels[level] * LANES, layout.levels[level + 1] * LANES):
        weight = layout.initial[slot]
        if weight > -np.inf:
            value = values[slot]
            values[slot] = max(value, weight) if summing is None else np.logaddexp(value, weight)


@inlined
def _emit(
    layout: Layout, scores: np.ndarray, frame: int, shift: float, rows: np.ndarray, row: int
) -> np.float32:
    """Add each slot's score, less `shift`. Returns the row's peak, or NaN for a NaN or +inf."""
    peak, all_read = simd.splat(-np.inf), simd.splat(0)
    for slot in range(0, len(layout.units), LANES):
        if slot < layout.in_order:
            score = simd.load(scores, frame + slot)
        else:
            score = simd.gather(scores, frame, layout.units, slot)
        value = simd.load(rows, row + slot) + (score - simd.splat(shift))
        simd.store(rows, row + slot, value)
        peak, all_read = simd.maximum(value, peak), all_read + score
    if not simd.lane_sum(all_read) < np.inf:
        return np.float32(np.nan)
    return simd.lane_max(peak) if simd.any_above(peak, -np.inf) else np.float32(0)


@kernel
def _forward(
    layout: Layout,
    scores: np.ndarray,
    summing: Summing,
    rows: np.ndarray,
    peaks: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Fill rows 1 and up with steps `first` to `stop`. Row 0 holds the step before them.

    Each step takes off the peak of the one before, so that float32 stays precise over any length.
    """
    units, stride, flat_scores = layout.units, layout.stride, scores.reshape(-1)
    losers = np.empty(0 if summing is None else len(layout.bundles.weights), np.float32)
    for step in range(first, stop):
        row = LANES + (step - first + 1) * stride
        if step == 0:
            for slot in range(0, len(units), LANES):
                simd.store(rows, row + slot, simd.splat(-np.inf))
        for level in range(0 if step else 1, len(layout.levels) - 1):
            emits = level == 0
            _arrive(layout, level, rows, row - stride * emits, row, losers)
            if summing is not None:
                _add_losers(layout, level, rows, row, losers)
            if step == (1 if emits else 0):  # The first step at which it can be reached.
                _enter(layout, level, rows[row:], summing)
            if emits:
                frame = (step - 1) * scores.shape[1]
                peaks[step + 1] = _emit(layout, flat_scores, frame, peaks[step], rows, row)


@inlined
def _wins(states: np.ndarray, value: Any, slot: int, best: Any, holder: int) -> bool:
    """A tie goes to the lower state."""
    if value == best and value > -np.inf:
        return simd.read(states, slot) < simd.read(states, holder)
    return value > best


@kernel
def _finish(
    layout: Layout, summing: Summing, values: np.ndarray, flow: np.ndarray
) -> tuple[float, int]:
    """The total over the last row's `values`, and the best slot. Shares go into `flow`."""
    best, winner = -np.inf, -1
    for slot, weight in enumerate(layout.final):
        total = np.float64(values[slot]) + weight
        if _wins(layout.states, total, slot, best, winner):
            best, winner = total, slot
    if summing is None or winner < 0:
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
            if _wins(states, arrival, origin, best, slot):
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

            enters, source = step == (1 if emits else 0), row - stride * emits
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
            flow = flow / simd.maximum(whole, simd.splat(1))  # An unreached lane's whole is 0.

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
    layout: Layout, scores: np.ndarray, summing: Summing, budget: int, out: Outputs, item: int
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
        _forward(layout, scores, summing, rows, peaks, first, min(first + span, steps))

    flows = filled(LANES + 2 * stride, np.float32(0))
    last_flow = flows[LANES + (steps - 1) % 2 * stride :]
    total, slot = _finish(layout, summing, rows[LANES + (steps - first) * stride :], last_flow)
    for step in range(steps):
        total += peaks[step]
    if np.isnan(peaks[steps]):
        return np.nan
    if not np.isfinite(total) or not (out.path.size or out.states.size or out.units.size):
        return total

    posteriors, columns = out.units[item], layout.units
    if summing is not None and out.states.size:
        posteriors, columns = out.states[item], filled(len(columns), np.int32(0))
        for index in range(len(columns)):
            columns[index] = max(layout.states[index], 0)
    arc_counts = filled(len(layout.bundles.weights) if out.weights.size else 0, np.float32(0))
    entry_counts = filled(stride, np.float32(0))
    if summing is not None and out.final.size:
        _scatter(layout, last_flow, out.final[item])
    for part in range(spans - 1, -1, -1):
        first, stop = part * span, min((part + 1) * span, steps)
        if part < spans - 1:
            _copy(checkpoints, part * stride, rows, LANES, stride)
            _forward(layout, scores, summing, rows, peaks, first, stop)
        if summing is not None:
            _flow_back(
                layout, rows, first, stop, flows, columns, posteriors, arc_counts, entry_counts
            )
        else:
            slot = _trace_back(layout, rows, first, stop, slot, out.path[item])
    if summing is None:
        return total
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
    summing: Summing,
    budget: int,
    outputs: tuple[np.ndarray, ...],
) -> None:
    """Fill `outputs` for `items`. Each of `graphs` has a row for each item, or one for all."""
    units, sources, targets, weights, initial, final = graphs
    out, laid_out = Outputs(*outputs), -1
    for item in items:
        clear(out, item)
        out.total[item] = np.nan
        own = item if len(units) > 1 else 0
        if own != laid_out:
            graph = units[own], sources[own], targets[own], weights[own], initial[own], final[own]
            if not is_sound(graph, scores.shape[2]):
                continue
            layout, laid_out = lay_out(graph, depth), own
        if 0 <= lengths[item] <= scores.shape[1]:
            own_scores = scores[item, : lengths[item]]
            out.total[item] = _solve(layout, own_scores, summing, budget, out, item)
