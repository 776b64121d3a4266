"""The recursion of `jaxnn.hmm.bigram`, with an item of the batch in each vector lane.

Against the matrix products in JAX, this makes an MMI training step 1.5 to 1.8 times as fast.

An arc is one multiply-add for a whole group of items, whatever the shape of the graph. A row holds
one frame's values as [units, GROUP], flattened.
"""

import math

import numpy as np
from numba.extending import register_jitable

from jaxnn.hmm.cpu import simd
from jaxnn.hmm.cpu.simd import LANES
from jaxnn.kernels import kernel

GROUP = 2 * LANES
_FLOOR = -80.0  # A log likelihood this far below the frame's peak counts as none.
_LEAST = 1e-30  # A smaller share counts as none, so that few products are slow subnormals.


@register_jitable(error_model="numpy")
def _by_target(sources: np.ndarray, targets: np.ndarray, shares: np.ndarray, size: int) -> tuple:
    """Where the arcs into each unit end, and for each arc its source's place and its share."""
    ends = np.zeros(size + 1, np.int32)
    for target in targets:
        ends[target + 1] += 1
    for unit in range(size):
        ends[unit + 1] += ends[unit]
    places, weights = np.empty(len(shares), np.int32), np.empty(len(shares), np.float32)
    for arc, target in enumerate(targets):
        places[ends[target]], weights[ends[target]] = sources[arc] * GROUP, shares[arc]
        ends[target] += 1
    return ends, places, weights


@register_jitable(error_model="numpy")
def _read(scores: np.ndarray, items: np.ndarray, rows: np.ndarray, totals: np.ndarray) -> None:
    """Fill `rows` with exp(score - the frame's peak), and add the peaks to `totals`."""
    _, frames, size = scores.shape
    flat, peaks = scores.reshape(-1), np.empty(GROUP, np.float32)
    for frame in range(frames):
        row = rows[frame]
        for lane in range(GROUP):
            start = (items[min(lane, len(items) - 1)] * frames + frame) * size
            for unit in range(size):
                row[np.uintp(unit * GROUP + lane)] = flat[np.uintp(start + unit)]
        for half in range(0, GROUP, LANES):
            peak, flaws = simd.splat(-np.inf), simd.splat(0)
            for place in range(half, len(row), GROUP):
                score = simd.load(row, place)
                peak = simd.maximum(score, peak)
                # This adds 0 for a valid score, and NaN for one that is NaN or +inf.
                flaws = flaws + simd.maximum(simd.splat(0), score) * simd.splat(0)
            for place in range(half, len(row), GROUP):
                simd.store(row, place, simd.exp(simd.load(row, place) - peak, _FLOOR))
            simd.store(peaks, half, peak + flaws)
        for lane in range(GROUP):
            totals[lane] += peaks[lane]


@register_jitable(error_model="numpy")
def _sweep(
    arcs: tuple,
    leaving: np.ndarray,
    entering: np.ndarray,
    forward: bool | np.bool_,
    likelihoods: np.ndarray,
    joint: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Forward, write the forward values to `joint`. Backward, multiply them by the backward ones.

    A unit leads to another by its arcs, and by backing off: `leaving[unit] * entering[other]`.
    """
    ends, places, weights = arcs
    frames, width = likelihoods.shape
    predicted, values = np.empty(width, np.float32), np.empty(width, np.float32)
    masses, back_off = np.empty(GROUP, np.float32), np.empty(GROUP, np.float32)
    for unit in range(len(entering)):
        for half in range(0, GROUP, LANES):
            simd.store(predicted, unit * GROUP + half, simd.splat(entering[unit] if forward else 1))
    for step in range(frames):
        frame = step if forward else frames - 1 - step
        row, out = likelihoods[frame], joint[frame]
        for half in range(0, GROUP, LANES):
            mass = backed_off = simd.splat(0)
            for place in range(half, width, GROUP):
                arrival = simd.load(predicted, place)
                value = arrival * simd.load(row, place)
                simd.store(values, place, value)
                simd.store(out, place, value if forward else arrival * simd.load(out, place))
                mass = mass + value
            simd.store(masses, half, mass)
            scale = simd.splat(1) / mass
            for unit in range(len(leaving)):
                place = unit * GROUP + half
                value = simd.keep_above(simd.load(values, place) * scale, _LEAST)
                simd.store(values, place, value)
                backed_off = simd.multiply_add(value, simd.splat(leaving[unit]), backed_off)
            simd.store(back_off, half, backed_off)
        for lane in range(GROUP if forward else 0):
            totals[lane] += math.log(masses[lane])

        arc = 0
        for unit in range(len(entering)):
            weight, end = simd.splat(entering[unit]), simd.read(ends, unit)
            low, high = simd.load(back_off, 0) * weight, simd.load(back_off, LANES) * weight
            while arc < end:
                place, weight = simd.read(places, arc), simd.splat(weights[np.uintp(arc)])
                low = simd.multiply_add(simd.load(values, place), weight, low)
                high = simd.multiply_add(simd.load(values, place + LANES), weight, high)
                arc += 1
            simd.store(predicted, unit * GROUP, low)
            simd.store(predicted, unit * GROUP + LANES, high)


@register_jitable(error_model="numpy")
def _write(joint: np.ndarray, items: np.ndarray, posteriors: np.ndarray) -> None:
    """Normalise each frame of `joint`, and copy each lane to its item."""
    sums = np.empty(GROUP, np.float32)
    for frame in range(len(joint)):
        row = joint[frame]
        for half in range(0, GROUP, LANES):
            whole = simd.splat(0)
            for place in range(half, len(row), GROUP):
                whole = whole + simd.load(row, place)
            simd.store(sums, half, whole)
        for lane, item in enumerate(items):
            out, scale = posteriors[item, frame], np.float32(1) / sums[lane]
            for unit in range(len(out)):
                out[unit] = row[np.uintp(unit * GROUP + lane)] * scale


@kernel
def solve_items(
    items: np.ndarray,
    bigram: tuple[np.ndarray, ...],
    scores: np.ndarray,
    totals: np.ndarray,
    posteriors: np.ndarray,
) -> None:
    """Fill `totals` and `posteriors` for `items`. The bigram's indices must be in range."""
    sources, targets, shares, back_offs, priors = bigram
    _, frames, size = scores.shape
    ahead = _by_target(sources, targets, shares, size)
    back = _by_target(targets, sources, shares, size)
    likelihoods = np.empty((frames, size * GROUP), np.float32)
    joint = np.empty((frames, size * GROUP), np.float32)
    for first in range(0, len(items), GROUP):
        group, sums = items[first : first + GROUP], np.zeros(GROUP)
        _read(scores, group, likelihoods, sums)
        _sweep(ahead, back_offs, priors, np.True_, likelihoods, joint, sums)
        _sweep(back, priors, back_offs, np.False_, likelihoods, joint, sums)
        _write(joint, group, posteriors)
        for lane, item in enumerate(group):
            totals[item] = sums[lane]
            if not np.isfinite(sums[lane]):
                posteriors[item].fill(0)
