"""Aligning a hypothesis to its reference, with the costs and tie-breaking of NIST's sclite."""

from collections.abc import Callable, Sequence

import numpy as np

NOTHING = ""  # Stands opposite an inserted or a deleted word.
_SUBSTITUTION, _GAP, _EMPTY = 4000, 3000, 1  # The last is for an alternative with no words.
_SAID, _HEARD = 1, 2  # A move takes a word of the reference, of the hypothesis, or of both.

Slot = Sequence[Sequence[str]]  # The alternatives at one place in a reference; usually one word.


def align(
    slots: Sequence[Slot], heard: Sequence[str], matches: Callable[[str], np.ndarray]
) -> list[tuple[str, str]]:
    """The cheapest pairing of reference and hypothesis words. A correct word is paired with itself.

    `matches(word)` tells which of `heard` equal a word of the reference.
    """
    gaps = costs = _GAP * np.arange(len(heard) + 1)
    history = []
    for slot in slots:
        ends, paths = [], []
        for words in slot:
            end, path = costs if words else costs + _EMPTY, []
            for word in words:
                end, moves = _advance(end, matches(word), gaps)
                path.append((word, moves))
            ends.append(end)
            paths.append(path)
        costs = np.min(ends, axis=0) if len(ends) > 1 else ends[0]
        history.append((paths, np.argmin(ends, axis=0).astype(np.uint8) if len(ends) > 1 else None))

    pairs, left = [], len(heard)
    for paths, choices in reversed(history):
        for word, moves in reversed(paths[0 if choices is None else choices[left]]):
            while moves[left] == _HEARD:
                left -= 1
                pairs.append((NOTHING, heard[left]))
            if moves[left] == _SAID:
                pairs.append((word, NOTHING))
            else:
                left -= 1
                pairs.append((word, word if matches(word)[left] else heard[left]))
    return [(NOTHING, word) for word in heard[:left]] + pairs[::-1]


def _advance(
    before: np.ndarray, matches: np.ndarray, gaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The next row of the edit distance table, and the best move into each of its cells.

    Among equal moves the order is sclite's: pair, insert, delete.
    """
    paired = before[:-1] + _SUBSTITUTION * ~matches
    costs = before + _GAP
    np.minimum(costs[1:], paired, out=costs[1:])
    costs = np.minimum.accumulate(costs - gaps) + gaps  # Any number of insertions.
    moves = np.full(len(costs), _SAID, np.uint8)
    moves[1:][costs[1:] == costs[:-1] + _GAP] = _HEARD
    moves[1:][costs[1:] == paired] = _SAID | _HEARD
    return costs, moves
