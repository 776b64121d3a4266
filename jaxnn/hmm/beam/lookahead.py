"""The two kinds of look-ahead, which let the search prune a poor token early.

Language-model look-ahead: each arc into a branch of the tree knows the range of labels that are
still possible there, so a token is charged at once the best weight that the automaton gives any of
them. Where the automaton's state has no arc in that range, every label to come must back off, so
the token backs off there and then, and merges with others that did.

Acoustic look-ahead: a token is credited with how well the next few frames suit the units that can
follow its own. The credit is taken back in the next frame.
"""

# Numba infers its own types, and mypy cannot follow them.
# mypy: disable-error-code="arg-type, assignment, call-overload, operator, return-value"

from functools import partial
from typing import NamedTuple

import numpy as np

from jaxnn.hmm.beam.layout import Records
from jaxnn.kernels import kernel

SPAN = 3  # The frames that share one acoustic look-ahead: about as long as an HMM state lasts.
_DISCOUNT = np.float32(0.66)  # A span counts this much less than the one before it.
_WORST = np.float32(-15)  # A floor for the score of one span.

# What becomes of a context on entering a branch: the context to carry on in, the best weight of
# any label there, the part of that which is not yet certain, and the label emitted or -1.
STEP = np.dtype([("context", "i4"), ("best", "f4"), ("ahead", "f4"), ("label", "i4")])
# For a context and a fork: where its steps into all the branches begin, and the best of them.
ENTRY = np.dtype([("key", "i8"), ("start", "i4"), ("best", "f4")])
_MOST_STEPS, _MOST_ENTRIES = 1 << 19, 1 << 15

_MIX = 0x61C8864680B583EB  # Multiplying by this stirs a key's bits into the upper ones.
_NEVER, _ZERO = np.float32(-np.inf), np.float32(0)

# For functions that only kernels call. One that allocates nothing can also go without Numba's
# runtime (`_nrt`), which spares the counting of references to its arrays.
helper = partial(kernel, no_cpython_wrapper=True, no_cfunc_wrapper=True)


class Frames(NamedTuple):
    """A score counts as `scale * (score - top)`, which is 0 or less."""

    scores: np.ndarray  # float32 [frames, units]
    tops: np.ndarray  # float32 [frames]: each one's best score. Empty with no acoustic look-ahead.
    scale: np.float32


class Cache(NamedTuple):
    """The language-model look-ahead worked out so far. It starts afresh when `steps` is full."""

    entries: np.ndarray  # ENTRY, as a hash table in which a new entry replaces an old one.
    steps: np.ndarray  # STEP
    size: np.ndarray  # [1]: the steps in use.


def empty_cache(graph: Records) -> Cache:
    wanted = 4 * graph.automaton.num_states * len(graph.forks)
    entries = np.empty(min(1 << (wanted - 1).bit_length(), _MOST_ENTRIES), ENTRY)
    entries["key"] = -1
    steps = np.empty(np.diff(graph.forks).max(initial=_MOST_STEPS), STEP)
    return Cache(entries, steps, np.zeros(1, np.int64))


@helper
def pair_key(high: int, low: int) -> int:
    return np.int64(high) << 32 | np.int64(low)


@helper
def slot_of(key: int, size: int) -> np.uint64:
    """A slot in a table whose size is a power of two."""
    return np.uint64(key * _MIX >> 36 & size - 1)


@helper(_nrt=False)
def fill_cache(graph: Records, cache: Cache, context: int, fork: int) -> None:
    """Cache the steps from `context` into the branches of `fork`, and those of its back-offs."""
    lm, ranges, entries, steps = graph.automaton, graph.ranges, cache.entries, cache.steps
    first, width = graph.forks[fork], graph.forks[fork + 1] - graph.forks[fork]
    state, depth, below = context, 0, -1
    while state >= 0 and below < 0:
        entry = entries[slot_of(pair_key(state, fork), len(entries))]
        if entry.key == pair_key(state, fork):
            below = entry.start
        else:
            state, depth = lm.backoff[state], depth + 1

    for level in range(depth - 1, -1, -1):
        state = context
        for _ in range(level):
            state = lm.backoff[state]
        if cache.size[0] + width > len(steps):  # Start afresh. `below` is read before it is lost.
            cache.size[0] = 0
            for slot in range(len(entries)):
                entries[slot].key = -1
        start = cache.size[0]
        cache.size[0] += width

        # Find the state's first arc into the fork, then lay its arcs over the steps `below`.
        arc, stop = np.int64(lm.offsets[state]), np.int64(lm.offsets[state + 1])
        above = stop
        while arc < above:
            middle = (arc + above) >> 1
            if lm.labels[middle] < ranges[first, 0]:
                arc = middle + 1
            else:
                above = middle
        top, cost = _NEVER, lm.backoff_weights[state]
        for branch in range(width):
            onward, best, ahead = np.int32(-1), _NEVER, _ZERO
            if below >= 0:
                step = steps[np.uint32(below + branch)]
                onward, best, ahead = step.context, step.best + cost, step.ahead
            low, high = ranges[np.uint32(first + branch), 0], ranges[np.uint32(first + branch), 1]
            while arc < stop and lm.labels[np.uint32(arc)] < high:
                if high == low + 1:
                    onward, best = lm.targets[arc], lm.weights[arc]
                else:
                    best = max(best, lm.weights[np.uint32(arc)])
                    onward, ahead = state, best
                arc += 1
            step = steps[np.uint32(start + branch)]
            step.context, step.best, step.ahead = onward, best, ahead
            step.label, top = low if high == low + 1 else -1, max(top, best)
        entry = entries[slot_of(pair_key(state, fork), len(entries))]
        entry.key, entry.start, entry.best, below = pair_key(state, fork), start, top, start


@kernel
def acoustic_look_ahead(
    frames: Frames, pairs: np.ndarray, block: int, horizon: int, credits: np.ndarray
) -> None:
    """Fill `credits` [spans, units] with a discounted sum of the best scores that can follow.

    From one span to the next a path stays in its unit, or moves along one of `pairs` [pairs, 2].
    Spans are taken `block` at a time, and each block reads `horizon` spans past its own end.
    """
    scores, tops, scale = frames
    future, onward = np.empty(scores.shape[1], np.float32), np.empty(scores.shape[1], np.float32)
    for first in range(0, len(credits), block):
        future[:] = 0
        last = min(first + block + horizon - 1, (len(scores) - 1) // SPAN)
        for span in range(last, first - 1, -1):
            onward[:] = 0
            for frame in range(span * SPAN, min(span * SPAN + SPAN, len(scores))):
                row, top = scores[frame], tops[frame]
                for unit in range(len(future)):
                    onward[unit] += scale * (row[unit] - top)
            credit = credits[min(span, first + block - 1)]  # A span past the block is overwritten.
            for unit in range(len(future)):
                score = max(onward[unit], _WORST)
                credit[unit] = score * np.float32(1 / SPAN) + future[unit]
                onward[unit] = future[unit] = _DISCOUNT * (score + future[unit])
            for pair in range(len(pairs)):
                future[pairs[pair, 0]] = max(future[pairs[pair, 0]], onward[pairs[pair, 1]])
