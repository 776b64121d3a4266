"""Token passing: the inner loop of the beam search. Hash tables and ragged work fit XLA badly.

Indices are unsigned where it matters, which spares Numba's check for a negative one.
"""

# Numba infers its own types, and mypy cannot follow them.
# mypy: disable-error-code="arg-type, assignment, call-overload, operator, return-value"

import numpy as np

from jaxnn.hmm.beam.layout import IN_PAUSE, WORD_START, Records
from jaxnn.hmm.beam.lookahead import SPAN, Cache, Frames, fill_cache, helper, pair_key, slot_of
from jaxnn.hmm.beam.traceback import BOUNDARY, MERGE
from jaxnn.kernels import kernel

TOKEN = np.dtype(
    [
        ("state", "u4"),
        ("context", "i4"),  # Its state in the automaton.
        ("score", "f4"),  # Relative to the best of the frame before, with both look-aheads.
        ("ahead", "f4"),  # What it has been charged for the label to come.
        ("link", "i4"),  # The last link of its history, in the traceback.
    ]
)

_NEVER = np.float32(-np.inf)
_NARROWEST = np.float32(1e-3)
_SLACK = np.float32(0.5)  # Lets a beam that the cap on tokens has narrowed widen again.
_TOO_MANY_TOKENS, _TOO_MANY_LINKS = -1, -2


@helper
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


@helper(_nrt=False)
def _greatest(row: np.ndarray) -> float:
    """Or NaN, if there is any."""
    top = row[0]
    for unit in range(1, len(row)):
        if row[unit] > top or row[unit] != row[unit]:
            top = row[unit]
    return top


@helper(_nrt=False)
def _nothing_moves(graph: Records, gains: np.ndarray, tokens: np.ndarray, beam: float) -> bool:
    """Whether all tokens read one unit, and any that left it would fall outside the beam.

    Under CTC that holds for most frames, which can then be skipped.
    """
    held = graph.states[tokens[0].state].unit
    for unit in range(len(gains)):
        if unit != held and gains[unit] + graph.most_gain >= gains[held] - beam:
            return False
    for index in range(1, len(tokens)):
        is_kept = tokens[index].score >= tokens[0].score - beam
        if is_kept and graph.states[tokens[index].state].unit != held:
            return False
    return True


@helper(_nrt=False)
def _pass_frame(
    graph: Records,
    cache: Cache,
    gains: np.ndarray,
    credited: np.ndarray,
    frame: int,
    offset: float,
    tokens: np.ndarray,
    floor: float,
    beam: float,
    lattice_beam: float,
    fresh: np.ndarray,
    slots: np.ndarray,
    links: np.ndarray,
    size: int,
) -> tuple[int, int]:
    """Pass the `tokens` above `floor` on by a frame: how many are `fresh`, and the links in use.

    In both arrays the best token comes first, so that it sets a tight cutoff at once. `gains` are
    the frame's scores plus its acoustic look-ahead, and `credited` is that of the frame before.
    `offset` is the whole score of the best token.
    """
    states, arcs, entries, steps = graph.states, graph.arcs, cache.entries, cache.steps
    slots[:] = -1
    room = min(len(fresh) - 1, len(slots) // 2)
    made, leader, best, cutoff = 0, 0, _NEVER, np.float32(-1e30)
    shift = tokens[0].score
    for turn in range(len(tokens)):
        token = tokens[turn]
        if token.score < floor:
            continue
        state = source = states[token.state]
        own = token.score - shift - credited[state.unit]
        barred, boundary = np.int64(-1), np.int32(-1)
        while True:  # Over the state's own arcs, and then those of its null state.
            label, context, base, ahead = np.int32(-1), token.context, own, token.ahead
            start = -1
            for number in range(source.first_arc, source.end_arc):
                arc = arcs[np.uint32(number)]
                if arc.branch >= 0:
                    if own + graph.most_gain + gains[arc.unit] < cutoff:
                        continue  # No language score can save it, so none is looked up.
                    if start < 0:
                        entry = entries[slot_of(pair_key(context, source.fork), len(entries))]
                        if entry.key != pair_key(context, source.fork):
                            fill_cache(graph, cache, context, source.fork)
                        start = entry.start
                        if own - token.ahead + entry.best + graph.most_weight < cutoff:
                            break
                    step = steps[np.uint32(start + arc.branch)]
                    label, context, ahead = step.label, step.context, step.ahead
                    base = own - token.ahead + step.best
                score = base + arc.weight + gains[arc.unit]
                if not score >= cutoff or arc.unit == barred:
                    continue

                # Find the fresh token of this state and context, or make it.
                slot = slot_of(pair_key(context, arc.target), len(slots))
                index = slots[slot]
                while index >= 0:
                    held = fresh[np.uint32(index)]
                    if pair_key(held.context, held.state) == pair_key(context, arc.target):
                        break
                    slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
                    index = slots[slot]
                rival = _NEVER if index < 0 else fresh[np.uint32(index)].score
                if score <= rival - lattice_beam:
                    continue
                if size + 3 > len(links):
                    return _TOO_MANY_LINKS, 0
                if index < 0:
                    if made == room:
                        if beam > _NARROWEST or room < len(fresh) - 1:
                            return _TOO_MANY_TOKENS, 0
                        continue  # No beam can part tokens that tie, so the first ones stay.
                    index = slots[slot] = made
                    held = fresh[np.uint32(index)]
                    held.state, held.context, held.ahead = arc.target, context, ahead
                    made += 1

                # Extend the history. Of two that meet the better stays, and links to the other.
                last, held = token.link, fresh[np.uint32(index)]
                if arc.target != token.state:
                    role = states[arc.target].role
                    if role == WORD_START or (role == IN_PAUSE and state.role != IN_PAUSE):
                        if boundary < 0:
                            link = links[size]
                            link.label, link.previous, link.other = BOUNDARY, last, -1
                            link.frame, link.context = frame, token.context
                            link.score, boundary, size = offset + own, np.int32(size), size + 1
                        last = boundary
                if label >= 0:
                    link = links[size]
                    link.label, link.previous, link.other = label, last, -1
                    last, size = np.int32(size), size + 1
                if abs(score - rival) < lattice_beam and held.link != last:
                    link = links[size]
                    link.label, link.score = MERGE, abs(score - rival)
                    link.previous = last if score > rival else held.link
                    link.other = held.link if score > rival else last
                    held.link = last = np.int32(size)
                    size += 1
                if score > rival:
                    held.score, held.link = score, last
                    if score > best:
                        best, cutoff, leader = score, max(cutoff, score - beam), index
            if source.null < 0:
                break
            source, barred = states[np.uint32(source.null)], np.int64(state.unit)
    if made:
        fresh[made] = fresh[0]
        fresh[0] = fresh[leader]
        fresh[leader] = fresh[made]
    return made, size


@kernel
def pass_tokens(
    graph: Records,
    cache: Cache,
    frames: Frames,
    credits: np.ndarray,
    origin: int,
    start: int,
    total: float,
    beam: np.float32,
    max_tokens: int,
    lattice_beam: np.float32,
    tokens: np.ndarray,
    count: int,
    slots: np.ndarray,
    links: np.ndarray,
    size: int,
) -> tuple[int, float, int, int]:
    """Run from frame `start` to the end of `frames`, unless `links` fills up or no token is left.

    `frames` begins at frame `origin` of the utterance, and `credits` one span earlier. The tokens
    before a frame are `tokens[frame % 2, :count]`, and `total` makes their scores whole. Returns
    the new `start`, `total`, `count` and `size`.
    """
    scores, tops, scale = frames
    gains = np.empty(scores.shape[1], np.float32)
    can_skip = graph.is_ctc and not len(tops)
    for frame in range(start, origin + len(scores)):
        at = frame - origin
        row, credit = scores[at], credits[at // SPAN + 1]
        top = tops[at] if len(tops) else _greatest(row)
        if not -np.inf < top < np.inf:
            return origin + len(scores), total, 0, size
        for unit in range(len(gains)):
            gains[unit] = scale * (row[unit] - top) + credit[unit]
        old, fresh = tokens[frame & 1, :count], tokens[~frame & 1]
        credited, offset = credits[(at + SPAN - 1) // SPAN], total + old[0].score
        if frame and can_skip and _nothing_moves(graph, gains, old, beam):
            for index in range(count):
                fresh[index] = old[index]
            total += scale * top + gains[graph.states[old[0].state].unit]
            continue
        width = _beam_that_keeps(old, beam, max_tokens)
        floor, width = old[0].score - width, min(beam, width + _SLACK)
        used = 256
        while used < 8 * count and used < len(slots):
            used *= 2
        while True:  # A frame that overflows runs again, with more slots or else a narrower beam.
            made, grown = _pass_frame(
                graph, cache, gains, credited, frame, offset, old, floor, width, lattice_beam,
                fresh, slots[:used], links, size,
            )  # fmt: skip
            if made != _TOO_MANY_TOKENS:
                break
            if used < len(slots):
                used *= 2
            else:
                width = min(width, np.float32(100)) * np.float32(0.7)
        if made == _TOO_MANY_LINKS:
            return frame, total, count, size
        count, size, total = made, grown, offset + scale * top
        if not count:
            break
    return origin + len(scores), total, count, size
