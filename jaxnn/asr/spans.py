"""Give known words their times and confidences."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from jaxnn.asr.frontend import FRAMES_PER_SECOND, Clip
from jaxnn.asr.model import Model
from jaxnn.asr.paths import Compact, best_paths
from jaxnn.asr.phone_graphs import NO_WORD, PAUSE, Word, transcript_graph
from jaxnn.asr.state_graphs import StateGraph, expand
from jaxnn.asr.utterance import Result, Span

_DOUBTFUL = 0.35  # Right transcripts explain about twice this share of the speech.


def place_words(
    model: Model,
    clips: Sequence[Clip],
    transcripts: Sequence[Sequence[Word]],
    scores: Sequence[np.ndarray],
) -> list[Result]:
    """Align one batch of clips, given the scores [frames, units] of each."""
    graphs = [
        expand(transcript_graph(words), model.tree, model.phone_numbers) for words in transcripts
    ]
    compact = [Compact.of(one.graph) for one in graphs]
    own = [rows.take(one.units, axis=1) for rows, one in zip(scores, compact, strict=True)]
    paths = best_paths([one.graph for one in compact], own, model.acoustic_scale)
    return [
        _result(model, *item)
        for item in zip(clips, transcripts, scores, graphs, paths, strict=True)
    ]


def _result(
    model: Model,
    clip: Clip,
    words: Sequence[Word],
    scores: np.ndarray,
    graph: StateGraph,
    states: np.ndarray | None,
) -> Result:
    if states is None:
        return Result.failure(clip.id, "no alignment of its words is possible")
    sounds, bounds = graph.segments(states)
    times = np.minimum(bounds / FRAMES_PER_SECOND, clip.duration).tolist()
    timed, explained, spoken = [], 0.0, 0.0
    for index, sound in enumerate(sounds):
        # A phone's confidence is its mean posterior, whichever of its units has it.
        phone, frames = model.phone_numbers[sound.label], int(bounds[index + 1] - bounds[index])
        units = slice(*model.tree.first_units[phone : phone + 2])
        own = scores[bounds[index] : bounds[index + 1], units] + model.acoustic.log_priors[units]
        confidence = min(1.0, float(np.exp(own).sum()) / frames)
        if sound.word == NO_WORD:
            spoken += frames * (1 - confidence)  # Speech that was passed off as a pause.
            continue
        timed.append((sound.word, Span(sound.label, times[index], times[index + 1], confidence)))
        if sound.label != PAUSE:
            explained, spoken = explained + frames * confidence, spoken + frames
    spans = []
    for word, group in groupby(timed, key=lambda pair: pair[0]):
        phones = [span for _, span in group]
        confidence = sum(phone.confidence for phone in phones) / len(phones)
        spans.append(Span(words[word].label, phones[0].start, phones[-1].end, confidence))
    heard = tuple(span for _, span in timed if span.label != PAUSE)
    result = Result(clip.id, duration=clip.duration, words=tuple(spans), phones=heard)
    if explained >= _DOUBTFUL * spoken or not heard:
        return result
    reason = f"the words explain only {explained / spoken:.0%} of the speech"
    return result._replace(status="doubtful", reason=reason)
