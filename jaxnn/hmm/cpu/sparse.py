"""Viterbi and forward-backward on any graph, one item at a time, eight states at once.

Against the recursion in JAX, this makes aligning a corpus 7 times as fast, and a CTC training step
2.8 times as fast for a small TDNN and 1.2 times for one of 5 layers of 288.

A *step* counts the frames that have been read: step 0 comes before the first frame, and only null
states can be reached in it. The forward pass fills a row of log values for each step. Emitting
states take their arcs from the row before, and null states from their own. The backward pass
either follows the best arcs, or sends a flow of 1 back from the final states and divides it among
the arcs by their shares of each sum, which gives the posteriors. Flows are plain probabilities
whatever the range of the scores, and blocks that no flow reaches are skipped.

Rows lie end to end in one array, with a spare block before and after each. A bundle's unused lanes
may load anything, even NaN: they add -inf, and `maximum` and `exp` ignore NaN.

Numba drops a branch that an argument of None rules out, so a search never compiles the sums.
"""

import math

import numpy as np
from numba.extending import register_jitable

from jaxnn.hmm.cpu import simd
from jaxnn.hmm.cpu.layout import Bundles, Layout, is_valid, lay_out
from jaxnn.hmm.cpu.simd import LANES
from jaxnn.kernels import kernel

_NEGLIGIBLE = -40.0  # A log share below this counts as none, so no product is a slow subnormal.
_LEAST_FLOW = math.exp(_NEGLIGIBLE)


def solve_items(
    items: np.ndarray,
    graphs: tuple[np.ndarray, ...],
    depth: int,
    scores: np.ndarray,
    lengths: np.ndarray,
    budget: int,
    totals: np.ndarray,
    paths: np.ndarray | None,
    posteriors: np.ndarray | None,
    by_state: bool,
    counts: tuple[np.ndarray, ...],
) -> None:
    """Fill in `totals` for `items`, and either their best `paths` or their `posteriors`.

    Each of `graphs` has a row for each item, or one for all. Posteriors are of states or of units.
    With them come the expected `counts` of arcs, initial states and final states. An output with
    no elements is not computed.

    For best paths, call this as plain Python: compiling it with all that it calls would take
    seconds longer than compiling the kernels alone. For sums, call `sum_items`.
    """
    units, sources, targets, weights, initial, final = graphs
    laid_out = -1
    for item in items:
        totals[item] = np.nan
        if paths is not None:
            paths[item].fill(-1)
        if posteriors is not None:
            posteriors[item].fill(0)
            for array in counts:
                array[item].fill(0)
        own = item if len(units) > 1 else 0
        if own != laid_out:
            graph = units[own], sources[own], targets[own], weights[own], initial[own], final[own]
            if not is_valid(graph, scores.shape[2]):
                continue
            layout, laid_out = lay_out(graph, depth), own
        if 0 <= lengths[item] <= scores.shape[1]:
            own_scores = scores[item, : lengths[item]]
            totals[item] = _solve(
                layout, own_scores, budget, item, paths, posteriors, by_state, counts
            )


sum_items = kernel(solve_items)


@register_jitable(error_model="numpy")
def _solve(
    layout: Layout,
    scores: np.ndarray,
    budget: int,
    item: int,
    paths: np.ndarray | None,
    posteriors: np.ndarray | None,
    by_state: bool,
    counts: tuple[np.ndarray, ...],
) -> float:
    """One item's total. If that is finite, its path or its posteriors are written too.

    Rows are kept for one span of steps at a time: as many as fit in `budget` floats, or the square
    root of their number if that is more. Going back, each span is computed again from a checkpoint.
    """
    levels, states, units, initial, final, bundles, places = layout
    stride, steps = len(states) + LANES, len(scores) + 1
    span = min(steps, max(budget // stride, int(math.sqrt(steps))))
    rows = np.empty(LANES + (span + 1) * stride, np.float32)
    checkpoints = np.empty(-(-steps // span) * stride, np.float32)
    peaks = np.zeros(steps + 1, np.float32)
    losers = None if posteriors is None else np.empty_like(bundles.weights)
    inputs = levels, units, initial, bundles, scores.ravel(), scores.shape[1]
    for first in range(0, steps, span):
        if first:
            _copy(rows, LANES + span * stride, checkpoints, first // span * stride, stride)
            _copy(rows, LANES + span * stride, rows, LANES, stride)
        _forward(*inputs, rows, peaks, losers, first, min(first + span, steps))
    if np.isnan(peaks[steps]):
        return np.nan

    last = LANES + (steps - first) * stride
    ends = rows[last : last + len(final)].astype(np.float64) + final
    total = ends.max() if len(ends) else -np.inf
    if not np.isfinite(total):
        return total
    if paths is not None:
        winners = np.flatnonzero(ends == total)
        slot = int(winners[states[winners].argmin()])
    if posteriors is not None:
        flows = np.zeros(LANES + 2 * stride, np.float32)
        last_flow = flows[LANES + (steps - 1) % 2 * stride :]
        total += _start_flow(ends, total, last_flow)
        _add_by_state(states, last_flow, counts[2][item])
        arc_flows = np.zeros(len(bundles.weights) if counts[0].size else 0, np.float32)
        entry_flows = np.zeros(stride, np.float32)
    total += peaks[:steps].astype(np.float64).sum()

    for first in range((steps - 1) // span * span, -1, -span):
        stop = min(first + span, steps)
        if posteriors is not None and not (posteriors.size or counts[1].size):
            break
        if stop < steps:
            _copy(checkpoints, first // span * stride, rows, LANES, stride)
            _forward(*inputs, rows, peaks, losers, first, stop)
        if paths is not None:
            slot = _trace_back(states, len(units), bundles, rows, first, stop, slot, paths[item])
        if posteriors is not None:
            columns = states if by_state else units
            _flow_back(
                layout, rows, first, stop, flows, columns, posteriors[item], arc_flows, entry_flows
            )
    if posteriors is not None:
        _add_by_state(states, entry_flows, counts[1][item])
        for arc in range(counts[0].shape[1]):
            counts[0][item, arc] = arc_flows[places[arc]] if places[arc] >= 0 else 0
    return total


@register_jitable
def _add_by_state(states: np.ndarray, by_slot: np.ndarray, by_state: np.ndarray) -> None:
    for slot in range(len(states) if len(by_state) else 0):
        by_state[states[slot]] += by_slot[slot]


@kernel
def _copy(source: np.ndarray, start: int, target: np.ndarray, at: int, size: int) -> None:
    """Numba is slow to compile an assignment to a slice."""
    for index in range(0, size, LANES):
        simd.store(target, at + index, simd.load(source, start + index))


@kernel
def _forward(
    levels: np.ndarray,
    units: np.ndarray,
    initial: np.ndarray,
    bundles: Bundles,
    scores: np.ndarray,
    width: int,
    rows: np.ndarray,
    peaks: np.ndarray,
    losers: np.ndarray | None,
    first: int,
    stop: int,
) -> None:
    """Fill rows 1 and up with steps `first` to `stop`. Row 0 holds the step before them.

    A slot gets its best arrival or, given room for the `losers`, the sum of all. Each step takes
    off the peak of the one before, so that float32 stays precise over any length. A score of NaN
    or +inf makes every later peak NaN.
    """
    starts, blocks, origins, weights = bundles
    stride, impossible = len(initial) + LANES, simd.splat(-np.inf)
    for step in range(first, stop):
        row = LANES + (step - first + 1) * stride
        if step == 0:
            for slot in range(0, len(units), LANES):
                simd.store(rows, row + slot, impossible)
        for level in range(step == 0, len(levels) - 1):
            emits = level == 0
            source = row - stride * emits
            low, high = simd.read(levels, level), simd.read(levels, level + 1)
            bundle = simd.read(starts, low)
            for block in range(low, high):
                best = simd.load(rows, source + simd.read(origins, bundle))
                best = simd.maximum(best + simd.load(weights, bundle * LANES), impossible)
                bundle += 1
                while simd.read(blocks, bundle) == block:  # LLVM would unroll a `for`, at a loss.
                    arrival = simd.load(rows, source + simd.read(origins, bundle))
                    arrival = arrival + simd.load(weights, bundle * LANES)
                    if losers is not None:
                        simd.store(losers, bundle * LANES, simd.minimum(best, arrival))
                    best = simd.maximum(arrival, best)
                    bundle += 1
                simd.store(rows, row + block * LANES, best)
            if losers is not None:
                _add_losers(starts, blocks, low, high, rows, row, losers)

            if step == emits:  # Paths start here: at step 1 if they read a frame, and else at 0.
                for slot in range(low * LANES, high * LANES):
                    value, weight = rows[row + slot], initial[slot]
                    rows[row + slot] = max(value, weight)
                    if losers is not None and weight > -np.inf:
                        rows[row + slot] = np.logaddexp(value, weight)
            if emits:
                peak, shift = impossible, simd.splat(peaks[step])
                checksum = shift * simd.splat(0)  # NaN if an earlier step met a bad score.
                for slot in range(0, len(units), LANES):
                    score = simd.gather(scores, (step - 1) * width, units, slot)
                    values = simd.load(rows, row + slot) + (score - shift)
                    simd.store(rows, row + slot, values)
                    peak, checksum = simd.maximum(values, peak), checksum + score
                top = simd.lane_max(peak) if simd.any_above(peak, -np.inf) else np.float32(0)
                peaks[step + 1] = top if simd.lane_sum(checksum) < np.inf else np.float32(np.nan)


@register_jitable(error_model="numpy", forceinline=True)
def _add_losers(
    starts: np.ndarray,
    blocks: np.ndarray,
    low: int,
    high: int,
    rows: np.ndarray,
    row: int,
    losers: np.ndarray,
) -> None:
    """Turn each best arrival into the log of the sum. The winner's term is 1: it needs no exp."""
    for block in range(low, high):
        best = simd.load(rows, row + block * LANES)
        if simd.any_above(best, -np.inf):
            terms, bundle = simd.splat(1), simd.read(starts, block) + 1
            while simd.read(blocks, bundle) == block:
                terms = terms + simd.exp(simd.load(losers, bundle * LANES) - best, _NEGLIGIBLE)
                bundle += 1
            simd.store(rows, row + block * LANES, best + simd.log(terms))


@kernel
def _trace_back(
    states: np.ndarray,
    emitting: int,
    bundles: Bundles,
    rows: np.ndarray,
    first: int,
    stop: int,
    slot: int,
    path: np.ndarray,
) -> int:
    """Follow the best arcs from `slot` at step `stop - 1`, to a slot at step `first - 1`."""
    starts, _, origins, weights = bundles
    step = stop - 1
    while step >= max(first, 1):
        if slot < emitting:
            step -= 1
            path[step] = simd.read(states, slot)
        source = LANES + (step - first + 1) * (len(states) + LANES)
        block, lane = slot // LANES, slot % LANES
        best = np.float32(-np.inf)
        for bundle in range(simd.read(starts, block), simd.read(starts, block + 1)):
            origin = simd.read(origins, bundle) + lane
            arrival = rows[np.uintp(source + origin)] + weights[np.uintp(bundle * LANES + lane)]
            tie = (arrival == best) & (best > -np.inf)  # It goes to the lower state.
            if arrival > best or (tie and simd.read(states, origin) < simd.read(states, slot)):
                best, slot = arrival, origin
    return slot


@register_jitable(error_model="numpy")
def _start_flow(ends: np.ndarray, best: float, flow: np.ndarray) -> float:
    """Divide a flow of 1 among the final states. Returns their log total, less the `best`."""
    terms = 0.0
    for slot in range(len(ends)):
        flow[slot] = math.exp(ends[slot] - best)
        terms += flow[slot]
    for slot in range(len(ends)):
        flow[slot] /= terms
    return math.log(terms)


@register_jitable(error_model="numpy")
def _flow_back(
    layout: Layout,
    rows: np.ndarray,
    first: int,
    stop: int,
    flows: np.ndarray,
    columns: np.ndarray,
    posteriors: np.ndarray,
    arc_flows: np.ndarray,
    entry_flows: np.ndarray,
) -> None:
    """Send the flow from step `stop - 1` to step `first - 1`.

    `flows` has two rows, for even and odd steps. The flow through an emitting slot is added to
    `posteriors[frame, columns[slot]]`, that along each arc to `arc_flows` if it has room, and that
    which leaves by a slot's initial weight to `entry_flows`.
    """
    units, stride = layout.units, len(layout.states) + LANES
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
            best = entry = simd.load(layout.initial, slot) if enters else impossible
            for bundle in range(begin, end):
                arrival = simd.load(rows, source + simd.read(origins, bundle))
                arrival = arrival + simd.load(weights, bundle * LANES)
                simd.store(terms, (bundle - begin) * LANES, arrival)
                best = simd.maximum(arrival, best)
            whole = entry = simd.exp(entry - best, _NEGLIGIBLE) if enters else zero
            for place in range(0, (end - begin) * LANES, LANES):
                term = simd.exp(simd.load(terms, place) - best, _NEGLIGIBLE)
                simd.store(terms, place, term)
                whole = whole + term
            flow = flow / simd.maximum(whole, simd.splat(1))  # An unreached lane's whole is 0.

            if enters:
                simd.store(entry_flows, slot, entry * flow)
            there = LANES + (step - emits) % 2 * stride
            for bundle in range(begin, end):
                share = simd.load(terms, (bundle - begin) * LANES) * flow
                share = simd.keep_above(share, _LEAST_FLOW)
                origin = there + simd.read(origins, bundle)
                simd.store(flows, origin, simd.load(flows, origin) + share)
                if len(arc_flows):
                    place = bundle * LANES
                    simd.store(arc_flows, place, simd.load(arc_flows, place) + share)
