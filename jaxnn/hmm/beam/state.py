"""A search as a state that is advanced: start it, give it frames in any chunks, and finish."""

from typing import NamedTuple

import numpy as np

from jaxnn.errors import InputError
from jaxnn.hmm.beam.layout import IN_PAUSE, SearchGraph
from jaxnn.hmm.beam.lookahead import SPAN, Frames, acoustic_look_ahead, empty_cache
from jaxnn.hmm.beam.tokens import TOKEN, pass_tokens
from jaxnn.hmm.beam.traceback import (
    BOUNDARY,
    LINK,
    read_lattice,
    read_stretches,
    with_room,
)
from jaxnn.hmm.lattice import NO_LABEL, Lattice

_ROOM = 4  # How many times `max_tokens` a frame may make before they are pruned.
_MOST_TOKENS = 1 << 22
_NO_TOPS = np.zeros(0, np.float32)
_FIRST_LINKS = 1 << 19


class Pruning(NamedTuple):
    """How much a search keeps. Wider is slower and safer."""

    beam: float  # Tokens further than this from the best are dropped.
    max_tokens: int
    lattice_beam: float = 0.0  # The same for the lattice's paths. With 0 it holds only the best.
    # The acoustic look-ahead reads between these many frames ahead. (0, 0) turns it off.
    look_ahead: tuple[int, int] = (18, 180)


class Stretch(NamedTuple):
    """One label of a path, with its frames and its acoustic score."""

    label: int
    start: int
    end: int
    score: float


class Partial(NamedTuple):
    """The best path so far, which need not be at a place where it may end."""

    stretches: list[Stretch]  # The last may not be over yet.
    pause: int  # The frames that it has just spent in a pause.
    may_end: bool  # Whether the automaton lets a sentence end with these labels.


class Search:
    """The search of one utterance, whose scores count `scale` times.

    How the frames are cut into chunks changes nothing. Searches of one graph may run in parallel
    threads.
    """

    def __init__(self, graph: SearchGraph, pruning: Pruning, scale: float = 1.0) -> None:
        beam, max_tokens, lattice_beam, (least, most) = pruning
        if not (beam > 0 and max_tokens > 0 and scale > 0 and lattice_beam >= 0 <= least <= most):
            raise InputError("the beams, max_tokens, look_ahead and scale must be positive")
        self.graph, self._scale = graph, np.float32(scale)
        max_tokens = min(int(max_tokens), _MOST_TOKENS)
        self._limits = np.float32(beam), max_tokens, np.float32(lattice_beam)
        self._block, self._horizon = max(1, (most - least) // SPAN), least // SPAN  # In spans.
        self.frame, self._total, self._count, self._size = 0, 0.0, 1, 0
        self._tokens = np.empty((2, _ROOM * max_tokens + 4096), TOKEN)
        self._tokens[0, 0] = len(graph.final) - 1, graph.records.automaton.start, 0, 0, -1
        self._slots = np.empty(1 << (2 * self._tokens.shape[1] - 1).bit_length(), np.int32)
        self._links = np.empty(_FIRST_LINKS, LINK)
        self._credit = np.zeros(graph.num_units, np.float32)  # The last acoustic look-ahead.
        self._waiting = np.empty((0, graph.num_units), np.float32)  # For more frames to follow.
        self._weights: dict[tuple[int, int], float] = {}  # `best` asks for the same ones often.
        try:
            self._cache = graph.idle_caches.pop()
        except IndexError:
            self._cache = empty_cache(graph.records)

    def advance(self, scores: np.ndarray) -> None:
        """Take more scores [frames, units]. The last few wait for the look-ahead."""
        if scores.ndim != 2 or scores.shape[1] < self.graph.num_units:
            shape = list(scores.shape)
            raise InputError(f"scores must be [frames, {self.graph.num_units} units], not {shape}")
        scores = scores[:, : self.graph.num_units]
        scores = np.concatenate([self._waiting, scores]) if len(self._waiting) else scores
        blocks = max(0, len(scores) // SPAN - self._horizon) // self._block
        self._consume(scores, blocks * self._block * SPAN if self._horizon else len(scores))

    def best(self) -> Partial:
        """The best path up to `frame`."""
        if not (self.frame and self._count):
            return Partial([], self.frame, False)
        state, context, score, _, link = self._live()[0].item()
        _, _, _, unit, _, role = self.graph.records.states[state].item()
        end, score = self.frame, self._total + score - float(self._credit[unit])
        found, stretches = read_stretches(self._links, link), []
        for label, start, history, before in found:
            if label != NO_LABEL:
                acoustic = score - before - self._weight(history, label)
                stretches.append(Stretch(label, start, end, acoustic))
            end, score = start, before
        pause = self.frame - found[0][1] if role == IN_PAUSE else 0
        may_end = self.graph.records.automaton.final[context] > -np.inf
        return Partial(stretches[::-1], pause, bool(may_end))

    def close(self) -> None:
        """Give up the search, and leave its look-ahead to the next one."""
        self.graph.idle_caches.append(self._cache)
        del self._cache

    def finish(self) -> Lattice | None:
        """The lattice of the paths that end where they may, or None if none was kept."""
        tokens, final, scores = self._ended()
        if not (self.frame and len(tokens)):
            return None
        while self._size + len(tokens) > len(self._links):
            self._links, self._size = with_room(self._links, self._size, tokens["link"])
        ends = self._links[self._size : self._size + len(tokens)]
        ends["label"], ends["previous"], ends["frame"] = BOUNDARY, tokens["link"], self.frame
        ends["score"], numbers = scores, self._size + np.arange(len(tokens))
        automaton = self.graph.records.automaton
        links = self._links[: self._size + len(tokens)]
        return read_lattice(links, numbers, final, automaton, float(self._limits[2]))

    def finish_best(self) -> np.ndarray | None:
        """`finish`, but much quicker, for only the labels of the best path."""
        tokens, final, scores = self._ended()
        if not (self.frame and len(tokens)):
            return None
        found = read_stretches(self._links, int(tokens["link"][(scores + final).argmax()]))
        return np.array([one[0] for one in found[::-1] if one[0] != NO_LABEL], int)

    def _ended(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """After the last frame: the tokens that may end, their final weights and their scores."""
        if len(self._waiting):
            self._consume(self._waiting, len(self._waiting))
        self.close()
        tokens, records = self._live(), self.graph.records
        final = self.graph.final[tokens["state"]] + records.automaton.final[tokens["context"]]
        tokens, final = tokens[final > -np.inf], final[final > -np.inf]
        credited = self._credit[records.states["unit"][tokens["state"]]]
        return tokens, final, np.float64(self._total) + tokens["score"] - credited

    def _weight(self, context: int, label: int) -> float:
        if (context, label) not in self._weights:
            (weight,) = self.graph.records.automaton.weigh(np.array([context]), np.array([label]))
            self._weights[context, label] = float(weight)
        return self._weights[context, label]

    def _live(self) -> np.ndarray:
        return self._tokens[self.frame % 2, : self._count]

    def _consume(self, scores: np.ndarray, count: int) -> None:
        """Pass the tokens over the first `count` frames, and keep the rest waiting."""
        self._waiting = np.array(scores[count:], np.float32)
        if not (count and self._count):
            return
        scores = np.require(scores, np.float32, "C").view()
        scores.flags.writeable = False  # Numba would compile once for each kind of array.
        credits = np.zeros((1 + -(-count // SPAN), scores.shape[1]), np.float32)
        tops = _NO_TOPS
        if self._horizon:
            sizes, tops = (self._block, self._horizon), scores.max(axis=1)
            ahead = Frames(scores, tops, self._scale)
            acoustic_look_ahead(ahead, self.graph.unit_pairs, *sizes, credits[1:])
        credits[0], self._credit = self._credit, credits[-1].copy()
        frames, origin = Frames(scores[:count], tops[:count], self._scale), self.frame
        while True:
            self.frame, self._total, self._count, self._size = pass_tokens(
                self.graph.records, self._cache, frames, credits, origin,
                self.frame, self._total, *self._limits, self._tokens, self._count, self._slots,
                self._links, self._size,
            )  # fmt: skip
            if self.frame == origin + count:
                return
            self._links, self._size = with_room(self._links, self._size, self._live()["link"])
