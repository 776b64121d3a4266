"""Find roughly where each word of a long transcript lies, so as to align it segment by segment.

The model here is small: one state for each phone, and one step for the shortest phone. Scores are
relative to the filler's, so a path gains only where the words fit better than any speech does.

A window of audio and of text is searched exactly, with an open end. A word is an *anchor* if the
path gains more soon after it than chance could give, and the next window begins at the last one. A
window with no late anchor is doubled, until it reaches past what the audio or the text has extra.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from jaxnn import hmm
from jaxnn.acoustic.emissions import Emissions
from jaxnn.acoustic.topology import FILLER, PAUSE, Ctc
from jaxnn.asr.align.forced import filler_scores
from jaxnn.asr.align.holds import Holds
from jaxnn.asr.graphs.expansion import expand_simply
from jaxnn.asr.graphs.phone_graphs import NO_WORD, Weights, forgiving_graph
from jaxnn.asr.graphs.states import bundles_of
from jaxnn.asr.graphs.viterbi import best_paths
from jaxnn.asr.graphs.words import Word
from jaxnn.asr.segmentation import choose_cuts

_WINDOW, _WIDEST_WINDOW = 4096, 1 << 17  # In steps: two minutes, and an hour.
_STEPS_PER_WORD = 4  # A window holds words for three times the usual pace.
_CONFUSION = 0.001  # The chance that the model mistakes a phone outright.
_BLANK_IN_WORD = -0.3  # CTC's blank is no state here. A token's state reads it at this cost.
_WEIGHTS = Weights(pause=0.0, filler=-50.0, skipped_word=-6.0, skips=(1, 8, 64))
# In ten seconds, clear speech gains about 550 with its own words, and 120 at best with others.
_PROOF, _PROOF_SECONDS = 200.0, 10.0

_SEGMENT = 30.0  # This and the rest are in seconds.
_MARGIN = 2.0  # The most that a segment keeps before and after its words.
_SLOWEST_WORD = 0.6  # The time allowed for a word that was not found.
_LONGEST_WORD = 10 * _SEGMENT  # Only a noise lasts so long. Its segment must fit in memory.


class Anchored(NamedTuple):
    cuts: list[float]  # A segment with no words may be long. The others are short.
    transcripts: list[Sequence[Word]]  # Of each segment.
    speech: np.ndarray  # [steps]: whether one of the words is being said.
    step: float


class _Window(NamedTuple):
    graph: hmm.Graph
    words: np.ndarray  # For each state: its word, or the word that follows it.
    in_word: np.ndarray
    in_filler: np.ndarray


def anchor(
    parts: Iterable[Emissions], words: Sequence[Word], pauses: Sequence[bool] | None = None
) -> Anchored:
    """Divide a recording, given the emissions of its consecutive `parts`.

    A part that `pauses` marks may be taken for a pause at no cost, whatever its scores.
    """
    given, words = (
        words,
        [Word(one.label, [max(one.weighted(), key=itemgetter(1))[0]]) for one in words],
    )
    labels = {label for word in words if not word.is_unknown for label in word.pronunciations[0]}
    columns = {label: at for at, label in enumerate([PAUSE, *sorted(labels - {PAUSE}), FILLER])}
    scores, kept, step, duration = _phone_scores(parts, list(columns)[:-1], pauses)
    owners = _owners(scores, words, columns, step)[kept.cumsum() - 1]
    cuts, counts = _cuts(*_times(owners, len(words), step), duration)
    speech = np.append([not word.is_noise for word in words], False)[owners]
    texts = [given[first:last] for first, last in pairwise([0, *counts, None])]
    return Anchored(cuts, texts, speech, step)


def _phone_scores(
    parts: Iterable[Emissions], labels: Sequence[str], pauses: Sequence[bool] | None
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Scores [steps kept, labels + 1] with the filler's last.

    Also which steps were kept, since `Holds` are left out; the step; and the whole duration.
    """
    ratios, kept, start = [], [], 0.0
    for part in parts:
        topology, step = part.topology, part.topology.shortest_phone(part.frame_shift)
        first, last = (int(np.ceil(time / step - 0.5)) for time in (start, start + part.duration))
        middles = (np.arange(first, last) + 0.5) * step - start
        rows = (middles // part.frame_shift).astype(int)
        kept.append(Holds.of(part).kept(len(part.scores)).take(rows, mode="clip"))
        own = part._replace(scores=part.scores.take(rows[kept[-1]], axis=0, mode="clip"))
        wanted = [topology.numbers[label] for label in labels]
        priors = topology.by_phone(np.exp(part.log_priors))[wanted]
        ratios.append(topology.by_phone(own.posteriors())[:, wanted] / priors)
        start += part.duration
    scores = np.log((1 - _CONFUSION) * np.nan_to_num(np.concatenate(ratios)) + _CONFUSION)
    filler = filler_scores(scores[:, 1:], scores[:, 0], step)[:, None]
    if isinstance(topology, Ctc):
        scores = np.maximum(scores, scores[:, :1] + _BLANK_IN_WORD)
    scores = np.hstack([scores, filler]) - filler
    if pauses is not None:
        scores[np.repeat(pauses, list(map(len, ratios))), 0] = 0
    return scores, np.concatenate(kept), step, start


def _owners(
    scores: np.ndarray, words: Sequence[Word], columns: Mapping[str, int], step: float
) -> np.ndarray:
    """The word that is said at each step, or `NO_WORD`."""
    owners = np.empty(len(scores), int)
    at, word, size = 0, 0, _WINDOW
    while at < len(scores):
        rows, last = scores[at : at + size], at + size >= len(scores)
        text = words[word : None if last else word + size // _STEPS_PER_WORD]
        window = _window(text, columns, open_end=not last)
        (path,) = best_paths(window.graph, [rows], 1.0)
        assert path is not None
        said = word + window.words[path]
        owners[at : at + size] = np.where(window.in_word[path], said, NO_WORD)
        if last:
            break
        settled = _last_anchor(window, path, rows, round(_PROOF_SECONDS / step))
        if size == _WIDEST_WINDOW:
            settled = max(settled, size // 2)
        at, word = at + settled, int(said[settled]) if settled else word
        size = _WINDOW if settled >= size // 2 else 2 * size
    return owners


def _window(text: Sequence[Word], columns: Mapping[str, int], *, open_end: bool) -> _Window:
    """A path may end anywhere. Unless the end is open, it pays for the words that it misses."""
    phones = forgiving_graph(text, _WEIGHTS)
    graph, (sounds, nodes, _) = expand_simply(phones, columns).graph, bundles_of(phones)
    words = np.array([sound.word for sound in sounds])
    in_word = words != NO_WORD
    words[~in_word] = [phones.gaps[node] for node in nodes[~in_word].tolist()]
    in_filler = ~in_word & (graph.units == columns[FILLER])
    initial = np.where(in_filler & (words == 0), np.float32(0), graph.initial)
    final = np.float32(0 if open_end else _WEIGHTS.skipped_word) * (len(text) - words)
    graph = graph._replace(initial=initial, final=final.astype(np.float32))
    return _Window(graph, words, in_word, in_filler)


def _last_anchor(window: _Window, path: np.ndarray, scores: np.ndarray, steps: int) -> int:
    """The last step that begins a word and gains enough in the next `steps`, or 0."""
    in_filler, moves = window.in_filler[path], np.diff(window.words[path], prepend=0)
    stays = in_filler & np.append(True, in_filler[:-1])
    gains = scores[np.arange(len(path)), window.graph.units[path]]
    gains = gains + np.where(stays, _WEIGHTS.skipped_word * moves, _WEIGHTS.filler * in_filler)
    in_word = window.in_word[path]
    begins = in_word & ((moves > 0) | np.append(True, ~in_word[:-1]))
    ahead = np.convolve(gains, np.ones(steps))[steps - 1 :]
    return int(np.flatnonzero(begins & (ahead >= _PROOF)).max(initial=0))


def _times(owners: np.ndarray, count: int, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Each word's start and end. Words that were not found lie beside those that were."""
    steps = np.flatnonzero(owners != NO_WORD)
    starts, ends = (
        step * np.append(steps, len(owners))[np.searchsorted(owners[steps], np.arange(count))],
        step * np.append(0, steps + 1)[np.searchsorted(owners[steps], np.arange(count), "right")],
    )
    for found, group in groupby(range(count), np.isin(np.arange(count), owners).__getitem__):
        if not found:  # So far, each starts where the next word does and ends where the last did.
            run = list(group)
            low, high = ends[run[0]], starts[run[0]]
            length = min(high - low, _SLOWEST_WORD * len(run))
            low = low if run[0] else high - length
            bounds = np.linspace(low, low + length, len(run) + 1)
            starts[run], ends[run] = bounds[:-1], bounds[1:]
    return starts, np.minimum(ends, starts + _LONGEST_WORD)


def _cuts(starts: np.ndarray, ends: np.ndarray, duration: float) -> tuple[list[float], list[int]]:
    """The times at which to cut, and the words before each.

    Long stretches with no words are cut out, and the rest is cut in its widest pauses.
    """
    pauses = starts[1:] - ends[:-1]  # Pause `i` follows word `i`.
    wide = 1 + np.flatnonzero(pauses > 2 * _MARGIN + _SLOWEST_WORD)
    cuts: list[tuple[float, int]] = []
    for first, last in pairwise([0, *wide.tolist(), len(starts)]):
        start, end = starts[first] - _MARGIN, ends[last - 1] + _MARGIN
        middles = (ends[first : last - 1] + starts[first + 1 : last]) / 2
        middles = middles[middles < duration - _MARGIN]
        chosen = choose_cuts(middles, pauses[first:], starts[first], ends[last - 1], _SEGMENT)
        cuts += [(start, first), *((middles[at], first + at + 1) for at in chosen), (end, last)]
    cuts = [cut for cut in cuts if _SLOWEST_WORD < cut[0] < duration - _SLOWEST_WORD]
    return [float(time) for time, _ in cuts], [count for _, count in cuts]
