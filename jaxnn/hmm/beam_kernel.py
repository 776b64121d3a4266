"""The inner loops of the beam search. Hash tables and ragged work fit XLA badly."""

import numba
import numpy as np

from jaxnn.hmm.automaton import Automaton
from jaxnn.hmm.beam_lattice import MERGE, NODE

_TOKEN = np.dtype(
    [
        ("state", np.int32),
        ("context", np.int32),  # Its state in the automaton.
        ("score", np.float32),  # Relative to the frame's best, with `ahead` included.
        ("ahead", np.float32),  # What it has been charged for the label to come.
        ("node", np.int32),  # Its past, in the lattice.
        ("digest", np.uint32),  # A hash of its labels so far.
    ]
)
# What becomes of a context on entering a branch.
_STEP = np.dtype(
    [("key", np.int64), ("context", np.int32), ("paid", np.float32), ("best", np.float32)]
)
_STEP_BITS = 17
_MIX = np.uint64(0x9E3779B97F4A7C15)
_NEVER = np.float32(-np.inf)
_ROOM = 4  # How many times `max_tokens` a frame may make before they are pruned.

_compiled = numba.njit(cache=True, nogil=True)


@numba.njit(inline="always")
def _hash(key: int, bits: int) -> int:
    return np.int64((np.uint64(key) * _MIX) >> np.uint64(64 - bits))  # type: ignore[return-value]


@_compiled
def _look_ahead(
    steps: np.ndarray, automaton: Automaton, ranges: np.ndarray, context: int, branch: int
) -> None:
    """Store in `steps` the best weight that `context` gives a label of `branch`.

    With it go the context to carry on in, and the part of the weight that is already certain.
    """
    first, end, emits = ranges[branch, 0], ranges[branch, 1], ranges[branch, 2]
    state, onward = context, -1
    price, paid, best = np.float32(0), np.float32(0), _NEVER
    while state >= 0:
        key = (np.int64(state) << 32) | branch
        known = steps[_hash(key, _STEP_BITS)]
        if known.key == key:
            if onward < 0:
                onward, paid = known.context, price + known.paid
            best = max(best, price + known.best)
            break
        arc, stop = automaton.offsets[state], automaton.offsets[state + 1]
        above = stop
        while arc < above:
            middle = (arc + above) >> 1
            if automaton.labels[middle] < first:
                arc = middle + 1
            else:
                above = middle
        if arc < stop and automaton.labels[arc] < end:
            if emits:
                onward, paid = automaton.targets[arc], price + automaton.weights[arc]
                best = paid
                break
            if onward < 0:
                onward, paid = state, price
            while arc < stop and automaton.labels[arc] < end:
                best = max(best, price + automaton.weights[arc])
                arc += 1
        price += automaton.backoff_weights[state]
        state = automaton.backoff[state]
    key = (np.int64(context) << 32) | branch
    step = steps[_hash(key, _STEP_BITS)]
    step.key, step.context, step.paid, step.best = key, onward, paid, best


@_compiled
def _floor(tokens: np.ndarray, count: int, best: float, beam: float, max_tokens: int) -> float:
    """The lowest score to keep: within the beam, and about the best `max_tokens` at most."""
    if count <= max_tokens:
        return best - beam
    worst = best
    for index in range(count):
        worst = min(worst, tokens[index].score)
    width = max(min(beam, best - worst), np.float32(1e-6)) / np.float32(255)
    histogram = np.zeros(257, np.int32)
    for index in range(count):
        histogram[int(min(np.float32(256), (best - tokens[index].score) / width))] += 1
    for level in range(256):
        max_tokens -= histogram[level]
        if max_tokens <= 0:
            return best - np.float32(level + 1) * width
    return best - beam


@_compiled
def _grown(lattice: np.ndarray) -> np.ndarray:
    larger = np.empty(2 * len(lattice), NODE)
    for index in range(len(lattice)):
        larger[index] = lattice[index]
    return larger


@numba.njit(inline="always")
def _add_node(
    lattice: np.ndarray, size: int, label: int, previous: int, other: int, loss: float
) -> None:
    node = lattice[size]
    node.label, node.previous, node.other, node.loss = label, previous, other, loss


@_compiled
def _advance(
    offsets: np.ndarray,
    arcs: np.ndarray,
    ranges: np.ndarray,
    automaton: Automaton,
    scores: np.ndarray,
    tokens: np.ndarray,
    count: int,
    leader: int,
    floor: float,
    beam: float,
    lattice_beam: float,
    fresh: np.ndarray,
    slots: np.ndarray,
    bits: int,
    steps: np.ndarray,
    lattice: np.ndarray,
    size: int,
) -> tuple[int, int, int]:
    """One frame: the number of `fresh` tokens, the best of them and the lattice's new size.

    The number is -1 if `fresh` overflowed, and -2 if the lattice did.
    """
    weights = arcs.view(np.float32)
    slots[: 1 << bits] = -1
    room = min(len(fresh), 3 << (bits - 2))
    made, best, cutoff, new_leader = 0, _NEVER, np.float32(-1e30), 0
    shift = tokens[leader].score
    for turn in range(count):
        # The leader goes first, to set a tight cutoff at once.
        token = tokens[leader if turn == 0 else 0 if turn == leader else turn]
        if token.score < floor:
            continue
        branch, label = -1, -1
        context, base, ahead = token.context, token.score - shift, token.ahead
        for arc in range(offsets[token.state], offsets[token.state + 1]):
            gain = weights[arc, 3] + scores[arcs[arc, 1]]
            if arcs[arc, 2] != branch:
                if token.score - shift + gain < cutoff:  # Looking ahead could only lower it.
                    continue
                branch = arcs[arc, 2]
                key = (np.int64(token.context) << 32) | branch
                step = steps[_hash(key, _STEP_BITS)]
                if step.key != key:
                    _look_ahead(steps, automaton, ranges, token.context, branch)
                context, ahead = step.context, step.best - step.paid
                base = token.score - shift - token.ahead + step.best
                label = ranges[branch, 0] if ranges[branch, 2] else -1
            score = base + gain
            if not score >= cutoff:
                continue

            state = arcs[arc, 0]
            slot = _hash((np.int64(context) << 32) | state, bits)
            index = slots[slot]
            while index >= 0 and (fresh[index].state != state or fresh[index].context != context):
                slot = (slot + 1) & ((1 << bits) - 1)
                index = slots[slot]
            rival = _NEVER if index < 0 else fresh[index].score
            if score <= rival - max(lattice_beam, np.float32(0)):
                continue
            if size + 2 > len(lattice):
                return -2, 0, 0
            node, digest = token.node, token.digest
            if label >= 0:
                _add_node(lattice, size, label, node, -1, np.float32(0))
                node, digest, size = size, np.uint32((digest ^ label) * 2654435761 + 1), size + 1
            if index < 0:
                if made == room:
                    return -1, 0, 0
                index = slots[slot] = made
                fresh[index].state, fresh[index].context, fresh[index].ahead = state, context, ahead
                made += 1
            held = fresh[index]
            merges = abs(score - rival) < lattice_beam and held.digest != digest
            if score > rival:
                if merges:
                    _add_node(lattice, size, MERGE, node, held.node, score - rival)
                    node, size = size, size + 1
                held.score, held.node, held.digest = score, node, digest
                if score > best:
                    best, cutoff, new_leader = score, max(cutoff, score - beam), index
            elif merges:
                _add_node(lattice, size, MERGE, held.node, node, rival - score)
                held.node, size = size, size + 1
    return made, new_leader, size


@_compiled
def pass_tokens(
    offsets: np.ndarray,
    arcs: np.ndarray,
    final: np.ndarray,
    ranges: np.ndarray,
    automaton: Automaton,
    scores: np.ndarray,
    repeat: int,
    num_frames: int,
    beam: float,
    max_tokens: int,
    lattice_beam: float,
) -> tuple[np.ndarray, int, float]:
    """The lattice, its last node and the best path's score, which is -inf if no path ends."""
    capacity = _ROOM * max_tokens + 4096
    most_bits = int(np.log2(capacity)) + 2
    tokens, fresh = np.zeros(capacity, _TOKEN), np.empty(capacity, _TOKEN)
    slots, steps = np.empty(1 << most_bits, np.int32), np.empty(1 << _STEP_BITS, _STEP)
    for index in range(len(steps)):
        steps[index].key = -1
    lattice, size = np.empty(1 << 16, NODE), np.int64(0)
    tokens[0].context, tokens[0].node = automaton.start, -1
    count, leader, total = np.int64(1), np.int64(0), 0.0

    for frame in range(num_frames):
        top = tokens[leader].score
        floor = np.float32(_floor(tokens, count, top, beam, max_tokens))
        width = np.float32(min(beam, top - floor + np.float32(0.5)))
        bits = min(most_bits, int(np.log2(count + 256)) + 3)
        while True:
            made, new_leader, new_size = _advance(
                offsets, arcs, ranges, automaton, scores[frame // repeat], tokens, count, leader,
                floor, width, lattice_beam, fresh, slots, bits, steps, lattice, size,
            )  # fmt: skip
            if made >= 0:
                break
            if made == -2:
                lattice = _grown(lattice)
            elif bits < most_bits:
                bits += 1
            elif width > 1e-3:
                width = np.float32(min(width, np.float32(100)) * np.float32(0.7))
            else:
                return lattice, -1, -np.inf
        if made == 0:
            return lattice, -1, -np.inf
        tokens, fresh, count, leader, size = fresh, tokens, made, new_leader, new_size
        total += top

    last, best = -1, _NEVER
    for index in range(count):
        token = tokens[index]
        score = token.score + final[token.state] + automaton.final[token.context]
        if score == _NEVER:
            continue
        winner, loser = (token.node, last) if score > best else (last, token.node)
        last = winner
        if abs(score - best) < lattice_beam:
            if size == len(lattice):
                lattice = _grown(lattice)
            _add_node(lattice, size, MERGE, winner, loser, abs(score - best))
            last, size = size, size + 1
        best = max(best, score)
    return lattice, last, total + best
