"""Cut a long recording into pieces, and join what became of them."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from jaxnn.asr.frontend import FRAMES_PER_SECOND, Clip
from jaxnn.asr.results import Alternative, Result, Span
from jaxnn.errors import some_of

_PAUSE_FRAMES = 30


def quiet_cuts(clip: Clip, longest: int) -> list[int]:
    """The frames, where it is quietest, that cut a clip into pieces of at most `longest`."""
    cuts = [0]
    while len(clip.frames) - cuts[-1] > longest:
        first, last = cuts[-1] + longest // 4, cuts[-1] + longest * 3 // 4
        energy = np.convolve(clip.frames[first:last].mean(axis=1), np.ones(_PAUSE_FRAMES), "valid")
        cuts.append(first + int(energy.argmin()) + _PAUSE_FRAMES // 2)
    return cuts[1:]


def cut(clip: Clip, cuts: Sequence[int]) -> list[Clip]:
    """The pieces before, between and after the frames in `cuts`."""
    durations = np.diff([0, *np.divide(cuts, FRAMES_PER_SECOND), clip.duration]).tolist()
    return [
        clip._replace(frames=clip.frames[start:end], duration=duration)
        for (start, end), duration in zip(pairwise([0, *cuts, None]), durations, strict=True)
    ]


def joined(parts: Sequence[Result], duration: float) -> Result:
    """One result from those of a recording's pieces. An alternative differs in one piece only."""
    if len(parts) == 1:
        return parts[0]
    if failed := [part for part in parts if part.status == "failed"]:
        return failed[0]
    offsets = np.cumsum([0.0] + [part.duration for part in parts]).tolist()

    def moved(tiers: Iterable[Sequence[Span]]) -> tuple[Span, ...]:
        return tuple(
            Span(label, round(start + offset, 6), min(round(end + offset, 6), duration), sure)
            for spans, offset in zip(tiers, offsets, strict=False)
            for label, start, end, sure in spans
        )

    texts = [part.text for part in parts]
    changes = [(at, other) for at, part in enumerate(parts) for other in part.alternatives[1:]]
    changes.sort(key=lambda change: -change[1].score)
    changes.insert(0, (0, Alternative(texts[0], 0.0)))
    alternatives = tuple(
        Alternative(" ".join(filter(None, [*texts[:at], text, *texts[at + 1 :]])), score)
        for at, (text, score) in changes[: max(len(part.alternatives) for part in parts)]
    )
    doubts = [
        f"{part.reason} ({start:.0f} to {end:.0f} s)"
        for part, (start, end) in zip(parts, pairwise(offsets), strict=True)
        if part.status == "doubtful"
    ]
    return Result(
        parts[0].id,
        "doubtful" if doubts else "ok",
        some_of(doubts, most=3),
        duration,
        moved(part.words for part in parts),
        moved(part.phones for part in parts),
        alternatives,
        tuple(dict.fromkeys(guess for part in parts for guess in part.guessed)),
    )
