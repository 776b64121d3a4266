"""Align a transcript that comes in turns.

The turns are aligned as one text, so wrong times cannot force a word anywhere. Their times then
give a second try to a turn that landed far from them, or that overlaps another speaker's.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from statistics import fmean, median

from jaxnn.asr.results import Doubt, Result, Span
from jaxnn.io.timings import phones_by_word
from jaxnn.io.turns import Turn, with_ends
from jaxnn.language.text import tokens_of

_SLACK = 1.5  # The seconds by which a turn's times may be off, beyond its neighbours' shift.
_NEIGHBOURS = 5  # On each side: the turns that tell that shift, if there are so many.
_POOR, _MARGIN = 0.8, 0.05  # In the mean confidence of words.


def split(result: Result, turns: Sequence[Turn]) -> list[Result]:
    """The words and phones of each turn, from an alignment of all of their text."""
    if len(turns) < 2:
        return [result] * len(turns)
    texts = [" ".join(tokens_of(turn.text)) + " " for turn in turns]
    text, ends = "".join(texts), list(accumulate(map(len, texts)))
    words: list[list[Span]] = [[] for _ in turns]
    phones: list[list[Span]] = [[] for _ in turns]
    at = turn = 0
    for word, own in zip(result.words, phones_by_word(result), strict=True):
        at = max(at, text.find(word.label, at))
        while turn + 1 < len(turns) and at >= ends[turn]:
            turn += 1
        words[turn].append(word)
        phones[turn] += own
        at += len(word.label)
    return [
        Result(result.id, words=tuple(said), phones=tuple(own))
        for said, own in zip(words, phones, strict=True)
    ]


def by_speaker(result: Result, turns: Sequence[Turn]) -> Iterator[tuple[str | None, Result]]:
    """Runs of words that one speaker says in order, each with that speaker's name."""
    runs: list[tuple[str | None, list[Result]]] = []
    end = 0.0
    for turn, part in zip(turns, split(result, turns), strict=True):
        if not part.words:
            continue
        if not runs or runs[-1][0] != turn.speaker or part.words[0].start < end - 1e-6:
            runs.append((turn.speaker, []))
        runs[-1][1].append(part)
        end = part.words[-1].end
    return ((speaker, _joined(result, parts)) for speaker, parts in runs)


def guided(
    result: Result, turns: Sequence[Turn], align: Callable[[str, float, float], Result]
) -> Result:
    """`result`, with each turn that fits better near its own times moved there.

    `align` aligns a text between a start and an end, and gives times in the whole recording.
    """
    if all(turn.start is None for turn in turns):
        return result
    parts, times = split(result, turns), with_ends(turns, result.duration)
    spoken = [at for at, part in enumerate(parts) if part.words]
    lags = [parts[at].words[0].start - times[at][0] for at in spoken]
    windows, neighbours = {}, {}
    for place, at in enumerate(spoken):
        near = slice(max(0, place - _NEIGHBOURS), place + _NEIGHBOURS + 1)
        shift = median(lags[near]) if len(spoken) >= _NEIGHBOURS else 0.0
        windows[at] = times[at][0] + shift - _SLACK, times[at][1] + shift + _SLACK
        neighbours[at] = spoken[near]
    strays = {at for at in spoken if not _within(parts[at].words, *windows[at])}
    overlapping = set(_overlapping(turns))
    doubts, changed, is_doubtful = list(result.doubts), False, result.status == "doubtful"
    for at in spoken:
        old = parts[at]
        if not (at in strays or (at in overlapping and _confidence(old) < _POOR)):
            continue
        start, end = max(0.0, windows[at][0]), min(windows[at][1], result.duration)
        # A speaker's own turns stay in order, unless one lies within another.
        for other in neighbours[at]:
            same = turns[other].speaker == turns[at].speaker and other not in strays
            if same and other < at and times[other][1] <= times[at][1]:
                start = max(start, parts[other].words[-1].end)
            elif same and other > at and times[other][1] >= times[at][1]:
                end = min(end, parts[other].words[0].start)
        new = align(turns[at].text, start, end) if start < end else Result(result.id)
        if (
            new.words
            and _confidence(new) > _confidence(old) + (-1 if at in strays else 1) * _MARGIN
        ):
            # What was doubted where the turn lay, or where it now lies, is judged anew.
            doubts = [one for one in doubts if not (_covers(old, one) or _covers(new, one))]
            # The window holds the speech of other turns too, which this one need not explain.
            is_poor = _confidence(new) < _POOR
            doubts += (one for one in new.doubts if is_poor or _within([one], *_extent(new)))
            is_doubtful |= is_poor and new.status == "doubtful"
            parts[at], changed = new, True
            strays.discard(at)
    if not changed:
        return result
    if is_doubtful and doubts:
        worst = min(doubts, key=lambda doubt: doubt.confidence)
        result = result._replace(status="doubtful", reason=worst.reason)
    elif result.doubts:
        result = result._replace(status="ok", reason="")
    return _joined(result, parts)._replace(doubts=tuple(sorted(doubts)))


def _overlapping(turns: Sequence[Turn]) -> Iterator[int]:
    """The turns whose stated times overlap those of another."""
    timed = [(at, t.start, t.end) for at, t in enumerate(turns) if t.start is not None and t.end]
    longest, reach = 0, 0.0
    for at, start, end in timed:
        if start < reach - 0.1:
            yield from (longest, at)
        if end > reach:
            longest, reach = at, end


def _covers(result: Result, doubt: Doubt) -> bool:
    start, end = _extent(result)
    return start <= (doubt.start + doubt.end) / 2 <= end


def _extent(result: Result) -> tuple[float, float]:
    return result.words[0].start, result.words[-1].end


def _within(spans: Sequence[Span | Doubt], start: float, end: float) -> bool:
    return start <= spans[0].start and spans[-1].end <= end


def _confidence(result: Result) -> float:
    return fmean(word.confidence for word in result.words)


def _joined(whole: Result, parts: Sequence[Result]) -> Result:
    words = tuple(word for part in parts for word in part.words)
    return whole._replace(words=words, phones=tuple(one for part in parts for one in part.phones))
