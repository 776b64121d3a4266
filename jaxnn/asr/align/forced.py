"""The best path through a transcript that may be wrong: which sound lies where, and how it fits.

The right phones score above 0 on average, and wrong ones below it (see `Emissions`). `FILLER`
scores 0: it loses to words where they were said, and beats them where they were not.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxnn.acoustic.emissions import Emissions
from jaxnn.acoustic.topology import FILLER, Ctc
from jaxnn.asr.align.holds import Holds
from jaxnn.asr.graphs.alignment import Alignment
from jaxnn.asr.graphs.expansion import expand
from jaxnn.asr.graphs.phone_graphs import forgiving_graph
from jaxnn.asr.graphs.states import StateGraph
from jaxnn.asr.graphs.viterbi import Compact, best_paths, in_batches
from jaxnn.asr.graphs.words import Word
from jaxnn.features.blocks import repeat_edges

_FILLER_UNIT = np.iinfo(np.int32).max
# In silence the filler scores this much less a second than a pause, once scaled. So it goes on
# across the short pauses of other speech, and ends at a long one.
_FILLER_IN_SILENCE = 5.5
_OUTBID, _NOISE_SECONDS = 2.0, 1.5
# The filler gains this much by taking a held sound, which repays most of its cost. So a word keeps
# the sound only if it runs straight into it, and need not cross a pause to reach it.
_HOLD_REWARD = 8.0
_MOST_CTC_SCALE = 0.7  # CTC is so sure of itself that at more, words it misheard would be skipped.
_SHARPNESS = 4.0  # The log odds of a phone's confidence, for each unit of its mean scaled score.


def force_align(pairs: Iterable[tuple[Emissions, Sequence[Word]]]) -> Iterator[Alignment]:
    """The alignment of each utterance's emissions with its words."""
    for batch in in_batches(pairs, lambda pair: pair[0].duration):
        graphs = [expand(forgiving_graph(words), one.topology) for one, words in batch]
        compact = [_compact(graph) for graph in graphs]
        holds = [Holds.of(one) for one, _ in batch]
        scored = list(map(_columns, (one for one, _ in batch), compact, holds))
        scaled = [one.scale * one.scores for one in scored]
        paths = best_paths([one.graph for one in compact], scaled, 1.0)
        alignments = map(_along, paths, graphs, compact, scored, (words for _, words in batch))
        yield from map(_restored, alignments, (one for one, _ in batch), holds)


def _along(
    path: np.ndarray | None,
    states: StateGraph,
    compact: Compact,
    columns: Emissions,
    words: Sequence[Word],
) -> Alignment:
    if path is None:
        problem = "no alignment of its words is possible"
        return Alignment(columns.id, columns.duration, words, problem=problem)
    (sounds, bounds), units = states.segments(path), compact.graph.units[path]
    read = columns.scores[np.arange(len(units)), units]
    totals = np.add.reduceat(read, bounds[:-1])
    if isinstance(columns.topology, Ctc):  # A token's highest posterior. Blanks say nothing.
        logs = np.where(states.positions[path], -np.inf, read + columns.log_priors[units])
        confidences = np.exp(np.minimum(np.maximum.reduceat(logs, bounds[:-1]), 0))
    else:
        confidences = np.exp(
            -np.logaddexp(0, -_SHARPNESS * columns.scale * totals / np.diff(bounds))
        )
    times = columns.frame_shift * bounds
    return Alignment(columns.id, columns.duration, words, sounds, times, confidences, totals)


def _restored(alignment: Alignment, emissions: Emissions, holds: Holds) -> Alignment:
    """With the time of the held sounds put back, and their scores grown in proportion."""
    if not len(holds.starts):
        return alignment
    bounds = emissions.frame_shift * holds.restored(alignment.bounds / emissions.frame_shift)
    scores = alignment.scores * np.diff(bounds) / np.diff(alignment.bounds)
    return alignment._replace(duration=emissions.duration, bounds=bounds, scores=scores)


def filler_scores(phones: np.ndarray, silence: np.ndarray, frame_shift: float) -> np.ndarray:
    """The score of any sound at all, given those of some phones [frames, columns] and of silence.

    Once `Holds` are left out, what still sounds like one phone for over a second is noise or
    music. The filler outbids the phone there, or a word would be stretched over it.
    """
    scores, window = np.maximum(silence, 0), round(_NOISE_SECONDS / frame_shift)
    if len(scores) <= window or not phones.size:
        return scores
    sums = phones.cumsum(axis=0, dtype=np.float64)
    means = (sums[window:] - sums[:-window]).max(axis=1) / window
    if means.max() <= 0:
        return scores
    steadiest = np.pad(means, (window, window - 1))
    return np.maximum(scores, _OUTBID * sliding_window_view(steadiest, window).max(axis=1))


def _compact(states: StateGraph) -> Compact:
    """The graph over its own units, of which the filler's is the last."""
    filling = [sound.label == FILLER for sound in states.sounds]
    units = np.where(filling, _FILLER_UNIT, states.graph.units)
    return Compact.of(states.graph._replace(units=units))


def _columns(emissions: Emissions, compact: Compact, holds: Holds) -> Emissions:
    """The scores that a graph reads, at the rate that the topology's states need."""
    emissions, units = holds.removed_from(emissions), compact.units
    scores, shift, topology = emissions.scores, emissions.frame_shift, emissions.topology
    silent, columns = topology.silent_units, scores.take(units, axis=1, mode="clip")
    if isinstance(topology, Ctc):
        finest, emissions = shift, emissions._replace(scale=min(emissions.scale, _MOST_CTC_SCALE))
    else:
        finest = min(shift, topology.state_shift)
    silence = scores[:, silent].max(axis=1) - _FILLER_IN_SILENCE * finest / emissions.scale
    spoken = (units[:, None] != silent).all(axis=1) & (units != _FILLER_UNIT)
    columns[:, -1] = filler_scores(columns[:, spoken], silence, shift)
    columns[holds.joins, -1] += _HOLD_REWARD / emissions.scale * finest / shift
    if (stride := round(shift / finest)) > 1:
        shift /= stride
        columns = _interpolated(columns, stride)[: int(emissions.duration / shift + 0.5 + 1e-6)]
    priors = emissions.log_priors.take(units, mode="clip")
    return emissions._replace(scores=columns, log_priors=priors, frame_shift=shift)


def _interpolated(rows: np.ndarray, stride: int) -> np.ndarray:
    """`stride` times as many rows. Each given one is the middle of those that it stands for."""
    rows = repeat_edges(rows, 1, 1)
    slopes, frames = np.diff(rows, axis=0), rows[:-1].repeat(stride, axis=0)
    for phase in range(1, stride):
        frames[phase::stride] += np.float32(phase / stride) * slopes
    return frames[stride - stride // 2 :]
