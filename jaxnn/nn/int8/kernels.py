"""Dense layers in 8-bit integers and attention in 16-bit ones. Inputs and outputs are float32.

Each row and each column is rounded on a scale of its own, so no row's result depends on another.
"""

import numpy as np
from numpy import float32, int32

from jaxnn.kernels import kernel
from jaxnn.nn.int8.tiles import (
    LARGEST_BYTE,
    PANEL,
    ROWS,
    as_float,
    byte_row,
    byte_small_tile,
    byte_tile,
    greater,
    short_row,
    short_tile,
)

_BLOCK = 16 * ROWS  # The rows that stay in the cache while all the weights pass by.
_LARGEST_SHORT = 2047  # Of queries, keys and values: 512 products of two sum within 32 bits.
_TINY = float32(1e-20)
MASKED = float32(-1e30)  # The bias of a key that may not be looked at.

_fast = kernel(fastmath=True)
_inline = kernel(fastmath=True, forceinline=True)


@_inline
def _exp(x: float32) -> float32:
    """To one part in 100,000. Unlike a call to the C library, LLVM can vectorise it."""
    power = min(max(x * float32(1.442695), float32(-60)), float32(60))
    whole = np.floor(power)
    f = power - whole
    tail = float32(0.2414427) + f * (float32(0.0520115) + f * float32(0.0135342))
    return (float32(1) + f * (float32(0.6930038) + f * tail)) * as_float((int32(whole) + 127) << 23)


@_inline
def _round(values: np.ndarray, largest: int, out: np.ndarray) -> float32:
    """Write `values` as integers within ±`largest`, and return what 1 stands for."""
    peak = _TINY
    for at in range(len(values)):
        peak = greater(peak, abs(values[at]))
    factor = float32(largest) / peak
    for at in range(len(values)):
        out[at] = int32(np.rint(values[at] * factor))
    return peak / float32(largest)


@_fast
def pack_weights(
    columns: np.ndarray, panels: np.ndarray, scales: np.ndarray, totals: np.ndarray
) -> None:
    """Round `columns` [outputs, inputs] into `panels`, and note each one's scale and sum."""
    words = np.zeros(panels.shape[1], int32)
    rounded = words.view(np.int8)
    for column in range(len(columns)):
        scales[column], total = _round(columns[column], 127, rounded), int32(0)
        for at in range(len(rounded)):
            total = int32(total + rounded[at])
        totals[column] = total * scales[column]
        for at in range(len(words)):
            panels[column // PANEL, at, column % PANEL] = words[at]


@_fast
def project(
    rows: np.ndarray,
    panels: np.ndarray,
    scales: np.ndarray,
    totals: np.ndarray,
    bias: np.ndarray,
    gelu: bool,
    out: np.ndarray,
) -> None:
    """`rows @ weights + bias`. A row is held as its least value plus a step times some bytes."""
    room = min(_BLOCK, len(rows) + -len(rows) % ROWS)
    words, sums = np.zeros((room, panels.shape[1]), int32), np.empty((ROWS, PANEL), int32)
    rounded, lows, steps = (
        words.view(np.uint8),
        np.empty(_BLOCK, float32),
        np.empty(_BLOCK, float32),
    )
    for first in range(0, len(rows), _BLOCK):
        count = min(_BLOCK, len(rows) - first)
        for row in range(count):
            values, own = rows[first + row], rounded[row]
            depth, high = -values[0], values[0]
            for at in range(len(values)):
                depth, high = greater(depth, -values[at]), greater(high, values[at])
            low = -depth
            lows[row], steps[row] = low, max(high - low, _TINY) / float32(LARGEST_BYTE)
            factor = float32(1) / steps[row]
            for at in range(len(values)):
                own[at] = int32(np.rint((values[at] - low) * factor))
        for panel in range(len(panels)):
            start, end = panel * PANEL, (panel + 1) * PANEL
            scale, total, shift = scales[start:end], totals[start:end], bias[start:end]
            for top in range(0, count, ROWS):
                if count - top == 1:
                    byte_row(words[top:], panels[panel], sums, 0)
                elif count - top <= ROWS - 2:  # As in the ten rows of a stream's block.
                    byte_small_tile(words[top:], panels[panel], sums, 0)
                else:
                    byte_tile(words[top:], panels[panel], sums, 0)
                for row in range(min(ROWS, count - top)):
                    result, low, step = (
                        out[first + top + row, start:],
                        lows[top + row],
                        steps[top + row],
                    )
                    for at in range(PANEL):
                        result[at] = (
                            step * scale[at] * float32(sums[row, at]) + low * total[at] + shift[at]
                        )
        if gelu:
            flat = out[first : first + count].reshape(-1)
            for at in range(len(flat)):
                x = flat[at]  # x times a logistic curve that is fitted to the normal distribution.
                square = min(x * x, float32(36))
                slope = float32(1.5950158) + square * (
                    float32(0.0740113) - square * float32(0.000703)
                )
                flat[at] = x / (float32(1) + _exp(-x * slope))


@_fast
def layer_norm(
    rows: np.ndarray, scale: np.ndarray, bias: np.ndarray, epsilon: float, out: np.ndarray
) -> None:
    width = rows.shape[1]
    for row in range(len(rows)):
        mean = variance = float32(0)
        for at in range(width):
            mean += rows[row, at]
        mean /= float32(width)
        for at in range(width):
            variance += (rows[row, at] - mean) * (rows[row, at] - mean)
        factor = float32(1 / np.sqrt(variance / width + epsilon))
        for at in range(width):
            out[row, at] = (rows[row, at] - mean) * factor * scale[at] + bias[at]


@_fast
def rms_normalise(rows: np.ndarray, relu: bool) -> None:
    """In place, and after a ReLU if that is asked for."""
    for row in range(len(rows)):
        values, total = rows[row], float32(0)
        for at in range(len(values)):
            values[at] = greater(values[at], float32(0)) if relu else values[at]
            total += values[at] * values[at]
        factor = float32(1 / np.sqrt(total / len(values) + 1e-6))
        for at in range(len(values)):
            values[at] *= factor


@_fast
def log_softmax(rows: np.ndarray) -> None:
    """In place."""
    for row in range(len(rows)):
        values = rows[row]
        best, total = values[0], float32(0)
        for at in range(len(values)):
            best = greater(best, values[at])
        for at in range(len(values)):
            total += _exp(values[at] - best)
        shift = best + np.log(total)
        for at in range(len(values)):
            values[at] -= shift


@_fast
def pack_keys(keys: np.ndarray, panels: np.ndarray, scales: np.ndarray) -> None:
    """From [items, keys, heads, size] to panels for each item and head, with a column a key."""
    words = np.zeros(panels.shape[3], int32)
    rounded = words.view(np.int16)
    for item in range(len(keys)):
        for head in range(keys.shape[2]):
            own = panels[item, head]
            for key in range(keys.shape[1]):
                scales[item, head, key] = _round(keys[item, key, head], _LARGEST_SHORT, rounded)
                for at in range(len(words)):
                    own[key // PANEL, at, key % PANEL] = words[at]


@_fast
def pack_values(values: np.ndarray, panels: np.ndarray, scales: np.ndarray) -> None:
    """As `pack_keys`, with a row for each two keys. Each key's values have their own scale."""
    rounded = np.zeros((2, panels.shape[2] * PANEL), int32)
    for item in range(len(values)):
        for head in range(values.shape[2]):
            for pair in range((values.shape[1] + 1) // 2):
                for key in range(2 * pair, min(2 * pair + 2, values.shape[1])):
                    own = values[item, key, head]
                    scales[item, head, key] = _round(own, _LARGEST_SHORT, rounded[key % 2])
                for panel in range(panels.shape[2]):
                    words = panels[item, head, panel, pair]
                    even, odd = rounded[0, panel * PANEL :], rounded[1, panel * PANEL :]
                    for at in range(PANEL):
                        words[at] = (even[at] & 0xFFFF) | (odd[at] << 16)


@_inline
def _short_product(
    left: np.ndarray, count: int, panels: np.ndarray, depth: int, sums: np.ndarray
) -> None:
    for panel in range(len(panels)):
        if count == 1:
            short_row(left, panels[panel, :depth], sums, panel * PANEL)
        else:
            short_tile(left, panels[panel, :depth], sums, panel * PANEL)


@_fast
def attend(
    queries: np.ndarray,
    keys: np.ndarray,
    key_scales: np.ndarray,
    values: np.ndarray,
    value_scales: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Mix packed values for `queries` [items, steps, heads, size] into `out` of that shape.

    `bias` [items, steps or 1, keys] is added to the scores. Unless it is empty, `weights`
    [items, heads, steps, keys] gets the attention's weights.
    """
    items, steps, heads, size = queries.shape
    room = keys.shape[2] * PANEL
    query_words, share_words = (
        np.zeros((ROWS, keys.shape[3]), int32),
        np.zeros((ROWS, room // 2), int32),
    )
    rounded_queries, rounded_shares = query_words.view(np.int16), share_words.view(np.int16)
    scores, mixed = np.empty((ROWS, room), int32), np.empty((ROWS, values.shape[2] * PANEL), int32)
    shares, factors = np.empty(room, float32), np.empty(ROWS, float32)
    for item in range(items):
        used = bias.shape[2]  # Masked keys at the end cost nothing.
        while used > 1 and bias.shape[1] == 1 and bias[item, 0, used - 1] == MASKED:
            used -= 1
        share_words[:] = 0
        for head in range(heads):
            key_scale, value_scale = key_scales[item, head], value_scales[item, head]
            for top in range(0, steps, ROWS):
                count = min(ROWS, steps - top)
                for row in range(count):
                    own = queries[item, top + row, head]
                    factors[row] = _round(own, _LARGEST_SHORT, rounded_queries[row]) / np.sqrt(size)
                panels = keys[item, head, : -(-used // PANEL)]
                _short_product(query_words, count, panels, keys.shape[3], scores)
                for row in range(count):
                    shift, factor = bias[item, (top + row) % bias.shape[1]], factors[row]
                    best, total, mass, peak = MASKED, float32(0), float32(0), _TINY
                    for at in range(used):
                        shares[at] = float32(scores[row, at]) * factor * key_scale[at] + shift[at]
                        best = greater(best, shares[at])
                    for at in range(used):
                        share = _exp(shares[at] - best)
                        shares[at] = share * value_scale[at]
                        total, mass, peak = (
                            total + share,
                            mass + shares[at],
                            greater(peak, shares[at]),
                        )
                    # As large as 16 bits allow, if their sum with the values then fits in 32.
                    factor = min(float32(32767) / peak, float32(2e9 / _LARGEST_SHORT) / mass)
                    for at in range(used):
                        rounded_shares[row, at] = int32(np.rint(shares[at] * factor))
                    factors[row] = float32(1) / (factor * total)
                    if weights.size:
                        for at in range(used):
                            weights[item, head, top + row, at] = (
                                shares[at] / value_scale[at] / total
                            )
                _short_product(share_words, count, values[item, head], (used + 1) // 2, mixed)
                for row in range(count):
                    for at in range(size):
                        out[item, top + row, head, at] = float32(mixed[row, at]) * factors[row]
