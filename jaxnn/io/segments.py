"""Cut a long recording between its subtitles or timed turns, for training.

Their times may be a second or more off, and there is no model yet to align with. So there are few
cuts, each where a pause is likely, and each is moved to where the recording is quiet.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from jaxnn.errors import InputError
from jaxnn.io.audio import Recording, Stretch, variances
from jaxnn.io.entries import Entry, Part, distinct
from jaxnn.io.turns import Turn, with_ends

_SHORTEST, _LONGEST = 8.0, 25.0  # The seconds of a segment, where its turns allow.
_SLACK = 1.25  # The seconds by which one turn's times may be off.
_MOST_SHIFT = 5.0  # The seconds by which all of them may be, if there are enough to tell.
_ENOUGH_TURNS = 10
_STEPS = 50  # Of loudness, in a second.
_PAUSE_STEPS = 11
_NATS_PER_SECOND = 0.5  # How much quieter a place must be to draw a cut away from its time.


def cut_at_turns(entries: Iterable[Entry]) -> list[Entry]:
    """The entries, with each long one that has timed turns replaced by its segments."""
    cut = []
    for entry in entries:
        segments = [entry]
        with suppress(InputError):  # Reading the whole entry will report it.
            turns = entry.turns()
            if any(turn.start and turn.start > _LONGEST for turn in turns):
                segments = list(_segments(entry, turns)) or segments
        cut += segments
    names = distinct(entry.id for entry in cut)
    return [entry._replace(id=name) for entry, name in zip(cut, names, strict=True)]


def _segments(entry: Entry, turns: Sequence[Turn]) -> Iterator[Entry]:
    loudness = _loudness(entry)
    duration = len(loudness) / _STEPS
    starts, ends = np.transpose(with_ends(turns, duration))
    if starts[-1] > duration + _MOST_SHIFT or (np.diff(starts) < 0).any():
        return  # These are not times in this recording.
    ends = np.maximum.accumulate(ends)  # A turn may lie within another.
    gaps, middles = starts[1:] - ends[:-1], (starts[1:] + ends[:-1]) / 2
    shift = _shift(loudness, middles)
    bounds = [0, *_cuts(turns, starts, gaps), len(turns)]
    times = [0.0, *(_quietest(loudness, middles[at - 1] + shift) for at in bounds[1:-1]), duration]
    for number, ((first, last), (start, end)) in enumerate(
        zip(pairwise(bounds), pairwise(times), strict=True), 1
    ):
        start = max(start, starts[first] + shift - _SLACK)
        end = min(end, ends[last - 1] + shift + _SLACK)
        own = list(turns[first:last])
        # A name such as "Speaker 1" is someone else in each recording.
        names = {turn.speaker for turn in own}
        name = names.pop() if len(names) == 1 else None
        speaker = f"{entry.id}/{name}" if name else entry.speaker or entry.id
        part = Part(entry.id, float(start), float(max(start, end)), ("",), 0)
        yield Entry(f"{entry.id}-{number:03}", speaker, entry.audio, own, part)


def _cuts(turns: Sequence[Turn], starts: np.ndarray, gaps: np.ndarray) -> Iterator[int]:
    """The turns that begin a segment: after a wide gap, a sentence or a change of speaker."""
    merits = gaps + [
        0.5 * (one.speaker != other.speaker) + 0.3 * one.text.endswith((".", "?", "!"))
        for one, other in pairwise(turns)
    ]
    first = 0
    while first < len(gaps):
        low, high = np.searchsorted(starts, starts[first] + np.array([_SHORTEST, _LONGEST]))
        wide = np.flatnonzero(gaps[first:high] > 2 * _SLACK)
        if len(wide):
            first += int(wide[0]) + 1
        elif high < len(starts):
            first = int(low + merits[low - 1 : high].argmax())
        else:
            return
        yield first


def _loudness(entry: Entry) -> np.ndarray:
    """The log energy round each step, over the length of a short pause."""
    with Recording(entry.source()) as recording:
        size = max(1, recording.rate // _STEPS)
        energy = np.concatenate([*variances(recording.blocks(Stretch()), size), [0.0]])
        times = np.arange(int(recording.seconds * _STEPS) + 1) * recording.rate / _STEPS / size
    energy = np.convolve(np.interp(times, np.arange(len(energy)), energy), np.ones(_PAUSE_STEPS))
    floor = 1e-4 * energy.mean() + 1e-20  # All pauses are alike, however quiet.
    return np.log(energy[_PAUSE_STEPS // 2 :][: len(times) - 1] + floor)


def _shift(loudness: np.ndarray, times: np.ndarray) -> float:
    """The seconds to add to the `times` between turns, so that most fall in pauses."""
    if len(times) < _ENOUGH_TURNS:
        return 0.0
    shifts = np.arange(-_MOST_SHIFT, _MOST_SHIFT, 1 / _STEPS)
    means = [loudness.take(((times + s) * _STEPS).astype(int), mode="clip").mean() for s in shifts]
    return float(shifts[np.argmin(means + _NATS_PER_SECOND / 4 * np.abs(shifts))])


def _quietest(loudness: np.ndarray, time: float) -> float:
    times = np.clip(time + np.arange(-_SLACK, _SLACK, 1 / _STEPS), 0, (len(loudness) - 1) / _STEPS)
    costs = loudness[(times * _STEPS).astype(int)] + _NATS_PER_SECOND * np.abs(times - time)
    return float(times[costs.argmin()])
