"""The best path through a transcript that may be wrong: which sound lies where, and how it fits.

A score is the log of a unit's likelihood over that of speech in general. So under any model that
has learnt something, the right phones score above 0 on average, and wrong ones below it. `FILLER`
scores 0: it loses to words where they were said, and beats them where they were not.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxnn.acoustic.tree import SILENCE
from jaxnn.asr.frontend import FRAMES_PER_SECOND, Clip
from jaxnn.asr.model import Model, PhoneNumbers
from jaxnn.asr.paths import Compact, best_paths
from jaxnn.asr.phone_graphs import FILLER, Sound, Word, forgiving_graph
from jaxnn.asr.state_graphs import StateGraph, expand
from jaxnn.features.blocks import repeat_edges

_FILLER_UNIT = np.iinfo(np.int32).max
_FILLER_IN_SILENCE = -0.5  # Beside a pause's score: it goes on across pauses, but ends at one.
_OUTBID = 2.0


class Track(NamedTuple):
    sounds: list[Sound]  # Words that were passed over have none.
    bounds: np.ndarray  # [sounds + 1], in frames.
    fits: np.ndarray  # [sounds]: the mean score of each, times the acoustic scale.


def best_tracks(
    model: Model,
    clips: Sequence[Clip],
    transcripts: Sequence[Sequence[Word]],
    scores: Iterable[np.ndarray],
    stride: int,
) -> list[Track | None]:
    """A track for each of one batch of clips, given a row of scores for every `stride` frames."""
    numbers = PhoneNumbers(model.phones)
    numbers[FILLER] = SILENCE  # As a context for the phones beside it.
    graphs = [expand(forgiving_graph(words), model.tree, numbers) for words in transcripts]
    compact = [_compact(graph) for graph in graphs]
    own = [
        _by_frame(_columns(model, rows, one.units, stride), stride, len(clip.frames))
        for rows, one, clip in zip(scores, compact, clips, strict=True)
    ]
    paths = best_paths([one.graph for one in compact], own, model.acoustic_scale)
    tracks: list[Track | None] = [None] * len(paths)
    for index, states in enumerate(paths):
        if states is not None:
            sounds, bounds = graphs[index].segments(states)
            read = own[index][np.arange(len(states)), compact[index].graph.units[states]]
            fits = np.add.reduceat(read, bounds[:-1]) / np.diff(bounds)
            tracks[index] = Track(sounds, bounds, model.acoustic_scale * fits)
    return tracks


def _compact(states: StateGraph) -> Compact:
    """The graph over its own units, of which the filler's is the last."""
    filling = [sound.label == FILLER for sound in states.sounds]
    units = np.where(filling, _FILLER_UNIT, states.graph.units)
    return Compact.of(states.graph._replace(units=units))


def filler_scores(phones: np.ndarray, silence: np.ndarray, stride: int) -> np.ndarray:
    """The score of any sound at all, given those of some phones [steps, columns] and of silence.

    What sounds like one phone for a whole second is a hum, a hiss or a note. The filler outbids
    the phone there, or a word would be stretched over it.
    """
    scores, window = np.maximum(silence, 0), FRAMES_PER_SECOND // stride
    if len(scores) <= window or not phones.size:
        return scores
    sums = phones.cumsum(axis=0, dtype=np.float64)
    steadiest = np.pad((sums[window:] - sums[:-window]).max(axis=1) / window, (window, window - 1))
    return np.maximum(scores, _OUTBID * sliding_window_view(steadiest, window).max(axis=1))


def _columns(model: Model, scores: np.ndarray, units: np.ndarray, stride: int) -> np.ndarray:
    columns, first = scores.take(units, axis=1, mode="clip"), model.tree.first_units[SILENCE + 1]
    silence = scores[:, :first].max(axis=1) + _FILLER_IN_SILENCE
    columns[:, -1] = filler_scores(columns[:, np.searchsorted(units, first) : -1], silence, stride)
    return columns


def _by_frame(rows: np.ndarray, stride: int, count: int) -> np.ndarray:
    """`count` rows, interpolated between rows that lie in the middle of every `stride` frames."""
    if stride == 1:
        return rows
    rows = repeat_edges(rows, 1, 1)
    slopes, frames = np.diff(rows, axis=0), rows[:-1].repeat(stride, axis=0)
    for phase in range(1, stride):
        frames[phase::stride] += np.float32(phase / stride) * slopes
    return frames[stride - stride // 2 :][:count]
