"""Cut long recordings and long speakers into parts, and join the results of the parts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, islice, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from jaxnn.asr.results import Alternative, Progress, Result
from jaxnn.errors import some_of

if TYPE_CHECKING:
    from jaxnn.acoustic import Clip, Emissions

_PAUSE_SECONDS = 0.3

T = TypeVar("T")
Timed = TypeVar("Timed", "Clip", "Emissions")


def choose_cuts(
    times: np.ndarray, merits: np.ndarray, start: float, end: float, longest: float
) -> list[int]:
    """Which of the ascending `times` to cut at, so that segments last `longest` at most.

    Each cut has the most merit among those from a quarter to three quarters of the way. Where there
    is none, it is the next one.

    >>> choose_cuts(np.arange(10), np.array([0, 0, 0, 5, 0, 0, 0, 4, 0, 0]), 0, 10, longest=6)
    [3, 7]
    """
    chosen: list[int] = []
    while end - start > longest:
        low, high = np.searchsorted(times, [start + longest / 4, start + longest * 3 / 4]).tolist()
        if low == len(times):
            break
        chosen.append(low + int(merits[low : max(high, low + 1)].argmax()))
        start = times[chosen[-1]]
    return chosen


def cut_at_pauses(whole: Timed, longest: float) -> list[Timed]:
    """Segments of at most `longest` seconds, cut where it is quietest."""
    if whole.duration <= longest:
        return [whole]
    # The middle third of the window counts most, for speech that has only brief pauses.
    third = max(1, round(_PAUSE_SECONDS / 3 / whole.frame_shift))
    quiet = -np.convolve(whole.activity(), np.repeat([1.0, 4.0, 1.0], third), "valid")
    times = whole.frame_shift * (np.arange(len(quiet)) + 3 * third // 2)
    return whole.cut(times[choose_cuts(times, quiet, 0, whole.duration, longest)].tolist())


def in_segments(
    wholes: Sequence[Timed], longest: float, work: Callable[[list[Timed]], Iterable[Result]]
) -> list[Result]:
    """Cut each whole at pauses, let `work` make a result of each segment, and join those."""
    segments = [cut_at_pauses(whole, longest) for whole in wholes]
    results = iter(list(work(list(chain.from_iterable(segments)))))
    return [
        joined(list(islice(results, len(own))), whole.duration)
        for whole, own in zip(wholes, segments, strict=True)
    ]


def equal_parts(items: Sequence[T], seconds: Callable[[T], float], longest: float) -> list[list[T]]:
    """One speaker's items in order, in as few equal parts as last about `longest` at most.

    >>> equal_parts([2, 3, 1, 2, 2], float, longest=6)
    [[2, 3], [1, 2, 2]]
    """
    ends = list(accumulate(map(seconds, items), initial=0.0))
    size = ends[-1] / (1 + ends[-1] // longest) + 1e-3
    parts: dict[float, list[T]] = {}
    for item, (start, end) in zip(items, pairwise(ends), strict=True):
        parts.setdefault((start + end) / 2 // size, []).append(item)
    return list(parts.values())


def with_progress(
    items: Iterable[T], segments: Sequence[Any], stage: str, on_progress: Progress
) -> Iterator[T]:
    """The items, one for each segment. Progress is in hundredths of a second."""
    ends = [round(100 * end) for end in accumulate(one.duration for one in segments)]
    for item, end in zip(items, ends, strict=True):
        on_progress(stage, end, ends[-1])
        yield item


def joined(parts: Sequence[Result], duration: float) -> Result:
    """One result from those of a recording's segments. An alternative differs in one only."""
    if len(parts) == 1:
        return parts[0]
    if failed := [part for part in parts if part.status == "failed"]:
        return failed[0]
    offsets = list(accumulate((part.duration for part in parts), initial=0.0))
    moved = [part.moved(offset, duration) for part, offset in zip(parts, offsets, strict=False)]
    texts = [part.text for part in parts]
    changes = [(at, other) for at, part in enumerate(parts) for other in part.alternatives[1:]]
    changes.sort(key=lambda change: -change[1].score)
    changes.insert(0, (0, Alternative(texts[0], 0.0)))
    reasons = [
        f"{part.reason} ({start:.0f} to {end:.0f} s)"
        for part, (start, end) in zip(parts, pairwise(offsets), strict=True)
        if part.status == "doubtful"
    ]
    return parts[0]._replace(
        status="doubtful" if reasons else "ok",
        reason=some_of(reasons, most=3),
        duration=duration,
        words=tuple(one for part in moved for one in part.words),
        phones=tuple(one for part in moved for one in part.phones),
        doubts=tuple(one for part in moved for one in part.doubts),
        lattices=tuple(
            replace(lattice, times=lattice.times + offset)
            for part, offset in zip(parts, offsets, strict=False)
            for lattice in part.lattices
        ),
        alternatives=tuple(
            Alternative(" ".join(filter(None, [*texts[:at], text, *texts[at + 1 :]])), score)
            for at, (text, score) in changes[: max(len(part.alternatives) for part in parts)]
        ),
        guessed=tuple(dict.fromkeys(guess for part in parts for guess in part.guessed)),
    )
