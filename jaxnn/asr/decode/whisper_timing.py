"""Word times for a language with no aligner: the best path through Whisper's own attention."""

import numpy as np
import regex

from jaxnn import hmm
from jaxnn.acoustic.clips import Clip
from jaxnn.asr.decode.whisper_search import Hypothesis
from jaxnn.asr.results import Result, Span
from jaxnn.features.normalise import LOUD_RANGE
from jaxnn.pretrained.whisper import SAMPLE_RATE, SHIFT

_STEP = 2 * SHIFT / SAMPLE_RATE
_PAUSE, _SCRAP = 0.12, 0.06  # In seconds.
_LEAD = 0.05  # The seconds by which attention reaches a word before it begins.
# Punctuation that stands alone joins a word. In a script without spaces, a clause is one word.
_WORD = regex.compile(r"(?:[^\w\s]+\s*)*\w[^\s，。、！？]*(?:[，。、！？]|\s+[^\w\s]+(?!\S))*")


def words_in(text: str) -> list[str]:
    """The words of a text in any script, with their punctuation.

    >>> words_in(" « Oui ! » ¿Qué? 你好，世界。")
    ['« Oui ! »', '¿Qué?', '你好，', '世界。']
    """
    return _WORD.findall(text)


def timed_by_attention(clip: Clip, hypothesis: Hypothesis, weights: np.ndarray) -> Result:
    """`weights` [heads, tokens + 1, steps] are where Whisper listened to choose each token."""
    words, count = words_in(hypothesis.text), weights.shape[1]
    heard = weights[..., : max(count, round(clip.duration / _STEP))]
    heard = heard / (heard.sum(axis=2, keepdims=True) + 1e-20)
    # Some steps draw every token's attention, so each step is scored against its own mean.
    scores = (heard - heard.mean(axis=1, keepdims=True)) / (heard.std(axis=1, keepdims=True) + 1e-9)
    (states,) = hmm.viterbi(hmm.chain(np.arange(count)), scores.mean(axis=0).T[None]).states
    bounds = np.searchsorted(np.asarray(states), np.arange(count + 1)) * _STEP
    bounds *= min(1.0, clip.duration / (count * _STEP))  # There may be more tokens than steps.
    bounds[1:] = np.minimum(bounds[1:] + _LEAD, clip.duration)
    activity = clip.activity()
    floor, peak = np.quantile(activity, [0.05, 0.95])
    loud = np.flatnonzero(activity > max(peak - LOUD_RANGE, (3 * floor + peak) / 4))
    spans: list[Span] = []
    for word, tokens in zip(words, hypothesis.tokens_of(words), strict=True):
        start = max(bounds[tokens.start], spans[-1].end if spans else 0.0)
        start, end = _without_pauses(start, bounds[tokens.stop], loud * clip.frame_shift)
        spans.append(Span("".join(word.split()), start, min(end, clip.duration), 1.0))
    return Result(clip.id, duration=clip.duration, words=tuple(spans))


def _without_pauses(start: float, end: float, loud: np.ndarray) -> tuple[float, float]:
    """The path has no state for silence, so a word is cut back to the times that are loud."""
    own = loud[slice(*np.searchsorted(loud, [start, end]))]
    runs = np.split(own, 1 + np.flatnonzero(np.diff(own) > _PAUSE))
    # A scrap of sound beyond a pause is the edge of the next word, or of the last.
    if runs := [run for run in runs if len(run) and run[-1] - run[0] >= _SCRAP]:
        start, end = runs[0][0], min(end, runs[-1][-1] + _STEP)
    return round(float(start), 6), round(float(max(start, end)), 6)
