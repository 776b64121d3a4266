"""Find roughly where each word of a long transcript lies, so as to align it piece by piece.

The model here is small: one state for each phone, and one step for each 30 ms. Between words lie a
pause, and a *gap* that takes any sound and can pass over words. A gap scores 0, so a path gains
only where the words fit the audio better than speech in general does.

A window of audio and of text is searched exactly, with an open end. A word is settled if the path
gains more soon after it than chance could give, and the next window begins there. A window that
settles little is doubled, until it reaches past whatever the audio or the text has too much of.
"""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from jaxnn import hmm
from jaxnn.acoustic.tree import SILENCE
from jaxnn.asr.frontend import FRAMES_PER_SECOND, Clip
from jaxnn.asr.model import Model
from jaxnn.asr.paths import best_paths
from jaxnn.asr.phone_graphs import NO_WORD, Word
from jaxnn.asr.pieces import cut, quiet_cuts
from jaxnn.asr.results import Progress
from jaxnn.asr.tracks import filler_scores
from jaxnn.features.normalise import LOUD_RANGE
from jaxnn.nn.threads import map_in_threads

_STEP = 3  # Frames.
_WINDOW, _WIDEST_WINDOW = 4096, 1 << 17  # In steps: two minutes, and an hour.
_STEPS_PER_WORD = 4  # A window holds words for three times the usual pace.
_HEARD_ALONE = 10 * FRAMES_PER_SECOND  # So that a loud noise or a new voice misleads only briefly.
_HEARD_AT_ONCE = 12  # Of those stretches.
_FAINTER = 2.0  # In nats: about 9 dB.
_THREADS = 2  # One runs the network while the other sums its outputs.
_CONFUSION = 0.001  # The chance that the model mistakes a phone outright.
_GAP_WEIGHT, _SKIPPED_WORD_WEIGHT = -50.0, -6.0
_SKIPS = 1, 8, 64  # The words that a gap can pass over in one step.
# In ten seconds, clear speech gains about 550 with its own words, and 120 at best with others.
_PROOF, _PROOF_STEPS = 200.0, 330

_PIECE = 30 * FRAMES_PER_SECOND
_MARGIN = 2 * FRAMES_PER_SECOND  # The most that a piece keeps before and after its words.
_SLOWEST_WORD = 60  # The frames allowed for a word that was not found.
_LONGEST_WORD = 10 * _PIECE  # Only a noise lasts so long. Its piece must fit in memory.


class _Outline(NamedTuple):
    """A graph whose states are the phones of some words, then their pauses, then their gaps."""

    graph: hmm.Graph
    words: np.ndarray  # For each state: its word, or the word that follows it.
    first_pause: int
    first_gap: int


def divide(
    model: Model, clip: Clip, words: Sequence[Word], on_progress: Progress
) -> list[tuple[Clip, Sequence[Word]]]:
    """A clip from `spectra` as short pieces, each normalised by itself and with its own words.

    A piece with no words may be long, and is not normalised.
    """
    scores = _phone_scores(model, clip, on_progress)
    anything = [scores.shape[1] - 1]
    spellings = [
        anything
        if word.is_noise or word.is_unknown
        else [model.phone_numbers[label] for label in word.pronunciations[0]]
        for word in words
    ]
    owners = _owners(scores, spellings)
    cuts, counts = _cuts(*_times(owners, len(words)), len(clip.frames))
    spoken = np.append([not word.is_noise for word in words], False)[owners].repeat(_STEP)
    texts = (words[first:last] for first, last in pairwise([0, *counts, None]))
    masks = np.split(spoken[: len(clip.frames)], cuts)
    return [
        (model.frontend.normalise_by(piece, mask if mask.any() else ~mask) if text else piece, text)
        for piece, text, mask in zip(cut(clip, cuts), texts, masks, strict=True)
    ]


def _phone_scores(model: Model, clip: Clip, on_progress: Progress) -> np.ndarray:
    """[steps, phones + 1]: how much better each phone fits than a gap, which comes last."""
    acoustic, firsts = model.acoustic, model.tree.first_units[:-1]
    priors = np.add.reduceat(np.exp(acoustic.log_priors), firsts)

    def listen(stretches: Sequence[Clip]) -> np.ndarray:
        """[frames, phones]: each phone's posterior over its prior."""
        frames = np.vstack(
            [model.frontend.normalise_by(one, slice(None)).frames for one in stretches]
        )
        (rows,) = acoustic.scores([frames], coarse=True)
        posteriors = np.exp(np.maximum(rows + acoustic.log_priors, -40))  # Subnormals are slow.
        ratios = np.add.reduceat(posteriors, firsts, axis=1) / priors
        return ratios.repeat(acoustic.stride, axis=0)[: len(frames)]

    stretches, ratios, done = cut(clip, quiet_cuts(clip, _HEARD_ALONE)), [], 0
    groups = [
        stretches[at : at + _HEARD_AT_ONCE] for at in range(0, len(stretches), _HEARD_AT_ONCE)
    ]
    for rows in map_in_threads(listen, groups, _THREADS):
        ratios.append(rows[-done % _STEP :: _STEP].copy())
        done += len(rows)
        on_progress("Listening for the words", done, len(clip.frames))
    scores = np.log((1 - _CONFUSION) * np.concatenate(ratios) + _CONFUSION)
    gap = filler_scores(scores[:, SILENCE + 1 :], scores[:, SILENCE], _STEP)[:, None]
    scores = np.hstack([scores, gap]) - gap
    scores[_background(stretches)[::_STEP], SILENCE] = 0
    return scores


def _background(stretches: Sequence[Clip]) -> np.ndarray:
    """Which frames lie in stretches that are both flat and faint beside the rest.

    Heard alone, such a stretch is made as loud as speech, and no longer sounds like a pause. A few
    words between two of them could not repay a gap. They may yet hold a far voice, so words can
    still be found in them.
    """
    energies = [one.frames[:, : one.num_bins].mean(axis=1) for one in stretches]
    floors, peaks = np.transpose([np.quantile(own, [0.1, 0.99]) for own in energies])
    faint = (peaks - floors < LOUD_RANGE) & (peaks < peaks.max() - _FAINTER)
    return faint.repeat(list(map(len, energies)))


def _owners(scores: np.ndarray, spellings: Sequence[Sequence[int]]) -> np.ndarray:
    """The word that is said at each step, or `NO_WORD`."""
    owners = np.empty(len(scores), int)
    step, word, size = 0, 0, _WINDOW
    while step < len(scores):
        rows, last = scores[step : step + size], step + size >= len(scores)
        text = spellings[word : None if last else word + size // _STEPS_PER_WORD]
        outline = _outline(text, scores.shape[1] - 1, open_end=not last)
        (path,) = best_paths(outline.graph, [rows], 1.0)
        assert path is not None
        words = word + outline.words[path]
        owners[step : step + size] = np.where(path < outline.first_pause, words, NO_WORD)
        if last:
            break
        settled = _settled(outline, path, rows)
        if size == _WIDEST_WINDOW:
            settled = max(settled, size // 2)
        step, word = step + settled, int(words[settled]) if settled else word
        size = _WINDOW if settled >= size // 2 else 2 * size
    return owners


def _outline(spellings: Sequence[Sequence[int]], gap_unit: int, *, open_end: bool) -> _Outline:
    """Unless the end is open, a path pays for the words that it does not reach."""
    lengths, nodes = np.array(list(map(len, spellings)), int), np.arange(len(spellings) + 1)
    lasts = lengths.cumsum() - 1
    firsts, pauses = lasts - lengths + 1, lengths.sum() + nodes
    gaps = pauses + len(nodes)
    states, phones = np.arange(gaps[-1] + 1), np.arange(pauses[0])
    arcs = [
        (states, states, 0.0),
        (phones[:-1], phones[1:], 0.0),
        (lasts, pauses[1:], 0.0),
        (lasts, gaps[1:], _GAP_WEIGHT),
        (pauses[:-1], firsts, 0.0),
        (gaps[:-1], firsts, 0.0),
        *((gaps[:-skip], gaps[skip:], skip * _SKIPPED_WORD_WEIGHT) for skip in _SKIPS),
    ]
    sources, targets, weights = np.hstack([np.broadcast_arrays(*arc) for arc in arcs])
    units = [unit for spelling in spellings for unit in spelling]
    words = np.concatenate([np.repeat(nodes[:-1], lengths), nodes, nodes])
    graph = hmm.from_arcs(
        units + [SILENCE] * len(nodes) + [gap_unit] * len(nodes),
        sources.astype(int),
        targets.astype(int),
        weights,
        initial=np.where(np.isin(states, [0, gaps[0]]), 0, -np.inf),
        final=(0 if open_end else _SKIPPED_WORD_WEIGHT) * (len(spellings) - words),
    )
    return _Outline(graph, words, int(pauses[0]), int(gaps[0]))


def _settled(outline: _Outline, path: np.ndarray, scores: np.ndarray) -> int:
    """The last step that begins a word and is followed by proof of it, or 0."""
    in_gap, moves = path >= outline.first_gap, np.diff(outline.words[path], prepend=0)
    stays = in_gap & np.append(True, in_gap[:-1])
    gains = scores[np.arange(len(path)), outline.graph.units[path]]
    gains = gains + np.where(stays, _SKIPPED_WORD_WEIGHT * moves, _GAP_WEIGHT * in_gap)
    in_word = path < outline.first_pause
    begins = in_word & ((moves > 0) | np.append(True, ~in_word[:-1]))
    ahead = np.convolve(gains, np.ones(_PROOF_STEPS))[_PROOF_STEPS - 1 :]
    return int(np.flatnonzero(begins & (ahead >= _PROOF)).max(initial=0))


def _times(owners: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each word's first frame and its end. Words that were not found lie beside those that were."""
    steps = np.flatnonzero(owners != NO_WORD)
    starts, ends = (
        _STEP * np.append(steps, len(owners))[np.searchsorted(owners[steps], np.arange(count))],
        _STEP * np.append(0, steps + 1)[np.searchsorted(owners[steps], np.arange(count), "right")],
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


def _cuts(starts: np.ndarray, ends: np.ndarray, total: int) -> tuple[list[int], list[int]]:
    """The frames at which to cut, in the widest pauses, and the words before each."""
    cuts = [(starts[0] - _MARGIN, 0)] if starts[0] > _MARGIN else []
    pauses, first = starts[1:] - ends[:-1], 0  # Pause `i` follows word `i`.
    usable = np.flatnonzero(ends[:-1] < total - _MARGIN)
    while len(later := usable[usable >= first]):
        elapsed = ends[later] - starts[first]
        wide = later[(elapsed <= _PIECE) & (pauses[later] > 2 * _MARGIN)]
        if len(wide):
            at = wide[0]
        elif ends[-1] - starts[first] > _PIECE and elapsed[-1] >= _PIECE // 3:
            low, high = np.searchsorted(elapsed, [_PIECE // 3, _PIECE * 2 // 3])
            at = later[low + pauses[later[low : high + 1]].argmax()]
        else:
            break
        first = at + 1
        if pauses[at] > 2 * _MARGIN:
            cuts += [(ends[at] + _MARGIN, first), (starts[first] - _MARGIN, first)]
        else:
            cuts.append((ends[at] + pauses[at] // 2, first))
    if ends[-1] + _MARGIN < total:
        cuts.append((ends[-1] + _MARGIN, len(ends)))
    return [int(frame) for frame, _ in cuts], [int(count) for _, count in cuts]
