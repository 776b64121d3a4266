"""The inner loops of the beam search. Hash tables and ragged work fit XLA badly."""

from typing import NamedTuple

import numba
import numpy as np

from jaxnn.hmm.automaton import Automaton
from jaxnn.hmm.beam_lattice import MERGE

# All that a token needs of an arc lies side by side, to cost one cache miss.
ARC = np.dtype([("target", "u4"), ("unit", "u4"), ("branch", "i4"), ("weight", "f4")])
TOKEN = np.dtype(
    [
        ("state", "u4"),
        ("context", "i4"),  # Its state in the automaton.
        ("score", "f4"),  # Relative to the best of the frame before, with `ahead` included.
        ("ahead", "f4"),  # What it has been charged for the label to come.
        ("node", "i4"),  # Its past, in the lattice.
    ]
)
# What becomes of a context on entering a branch: the context to carry on in, the best weight of
# any label there, the part of that which is not yet certain, and the label emitted or -1.
STEP = np.dtype(
    [("key", "i8"), ("context", "i4"), ("best", "f4"), ("ahead", "f4"), ("label", "i4")]
)

_MIX = 0x61C8864680B583EB  # Multiplying by this stirs a key's bits into the upper ones.
_NEVER, _ZERO = np.float32(-np.inf), np.float32(0)
_NARROWEST = np.float32(1e-3)
_SLACK = np.float32(0.5)  # Lets a beam that the cap on tokens has narrowed widen again.
_TOO_MANY_TOKENS, _TOO_MANY_NODES = -1, -2

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
_inlined = numba.njit(inline="always")


class Space(NamedTuple):
    """What is searched."""

    offsets: np.ndarray  # uint32 [states + 1]
    arcs: np.ndarray  # ARC, sorted by source and then by branch.
    ranges: np.ndarray  # int32 [branches, 2]
    automaton: Automaton


@_inlined
def _key(high: int, low: int) -> int:
    return np.int64(high) << 32 | np.int64(low)  # type: ignore[return-value]


@_inlined
def _hash(key: int, size: int) -> np.uint64:
    """A slot in a table whose size is a power of two."""
    return np.uint64(key * _MIX >> 36 & size - 1)


@_compiled
def _look_ahead(space: Space, steps: np.ndarray, context: int, branch: int) -> None:
    """Put the step from `context` into `branch` in `steps`, and those of its back-off states."""
    lm, ranges = space.automaton, space.ranges
    first, end = ranges[branch, 0], ranges[branch, 1]
    emits = end == first + 1
    onward, best, ahead = np.int32(-1), _NEVER, _ZERO
    state, depth = context, 0
    while state >= 0:
        step = steps[_hash(_key(state, branch), len(steps))]
        if step.key == _key(state, branch):
            onward, best, ahead = step.context, step.best, step.ahead
            break
        state, depth = lm.backoff[state], depth + 1

    # Working upwards gives the same sums whatever the table held.
    for level in range(depth - 1, -1, -1):
        state = context
        for _ in range(level):
            state = lm.backoff[state]
        best += lm.backoff_weights[state]
        arc, stop = lm.offsets[state], lm.offsets[state + 1]
        span = stop - arc
        while span > 1:
            arc += span >> 1 if lm.labels[arc + (span >> 1) - 1] < first else 0
            span -= span >> 1
        arc += arc < stop and lm.labels[arc] < first
        if arc < stop and lm.labels[arc] < end:
            if emits:
                onward, best = lm.targets[arc], lm.weights[arc]
            else:
                while arc < stop and lm.labels[arc] < end:
                    best, arc = max(best, lm.weights[arc]), arc + 1
                onward, ahead = state, best
        step = steps[_hash(_key(state, branch), len(steps))]
        step.key, step.context, step.best, step.ahead = _key(state, branch), onward, best, ahead
        step.label = first if emits else -1


@_inlined
def _beam_that_keeps(tokens: np.ndarray, best: float, beam: float, most: int) -> float:
    """The beam, narrowed if it would keep many more than the best `most` tokens."""
    if len(tokens) <= most:
        return beam
    spread = _NARROWEST
    for index in range(len(tokens)):
        spread = max(spread, best - tokens[index].score)
    width = min(beam, spread) / np.float32(255)
    histogram = np.zeros(257, np.int32)
    for index in range(len(tokens)):
        histogram[int(min(np.float32(256), (best - tokens[index].score) / width))] += 1
    for level in range(256):
        most -= histogram[level]
        if most <= 0:
            return min(beam, np.float32(level + 1) * width)
    return beam


@_inlined
def _add_node(
    lattice: np.ndarray, size: int, label: int, previous: int, other: int, loss: float
) -> int:
    node = lattice[size]
    node.label, node.previous, node.other, node.loss = label, previous, other, loss
    return np.int32(size)  # type: ignore[return-value]


@_compiled
def _advance(
    space: Space,
    scores: np.ndarray,
    scale: float,
    tokens: np.ndarray,
    floor: float,
    beam: float,
    lattice_beam: float,
    fresh: np.ndarray,
    slots: np.ndarray,
    steps: np.ndarray,
    lattice: np.ndarray,
    size: int,
) -> tuple[int, int]:
    """Pass the `tokens` above `floor` on by a frame: how many are `fresh`, and the lattice's size.

    In both arrays the best token comes first, so that it sets a tight cutoff at once.
    """
    offsets, arcs = space.offsets, space.arcs
    slots[:] = -1
    room = min(len(fresh) - 1, len(slots) // 2)
    made, leader, best, cutoff = 0, 0, _NEVER, np.float32(-1e30)
    shift = tokens[0].score
    for turn in range(len(tokens)):
        token = tokens[turn]
        if token.score < floor:
            continue
        own = token.score - shift
        branch, label, context, base, ahead = -1, -1, token.context, own, token.ahead
        for number in range(offsets[token.state], offsets[token.state + np.uint32(1)]):
            arc = arcs[number]
            gain = arc.weight + scale * scores[arc.unit]
            if arc.branch != branch:
                if own + gain < cutoff:  # Looking ahead could only lower it.
                    continue
                branch = arc.branch
                step = steps[_hash(_key(token.context, branch), len(steps))]
                if step.key != _key(token.context, branch):
                    _look_ahead(space, steps, token.context, branch)
                label, context, ahead = step.label, step.context, step.ahead
                base = own - token.ahead + step.best
            score = base + gain
            if not score >= cutoff:
                continue

            slot = _hash(_key(context, arc.target), len(slots))
            index = slots[slot]
            while index >= 0:
                held = fresh[np.uint32(index)]
                if _key(held.context, held.state) == _key(context, arc.target):
                    break
                slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
                index = slots[slot]
            rival = _NEVER if index < 0 else fresh[np.uint32(index)].score
            if score <= rival - lattice_beam:
                continue
            if size + 2 > len(lattice):
                return _TOO_MANY_NODES, 0
            if index < 0:
                if made == room:
                    if beam > _NARROWEST or room < len(fresh) - 1:
                        return _TOO_MANY_TOKENS, 0
                    continue  # No beam can part tokens that tie, so the first ones stay.
                index = slots[slot] = made
                held = fresh[np.uint32(index)]
                held.state, held.context, held.ahead = arc.target, context, ahead
                made += 1

            node = token.node
            if label >= 0:
                node, size = _add_node(lattice, size, label, node, -1, _ZERO), size + 1
            held = fresh[np.uint32(index)]
            if abs(score - rival) < lattice_beam and held.node != node:
                winner, loser = (node, held.node) if score > rival else (held.node, node)
                node = _add_node(lattice, size, MERGE, winner, loser, abs(score - rival))
                held.node, size = node, size + 1
            if score > rival:
                held.score, held.node = score, node
                if score > best:
                    best, cutoff, leader = score, max(cutoff, score - beam), index
    if made:
        fresh[made] = fresh[0]
        fresh[0] = fresh[leader]
        fresh[leader] = fresh[made]
    return made, size


@_compiled
def pass_tokens(
    space: Space,
    scores: np.ndarray,
    scale: float,
    repeat: int,
    start: int,
    stop: int,
    beam: float,
    max_tokens: int,
    lattice_beam: float,
    tokens: np.ndarray,
    count: int,
    slots: np.ndarray,
    steps: np.ndarray,
    lattice: np.ndarray,
    size: int,
) -> tuple[int, int, int, float]:
    """Run from frame `start` to `stop`, or until the lattice is full or no token is left.

    The tokens before a frame are `tokens[frame % 2, :count]`. Returns the frame reached, the new
    `count`, the lattice's new `size` and what has been taken from all the tokens' scores.
    """
    total = 0.0
    for frame in range(start, stop):
        old, fresh = tokens[frame & 1, :count], tokens[~frame & 1]
        width = _beam_that_keeps(old, old[0].score, beam, max_tokens)
        floor, width = old[0].score - width, min(beam, width + _SLACK)
        used = 256
        while used < 8 * count and used < len(slots):
            used *= 2
        while True:
            made, grown = _advance(
                space, scores[frame // repeat], scale, old, floor, width, lattice_beam, fresh,
                slots[:used], steps, lattice, size,
            )  # fmt: skip
            if made != _TOO_MANY_TOKENS:
                break
            if used < len(slots):
                used *= 2
            else:
                width = min(width, np.float32(100)) * np.float32(0.7)
        if made == _TOO_MANY_NODES:
            return frame, count, size, total
        count, size, total = made, grown, total + old[0].score
        if not count:
            break
    return stop, count, size, total
