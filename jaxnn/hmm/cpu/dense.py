"""Forward-backward on a fully connected HMM, as a product with its matrix for each frame.

Any state reaches any other at a bounded cost. As in `jaxnn.hmm.bigram`, scaled probabilities are
then exact to rounding, and no arc needs an exp. For 32 states that is
up to ten times as fast as `sparse`.
"""

import math

import numpy as np
from numba.extending import register_jitable

from jaxnn.hmm.cpu import simd
from jaxnn.hmm.cpu.layout import is_valid
from jaxnn.hmm.cpu.simd import LANES
from jaxnn.kernels import kernel

_WIDEST_RANGE = 18.0  # Of the arcs' log weights.
# These count as zero, so that no product is a slow subnormal. Two arcs cannot make up for either.
_FLOOR, _LEAST = -60.0, 1e-26
_GROUP = 4 * LANES  # States are padded to a multiple of this, so that four sums run at once.


@kernel
def matrices_of(graph: tuple[np.ndarray, ...], num_units: int) -> tuple[np.ndarray, float]:
    """The flattened transitions, forward and backward, over exp(the peak); and that peak.

    The matrices are empty unless the graph is valid, has no null states and is fully connected.
    """
    units, sources, targets, weights, _, _ = graph
    size, peak = len(units), weights.max()
    width = -(-size // _GROUP) * _GROUP
    matrices = np.zeros((2, size * width), np.float32)
    if not is_valid(graph, num_units) or units.min() < 0:
        return matrices[:0], 0.0
    for arc, weight in enumerate(weights):
        place = sources[arc] * width + targets[arc]
        if matrices[0, place] or not weight > peak - _WIDEST_RANGE:
            return matrices[:0], 0.0
        matrices[0, place] = math.exp(weight - peak)
        matrices[1, targets[arc] * width + sources[arc]] = matrices[0, place]
    return matrices, peak


@kernel
def solve_items(
    items: np.ndarray,
    graph: tuple[np.ndarray, ...],
    matrices: np.ndarray,
    peak: float,
    scores: np.ndarray,
    lengths: np.ndarray,
    totals: np.ndarray,
    posteriors: np.ndarray,
    by_state: bool,
) -> None:
    """Fill in `totals` for `items`, and their `posteriors` unless those have no elements."""
    units, size = graph[0], len(graph[0])
    width = matrices.shape[1] // size
    likelihoods = np.empty((scores.shape[1], width), np.float32)
    forward = np.empty_like(likelihoods)
    arriving, values = np.empty(width, np.float32), np.empty(width, np.float32)
    for item in items:
        length, totals[item] = lengths[item], np.nan
        posteriors[item].fill(0)
        if not 0 <= length <= scores.shape[1]:
            continue
        total = _read(graph, scores[item, :length], likelihoods) if length else -np.inf
        totals[item] = total
        if not np.isfinite(total):
            continue
        arriving.fill(1)
        for frame in range(length):
            total += math.log(_weigh(arriving, likelihoods[frame], forward[frame]))
            _multiply(forward[frame], matrices[0], arriving)
        totals[item] = total + (length - 1) * peak
        arriving.fill(1)
        for frame in range(length - 1 if posteriors.size else -1, -1, -1):
            _weigh(arriving, forward[frame], values)
            for state in range(size):
                column = state if by_state else simd.read(units, state)
                posteriors[item, frame, np.uintp(column)] += values[state]
            _weigh(arriving, likelihoods[frame], values)
            _multiply(values, matrices[1], arriving)


@register_jitable(error_model="numpy")
def _read(graph: tuple[np.ndarray, ...], scores: np.ndarray, likelihoods: np.ndarray) -> float:
    """Fill `likelihoods` with exp(score - the frame's peak). Returns the sum of the peaks.

    The first frame's scores include the initial weights, and the last frame's the final ones.
    """
    units, _, _, _, initial, final = graph
    total = 0.0
    for frame in range(len(scores)):
        row = likelihoods[frame]
        for state in range(len(units)):
            row[state] = scores[frame, np.uintp(simd.read(units, state))]
        for state in range(len(units), len(row)):
            row[state] = -np.inf
        for state in range(len(units) if frame == 0 else 0):
            row[state] += initial[state]
        for state in range(len(units) if frame == len(scores) - 1 else 0):
            row[state] += final[state]
        peaks, flaws = simd.splat(-np.inf), simd.splat(0)
        for state in range(0, len(row), LANES):
            score = simd.load(row, state)
            peaks = simd.maximum(score, peaks)
            # This adds 0 for a valid score, and NaN for one that is NaN or +inf.
            flaws = flaws + simd.maximum(simd.splat(0), score) * simd.splat(0)
        peak = simd.lane_max(peaks)
        for state in range(0, len(row), LANES):
            simd.store(row, state, simd.exp(simd.load(row, state) - simd.splat(peak), _FLOOR))
        total += peak + simd.lane_sum(flaws)
    return total


@register_jitable(error_model="numpy", forceinline=True)
def _weigh(first: np.ndarray, second: np.ndarray, shares: np.ndarray) -> float:
    """Write the products of two rows to `shares`, divided by their sum. Returns that sum."""
    sums = simd.splat(0)
    for state in range(0, len(shares), LANES):
        sums = simd.multiply_add(simd.load(first, state), simd.load(second, state), sums)
    whole = simd.lane_sum(sums)
    scale = simd.splat(np.float32(1) / whole)
    for state in range(0, len(shares), LANES):
        share = simd.load(first, state) * scale * simd.load(second, state)
        simd.store(shares, state, simd.keep_above(share, _LEAST))
    return whole


@register_jitable(error_model="numpy", forceinline=True)
def _multiply(row: np.ndarray, matrix: np.ndarray, result: np.ndarray) -> None:
    width = len(row)
    for first in range(0, width, _GROUP):
        a = b = c = d = simd.splat(0)
        for state in range(len(matrix) // width):
            value, at = simd.splat(row[state]), state * width + first
            a = simd.multiply_add(value, simd.load(matrix, at), a)
            b = simd.multiply_add(value, simd.load(matrix, at + LANES), b)
            c = simd.multiply_add(value, simd.load(matrix, at + 2 * LANES), c)
            d = simd.multiply_add(value, simd.load(matrix, at + 3 * LANES), d)
        for part, sums in enumerate((a, b, c, d)):
            simd.store(result, first + part * LANES, sums)
