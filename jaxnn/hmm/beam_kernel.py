"""The inner loops of the beam search. Hash tables and ragged work fit XLA badly.

Numba's cache does not notice a change in another file, so all that calls each other lives here.
Indices are unsigned where it matters, which spares the check for a negative one.
"""

# Numba infers its own types, and mypy cannot follow them.
# mypy: disable-error-code="arg-type, assignment, call-overload, operator, return-value"

from typing import NamedTuple

import numba
import numpy as np

from jaxnn.hmm.automaton import Automaton
from jaxnn.hmm.beam_lattice import MERGE

# All that a token needs of an arc lies side by side, to cost one cache miss.
ARC = np.dtype([("target", "u4"), ("unit", "u4"), ("branch", "i4"), ("weight", "f4")])
STATE = np.dtype([("first_arc", "u4"), ("end_arc", "u4"), ("fork", "i4"), ("unit", "u4")])
TOKEN = np.dtype(
    [
        ("state", "u4"),
        ("context", "i4"),  # Its state in the automaton.
        ("score", "f4"),  # Relative to the best of the frame before, with its outlook and `ahead`.
        ("ahead", "f4"),  # What it has been charged for the label to come.
        ("node", "i4"),  # Its past, in the lattice.
    ]
)
# What becomes of a context on entering a branch: the context to carry on in, the best weight of
# any label there, the part of that which is not yet certain, and the label emitted or -1.
STEP = np.dtype([("context", "i4"), ("best", "f4"), ("ahead", "f4"), ("label", "i4")])
# Where the steps of a context into all the branches of a fork begin, and the best of them.
FAN = np.dtype([("key", "i8"), ("start", "i4"), ("best", "f4")])

_MIX = 0x61C8864680B583EB  # Multiplying by this stirs a key's bits into the upper ones.
_NEVER, _ZERO = np.float32(-np.inf), np.float32(0)
_NARROWEST = np.float32(1e-3)
_SLACK = np.float32(0.5)  # Lets a beam that the cap on tokens has narrowed widen again.
_SPAN = 3  # The frames that share an outlook: about as long as a state lasts.
_DISCOUNT = np.float32(0.66)  # What an outlook keeps of a score for each span that it lies ahead.
_WORST = np.float32(-15)  # The lowest score for a span that an outlook believes.
_TOO_MANY_TOKENS, _TOO_MANY_NODES = -1, -2

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
_helper = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


class Frames(NamedTuple):
    """A score counts as `scale * (score - top)`, which is 0 or less."""

    scores: np.ndarray  # float32 [frames, units]
    tops: np.ndarray  # float32 [frames]
    scale: np.float32


class Space(NamedTuple):
    """What is searched."""

    states: np.ndarray  # STATE
    arcs: np.ndarray  # ARC. A branch is numbered within its fork, and -1 comes first.
    forks: np.ndarray  # int32 [forks + 1]: where each one's branches begin in `ranges`.
    ranges: np.ndarray  # int32 [branches, 2]
    automaton: Automaton
    most_weight: np.float32  # Of any arc into a branch.


class Memo(NamedTuple):
    """The look-ahead worked out so far. It starts afresh when `steps` is full."""

    fans: np.ndarray  # FAN, as a hash table in which a newcomer takes the slot.
    steps: np.ndarray  # STEP
    size: np.ndarray  # [1]: the steps in use.


@_helper
def _key(high: int, low: int) -> int:
    return np.int64(high) << 32 | np.int64(low)


@_helper
def _hash(key: int, size: int) -> np.uint64:
    """A slot in a table whose size is a power of two."""
    return np.uint64(key * _MIX >> 36 & size - 1)


@_helper
def _look_ahead(space: Space, memo: Memo, context: int, fork: int) -> None:
    """Put the fan of `context` at `fork` in the memo, and those of its back-off states."""
    lm, ranges, fans, steps = space.automaton, space.ranges, memo.fans, memo.steps
    first, width = space.forks[fork], space.forks[fork + 1] - space.forks[fork]
    state, depth, below = context, 0, -1
    while state >= 0 and below < 0:
        fan = fans[_hash(_key(state, fork), len(fans))]
        if fan.key == _key(state, fork):
            below = fan.start
        else:
            state, depth = lm.backoff[state], depth + 1

    for level in range(depth - 1, -1, -1):
        state = context
        for _ in range(level):
            state = lm.backoff[state]
        if memo.size[0] + width > len(steps):  # The steps `below` are read before they are lost.
            memo.size[0] = 0
            for slot in range(len(fans)):
                fans[slot].key = -1
        start = memo.size[0]
        memo.size[0] += width

        # Find the state's first arc into the fork, then lay its arcs over the steps `below`.
        arc, stop = np.int64(lm.offsets[state]), np.int64(lm.offsets[state + 1])
        above = stop
        while arc < above:
            middle = (arc + above) >> 1
            if lm.labels[middle] < ranges[first, 0]:
                arc = middle + 1
            else:
                above = middle
        top, price = _NEVER, lm.backoff_weights[state]
        for branch in range(width):
            onward, best, ahead = np.int32(-1), _NEVER, _ZERO
            if below >= 0:
                step = steps[np.uint32(below + branch)]
                onward, best, ahead = step.context, step.best + price, step.ahead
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
        fan = fans[_hash(_key(state, fork), len(fans))]
        fan.key, fan.start, fan.best, below = _key(state, fork), start, top, start


@_helper
def _beam_that_keeps(tokens: np.ndarray, beam: float, most: int) -> float:
    """The beam, narrowed if it would keep many more than the best `most` tokens."""
    if len(tokens) <= most:
        return beam
    best, spread = tokens[0].score, _NARROWEST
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


@_helper
def _set_node(node: np.record, label: int, previous: int, other: int, loss: float) -> None:
    node.label, node.previous, node.other, node.loss = label, previous, other, loss


@_helper
def _advance(
    space: Space,
    memo: Memo,
    gains: np.ndarray,
    lent: np.ndarray,
    tokens: np.ndarray,
    floor: float,
    beam: float,
    lattice_beam: float,
    fresh: np.ndarray,
    slots: np.ndarray,
    lattice: np.ndarray,
    size: int,
) -> tuple[int, int]:
    """Pass the `tokens` above `floor` on by a frame: how many are `fresh`, and the lattice's size.

    In both arrays the best token comes first, so that it sets a tight cutoff at once. `gains` are
    the frame's scores plus its outlook, and `lent` is the outlook that the tokens now give back.
    """
    states, arcs, fans, steps = space.states, space.arcs, memo.fans, memo.steps
    slots[:] = -1
    room = min(len(fresh) - 1, len(slots) // 2)
    made, leader, best, cutoff = 0, 0, _NEVER, np.float32(-1e30)
    shift = tokens[0].score
    for turn in range(len(tokens)):
        token = tokens[turn]
        if token.score < floor:
            continue
        state = states[token.state]
        own, start = token.score - shift - lent[state.unit], -1
        label, context, base, ahead = np.int32(-1), token.context, own, token.ahead
        for number in range(state.first_arc, state.end_arc):
            arc = arcs[np.uint32(number)]
            if arc.branch >= 0:
                if start < 0:
                    fan = fans[_hash(_key(context, state.fork), len(fans))]
                    if fan.key != _key(context, state.fork):
                        _look_ahead(space, memo, context, state.fork)
                    start, own = fan.start, own - ahead
                    if own + fan.best + space.most_weight < cutoff:
                        break
                step = steps[np.uint32(start + arc.branch)]
                label, context, base, ahead = step.label, step.context, own + step.best, step.ahead
            score = base + arc.weight + gains[arc.unit]
            if not score >= cutoff:
                continue

            # Find the fresh token of this state and context, or make it.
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

            # The better past stays, and the lattice remembers the other.
            node, held = token.node, fresh[np.uint32(index)]
            if label >= 0:
                _set_node(lattice[size], label, node, -1, _ZERO)
                node, size = np.int32(size), size + 1
            if abs(score - rival) < lattice_beam and held.node != node:
                winner, loser = (node, held.node) if score > rival else (held.node, node)
                _set_node(lattice[size], np.int32(MERGE), winner, loser, abs(score - rival))
                held.node = node = np.int32(size)
                size += 1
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
def foresee(frames: Frames, pairs: np.ndarray) -> np.ndarray:
    """The outlook [spans, units]: a discounted sum of the best scores that can follow each unit.

    From one span to the next a path stays in its unit, or moves along one of `pairs` [pairs, 2].
    """
    scores, tops, scale = frames
    outlooks = np.empty(((len(scores) - 1) // _SPAN + 1, scores.shape[1]), np.float32)
    future, onward = np.empty(scores.shape[1], np.float32), np.empty(scores.shape[1], np.float32)
    future[:] = 0
    for span in range(len(outlooks) - 1, -1, -1):
        onward[:] = 0
        for frame in range(span * _SPAN, min(span * _SPAN + _SPAN, len(scores))):
            row, top = scores[frame], tops[frame]
            for unit in range(len(future)):
                onward[unit] += scale * (row[unit] - top)
        outlook = outlooks[span]
        for unit in range(len(future)):
            score = max(onward[unit], _WORST)
            outlook[unit] = score * np.float32(1 / _SPAN) + future[unit]
            onward[unit] = future[unit] = _DISCOUNT * (score + future[unit])
        for pair in range(len(pairs)):
            future[pairs[pair, 0]] = max(future[pairs[pair, 0]], onward[pairs[pair, 1]])
    return outlooks


@_compiled
def pass_tokens(
    space: Space,
    memo: Memo,
    frames: Frames,
    outlooks: np.ndarray,
    start: int,
    beam: np.float32,
    max_tokens: int,
    lattice_beam: np.float32,
    tokens: np.ndarray,
    count: int,
    slots: np.ndarray,
    lattice: np.ndarray,
    size: int,
) -> tuple[int, int, int, float]:
    """Run from frame `start` to the end, or until the lattice is full or no token is left.

    The tokens before a frame are `tokens[frame % 2, :count]`. Returns the frame reached, the new
    `count`, the lattice's new `size` and what has been taken from all the tokens' scores.
    """
    scores, tops, scale = frames
    gains, total = np.empty(scores.shape[1], np.float32), 0.0
    for frame in range(start, len(scores)):
        row, top, outlook = scores[frame], tops[frame], outlooks[frame // _SPAN]
        for unit in range(len(gains)):
            gains[unit] = scale * (row[unit] - top) + outlook[unit]
        old, fresh = tokens[frame & 1, :count], tokens[~frame & 1]
        lent = outlooks[max(frame - 1, 0) // _SPAN]
        width = _beam_that_keeps(old, beam, max_tokens)
        floor, width = old[0].score - width, min(beam, width + _SLACK)
        used = 256
        while used < 8 * count and used < len(slots):
            used *= 2
        while True:  # A frame that overflows runs again, with more slots or else a narrower beam.
            made, grown = _advance(
                space, memo, gains, lent, old, floor, width, lattice_beam, fresh, slots[:used],
                lattice, size,
            )  # fmt: skip
            if made != _TOO_MANY_TOKENS:
                break
            if used < len(slots):
                used *= 2
            else:
                width = min(width, np.float32(100)) * np.float32(0.7)
        if made == _TOO_MANY_NODES:
            return frame, count, size, total
        count, size, total = made, grown, total + old[0].score + scale * top
        if not count:
            break
    return len(scores), count, size, total
